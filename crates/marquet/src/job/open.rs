//! Finds a job's files, and opens them far enough to know their columns.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use marquet_csv::Typing;
use marquet_dataset::KeyFilter;
use marquet_flow::{Error, ErrorKind, Result};
use marquet_store::Location;
use marquet_table::{Geometry, Sql, primary_geometry, with_fields};

use super::{Job, Planned};
use crate::inputs::Inputs;
use crate::listing::{Files, Finder};
use crate::target::{Mode, Target};
use crate::{Format, Options};

impl Job {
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
}
