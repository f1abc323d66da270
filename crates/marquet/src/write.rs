//! Runs a job into staged files, and commits them.

use marquet_flow::{Error, ErrorKind, Result, catch_panic};
use marquet_store::StagedFile;
use serde::{Deserialize, Serialize};

use crate::cluster::Driver;
use crate::dataset::Change;
use crate::job::Planned;
use crate::rows::Rows;
use crate::target::Target;
use crate::{Format, Job, Summary, WriteOptions};

/// One pass may find that quotes are data or that an unnamed column has some, and each next one that types widen.
pub(crate) const MOST_PASSES: usize = 5;

type WriteFile = fn(&Job, &mut Rows, &Planned, &Target) -> Result<(Staged, Summary)>;

/// Finished output that no reader sees yet. It must be given to [`Job::commit`] or [`Job::discard`]. A single file
/// can be sent to another process for that; a dataset stays locked by the job that staged it, which must commit it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[must_use]
pub struct Staged {
    /// Rejects come first, so that output is never published without them.
    pub(crate) files: Vec<StagedFile>,
    pub(crate) change: Option<Change>,
}

impl Job {
    /// Writes the result to `output`: a file, a dataset's directory, `-` for standard output, or a URL. It appears
    /// whole or not at all.
    pub fn convert(&self, output: &str) -> Result<Summary> {
        let (staged, summary) = self.stage(output)?;
        self.commit(staged)?;
        Ok(self.with_final_costs(summary))
    }

    /// Does all of [`Job::convert`] but its last step.
    pub fn stage(&self, output: &str) -> Result<(Staged, Summary)> {
        let target = self.target(output)?;
        catch_panic(|| {
            if target.is_dataset() {
                return self.stage_dataset(&target);
            }
            match target.format {
                Format::PmTiles => self.for_tiles()?.stage_one_file(&target, Self::draw),
                _ => self.stage_one_file(&target, Self::stage_file),
            }
        })
    }

    fn stage_one_file(&self, target: &Target, write: WriteFile) -> Result<(Staged, Summary)> {
        let Some(cluster) = self.cluster.clone() else {
            let ended = self.in_passes(self.open(Some(target), true)?, |rows, planned| {
                write(self, rows, planned, target)
            });
            return ended.map(|ended| self.outcome_of(ended));
        };
        if target.location.is_stream() {
            return Err(Error::usage("on a cluster, the output must be where the workers can reach it"));
        }
        let (files, mut folder) = (self.find_inputs(Some(target))?, self.hold(target, "")?);
        let driver = Driver::new(self, cluster, &files, &mut folder)?;
        let planned = driver.plan(files, target)?;
        let (staged, summary) = write(self, &mut driver.spread(&planned, None)?.rows, &planned, target)?;
        folder.release().inspect_err(|_| drop(self.discard(staged.clone()))).map(|()| (staged, summary))
    }

    /// Runs `pass` on the rows, and again under better types if a guess turns out to be wrong.
    pub(crate) fn in_passes<T>(
        &self,
        mut planned: Planned,
        mut pass: impl FnMut(&mut Rows, &Planned) -> Result<T>,
    ) -> Result<(Planned, T)> {
        for passes in 1.. {
            let mut rows = self.start(&planned)?;
            match pass(&mut rows, &planned) {
                Err(error)
                    if error.kind() == ErrorKind::Misfit
                        && planned.inputs.source.is_guessed()
                        && passes < MOST_PASSES =>
                {
                    rows.finish_as_scan()?;
                    self.context.progress.restart();
                    planned = self.plan(planned.inputs.revised(&self.options, &self.context)?)?;
                }
                outcome => return outcome.map(|outcome| (planned, outcome)),
            }
        }
        unreachable!("the last pass returns")
    }

    /// Thousands of footers take a while to free, which the commit need not wait for.
    pub(crate) fn outcome_of<T>(&self, (planned, outcome): (Planned, T)) -> T {
        self.context.spawn(move || {
            drop(planned);
            Ok(())
        });
        outcome
    }

    pub(crate) fn target(&self, output: &str) -> Result<Target> {
        let target = Target::new(output, &self.options.write)?;
        self.options.tiles.check(&target)?;
        if !target.is_dataset() {
            self.output_storage.check_target(&target.location, self.options.write.overwrite)?;
        }
        Ok(target)
    }

    pub(crate) fn sink_options(&self, planned: &Planned) -> WriteOptions {
        let (query, is_key) = (&planned.query, |name: &str| planned.query.keys.find(name).is_some());
        let columns = query.order.iter().map_while(|key| Some((key.column.clone()?, key.options)));
        WriteOptions {
            sorted_by: columns.filter(|(name, _)| !is_key(name)).collect(),
            ..self.options.write.clone()
        }
    }

    fn stage_file(&self, rows: &mut Rows, planned: &Planned, target: &Target) -> Result<(Staged, Summary)> {
        let output = self.output_storage.create(&target.location)?;
        let sorted = (!planned.query.sorts.is_empty()).then(|| rows.next()).transpose()?.flatten();
        let schema = planned.query.judged(&planned.query.schema)?;
        let mut sink = target.format.sink(output, &schema, &self.sink_options(planned), &self.context)?;
        sorted.into_iter().try_for_each(|first| sink.write(first))?;
        while let Some(morsel) = rows.next()? {
            sink.write(morsel)?;
        }
        self.judge_count(target, || self.exists(target))?;
        self.with_rejects(sink.finish()?, rows, planned)
    }

    pub(crate) fn exists(&self, file: &Target) -> Result<bool> {
        match self.output_storage.check_target(&file.location, false) {
            Err(error) if error.kind() == ErrorKind::Exists => Ok(true),
            checked => checked.map(|()| false),
        }
    }

    pub(crate) fn with_rejects(
        &self,
        output: Vec<StagedFile>,
        rows: &mut Rows,
        planned: &Planned,
    ) -> Result<(Staged, Summary)> {
        let (bytes_written, files_written) = (output.iter().map(|file| file.size).sum(), output.len() as u64);
        let files = match rows.finish_rejects() {
            Ok(rejects) => [rejects, output].concat(),
            Err(error) => return self.discard(output.into()).and(Err(error)),
        };
        Ok((files.into(), Summary { bytes_written, files_written, ..self.summary(planned) }))
    }

    /// `replaces` says whether existing data would be lost to the result.
    pub(crate) fn judge_count(&self, target: &Target, replaces: impl FnOnce() -> Result<bool>) -> Result<()> {
        self.options.gates.judge_rows(self.context.progress.rows_written.get())?;
        if self.context.progress.rows_written.get() > 0 || !self.is_whole() {
            return Ok(());
        }
        self.context.progress.warn("no_rows", "the result has no rows");
        if self.options.gates.allow_empty || !replaces()? {
            return Ok(());
        }
        let cause = "the result has no rows, so it does not replace the existing output";
        Err(Error::new(ErrorKind::Empty, cause)
            .in_file(&target.location)
            .with_hint("Give --allow-empty to replace it anyway"))
    }

    /// Publishes staged output, with this job's write mode and credentials. On failure the rest is discarded.
    pub fn commit(&self, staged: Staged) -> Result<()> {
        if let Err(cancelled) = self.context.cancel.check() {
            return self.discard(staged).and(Err(cancelled));
        }
        let (folder, mut files) =
            (self.folder.lock().map_err(Error::internal)?.take(), staged.files.into_iter());
        let published =
            files.try_for_each(|file| self.output_storage.publish(file, self.options.write.overwrite));
        published.and(self.discard(Vec::from_iter(files).into()))?;
        match (folder, staged.change) {
            (Some(folder), Some(Change { job, adds, removes })) => folder.switch(job, adds, removes),
            (Some(folder), None) => folder.release(),
            (None, Some(_)) => Err(Error::usage("a dataset is committed by the job that staged it")),
            (None, None) => Ok(()),
        }
    }

    /// Removes staged output.
    pub fn discard(&self, staged: Staged) -> Result<()> {
        self.folder.lock().map_err(Error::internal)?.take();
        staged.files.into_iter().map(|file| self.output_storage.discard(file)).fold(Ok(()), Result::and)
    }
}

impl From<Vec<StagedFile>> for Staged {
    fn from(files: Vec<StagedFile>) -> Self {
        Self { files, change: None }
    }
}
