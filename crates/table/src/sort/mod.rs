//! A stable external sort.
//!
//! Each morsel is sorted as it is made, while it is in cache, and becomes a *piece*. Any set of pieces is cut by
//! key into *buckets*, which workers merge on their own. Pieces that outgrow memory are merged into a *run* on
//! disk, whose blocks come back as pieces. Equal keys keep the order of their pieces, which is that of the input.

mod bucket;
mod keys;
mod piece;
mod runs;

use std::sync::Arc;

use arrow_schema::SchemaRef;
use marquet_flow::{Context, Position, Result, Task, Tasks, Weigh};

use self::bucket::Bucket;
pub use self::keys::{SortKey, SortMorsel, SortValue};
use self::piece::{Piece, Stretch};
use self::runs::Runs;
use crate::{Morsel, Origin, RowNumbers};

/// Takes the morsels of a [`SortMorsel`] stage in input order.
pub struct Sorter {
    held: Vec<Stretch>,
    held_bytes: usize,
    /// `None` until something is spilled.
    runs: Option<Runs>,
    schema: SchemaRef,
    /// Only this many rows are wanted, so no run need be longer.
    limit: usize,
    context: Context,
}

impl Sorter {
    pub fn new(stage: &SortMorsel, context: &Context) -> Self {
        Self {
            held: Vec::new(),
            held_bytes: 0,
            runs: None,
            schema: stage.schema().clone(),
            limit: stage.limit(),
            context: context.clone(),
        }
    }

    pub fn push(&mut self, morsel: Morsel) -> Result<()> {
        let bytes = morsel.bytes();
        if self.held_bytes + bytes > self.context.memory.sort.capacity() {
            self.spill()?;
        }
        self.held_bytes += bytes;
        self.held.push(Stretch::whole(Arc::new(Piece::new(morsel.batch, bytes, &self.context))));
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let runs = match &mut self.runs {
            Some(runs) => runs,
            none => none.insert(Runs::new(self.schema.clone(), self.limit, &self.context)?),
        };
        self.held_bytes = 0;
        runs.add(bucket::cut(std::mem::take(&mut self.held), &self.context).map(Ok))
    }

    /// Tasks that yield all rows in order, without their keys. `context` is the one that will run them.
    pub fn finish(mut self, context: &Context) -> Result<Tasks<Morsel>> {
        if self.runs.is_some() {
            self.spill()?;
        }
        let buckets: Box<dyn Iterator<Item = Result<Bucket>> + Send> = match self.runs {
            Some(runs) => Box::new(runs.merge()?),
            None => Box::new(bucket::cut(self.held, context).map(Ok)),
        };
        let (context, name, mut next_row) = (context.clone(), Arc::<str>::from("the sorted rows"), 1);
        Ok(Box::new(buckets.map(move |bucket| {
            let bucket = bucket?;
            let (bytes, origin) = (
                bucket.working_bytes(),
                Origin {
                    file: 0,
                    name: name.clone(),
                    unit: Position::Row,
                    numbers: RowNumbers::From(next_row),
                },
            );
            next_row += bucket.rows() as u64;
            let reservation = context.reserve_morsel(
                bytes.min(context.memory.morsels.capacity()),
                2 * bytes * context.pool.workers(),
                "merging",
            )?;
            Ok(Task::single(reservation, move || {
                Ok(Morsel { rows_read: 0, ..Morsel::new(bucket.merge(false)?, origin) })
            }))
        })))
    }
}
