use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::DataType;
use marquet_flow::{Context, Error, Result};
use marquet_geo::{Bbox, Crs};
use marquet_store::Pass;
use marquet_table::{Geometry, Region};

use crate::table::Table;

/// A chunk holds about this much of a file.
const CHUNK_BYTES: usize = 2 << 20;

/// What a file's header says.
pub struct Description {
    pub columns: Vec<(String, DataType)>,
    pub geometry: Option<Shapes>,
    pub extent: Option<Bbox>,
    pub rows: Option<u64>,
}

pub struct Shapes {
    /// A column of the same name gives way to it.
    pub name: String,
    /// How many columns come before it.
    pub place: usize,
    pub facts: Geometry,
}

/// What a pass wants of a layer.
pub struct Request {
    pub region: Option<Arc<Region>>,
    /// For each column.
    pub columns: Vec<bool>,
    pub geometry: bool,
    pub pass: Pass,
    pub context: Context,
}

impl Request {
    pub fn chunk_bytes(&self) -> usize {
        CHUNK_BYTES.min(self.context.memory.morsels.capacity() / 16)
    }

    /// Refuses a record that could never be decoded, before anything is allocated for it.
    pub fn check_record(&self, bytes: usize) -> Result<()> {
        let share = &self.context.memory.morsels;
        if bytes > share.capacity() / 3 {
            Err(share.refusal(3 * bytes, "one of its features"))
        } else {
            Ok(())
        }
    }
}

/// Adds rows to a table, and returns whether it has more for the next.
pub type Decode = Box<dyn FnMut(&mut Table) -> Result<bool> + Send>;

pub struct Chunk {
    /// About how much it reads.
    pub bytes: usize,
    pub decode: Decode,
}

pub type Chunks = Box<dyn Iterator<Item = Result<Chunk>> + Send>;

pub trait Layer: Send + Sync {
    fn chunks(self: Arc<Self>, request: Request) -> Result<Chunks>;
}

pub fn chunks_from(mut next: impl FnMut() -> Result<Option<Chunk>> + Send + 'static) -> Chunks {
    Box::new(std::iter::from_fn(move || next().transpose()))
}

pub fn cut_short() -> Error {
    Error::data("the file is cut short")
}

/// Matching a definition to the registry takes a while, and the files of one job mostly share theirs.
#[derive(Default)]
pub struct KnownCrss(HashMap<String, Crs>);

impl KnownCrss {
    /// A code wins over the definition, if the registry has it.
    pub fn get(&mut self, epsg: Option<i32>, definition: &str) -> Crs {
        let defined = || match definition
            .trim_matches(|letter: char| letter.is_whitespace() || "\0\u{feff}".contains(letter))
        {
            "" | "undefined" => Crs::Unknown,
            local if local.starts_with("LOCAL_CS") || local.starts_with("ENGCRS") => Crs::Unknown,
            text => self.0.entry(text.into()).or_insert_with(|| Crs::declared(text)).clone(),
        };
        epsg.and_then(|code| Crs::epsg(code).ok()).unwrap_or_else(defined)
    }
}
