use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch};
use arrow_buffer::ScalarBuffer;
use marquet_flow::{Context, Reservation};

/// Rows in key order, with their keys in the last column.
pub struct Piece {
    pub batch: RecordBatch,
    pub keys: Keys,
    memory: Reservation,
}

pub enum Keys {
    Integers(ScalarBuffer<u64>),
    Bytes(BinaryArray),
}

/// All keys of one sort are of the same variant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key<'a> {
    Integer(u64),
    Bytes(&'a [u8]),
}

/// Some consecutive rows of a piece.
#[derive(Clone)]
pub struct Stretch {
    pub piece: Arc<Piece>,
    pub rows: Range<usize>,
}

impl Keys {
    pub fn new(column: &ArrayRef) -> Self {
        column.as_primitive_opt::<UInt64Type>().map_or_else(
            || Self::Bytes(column.as_binary().clone()),
            |keys| Self::Integers(keys.values().clone()),
        )
    }

    #[inline]
    pub fn get(&self, row: usize) -> Key<'_> {
        match self {
            Self::Integers(keys) => Key::Integer(keys[row]),
            Self::Bytes(keys) => Key::Bytes(keys.value(row)),
        }
    }
}

impl Piece {
    pub fn new(batch: RecordBatch, bytes: usize, context: &Context) -> Self {
        Self {
            keys: Keys::new(batch.column(batch.num_columns() - 1)),
            batch,
            memory: context.memory.sort.charge(bytes),
        }
    }
}

impl Stretch {
    pub fn whole(piece: Arc<Piece>) -> Self {
        Self { rows: 0..piece.batch.num_rows(), piece }
    }

    pub fn bytes(&self) -> usize {
        self.piece.memory.bytes() * self.rows.len() / self.piece.batch.num_rows().max(1)
    }
}

/// Takes from `stretches` every row up to and including `row` of the one at `index`, in the stable order.
pub fn take_through(stretches: &mut [Stretch], index: usize, row: usize) -> Vec<Stretch> {
    let holder = stretches[index].piece.clone();
    let last = holder.keys.get(row);
    let take = |(other, stretch): (usize, &mut Stretch)| {
        let (mut end, mut beyond) = (stretch.rows.start, stretch.rows.end);
        while end < beyond {
            let middle = end.midpoint(beyond);
            if (stretch.piece.keys.get(middle), other, middle) <= (last, index, row) {
                end = middle + 1
            } else {
                beyond = middle
            }
        }
        let taken = std::mem::replace(&mut stretch.rows.start, end)..end;
        (!taken.is_empty()).then(|| Stretch { piece: stretch.piece.clone(), rows: taken })
    };
    stretches.iter_mut().enumerate().filter_map(take).collect()
}

/// The rows of all `parts` in key order, each as its part's index and its row. Ties keep the order given.
pub fn order_of(parts: &[(&Keys, Range<usize>)]) -> Vec<(usize, usize)> {
    let rows = || {
        parts
            .iter()
            .zip(0u32..)
            .flat_map(|((keys, rows), part)| rows.clone().map(move |row| (keys.get(row), part, row as u32)))
    };
    let shared = shared_prefix(rows().map(|(key, ..)| key));
    // Most comparisons are settled by the eight bytes after those that all keys share.
    let head = |key: Key| match key {
        Key::Integer(key) => key,
        Key::Bytes(key) => {
            u64::from_be_bytes(std::array::from_fn(|index| key.get(shared + index).copied().unwrap_or(0)))
        }
    };
    let mut entries = Vec::with_capacity(parts.iter().map(|(_, rows)| rows.len()).sum());
    rows().for_each(|(key, part, row)| {
        entries.push(u128::from(head(key)) << 64 | u128::from(part) << 32 | u128::from(row))
    });
    entries.sort_unstable();
    let place = |entry: &u128| ((*entry >> 32) as u32 as usize, *entry as u32 as usize);
    if matches!(parts.first(), Some((Keys::Bytes(_), _))) {
        let key = |entry: &u128| parts[place(entry).0].0.get(place(entry).1);
        let by_key = |a: &u128, b: &u128| -> Ordering { key(a).cmp(&key(b)) };
        entries.chunk_by_mut(|a, b| a >> 64 == b >> 64).for_each(|tied| tied.sort_by(by_key));
    }
    entries.iter().map(place).collect()
}

fn shared_prefix<'a>(keys: impl Iterator<Item = Key<'a>>) -> usize {
    let bytes = keys.map_while(|key| if let Key::Bytes(key) = key { Some(key) } else { None });
    bytes
        .reduce(|shared, key| &shared[..shared.iter().zip(key).take_while(|(a, b)| a == b).count()])
        .map_or(0, <[u8]>::len)
}
