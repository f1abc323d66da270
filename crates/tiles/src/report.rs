use std::fmt;

use marquet_flow::{ByteSize, counted};
use serde::Serialize;

use crate::ZoomInfo;

/// What went into an archive.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct TilesReport {
    pub min_zoom: u8,
    /// As given, or as chosen from the data.
    pub max_zoom: u8,
    /// Rows that have a geometry to draw.
    pub features: u64,
    pub zooms: Vec<ZoomReport>,
    /// How many tiles are over the size limit, and the largest of them.
    pub oversize_count: u64,
    pub oversize: Vec<Oversize>,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ZoomReport {
    #[serde(flatten)]
    pub info: ZoomInfo,
    /// Features that were thinned out. One that spans tiles is counted in the one where it starts.
    pub left_out: u64,
}

#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Oversize {
    /// As `zoom/x/y`.
    pub tile: String,
    pub bytes: u64,
}

impl fmt::Display for TilesReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tiles = self.zooms.iter().map(|zoom| zoom.info.tiles).sum();
        let (features, tiles) = (counted(self.features, "feature"), counted(tiles, "tile"));
        write!(f, "Drew {features} in {tiles}, at zooms {} to {}", self.min_zoom, self.max_zoom)?;
        for ZoomReport { info, left_out } in self.zooms.iter().filter(|zoom| zoom.left_out > 0) {
            let (left_out, largest) = (counted(*left_out, "feature"), ByteSize(info.largest_bytes));
            write!(f, "\n  zoom {:>2} leaves out {left_out}; its largest tile is {largest}", info.zoom)?;
        }
        Ok(())
    }
}
