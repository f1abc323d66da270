//! The local file system. It is read and written directly, without the trip through an async runtime.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use marquet_flow::{Result, read_range};
use tempfile::TempPath;

use crate::input::changed;
use crate::output::exists;

/// A large file is synced while it grows, after each such stretch, so that the last sync has little to wait for.
const SYNC_BYTES: usize = 4 << 20;

/// Changes whenever the file's content does, as far as its clock can tell.
pub fn version(metadata: &Metadata) -> String {
    let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    format!("{}-{}", metadata.len(), modified.unwrap_or_default().as_nanos())
}

/// An open file that refuses to yield bytes of any version but the expected one.
pub struct Pinned {
    file: File,
    version: Option<String>,
}

impl Pinned {
    pub fn new(file: File, version: Option<String>) -> Self {
        Self { file, version }
    }

    fn check(&self) -> Result<()> {
        match &self.version {
            Some(expected) if *expected != version(&self.file.metadata()?) => Err(changed()),
            _ => Ok(()),
        }
    }

    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = read_range(&self.file, range);
        self.check()?;
        Ok(bytes?.into())
    }
}

impl Read for Pinned {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.check()?;
        Ok(length)
    }
}

/// A file under a hidden name beside its target. Dropping it removes it.
pub struct Hidden {
    file: File,
    path: TempPath,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Hidden {
    pub fn beside(target: &Path) -> Result<Self> {
        // A private file stays private when it is replaced.
        Self::within(directory_of(target), fs::metadata(target).ok().map(|replaced| replaced.permissions()))
    }

    pub fn within(directory: &Path, permissions: Option<Permissions>) -> Result<Self> {
        // Readers that glob for data files skip this name by its leading dot or by its ending.
        let mut builder = tempfile::Builder::new();
        builder.prefix(".marquet-").suffix(".tmp").rand_bytes(12);
        let (file, path) = builder.make_in(directory, |path| File::create_new(path))?.into_parts();
        permissions.into_iter().try_for_each(|permissions| file.set_permissions(permissions))?;
        Ok(Self { file, path, unsynced: 0, syncing: None })
    }

    /// Syncs the file and leaves it in place, for [`publish`].
    pub fn keep(mut self) -> Result<PathBuf> {
        self.await_sync()?;
        self.file.sync_all()?;
        self.keep_unsynced()
    }

    pub fn keep_unsynced(mut self) -> Result<PathBuf> {
        self.await_sync()?;
        Ok(self.path.keep().map_err(|error| error.error)?)
    }

    /// The system reports a failed write to one sync only, so every result counts.
    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |sync| sync.join().expect("a sync does not panic"))
    }
}

impl Write for Hidden {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let length = self.file.write(bytes)?;
        self.unsynced += length;
        if self.unsynced >= SYNC_BYTES && self.syncing.as_ref().is_none_or(JoinHandle::is_finished) {
            self.await_sync()?;
            let file = self.file.try_clone()?;
            self.syncing =
                Some(thread::Builder::new().name("marquet-sync".into()).spawn(move || file.sync_data())?);
            self.unsynced = 0;
        }
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Renames a synced hidden file to `target`. On failure the hidden file is removed.
pub fn publish(hidden: &Path, target: &Path, overwrite: bool) -> Result<()> {
    let hidden = TempPath::try_from_path(hidden)?;
    let renamed = if overwrite { hidden.persist(target) } else { hidden.persist_noclobber(target) };
    renamed.map_err(|failure| match failure.error.kind() {
        io::ErrorKind::AlreadyExists => exists(),
        _ => failure.error.into(),
    })?;
    // Not every system can sync a directory, and the file is already in place.
    File::open(directory_of(target)).and_then(|directory| directory.sync_all()).ok();
    Ok(())
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
