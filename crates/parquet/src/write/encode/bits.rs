//! Parquet's bit-level encodings: the hybrid of runs and bit-packing, and packed deltas.

use arrow_buffer::{BooleanBuffer, NullBuffer};
use marquet_table::varint;

/// A shorter run stays bit-packed, since a header for it would save nothing.
const LEAST_RUN_GROUPS: usize = 3;
const DELTA_BLOCK: usize = 128;
const MINIBLOCK: usize = 32;

/// The bits that `value` needs.
#[inline(always)]
pub fn width_of(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()) as usize
}

/// Appends the bits from the lowest up, and zeros to fill the last byte.
pub fn append_bits(bits: &BooleanBuffer, out: &mut Vec<u8>) {
    let end = out.len() + bits.len().div_ceil(8);
    bits.bit_chunks().iter_padded().for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
    out.truncate(end);
}

/// The levels of a flat, nullable column. Arrow's validity bitmap already is their bit-packed form.
pub fn definition_levels(nulls: Option<&NullBuffer>, rows: usize, out: &mut Vec<u8>) {
    with_length(out, |out| match nulls.filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) if nulls.null_count() < rows => {
            varint::put((rows.div_ceil(8) as u64) << 1 | 1, out);
            append_bits(nulls.inner(), out);
        }
        all_or_none => {
            varint::put((rows as u64) << 1, out);
            out.push(u8::from(all_or_none.is_none()));
        }
    });
}

/// Levels up to `most`. None are stored if that is 0.
pub fn levels(levels: &mut Vec<u32>, most: u32, out: &mut Vec<u8>) {
    if most > 0 {
        with_length(out, |out| hybrid(levels, width_of(most.into()), out));
    }
}

fn with_length(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    out.extend_from_slice(&[0; 4]);
    write(out);
    let length = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&length.to_le_bytes());
}

/// Appends `values`, whose number is a multiple of 8, in `width` bits each.
#[inline(always)]
fn pack<T: Copy + Into<u64>>(values: &[T], width: usize, out: &mut Vec<u8>) {
    let (start, end) = (out.len(), out.len() + values.len() / 8 * width);
    out.resize(end + 8, 0);
    let mut writer = BitWriter { out: &mut out[start..], pending: 0, bits: 0, at: 0 };
    match width {
        0 => {}
        1..=7 => writer.write_joined::<T, 8>(values, width),
        8..=14 => writer.write_joined::<T, 4>(values, width),
        15..=28 => writer.write_joined::<T, 2>(values, width),
        29..=56 => writer.write_joined::<T, 1>(values, width),
        _ => values.iter().map(|value| (*value).into()).for_each(|value: u64| {
            writer.write(value & u64::from(u32::MAX), 32);
            writer.write(value >> 32, width - 32);
        }),
    }
    out.truncate(end);
}

/// `pending` holds the `bits` (fewer than 8) that belong at `out[at]`. `out` has 8 spare bytes.
struct BitWriter<'a> {
    out: &'a mut [u8],
    pending: u64,
    bits: usize,
    at: usize,
}

impl BitWriter<'_> {
    /// Up to 56 bits, without a branch.
    #[inline(always)]
    fn write(&mut self, value: u64, width: usize) {
        self.pending |= value << self.bits;
        self.out[self.at..self.at + 8].copy_from_slice(&self.pending.to_le_bytes());
        let whole_bytes = (self.bits + width) / 8;
        (self.at, self.pending, self.bits) =
            (self.at + whole_bytes, self.pending >> (whole_bytes * 8), (self.bits + width) % 8);
    }

    #[inline(always)]
    fn write_joined<T: Copy + Into<u64>, const N: usize>(&mut self, values: &[T], width: usize) {
        for group in values.as_chunks::<N>().0 {
            let mut joined = 0;
            for (index, value) in group.iter().enumerate() {
                joined |= (*value).into() << (index * width);
            }
            self.write(joined, N * width);
        }
    }
}

/// A page of indexes into a dictionary of `entries`.
#[inline(always)]
pub fn dictionary_indexes(indexes: &mut Vec<u32>, entries: usize, out: &mut Vec<u8>) {
    let width = width_of(entries.saturating_sub(1) as u64).max(1);
    out.push(width as u8);
    hybrid(indexes, width, out);
}

/// It pads `indexes`.
#[inline(always)]
fn hybrid(indexes: &mut Vec<u32>, width: usize, out: &mut Vec<u8>) {
    let length = indexes.len();
    indexes.resize(length.next_multiple_of(8), indexes.last().copied().unwrap_or(0));
    let groups = indexes.as_chunks::<8>().0;
    let (mut packed, mut next) = (0, 0);
    while packed < groups.len() {
        // Find the next long run, or the end; what lies before it is bit-packed.
        let mut run = 0;
        while next < groups.len() {
            let repeated = [groups[next][0]; 8];
            run = groups[next..].iter().take_while(|group| **group == repeated).count();
            if run >= LEAST_RUN_GROUPS {
                break;
            }
            (next, run) = (next + run.max(1), 0);
        }
        if packed < next {
            varint::put(((next - packed) as u64) << 1 | 1, out);
            pack(groups[packed..next].as_flattened(), width, out);
        }
        if run > 0 {
            varint::put(((run * 8).min(length - next * 8) as u64) << 1, out);
            out.extend_from_slice(&groups[next][0].to_le_bytes()[..width.div_ceil(8)]);
        }
        next += run;
        packed = next;
    }
}

/// An integer whose differences wrap at its own width, as readers expect.
pub trait Delta: Copy + Into<i64> {
    fn minus(self, other: Self) -> i64;
}

impl Delta for i32 {
    #[inline(always)]
    fn minus(self, other: Self) -> i64 {
        self.wrapping_sub(other).into()
    }
}

impl Delta for i64 {
    #[inline(always)]
    fn minus(self, other: Self) -> i64 {
        self.wrapping_sub(other)
    }
}

/// DELTA_BINARY_PACKED.
#[inline(always)]
pub fn packed_deltas<T: Delta>(values: &[T], out: &mut Vec<u8>) {
    [DELTA_BLOCK, DELTA_BLOCK / MINIBLOCK, values.len()]
        .into_iter()
        .for_each(|number| varint::put(number as u64, out));
    varint::put(varint::zigzag(values.first().map_or(0, |first| (*first).into())), out);
    for (earlier, later) in
        values.chunks(DELTA_BLOCK).zip(values.get(1..).unwrap_or_default().chunks(DELTA_BLOCK))
    {
        let (mut deltas, mut least) = ([0u64; DELTA_BLOCK], i64::MAX);
        for ((delta, earlier), later) in deltas.iter_mut().zip(earlier).zip(later) {
            *delta = later.minus(*earlier) as u64;
            least = least.min(*delta as i64);
        }
        for delta in &mut deltas[..later.len()] {
            *delta = delta.wrapping_sub(least as u64);
        }
        varint::put(varint::zigzag(least), out);
        let mut widths = [0; DELTA_BLOCK / MINIBLOCK];
        for (width, miniblock) in widths.iter_mut().zip(deltas.as_chunks::<MINIBLOCK>().0) {
            *width = width_of(miniblock.iter().fold(0, |all, delta| all | delta)) as u8;
        }
        out.extend_from_slice(&widths);
        for (miniblock, width) in deltas.as_chunks::<MINIBLOCK>().0.iter().zip(widths) {
            pack(miniblock, width.into(), out);
        }
    }
}

/// About how many bits a value takes as a packed delta, from a few stretches of `values`.
pub fn delta_width<T: Delta>(values: &[T]) -> f64 {
    let stretches = values.chunks(MINIBLOCK).step_by(values.len() / MINIBLOCK / 16 + 1);
    let widths: Vec<_> = stretches
        .map(|stretch| {
            let deltas = stretch.windows(2).map(|pair| pair[1].minus(pair[0]));
            deltas
                .clone()
                .max()
                .zip(deltas.min())
                .map_or(0, |(most, least)| width_of(most.wrapping_sub(least) as u64))
        })
        .collect();
    widths.iter().sum::<usize>() as f64 / widths.len().max(1) as f64
}
