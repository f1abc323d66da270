//! PMTiles, version 3. The `pmtiles` crate holds every entry in memory and cannot add a run, so it is not used.

mod directory;
mod header;
mod read;
mod write;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::header::{MAGIC, View};
pub use self::read::{ArchiveInfo, Tileset};
pub use self::write::Archiver;

/// An entry of TileJSON's `vector_layers`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LayerInfo {
    pub id: String,
    /// Each property's type.
    pub fields: BTreeMap<String, String>,
    pub minzoom: Option<u8>,
    pub maxzoom: Option<u8>,
}

/// The tiles of one zoom.
#[derive(Debug, Clone, Copy, Default, Serialize)]
#[non_exhaustive]
pub struct ZoomInfo {
    pub zoom: u8,
    pub tiles: u64,
    /// What fetching them all would move. Tiles that look the same are stored once.
    pub bytes: u64,
    pub largest_bytes: u64,
}

impl ZoomInfo {
    fn add(&mut self, tiles: u64, bytes: u64) {
        self.tiles = self.tiles.saturating_add(tiles);
        self.bytes = self.bytes.saturating_add(tiles.saturating_mul(bytes));
        self.largest_bytes = self.largest_bytes.max(bytes);
    }
}
