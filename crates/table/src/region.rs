//! Spatial selection.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_buffer::BooleanBuffer;
use marquet_flow::{Error, Result};
use marquet_geo::{Bbox, Crs, intersects_box};

use crate::{Geometry, Morsel, Stage};

/// The part of the plane that a job selects, in the CRS of the geometry column.
#[derive(Debug, Clone)]
pub struct Region {
    pub column: Arc<str>,
    bbox: Bbox,
    /// Plain rectangles; a row is kept if it meets any.
    pieces: Vec<Bbox>,
    is_planar: bool,
}

impl Region {
    pub fn of_box(bbox: Bbox, column: &str, geometry: &Geometry) -> Result<Self> {
        if geometry.crs == Crs::Unknown {
            return Err(Error::crs("the CRS is unknown, so a box cannot be placed")
                .in_column(column)
                .with_hint("Name it with --src-crs"));
        }
        let is_lon_lat = geometry.crs.is_lon_lat();
        if !bbox.is_finite() || bbox.ymin > bbox.ymax || bbox.xmin > bbox.xmax && !is_lon_lat {
            return Err(Error::usage(format!("--bbox {bbox} is not west,south,east,north"))
                .with_hint("West may exceed east only in lon/lat, across 180°"));
        }
        // A box that cannot be in degrees is not folded into range: it must be seen to miss.
        let pieces =
            if is_lon_lat && bbox.is_plausible_lon_lat() { bbox.lon_lat_pieces() } else { vec![bbox] };
        Ok(Self { column: column.into(), bbox, pieces, is_planar: geometry.edges.is_none() })
    }

    /// The box as it was asked for.
    pub fn bbox(&self) -> Bbox {
        self.bbox
    }

    /// Whether anything inside `bbox`, which may cross 180°, could be selected.
    pub fn may_meet(&self, bbox: &Bbox) -> bool {
        let meets = |piece: &Bbox| {
            let (reaches_east, reaches_west) = (piece.xmax >= bbox.xmin, piece.xmin <= bbox.xmax);
            let meets_x = if bbox.xmin > bbox.xmax {
                reaches_east || reaches_west
            } else {
                reaches_east && reaches_west
            };
            meets_x && piece.ymax >= bbox.ymin && piece.ymin <= bbox.ymax
        };
        <[f64; 4]>::from(*bbox).iter().any(|bound| bound.is_nan()) || self.pieces.iter().any(meets)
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
            let bbox = boxes.get(row);
            // The WKB was checked when its box was found.
            let is_hit =
                |piece: &Bbox| piece.contains(&bbox) || intersects_box(values.value(row), piece) == Ok(true);
            region.pieces.iter().any(|piece| piece.overlaps(&bbox) && is_hit(piece))
        });
        morsel.filter(&keep)
    }
}
