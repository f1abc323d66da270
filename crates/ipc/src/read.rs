use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch};
use arrow_ipc::reader::{read_dictionary, read_record_batch};
use arrow_schema::SchemaRef;
use marquet_flow::{Context, Position, Result, Task, Tasks, catch_panic};
use marquet_store::{Input, Pass};
use marquet_table::{Hints, Kept, Morsel, Origin, Plan, RowNumbers, Source, Split, tasks_of};

use crate::frames::{self, FILE_MAGIC, Frame, Frames, damaged};

const MORSEL_BYTES: usize = 4 << 20;

pub struct ArrowSource {
    files: Vec<File>,
}

struct File {
    input: Input,
    has_footer: bool,
    schema: SchemaRef,
}

impl ArrowSource {
    /// `common` takes from a schema what describes only its own file.
    pub fn open(
        inputs: Vec<Input>,
        common: fn(&SchemaRef) -> Result<SchemaRef>,
        context: &Context,
    ) -> Result<Self> {
        let mut kept = Kept::new(inputs.len(), &context.memory);
        let mut open = |input: &Input| {
            let has_footer = input.magic(context)?.starts_with(FILE_MAGIC);
            let input = if has_footer { input.clone().seekable(context)? } else { input.clone() };
            let (schema, _) = if has_footer {
                frames::of_file(&input, context)?
            } else {
                frames::of_stream(&input, Pass::Peek, context)?
            };
            Ok(File { input, has_footer, schema: kept.schema(&common(&schema.into())?)? })
        };
        let files = inputs
            .iter()
            .map(|input| catch_panic(|| open(input)).map_err(|error| error.in_file(input.name())));
        Ok(Self { files: files.collect::<Result<_>>()? })
    }
}

impl Source for ArrowSource {
    fn schemas(&self) -> Vec<SchemaRef> {
        self.files.iter().map(|file| file.schema.clone()).collect()
    }

    fn plan(&self, hints: &Hints, _: &Context) -> Result<Plan> {
        Ok(Plan::whole_files(hints, |file| self.files[file].input.file().size))
    }

    fn read(self: Arc<Self>, splits: Vec<Split>, hints: Hints, context: Context) -> Tasks<Morsel> {
        tasks_of(splits, move |split| {
            let File { input, has_footer, schema } = &self.files[split.file];
            let frames = if *has_footer {
                frames::of_file(input, &context)
            } else {
                frames::of_stream(
                    input,
                    if hints.reads_again { Pass::Repeatable } else { Pass::Last },
                    &context,
                )
            };
            let is_wanted =
                |column: &usize| hints.columns.column_with_name(schema.field(*column).name()).is_some();
            context.progress.files_read.add(1);
            let mut batches = Batches {
                frames: frames.map_err(|error| error.in_file(input.name()))?.1,
                schema: schema.clone(),
                columns: (0..schema.fields().len()).filter(is_wanted).collect(),
                dictionaries: HashMap::new(),
                origin: Origin {
                    file: split.file,
                    name: input.name().clone(),
                    unit: Position::Row,
                    numbers: RowNumbers::From(1),
                },
                context: context.clone(),
            };
            Ok(std::iter::from_fn(move || {
                batches.next_task().map_err(|error| error.in_file(&batches.origin.name)).transpose()
            }))
        })
    }
}

struct Batches {
    frames: Frames,
    schema: SchemaRef,
    columns: Vec<usize>,
    dictionaries: HashMap<i64, ArrayRef>,
    /// That of the next batch.
    origin: Origin,
    context: Context,
}

impl Batches {
    fn next_task(&mut self) -> Result<Option<Task<Morsel>>> {
        while let Some(frame) = self.frames.next().transpose()? {
            let message = frame.message()?;
            match message.header_as_dictionary_batch() {
                Some(batch) => read_dictionary(
                    &frame.body,
                    batch,
                    &self.schema,
                    &mut self.dictionaries,
                    &message.version(),
                )?,
                None => return self.task(frame).map(Some),
            }
        }
        Ok(None)
    }

    fn task(&mut self, frame: Frame) -> Result<Task<Morsel>> {
        let header = frame.message()?.header_as_record_batch().ok_or_else(damaged)?;
        // Each compressed buffer starts with its full length.
        let full_length = |offset: i64| {
            Some(i64::from_le_bytes(*frame.body.get(offset as usize..)?.first_chunk()?).max(0) as usize)
        };
        let compressed = header
            .buffers()
            .filter(|_| header.compression().is_some())
            .into_iter()
            .flatten()
            .filter(|buffer| buffer.length() > 0);
        let bytes = compressed
            .filter_map(|buffer| full_length(buffer.offset()))
            .fold(frame.body.len(), usize::saturating_add);
        let reservation = self.context.reserve_morsel(
            bytes,
            bytes.saturating_mul(self.context.pool.workers()),
            "one of its record batches",
        )?;
        let next = RowNumbers::From(self.origin.numbers.get(header.length().max(0) as usize));
        let origin =
            Origin { numbers: std::mem::replace(&mut self.origin.numbers, next), ..self.origin.clone() };
        let (schema, columns, dictionaries) =
            (self.schema.clone(), self.columns.clone(), self.dictionaries.clone());
        let decode = move || -> Result<RecordBatch> {
            let message = frame.message()?;
            let header = message.header_as_record_batch().ok_or_else(damaged)?;
            Ok(read_record_batch(
                &frame.body,
                header,
                schema,
                &dictionaries,
                Some(&columns),
                &message.version(),
            )?)
        };
        let morsels = std::iter::once_with(|| catch_panic(decode)).flat_map(move |batch| match batch {
            Ok(batch) => sliced(&Morsel::new(batch, origin.clone()), bytes.div_ceil(MORSEL_BYTES)),
            Err(error) => vec![Err(error.in_file(&origin.name))],
        });
        Ok(Task::stream(reservation, usize::MAX, morsels))
    }
}

fn sliced(whole: &Morsel, parts: usize) -> Vec<Result<Morsel>> {
    let step = whole.rows().div_ceil(parts.max(1)).max(1);
    (0..whole.rows())
        .step_by(step)
        .map(|start| Ok(whole.slice(start, step.min(whole.rows() - start))))
        .collect()
}
