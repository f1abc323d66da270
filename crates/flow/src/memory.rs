//! One budget, cut into a share for each stage of the pipeline.
//!
//! A stage waits only for its own share, and only later stages release that share, so no cycle of
//! waits can form.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{Condvar, Mutex};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

use crate::{ByteSize, Cancel, Error, ErrorKind, Result, counted};

const MINIMUM: u64 = 64_000_000;
const LARGEST_DEFAULT: u64 = 2 << 30;
/// The program's code, stacks and network clients.
const FIXED_COST: u64 = 24_000_000;
const UPLOAD_BYTES: u64 = 18_000_000;
/// A worker's scratch buffers and allocator caches come out of the headroom, at one worker for each such amount.
const LIMIT_PER_WORKER: u64 = 40_000_000;
/// What a job keeps of each input from its listing to its end, beside what describes its columns.
const BYTES_PER_FILE: u64 = 1550;
/// The fixed cost covers this much of what is kept of inputs. The rest may take this much of what the program leaves.
const FREE_FOR_FILES: u64 = 3_000_000;
const FILES_PERCENT: u64 = 70;

/// The shares of a job's memory. They add up to about three quarters of what the program itself leaves; the rest
/// is headroom for the allocator.
#[derive(Debug, Clone)]
pub struct Memory {
    limit: u64,
    /// Bytes fetched ahead of the parser, and footers kept between planning and reading.
    pub read_ahead: Share,
    /// Morsels, from their raw bytes until the sink takes them.
    pub morsels: Share,
    /// Rows that a sink is collecting or encoding, and the footer that it builds.
    pub sink: Share,
    /// Rows that wait to be sorted.
    pub sort: Share,
    /// Rows that come back from a spool after a sort, while that still holds the morsels' share.
    pub spool: Share,
    /// Parts on their way to an object store.
    pub upload: Share,
}

impl Memory {
    /// Without a limit, takes a quarter of the RAM or cgroup limit, and at most 2 GiB.
    pub fn new(limit: Option<ByteSize>, sorts: bool) -> Result<Self> {
        let limit = limit.map_or_else(default_limit, |size| size.0);
        if limit < MINIMUM {
            return Err(Error::new(ErrorKind::Memory, format!("--memory {} is too small", ByteSize(limit)))
                .with_hint("Every job needs at least --memory 64MB"));
        }
        let share = |percent: u64| {
            let capacity = ((limit - FIXED_COST) / 100 * percent) as usize;
            Share::new(capacity, percent)
        };
        // An upload needs room for a part, and little more.
        let upload = (100 * UPLOAD_BYTES).div_ceil(limit - FIXED_COST).clamp(2, 14);
        let [read_ahead, morsels, sink, sort, spool, upload] =
            if sorts { [4, 14, 21, 36 - upload, 2, upload] } else { [7, 22, 32, 0, 2, 14] }.map(share);
        Ok(Self { limit, read_ahead, morsels, sink, sort, spool, upload })
    }

    pub fn limit(&self) -> ByteSize {
        ByteSize(self.limit)
    }

    fn room_for_files(&self) -> u64 {
        FREE_FOR_FILES + (self.limit - FIXED_COST) / 100 * FILES_PERCENT
    }

    pub fn most_files(&self) -> usize {
        (self.room_for_files() / BYTES_PER_FILE) as usize
    }

    /// Shrinks the shares, to make room for so many inputs and the `described` bytes of their columns.
    pub fn hold_files(&self, files: usize, described: usize) -> Result<()> {
        let held = files as u64 * BYTES_PER_FILE + described as u64;
        if held > self.room_for_files() {
            let cause = format!(
                "--memory {} is too small to keep track of {}",
                self.limit(),
                counted(files as u64, "file")
            );
            return Err(Error::new(ErrorKind::Memory, cause)
                .with_hint("Raise it in step with their full number, or name fewer at a time"));
        }
        let left = self.limit - FIXED_COST - held.saturating_sub(FREE_FOR_FILES);
        for Share(ledger) in [&self.read_ahead, &self.morsels, &self.sink, &self.sort, &self.spool] {
            ledger.capacity.fetch_min((left / 100 * ledger.percent) as usize, Relaxed);
        }
        Ok(())
    }

    pub(crate) fn most_workers(&self) -> usize {
        (self.limit / LIMIT_PER_WORKER).max(1) as usize
    }
}

fn default_limit() -> u64 {
    (available().unwrap_or_default() / 4).clamp(MINIMUM, LARGEST_DEFAULT)
}

/// Under systemd or Slurm the limit is on the process's own cgroup or one above it, and not on the root.
fn available() -> Option<u64> {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let own = sysinfo::get_current_pid().ok().and_then(|id| {
        let wanted = ProcessRefreshKind::nothing().without_tasks();
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), false, wanted);
        system.process(id)?.cgroup_limits()
    });
    Some(own.or_else(|| system.cgroup_limits()).map_or(system.total_memory(), |cgroup| cgroup.total_memory))
}

#[derive(Debug, Clone)]
pub struct Share(Arc<Ledger>);

#[derive(Debug)]
struct Ledger {
    capacity: AtomicUsize,
    percent: u64,
    /// Above `capacity` only while a reservation has been corrected upward.
    used: Mutex<usize>,
    freed: Condvar,
}

impl Share {
    fn new(capacity: usize, percent: u64) -> Self {
        Self(Arc::new(Ledger {
            capacity: capacity.into(),
            percent,
            used: Mutex::new(0),
            freed: Condvar::new(),
        }))
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity.load(Relaxed)
    }

    /// A share of its own, for a stage that uses no more than the rest of this one otherwise.
    pub fn portion(&self, capacity: usize) -> Self {
        Self::new(capacity, self.0.percent)
    }

    pub fn is_overdrawn(&self) -> bool {
        *self.0.used.lock() > self.capacity()
    }

    /// Waits until `bytes` are free and no more than `ahead` are held. Refuses, naming `what`, if they never
    /// can be free. `ahead` keeps a job that only streams from filling a large budget to no purpose.
    pub fn reserve(&self, bytes: usize, ahead: usize, what: &str, cancel: &Cancel) -> Result<Reservation> {
        if bytes > self.capacity() {
            return Err(self.refusal(bytes, what));
        }
        let mut used = self.0.used.lock();
        // The share may shrink meanwhile, and an empty one must still let the wait end.
        while (*used > 0 && *used + bytes > self.capacity() || *used > ahead) && !cancel.is_cancelled() {
            self.0.freed.wait_for(&mut used, Cancel::POLL);
        }
        cancel.check()?;
        *used += bytes;
        Ok(Reservation { share: self.clone(), bytes })
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut used = self.0.used.lock();
        (*used + bytes <= self.capacity()).then(|| {
            *used += bytes;
            Reservation { share: self.clone(), bytes }
        })
    }

    /// Accounts for memory that is already held, even if that overdraws the share.
    pub fn charge(&self, bytes: usize) -> Reservation {
        *self.0.used.lock() += bytes;
        Reservation { share: self.clone(), bytes }
    }

    /// The error for something that needs `bytes` of this share, with the setting that would give them.
    pub fn refusal(&self, bytes: usize, what: &str) -> Error {
        let megabytes = ((bytes as u64).div_ceil(self.0.percent) * 100 + FIXED_COST) / 1_000_000 + 1;
        let cause =
            format!("{what} needs {}, which does not fit in its share of --memory", ByteSize(bytes as u64));
        Error::new(ErrorKind::Memory, cause).with_hint(format!("Give --memory {megabytes}MB or more"))
    }
}

/// Bytes of a share, returned on drop. It is kept beside the buffer that it stands for.
#[derive(Debug)]
pub struct Reservation {
    share: Share,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Corrects an estimate to the measured size. It never waits: an overdraft holds back later reservations.
    pub fn resize(&mut self, bytes: usize) {
        let mut used = self.share.0.used.lock();
        *used = *used - self.bytes + bytes;
        if bytes < self.bytes {
            self.share.0.freed.notify_all();
        }
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_that_a_refusal_names_is_enough() {
        let reserve = |limit| {
            Memory::new(Some(limit), false)?.sink.reserve(90_000_001, 0, "a group", &Cancel::default())
        };
        let refusal = reserve(ByteSize(MINIMUM)).unwrap_err();
        let setting = refusal.hint().unwrap().split(' ').nth(2).unwrap().parse().unwrap();
        assert_eq!(reserve(setting).unwrap().bytes(), 90_000_001);
    }

    #[test]
    fn a_full_share_frees_up_on_drop() {
        let share = Memory::new(Some(ByteSize(MINIMUM)), false).unwrap().morsels;
        let all = share.try_reserve(share.capacity()).unwrap();
        assert!(share.try_reserve(1).is_none());
        drop(all);
        assert!(share.try_reserve(share.capacity()).is_some());
    }
}
