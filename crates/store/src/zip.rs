//! The members of a zip archive, read in place. Their names are only ever shown, never used as paths.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use bytes::Bytes;
use marquet_flow::{Context, Error, Result};
use zip::result::ZipError;
use zip::{CompressionMethod, ZipArchive};

use crate::{Input, Pass};

const INDEX_BLOCK: u64 = 64 << 10;

pub struct Zip {
    input: Input,
    archive: ZipArchive<Seeker>,
}

pub struct Member {
    pub archive: Input,
    pub name: String,
    pub stored: Range<u64>,
    is_deflated: bool,
    size: u64,
    checksum: u32,
}

fn explained(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => error.into(),
        other => Error::data(format!("the zip archive is damaged or cut short ({other})")),
    }
}

impl Zip {
    pub fn open(input: Input, context: &Context) -> Result<Self> {
        let input = input.copied_unless_seekable(context)?;
        let seeker =
            Seeker { input: input.clone(), context: context.clone(), position: 0, block: (0, Bytes::new()) };
        Ok(Self { input, archive: ZipArchive::new(seeker).map_err(explained)? })
    }

    /// Those of its files, without what macOS adds.
    pub fn names(&self) -> Vec<String> {
        let is_data = |name: &String| {
            !name.ends_with('/') && !name.split('/').any(|part| part.starts_with("._") || part == "__MACOSX")
        };
        self.archive.file_names().filter_map(|name| Some(name.ok()?.into_owned())).filter(is_data).collect()
    }

    pub fn member(&mut self, name: &str) -> Result<Input> {
        let index = self.archive.file_names().position(|own| own.is_ok_and(|own| own == name));
        let entry = self.archive.by_index_raw(index.unwrap_or(usize::MAX)).map_err(explained)?;
        let is_deflated = entry.compression() == CompressionMethod::DEFLATE;
        if entry.encrypted() || !is_deflated && entry.compression() != CompressionMethod::STORE {
            return Err(Error::data(format!("{name:?} is encrypted, or not compressed with deflate"))
                .with_hint("Unpack the archive first"));
        }
        let start = entry.data_start().unwrap_or(u64::MAX);
        Ok(Input::member(Member {
            archive: self.input.clone(),
            name: name.into(),
            stored: start..start.saturating_add(entry.compressed_size()),
            is_deflated,
            size: entry.size(),
            checksum: entry.crc32(),
        }))
    }
}

impl Member {
    pub fn read(&self, pass: Pass, context: &Context) -> Box<dyn Read + Send> {
        let blocks = self.archive.read_range(self.stored.clone(), pass, context);
        let content: Box<dyn Read + Send> = match self.is_deflated {
            true => Box::new(sirocco::inflate::Reader::new(
                sirocco::Format::Deflate,
                BufReader::with_capacity(INDEX_BLOCK as usize, blocks),
            )),
            false => blocks,
        };
        Box::new(Checked { content, left: self.size, checksum: self.checksum, seen: Default::default() })
    }
}

/// Stops at the size that the archive declares, and checks the sum there.
struct Checked {
    content: Box<dyn Read + Send>,
    left: u64,
    checksum: u32,
    seen: crc32fast::Hasher,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let damaged = || io::Error::from(Error::data("the zip archive is damaged"));
        let is_ours = |error: &io::Error| error.get_ref().is_some_and(|inner| inner.is::<Error>());
        let length =
            self.content.read(buffer).map_err(|error| if is_ours(&error) { error } else { damaged() })?;
        self.seen.update(&buffer[..length]);
        self.left = self.left.checked_sub(length as u64).ok_or_else(damaged)?;
        let is_wrong = length == 0
            && !buffer.is_empty()
            && (self.left > 0 || self.seen.clone().finalize() != self.checksum);
        if is_wrong { Err(damaged()) } else { Ok(length) }
    }
}

struct Seeker {
    input: Input,
    context: Context,
    position: u64,
    /// The last block, and where it starts.
    block: (u64, Bytes),
}

impl Read for Seeker {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, size) = (self.position / INDEX_BLOCK * INDEX_BLOCK, self.input.file().size.unwrap_or(0));
        if self.position >= size {
            return Ok(0);
        }
        if self.block.0 != start || self.block.1.is_empty() {
            self.block =
                (start, self.input.fetch(start..size.min(start + INDEX_BLOCK), &self.context).wait()?);
        }
        let length = (&self.block.1[(self.position - start) as usize..]).read(buffer)?;
        self.position += length as u64;
        Ok(length)
    }
}

impl Seek for Seeker {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.input.file().size.unwrap_or(0).checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
}
