//! How a row's keys are held. A key is a *prefix* of bytes, kept once for each run of rows that share it, and an
//! integer *suffix*. The last sort key is the suffix if it is a number or a time; the partition's directory and
//! the other keys are the prefix. Columns that can be read back from the key are not held beside it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, Int64Array, UInt32Array};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_cast::cast;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::{DataType, Schema, SortOptions};
use arrow_select::take::take;
use marquet_flow::{Error, Result};

use super::SortKey;
use super::piece::Keys;

/// Ends the directory in a prefix. No directory holds it, and it sorts before anything that one does.
pub const END_OF_DIRECTORY: u8 = 0;
const SIGN: u64 = 1 << 63;

pub struct Codec {
    /// For the keys in the prefix. That of a suffix says whether it is null.
    converter: RowConverter,
    suffix: Option<SortOptions>,
    /// For each key, the wanted column that it stands in for.
    pub restores: Vec<Option<usize>>,
}

impl Codec {
    pub fn new(keys: &[SortKey], wanted: &Schema) -> Result<Self> {
        use DataType::*;
        let type_of = |key: &SortKey| key.expr().map_or(UInt64, |expr| expr.data_type.clone());
        let fits_suffix = |key: &&SortKey| {
            let data_type = type_of(key);
            data_type.is_integer()
                || matches!(
                    data_type,
                    Float32 | Float64 | Date32 | Date64 | Timestamp(..) | Time64(_) | Duration(_)
                )
        };
        let suffix = keys.last().filter(fits_suffix).map(|key| key.options);
        let (mut fields, mut restores) = (Vec::new(), Vec::new());
        for (index, key) in keys.iter().enumerate() {
            let (data_type, is_suffix) = (type_of(key), suffix.is_some() && index + 1 == keys.len());
            let is_exact = matches!(data_type, Int64 | Timestamp(..))
                || !is_suffix && (data_type.is_integer() || matches!(data_type, Utf8 | LargeUtf8 | Date32));
            let column = key.column.as_ref().and_then(|name| wanted.column_with_name(name));
            let column = column.filter(|(_, field)| is_exact && !matches!(field.data_type(), Dictionary(..)));
            restores.push(column.map(|(index, _)| index).filter(|index| !restores.contains(&Some(*index))));
            fields.push(match is_suffix {
                true => {
                    SortField::new_with_options(Boolean, SortOptions::new(key.options.nulls_first, false))
                }
                false => SortField::new_with_options(data_type, key.options),
            });
        }
        let converter = RowConverter::new(fields)
            .map_err(|error| Error::usage(format!("--sort cannot order such values ({error})")))?;
        Ok(Self { converter, suffix, restores })
    }

    /// Takes the suffixes out of the keys' values, and leaves the columns of the prefix.
    pub fn split(&self, columns: &mut [ArrayRef]) -> Result<Option<ScalarBuffer<u64>>> {
        let Some((options, last)) = self.suffix.zip(columns.last_mut()) else { return Ok(None) };
        let flip = if options.descending { u64::MAX } else { 0 };
        let mut bits: Vec<u64> = if last.data_type().is_floating() {
            let ordered = |bits: u64| if bits & SIGN == 0 { bits | SIGN } else { !bits };
            let floats = cast(last, &DataType::Float64)?;
            floats
                .as_primitive::<Float64Type>()
                .values()
                .iter()
                .map(|value| ordered(value.to_bits()) ^ flip)
                .collect()
        } else if last.data_type().is_unsigned_integer() {
            cast(last, &DataType::UInt64)?
                .as_primitive::<UInt64Type>()
                .values()
                .iter()
                .map(|value| value ^ flip)
                .collect()
        } else {
            let integers = cast(last, &DataType::Int64)?;
            integers
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .map(|value| *value as u64 ^ SIGN ^ flip)
                .collect()
        };
        last.nulls()
            .into_iter()
            .for_each(|nulls| (!nulls.inner()).set_indices().for_each(|row| bits[row] = 0));
        *last = Arc::new(arrow_arith::boolean::is_null(last)?);
        Ok(Some(bits.into()))
    }

    /// What follows the directory in the prefixes of these rows.
    pub fn encode(&self, columns: &[ArrayRef], rows: &UInt32Array) -> Result<Option<Rows>> {
        let taken = columns.iter().map(|column| take(column, rows, None)).collect::<Result<Vec<_>, _>>()?;
        Ok((!taken.is_empty()).then(|| self.converter.convert_columns(&taken)).transpose()?)
    }

    /// The columns that `keys` stand in for, each with its place among the `wanted`.
    pub fn restore(&self, keys: &Keys, wanted: &Schema) -> Result<Vec<(usize, ArrayRef)>> {
        if self.restores.iter().all(Option::is_none) {
            return Ok(Vec::new());
        }
        let parser = self.converter.parser();
        let rows = keys.prefixes.iter().flatten().map(|prefix| parser.parse(split_prefix(prefix).1));
        let (decoded, mut restored) = (self.converter.convert_rows(rows)?, Vec::new());
        for (index, (values, column)) in decoded.iter().zip(&self.restores).enumerate() {
            let Some(column) = *column else { continue };
            let suffixes = self.suffix.zip(keys.suffixes.as_ref()).filter(|_| index + 1 == decoded.len());
            let Some((options, suffixes)) = suffixes else {
                restored.push((column, cast(&repeated(values, keys)?, wanted.field(column).data_type())?));
                continue;
            };
            let flip = if options.descending { !SIGN } else { SIGN };
            let are_null =
                (values.as_boolean().true_count() > 0).then(|| repeated(values, keys)).transpose()?;
            let nulls = are_null.map(|are_null| NullBuffer::new(!are_null.as_boolean().values()));
            let integers = Int64Array::new(suffixes.iter().map(|bits| (bits ^ flip) as i64).collect(), nulls);
            restored.push((column, cast(&integers, wanted.field(column).data_type())?));
        }
        Ok(restored)
    }
}

/// A prefix's directory, and its keys.
pub fn split_prefix(prefix: &[u8]) -> (&[u8], &[u8]) {
    let end = prefix.iter().position(|byte| *byte == END_OF_DIRECTORY).expect("every prefix has a directory");
    (&prefix[..end], &prefix[end + 1..])
}

/// Each of `values` for the length of its run.
fn repeated(values: &ArrayRef, keys: &Keys) -> Result<ArrayRef> {
    let Some(text) = values.as_string_opt::<i32>().filter(|text| text.null_count() == 0) else {
        let mut indexes = Vec::with_capacity(keys.rows());
        keys.ends.iter().zip(0..).for_each(|(end, run)| indexes.resize(*end as usize, run));
        return Ok(take(values, &UInt32Array::from(indexes), None)?);
    };
    let (mut offsets, mut bytes) = (Vec::with_capacity(keys.rows() + 1), Vec::new());
    for (value, end) in text.iter().flatten().zip(&keys.ends) {
        let (start, count) = (bytes.len(), *end as usize - offsets.len());
        offsets.extend((0..count).map(|row| (start + row * value.len()) as i32));
        bytes.extend_from_slice(value.as_bytes());
        while let missing @ 1.. = start + count * value.len() - bytes.len() {
            bytes.extend_from_within(start..start + missing.min(bytes.len() - start));
        }
    }
    offsets.push(i32::try_from(bytes.len()).map_err(Error::internal)?);
    let binary = BinaryArray::try_new(arrow_buffer::OffsetBuffer::new(offsets.into()), bytes.into(), None)?;
    Ok(cast(&binary, &DataType::Utf8)?)
}
