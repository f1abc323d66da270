use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use marquet_flow::{Context, Result};
use marquet_store::{Location, StagedFile, Storage};
use marquet_table::{BadRow, Morsel, Origin, RowNumbers, Sink};

use crate::{Format, WriteOptions};

/// The table of bad rows. It is CSV unless its name says otherwise, and is written even if it stays empty.
pub struct Rejects(Box<dyn Sink>);

impl Rejects {
    pub fn create(
        target: &Location,
        options: &WriteOptions,
        storage: &Storage,
        context: &Context,
    ) -> Result<Self> {
        let options = WriteOptions { raw_text: options.raw_text, ..WriteOptions::default() };
        Format::from_name(target)
            .unwrap_or(Format::Csv)
            .sink(storage.create(target)?, table(&[])?.schema_ref(), &options, context)
            .map(Self)
    }

    pub fn write(&mut self, bad_rows: &[BadRow], origin: &Origin) -> Result<()> {
        let numbers = RowNumbers::Listed(bad_rows.iter().map(BadRow::number).collect());
        self.0.write(Morsel::new(table(bad_rows)?, Origin { numbers, name: origin.name.clone(), ..*origin }))
    }

    pub fn finish(self) -> Result<Vec<StagedFile>> {
        self.0.finish()
    }
}

fn table(bad_rows: &[BadRow]) -> Result<RecordBatch> {
    let text = |get: fn(&BadRow) -> Option<&str>| {
        Arc::new(bad_rows.iter().map(get).collect::<StringArray>()) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter_with_nullable([
        ("file", text(|bad| bad.error.file()), true),
        ("line", Arc::new(bad_rows.iter().map(|bad| bad.number() as i64).collect::<Int64Array>()), true),
        ("column", text(|bad| bad.error.column()), true),
        ("reason", text(|bad| Some(bad.error.cause())), true),
        ("text", text(|bad| Some(&bad.text)), true),
    ])?)
}
