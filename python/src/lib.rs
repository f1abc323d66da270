//! The engine for the `marquet` Python package. Reports cross as JSON, and rows as Arrow C streams.

mod capsule;
mod cluster;
mod options;
mod scan;
mod watch;
mod writer;

use std::fmt::Display;

use marquet::{CheckOptions, Error, Job};
use pyo3::prelude::*;
use serde::Serialize;

use crate::options::Keywords;
use crate::watch::Watch;

/// As JSON, and as the command prints it.
type Report = (String, String);

fn json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| raised(Error::internal(error)))
}

fn report(value: &(impl Serialize + Display)) -> PyResult<Report> {
    Ok((json(value)?, value.to_string()))
}

fn raised(error: Error) -> PyErr {
    let make = |py: Python<'_>| {
        let made =
            py.import("marquet.errors")?.call_method1("_from_engine", (error.to_string(), json(&error)?))?;
        Ok(PyErr::from_value(made))
    };
    Python::attach(make).unwrap_or_else(|failure| failure)
}

fn run<T: Send>(
    py: Python<'_>,
    job: marquet::Result<Job>,
    show: Option<Py<PyAny>>,
    work: impl FnOnce(Job) -> marquet::Result<T> + Send,
) -> PyResult<T> {
    let job = job.map_err(raised)?;
    let mut watch = Watch::new(job.canceller(), job.progress(), show);
    py.detach(|| watch.run(|| work(job)))?.map_err(raised)
}

#[pyfunction]
fn convert(
    py: Python<'_>,
    inputs: Vec<String>,
    output: &str,
    keywords: Keywords,
    show: Option<Py<PyAny>>,
    cluster: Option<Py<PyAny>>,
) -> PyResult<Report> {
    let on_cluster = |job| {
        cluster
            .into_iter()
            .fold(job, |job: Job, answer| job.on(std::sync::Arc::new(cluster::Scheduler(answer))))
    };
    report(&run(py, Job::new(inputs, keywords.options()?).map(on_cluster), show, |job| job.convert(output))?)
}

#[pyfunction]
fn explain(py: Python<'_>, inputs: Vec<String>, output: &str, keywords: Keywords) -> PyResult<Report> {
    report(&run(py, Job::new(inputs, keywords.options()?), None, |job| job.explain(Some(output)))?)
}

#[pyfunction]
fn inspect(py: Python<'_>, inputs: Vec<String>, head: u64, keywords: Keywords) -> PyResult<Report> {
    report(&run(py, Job::new(inputs, keywords.of(&["Read", "Run"])?), None, |job| job.inspect(head))?)
}

#[pyfunction]
fn check(
    py: Python<'_>,
    inputs: Vec<String>,
    strict: bool,
    deep: bool,
    keywords: Keywords,
    show: Option<Py<PyAny>>,
) -> PyResult<Report> {
    let mut how = CheckOptions::default();
    (how.strict, how.deep) = (strict, deep);
    report(&run(py, Job::new(inputs, keywords.of(&["Gates", "Run"])?), show, |job| job.check(&how))?)
}

/// The download record of a dataset, and the memory limit.
#[pyfunction]
fn downloaded(py: Python<'_>, output: &str, keywords: Keywords) -> PyResult<(String, u64)> {
    let job = Job::new([output], keywords.options()?);
    let (record, memory) = run(py, job, None, |job| Ok((job.downloaded(output)?, job.memory())))?;
    Ok((json(&record)?, memory.0))
}

#[pyfunction]
fn is_same_crs(ours: &str, theirs: &str) -> PyResult<bool> {
    let parse = |text: &str| text.parse::<marquet::Crs>().map_err(|cause| raised(Error::crs(cause)));
    Ok(parse(ours)?.same_as(&parse(theirs)?))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        check,
        cluster::work,
        convert, downloaded, explain, inspect, is_same_crs,
        scan::{Items, Scan, Stream},
        writer::{Tables, Writer},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
