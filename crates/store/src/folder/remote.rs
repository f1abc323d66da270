//! A folder on an object store, under a lease that a thread keeps renewing.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};
use marquet_flow::{Pending, Result};
use parking_lot::Mutex;

use super::Held;
use super::journal::{Added, JOURNAL, Journal, Switch};
use super::lease::Lease;
use super::stager::Place;
use crate::remote::{Object, StagedUpload, Uploads};
use crate::{Location, Storage};

/// The lease is confirmed before each batch of this many requests.
const BATCH: usize = 256;
const LEAST_PAUSE: Duration = Duration::from_millis(20);

pub struct Leased {
    storage: Storage,
    root: Location,
    /// `None` once the journal is erased.
    lease: Arc<Mutex<Option<Lease>>>,
    uploads: Uploads,
    _renewing: Sender<()>,
}

impl Leased {
    /// Also carries over to `journal` what an earlier writer left.
    pub fn take(storage: &Storage, root: &Location, journal: &mut Journal) -> Result<Self> {
        let lease = Lease::take(Object::at(storage, &root.join(JOURNAL))?, journal, &storage.context)?;
        *journal = lease.journal.clone();
        let uploads = Uploads::below(root, std::mem::take(&mut journal.uploads));
        let (lease, (renewing, ended)) = (Arc::new(Mutex::new(Some(lease))), bounded(0));
        let (kept, begun) = (lease.clone(), uploads.clone());
        thread::Builder::new().name("marquet-lease".into()).spawn(move || keep(&kept, &begun, &ended))?;
        Ok(Self { storage: storage.clone(), root: root.clone(), lease, uploads, _renewing: renewing })
    }

    /// The outcomes of a request for each item. All of a batch end before any failure is returned.
    fn for_each<I, T>(
        &self,
        items: &[I],
        path: fn(&I) -> &String,
        start: impl Fn(Object, &I) -> Pending<T>,
    ) -> Result<Vec<T>> {
        let mut outcomes = Vec::new();
        for batch in items.chunks(BATCH) {
            self.lease.lock().as_mut().map_or(Ok(()), Lease::confirm)?;
            let started = batch
                .iter()
                .map(|item| Ok(start(Object::at(&self.storage, &self.root.join(path(item)))?, item)));
            let ended: Vec<_> = started.collect::<Result<Vec<_>>>()?.into_iter().map(Pending::wait).collect();
            outcomes.extend(ended.into_iter().collect::<Result<Vec<_>>>()?);
        }
        Ok(outcomes)
    }
}

/// Renews the lease, and records new uploads in it: at once in a young run, and less often as it grows old.
fn keep(lease: &Mutex<Option<Lease>>, uploads: &Uploads, ended: &Receiver<()>) {
    let (started, mut pause) = (Instant::now(), LEAST_PAUSE);
    while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        let mut lease = lease.lock();
        let Some(lease) = lease.as_mut().filter(|lease| lease.journal.lease_seconds > 0.0) else { return };
        let (silence, longest) =
            (lease.renewed.elapsed(), Duration::from_secs_f64(lease.journal.lease_seconds / 4.0));
        let has_news = lease.journal.switch.is_none() && lease.journal.uploads.len() < uploads.count();
        if silence > longest || has_news && silence > started.elapsed() / 8 {
            if has_news {
                lease.journal.uploads = uploads.all();
            }
            // A lease that is lost is reported by the commit, which is conditional too.
            pause = if lease.save().is_ok() { LEAST_PAUSE } else { longest };
        }
    }
}

impl Held for Leased {
    fn save(&mut self, journal: &Journal) -> Result<()> {
        let mut lease = self.lease.lock();
        let Some(lease) = lease.as_mut() else { return Ok(()) };
        let uploads = if journal.switch.is_some() { Vec::new() } else { self.uploads.all() };
        let beat = lease.journal.beat;
        lease.journal = journal.clone();
        (lease.journal.beat, lease.journal.uploads) = (beat, uploads);
        lease.save()
    }

    fn erase(&mut self) -> Result<()> {
        let mut lease = self.lease.lock();
        lease.as_mut().map_or(Ok(()), Lease::erase)?;
        *lease = None;
        Ok(())
    }

    fn staging(&mut self) -> Result<Place> {
        Ok(Place::Uploads(self.uploads.clone()))
    }

    fn prepare(&mut self, _: &Switch) -> Result<()> {
        Ok(())
    }

    fn add(&mut self, adds: &[Added]) -> Result<bool> {
        let complete = |object: Object, added: &Added| {
            StagedUpload::complete_once(
                &object,
                added.staged.clone(),
                added.parts.clone(),
                added.size,
                added.replaces.clone(),
            )
        };
        let are_there = self.for_each(adds, |added| &added.path, complete)?;
        let unfinished = adds.iter().filter(|_| are_there.contains(&false));
        self.uploads.set(unfinished.map(|added| (added.path.clone(), added.staged.clone())).collect());
        Ok(!are_there.contains(&false))
    }

    fn remove(&mut self, paths: &[String]) -> Result<()> {
        self.for_each(paths, |path| path, |object, _| object.delete()).map(drop)
    }

    /// It needs no lease, since these uploads are in no switch.
    fn discard(&mut self) -> Result<()> {
        abort_uploads(&self.storage, &self.root, self.uploads.all())?;
        self.uploads.set(Vec::new());
        self.lease.lock().iter_mut().for_each(|lease| lease.journal.uploads.clear());
        Ok(())
    }
}

/// Each upload is its path below `root`, and its id.
pub fn abort_uploads(storage: &Storage, root: &Location, uploads: Vec<(String, String)>) -> Result<()> {
    let abort =
        |(path, id): (String, String)| Ok(StagedUpload::abort(&Object::at(storage, &root.join(&path))?, id));
    uploads.into_iter().map(abort).collect::<Result<Vec<_>>>()?.into_iter().try_for_each(Pending::wait)
}
