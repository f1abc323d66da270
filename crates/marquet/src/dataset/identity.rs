//! The digests by which a journal knows a rerun of its job. They keep secrets out of it too.

use marquet_dataset::directories_of;
use marquet_flow::Result;
use marquet_store::StagedFile;
use serde_json::{Value, json};
use twox_hash::XxHash3_128;

use crate::Job;
use crate::listing::Files;
use crate::target::Target;

fn digest(value: &Value) -> String {
    format!("{:032x}", XxHash3_128::oneshot(value.to_string().as_bytes()))
}

/// Of the arguments that decide the rows and where they go. A signed URL is the same under a new signature.
pub fn of_request(job: &Job, target: &Target) -> Result<String> {
    let inputs =
        job.locations().iter().map(|input| Ok(input.absolute()?.to_string())).collect::<Result<Vec<_>>>()?;
    let (options, mode) = (&job.options, format!("{:?}", target.mode));
    let name = (!target.is_directory).then(|| target.location.name());
    Ok(digest(&json!([
        inputs,
        name,
        mode,
        options.read,
        options.select,
        options.write.partition_by,
        options.write.upsert
    ])))
}

/// Of the inputs that the job itself does not change, if they all have versions.
pub fn of_inputs(files: &Files) -> Option<String> {
    let outside =
        files.inputs.iter().zip(&files.paths).zip(&files.in_output).filter(|(_, inside)| inside.is_none());
    let versions = outside.map(|(((_, input), path), _)| {
        Some(json!([path, input.file().size?, input.file().version.as_ref()?]))
    });
    versions.collect::<Option<Value>>().as_ref().map(digest)
}

pub fn of_output(files: &[(String, StagedFile)]) -> String {
    let mut digests: Vec<_> = files.iter().map(|(path, file)| (directories_of(path), file.digest)).collect();
    digests.sort_unstable();
    digest(&json!(digests))
}
