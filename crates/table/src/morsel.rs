use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_buffer::BooleanBuffer;
use arrow_cast::display::array_value_to_string;
use arrow_select::filter::filter_record_batch;
use marquet_flow::{Error, Position, Result, Weigh};

use crate::Boxes;

/// What a bad row's error holds beside the row's text, roughly.
const ERROR_BYTES: usize = 400;

/// A few megabytes of consecutive rows from one file.
#[derive(Debug, Clone)]
pub struct Morsel {
    pub batch: RecordBatch,
    pub origin: Origin,
    /// For each geometry column, once [`crate::FindBoxes`] has run.
    pub boxes: Vec<Boxes>,
    /// Rows that were taken out of `batch`, in no order. The consumer rejects them or fails on the first.
    pub bad_rows: Vec<BadRow>,
    /// How many rows the source gave, before any was filtered or found bad.
    pub rows_read: u64,
    /// The directory that all its rows belong in, once they have been sorted into partitions.
    pub partition: Option<Arc<str>>,
}

/// Where a morsel's rows came from.
#[derive(Debug, Clone)]
pub struct Origin {
    /// The index of the file among the source's inputs.
    pub file: usize,
    pub name: Arc<str>,
    /// Makes a line or a row of a number.
    pub unit: fn(u64) -> Position,
    pub numbers: RowNumbers,
}

/// The ascending line or row number of each row.
#[derive(Debug, Clone)]
pub enum RowNumbers {
    From(u64),
    Listed(Vec<u64>),
}

#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct BadRow {
    /// It has a position.
    pub error: Error,
    pub text: String,
}

/// Errors with the index of their row in a morsel.
pub type RowErrors = Vec<(usize, Error)>;

/// A step that changes morsels on a worker. It may not depend on their order or size.
pub trait Stage: Send + Sync {
    fn apply(&self, morsel: Morsel) -> Result<Morsel>;
}

impl RowNumbers {
    pub fn first(&self) -> u64 {
        if matches!(self, Self::Listed(numbers) if numbers.is_empty()) { 0 } else { self.get(0) }
    }

    pub fn get(&self, row: usize) -> u64 {
        match self {
            Self::From(first) => first + row as u64,
            Self::Listed(numbers) => numbers[row],
        }
    }
}

impl Origin {
    pub fn locate(&self, error: Error, row: usize) -> Error {
        error.in_file(&self.name).at((self.unit)(self.numbers.get(row)))
    }
}

impl BadRow {
    pub fn number(&self) -> u64 {
        self.error.position().map_or(0, Position::number)
    }
}

impl Morsel {
    pub fn new(batch: RecordBatch, origin: Origin) -> Self {
        Self {
            rows_read: batch.num_rows() as u64,
            batch,
            origin,
            boxes: Vec::new(),
            bad_rows: Vec::new(),
            partition: None,
        }
    }

    pub fn rows(&self) -> usize {
        self.batch.num_rows()
    }

    pub fn boxes_of(&self, column: &str) -> Result<&Boxes> {
        let boxes = self.boxes.iter().find(|boxes| boxes.column() == column);
        boxes.ok_or_else(|| Error::internal(format!("column {column:?} has no boxes")))
    }

    /// How many of the rows come before the line or row with this number.
    pub fn rows_before(&self, number: u64) -> usize {
        match &self.origin.numbers {
            RowNumbers::From(first) => (number.saturating_sub(*first) as usize).min(self.rows()),
            RowNumbers::Listed(numbers) => numbers.partition_point(|known| *known < number),
        }
    }

    /// Some of the rows, sharing their buffers, without the bad ones.
    pub fn slice(&self, offset: usize, length: usize) -> Self {
        let numbers = match &self.origin.numbers {
            RowNumbers::From(first) => RowNumbers::From(first + offset as u64),
            RowNumbers::Listed(numbers) => RowNumbers::Listed(numbers[offset..offset + length].to_vec()),
        };
        let origin = Origin { numbers, name: self.origin.name.clone(), ..self.origin };
        let boxes = self.boxes.iter().map(|boxes| boxes.slice(offset, length)).collect();
        Self {
            boxes,
            partition: self.partition.clone(),
            ..Self::new(self.batch.slice(offset, length), origin)
        }
    }

    pub fn filter(mut self, keep: &BooleanBuffer) -> Result<Self> {
        if keep.count_set_bits() < self.rows() {
            self.origin.numbers =
                RowNumbers::Listed(keep.set_indices().map(|row| self.origin.numbers.get(row)).collect());
            self.boxes = self.boxes.iter().map(|boxes| boxes.filter(keep)).collect();
            self.batch = filter_record_batch(&self.batch, &BooleanArray::new(keep.clone(), None))?;
        }
        Ok(self)
    }

    /// Moves rows to `bad_rows`, each with the first of its errors and with `text` of its index.
    pub fn set_aside(mut self, mut errors: RowErrors, text: impl Fn(&Self, usize) -> String) -> Result<Self> {
        if errors.is_empty() {
            return Ok(self);
        }
        errors.sort_by_key(|(row, _)| *row);
        errors.dedup_by_key(|(row, _)| *row);
        let mut keep = vec![true; self.rows()];
        for (row, error) in errors {
            keep[row] = false;
            self.bad_rows.push(BadRow { error: self.origin.locate(error, row), text: text(&self, row) });
        }
        self.filter(&keep.into())
    }

    /// A row as a JSON object of its values' text, for stages that no longer have the raw record.
    pub fn row_as_text(&self, row: usize) -> String {
        let columns = self.batch.schema_ref().fields().iter().zip(self.batch.columns());
        let values = columns.map(|(field, column)| {
            let text = column.is_valid(row).then(|| array_value_to_string(column, row).ok());
            (field.name().clone(), serde_json::Value::from(text.flatten()))
        });
        serde_json::Value::Object(values.collect()).to_string()
    }
}

impl Weigh for Morsel {
    fn bytes(&self) -> usize {
        let numbers =
            if let RowNumbers::Listed(numbers) = &self.origin.numbers { numbers.len() * 8 } else { 0 };
        let bad_rows: usize = self.bad_rows.iter().map(|bad| bad.text.len() + ERROR_BYTES).sum();
        let boxes: usize = self.boxes.iter().map(Boxes::bytes).sum();
        crate::size::held_bytes(&self.batch) + numbers + bad_rows + boxes
    }
}

/// The start of a user's value, quoted and with control characters escaped, for a message.
pub fn excerpt(value: &str) -> String {
    let end = value.floor_char_boundary(60);
    format!("{:?}{}", &value[..end], if end < value.len() { "…" } else { "" })
}
