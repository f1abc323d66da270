//! Parquet and GeoParquet in and out.

mod geo_key;
mod read;
mod write;

use marquet_flow::{Error, ErrorKind};
use parquet::errors::ParquetError;

pub use geo_key::GeoParquetVersion;
pub use read::ParquetSource;
pub use write::{Codec, ParquetOptions, ParquetSink};

/// Our own errors come back as they were; any other speaks of the file's content.
fn from_parquet(error: ParquetError) -> Error {
    Error::unwrap_or(&error, ErrorKind::Data)
}
