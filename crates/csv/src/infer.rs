//! What a field is, and which type a column of such fields gets.

use std::ops::{BitOr, BitOrAssign};

use arrow_schema::{DataType, TimeUnit};
use marquet_table::NULL_WORDS;

use marquet_table::moment::{Form, Moment};

use crate::spelling::{DateFormat, Readings};

/// More significant digits than this, and a float would change the number.
const FLOAT_DIGITS: usize = 17;

/// The reading of one field that loses nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
    /// Nothing, or only spaces.
    Blank,
    /// `NA` and its like: null beside values that are not text.
    NullWord,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    /// `NaN` or an infinity: a float beside numbers, and otherwise a word.
    FloatWord(f64),
    Moment(Moment),
    Text,
}

impl Value {
    pub fn read(field: &[u8]) -> Self {
        let is = |word: &str| field.eq_ignore_ascii_case(word.as_bytes());
        match field {
            [b'0'..=b'9' | b'.', ..] | [b'-', b'0'..=b'9' | b'.', ..] => {
                Moment::read(field).map(Self::Moment).or_else(|| number(field)).unwrap_or(Self::Text)
            }
            [] => Self::Blank,
            _ if is("true") || is("false") => Self::Boolean(field.len() == 4),
            _ if NULL_WORDS.iter().any(|word| word.as_bytes() == field) => Self::NullWord,
            _ if is("nan") => Self::FloatWord(f64::NAN),
            _ if is("inf") || is("infinity") => Self::FloatWord(f64::INFINITY),
            _ if is("-inf") || is("-infinity") => Self::FloatWord(f64::NEG_INFINITY),
            _ => Self::Text,
        }
    }

    pub fn as_float(self) -> Option<f64> {
        match self {
            Self::Float(float) | Self::FloatWord(float) => Some(float),
            Self::Integer(integer) => {
                Some(integer as f64).filter(|float| *float as i128 == i128::from(integer))
            }
            _ => None,
        }
    }

    pub fn evidence(self) -> Evidence {
        let when = |holds: bool, evidence| if holds { evidence } else { Evidence::NONE };
        match self {
            Self::Blank | Self::NullWord => Evidence::NONE,
            Self::Boolean(_) => Evidence::BOOLEAN,
            Self::Integer(_) => Evidence::INTEGER | when(self.as_float().is_none(), Evidence::BEYOND_FLOAT),
            Self::Float(_) => Evidence::FLOAT,
            Self::FloatWord(_) => Evidence::FLOAT_WORD,
            Self::Text => Evidence::TEXT,
            Self::Moment(moment) => {
                let form = match moment.form {
                    Form::Date => Evidence::DATE,
                    Form::Naive => Evidence::NAIVE,
                    Form::Zoned => Evidence::ZONED,
                };
                form | when(moment.ticks(TimeUnit::Microsecond).is_none(), Evidence::NANOS)
                    | when(!moment.is_near(), Evidence::BEYOND_NANOS)
            }
        }
    }
}

fn number(field: &[u8]) -> Option<Value> {
    let unsigned = field.strip_prefix(b"-").unwrap_or(field);
    if let [b'0', b'0'..=b'9', ..] = unsigned {
        return None;
    }
    if unsigned.iter().all(u8::is_ascii_digit) && field != b"-0" {
        return str::from_utf8(field).ok()?.parse().ok().map(Value::Integer);
    }
    let float: f64 = fast_float2::parse(field).ok()?;
    let mantissa = unsigned.split(|byte| byte | 0x20 == b'e').next()?;
    let is_nonzero = |byte: &u8| matches!(byte, b'1'..=b'9');
    let Some((first, last)) = mantissa.iter().position(is_nonzero).zip(mantissa.iter().rposition(is_nonzero))
    else {
        return Some(Value::Float(float));
    };
    let digits = last + 1 - first - usize::from(mantissa[first..last].contains(&b'.'));
    // A subnormal float has fewer digits, so it counts only if it prints back as it was written.
    let is_held =
        float.is_normal() || float.is_subnormal() && zmij::Buffer::new().format(float).as_bytes() == field;
    (digits <= FLOAT_DIGITS && is_held).then_some(Value::Float(float))
}

/// The kinds of value that a column has shown. It is a set, so the order of rows and chunks cannot matter.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Evidence(pub u32);

impl Evidence {
    pub const NONE: Self = Self(0);
    pub const TEXT: Self = Self(1);
    const BOOLEAN: Self = Self(1 << 1);
    const INTEGER: Self = Self(1 << 2);
    const BEYOND_FLOAT: Self = Self(1 << 3);
    pub const FLOAT: Self = Self(1 << 4);
    const FLOAT_WORD: Self = Self(1 << 5);
    const DATE: Self = Self(1 << 6);
    const NAIVE: Self = Self(1 << 7);
    const ZONED: Self = Self(1 << 8);
    pub const NANOS: Self = Self(1 << 9);
    const BEYOND_NANOS: Self = Self(1 << 10);
    /// A date whose year has two digits.
    pub const SHORT_YEAR: Self = Self(1 << 11);
    /// `1.234` and `1,234`, which are whole numbers under the other mark.
    pub const POINT_OR_GROUP: Self = Self(1 << 12);
    pub const COMMA_OR_GROUP: Self = Self(1 << 13);
    /// The kinds of value end here. The rest is about their spelling.
    const KINDS: u32 = (1 << 14) - 1;
    pub const POINT_ONLY: Self = Self(1 << 14);
    pub const COMMA_ONLY: Self = Self(1 << 15);
    pub const GROUPED: Self = Self(1 << 16);
    /// One number has both groups and a fraction.
    pub const BOTH_MARKS: Self = Self(1 << 17);
    pub const DAY_FIRST: Self = Self(1 << 18);
    pub const MONTH_FIRST: Self = Self(1 << 19);
    pub const EITHER_ORDER: Self = Self(1 << 20);
    /// A date that is not ISO 8601.
    pub const RESPELLED: Self = Self(1 << 21);
    /// Under `--date-format`.
    pub const FORMATTED_DATE: Self = Self(1 << 22);
    pub const FORMATTED_NAIVE: Self = Self(1 << 23);
    pub const FORMATTED_ZONED: Self = Self(1 << 24);
    pub const ANY_FORMATTED: Self = Self(7 << 22);
    pub const UNFORMATTED: Self = Self(1 << 25);

    /// What one field says.
    pub fn of(field: &[u8], format: Option<&DateFormat>) -> Self {
        Readings::of(field).1.with_format(format.map(|format| format.read(field)))
    }

    /// Adds what the user's format, if there is one, makes of the same field.
    pub fn with_format(self, formatted: Option<Option<Moment>>) -> Self {
        self | match formatted {
            Some(Some(moment)) if moment.ticks(TimeUnit::Microsecond).is_some() || moment.is_near() => {
                let nanos = Self(Value::Moment(moment).evidence().0 & Self::NANOS.0);
                nanos
                    | [Self::FORMATTED_DATE, Self::FORMATTED_NAIVE, Self::FORMATTED_ZONED]
                        [moment.form as usize]
            }
            Some(_) if !self.is_nothing() => Self::UNFORMATTED,
            _ => Self::NONE,
        }
    }

    fn is_within(self, allowed: Self) -> bool {
        self.0 & Self::KINDS & !allowed.0 == 0
    }

    pub fn has(self, all: Self) -> bool {
        self.0 & all.0 == all.0
    }

    pub fn meets(self, any: Self) -> bool {
        self.0 & any.0 != 0
    }

    pub fn is_nothing(self) -> bool {
        self == Self::NONE
    }

    /// Whether it has shown no value that says anything alone.
    pub fn is_blank(self) -> bool {
        self.is_within(Self::FLOAT_WORD)
    }

    /// The narrowest type that could hold every value, if their spelling can be settled.
    pub fn data_type(self) -> DataType {
        let (precision, whole) =
            (Self::NANOS | Self::BEYOND_NANOS, Self::INTEGER | Self::POINT_OR_GROUP | Self::COMMA_OR_GROUP);
        let unit = if self.has(Self::NANOS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        let disagrees =
            self.has(Self::POINT_ONLY | Self::COMMA_ONLY) || self.has(Self::DAY_FIRST | Self::MONTH_FIRST);
        match self {
            _ if self.is_blank() || self.has(precision) || disagrees => DataType::Utf8,
            _ if self.is_within(Self::BOOLEAN) => DataType::Boolean,
            _ if self.is_within(whole | Self::BEYOND_FLOAT) => DataType::Int64,
            _ if self.is_within(whole | Self::FLOAT | Self::FLOAT_WORD) => DataType::Float64,
            _ if self.is_within(Self::DATE | precision) => DataType::Date32,
            _ if self.is_within(Self::DATE | Self::NAIVE | precision) => DataType::Timestamp(unit, None),
            _ if self.is_within(Self::ZONED | precision) => DataType::Timestamp(unit, Some("UTC".into())),
            _ => DataType::Utf8,
        }
    }
}

impl BitOr for Evidence {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for Evidence {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

#[cfg(test)]
mod tests {
    use marquet_table::number::{plain_decimal, plain_integer};

    use super::*;

    #[test]
    fn fast_paths_agree_with_the_reference_and_with_std() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(1), 0);
        for round in 0..200_000 {
            let field: String = match round % 2 {
                0 => (0..random.usize(1..22))
                    .map(|_| char::from(*random.choice(b"00112345678901234567899.-+e").unwrap()))
                    .collect(),
                _ => {
                    format!("{:.*}", random.usize(..21), (random.f64() - 0.5) * 10f64.powi(random.i32(-4..9)))
                }
            };
            let text = format!("{field},{}", "7".repeat(64));
            let value = Value::read(field.as_bytes());
            if let Some(integer) = plain_integer(text.as_bytes(), 0..field.len()) {
                assert_eq!((value, field.parse()), (Value::Integer(integer), Ok(integer)));
            }
            if let Some(float) = plain_decimal(text.as_bytes(), 0..field.len(), b'.') {
                let bits = Some(float.to_bits());
                assert_eq!(
                    (value.as_float().map(f64::to_bits), field.parse().ok().map(f64::to_bits)),
                    (bits, bits),
                    "{field}"
                );
                taken += 1;
            }
        }
        assert!(taken > 10_000);
    }
}
