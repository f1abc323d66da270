//! Finds the rows of a morsel that have the same keys, so that keys are encoded and compared once for each group.

use std::hash::Hash;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, UInt32Array};
use arrow_buffer::ArrowNativeType;
use arrow_cast::cast;
use arrow_schema::DataType;
use marquet_flow::Result;

use crate::intern::{DIGESTED_FROM, Interner, text_key};

/// Codes in a range this small are looked up in a table.
const DIRECT_CODES: u64 = 1 << 16;
/// Text is not worth interning if nearly all of this many values differ.
const TRIAL_ROWS: usize = 8192;

/// The rows of a group have equal keys. Two groups may have equal keys too, where finding that out would not pay.
pub struct Groups {
    /// For each row.
    pub ids: Vec<u32>,
    /// The first row of each group.
    pub firsts: UInt32Array,
}

enum Codes {
    Constant,
    /// For each row, with the number that they all lie below.
    Listed(Vec<u32>, u64),
    Distinct,
}

impl Groups {
    pub fn one(rows: usize) -> Self {
        Self { ids: vec![0; rows], firsts: vec![0; rows.min(1)].into() }
    }

    /// Splits these groups by more keys.
    pub fn refined(&self, columns: &[ArrayRef]) -> Result<Self> {
        let (rows, mut ids, mut range) = (self.ids.len(), self.ids.clone(), self.firsts.len() as u64);
        for column in columns.iter().filter(|_| rows > 1) {
            let (codes, count) = match codes_of(column)? {
                Codes::Constant => continue,
                Codes::Listed(codes, count) => (codes, count),
                Codes::Distinct => {
                    return Ok(Self { ids: (0..rows as u32).collect(), firsts: (0..rows as u32).collect() });
                }
            };
            if range * count <= DIRECT_CODES {
                ids.iter_mut().zip(codes).for_each(|(id, code)| *id = *id * count as u32 + code);
                range *= count;
            } else {
                (ids, range) = interned(
                    ids.iter().zip(codes).map(|(id, code)| u64::from(*id) * count + u64::from(code)),
                );
            }
        }
        if range == 1 {
            return Ok(Self::one(rows));
        }
        let (mut numbers, mut firsts) = (vec![u32::MAX; range as usize], Vec::new());
        for (id, row) in ids.iter_mut().zip(0..) {
            let number = &mut numbers[*id as usize];
            if *number == u32::MAX {
                *number = firsts.len() as u32;
                firsts.push(row);
            }
            *id = *number;
        }
        Ok(Self { ids, firsts: firsts.into() })
    }
}

fn interned<K: Copy + Eq + Hash>(keys: impl Iterator<Item = K>) -> (Vec<u32>, u64) {
    let mut interner = Interner::with_capacity(0);
    (keys.map(|key| interner.intern(key, |_| true)).collect(), interner.keys.len() as u64)
}

fn codes_of(column: &dyn Array) -> Result<Codes> {
    use DataType::*;
    let data = column.to_data();
    let codes = match (column.data_type(), column.data_type().primitive_width()) {
        (_, Some(1)) => of_numbers::<u8>(&data.buffer(0)[..data.len()]),
        (_, Some(2)) => of_numbers::<u16>(&data.buffer(0)[..data.len()]),
        (_, Some(4)) => of_numbers::<u32>(&data.buffer(0)[..data.len()]),
        (_, Some(8)) => of_numbers::<u64>(&data.buffer(0)[..data.len()]),
        (Boolean, _) if [0, column.len()].contains(&column.as_boolean().values().count_set_bits()) => {
            Codes::Constant
        }
        (Boolean, _) => Codes::Listed(column.as_boolean().values().iter().map(u32::from).collect(), 2),
        (Utf8 | LargeUtf8 | Utf8View, _) => of_text(&cast(column, &Utf8)?.as_string::<i32>().clone().into()),
        (Binary | LargeBinary | BinaryView, _) => of_text(cast(column, &Binary)?.as_binary()),
        (Dictionary(..), _) => return codes_of(column.as_any_dictionary().keys()),
        _ => Codes::Distinct,
    };
    let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) else { return Ok(codes) };
    let (mut codes, count) = match codes {
        Codes::Constant => (vec![0; column.len()], 1),
        Codes::Listed(codes, count) => (codes, count),
        Codes::Distinct => return Ok(codes),
    };
    (!nulls.inner()).set_indices().for_each(|row| codes[row] = count as u32);
    Ok(Codes::Listed(codes, count + 1))
}

fn of_numbers<T: ArrowNativeType + Ord + Hash + Into<u64>>(values: &[T]) -> Codes {
    if values[1..] == values[..values.len() - 1] {
        return Codes::Constant;
    }
    let (least, most) = values
        .iter()
        .fold((values[0], values[0]), |(least, most), value| (least.min(*value), most.max(*value)));
    let (least, span) = (least.into(), most.into() - least.into());
    if span < DIRECT_CODES {
        return Codes::Listed(
            values.iter().map(|value| ((*value).into() - least) as u32).collect(),
            span + 1,
        );
    }
    let (codes, count) = interned(values.iter().copied());
    Codes::Listed(codes, count)
}

fn of_text(values: &BinaryArray) -> Codes {
    let (offsets, bytes, width) = (values.value_offsets(), values.value_data(), values.value_length(0));
    let all = &bytes[offsets[0] as usize..offsets[values.len()] as usize];
    if all[width as usize..] == all[..all.len() - width as usize]
        && offsets.windows(2).fold(true, |is_even, pair| is_even & (pair[1] - pair[0] == width))
    {
        return Codes::Constant;
    }
    let (mut interner, mut firsts, mut codes) =
        (Interner::with_capacity(0), Vec::new(), vec![0; values.len()]);
    for (row, (code, pair)) in codes.iter_mut().zip(offsets.windows(2)).enumerate() {
        let is_short = ((pair[1] - pair[0]) as usize) < DIGESTED_FROM;
        let confirm = |known: u32| is_short || values.value(firsts[known as usize]) == values.value(row);
        *code = interner.intern(text_key(bytes, pair[0], pair[1]), confirm);
        if *code as usize == firsts.len() {
            firsts.push(row);
            if firsts.len() == TRIAL_ROWS && row < TRIAL_ROWS + TRIAL_ROWS / 8 {
                return Codes::Distinct;
            }
        }
    }
    Codes::Listed(codes, firsts.len() as u64)
}
