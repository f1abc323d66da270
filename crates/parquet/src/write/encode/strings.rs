use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryArray};
use arrow_schema::DataType;
use marquet_flow::with_wide_registers;
use marquet_table::intern::{DIGESTED_FROM, Interner, text_key, window};
use marquet_table::logical_bytes;
use parquet::basic::Encoding;

use super::bits::{dictionary_indexes, packed_deltas};
use super::dictionary::estimate_distinct;
use super::{Bounds, Encoded, PAGE_BYTES, Values, present};

/// A dictionary is tried when each value is expected this often.
const LEAST_REPEATS: f64 = 3.0;
/// Longer bounds are cut short.
const BOUND_BYTES: usize = 64;

pub struct Strings {
    rows: usize,
    is_opaque: bool,
    is_decided: bool,
    /// pyarrow reads a dictionary-typed column only from dictionary and plain pages.
    is_categorical: bool,
    dictionary: Option<Dictionary>,
}

/// Entry `i` is `page[ends[i] + 4..ends[i + 1]]`, after its length.
struct Dictionary {
    interner: Interner<u128>,
    page: Vec<u8>,
    ends: Vec<usize>,
}

/// Values without nulls: value `i` is `bytes[offsets[i]..offsets[i + 1]]`.
#[derive(Clone, Copy)]
struct Dense<'a> {
    offsets: &'a [i32],
    bytes: &'a [u8],
}

impl<'a> Dense<'a> {
    fn len(self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    fn get(self, index: usize) -> &'a [u8] {
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    fn all_bytes(self) -> &'a [u8] {
        &self.bytes[self.offsets[0] as usize..self.offsets[self.len()] as usize]
    }

    #[inline(always)]
    fn key(self, start: i32, end: i32) -> u128 {
        text_key(self.bytes, start, end)
    }

    /// Most values are ruled out by their first eight bytes alone.
    #[inline(always)]
    fn extremes(self) -> Option<(&'a [u8], &'a [u8])> {
        let prefix = |start: i32, end: i32| {
            u64::from_be_bytes(window(self.bytes, start))
                & !u64::MAX.checked_shr(8 * (end - start).min(8) as u32).unwrap_or(0)
        };
        let first = (prefix(self.offsets[0], *self.offsets.get(1)?), self.get(0));
        let (mut least, mut most) = (first, first);
        for (index, pair) in self.offsets.windows(2).enumerate() {
            let prefix = prefix(pair[0], pair[1]);
            if prefix >= most.0 && (prefix > most.0 || self.get(index) > most.1) {
                most = (prefix, self.get(index));
            } else if prefix <= least.0 && (prefix < least.0 || self.get(index) < least.1) {
                least = (prefix, self.get(index));
            }
        }
        Some((least.1, most.1))
    }
}

impl Dictionary {
    fn with_capacity(entries: usize) -> Self {
        Self { interner: Interner::with_capacity(entries), page: Vec::new(), ends: vec![0] }
    }

    fn entry(&self, index: usize) -> &[u8] {
        &self.page[self.ends[index] + 4..self.ends[index + 1]]
    }

    /// Returns the least and greatest of the values.
    #[inline(always)]
    fn encode(&mut self, values: Dense, out: &mut Vec<u8>) -> Option<(&[u8], &[u8])> {
        let mut indexes = vec![0; values.len()];
        let (page, ends) = (&mut self.page, &mut self.ends);
        for (index, pair) in indexes.iter_mut().zip(values.offsets.windows(2)) {
            let value = || &values.bytes[pair[0] as usize..pair[1] as usize];
            let is_short = ((pair[1] - pair[0]) as usize) < DIGESTED_FROM;
            let confirm =
                |known: u32| is_short || page[ends[known as usize] + 4..ends[known as usize + 1]] == *value();
            *index = self.interner.intern(values.key(pair[0], pair[1]), confirm);
            if *index as usize + 1 == ends.len() {
                append_plain(value(), page);
                ends.push(page.len());
            }
        }
        let mut is_used = vec![false; self.interner.keys.len()];
        indexes.iter().for_each(|index| is_used[*index as usize] = true);
        dictionary_indexes(&mut indexes, is_used.len(), out);
        let used = (0..is_used.len()).filter(|index| is_used[*index]).map(|index| self.entry(index));
        used.clone().min().zip(used.max())
    }
}

impl Strings {
    pub fn new(rows: usize, is_opaque: bool) -> Self {
        Self { rows, is_opaque, is_decided: is_opaque, is_categorical: false, dictionary: None }
    }

    fn decide(&mut self, values: Dense, page_rows: usize) {
        let rows = (self.rows * values.len() / page_rows).max(values.len());
        let distinct = estimate_distinct(values.len(), rows, |row| {
            values.key(values.offsets[row], values.offsets[row + 1])
        });
        let page_bytes = distinct * (values.all_bytes().len() / values.len()) as f64;
        if distinct * LEAST_REPEATS <= rows as f64 && page_bytes <= PAGE_BYTES as f64 {
            self.dictionary = Some(Dictionary::with_capacity(distinct as usize));
        }
        self.is_decided = true;
    }

    #[inline(always)]
    fn encode_dense(
        &mut self,
        values: Dense,
        is_utf8: bool,
        out: &mut Vec<u8>,
    ) -> (Encoding, Option<Bounds>) {
        let bounds =
            |extremes: Option<(&[u8], &[u8])>| extremes.map(|(min, max)| shortened(min, max, is_utf8));
        let has_room = |dictionary: &&mut Dictionary| {
            (self.is_categorical || dictionary.ends.len() <= self.rows / 2 + 1)
                && dictionary.page.len() <= PAGE_BYTES
        };
        if values.len() == 0 {
            return (Encoding::PLAIN, None);
        }
        if let Some(dictionary) = self.dictionary.as_mut().filter(has_room) {
            return (Encoding::RLE_DICTIONARY, bounds(dictionary.encode(values, out)));
        }
        let bounds = if self.is_opaque { None } else { bounds(values.extremes()) };
        if self.is_categorical {
            (0..values.len()).for_each(|index| append_plain(values.get(index), out));
            return (Encoding::PLAIN, bounds);
        }
        let lengths: Vec<i32> =
            values.offsets.iter().zip(&values.offsets[1..]).map(|(start, end)| end - start).collect();
        packed_deltas(&lengths, out);
        out.extend_from_slice(values.all_bytes());
        (Encoding::DELTA_LENGTH_BYTE_ARRAY, bounds)
    }
}

impl Values for Strings {
    fn set_categories(&mut self, categories: &dyn Array) {
        if !self.is_categorical {
            (self.is_categorical, self.is_decided) = (true, true);
            self.dictionary = Some(Dictionary::with_capacity(0));
            if logical_bytes(categories, 0..categories.len()) <= PAGE_BYTES {
                self.encode(categories, &mut Vec::new());
            }
        }
    }

    fn encode(&mut self, page: &dyn Array, out: &mut Vec<u8>) -> Encoded {
        let is_utf8 = *page.data_type() == DataType::Utf8;
        let binary = if is_utf8 {
            BinaryArray::from(page.as_string::<i32>().clone())
        } else {
            page.as_binary().clone()
        };
        let (offsets, bytes) = without_nulls(&binary);
        let values = Dense { offsets: &offsets, bytes: &bytes };
        if !self.is_decided && values.len() > 0 {
            self.decide(values, page.len());
        }
        let (encoding, bounds) = with_wide_registers(
            #[inline(always)]
            || self.encode_dense(values, is_utf8, out),
        );
        Encoded { encoding, bounds, nans: None, text_bytes: Some(values.all_bytes().len() as u64) }
    }

    fn expect(&mut self, values: usize) {
        if !self.is_decided {
            self.rows = values;
        }
    }

    fn held_bytes(&self) -> usize {
        let of = |held: &Dictionary| held.interner.bytes() + held.page.len() + size_of_val(&held.ends[..]);
        self.dictionary.as_ref().map_or(0, of)
    }

    fn dictionary(&self) -> Option<(usize, Vec<u8>)> {
        self.dictionary.as_ref().map(|dictionary| (dictionary.ends.len() - 1, dictionary.page.clone()))
    }
}

fn append_plain(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    out.extend_from_slice(value);
}

/// Null slots are nearly always empty, and then only the offsets need thinning.
fn without_nulls(page: &BinaryArray) -> (arrow_buffer::ScalarBuffer<i32>, arrow_buffer::Buffer) {
    let all = page.value_offsets();
    let Some(nulls) = page.nulls() else { return (page.offsets().inner().clone(), page.values().clone()) };
    if (!nulls.inner()).set_indices().any(|row| all[row] != all[row + 1]) {
        return without_nulls(present(page).as_binary());
    }
    let mut offsets = Vec::with_capacity(all.len());
    offsets.push(all[0]);
    nulls.valid_indices().for_each(|row| offsets.push(all[row + 1]));
    (offsets.into(), page.values().clone())
}

/// Bounds that still hold after they are cut: a prefix of the least, and a raised prefix of the greatest.
fn shortened(min: &[u8], max: &[u8], is_utf8: bool) -> Bounds {
    let is_boundary =
        |value: &[u8], end: usize| !is_utf8 || value.get(end).is_none_or(|byte| byte & 0xc0 != 0x80);
    let min_end = (0..=min.len().min(BOUND_BYTES)).rfind(|end| is_boundary(min, *end)).unwrap_or(0);
    // Raising a last byte below these limits leaves UTF-8 valid.
    let can_rise =
        |at: &usize| is_boundary(max, at + 1) && (max[*at] < 0x7f || (0x80..0xbf).contains(&max[*at]));
    let is_exact = min.len().max(max.len()) <= BOUND_BYTES;
    let max = match (max.len() > BOUND_BYTES).then(|| (0..BOUND_BYTES).rfind(can_rise)).flatten() {
        Some(last) => [&max[..last], &[max[last] + 1]].concat(),
        None => max.to_vec(),
    };
    Bounds { min: min[..min_end].to_vec(), max, is_exact }
}
