//! Runs one task.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{Fields, Schema};
use marquet_flow::{ByteSize, Cancel, Error, ErrorKind, Ordered, Result, catch_panic};
use marquet_store::{Location, Workplace};
use marquet_table::{Geometry, Hints};
use parking_lot::{Condvar, Mutex};

use super::protocol::{Done, Shared, Step, Task, VERSION, Work};
use super::shuffle::{self, RunWriter};
use crate::dataset::Filing;
use crate::rejects::Rejects;
use crate::rows::Rows;
use crate::write::MOST_PASSES;
use crate::{Job, Options, Split};

/// Stopped runs are remembered, so that a task that arrives late does nothing.
const MOST_REMEMBERED: usize = 100;
const LEAST_MEMORY: u64 = 64_000_000;

/// For each run, what cancels its tasks and how many are running. The oldest run is first.
static RUNS: Mutex<BTreeMap<String, (Cancel, usize)>> = Mutex::new(BTreeMap::new());
static TASK_ENDED: Condvar = Condvar::new();

/// What a worker process may use.
#[derive(Debug, Clone, Copy)]
pub struct Worker {
    /// How many tasks it runs at once. They share its memory.
    pub threads: usize,
    /// Its limit, of which the engine takes half unless the job sets its own.
    pub memory: Option<ByteSize>,
}

/// Runs a task that a [`crate::Cluster`] has carried here, and returns the result to carry back. It may be run again.
pub fn work(task: &str, worker: Worker) -> String {
    serde_json::to_string(&catch_panic(|| run(task, worker))).expect("a result is plain data")
}

fn run(task: &str, worker: Worker) -> Result<Done> {
    let Task { version, run, work } = serde_json::from_str(task).map_err(Error::internal)?;
    if version != VERSION {
        return Err(Error::usage(format!("a worker has marquet {VERSION}, and the driver {version}")));
    }
    let (work, mut runs) = (serde_json::from_value(work).map_err(Error::internal)?, RUNS.lock());
    while runs.len() > MOST_REMEMBERED
        && runs.first_key_value().is_some_and(|(_, (_, running))| *running == 0)
    {
        runs.pop_first();
    }
    let (cancel, running) = runs.entry(run.clone()).or_default();
    let Work::Step(step) = work else {
        cancel.cancel();
        TASK_ENDED.wait_while(&mut runs, |runs| runs.get(&run).is_some_and(|(_, running)| *running > 0));
        return Ok(Done::default());
    };
    let (cancel, (shared, split, step)) = (cancel.child(), *step);
    *running += 1;
    drop(runs);
    let done = cancel.check().and_then(|()| {
        catch_panic(|| Job::for_task(split, &shared, worker, cancel)?.take_step(step, &shared))
    });
    RUNS.lock().entry(run).and_modify(|(_, running)| *running -= 1);
    TASK_ENDED.notify_all();
    done
}

impl Job {
    fn for_task(split: Split, shared: &Shared, worker: Worker, cancel: Cancel) -> Result<Self> {
        let mut options =
            Options { write: shared.write.clone(), run: shared.run.clone(), ..Options::default() };
        let memory = options.run.memory.or(worker.memory.map(|limit| ByteSize(limit.0 / 2)));
        options.run.memory =
            memory.map(|all| ByteSize((all.0 / worker.threads.max(1) as u64).max(LEAST_MEMORY)));
        options.run.threads.get_or_insert(1);
        options.read.headers.clone_from(&shared.headers);
        options.read.settled = shared.settled.clone().map(Arc::new);
        // Only the driver opens it.
        options.read.rejects = shared.keeps_bad_rows.then(|| "-".into());
        Self::for_part(split, options, cancel)
    }

    fn take_step(&self, step: Step, shared: &Shared) -> Result<Done> {
        let (workplace, progress) = (&shared.workplace, &self.context.progress);
        let done = match step {
            Step::Look => self.look(workplace).map(|()| Done::default())?,
            Step::Learn => {
                let knowledge = self.learn()?;
                progress.restart();
                return Ok(Done { knowledge, costs: progress.costs().without_notes(), ..Done::default() });
            }
            Step::Map(filing) => self.map(filing, shared)?,
            Step::Reduce { runs, range, filing, covering_has_failed } => {
                let (planned, pass) = (self.open(None, false)?, self.context.child());
                planned
                    .query
                    .own_covering
                    .iter()
                    .for_each(|covering| covering.note_failure(covering_has_failed));
                let mut rows = Rows::resume(
                    &planned.query,
                    shuffle::read(runs, range, &self.output_storage, &pass),
                    &pass,
                    &self.context,
                )?;
                let adds = filing.write(self, &mut rows, &planned, workplace.stager(&self.output_storage))?;
                Done { adds, ..Done::default() }
            }
        };
        Ok(Done { costs: progress.costs(), ..done })
    }

    fn look(&self, workplace: &Workplace) -> Result<()> {
        workplace.check(&self.output_storage)?;
        let finds: Vec<_> = self
            .locations()
            .iter()
            .map(|location: &Location| (location, self.storage.find(location)))
            .collect();
        finds
            .into_iter()
            .try_for_each(|(location, find)| find().map(drop).map_err(|error| error.in_file(location)))
    }

    /// Reads the rows until none of them calls for a wider type. Bad ones are left to the real pass.
    fn learn(&self) -> Result<serde_json::Value> {
        let mut inputs = self.open_inputs(self.find_inputs(None)?, marquet_csv::Typing::Widening)?;
        for _ in (0..MOST_PASSES).take(if inputs.source.is_guessed() { usize::MAX } else { 0 }) {
            let typed = inputs.schema.fields().iter().filter(|field| matches!(Geometry::of(field), Ok(None)));
            let hints = Hints::everything(
                Schema::new(typed.cloned().collect::<Fields>()).into(),
                inputs.files.inputs.len(),
            );
            let (plan, pass, mut has_misfit) =
                (inputs.source.plan(&hints, &self.context)?, self.context.child(), false);
            for morsel in Ordered::start(&pass, inputs.source.clone().read(plan.splits, hints, pass.clone()))?
            {
                has_misfit |= morsel?.bad_rows.iter().any(|bad| bad.error.kind() == ErrorKind::Misfit);
            }
            if !has_misfit {
                break;
            }
            inputs = inputs.revised(&self.options, &self.context)?;
        }
        inputs.source.knowledge()
    }

    fn map(&self, filing: Option<Filing>, Shared { workplace, keeps_bad_rows, .. }: &Shared) -> Result<Done> {
        let (planned, storage, mut done) = (self.open(None, false)?, &self.output_storage, Done::default());
        let rejects =
            keeps_bad_rows.then(|| workplace.create_scratch(storage).map(Rejects::Passed)).transpose()?;
        let mut rows = self.start_with(&planned, rejects)?;
        match filing {
            Some(filing) => done.adds = filing.write(self, &mut rows, &planned, workplace.stager(storage))?,
            None => {
                let mut run =
                    RunWriter::new(workplace.create_scratch(storage)?, planned.query.yields_pieces());
                rows.hand_over(|batch| run.write(batch))?;
                done.run = Some(run.finish(workplace, storage)?);
            }
        }
        if let Some(Rejects::Passed(output)) = rows.rejects.take() {
            done.rejects = Some(workplace.share(output, storage)?);
        }
        done.seen = planned.query.extent.as_ref().map(|extent| extent.seen()).filter(|seen| seen.is_finite());
        done.covering_has_failed = planned.query.own_covering.iter().any(|covering| covering.has_failed());
        Ok(Done { selected: rows.selected, ..done })
    }
}
