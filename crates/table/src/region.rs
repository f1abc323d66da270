//! Spatial selection.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use marquet_flow::{Error, Result};
use marquet_geo::{Bbox, Crs, Handling, Reprojection, Shape, intersects_box};

use crate::{Geometry, Morsel, Stage};

/// The part of the plane that a job selects, in the CRS of the geometry column. A row must meet both the box and
/// the shape, where both are given.
#[derive(Debug, Clone)]
pub struct Region {
    pub column: Arc<str>,
    /// The box as it was asked for, and as plain rectangles.
    rectangle: Option<(Bbox, Vec<Bbox>)>,
    shape: Option<Arc<Shape>>,
    /// For a box in another CRS: the way there, and the box. `rectangle` then only holds it.
    foreign: Option<(Reprojection, Vec<Bbox>)>,
    is_lon_lat: bool,
    is_planar: bool,
}

/// A box as plain rectangles. One that cannot be in degrees is not folded into range: it must be seen to miss.
fn pieces(bbox: Bbox, is_lon_lat: bool) -> Result<Vec<Bbox>> {
    if !bbox.is_finite() || bbox.ymin > bbox.ymax || bbox.xmin > bbox.xmax && !is_lon_lat {
        return Err(Error::usage(format!("--bbox {bbox} is not west,south,east,north"))
            .with_hint("West may exceed east only in lon/lat, across 180°"));
    }
    let meets_globe = bbox.unwrapped().overlaps(&Bbox::new(-360.0, -90.0, 360.0, 90.0));
    if is_lon_lat && meets_globe && !Bbox::new(0.0, bbox.ymin, 0.0, bbox.ymax).is_plausible_lon_lat() {
        return Err(Error::usage(format!("--bbox {bbox} has a latitude beyond 90")).with_hint(
            "The order is west,south,east,north; name another CRS than the data's with --bbox-crs",
        ));
    }
    Ok(if is_lon_lat && bbox.is_plausible_lon_lat() { bbox.lon_lat_pieces() } else { vec![bbox] })
}

impl Region {
    pub fn everywhere(column: &str, geometry: &Geometry) -> Result<Self> {
        if matches!(geometry.crs, Crs::Unknown | Crs::Unreadable(_)) {
            return Err(Error::crs("the CRS is unknown, so a place cannot be selected")
                .in_column(column)
                .with_hint("Name it with --src-crs"));
        }
        Ok(Self {
            column: column.into(),
            rectangle: None,
            shape: None,
            foreign: None,
            is_lon_lat: geometry.crs.is_lon_lat(),
            is_planar: geometry.edges.is_none(),
        })
    }

    pub fn within_shape(self, shape: Option<Arc<Shape>>) -> Self {
        Self { shape, ..self }
    }

    pub fn within_box(self, bbox: Bbox) -> Result<Self> {
        Ok(Self { rectangle: Some((bbox, pieces(bbox, self.is_lon_lat)?)), ..self })
    }

    /// The sides of such a box are curves here, so the geometries are taken `there` to be tested.
    pub fn within_foreign_box(self, bbox: Bbox, crs: &Crs, there: Reprojection) -> Result<Self> {
        if crs.is_lon_lat() && !bbox.is_plausible_lon_lat() {
            return Err(Error::usage(format!("--bbox {bbox} is not in degrees, as --bbox-crs says"))
                .with_hint("The order is west,south,east,north"));
        }
        let (exact, back) = (pieces(bbox, crs.is_lon_lat())?, there.inverse());
        let on_globe = |piece: &Bbox| {
            if crs.is_lon_lat() {
                Bbox { xmin: piece.xmin.max(-180.0), xmax: piece.xmax.min(180.0), ..*piece }
            } else {
                *piece
            }
        };
        let bounds: Option<Vec<_>> = exact
            .iter()
            .map(on_globe)
            .filter(|piece| piece.xmin <= piece.xmax)
            .map(|piece| back.bounds(&piece))
            .collect();
        let plain = |bounds: &Bbox| if self.is_lon_lat { bounds.lon_lat_pieces() } else { vec![*bounds] };
        let rectangle = bounds.map(|bounds| (bbox, bounds.iter().flat_map(plain).collect()));
        Ok(Self { rectangle, foreign: Some((there, exact)), ..self })
    }

    /// Longitudes match modulo 360, so geometries are also tried this far to the east.
    fn shifts(&self) -> &'static [f64] {
        if self.is_lon_lat { &[0.0, -360.0, 360.0] } else { &[0.0] }
    }

    pub fn is_foreign(&self) -> bool {
        self.foreign.is_some()
    }

    /// The box that was asked for, or else the shape's.
    pub fn bbox(&self) -> Bbox {
        self.rectangle
            .as_ref()
            .map(|(bbox, _)| *bbox)
            .or(self.shape.as_ref().map(|shape| shape.bbox()))
            .unwrap_or(Bbox::EMPTY)
    }

    /// Whether anything inside `bbox`, which may cross 180° or have NaN for unknown bounds, could be selected.
    pub fn may_meet(&self, bbox: &Bbox) -> bool {
        if <[f64; 4]>::from(*bbox).iter().any(|bound| bound.is_nan()) {
            return true;
        }
        let sides = if bbox.xmin > bbox.xmax && !bbox.is_empty() {
            vec![Bbox { xmax: bbox.xmin.max(180.0), ..*bbox }, Bbox { xmin: bbox.xmax.min(-180.0), ..*bbox }]
        } else {
            vec![*bbox]
        };
        let meets_box = |(_, pieces): &(Bbox, Vec<Bbox>)| {
            pieces.iter().any(|piece| sides.iter().any(|side| piece.overlaps(side)))
        };
        let meets_shape = |shape: &Arc<Shape>| {
            self.shifts().iter().any(|shift| sides.iter().any(|side| shape.may_meet(&side.shifted(*shift))))
        };
        self.rectangle.as_ref().is_none_or(meets_box) && self.shape.as_ref().is_none_or(meets_shape)
    }

    /// Whether everything inside `bbox` is certain to be selected.
    pub fn surely_holds(&self, bbox: &Bbox) -> bool {
        self.shape.is_none()
            && self.foreign.is_none()
            && bbox.xmin <= bbox.xmax
            && self.rectangle.iter().flat_map(|(_, pieces)| pieces).any(|piece| piece.contains(bbox))
    }

    /// `wkb` was checked when `bbox` was found.
    #[inline]
    fn selects<'a>(&self, bbox: &Bbox, wkb: impl Fn() -> &'a [u8]) -> bool {
        let in_piece = |piece: &Bbox| {
            piece.overlaps(bbox) && (piece.contains(bbox) || intersects_box(wkb(), piece) == Ok(true))
        };
        let in_shape = |shape: &Shape, shift: f64| {
            shape.bbox().overlaps(&bbox.shifted(shift))
                && shape.intersects(wkb(), &bbox.shifted(shift), shift) == Ok(true)
        };
        self.rectangle.as_ref().is_none_or(|(_, pieces)| pieces.iter().any(in_piece))
            && self
                .shape
                .as_ref()
                .is_none_or(|shape| self.shifts().iter().any(|shift| in_shape(shape, *shift)))
            && self.foreign.as_ref().is_none_or(|(there, pieces)| {
                let (how, mut moved) = (
                    Handling { checks_domain: false, keeps_counterclockwise: false, is_planar: true },
                    Vec::new(),
                );
                there.apply(wkb(), how, &mut moved).is_ok()
                    && pieces.iter().any(|piece| intersects_box(&moved, piece) == Ok(true))
            })
    }
}

/// Keeps the rows whose geometry shares a point with the region.
pub struct SelectRegion(pub Arc<Region>);

impl Stage for SelectRegion {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        let region = &self.0;
        let boxes = morsel.boxes_of(&region.column)?;
        if !region.is_planar && boxes.kinds().any(|kind| !kind.is_edgeless()) {
            return Err(Error::crs("lines and polygons with non-planar edges cannot be selected exactly")
                .in_file(&morsel.origin.name)
                .in_column(&*region.column));
        }
        let values = morsel.batch[&*region.column].as_binary::<i32>();
        let keep = BooleanBuffer::collect_bool(morsel.rows(), |row| {
            region.selects(&boxes.get(row), || values.value(row))
        });
        morsel.filter(&keep)
    }
}
