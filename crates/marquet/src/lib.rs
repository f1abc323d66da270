//! Streams data that is larger than memory into well-laid-out Parquet and GeoParquet, and reads back only what
//! a question needs.
//!
//! ```
//! use marquet::{Job, Options};
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = |name| directory.path().join(name).display().to_string();
//! # let (csv, parquet) = (path("sites.csv"), path("sites.parquet"));
//! std::fs::write(&csv, "name,lon,lat\nOslo,10.75,59.91\nLima,-77.04,-12.05\n")?;
//! let mut options = Options::default();
//! options.read.xy = vec!["lon".into(), "lat".into()];
//! let summary = Job::new([&csv], options)?.convert(&parquet)?;
//! assert_eq!(summary.rows_written, 2);
//!
//! let mut options = Options::default();
//! options.select.bbox = Some("0,50,20,70".parse()?);
//! let batches = Job::new([&parquet], options)?.read()?.collect::<Result<Vec<_>, _>>()?;
//! assert_eq!(batches[0].num_rows(), 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod archives;
mod check;
mod cluster;
mod covering;
mod dataset;
mod detect;
mod explain;
mod extent;
mod format;
mod frames;
mod gates;
mod given;
mod inputs;
mod inspect;
mod job;
mod json;
mod listing;
mod options;
mod query;
mod reader;
mod rejects;
mod rows;
mod scan;
mod schema;
mod shape;
mod split;
mod summary;
mod survey;
mod target;
mod tiles;
mod write;
mod writer;

pub use arrow_array;
pub use arrow_schema;
pub use check::{Finding, Level, Verdict};
pub use cluster::{Cluster, Worker, work};
pub use explain::Explanation;
pub use format::Format;
pub use inspect::{ColumnInfo, Difference, GeometryInfo, Inspection, Layout, Variant};
pub use job::Job;
pub use marquet_csv::{ColumnType, DateFormat, Delimiter, Quote};
pub use marquet_flow::{ByteSize, Cancel, Counter, Error, ErrorKind, Note, Position, Progress, Result};
pub use marquet_geo::{Bbox, Crs, SpatialOrder};
pub use marquet_parquet::{Codec, GeoParquetVersion};
pub use marquet_table::Download;
pub use marquet_tiles::{ArchiveInfo, LayerInfo, Oversize, TilesReport, Tileset, ZoomInfo, ZoomReport};
pub use options::{
    CheckOptions, Gates, Options, ReadOptions, RunOptions, SelectOptions, Setting, WriteOptions,
};
pub use reader::Reader;
pub use scan::{GeometryColumn, Scan};
pub use schema::SchemaFile;
pub use split::Split;
pub use summary::Summary;
pub use tiles::TileOptions;
pub use write::Staged;
pub use writer::Writer;
