//! An upsert. The new rows are spooled to a temporary Parquet file, which is then read as one more file of the
//! dataset: first to match keys, and then to write what is left of it and of the old files that lose a row.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use arrow_ord::sort::sort_limit;
use arrow_schema::SortOptions;
use arrow_select::concat::concat;
use marquet_dataset::{Dropped, Entries, Keyed, Matcher, partition_flag};
use marquet_flow::{Error, Ordered, Reservation, Result};
use marquet_store::{Folder, Scratch};
use marquet_table::{Condition, Morsel, Sorter, Stage, canonical, find_column};

use super::collections::is_by_collection;
use super::filing::fitted;
use super::{Layout, Outcome, Write};
use crate::inputs::Inputs;
use crate::job::Planned;
use crate::listing::Files;
use crate::query::{Query, Routing};
use crate::rows::Rows;
use crate::{Codec, Format, Job, Options, Summary, WriteOptions};

/// A hash in a set that has just grown.
const BYTES_PER_HASH: usize = 32;

pub(super) struct Matched {
    /// The old files, and then the spool.
    inputs: Inputs,
    layout: Layout,
    dropped: Dropped,
    /// The old files that lose a row.
    pub touched: Vec<usize>,
    rows_removed: u64,
    /// Of the pass over the new rows.
    summary: Summary,
}

/// What rules out old rows without matching them.
struct NewKeys {
    columns: Vec<String>,
    hashes: Option<(HashSet<u64>, Reservation)>,
    /// For each column without nulls, its least and greatest value.
    ranges: Vec<Option<ArrayRef>>,
}

impl NewKeys {
    fn add(&mut self, morsel: &Morsel, job: &Job) -> Result<()> {
        if let Some((hashes, memory)) = &mut self.hashes {
            hashes.extend(Keyed { columns: self.columns.clone(), wanted: None }.hashes(&morsel.batch)?);
            memory.resize(hashes.len() * BYTES_PER_HASH);
        }
        self.hashes.take_if(|(_, memory)| memory.bytes() > job.context.memory.sort.capacity() / 2);
        for (name, range) in self.columns.iter().zip(&mut self.ranges) {
            let values = canonical(morsel.batch[name.as_str()].clone());
            let is_ordered = values.data_type().is_primitive() || values.data_type().is_string();
            let Some(known) = range.take().filter(|_| is_ordered && values.null_count() == 0) else {
                continue;
            };
            let all = concat(&[&known, &values])?;
            let [least, most] = [false, true]
                .map(|descending| sort_limit(&all, Some(SortOptions::new(descending, false)), Some(1)));
            *range = Some(concat(&[&least?, &most?])?);
        }
        Ok(())
    }

    fn condition(&self) -> Result<Option<Condition>> {
        let known = self
            .columns
            .iter()
            .zip(&self.ranges)
            .filter_map(|(name, range)| Some((name.clone(), range.clone()?)));
        Condition::within(&known.filter(|(_, range)| !range.is_empty()).collect::<Vec<_>>())
    }
}

impl Write<'_> {
    pub(super) fn upsert(&self, rows: &mut Rows, planned: &Planned, folder: &mut Folder) -> Result<Outcome> {
        let Matched { inputs, layout, dropped, touched, rows_removed, summary } =
            self.match_rows(rows, planned)?;
        self.judge_count()?;
        let mut options = Options::default();
        options.select.sort = self.job.options.select.sort.clone();
        options.write.partition_by = (!layout.keys.is_empty()).then(|| partition_flag(&layout.keys, false));
        options.write.routing = Some(Routing::Directories);
        let mut job = self.job.with(options);
        job.rejects = None;
        let mut query = Query::new(&inputs, &job.options, &|_| Ok(None), &job.context)?;
        query.hints.files = [&touched[..], &[self.existing.paths().len()]].concat();
        query.start_with([Arc::new(dropped) as _]);
        let merged = Planned { plan: inputs.source.plan(&query.hints, &job.context)?, inputs, query };
        let adds = self.write_files(&mut job.start(&merged)?, &merged, &layout, folder)?;
        let summary = Summary { bytes_read: job.context.progress.bytes_read.get(), ..summary };
        Ok(Outcome {
            adds,
            removed: touched,
            rows_removed: Some(rows_removed),
            summary,
            rejects: rows.finish_rejects()?,
        })
    }

    pub(super) fn match_rows(&self, rows: &mut Rows, planned: &Planned) -> Result<Matched> {
        let (layout, context, new_file) =
            (self.layout(planned)?, &self.job.context, self.existing.paths().len());
        let (files, keys) = self.spool(rows, planned, &layout)?;
        let mut summary = self.job.summary(planned);
        let inputs = Inputs::of_parquet(files, context)?;
        let condition = keys.condition()?;
        let (wanted, _memory) = keys.hashes.map(|(hashes, memory)| (Arc::new(hashes), memory)).unzip();
        let keyed = Arc::new(Keyed { columns: keys.columns, wanted });
        let mut candidates = Vec::new();
        for morsel in self.read(
            &inputs,
            (0..new_file).collect(),
            Some(&keyed.columns),
            &condition,
            vec![keyed.clone()],
        )? {
            candidates
                .extend(Some(morsel?).filter(|morsel| morsel.rows() > 0).map(|morsel| morsel.origin.file));
        }
        candidates.dedup();
        let entries = Arc::new(Entries::new(keyed.clone())?);
        let mut sorter = Sorter::new(&entries.sort, context);
        for files in [vec![new_file], candidates] {
            for morsel in self.read(&inputs, files, None, &condition, vec![keyed.clone(), entries.clone()])? {
                let mut morsel = morsel?;
                morsel.bad_rows.pop().map_or(Ok(()), |bad| Err(bad.error))?;
                Some(morsel)
                    .filter(|morsel| morsel.rows() > 0)
                    .map_or(Ok(()), |morsel| sorter.push(morsel))?;
            }
        }
        let (mut matcher, pass) = (Matcher::new(new_file, context), context.child());
        Ordered::start(&pass, sorter.finish(&pass)?)?
            .try_for_each(|sorted| matcher.take(&sorted?.batch, context))?;
        if matcher.repeated > 0 {
            context.progress.warn(
                "repeated_keys",
                format!("new rows left out because a later one has the same key: {}", matcher.repeated),
            );
        }
        context.progress.tally("unchanged_rows", "new rows that were already there", matcher.unchanged);
        summary.rows_written -= matcher.repeated + matcher.unchanged;
        let (rows_removed, dropped) = (matcher.replaced, matcher.finish());
        // Files of other types would be misread by other tools, unless each has its own by design.
        let touched = match layout.has_widened && !is_by_collection(&layout.schema, &layout.keys) {
            true => (0..new_file).collect(),
            false => dropped.files().filter(|file| *file != new_file).collect(),
        };
        Ok(Matched { inputs, layout, dropped, touched, rows_removed, summary })
    }

    fn spool(&self, rows: &mut Rows, planned: &Planned, layout: &Layout) -> Result<(Files, NewKeys)> {
        let (context, new) = (&self.job.context, planned.query.schema.fields());
        let named = |name: &String| find_column(new, name).map(|field| field.name().clone());
        let columns = self.job.options.write.upsert.iter().map(named).collect::<Result<Vec<_>>>()?;
        let settled = self.job.options.read.settled.as_deref();
        let old = settled.map(|settled| settled.schema.fields());
        if let Some(name) = columns
            .iter()
            .find(|name| old.is_some_and(|old| old.find(name).is_none()) && layout.keys.find(name).is_none())
        {
            return Err(Error::schema("the dataset has no such column to match rows by")
                .in_file(&self.target.location)
                .in_column(name));
        }
        let no_rows = |name: &String| {
            Ok(Some(arrow_array::new_empty_array(layout.schema.field_with_name(name)?.data_type())))
        };
        let ranges = columns.iter().map(no_rows).collect::<Result<_>>()?;
        let mut keys =
            NewKeys { columns, hashes: Some((HashSet::new(), context.memory.sort.charge(0))), ranges };
        let (scratch, quick) = (
            Scratch::new("the new rows", context)?,
            WriteOptions { compression: Some(Codec::Lz4), ..WriteOptions::default() },
        );
        let mut sink = Format::Parquet.sink(scratch.output()?, &layout.schema, &quick, &context.quiet())?;
        while let Some(morsel) = rows.next()? {
            let morsel = fitted(morsel, &self.job, &layout.schema)
                .map_err(|error| error.in_file(&self.target.location))?;
            // Without old rows there is nothing to rule out.
            if settled.is_some() {
                keys.add(&morsel, &self.job)?;
            }
            sink.write(morsel)?;
        }
        keys.hashes.take_if(|_| settled.is_none());
        sink.finish()?;
        let old = self.existing.files.iter().flat_map(|files| {
            files.paths.iter().cloned().zip(files.inputs.iter().map(|(_, input)| input.clone()))
        });
        Ok((Files::of_parquet(old.chain([(String::new(), scratch.into_input()?)]).collect()), keys))
    }

    /// The morsels of some files, less those that `condition` rules out by their statistics.
    fn read(
        &self,
        inputs: &Inputs,
        files: Vec<usize>,
        columns: Option<&[String]>,
        condition: &Option<Condition>,
        stages: Vec<Arc<dyn Stage>>,
    ) -> Result<Ordered<Morsel>> {
        let (mut options, context) = (Options::default(), &self.job.context);
        if let Some(columns) = columns {
            let geometries = marquet_table::geometry_columns(&inputs.schema)?;
            options.select.no_geometry = !geometries.iter().any(|(name, _)| columns.contains(name));
            options.select.columns = Some(columns.to_vec());
        }
        let mut query = Query::new(inputs, &options, &|_| Ok(None), context)?;
        // The spool holds its keys as columns, so only the old files can be judged by their paths.
        let is_old = files.iter().all(|file| *file < self.existing.paths().len());
        (query.hints.files, query.hints.condition) = (files, condition.clone().filter(|_| is_old));
        query.end_with(stages);
        query.run(inputs, &inputs.source.plan(&query.hints, context)?, context)
    }
}
