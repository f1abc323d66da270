mod open;
mod plan;

use std::sync::{Arc, Mutex};
use std::time::Instant;

use marquet_flow::{ByteSize, Cancel, Context, Error, Progress, Result};
use marquet_store::{Folder, Location, Storage};
use marquet_table::Plan;

use crate::inputs::Inputs;
use crate::options::storage_options;
use crate::query::Query;
use crate::rejects::Rejects;
use crate::rows::Rows;
use crate::shape::Loaded;
use crate::split::Cutting;
use crate::{Cluster, Options, ReadOptions, Setting, Split, Summary};

/// Inputs and options, ready to be converted, read or planned. Nothing is opened until then.
pub struct Job {
    scope: Scope,
    pub(crate) options: Options,
    pub(crate) context: Context,
    pub(crate) storage: Storage,
    pub(crate) output_storage: Storage,
    pub(crate) rejects: Option<Location>,
    /// The shape of `--intersects`, in each CRS that it has been needed in.
    pub(crate) shapes: Mutex<Vec<Loaded>>,
    /// The dataset that is held, from staging until the commit.
    pub(crate) folder: Mutex<Option<Folder>>,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    started: Instant,
}

#[derive(Clone)]
struct Scope {
    locations: Vec<Location>,
    /// Set if the job is a part of another. The gates are then left to whoever sees all the splits.
    split: Option<Arc<Split>>,
}

/// Also takes curl's `Name: value`, whose value may hold `=`.
fn header(name: &str, value: &str) -> (String, String) {
    let text = if name.is_empty() { value.to_owned() } else { format!("{name}={value}") };
    text.split_once([':', '=']).map(|(name, value)| (name.into(), value.into())).unwrap_or_default()
}

/// A job after its preflight: nothing has been read but footers, the heads of text files, and JSON without a schema.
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
        Self::with_scope(Scope { locations, split: None }, options, Cancel::default())
    }

    /// The job of one split. Its options for reading and selecting come with it, and replace those in `options`.
    pub fn for_split(split: Split, options: Options) -> Result<Self> {
        Self::for_part(split, options, Cancel::default())
    }

    pub(crate) fn for_part(split: Split, mut options: Options, cancel: Cancel) -> Result<Self> {
        let locations: Vec<_> = split.parts.iter().map(|part| part.file.location.clone()).collect();
        let ReadOptions { rejects, mut headers, settled, .. } = options.read;
        headers.retain(|_| locations.iter().any(|location| matches!(location, Location::Http(_))));
        options.read = ReadOptions { rejects, headers, settled, ..split.read.clone() };
        (options.select, options.gates) = (split.select.clone(), Default::default());
        Self::with_scope(Scope { locations, split: Some(split.into()) }, options, cancel)
    }

    /// Has workers do the reading, sorting and staging of [`Job::convert`].
    #[must_use]
    pub fn on(self, cluster: Arc<dyn Cluster>) -> Self {
        // The first rows are found sooner by one reader, which also never sees a bad row beyond them.
        let takes_head = self.options.select.limit.is_some() && self.options.select.sort.is_none();
        Self { cluster: Some(cluster).filter(|_| !takes_head), ..self }
    }

    fn with_scope(scope: Scope, options: Options, cancel: Cancel) -> Result<Self> {
        let mut context = Context::new(&options.limits())?;
        context.cancel = cancel;
        let storage = Storage::new(
            &context,
            &storage_options(&options.run.storage_options)?,
            options.run.max_requests,
        )?;
        let headers: Vec<_> =
            options.read.headers.iter().map(|Setting(name, value)| header(name, value)).collect();
        let storage = storage
            .with_headers(&scope.locations, headers.iter().map(|(name, value)| (&**name, &**value)))?;
        let output_storage = match &options.write.output_storage_options[..] {
            [] => storage.clone(),
            settings => storage.with_options(&storage_options(settings)?),
        };
        let rejects = options.read.rejects.as_deref().map(str::parse).transpose()?;
        Ok(Self {
            scope,
            options,
            context,
            storage,
            output_storage,
            rejects,
            shapes: Mutex::default(),
            folder: Mutex::default(),
            cluster: None,
            started: Instant::now(),
        })
    }

    /// The same job, within the same limits and counters, under other options.
    pub(crate) fn with(&self, options: Options) -> Self {
        Self {
            scope: self.scope.clone(),
            options,
            context: self.context.clone(),
            storage: self.storage.clone(),
            output_storage: self.output_storage.clone(),
            rejects: self.rejects.clone(),
            shapes: Mutex::default(),
            folder: Mutex::default(),
            cluster: self.cluster.clone(),
            started: self.started,
        }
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
        Split::all(self, &self.open(None, false)?, Cutting::ForFrames)
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.scope.split.is_none()
    }

    /// A job for another input, which is cancelled with this one.
    pub(crate) fn beside(&self, input: Location, options: Options) -> Result<Self> {
        Self::with_scope(Scope { locations: vec![input], split: None }, options, self.context.cancel.child())
    }

    pub(crate) fn locations(&self) -> &[Location] {
        &self.scope.locations
    }

    pub(crate) fn create_rejects(&self) -> Result<Option<Rejects>> {
        let create =
            |target| Rejects::create(target, &self.options.write, &self.output_storage, &self.context);
        self.rejects.as_ref().map(create).transpose()
    }

    pub(crate) fn start(&self, planned: &Planned) -> Result<Rows> {
        self.start_with(planned, self.create_rejects()?)
    }

    pub(crate) fn start_with(&self, planned: &Planned, rejects: Option<Rejects>) -> Result<Rows> {
        Rows::start(
            &planned.inputs,
            &planned.query,
            &planned.plan,
            rejects,
            self.extent_to_explain(planned),
            &self.context,
        )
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
            planned.inputs.files.total as u64,
            &planned.plan,
            self.started.elapsed(),
        )
    }
}
