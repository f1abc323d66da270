//! Parses one column of a chunk into an Arrow array.

mod text;
mod typed;

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use arrow_schema::DataType;
use marquet_flow::Result;

use crate::infer::Evidence;
use crate::records::Records;
use crate::spelling::{DateFormat, Notation, trimmed};

/// One column of a chunk.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub records: &'a Records<'a>,
    pub column: usize,
    /// The user's words for null.
    pub nulls: &'a [String],
    pub format: Option<&'a DateFormat>,
}

impl Cells<'_> {
    #[inline(always)]
    fn field(&self, first: u32) -> Range<usize> {
        self.records.field(first as usize + self.column)
    }

    #[inline(always)]
    fn is_users_null(&self, bytes: Range<usize>) -> bool {
        self.nulls.iter().any(|null| null.as_bytes() == &self.records.text[bytes.clone()])
    }

    /// A row's bytes without their quotes, unless they are empty or one of the user's nulls.
    fn content(&self, row: usize) -> Option<Range<usize>> {
        let field = self.field(self.records.rows[row]);
        let content = self.records.inside_quotes(&field).unwrap_or(field);
        let is_null = |null: &String| null.as_bytes() == trimmed(&self.records.text[content.clone()]);
        (!content.is_empty() && !self.is_users_null(content.clone()) && !self.nulls.iter().any(is_null))
            .then_some(content)
    }

    pub fn value(&self, row: usize) -> std::borrow::Cow<'_, str> {
        self.records.value(self.records.rows[row] as usize + self.column)
    }

    /// What each row says of the column's type.
    pub fn evidence(&self) -> impl Iterator<Item = Evidence> {
        let read = |content: Range<usize>| Evidence::of(&self.records.text[content], self.format);
        (0..self.records.rows.len()).map(move |row| self.content(row).map_or(Evidence::NONE, read))
    }
}

/// What parsing finds beside the values.
pub struct Findings {
    /// Only of values that could bear on the type; the plainest ones of the column's own type are left out.
    pub evidence: Evidence,
    /// Rows whose value does not fit, in order.
    pub misfits: Vec<usize>,
    pub null_words: u64,
    nulls: Option<BooleanBufferBuilder>,
    rows: usize,
}

impl Findings {
    fn new(rows: usize) -> Self {
        Self { evidence: Evidence::NONE, misfits: Vec::new(), null_words: 0, nulls: None, rows }
    }

    #[inline]
    fn set_null(&mut self, row: usize) {
        let all_valid = || {
            let mut valid = BooleanBufferBuilder::new(self.rows);
            valid.append_n(self.rows, true);
            valid
        };
        self.nulls.get_or_insert_with(all_valid).set_bit(row, false);
    }

    fn take_nulls(&mut self) -> Option<NullBuffer> {
        self.nulls.take().map(|mut valid| valid.finish().into())
    }
}

/// Takes a column's rows in consecutive tiles, so that all columns of a tile are parsed while it is in cache.
pub trait Builder {
    fn parse(&mut self, rows: Range<usize>);

    fn finish(self: Box<Self>) -> (ArrayRef, Findings);
}

/// Who chose a column's type, which decides how far a value may be bent to fit it.
#[derive(Clone, Copy)]
pub enum Chooser {
    Guess,
    /// `7.0` is an integer, and a long decimal a float.
    Dataset,
    /// `007` is an integer too, and a time without a zone is in UTC.
    User,
}

pub fn builder<'a>(
    cells: Cells<'a>,
    data_type: &DataType,
    notation: &'a Notation,
    chooser: Chooser,
) -> Result<Box<dyn Builder + 'a>> {
    match data_type {
        DataType::Utf8 => Ok(Box::new(text::Text::new(cells))),
        _ => typed::builder(cells, data_type, notation, chooser),
    }
}
