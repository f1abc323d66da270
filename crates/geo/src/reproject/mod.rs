//! Moves WKB from one CRS to another.

mod antimeridian;
mod definition;
mod operation;
mod patches;
mod tree;

use std::sync::Arc;

use proj_core::{ProjectionMethod, Transform};

use self::patches::Patches;
use self::tree::Tree;
use crate::rectangle::Point;
use crate::{Bbox, Crs, Part, Path, walk};

/// Rounding may put a longitude this far past 180°, and the shape is then left whole.
const OVERSHOOT: f64 = 1e-6;
/// A box is sampled on a grid of this many steps to find its bounds in another CRS.
const BOUNDS_STEPS: usize = 32;
const BOUNDS_MARGIN: f64 = 0.02;

/// Changes x and y. Z and M are kept as they are.
#[derive(Debug, Clone)]
pub struct Reprojection {
    /// There and back; `None` between equal CRSs.
    transforms: Option<[Transform; 2]>,
    patches: Option<Arc<Patches>>,
    is_from_lon_lat: bool,
    is_to_lon_lat: bool,
}

/// The change of datum that a reprojection makes.
#[derive(Debug, Clone, PartialEq)]
pub struct DatumShift {
    pub name: String,
    pub accuracy_metres: Option<f64>,
    /// Where it is meant to be used, if the data runs outside that.
    pub exceeded_area: Option<String>,
}

/// What was done to a geometry beside moving its points.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    None,
    Wrapped,
    Split,
}

impl Reprojection {
    /// `extent`, in the source CRS, chooses among datum operations.
    pub fn new(from: &Crs, to: &Crs, extent: Option<Bbox>) -> Result<(Self, Option<DatumShift>), String> {
        let (transforms, shift) =
            if from.same_as(to) { None } else { Some(operation::choose(from, to, extent)?) }.unzip();
        // Cylindrical projections are cheap, and keep upright edges exactly upright.
        let is_costly = |[there, _]: &[Transform; 2]| {
            use ProjectionMethod::{EquidistantCylindrical, Mercator, WebMercator};
            let method = there.source_crs().as_projected().map(|source| source.method());
            !matches!(method, None | Some(WebMercator | Mercator { .. } | EquidistantCylindrical { .. }))
        };
        let patches =
            transforms.as_ref().is_some_and(is_costly).then(|| Arc::new(Patches::new(to.is_lon_lat())));
        Ok((
            Self { transforms, patches, is_from_lon_lat: from.is_lon_lat(), is_to_lon_lat: to.is_lon_lat() },
            shift.flatten(),
        ))
    }

    /// Whether [`Reprojection::new`] has several datum operations to choose from.
    pub fn depends_on_extent(from: &Crs, to: &Crs) -> bool {
        !from.same_as(to) && operation::has_choice(from, to)
    }

    pub fn inverse(&self) -> Self {
        let transforms = self.transforms.clone().map(|[there, back]| [back, there]);
        Self {
            transforms,
            patches: None,
            is_from_lon_lat: self.is_to_lon_lat,
            is_to_lon_lat: self.is_from_lon_lat,
        }
    }

    /// Whether geometries inside `bbox` would come out as they went in.
    pub fn leaves_alone(&self, bbox: &Bbox) -> bool {
        self.transforms.is_none() && (!self.is_to_lon_lat || is_within_180(bbox))
    }

    #[inline]
    fn point(&self, point: Point) -> Option<Point> {
        let exact = |point| self.exact(point);
        self.patches.as_ref().and_then(|patches| patches.get(point, exact)).or_else(|| exact(point))
    }

    /// Between lon/lat CRSs a longitude keeps its turn round the globe, so that no edge jumps.
    fn exact(&self, [x, y]: Point) -> Option<Point> {
        let Some([there, back]) = &self.transforms else { return Some([x, y]) };
        let turn = if self.is_from_lon_lat && x.abs() > 180.0 + OVERSHOOT { 360.0 * x.signum() } else { 0.0 };
        let source = if self.is_from_lon_lat { ((x - turn).clamp(-180.0, 180.0), y) } else { (x, y) };
        let (east, north) =
            there.convert(source).ok().filter(|_| !self.is_from_lon_lat || x.abs() <= 360.0)?;
        if self.is_to_lon_lat && !self.is_from_lon_lat && east.abs() > 180.0 - OVERSHOOT {
            // Both side edges of a world map come out as 180°, so the way back tells which this is.
            let distance = |side: f64| {
                back.convert((side * (180.0 - OVERSHOOT), north)).map_or(f64::NAN, |at| (at.0 - x).abs())
            };
            let is_other_side = distance(-east.signum()) + 1000.0 < distance(east.signum());
            return Some([if is_other_side { -east } else { east }, north]);
        }
        let turns =
            if self.is_from_lon_lat && self.is_to_lon_lat { ((x - east) / 360.0).round() } else { 0.0 };
        Some([east + 360.0 * turns, north])
    }

    /// Whether a point comes back to where it was. Far outside their domains, formulas give answers that do not.
    fn returns(&self, point: Point) -> bool {
        let Some([_, back]) = &self.transforms else { return true };
        let Some(moved) = self.exact(point) else { return false };
        let moved = (
            if self.is_to_lon_lat { (moved[0] + 180.0).rem_euclid(360.0) - 180.0 } else { moved[0] },
            moved[1],
        );
        back.convert(moved).is_ok_and(|(x, y)| match self.is_from_lon_lat {
            true => {
                (y - point[1]).abs() < 1e-3
                    && (((x - point[0] + 180.0).rem_euclid(360.0) - 180.0) * y.to_radians().cos()).abs()
                        < 1e-3
            }
            // On a world map, the two side edges are one meridian.
            false => {
                (y - point[1]).abs() < 100.0
                    && ((x - point[0]).abs() < 100.0 || moved.0.abs() > 180.0 - OVERSHOOT)
            }
        })
    }

    /// Whether all of `bbox` seems to be inside the domain, so that its points need no check of their own.
    pub fn is_safe_within(&self, bbox: &Bbox) -> bool {
        bbox.is_empty() || grid(bbox, 4).all(|point| self.returns(point))
    }

    /// A box that holds all of `bbox` after the move, with a margin; `None` if none can be trusted.
    pub fn bounds(&self, bbox: &Bbox) -> Option<Bbox> {
        let mut bounds = Bbox::EMPTY;
        for point in grid(bbox, BOUNDS_STEPS) {
            bounds.add(&Bbox::of_point(self.exact(point).filter(|_| self.returns(point))?));
        }
        let margin = |least: f64, most: f64| {
            if self.transforms.is_some() { BOUNDS_MARGIN * (most - least) } else { 0.0 }
        };
        let (x, y) = (margin(bounds.xmin, bounds.xmax), margin(bounds.ymin, bounds.ymax));
        // It may hold a pole, or cross 180° between two samples.
        let is_torn = self.is_to_lon_lat && !self.is_from_lon_lat && bounds.xmax - bounds.xmin > 180.0;
        (!is_torn).then(|| Bbox::new(bounds.xmin - x, bounds.ymin - y, bounds.xmax + x, bounds.ymax + y))
    }

    /// Appends the moved geometry to `out`. `wkb` must be valid ISO WKB. On an error, `out` holds a part of it.
    pub fn apply(&self, wkb: &[u8], how: Handling, out: &mut Vec<u8>) -> Result<Change, String> {
        let (start, mut bbox, mut outside) = (out.len(), Bbox::EMPTY, None);
        out.extend_from_slice(wkb);
        let move_path = |part, path: Path| {
            let mut first = None;
            path.rewrite(wkb, &mut out[start..], |point| {
                // A ring ends where it starts, which spares a fifth of the work on a small one.
                let moved = match first {
                    Some((known, moved)) if known == point => moved,
                    _ if point.iter().all(|number| number.is_nan()) => return point,
                    _ => self
                        .point(point)
                        .filter(|_| !how.checks_domain || self.returns(point))
                        .unwrap_or_else(|| *outside.get_or_insert(point)),
                };
                first.get_or_insert((point, moved));
                bbox.add(&Bbox::of_point(moved));
                moved
            });
            how.orient(part, &path, wkb, &mut out[start..]);
        };
        walk(wkb, move_path).map_err(|error| error.to_string())?;
        if let Some([x, y]) = outside {
            return Err(format!("the point ({x}, {y}) is outside the domain of the projection"));
        }
        let is_on_pole = bbox.ymax.max(-bbox.ymin) > 90.0 - antimeridian::ON_POLE;
        let may_jump = !self.is_from_lon_lat && (bbox.xmax - bbox.xmin > 180.0 || is_on_pole);
        if !self.is_to_lon_lat || !may_jump && is_within_180(&bbox) || !how.is_planar {
            return Ok(Change::None);
        }
        let middle_longitude =
            |a: Point, b: Point| self.point([a[0].midpoint(b[0]), a[1].midpoint(b[1])]).map(|[x, _]| x);
        let moved = if self.is_from_lon_lat {
            Tree::read(&out[start..])
        } else {
            // Rings may have been turned round above, so both trees must come from the source's order.
            let mut source = Tree::read(wkb);
            let mut moved = source.mapped(&|point| self.point(point).unwrap_or(point));
            antimeridian::unwrap(&mut moved, &mut source, &middle_longitude);
            moved
        };
        let (whole, change) = antimeridian::cut(moved);
        let mut rebuilt = Vec::new();
        whole.write(&mut rebuilt);
        out.splice(start.., rebuilt.iter().copied());
        walk(&rebuilt, |part, path| how.orient(part, &path, &rebuilt, &mut out[start..]))
            .map_err(|error| error.to_string())?;
        Ok(change)
    }
}

/// How [`Reprojection::apply`] treats a geometry.
#[derive(Debug, Clone, Copy)]
pub struct Handling {
    /// Move each point back too, to see that it is inside the domain.
    pub checks_domain: bool,
    pub keeps_counterclockwise: bool,
    /// Curved edges take the short way round by themselves, so only planar ones are cut at 180°.
    pub is_planar: bool,
}

impl Handling {
    fn orient(self, part: Part, path: &Path, source: &[u8], copy: &mut [u8]) {
        if self.keeps_counterclockwise && matches!(part, Part::Shell | Part::Hole) {
            path.orient(source, copy, part == Part::Shell);
        }
    }
}

fn is_within_180(bbox: &Bbox) -> bool {
    bbox.xmin >= -180.0 - OVERSHOOT && bbox.xmax <= 180.0 + OVERSHOOT
}

fn grid(bbox: &Bbox, steps: usize) -> impl Iterator<Item = Point> {
    let Bbox { xmin, ymin, xmax, ymax } = *bbox;
    let along = move |least: f64, most: f64, step: usize| {
        (least + (most - least) * step as f64 / steps as f64).min(most)
    };
    (0..=steps).flat_map(move |row| {
        (0..=steps).map(move |column| [along(xmin, xmax, column), along(ymin, ymax, row)])
    })
}
