//! The text of single values.

use std::fmt::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, Field};
use marquet_flow::{Error, Result};
use marquet_geo::wkb_to_wkt;
use marquet_table::Geometry;

/// Appends the value of a row that is not null.
pub type Render<'a> = Box<dyn Fn(usize, &mut String) -> Result<()> + 'a>;

/// Geometry is WKT, other binary is hex, times are ISO 8601, and nested values are JSON.
pub fn renderer<'a>(field: &Field, array: &'a ArrayRef) -> Result<Render<'a>> {
    if Geometry::of(field)?.is_some() {
        let values = array.as_binary::<i32>();
        return Ok(Box::new(move |row, out| wkb_to_wkt(values.value(row), out).map_err(Error::data)));
    }
    if array.data_type().is_nested() { json(array) } else { scalar(array) }
}

/// The same as JSON, for any row.
pub fn json_renderer<'a>(field: &Field, array: &'a ArrayRef) -> Result<Render<'a>> {
    if Geometry::of(field)?.is_some() {
        Ok(or_null(array, quoted(renderer(field, array)?)))
    } else {
        json(array)
    }
}

fn scalar(array: &dyn Array) -> Result<Render<'_>> {
    if let Some(text) = array.as_string_opt::<i32>() {
        return Ok(Box::new(move |row, out| out.write_str(text.value(row)).map_err(Error::internal)));
    }
    let formatter =
        ArrayFormatter::try_new(array, &const { FormatOptions::new().with_display_error(false) })?;
    Ok(Box::new(move |row, out| Ok(formatter.value(row).write(out)?)))
}

fn json(array: &dyn Array) -> Result<Render<'_>> {
    let present: Render = match array.data_type() {
        DataType::Struct(fields) => {
            let children =
                array.as_struct().columns().iter().map(|child| json(child)).collect::<Result<Vec<_>>>()?;
            Box::new(move |row, out| {
                joined(['{', '}'], 0..children.len(), out, |child, out| {
                    write!(out, "{}:", serde_json::Value::from(fields[child].name().as_str()))
                        .map_err(Error::internal)?;
                    children[child](row, out)
                })
            })
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let (keys, values) = (quoted(scalar(map.keys())?), json(map.values())?);
            Box::new(move |row, out| {
                joined(['{', '}'], span(map.value_offsets(), row), out, |entry, out| {
                    keys(entry, out)?;
                    out.push(':');
                    values(entry, out)
                })
            })
        }
        DataType::List(_) => list(array.as_list::<i32>().values(), move |row| {
            span(array.as_list::<i32>().value_offsets(), row)
        })?,
        DataType::LargeList(_) => list(array.as_list::<i64>().values(), move |row| {
            span(array.as_list::<i64>().value_offsets(), row)
        })?,
        &DataType::FixedSizeList(_, length) => list(array.as_fixed_size_list().values(), move |row| {
            row * length as usize..(row + 1) * length as usize
        })?,
        // JSON has no NaN or infinity, so those are strings.
        data_type if data_type.is_floating() => {
            let (number, word) = (scalar(array)?, quoted(scalar(array)?));
            let doubles = arrow_cast::cast(array, &DataType::Float64)?
                .as_primitive::<arrow_array::types::Float64Type>()
                .clone();
            Box::new(
                move |row, out| {
                    if doubles.value(row).is_finite() { number(row, out) } else { word(row, out) }
                },
            )
        }
        data_type if data_type.is_numeric() || *data_type == DataType::Boolean => scalar(array)?,
        _ => quoted(scalar(array)?),
    };
    Ok(or_null(array, present))
}

fn or_null<'a>(array: &dyn Array, present: Render<'a>) -> Render<'a> {
    let nulls = array.logical_nulls();
    Box::new(move |row, out| match &nulls {
        Some(nulls) if nulls.is_null(row) => out.write_str("null").map_err(Error::internal),
        _ => present(row, out),
    })
}

fn span<O: arrow_array::OffsetSizeTrait>(offsets: &[O], row: usize) -> std::ops::Range<usize> {
    offsets[row].as_usize()..offsets[row + 1].as_usize()
}

fn list<'a>(
    values: &'a dyn Array,
    items: impl Fn(usize) -> std::ops::Range<usize> + 'a,
) -> Result<Render<'a>> {
    let values = json(values)?;
    Ok(Box::new(move |row, out| joined(['[', ']'], items(row), out, &values)))
}

fn joined(
    [open, close]: [char; 2],
    items: std::ops::Range<usize>,
    out: &mut String,
    render: impl Fn(usize, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for item in items.clone() {
        if item > items.start {
            out.push(',');
        }
        render(item, out)?;
    }
    out.push(close);
    Ok(())
}

fn quoted(render: Render<'_>) -> Render<'_> {
    Box::new(move |row, out| {
        let mut text = String::new();
        render(row, &mut text)?;
        write!(out, "{}", serde_json::Value::from(text)).map_err(Error::internal)
    })
}
