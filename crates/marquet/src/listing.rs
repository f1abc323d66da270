//! From what the user named to data files and their keys.

use std::path::Path;

use marquet_dataset::{KeyFilter, Keys};
use marquet_flow::{Context, Error, ErrorKind, Result, counted};
use marquet_store::{Input, Listing, Location, Storage};

use crate::Format;
use crate::format::extension;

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
}

impl Files {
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
    /// A directory or glob never includes one of the job's outputs.
    pub outputs: &'a [Location],
}

impl Finder<'_> {
    pub fn find(&self, locations: &[Location], filter: Option<&KeyFilter>) -> Result<Files> {
        let mut found = self.data_files(locations, filter)?;
        let unlisted = filter.map_or_else(Vec::new, KeyFilter::ruled_out);
        if found.is_empty() {
            // Even an empty result needs a schema.
            found = self.data_files(locations, None)?;
        }
        let mut keys = Keys::new(found.iter().map(|(path, _)| path.as_str()), &unlisted);
        let mut keeps: Vec<_> =
            found.iter().map(|(path, _)| filter.is_none_or(|filter| filter.takes(path))).collect();
        let (total, is_complete) = (found.len(), unlisted.is_empty() && !keeps.contains(&false));
        keeps[0] |= !keeps.contains(&true);
        keys.retain(&keeps);
        let (paths, inputs): (_, Vec<_>) =
            found.into_iter().zip(keeps).filter_map(|(file, keeps)| keeps.then_some(file)).unzip();
        let with_format = |(index, input): (usize, Input)| {
            // Among many files, a known extension saves a request for each.
            let format = self.from.or(Format::from_name(&input.file().location).filter(|_| index > 0));
            Ok((
                format
                    .map_or_else(|| Format::of_input(&input, self.context), Ok)
                    .map_err(|error| error.in_file(input.name()))?,
                input,
            ))
        };
        Ok(Files {
            inputs: inputs.into_iter().enumerate().map(with_format).collect::<Result<_>>()?,
            paths,
            keys,
            total,
            is_complete,
        })
    }

    fn data_files(&self, locations: &[Location], filter: Option<&KeyFilter>) -> Result<Vec<(String, Input)>> {
        let (mut found, root) = (Vec::new(), common_directory(locations));
        for (location, mut listing) in
            locations.iter().zip(self.storage.list(locations, filter.map(|filter| filter as _))?)
        {
            let is_output =
                |input: &Input| self.outputs.iter().any(|output| output.is_same_file(&input.file().location));
            listing.files.retain(|(path, input)| path.is_empty() || !is_output(input));
            let files = if listing.is_directory { self.without_side_files(listing)? } else { listing.files };
            if files.is_empty() && filter.is_none_or(|filter| filter.ruled_out().is_empty()) {
                return Err(Error::new(ErrorKind::NotFound, "no data files are there").in_file(location));
            }
            found.extend(files);
        }
        // The shell turns a glob into several arguments, whose keys lie below the directory that they share.
        for (path, input) in found.iter_mut().filter(|_| locations.len() > 1) {
            *path = input
                .name()
                .strip_prefix(&root)
                .map_or(path.clone(), |below| below.replace(std::path::MAIN_SEPARATOR, "/"));
        }
        Ok(found)
    }

    /// The Parquet files if there are any, or else the other files of a known format.
    fn without_side_files(&self, listing: Listing) -> Result<Vec<(String, Input)>> {
        let (from, mut known) = (self.from, Vec::new());
        for (path, input) in listing.files {
            let format = match extension(&input.file().location) {
                // Stores mark directories with empty objects.
                _ if input.file().size == Some(0) && Format::from_name(&input.file().location).is_none() => {
                    continue;
                }
                // Hive and Athena give their files no extension.
                None if from.is_none() => Format::from_magic(
                    &input.magic(self.context).map_err(|error| error.in_file(input.name()))?,
                ),
                None => from,
                Some(extension) => {
                    extension.parse().ok().or(from.filter(|from| from.is_text() && extension == "txt"))
                }
            };
            known.push((format, (path, input)));
        }
        let is_parquet = from.map_or_else(
            || known.iter().any(|(format, _)| *format == Some(Format::Parquet)),
            |from| from == Format::Parquet,
        );
        let (data, others): (Vec<_>, Vec<_>) = known
            .into_iter()
            .partition(|(format, _)| format.is_some_and(|format| (format == Format::Parquet) == is_parquet));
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

fn common_directory(locations: &[Location]) -> String {
    let names: Vec<_> = locations.iter().map(Location::to_string).collect();
    let shared = Path::new(&names[0])
        .ancestors()
        .skip(1)
        .find(|ancestor| names.iter().all(|name| Path::new(name).starts_with(ancestor)));
    shared.map_or_else(String::new, |shared| shared.to_string_lossy().into())
}
