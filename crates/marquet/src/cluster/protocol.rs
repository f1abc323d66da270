//! What passes between the driver and its workers. Both run the same version, so none of it is stored.

use marquet_flow::Costs;
use marquet_geo::Bbox;
use marquet_store::{FileRef, StagedFile, Workplace};
use marquet_table::Settled;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shuffle::{KeyRange, Run, RunFile};
use crate::dataset::Filing;
use crate::{RunOptions, Setting, Split, WriteOptions};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Any version can read this much of it.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub version: String,
    pub run: String,
    pub work: Value,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    /// Ends the run's tasks on this worker, and waits for them.
    Stop,
    Step(Box<(Shared, Split, Step)>),
}

#[derive(Serialize, Deserialize)]
pub enum Step {
    /// Checks that the split's files and the workplace can be reached.
    Look,
    Learn,
    /// Stages final files, or without a filing leaves a run.
    Map(Option<Filing>),
    /// Its split only gives the columns.
    Reduce {
        runs: Vec<RunFile>,
        range: KeyRange,
        filing: Filing,
        covering_has_failed: bool,
    },
}

/// The options that a split does not carry. They may hold credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct Shared {
    pub write: WriteOptions,
    pub run: RunOptions,
    pub headers: Vec<Setting<String>>,
    pub settled: Option<Settled>,
    pub keeps_bad_rows: bool,
    pub workplace: Workplace,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Done {
    pub costs: Costs,
    /// See [`marquet_table::Source::knowledge`].
    pub knowledge: Value,
    pub run: Option<Run>,
    pub adds: Vec<(String, StagedFile)>,
    /// For each file of the split, the rows that passed the selection.
    pub selected: Vec<u64>,
    /// Bad rows, as lines of JSON.
    pub rejects: Option<FileRef>,
    /// Where the rows that were read lie.
    pub seen: Option<Bbox>,
    pub covering_has_failed: bool,
}
