use std::io::BufWriter;
use std::sync::Arc;

use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{DataType, SchemaRef};
use marquet_flow::Result;
use marquet_store::{Output, StagedFile};
use marquet_table::{Morsel, Sink, conform_batch, map_types, with_fields};

const BUFFER_BYTES: usize = 64 << 10;

/// Writes each morsel as one uncompressed record batch.
pub struct ArrowSink {
    writer: Writer,
    schema: SchemaRef,
}

enum Writer {
    File(FileWriter<BufWriter<Output>>),
    Stream(StreamWriter<BufWriter<Output>>),
}

impl ArrowSink {
    pub fn stream(output: Output, schema: &SchemaRef) -> Result<Self> {
        let writer = StreamWriter::try_new(BufWriter::with_capacity(BUFFER_BYTES, output), schema)?;
        Ok(Self { writer: Writer::Stream(writer), schema: schema.clone() })
    }

    /// A file cannot change a dictionary between batches, so such columns are written as their values.
    pub fn file(output: Output, schema: &SchemaRef) -> Result<Self> {
        let unpacked = |data_type: &DataType| {
            if let DataType::Dictionary(_, values) = data_type { Some(*values.clone()) } else { None }
        };
        let fields: Vec<_> = schema.fields().iter().map(|field| map_types(field, &unpacked)).collect();
        let schema = Arc::new(with_fields(schema, fields));
        let writer = FileWriter::try_new(BufWriter::with_capacity(BUFFER_BYTES, output), &schema)?;
        Ok(Self { writer: Writer::File(writer), schema })
    }
}

impl Sink for ArrowSink {
    fn write(&mut self, morsel: Morsel) -> Result<()> {
        let batch = conform_batch(&morsel.batch, &self.schema)?;
        match &mut self.writer {
            Writer::File(writer) => Ok(writer.write(&batch)?),
            Writer::Stream(writer) => Ok(writer.write(&batch)?),
        }
    }

    fn finish(self: Box<Self>) -> Result<Vec<StagedFile>> {
        let buffered = match self.writer {
            Writer::File(writer) => writer.into_inner()?,
            Writer::Stream(writer) => writer.into_inner()?,
        };
        Ok(vec![buffered.into_inner().map_err(|error| error.into_error())?.finish()?])
    }
}
