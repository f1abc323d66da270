//! Rules out pages by the page index.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use marquet_flow::{Context, Error, Reservation, Result};
use marquet_store::Fetch;
use marquet_table::Hints;
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::page_index::{PageIndex, PageIndexBuilder, PageIndexProvider};
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use super::bounds::Bounds;
use super::group::FileReader;
use super::ranges::merged;
use super::statistics::{FileStatistics, Level};
use crate::from_parquet;

/// The parts of one file's row groups that are left.
pub struct Pages {
    /// With the page index, by which the reader finds pages without reading those between.
    pub reader: ArrowReaderMetadata,
    /// For the groups of which some pages were ruled out.
    pub groups: HashMap<usize, Part>,
    _memory: Reservation,
}

pub struct Part {
    pub rows: Vec<Range<usize>>,
    pub bytes: Vec<Range<u64>>,
    pub pages_skipped: u64,
}

/// The pieces of the page index that could help a read.
pub struct IndexRequest {
    groups: Vec<usize>,
    /// The leaves whose bounds are judged.
    judged: Vec<usize>,
    ranges: Vec<Range<u64>>,
}

impl IndexRequest {
    /// `None` if no group has an index for any judged column and for every wanted one.
    pub fn new(reader: &FileReader, groups: &[usize], hints: &Hints) -> Option<Self> {
        let (footer, metadata) = (&reader.footer, reader.footer.metadata());
        let bounds = hints.region(reader.index).map(|region| (region, Bounds::of(footer, &region.column)));
        let corners = bounds.iter().flat_map(|(_, bounds)| bounds.corners).flatten();
        let compared: Vec<_> = hints
            .condition
            .iter()
            .flat_map(|condition| condition.columns())
            .filter_map(|path| footer.leaf(&path.0))
            .collect();
        let is_flat =
            |leaf: &usize| metadata.file_metadata().schema_descr().column(*leaf).max_rep_level() == 0;
        let judged: Vec<_> = corners.chain(compared.iter().copied()).filter(is_flat).collect();
        let mut request = Self { groups: Vec::new(), judged, ranges: Vec::new() };
        for &number in groups {
            let group = metadata.row_group(number);
            let is_inside = bounds.as_ref().is_none_or(|(region, bounds)| {
                bounds.of_group(group).is_some_and(|bbox| region.surely_holds(&bbox))
            });
            let bounded: Vec<_> =
                request.judged.iter().filter_map(|leaf| group.column(*leaf).column_index_range()).collect();
            let located: Option<Vec<_>> = request
                .judged
                .iter()
                .chain(&reader.leaves)
                .map(|leaf| group.column(*leaf).offset_index_range())
                .collect();
            if let Some(located) =
                located.filter(|_| !(bounded.is_empty() || is_inside && compared.is_empty()))
            {
                request.groups.push(number);
                request.ranges.extend(bounded.into_iter().chain(located));
            }
        }
        request.ranges = merged(request.ranges, true);
        (!request.groups.is_empty()).then_some(request)
    }

    pub fn groups(&self) -> &[usize] {
        &self.groups
    }

    /// Whether it came with the footer.
    pub fn is_at_hand(&self, reader: &FileReader) -> bool {
        self.ranges.iter().all(|range| reader.footer.index.get(range).is_some())
    }

    /// `None` if memory does not allow it; whole groups are then read.
    pub fn start(self, reader: &FileReader, context: &Context) -> Option<IndexFetch> {
        let stored: usize = self.ranges.iter().map(|range| (range.end - range.start) as usize).sum();
        // The decoded index is kept with its own copy of the footer.
        let memory = context.memory.read_ahead.try_reserve(4 * stored + reader.footer.bytes)?;
        let fetch = |range: &Range<u64>| match reader.footer.index.get(range) {
            Some(bytes) => Fetch::Local(Box::new(|| Ok(bytes))),
            None => reader.input.fetch(range.clone(), context),
        };
        Some(IndexFetch { fetches: self.ranges.iter().map(fetch).collect(), request: self, memory })
    }
}

pub struct IndexFetch {
    request: IndexRequest,
    fetches: Vec<Fetch>,
    memory: Reservation,
}

impl IndexFetch {
    pub fn prune(self, reader: &FileReader, hints: &Hints) -> Result<Pages> {
        let fetched = self.fetches.into_iter().map(Fetch::wait).collect::<Result<Vec<_>>>()?;
        let index = Arc::new(
            self.request
                .decode(&fetched, reader)
                .map_err(|error| Error::data(format!("its page index is damaged ({})", error.cause())))?,
        );
        let mut groups = HashMap::new();
        for &group in &self.request.groups {
            let rows = selected_rows(reader, group, &self.request.judged, &index, hints);
            if rows.first() != Some(&(0..reader.rows(group))) {
                groups.insert(group, part(reader, group, rows, &index)?);
            }
        }
        let metadata = reader.footer.metadata().clone().into_builder().set_page_index(Some(index)).build();
        Ok(Pages { reader: reader.footer.reader_of(metadata)?, groups, _memory: self.memory })
    }
}

impl IndexRequest {
    fn decode(&self, fetched: &[Bytes], reader: &FileReader) -> Result<PageIndex> {
        let metadata = reader.footer.metadata();
        let bytes = |range: Range<u64>| {
            let holder = self.ranges.partition_point(|known| known.start <= range.start) - 1;
            &fetched[holder][(range.start - self.ranges[holder].start) as usize
                ..(range.end - self.ranges[holder].start) as usize]
        };
        let mut index = PageIndexBuilder::try_new(
            metadata.num_row_groups(),
            metadata.file_metadata().schema_descr().num_columns(),
        )
        .map_err(from_parquet)?;
        for (&group, &leaf) in self
            .groups
            .iter()
            .flat_map(|group| self.judged.iter().chain(&reader.leaves).map(move |leaf| (group, leaf)))
        {
            let chunk = metadata.row_group(group).column(leaf);
            if let Some(range) = chunk.column_index_range().filter(|_| self.judged.contains(&leaf)) {
                index
                    .try_put_column_index(
                        decode_column_index(bytes(range), chunk.column_type()).map_err(from_parquet)?,
                        group,
                        leaf,
                    )
                    .map_err(from_parquet)?;
            }
            if let Some(range) = chunk.offset_index_range() {
                let offsets = decode_offset_index(bytes(range)).map_err(from_parquet)?;
                let starts: Vec<_> =
                    offsets.page_locations().iter().map(|page| page.first_row_index).collect();
                if starts.first() != Some(&0)
                    || !starts.is_sorted()
                    || starts.last() > Some(&(reader.rows(group) as i64))
                {
                    return Err(Error::data("its pages are out of order"));
                }
                index.try_put_offset_index(offsets, group, leaf).map_err(from_parquet)?;
            }
        }
        index.try_build().map_err(from_parquet)
    }
}

/// Columns end their pages at different rows, so the group is cut wherever any judged column's page starts.
fn selected_rows(
    reader: &FileReader,
    group: usize,
    judged: &[usize],
    index: &PageIndex,
    hints: &Hints,
) -> Vec<Range<usize>> {
    let pages = judged
        .iter()
        .filter_map(|leaf| index.offset_index(group, *leaf))
        .flat_map(|offsets| offsets.page_locations());
    let mut starts: Vec<_> =
        pages.map(|page| page.first_row_index as usize).filter(|start| *start < reader.rows(group)).collect();
    starts.sort_unstable();
    starts.dedup();
    let statistics = FileStatistics::new(
        &reader.footer,
        reader.index,
        hints,
        Level::Pages { index, group, starts: &starts },
    );
    let may_match = hints.condition.as_ref().map(|condition| condition.may_match(&statistics));
    let bounds = hints.region(reader.index).map(|region| Bounds::of(&reader.footer, &region.column));
    let boxes = bounds.as_ref().and_then(|bounds| bounds.of_pages(&statistics));
    let may_meet = |stretch| {
        hints
            .region(reader.index)
            .zip(boxes.as_ref().and_then(|boxes| boxes(stretch)))
            .is_none_or(|(region, bbox)| region.may_meet(&bbox))
    };
    let kept = (0..starts.len())
        .filter(|stretch| may_match.as_ref().is_none_or(|may| may.value(*stretch)) && may_meet(*stretch));
    let mut rows: Vec<_> = kept
        .map(|stretch| starts[stretch]..starts.get(stretch + 1).copied().unwrap_or(reader.rows(group)))
        .collect();
    rows.dedup_by(|next, last| (last.end == next.start).then(|| last.end = next.end).is_some());
    rows
}

/// Each wanted column's dictionary, and its pages that hold any of `rows`.
fn part(reader: &FileReader, group: usize, rows: Vec<Range<usize>>, index: &PageIndex) -> Result<Part> {
    let (mut bytes, mut pages_skipped) = (Vec::new(), 0);
    for (leaf, chunk) in reader.leaves.iter().zip(reader.chunk_ranges(group)?) {
        let pages = index.offset_index(group, *leaf).map_or(&[][..], |offsets| offsets.page_locations());
        bytes.push(
            chunk.start
                ..pages
                    .first()
                    .map_or(chunk.end, |first| (first.offset as u64).clamp(chunk.start, chunk.end)),
        );
        for (number, page) in pages.iter().enumerate() {
            let end = pages.get(number + 1).map_or(reader.rows(group), |next| next.first_row_index as usize);
            let later = &rows[rows.partition_point(|range| range.end <= page.first_row_index as usize)..];
            if later.first().is_some_and(|range| range.start < end) {
                bytes.push(
                    page.offset as u64
                        ..(page.offset as u64).saturating_add(page.compressed_page_size.max(0) as u64),
                );
            } else {
                pages_skipped += 1;
            }
        }
    }
    bytes.retain(|range| !range.is_empty());
    Ok(Part { rows, bytes, pages_skipped })
}
