//! Turns what the user named (a file, a directory or a glob) into files.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use marquet_flow::{Error, ErrorKind, Result};
use walkdir::WalkDir;

use crate::{FileRef, Input, Location, Storage, local};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// The files that one argument names, in the order of their paths.
pub struct Listing {
    /// Each file with its path below the directory, or below the literal start of the glob.
    pub files: Vec<(String, Input)>,
    /// The argument was a directory, so it may hold files that are not data.
    pub is_directory: bool,
}

/// Rules out directories by their path below the root, so that they are not listed.
pub trait DirectoryFilter {
    fn enters(&self, directory: &str) -> bool;

    /// How many levels, of a tree that holds this file, may have directories that are ruled out.
    fn levels(&self, file: &str) -> usize;
}

/// A walk below `root`, which is empty or ends in a slash.
pub(crate) struct Search<'a> {
    pub root: &'a str,
    glob: Option<GlobMatcher>,
    /// How many path parts a match has, unless that is open.
    pub depth: Option<usize>,
    pub filter: Option<&'a dyn DirectoryFilter>,
}

impl<'a> Search<'a> {
    fn glob(pattern: &'a str, filter: Option<&'a dyn DirectoryFilter>) -> Result<Option<Self>> {
        let Some(wildcard) = pattern.find(GLOB_CHARACTERS) else { return Ok(None) };
        let (root, rest) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let glob = GlobBuilder::new(rest).literal_separator(true).build().map_err(Error::usage)?;
        let depth = (!rest.contains("**")).then(|| rest.split('/').count());
        Ok(Some(Self { root, glob: Some(glob.compile_matcher()), depth, filter }))
    }

    /// Hadoop's rule: such names are markers, checksums or work in progress. A glob skips them too, unless
    /// it spells out their first character.
    fn is_hidden(&self, path: &str) -> bool {
        let spelled = |mark| {
            self.glob.iter().flat_map(|glob| glob.glob().glob().split('/')).any(|part| part.starts_with(mark))
        };
        path.split('/').any(|part| {
            part.starts_with('.') && !spelled('.')
                || part.starts_with('_') && !part.contains('=') && !spelled('_')
        })
    }

    pub fn enters(&self, directory: &str) -> bool {
        !self.is_hidden(directory)
            && self.depth.is_none_or(|depth| directory.split('/').count() < depth)
            && self.filter.is_none_or(|filter| filter.enters(directory))
    }

    pub fn takes(&self, file: &str) -> bool {
        !self.is_hidden(file) && self.glob.as_ref().is_none_or(|glob| glob.is_match(file))
    }
}

impl Storage {
    /// Lists each location. A name that exists is taken as it is, even if it looks like a glob. With a `filter`,
    /// a listing may be empty.
    pub fn list(&self, locations: &[Location], filter: Option<&dyn DirectoryFilter>) -> Result<Vec<Listing>> {
        let may_be_file = |location: &Location| match location {
            Location::Local(path) => !path.is_dir(),
            Location::Object { key, .. } => !location.ends_in_slash() && !key.contains('*'),
            Location::Standard | Location::Http(_) => true,
        };
        let finds: Vec<_> =
            locations.iter().map(|location| may_be_file(location).then(|| self.find(location))).collect();
        let found = locations.iter().zip(finds).map(|(location, find)| (location, find.map(|find| find())));
        found
            .map(|(location, file)| {
                self.search(location, file, filter).map_err(|error| error.in_file(location))
            })
            .collect()
    }

    fn search(
        &self,
        location: &Location,
        file: Option<Result<Input>>,
        filter: Option<&dyn DirectoryFilter>,
    ) -> Result<Listing> {
        let missing = match file {
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => Some(error),
            Some(file) => return Ok(Listing { files: vec![(String::new(), file?)], is_directory: false }),
            None => None,
        };
        let pattern = match location {
            Location::Local(path) => path.to_string_lossy(),
            Location::Object { key, .. } => key.into(),
            Location::Standard | Location::Http(_) => {
                return Err(Error::new(ErrorKind::NotFound, "no such file"));
            }
        };
        let is_local_directory = !location.is_remote() && missing.is_none();
        let as_directory = if pattern.is_empty() || pattern.ends_with('/') {
            pattern.to_string()
        } else {
            format!("{pattern}/")
        };
        let glob = if is_local_directory { None } else { Search::glob(&pattern, filter)? };
        let is_directory = glob.is_none();
        let search = glob.unwrap_or(Search { root: &as_directory, glob: None, depth: None, filter });
        let mut found = match (location, &missing) {
            (Location::Object { bucket, .. }, _) => self.client(bucket)?.list(bucket, &search, &self.context),
            (_, Some(missing)) if is_directory => Err(missing.clone()),
            _ => walk_local(&search),
        }
        // Permission to read an object does not include listing, and then the missing object is the news.
        .map_err(|error| missing.clone().filter(|_| error.kind() == ErrorKind::Access).unwrap_or(error))?;
        if found.is_empty() && filter.is_none() {
            let nothing = |cause| Error::new(ErrorKind::NotFound, cause);
            return Err(if is_directory {
                missing.unwrap_or(nothing("it holds no files"))
            } else {
                nothing("no file matches")
            });
        }
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        let files =
            found.into_iter().map(|(path, file)| Ok((path, self.open(file)?))).collect::<Result<_>>()?;
        Ok(Listing { files, is_directory })
    }
}

fn walk_local(search: &Search) -> Result<Vec<(String, FileRef)>> {
    let root = Path::new(if search.root.is_empty() { "." } else { search.root });
    let below = |path: &Path| {
        let below = path.strip_prefix(root).unwrap_or(path);
        below.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    };
    let failure = |error: walkdir::Error| {
        let path = error.path().unwrap_or(root).display().to_string();
        error.into_io_error().map_or_else(|| Error::data("links form a loop"), Error::from).in_file(path)
    };
    let entries = WalkDir::new(root).min_depth(1).follow_links(true).into_iter();
    let mut found = Vec::new();
    for entry in
        entries.filter_entry(|entry| !entry.file_type().is_dir() || search.enters(&below(entry.path())))
    {
        let entry = match entry {
            // A dangling link matters only if it is one of the files asked for.
            Err(error)
                if error.depth() > 0
                    && error.path().is_some_and(|path| !path.exists() && !search.takes(&below(path))) =>
            {
                continue;
            }
            entry => entry.map_err(failure)?,
        };
        let path = below(entry.path());
        if entry.file_type().is_file() && search.takes(&path) {
            let metadata = entry.metadata().map_err(failure)?;
            let location = Location::Local(entry.path().strip_prefix(".").unwrap_or(entry.path()).into());
            found.push((
                path,
                FileRef { location, size: Some(metadata.len()), version: Some(local::version(&metadata)) },
            ));
        }
    }
    Ok(found)
}
