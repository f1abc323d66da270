use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::pool::Urgency;
use crate::{ByteSize, Cancel, Error, Memory, Pending, Pool, Progress, Reservation, Result};

/// What a job may use. Unset fields take their defaults.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub memory: Option<ByteSize>,
    pub threads: Option<usize>,
    pub temp_dir: Option<PathBuf>,
    /// Most of the memory then goes to the sort.
    pub sorts: bool,
}

/// Everything that the stages of one job share. Clones are cheap.
#[derive(Debug, Clone)]
pub struct Context {
    pub memory: Memory,
    pub pool: Pool,
    pub cancel: Cancel,
    pub progress: Arc<Progress>,
    temp_dir: Arc<PathBuf>,
}

impl Context {
    pub fn new(limits: &Limits) -> Result<Self> {
        let memory = Memory::new(limits.memory, limits.sorts)?;
        let threads = match limits.threads {
            Some(0) => return Err(Error::usage("--threads must be at least 1")),
            Some(threads) => threads,
            None => std::thread::available_parallelism().map_or(1, usize::from),
        };
        Ok(Self {
            pool: Pool::new(threads.min(memory.most_workers())),
            memory,
            cancel: Cancel::default(),
            progress: Arc::default(),
            temp_dir: Arc::new(limits.temp_dir.clone().unwrap_or_else(std::env::temp_dir)),
        })
    }

    /// A context for a part of the job that can be cancelled alone.
    pub fn child(&self) -> Self {
        Self { cancel: self.cancel.child(), ..self.clone() }
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce() -> Result<T> + Send + 'static) -> Pending<T> {
        self.pool.spawn(Urgency::Drains, &self.cancel, work)
    }

    /// A context whose work runs at once on the caller's thread, for a job within one task.
    pub fn inline(&self) -> Self {
        Self { pool: self.pool.inline(), ..self.clone() }
    }

    /// A context whose notes and counts are not the job's.
    pub fn quiet(&self) -> Self {
        Self { progress: Arc::default(), ..self.clone() }
    }

    pub fn wait_for_writer(&self, pause: Duration) -> Result<()> {
        self.progress.note("waited", "this run waited for another writer of the output");
        self.progress.waits.add(1);
        std::thread::sleep(pause);
        self.cancel.check()
    }

    pub fn reserve_morsel(&self, bytes: usize, ahead: usize, what: &str) -> Result<Reservation> {
        self.memory.morsels.reserve(bytes, ahead, what, &self.cancel)
    }

    /// A file without a name, so that not even a killed process leaves it behind.
    pub fn spill_file(&self) -> Result<File> {
        tempfile::tempfile_in(&*self.temp_dir).map_err(|error| self.spill_error(error))
    }

    /// For a library that must open the file itself. Drop it as soon as that is done.
    pub fn named_spill_file(&self) -> Result<tempfile::NamedTempFile> {
        tempfile::NamedTempFile::new_in(&*self.temp_dir).map_err(|error| self.spill_error(error))
    }

    pub fn spill_error(&self, error: std::io::Error) -> Error {
        let hint = "Give --temp-dir a directory with room for temporary files";
        Error::from(error).in_file(self.temp_dir.display()).with_hint(hint)
    }
}
