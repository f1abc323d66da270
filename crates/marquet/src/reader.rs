use std::sync::Arc;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use marquet_flow::{Cancel, Progress, Result, catch_panic};
use marquet_table::Morsel;

use crate::job::Planned;
use crate::rows::Rows;
use crate::{Job, Summary};

/// A job's result as Arrow batches, with geometry tagged as GeoArrow WKB.
///
/// No data is fetched until the first batch is pulled, and dropping the reader stops the job. A marquet
/// [`crate::Error`] arrives as [`ArrowError::ExternalError`], and converts back with `From`.
pub struct Reader {
    job: Job,
    planned: Arc<Planned>,
    state: State,
}

enum State {
    Idle,
    Running(Box<Rows>),
    Ended,
}

impl Job {
    /// Checks the inputs and the options, and returns the result to be pulled.
    ///
    /// Batches that were pulled cannot be taken back, so text keeps the types that its head suggests.
    pub fn read(self) -> Result<Reader> {
        Ok(Reader::new(catch_panic(|| self.open(None, false))?.into(), self))
    }
}

impl Reader {
    pub(crate) fn new(planned: Arc<Planned>, job: Job) -> Self {
        Self { job, planned, state: State::Idle }
    }

    /// What the job has done so far.
    pub fn summary(&self) -> Summary {
        self.job.summary(&self.planned)
    }

    /// A handle that stops the job from another thread.
    pub fn canceller(&self) -> Cancel {
        self.job.canceller()
    }

    /// The job's live counters.
    pub fn progress(&self) -> Arc<Progress> {
        self.job.progress()
    }

    pub(crate) fn pull(&mut self) -> Result<Option<Morsel>> {
        let mut rows = match std::mem::replace(&mut self.state, State::Ended) {
            State::Idle => Box::new(self.job.start(&self.planned)?),
            State::Running(rows) => rows,
            State::Ended => return Ok(None),
        };
        let Some(morsel) = rows.next()? else {
            self.job.options.gates.judge_rows(self.job.context.progress.rows_written.get())?;
            return self.job.commit(rows.finish_rejects()?.into()).map(|()| None);
        };
        self.state = State::Running(rows);
        Ok(Some(morsel))
    }
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.pull().map(|morsel| Some(morsel?.batch)).map_err(ArrowError::from).transpose()
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.planned.query.schema.clone()
    }
}
