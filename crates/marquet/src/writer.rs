//! A job that is handed its rows.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, RecordBatchReader};
use arrow_schema::{Fields, SchemaRef};
use arrow_select::concat::concat;
use crossbeam_channel::{SendTimeoutError, Sender, bounded};
use marquet_flow::{Cancel, Error, ErrorKind, Position, Progress, Result, catch_panic};
use marquet_parquet::take_geo_key;
use marquet_table::{
    DOWNLOAD_KEY, Morsel, Origin, RowNumbers, Spool, conform_batch, logical_bytes, map_types, rows_within,
    with_fields, with_key, without_views,
};

use crate::given::Given;
use crate::{Job, Options, Summary};

const MORSEL_BYTES: usize = 4 << 20;

/// Writes tables as they come. Nothing is published before [`Writer::finish`], and dropping it publishes nothing.
///
/// With [`crate::ReadOptions::arrow_schema`] the rows go straight to the output. Without, their columns and types may
/// differ, and they wait in a temporary file until all are known.
pub struct Writer {
    job: Job,
    output: String,
    state: State,
    tables: u64,
    copies: bool,
    is_download: bool,
}

enum State {
    /// With the schema of the first table, which stands if none has rows.
    Spooling(Box<Spool>, Option<SchemaRef>),
    Streaming(SchemaRef, Sender<Morsel>, JoinHandle<Result<Summary>>),
    Ended(Result<Summary>),
}

impl Writer {
    /// Checks the output, so that a mistake shows before the first table is made.
    pub fn new(output: &str, mut options: Options) -> Result<Self> {
        let schema = options.read.arrow_schema.take();
        let job = Job::new(["-"], options)?;
        catch_panic(|| job.check_output(output))?;
        let state = match schema {
            Some(schema) => {
                let (schema, (sender, receiver)) = (storable(&schema, false)?, bounded(1));
                let (job, output) = (job.given(Given::arriving(schema.clone(), receiver)), output.to_owned());
                let thread = thread::Builder::new().name("marquet-writer".into());
                State::Streaming(schema, sender, thread.spawn(move || job.convert(&output))?)
            }
            None => State::Spooling(Spool::new(&job.context).into(), None),
        };
        Ok(Self { job, output: output.into(), state, tables: 0, copies: false, is_download: false })
    }

    /// For a caller whose buffers may change once [`Writer::write`] has returned.
    #[must_use]
    pub fn copying(mut self) -> Self {
        self.copies = true;
        self
    }

    /// Keeps the tables' [`crate::Download`] records. Other callers may have changed the rows since those were made.
    #[must_use]
    pub fn downloading(mut self) -> Self {
        self.is_download = true;
        self
    }

    /// A handle that stops the job from another thread.
    pub fn canceller(&self) -> Cancel {
        self.job.canceller()
    }

    /// The job's live counters.
    pub fn progress(&self) -> Arc<Progress> {
        self.job.progress()
    }

    /// Returns false once the job wants no more rows. After an error, every later call fails too.
    pub fn write(&mut self, table: impl RecordBatchReader) -> Result<bool> {
        self.tables += 1;
        let name: Arc<str> = format!("table {}", self.tables).into();
        if let Err(error) = catch_panic(|| self.take(table, &name)) {
            self.stop(error.in_file(name));
        }
        match &self.state {
            State::Ended(outcome) => outcome.clone().map(|_| false),
            _ => Ok(true),
        }
    }

    /// Publishes the output.
    pub fn finish(mut self) -> Result<Summary> {
        self.end()
    }

    fn end(&mut self) -> Result<Summary> {
        match std::mem::replace(&mut self.state, State::Ended(Err(Error::internal("the writer has ended")))) {
            State::Spooling(spool, first) => {
                let none = || Error::new(ErrorKind::Empty, "no table was given, so the columns are unknown");
                let schema = spool.schema().or(first).ok_or_else(none)?;
                self.job.given(Given::spooled(schema, *spool)).convert(&self.output)
            }
            State::Streaming(_, sender, thread) => {
                drop(sender);
                thread.join().map_err(|_| Error::internal("the writer panicked"))?
            }
            State::Ended(outcome) => outcome,
        }
    }

    fn stop(&mut self, error: Error) {
        self.job.canceller().cancel();
        if matches!(self.state, State::Streaming(..)) {
            self.end().ok();
        }
        self.state = State::Ended(Err(error));
    }

    fn take(&mut self, table: impl RecordBatchReader, name: &Arc<str>) -> Result<()> {
        let (own, mut row) = (storable(&table.schema(), self.is_download)?, 1);
        match &mut self.state {
            State::Spooling(_, first) => drop(first.get_or_insert(own.clone())),
            State::Streaming(schema, ..) if own.fields() != schema.fields() => {
                crate::inputs::check_within(&own, schema, self.job.options.read.src_crs.as_ref())?
            }
            _ => {}
        }
        let most = MORSEL_BYTES.min(self.job.context.memory.morsels.capacity() / 8);
        for batch in table {
            let mut rest = batch?;
            while rest.num_rows() > 0 && !matches!(self.state, State::Ended(_)) {
                self.job.context.cancel.check()?;
                let size = |rows| rest.columns().iter().map(|column| logical_bytes(column, 0..rows)).sum();
                let rows = rows_within(rest.num_rows(), most, size).max(1);
                let part = if self.copies { copied(&rest.slice(0, rows))? } else { rest.slice(0, rows) };
                let origin = Origin {
                    file: 0,
                    name: name.clone(),
                    unit: Position::Row,
                    numbers: RowNumbers::From(row),
                };
                self.push(Morsel::new(conform_batch(&part, &own)?, origin))?;
                (rest, row) = (rest.slice(rows, rest.num_rows() - rows), row + rows as u64);
            }
            if matches!(self.state, State::Ended(_)) {
                break;
            }
        }
        Ok(())
    }

    fn push(&mut self, mut morsel: Morsel) -> Result<()> {
        match &mut self.state {
            State::Spooling(spool, _) => return spool.push(morsel),
            State::Streaming(_, sender, thread) => {
                while !thread.is_finished() {
                    match sender.send_timeout(morsel, Cancel::POLL) {
                        Ok(()) => return Ok(()),
                        Err(SendTimeoutError::Timeout(unsent)) => morsel = unsent,
                        Err(SendTimeoutError::Disconnected(_)) => break,
                    }
                }
            }
            State::Ended(_) => {}
        }
        self.state = State::Ended(self.end());
        Ok(())
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.stop(Error::new(ErrorKind::Cancelled, "cancelled"));
    }
}

impl Job {
    fn given(&self, rows: Given) -> Self {
        let mut options = self.options.clone();
        options.read.given = Some(rows.into());
        self.with(options)
    }
}

/// With geometry tagged, and without views, since each slice of those would take all their buffers to a spool.
fn storable(schema: &SchemaRef, is_download: bool) -> Result<SchemaRef> {
    let schema = take_geo_key(schema)?;
    let fields: Fields = schema.fields().iter().map(|field| map_types(field, &without_views)).collect();
    let record = schema.metadata().get(DOWNLOAD_KEY).filter(|_| is_download).cloned();
    Ok(with_key(with_fields(&schema, fields), DOWNLOAD_KEY, record).into())
}

fn copied(batch: &RecordBatch) -> Result<RecordBatch> {
    // One array alone would only be sliced.
    let copy = |column: &ArrayRef| concat(&[column, &column.slice(0, 0)]);
    let columns = batch.columns().iter().map(copy).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    Ok(RecordBatch::try_new_with_options(batch.schema(), columns, &options)?)
}
