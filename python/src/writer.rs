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
}

fn closed() -> PyErr {
    raised(Error::usage("the writer is closed"))
}

#[pymethods]
impl Writer {
    #[new]
    fn new(
        py: Python<'_>,
        output: &str,
        keywords: Keywords,
        copies: bool,
        show: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let options = keywords.options()?;
        let writer = py.detach(|| marquet::Writer::new(output, options)).map_err(raised)?;
        let (cancel, watch) = (writer.canceller(), Watch::new(writer.canceller(), writer.progress(), show));
        Ok(Self { open: Mutex::new(Some((if copies { writer.copying() } else { writer }, watch))), cancel })
    }

    fn write(&self, py: Python<'_>, table: &Bound<'_, PyAny>) -> PyResult<bool> {
        let table = import_stream(table)?;
        let write = || self.open.lock().as_mut().map(|(writer, watch)| watch.run(|| writer.write(table)));
        py.detach(write).ok_or_else(closed)??.map_err(raised)
    }

    fn finish(&self, py: Python<'_>) -> PyResult<Report> {
        let finish = || self.open.lock().take().map(|(writer, mut watch)| watch.run(|| writer.finish()));
        report(&py.detach(finish).ok_or_else(closed)??.map_err(raised)?)
    }

    /// May be called while another thread writes or finishes. It returns once the job has cleaned up.
    fn abort(&self, py: Python<'_>) {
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
