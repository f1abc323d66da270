use arrow_schema::SchemaRef;
use marquet_flow::{Error, Result};
use marquet_store::{FileRef, Location};
use serde::{Deserialize, Serialize};

use crate::job::Planned;
use crate::{Format, Options, ReadOptions, SelectOptions};

/// A part of a job that another process can run with [`crate::Job::for_split`]: row groups of one version of one
/// file, or a whole text file.
///
/// It is self-contained but for credentials, and is meant for the same version of marquet. A limit or a sort
/// applies to each split alone. Text keeps the types that planning guessed, so a later misfit is an error.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Split {
    pub(crate) file: FileRef,
    /// Below its root, for its keys.
    pub(crate) path: String,
    /// `None` for a zip archive.
    pub(crate) format: Option<Format>,
    pub(crate) row_groups: Option<Vec<usize>>,
    /// That of all the job's inputs together, so that every split yields the same columns.
    pub(crate) schema: SchemaRef,
    /// That of all files in this one's CRS, so that every split chooses the same datum operation.
    pub(crate) extent: Option<marquet_geo::Bbox>,
    pub(crate) read: ReadOptions,
    pub(crate) select: SelectOptions,
}

impl Split {
    pub(crate) fn new(split: &marquet_table::Split, planned: &Planned, options: &Options) -> Result<Self> {
        let (inputs, frames) = (&planned.inputs, planned.query.frames.as_ref());
        let (format, input) = &inputs.files.inputs[split.file];
        let file = input.outer_file();
        if file.size.is_none() || file.location == Location::Standard {
            return Err(Error::usage("a pipe cannot be read by another process").in_file(input.name()));
        }
        Ok(Self {
            file: FileRef { location: file.location.absolute()?, ..file.clone() },
            path: inputs.files.paths[split.file].clone(),
            format: Some(*format).filter(|_| file == input.file()),
            row_groups: split.row_groups.clone(),
            extent: frames
                .and_then(|frames| frames.all[frames.frame_of[split.file]].1)
                .filter(|extent| extent.is_finite()),
            schema: inputs.schema.clone(),
            read: ReadOptions { rejects: None, ..inputs.read_options(&options.read) },
            select: options.select.clone(),
        })
    }
}
