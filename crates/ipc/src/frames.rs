//! Finds the messages of an IPC file or stream without decoding them.

use std::collections::VecDeque;
use std::io::Read;

use arrow_buffer::Buffer;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::{Block, Message, root_as_footer, root_as_message};
use arrow_schema::Schema;
use marquet_flow::{Context, Error, Result};
use marquet_store::{Fetch, Input, Pass};

pub const FILE_MAGIC: &[u8] = b"ARROW1";
/// Every message starts with it.
pub const STREAM_MAGIC: &[u8] = &[0xff; 4];

/// What may be on its way from an object store.
const BYTES_AHEAD: usize = 64 << 20;
const MOST_FETCHES: usize = 32;

pub type Frames = Box<dyn Iterator<Item = Result<Frame>> + Send>;

/// One message.
pub struct Frame {
    header: Buffer,
    pub body: Buffer,
}

impl Frame {
    pub fn message(&self) -> Result<Message<'_>> {
        root_as_message(&self.header).map_err(|_| damaged())
    }
}

pub fn damaged() -> Error {
    Error::data("the Arrow data is damaged or cut short")
}

/// Refuses a length that could not be held before allocating it.
fn checked(length: impl TryInto<usize>, context: &Context) -> Result<usize> {
    let (length, share) = (length.try_into().map_err(|_| damaged())?, &context.memory.morsels);
    if length > share.capacity() {
        Err(share.refusal(length, "one of its record batches"))
    } else {
        Ok(length)
    }
}

/// The file form, which is read through its footer because dictionaries may follow the batches that use them.
pub fn of_file(input: &Input, context: &Context) -> Result<(Schema, Frames)> {
    let end = input.file().size.and_then(|size| size.checked_sub(10)).ok_or_else(damaged)?;
    let trailer = input.fetch(end..end + 10, context).wait()?;
    let length =
        trailer.strip_suffix(FILE_MAGIC).and_then(|length| length.try_into().ok()).ok_or_else(damaged)?;
    let start = end.checked_sub(checked(i32::from_le_bytes(length), context)? as u64).ok_or_else(damaged)?;
    let bytes = input.fetch(start..end, context).wait()?;
    let footer = root_as_footer(&bytes).map_err(|_| damaged())?;
    let blocks: Vec<Block> =
        footer.dictionaries().into_iter().chain(footer.recordBatches()).flatten().copied().collect();
    let (input, context) = (input.clone(), context.clone());
    let most_ahead =
        if input.is_remote() { context.memory.read_ahead.capacity().min(BYTES_AHEAD) } else { 0 };
    let fetch = move |block: Block| -> Result<_> {
        let (header, body) =
            (checked(block.metaDataLength(), &context)?, checked(block.bodyLength(), &context)?);
        let start = u64::try_from(block.offset()).map_err(|_| damaged())?;
        Ok((header, input.fetch(start..start + (header + body) as u64, &context)))
    };
    let read = |fetch: Result<(usize, Fetch)>| {
        let (header, fetch) = fetch?;
        let bytes = Buffer::from(fetch.wait()?);
        let prefix = if bytes.starts_with(STREAM_MAGIC) { 8 } else { 4 };
        Ok(Frame {
            header: bytes.slice_with_length(prefix.min(header), header.saturating_sub(prefix)),
            body: bytes.slice(header),
        })
    };
    let largest = blocks.iter().map(|block| block.bodyLength() as usize).max().unwrap_or(0);
    let (mut fetches, mut started) = (blocks.into_iter().map(fetch), VecDeque::new());
    let at_once = (most_ahead / largest.max(1)).clamp(1, MOST_FETCHES);
    let frames = std::iter::from_fn(move || {
        started.extend(fetches.by_ref().take(at_once - started.len()));
        started.pop_front().map(read)
    });
    Ok((try_fb_to_schema(footer.schema().ok_or_else(damaged)?)?, Box::new(frames)))
}

pub fn of_stream(input: &Input, pass: Pass, context: &Context) -> Result<(Schema, Frames)> {
    let (mut stream, context) = (input.read(pass, context)?, context.clone());
    let mut frames = std::iter::from_fn(move || next_frame(&mut stream, &context).transpose());
    let first = frames.next().ok_or_else(damaged)??;
    let schema = try_fb_to_schema(first.message()?.header_as_schema().ok_or_else(damaged)?)?;
    Ok((schema, Box::new(frames)))
}

fn next_frame(stream: &mut dyn Read, context: &Context) -> Result<Option<Frame>> {
    let mut read = |length: usize| -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length);
        stream.take(length as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    let length = match read(8)?.strip_prefix(STREAM_MAGIC).map(<[u8; 4]>::try_from) {
        Some(Ok([0, 0, 0, 0])) => return Ok(None),
        Some(Ok(length)) => checked(i32::from_le_bytes(length), context)?,
        // Without its end marker, a stream whose writer died would look whole.
        _ => return Err(damaged()),
    };
    let header = Buffer::from_vec(read(length)?);
    let length = checked(root_as_message(&header).map_err(|_| damaged())?.bodyLength(), context)?;
    let body = Buffer::from_vec(read(length)?);
    if body.len() < length { Err(damaged()) } else { Ok(Some(Frame { header, body })) }
}
