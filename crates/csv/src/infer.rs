//! What a field is, and which type a column of such fields gets.

use std::ops::{BitOr, BitOrAssign};

use arrow_schema::{DataType, TimeUnit};
use marquet_table::NULL_WORDS;

use marquet_table::moment::{Form, Moment};

/// More significant digits than this, and a float would change the number.
const FLOAT_DIGITS: usize = 17;

/// The reading of one field that loses nothing.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Value {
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
            Self::NullWord => Evidence::NONE,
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
        float.is_normal() || float.is_subnormal() && ryu::Buffer::new().format(float).as_bytes() == field;
    (digits <= FLOAT_DIGITS && is_held).then_some(Value::Float(float))
}

/// The kinds of value that a column has shown. It is a set, so the order of rows and chunks cannot matter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Evidence(pub u32);

impl Evidence {
    pub const NONE: Self = Self(0);
    const TEXT: Self = Self(1);
    const BOOLEAN: Self = Self(1 << 1);
    const INTEGER: Self = Self(1 << 2);
    const BEYOND_FLOAT: Self = Self(1 << 3);
    const FLOAT: Self = Self(1 << 4);
    const FLOAT_WORD: Self = Self(1 << 5);
    const DATE: Self = Self(1 << 6);
    const NAIVE: Self = Self(1 << 7);
    const ZONED: Self = Self(1 << 8);
    const NANOS: Self = Self(1 << 9);
    const BEYOND_NANOS: Self = Self(1 << 10);

    fn is_within(self, allowed: Self) -> bool {
        self.0 & !allowed.0 == 0
    }

    fn has(self, wanted: Self) -> bool {
        wanted.is_within(self)
    }

    /// Whether the column is text only for want of values that say more.
    pub fn is_undecided(self) -> bool {
        self.is_within(Self::FLOAT_WORD)
    }

    /// Whether no further value can change the type.
    pub fn is_final(self) -> bool {
        !self.is_undecided() && self.data_type() == DataType::Utf8
    }

    /// The narrowest type that holds every value.
    pub fn data_type(self) -> DataType {
        let precision = Self::NANOS | Self::BEYOND_NANOS;
        let unit = if self.has(Self::NANOS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        match self {
            _ if self.is_undecided() || self.has(precision) => DataType::Utf8,
            Self::BOOLEAN => DataType::Boolean,
            _ if self.is_within(Self::INTEGER | Self::BEYOND_FLOAT) => DataType::Int64,
            _ if self.is_within(Self::INTEGER | Self::FLOAT | Self::FLOAT_WORD) => DataType::Float64,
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
    use super::*;
    use crate::options::type_name;

    #[test]
    fn a_column_gets_the_narrowest_type_that_changes_no_value() {
        for (values, expected) in [
            ("1 -2 NA", "int64"),
            ("1 2.5 1e3 .5 NaN -0", "float64"),
            ("9007199254740993", "int64"),
            ("9007199254740993 0.5", "text"),
            ("12345678901234567890", "text"),
            ("0.12345678901234567 1.50000000000000000000", "float64"),
            ("0.123456789012345678", "text"),
            ("1e999", "text"),
            ("1e-999", "text"),
            ("00501", "text"),
            ("0x1F", "text"),
            ("+4712345678", "text"),
            ("NA NULL", "text"),
            ("Nan Inf", "text"),
            ("true FALSE", "boolean"),
            ("true 1", "text"),
            ("2024-02-29 9999-12-31", "date"),
            ("2023-02-29", "text"),
            ("2024-01-01 2024-01-01T10:00", "timestamp"),
            ("2024-01-01T10:00:00.123456789Z", "timestamptz_ns"),
            ("2024-01-01T10:00:00.123456789 9999-12-31", "text"),
            ("2024-01-01T10:00Z 2024-01-01T10:00", "text"),
        ] {
            let evidence = values
                .split(' ')
                .map(|value| Value::read(value.as_bytes()).evidence())
                .fold(Evidence::NONE, BitOr::bitor);
            assert_eq!(type_name(&evidence.data_type()), expected, "{values}");
        }
    }
}
