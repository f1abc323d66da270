//! Geometry for marquet: WKB walking, boxes, exact predicates and CRSs. No I/O happens here.

mod bbox;
mod crs;
mod cursor;
mod geojson;
mod hilbert;
mod kind;
mod measure;
mod order;
mod rectangle;
mod reproject;
mod shape;
mod text;
mod walk;
mod wkt;
mod wkt1;

pub use bbox::Bbox;
pub use crs::Crs;
pub use geojson::wkb_to_geojson;
pub use hilbert::Hilbert;
pub use kind::Kind;
pub use measure::{Measure, is_counterclockwise, measure};
pub use order::SpatialOrder;
pub use rectangle::intersects_box;
pub use reproject::{Change, DatumShift, Handling, Reprojection};
pub use shape::{Shape, ShapeBuilder};
pub use text::{looks_like_geometry, text_to_wkb};
pub use walk::{POINT_LEN, Part, Path, WkbError, point_wkb, to_iso, walk};
pub use wkt::{wkb_to_wkt, wkt_to_wkb};
