//! Keeps a dataset's download records true.

use arrow_schema::{Schema, SchemaRef};
use marquet_flow::{Error, ErrorKind, Result, catch_panic};
use marquet_table::{DOWNLOAD_KEY, Download, with_key};

use super::existing::Existing;
use crate::Job;
use crate::inputs::Inputs;

impl Job {
    /// What has been downloaded into the dataset at `output`. A write that was cut short is settled first.
    pub fn downloaded(&self, output: &str) -> Result<Option<Download>> {
        let target = self.target(output)?;
        let read = || {
            let folder = self.hold(&target, DOWNLOAD_KEY)?;
            let files = Existing::list(self, &target)?.files;
            let record =
                files.map(|files| recorded(&Inputs::of_parquet(files, &self.context)?)).transpose()?;
            folder.release().map(|()| record.flatten())
        };
        catch_panic(read).map_err(|error| error.in_file(&target.location))
    }
}

fn recorded(inputs: &Inputs) -> Result<Option<Download>> {
    for (file, schema) in inputs.source.schemas().iter().enumerate() {
        if !schema.metadata().contains_key(DOWNLOAD_KEY) && inputs.source.rows(file) != Some(0) {
            let cause = "it has no download record, so a download could double its rows";
            let error = Error::new(ErrorKind::Exists, cause).with_hint("Download into another folder");
            return Err(error.in_file(inputs.files.inputs[file].1.name()));
        }
    }
    Download::of(&inputs.schema)
}

/// `schema` with the record of the `new` rows alone, so that a file that is deleted is fetched again.
pub fn appended(schema: &Schema, old: &Schema, new: &Schema) -> Result<SchemaRef> {
    if let Some((old, new)) = Download::of(old)?.zip(Download::of(new)?) {
        old.check_addition(&new)?;
    }
    Ok(with_key(schema.clone(), DOWNLOAD_KEY, new.metadata().get(DOWNLOAD_KEY).cloned()).into())
}
