//! Writes Arrow values as JSON.

mod fold;

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, StringArray};
use arrow_buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, Field};
use marquet_flow::{Error, Result};
use marquet_geo::wkb_to_geojson;

use super::{Marks, is_json_text};
use crate::append::{Phrase, append_value};
use crate::{Geometry, spelled};

/// How much is known of where the values came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// A null is `null`. JSON has no NaN or infinity, so those are strings.
    Table,
    /// Another tool's STAC: a null was a missing key.
    Stac,
    /// Our own marks say what each null was, and NaN is spelled as it came.
    Restored,
}

/// Writes the values of one array.
pub struct Encoder {
    nulls: Option<NullBuffer>,
    values: Values,
}

enum Values {
    Null,
    /// The value is the same in every row, and stands in its member's label.
    Folded,
    Booleans(BooleanBuffer),
    Integers(ScalarBuffer<i64>),
    Unsigned(ScalarBuffer<u64>),
    Floats(ScalarBuffer<f64>, Style),
    Singles(ScalarBuffer<f32>, Style),
    /// No value needs an escape if `is_plain`.
    Text {
        text: StringArray,
        is_plain: bool,
    },
    Spelled(StringArray),
    /// JSON that we did not write, so it is checked.
    Foreign(StringArray),
    Geometry(BinaryArray),
    List(Vec<usize>, Box<Encoder>),
    Map(Vec<usize>, StringArray, Box<Encoder>),
    Object(Vec<Member>),
}

/// A key and its values.
pub struct Member {
    /// With a comma before it and a colon after.
    label: Phrase,
    pub encoder: Encoder,
    pub shows_null: bool,
    pub null_as: &'static str,
}

impl Member {
    pub fn new(key: &str, field: &Field, array: &ArrayRef, style: Style) -> Result<Self> {
        let shows_null = style == Style::Table || Marks::of(field).shows_null();
        let mut label = ",".to_owned();
        quote(key, &mut label);
        label.push(':');
        let encoder = Encoder::new(field, array, style).map_err(|error| error.in_column(field.name()))?;
        Ok(Self { label: Phrase::new(&label), encoder, shows_null, null_as: "null" })
    }

    /// Writes those that the row has. `out` ends in the opening brace, or in an earlier member.
    #[inline]
    pub fn write_all(members: &[Self], row: usize, out: &mut String) -> Result<()> {
        let mut is_first = out.ends_with('{');
        for member in members {
            let is_null = member.encoder.is_null(row);
            if !is_null || member.shows_null {
                match std::mem::take(&mut is_first) {
                    true => out.push_str(&member.label.as_str()[1..]),
                    false => member.label.append_to(out),
                }
                if is_null { out.push_str(member.null_as) } else { member.encoder.values.write(row, out)? }
            }
        }
        Ok(())
    }
}

impl Encoder {
    pub fn new(field: &Field, array: &ArrayRef, style: Style) -> Result<Self> {
        use DataType::*;
        let as_text = |array: &dyn Array| cast(array, &Utf8).map(|text| text.as_string::<i32>().clone());
        let is_wkb = matches!(array.data_type(), Binary | LargeBinary | BinaryView)
            && (style != Style::Table && field.name() == "proj:geometry" || Geometry::of(field)?.is_some());
        let values = match array.data_type() {
            _ if is_wkb => Values::Geometry(cast(array, &Binary)?.as_binary().clone()),
            Null => Values::Null,
            Boolean => Values::Booleans(array.as_boolean().values().clone()),
            Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 => {
                Values::Integers(cast(array, &Int64)?.as_primitive::<Int64Type>().values().clone())
            }
            Float64 => Values::Floats(array.as_primitive::<Float64Type>().values().clone(), style),
            Float32 => Values::Singles(array.as_primitive::<Float32Type>().values().clone(), style),
            UInt64 => Values::Unsigned(array.as_primitive::<UInt64Type>().values().clone()),
            // By way of text, so that 0.1 is not written as 0.0999755859375.
            Float16 => return Self::new(field, &cast(&as_text(array)?, &Float64)?, style),
            Dictionary(_, values) => return Self::new(field, &cast(array, values)?, style),
            text if text.is_string() && is_json_text(field) && style == Style::Restored => {
                Values::Spelled(as_text(array)?)
            }
            text if text.is_string() && is_json_text(field) => Values::Foreign(as_text(array)?),
            text if text.is_string() => Values::text(as_text(array)?),
            Struct(fields) => {
                let member =
                    |(field, array): (&Arc<Field>, _)| Member::new(field.name(), field, array, style);
                let members = fields.iter().zip(array.as_struct().columns()).map(member);
                Values::Object(members.collect::<Result<_>>()?)
            }
            Map(entries, _) => {
                let (map, Struct(parts)) = (array.as_map(), entries.data_type()) else {
                    unreachable!("a map has entries")
                };
                let offsets = map.value_offsets().iter().map(|offset| *offset as usize).collect();
                Values::Map(offsets, spelled(map.keys())?, Self::new(&parts[1], map.values(), style)?.into())
            }
            List(item) => {
                let (offsets, items) =
                    (array.as_list::<i32>().value_offsets(), array.as_list::<i32>().values());
                let items = items.slice(offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize);
                Values::List(
                    offsets.iter().map(|offset| (offset - offsets[0]) as usize).collect(),
                    Self::new(item, &items, style)?.into(),
                )
            }
            LargeList(item) | FixedSizeList(item, _) | ListView(item) | LargeListView(item) => {
                return Self::new(field, &cast(array, &List(item.clone()))?, style);
            }
            number if number.is_numeric() => Values::Spelled(spelled(array)?),
            _ => Values::text(spelled(array)?),
        };
        Ok(Self { nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), values })
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub fn write(&self, row: usize, out: &mut String) -> Result<()> {
        if self.is_null(row) {
            out.push_str("null");
            return Ok(());
        }
        self.values.write(row, out)
    }

    /// The text of each of so many values, with nulls left null.
    pub fn texts(&self, rows: usize) -> Result<StringArray> {
        let (mut texts, mut text) = (StringBuilder::new(), String::new());
        for row in 0..rows {
            text.clear();
            texts.append_option(
                (!self.is_null(row)).then(|| self.write(row, &mut text)).transpose()?.map(|()| &text),
            );
        }
        Ok(texts.finish())
    }
}

fn bytes_of(text: &StringArray) -> &[u8] {
    &text.value_data()[text.value_offsets()[0] as usize..text.value_offsets()[text.len()] as usize]
}

fn needs_escape(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, byte| found | (*byte < b' ') | (*byte == b'"') | (*byte == b'\\'))
}

/// Appends `text` as a JSON string.
pub fn quote(text: &str, out: &mut String) {
    match needs_escape(text.as_bytes()) {
        true => out.push_str(&serde_json::to_string(text).expect("any text is a JSON string")),
        false => out.extend(["\"", text, "\""]),
    }
}

impl Values {
    fn text(text: StringArray) -> Self {
        Self::Text { is_plain: !needs_escape(bytes_of(&text)), text }
    }

    fn write(&self, row: usize, out: &mut String) -> Result<()> {
        match self {
            Self::Null => out.push_str("null"),
            Self::Folded => {}
            Self::Booleans(values) => out.push_str(if values.value(row) { "true" } else { "false" }),
            Self::Integers(values) => out.push_str(itoa::Buffer::new().format(values[row])),
            Self::Unsigned(values) => out.push_str(itoa::Buffer::new().format(values[row])),
            Self::Floats(values, style) => write_float(values[row], *style, out),
            Self::Singles(values, style) => write_float(values[row], *style, out),
            Self::Text { text, is_plain: true } => {
                out.push('"');
                append_value(text, row, out);
                out.push('"');
            }
            Self::Text { text, .. } => quote(text.value(row), out),
            Self::Spelled(text) => append_value(text, row, out),
            Self::Foreign(text) => {
                serde_json::from_str::<serde::de::IgnoredAny>(text.value(row)).map_err(|error| {
                    Error::data(format!("a value is marked as JSON, but is not ({error})"))
                })?;
                out.extend(text.value(row).split(['\n', '\r']));
            }
            Self::Geometry(values) => wkb_to_geojson(values.value(row), out).map_err(Error::data)?,
            Self::List(offsets, items) => {
                joined(['[', ']'], offsets, row, out, |item, out| items.write(item, out))?
            }
            Self::Map(offsets, keys, values) => joined(['{', '}'], offsets, row, out, |entry, out| {
                quote(keys.value(entry), out);
                out.push(':');
                values.write(entry, out)
            })?,
            Self::Object(members) => {
                out.push('{');
                Member::write_all(members, row, out)?;
                out.push('}');
            }
        }
        Ok(())
    }
}

#[inline]
fn write_float(value: impl zmij::Float + Into<f64> + Copy, style: Style, out: &mut String) {
    let word = match value.into() {
        // Every digit of so small a whole number counts, even in a single.
        wide if wide.abs() < 1e7 && f64::from(wide as i32).to_bits() == wide.to_bits() => {
            out.push_str(itoa::Buffer::new().format(wide as i32));
            return out.push_str(".0");
        }
        wide if wide.is_finite() => return out.push_str(zmij::Buffer::new().format_finite(value)),
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    };
    if style == Style::Restored { out.push_str(word) } else { quote(word, out) }
}

#[inline]
fn joined(
    [open, close]: [char; 2],
    offsets: &[usize],
    row: usize,
    out: &mut String,
    write: impl Fn(usize, &mut String) -> Result<()>,
) -> Result<()> {
    out.push(open);
    for item in offsets[row]..offsets[row + 1] {
        if item > offsets[row] {
            out.push(',');
        }
        write(item, out)?;
    }
    out.push(close);
    Ok(())
}
