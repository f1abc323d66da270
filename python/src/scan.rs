use std::thread::{self, ThreadId};

use arrow_array::{RecordBatch, RecordBatchIterator, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use arrow_select::coalesce::BatchCoalescer;
use marquet::{Error, ErrorKind, Job, Reader};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::capsule::{export_schema, export_stream};
use crate::options::{Keywords, READING};
use crate::watch::Watch;
use crate::{Report, json, raised, report, run};

#[pyclass(frozen, module = "marquet._native")]
pub struct Scan(marquet::Scan);

#[pymethods]
impl Scan {
    #[new]
    fn new(
        py: Python<'_>,
        inputs: Vec<String>,
        keywords: Keywords,
        show: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        run(py, Job::new(inputs, keywords.of(&READING)?), show, Job::scan).map(Self)
    }

    /// The part of a scan that `splits` gave. Only the keywords that no split carries are taken.
    #[staticmethod]
    fn of_split(py: Python<'_>, split: &str, keywords: Keywords) -> PyResult<Self> {
        let split = serde_json::from_str(split).map_err(|error| raised(Error::internal(error)))?;
        run(py, Job::for_split(split, keywords.of(&READING)?), None, Job::scan).map(Self)
    }

    /// Each as JSON, with its bounds.
    fn splits(&self, py: Python<'_>) -> PyResult<Vec<(String, Option<[f64; 4]>)>> {
        let splits = py.detach(|| self.0.splits()).map_err(raised)?;
        splits.iter().map(|split| Ok((json(split)?, split.bounds().map(Into::into)))).collect()
    }

    fn geometries(&self) -> PyResult<String> {
        json(&self.0.geometries().map_err(raised)?)
    }

    fn notes(&self) -> PyResult<String> {
        json(&self.0.notes())
    }

    fn extent(&self) -> Option<[f64; 4]> {
        self.0.extent().map(Into::into)
    }

    fn rows(&self) -> Option<u64> {
        self.0.rows()
    }

    fn explain(&self) -> PyResult<Report> {
        report(&self.0.explain())
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        export_schema(py, &self.0.schema())
    }

    fn stream(&self, batch_size: Option<usize>, show: Option<Py<PyAny>>) -> PyResult<Stream> {
        let reader = self.0.read().map_err(raised)?;
        let watch = Watch::new(reader.canceller(), reader.progress(), show);
        let sizer = batch_size.map(|rows| BatchCoalescer::new(reader.schema(), rows));
        let batches = Batches { reader, sizer };
        Ok(Stream(Mutex::new(Some(Pulled { batches, watch, owner: thread::current().id() }))))
    }
}

struct Batches {
    reader: Reader,
    sizer: Option<BatchCoalescer>,
}

impl Batches {
    fn next(&mut self) -> Result<Option<RecordBatch>, ArrowError> {
        let Some(sizer) = &mut self.sizer else { return self.reader.next().transpose() };
        while !sizer.has_completed_batch() {
            match self.reader.next().transpose()? {
                Some(batch) => sizer.push_batch(batch)?,
                None => return sizer.finish_buffered_batch().map(|()| sizer.next_completed_batch()),
            }
        }
        Ok(sizer.next_completed_batch())
    }
}

struct Pulled {
    batches: Batches,
    watch: Watch,
    /// Another thread must not wait for the GIL, since the owner may hold it while it waits for that thread.
    owner: ThreadId,
}

impl Iterator for Pulled {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if thread::current().id() != self.owner {
            return self.batches.next().transpose();
        }
        let pulled = self.watch.run(|| self.batches.next()).unwrap_or_else(|_| {
            // SAFETY: it may be called from any thread. The C stream carries only text, so the interrupt is raised anew.
            unsafe { pyo3::ffi::PyErr_SetInterrupt() };
            Err(Error::new(ErrorKind::Cancelled, "interrupted").into())
        });
        pulled.transpose()
    }
}

impl RecordBatchReader for Pulled {
    fn schema(&self) -> SchemaRef {
        self.batches.reader.schema()
    }
}

/// One pass over a scan. Pulled from Python, it raises marquet's own errors.
#[pyclass(frozen, module = "marquet._native")]
pub struct Stream(Mutex<Option<Pulled>>);

#[pymethods]
impl Stream {
    /// The rest of the pass.
    fn rest<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyCapsule>>> {
        self.0.lock().take().map(|pulled| export_stream(py, pulled)).transpose()
    }

    /// A stream of the next batch alone.
    fn next<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyCapsule>>> {
        let pull = || {
            self.0.lock().as_mut().map_or(Ok(Ok(None)), |pulled| pulled.watch.run(|| pulled.batches.next()))
        };
        let batch = py.detach(pull)?.map_err(|error| raised(error.into()))?;
        batch
            .map(|batch| export_stream(py, RecordBatchIterator::new([Ok(batch.clone())], batch.schema())))
            .transpose()
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(self.0.lock().take()));
    }
}

type Texts = Box<dyn Iterator<Item = marquet::Result<String>> + Send>;

#[pyclass(frozen, module = "marquet._native")]
pub struct Items(Mutex<(Texts, Watch)>);

#[pymethods]
impl Items {
    #[new]
    fn new(py: Python<'_>, inputs: Vec<String>, keywords: Keywords) -> PyResult<Self> {
        run(py, Job::new(inputs, keywords.of(&READING)?), None, |job| {
            let watch = Watch::new(job.canceller(), job.progress(), None);
            Ok(Self(Mutex::new((Box::new(job.stac_items()?), watch))))
        })
    }

    /// Some items, one a line.
    fn next(&self, py: Python<'_>) -> PyResult<Option<String>> {
        let pull = || {
            let (texts, watch) = &mut *self.0.lock();
            watch.run(|| texts.next())
        };
        py.detach(pull)?.transpose().map_err(raised)
    }
}
