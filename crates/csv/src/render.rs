//! The text of single values.

use std::fmt::Write;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field};
use marquet_flow::{Error, Result};
use marquet_geo::wkb_to_wkt;
use marquet_table::json::{Encoder, Style};
use marquet_table::{Geometry, append_value, spelled, unspellable};

/// Appends the value of a row that is not null.
pub type Render<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

/// Geometry is WKT, other binary is hex, times are ISO 8601, and nested values are JSON.
pub fn renderer<'a>(field: &Field, array: &'a ArrayRef) -> Result<Render<'a>> {
    if Geometry::of(field)?.is_some() {
        let values = array.as_binary::<i32>();
        return Ok(Box::new(move |row, out| wkb_to_wkt(values.value(row), out).map_err(Error::data)));
    }
    if array.data_type().is_nested() { json(field, array) } else { scalar(array) }
}

/// The same as JSON, for any row.
pub fn json_renderer<'a>(field: &Field, array: &'a ArrayRef) -> Result<Render<'a>> {
    if Geometry::of(field)?.is_none() {
        return json(field, array);
    }
    let wkt = renderer(field, array)?;
    Ok(Box::new(move |row, out| {
        if array.is_null(row) {
            return out.write_str("null").map_err(Error::internal);
        }
        out.push('"');
        wkt(row, out).map(|()| out.push('"'))
    }))
}

fn scalar(array: &dyn Array) -> Result<Render<'_>> {
    fn each<'a>(write: impl Fn(usize, &mut String) + 'a) -> Render<'a> {
        Box::new(move |row, out| {
            write(row, out);
            Ok(())
        })
    }
    Ok(match array.data_type() {
        DataType::Utf8 => {
            let text = array.as_string::<i32>();
            each(move |row, out| append_value(text, row, out))
        }
        DataType::Boolean => {
            let truths = array.as_boolean();
            each(move |row, out| if truths.value(row) { out.push_str("true") } else { out.push_str("false") })
        }
        DataType::Float64 => {
            let numbers = array.as_primitive::<Float64Type>().values();
            each(move |row, out| out.push_str(zmij::Buffer::new().format(numbers[row])))
        }
        DataType::Float32 => {
            let numbers = array.as_primitive::<Float32Type>().values();
            each(move |row, out| out.push_str(zmij::Buffer::new().format(numbers[row])))
        }
        DataType::UInt64 => {
            let numbers = array.as_primitive::<UInt64Type>().values();
            each(move |row, out| out.push_str(itoa::Buffer::new().format(numbers[row])))
        }
        integer if integer.is_integer() => {
            let numbers = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().values().clone();
            each(move |row, out| out.push_str(itoa::Buffer::new().format(numbers[row])))
        }
        DataType::Date32 | DataType::Timestamp(..) | DataType::Decimal128(..)
            if let Ok(text) = spelled(array) =>
        {
            each(move |row, out| append_value(&text, row, out))
        }
        // Value by value, so that an error has its row.
        _ => {
            let formatter =
                ArrayFormatter::try_new(array, &const { FormatOptions::new().with_display_error(false) })?;
            Box::new(move |row, out| formatter.value(row).write(out).map_err(unspellable))
        }
    })
}

fn json<'a>(field: &Field, array: &ArrayRef) -> Result<Render<'a>> {
    let encoder = Encoder::new(field, array, Style::Table)?;
    Ok(Box::new(move |row, out| encoder.write(row, out)))
}
