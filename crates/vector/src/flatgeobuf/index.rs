//! Searches the packed R-tree a batch of nodes at a time, so that a remote file costs a round trip for each level.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use marquet_flow::{Context, Error, Result};
use marquet_geo::Bbox;
use marquet_store::Input;
use marquet_table::Region;

/// A box, and where its children or its feature start.
const NODE_BYTES: u64 = 40;
/// The search starts with all of the lowest level that has no more nodes than this.
const FIRST_NODES: u64 = 2000;
const BATCH_NODES: u64 = 16_384;
/// Nodes no further apart are fetched together.
const NEAR_NODES: u64 = 64;

#[derive(Clone)]
pub struct Index {
    start: u64,
    /// The nodes of each level, from the leaves up. The root is stored first.
    levels: Vec<Range<u64>>,
    children: u64,
}

impl Index {
    pub fn new(start: u64, features: u64, children: u16) -> Option<Self> {
        let (children, mut counts) =
            (Some(u64::from(children)).filter(|children| *children > 1)?, vec![features]);
        while counts.len() == 1 || counts[counts.len() - 1] > 1 {
            counts.push(counts[counts.len() - 1].div_ceil(children));
        }
        let mut end = features.checked_mul(4 * NODE_BYTES).map(|_| counts.iter().sum::<u64>())?;
        let level = |count: &u64| {
            end -= count;
            end..end + count
        };
        Some(Self { start, levels: counts.iter().map(level).collect(), children })
    }

    pub fn end(&self) -> u64 {
        self.start + self.levels[0].end * NODE_BYTES
    }
}

#[derive(Clone)]
pub struct Hit {
    /// In the file.
    pub place: Range<u64>,
    /// From 1.
    pub number: u64,
}

pub struct Search {
    index: Index,
    region: Arc<Region>,
    input: Input,
    /// For each level, the nodes still to look at.
    waiting: Vec<VecDeque<Range<u64>>>,
    hits: VecDeque<Hit>,
    context: Context,
}

impl Search {
    pub fn new(index: Index, region: Arc<Region>, input: &Input, context: &Context) -> Self {
        let first = index.levels.iter().position(|level| level.end - level.start <= FIRST_NODES).unwrap_or(0);
        let mut waiting = vec![VecDeque::new(); first + 1];
        waiting[first].push_back(index.levels[first].clone());
        Self { index, region, input: input.clone(), waiting, hits: VecDeque::new(), context: context.clone() }
    }

    /// In the file's order.
    pub fn next(&mut self) -> Result<Option<Hit>> {
        while self.hits.is_empty()
            && let Some(level) = self.waiting.iter().position(|nodes| !nodes.is_empty())
        {
            self.context.cancel.check()?;
            self.look_at(level)?;
        }
        Ok(self.hits.pop_front())
    }

    fn look_at(&mut self, level: usize) -> Result<()> {
        let (index, mut batch, mut nodes) = (&self.index, Vec::new(), 0);
        while nodes < BATCH_NODES
            && let Some(range) = self.waiting[level].pop_front()
        {
            // A feature ends where the next leaf's starts.
            let bytes = [range.start, (range.end + 1).min(index.levels[0].end)]
                .map(|node| index.start + node * NODE_BYTES);
            nodes += range.end - range.start + NEAR_NODES;
            batch.push((range, self.input.fetch(bytes[0]..bytes[1], &self.context)));
        }
        for (range, fetch) in batch {
            let bytes = fetch.wait()?;
            let nodes = bytes.as_chunks::<8>().0.as_chunks::<5>().0;
            let place = |node: &[[u8; 8]; 5]| index.end().saturating_add(u64::from_le_bytes(node[4]));
            for (at, (number, node)) in range.zip(nodes).enumerate() {
                if !self
                    .region
                    .may_meet(&Bbox::from(std::array::from_fn(|side| f64::from_le_bytes(node[side]))))
                {
                    continue;
                }
                let number = number - index.levels[level].start;
                let Some(below) = level.checked_sub(1) else {
                    let place =
                        place(node)..nodes.get(at + 1).map_or(self.input.file().size.unwrap_or(0), place);
                    if place.is_empty() {
                        return Err(Error::data("its index is damaged, or the file is cut short"));
                    }
                    self.hits.push_back(Hit { place, number: number + 1 });
                    continue;
                };
                let start = index.levels[below].start + number * index.children;
                let end = (start + index.children).min(index.levels[below].end);
                match self.waiting[below]
                    .back_mut()
                    .filter(|last| start <= last.end + NEAR_NODES && end - last.start <= BATCH_NODES)
                {
                    Some(last) => last.end = end,
                    None => self.waiting[below].push_back(start..end),
                }
            }
        }
        Ok(())
    }
}
