//! The journal object as a lease. Every save is conditional on the version last seen, so a writer whose lease was
//! taken cannot commit, however long it was paused and whatever the clocks say.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use marquet_flow::{Cancel, Context, Error, ErrorKind, Pending, Result};
use object_store::{Error as StoreError, ObjectStoreExt, PutMode, UpdateVersion};

use super::journal::Journal;
use crate::remote::Object;

const LOOK_EVERY: Duration = Duration::from_millis(150);
/// A lease that is this much overdue by the store's clock is not watched first.
const CLOCK_ERROR_SECONDS: f64 = 120.0;

pub struct Lease {
    object: Object,
    /// What the next save writes.
    pub journal: Journal,
    version: UpdateVersion,
    /// When the last save that succeeded was sent.
    pub renewed: Instant,
}

pub struct Stored {
    bytes: Bytes,
    version: UpdateVersion,
    modified: SystemTime,
}

impl Stored {
    pub fn fetch(object: &Object, cancel: &Cancel) -> Pending<Option<Self>> {
        object.spawn(cancel, async |connection, path| match connection.store.get(&path).await {
            Err(StoreError::NotFound { .. }) => Ok(None),
            found => {
                let (meta, found) = found.map(|found| (found.meta.clone(), found))?;
                let version = UpdateVersion { e_tag: meta.e_tag, version: meta.version };
                Ok(Some(Self { bytes: found.bytes().await?, version, modified: meta.last_modified.into() }))
            }
        })
    }

    pub fn journal(&self, object: &Object) -> Result<Journal> {
        Journal::decode(&self.bytes).map_err(|error| error.in_file(&object.file.location))
    }
}

impl Lease {
    /// Waits until there is no journal, or its writer has been silent for its lease. What that writer left is
    /// carried over to `journal`.
    pub fn take(object: Object, journal: &Journal, context: &Context) -> Result<Self> {
        let mut watched: Option<(UpdateVersion, Instant)> = None;
        loop {
            let (mut journal, mut mode) = (journal.clone(), PutMode::Create);
            if let Some(stored) = Stored::fetch(&object, &context.cancel).wait()? {
                let earlier = stored.journal(&object)?;
                watched.take_if(|(version, _)| *version != stored.version);
                let silence = watched.get_or_insert((stored.version.clone(), Instant::now())).1.elapsed();
                let age = stored.modified.elapsed().unwrap_or_default().as_secs_f64();
                // It is our own if the answer to an earlier try was lost.
                if earlier.run != journal.run
                    && silence.as_secs_f64().max(age - CLOCK_ERROR_SECONDS) < earlier.lease_seconds
                {
                    context.wait_for_writer(LOOK_EVERY)?;
                    continue;
                }
                journal.inherit(earlier);
                mode = PutMode::Update(stored.version);
            }
            let renewed = Instant::now();
            if let Some(version) = put(&object, &journal, mode)? {
                return Ok(Self { object, journal, version, renewed });
            }
            context.wait_for_writer(Cancel::POLL)?;
        }
    }

    pub fn save(&mut self) -> Result<()> {
        let sent = Instant::now();
        self.journal.beat += 1;
        self.version = loop {
            if let Some(version) = put(&self.object, &self.journal, PutMode::Update(self.version.clone()))? {
                break version;
            }
            // An earlier save may have happened although its answer was lost.
            match Stored::fetch(&self.object, &Cancel::default()).wait()? {
                Some(stored)
                    if stored.version != self.version
                        && stored.journal(&self.object)?.run == self.journal.run =>
                {
                    self.version = stored.version;
                }
                _ => {
                    let cause = "this run was silent for so long that another writer took over the dataset";
                    return Err(Error::new(ErrorKind::Io, cause)
                        .with_hint("Run it again, perhaps with a larger --lease-seconds"));
                }
            }
        };
        self.renewed = sent;
        Ok(())
    }

    /// Called before any step that cannot be made conditional.
    pub fn confirm(&mut self) -> Result<()> {
        if self.renewed.elapsed().as_secs_f64() > self.journal.lease_seconds / 2.0 {
            self.save()
        } else {
            Ok(())
        }
    }

    pub fn erase(&mut self) -> Result<()> {
        self.confirm()?;
        self.object.delete().wait()
    }
}

/// `None` if the condition failed.
fn put(object: &Object, journal: &Journal, mode: PutMode) -> Result<Option<UpdateVersion>> {
    let bytes = Bytes::from(journal.encode());
    let put = object.spawn(&Cancel::default(), async move |connection, path| {
        match connection.store.put_opts(&path, bytes.into(), mode.into()).await {
            Err(
                StoreError::AlreadyExists { .. }
                | StoreError::Precondition { .. }
                | StoreError::NotModified { .. },
            ) => Ok(None),
            put => put.map(|put| Some(put.into())),
        }
    });
    put.wait()
}
