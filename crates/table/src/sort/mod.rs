//! A stable external sort, which also brings together the rows of each partition.
//!
//! Each morsel is sorted as it is made, while it is in cache, and becomes a *piece*. Any set of pieces is cut by
//! key into *buckets*, which workers merge on their own. Pieces that outgrow memory are merged into a *run* on
//! disk, whose blocks come back as pieces. Equal keys keep the order of their pieces, which is that of the input.

mod bucket;
mod codec;
mod groups;
mod keys;
mod order;
mod piece;
mod runs;

use std::ops::Range;
use std::sync::Arc;

use marquet_flow::{Context, Position, Result, Task, Tasks, Weigh};

use self::bucket::Bucket;
use self::codec::split_prefix;
pub use self::keys::{Partitioning, SortKey, SortMorsel, SortValue};
use self::piece::{Piece, Stretch};
pub use self::piece::{PieceKey, piece_keys};
use self::runs::Runs;
use crate::{Morsel, Origin, RowNumbers};

/// Takes the morsels of a [`SortMorsel`] stage in input order.
pub struct Sorter {
    held: Vec<Stretch>,
    held_bytes: usize,
    /// `None` until something is spilled.
    runs: Option<Runs>,
    stage: Arc<SortMorsel>,
    context: Context,
}

impl Sorter {
    pub fn new(stage: &Arc<SortMorsel>, context: &Context) -> Self {
        Self { held: Vec::new(), held_bytes: 0, runs: None, stage: stage.clone(), context: context.clone() }
    }

    pub fn push(&mut self, morsel: Morsel) -> Result<()> {
        let bytes = morsel.bytes();
        // An earlier sort of the same job may still hold the share, and then the runs are short.
        let share = &self.context.memory.sort;
        if share.try_reserve(bytes).is_none() && self.held_bytes + bytes > share.capacity() / 8 {
            self.spill()?;
        }
        self.held_bytes += bytes;
        self.held.push(Stretch::whole(Arc::new(Piece::new(morsel.batch, bytes, &self.context))));
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let runs = match &mut self.runs {
            Some(runs) => runs,
            none => none.insert(Runs::new(&self.stage, &self.context)?),
        };
        self.held_bytes = 0;
        runs.add(bucket::cut(std::mem::take(&mut self.held), &self.context).map(Ok))
    }

    /// Tasks that yield all rows in order, without their keys. `context` is the one that will run them.
    pub fn finish(self, context: &Context) -> Result<Tasks<Morsel>> {
        self.merged(morsels_of, context)
    }

    /// The same as pieces, for another sort to take.
    pub fn finish_as_pieces(self, context: &Context) -> Result<Tasks<Morsel>> {
        let piece = |bucket: Bucket, origin, stage: &SortMorsel| {
            let (held, keys) = bucket.merge()?;
            Ok(vec![Morsel { rows_read: 0, ..Morsel::new(stage.piece(held, &keys)?, origin) }])
        };
        self.merged(piece, context)
    }

    fn merged(
        mut self,
        morsels_of: fn(Bucket, Origin, &SortMorsel) -> Result<Vec<Morsel>>,
        context: &Context,
    ) -> Result<Tasks<Morsel>> {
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
            let stage = self.stage.clone();
            let morsels =
                std::iter::once_with(move || morsels_of(bucket, origin, &stage)).flat_map(|morsels| {
                    morsels.map_or_else(|error| vec![Err(error)], |all| all.into_iter().map(Ok).collect())
                });
            Ok(Task::stream(reservation, usize::MAX, morsels))
        })))
    }
}

/// The bucket's rows, with a morsel for each partition.
fn morsels_of(bucket: Bucket, origin: Origin, stage: &SortMorsel) -> Result<Vec<Morsel>> {
    let (held, keys) = bucket.merge()?;
    let all = Morsel { rows_read: 0, ..Morsel::new(stage.unpacked(held, &keys)?, origin) };
    if stage.partitioning.is_none() {
        return Ok(vec![all]);
    }
    let runs: Vec<_> =
        keys.runs(0..keys.rows()).map(|(prefix, rows)| (split_prefix(prefix).0, rows)).collect();
    let morsel_of = |runs: &[(&[u8], Range<usize>)]| {
        let (directory, start, end) = (runs[0].0, runs[0].1.start, runs[runs.len() - 1].1.end);
        let partition = Some(String::from_utf8_lossy(directory).into());
        Morsel { partition, rows_read: 0, ..all.slice(start, end - start) }
    };
    Ok(runs.chunk_by(|a, b| a.0 == b.0).map(morsel_of).collect())
}
