//! What a table must remember to turn back into the JSON that it came from, and that turning.

mod encode;
mod marks;
mod origin;
mod stac;

pub use encode::{Encoder, Member, Style, quote};
pub use marks::{Marks, StandIn, is_json_text, json_text, storable};
pub use origin::{JSON_KEY, MOST_KEYS, Provenance, Records, finished};
pub use stac::{CORNERS, OWN_BOX, STAC_KEY, holds_geometries, is_stac, stac_collections, stac_key};
pub(crate) use {marks::real, origin::is_from_json};
