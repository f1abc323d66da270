//! Gives out a job's steps, and puts their results together.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use marquet_csv::Typing;
use marquet_flow::{Error, Result};
use marquet_store::{FileRef, Folder, Pass, StagedFile};
use marquet_table::BadRow;

use super::link::Link;
use super::protocol::{Done, Shared, Step, Work};
use super::shuffle::{self, KeyRange, Run};
use crate::dataset::Filing;
use crate::job::Planned;
use crate::listing::Files;
use crate::rejects::Rejects;
use crate::rows::Rows;
use crate::split::{Cutting, Split};
use crate::target::Target;
use crate::{Cluster, Format, Job};

/// Less is not worth a task of its own.
const LEAST_TASK_BYTES: u64 = 1 << 20;
/// With this much for each thread, each gets several tasks, so that a slow or lost one costs less.
const LARGE_TASK_BYTES: u64 = 512 << 20;
/// The shuffle takes requests in proportion to the square of this.
const MOST_TASKS_PER_SLOT: u64 = 4;
const FILES_LOOKED_AT: usize = 16;
const REJECTS_AT_ONCE: usize = 1000;

pub struct Driver<'a> {
    job: &'a Job,
    link: Link,
    shared: Shared,
    slots: u64,
}

/// The rows that are left for the driver to write, and the files that workers have staged.
pub struct Spread {
    pub rows: Rows,
    pub adds: Vec<(String, StagedFile)>,
}

impl<'a> Driver<'a> {
    pub fn new(job: &'a Job, cluster: Arc<dyn Cluster>, files: &Files, folder: &mut Folder) -> Result<Self> {
        let (options, workplace) = (&job.options, folder.workplace()?);
        let link = Link { cluster, run: workplace.run().into(), context: job.context.clone() };
        let shared = Shared {
            write: options.write.clone(),
            run: options.run.clone(),
            headers: options.read.headers.clone(),
            settled: options.read.settled.as_deref().cloned(),
            keeps_bad_rows: job.rejects.is_some(),
            workplace,
        };
        let mut driver = Self { job, link, shared, slots: 0 };
        let some = (0..files.inputs.len()).step_by(files.inputs.len().div_ceil(FILES_LOOKED_AT));
        let look =
            driver.work(Split::of_files(files, some.chain([files.inputs.len() - 1]), options)?, Step::Look);
        driver.slots = driver.link.everywhere(look)? as u64;
        Ok(driver)
    }

    fn work(&self, split: Split, step: Step) -> Work {
        Work::Step((self.shared.clone(), split, step).into())
    }

    fn tasks_for(&self, bytes: u64) -> u64 {
        let rounds = bytes.div_ceil(self.slots * LARGE_TASK_BYTES).clamp(1, MOST_TASKS_PER_SLOT);
        (bytes / LEAST_TASK_BYTES).clamp(1, rounds * self.slots)
    }

    /// Plans under types that hold every row of every file.
    pub fn plan(&self, files: Files, target: &Target) -> Result<Planned> {
        let (job, format) = (self.job, files.inputs[0].0);
        let is_typed = matches!(format, Format::Parquet | Format::Arrow)
            || job.options.read.no_widen && !format.is_json();
        if is_typed || job.given_schemas()?.0.is_some() {
            return job.open_files(files, Some(target), false);
        }
        let cutting = Cutting::Into(&|bytes| self.tasks_for(bytes));
        let splits = Split::all_of_files(&files, cutting, &job.options)?;
        job.context
            .progress
            .bytes_expected
            .set(2 * files.inputs.iter().filter_map(|(_, input)| input.file().size).sum::<u64>());
        let mut options = job.options.clone();
        let learned =
            self.link.run(splits.into_iter().map(|split| self.work(split, Step::Learn)).collect())?;
        options.read.known = learned.into_iter().map(|done| done.knowledge).collect();
        job.check_rejects(&files, Some(target))?;
        job.plan(job.with(options).open_inputs(files, Typing::FromHead)?)
    }

    /// Without a `filing`, all rows are left for the driver.
    pub fn spread(&self, planned: &Planned, filing: Option<&Filing>) -> Result<Spread> {
        let (job, query, progress) = (self.job, &planned.query, &self.job.context.progress);
        let filing = filing.filter(|filing| job.options.select.limit.is_none() && !filing.is_by_collection());
        let splits = Split::all(job, planned, Cutting::Into(&|bytes| self.tasks_for(bytes)))?;
        let (mut rejects, read_before) = (job.create_rejects()?, progress.bytes_read.get());
        progress.bytes_expected.set(read_before + planned.plan.bytes);
        let direct = filing.filter(|_| query.sorts.is_empty());
        let maps = splits.iter().enumerate().map(|(task, split)| {
            self.work(split.clone(), Step::Map(direct.map(|filing| filing.for_task(task))))
        });
        let (mut selected, mut adds, mut runs) =
            (vec![0; planned.inputs.files.inputs.len()], Vec::new(), Vec::new());
        for (done, split) in self.link.run(maps.collect())?.into_iter().zip(&splits) {
            split.files().zip(&done.selected).for_each(|(file, rows)| selected[file] += rows);
            query.extent.iter().zip(done.seen).for_each(|(extent, seen)| extent.add_seen(&seen));
            query.own_covering.iter().for_each(|covering| covering.note_failure(done.covering_has_failed));
            rejects
                .iter_mut()
                .zip(done.rejects)
                .try_for_each(|(rejects, file)| self.copy_rejects(file, rejects))?;
            adds.extend(done.adds);
            runs.extend(done.run.filter(|run| run.rows > 0));
        }
        progress.files_read.set(planned.plan.splits.len() as u64);
        progress.bytes_expected.set(0);
        if selected.iter().all(|rows| *rows == 0) {
            job.extent_to_explain(planned).map_or(Ok(()), |extent| extent.check_seen())?;
        }
        if let Some(filing) = filing.filter(|_| !runs.is_empty()) {
            adds = self.reduce(&std::mem::take(&mut runs), &splits[0], filing, planned)?;
        }
        let (pass, files) = (job.context.child(), runs.into_iter().map(|run| run.file).collect());
        let mut rows = Rows::resume(
            query,
            shuffle::read(files, KeyRange::default(), &job.output_storage, &pass),
            &pass,
            &job.context,
        )?;
        (rows.selected, rows.rejects) = (selected, rejects);
        adds.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(Spread { rows, adds })
    }

    fn reduce(
        &self,
        runs: &[Run],
        split: &Split,
        filing: &Filing,
        planned: &Planned,
    ) -> Result<Vec<(String, StagedFile)>> {
        let covering_has_failed = planned.query.own_covering.iter().any(|covering| covering.has_failed());
        let ranges = shuffle::ranges(runs, self.tasks_for(shuffle::total_bytes(runs)) as usize);
        let works = ranges.into_iter().enumerate().map(|(task, range)| {
            let runs = runs.iter().map(|run| run.file.clone()).collect();
            self.work(
                split.first_file(),
                Step::Reduce { runs, range, filing: filing.for_task(task), covering_has_failed },
            )
        });
        Ok(self.link.run(works.collect())?.into_iter().flat_map(|Done { adds, .. }| adds).collect())
    }

    fn copy_rejects(&self, file: FileRef, rejects: &mut Rejects) -> Result<()> {
        let mut lines =
            BufReader::new(self.job.output_storage.open(file)?.read(Pass::Last, &self.job.context)?)
                .lines()
                .peekable();
        while lines.peek().is_some() {
            let parse = |line: std::io::Result<String>| serde_json::from_str(&line?).map_err(Error::data);
            rejects
                .write(&lines.by_ref().take(REJECTS_AT_ONCE).map(parse).collect::<Result<Vec<BadRow>>>()?)?;
        }
        Ok(())
    }
}
