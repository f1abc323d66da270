//! Lets other processes stage files in a folder that one writer holds, and pass files to each other there.

use std::io::Write;

use marquet_flow::{Cancel, Error, Result};
use serde::{Deserialize, Serialize};

use super::remote::abort_uploads;
use super::stager::Place;
use super::{Folder, STAGING, Stager};
use crate::output::State;
use crate::remote::{Object, Uploads};
use crate::{FileRef, Location, Output, Storage};

/// On a store, a worker leaves a notice here of each upload that it begins, since it may die before it can report.
const NOTICES: &str = "uploads";

/// It ends, with all that is in it, when its folder is released.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Workplace {
    root: Location,
    run: String,
    /// A file that only those who share the folder can read.
    proof: Option<FileRef>,
}

fn directory(root: &Location, run: &str) -> Location {
    root.join(&format!("{STAGING}/{run}/"))
}

impl Folder {
    pub fn workplace(&mut self) -> Result<Workplace> {
        let root = match self.held.staging()? {
            Place::Directory(staging, _) => Location::Local(staging).parent(),
            Place::Uploads(_) => {
                self.journal.workplaces.push(self.journal.run.clone());
                self.held.save(&self.journal).map(|()| self.root.clone())?
            }
        };
        let mut workplace = Workplace { root, run: self.journal.run.clone(), proof: None };
        let mut proof = workplace.create_scratch(&self.storage)?;
        proof.write_all(workplace.run.as_bytes())?;
        workplace.proof = Some(workplace.share(proof, &self.storage)?);
        Ok(workplace)
    }
}

impl Workplace {
    pub fn run(&self) -> &str {
        &self.run
    }

    /// Fails unless this process sees the same folder.
    pub fn check(&self, storage: &Storage) -> Result<()> {
        let read = |proof: &FileRef| {
            storage.open(proof.clone())?.fetch(0..self.run.len() as u64, &storage.context).wait()
        };
        let unseen = |error: Error| {
            Error::new(error.kind(), format!("the output's folder cannot be reached ({})", error.cause()))
        };
        self.proof
            .iter()
            .try_for_each(|proof| read(proof).map(drop))
            .map_err(|error| unseen(error).in_file(&self.root))
    }

    pub fn stager(&self, storage: &Storage) -> Stager {
        let place = match &self.root {
            Location::Local(root) => Place::Directory(root.join(STAGING), None),
            root => Place::Uploads(
                Uploads::below(root, Vec::new()).with_notices(directory(root, &self.run).join(NOTICES)),
            ),
        };
        Stager {
            root: self.root.clone(),
            storage: storage.clone(),
            place,
            alive: crossbeam_channel::bounded(0).0,
        }
    }

    /// A file for [`Workplace::share`]. Each has a new name, so a task that is run twice cannot spoil the first's.
    pub fn create_scratch(&self, storage: &Storage) -> Result<Output> {
        self.stager(storage).create(&format!("{STAGING}/{}/{:032x}", self.run, fastrand::u128(..)))
    }

    /// Makes the file readable to the other processes.
    pub fn share(&self, scratch: Output, storage: &Storage) -> Result<FileRef> {
        let file = scratch.finish()?;
        let (location, size) = (
            if let State::Unsynced(path) = &file.state {
                Location::Local(path.clone())
            } else {
                file.target.clone()
            },
            Some(file.size),
        );
        if location.is_remote() {
            storage.publish(file, true)?;
        }
        Ok(FileRef { location, size, version: None })
    }
}

/// Removes what a run's workers left on a store. An upload that a switch has completed is not harmed.
pub(super) fn clear(storage: &Storage, root: &Location, run: &str) -> Result<()> {
    let mut storage = storage.clone();
    storage.context.cancel = Cancel::default();
    let files = storage.list_directory(&directory(root, run))?.files;
    let notices = files.iter().filter(|(path, _)| path.starts_with(NOTICES));
    let notices: Vec<_> = notices
        .map(|(_, notice)| notice.fetch(0..notice.file().size.unwrap_or(0), &storage.context))
        .collect();
    let upload = |notice: crate::Fetch| serde_json::from_slice(&notice.wait()?).map_err(Error::data);
    abort_uploads(&storage, root, notices.into_iter().map(upload).collect::<Result<_>>()?)?;
    let deleted = files.iter().map(|(_, file)| Ok(Object::at(&storage, &file.file().location)?.delete()));
    deleted.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(|deleted| deleted.wait())
}
