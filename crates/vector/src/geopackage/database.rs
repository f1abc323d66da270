//! Read-only connections to one SQLite file, a few at a time.

use std::path::Path;

use marquet_flow::{Context, Error, Result};
use marquet_store::Input;
use parking_lot::{Condvar, Mutex};
use rusqlite::{Connection, ErrorCode, OpenFlags};
use url::Url;

use crate::GEOPACKAGE_MAGIC;
use crate::layer::cut_short;

/// Each connection keeps this many KiB of pages.
const CACHE: i32 = 512;
const PAGE_SIZE_AT: usize = 16;

pub struct Database {
    /// `None` for a copy, which has no name left to open.
    uri: Option<String>,
    idle: Mutex<Vec<Connection>>,
    returned: Condvar,
    input: Input,
}

pub fn explained(error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            Error::data("the file is damaged or cut short")
        }
        _ => Error::data(format!("it cannot be read as a GeoPackage ({error})")),
    }
}

/// A file at rest is opened without locks, which also leaves nothing beside it. One with a log must be read with that.
fn uri_of(path: &Path) -> Result<String> {
    let path = std::fs::canonicalize(path)?;
    let (mut file, mut head) = (std::fs::File::open(&path)?, [0; PAGE_SIZE_AT + 2]);
    std::io::Read::read_exact(&mut file, &mut head).map_err(|_| cut_short())?;
    // The largest size, 65,536, is stored as 1.
    let page = u64::from(head[PAGE_SIZE_AT]) << 8 | u64::from(head[PAGE_SIZE_AT + 1]) << 16;
    // SQLite would fill the last page with zeros.
    if !file.metadata()?.len().is_multiple_of(page) {
        return Err(cut_short());
    }
    let has_log = ["-wal", "-journal"].iter().any(|log| {
        let mut name = path.clone().into_os_string();
        name.push(log);
        Path::new(&name).metadata().is_ok_and(|log| log.len() > 0)
    });
    let url = Url::from_file_path(path).map_err(|()| Error::internal("a full path is not absolute"))?;
    Ok(format!("{url}?{}", if has_log { "mode=ro" } else { "immutable=1" }))
}

fn connect(uri: &str) -> Result<Connection> {
    let flags =
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(uri, flags).map_err(explained)?;
    connection
        .execute_batch(&format!("PRAGMA trusted_schema = OFF; PRAGMA cache_size = -{CACHE}"))
        .map_err(explained)?;
    Ok(connection)
}

impl Database {
    /// SQLite reads only local files, so any other is copied to a temporary one.
    pub fn open(input: &Input, context: &Context) -> Result<Self> {
        let magic = input.magic(context)?;
        if magic != GEOPACKAGE_MAGIC {
            let is_cut = GEOPACKAGE_MAGIC.starts_with(&magic);
            return Err(if is_cut {
                cut_short()
            } else {
                Error::data("it does not start as a GeoPackage does")
            });
        }
        let (uri, idle) = match input.local_path() {
            Some(path) => (Some(uri_of(path)?), Vec::new()),
            None => {
                let mut copy = context.named_spill_file()?;
                input.copy_to(copy.as_file_mut(), context)?;
                let uri = uri_of(copy.path())?;
                (None, (0..=context.pool.workers()).map(|_| connect(&uri)).collect::<Result<_>>()?)
            }
        };
        Ok(Self { uri, idle: Mutex::new(idle), returned: Condvar::new(), input: input.clone() })
    }

    pub fn is_copy(&self) -> bool {
        self.uri.is_none()
    }

    /// Fails if the file has changed since it was listed.
    pub fn with<T>(&self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        if let Some(uri) = &self.uri {
            let outcome = work(&connect(uri)?);
            return self.input.check_unchanged().and(outcome);
        }
        let mut idle = self.idle.lock();
        self.returned.wait_while(&mut idle, |idle| idle.is_empty());
        let connection = idle.swap_remove(0);
        drop(idle);
        let outcome = marquet_flow::catch_panic(|| work(&connection));
        self.idle.lock().push(connection);
        self.returned.notify_one();
        outcome
    }
}
