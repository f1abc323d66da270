use std::cell::RefCell;
use std::io::Read;

use marquet_flow::{Error, Result};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use zstd::bulk::Compressor as Zstd;

use super::{Codec, ParquetOptions};
use crate::from_parquet;

thread_local! {
    static ZSTD: RefCell<Zstd<'static>> = RefCell::default();
}

/// Compresses the pages of one column chunk.
#[derive(Debug, Clone)]
pub struct Compressor {
    codec: Codec,
    level: Option<i32>,
}

impl Compressor {
    pub fn new(options: &ParquetOptions) -> Self {
        Self { codec: options.compression.unwrap_or_default(), level: options.compression_level }
    }

    fn level(&self) -> i32 {
        self.level.unwrap_or(match self.codec {
            Codec::Gzip => 6,
            Codec::Brotli => 4,
            _ => 1,
        })
    }

    /// The same setting in the parquet crate's terms.
    pub fn compression(&self) -> Result<Compression> {
        match self.codec {
            Codec::Zstd => ZstdLevel::try_new(self.level()).map(Compression::ZSTD),
            Codec::Gzip => GzipLevel::try_new(self.level() as u32).map(Compression::GZIP),
            Codec::Brotli => BrotliLevel::try_new(self.level() as u32).map(Compression::BROTLI),
            Codec::Snappy => Ok(Compression::SNAPPY),
            Codec::Lz4 => Ok(Compression::LZ4_RAW),
            Codec::None => Ok(Compression::UNCOMPRESSED),
        }
        .map_err(from_parquet)
    }

    pub fn compress(&mut self, page: &[u8]) -> Result<Vec<u8>> {
        let mut compressed = match self.codec {
            Codec::Zstd => ZSTD.with_borrow_mut(|zstd| {
                zstd.set_compression_level(self.level()).and_then(|()| zstd.compress(page))
            })?,
            Codec::Snappy => snap::raw::Encoder::new().compress_vec(page).map_err(Error::internal)?,
            Codec::Lz4 => lz4_flex::block::compress(page),
            Codec::Gzip => sirocco::compress(
                sirocco::Format::Gzip,
                sirocco::deflate::Level::new(self.level() as _),
                page,
            ),
            Codec::Brotli => {
                let mut compressed = Vec::new();
                brotli::CompressorReader::new(page, 4096, self.level() as u32, 20)
                    .read_to_end(&mut compressed)?;
                compressed
            }
            Codec::None => page.to_vec(),
        };
        compressed.shrink_to_fit();
        Ok(compressed)
    }
}
