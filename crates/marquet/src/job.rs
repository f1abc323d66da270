use std::sync::Arc;
use std::time::Instant;

use marquet_csv::Typing;
use marquet_flow::{ByteSize, Cancel, Context, Error, Progress, Result};
use marquet_store::{Location, Storage};
use marquet_table::Plan;

use crate::inputs::{self, Inputs};
use crate::options::storage_options;
use crate::query::Query;
use crate::rejects::Rejects;
use crate::rows::Rows;
use crate::{Options, Split, Summary};

/// Inputs and options, ready to be converted, read or planned. Nothing is opened until then.
pub struct Job {
    scope: Scope,
    pub(crate) options: Options,
    pub(crate) context: Context,
    storage: Storage,
    pub(crate) output_storage: Storage,
    pub(crate) rejects: Option<Location>,
    started: Instant,
}

enum Scope {
    Whole(Vec<Location>),
    /// The gates are left to whoever sees all the splits.
    Part(Box<Split>),
}

/// A job after its preflight: nothing but footers and the heads of text files has been read.
pub(crate) struct Planned {
    pub inputs: Inputs,
    pub query: Query,
    pub plan: Plan,
}

impl Job {
    /// Each input is a file, a directory, a glob, `-` for standard input, or a URL.
    pub fn new(inputs: impl IntoIterator<Item = impl AsRef<str>>, options: Options) -> Result<Self> {
        let locations =
            inputs.into_iter().map(|input| input.as_ref().parse()).collect::<Result<Vec<Location>>>()?;
        if locations.is_empty()
            || locations.iter().filter(|location| **location == Location::Standard).count() > 1
        {
            return Err(Error::usage("give at least one input, and standard input at most once"));
        }
        Self::with_scope(Scope::Whole(locations), options)
    }

    /// The job of one split. Its options for reading and selecting come with it, and replace those in `options`.
    pub fn for_split(split: Split, mut options: Options) -> Result<Self> {
        let rejects = options.read.rejects.take();
        (options.read, options.select) = (split.read.clone(), split.select.clone());
        options.read.rejects = rejects;
        Self::with_scope(Scope::Part(Box::new(split)), options)
    }

    fn with_scope(scope: Scope, options: Options) -> Result<Self> {
        let context = Context::new(&options.run.limits())?;
        let storage = Storage::new(
            &context,
            &storage_options(&options.run.storage_options)?,
            options.run.max_requests,
        )?;
        let output_storage = match &options.write.output_storage_options[..] {
            [] => storage.clone(),
            settings => storage.with_options(&storage_options(settings)?),
        };
        let rejects = options.read.rejects.as_deref().map(str::parse).transpose()?;
        Ok(Self { scope, options, context, storage, output_storage, rejects, started: Instant::now() })
    }

    /// A handle that stops the job from another thread. A stopped job publishes nothing.
    pub fn canceller(&self) -> Cancel {
        self.context.cancel.clone()
    }

    /// The memory limit, given or by default.
    pub fn memory(&self) -> ByteSize {
        self.context.memory.limit()
    }

    /// The job's live counters.
    pub fn progress(&self) -> Arc<Progress> {
        self.context.progress.clone()
    }

    /// The parts of the job that hold selected rows, in input order.
    pub fn splits(&self) -> Result<Vec<Split>> {
        let planned = self.open(&[], false)?;
        planned.plan.splits.iter().map(|split| Split::new(split, &planned.inputs, &self.options)).collect()
    }

    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.scope, Scope::Whole(_))
    }

    /// `can_restart` says that nothing will have left if a guessed type turns out to be wrong.
    pub(crate) fn open(&self, outputs: &[Location], can_restart: bool) -> Result<Planned> {
        let (options, context) = (&self.options, &self.context);
        let inputs = match &self.scope {
            Scope::Whole(locations) => {
                let outputs: Vec<_> = outputs.iter().chain(&self.rejects).cloned().collect();
                let files = inputs::find(locations, &outputs, options.read.from, &self.storage, context)?;
                let can_restart =
                    can_restart && !options.read.no_widen && !outputs.iter().any(Location::is_stream);
                Inputs::open(
                    files,
                    options,
                    if can_restart { Typing::Widening } else { Typing::FromHead },
                    context,
                )?
            }
            Scope::Part(split) => {
                let files = vec![(split.format, self.storage.open(split.file.clone())?)];
                Inputs {
                    schema: split.schema.clone(),
                    ..Inputs::open(files, options, Typing::Fixed(split.schema.clone()), context)?
                }
            }
        };
        if let Some(rejects) = &self.rejects {
            let used = inputs.files.iter().map(|(_, input)| &input.file().location);
            if *rejects != Location::Standard && used.chain(outputs).any(|other| other.is_same_file(rejects))
                || outputs.contains(rejects)
            {
                return Err(Error::usage("--rejects names an input or the output").in_file(rejects));
            }
            self.output_storage.check_target(rejects, options.write.overwrite)?;
        }
        self.plan(inputs)
    }

    pub(crate) fn plan(&self, inputs: Inputs) -> Result<Planned> {
        let query = Query::new(&inputs, &self.options, &self.context)?;
        if let Some(extent) = query.extent.as_ref().filter(|_| !self.may_miss()) {
            extent.check_declared().map_err(|error| error.in_file(inputs.name()))?;
        }
        let mut plan = inputs.source.plan(&query.hints, &self.context)?;
        if let Scope::Part(split) = &self.scope {
            plan.splits.iter_mut().for_each(|planned| planned.row_groups.clone_from(&split.row_groups));
        }
        Ok(Planned { inputs, query, plan })
    }

    fn may_miss(&self) -> bool {
        self.options.gates.allow_empty || !self.is_whole()
    }

    pub(crate) fn start(&self, planned: &Planned) -> Result<Rows> {
        let create =
            |target| Rejects::create(target, &self.options.write, &self.output_storage, &self.context);
        let rejects = self.rejects.as_ref().map(create).transpose()?;
        Rows::start(&planned.inputs, &planned.query, &planned.plan, rejects, self.may_miss(), &self.context)
    }

    /// Adds what committing cost.
    pub(crate) fn with_final_costs(&self, summary: Summary) -> Summary {
        Summary {
            requests: self.context.progress.requests.get(),
            seconds: self.started.elapsed().as_secs_f64(),
            ..summary
        }
    }

    pub(crate) fn summary(&self, planned: &Planned) -> Summary {
        Summary::new(
            &self.context.progress,
            planned.inputs.files.len() as u64,
            planned.plan.row_groups_total,
            self.started.elapsed(),
        )
    }
}
