//! Turns rows into a dataset's staged files, on the driver or on a worker.

use std::sync::Arc;

use arrow_schema::{Fields, Schema, SchemaRef};
use marquet_dataset::{DatasetSink, MakeSink, Names, with_dataset_key};
use marquet_flow::Result;
use marquet_store::{Location, StagedFile, Stager};
use marquet_table::{Morsel, with_fields};
use serde::{Deserialize, Serialize};

use super::collections::{is_by_collection, write_narrow};
use crate::job::Planned;
use crate::rows::Rows;
use crate::{Format, Job};

#[derive(Clone, Serialize, Deserialize)]
pub struct Filing {
    pub(super) location: Location,
    pub(super) format: Format,
    pub(super) is_directory: bool,
    pub(super) names: Names,
    /// With the keys.
    pub(super) schema: SchemaRef,
    pub(super) keys: Fields,
    /// An old file, whose permissions the new ones get.
    pub(super) like: Option<Location>,
    /// With no rows, one file keeps the schema.
    pub(super) keeps_schema: bool,
}

impl Filing {
    /// For one of several writers, whose files sort in the order of their numbers.
    pub fn for_task(&self, task: usize) -> Self {
        Self { names: self.names.for_task(task), keeps_schema: false, ..self.clone() }
    }

    /// Each collection gets the types that its own rows need, so one writer must see them all.
    pub fn is_by_collection(&self) -> bool {
        self.format == Format::Parquet && is_by_collection(&self.schema, &self.keys)
    }

    /// Stages `rows`, which come partition by partition.
    pub fn write(
        &self,
        job: &Job,
        rows: &mut Rows,
        planned: &Planned,
        stager: Stager,
    ) -> Result<Vec<(String, StagedFile)>> {
        let (stager, names, context) =
            (self.like.iter().fold(stager, Stager::like), self.names.clone(), &job.context);
        let marked =
            |schema: &Schema| Arc::new(with_dataset_key(schema, self.is_directory.then_some(&self.keys)));
        let (format, options) = (self.format, job.sink_options(planned));
        let make = |schema: SchemaRef| -> MakeSink {
            let options = options.clone();
            Arc::new(move |output, context| format.sink(output, &schema, &options, context))
        };
        let Some(first) = rows.next()? else {
            let empty =
                || DatasetSink::new(stager, make(marked(&self.schema)), names, None, context).finish_empty();
            return if self.keeps_schema { empty() } else { Ok(Vec::new()) };
        };
        let stored =
            self.schema.fields().iter().filter(|field| self.keys.find(field.name()).is_none()).cloned();
        let stored = planned.query.judged(&marked(&with_fields(&self.schema, stored.collect::<Fields>())))?;
        let file_bytes = job.options.write.file_size_mb.map(|size| size * 1e6);
        let mut sink = DatasetSink::new(stager, make(stored.clone()), names, file_bytes, context);
        let morsels = std::iter::once(Ok(first)).chain(std::iter::from_fn(|| rows.next().transpose()));
        let mut morsels = morsels
            .map(|morsel| fitted(morsel?, job, &stored).map_err(|error| error.in_file(&self.location)));
        match self.is_by_collection() {
            true => write_narrow(morsels, &stored, &mut sink, &make, context)?,
            false => morsels.try_for_each(|morsel| sink.write(morsel?))?,
        }
        sink.finish()
    }
}

/// In the types of the dataset that is there, if any.
pub(super) fn fitted(mut morsel: Morsel, job: &Job, schema: &SchemaRef) -> Result<Morsel> {
    if let Some(settled) = &job.options.read.settled {
        morsel.batch = settled.fit(&morsel.batch, schema)?;
    }
    Ok(morsel)
}
