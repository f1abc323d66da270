//! The task that reads one row group.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Schema};
use marquet_flow::{Context, Error, Position, Result, Task, catch_panic};
use marquet_store::Input;
use marquet_table::{Hints, Morsel, Origin, RowNumbers, is_native_encoding, native_to_wkb};
use parquet::arrow::arrow_reader::{
    ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection, RowSelectionPolicy,
};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels};
use parquet::basic::{ConvertedType, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::footer::Footer;
use super::leaves::wanted_leaves;
use super::pages::{Pages, Part};
use super::ranges::{Ranges, merged};
use super::unzstd::WholeGroup;
use crate::from_parquet;

const MORSEL_BYTES: usize = 2 << 20;
const MOST_MORSEL_ROWS: usize = 32_768;
/// A group that decodes to more than this pauses until the consumer has caught up.
const ALLOWANCE: usize = 32 << 20;
/// A local group that is stored in more than this is read by page.
const LARGEST_LOCAL_READ: usize = 32 << 20;
/// What may be on its way from an object store, where waiting costs more than memory.
const REMOTE_BYTES_AHEAD: usize = 96 << 20;
/// Keeps the workers busy when groups are tiny.
const LOCAL_BYTES_AHEAD: usize = 8 << 20;
/// A waiting task's decoder and metadata for one column, which outweigh the data of a tiny group.
const READER_BYTES_PER_LEAF: usize = 8 << 10;
/// Most writers end a page at this size.
const USUAL_PAGE_BYTES: usize = 1 << 20;
/// The length assumed for dictionary-coded strings when the file does not say.
const GUESSED_STRING_BYTES: usize = 32;

/// What all the row groups of one file share.
pub struct FileReader {
    pub index: usize,
    pub input: Input,
    pub footer: Arc<Footer>,
    pub leaves: Vec<usize>,
    pub pages: Option<Arc<Pages>>,
    /// The number of each group's first row, counted from 1.
    first_rows: Vec<u64>,
}

impl FileReader {
    pub fn new(index: usize, input: &Input, footer: Arc<Footer>, hints: &Hints) -> Self {
        let leaves = wanted_leaves(footer.reader.schema().fields(), hints.columns.fields());
        let rows = footer.metadata().row_groups().iter().map(|group| group.num_rows() as u64);
        let first_rows =
            rows.scan(1u64, |next, rows| Some(std::mem::replace(next, next.saturating_add(rows)))).collect();
        Self { index, input: input.clone(), footer, leaves, pages: None, first_rows }
    }

    fn chunks(&self, group: usize) -> impl Iterator<Item = &ColumnChunkMetaData> {
        self.leaves.iter().map(move |leaf| self.footer.metadata().row_group(group).column(*leaf))
    }

    pub fn rows(&self, group: usize) -> usize {
        self.footer.metadata().row_group(group).num_rows().max(0) as usize
    }

    /// Says where the crate's reading of an old type is not the whole value.
    pub fn check_types(&self, context: &Context) -> Result<()> {
        let leaves = self
            .leaves
            .iter()
            .map(|leaf| self.footer.metadata().file_metadata().schema_descr().column(*leaf));
        for leaf in leaves.filter(|_| !self.footer.has_arrow_schema) {
            if leaf.converted_type() == ConvertedType::INTERVAL {
                let error = Error::schema("intervals cannot be read without losing their months")
                    .with_hint("Leave it out with --exclude-columns");
                return Err(error.in_file(self.input.name()).in_column(leaf.path().string()));
            }
            if leaf.physical_type() == Type::INT96 {
                context.progress.note(
                    "int96",
                    "INT96 timestamps were read in microseconds, as Spark and DuckDB read them",
                );
            }
        }
        Ok(())
    }

    /// What is left of the group, if some of its pages were ruled out.
    pub fn part(&self, group: usize) -> Option<&Part> {
        self.pages.as_ref()?.groups.get(&group)
    }

    /// What reading the group fetches.
    pub fn bytes(&self, group: usize) -> Result<u64> {
        Ok(merged(self.ranges(group)?, self.input.is_remote())
            .iter()
            .map(|range| range.end - range.start)
            .sum())
    }

    fn ranges(&self, group: usize) -> Result<Vec<Range<u64>>> {
        self.part(group).map_or_else(|| self.chunk_ranges(group), |part| Ok(part.bytes.clone()))
    }

    /// The bytes of each wanted column.
    pub fn chunk_ranges(&self, group: usize) -> Result<Vec<Range<u64>>> {
        let range = |chunk: &ColumnChunkMetaData| {
            let start =
                u64::try_from(chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset())).ok()?;
            Some(start..start.checked_add(chunk.compressed_size().try_into().ok()?)?)
                .filter(|range| Some(range.end) <= self.input.file().size)
        };
        self.chunks(group)
            .map(range)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::data("its footer is damaged: a column lies outside the file"))
    }

    /// `rows_wanted` is how many rows the job still needs, if it is known that no filter will drop any.
    pub fn task(&self, group: usize, rows_wanted: Option<usize>, context: &Context) -> Result<Task<Morsel>> {
        let (share, rows, ranges) =
            (context.memory.morsels.capacity(), self.rows(group), self.ranges(group)?);
        let decoded = self.chunks(group).map(decoded_bytes).fold(0, usize::saturating_add);
        let morsel_rows =
            (MORSEL_BYTES.min(share / 16) / (decoded / rows.max(1)).max(1)).clamp(1, MOST_MORSEL_ROWS);
        let is_glance = rows_wanted.is_some_and(|wanted| wanted < rows / 4);
        let morsel_rows =
            rows_wanted.filter(|_| is_glance).map_or(morsel_rows, |wanted| morsel_rows.min(wanted.max(1024)));
        let stored = ranges.iter().map(|range| (range.end - range.start) as usize).sum::<usize>();
        let whole_limit = if self.input.is_remote() { share / 4 } else { LARGEST_LOCAL_READ.min(share / 4) };
        let (ranges, window, fetched) = if stored <= whole_limit && !is_glance {
            (merged(ranges, self.input.is_remote()), usize::MAX, stored)
        } else {
            let largest = if is_glance || !self.input.is_remote() { 256 << 10 } else { 8 << 20 };
            let window = (share / 12 / ranges.len().max(1)).clamp(4 << 10, largest);
            (ranges.clone(), window, stored.min(3 * window * ranges.len()))
        };
        let pages: usize = self
            .chunks(group)
            .map(|chunk| (chunk.uncompressed_size().max(0) as usize).min(USUAL_PAGE_BYTES))
            .sum();
        if 2 * pages > share {
            return Err(context.memory.morsels.refusal(2 * pages, "reading a page of each column"));
        }
        let allowance = if is_glance { 1 } else { ALLOWANCE.min(share / 8) };
        let needed = fetched + pages + decoded.min(2 * (allowance + decoded / rows.max(1) * morsel_rows));
        let needed = needed + self.leaves.len() * READER_BYTES_PER_LEAF;
        let ahead = match rows_wanted {
            Some(0) => 0,
            _ => (needed * context.pool.workers()).max(if self.input.is_remote() {
                REMOTE_BYTES_AHEAD
            } else {
                LOCAL_BYTES_AHEAD
            }),
        };
        let reservation =
            context.reserve_morsel(needed.min(share), ahead, "reading one of its row groups")?;
        context.progress.row_groups_read.add(1);
        let ranges = Ranges::new(&self.input, ranges, window as u64, self.part(group).is_some(), context);
        Ok(Task::stream(reservation, allowance, self.morsels(group, ranges, morsel_rows)?))
    }

    fn batches(
        &self,
        group: usize,
        ranges: &Ranges,
        rows: usize,
    ) -> parquet::errors::Result<ParquetRecordBatchReader> {
        let (metadata, stored) = (self.footer.metadata(), self.footer.reader.parquet_schema());
        let mask = ProjectionMask::leaves(stored, self.leaves.iter().copied());
        let Some((part, pages)) = self.part(group).zip(self.pages.as_ref()) else {
            let levels =
                parquet_to_arrow_field_levels(stored, mask, Some(self.footer.reader.schema().fields()))?;
            let whole = WholeGroup { metadata, group: metadata.row_group(group), ranges };
            let rows = rows.min(self.rows(group));
            return ParquetRecordBatchReader::try_new_with_row_groups(&levels, &whole, rows, None);
        };
        ParquetRecordBatchReaderBuilder::new_with_metadata(ranges.clone(), pages.reader.clone())
            .with_row_selection(RowSelection::from_consecutive_ranges(
                part.rows.iter().cloned(),
                self.rows(group),
            ))
            // The other policy decodes across gaps, whose pages were not fetched.
            .with_row_selection_policy(RowSelectionPolicy::Selectors)
            .with_row_groups(vec![group])
            .with_projection(mask)
            .with_batch_size(rows)
            .build()
    }

    fn morsels(
        &self,
        group: usize,
        ranges: Ranges,
        morsel_rows: usize,
    ) -> Result<impl Iterator<Item = Result<Morsel>> + use<>> {
        let (part, mut batches) =
            (self.part(group), self.batches(group, &ranges, morsel_rows).map_err(from_parquet)?);
        let (file, name, footer, first_row) =
            (self.index, self.input.name().clone(), self.footer.clone(), self.first_rows[group]);
        let rows =
            part.map_or_else(|| std::iter::once(0..self.rows(group)).collect(), |part| part.rows.clone());
        let (is_whole, mut left) = (rows.len() == 1, rows.iter().map(Range::len).sum::<usize>());
        let mut numbers = rows.into_iter().flatten().map(move |row| first_row + row as u64);
        let mut next = move || {
            let damaged = |cause: String| Error::data(format!("row group {group} is damaged ({cause})"));
            let batch = match batches
                .next()
                .transpose()
                .map_err(|error| ranges.failure().unwrap_or_else(|| damaged(error.to_string())))?
            {
                None if left == 0 => return Ok(None),
                Some(batch) if (1..=left).contains(&batch.num_rows()) => batch,
                _ => return Err(damaged("it does not hold the number of rows that it declares".into())),
            };
            left -= batch.num_rows();
            let numbers = match is_whole {
                true => RowNumbers::From(
                    numbers.nth(batch.num_rows() - 1).map_or(0, |last| last + 1 - batch.num_rows() as u64),
                ),
                false => RowNumbers::Listed(numbers.by_ref().take(batch.num_rows()).collect()),
            };
            Ok(Some((with_wkb(batch, &footer)?, numbers)))
        };
        Ok(std::iter::from_fn(move || {
            let morsel = |(batch, numbers)| {
                Morsel::new(batch, Origin { file, name: name.clone(), unit: Position::Row, numbers })
            };
            catch_panic(&mut next)
                .map(|next| next.map(morsel))
                .map_err(|error| error.in_file(&name))
                .transpose()
        }))
    }
}

fn with_wkb(mut batch: RecordBatch, footer: &Footer) -> Result<RecordBatch> {
    for declared in footer.geometries.iter().filter(|declared| is_native_encoding(&declared.encoding)) {
        let Ok(index) = batch.schema_ref().index_of(&declared.name) else { continue };
        let (mut fields, mut columns) = (batch.schema_ref().fields().to_vec(), batch.columns().to_vec());
        columns[index] = native_to_wkb(&columns[index], &declared.encoding)
            .map_err(|error| error.in_column(&declared.name))?;
        fields[index] = Arc::new(Field::new(&declared.name, DataType::Binary, true));
        batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
    }
    Ok(batch)
}

/// About what a column chunk takes as Arrow arrays.
fn decoded_bytes(chunk: &ColumnChunkMetaData) -> usize {
    let values = chunk.num_values().clamp(0, i32::MAX.into()) as usize;
    let text = || match chunk.unencoded_byte_array_data_bytes() {
        Some(bytes) => bytes.max(0) as usize,
        None => (chunk.uncompressed_size().max(0) as usize)
            .max(values * chunk.dictionary_page_offset().map_or(0, |_| GUESSED_STRING_BYTES)),
    };
    match chunk.column_type() {
        Type::BOOLEAN => values,
        Type::INT32 | Type::FLOAT => values * 4,
        Type::INT64 | Type::INT96 | Type::DOUBLE => values * 8,
        Type::FIXED_LEN_BYTE_ARRAY => values * chunk.column_descr().type_length().max(16) as usize,
        Type::BYTE_ARRAY => values * 4 + text(),
    }
}
