//! Shapefile, GeoPackage and FlatGeobuf in.
//!
//! Each format is a [`layer::Layer`] that cuts its features into chunks. Workers decode those straight into columns.

mod column;
mod flatgeobuf;
mod geopackage;
mod layer;
mod shapefile;
mod source;
mod table;
mod wkb;

pub use source::{Kind, VectorOptions, VectorSource};

pub const FLATGEOBUF_MAGIC: &[u8] = b"fgb\x03fgb";
pub const GEOPACKAGE_MAGIC: &[u8] = b"SQLite format 3\0";
pub const SHAPEFILE_MAGIC: &[u8] = &[0, 0, 0x27, 0x0a, 0, 0, 0, 0];
