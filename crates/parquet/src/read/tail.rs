//! Fetches the ends of files, many at a time, and decodes their footers on the pool.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use marquet_flow::{Context, Error, Pending, Result};
use marquet_store::{Fetch, Input};

/// Footers are fetched in batches of this many.
pub const FILES_AT_ONCE: usize = 128;
/// A decoded footer takes about this many times its stored size.
const DECODED_GROWTH: usize = 6;
/// The first request for a remote footer asks for this share of the file, within the limits that follow. Too
/// little costs a round trip, and too much is paid for every file that is then ruled out.
const GUESSED_SHARE: u64 = 256;
const GUESSED_BYTES: (u64, u64) = (16 << 10, 256 << 10);
const LOCAL_GUESS: u64 = 4 << 10;

/// The end of a file, from `offset`. It holds the footer, and perhaps the page index before it.
#[derive(Clone, Default)]
pub struct Tail {
    offset: u64,
    bytes: Bytes,
    footer_length: usize,
}

impl Tail {
    pub fn footer(&self) -> &[u8] {
        &self.bytes[self.bytes.len() - self.footer_length..self.bytes.len() - 8]
    }

    /// Keeps only what lies before the footer, from `start`.
    pub fn index_from(&self, start: u64) -> Self {
        let (skipped, end) =
            (start.saturating_sub(self.offset) as usize, self.bytes.len() - self.footer_length);
        Self {
            offset: self.offset + skipped as u64,
            bytes: Bytes::copy_from_slice(self.bytes.get(skipped..end).unwrap_or_default()),
            footer_length: 0,
        }
    }

    pub fn get(&self, range: &Range<u64>) -> Option<Bytes> {
        let (start, end) =
            (range.start.checked_sub(self.offset)? as usize, (range.end - self.offset) as usize);
        (end <= self.bytes.len()).then(|| self.bytes.slice(start..end))
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    fn new(bytes: Bytes, size: u64, context: &Context) -> Result<Self> {
        let footer_length = match bytes.last_chunk::<8>() {
            Some([length @ .., b'P', b'A', b'R', b'1']) => u32::from_le_bytes(*length) as usize + 8,
            Some([.., b'P', b'A', b'R', b'E']) => return Err(Error::data("the file is encrypted")),
            _ if size == 0 => return Err(Error::data("the file is empty")),
            _ => {
                return Err(Error::data(
                    "it does not end as a Parquet file does, so it is cut short or is something else",
                ));
            }
        };
        if footer_length as u64 > size {
            return Err(Error::data("its footer is damaged: it claims to be larger than the file"));
        }
        if footer_length * DECODED_GROWTH > context.memory.morsels.capacity() {
            return Err(context.memory.morsels.refusal(footer_length * DECODED_GROWTH, "its footer"));
        }
        Ok(Self { offset: size - bytes.len() as u64, bytes, footer_length })
    }

    /// Asks for the part of the footer that the guess did not reach.
    fn fetch_rest(&self, input: &Input, context: &Context) -> Fetch {
        input.fetch(
            self.offset - self.footer_length.saturating_sub(self.bytes.len()) as u64..self.offset,
            context,
        )
    }

    fn after(self, rest: Bytes) -> Self {
        Self {
            offset: self.offset - rest.len() as u64,
            bytes: if rest.is_empty() { self.bytes } else { [rest, self.bytes].concat().into() },
            ..self
        }
    }
}

/// What `decode` makes of each input's tail, in order.
pub fn decoded<T: Send + 'static>(
    inputs: Vec<Input>,
    decode: fn(Tail) -> Result<T>,
    context: &Context,
) -> impl Iterator<Item = Result<T>> + use<T> {
    let mut tails = Tails {
        inputs: inputs.into_iter(),
        context: context.clone(),
        decode,
        least_guess: GUESSED_BYTES.0,
        guessed: VecDeque::new(),
        decoding: VecDeque::new(),
    };
    std::iter::from_fn(move || {
        let (input, decoding) = tails.next()?;
        Some(decoding.and_then(Pending::wait).map_err(|error| error.in_file(input.name())))
    })
}

struct Tails<T> {
    inputs: std::vec::IntoIter<Input>,
    context: Context,
    decode: fn(Tail) -> Result<T>,
    /// Files of one dataset are alike, so each batch learns from the last.
    least_guess: u64,
    guessed: VecDeque<(Input, Fetch)>,
    decoding: VecDeque<(Input, Result<Pending<T>>)>,
}

impl<T: Send + 'static> Tails<T> {
    fn next(&mut self) -> Option<(Input, Result<Pending<T>>)> {
        if self.decoding.is_empty() {
            self.guess();
            self.complete();
        }
        self.decoding.pop_front()
    }

    fn guess(&mut self) {
        let mut room = self.context.memory.morsels.capacity() as u64 / 4;
        while self.guessed.len() < FILES_AT_ONCE
            && room > 0
            && let Some(input) = self.inputs.next()
        {
            let size = input.file().size.unwrap_or_default();
            let guess = match input.known_tail() {
                _ if !input.is_remote() => LOCAL_GUESS,
                0 => (size / GUESSED_SHARE).max(self.least_guess).min(GUESSED_BYTES.1),
                known => known,
            };
            room = room.saturating_sub(guess);
            let fetch = input.fetch(size.saturating_sub(guess)..size, &self.context);
            self.guessed.push_back((input, fetch));
        }
    }

    /// Takes as many footers as memory allows, and starts to decode them.
    fn complete(&mut self) {
        let (context, decode, mut room) =
            (&self.context, self.decode, self.context.memory.morsels.capacity() / 2);
        while room > 0
            && let Some((input, fetch)) = self.guessed.pop_front()
        {
            let tail = fetch
                .wait()
                .and_then(|bytes| Tail::new(bytes, input.file().size.unwrap_or_default(), context));
            let decoding = tail.map(|tail| {
                room = room.saturating_sub(tail.footer_length * DECODED_GROWTH);
                self.least_guess =
                    (self.least_guess / 2).max(tail.footer_length as u64 * 9 / 8).max(GUESSED_BYTES.0);
                let rest = tail.fetch_rest(&input, context);
                context.spawn(move || decode(tail.after(rest.wait()?)))
            });
            self.decoding.push_back((input, decoding));
        }
    }
}
