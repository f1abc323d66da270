use std::collections::VecDeque;

use marquet_flow::{Context, Pending, Reservation, Result};
use marquet_store::StagedFile;

use crate::Morsel;

/// Takes morsels in order and stages them. Dropping a sink leaves nothing behind.
pub trait Sink: Send {
    /// What it keeps of the morsel, it charges to the sink's share of memory.
    fn write(&mut self, morsel: Morsel) -> Result<()>;

    /// Writes rows until the file has the size that was asked for, and returns those that are left.
    fn fill(&mut self, morsel: Morsel) -> Result<Option<Morsel>> {
        self.write(morsel).map(|()| None)
    }

    fn finish(self: Box<Self>) -> Result<Vec<StagedFile>>;
}

/// Work on the pool whose results are wanted in order, within the sink's share of memory.
pub struct InOrder<T> {
    context: Context,
    running: VecDeque<(Pending<T>, Reservation)>,
}

impl<T: Send + 'static> InOrder<T> {
    pub fn new(context: &Context) -> Self {
        Self { context: context.clone(), running: VecDeque::new() }
    }

    /// Starts `work`, which holds about `bytes` until its result is taken.
    pub fn start(&mut self, bytes: usize, work: impl FnOnce() -> Result<T> + Send + 'static) {
        self.running.push_back((self.context.spawn(work), self.context.memory.sink.charge(bytes)));
    }

    /// The oldest result, if it is ready or too much is running. Call it until it gives none.
    pub fn next_due(&mut self) -> Result<Option<T>> {
        let is_ready = self.running.front().is_some_and(|(oldest, _)| oldest.is_ready());
        let is_full =
            self.running.len() > 2 * self.context.pool.workers() || self.context.memory.sink.is_overdrawn();
        if is_ready || is_full { self.next_remaining() } else { Ok(None) }
    }

    pub fn next_remaining(&mut self) -> Result<Option<T>> {
        self.running.pop_front().map(|(oldest, _reservation)| oldest.wait()).transpose()
    }
}
