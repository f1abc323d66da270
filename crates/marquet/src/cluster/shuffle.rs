//! Rows on their way between workers. A *run* is one file of Arrow blocks and their index; each block is a sorted
//! piece, unless the job has no order.

use std::io::Write;
use std::ops::Range;

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use marquet_flow::{Context, Error, Position, Result, Task, Tasks};
use marquet_store::{Fetch, FileRef, Input, Output, Storage, Workplace};
use marquet_table::{Morsel, Origin, PieceKey, RowNumbers, logical_bytes, piece_keys};
use serde::{Deserialize, Serialize};

/// A run gives the driver up to twice this many keys.
const SAMPLES: usize = 256;
const SAMPLES_PER_BLOCK: usize = 16;
/// A sample's key is cut to this length, which only makes the ranges less even.
const LONGEST_SAMPLE: usize = 128;
const INDEXES_AHEAD: usize = 32;

/// Equal keys are in the order of their runs, which is that of the input.
type Bound = (PieceKey, usize);

/// From its start up to, but without, its end. `None` is no limit.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct KeyRange(Option<Bound>, Option<Bound>);

#[derive(Clone, Serialize, Deserialize)]
pub struct RunFile {
    file: FileRef,
    index: Range<u64>,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub file: RunFile,
    pub rows: u64,
    /// Keys, each with the bytes of the rows from it to the next.
    samples: Vec<(PieceKey, u64)>,
}

#[derive(Serialize, Deserialize)]
struct Block {
    place: Range<u64>,
    /// In memory.
    bytes: usize,
    /// The first and the last.
    keys: Option<[PieceKey; 2]>,
}

pub struct RunWriter {
    output: Output,
    is_sorted: bool,
    blocks: Vec<Block>,
    rows: u64,
    samples: Vec<(PieceKey, u64)>,
    /// The bytes that a sample stands for, at least.
    spacing: u64,
    buffer: Vec<u8>,
}

impl RunWriter {
    pub fn new(output: Output, is_sorted: bool) -> Self {
        Self {
            output,
            is_sorted,
            blocks: Vec::new(),
            rows: 0,
            samples: Vec::new(),
            spacing: 1,
            buffer: Vec::new(),
        }
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let (rows, start) = (batch.num_rows(), self.end());
        self.buffer.clear();
        let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME))?;
        let mut writer = StreamWriter::try_new_with_options(&mut self.buffer, batch.schema_ref(), options)?;
        writer.write(batch).and_then(|()| writer.finish())?;
        self.output.write_all(&self.buffer)?;
        let bytes: usize = batch.columns().iter().map(|column| logical_bytes(column, 0..rows)).sum();
        let keys = self.is_sorted.then(|| piece_keys(batch));
        for (key_at, first) in keys
            .iter()
            .flat_map(|keys| (0..rows).step_by(rows.div_ceil(SAMPLES_PER_BLOCK)).map(move |row| (keys, row)))
        {
            self.sample(
                key_at(first),
                (bytes * rows.div_ceil(SAMPLES_PER_BLOCK).min(rows - first)).div_ceil(rows) as u64,
            );
        }
        let keys = keys.map(|key_at| [key_at(0), key_at(rows - 1)]);
        self.blocks.push(Block { place: start..start + self.buffer.len() as u64, bytes, keys });
        self.rows += rows as u64;
        Ok(())
    }

    fn end(&self) -> u64 {
        self.blocks.last().map_or(0, |last| last.place.end)
    }

    fn sample(&mut self, mut key: PieceKey, bytes: u64) {
        match self.samples.last_mut().filter(|(_, weight)| *weight < self.spacing) {
            Some((_, weight)) => *weight += bytes,
            None => {
                key.0.truncate(LONGEST_SAMPLE);
                self.samples.push((key, bytes));
            }
        }
        if self.samples.len() == 2 * SAMPLES {
            self.samples =
                self.samples.chunks(2).map(|pair| (pair[0].0.clone(), pair[0].1 + pair[1].1)).collect();
            self.spacing = self.samples.iter().map(|(_, weight)| weight).sum::<u64>() / SAMPLES as u64;
        }
    }

    pub fn finish(mut self, workplace: &Workplace, storage: &Storage) -> Result<Run> {
        let (index, start) = (serde_json::to_vec(&self.blocks).map_err(Error::internal)?, self.end());
        self.output.write_all(&index)?;
        let file = RunFile {
            file: workplace.share(self.output, storage)?,
            index: start..start + index.len() as u64,
        };
        Ok(Run { file, rows: self.rows, samples: self.samples })
    }
}

pub fn total_bytes(runs: &[Run]) -> u64 {
    runs.iter().flat_map(|run| &run.samples).map(|(_, bytes)| bytes).sum()
}

/// Up to so many ranges, of about equal size. A key that many rows share is cut between runs.
pub fn ranges(runs: &[Run], count: usize) -> Vec<KeyRange> {
    let samples = runs
        .iter()
        .enumerate()
        .flat_map(|(index, run)| run.samples.iter().map(move |(key, bytes)| ((key, index), *bytes)));
    let (mut samples, total): (Vec<_>, _) = (samples.collect(), total_bytes(runs));
    samples.sort();
    let (mut bounds, mut before) = (vec![None], 0);
    for alike in samples.chunk_by(|a, b| a.0 == b.0) {
        let ((key, run), bytes) = (alike[0].0, alike.iter().map(|(_, bytes)| bytes).sum::<u64>());
        let due = u128::from(total) * bounds.len() as u128 / count as u128;
        if before > 0 && bounds.len() < count && u128::from(before + bytes / 2) >= due {
            bounds.push(Some((key.clone(), run)));
        }
        before += bytes;
    }
    bounds.push(None);
    bounds.windows(2).map(|ends| KeyRange(ends[0].clone(), ends[1].clone())).collect()
}

impl KeyRange {
    /// Whether a key of this run comes before the start, and before the end.
    fn is_before(&self, key: &PieceKey, run: usize) -> [bool; 2] {
        let is_before = |(bound, its_run): &Bound| (key, run) < (bound, *its_run);
        [self.0.as_ref().is_some_and(is_before), self.1.as_ref().is_none_or(is_before)]
    }

    fn trimmed(&self, piece: RecordBatch, run: usize) -> RecordBatch {
        let (rows, key_at) = (Vec::from_iter(0..piece.num_rows()), piece_keys(&piece));
        let [start, end] =
            [0, 1].map(|side| rows.partition_point(|row| self.is_before(&key_at(*row), run)[side]));
        piece.slice(start, end - start)
    }
}

/// The rows of the runs that lie in `range`, run by run.
pub fn read(runs: Vec<RunFile>, range: KeyRange, storage: &Storage, context: &Context) -> Tasks<Morsel> {
    let (storage, context, range) = (storage.clone(), context.clone(), std::sync::Arc::new(range));
    let (mut unopened, mut opened) = (runs.into_iter().enumerate(), std::collections::VecDeque::new());
    let opening = context.clone();
    let mut next_index = move || -> Result<Option<(usize, Input, Fetch)>> {
        for (run, RunFile { file, index }) in unopened.by_ref().take(INDEXES_AHEAD - opened.len()) {
            let input = storage.open(file)?;
            opened.push_back((run, input.clone(), input.fetch(index, &opening)));
        }
        Ok(opened.pop_front())
    };
    let indexes = std::iter::from_fn(move || next_index().transpose());
    marquet_table::tasks_of(indexes, move |opened| {
        let (run, input, index) = opened?;
        let mut blocks: Vec<Block> = serde_json::from_slice(&index.wait()?).map_err(Error::data)?;
        blocks.retain(|block| {
            block
                .keys
                .as_ref()
                .is_none_or(|[first, last]| range.is_before(first, run)[1] && !range.is_before(last, run)[0])
        });
        let (range, context) = (range.clone(), context.clone());
        Ok(blocks.into_iter().map(move |block| {
            let needed = (2 * block.bytes).min(context.memory.morsels.capacity());
            let reservation =
                context.reserve_morsel(needed, 8 * needed * context.pool.workers(), "shuffled rows")?;
            let (fetch, range) = (input.fetch(block.place, &context), range.clone());
            Ok(Task::single(reservation, move || {
                let batch = StreamReader::try_new(&fetch.wait()?[..], None)?
                    .next()
                    .ok_or_else(|| Error::data("a shuffled block is empty"))??;
                let origin = Origin {
                    file: 0,
                    name: "the selected rows".into(),
                    unit: Position::Row,
                    numbers: RowNumbers::From(1),
                };
                let batch = if block.keys.is_some() { range.trimmed(batch, run) } else { batch };
                Ok(Morsel { rows_read: 0, ..Morsel::new(batch, origin) })
            }))
        }))
    })
}
