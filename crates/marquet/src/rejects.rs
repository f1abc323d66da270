use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use marquet_flow::{Context, Position, Result};
use marquet_store::{Location, Output, StagedFile, Storage};
use marquet_table::{BadRow, Morsel, Origin, RowNumbers, Sink};

use crate::{Format, WriteOptions};

/// The table of bad rows. It is CSV unless its name says otherwise, and is written even if it stays empty.
pub enum Rejects {
    Table(Box<dyn Sink>),
    /// Lines of JSON, from a worker to its driver.
    Passed(Output),
}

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
            .map(Self::Table)
    }

    pub fn write(&mut self, bad_rows: &[BadRow]) -> Result<()> {
        let origin =
            Origin { file: 0, name: "the rejects".into(), unit: Position::Row, numbers: RowNumbers::From(1) };
        match self {
            Self::Table(sink) => sink.write(Morsel::new(table(bad_rows)?, origin)),
            Self::Passed(output) => {
                let lines: String =
                    bad_rows.iter().map(|bad| format!("{}\n", serde_json::json!(bad))).collect();
                Ok(output.write_all(lines.as_bytes())?)
            }
        }
    }

    pub fn finish(self) -> Result<Vec<StagedFile>> {
        if let Self::Table(sink) = self { sink.finish() } else { Ok(Vec::new()) }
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
