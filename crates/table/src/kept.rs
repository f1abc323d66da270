use std::collections::HashSet;

use arrow_schema::SchemaRef;
use marquet_flow::{Memory, Result};

/// Planning makes this many versions of each distinct schema.
const SCHEMA_COPIES: usize = 3;

/// What a source keeps of its files until the job ends. It comes out of the memory of all stages.
pub struct Kept {
    files: usize,
    bytes: usize,
    schemas: HashSet<SchemaRef>,
    memory: Memory,
}

impl Kept {
    pub fn new(files: usize, memory: &Memory) -> Self {
        Self { files, bytes: 0, schemas: HashSet::new(), memory: memory.clone() }
    }

    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        self.memory.hold_files(self.files, self.bytes)
    }

    /// Equal schemas are kept once.
    pub fn schema(&mut self, schema: &SchemaRef) -> Result<SchemaRef> {
        if let Some(known) = self.schemas.get(schema) {
            return Ok(known.clone());
        }
        let keys: usize = schema.metadata().values().map(String::len).sum();
        self.schemas.insert(schema.clone());
        self.add(SCHEMA_COPIES * (schema.fields().size() + keys)).map(|()| schema.clone())
    }
}
