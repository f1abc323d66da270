//! Columns of numbers, dates and booleans.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::*;
use arrow_array::{ArrayRef, ArrowPrimitiveType, BooleanArray, PrimitiveArray};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_cast::parse::parse_decimal;
use arrow_schema::{DataType, TimeUnit};
use marquet_flow::{Error, Result, with_wide_registers};
use marquet_table::moment::{Form, Moment};
use marquet_table::number::{plain_decimal, plain_integer};

use super::{Builder, Cells, Chooser, Findings};
use crate::infer::Value;
use crate::spelling::{DateFormat, Mark, Notation, Readings};

/// How fields become the values of one type.
trait Parser {
    type Native: Copy + Default;

    /// The common spellings, which need add nothing to the evidence.
    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<Self::Native>;

    /// Any value that the type holds without loss.
    fn exact(&self, value: Value) -> Option<Self::Native>;

    /// Further spellings, for a type that the user chose.
    fn lenient(&self, _text: &str) -> Option<Self::Native> {
        None
    }

    /// A time of another form, for a type that the user chose.
    fn coerced(&self, _moment: Moment) -> Option<Self::Native> {
        None
    }

    fn array(&self, values: Vec<Self::Native>, nulls: Option<NullBuffer>) -> ArrayRef;
}

/// Digits whose spelling a number would lose, as in a postcode or a phone number.
fn is_code(text: &[u8]) -> bool {
    matches!(text, [b'+', ..] | [b'0', b'0'..=b'9', ..])
}

pub fn builder<'a>(
    cells: Cells<'a>,
    data_type: &DataType,
    notation: &'a Notation,
    chooser: Chooser,
) -> Result<Box<dyn Builder + 'a>> {
    let format = notation.format.as_ref().filter(|_| data_type.is_temporal());
    let (column, mark) =
        (Column { cells, notation, format, chooser }, if notation.mark == Mark::Comma { b',' } else { b'.' });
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
        DataType::Float64 => column.with(Doubles { mark }),
        DataType::Float32 => column.with(Singles { mark }),
        DataType::Date32 => column.with(Dates),
        DataType::Timestamp(unit @ (TimeUnit::Microsecond | TimeUnit::Nanosecond), zone) => {
            column.with(Timestamps { unit: *unit, zone: zone.clone() })
        }
        &DataType::Decimal128(precision, scale) => column.with(Decimals { precision, scale, mark }),
        other => return Err(Error::schema(format!("text cannot be read as {other}"))),
    })
}

#[derive(Clone, Copy)]
struct Column<'a> {
    cells: Cells<'a>,
    notation: &'a Notation,
    /// It goes before the plain spellings.
    format: Option<&'a DateFormat>,
    chooser: Chooser,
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
        if let Some(quoted) = parser.plain(text, content.clone()).filter(|_| self.format.is_none()) {
            return Some(quoted);
        }
        let (readings, evidence) = Readings::of(&text[content.clone()]);
        let formatted = self.cells.format.map(|format| format.read(&text[content.clone()]));
        let value = formatted
            .flatten()
            .filter(|_| self.format.is_some())
            .map_or_else(|| readings.under(self.notation), Value::Moment);
        if matches!(value, Value::Blank | Value::NullWord) {
            findings.null_words += u64::from(value == Value::NullWord);
            return None;
        }
        findings.evidence |= evidence.with_format(formatted);
        let lenient = || match (self.chooser, value) {
            (Chooser::Guess, _) | (Chooser::Dataset, Value::Moment(_)) => None,
            (Chooser::Dataset, _) if is_code(text[content.clone()].trim_ascii()) => None,
            (_, Value::Moment(moment)) => parser.coerced(moment),
            _ => parser.lenient(&self.with_point(&readings, str::from_utf8(&text[content]).ok()?.trim())?),
        };
        let parsed = parser.exact(value).or_else(lenient);
        if parsed.is_none() {
            findings.misfits.push(row);
        }
        parsed
    }

    /// A number's own digits, with a decimal point and no groups, unless the column's notation rules it out.
    fn with_point<'t>(&self, readings: &Readings, text: &'t str) -> Option<Cow<'t, str>> {
        let is_kept = |letter: &char| letter.is_ascii_alphanumeric() || "+-−".contains(*letter);
        let mark = if self.notation.mark == Mark::Comma { ',' } else { '.' };
        let respelled = |letter| match letter {
            '−' => Some('-'),
            _ if letter == mark => Some('.'),
            _ => Some(letter).filter(is_kept),
        };
        match readings {
            Readings::Number(_) if readings.under(self.notation) == Value::Text => None,
            Readings::Number(_) => Some(text.chars().filter_map(respelled).collect()),
            _ if mark == ',' => (!text.contains('.')).then(|| text.replacen(',', ".", 1).into()),
            _ => Some(text.replace('−', "-").into()),
        }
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
        let is_plain = self.column.format.is_none();
        let slots = cells.records.rows[rows.clone()].iter().zip(&mut self.values[rows.clone()]).zip(rows);
        with_wide_registers(
            #[inline(always)]
            || {
                for ((first, slot), row) in slots {
                    let field = cells.field(*first);
                    if field.is_empty() || cells.is_users_null(field.clone()) {
                        self.findings.set_null(row);
                    } else if let Some(value) = self.parser.plain(text, field).filter(|_| is_plain) {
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

struct Doubles {
    mark: u8,
}

impl Parser for Doubles {
    type Native = f64;

    #[inline(always)]
    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<f64> {
        plain_decimal(text, field, self.mark)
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
struct Singles {
    mark: u8,
}

impl Parser for Singles {
    type Native = f32;

    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<f32> {
        str::from_utf8(&text[field]).ok().filter(|_| self.mark == b'.').and_then(|text| self.lenient(text))
    }

    fn exact(&self, value: Value) -> Option<f32> {
        if let Value::FloatWord(float) = value { Some(float as f32) } else { None }
    }

    fn lenient(&self, text: &str) -> Option<f32> {
        fast_float2::parse(text).ok().filter(|float: &f32| float.is_finite())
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
    fn coerced(&self, moment: Moment) -> Option<i64> {
        moment.ticks(self.unit).filter(|_| self.zone.is_some())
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
    mark: u8,
}

impl Parser for Decimals {
    type Native = i128;

    fn plain(&self, text: &[u8], field: Range<usize>) -> Option<i128> {
        self.lenient(str::from_utf8(&text[field]).ok().filter(|_| self.mark == b'.')?)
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
