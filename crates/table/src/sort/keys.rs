use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use arrow_array::builder::BinaryBuilder;
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, RecordBatchOptions, UInt32Array, UInt64Array};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef, SortOptions};
use arrow_select::take::{take_arrays, take_record_batch};
use marquet_flow::{Error, Result};
use marquet_geo::Hilbert;

use super::codec::{Codec, END_OF_DIRECTORY};
use super::groups::Groups;
use super::order::{order_of_bytes, order_of_integers};
use super::piece::Keys;
use crate::expr::{canonical, on_good_rows};
use crate::{ColumnPath, Expr, Geometry, Morsel, RowNumbers, Stage, conform_batch, map_types};

const MOST_PARTITIONS: usize = 1_000_000;

#[derive(Debug, Clone)]
pub struct SortKey {
    pub value: SortValue,
    pub options: SortOptions,
    /// Set if the key is a whole column.
    pub column: Option<String>,
}

#[derive(Debug, Clone)]
pub enum SortValue {
    Expr(Expr),
    /// The place of a geometry column's boxes along a curve.
    Hilbert(Arc<str>, Hilbert),
}

/// Brings together the rows of each directory, before any key orders them.
#[derive(Debug, Clone)]
pub struct Partitioning {
    /// The columns that decide the directory.
    pub columns: SchemaRef,
    /// The directory for each row of those columns.
    pub directories: fn(&RecordBatch) -> Result<Vec<String>>,
}

impl SortKey {
    pub fn expr(&self) -> Option<&Expr> {
        if let SortValue::Expr(expr) = &self.value { Some(expr) } else { None }
    }

    pub fn columns(&self) -> Vec<ColumnPath> {
        match &self.value {
            SortValue::Expr(expr) => expr.columns().into_iter().cloned().collect(),
            SortValue::Hilbert(column, _) => vec![ColumnPath::top(column)],
        }
    }
}

/// Sorts a morsel into the batch of a piece: the wanted columns that its keys do not stand in for, and the keys.
pub struct SortMorsel {
    keys: Vec<SortKey>,
    pub(super) partitioning: Option<Partitioning>,
    pub(super) codec: Codec,
    pub(super) wanted: SchemaRef,
    held: SchemaRef,
    pub(super) limit: usize,
    /// Hashes of the directories so far.
    partitions: Mutex<HashSet<u64>>,
}

impl SortMorsel {
    pub fn new(
        keys: Vec<SortKey>,
        partitioning: Option<Partitioning>,
        wanted: &Schema,
        limit: Option<u64>,
    ) -> Result<Self> {
        // Narrow keys could not number the merged categories.
        let compact = |data_type: &DataType| match data_type {
            DataType::Dictionary(_, values) => {
                Some(DataType::Dictionary(DataType::Int32.into(), values.clone()))
            }
            other => crate::without_views(other),
        };
        // A CRS would be written with every spilled piece.
        let bare = |field: &FieldRef| match Geometry::of(field) {
            Ok(Some(_)) => Arc::new(Geometry::untag(Field::clone(&map_types(field, &compact)))),
            _ => map_types(field, &compact),
        };
        let wanted = Arc::new(Schema::new(wanted.fields().iter().map(bare).collect::<Fields>()));
        let codec = Codec::new(&keys, &wanted)?;
        let held: Vec<_> =
            (0..wanted.fields().len()).filter(|column| !codec.restores.contains(&Some(*column))).collect();
        let limit = limit.map_or(usize::MAX, |limit| limit as usize);
        Ok(Self {
            keys,
            partitioning,
            codec,
            held: wanted.project(&held)?.into(),
            wanted,
            limit,
            partitions: Mutex::default(),
        })
    }

    fn key_columns(&self, morsel: Morsel) -> Result<(Morsel, Vec<ArrayRef>)> {
        let (morsel, values) = on_good_rows(morsel, |batch| {
            let exprs = self.keys.iter().filter_map(SortKey::expr);
            exprs.map(|expr| expr.evaluate(batch).map(canonical)).collect::<Result<Vec<_>>>()
        })?;
        let (mut values, mut columns) = (values.into_iter(), Vec::<ArrayRef>::new());
        for key in &self.keys {
            let SortValue::Hilbert(column, curve) = &key.value else {
                columns.extend(values.next());
                continue;
            };
            let places =
                UInt64Array::from_iter_values(morsel.boxes_of(column)?.iter().map(|bbox| curve.key(&bbox)));
            columns.push(Arc::new(match places.values().contains(&u64::MAX) {
                true => places.unary_opt(|place| (place < u64::MAX).then_some(place)),
                false => places,
            }));
        }
        Ok((morsel, columns))
    }

    /// The sort sees every row before a file is written, so this refusal leaves nothing to undo.
    fn count_partitions(&self, directories: &[String]) -> Result<()> {
        let mut known = self.partitions.lock().map_err(Error::internal)?;
        known.extend(
            directories.iter().map(|directory| foldhash::quality::FixedState::default().hash_one(directory)),
        );
        if known.len() > MOST_PARTITIONS {
            return Err(Error::data(format!(
                "the keys make more than {MOST_PARTITIONS} partitions, which is the limit"
            ))
            .with_hint("Partition by something coarser, and --sort by the rest"));
        }
        Ok(())
    }

    /// The rows' groups, and the prefix of each.
    fn prefixes(&self, batch: &RecordBatch, columns: &[ArrayRef]) -> Result<(Groups, BinaryArray)> {
        let (mut partitions, mut directories) = (Groups::one(batch.num_rows()), vec![String::new()]);
        if let Some(partitioning) = &self.partitioning {
            let keys = conform_batch(batch, &partitioning.columns)?;
            partitions = partitions.refined(keys.columns())?;
            directories = (partitioning.directories)(&take_record_batch(&keys, &partitions.firsts)?)?;
            self.count_partitions(&directories)?;
        }
        let groups = partitions.refined(columns)?;
        let (encoded, mut prefixes, mut prefix) =
            (self.codec.encode(columns, &groups.firsts)?, BinaryBuilder::new(), Vec::new());
        for (group, row) in groups.firsts.values().iter().enumerate() {
            prefix.clear();
            prefix.extend_from_slice(directories[partitions.ids[*row as usize] as usize].as_bytes());
            prefix.push(END_OF_DIRECTORY);
            encoded.iter().for_each(|encoded| prefix.extend_from_slice(encoded.row(group).data()));
            prefixes.append_value(&prefix);
        }
        Ok((groups, prefixes.finish()))
    }

    /// The batch of a piece with these held columns and keys.
    pub(super) fn piece(&self, held: Vec<ArrayRef>, keys: &Keys) -> Result<RecordBatch> {
        let keys = keys.columns()?;
        let fields = keys.iter().map(|key| Arc::new(Field::new("", key.data_type().clone(), true)));
        let schema = Schema::new(self.held.fields().iter().cloned().chain(fields).collect::<Fields>());
        Ok(RecordBatch::try_new(schema.into(), [held, keys.into()].concat())?)
    }

    /// The wanted columns, from the held ones and the keys.
    pub(super) fn unpacked(&self, mut columns: Vec<ArrayRef>, keys: &Keys) -> Result<RecordBatch> {
        let mut restored = self.codec.restore(keys, &self.wanted)?;
        restored.sort_by_key(|(place, _)| *place);
        restored.into_iter().for_each(|(place, column)| columns.insert(place, column));
        let options = RecordBatchOptions::new().with_row_count(Some(keys.rows()));
        Ok(RecordBatch::try_new_with_options(self.wanted.clone(), columns, &options)?)
    }
}

/// The rows in the order of their prefixes, and for each distinct prefix a group that has it and where it ends.
fn by_prefix(groups: &Groups, prefixes: &BinaryArray) -> (Vec<u32>, Vec<u32>, Vec<i32>) {
    let prefixes: Vec<_> = prefixes.iter().flatten().collect();
    let (mut runs, mut run_of) = (Vec::<u32>::new(), vec![0; prefixes.len()]);
    for group in order_of_bytes(&prefixes) {
        if runs.last().is_none_or(|last| prefixes[*last as usize] != prefixes[group as usize]) {
            runs.push(group);
        }
        run_of[group as usize] = runs.len() - 1;
    }
    if runs.len() == 1 {
        return ((0..groups.ids.len() as u32).collect(), runs, vec![groups.ids.len() as i32]);
    }
    // Each run's count becomes its start, and then its end as its rows are placed.
    let (mut ends, mut order) = (vec![0; runs.len()], vec![0; groups.ids.len()]);
    groups.ids.iter().for_each(|group| ends[run_of[*group as usize]] += 1);
    ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
    for (group, row) in groups.ids.iter().zip(0..) {
        let end = &mut ends[run_of[*group as usize]];
        order[*end as usize] = row;
        *end += 1;
    }
    (order, runs, ends)
}

impl Stage for SortMorsel {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        let (mut morsel, mut columns) = self.key_columns(morsel)?;
        let suffixes = self.codec.split(&mut columns)?;
        let (groups, prefixes) = self.prefixes(&morsel.batch, &columns)?;
        let (mut order, mut runs, mut ends) = by_prefix(&groups, &prefixes);
        let mut suffixes =
            suffixes.map(|suffixes| order.iter().map(|row| suffixes[*row as usize]).collect::<Vec<_>>());
        if let Some(suffixes) = &mut suffixes {
            for (start, end) in [0].iter().chain(&ends).zip(&ends) {
                let run = *start as usize..*end as usize;
                sort_by_suffix(&mut order[run.clone()], &mut suffixes[run]);
            }
            suffixes.truncate(self.limit);
            suffixes.shrink_to_fit();
        }
        if self.limit < order.len() {
            order.truncate(self.limit);
            ends.truncate(ends.partition_point(|end| (*end as usize) < self.limit));
            ends.extend((self.limit > 0).then_some(self.limit as i32));
            runs.truncate(ends.len());
        }
        let mut taken = BinaryBuilder::with_capacity(
            runs.len(),
            runs.iter().map(|group| prefixes.value(*group as usize).len()).sum(),
        );
        runs.iter().for_each(|group| taken.append_value(prefixes.value(*group as usize)));
        let keys = Keys { prefixes: taken.finish(), ends: ends.into(), suffixes: suffixes.map(Into::into) };
        let held = take_arrays(
            conform_batch(&morsel.batch, &self.held)?.columns(),
            &UInt32Array::from(order),
            None,
        )?;
        morsel.batch = self.piece(held, &keys)?;
        (morsel.boxes, morsel.origin.numbers) = (Vec::new(), RowNumbers::From(morsel.origin.numbers.first()));
        Ok(morsel)
    }
}

/// Sorts `rows` and their `suffixes` together.
pub(super) fn sort_by_suffix<T: Copy>(rows: &mut [T], suffixes: &mut [u64]) {
    if !suffixes.is_sorted() {
        let (order, unsorted_rows, unsorted) =
            (order_of_integers(suffixes), rows.to_vec(), suffixes.to_vec());
        for ((row, suffix), index) in rows.iter_mut().zip(suffixes).zip(order) {
            (*row, *suffix) = (unsorted_rows[index as usize], unsorted[index as usize]);
        }
    }
}
