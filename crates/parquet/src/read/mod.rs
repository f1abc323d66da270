//! The Parquet reader: footers first, then only the row groups and columns that the hints leave.

mod bounds;
mod footer;
mod group;
mod leaves;
mod ranges;

use std::collections::VecDeque;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use marquet_flow::{Context, Reservation, Result, Tasks, catch_panic};
use marquet_geo::Bbox;
use marquet_store::Input;
use marquet_table::{Hints, Morsel, Plan, Source, Split, tasks_of};

use self::bounds::{Bounds, file_extent};
use self::footer::{Fetched, Footer, FooterFetch};
use self::group::FileReader;

/// How much of a file's end is fetched in the hope that it holds the footer.
const FOOTER_GUESS: u64 = 64 << 10;
const FOOTERS_AHEAD: usize = 64;

pub struct ParquetSource {
    files: Vec<File>,
}

/// What is kept of each file, however many there are.
struct File {
    input: Input,
    schema: SchemaRef,
    extents: Vec<(String, Option<Bbox>)>,
    row_groups: usize,
    /// Kept while memory allows, and otherwise fetched again.
    footer: Option<(Arc<Footer>, Reservation)>,
}

impl ParquetSource {
    pub fn open(inputs: Vec<Input>, context: &Context) -> Result<Self> {
        let inputs = inputs.into_iter().map(|input| {
            let name = input.name().clone();
            input.seekable(context).map_err(|error| error.in_file(name))
        });
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let mut files: Vec<File> = Vec::new();
        for (input, footer) in inputs.iter().zip(footers(inputs.iter().cloned(), context)) {
            let footer = footer?;
            let last_schema = files.last().map(|last| &last.schema).filter(|last| **last == footer.schema);
            let memory = context.memory.read_ahead.try_reserve(footer.metadata().memory_size());
            files.push(File {
                input: input.clone(),
                schema: last_schema.unwrap_or(&footer.schema).clone(),
                extents: footer
                    .geometries
                    .iter()
                    .map(|declared| (declared.name.clone(), file_extent(&footer, &declared.name)))
                    .collect(),
                row_groups: footer.metadata().num_row_groups(),
                footer: memory.map(|memory| (Arc::new(footer), memory)),
            });
        }
        Ok(Self { files })
    }

    /// A reader for each of these files.
    fn readers(
        &self,
        indexes: Vec<usize>,
        hints: &Hints,
        context: &Context,
    ) -> impl Iterator<Item = Result<FileReader>> + use<> {
        let known = |index: usize| {
            (
                index,
                self.files[index].input.clone(),
                self.files[index].footer.as_ref().map(|(footer, _)| footer.clone()),
            )
        };
        let (files, hints): (Vec<_>, _) = (indexes.into_iter().map(known).collect(), hints.clone());
        let forgotten: Vec<_> =
            files.iter().filter(|(.., footer)| footer.is_none()).map(|(_, input, _)| input.clone()).collect();
        let mut fetched = footers(forgotten.into_iter(), context);
        files.into_iter().filter_map(move |(index, input, footer)| {
            let footer = footer.map(Ok).or_else(|| fetched.next().map(|footer| footer.map(Arc::new)))?;
            Some(footer.map(|footer| FileReader::new(index, &input, footer, &hints)))
        })
    }
}

/// The inputs' footers in order, with many requests in flight.
fn footers<I: Iterator<Item = Input>>(
    mut inputs: I,
    context: &Context,
) -> impl Iterator<Item = Result<Footer>> + use<I> {
    let (context, mut ready) = (context.clone(), VecDeque::new());
    std::iter::from_fn(move || {
        if ready.is_empty() {
            let started: Vec<_> = inputs
                .by_ref()
                .take(FOOTERS_AHEAD)
                .map(|input| (FooterFetch::start(&input, FOOTER_GUESS, &context), input))
                .collect();
            ready.extend(started.into_iter().map(|(fetch, input)| (fetch.advance(&context), input)));
        }
        let (fetched, input) = ready.pop_front()?;
        let bytes = fetched.and_then(|fetched| match fetched {
            Fetched::Footer(bytes) => Ok(bytes),
            Fetched::Partly(rest) => rest.finish(&context),
        });
        Some(
            bytes
                .and_then(|bytes| catch_panic(|| Footer::decode(&bytes)))
                .map_err(|error| error.in_file(input.name())),
        )
    })
}

impl File {
    /// A file without the column has only nulls in it.
    fn extent(&self, column: &str) -> Option<Bbox> {
        let absent = self.schema.column_with_name(column).is_none().then_some(Bbox::EMPTY);
        self.extents.iter().find(|(name, _)| name == column).map_or(absent, |(_, extent)| *extent)
    }
}

impl Source for ParquetSource {
    fn schemas(&self) -> Vec<SchemaRef> {
        self.files.iter().map(|file| file.schema.clone()).collect()
    }

    fn extent(&self, column: &str) -> Option<Bbox> {
        self.files.iter().try_fold(Bbox::EMPTY, |mut extent, file| {
            extent.add(&file.extent(column)?.unwrapped());
            Some(extent)
        })
    }

    fn plan(&self, hints: &Hints, context: &Context) -> Result<Plan> {
        let may_meet = |bbox: Option<Bbox>| {
            hints.region.as_ref().zip(bbox).is_none_or(|(region, bbox)| region.may_meet(&bbox))
        };
        let column = hints.region.as_ref().map_or("", |region| &region.column);
        let candidates = (0..self.files.len()).filter(|index| may_meet(self.files[*index].extent(column)));
        let mut plan = Plan {
            row_groups_total: self.files.iter().map(|file| file.row_groups as u64).sum(),
            ..Plan::default()
        };
        for reader in self.readers(candidates.collect(), hints, context) {
            let reader = reader?;
            let (bounds, groups) =
                (Bounds::of(&reader.footer, column), reader.footer.metadata().row_groups());
            let kept: Vec<_> = (0..groups.len())
                .filter(|group| reader.rows(*group) > 0 && may_meet(bounds.of_group(&groups[*group])))
                .collect();
            if hints.region.is_some()
                && groups.len() > 1
                && groups.iter().all(|group| bounds.of_group(group).is_none())
            {
                context.progress.note("no_covering", "the input has no spatial statistics, so it was scanned; `marquet prepare` would make this fast");
            }
            for group in &kept {
                let ranges = reader.ranges(*group).map_err(|error| error.in_file(reader.input.name()))?;
                plan.bytes += ranges.iter().map(|range| range.end - range.start).sum::<u64>();
            }
            if !kept.is_empty() {
                plan.splits.push(Split { file: reader.index, row_groups: Some(kept) });
            }
        }
        Ok(plan)
    }

    fn read(self: Arc<Self>, splits: Vec<Split>, hints: Hints, context: Context) -> Tasks<Morsel> {
        let readers = self.readers(splits.iter().map(|split| split.file).collect(), &hints, &context);
        let mut rows_wanted = hints.limit.filter(|_| !hints.is_filtered).map(|limit| limit as usize);
        tasks_of(readers.zip(splits), move |(reader, split)| {
            let (reader, context) = (reader?, context.clone());
            let groups =
                split.row_groups.unwrap_or_else(|| (0..reader.footer.metadata().num_row_groups()).collect());
            let with_need = |group: usize| {
                let wanted = rows_wanted;
                rows_wanted = wanted.map(|wanted| wanted.saturating_sub(reader.rows(group)));
                (group, wanted)
            };
            let groups: Vec<_> = groups.into_iter().map(with_need).collect();
            Ok(groups.into_iter().enumerate().map(move |(nth, (group, wanted))| {
                let task = reader
                    .task(group, wanted, &context)
                    .map_err(|error| error.in_file(reader.input.name()))?;
                context.progress.files_read.add(u64::from(nth == 0));
                Ok(task)
            }))
        })
    }
}
