//! Changes many files of a folder as one: stage, commit a journal, add, remove, erase the journal.
//!
//! The journal's commit decides the outcome. Whoever next holds the folder undoes a run that died before it, and
//! finishes one that died after; until then, [`view`] gives readers the old files or the new.

mod journal;
mod lease;
mod local;
mod remote;
mod stager;
pub(crate) mod view;
mod workplace;

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use crossbeam_channel::{Receiver, bounded};
use marquet_flow::{Error, ErrorKind, Result};

use self::journal::{Added, Journal, Switch};
pub use self::journal::{JOURNAL, JobId};
pub use self::local::LOCK;
pub use self::stager::Stager;
pub use self::workplace::Workplace;
use crate::{Location, StagedFile, Storage};

/// In the folder's root.
const STAGING: &str = ".marquet-staging";

/// What differs between a disk and an object store. Every step may be repeated.
trait Held: Send {
    /// Replaces the journal. It fails if the folder has passed to another writer.
    fn save(&mut self, journal: &Journal) -> Result<()>;

    fn erase(&mut self) -> Result<()>;

    fn staging(&mut self) -> Result<stager::Place>;

    /// Does what can fail, and be undone, before the commit.
    fn prepare(&mut self, switch: &Switch) -> Result<()>;

    /// Returns false if a staged file no longer exists.
    fn add(&mut self, adds: &[Added]) -> Result<bool>;

    fn remove(&mut self, paths: &[String]) -> Result<()>;

    /// Removes whatever is staged.
    fn discard(&mut self) -> Result<()>;
}

/// A folder that this writer alone may change. Dropping it undoes what was not committed.
pub struct Folder {
    root: Location,
    storage: Storage,
    held: Box<dyn Held>,
    /// As it may have been saved.
    journal: Journal,
    /// Disconnects when no [`Stager`] is left.
    stagers: Option<Receiver<()>>,
    is_closed: bool,
}

impl Storage {
    /// Waits for any other writer, and settles what a dead one left. `request` is that of the job's [`JobId`].
    pub fn hold(&self, root: &Location, request: &str, lease_seconds: f64) -> Result<Folder> {
        let hold = || {
            let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
            let run = format!("{:011x}{:08x}", now.as_millis(), fastrand::u32(..));
            let mut journal = Journal::new(&run, lease_seconds);
            let held: Box<dyn Held> = match root {
                Location::Local(path) => Box::new(local::Locked::take(path, &mut journal, &self.context)?),
                Location::Object { .. } => Box::new(remote::Leased::take(self, root, &mut journal)?),
                _ => return Err(Error::usage("a dataset cannot be written there")),
            };
            let (root, storage) = (root.clone(), self.clone());
            let mut folder = Folder { root, storage, held, journal, stagers: None, is_closed: false };
            folder.recover(request).map(|()| folder)
        };
        hold().map_err(|error| error.in_file(root))
    }
}

impl Folder {
    /// Unique to this run, and in the order of time.
    pub fn run(&self) -> &str {
        &self.journal.run
    }

    /// An earlier run of the same request, whose change is now in place although it failed or was killed.
    pub fn finished(&self) -> Option<&JobId> {
        self.journal.finished.as_ref()
    }

    /// Starts afresh: anything staged so far is discarded. Earlier stagers must have been dropped.
    pub fn stager(&mut self) -> Result<Stager> {
        if self.stagers.is_some() {
            self.discard()?;
        }
        let (alive, stagers) = bounded(0);
        self.stagers = Some(stagers);
        let place = self.held.staging().map_err(|error| error.in_file(&self.root))?;
        Ok(Stager { root: self.root.clone(), storage: self.storage.clone(), place, alive })
    }

    /// Puts staged files at their paths and removes others, which are given with their versions, as one change.
    pub fn switch(
        mut self,
        job: JobId,
        adds: Vec<(String, StagedFile)>,
        mut removes: BTreeMap<String, String>,
    ) -> Result<()> {
        let added = |(path, file): (String, _)| {
            let replaces = removes.remove(&path);
            stager::added(path, file, replaces)
        };
        let adds = adds.into_iter().map(added).collect::<Result<_>>()?;
        let switch = Switch { job, adds, removes: removes.into_keys().collect(), is_added: false };
        self.commit(switch).map_err(|error| error.in_file(&self.root))?;
        let unfinished = |error: Error| {
            error.with_hint(
                "The change is committed but not finished: run the same command again to finish it",
            )
        };
        match self.finish_switch() {
            Ok(true) => self.close().map_err(unfinished),
            Ok(false) => {
                Err(Error::new(ErrorKind::Io, "the staged files were lost").with_hint("Run the job again"))
            }
            Err(error) => Err(unfinished(error)),
        }
        .map_err(|error| error.in_file(&self.root))
    }

    /// Ends a job that has nothing to change.
    pub fn release(mut self) -> Result<()> {
        self.journal.mixed_by.iter().try_for_each(|_| Err(journal::mixed().in_file(&self.root)))?;
        self.close().map_err(|error| error.in_file(&self.root))
    }

    fn commit(&mut self, switch: Switch) -> Result<()> {
        self.held.prepare(&switch)?;
        self.storage.context.cancel.check()?;
        let undone = self.journal.clone();
        (self.journal.switch, self.journal.finished) = (Some(switch), None);
        // A save that failed may still have happened, so the staged files stay unless it is taken back.
        self.held.save(&self.journal).inspect_err(|_| {
            if self.held.save(&undone).is_ok() {
                self.journal = undone;
            }
        })
    }

    /// Returns false if staged files were lost, and the switch was given up.
    fn finish_switch(&mut self) -> Result<bool> {
        let Some(mut switch) = self.journal.switch.clone() else { return Ok(true) };
        if !switch.is_added && !self.held.add(&switch.adds)? {
            self.held.discard()?;
            let fresh = switch.adds.iter().filter(|added| added.replaces.is_none());
            self.held.remove(&fresh.map(|added| added.path.clone()).collect::<Vec<_>>())?;
            (self.journal.mixed_by, self.journal.switch) =
                (self.journal.mixed_by.take().or(switch.reuses_names().then_some(switch.job.request)), None);
            return Ok(false);
        }
        if !switch.removes.is_empty() {
            switch.is_added = true;
            self.journal.switch = Some(switch.clone());
            self.held.save(&self.journal)?;
            self.held.remove(&switch.removes)?;
        }
        (self.journal.finished, self.journal.switch, self.journal.mixed_by) = (Some(switch.job), None, None);
        Ok(true)
    }

    fn recover(&mut self, request: &str) -> Result<()> {
        if self.journal.switch.is_some() {
            let outcome =
                if self.finish_switch()? { "finished" } else { "given up, since its staged files were lost" };
            self.storage.context.progress.note("recovered", format!("an interrupted write was {outcome}"));
            self.held.save(&self.journal)?;
        }
        if self.journal.mixed_by.as_ref().is_some_and(|mixer| mixer != request) {
            return Err(journal::mixed());
        }
        self.journal.finished.take_if(|job| job.request != request);
        self.discard().and_then(|()| self.clear_workplaces())
    }

    fn discard(&mut self) -> Result<()> {
        // Work that is under way could otherwise stage a file afterwards.
        self.stagers.take().into_iter().flatten().for_each(drop);
        self.held.discard()
    }

    fn clear_workplaces(&mut self) -> Result<()> {
        self.journal
            .workplaces
            .iter()
            .try_for_each(|run| workplace::clear(&self.storage, &self.root, run))?;
        self.journal.workplaces.clear();
        Ok(())
    }

    /// The journal goes last, so that a rerun after any failure knows the job.
    fn close(&mut self) -> Result<()> {
        self.discard()?;
        self.clear_workplaces()?;
        self.held.erase()?;
        self.is_closed = true;
        Ok(())
    }
}

impl Drop for Folder {
    /// The error that led here is the one to report, and the next writer repeats whatever fails.
    fn drop(&mut self) {
        if self.is_closed {
            return;
        }
        let is_undone =
            self.journal.switch.is_none() && self.discard().is_ok() && self.clear_workplaces().is_ok();
        if !(is_undone && self.journal.is_blank() && self.held.erase().is_ok()) {
            self.journal.lease_seconds = 0.0;
            self.held.save(&self.journal).ok();
        }
    }
}
