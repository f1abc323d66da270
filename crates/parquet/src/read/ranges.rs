//! The bytes of one row group, as the parquet crate wants to read them.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use marquet_flow::{Context, Error, Result};
use marquet_store::{Fetch, Input};
use parking_lot::Mutex;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::thrift::page_size;

/// It reaches to the end of the page's size.
const SHORTEST_HEADER: usize = 8;
/// After a larger page on a disk, only enough for a header is read ahead. The next page is then read from its own
/// start in one piece, which spares joining its parts.
const LARGE_PAGE: usize = 256 << 10;
const HEADER_BYTES: u64 = 1 << 10;
/// Fetching a gap this small costs less than another request.
const REMOTE_GAP: u64 = 16 << 10;
/// Ranges stop merging at this size, so that a large read uses several connections.
const LARGEST_MERGED: u64 = 8 << 20;

/// Joins ranges that lie close together.
pub fn merged(mut ranges: Vec<Range<u64>>, is_remote: bool) -> Vec<Range<u64>> {
    let gap = if is_remote { REMOTE_GAP } else { 0 };
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let joins =
            next.start < last.end || next.start <= last.end + gap && next.end - last.start <= LARGEST_MERGED;
        if joins {
            last.end = last.end.max(next.end);
        }
        joins
    });
    ranges
}

/// Sorted ranges of a file, each read from front to back through a window.
#[derive(Clone)]
pub struct Ranges {
    shared: Arc<Shared>,
    /// From the last page header that was read.
    page_size: Arc<AtomicUsize>,
}

struct Shared {
    input: Input,
    context: Context,
    window_bytes: u64,
    /// With a page index, the crate asks for each page together with its header.
    is_indexed: bool,
    parts: Vec<(Range<u64>, Mutex<Window>)>,
    failure: Mutex<Option<Error>>,
}

/// `bytes` start at `start`; `next` brings those that follow them.
struct Window {
    start: u64,
    bytes: Bytes,
    next: Option<Fetch>,
}

impl Ranges {
    /// Starts to fetch the first `window_bytes` of each range.
    pub fn new(
        input: &Input,
        mut ranges: Vec<Range<u64>>,
        window_bytes: u64,
        is_indexed: bool,
        context: &Context,
    ) -> Self {
        ranges.sort_by_key(|range| range.start);
        let part = |range: Range<u64>| {
            let next = Some(
                input.fetch(range.start..range.end.min(range.start.saturating_add(window_bytes)), context),
            );
            let window = Window { start: range.start, bytes: Bytes::new(), next };
            (range, Mutex::new(window))
        };
        let parts = ranges.into_iter().map(part).collect();
        let shared = Arc::new(Shared {
            is_indexed,
            input: input.clone(),
            context: context.clone(),
            window_bytes,
            parts,
            failure: Mutex::default(),
        });
        Self { shared, page_size: Arc::default() }
    }

    pub fn for_one_column(&self) -> Self {
        Self { shared: self.shared.clone(), page_size: Arc::default() }
    }

    pub fn declared_page_size(&self) -> usize {
        self.page_size.load(Relaxed)
    }

    /// Why a read failed. The crate turns our errors into text on their way through it.
    pub fn failure(&self) -> Option<Error> {
        self.shared.failure.lock().take()
    }

    fn remember(&self, error: Error) -> ParquetError {
        ParquetError::General(self.shared.failure.lock().insert(error).to_string())
    }

    /// No footer says how large the largest page is.
    fn check_page(&self, header: u64) -> Result<()> {
        let memory = &self.shared.context.memory;
        let size = page_size(&self.at_least(header, SHORTEST_HEADER)?);
        self.page_size.store(size.unwrap_or_default(), Relaxed);
        let too_large = size.filter(|size| *size as u64 > memory.limit().0 / 2);
        too_large.map_or(Ok(()), |size| Err(memory.morsels.refusal(size, "one of its pages")))
    }

    /// At least `length` bytes from `start`.
    fn at_least(&self, start: u64, length: usize) -> Result<Bytes> {
        let Shared { input, context, window_bytes, parts, .. } = &*self.shared;
        let end = start.saturating_add(length as u64);
        let part = parts[..parts.partition_point(|(range, _)| range.start <= start)]
            .last()
            .filter(|(range, _)| end <= range.end);
        let (range, window) =
            part.ok_or_else(|| Error::data("the file is damaged: a page lies outside its column"))?;
        let window = &mut *window.lock();
        let is_large = length > LARGE_PAGE && !input.is_remote();
        if start < window.start
            || is_large && window.start + window.bytes.len() as u64 <= start + HEADER_BYTES
        {
            *window = Window { start, bytes: Bytes::new(), next: None };
        }
        while window.start + (window.bytes.len() as u64) < end {
            let held_end = window.start + window.bytes.len() as u64;
            let fetch = |from: u64, bytes| {
                input.fetch(from..range.end.min(from.saturating_add(bytes)).max(end), context)
            };
            let step = if is_large { HEADER_BYTES } else { *window_bytes };
            let more = window.next.take().unwrap_or_else(|| fetch(held_end, step)).wait()?;
            let fetched_end = held_end + more.len() as u64;
            let kept = window.bytes.slice((start.min(held_end) - window.start) as usize..);
            window.start = start.min(held_end);
            window.bytes = if kept.is_empty() { more } else { [kept, more].concat().into() };
            window.next = (fetched_end < range.end).then(|| fetch(fetched_end, step));
        }
        Ok(window.bytes.slice((start - window.start) as usize..))
    }
}

impl Length for Ranges {
    fn len(&self) -> u64 {
        self.shared.input.file().size.unwrap_or_default()
    }
}

impl ChunkReader for Ranges {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(Cursor { ranges: self.clone(), at: start, ready: Bytes::new(), is_checked: false })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        let checked = if self.shared.is_indexed { self.check_page(start) } else { Ok(()) };
        let bytes = checked.and_then(|()| self.at_least(start, length));
        bytes.map(|bytes| bytes.slice(..length)).map_err(|error| self.remember(error))
    }
}

/// Reads a page header. `ready` starts at `at`.
pub struct Cursor {
    ranges: Ranges,
    at: u64,
    ready: Bytes,
    is_checked: bool,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() && !buffer.is_empty() {
            if !std::mem::replace(&mut self.is_checked, true) {
                self.ranges.check_page(self.at).map_err(|error| self.ranges.remember(error))?;
            }
            self.ready = self.ranges.at_least(self.at, 1).map_err(|error| self.ranges.remember(error))?;
        }
        let length = buffer.len().min(self.ready.len());
        // Headers are read a byte at a time, for which a call to copy costs more than the rest.
        match buffer {
            [only] => *only = self.ready[0],
            _ => buffer[..length].copy_from_slice(&self.ready[..length]),
        }
        bytes::Buf::advance(&mut self.ready, length);
        self.at += length as u64;
        Ok(length)
    }
}
