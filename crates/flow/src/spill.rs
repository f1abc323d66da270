use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::{ByteSize, Context, Error, Result};

/// A temporary file that any number of threads append to and read from.
#[derive(Debug)]
pub struct Spill {
    file: File,
    size: AtomicU64,
    context: Context,
}

impl Context {
    pub fn spill(&self) -> Result<Spill> {
        Ok(Spill { file: self.spill_file()?, size: AtomicU64::new(0), context: self.clone() })
    }
}

impl Spill {
    pub fn size(&self) -> ByteSize {
        ByteSize(self.size.load(Relaxed))
    }

    pub fn append(&self, bytes: &[u8]) -> Result<Range<u64>> {
        let start = self.size.fetch_add(bytes.len() as u64, Relaxed);
        write_all_at(&self.file, bytes, start).map_err(|error| self.no_room(error))?;
        Ok(start..start + bytes.len() as u64)
    }

    pub fn read(&self, range: Range<u64>) -> Result<Vec<u8>> {
        read_range(&self.file, range).map_err(|error| self.context.spill_error(error))
    }

    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        read_exact_at(&self.file, buffer, offset).map_err(|error| self.context.spill_error(error))
    }

    /// Works out the need from how much of the input has come to this much.
    fn no_room(&self, error: io::Error) -> Error {
        let (progress, size) = (&self.context.progress, self.size());
        let rows = progress.rows_read.get().max(1) as f64;
        let scale = match (progress.rows_expected.get(), progress.bytes_expected.get()) {
            (0, 0) => None,
            (0, bytes) => Some(bytes as f64 / progress.bytes_read.get().max(1) as f64),
            (expected, _) => Some(expected as f64 / rows),
        };
        let held = self.context.memory.sort.capacity() as f64;
        let need = scale.map_or(format!("more than {size}"), |scale| {
            format!("up to about {}", ByteSize(((size.0 as f64 + held) * scale.max(1.0)) as u64))
        });
        self.context.spill_error(error).with_hint(format!(
            "The job needs {need} of temporary space: give --temp-dir a directory with that much room"
        ))
    }
}

/// Reads without moving the file's cursor, so that threads can share it.
pub fn read_range(file: &File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    read_exact_at(file, &mut bytes, range.start).map(|()| bytes)
}

#[cfg(unix)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, buffer, offset)
}

#[cfg(unix)]
fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let length = std::os::windows::fs::FileExt::seek_read(file, buffer, offset)?;
    if length == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

#[cfg(windows)]
fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    let length = std::os::windows::fs::FileExt::seek_write(file, bytes, offset)?;
    if length == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
}
