//! The Parquet reader: footers first, then only the row groups and columns that the hints leave.

mod bounds;
mod facts;
mod footer;
mod group;
mod leaves;
mod pages;
mod plan;
mod ranges;
mod statistics;
mod tail;
mod thrift;
mod unzstd;

use std::sync::Arc;

use arrow_schema::SchemaRef;
use marquet_flow::{Context, Reservation, Result, Tasks};
use marquet_geo::Bbox;
use marquet_store::Input;
use marquet_table::{Hints, Kept, Morsel, Plan, Source, Split, tasks_of};

use self::bounds::file_extent;
pub use self::facts::{Content, FileFacts, GroupFacts, facts};
use self::footer::Footer;
use self::group::FileReader;
use self::tail::FILES_AT_ONCE;

pub struct ParquetSource {
    files: Vec<File>,
}

/// What is kept of each file, however many there are.
struct File {
    input: Input,
    schema: SchemaRef,
    extents: Vec<(String, Option<Bbox>)>,
    row_groups: usize,
    rows: u64,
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
        let (mut files, mut kept, mut footer_bytes) =
            (Vec::new(), Kept::new(inputs.len(), &context.memory), 0);
        for (input, footer) in inputs.iter().zip(tail::decoded(inputs.clone(), Footer::decode, context)) {
            let footer = footer?;
            // A part of the share is left for page indexes.
            footer_bytes += footer.bytes;
            let may_keep = footer_bytes <= context.memory.read_ahead.capacity() / 4 * 3;
            let memory = may_keep.then(|| context.memory.read_ahead.charge(footer.bytes));
            files.push(File {
                input: input.clone(),
                schema: kept.schema(&footer.schema)?,
                extents: footer
                    .geometries
                    .iter()
                    .map(|declared| (declared.name.clone(), file_extent(&footer, &declared.name)))
                    .collect(),
                row_groups: footer.metadata().num_row_groups(),
                rows: footer.metadata().row_groups().iter().map(|group| group.num_rows().max(0) as u64).sum(),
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
        let mut fetched = tail::decoded(forgotten, Footer::decode, context);
        files.into_iter().filter_map(move |(index, input, footer)| {
            let footer = footer.map(Ok).or_else(|| fetched.next().map(|footer| footer.map(Arc::new)))?;
            Some(footer.map(|footer| FileReader::new(index, &input, footer, &hints)))
        })
    }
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

    fn extent(&self, file: usize, column: &str) -> Option<Bbox> {
        self.files[file].extent(column)
    }

    fn rows(&self, file: usize) -> Option<u64> {
        Some(self.files[file].rows)
    }

    fn plan(&self, hints: &Hints, context: &Context) -> Result<Plan> {
        let may_meet = |file: &usize| {
            hints.region(*file).is_none_or(|region| {
                self.extent(*file, &region.column).is_none_or(|extent| region.may_meet(&extent))
            })
        };
        let candidates = hints.files.iter().copied().filter(may_meet);
        let mut plan = Plan {
            row_groups_total: self.files.iter().map(|file| file.row_groups as u64).sum(),
            ..Plan::default()
        };
        let (mut batch, mut batch_bytes) = (Vec::new(), 0);
        for reader in self.readers(candidates.collect(), hints, context) {
            let reader = reader?;
            reader.check_types(context)?;
            batch_bytes += reader.footer.bytes;
            batch.push(reader);
            if batch.len() == FILES_AT_ONCE || batch_bytes > context.memory.morsels.capacity() / 4 {
                plan::add_files(&mut plan, std::mem::take(&mut batch), hints, context)?;
                batch_bytes = 0;
            }
        }
        plan::add_files(&mut plan, batch, hints, context).map(|()| plan)
    }

    fn read(self: Arc<Self>, splits: Vec<Split>, hints: Hints, context: Context) -> Tasks<Morsel> {
        let readers = self.readers(splits.iter().map(|split| split.file).collect(), &hints, &context);
        let mut rows_wanted = hints.limit.filter(|_| !hints.is_filtered).map(|limit| limit as usize);
        tasks_of(readers.zip(splits), move |(reader, split)| {
            let (mut reader, context) = (reader?, context.clone());
            reader.pages = split.prepared.and_then(|pages| pages.downcast().ok());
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
