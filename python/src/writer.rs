use marquet::{Cancel, Error};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::capsule::import_stream;
use crate::options::Keywords;
use crate::watch::Watch;
use crate::{Report, raised, report};

#[pyclass(frozen, module = "marquet._native")]
pub struct Writer {
    open: Mutex<Option<(marquet::Writer, Watch)>>,
    cancel: Cancel,
    process: u32,
}

fn closed() -> PyErr {
    raised(Error::usage("the writer is closed"))
}

/// Where the tables come from.
#[derive(Clone, Copy, PartialEq, Eq)]
#[pyclass(from_py_object, module = "marquet._native")]
pub enum Tables {
    /// They do not change while the job runs.
    Fixed,
    Changing,
    Downloaded,
}

impl Writer {
    /// A forked copy has none of the job's threads, and its rows would never be published.
    fn check_process(&self) -> PyResult<()> {
        let foreign = || raised(Error::usage("a writer works only in the process that made it"));
        (self.process == std::process::id()).then_some(()).ok_or_else(foreign)
    }
}

#[pymethods]
impl Writer {
    #[new]
    fn new(
        py: Python<'_>,
        output: &str,
        keywords: Keywords,
        tables: Tables,
        show: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let options = keywords.options()?;
        let writer = py.detach(|| marquet::Writer::new(output, options)).map_err(raised)?;
        let (cancel, watch) = (writer.canceller(), Watch::new(writer.canceller(), writer.progress(), show));
        let writer = match tables {
            Tables::Fixed => writer,
            Tables::Changing => writer.copying(),
            Tables::Downloaded => writer.downloading(),
        };
        Ok(Self { open: Mutex::new(Some((writer, watch))), cancel, process: std::process::id() })
    }

    fn write(&self, py: Python<'_>, table: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.check_process()?;
        let table = import_stream(table)?;
        let write = || self.open.lock().as_mut().map(|(writer, watch)| watch.run(|| writer.write(table)));
        py.detach(write).ok_or_else(closed)??.map_err(raised)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Report> {
        self.check_process()?;
        let finish = || self.open.lock().take().map(|(writer, mut watch)| watch.run(|| writer.finish()));
        report(&py.detach(finish).ok_or_else(closed)??.map_err(raised)?)
    }

    /// May be called while another thread writes or finishes. It returns once the job has cleaned up.
    fn abort(&self, py: Python<'_>) {
        if self.process != std::process::id() {
            return std::mem::forget(self.open.try_lock().map(|mut open| open.take()));
        }
        self.cancel.cancel();
        py.detach(|| drop(self.open.lock().take()));
    }
}

impl Drop for Writer {
    /// The job's threads may need the GIL to release the caller's buffers.
    fn drop(&mut self) {
        Python::attach(|py| self.abort(py));
    }
}
