//! Runs a job into staged files, and commits them.

use marquet_flow::{Error, ErrorKind, Result, catch_panic};
use marquet_store::{Location, StagedFile};
use marquet_table::SortValue;
use serde::{Deserialize, Serialize};

use crate::job::Planned;
use crate::rows::Rows;
use crate::{Format, Job, Summary, WriteOptions};

/// One pass may find that quotes are data, and the next that types widen.
const MOST_PASSES: usize = 3;

/// Finished output that no reader sees yet. It can be sent to another process, and must be given to
/// [`Job::commit`] or [`Job::discard`].
#[derive(Debug, Clone, Serialize, Deserialize)]
#[must_use]
pub struct Staged {
    /// Rejects come first, so that output is never published without them.
    files: Vec<StagedFile>,
}

impl Job {
    /// Writes the result to `output`: a file, `-` for standard output, or a URL. It appears whole or not at all.
    pub fn convert(&self, output: &str) -> Result<Summary> {
        let (staged, summary) = self.stage(output)?;
        self.commit(staged)?;
        Ok(self.with_final_costs(summary))
    }

    /// Does all of [`Job::convert`] but its last step.
    pub fn stage(&self, output: &str) -> Result<(Staged, Summary)> {
        let (target, format) = self.target(output)?;
        catch_panic(|| {
            let mut planned = self.open(std::slice::from_ref(&target), true)?;
            for pass in 1.. {
                let mut rows = self.start(&planned)?;
                match self.drain(&mut rows, &planned, format, &target) {
                    Err(error)
                        if error.kind() == ErrorKind::Misfit
                            && planned.inputs.source.is_guessed()
                            && pass < MOST_PASSES =>
                    {
                        rows.finish_as_scan()?;
                        self.context.progress.restart();
                        planned = self.plan(planned.inputs.revised(&self.options, &self.context)?)?;
                    }
                    staged => return staged,
                }
            }
            unreachable!("the last pass returns")
        })
    }

    pub(crate) fn target(&self, output: &str) -> Result<(Location, Format)> {
        let target: Location = output.parse()?;
        if target.ends_in_slash() {
            return Err(Error::usage("the output must be a file").in_file(&target));
        }
        let format =
            Format::of_output(&target, &self.options.write).map_err(|error| error.in_file(&target))?;
        self.output_storage.check_target(&target, self.options.write.overwrite)?;
        Ok((target, format))
    }

    fn drain(
        &self,
        rows: &mut Rows,
        planned: &Planned,
        format: Format,
        target: &Location,
    ) -> Result<(Staged, Summary)> {
        let keys = planned.query.sorting.iter().flat_map(|sorting| &sorting.keys);
        let sorted_by = keys.map_while(|key| {
            if let SortValue::Expr(value) = &key.value {
                Some((value.as_column()?.to_owned(), key.options))
            } else {
                None
            }
        });
        let options = WriteOptions { sorted_by: sorted_by.collect(), ..self.options.write.clone() };
        let mut sink =
            format.create(target, &planned.query.schema, &options, &self.output_storage, &self.context)?;
        while let Some(morsel) = rows.next()? {
            sink.write(morsel)?;
        }
        self.judge_count(target)?;
        let output = Staged { files: sink.finish()? };
        let mut files = match rows.rejects.take().map_or(Ok(Vec::new()), |rejects| rejects.finish()) {
            Ok(rejects) => rejects,
            Err(error) => return self.discard(output).and(Err(error)),
        };
        let bytes_written = output.files.iter().map(|file| file.size).sum();
        files.extend(output.files);
        Ok((Staged { files }, Summary { bytes_written, ..self.summary(planned) }))
    }

    fn judge_count(&self, target: &Location) -> Result<()> {
        self.options.gates.judge_rows(self.context.progress.rows_written.get())?;
        if self.context.progress.rows_written.get() > 0 || !self.is_whole() {
            return Ok(());
        }
        self.context.progress.warn("no_rows", "the result has no rows");
        match self.output_storage.check_target(target, self.options.gates.allow_empty) {
            Err(error) if error.kind() == ErrorKind::Exists => {
                let cause = "the result has no rows, so it does not replace the existing output";
                Err(Error::new(ErrorKind::Empty, cause)
                    .in_file(target)
                    .with_hint("Give --allow-empty to replace it anyway"))
            }
            checked => checked,
        }
    }

    /// Publishes staged output, with this job's write mode and credentials. On failure the rest is discarded.
    pub fn commit(&self, staged: Staged) -> Result<()> {
        if let Err(cancelled) = self.context.cancel.check() {
            return self.discard(staged).and(Err(cancelled));
        }
        let mut files = staged.files.into_iter();
        let published =
            files.try_for_each(|file| self.output_storage.publish(file, self.options.write.overwrite));
        published.and(self.discard(Staged { files: files.collect() }))
    }

    /// Removes staged output.
    pub fn discard(&self, staged: Staged) -> Result<()> {
        staged.files.into_iter().map(|file| self.output_storage.discard(file)).fold(Ok(()), Result::and)
    }
}

impl From<Vec<StagedFile>> for Staged {
    fn from(files: Vec<StagedFile>) -> Self {
        Self { files }
    }
}
