use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// Something that a job assumed, changed or noticed, for its summary.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// A stable name for programs to match.
    pub code: Cow<'static, str>,
    pub message: String,
    /// The result may not be what the user wanted.
    pub warning: bool,
    /// How many values it applied to, where they are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", if self.warning { "warning" } else { "note" }, self.message)?;
        self.count.map_or(Ok(()), |count| write!(f, ": {count}"))
    }
}

/// A job's live counters, which any thread may read while it runs.
#[derive(Debug, Default)]
pub struct Progress {
    pub rows_read: Counter,
    pub rows_written: Counter,
    pub rows_rejected: Counter,
    pub files_read: Counter,
    pub row_groups_read: Counter,
    /// Bytes as stored, over every pass.
    pub bytes_read: Counter,
    /// What `bytes_read` is expected to reach; 0 if that is unknown.
    pub bytes_expected: Counter,
    /// What `rows_read` is expected to reach; 0 if that is unknown.
    pub rows_expected: Counter,
    pub tiles_drawn: Counter,
    /// HTTP requests, retries included.
    pub requests: Counter,
    /// Rises while the job waits for another writer of its output.
    pub waits: Counter,
    notes: Mutex<BTreeMap<(Cow<'static, str>, String), Note>>,
}

/// What a part of a job, in another process, has counted and noted.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Costs {
    counts: [u64; 6],
    notes: Vec<Note>,
}

impl Costs {
    pub fn without_notes(self) -> Self {
        Self { notes: Vec::new(), ..self }
    }
}

impl Progress {
    /// Those that add up over the parts of a job.
    fn sums(&self) -> [&Counter; 6] {
        [
            &self.rows_read,
            &self.rows_written,
            &self.rows_rejected,
            &self.row_groups_read,
            &self.bytes_read,
            &self.requests,
        ]
    }

    pub fn costs(&self) -> Costs {
        Costs { counts: self.sums().map(Counter::get), notes: self.notes() }
    }

    pub fn absorb(&self, costs: &Costs) {
        self.sums().into_iter().zip(costs.counts).for_each(|(counter, count)| counter.add(count));
        costs.notes.iter().for_each(|note| self.record(note.clone()));
    }

    pub fn note(&self, code: &'static str, message: impl Into<String>) {
        self.record(Note { code: code.into(), message: message.into(), warning: false, count: None });
    }

    pub fn warn(&self, code: &'static str, message: impl Into<String>) {
        self.record(Note { code: code.into(), message: message.into(), warning: true, count: None });
    }

    /// Adds to a counted note, which appears once its count is above zero.
    pub fn tally(&self, code: &'static str, message: &str, count: u64) {
        if count > 0 {
            self.record(Note {
                code: code.into(),
                message: message.into(),
                warning: false,
                count: Some(count),
            });
        }
    }

    fn record(&self, note: Note) {
        let more = note.count;
        let add = |known: &mut Note| known.count = known.count.zip(more).map(|(count, more)| count + more);
        self.notes.lock().entry((note.code.clone(), note.message.clone())).and_modify(add).or_insert(note);
    }

    /// Takes back the notes with this code.
    pub fn forget(&self, code: &str) {
        self.notes.lock().retain(|(own, _), _| own != code);
    }

    /// The notes, in an order that does not depend on timing.
    pub fn notes(&self) -> Vec<Note> {
        self.notes.lock().values().cloned().collect()
    }

    /// Forgets what an abandoned pass counted. Bytes and requests stay, since they were spent.
    pub fn restart(&self) {
        for counter in [
            &self.rows_read,
            &self.rows_written,
            &self.rows_rejected,
            &self.files_read,
            &self.row_groups_read,
        ] {
            counter.set(0);
        }
        self.notes.lock().retain(|_, note| note.count.is_none());
    }
}
