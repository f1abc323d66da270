//! The column of all values at one path. Its type grows to hold them, in the end as JSON text.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, NullArray};
use arrow_buffer::{BooleanBufferBuilder, NullBufferBuilder, OffsetBuffer};
use arrow_schema::Field;
use jiter::{NumberAny, NumberInt, Peek};
use marquet_table::excerpt;
use marquet_table::json::{Encoder, Marks, Style, json_text};
use marquet_table::number::Number;

use super::geometry::read_geometry;
use super::leaves::{Bytes, Corners, Instants};
use super::object::Object;
use super::{Flaw, Reader};
use crate::rule::{Expect, Rule};

/// Deeper values are JSON text, since readers limit the depth of a schema.
const MOST_DEPTH: usize = 24;
/// A double holds every integer up to this.
const EXACT_INTEGERS: u64 = 1 << 53;

/// Rows are added only up to the last that has the key; those in between are null.
pub struct Node {
    rule: Arc<Rule>,
    depth: usize,
    rows: usize,
    /// It ends at the last null.
    valid: NullBufferBuilder,
    /// How many rows had the key, and how many of those had `null` for it.
    present: usize,
    nulls: usize,
    values: Values,
}

enum Values {
    Null,
    Booleans(BooleanBufferBuilder),
    Integers(Vec<i64>),
    Floats(Vec<f64>),
    Text(Bytes),
    Json(Bytes),
    Instants(Instants),
    /// With the text of those that WKB cannot hold in full.
    Geometry(Bytes, Box<Node>),
    Corners(Corners),
    List(Vec<i32>, Box<Node>),
    Object(Box<Object>),
}

impl Values {
    fn new(expect: Expect, rule: &Rule, depth: usize) -> Self {
        match expect {
            Expect::Any => Self::Null,
            Expect::Boolean => Self::Booleans(BooleanBufferBuilder::new(0)),
            Expect::Integer => Self::Integers(Vec::new()),
            Expect::Float => Self::Floats(Vec::new()),
            Expect::Text | Expect::Feature => Self::Text(Bytes::default()),
            Expect::Json => Self::Json(Bytes::default()),
            Expect::List | Expect::Object if depth > MOST_DEPTH && !rule.is_strict() => {
                Self::Json(Bytes::default())
            }
            Expect::Instant | Expect::Clock => Self::Instants(Instants::new(expect == Expect::Instant)),
            Expect::Geometry => {
                Self::Geometry(Bytes::default(), Node::new(Arc::new(Expect::Json.into()), depth).into())
            }
            Expect::Corners => Self::Corners(Corners::default()),
            Expect::List => {
                Self::List(vec![0], Node::new(rule.others.clone().unwrap_or_default(), depth + 1).into())
            }
            Expect::Object | Expect::Record => Self::Object(Box::default()),
        }
    }
}

impl Node {
    pub fn new(rule: Arc<Rule>, depth: usize) -> Self {
        let (values, valid) = (Values::new(rule.expect, &rule, depth), NullBufferBuilder::new(0));
        Self { rule, depth, rows: 0, valid, present: 0, nulls: 0, values }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Adds nulls up to `rows`.
    pub fn pad(&mut self, rows: usize) {
        if rows > self.rows() {
            self.valid.append_n_non_nulls(self.rows - self.valid.len());
            self.valid.append_n_nulls(rows - std::mem::replace(&mut self.rows, rows));
        }
        match &mut self.values {
            Values::Null | Values::Object(_) => {}
            Values::Booleans(values) => values.resize(rows),
            Values::Integers(values) | Values::Instants(Instants { ticks: values, .. }) => {
                values.resize(rows, 0)
            }
            Values::Floats(values) => values.resize(rows, 0.0),
            Values::Text(values) | Values::Json(values) | Values::Geometry(values, _) => values.pad(rows),
            Values::Corners(values) => values.0.resize(rows, [None; 6]),
            Values::List(offsets, items) => offsets.resize(rows + 1, items.rows() as i32),
        }
    }

    /// Adds the value that `peek` starts. After a flaw the node is of no further use.
    pub fn append(&mut self, reader: &mut Reader, peek: Peek) -> Result<(), Flaw> {
        self.present += 1;
        if peek == Peek::Null {
            reader.known_null()?;
            self.nulls += 1;
            self.pad(self.rows() + 1);
            return Ok(());
        }
        let start = reader.at();
        while !self.try_append(reader, peek)? {
            self.grow(reader.whole_value(start)?)?;
            reader.seek(start);
        }
        self.rows += 1;
        Ok(())
    }

    /// Returns false, having added nothing, if the value does not fit the type so far.
    #[inline(always)]
    fn try_append(&mut self, reader: &mut Reader, peek: Peek) -> Result<bool, Flaw> {
        let row = self.rows;
        match (&mut self.values, peek) {
            (Values::Text(values), Peek::String) => match reader.known_str()? {
                other if self.rule.expect == Expect::Feature && other != "Feature" => return Ok(false),
                text => values.push(text),
            },
            (Values::Object(object), Peek::Object) => {
                return object.append(reader, row, &self.rule, self.depth);
            }
            (Values::List(offsets, items), Peek::Array) => {
                let mut next = reader.known_array()?;
                while let Some(peek) = next {
                    items.append(reader, peek)?;
                    next = reader.array_step()?;
                }
                offsets.push(items.rows() as i32);
            }
            (Values::Floats(values), _) if peek.is_num() => match number(reader, peek) {
                Some(Number::Float(float)) => values.push(float),
                Some(Number::Integer(integer)) if integer.unsigned_abs() <= EXACT_INTEGERS => {
                    values.push(integer as f64)
                }
                _ => return Ok(false),
            },
            (Values::Integers(values), _) if peek.is_num() => match number(reader, peek) {
                Some(Number::Integer(integer)) => values.push(integer),
                Some(Number::Float(float))
                    if self.rule.is_strict()
                        && float.fract() == 0.0
                        && float.abs() <= EXACT_INTEGERS as f64 =>
                {
                    values.push(float as i64)
                }
                _ => return Ok(false),
            },
            (Values::Booleans(values), Peek::True | Peek::False) => values.append(reader.known_bool(peek)?),
            (Values::Instants(values), Peek::String) => return Ok(values.push(reader.known_str()?)),
            (Values::Corners(values), Peek::Array) => values.push(reader)?,
            (Values::Json(values), _) => values.push_json(reader.whole_value(reader.at())?)?,
            (Values::Geometry(values, inexact), Peek::Object) => {
                let (start, length) = (reader.at(), values.data.len());
                match read_geometry(reader, &mut values.data) {
                    Ok(true) => {}
                    Ok(false) if self.depth == 1 => {
                        reader.seek(start);
                        inexact.pad(row);
                        inexact.append(reader, peek)?;
                    }
                    Err(flaw) if self.rule.is_strict() => return Err(flaw),
                    _ => {
                        values.data.truncate(length);
                        return Ok(false);
                    }
                }
                values.end_value();
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Moves one step toward a type that holds `value`.
    #[cold]
    fn grow(&mut self, value: &[u8]) -> Result<(), Flaw> {
        if self.rule.is_strict() {
            return Err(Flaw::new(format!("{} is not {}", shown(value), described(self.rule.expect))));
        }
        let (rows, peek) = (self.rows(), Peek::new(value[0]));
        let is_float =
            peek.is_num() && matches!(number(&mut Reader::new(value), peek), Some(Number::Float(_)));
        self.values = match &self.values {
            Values::Null => {
                let expect = match peek {
                    Peek::True | Peek::False => Expect::Boolean,
                    Peek::String => Expect::Text,
                    Peek::Array => Expect::List,
                    Peek::Object => Expect::Object,
                    _ if is_float => Expect::Float,
                    _ => Expect::Integer,
                };
                Values::new(expect, &self.rule, self.depth)
            }
            Values::Integers(values) if is_float && !is_wide(values) => {
                Values::Floats(values.iter().map(|value| *value as f64).collect())
            }
            _ => {
                let is_text = matches!(self.values, Values::Instants(_)) && peek == Peek::String;
                let (field, array) = self.take("", rows, rows);
                let internal = |error: marquet_flow::Error| Flaw::new(error.to_string());
                let texts =
                    Encoder::new(&field.with_name(crate::rule::PROJECTED_GEOMETRY), &array, Style::Restored)
                        .and_then(|encoder| encoder.texts(rows))
                        .map_err(internal)?;
                match is_text {
                    true => Values::Text(Bytes::of(
                        &texts.iter().map(|text| Some(text?.trim_matches('"'))).collect(),
                    )),
                    false => Values::Json(Bytes::of(&texts)),
                }
            }
        };
        self.pad(rows);
        Ok(())
    }

    /// The column, for so many rows, of which `objects` could have had its key. The values are left empty.
    pub fn take(&mut self, name: &str, rows: usize, objects: usize) -> (Field, ArrayRef) {
        let rows = rows.max(self.rows);
        self.pad(rows);
        self.valid.append_n_non_nulls(rows - self.valid.len());
        let nulls = self.valid.finish_cloned();
        let mut marks = Marks { null: self.nulls > 0, absent: self.present < objects, ..Marks::default() };
        let is_json = matches!(self.values, Values::Json(_));
        let array: ArrayRef = match std::mem::replace(&mut self.values, Values::Null) {
            Values::Null => Arc::new(NullArray::new(rows)),
            Values::Booleans(mut values) => Arc::new(BooleanArray::new(values.finish(), nulls)),
            Values::Integers(values) => {
                marks.wide = is_wide(&values);
                Arc::new(Int64Array::new(values.into(), nulls))
            }
            Values::Floats(values) => Arc::new(Float64Array::new(values.into(), nulls)),
            // SAFETY: only geometry writes to the bytes directly.
            Values::Text(values) | Values::Json(values) => unsafe { values.into_text(nulls) },
            Values::Instants(values) => {
                marks.wide = values.is_wide;
                values.finish(nulls)
            }
            Values::Geometry(values, _) => values.into_binary(nulls),
            Values::Corners(values) => values.finish(nulls),
            Values::List(offsets, mut items) => {
                let (item, values) = items.take(Field::LIST_FIELD_DEFAULT_NAME, 0, 0);
                let item = Marks { null: false, ..Marks::of(&item) }.put(item);
                Arc::new(ListArray::new(item.into(), OffsetBuffer::new(offsets.into()), values, nulls))
            }
            Values::Object(object) => object.finish(rows, nulls),
        };
        let field = marks.put(Field::new(name, array.data_type().clone(), true));
        (if is_json { json_text(&field) } else { field }, array)
    }

    /// Of a feature: the text of the geometries that WKB does not hold in full, if there are any.
    pub fn take_inexact_geometries(&mut self) -> Option<(Field, ArrayRef)> {
        let (rows, Values::Object(object)) = (self.rows(), &mut self.values) else { return None };
        let Values::Geometry(_, inexact) = &mut object.child("geometry")?.values else { return None };
        (inexact.present > 0).then(|| inexact.take("", rows, rows))
    }

    /// The columns of records.
    pub fn into_columns(mut self) -> Vec<(Field, ArrayRef)> {
        let (_, records) = self.take("", 0, 0);
        let fields = records.as_struct().fields().iter().map(|field| Field::clone(field));
        fields.zip(records.as_struct().columns().iter().cloned()).collect()
    }
}

/// `None` if the number is broken, or neither type holds it.
#[inline(always)]
fn number(reader: &mut Reader, peek: Peek) -> Option<Number> {
    reader.plain_number().or_else(|| any_number(reader, peek))
}

#[inline(never)]
fn any_number(reader: &mut Reader, peek: Peek) -> Option<Number> {
    let start = reader.at();
    match reader.known_number(peek) {
        Ok(NumberAny::Int(NumberInt::Int(integer))) => Some(Number::Integer(integer)),
        Ok(NumberAny::Float(float)) if float.is_normal() => Some(Number::Float(float)),
        Ok(NumberAny::Float(float)) => {
            // A finite number that overflows or vanishes is not held.
            let digits = reader.text[start..reader.at()].iter().take_while(|byte| **byte | 0x20 != b'e');
            (float.is_subnormal() || !digits.into_iter().any(|byte| matches!(byte, b'1'..=b'9')))
                .then_some(Number::Float(float))
        }
        // The parser leaves the longest integers to a big type.
        _ => str::from_utf8(reader.whole_value(start).ok()?).ok()?.parse().ok().map(Number::Integer),
    }
}

fn is_wide(integers: &[i64]) -> bool {
    integers.iter().any(|integer| integer.unsigned_abs() > EXACT_INTEGERS)
}

pub fn shown(value: &[u8]) -> String {
    let text = String::from_utf8_lossy(&value[..value.len().min(200)]);
    match text.strip_prefix('"') {
        Some(quoted) => excerpt(quoted.strip_suffix('"').unwrap_or(quoted)),
        None => excerpt(&text).replace("\\\"", "\"").replacen('"', "", 1).trim_end_matches(['"', '…']).into(),
    }
}

fn described(expect: Expect) -> &'static str {
    match expect {
        Expect::Boolean => "a boolean",
        Expect::Integer => "an integer of 64 bits",
        Expect::Float => "a number that a double holds",
        Expect::Text => "text",
        Expect::Instant => "a time with a zone",
        Expect::Clock => "a time without a zone",
        Expect::Geometry => "a plain GeoJSON geometry",
        Expect::Feature => "\"Feature\", as in the records before it",
        Expect::Corners | Expect::List => "a list",
        Expect::Object | Expect::Record | Expect::Any | Expect::Json => "an object",
    }
}
