//! Sorted runs on disk, and their merge.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::StreamWriter;
use marquet_flow::{Context, Error, Result, Spill};

use super::SortMorsel;
use super::bucket::{self, Bucket};
use super::piece::{Piece, Stretch, take_through};
use crate::InOrder;

/// The most runs that are merged at once. With more, some are merged into longer ones first.
const FAN_IN: usize = 64;
const LARGEST_BLOCK: usize = 1 << 20;
/// A merge loads at least this much between cuts, so that its buckets are of full size.
const LEAST_WINDOW: usize = 16 << 20;

/// Each block is an uncompressed Arrow stream: compressing coordinates would cost more time than it saves.
type Run = VecDeque<Range<u64>>;

pub struct Runs {
    file: Arc<Spill>,
    runs: Vec<Run>,
    stage: Arc<SortMorsel>,
    context: Context,
}

impl Runs {
    pub fn new(stage: &Arc<SortMorsel>, context: &Context) -> Result<Self> {
        Ok(Self {
            file: Arc::new(context.spill()?),
            runs: Vec::new(),
            stage: stage.clone(),
            context: context.clone(),
        })
    }

    /// Merges buckets on the pool and writes them as one run.
    pub fn add(&mut self, buckets: impl Iterator<Item = Result<Bucket>>) -> Result<()> {
        let block_bytes = (self.context.memory.sort.capacity() / (4 * FAN_IN)).min(LARGEST_BLOCK);
        let (mut writing, mut run, mut rows) = (InOrder::new(&self.context), Run::new(), 0);
        for bucket in buckets {
            let (bucket, file, stage) = (bucket?, self.file.clone(), self.stage.clone());
            rows += bucket.rows();
            writing.start(2 * bucket.working_bytes(), move || {
                let blocks = bucket.working_bytes().div_ceil(block_bytes);
                let (held, keys) = bucket.merge()?;
                write_blocks(&stage.piece(held, &keys)?, blocks, &file)
            });
            while let Some(blocks) = writing.next_due()? {
                run.extend(blocks);
            }
            if rows >= self.stage.limit {
                break;
            }
        }
        while let Some(blocks) = writing.next_remaining()? {
            run.extend(blocks);
        }
        self.runs.push(run);
        Ok(())
    }

    /// All rows, as buckets in key order.
    pub fn merge(mut self) -> Result<impl Iterator<Item = Result<Bucket>> + use<>> {
        while self.runs.len() > FAN_IN {
            let mut longer = Self::new(&self.stage, &self.context)?;
            for runs in self.runs.chunks(FAN_IN) {
                longer.add(self.merger(runs.to_vec()))?;
            }
            self = longer;
        }
        self.context.progress.note(
            "spilled",
            format!(
                "putting the rows in order took {} of temporary space; more --memory would spare that",
                self.file.size()
            ),
        );
        Ok(self.merger(self.runs.clone()))
    }

    fn merger(&self, runs: Vec<Run>) -> impl Iterator<Item = Result<Bucket>> + use<> {
        let mut merger = Merger {
            file: self.file.clone(),
            loaded: vec![Vec::new(); runs.len()],
            runs,
            context: self.context.clone(),
        };
        let context = self.context.clone();
        std::iter::from_fn(move || merger.next_window().transpose()).flat_map(move |window| {
            let (buckets, error) = window.map_or_else(
                |error| (None, Some(Err(error))),
                |window| (Some(bucket::cut(window, &context)), None),
            );
            buckets.into_iter().flatten().map(Ok).chain(error)
        })
    }
}

fn write_blocks(batch: &RecordBatch, blocks: usize, file: &Spill) -> Result<Vec<Range<u64>>> {
    let (step, mut bytes) = (batch.num_rows().div_ceil(blocks).max(1), Vec::new());
    let write = |start: usize| {
        bytes.clear();
        let mut writer = StreamWriter::try_new(&mut bytes, batch.schema_ref())?;
        writer.write(&batch.slice(start, step.min(batch.num_rows() - start)))?;
        writer.finish()?;
        file.append(&bytes)
    };
    (0..batch.num_rows()).step_by(step).map(write).collect()
}

struct Merger {
    file: Arc<Spill>,
    /// The blocks that are still on disk.
    runs: Vec<Run>,
    /// For each run, what has been read and not yet handed on. None is empty.
    loaded: Vec<Vec<Stretch>>,
    context: Context,
}

impl Merger {
    /// The run whose blocks on disk could hold the least key.
    fn most_urgent(&self) -> Option<usize> {
        let last_key =
            |run: &usize| self.loaded[*run].last().map(|last| last.piece.keys.get(last.rows.end - 1));
        (0..self.runs.len()).filter(|run| !self.runs[*run].is_empty()).min_by_key(last_key)
    }

    fn load(&mut self, run: usize) -> Result<usize> {
        let Some(block) = self.runs[run].pop_front() else { return Ok(0) };
        let mut bytes = Buffer::from_vec(self.file.read(block)?);
        let size = bytes.len();
        let batch = StreamDecoder::new()
            .decode(&mut bytes)?
            .ok_or_else(|| Error::internal("a spilled block is empty"))?;
        self.loaded[run].push(Stretch::whole(Arc::new(Piece::new(batch, size, &self.context))));
        Ok(size)
    }

    /// Loads more, and takes all rows that nothing on disk can come before.
    fn next_window(&mut self) -> Result<Option<Vec<Stretch>>> {
        self.context.cancel.check()?;
        let quarter = self.context.memory.sort.capacity() / 4;
        let mut room = quarter.min(LEAST_WINDOW.max(2 * LARGEST_BLOCK * self.runs.len()));
        while let Some(run) = self.most_urgent().filter(|run| room > 0 || self.loaded[*run].is_empty()) {
            room = room.saturating_sub(self.load(run)?);
        }
        let bound = self.most_urgent().map(|run| self.loaded[..=run].iter().map(Vec::len).sum::<usize>() - 1);
        let counts: Vec<_> = self.loaded.iter().map(Vec::len).collect();
        let mut stretches: Vec<_> = self.loaded.iter_mut().flat_map(std::mem::take).collect();
        let Some(bound) = bound else { return Ok(Some(stretches).filter(|stretches| !stretches.is_empty())) };
        let last_row = stretches[bound].rows.end - 1;
        let (window, mut rest) = (take_through(&mut stretches, bound, last_row), stretches.into_iter());
        for (loaded, count) in self.loaded.iter_mut().zip(counts) {
            loaded.extend(rest.by_ref().take(count).filter(|stretch| !stretch.rows.is_empty()));
        }
        Ok(Some(window))
    }
}
