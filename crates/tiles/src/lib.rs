//! Vector tiles, in a PMTiles archive.
//!
//! Rows become [`features`] on a unit square of Web Mercator, in a [`pile`] that spills. The [`pyramid`] draws a
//! tile from its pile, [`clip`]s that into the piles of its four children, and goes on depth first. Features keep
//! their input order throughout, and that order decides which survive thinning.

mod archive;
mod block;
mod clip;
mod draw;
mod features;
mod pile;
mod pyramid;
mod report;
mod shape;
mod sink;
mod survey;
mod tile;

pub use archive::{ArchiveInfo, LayerInfo, MAGIC, Tileset, ZoomInfo};
pub use features::{ID_COLUMN, LAYER_COLUMN};
pub use report::{Oversize, TilesReport, ZoomReport};
pub use sink::{TileSettings, TileSink};
