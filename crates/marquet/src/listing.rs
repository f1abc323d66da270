//! From what the user named to data files and their keys.

use std::path::Path;

use marquet_dataset::{KeyFilter, Keys};
use marquet_flow::{Context, Error, ErrorKind, Result, counted};
use marquet_json::is_api_url;
use marquet_store::{Input, Listing, Location, Storage};

use crate::Format;
use crate::archives::{self, is_named_zip};
use crate::format::{SHAPEFILE_PARTS, extension};
use crate::target::Target;

/// The files that a job will open.
#[derive(Clone)]
pub struct Files {
    pub inputs: Vec<(Format, Input)>,
    /// Each file's path below its root.
    pub paths: Vec<String>,
    pub keys: Keys,
    /// With the files that were listed and then ruled out by their keys.
    pub total: usize,
    /// No file or directory was ruled out.
    pub is_complete: bool,
    /// For each file that lies in the job's output, its path there.
    pub in_output: Vec<Option<String>>,
    /// The same for what the user named. The output itself has an empty path.
    pub roots_in_output: Vec<String>,
    pub output: Option<Target>,
}

/// A file with its path below its root, and below the output's.
struct Found {
    path: String,
    in_output: Option<String>,
    input: Input,
}

impl Files {
    pub fn new(paths: Vec<String>, inputs: Vec<(Format, Input)>) -> Self {
        let (keys, total) = (Keys::new(paths.iter().map(String::as_str), &[]), paths.len());
        Self {
            inputs,
            paths,
            keys,
            total,
            is_complete: true,
            in_output: vec![None; total],
            roots_in_output: Vec::new(),
            output: None,
        }
    }

    /// Stands for the rows that a caller gives.
    pub fn of_tables() -> Self {
        Self::new(vec![String::new()], vec![(Format::Arrow, Input::in_memory("the tables"))])
    }

    pub fn of_parquet(files: Vec<(String, Input)>) -> Self {
        let (paths, inputs) = files.into_iter().map(|(path, input)| (path, (Format::Parquet, input))).unzip();
        Self::new(paths, inputs)
    }

    /// The Parquet files of an output, if it has any, and the path of something else in it.
    pub fn of_dataset(listing: Listing, context: &Context) -> Result<(Option<Self>, Option<String>)> {
        let (data, others): (Vec<_>, Vec<_>) = with_formats(listing, None, context)?
            .into_iter()
            .partition(|(format, _)| *format == Some(Format::Parquet));
        let files =
            (!data.is_empty()).then(|| Self::of_parquet(data.into_iter().map(|(_, file)| file).collect()));
        Ok((files, others.into_iter().next().map(|(_, (path, _))| path)))
    }

    /// Copies any Parquet that arrives through a pipe, so that its footer can be read more than once.
    pub fn seekable(mut self, context: &Context) -> Result<Self> {
        for (_, input) in self.inputs.iter_mut().filter(|(format, _)| *format == Format::Parquet) {
            *input = input.clone().seekable(context).map_err(|error| error.in_file(input.name()))?;
        }
        Ok(self)
    }
}

pub struct Finder<'a> {
    pub storage: &'a Storage,
    pub context: &'a Context,
    pub from: Option<Format>,
    pub layer: Option<&'a str>,
    /// A directory or glob never includes one of the job's outputs.
    pub target: Option<&'a Target>,
    pub rejects: Option<&'a Location>,
    /// `--search` was given.
    pub searches: bool,
}

impl Finder<'_> {
    pub fn find(&self, locations: &[Location], filter: Option<&KeyFilter>) -> Result<Files> {
        let (mut found, roots_in_output) = self.data_files(locations, filter)?;
        let unlisted = filter.map_or_else(Vec::new, KeyFilter::ruled_out);
        if found.is_empty() {
            // Even an empty result needs a schema.
            found = self.data_files(locations, None)?.0;
        }
        self.context.memory.hold_files(found.len(), 0)?;
        let mut keys = Keys::new(found.iter().map(|file| file.path.as_str()), &unlisted);
        let mut keeps: Vec<_> =
            found.iter().map(|file| filter.is_none_or(|filter| filter.takes(&file.path))).collect();
        let (total, is_complete) = (found.len(), unlisted.is_empty() && !keeps.contains(&false));
        keeps[0] |= !keeps.contains(&true);
        keys.retain(&keeps);
        let kept = found.into_iter().zip(keeps).filter_map(|(file, keeps)| keeps.then_some(file));
        let (paths, in_output, inputs): (_, _, Vec<_>) =
            kept.map(|file| (file.path, file.in_output, file.input)).collect();
        let with_format = |(index, input): (usize, Input)| {
            // Among many files, a known extension saves a request for each.
            let (named, name) =
                (Format::from_name(&input.file().location).filter(|_| index > 0), input.name().clone());
            self.recognised(input, named).map_err(|error| error.in_file(name))
        };
        Ok(Files {
            inputs: inputs.into_iter().enumerate().map(with_format).collect::<Result<_>>()?,
            paths,
            keys,
            total,
            is_complete,
            in_output,
            roots_in_output,
            output: self.target.cloned(),
        })
    }

    /// An input with its format. A zip archive gives way to its member.
    pub fn recognised(&self, input: Input, named: Option<Format>) -> Result<(Format, Input)> {
        let format_of = |input: &Input, named: Option<Format>| match self
            .from
            .filter(|_| !is_named_zip(&input.file().location))
            .or(named)
        {
            None => Format::of_input(input, self.context),
            known => Ok(known),
        };
        match format_of(&input, named)? {
            Some(format) if self.layer.is_some() && format != Format::GeoPackage => {
                Err(Error::usage("--layer applies to a GeoPackage or a zip archive"))
            }
            Some(format) => Ok((format, input)),
            None => {
                let member = archives::member(input, self.layer, self.context)?;
                let nested = || Error::data("it holds another zip archive").with_hint("Unpack it first");
                Ok((format_of(&member, None)?.ok_or_else(nested)?, member))
            }
        }
    }

    /// An API is not probed as a file is, since its answer depends on the search.
    fn is_api(&self, location: &Location) -> bool {
        let is_root =
            self.searches && matches!(location, Location::Http(_)) && Format::from_name(location).is_none();
        self.from.is_none_or(Format::is_json) && (is_api_url(location) || is_root)
    }

    /// Also returns the paths in the output of the locations that lie in it.
    fn data_files(
        &self,
        locations: &[Location],
        filter: Option<&KeyFilter>,
    ) -> Result<(Vec<Found>, Vec<String>)> {
        let (mut found, mut roots, shared) = (Vec::new(), Vec::new(), common_directory(locations));
        let (apis, files): (Vec<_>, Vec<_>) =
            locations.iter().cloned().partition(|location| self.is_api(location));
        if self.searches && apis.is_empty() {
            return Err(Error::usage("--search needs the URL of a STAC API as input"));
        }
        found.extend(apis.into_iter().map(|api| Found {
            path: String::new(),
            in_output: None,
            input: Input::api(api),
        }));
        for (location, mut listing) in
            files.iter().zip(self.storage.list(&files, filter.map(|filter| filter as _))?)
        {
            let inside = self.target.and_then(|target| target.path_of(&listing.root));
            let outputs = self
                .target
                .map(|target| &target.location)
                .filter(|_| inside.is_none())
                .into_iter()
                .chain(self.rejects);
            for output in
                outputs.filter_map(|output| output.below(&listing.root)).filter(|output| !output.is_empty())
            {
                listing.files.retain(|(path, _)| !Path::new(path).starts_with(&output));
            }
            roots.extend(inside.clone().filter(|_| listing.is_directory));
            let files = if listing.is_directory { self.without_side_files(listing)? } else { listing.files };
            if files.is_empty() && filter.is_none_or(|filter| filter.ruled_out().is_empty()) {
                return Err(Error::new(ErrorKind::NotFound, "no data files are there").in_file(location));
            }
            let in_output = |path: &str| {
                inside.as_ref().map(|root| format!("{root}/{path}").trim_matches('/').to_owned())
            };
            found.extend(files.into_iter().map(|(path, input)| Found {
                in_output: in_output(&path),
                path,
                input,
            }));
        }
        // The shell turns a glob into several arguments, whose keys lie below the directory that they share.
        for Found { path, input, .. } in found.iter_mut().filter(|_| locations.len() > 1) {
            *path = input
                .name()
                .strip_prefix(&shared)
                .map_or(path.clone(), |below| below.replace(std::path::MAIN_SEPARATOR, "/"));
        }
        Ok((found, roots))
    }

    /// The Parquet files if there are any, or else the commonest kind of data, or else the zip archives.
    fn without_side_files(&self, listing: Listing) -> Result<Vec<(String, Input)>> {
        let known = with_formats(listing, self.from, self.context)?;
        let family_of = |(format, (_, input)): &Recognised| {
            format.map(Family::of).or(is_named_zip(&input.file().location).then_some(Family::Zip))
        };
        let rank = |family: &Family| {
            let count = known.iter().filter(|file| family_of(file) == Some(*family)).count();
            (
                count > 0,
                self.from.map(Family::of) == Some(*family),
                *family == Family::Parquet,
                *family != Family::Zip,
                count,
            )
        };
        let families = [Family::Zip, Family::Json, Family::Other, Family::Vector, Family::Parquet];
        let is_allowed = |family: &Family| {
            *family == Family::Zip || self.from.is_none_or(|from| Family::of(from) == *family)
        };
        let wanted = families.into_iter().filter(is_allowed).max_by_key(rank);
        let (data, mut others): (Vec<_>, Vec<_>) =
            known.into_iter().partition(|file| family_of(file) == wanted);
        let is_part = |input: &Input| {
            extension(&input.file().location).is_some_and(|own| SHAPEFILE_PARTS.contains(&own.as_str()))
        };
        others.retain(|(_, (_, input))| wanted != Some(Family::Vector) || !is_part(input));
        if let Some((_, (_, example))) = others.first() {
            self.context.progress.note(
                "skipped_files",
                format!(
                    "skipped {} of another kind, such as {}",
                    counted(others.len() as u64, "file"),
                    example.name()
                ),
            );
        }
        Ok(data.into_iter().map(|(_, file)| file).collect())
    }
}

/// Formats that can be read as one table.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Parquet,
    Vector,
    Json,
    Other,
    Zip,
}

impl Family {
    fn of(format: Format) -> Self {
        match format {
            Format::Parquet => Self::Parquet,
            _ if format.vector().is_some() => Self::Vector,
            _ if format.is_json() => Self::Json,
            _ => Self::Other,
        }
    }
}

type Recognised = (Option<Format>, (String, Input));

fn with_formats(listing: Listing, from: Option<Format>, context: &Context) -> Result<Vec<Recognised>> {
    let mut known = Vec::new();
    for (path, input) in listing.files {
        let format = match extension(&input.file().location) {
            // Stores mark directories with empty objects.
            _ if input.file().size == Some(0) && Format::from_name(&input.file().location).is_none() => {
                continue;
            }
            // Hive and Athena give their files no extension.
            None if from.is_none() => {
                Format::from_magic(&input.magic(context).map_err(|error| error.in_file(input.name()))?)
            }
            None => from,
            Some(extension) => {
                extension.parse().ok().or(from.filter(|from| from.is_text() && extension == "txt"))
            }
        };
        known.push((format.filter(|format| *format != Format::PmTiles), (path, input)));
    }
    Ok(known)
}

fn common_directory(locations: &[Location]) -> String {
    let names: Vec<_> = locations.iter().map(Location::to_string).collect();
    let shared = Path::new(&names[0])
        .ancestors()
        .skip(1)
        .find(|ancestor| names.iter().all(|name| Path::new(name).starts_with(ancestor)));
    shared.map_or_else(String::new, |shared| shared.to_string_lossy().into())
}
