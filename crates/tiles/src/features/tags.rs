//! Spells Arrow values as MVT values.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, Field};
use marquet_flow::Result;
use marquet_table::json::{Encoder, Style, is_json_text};
use marquet_table::varint;

/// A double holds every decimal of this many digits.
const EXACT_DIGITS: u8 = 15;
/// The keys of the `Value` message's fields.
const FLOAT: u8 = 0x15;
const DOUBLE: u8 = 0x19;
const UNSIGNED: u8 = 0x28;
const SIGNED: u8 = 0x30;
const BOOLEAN: u8 = 0x38;

pub struct Column {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Booleans(BooleanBuffer),
    Signed(ScalarBuffer<i64>),
    Unsigned(ScalarBuffer<u64>),
    Floats(ScalarBuffer<f32>),
    Doubles(ScalarBuffer<f64>),
    Text(StringArray),
    /// Scalars take their own types, and the rest stays JSON text.
    Json(StringArray),
}

impl Column {
    /// What TileJSON calls its values; `None` if a tile cannot hold them.
    pub fn type_name(field: &Field) -> Option<&'static str> {
        use DataType::*;
        match field.data_type() {
            Dictionary(_, values) => Self::type_name(&field.clone().with_data_type(DataType::clone(values))),
            Binary | LargeBinary | BinaryView => None,
            _ if is_json_text(field) => Some("Mixed"),
            Decimal64(digits, _) | Decimal128(digits, _) | Decimal256(digits, _)
                if *digits > EXACT_DIGITS =>
            {
                Some("Mixed")
            }
            Boolean => Some("Boolean"),
            other => Some(if other.is_numeric() { "Number" } else { "String" }),
        }
    }

    pub fn new(field: &Field, array: &ArrayRef) -> Result<Self> {
        use DataType::*;
        let cast = |to| cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() });
        let text = || cast(&Utf8).map(|text| text.as_string::<i32>().clone());
        let values = match array.data_type() {
            Dictionary(_, values) => return Self::new(field, &cast(values)?),
            Boolean => Values::Booleans(array.as_boolean().values().clone()),
            UInt64 => Values::Unsigned(array.as_primitive::<UInt64Type>().values().clone()),
            Float16 | Float32 => {
                Values::Floats(cast(&Float32)?.as_primitive::<Float32Type>().values().clone())
            }
            Float64 => Values::Doubles(array.as_primitive::<Float64Type>().values().clone()),
            other if other.is_integer() => {
                Values::Signed(cast(&Int64)?.as_primitive::<Int64Type>().values().clone())
            }
            other if other.is_string() && is_json_text(field) => Values::Json(text()?),
            other if other.is_string() || other.is_temporal() => Values::Text(text()?),
            _ => Values::Json(Encoder::new(field, array, Style::Table)?.texts(array.len())?),
        };
        Ok(Self { nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), values })
    }

    /// Appends the row's tag, unless its value is null.
    #[inline]
    pub fn put(&self, key: u64, row: usize, out: &mut Vec<u8>) {
        let is_json_null = matches!(&self.values, Values::Json(values) if values.value(row) == "null");
        if is_json_null || self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return;
        }
        varint::put(key, out);
        match &self.values {
            Values::Booleans(values) => put_integer(BOOLEAN, values.value(row).into(), out),
            Values::Signed(values) => put_signed(values[row], out),
            Values::Unsigned(values) => put_integer(UNSIGNED, values[row], out),
            Values::Floats(values) => put_fixed(FLOAT, &values[row].to_le_bytes(), out),
            Values::Doubles(values) => put_fixed(DOUBLE, &values[row].to_le_bytes(), out),
            Values::Text(values) => put_text(values.value(row), out),
            Values::Json(values) => put_json(values.value(row), out),
        }
    }
}

fn put_fixed(field: u8, bytes: &[u8], out: &mut Vec<u8>) {
    out.extend([1 + bytes.len() as u8, field]);
    out.extend_from_slice(bytes);
}

fn put_integer(field: u8, value: u64, out: &mut Vec<u8>) {
    out.extend([1 + varint::length(value) as u8, field]);
    varint::put(value, out);
}

fn put_signed(value: i64, out: &mut Vec<u8>) {
    match u64::try_from(value) {
        Ok(value) => put_integer(UNSIGNED, value, out),
        Err(_) => put_integer(SIGNED, varint::zigzag(value), out),
    }
}

fn put_text(text: &str, out: &mut Vec<u8>) {
    varint::put(varint::field_length(text.len()) as u64, out);
    varint::put_field(1, text.as_bytes(), out);
}

/// A number that a double would round stays text.
fn put_json(json: &str, out: &mut Vec<u8>) {
    let significant = || json.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let is_exact = |number: &f64| significant() <= EXACT_DIGITS.into() || number.to_string() == json;
    if let Some(text) = json.starts_with('"').then(|| serde_json::from_str::<String>(json).ok()).flatten() {
        put_text(&text, out);
    } else if let Ok(value) = json.parse::<bool>() {
        put_integer(BOOLEAN, value.into(), out);
    } else if let Ok(value) = json.parse() {
        put_signed(value, out);
    } else if let Some(value) = json.parse().ok().filter(is_exact) {
        put_fixed(DOUBLE, &value.to_le_bytes(), out);
    } else {
        put_text(json, out);
    }
}
