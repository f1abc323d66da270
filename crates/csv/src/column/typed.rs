//! Columns of numbers, dates and booleans.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_cast::parse::parse_decimal;
use arrow_schema::{DataType, TimeUnit};
use marquet_flow::{Error, Result, with_wide_registers};

use super::{Builder, Cells, Findings};
use crate::infer::Value;
use crate::number::{plain_decimal, plain_integer};
use marquet_table::moment::{Form, Moment};

/// How fields become the values of one type.
trait Parser {
    type Native: Copy + Default;

    /// The common spellings, which need add nothing to the evidence.
    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<Self::Native>;

    /// Any value that the type holds without loss.
    fn exact(&self, value: Value) -> Option<Self::Native>;

    /// Further spellings, for a type that the user chose.
    fn lenient(&self, text: &str) -> Option<Self::Native> {
        self.exact(Value::read(text.as_bytes()))
    }

    fn array(&self, values: Vec<Self::Native>, nulls: Option<NullBuffer>) -> ArrayRef;
}

pub fn builder<'a>(cells: Cells<'a>, data_type: &DataType, is_given: bool) -> Result<Box<dyn Builder + 'a>> {
    let column = Column { cells, is_given };
    Ok(match data_type {
        DataType::Boolean => column.with(Booleans),
        DataType::Int64 => column.with(Integers(Int64Type {})),
        DataType::Int32 => column.with(Integers(Int32Type {})),
        DataType::Int16 => column.with(Integers(Int16Type {})),
        DataType::Int8 => column.with(Integers(Int8Type {})),
        DataType::UInt64 => column.with(Integers(UInt64Type {})),
        DataType::UInt32 => column.with(Integers(UInt32Type {})),
        DataType::UInt16 => column.with(Integers(UInt16Type {})),
        DataType::UInt8 => column.with(Integers(UInt8Type {})),
        DataType::Float64 => column.with(Doubles),
        DataType::Float32 => column.with(Singles),
        DataType::Date32 => column.with(Dates),
        DataType::Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), zone) => {
            column.with(Timestamps { unit: *unit, zone: zone.clone() })
        }
        &DataType::Decimal128(precision, scale) => column.with(Decimals { precision, scale }),
        other => return Err(Error::schema(format!("text cannot be read as {other}"))),
    })
}

#[derive(Clone, Copy)]
struct Column<'a> {
    cells: Cells<'a>,
    is_given: bool,
}

impl<'a> Column<'a> {
    fn with<P: Parser + 'a>(self, parser: P) -> Box<dyn Builder + 'a> {
        let rows = self.cells.records.rows.len();
        Box::new(Typed {
            column: self,
            parser,
            values: vec![P::Native::default(); rows],
            findings: Findings::new(rows),
        })
    }

    #[inline(never)]
    fn unusual<P: Parser>(&self, parser: &P, row: usize, findings: &mut Findings) -> Option<P::Native> {
        let (text, content) = (self.cells.records.text, self.cells.content(row)?);
        if let Some(quoted) = parser.plain(text, content.clone()) {
            return Some(quoted);
        }
        let value = Value::read(&text[content.clone()]);
        if value == Value::NullWord {
            findings.null_words += 1;
            return None;
        }
        findings.evidence |= value.evidence();
        let lenient = || {
            str::from_utf8(&text[content])
                .ok()
                .filter(|_| self.is_given)
                .and_then(|text| parser.lenient(text.trim()))
        };
        let parsed = parser.exact(value).or_else(lenient);
        if parsed.is_none() {
            findings.misfits.push(row);
        }
        parsed
    }
}

struct Typed<'a, P: Parser> {
    column: Column<'a>,
    parser: P,
    values: Vec<P::Native>,
    findings: Findings,
}

impl<P: Parser> Builder for Typed<'_, P> {
    fn parse(&mut self, rows: Range<usize>) {
        let (cells, text) = (self.column.cells, self.column.cells.records.text);
        let slots = cells.records.rows[rows.clone()].iter().zip(&mut self.values[rows.clone()]).zip(rows);
        with_wide_registers(
            #[inline(always)]
            || {
                for ((first, slot), row) in slots {
                    let field = cells.field(*first);
                    if field.is_empty() || cells.is_users_null(field.clone()) {
                        self.findings.set_null(row);
                    } else if let Some(value) = self.parser.plain(text, field) {
                        *slot = value;
                    } else if let Some(value) = self.column.unusual(&self.parser, row, &mut self.findings) {
                        *slot = value;
                    } else {
                        self.findings.set_null(row);
                    }
                }
            },
        );
    }

    fn finish(mut self: Box<Self>) -> (ArrayRef, Findings) {
        (self.parser.array(self.values, self.findings.take_nulls()), self.findings)
    }
}

fn primitive<T: ArrowPrimitiveType>(values: Vec<T::Native>, nulls: Option<NullBuffer>) -> PrimitiveArray<T> {
    PrimitiveArray::new(values.into(), nulls)
}

struct Booleans;

impl Parser for Booleans {
    type Native = bool;

    #[inline(always)]
    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<bool> {
        // Setting this bit lowers a letter's case, and turns nothing else into a letter.
        let word = u64::from_le_bytes(*text[field.start..].first_chunk()?) | 0x2020_2020_2020_2020;
        let is_true = (field.len() == 4) & (word as u32 == u32::from_le_bytes(*b"true"));
        let is_false = (field.len() == 5) & (word << 24 == u64::from_le_bytes(*b"\0\0\0false"));
        (is_true | is_false).then_some(is_true)
    }

    fn exact(&self, value: Value) -> Option<bool> {
        if let Value::Boolean(value) = value { Some(value) } else { None }
    }

    fn lenient(&self, text: &str) -> Option<bool> {
        let is_among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        let is_true = is_among(["true", "t", "yes", "y", "1"]);
        (is_true || is_among(["false", "f", "no", "n", "0"])).then_some(is_true)
    }

    fn array(&self, values: Vec<bool>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(values.len(), |row| values[row]), nulls))
    }
}

struct Integers<T>(T);

impl<T: ArrowPrimitiveType<Native: TryFrom<i64> + std::str::FromStr>> Parser for Integers<T> {
    type Native = T::Native;

    #[inline(always)]
    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<T::Native> {
        plain_integer(text, field)?.try_into().ok()
    }

    fn exact(&self, value: Value) -> Option<T::Native> {
        if let Value::Integer(integer) = value { integer.try_into().ok() } else { None }
    }

    fn lenient(&self, text: &str) -> Option<T::Native> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    }

    fn array(&self, values: Vec<T::Native>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(primitive::<T>(values, nulls))
    }
}

struct Doubles;

impl Parser for Doubles {
    type Native = f64;

    #[inline(always)]
    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<f64> {
        plain_decimal(text, field)
    }

    fn exact(&self, value: Value) -> Option<f64> {
        value.as_float()
    }

    fn lenient(&self, text: &str) -> Option<f64> {
        text.parse().ok().filter(|float: &f64| float.is_finite())
    }

    fn array(&self, values: Vec<f64>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(primitive::<Float64Type>(values, nulls))
    }
}

/// Never inferred, so only its lenient form is needed for numbers.
struct Singles;

impl Parser for Singles {
    type Native = f32;

    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<f32> {
        fast_float2::parse(&text[field]).ok().filter(|float: &f32| float.is_finite())
    }

    fn exact(&self, value: Value) -> Option<f32> {
        if let Value::FloatWord(float) = value { Some(float as f32) } else { None }
    }

    fn lenient(&self, text: &str) -> Option<f32> {
        self.plain(text.as_bytes(), 0..text.len())
    }

    fn array(&self, values: Vec<f32>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(primitive::<Float32Type>(values, nulls))
    }
}

struct Dates;

impl Parser for Dates {
    type Native = i32;

    #[inline(always)]
    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<i32> {
        Moment::read(&text[field]).filter(|moment| moment.is_near())?.days()
    }

    fn exact(&self, value: Value) -> Option<i32> {
        if let Value::Moment(moment) = value { moment.days() } else { None }
    }

    fn array(&self, values: Vec<i32>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(primitive::<Date32Type>(values, nulls))
    }
}

struct Timestamps {
    unit: TimeUnit,
    zone: Option<Arc<str>>,
}

impl Timestamps {
    #[inline(always)]
    fn ticks(&self, moment: Moment) -> Option<i64> {
        moment.ticks(self.unit).filter(|_| (moment.form == Form::Zoned) == self.zone.is_some())
    }
}

impl Parser for Timestamps {
    type Native = i64;

    #[inline(always)]
    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<i64> {
        self.ticks(Moment::read(&text[field]).filter(|moment| moment.is_near())?)
    }

    fn exact(&self, value: Value) -> Option<i64> {
        if let Value::Moment(moment) = value { self.ticks(moment) } else { None }
    }

    /// Asking for a zoned type says that times without a zone are in UTC.
    fn lenient(&self, text: &str) -> Option<i64> {
        Moment::read(text.as_bytes())
            .filter(|moment| self.zone.is_some() || moment.form != Form::Zoned)?
            .ticks(self.unit)
    }

    fn array(&self, values: Vec<i64>, nulls: Option<NullBuffer>) -> ArrayRef {
        match self.unit {
            TimeUnit::Nanosecond => Arc::new(
                primitive::<TimestampNanosecondType>(values, nulls).with_timezone_opt(self.zone.clone()),
            ),
            _ => Arc::new(
                primitive::<TimestampMicrosecondType>(values, nulls).with_timezone_opt(self.zone.clone()),
            ),
        }
    }
}

struct Decimals {
    precision: u8,
    scale: i8,
}

impl Parser for Decimals {
    type Native = i128;

    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<i128> {
        self.lenient(str::from_utf8(&text[field]).ok()?)
    }

    fn exact(&self, _: Value) -> Option<i128> {
        None
    }

    /// Digits beyond the scale must be zeros: nothing is rounded.
    fn lenient(&self, text: &str) -> Option<i128> {
        let places = text.split_once('.').map_or(0, |(_, fraction)| fraction.trim_end_matches('0').len());
        let is_exact = places <= self.scale as usize && !text.contains(['e', 'E']);
        parse_decimal::<Decimal128Type>(text, self.precision, self.scale).ok().filter(|_| is_exact)
    }

    fn array(&self, values: Vec<i128>, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(
            primitive::<Decimal128Type>(values, nulls)
                .with_data_type(DataType::Decimal128(self.precision, self.scale)),
        )
    }
}
