//! The Parquet writer.
//!
//! Rows are collected into a *stripe*, and each column of a stripe is a task on the pool. A row group is
//! normally one stripe. One that is asked to be larger is several, and only its compressed pages
//! are held, or spilled. Stripes end where the rows say, never where a morsel does, so the file does not depend on
//! chunk size, threads or timing.

mod column;
mod compress;
mod encode;
mod footer;
mod layout;
mod options;
mod spilled;
mod stripe;

use std::collections::VecDeque;
use std::io::Write;
use std::sync::Arc;

use marquet_flow::{Context, Pending, Reservation, Result, Weigh};
use marquet_geo::SpatialOrder;
use marquet_store::{Output, StagedFile};
use marquet_table::json::{OWN_BOX, holds_geometries};
use marquet_table::{Morsel, Sink, conform_batch, logical_bytes, rows_within};
use parquet::file::writer::TrackedWrite;

use self::column::{ColumnEncoder, EncodedColumn};
use self::compress::{Choice, Compressor};
use self::footer::WrittenGroup;
use self::layout::Layout;
pub use self::options::{Codec, ParquetOptions};
use self::spilled::Pages;
use self::stripe::{BOX_BYTES, Stripe};
use crate::from_parquet;
use crate::geo_key::Observed;

const DEFAULT_GROUP_ROWS: usize = 100_000;
/// A stripe holds this much for each leaf column, within the two limits that follow.
const STRIPE_BYTES_PER_LEAF: usize = 64 << 10;
const STRIPE_BYTES: (usize, usize) = (32 << 20, 48 << 20);
/// What the footer holds of a column chunk and its pages, with the copy made while it is written.
const FOOTER_BYTES_PER_CHUNK: usize = 1200;
/// Each column's compression effort is chosen anew after this many row groups.
const GROUPS_PER_CHOICE: usize = 64;
/// A group sized in bytes ends once it is within the first share of its size. Rows never grow by being stored, so
/// a stripe as large as what is missing, and the second share more, cannot overshoot by more than that.
const SIZE_TOLERANCES: (f64, f64) = (0.08, 0.15);

pub struct ParquetSink {
    file: TrackedWrite<Output>,
    layout: Arc<Layout>,
    options: ParquetOptions,
    context: Context,
    stripe_bytes: usize,
    /// For each part.
    choices: Vec<Choice>,
    stripe: Stripe,
    group: OpenGroup,
    encoding: VecDeque<ClosedGroup>,
    written: Vec<WrittenGroup>,
    footer_memory: Reservation,
}

/// The row group that is receiving rows.
struct OpenGroup {
    rows: usize,
    observed: Vec<Observed>,
    /// For each part, if earlier stripes belong to this group.
    encoders: Vec<Pending<(ColumnEncoder, Reservation)>>,
    /// What those stripes take as stored, if groups are sized in bytes.
    stored_bytes: usize,
    /// The size of its rows before they are stored.
    raw_bytes: usize,
    /// What is left of the file's size, if the group could exceed that.
    room: Option<f64>,
}

struct ClosedGroup {
    rows: usize,
    raw_bytes: usize,
    observed: Vec<Observed>,
    columns: Vec<Pending<(EncodedColumn, Reservation)>>,
}

impl ParquetSink {
    pub fn new(
        output: Output,
        schema: &arrow_schema::Schema,
        options: &ParquetOptions,
        context: &Context,
    ) -> Result<Self> {
        let layout = Layout::new(schema, options.geoparquet_version)?;
        let mut file = TrackedWrite::new(output);
        file.write_all(b"PAR1")?;
        let share = &context.memory.sink;
        // One stripe fills while another is encoded, which takes twice its size.
        let stripe_bytes = (layout.leaves() * STRIPE_BYTES_PER_LEAF)
            .clamp(STRIPE_BYTES.0, STRIPE_BYTES.1)
            .min(share.capacity() / 3);
        Ok(Self {
            file,
            options: options.clone(),
            context: context.clone(),
            stripe_bytes,
            choices: Vec::new(),
            stripe: Stripe::new(context),
            group: OpenGroup::new(&layout),
            layout: Arc::new(layout),
            encoding: VecDeque::new(),
            written: Vec::new(),
            footer_memory: share.charge(0),
        })
    }

    fn group_rows(&self) -> usize {
        self.options
            .row_group_size
            .unwrap_or(self.options.row_group_size_mb.map_or(DEFAULT_GROUP_ROWS, |_| usize::MAX))
    }

    fn group_bytes(&self) -> Option<f64> {
        self.options
            .row_group_size_mb
            .map(|megabytes| megabytes * 1e6)
            .into_iter()
            .chain(self.group.room)
            .reduce(f64::min)
    }

    /// Before a group starts: whether the file takes another. Groups that are being encoded are awaited only if
    /// their size could matter, so the answer does not depend on timing.
    fn has_room(&mut self) -> Result<bool> {
        let Some(limit) = self.options.file_size_mb.map(|megabytes| megabytes * 1e6) else { return Ok(true) };
        let (largest, is_exact) =
            (self.group_bytes().unwrap_or(self.stripe_bytes as f64), self.options.row_group_size.is_some());
        let unwritten: usize = self.encoding.iter().map(|group| group.raw_bytes).sum();
        if !is_exact && (self.file.bytes_written() + 2 * unwritten) as f64 + largest < limit {
            return Ok(true);
        }
        while !self.encoding.is_empty() {
            self.write_oldest()?;
        }
        let (written, groups) = (self.file.bytes_written() as f64, self.written.len() as f64);
        self.group.room = Some(limit - written).filter(|left| *left < largest && !is_exact);
        let least =
            if is_exact { written / groups / 2.0 } else { (SIZE_TOLERANCES.0 * limit).min(largest / 4.0) };
        Ok(self.written.is_empty() || limit - written > least)
    }

    /// Writes as many rows as fit in the stripe, and returns the rest.
    fn write_stripe(&mut self, morsel: &Morsel, held_per_row: f64) -> Result<Option<Morsel>> {
        let taken = self.fill_stripe(morsel, held_per_row)?;
        let rest = (taken < morsel.rows()).then(|| morsel.slice(taken, morsel.rows() - taken));
        let is_sized = self.options.row_group_size.is_some() || self.group_bytes().is_some();
        if self.group.rows == self.group_rows() || rest.is_some() && !is_sized {
            self.close_group()?;
        } else if rest.is_some() {
            self.continue_group()?;
        }
        self.write_due().map(|()| rest)
    }

    fn write_until_full(&mut self, mut morsel: Morsel, may_stop: bool) -> Result<Option<Morsel>> {
        morsel.batch = conform_batch(&morsel.batch, &self.layout.input)?;
        let held_per_row = morsel.bytes() as f64 / morsel.rows().max(1) as f64;
        let mut rest = Some(morsel).filter(|morsel| morsel.rows() > 0);
        while let Some(morsel) = &rest {
            if may_stop && self.group.rows == 0 && !self.has_room()? {
                break;
            }
            rest = self.write_stripe(morsel, held_per_row)?;
        }
        Ok(rest)
    }

    /// Encodes a full stripe of a group whose size was asked for.
    fn continue_group(&mut self) -> Result<()> {
        let by_bytes = self.group_bytes().map_or(usize::MAX, |bytes| {
            (2.0 * bytes * self.stripe.rows as f64 / self.stripe.bytes.max(1) as f64) as usize
        });
        let expected_rows = self.group_rows().min(by_bytes.max(self.stripe.rows));
        let Some(wanted) = self.group_bytes() else {
            self.group.encoders = self.encode_stripe(expected_rows, Ok)?;
            return Ok(());
        };
        self.group.stored_bytes = 0;
        for task in self.encode_stripe(expected_rows, |encoder| Ok((encoder.stored_bytes()?, encoder)))? {
            let ((bytes, encoder), memory) = task.wait()?;
            self.group.stored_bytes += bytes;
            self.group.encoders.push(Pending::ready((encoder, memory), &self.context.cancel));
        }
        if self.group.stored_bytes as f64 >= wanted * (1.0 - SIZE_TOLERANCES.0) {
            self.close_group()
        } else {
            Ok(())
        }
    }

    /// Adds as many of the morsel's rows as fit in the stripe, and returns their number.
    fn fill_stripe(&mut self, morsel: &Morsel, held_per_row: f64) -> Result<usize> {
        let size = |rows| {
            let values: usize =
                morsel.batch.columns().iter().map(|column| logical_bytes(column, 0..rows)).sum();
            values + rows * morsel.boxes.len() * BOX_BYTES
        };
        let missing = |bytes: f64| (bytes * (1.0 + SIZE_TOLERANCES.1)) as usize - self.group.stored_bytes;
        let (room, bytes) = (
            self.group_rows() - self.group.rows,
            self.group_bytes().map_or(usize::MAX, missing).min(self.stripe_bytes),
        );
        let fitting = rows_within(morsel.rows().min(room), bytes.saturating_sub(self.stripe.bytes), size);
        let rows = fitting.max(usize::from(self.stripe.rows == 0));
        let taken = morsel.slice(0, rows);
        for ((name, geometry), observed) in self.layout.geometries.iter().zip(&mut self.group.observed) {
            observed.add_rows(taken.boxes_of(name)?);
            if geometry.details.has_own_covering
                && !holds_geometries(&taken.batch[OWN_BOX], taken.boxes_of(name)?.extents())
            {
                observed.escapes_own_box = true;
                let message = "some item's bbox does not hold its geometry, so no covering is declared; converting the result again adds one";
                self.context.progress.warn("no_own_covering", message);
            }
            footer::version_for(geometry, observed, self.options.geoparquet_version)
                .map_err(|error| error.in_column(name))?;
        }
        self.stripe.push(taken, size(rows), (held_per_row * rows as f64) as usize)?;
        self.group.rows += rows;
        Ok(rows)
    }

    /// Starts a task for each column of the stripe; `then` gets the encoder when it has taken the rows.
    fn encode_stripe<T: Send + 'static>(
        &mut self,
        expected_rows: usize,
        then: fn(ColumnEncoder) -> Result<T>,
    ) -> Result<Vec<Pending<(T, Reservation)>>> {
        let stripe = std::mem::replace(&mut self.stripe, Stripe::new(&self.context));
        self.group.raw_bytes += stripe.bytes;
        let is_first = self.group.encoders.is_empty()
            && (self.written.len() + self.encoding.len()).is_multiple_of(GROUPS_PER_CHOICE);
        if is_first {
            self.choices = self.layout.parts.iter().map(|_| Choice::default()).collect();
        }
        let expected_bytes = stripe.bytes as f64 * expected_rows as f64 / stripe.rows.max(1) as f64;
        let spills = self.group.encoders.is_empty()
            && expected_rows > stripe.rows
            && expected_bytes > self.context.memory.sink.capacity() as f64 / 4.0;
        let pages = Pages::new(spills.then(|| self.context.spill().map(Arc::new)).transpose()?);
        let mut earlier = std::mem::take(&mut self.group.encoders).into_iter();
        let (mut tasks, mut carried) = (Vec::new(), 0);
        for (number, column) in self.layout.parts.iter().enumerate() {
            let (rows, bytes) = stripe.column(&column.role)?;
            let encoder = earlier.next().map(Pending::wait).transpose()?.map(|(encoder, _memory)| encoder);
            let held = encoder.as_ref().map_or(0, ColumnEncoder::bytes);
            carried += held;
            let mut memory = self.context.memory.sink.charge(held + 2 * bytes);
            let (layout, pages, compressor) = (
                self.layout.clone(),
                pages.clone(),
                Compressor::new(&self.options, &self.choices[number], is_first),
            );
            tasks.push(self.context.spawn(move || {
                let column = &layout.parts[number];
                let mut encoder = encoder
                    .map_or_else(|| ColumnEncoder::new(column, expected_rows, &compressor, &pages), Ok)?;
                encoder.write(rows).map_err(|error| error.in_column(column.field.name()))?;
                memory.resize(encoder.bytes());
                Ok((then(encoder)?, memory))
            }));
        }
        let (share, needed) = (&self.context.memory.sink, carried + 2 * stripe.bytes);
        if needed > share.capacity() {
            return Err(share.refusal(needed + carried, "encoding a row group of these rows"));
        }
        Ok(tasks)
    }

    fn close_group(&mut self) -> Result<()> {
        let columns = self.encode_stripe(self.group.rows, ColumnEncoder::finish)?;
        let OpenGroup { rows, raw_bytes, observed, .. } =
            std::mem::replace(&mut self.group, OpenGroup::new(&self.layout));
        self.encoding.push_back(ClosedGroup { rows, raw_bytes, observed, columns });
        Ok(())
    }

    /// Writes the groups that are ready, and waits for the oldest while too much is in flight.
    fn write_due(&mut self) -> Result<()> {
        while let Some(oldest) = self.encoding.front() {
            let is_full =
                self.encoding.len() > self.context.pool.workers() || self.context.memory.sink.is_overdrawn();
            if !is_full && !oldest.columns.iter().rev().all(Pending::is_ready) {
                break;
            }
            self.write_oldest()?;
        }
        Ok(())
    }

    fn judge_order(&self) {
        let Some(primary) = self.layout.geometries.iter().position(|(_, geometry)| geometry.details.primary)
        else {
            return;
        };
        let boxes: Vec<_> = self.written.iter().map(|group| group.observed[primary].extent).collect();
        if SpatialOrder::of(&boxes).is_some_and(|order| !order.is_sorted) {
            self.context.progress.note("unsorted", "the rows are not in spatial order, so boxes cannot skip row groups; `marquet prepare` sorts them");
        }
    }

    fn write_oldest(&mut self) -> Result<()> {
        let Some(ClosedGroup { rows, observed, columns, .. }) = self.encoding.pop_front() else {
            return Ok(());
        };
        let mut chunks = Vec::with_capacity(self.layout.leaves());
        for column in columns {
            let (column, _memory) = column.wait()?;
            column.write(&mut self.file, &mut chunks)?;
        }
        self.footer_memory.resize(self.footer_memory.bytes() + chunks.len() * FOOTER_BYTES_PER_CHUNK);
        self.written.push(WrittenGroup { rows, chunks, observed });
        let share = &self.context.memory.sink;
        if self.footer_memory.bytes() > share.capacity() {
            let what =
                format!("the footer, at {} column chunks so far,", self.written.len() * self.layout.leaves());
            return Err(share.refusal(2 * self.footer_memory.bytes(), &what));
        }
        Ok(())
    }
}

impl Sink for ParquetSink {
    fn write(&mut self, morsel: Morsel) -> Result<()> {
        self.write_until_full(morsel, false).map(drop)
    }

    fn fill(&mut self, morsel: Morsel) -> Result<Option<Morsel>> {
        self.write_until_full(morsel, true)
    }

    fn finish(mut self: Box<Self>) -> Result<Vec<StagedFile>> {
        if self.group.rows > 0 {
            self.close_group()?;
        }
        while !self.encoding.is_empty() {
            self.write_oldest()?;
        }
        self.judge_order();
        let footer = footer::encode(self.file.bytes_written(), &self.layout, self.written, &self.options)?;
        self.file.write_all(&footer)?;
        self.file.flush()?;
        Ok(vec![self.file.into_inner().map_err(from_parquet)?.finish()?])
    }
}

impl OpenGroup {
    fn new(layout: &Layout) -> Self {
        Self {
            rows: 0,
            observed: vec![Observed::default(); layout.geometries.len()],
            encoders: Vec::new(),
            stored_bytes: 0,
            raw_bytes: 0,
            room: None,
        }
    }
}
