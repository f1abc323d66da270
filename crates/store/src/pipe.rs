//! Input that can be read only once, made to look as if it could be read again.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use crossbeam_channel::{Receiver, bounded};
use marquet_flow::{Context, Error, Result, catch_panic};
use parking_lot::Mutex;

use crate::Pass;

const BLOCK_BYTES: usize = 256 << 10;
const BLOCKS_AHEAD: usize = 4;
/// The copy is usually thrown away, so speed matters more than its size.
const SPILL_LEVEL: i32 = -3;

/// The pipe's bytes are `peeked`, then the blocks in `spill`, then `live`, unless some were `lost`.
pub struct Pipe {
    live: Receiver<Result<Bytes>>,
    peeked: Vec<Bytes>,
    spill: Option<File>,
    spill_len: u64,
    lost: bool,
}

/// The blocks of `open`'s stream, which a thread of its own reads ahead.
pub fn pumped<R: Read>(
    open: impl FnOnce() -> io::Result<R> + Send + 'static,
) -> Result<Receiver<Result<Bytes>>> {
    let (blocks, live) = bounded(BLOCKS_AHEAD);
    let pump = move || {
        let copy = || {
            let (mut source, mut buffer) = (open()?, vec![0; BLOCK_BYTES]);
            loop {
                let length = source.read(&mut buffer)?;
                if length == 0 || blocks.send(Ok(Bytes::copy_from_slice(&buffer[..length]))).is_err() {
                    return Ok(());
                }
            }
        };
        // A stream that merely ended would look whole.
        catch_panic(copy).or_else(|error| blocks.send(Err(error))).ok();
    };
    thread::Builder::new().name("marquet-pipe".into()).spawn(pump)?;
    Ok(live)
}

impl Pipe {
    /// It is read on another thread, so that a silent writer cannot delay cancellation.
    pub fn start<R: Read>(open: impl FnOnce() -> io::Result<R> + Send + 'static) -> Result<Arc<Mutex<Self>>> {
        let live = pumped(open)?;
        Ok(Arc::new(Mutex::new(Self { live, peeked: Vec::new(), spill: None, spill_len: 0, lost: false })))
    }

    /// The pipe's blocks from the start.
    pub fn blocks(
        pipe: &Arc<Mutex<Self>>,
        pass: Pass,
        context: &Context,
    ) -> Result<impl Iterator<Item = Result<Bytes>> + use<>> {
        if pipe.lock().lost {
            return Err(Error::usage("a pipe cannot be read a second time"));
        }
        let (pipe, context) = (pipe.clone(), context.clone());
        let mut cursor = Cursor { peeked: 0, spilled: 0 };
        Ok(std::iter::from_fn(move || pipe.lock().next_block(&mut cursor, pass, &context).transpose()))
    }

    fn next_block(&mut self, cursor: &mut Cursor, pass: Pass, context: &Context) -> Result<Option<Bytes>> {
        if let Some(block) = self.peeked.get(cursor.peeked) {
            cursor.peeked += 1;
            return Ok(Some(block.clone()));
        }
        if let Some(spill) = self.spill.as_mut().filter(|_| cursor.spilled < self.spill_len) {
            return replay(spill, &mut cursor.spilled).map(Some).map_err(|error| context.spill_error(error));
        }
        let Some(block) = context.cancel.receive(&self.live)?.transpose()? else { return Ok(None) };
        context.progress.bytes_read.add(block.len() as u64);
        match pass {
            Pass::Peek if self.spill.is_none() => {
                self.peeked.push(block.clone());
                cursor.peeked += 1;
            }
            Pass::Peek | Pass::Repeatable => {
                let spill = match &mut self.spill {
                    Some(spill) => spill,
                    none => none.insert(context.spill_file()?),
                };
                self.spill_len = record(spill, &block).map_err(|error| context.spill_error(error))?;
                cursor.spilled = self.spill_len;
            }
            Pass::Last => self.lost = true,
        }
        Ok(Some(block))
    }
}

/// How much of the kept bytes one reader has had.
struct Cursor {
    peeked: usize,
    spilled: u64,
}

/// Appends a block as a length and a zstd frame, and returns the file's new length.
fn record(spill: &mut File, block: &[u8]) -> io::Result<u64> {
    let frame = zstd::bulk::compress(block, SPILL_LEVEL)?;
    spill.seek(SeekFrom::End(0))?;
    spill.write_all(&(frame.len() as u32).to_le_bytes())?;
    spill.write_all(&frame)?;
    spill.stream_position()
}

fn replay(spill: &mut File, offset: &mut u64) -> io::Result<Bytes> {
    spill.seek(SeekFrom::Start(*offset))?;
    let mut length = [0; 4];
    spill.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_le_bytes(length) as usize];
    spill.read_exact(&mut frame)?;
    *offset = spill.stream_position()?;
    Ok(zstd::bulk::decompress(&frame, BLOCK_BYTES)?.into())
}
