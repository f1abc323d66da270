//! Turns what the user named (a file, a directory or a glob) into files.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use marquet_flow::{Error, ErrorKind, Memory, Result};
use walkdir::WalkDir;

use crate::folder::view;
use crate::remote::Requests;
use crate::{FileRef, Input, Location, Storage, local};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// The files that one argument names, in the order of their paths.
pub struct Listing {
    /// Each file with its path below the directory, or below the literal start of the glob.
    pub files: Vec<(String, Input)>,
    /// The argument was a directory, so it may hold files that are not data.
    pub is_directory: bool,
    /// The paths of what was passed over for its name.
    pub hidden: Vec<String>,
    /// What the paths start from.
    pub root: Location,
}

/// What one walk met.
#[derive(Default)]
pub(crate) struct Found {
    pub files: Vec<(String, FileRef)>,
    pub hidden: Vec<String>,
    pub requests: Requests,
}

impl Found {
    /// Whether the search takes this file.
    pub fn offer(&mut self, file: &str, search: &Search) -> bool {
        self.hidden.extend(search.is_hidden(file).then(|| file.to_owned()));
        search.takes(file)
    }

    pub fn is_one_response(&self) -> bool {
        self.requests.is_one_response
    }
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
    /// A writer may see a folder that readers must not, since it is there to mend it.
    pub is_for_writer: bool,
}

impl<'a> Search<'a> {
    fn glob(pattern: &'a str, filter: Option<&'a dyn DirectoryFilter>) -> Result<Option<Self>> {
        let Some(wildcard) = pattern.find(GLOB_CHARACTERS) else { return Ok(None) };
        let (root, rest) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
        let glob = GlobBuilder::new(rest).literal_separator(true).build().map_err(Error::usage)?;
        let depth = (!rest.contains("**")).then(|| rest.split('/').count());
        Ok(Some(Self { root, glob: Some(glob.compile_matcher()), depth, filter, is_for_writer: false }))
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

    /// Whether a walk would come to this file and take it.
    pub fn reaches(&self, file: &str) -> bool {
        file.match_indices('/').all(|(slash, _)| self.enters(&file[..slash])) && self.takes(file)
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
            Some(file) => {
                let files = vec![(String::new(), file?)];
                return Ok(Listing {
                    files,
                    is_directory: false,
                    hidden: Vec::new(),
                    root: location.clone(),
                });
            }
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
        let search = glob.unwrap_or(Search {
            root: &as_directory,
            glob: None,
            depth: None,
            filter,
            is_for_writer: false,
        });
        let listing = match &missing {
            Some(missing) if is_directory && !location.is_remote() => Err(missing.clone()),
            _ => self.walk(location, &search),
        }
        // Permission to read an object does not include listing, and then the missing object is the news.
        .map_err(|error| missing.clone().filter(|_| error.kind() == ErrorKind::Access).unwrap_or(error))?;
        if listing.files.is_empty() && filter.is_none() {
            let nothing = |cause| Error::new(ErrorKind::NotFound, cause);
            return Err(if is_directory {
                missing.unwrap_or(nothing("it holds no files"))
            } else {
                nothing("no file matches")
            });
        }
        Ok(listing)
    }

    /// What is in an output's directory, which need not exist. Its name is never a glob.
    pub fn list_directory(&self, directory: &Location) -> Result<Listing> {
        let root = match directory.join("") {
            Location::Object { key, .. } => key,
            Location::Local(path) if path.is_dir() => path.to_string_lossy().into(),
            root => return Ok(Listing { files: Vec::new(), is_directory: true, hidden: Vec::new(), root }),
        };
        let search = Search { root: &root, glob: None, depth: None, filter: None, is_for_writer: true };
        self.walk(directory, &search).map_err(|error| error.in_file(directory))
    }

    fn walk(&self, location: &Location, search: &Search) -> Result<Listing> {
        let (root, is_directory) = (location.at(search.root), search.glob.is_none());
        let (files, hidden) = view::settled(self, &root, search, |earlier| {
            let mut found = match location {
                Location::Object { bucket, .. } => self.client(bucket)?.list(
                    bucket,
                    search,
                    earlier.map(|found| &found.requests),
                    &self.context,
                ),
                _ => walk_local(search, &self.context.memory),
            }?;
            found.files.sort_by(|(a, _), (b, _)| a.cmp(b));
            Ok(found)
        })?;
        Ok(Listing { files, is_directory, hidden, root })
    }
}

fn walk_local(search: &Search, memory: &Memory) -> Result<Found> {
    let root = Path::new(if search.root.is_empty() { "." } else { search.root });
    let below = |path: &Path| {
        let below = path.strip_prefix(root).unwrap_or(path);
        below.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    };
    let failure = |error: walkdir::Error| {
        let path = error.path().unwrap_or(root).display().to_string();
        error.into_io_error().map_or_else(|| Error::data("links form a loop"), Error::from).in_file(path)
    };
    let (mut entries, mut found) =
        (WalkDir::new(root).min_depth(1).follow_links(true).into_iter(), Found::default());
    while let Some(entry) = entries.next() {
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
        let is_taken = found.offer(&path, search);
        if entry.file_type().is_dir() && !search.enters(&path) {
            entries.skip_current_dir();
        } else if entry.file_type().is_file() && is_taken {
            let metadata = entry.metadata().map_err(failure)?;
            let location = Location::Local(entry.path().strip_prefix(".").unwrap_or(entry.path()).into());
            found.files.push((
                path,
                FileRef { location, size: Some(metadata.len()), version: Some(local::version(&metadata)) },
            ));
            memory.hold_files(found.files.len(), 0)?;
        }
    }
    Ok(found)
}
