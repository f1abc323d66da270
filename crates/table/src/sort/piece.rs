use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, UInt64Type};
use arrow_array::{ArrayRef, BinaryArray, Int32Array, NullArray, RecordBatch, RunArray, UInt64Array};
use arrow_buffer::ScalarBuffer;
use marquet_flow::{Context, Reservation, Result};

/// Rows in key order, with their keys in the last two columns.
pub struct Piece {
    pub batch: RecordBatch,
    pub keys: Keys,
    row_bytes: usize,
    _memory: Reservation,
}

/// The keys of sorted rows.
pub struct Keys {
    /// For each run, its prefix and the row after its last.
    pub prefixes: BinaryArray,
    pub ends: ScalarBuffer<i32>,
    /// For each row, in all keys of a sort or in none.
    pub suffixes: Option<ScalarBuffer<u64>>,
}

/// Some consecutive rows of a piece.
#[derive(Clone)]
pub struct Stretch {
    pub piece: Arc<Piece>,
    pub rows: Range<usize>,
}

impl Keys {
    pub const COLUMNS: usize = 2;

    pub fn columns(&self) -> Result<[ArrayRef; Self::COLUMNS]> {
        let runs = RunArray::try_new(&Int32Array::new(self.ends.clone(), None), &self.prefixes)?;
        let suffixes: ArrayRef = match &self.suffixes {
            Some(suffixes) => Arc::new(UInt64Array::new(suffixes.clone(), None)),
            None => Arc::new(NullArray::new(self.rows())),
        };
        Ok([Arc::new(runs), suffixes])
    }

    fn of(batch: &RecordBatch) -> Self {
        let [runs, suffixes] = batch.columns().last_chunk().expect("a piece has keys");
        let runs = runs.as_run::<Int32Type>();
        Self {
            prefixes: runs.values_slice().as_binary().clone(),
            ends: runs.run_ends().sliced_values().collect(),
            suffixes: suffixes.as_primitive_opt::<UInt64Type>().map(|suffixes| suffixes.values().clone()),
        }
    }

    pub fn rows(&self) -> usize {
        self.ends.last().map_or(0, |end| *end as usize)
    }

    #[inline]
    fn run_of(&self, row: usize) -> usize {
        if self.ends.len() == self.rows() {
            row
        } else {
            self.ends.partition_point(|end| *end as usize <= row)
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> (&[u8], u64) {
        (self.prefixes.value(self.run_of(row)), self.suffixes.as_ref().map_or(0, |suffixes| suffixes[row]))
    }

    /// The prefix and the rows of each run, as far as it lies in `rows`.
    pub fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = (&[u8], Range<usize>)> {
        let mut start = rows.start;
        (self.run_of(start)..self.ends.len()).map_while(move |run| {
            let within = start..rows.end.min(self.ends[run] as usize);
            start = within.end;
            (!within.is_empty()).then(|| (self.prefixes.value(run), within))
        })
    }
}

/// A row's prefix and suffix, which order it.
pub type PieceKey = (Vec<u8>, u64);

/// The key of each row of a piece's batch.
pub fn piece_keys(batch: &RecordBatch) -> impl Fn(usize) -> PieceKey + use<> {
    let keys = Keys::of(batch);
    move |row| (keys.get(row).0.to_vec(), keys.get(row).1)
}

impl Piece {
    pub fn new(batch: RecordBatch, bytes: usize, context: &Context) -> Self {
        let keys = Keys::of(&batch);
        let prefixes: usize =
            keys.runs(0..keys.rows()).map(|(prefix, rows)| prefix.len() * (rows.len() - 1)).sum();
        let row_bytes = (bytes + prefixes).div_ceil(keys.rows().max(1));
        Self { keys, batch, row_bytes, _memory: context.memory.sort.charge(bytes) }
    }
}

impl Stretch {
    pub fn whole(piece: Arc<Piece>) -> Self {
        Self { rows: 0..piece.batch.num_rows(), piece }
    }

    /// What a row takes once the columns in its prefix are restored.
    pub fn row_bytes(&self) -> usize {
        self.piece.row_bytes
    }
}

/// Takes from `stretches` every row up to and including `row` of the one at `index`, in the stable order.
pub fn take_through(stretches: &mut [Stretch], index: usize, row: usize) -> Vec<Stretch> {
    let holder = stretches[index].piece.clone();
    let last = holder.keys.get(row);
    let take = |(other, stretch): (usize, &mut Stretch)| {
        let is_taken = |at: usize| (stretch.piece.keys.get(at), other, at) <= (last, index, row);
        let Range { start: mut end, end: mut beyond } = stretch.rows;
        if end == beyond || !is_taken(end) {
            return None;
        }
        while end < beyond {
            let middle = end.midpoint(beyond);
            if is_taken(middle) { end = middle + 1 } else { beyond = middle }
        }
        Some(Stretch {
            piece: stretch.piece.clone(),
            rows: std::mem::replace(&mut stretch.rows.start, end)..end,
        })
    };
    stretches.iter_mut().enumerate().filter_map(take).collect()
}
