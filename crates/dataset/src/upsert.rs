//! Decides which old and new rows an upsert leaves out, by sorting an entry for each by the hash of its key.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, BinaryArray, RecordBatch, UInt64Array};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, Field, Schema, SortOptions};
use marquet_flow::{Context, Reservation, Result};
use marquet_table::{Morsel, SortKey, SortMorsel, SortValue, Sql, Stage};
use twox_hash::{XxHash3_64, XxHash3_128};

/// A new row's number, and the digest of its values.
type NewRow = (u64, [u64; 2]);

/// Finds rows by their keys. Null equals null.
pub struct Keyed {
    pub columns: Vec<String>,
    /// The hashes of the new rows' keys, where memory allows. Rows with other keys are then dropped.
    pub wanted: Option<Arc<HashSet<u64>>>,
}

fn encoded(columns: &[ArrayRef]) -> Result<Rows> {
    let fields = columns.iter().map(|column| SortField::new(column.data_type().clone())).collect();
    Ok(RowConverter::new(fields)?.convert_columns(columns)?)
}

impl Keyed {
    fn keys(&self, batch: &RecordBatch) -> Result<(BinaryArray, Vec<u64>)> {
        let keys =
            encoded(&self.columns.iter().map(|name| batch[name.as_str()].clone()).collect::<Vec<_>>())?;
        let hashes = keys.iter().map(|key| XxHash3_64::oneshot(key.data())).collect();
        Ok((keys.try_into_binary()?, hashes))
    }

    pub fn hashes(&self, batch: &RecordBatch) -> Result<Vec<u64>> {
        Ok(self.keys(batch)?.1)
    }
}

impl Stage for Keyed {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        let Some(wanted) = &self.wanted else { return Ok(morsel) };
        let keep: BooleanBuffer =
            self.hashes(&morsel.batch)?.iter().map(|hash| wanted.contains(hash)).collect();
        morsel.filter(&keep)
    }
}

/// Replaces rows by their entries, sorted for a [`marquet_table::Sorter`].
pub struct Entries {
    keyed: Arc<Keyed>,
    pub sort: Arc<SortMorsel>,
}

impl Entries {
    fn schema() -> Schema {
        let numbers =
            ["hash", "file", "row", "high", "low"].map(|name| Field::new(name, DataType::UInt64, false));
        Schema::new([&numbers[..], &[Field::new("key", DataType::Binary, false)]].concat())
    }

    pub fn new(keyed: Arc<Keyed>) -> Result<Self> {
        let by_hash = SortKey {
            value: SortValue::Expr(Sql::parse("hash")?.bind(&Self::schema())?),
            options: SortOptions::default(),
            column: None,
        };
        Ok(Self { keyed, sort: Arc::new(SortMorsel::new(vec![by_hash], None, &Self::schema(), None)?) })
    }
}

impl Stage for Entries {
    fn apply(&self, mut morsel: Morsel) -> Result<Morsel> {
        let ((keys, hashes), origin) = (self.keyed.keys(&morsel.batch)?, &morsel.origin);
        let digests: Vec<_> =
            encoded(morsel.batch.columns())?.iter().map(|row| XxHash3_128::oneshot(row.data())).collect();
        let numbers: [Vec<u64>; 5] = [
            hashes,
            vec![origin.file as u64; digests.len()],
            (0..digests.len()).map(|row| origin.numbers.get(row) - 1).collect(),
            digests.iter().map(|digest| (digest >> 64) as u64).collect(),
            digests.iter().map(|digest| *digest as u64).collect(),
        ];
        let numbers = numbers.map(|values| Arc::new(UInt64Array::from(values)) as ArrayRef);
        morsel.batch =
            RecordBatch::try_new(Self::schema().into(), [&numbers[..], &[Arc::new(keys)]].concat())?;
        self.sort.apply(morsel)
    }
}

/// Takes sorted entries, in which a key's new rows come before its old ones. Of several new rows the last counts,
/// and one that equals an old row leaves that in place.
pub struct Matcher {
    new_file: usize,
    hash: u64,
    /// The keys with that hash, each with the row and digest of its new row until an old one equals it.
    open: Vec<(Vec<u8>, Option<NewRow>)>,
    dropped: BTreeMap<usize, BooleanBufferBuilder>,
    memory: Reservation,
    pub repeated: u64,
    pub unchanged: u64,
    pub replaced: u64,
}

impl Matcher {
    pub fn new(new_file: usize, context: &Context) -> Self {
        let (open, dropped, memory) = (Vec::new(), BTreeMap::new(), context.memory.sink.charge(0));
        Self { new_file, hash: 0, open, dropped, memory, repeated: 0, unchanged: 0, replaced: 0 }
    }

    pub fn take(&mut self, entries: &RecordBatch, context: &Context) -> Result<()> {
        let [hashes, files, rows, highs, lows] =
            std::array::from_fn(|column| entries.column(column).as_primitive::<UInt64Type>().values());
        for (index, key) in entries["key"].as_binary::<i32>().iter().flatten().enumerate() {
            if std::mem::replace(&mut self.hash, hashes[index]) != hashes[index] {
                self.open.clear();
            }
            let (file, row, digest) = (files[index] as usize, rows[index], [highs[index], lows[index]]);
            let known = self.open.iter_mut().find(|(known, _)| known == key).map(|(_, new)| new);
            let (count, dropped) = match (known, file == self.new_file) {
                (None, false) => continue,
                (None, true) => {
                    self.open.push((key.to_vec(), Some((row, digest))));
                    continue;
                }
                (Some(new), true) => (
                    &mut self.repeated,
                    (file, new.replace((row, digest)).map_or(row, |(earlier, _)| earlier)),
                ),
                (Some(new), false) => match new.take_if(|(_, own)| *own == digest) {
                    Some((new_row, _)) => (&mut self.unchanged, (self.new_file, new_row)),
                    None => (&mut self.replaced, (file, row)),
                },
            };
            *count += 1;
            self.drop_row(dropped.0, dropped.1 as usize);
        }
        let share = &context.memory.sink;
        if self.memory.bytes() > share.capacity() / 2 {
            return Err(share.refusal(4 * self.memory.bytes(), "marking the rows that are replaced"));
        }
        Ok(())
    }

    fn drop_row(&mut self, file: usize, row: usize) {
        let bits = self.dropped.entry(file).or_insert_with(|| BooleanBufferBuilder::new(0));
        if row >= bits.len() {
            let before = bits.capacity();
            bits.resize(row + 1);
            self.memory.resize(self.memory.bytes() + (bits.capacity() - before) / 8);
        }
        bits.set_bit(row, true);
    }

    pub fn finish(self) -> Dropped {
        Dropped {
            rows: self.dropped.into_iter().map(|(file, mut bits)| (file, bits.finish())).collect(),
            _memory: self.memory,
        }
    }
}

/// The stage that leaves out the rows that a [`Matcher`] chose.
pub struct Dropped {
    rows: BTreeMap<usize, BooleanBuffer>,
    _memory: Reservation,
}

impl Dropped {
    /// The files that lose a row.
    pub fn files(&self) -> impl Iterator<Item = usize> {
        self.rows.keys().copied()
    }
}

impl Stage for Dropped {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        let Some(dropped) = self.rows.get(&morsel.origin.file) else { return Ok(morsel) };
        let stays = |row| {
            let row = morsel.origin.numbers.get(row) as usize - 1;
            row >= dropped.len() || !dropped.value(row)
        };
        let keep = BooleanBuffer::collect_bool(morsel.rows(), stays);
        morsel.filter(&keep)
    }
}
