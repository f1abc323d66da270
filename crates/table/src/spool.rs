//! Holds or spills morsels whose schemas differ, until the schema that unites them is known.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use marquet_flow::{Context, Error, Reservation, Result, Share, Spill, Task, Weigh};

use crate::unite::Union;
use crate::{Morsel, Origin, RowNumbers};

/// More is spilled even if memory would allow it, since touching new memory costs as much as writing a file.
const MOST_HELD: usize = 16 << 20;
const MORSEL_BYTES: usize = 4 << 20;
const BAD_ROWS: &str = "bad_rows";

pub struct Spool {
    union: Union,
    entries: Vec<Entry>,
    file: Option<Arc<Spill>>,
    /// Kept from one spilled morsel to the next.
    buffer: Vec<u8>,
    memory: Reservation,
    context: Context,
}

struct Entry {
    /// Without its rows, if they are spilled.
    morsel: Morsel,
    spilled: Option<Range<u64>>,
    bytes: usize,
}

impl Spool {
    pub fn new(context: &Context) -> Self {
        let memory = context.memory.read_ahead.charge(0);
        Self {
            union: Union::default(),
            entries: Vec::new(),
            file: None,
            buffer: Vec::new(),
            memory,
            context: context.clone(),
        }
    }

    /// Boxes are not kept.
    pub fn push(&mut self, mut morsel: Morsel) -> Result<()> {
        morsel.boxes.clear();
        if morsel.rows() > 0 {
            self.union.add(&morsel.origin.name, morsel.batch.schema_ref(), &self.context.progress)?;
        }
        let bytes = morsel.bytes();
        if self.memory.bytes() + bytes <= MOST_HELD.min(self.context.memory.read_ahead.capacity() / 2) {
            self.memory.resize(self.memory.bytes() + bytes);
            self.entries.push(Entry { morsel, spilled: None, bytes });
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(Arc::new(self.context.spill()?)),
        };
        encode(&morsel, &mut self.buffer)?;
        let spilled = Some(file.append(&self.buffer)?);
        let (batch, origin) = (
            RecordBatch::new_empty(Schema::empty().into()),
            Origin { numbers: RowNumbers::From(0), ..morsel.origin },
        );
        self.entries.push(Entry {
            morsel: Morsel { batch, origin, bad_rows: Vec::new(), ..morsel },
            spilled,
            bytes,
        });
        Ok(())
    }

    pub fn columns(&self) -> usize {
        self.union.columns()
    }

    /// The union so far; `None` before the first row.
    pub fn schema(&self) -> Option<SchemaRef> {
        self.union.schema()
    }

    /// Tasks that yield the morsels of the `wanted` files, each under its own schema. They are cut so that they stay
    /// small when they are given all of `columns`.
    /// `share` must not be one that only the consumer's later progress frees.
    pub fn replay(
        self: Arc<Self>,
        share: &Share,
        wanted: impl Fn(usize) -> bool + Send + 'static,
        columns: &Schema,
        context: &Context,
    ) -> impl Iterator<Item = Result<Task<Morsel>>> + Send + 'static {
        let (context, padding, share) = (context.clone(), padding(columns.fields()), share.clone());
        let (spool, allowance) = (self.clone(), MORSEL_BYTES.min(share.capacity() / 8));
        (0..self.entries.len()).filter(move |index| wanted(spool.entries[*index].morsel.origin.file)).map(
            move |index| {
                let (spool, bytes) = (self.clone(), self.entries[index].bytes + 2 * allowance);
                let reservation = share.reserve(
                    bytes.min(share.capacity()),
                    bytes * context.pool.workers(),
                    "reading spooled rows",
                    &context.cancel,
                )?;
                let morsels = std::iter::once_with(move || spool.load(index)).flat_map(move |morsel| {
                    morsel.map_or_else(
                        |error| vec![Err(error)],
                        |morsel| sliced(morsel, (2 * allowance / padding.max(1)).max(1)),
                    )
                });
                Ok(Task::stream(reservation, 2 * allowance, morsels))
            },
        )
    }

    fn load(&self, index: usize) -> Result<Morsel> {
        let Entry { morsel, spilled, .. } = &self.entries[index];
        match spilled.clone().zip(self.file.as_ref()) {
            Some((range, file)) => decoded(file.read(range)?, morsel.clone()),
            None => Ok(morsel.clone()),
        }
    }
}

/// What a row of nothing but nulls takes.
fn padding(fields: &Fields) -> usize {
    let of = |field: &Arc<Field>| match field.data_type() {
        DataType::Struct(children) => padding(children),
        other => other.primitive_width().unwrap_or(4),
    };
    fields.iter().map(of).sum()
}

/// Each part has the bad rows that come before its last row.
fn sliced(mut whole: Morsel, step: usize) -> Vec<Result<Morsel>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    while whole.rows() - start > step {
        let last = whole.origin.numbers.get(start + step - 1);
        let bad_rows: Vec<_> = whole.bad_rows.extract_if(.., |bad| bad.number() < last).collect();
        let rows_read = (step + bad_rows.len()) as u64;
        parts.push(Ok(Morsel { bad_rows, rows_read, ..whole.slice(start, step) }));
        (start, whole.rows_read) = (start + step, whole.rows_read.saturating_sub(rows_read));
    }
    let last = whole.slice(start, whole.rows() - start);
    parts.push(Ok(Morsel { bad_rows: whole.bad_rows, rows_read: whole.rows_read, ..last }));
    parts
}

/// An Arrow stream with the rows' numbers as its last column, and the bad rows in its metadata.
fn encode(morsel: &Morsel, buffer: &mut Vec<u8>) -> Result<()> {
    let numbers: ArrayRef =
        Arc::new(UInt64Array::from_iter_values((0..morsel.rows()).map(|row| morsel.origin.numbers.get(row))));
    let fields = morsel.batch.schema_ref().fields().iter().cloned().chain([Arc::new(Field::new(
        "",
        DataType::UInt64,
        false,
    ))]);
    let bad_rows = serde_json::to_string(&morsel.bad_rows).map_err(Error::internal)?;
    let schema = Schema::new(fields.collect::<Fields>())
        .with_metadata(HashMap::from([(BAD_ROWS.to_owned(), bad_rows)]));
    buffer.clear();
    let mut writer = StreamWriter::try_new(buffer, &schema)?;
    writer.write(&RecordBatch::try_new(schema.into(), [morsel.batch.columns(), &[numbers]].concat())?)?;
    Ok(writer.finish()?)
}

fn decoded(bytes: Vec<u8>, mut morsel: Morsel) -> Result<Morsel> {
    // SAFETY: these bytes were written from valid arrays by this process, to a file that has no name.
    let mut decoder = unsafe { StreamDecoder::new().with_skip_validation(true) };
    let batch = decoder
        .decode(&mut Buffer::from_vec(bytes))?
        .ok_or_else(|| Error::internal("a spooled batch is empty"))?;
    let (schema, last) = (batch.schema(), batch.num_columns() - 1);
    morsel.origin.numbers =
        RowNumbers::Listed(batch.column(last).as_primitive::<UInt64Type>().values().to_vec());
    morsel.bad_rows = serde_json::from_str(&schema.metadata()[BAD_ROWS]).map_err(Error::internal)?;
    let (own, options) = (
        Schema::new(&schema.fields()[..last]),
        RecordBatchOptions::new().with_row_count(Some(batch.num_rows())),
    );
    morsel.batch = RecordBatch::try_new_with_options(own.into(), batch.columns()[..last].to_vec(), &options)?;
    Ok(morsel)
}
