//! The compressed pages of a row group that is large beside memory wait in a temporary file.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use marquet_flow::Spill;
use parquet::arrow::arrow_writer::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::errors::{ParquetError, Result};

/// Holds pages for our own encoders and for the crate's.
#[derive(Debug, Clone, Default)]
pub struct Pages {
    file: Option<Arc<Spill>>,
    held: Vec<Held>,
}

#[derive(Debug, Clone)]
enum Held {
    InMemory(Bytes),
    Spilled(Range<u64>),
}

impl Pages {
    /// Without a file, pages stay in memory.
    pub fn new(file: Option<Arc<Spill>>) -> Self {
        Self { file, held: Vec::new() }
    }
}

fn external(error: marquet_flow::Error) -> ParquetError {
    ParquetError::External(Box::new(error))
}

impl PageStore for Pages {
    fn put(&mut self, page: Bytes) -> Result<PageKey> {
        self.held.push(match &self.file {
            Some(file) => Held::Spilled(file.append(&page).map_err(external)?),
            None => Held::InMemory(page),
        });
        Ok(PageKey::new(self.held.len() as u64 - 1))
    }

    fn take(&mut self, key: PageKey) -> Result<Bytes> {
        match (
            std::mem::replace(&mut self.held[key.get() as usize], Held::InMemory(Bytes::new())),
            &self.file,
        ) {
            (Held::Spilled(range), Some(file)) => file.read(range).map(Bytes::from).map_err(external),
            (Held::InMemory(page), _) => Ok(page),
            (Held::Spilled(_), None) => unreachable!("only a file is spilled to"),
        }
    }

    fn memory_size(&self) -> usize {
        self.held.iter().map(|held| if let Held::InMemory(page) = held { page.len() } else { 0 }).sum()
    }
}

impl PageStoreFactory for Pages {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>> {
        Ok(Box::new(Self::new(self.file.clone())))
    }
}
