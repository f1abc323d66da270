//! Parquet and GeoParquet in and out.

mod geo_key;
mod read;
mod spec;
mod write;

use marquet_flow::{Error, ErrorKind};
use parquet::errors::ParquetError;

pub use geo_key::{Declared, GeoParquetVersion, Observed, add_geo_key, take_geo_key};
pub use read::{Content, FileFacts, GroupFacts, ParquetSource, facts};
pub use spec::Breach;
pub use write::{Codec, ParquetOptions, ParquetSink};

/// Our own errors come back as they were; any other speaks of the file's content.
fn from_parquet(error: ParquetError) -> Error {
    Error::unwrap_or(&error, ErrorKind::Data)
}
