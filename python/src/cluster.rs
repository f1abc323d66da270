//! Carries the engine's requests to a Dask client, and its tasks to the engine on a worker.

use marquet::{ByteSize, Cluster, Error, Worker};
use pyo3::prelude::*;

/// A function from a request to its answer.
pub struct Scheduler(pub Py<PyAny>);

impl Cluster for Scheduler {
    fn call(&self, request: &str) -> marquet::Result<String> {
        Python::attach(|py| self.0.call1(py, (request,))?.extract(py)).map_err(Error::internal)
    }
}

#[pyfunction]
pub fn work(py: Python<'_>, task: &str, threads: usize, memory: Option<u64>) -> String {
    py.detach(|| marquet::work(task, Worker { threads, memory: memory.map(ByteSize) }))
}
