use arrow_array::RecordBatch;
use arrow_select::interleave::interleave;
use marquet_flow::{Context, Result};

use super::piece::{Stretch, order_of, take_through};

const BUCKET_BYTES: usize = 2 << 20;
/// What sorting and gathering a row takes beside the row itself.
const BYTES_PER_ROW: usize = 64;

/// The rows of one range of keys, in stretches that keep the order of their pieces.
pub struct Bucket(Vec<Stretch>);

/// Cuts stretches into buckets of about equal size, in key order.
pub fn cut(mut stretches: Vec<Stretch>, context: &Context) -> impl Iterator<Item = Bucket> + use<> {
    let target = BUCKET_BYTES.min(context.memory.morsels.capacity() / 16);
    // Each mark stands for the rows since the last in its stretch, so all stretches together are off by one bucket at most.
    let (spacing, mut marks) = ((target / stretches.len().max(1)).max(1), Vec::new());
    for (index, stretch) in stretches.iter().enumerate() {
        let row_bytes = stretch.bytes() / stretch.rows.len().max(1) + BYTES_PER_ROW;
        let step = spacing.div_ceil(row_bytes);
        marks.extend(
            stretch
                .rows
                .clone()
                .rev()
                .step_by(step)
                .map(|row| (index, row, row_bytes * step.min(row + 1 - stretch.rows.start))),
        );
    }
    marks.sort_unstable_by_key(|&(index, row, _)| (stretches[index].piece.keys.get(row), index, row));
    let (mut bytes, last) = (0, marks.last().copied());
    marks.retain(|mark| {
        bytes += mark.2;
        let ends_bucket = bytes >= target || Some(*mark) == last;
        bytes = if ends_bucket { 0 } else { bytes };
        ends_bucket
    });
    marks.shrink_to_fit();
    marks.into_iter().map(move |(index, row, _)| Bucket(take_through(&mut stretches, index, row)))
}

impl Bucket {
    pub fn rows(&self) -> usize {
        self.0.iter().map(|stretch| stretch.rows.len()).sum()
    }

    pub fn working_bytes(&self) -> usize {
        self.0.iter().map(Stretch::bytes).sum::<usize>() + self.rows() * BYTES_PER_ROW
    }

    pub fn merge(self, keeps_keys: bool) -> Result<RecordBatch> {
        let order = order_of(
            &self.0.iter().map(|stretch| (&stretch.piece.keys, stretch.rows.clone())).collect::<Vec<_>>(),
        );
        let schema = self.0[0].piece.batch.schema_ref();
        let kept: Vec<_> = (0..schema.fields().len() - usize::from(!keeps_keys)).collect();
        let gather = |column: &usize| {
            interleave(
                &self
                    .0
                    .iter()
                    .map(|stretch| stretch.piece.batch.column(*column).as_ref())
                    .collect::<Vec<_>>(),
                &order,
            )
        };
        Ok(RecordBatch::try_new(
            schema.project(&kept)?.into(),
            kept.iter().map(gather).collect::<Result<_, _>>()?,
        )?)
    }
}
