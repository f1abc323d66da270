//! Writes a dataset: holds its folder, judges what is there, stages the new files, and works out which old ones go.

mod collections;
mod download;
mod existing;
mod filing;
mod guards;
mod identity;
mod upsert;

use std::collections::{BTreeMap, HashMap, HashSet};

use arrow_schema::{Fields, SchemaRef};
use marquet_dataset::{Names, directories_of};
use marquet_flow::{Error, ErrorKind, Result, counted};
use marquet_store::{Folder, JobId, StagedFile};
use serde::{Deserialize, Serialize};

use self::existing::Existing;
pub use self::filing::Filing;
use crate::cluster::{Driver, Spread};
use crate::job::Planned;
use crate::listing::Files;
use crate::query::Routing;
use crate::rows::Rows;
use crate::target::{Mode, Target};
use crate::{Job, Staged, Summary};

const DEFAULT_LEASE_SECONDS: f64 = 15.0;

/// What a commit does to a dataset.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub job: JobId,
    pub adds: Vec<(String, StagedFile)>,
    /// With their versions.
    pub removes: BTreeMap<String, String>,
}

/// A write to a dataset, once what is there is known.
struct Write<'a> {
    /// With the dataset's types among its options.
    job: Job,
    target: &'a Target,
    existing: Existing,
}

/// The columns of the new files, and where they go.
struct Layout {
    /// With the keys.
    schema: SchemaRef,
    keys: Fields,
    /// Some type is wider than in the existing files.
    has_widened: bool,
    /// For each existing file.
    directories: Vec<String>,
}

/// What staging came to.
struct Outcome {
    adds: Vec<(String, StagedFile)>,
    /// Among the existing files.
    removed: Vec<usize>,
    rows_removed: Option<u64>,
    rejects: Vec<StagedFile>,
    summary: Summary,
}

impl Job {
    pub(crate) fn hold(&self, target: &Target, request: &str) -> Result<Folder> {
        let lease = self.options.write.lease_seconds.unwrap_or(DEFAULT_LEASE_SECONDS);
        self.output_storage.hold(&target.root(), request, lease)
    }

    /// What can be said of the output before there are any rows.
    pub(crate) fn check_output(&self, output: &str) -> Result<()> {
        let target = self.target(output)?;
        if !target.is_dataset() || !matches!(target.mode, Mode::Create | Mode::Overwrite) {
            return Ok(());
        }
        guards::check_mode(
            &target,
            &Existing::list(self, &target)?,
            &Files::of_tables(),
            &self.context.quiet(),
        )
        .map_err(|error| error.in_file(&target.location))
    }

    pub(crate) fn stage_dataset(&self, target: &Target) -> Result<(Staged, Summary)> {
        let request = identity::of_request(self, target)?;
        let mut folder = self.hold(target, &request)?;
        let files = self.find_inputs(Some(target))?;
        let (versions, finished) =
            (identity::of_inputs(&files), folder.finished().map(|job| job.content.clone()));
        let mut staged = (
            Staged::default(),
            Summary::new(&self.context.progress, 0, &Default::default(), Default::default()),
        );
        if finished.is_none() || finished != versions {
            let mut write = Write {
                job: self.with(self.options.clone()),
                target,
                existing: Existing::list(self, target)?,
            };
            // A rerun on a pipe is known only by what it stages, and by then its output exists.
            let judged = write.judge(&files);
            let may_be_rerun = finished.is_some() && versions.is_none() && target.mode == Mode::Create;
            judged.clone().or_else(|error| if may_be_rerun { Ok(()) } else { Err(error) })?;
            let outcome = write.stage(files, &mut folder)?;
            let content = versions.unwrap_or_else(|| identity::of_output(&outcome.adds));
            if finished.as_ref() == Some(&content) {
                staged.0 = outcome.rejects.into();
            } else {
                judged.inspect_err(|_| drop(self.discard(outcome.rejects.clone().into())))?;
                staged = write.change(outcome, JobId { request, content });
            }
        }
        if staged.0.change.is_none() && finished.is_some() {
            self.context.progress.note(
                "already_written",
                "an earlier run of this job had committed, so nothing more was written",
            );
        }
        *self.folder.lock().map_err(Error::internal)? = Some(folder);
        Ok((staged.0, Summary { notes: self.context.progress.notes(), ..staged.1 }))
    }

    /// Plans a write to a dataset, and finds the files that it would remove. That may take reading the rows.
    pub(crate) fn plan_dataset(&self, target: &Target) -> Result<(Planned, Vec<String>)> {
        let files = self.find_inputs(Some(target))?;
        let mut write =
            Write { job: self.with(self.options.clone()), target, existing: Existing::list(self, target)? };
        write.judge(&files)?;
        // Rejects are staged and never published, unless they would leave at once.
        write.job.rejects.take_if(|rejects| rejects.is_stream());
        let reads_rows =
            matches!(target.mode, Mode::ReplacePartitions | Mode::Upsert) && write.existing.content.is_some();
        let planned = write.job.open_files(files, Some(target), reads_rows)?;
        let layout = write.layout(&planned)?;
        let (planned, removed) = match target.mode {
            Mode::Overwrite => (planned, (0..write.existing.paths().len()).collect()),
            _ if !reads_rows => (planned, Vec::new()),
            Mode::Upsert => {
                write.job.in_passes(planned, |rows, planned| Ok(write.match_rows(rows, planned)?.touched))?
            }
            _ => write.job.in_passes(planned, |rows, _| {
                let mut partitions = HashSet::new();
                while let Some(morsel) = rows.next()? {
                    partitions.extend(morsel.partition);
                }
                Ok(write
                    .existing
                    .within(&layout.directories, &partitions.iter().map(|partition| &**partition).collect()))
            })?,
        };
        Ok((
            planned,
            removed
                .into_iter()
                .map(|file| target.root().join(&write.existing.paths()[file]).to_string())
                .collect(),
        ))
    }
}

impl Write<'_> {
    /// Checks the folder, and hands its types and keys to the job.
    fn judge(&mut self, inputs: &Files) -> Result<()> {
        let (target, job) = (self.target, &mut self.job);
        job.options.write.routing =
            Some(if target.mode == Mode::Upsert { Routing::KeysAsColumns } else { Routing::Directories });
        guards::check_mode(target, &self.existing, inputs, &job.context)
            .map_err(|error| error.in_file(&target.location))?;
        self.existing.open(job, target)?;
        job.options.read.settled = self.existing.content.as_ref().map(|content| content.settled.clone());
        Ok(())
    }

    fn layout(&self, planned: &Planned) -> Result<Layout> {
        let (query, in_output) = (&planned.query, |error: Error| error.in_file(&self.target.location));
        let mut layout = Layout {
            schema: query.keyed_schema.clone(),
            keys: query.keys.clone(),
            has_widened: false,
            directories: Vec::new(),
        };
        if let Some(content) = &self.existing.content {
            content.check_keys(&query.keys).map_err(in_output)?;
            (layout.schema, layout.has_widened) =
                content.settled.extended(&layout.schema, &self.job.context.progress).map_err(in_output)?;
            content.check_key_types(&layout.schema).map_err(in_output)?;
            if self.target.mode == Mode::Append {
                layout.schema =
                    download::appended(&layout.schema, &content.settled.schema, &query.keyed_schema)
                        .map_err(in_output)?;
            }
        }
        layout.directories = self.existing.directories(&layout.keys).map_err(in_output)?;
        Ok(layout)
    }

    fn stage(&self, files: Files, folder: &mut Folder) -> Result<Outcome> {
        let Some(cluster) = self.job.cluster.clone() else {
            let planned = self.job.open_files(files, Some(self.target), true)?;
            let pass = |rows: &mut Rows, planned: &Planned| self.take_rows(rows, Vec::new(), planned, folder);
            return self.job.in_passes(planned, pass).map(|ended| self.job.outcome_of(ended));
        };
        let driver = Driver::new(&self.job, cluster, &files, folder)?;
        let planned = driver.plan(files, self.target)?;
        let filing = self.filing(&planned, &self.layout(&planned)?, folder)?;
        let Spread { mut rows, adds } =
            driver.spread(&planned, Some(&filing).filter(|_| self.target.mode != Mode::Upsert))?;
        self.take_rows(&mut rows, adds, &planned, folder)
    }

    /// `adds` are what workers have staged in place of any rows.
    fn take_rows(
        &self,
        rows: &mut Rows,
        adds: Vec<(String, StagedFile)>,
        planned: &Planned,
        folder: &mut Folder,
    ) -> Result<Outcome> {
        if self.target.mode == Mode::Upsert {
            return self.upsert(rows, planned, folder);
        }
        let layout = self.layout(planned)?;
        let adds = if adds.is_empty() { self.write_files(rows, planned, &layout, folder)? } else { adds };
        let removed: Vec<_> = match self.target.mode {
            Mode::Overwrite => (0..self.existing.paths().len()).collect(),
            Mode::ReplacePartitions => {
                let replaced = adds.iter().map(|(path, _)| directories_of(path)).collect();
                self.existing.within(&layout.directories, &replaced)
            }
            _ => Vec::new(),
        };
        let counts_rows = self.target.mode == Mode::ReplacePartitions;
        if counts_rows {
            self.check_whole(&removed, rows, planned)?;
        }
        let rows_removed = counts_rows.then(|| removed.iter().map(|file| self.existing.rows[*file]).sum());
        self.judge_count()?;
        Ok(Outcome {
            adds,
            removed,
            rows_removed,
            summary: self.job.summary(planned),
            rejects: rows.finish_rejects()?,
        })
    }

    fn judge_count(&self) -> Result<()> {
        let replaces = self.target.mode == Mode::Overwrite && !self.existing.paths().is_empty();
        self.job.judge_count(self.target, || Ok(replaces))
    }

    /// Where a dataset is its own input, a partition is replaced only by all its rows.
    fn check_whole(&self, removed: &[usize], rows: &Rows, planned: &Planned) -> Result<()> {
        let (paths, inputs) = (self.existing.paths(), &planned.inputs.files.in_output);
        let selected: HashMap<_, _> = inputs
            .iter()
            .zip(&rows.selected)
            .filter_map(|(path, rows)| Some((path.as_ref()?, *rows)))
            .collect();
        if !paths.iter().any(|path| selected.contains_key(path)) {
            return Ok(());
        }
        let is_limited = self.job.context.progress.rows_written.get() < rows.selected.iter().sum();
        let loses = |file: &&usize| {
            is_limited || selected.get(&paths[**file]).copied().unwrap_or(0) < self.existing.rows[**file]
        };
        match removed.iter().find(loses) {
            Some(file) => {
                let cause = format!(
                    "the input lies inside the output, and the selection drops rows of {:?}",
                    directories_of(&paths[*file])
                );
                Err(Error::new(ErrorKind::Exists, cause).in_file(&self.target.location).with_hint(
                    "Select whole partitions; to delete rows, rewrite the dataset with --overwrite",
                ))
            }
            None => Ok(()),
        }
    }

    fn write_files(
        &self,
        rows: &mut Rows,
        planned: &Planned,
        layout: &Layout,
        folder: &mut Folder,
    ) -> Result<Vec<(String, StagedFile)>> {
        self.filing(planned, layout, folder)?.write(&self.job, rows, planned, folder.stager()?)
    }

    fn filing(&self, planned: &Planned, layout: &Layout, folder: &Folder) -> Result<Filing> {
        let (write, target) = (&self.job.options.write, self.target);
        let mut names = match target.is_directory {
            true => Names::new(write.basename_template.as_deref(), target.format.extension(), folder.run()),
            false => Names::only(&target.location.name()),
        };
        names.spellings = self.existing.spellings(&layout.directories);
        // On a store, a file that takes an old one's name cannot be undone, so the old must not be the only copy.
        let is_in_place =
            planned.inputs.files.in_output.iter().any(Option::is_some) && target.location.is_remote();
        if matches!(target.mode, Mode::Append | Mode::Upsert) || is_in_place {
            names.taken = self.existing.paths().iter().cloned().collect();
        }
        Ok(Filing {
            location: target.location.clone(),
            format: target.format,
            is_directory: target.is_directory,
            names,
            schema: layout.schema.clone(),
            keys: layout.keys.clone(),
            like: self
                .existing
                .files
                .as_ref()
                .map(|files| files.inputs[0].1.file().location.absolute())
                .transpose()?,
            keeps_schema: self.existing.paths().is_empty() || target.mode == Mode::Overwrite,
        })
    }

    fn change(&self, outcome: Outcome, job: JobId) -> (Staged, Summary) {
        let Outcome { adds, removed, rows_removed, rejects, summary } = outcome;
        let placeholders = self.existing.placeholders().filter(|_| !adds.is_empty());
        let removes = self.existing.versions(removed.into_iter().chain(placeholders));
        let summary = Summary {
            bytes_written: adds.iter().map(|(_, file)| file.size).sum(),
            files_written: adds.len() as u64,
            files_removed: removes.len() as u64,
            rows_removed,
            ..summary
        };
        if adds.len() > 1000 && summary.bytes_written / summary.files_written < 100_000 {
            let message = format!(
                "{} average under 100 kB, which is slow to read; fewer keys would help",
                counted(summary.files_written, "file")
            );
            self.job.context.progress.note("small_files", message);
        }
        let change = (!adds.is_empty() || !removes.is_empty()).then(|| Change { job, adds, removes });
        (Staged { files: rejects, change }, summary)
    }
}
