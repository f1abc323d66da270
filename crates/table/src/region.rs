//! Spatial selection.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use marquet_flow::{Error, Result};
use marquet_geo::{Bbox, Crs, Shape, intersects_box};

use crate::{Geometry, Morsel, Stage};

/// The part of the plane that a job selects, in the CRS of the geometry column. A row must meet both the box and
/// the shape, where both are given.
#[derive(Debug, Clone)]
pub struct Region {
    pub column: Arc<str>,
    /// The box as it was asked for, and as plain rectangles.
    rectangle: Option<(Bbox, Vec<Bbox>)>,
    shape: Option<Arc<Shape>>,
    /// Longitudes match modulo 360, so geometries are also tried this far to the east.
    shifts: &'static [f64],
    is_planar: bool,
}

impl Region {
    pub fn new(
        bbox: Option<Bbox>,
        shape: Option<Arc<Shape>>,
        column: &str,
        geometry: &Geometry,
    ) -> Result<Self> {
        if matches!(geometry.crs, Crs::Unknown | Crs::Unreadable(_)) {
            return Err(Error::crs("the CRS is unknown, so a place cannot be selected")
                .in_column(column)
                .with_hint("Name it with --src-crs"));
        }
        let is_lon_lat = geometry.crs.is_lon_lat();
        if let Some(bbox) = bbox
            .filter(|bbox| !bbox.is_finite() || bbox.ymin > bbox.ymax || bbox.xmin > bbox.xmax && !is_lon_lat)
        {
            return Err(Error::usage(format!("--bbox {bbox} is not west,south,east,north"))
                .with_hint("West may exceed east only in lon/lat, across 180°"));
        }
        // A box that cannot be in degrees is not folded into range: it must be seen to miss.
        let pieces = |bbox: Bbox| {
            if is_lon_lat && bbox.is_plausible_lon_lat() { bbox.lon_lat_pieces() } else { vec![bbox] }
        };
        Ok(Self {
            column: column.into(),
            rectangle: bbox.map(|bbox| (bbox, pieces(bbox))),
            shape,
            shifts: if is_lon_lat { &[0.0, -360.0, 360.0] } else { &[0.0] },
            is_planar: geometry.edges.is_none(),
        })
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
            self.shifts.iter().any(|shift| sides.iter().any(|side| shape.may_meet(&side.shifted(*shift))))
        };
        self.rectangle.as_ref().is_none_or(meets_box) && self.shape.as_ref().is_none_or(meets_shape)
    }

    /// Whether everything inside `bbox` is certain to be selected.
    pub fn surely_holds(&self, bbox: &Bbox) -> bool {
        self.shape.is_none()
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
            && self.shape.as_ref().is_none_or(|shape| self.shifts.iter().any(|shift| in_shape(shape, *shift)))
    }
}

/// Keeps the rows whose geometry shares a point with the region.
pub struct SelectRegion(pub Region);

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
