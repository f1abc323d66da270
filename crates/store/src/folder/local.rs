//! A folder on a disk, under a lock that ends with its process.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind::*, Write};
use std::path::{Path, PathBuf};

use marquet_flow::{Cancel, Context, Error, ErrorKind, Result};
use same_file::Handle;

use super::journal::{Added, JOURNAL, Journal, Switch, is_below_root};
use super::stager::Place;
use super::{Held, STAGING};

/// It is empty, so every reader skips it.
pub const LOCK: &str = ".marquet-lock";
/// With more paths than this, syncing their file system is quicker than syncing each.
#[cfg(target_os = "linux")]
const FEW_PATHS: usize = 32;

pub struct Locked {
    /// Without links.
    root: PathBuf,
    /// Directories that this run made, parents first. Those that stay empty are removed.
    made: Vec<PathBuf>,
    _lock: Handle,
}

impl Locked {
    /// Also carries over to `journal` what an earlier writer left.
    pub fn take(root: &Path, journal: &mut Journal, context: &Context) -> Result<Self> {
        let root = std::path::absolute(root)?;
        let mut made: Vec<_> =
            root.ancestors().take_while(|path| !path.exists()).map(PathBuf::from).collect();
        made.reverse();
        let lock = loop {
            match try_lock(&root) {
                Ok(Some(lock)) => break lock,
                Ok(None) => context.wait_for_writer(Cancel::POLL)?,
                Err(error) => {
                    remove_if_empty(made.iter().rev());
                    return Err(match error.kind() {
                        AlreadyExists | NotADirectory => {
                            Error::new(ErrorKind::Exists, "it is a file, and a dataset is a directory")
                        }
                        _ => error.into(),
                    });
                }
            }
        };
        let mut locked = Self { root, made, _lock: lock };
        locked.root = locked.root.canonicalize()?;
        read_journal(&locked.root)?.into_iter().for_each(|earlier| journal.inherit(earlier));
        Ok(locked)
    }

    /// The directories between the root and these files, parents first.
    fn directories<'a>(&self, paths: impl Iterator<Item = &'a String>) -> BTreeSet<PathBuf> {
        paths
            .flat_map(|path| path.match_indices('/').map(|(slash, _)| self.root.join(&path[..slash])))
            .collect()
    }

    fn sync<'a>(&'a self, paths: impl ExactSizeIterator<Item = &'a PathBuf>) -> Result<()> {
        #[cfg(target_os = "linux")]
        if paths.len() > FEW_PATHS {
            let root = File::open(&self.root)?;
            // SAFETY: the descriptor is open for the whole call.
            let failed = unsafe { libc::syncfs(std::os::fd::AsRawFd::as_raw_fd(&root)) } != 0;
            return if failed { Err(io::Error::last_os_error().into()) } else { Ok(()) };
        }
        // Windows syncs only what is open for writing, and no directory.
        let sync = |path: &Path| File::options().read(true).write(cfg!(windows)).open(path)?.sync_all();
        let all = paths.chain([&self.root]).filter(|path| cfg!(unix) || !path.is_dir());
        Ok(all.into_iter().try_for_each(|path| unless_absent(sync(path)))?)
    }
}

/// `None` if another writer has it, or had it and removed it since it was opened.
fn try_lock(root: &Path) -> io::Result<Option<Handle>> {
    fs::create_dir_all(root)?;
    let file = match File::options().create(true).append(true).open(root.join(LOCK)) {
        Err(error) if error.kind() == NotFound => return Ok(None),
        file => file?,
    };
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    let lock = Handle::from_file(file)?;
    match Handle::from_path(root.join(LOCK)) {
        Err(error) if error.kind() == NotFound => Ok(None),
        named => Ok((named? == lock).then_some(lock)),
    }
}

pub fn read_journal(root: &Path) -> Result<Option<Journal>> {
    let path = root.join(JOURNAL);
    match fs::read(&path) {
        Err(error) if error.kind() == NotFound => Ok(None),
        bytes => bytes.map_err(Error::from).and_then(|bytes| Journal::decode(&bytes)).map(Some),
    }
    .map_err(|error| error.in_file(path.display()))
}

/// Where an added file waits until it is renamed.
pub fn staged_path(root: &Path, added: &Added) -> Result<PathBuf> {
    let path = root.join(STAGING).join(&added.staged);
    if is_below_root(&added.staged) { Ok(path) } else { Err(Error::data("the journal is damaged")) }
}

fn unless_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == NotFound { Ok(()) } else { Err(error) })
}

fn remove_if_empty<'a>(directories: impl Iterator<Item = &'a PathBuf>) {
    directories.for_each(|directory| drop(fs::remove_dir(directory)));
}

impl Held for Locked {
    fn save(&mut self, journal: &Journal) -> Result<()> {
        if journal.is_blank() {
            return self.erase();
        }
        fs::create_dir_all(self.root.join(STAGING))?;
        let draft = self.root.join(STAGING).join(JOURNAL);
        let mut file = File::create(&draft)?;
        file.write_all(&journal.encode())?;
        file.sync_all()?;
        fs::rename(draft, self.root.join(JOURNAL))?;
        self.sync([].iter())
    }

    /// Not synced: should a power cut bring the journal back, finishing it again changes nothing.
    fn erase(&mut self) -> Result<()> {
        Ok(unless_absent(fs::remove_file(self.root.join(JOURNAL)))?)
    }

    fn staging(&mut self) -> Result<Place> {
        fs::create_dir_all(self.root.join(STAGING))?;
        Ok(Place::Directory(self.root.join(STAGING), None))
    }

    fn prepare(&mut self, switch: &Switch) -> Result<()> {
        for directory in self.directories(switch.adds.iter().map(|added| &added.path).chain(&switch.removes))
        {
            match fs::create_dir(&directory) {
                Ok(()) => self.made.push(directory),
                Err(error) if error.kind() != AlreadyExists => {
                    return Err(Error::from(error).in_file(directory.display()));
                }
                Err(_) if directory.is_dir() && directory.canonicalize()? == directory => {}
                Err(_) => {
                    let cause =
                        "it is a link or a file, or differs from another directory only in letter case";
                    return Err(Error::new(ErrorKind::Exists, cause).in_file(directory.display()));
                }
            }
        }
        for added in &switch.adds {
            let target = self.root.join(&added.path);
            match target.symlink_metadata() {
                Err(error) if error.kind() == NotFound => {}
                Err(error) => return Err(Error::from(error).in_file(target.display())),
                Ok(found) if added.replaces.is_some() && !found.is_dir() => {}
                Ok(_) => {
                    return Err(Error::new(ErrorKind::Exists, "something else has that name")
                        .in_file(target.display()));
                }
            }
        }
        let mut staged =
            switch.adds.iter().map(|added| staged_path(&self.root, added)).collect::<Result<Vec<_>>>()?;
        staged.push(self.root.join(STAGING));
        self.sync(staged.iter())
    }

    fn add(&mut self, adds: &[Added]) -> Result<bool> {
        for added in adds {
            let (staged, target) = (staged_path(&self.root, added)?, self.root.join(&added.path));
            let rename = || fs::rename(&staged, &target);
            match rename() {
                Err(error) if error.kind() == NotFound && staged.try_exists()? => {
                    fs::create_dir_all(crate::local::directory_of(&target)).and_then(|()| rename())?
                }
                Err(error) if error.kind() == NotFound && !target.try_exists()? => return Ok(false),
                renamed => unless_absent(renamed)?,
            }
        }
        self.made.clear();
        self.sync(self.directories(adds.iter().map(|added| &added.path)).iter()).map(|()| true)
    }

    fn remove(&mut self, paths: &[String]) -> Result<()> {
        let directories = self.directories(paths.iter());
        if let Some(link) = directories.iter().find(|directory| directory.is_symlink()) {
            return Err(Error::data("files behind a link are not removed").in_file(link.display()));
        }
        paths.iter().try_for_each(|path| unless_absent(fs::remove_file(self.root.join(path))))?;
        remove_if_empty(directories.iter().rev());
        self.sync(directories.iter())
    }

    fn discard(&mut self) -> Result<()> {
        Ok(unless_absent(fs::remove_dir_all(self.root.join(STAGING)))?)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        fs::remove_file(self.root.join(LOCK)).ok();
        remove_if_empty(self.made.iter().rev());
    }
}
