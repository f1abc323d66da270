//! The engine through its public API.

mod pipeline;
mod text_property;

use std::path::Path;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_select::concat::concat_batches;
use marquet::Job;

fn path(directory: &impl AsRef<Path>, name: &str) -> String {
    directory.as_ref().join(name).display().to_string()
}

fn table(job: Job) -> RecordBatch {
    let reader = job.read().unwrap();
    let schema = reader.schema();
    concat_batches(&schema, &reader.collect::<Result<Vec<_>, _>>().unwrap()).unwrap()
}
