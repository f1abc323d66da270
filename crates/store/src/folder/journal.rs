//! The record of a write to a folder. Its format is stored, and later releases must read every version.

use marquet_flow::{Error, Result};
use serde::{Deserialize, Serialize};

/// In the folder's root. It sorts before any data, so a listing meets it first.
pub const JOURNAL: &str = ".marquet-journal";
const VERSION: u32 = 1;

/// Locally it is first written at the commit. On an object store it is also the writer's lease.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    pub run: String,
    /// Rises with each save, so that the object's version does.
    pub beat: u64,
    /// How long the writer may be silent before it counts as dead.
    pub lease_seconds: f64,
    /// The path and id of each upload that an undo must abort.
    pub uploads: Vec<(String, String)>,
    /// Set from the commit until all files are in place.
    pub switch: Option<Switch>,
    /// A job whose files are in place, but which has not yet been told so.
    pub finished: Option<JobId>,
    /// The request whose switch can neither be finished nor undone. Only its rerun can mend the folder.
    #[serde(default)]
    pub mixed_by: Option<String>,
    /// The runs whose workers may have left files and uploads on a store.
    #[serde(default)]
    pub workplaces: Vec<String>,
}

/// What makes two runs the same job.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobId {
    /// A digest of the arguments.
    pub request: String,
    /// A digest of the inputs' versions, or of the output where they have none.
    pub content: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Switch {
    pub job: JobId,
    pub adds: Vec<Added>,
    /// None of them is among the added paths.
    pub removes: Vec<String>,
    /// All files have been added. No file is removed before that.
    pub is_added: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Added {
    pub path: String,
    pub size: u64,
    /// The file's name in the staging directory, or the id of its upload.
    pub staged: String,
    pub parts: Vec<String>,
    /// The version of the old file whose place it takes.
    pub replaces: Option<String>,
}

impl Switch {
    pub fn reuses_names(&self) -> bool {
        self.adds.iter().any(|added| added.replaces.is_some())
    }
}

impl Journal {
    pub fn new(run: &str, lease_seconds: f64) -> Self {
        let (run, uploads) = (run.into(), Vec::new());
        Self {
            version: VERSION,
            run,
            beat: 0,
            lease_seconds,
            uploads,
            switch: None,
            finished: None,
            mixed_by: None,
            workplaces: Vec::new(),
        }
    }

    /// Takes on what an earlier writer left.
    pub fn inherit(&mut self, earlier: Self) {
        *self = Self {
            version: VERSION,
            run: std::mem::take(&mut self.run),
            lease_seconds: self.lease_seconds,
            ..earlier
        };
    }

    /// Whether it says nothing that a later writer or reader needs, once the staged files are gone.
    pub fn is_blank(&self) -> bool {
        self.switch.is_none() && self.finished.is_none() && self.mixed_by.is_none()
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("a journal is plain data")
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = || Error::data("the journal of an unfinished write is damaged");
        if serde_json::from_slice::<Versioned>(bytes).map_err(|_| damaged())?.version > VERSION {
            return Err(
                Error::data("a newer marquet left a write unfinished here").with_hint("Upgrade marquet")
            );
        }
        let journal: Self = serde_json::from_slice(bytes).map_err(|_| damaged())?;
        let switched = journal
            .switch
            .iter()
            .flat_map(|switch| switch.adds.iter().map(|added| &added.path).chain(&switch.removes));
        let is_inside = switched
            .chain(journal.uploads.iter().map(|(path, _)| path))
            .chain(&journal.workplaces)
            .all(|path| is_below_root(path));
        if is_inside { Ok(journal) } else { Err(damaged()) }
    }
}

pub fn mixed() -> Error {
    let hint = format!("Run that command again, or delete {JOURNAL} to accept the mix");
    Error::data("an interrupted write that reused file names has left old and new files mixed")
        .with_hint(hint)
}

pub fn is_below_root(path: &str) -> bool {
    !path.is_empty()
        && std::path::Path::new(path).components().all(|part| matches!(part, std::path::Component::Normal(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = r#"{"version":1,"run":"r","beat":2,"lease_seconds":15.0,"uploads":[],"switch":{"job":
        {"request":"a","content":"b"},"adds":[{"path":"k=1/new.parquet","size":9,"staged":"s","parts":["e"]}],
        "removes":["k=1/old.parquet"],"is_added":false},"finished":null}"#;

    #[test]
    fn version_1_is_read_and_no_path_leaves_the_folder() {
        assert_eq!(
            Journal::decode(VERSION_1.as_bytes()).unwrap().switch.unwrap().removes,
            ["k=1/old.parquet"]
        );
        for outside in ["../old", "/etc/old"] {
            assert!(Journal::decode(VERSION_1.replace("k=1/old", outside).as_bytes()).is_err());
        }
        assert!(Journal::decode(br#"{"version":2}"#).unwrap_err().cause().contains("newer"));
    }
}
