use std::fs::Permissions;
use std::path::PathBuf;

use crossbeam_channel::Sender;
use marquet_flow::{Error, Pending, Result};

use super::journal::Added;
use crate::local::Hidden;
use crate::output::{Backend, State};
use crate::remote::{Object, StagedUpload, Upload, Uploads};
use crate::{Location, Output, StagedFile, Storage};

/// Makes the files of one change to a folder, from any thread.
#[derive(Clone)]
pub struct Stager {
    pub(super) root: Location,
    pub(super) storage: Storage,
    pub(super) place: Place,
    pub(super) alive: Sender<()>,
}

#[derive(Clone)]
pub(super) enum Place {
    Directory(PathBuf, Option<Permissions>),
    Uploads(Uploads),
}

impl Stager {
    /// Gives local files the permissions of this one, so that a private dataset stays private.
    pub fn like(mut self, file: &Location) -> Self {
        if let (Place::Directory(_, permissions), Location::Local(path)) = (&mut self.place, file) {
            *permissions = path.metadata().ok().map(|metadata| metadata.permissions());
        }
        self
    }

    /// A file for this path below the root. Once finished, it must pass through [`Stager::settle`].
    pub fn create(&self, path: &str) -> Result<Output> {
        let target = self.root.join(path);
        let backend = match &self.place {
            Place::Directory(staging, permissions) => {
                Hidden::within(staging, permissions.clone()).map(Backend::Unsynced)
            }
            Place::Uploads(uploads) => Object::at(&self.storage, &target).map(|object| {
                Backend::Remote(Box::new(Upload::new(object, uploads.clone(), &self.storage.context)))
            }),
        };
        Ok(Output::new(target.clone(), backend.map_err(|error| error.in_file(target))?).digested())
    }

    /// Starts to send a small remote file to its store, where it outlives this process.
    pub fn settle(&self, file: StagedFile) -> Result<Pending<StagedFile>> {
        let (Place::Uploads(uploads), State::Remote(StagedUpload::Whole(bytes))) = (&self.place, &file.state)
        else {
            return Ok(Pending::ready(file, &self.storage.context.cancel));
        };
        let (object, bytes, alive) =
            (Object::at(&self.storage, &file.target)?, bytes.clone(), self.alive.clone());
        Ok(StagedUpload::of_one_part(&object, bytes, uploads, move |upload| {
            drop(alive);
            StagedFile { state: State::Remote(upload), ..file }
        }))
    }
}

pub(super) fn added(path: String, file: StagedFile, replaces: Option<String>) -> Result<Added> {
    let (staged, parts) = match file.state {
        State::Unsynced(hidden) => (Location::Local(hidden).name(), Vec::new()),
        State::Remote(StagedUpload::Parts { id, parts }) => (id, parts),
        _ => return Err(Error::internal("a file was not staged in the folder")),
    };
    Ok(Added { path, size: file.size, staged, parts, replaces })
}
