//! Turns a chunk into a morsel, and notices where the guessed types or quoting fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, SchemaRef};
use marquet_flow::{Context, Error, ErrorKind, Position, Result};
use marquet_table::{BadRow, Morsel, Origin, RowErrors, RowNumbers, excerpt};

use crate::chunk::Chunk;
use crate::column::{Cells, builder};
use crate::infer::Evidence;
use crate::layout::{Layout, quote_misfit};
use crate::options::type_name;
use crate::records::{OddRecord, Records};

/// All columns of about this much text are parsed together, while it is in the first-level cache.
const TILE_BYTES: usize = 24 << 10;
const LEAST_TILE_ROWS: usize = 32;

/// A column over all inputs.
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    /// The user chose the type.
    pub is_given: bool,
    /// Set if it was given by the dataset that the rows are added to.
    pub settled: Option<Arc<marquet_table::Settled>>,
    /// What the type was guessed from.
    pub guessed_from: Evidence,
    /// Grows as chunks are parsed.
    pub seen: AtomicU32,
}

impl Column {
    pub fn evidence(&self) -> Evidence {
        self.guessed_from | Evidence(self.seen.load(Relaxed))
    }
}

pub struct File {
    pub layout: Layout,
    /// The column of each field.
    pub columns: Vec<Arc<Column>>,
    pub schema: SchemaRef,
    pub quotes_are_data: AtomicBool,
}

/// Parses the chunks of one file, on any number of threads.
pub struct Parser {
    pub file: Arc<File>,
    pub index: usize,
    /// The fields to parse, and their schema.
    pub wanted: Vec<usize>,
    pub schema: SchemaRef,
    pub nulls: Vec<String>,
    pub may_widen: bool,
    pub keeps_bad_rows: bool,
    pub has_limit: bool,
    /// The number of the first chunk, over all files, that calls for a new guess. Later ones yield no rows.
    pub first_misfit: Arc<AtomicU64>,
    pub context: Context,
}

impl Parser {
    pub fn parse(&self, chunk: Chunk, number: u64) -> Result<Morsel> {
        let layout = &self.file.layout;
        let records = Records::new(&chunk, layout.dialect, layout.names.len());
        let is_scanning = number > self.first_misfit.load(Relaxed);
        let (mut errors, arrays) = self.parse_columns(&records, is_scanning)?;
        let literal_quote = layout.literal_quote(&records);
        self.file.quotes_are_data.fetch_or(literal_quote.is_some(), Relaxed);
        let origin = |numbers| Origin {
            file: self.index,
            name: layout.input.name().clone(),
            unit: Position::Line,
            numbers,
        };
        if is_scanning {
            return Ok(Morsel::new(RecordBatch::new_empty(self.schema.clone()), origin(RowNumbers::From(0))));
        }
        if self.may_widen
            && (literal_quote.is_some() || errors.iter().any(|(_, error)| error.kind() == ErrorKind::Misfit))
        {
            self.first_misfit.fetch_min(number, Relaxed);
        }
        if layout.is_quoting_guessed && records.quote.is_some() {
            let message =
                "quotes around tab-separated fields were removed; if they are data, give --quote none";
            self.context.progress.tally("tsv_quotes", message, self.quoted_fields(&records));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(records.rows.len()));
        let mut morsel = Morsel::new(
            RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options)?,
            origin(records.lines.clone()),
        );
        let quote_line = literal_quote.as_ref().map(|(line, _)| *line);
        let is_needed = |(index, odd): &(usize, &OddRecord)| {
            self.keeps_bad_rows || *index == 0 || quote_line == Some(odd.line)
        };
        for (_, odd) in records.odd.iter().enumerate().filter(is_needed) {
            morsel.rows_read += 1;
            let error = if quote_line == Some(odd.line) {
                quote_misfit(odd.line).in_file(layout.input.name())
            } else {
                layout.explain(odd)
            };
            morsel.bad_rows.push(BadRow { error, text: records.raw(odd.bytes.clone()) });
        }
        if let Some(line) = quote_line.filter(|line| records.odd.iter().all(|odd| odd.line != *line)) {
            errors.insert(0, (morsel.rows_before(line), quote_misfit(line)));
        }
        morsel.set_aside(errors, |_, row| {
            let first = records.rows[row] as usize;
            records.raw(records.span(first..first + layout.names.len()))
        })
    }

    fn quoted_fields(&self, records: &Records) -> u64 {
        let width = self.file.columns.len();
        let fields = records.rows.iter().flat_map(|first| &records.starts[*first as usize..][..width]);
        fields.filter(|start| Some(records.text[**start as usize]) == records.quote).count() as u64
    }

    /// While scanning for types, text columns are left out.
    fn parse_columns(&self, records: &Records, is_scanning: bool) -> Result<(RowErrors, Vec<ArrayRef>)> {
        let (mut builders, mut errors) = (Vec::new(), Vec::new());
        for &field in &self.wanted {
            let (column, cells) =
                (&self.file.columns[field], Cells { records, column: field, nulls: &self.nulls });
            if self.may_widen && !column.is_given && column.guessed_from.is_undecided() {
                errors.extend(
                    self.first_decisive_row(column, cells).map(|row| (row, self.misfit(column, cells, row))),
                );
            }
            if !is_scanning || column.data_type != DataType::Utf8 {
                builders.push((column, cells, builder(cells, &column.data_type, column.is_given)?));
            }
        }
        let rows = records.rows.len();
        let tile_rows = (rows * TILE_BYTES / records.text.len()).max(LEAST_TILE_ROWS);
        for start in (0..rows).step_by(tile_rows) {
            builders.iter_mut().for_each(|(_, _, builder)| builder.parse(start..rows.min(start + tile_rows)));
        }
        let (mut arrays, mut null_words) = (Vec::new(), 0);
        for (column, cells, builder) in builders {
            let (array, findings) = builder.finish();
            column.seen.fetch_or(findings.evidence.0, Relaxed);
            let most =
                if self.may_widen && !column.is_given || !self.keeps_bad_rows { 1 } else { usize::MAX };
            errors.extend(
                findings.misfits.iter().take(most).map(|row| (*row, self.misfit(column, cells, *row))),
            );
            null_words += findings.null_words;
            arrays.push(array);
        }
        self.context.progress.tally(
            "null_words",
            "NA, N/A, NULL and \\N read as null, in columns that are not text",
            null_words,
        );
        // A row with both kinds of error must report the one that calls for a new guess.
        errors.sort_by_key(|(_, error)| error.kind() != ErrorKind::Misfit);
        Ok((errors, arrays))
    }

    /// For a column that was empty in the head: the first row that could make it something other than text.
    fn first_decisive_row(&self, column: &Column, cells: Cells) -> Option<usize> {
        // What other workers have seen depends on timing, which matters only if the job may stop early.
        let mut evidence = if self.has_limit { Evidence::NONE } else { column.evidence() };
        let mut decisive = None;
        for (row, more) in cells.evidence().enumerate() {
            if evidence.is_final() && !self.has_limit {
                break;
            }
            evidence |= more;
            decisive = decisive.or((more.data_type() != DataType::Utf8).then_some(row));
        }
        column.seen.fetch_or(evidence.0, Relaxed);
        decisive.filter(|_| self.has_limit || !evidence.is_final())
    }

    fn misfit(&self, column: &Column, cells: Cells, row: usize) -> Error {
        let value = excerpt(&cells.records.value(cells.records.rows[row] as usize + cells.column));
        let (name, type_name) = (&column.name, type_name(&column.data_type));
        let error = if let Some(settled) = &column.settled {
            let own = cells.evidence().nth(row).map_or(DataType::Utf8, Evidence::data_type);
            Error::data(format!("{value} does not fit {type_name}, its type in the dataset"))
                .with_hint(settled.advice(name, &own))
        } else if column.is_given {
            Error::data(format!("{value} is not a valid {type_name}"))
                .with_hint("Change --type, add --null, or give --rejects FILE")
        } else {
            let wider = cells
                .evidence()
                .nth(row)
                .map_or(DataType::Utf8, |more| (column.guessed_from | more).data_type());
            let wider = if column.guessed_from == Evidence::NONE { DataType::Utf8 } else { wider };
            Error::new(
                ErrorKind::Misfit,
                format!("{value} does not fit {type_name}, the type of the rows before it"),
            )
            .with_hint(format!(
                "Give the column's type, such as --type {name}={}",
                crate::options::type_name(&wider)
            ))
        };
        error.in_column(name)
    }
}
