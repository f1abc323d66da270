use std::sync::{Arc, Mutex};
use std::time::Instant;

use arrow_schema::{DataType, Field, Fields, Schema};
use marquet_csv::Typing;
use marquet_dataset::KeyFilter;
use marquet_flow::{ByteSize, Cancel, Context, Error, ErrorKind, Progress, Result};
use marquet_geo::Crs;
use marquet_json::Form;
use marquet_store::{Folder, Location, Storage};
use marquet_table::json::{Provenance, Records};
use marquet_table::{Geometry, Plan, Sql, primary_geometry};

use crate::inputs::Inputs;
use crate::listing::{Files, Finder};
use crate::options::storage_options;
use crate::query::Query;
use crate::rejects::Rejects;
use crate::rows::Rows;
use crate::shape::Loaded;
use crate::target::{Mode, Target};
use crate::{Format, Options, Setting, Split, Summary};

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
    started: Instant,
}

#[derive(Clone)]
enum Scope {
    Whole(Vec<Location>),
    /// The gates are left to whoever sees all the splits.
    Part(Box<Split>),
}

impl Scope {
    fn locations(&self) -> &[Location] {
        match self {
            Self::Whole(locations) => locations,
            Self::Part(split) => std::slice::from_ref(&split.file.location),
        }
    }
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
        Self::with_scope(Scope::Whole(locations), options, Cancel::default())
    }

    /// The job of one split. Its options for reading and selecting come with it, and replace those in `options`.
    pub fn for_split(split: Split, mut options: Options) -> Result<Self> {
        let rejects = options.read.rejects.take();
        (options.read, options.select) = (split.read.clone(), split.select.clone());
        (options.read.rejects, options.gates) = (rejects, Default::default());
        Self::with_scope(Scope::Part(Box::new(split)), options, Cancel::default())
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
            .with_headers(scope.locations(), headers.iter().map(|(name, value)| (&**name, &**value)))?;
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
        let planned = self.open(None, false)?;
        planned.plan.splits.iter().map(|split| Split::new(split, &planned, &self.options)).collect()
    }

    pub(crate) fn is_whole(&self) -> bool {
        matches!(self.scope, Scope::Whole(_))
    }

    /// A job for another input, which is cancelled with this one.
    pub(crate) fn beside(&self, input: Location, options: Options) -> Result<Self> {
        Self::with_scope(Scope::Whole(vec![input]), options, self.context.cancel.child())
    }

    pub(crate) fn locations(&self) -> &[Location] {
        self.scope.locations()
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
        let Scope::Part(split) = &self.scope else { return finder.find(self.locations(), filter) };
        let input = finder.recognised(self.storage.open(split.file.clone())?, split.format)?;
        Ok(Files { is_complete: false, ..Files::new(vec![split.path.clone()], vec![input]) })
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

    fn check_rejects(&self, rejects: &Location, files: &Files, target: Option<&Target>) -> Result<()> {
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
        self.rejects.iter().try_for_each(|rejects| self.check_rejects(rejects, &files, target))?;
        let typing = match &self.scope {
            Scope::Part(split) => Typing::Fixed(split.schema.clone()),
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
        let given = Arc::new(Schema::new(fields).with_metadata(given.metadata().clone()));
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
        if let Scope::Part(split) = &self.scope {
            inputs.extents = split.extent.map(|extent| vec![extent]);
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
        if let Scope::Part(split) = &self.scope {
            let groups = plan
                .splits
                .iter_mut()
                .filter_map(|planned| planned.row_groups.as_mut())
                .zip(&split.row_groups);
            groups.for_each(|(planned, own)| planned.retain(|group| own.contains(group)));
        }
        Ok(Planned { inputs, query, plan })
    }

    /// Where only a part of the data is seen, a box that misses it says nothing of the box.
    fn may_miss(&self, inputs: &Inputs) -> bool {
        let is_search = inputs.files.inputs.iter().any(|(_, input)| input.is_api());
        self.options.gates.allow_empty || !inputs.files.is_complete || is_search
    }

    pub(crate) fn start(&self, planned: &Planned) -> Result<Rows> {
        let create =
            |target| Rejects::create(target, &self.options.write, &self.output_storage, &self.context);
        let rejects = self.rejects.as_ref().map(create).transpose()?;
        Rows::start(
            &planned.inputs,
            &planned.query,
            &planned.plan,
            rejects,
            self.may_miss(&planned.inputs),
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
