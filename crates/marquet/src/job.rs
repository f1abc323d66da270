use std::sync::{Arc, Mutex};
use std::time::Instant;

use arrow_schema::{DataType, Field, Fields};
use marquet_csv::Typing;
use marquet_dataset::KeyFilter;
use marquet_flow::{ByteSize, Cancel, Context, Error, ErrorKind, Progress, Result};
use marquet_geo::Crs;
use marquet_json::Form;
use marquet_store::{Folder, Location, Storage};
use marquet_table::json::{Provenance, Records};
use marquet_table::{Geometry, Plan, Sql, primary_geometry, with_fields};

use crate::extent::Extent;
use crate::inputs::Inputs;
use crate::listing::{Files, Finder};
use crate::options::storage_options;
use crate::query::Query;
use crate::rejects::Rejects;
use crate::rows::Rows;
use crate::shape::Loaded;
use crate::split::Cutting;
use crate::target::{Mode, Target};
use crate::{Cluster, Format, Options, ReadOptions, Setting, Split, Summary};

const MOST_LISTED: usize = 10;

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

    pub(crate) fn find_files(&self, target: Option<&Target>, filter: Option<&KeyFilter>) -> Result<Files> {
        if self.options.read.given.is_some() {
            return Ok(Files { output: target.cloned(), ..Files::of_tables() });
        }
        let finder = Finder {
            storage: &self.storage,
            context: &self.context,
            from: self.options.read.from,
            layer: self.options.read.layer.as_deref(),
            target,
            searches: !self.options.read.search.is_empty(),
            rejects: self.rejects.as_ref(),
        };
        let Some(split) = &self.scope.split else { return finder.find(self.locations(), filter) };
        let inputs = split
            .parts
            .iter()
            .map(|part| finder.recognised(self.storage.open(part.file.clone())?, part.format));
        let paths = split.parts.iter().map(|part| part.path.clone()).collect();
        Ok(Files { is_complete: false, ..Files::new(paths, inputs.collect::<Result<_>>()?) })
    }

    /// The files that the job's condition leaves.
    pub(crate) fn find_inputs(&self, target: Option<&Target>) -> Result<Files> {
        let select = &self.options.select;
        let redefined = || select.add.iter().map(|added| added.0.trim().to_owned()).collect();
        let condition = select.filter.as_deref().map(Sql::parse).transpose()?;
        self.find_files(target, condition.map(|condition| KeyFilter::new(condition, redefined())).as_ref())
    }

    /// `can_restart` says that nothing will have left if a guessed type turns out to be wrong.
    pub(crate) fn open(&self, target: Option<&Target>, can_restart: bool) -> Result<Planned> {
        self.open_files(self.find_inputs(target)?, target, can_restart)
    }

    pub(crate) fn check_rejects(&self, files: &Files, target: Option<&Target>) -> Result<()> {
        let Some(rejects) = &self.rejects else { return Ok(()) };
        let is_input = files.inputs.iter().any(|(_, input)| input.file().location.is_same_file(rejects));
        let is_data = |target: &Target| {
            Format::from_name(rejects) == Some(target.format) && rejects.parent().is_within(&target.location)
        };
        if *rejects != Location::Standard && is_input
            || target.is_some_and(|target| target.location.is_same_file(rejects) || is_data(target))
        {
            return Err(Error::usage("--rejects names an input or the output").in_file(rejects));
        }
        self.output_storage.check_target(rejects, self.options.write.overwrite).map_err(
            |error| match target {
                Some(target) if error.kind() == ErrorKind::Exists && target.mode != Mode::Create => {
                    error.with_hint("Give --rejects a new name")
                }
                _ => error,
            },
        )
    }

    pub(crate) fn open_files(
        &self,
        files: Files,
        target: Option<&Target>,
        can_restart: bool,
    ) -> Result<Planned> {
        let (options, mut written) =
            (&self.options, target.map(|target| &target.location).into_iter().chain(&self.rejects));
        self.check_rejects(&files, target)?;
        let typing = match self.scope.split.as_ref().and_then(|split| split.schema.clone()) {
            Some(schema) => Typing::Fixed(schema),
            _ if can_restart && !options.read.no_widen && !written.any(Location::is_stream) => {
                Typing::Widening
            }
            _ => Typing::FromHead,
        };
        self.plan(self.open_inputs(files, typing)?)
    }

    pub(crate) fn open_inputs(&self, files: Files, typing: Typing) -> Result<Inputs> {
        let mut inputs = self.open_as_told(files, typing)?;
        if self.is_whole() && inputs.detected.is_none() && !inputs.is_fixed {
            inputs.detected = self.detect(&inputs)?;
        }
        Ok(inputs)
    }

    fn open_as_told(&self, files: Files, typing: Typing) -> Result<Inputs> {
        let options = &self.options;
        let (given, json_schemas) = match &typing {
            Typing::Fixed(schema) => (Some(schema.clone()), Default::default()),
            _ => self.given_schemas()?,
        };
        if files.inputs[0].0.is_json() {
            let json = self.json_options(&files, given, json_schemas)?;
            return Inputs::open(files, typing, Some(json), self);
        }
        if json_schemas.uses_extensions
            || !json_schemas.given.is_empty()
            || !options.read.collection_files.is_empty()
        {
            return Err(Error::usage("JSON Schemas and --collection-file apply only to JSON input"));
        }
        let Some(given) = given.filter(|_| self.is_whole()) else {
            return Inputs::open(files, typing, None, self);
        };
        if let Some((name, _)) = primary_geometry(&given)?.filter(|_| files.inputs[0].0.is_text())
            && let Some(detected) =
                self.detect(&Inputs::open(files.clone(), Typing::FromHead, None, self)?)?
        {
            let detected = detected.named(name);
            let told = self.with(Options { read: detected.applied_to(&options.read), ..options.clone() });
            let mut inputs = told.open_as_told(files, typing)?;
            inputs.detected = Some(detected);
            return Ok(inputs);
        }
        let is_made = |field: &Arc<Field>| {
            (!options.read.xy.is_empty() || options.read.wkt.is_some())
                && matches!(Geometry::of(field), Ok(Some(_)))
        };
        let wkt = options.read.wkt.iter().map(|name| Arc::new(Field::new(name, DataType::Utf8, true)));
        let fields: Fields =
            given.fields().iter().filter(|field| !is_made(field)).cloned().chain(wkt).collect();
        let given = Arc::new(with_fields(&given, fields));
        let inputs = Inputs::open(files, Typing::Fixed(given.clone()), None, self)?;
        inputs.check_within(&given, options.read.src_crs.as_ref()).map(|()| inputs)
    }

    pub(crate) fn plan(&self, inputs: Inputs) -> Result<Planned> {
        let planned = self.plan_as_given(inputs)?;
        let (schema, write) = (&planned.query.schema, &self.options.write);
        if let Some(paths) =
            Provenance::of(schema).map(|known| known.text_columns).filter(|paths| !paths.is_empty())
        {
            let paths: Vec<_> = paths.iter().map(|path| format!("{:?}", path.join("."))).collect();
            let (listed, more) = paths.split_at(paths.len().min(MOST_LISTED));
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            self.context.progress.note(
                "json_text",
                format!("no one type holds the values of {}{more}, so they are JSON text", listed.join(", ")),
            );
        }
        let form = planned
            .inputs
            .files
            .output
            .as_ref()
            .and_then(|target| target.format.json_form(&target.location, schema, write));
        match primary_geometry(schema)?.filter(|(_, geometry)| form.is_some() && !geometry.crs.is_wgs84()) {
            None => Ok(planned),
            Some((name, geometry)) if form == Some(Form::Lines(Records::Plain)) => {
                self.context.progress.note(
                    "crs_dropped",
                    format!("JSON cannot record that the CRS of {name:?} is {}", geometry.crs),
                );
                Ok(planned)
            }
            Some(_) if self.options.select.dst_crs.is_some() => {
                Err(Error::usage("GeoJSON and STAC are in lon/lat, so --dst-crs does not apply"))
            }
            Some((_, geometry)) => {
                self.context.progress.note(
                    "reprojected",
                    format!("the geometry was reprojected from {} to lon/lat", geometry.crs),
                );
                let mut options = self.options.clone();
                options.select.dst_crs = Some(Crs::wgs84());
                self.with(options).plan_as_given(planned.inputs)
            }
        }
    }

    fn plan_as_given(&self, mut inputs: Inputs) -> Result<Planned> {
        if let Some(split) = &self.scope.split {
            inputs.extents = split.parts.iter().map(|part| part.extent).collect();
        }
        if inputs.extents.is_none() && Query::needs_survey(&inputs, &self.options, &self.context) {
            inputs = self.survey(inputs)?;
        }
        let query = Query::new(&inputs, &self.options, &|crs| self.shape_in(crs), &self.context).map_err(
            |error| match error.hint() {
                Some(hint) if error.kind() == ErrorKind::Schema && !inputs.files.is_complete => {
                    error.clone().with_hint(format!(
                        "{hint} (files that --where rules out by their keys were not opened)"
                    ))
                }
                _ => error,
            },
        )?;
        if self.options.gates.expect_crs.is_some()
            && query.frames.as_ref().is_some_and(|frames| frames.all.len() > 1)
        {
            return Err(
                Error::crs("one CRS was expected, but the inputs are in several").in_file(inputs.name())
            );
        }
        if let Some((_, error)) = self.options.gates.failed_by(&query.located)?.into_iter().next() {
            return Err(error.in_file(inputs.name()));
        }
        if let Some(extent) = query.extent.as_ref().filter(|_| !self.may_miss(&inputs)) {
            extent.check_declared().map_err(|error| error.in_file(inputs.name()))?;
        }
        let mut plan = inputs.source.plan(&query.hints, &self.context)?;
        if let Some(split) = &self.scope.split {
            for planned in &mut plan.splits {
                let groups = planned.row_groups.as_mut().zip(split.parts[planned.file].row_groups.as_ref());
                groups
                    .into_iter()
                    .for_each(|(planned, own)| planned.retain(|group| own.binary_search(group).is_ok()));
            }
        }
        Ok(Planned { inputs, query, plan })
    }

    /// Where only a part of the data is seen, a box that misses it says nothing of the box.
    fn may_miss(&self, inputs: &Inputs) -> bool {
        let is_search = inputs.files.inputs.iter().any(|(_, input)| input.is_api());
        self.options.gates.allow_empty || !inputs.files.is_complete || is_search
    }

    /// Set if finding no rows should be explained by the extent of those that were read.
    pub(crate) fn extent_to_explain(&self, Planned { inputs, query, plan }: &Planned) -> Option<Arc<Extent>> {
        let is_pruned = plan.splits.len() < inputs.files.total
            || plan.row_groups() < plan.row_groups_total
            || plan.pages_skipped > 0;
        query.extent.clone().filter(|_| !self.may_miss(inputs) && !is_pruned)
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
