use std::cell::RefCell;
use std::io::{self, Read};
use std::sync::{Arc, OnceLock};

use marquet_flow::{Error, Result};
use parquet::basic::{BrotliLevel, Compression, GzipLevel, ZstdLevel};
use zstd::bulk::Compressor as Zstd;
use zstd::zstd_safe::CParameter;

use super::{Codec, ParquetOptions};
use crate::from_parquet;

/// A smaller page says too little, and is itself too large a part of its chunk, to be worth trials.
const TRIAL_BYTES: std::ops::Range<usize> = 96 << 10..192 << 10;

thread_local! {
    static ZSTD: RefCell<Zstd<'static>> = RefCell::default();
}

/// How hard zstd works on a column whose level was not given.
#[derive(Debug, Clone, Copy)]
enum Effort {
    /// Level 1 looking only for recent matches. For noisy floats it takes two thirds of the time.
    Quick,
    Usual,
    /// Level 3, which finds the short matches in smooth floats.
    Thorough,
}

/// The effort for one column over a run of row groups. The first page of the first group decides it.
#[derive(Debug, Clone, Default)]
pub struct Choice(Arc<OnceLock<Effort>>);

/// The duty to make a choice. Later groups wait for it, so it is made even if the task fails.
#[derive(Debug)]
struct Chooser(Choice);

impl Drop for Chooser {
    fn drop(&mut self) {
        self.0.0.get_or_init(|| Effort::Usual);
    }
}

/// Compresses the pages of one column of one row group.
#[derive(Debug, Clone)]
pub struct Compressor {
    codec: Codec,
    level: Option<i32>,
    choice: Choice,
    chooser: Option<Arc<Chooser>>,
}

impl Compressor {
    /// The task of the one that `is_first` with this choice must be queued before any other's.
    pub fn new(options: &ParquetOptions, choice: &Choice, is_first: bool) -> Self {
        let chooser = is_first.then(|| Arc::new(Chooser(choice.clone())));
        Self {
            codec: options.compression.unwrap_or_default(),
            level: options.compression_level,
            choice: choice.clone(),
            chooser,
        }
    }

    pub fn without_trial(&self) -> Self {
        Self { level: Some(self.level()), ..self.clone() }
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

    pub fn compress(&self, page: &[u8]) -> Result<Vec<u8>> {
        let mut compressed = match self.codec {
            Codec::Zstd => match (self.level, &self.chooser) {
                (Some(level), _) => zstd(page, level, false)?,
                (None, Some(_)) => self.choice.0.get_or_init(|| Effort::by_trial(page)).compress(page)?,
                (None, None) => self.choice.0.wait().compress(page)?,
            },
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

impl Effort {
    /// Quick if that costs under 3% in size; thorough, which takes twice the time, if that saves a fifth.
    fn by_trial(page: &[u8]) -> Self {
        let size = |effort: Self| {
            effort
                .compress(&page[..page.len().min(TRIAL_BYTES.end)])
                .map_or(f64::NAN, |bytes| bytes.len() as f64)
        };
        match (page.len() >= TRIAL_BYTES.start).then(|| size(Self::Usual)) {
            Some(usual) if size(Self::Thorough) < 0.8 * usual => Self::Thorough,
            Some(usual) if size(Self::Quick) < 1.03 * usual => Self::Quick,
            _ => Self::Usual,
        }
    }

    fn compress(self, page: &[u8]) -> io::Result<Vec<u8>> {
        zstd(page, if matches!(self, Self::Thorough) { 3 } else { 1 }, matches!(self, Self::Quick))
    }
}

fn zstd(page: &[u8], level: i32, is_quick: bool) -> io::Result<Vec<u8>> {
    ZSTD.with_borrow_mut(|zstd| {
        // Zero is the level's own setting.
        let (least_match, table_bits) = if is_quick { (6, 10) } else { (0, 0) };
        zstd.set_compression_level(level)?;
        zstd.set_parameter(CParameter::MinMatch(least_match))?;
        zstd.set_parameter(CParameter::HashLog(table_bits))?;
        zstd.compress(page)
    })
}
