//! Geometry for marquet: WKB walking, boxes, exact predicates and CRSs. No I/O happens here.

mod bbox;
mod crs;
mod kind;
mod measure;
mod rectangle;
mod text;
mod walk;

pub use bbox::Bbox;
pub use crs::Crs;
pub use kind::Kind;
pub use measure::{Measure, measure};
pub use rectangle::intersects_box;
pub use text::{POINT_LEN, point_wkb, wkb_to_wkt, wkt_to_wkb};
pub use walk::{Part, Path, WkbError, to_iso, walk};
