use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use marquet_flow::{Context, Error, ErrorKind, Result, Task, Tasks};
use marquet_store::{Input, Pass};
use marquet_table::{Hints, Kept, Morsel, Plan, Source, Split, find_column, tasks_of};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::habits::{Habits, Reading};
use crate::head::{Head, Shown};
use crate::infer::Evidence;
use crate::layout::{Layout, Learned};
use crate::options::{parsed_as, type_name};
use crate::parse::{Column, File, Parser};
use crate::remarks::remark_on;
use crate::{Delimiter, TextOptions};

/// Types are guessed from this much of the first file, and from less of each other one.
const HEAD_BYTES: usize = 1 << 20;
const LATER_HEAD_BYTES: usize = 16 << 10;
const CHUNK_BYTES: usize = 1 << 20;
/// Wide files get larger chunks, so that each array still has enough rows to pay for itself.
const CHUNK_BYTES_PER_COLUMN: usize = 4 << 10;

/// The shortest bad rows take this many times their text, once each has its error.
const BAD_ROW_GROWTH: usize = 500;
/// What a column costs in each chunk, whatever it holds.
const COLUMN_BYTES: usize = 1500;
/// What is kept of each file, and of each column of a header that differs from the last.
const LAYOUT_BYTES: usize = 700;
const NAME_BYTES: usize = 400;

/// Where the types of the columns come from.
#[derive(Debug, Clone)]
pub enum Typing {
    /// From the head, and wider if later rows need that. The job must be able to start again.
    Widening,
    /// From the head alone.
    FromHead,
    Fixed(SchemaRef),
}

/// Delimited files. Columns match by name, and each has one type over all of them.
pub struct TextSource {
    files: Vec<Arc<File>>,
    usual: Vec<Delimiter>,
    options: TextOptions,
    typing: Typing,
    habits: Habits,
    delimiters: BTreeSet<u8>,
    bytes_per_field: usize,
}

/// What has been seen of some files.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Knowledge {
    evidence: HashMap<String, Evidence>,
    delimiters: BTreeSet<u8>,
    /// By each file's identity.
    learned: HashMap<String, Learned>,
}

/// What is known of a file before its head is read.
struct Known {
    input: Input,
    usual: Delimiter,
    learned: Learned,
}

impl TextSource {
    /// Each input comes with the delimiter that its name suggests. `told` is what other sources know.
    pub fn open(
        inputs: Vec<(Input, Delimiter)>,
        options: &TextOptions,
        typing: Typing,
        told: &[Value],
        context: &Context,
    ) -> Result<Self> {
        let mut all = Knowledge::default();
        for more in told {
            let more = Knowledge::deserialize(more).map_err(Error::internal)?;
            more.evidence
                .into_iter()
                .for_each(|(name, evidence)| *all.evidence.entry(name).or_default() |= evidence);
            all.delimiters.extend(more.delimiters);
            all.learned.extend(more.learned);
        }
        let known = |(input, usual): (Input, _)| {
            Ok(Known {
                learned: all.learned.get(&input.identity()?).copied().unwrap_or_default(),
                input,
                usual,
            })
        };
        Self::guess(inputs.into_iter().map(known).collect::<Result<_>>()?, all, options, typing, context)
    }

    fn guess(
        known: Vec<Known>,
        Knowledge { mut evidence, mut delimiters, .. }: Knowledge,
        options: &TextOptions,
        typing: Typing,
        context: &Context,
    ) -> Result<Self> {
        let (mut layouts, mut names, mut bytes_per_field) = (Vec::new(), Vec::new(), usize::MAX);
        let is_settled = matches!(typing, Typing::Fixed(_)) && !evidence.is_empty();
        let (mut shown, mut kept) =
            (HashMap::<String, Shown>::new(), Kept::new(known.len(), &context.memory));
        for (index, file) in known.iter().enumerate() {
            let head_bytes = if index == 0 { HEAD_BYTES } else { LATER_HEAD_BYTES };
            let (mut layout, head) =
                file.read(head_bytes, options, context).map_err(|error| error.in_file(file.input.name()))?;
            for (name, more) in layout.names.iter().zip(head.columns) {
                let all = shown.entry(name.clone()).or_default();
                // One part of a job must read its values as all others do.
                let own = if is_settled { Evidence::NONE } else { more.evidence };
                let united = evidence.entry(name.clone()).or_default();
                *united |= own;
                all.evidence = *united;
                all.spoiler = all.spoiler.take().or(more.spoiler);
                if all.sample.is_empty() {
                    all.sample = more.sample;
                }
            }
            if !layouts.last().is_some_and(|last| layout.share_names_with(last)) {
                names.extend(layout.names.iter().cloned());
                kept.add(layout.names.iter().map(|name| NAME_BYTES + 4 * name.len()).sum())?;
            }
            kept.add(LAYOUT_BYTES)?;
            bytes_per_field = bytes_per_field.min(head.bytes_per_field.max(1));
            layouts.push(layout);
        }
        delimiters.extend(
            layouts.iter().filter(|layout| layout.names.len() > 1).map(|layout| layout.dialect.delimiter),
        );
        let habits = Habits::new(options, &Vec::from_iter(delimiters.clone()), evidence.values().copied());
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        let columns = settle_types(&names, &shown, &habits, options, &typing)?;
        remark_on(names.iter().map(|name| &*columns[name]), &context.progress);
        let mut files: Vec<Arc<File>> = Vec::new();
        for layout in layouts {
            let (columns, schema) = match files.last() {
                Some(last) if last.layout.names == layout.names => {
                    (last.columns.clone(), last.schema.clone())
                }
                _ => {
                    let own: Arc<[_]> = layout.names.iter().map(|name| columns[name].clone()).collect();
                    let fields =
                        own.iter().map(|column| Field::new(&column.name, column.data_type.clone(), true));
                    (own.clone(), Schema::new(fields.collect::<Fields>()).into())
                }
            };
            let quotes_are_data = (layout.dialect.quote.is_none()).into();
            files.push(Arc::new(File {
                least_width: layout.names.len().into(),
                layout,
                columns,
                schema,
                quotes_are_data,
            }));
        }
        let usual = known.iter().map(|file| file.usual).collect();
        Ok(Self { files, usual, options: options.clone(), typing, habits, delimiters, bytes_per_field })
    }

    fn tasks(
        &self,
        index: usize,
        hints: &Hints,
        first_misfit: &Arc<AtomicU64>,
        context: &Context,
    ) -> Result<impl Iterator<Item = Result<Task<Morsel>>> + use<>> {
        let (file, may_widen) = (self.files[index].clone(), self.is_guessed());
        let hinted: std::collections::HashSet<_> =
            hints.columns.fields().iter().map(|field| field.name()).collect();
        let wanted: Vec<_> =
            (0..file.columns.len()).filter(|field| hinted.contains(&file.columns[*field].name)).collect();
        let share = context.memory.morsels.capacity();
        let chunk_bytes =
            (file.columns.len() * CHUNK_BYTES_PER_COLUMN).clamp(CHUNK_BYTES, 4 * CHUNK_BYTES).min(share / 16);
        let chunk_bytes =
            if hints.keeps_bad_rows { chunk_bytes.min(share / BAD_ROW_GROWTH) } else { chunk_bytes };
        let chunk_bytes = self.options.chunk_bytes.unwrap_or(chunk_bytes).max(1);
        if wanted.len() * COLUMN_BYTES > share {
            return Err(context
                .memory
                .morsels
                .refusal(wanted.len() * COLUMN_BYTES, &format!("parsing {} columns", wanted.len())));
        }
        let mut chunker = file
            .layout
            .rows(if may_widen || hints.reads_again { Pass::Repeatable } else { Pass::Last }, context)?;
        let parser = Arc::new(Parser {
            schema: Arc::new(file.schema.project(&wanted)?),
            file,
            index,
            wanted,
            habits: self.habits.clone(),
            may_widen,
            keeps_bad_rows: hints.keeps_bad_rows,
            has_limit: hints.limit.is_some(),
            first_misfit: first_misfit.clone(),
            context: context.clone(),
        });
        let (bytes_per_field, mut number) = (self.bytes_per_field, (index as u64) << 32);
        let mut next_task = move || {
            let Some(chunk) =
                chunker.next(chunk_bytes).map_err(|error| error.in_file(parser.file.layout.input.name()))?
            else {
                return Ok(None);
            };
            // The text and a copy of it, and for each field an offset and a value.
            let estimate = 2 * chunk.text.len() + 12 * chunk.text.len() / bytes_per_field;
            let ahead = estimate * 2 * parser.context.pool.workers();
            let reservation = parser.context.reserve_morsel(estimate.min(share), ahead, "parsing a chunk")?;
            number += 1;
            let parser = parser.clone();
            Ok(Some(Task::single(reservation, move || parser.parse(chunk, number))))
        };
        Ok(std::iter::from_fn(move || next_task().transpose()))
    }
}

impl Known {
    fn read(&self, head_bytes: usize, options: &TextOptions, context: &Context) -> Result<(Layout, Head)> {
        let read = |quotes_are_data| {
            let learned = Learned { quotes_are_data, ..self.learned };
            let mut layout = Layout::read(self.input.clone(), self.usual, options, learned, context)?;
            if quotes_are_data && options.quote.is_none() {
                let message = "quotes in tab-separated text are kept as data, since not all of them enclose one field; \
                               if they should, give --quote '\"'";
                context.progress.note("tsv_quotes", message);
            }
            let head = layout.read_head(head_bytes, options, context)?;
            Ok((layout, head))
        };
        read(self.learned.quotes_are_data)
            .or_else(|error: Error| if error.kind() == ErrorKind::Misfit { read(true) } else { Err(error) })
    }
}

fn settle_types(
    names: &[String],
    shown: &HashMap<String, Shown>,
    habits: &Habits,
    options: &TextOptions,
    typing: &Typing,
) -> Result<HashMap<String, Arc<Column>>> {
    let guessed: Fields = names
        .iter()
        .map(|name| Field::new(name, habits.reading(shown[name].evidence).data_type, true))
        .collect();
    let mut given = HashMap::new();
    for (name, column_type) in &options.types {
        match (find_column(&guessed, name), typing) {
            (Ok(field), _) => drop(given.insert(field.name(), &column_type.0)),
            // One file of a larger job need not have every column.
            (Err(_), Typing::Fixed(_)) => {}
            (Err(error), _) => return Err(error),
        }
    }
    let column = |field: &Arc<Field>| {
        let fixed =
            if let Typing::Fixed(schema) = typing { schema.field_with_name(field.name()).ok() } else { None };
        let given = given.get(field.name()).copied();
        let stored = options
            .settled
            .as_ref()
            .and_then(|settled| parsed_as(settled.schema.field_with_name(field.name()).ok()?.data_type()));
        let settled = options.settled.clone().filter(|_| given.is_none() && stored.is_some());
        let given = given.or(stored.as_ref());
        let data_type =
            given.cloned().or(fixed.map(|fixed| parsed_as(fixed.data_type()).unwrap_or(DataType::Utf8)));
        let data_type = data_type.unwrap_or(field.data_type().clone());
        let (name, Shown { evidence, sample, spoiler }) = (field.name().clone(), shown[field.name()].clone());
        let Reading { mut notation, doubt, .. } = habits.reading(evidence);
        if given.is_some() {
            notation.format.clone_from(&habits.format);
        }
        (
            name.clone(),
            Arc::new(Column {
                guessed_from: evidence,
                notation,
                doubt,
                sample,
                spoiler,
                name,
                data_type,
                is_given: given.is_some(),
                settled,
                seen: 0.into(),
            }),
        )
    };
    Ok(guessed.iter().map(column).collect())
}

impl Source for TextSource {
    fn schemas(&self) -> Vec<SchemaRef> {
        self.files.iter().map(|file| file.schema.clone()).collect()
    }

    fn sample(&self, column: &str) -> &[String] {
        let mut columns = self.files.iter().flat_map(|file| file.columns.iter());
        columns.find(|known| known.name == column).map_or(&[], |known| &known.sample)
    }

    fn knowledge(&self) -> Result<Value> {
        let columns = self.files.iter().flat_map(|file| file.columns.iter());
        let unusual = self.files.iter().filter(|file| file.layout.is_unusual());
        let knowledge = Knowledge {
            evidence: columns.map(|column| (column.name.clone(), column.evidence())).collect(),
            delimiters: self.delimiters.clone(),
            learned: unusual
                .map(|file| Ok((file.layout.input.identity()?, file.learned())))
                .collect::<Result<_>>()?,
        };
        serde_json::to_value(knowledge).map_err(Error::internal)
    }

    fn plan(&self, hints: &Hints, _: &Context) -> Result<Plan> {
        Ok(Plan::whole_files(hints, |file| self.files[file].layout.input.file().size))
    }

    fn read(self: Arc<Self>, splits: Vec<Split>, hints: Hints, context: Context) -> Tasks<Morsel> {
        let first_misfit = Arc::new(AtomicU64::new(u64::MAX));
        tasks_of(splits, move |split| {
            context.progress.files_read.add(1);
            let name = self.files[split.file].layout.input.name();
            self.tasks(split.file, &hints, &first_misfit, &context).map_err(|error| error.in_file(name))
        })
    }

    fn is_guessed(&self) -> bool {
        matches!(self.typing, Typing::Widening)
    }

    fn revised(self: Arc<Self>, context: &Context) -> Result<Arc<dyn Source>> {
        let known = self.files.iter().zip(&self.usual).map(|(file, usual)| Known {
            input: file.layout.input.clone(),
            usual: *usual,
            learned: file.learned(),
        });
        // What was seen under the wrong quoting says nothing of the types.
        let is_requoted =
            self.files.iter().any(|file| file.layout.is_quoting_guessed && file.learned().quotes_are_data);
        let mut evidence = HashMap::new();
        for column in self.files.iter().flat_map(|file| file.columns.iter()).filter(|_| !is_requoted) {
            let (old, new) = (&column.data_type, self.habits.reading(column.evidence()).data_type);
            if evidence.insert(column.name.clone(), column.evidence()).is_none()
                && !column.is_given
                && *old != new
                && !self.habits.is_undecided(column.guessed_from)
            {
                let message = format!(
                    "column {:?} widened from {} to {}, which took a second read; --type avoids that",
                    column.name,
                    type_name(old),
                    type_name(&new)
                );
                context.progress.note("widened", message);
            }
        }
        Ok(Arc::new(Self::guess(
            known.collect(),
            Knowledge { evidence, ..Knowledge::default() },
            &self.options,
            self.typing.clone(),
            context,
        )?))
    }
}
