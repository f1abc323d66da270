//! The rows of one morsel, as a decoder adds them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, Field, Fields, Schema};
use marquet_flow::{Error, ErrorKind, Result};
use marquet_table::{Morsel, Origin, RowErrors, RowNumbers, excerpt};

use crate::column::{Builder, Cell, wider_than};

/// The room for text and shapes is judged from this many.
const TRIAL_ROWS: usize = 64;

pub struct Column {
    pub field: Arc<Field>,
    pub is_given: bool,
    /// How many steps it must widen, for the values seen so far.
    pub steps: AtomicUsize,
}

pub struct Table {
    columns: Arc<[Column]>,
    /// `None` for a column that is not wanted.
    builders: Vec<Option<Builder>>,
    geometry: Option<(Arc<Field>, Builder)>,
    numbers: Vec<u64>,
    errors: RowErrors,
}

impl Table {
    pub fn new(columns: &Arc<[Column]>, wanted: &[bool], geometry: Option<&Arc<Field>>) -> Result<Self> {
        let builder = |(column, is_wanted): (&Column, &bool)| {
            is_wanted.then(|| Builder::new(column.field.data_type())).transpose()
        };
        Ok(Self {
            builders: columns.iter().zip(wanted).map(builder).collect::<Result<_>>()?,
            columns: columns.clone(),
            geometry: geometry.cloned().zip(Some(Builder::new(&DataType::Binary)?)),
            numbers: Vec::new(),
            errors: Vec::new(),
        })
    }

    pub fn reserve(&mut self, rows: usize) {
        self.numbers.reserve(rows);
        self.builders.iter_mut().flatten().for_each(|builder| builder.reserve(rows));
    }

    pub fn bytes(&self) -> usize {
        self.builders
            .iter()
            .flatten()
            .chain(self.geometry.iter().map(|(_, builder)| builder))
            .map(Builder::bytes)
            .sum()
    }

    /// Only the first value for a column counts.
    #[inline(always)]
    pub fn set(&mut self, column: usize, cell: Cell) {
        let builder = self.builders[column].as_mut().filter(|builder| builder.rows() == self.numbers.len());
        if builder.is_some_and(|builder| !builder.push(cell)) {
            self.misfit(column, cell);
        }
    }

    #[cold]
    fn misfit(&mut self, index: usize, cell: Cell) {
        let (column, value) = (&self.columns[index], excerpt(&cell.to_string()));
        let holds = |wider: &DataType| Builder::new(wider).is_ok_and(|mut builder| builder.push(cell));
        let steps = wider_than(column.field.data_type()).iter().position(holds).filter(|_| !column.is_given);
        column.steps.fetch_max(steps.map_or(0, |steps| steps + 1), Relaxed);
        let kind = if column.is_given { ErrorKind::Data } else { ErrorKind::Misfit };
        let hint = format!("Give the column's type, such as --type {}=text", column.field.name());
        self.fail(
            index,
            Error::new(kind, format!("{value} does not fit {}", column.field.data_type())).with_hint(hint),
        );
    }

    /// Makes this row a bad one.
    pub fn fail(&mut self, column: usize, error: Error) {
        self.errors.push((self.numbers.len(), error.in_column(self.columns[column].field.name())));
    }

    /// `write` appends WKB, or returns false for a null.
    #[inline]
    pub fn set_geometry(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<bool>) {
        if let Some((field, builder)) = &mut self.geometry
            && let Err(error) = builder.push_with(write)
        {
            self.errors.push((self.numbers.len(), error.in_column(field.name())));
        }
    }

    /// What was not set is null. `number` counts from 1.
    #[inline]
    pub fn end_row(&mut self, number: u64) {
        self.numbers.push(number);
        for builder in
            self.builders.iter_mut().flatten().chain(self.geometry.iter_mut().map(|(_, builder)| builder))
        {
            if builder.rows() < self.numbers.len() {
                builder.push(Cell::Null);
            }
            if self.numbers.len() == TRIAL_ROWS {
                builder.reserve_bytes();
            }
        }
    }

    pub fn finish(mut self, origin: &Origin) -> Result<Morsel> {
        let columns = self
            .columns
            .iter()
            .zip(self.builders)
            .filter_map(|(column, builder)| Some((column.field.clone(), builder?)));
        let (fields, builders): (Vec<_>, Vec<_>) = columns.chain(self.geometry).unzip();
        let (arrays, rows) =
            (builders.into_iter().map(Builder::finish).collect::<Result<_>>()?, self.numbers.len());
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch =
            RecordBatch::try_new_with_options(Schema::new(Fields::from(fields)).into(), arrays, &options)?;
        let numbers = match self.numbers[..] {
            [first, .., last] if last - first + 1 == rows as u64 => RowNumbers::From(first),
            _ => RowNumbers::Listed(self.numbers),
        };
        // A row with both kinds of error must report the one that calls for a wider type.
        self.errors.sort_by_key(|(_, error)| error.kind() != ErrorKind::Misfit);
        Morsel::new(batch, Origin { numbers, ..origin.clone() }).set_aside(self.errors, Morsel::row_as_text)
    }
}
