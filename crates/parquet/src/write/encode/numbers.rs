use arrow_array::Array;
use arrow_buffer::ArrowNativeType;
use bytemuck::Pod;
use marquet_flow::with_wide_registers;
use marquet_table::intern::Interner;
use parquet::basic::Encoding;

use super::bits::{delta_width, dictionary_indexes, packed_deltas};
use super::dictionary::estimate_distinct;
use super::{Bounds, Encoded, PAGE_BYTES, Values, present};

/// Plain floats compress to about this share of their size, which a dictionary has to beat.
const PLAIN_FLOAT_RATIO: f64 = 0.5;
/// Deltas nearly as wide as the values are not worth their decoding.
const LEAST_DELTA_SAVING: f64 = 4.0;

/// A fixed-width physical type. Its memory is its plain encoding on the little-endian machines that Arrow assumes.
pub trait Number: ArrowNativeType + Pod + PartialOrd {
    /// The least and greatest values, and for floats the zeros that the spec wants as lower and upper bound.
    const EXTREMES: [Self; 2];
    const ZEROS: [Self; 2];
    const IS_FLOAT: bool;
    /// The integer of the same width.
    type Bits: Pod + super::bits::Delta + Eq + std::hash::Hash + Send;
}

macro_rules! number {
    ($type:ty, $bits:ty, $extremes:expr, $zeros:expr, $is_float:expr) => {
        impl Number for $type {
            const EXTREMES: [Self; 2] = $extremes;
            const ZEROS: [Self; 2] = $zeros;
            const IS_FLOAT: bool = $is_float;
            type Bits = $bits;
        }
    };
}

number!(i32, i32, [i32::MIN, i32::MAX], [0, 0], false);
number!(i64, i64, [i64::MIN, i64::MAX], [0, 0], false);
number!(u32, i32, [0, u32::MAX], [0, 0], false);
number!(u64, i64, [0, u64::MAX], [0, 0], false);
number!(f32, i32, [f32::NEG_INFINITY, f32::INFINITY], [-0.0, 0.0], true);
number!(f64, i64, [f64::NEG_INFINITY, f64::INFINITY], [-0.0, 0.0], true);

pub struct Numbers<T: Number> {
    rows: usize,
    /// Made at the first page that has values, if a dictionary should pay.
    interner: Option<Interner<T::Bits>>,
    is_decided: bool,
    indexes: Vec<u32>,
}

impl<T: Number> Numbers<T> {
    pub fn new(rows: usize) -> Self {
        Self { rows, interner: None, is_decided: false, indexes: Vec::new() }
    }

    /// The encoding for pages without a dictionary, and about how many bits it spends on a value.
    fn direct_encoding(values: &[T::Bits]) -> (Encoding, f64) {
        let plain = 8.0 * size_of::<T>() as f64;
        match (!T::IS_FLOAT).then(|| delta_width(values)) {
            Some(delta) if delta + LEAST_DELTA_SAVING <= plain => (Encoding::DELTA_BINARY_PACKED, delta),
            Some(_) => (Encoding::PLAIN, plain),
            None => (Encoding::PLAIN, plain * PLAIN_FLOAT_RATIO),
        }
    }

    fn decide(&mut self, values: &[T::Bits], page_rows: usize) {
        let rows = (self.rows * values.len() / page_rows).max(values.len());
        let distinct = estimate_distinct(values.len(), rows, |row| values[row]);
        let indexed = distinct.log2().ceil() + distinct * 8.0 * size_of::<T>() as f64 / rows as f64;
        self.interner = (distinct as usize <= PAGE_BYTES / size_of::<T>()
            && indexed <= Self::direct_encoding(values).1)
            .then(|| Interner::with_capacity(distinct as usize));
        self.is_decided = true;
    }

    #[inline(always)]
    fn encode_values(&mut self, values: &[T::Bits], out: &mut Vec<u8>) -> Encoding {
        let most_entries = (self.rows / 2).min(PAGE_BYTES / size_of::<T>());
        if let Some(interner) = self
            .interner
            .as_mut()
            .filter(|interner| interner.keys.len() <= most_entries && !values.is_empty())
        {
            self.indexes.resize(values.len(), 0);
            for (index, value) in self.indexes.iter_mut().zip(values) {
                *index = interner.intern(*value, |_| true);
            }
            dictionary_indexes(&mut self.indexes, interner.keys.len(), out);
            return Encoding::RLE_DICTIONARY;
        }
        if !values.is_empty() && Self::direct_encoding(values).0 == Encoding::DELTA_BINARY_PACKED {
            packed_deltas(values, out);
            return Encoding::DELTA_BINARY_PACKED;
        }
        out.extend_from_slice(bytemuck::cast_slice(values));
        Encoding::PLAIN
    }
}

impl<T: Number> Values for Numbers<T> {
    fn encode(&mut self, page: &dyn Array, out: &mut Vec<u8>) -> Encoded {
        let data = present(page).to_data();
        let values = &data.buffer::<T>(0)[..data.len()];
        if !self.is_decided && !values.is_empty() {
            self.decide(bytemuck::cast_slice(values), page.len());
        }
        with_wide_registers(
            #[inline(always)]
            || {
                let encoding = self.encode_values(bytemuck::cast_slice(values), out);
                let nans = T::IS_FLOAT
                    .then(|| values.iter().filter(|value| value.partial_cmp(value).is_none()).count() as u64);
                Encoded { encoding, bounds: bounds(values), nans, text_bytes: None }
            },
        )
    }

    fn expect(&mut self, values: usize) {
        if !self.is_decided {
            self.rows = values;
        }
    }

    fn held_bytes(&self) -> usize {
        self.interner.as_ref().map_or(0, Interner::bytes)
    }

    fn dictionary(&self) -> Option<(usize, Vec<u8>)> {
        self.interner
            .as_ref()
            .map(|interner| (interner.keys.len(), bytemuck::cast_slice(&interner.keys).to_vec()))
    }
}

/// NaN is left out, so a page of nothing else has no bounds.
#[inline(always)]
fn bounds<T: Number>(values: &[T]) -> Option<Bounds> {
    const LANES: usize = 16;
    let lower = |known: T, value: T| if value < known { value } else { known };
    let higher = |known: T, value: T| if value > known { value } else { known };
    // Separate lanes let the compiler vectorise comparisons that it may not reorder.
    let (mut least, mut most) = ([T::EXTREMES[1]; LANES], [T::EXTREMES[0]; LANES]);
    let (groups, rest) = values.as_chunks::<LANES>();
    for group in groups {
        for lane in 0..LANES {
            (least[lane], most[lane]) = (lower(least[lane], group[lane]), higher(most[lane], group[lane]));
        }
    }
    let least = least.iter().chain(rest).copied().fold(T::EXTREMES[1], lower);
    let most = most.iter().chain(rest).copied().fold(T::EXTREMES[0], higher);
    let bytes = |bound: T, zero: T| bytemuck::bytes_of(if bound == zero { &zero } else { &bound }).to_vec();
    (least <= most).then(|| Bounds {
        min: bytes(least, T::ZEROS[0]),
        max: bytes(most, T::ZEROS[1]),
        is_exact: true,
    })
}
