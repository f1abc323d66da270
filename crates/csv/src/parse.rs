//! Turns a chunk into a morsel, and notices where the guessed types or quoting fail.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{DataType, SchemaRef};
use marquet_flow::{Context, Error, ErrorKind, Position, Result};
use marquet_table::{BadRow, Morsel, Origin, RowErrors, RowNumbers, excerpt};

use crate::chunk::Chunk;
use crate::column::{Cells, Chooser, builder};
use crate::habits::{Doubt, Habits};
use crate::infer::Evidence;
use crate::layout::{Layout, Learned, quote_misfit};
use crate::options::type_name;
use crate::records::{OddRecord, Records};
use crate::spelling::Notation;

/// All columns of about this much text are parsed together, while it is in the first-level cache.
const TILE_BYTES: usize = 24 << 10;
const LEAST_TILE_ROWS: usize = 32;

/// A column over all inputs.
pub struct Column {
    pub name: String,
    pub data_type: DataType,
    pub notation: Notation,
    pub doubt: Option<Doubt>,
    /// See [`crate::head::Shown`].
    pub spoiler: Option<(u64, String)>,
    pub sample: Vec<String>,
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
    fn chooser(&self) -> Chooser {
        match (self.is_given, &self.settled) {
            (false, _) => Chooser::Guess,
            (true, Some(_)) => Chooser::Dataset,
            (true, None) => Chooser::User,
        }
    }

    pub fn evidence(&self) -> Evidence {
        self.guessed_from | Evidence(self.seen.load(Relaxed))
    }
}

pub struct File {
    pub layout: Layout,
    /// The column of each field.
    pub columns: Arc<[Arc<Column>]>,
    pub schema: SchemaRef,
    pub quotes_are_data: AtomicBool,
    pub least_width: AtomicUsize,
}

impl File {
    pub fn learned(&self) -> Learned {
        Learned {
            quotes_are_data: self.quotes_are_data.load(Relaxed),
            least_width: self.least_width.load(Relaxed),
        }
    }
}

/// Parses the chunks of one file, on any number of threads.
pub struct Parser {
    pub file: Arc<File>,
    pub index: usize,
    /// The fields to parse, and their schema.
    pub wanted: Vec<usize>,
    pub schema: SchemaRef,
    pub habits: Habits,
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
        let records = Records::new(&chunk, layout.dialect, layout.widths());
        let is_scanning = number > self.first_misfit.load(Relaxed);
        let (mut errors, arrays) = self.parse_columns(&records, is_scanning)?;
        let literal_quote = layout.literal_quote(&records);
        self.file.quotes_are_data.fetch_or(literal_quote.is_some(), Relaxed);
        let unnamed = |odd: &OddRecord| layout.width_needed(&records, odd).filter(|_| self.may_widen);
        let least_width = records.odd.iter().filter_map(unnamed).max();
        self.file.least_width.fetch_max(least_width.unwrap_or(0), Relaxed);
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
            && (literal_quote.is_some()
                || least_width.is_some()
                || errors.iter().any(|(_, error)| error.kind() == ErrorKind::Misfit))
        {
            self.first_misfit.fetch_min(number, Relaxed);
        }
        if layout.is_quoting_guessed && records.quote.is_some() {
            let message =
                "quotes around tab-separated fields were removed; if they are data, give --quote none";
            self.context.progress.tally("tsv_quotes", message, self.quoted_fields(&records));
        }
        self.context.progress.tally(
            "empty_rows",
            "rows of nothing but delimiters or spaces, skipped",
            records.empty_rows,
        );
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
            } else if unnamed(odd).is_some() {
                Error::new(ErrorKind::Misfit, "an unnamed column has data")
                    .in_file(layout.input.name())
                    .at(Position::Line(odd.line))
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
            let (column, cells) = (
                &self.file.columns[field],
                Cells {
                    records,
                    column: field,
                    nulls: &self.file.layout.nulls,
                    format: self.habits.format.as_ref(),
                },
            );
            if self.may_widen && !column.is_given && self.habits.is_undecided(column.guessed_from) {
                errors.extend(
                    self.first_decisive_row(column, cells).map(|row| (row, self.misfit(column, cells, row))),
                );
            }
            if !is_scanning || column.data_type != DataType::Utf8 {
                builders.push((
                    column,
                    cells,
                    builder(cells, &column.data_type, &column.notation, column.chooser())?,
                ));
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

    /// For a column that the head left open: the first row that could make it something other than text.
    fn first_decisive_row(&self, column: &Column, cells: Cells) -> Option<usize> {
        // What other workers have seen depends on timing, which matters only if the job may stop early.
        let mut evidence = if self.has_limit { column.guessed_from } else { column.evidence() };
        let (mut decisive, mut is_final, mut judged) = (None, self.habits.is_final(evidence), Evidence::NONE);
        for (row, more) in cells.evidence().enumerate().filter(|(_, more)| !more.is_nothing()) {
            if is_final && !self.has_limit {
                break;
            }
            if std::mem::replace(&mut judged, more) != more {
                evidence |= more;
                is_final = self.habits.is_final(evidence);
                let own = self.habits.reading(column.guessed_from | more);
                decisive = decisive.or((own.data_type != DataType::Utf8
                    || own.doubt.is_some() && column.guessed_from.is_blank())
                .then_some(row));
            }
        }
        column.seen.fetch_or(evidence.0, Relaxed);
        decisive.filter(|_| self.has_limit || !is_final)
    }

    fn misfit(&self, column: &Column, cells: Cells, row: usize) -> Error {
        let (value, own) = (excerpt(&cells.value(row)), cells.evidence().nth(row).unwrap_or(Evidence::TEXT));
        let (name, type_name) = (&column.name, type_name(&column.data_type));
        let wider = self.habits.reading(column.guessed_from | own);
        let error = if let Some(doubt) = wider.doubt.filter(|_| column.is_given && !own.has(Evidence::TEXT)) {
            Error::data(format!("{value} cannot be read as {type_name}, since {}", doubt.explained()))
        } else if let Some(settled) = &column.settled {
            Error::data(format!("{value} does not fit {type_name}, its type in the dataset"))
                .with_hint(settled.advice(name, &self.habits.reading(own).data_type))
        } else if column.is_given {
            Error::data(format!("{value} is not a valid {type_name}"))
                .with_hint("Change --type, add --null, or give --rejects FILE")
        } else {
            let flag = match &wider {
                _ if column.guessed_from.is_nothing() => format!("--type {name}=text"),
                wider if wider.notation.mark != column.notation.mark => {
                    format!("--type {name}=float64 --decimal-comma")
                }
                wider if wider.data_type == column.data_type => {
                    format!("--type {name}={type_name} with --date-format")
                }
                wider => format!("--type {name}={}", crate::options::type_name(&wider.data_type)),
            };
            Error::new(
                ErrorKind::Misfit,
                format!("{value} does not fit {type_name}, the type of the rows before it"),
            )
            .with_hint(format!("Give the column's type, such as {flag}"))
        };
        error.in_column(name)
    }
}
