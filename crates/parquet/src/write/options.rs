use std::ops::RangeInclusive;
use std::str::FromStr;

use arrow_schema::SortOptions;
use marquet_flow::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::GeoParquetVersion;

/// How to write Parquet.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ParquetOptions {
    /// Exactly this many rows in each group but the last. By default 100,000, or fewer when rows are wide.
    pub row_group_size: Option<usize>,
    /// About this many megabytes in each group, as stored. With both sizes, a group ends at the first.
    pub row_group_size_mb: Option<f64>,
    /// About this many megabytes in the file, for [`marquet_table::Sink::fill`].
    pub file_size_mb: Option<f64>,
    /// The columns by which the rows are in order.
    pub sorted_by: Vec<(String, SortOptions)>,
    /// By default zstd.
    pub compression: Option<Codec>,
    /// By default, zstd's level is chosen for each column.
    pub compression_level: Option<i32>,
    /// By default 1.1, or 2.0 if the data needs that.
    pub geoparquet_version: Option<GeoParquetVersion>,
}

/// The compression of Parquet pages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Codec {
    #[default]
    Zstd,
    Snappy,
    Gzip,
    Lz4,
    Brotli,
    None,
}

impl FromStr for Codec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.to_ascii_lowercase().as_str() {
            "zstd" => Ok(Self::Zstd),
            "snappy" => Ok(Self::Snappy),
            "gzip" => Ok(Self::Gzip),
            "lz4" | "lz4_raw" => Ok(Self::Lz4),
            "brotli" => Ok(Self::Brotli),
            "none" | "uncompressed" => Ok(Self::None),
            _ => Err(Error::usage(format!(
                "{text:?} is not a codec: use zstd, snappy, gzip, lz4, brotli or none"
            ))),
        }
    }
}

impl Codec {
    fn levels(self) -> Option<RangeInclusive<i32>> {
        match self {
            Self::Zstd => Some(-7..=22),
            Self::Gzip => Some(0..=9),
            Self::Brotli => Some(0..=11),
            Self::Snappy | Self::Lz4 | Self::None => None,
        }
    }
}

impl ParquetOptions {
    pub fn validate(&self) -> Result<()> {
        if self.row_group_size == Some(0) {
            return Err(Error::usage("--row-group-size must be at least 1"));
        }
        for (flag, size) in
            [("--row-group-size-mb", self.row_group_size_mb), ("--file-size-mb", self.file_size_mb)]
        {
            if size.is_some_and(|size| !(0.01..=1e6).contains(&size)) {
                return Err(Error::usage(format!("{flag} must be from 0.01 to 1,000,000")));
            }
        }
        let codec = self.compression.unwrap_or_default();
        let name = format!("{codec:?}").to_lowercase();
        match (self.compression_level, codec.levels()) {
            (Some(_), None) => Err(Error::usage(format!("--compression {name} has no levels"))),
            (Some(level), Some(levels)) if !levels.contains(&level) => Err(Error::usage(format!(
                "the levels of {name} run from {} to {}",
                levels.start(),
                levels.end()
            ))),
            _ => Ok(()),
        }
    }
}
