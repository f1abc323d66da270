//! What a reader sees of a folder that is being switched, or whose writer died: the old files or the new.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use marquet_flow::{Error, ErrorKind, Result};

use super::journal::{JOURNAL, Switch, mixed};
use super::lease::Stored;
use super::local::{LOCK, read_journal, staged_path};
use crate::list::{Found, Search};
use crate::remote::Object;
use crate::{FileRef, Input, Location, Storage, local};

/// Each with its path.
type Files = Vec<(String, Input)>;

const MOST_TRIES: usize = 5;

/// The files that `walk` finds, at one moment and on one side of any switch. `walk` is given its last result.
///
/// A listing takes time. If a second one equals it, both show the folder as it was in between, when its
/// journals were read.
pub fn settled(
    storage: &Storage,
    root: &Location,
    search: &Search,
    walk: impl Fn(Option<&Found>) -> Result<Found>,
) -> Result<(Files, Vec<String>)> {
    let (mut found, mut switches, mut has_writer) = (walk(None)?, Vec::new(), false);
    for tries in 1.. {
        let places = journal_places(search, &found, root.is_remote());
        // No writer takes a lease, stages and switches within the time of one response.
        if found.is_one_response() && places.is_empty() {
            break;
        }
        switches = read_switches(storage, root, places, search.is_for_writer)?;
        let again = walk(Some(&found))?;
        let is_same = again.files == found.files
            && journal_places(search, &again, true) == journal_places(search, &found, true);
        has_writer |= [&found, &again]
            .iter()
            .flat_map(|found| &found.hidden)
            .any(|path| path.ends_with(JOURNAL) || path.ends_with(LOCK));
        found = again;
        match (is_same, tries < MOST_TRIES) {
            (false, true) => {}
            (false, false) if has_writer => {
                return Err(Error::new(ErrorKind::Io, "a writer is changing its files")
                    .with_hint("Run the job again"));
            }
            _ => break,
        }
    }
    let mut files = found
        .files
        .into_iter()
        .map(|(path, file)| Ok((path, storage.open(file)?)))
        .collect::<Result<Vec<_>>>()?;
    for (place, switch) in switches {
        apply(&switch, &place, &mut files, root, search)?;
        storage.context.progress.note("unfinished_write", "a write to the input is unfinished; it was left out or read whole, but other tools may see a mix");
    }
    Ok((files, found.hidden))
}

/// The directories whose journals could bear on the search: where one was seen, and above a root that is a partition.
fn journal_places(search: &Search, found: &Found, is_remote: bool) -> BTreeSet<String> {
    let seen = found
        .hidden
        .iter()
        .filter_map(|path| Some(format!("{}{}", search.root, path.strip_suffix(JOURNAL)?)));
    let above = std::iter::successors(Some(search.root), |directory| {
        let start = directory.strip_suffix('/')?.rfind('/').map_or(0, |slash| slash + 1);
        directory[start..].contains('=').then_some(&directory[..start])
    });
    seen.chain(above.skip(usize::from(is_remote)).map(String::from)).collect()
}

fn read_switches(
    storage: &Storage,
    root: &Location,
    places: BTreeSet<String>,
    is_for_writer: bool,
) -> Result<Vec<(String, Switch)>> {
    let mut switches = Vec::new();
    for place in places {
        let journal = if root.is_remote() {
            let object = Object::at(storage, &root.at(&place).join(JOURNAL))?;
            match Stored::fetch(&object, &storage.context.cancel).wait() {
                // Permission may end at the root.
                Err(error) if error.kind() == ErrorKind::Access && !root.at(&place).is_within(root) => None,
                stored => stored?.map(|stored| stored.journal(&object)).transpose()?,
            }
        } else {
            read_journal(Path::new(&place))?
        };
        if !is_for_writer && journal.as_ref().is_some_and(|journal| journal.mixed_by.is_some()) {
            return Err(mixed());
        }
        switches.extend(journal.and_then(|journal| journal.switch).map(|switch| (place, switch)));
    }
    Ok(switches)
}

/// Staged local files can be read, so there the new data counts from the commit. Uploads cannot, so on a store it
/// counts once all are complete.
fn apply(switch: &Switch, place: &str, files: &mut Files, root: &Location, search: &Search) -> Result<()> {
    let below = |path: &String| format!("{place}{path}").strip_prefix(search.root).map(String::from);
    let is_new = switch.is_added || !root.is_remote();
    if !is_new && switch.reuses_names() {
        let error = Error::new(ErrorKind::Io, "a write that reuses the names of old files is unfinished");
        return Err(error.with_hint("Wait for it, or run it again to finish it"));
    }
    let adds = switch.adds.iter().map(|added| &added.path).filter(|_| !switch.is_added);
    let unlisted: HashSet<_> =
        adds.chain(switch.removes.iter().filter(|_| is_new)).filter_map(below).collect();
    files.retain(|(path, _)| !unlisted.contains(path));
    for added in switch.adds.iter().filter(|_| is_new && !switch.is_added) {
        let Some(path) = below(&added.path).filter(|path| search.reaches(path)) else { continue };
        let (staged, target) = (staged_path(Path::new(place), added)?, Path::new(place).join(&added.path));
        let stored = if staged.exists() { staged } else { target.clone() };
        let metadata = stored.metadata().map_err(|error| Error::from(error).in_file(target.display()))?;
        let (size, version) = (Some(metadata.len()), Some(local::version(&metadata)));
        files.push((
            path,
            Input::stored_at(stored, FileRef { location: Location::Local(target), size, version }),
        ));
    }
    files.sort_by(|(a, _), (b, _)| a.cmp(b));
    Ok(())
}
