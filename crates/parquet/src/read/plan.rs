//! Chooses the row groups and pages to read.

use std::sync::Arc;

use marquet_flow::{Context, Result, catch_panic};
use marquet_table::{Hints, Plan, Split};

use super::bounds::Bounds;
use super::group::FileReader;
use super::pages::IndexRequest;
use super::statistics::{FileStatistics, Level};

/// About what a store sends in the time of one round trip. A smaller read is done sooner without a page index.
const ROUND_TRIP_BYTES: u64 = 4 << 20;

/// Plans a batch of files, whose page indexes are fetched together.
pub fn add_files(plan: &mut Plan, readers: Vec<FileReader>, hints: &Hints, context: &Context) -> Result<()> {
    let mut files = Vec::new();
    for reader in readers {
        let groups = named(&reader, || Ok(kept_groups(&reader, hints, context)))?;
        let request = IndexRequest::new(&reader, &groups, hints);
        files.push((reader, groups, request));
    }
    let mut at_stake = 0;
    for (reader, _, request) in &files {
        at_stake += named(reader, || {
            request
                .iter()
                .flat_map(IndexRequest::groups)
                .map(|group| reader.bytes(*group))
                .sum::<Result<u64>>()
        })?;
    }
    let start = |(reader, groups, request): (FileReader, _, Option<IndexRequest>)| {
        let pays = |request: &IndexRequest| {
            !reader.input.is_remote() || at_stake > ROUND_TRIP_BYTES || request.is_at_hand(&reader)
        };
        (request.filter(pays).and_then(|request| request.start(&reader, context)), reader, groups)
    };
    for (fetch, mut reader, mut groups) in files.into_iter().map(start).collect::<Vec<_>>() {
        reader.pages =
            named(&reader, || fetch.map(|fetch| fetch.prune(&reader, hints).map(Arc::new)).transpose())?;
        reader.pages.take_if(|pages| pages.groups.is_empty());
        groups.retain(|group| reader.part(*group).is_none_or(|part| !part.rows.is_empty()));
        for group in &groups {
            plan.bytes += named(&reader, || reader.bytes(*group))?;
            plan.rows += reader
                .part(*group)
                .map_or(reader.rows(*group), |part| part.rows.iter().map(|rows| rows.len()).sum())
                as u64;
            plan.pages_skipped += reader.part(*group).map_or(0, |part| part.pages_skipped);
        }
        if !groups.is_empty() {
            plan.splits.push(Split {
                file: reader.index,
                row_groups: Some(groups),
                prepared: reader.pages.map(|pages| pages as _),
            });
        }
    }
    Ok(())
}

fn named<T>(reader: &FileReader, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_panic(work).map_err(|error| error.in_file(reader.input.name()))
}

fn kept_groups(reader: &FileReader, hints: &Hints, context: &Context) -> Vec<usize> {
    let groups = reader.footer.metadata().row_groups();
    let mut kept: Vec<_> = (0..groups.len()).filter(|group| reader.rows(*group) > 0).collect();
    if let Some(region) = hints.region(reader.index) {
        let bounds = Bounds::of(&reader.footer, &region.column);
        if !kept.is_empty() && groups.iter().all(|group| bounds.of_group(group).is_none()) {
            context.progress.note("no_covering", "the input has no spatial statistics, so it was scanned; `marquet prepare` would make this fast");
        }
        kept.retain(|group| bounds.of_group(&groups[*group]).is_none_or(|bbox| region.may_meet(&bbox)));
    }
    if let Some(condition) = hints.condition.as_ref().filter(|_| !kept.is_empty()) {
        let may_match =
            condition.may_match(&FileStatistics::new(&reader.footer, reader.index, hints, Level::Groups));
        kept.retain(|group| may_match.value(*group));
    }
    kept
}
