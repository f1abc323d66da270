use arrow_array::ArrayRef;
use arrow_array::builder::BinaryBuilder;
use arrow_select::interleave::interleave;
use marquet_flow::{Context, Result};

use super::keys::sort_by_suffix;
use super::order::order_of_bytes;
use super::piece::{Keys, Stretch, take_through};

const BUCKET_BYTES: usize = 4 << 20;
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
        let row_bytes = stretch.row_bytes() + BYTES_PER_ROW;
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
    marks.sort_by_cached_key(|&(index, row, _)| (stretches[index].piece.keys.get(row), index, row));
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
        self.0.iter().map(|stretch| stretch.rows.len() * (stretch.row_bytes() + BYTES_PER_ROW)).sum()
    }

    /// The held columns and the keys of all the rows, in order.
    pub fn merge(self) -> Result<(Vec<ArrayRef>, Keys)> {
        let (mut prefixes, mut runs) = (Vec::new(), Vec::new());
        for (part, stretch) in self.0.iter().enumerate() {
            for (prefix, rows) in stretch.piece.keys.runs(stretch.rows.clone()) {
                prefixes.push(prefix);
                runs.push((part, rows));
            }
        }
        let first = &self.0[0].piece;
        let (mut order, mut merged, mut ends) =
            (Vec::with_capacity(self.rows()), BinaryBuilder::new(), Vec::new());
        let mut suffixes = first.keys.suffixes.as_ref().map(|_| Vec::with_capacity(self.rows()));
        for alike in order_of_bytes(&prefixes).chunk_by(|a, b| prefixes[*a as usize] == prefixes[*b as usize])
        {
            let start = order.len();
            for (part, rows) in alike.iter().map(|run| &runs[*run as usize]) {
                order.extend(rows.clone().map(|row| (*part, row)));
                if let Some((all, own)) = suffixes.as_mut().zip(self.0[*part].piece.keys.suffixes.as_ref()) {
                    all.extend_from_slice(&own[rows.clone()]);
                }
            }
            suffixes
                .iter_mut()
                .for_each(|suffixes| sort_by_suffix(&mut order[start..], &mut suffixes[start..]));
            merged.append_value(prefixes[alike[0] as usize]);
            ends.push(order.len() as i32);
        }
        let gather = |column: usize| {
            let parts: Vec<_> =
                self.0.iter().map(|stretch| stretch.piece.batch.column(column).as_ref()).collect();
            interleave(&parts, &order)
        };
        let held = (0..first.batch.num_columns() - Keys::COLUMNS).map(gather).collect::<Result<_, _>>()?;
        Ok((held, Keys { prefixes: merged.finish(), ends: ends.into(), suffixes: suffixes.map(Into::into) }))
    }
}
