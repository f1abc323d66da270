use std::collections::VecDeque;

use bytes::Bytes;
use marquet_flow::{Context, Reservation, Result};

use super::Object;
use super::object::PROBE_BYTES;
use crate::{Fetch, Pass};

const LARGEST_BLOCK: usize = 4 << 20;
/// One connection to a cloud store is slower than the parser; this many together are not.
const BLOCKS_AHEAD: usize = 8;

/// A remote file as consecutive blocks, fetched by parallel ranged requests.
pub struct ReadAhead {
    object: Object,
    context: Context,
    size: u64,
    /// Where the first block that has not been requested starts.
    next: u64,
    pass: Pass,
    requested: VecDeque<(Fetch, Reservation)>,
    /// Stands for the block last handed out.
    held: Option<Reservation>,
}

impl ReadAhead {
    pub fn new(object: &Object, size: u64, pass: Pass, context: &Context) -> Self {
        Self {
            object: object.clone(),
            context: context.child(),
            size,
            next: 0,
            pass,
            requested: VecDeque::new(),
            held: None,
        }
    }

    fn request_more(&mut self) {
        let share = &self.context.memory.read_ahead;
        let most_ahead = if self.pass == Pass::Peek { 1 } else { BLOCKS_AHEAD };
        while self.next < self.size && self.requested.len() < most_ahead {
            // Blocks grow, so that a reader that stops early has wasted little.
            let length = (self.next * 3).clamp(PROBE_BYTES, LARGEST_BLOCK.min(share.capacity() / 4) as u64);
            let length = length.min(self.size - self.next);
            let reservation = match share.try_reserve(length as usize) {
                Some(reservation) => reservation,
                None if self.requested.is_empty() => share.charge(length as usize),
                None => return,
            };
            self.requested
                .push_back((self.object.fetch(self.next..self.next + length, &self.context), reservation));
            self.next += length;
        }
    }
}

impl Iterator for ReadAhead {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        self.held = None;
        self.request_more();
        let (fetch, reservation) = self.requested.pop_front()?;
        self.held = Some(reservation);
        Some(fetch.wait())
    }
}

impl Drop for ReadAhead {
    fn drop(&mut self) {
        self.context.cancel.cancel();
    }
}
