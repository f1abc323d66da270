//! Numbers and dates as people write them, where one spelling may have two readings.

mod dates;
mod numbers;

pub use self::dates::{DateFormat, Order};
use crate::infer::{Evidence, Value};

/// The character before a number's fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

/// How one column is read.
#[derive(Debug, Clone, PartialEq)]
pub struct Notation {
    pub mark: Mark,
    /// Whether digits may be grouped in threes.
    pub has_groups: bool,
    pub order: Option<Order>,
    /// Tried first.
    pub format: Option<DateFormat>,
}

/// Every way to read a field.
pub enum Readings {
    One(Value),
    /// With a decimal point and with a decimal comma, each with whether that takes some digits for groups.
    Number([Option<(Value, bool)>; 2]),
    /// With the day first and with the month first.
    Date([Option<Value>; 2]),
}

impl Readings {
    /// With what the field says of its column.
    pub fn of(field: &[u8]) -> (Self, Evidence) {
        let field = trimmed(field);
        let plain = Value::read(field);
        let respelled = match plain {
            Value::Float(_) if field.contains(&b'.') => numbers::read(field, Some(plain)),
            Value::Text => {
                str::from_utf8(field).ok().and_then(dates::read).or_else(|| numbers::read(field, None))
            }
            _ => None,
        };
        respelled.unwrap_or((Self::One(plain), plain.evidence()))
    }

    pub fn under(&self, notation: &Notation) -> Value {
        let value = match *self {
            Self::One(value) => Some(value),
            Self::Number(both) => both[notation.mark as usize]
                .filter(|(_, is_grouped)| notation.has_groups || !is_grouped)
                .map(|(value, _)| value),
            Self::Date(both) => {
                notation.order.map_or(both[0].filter(|_| both[0] == both[1]), |order| both[order as usize])
            }
        };
        value.unwrap_or(Value::Text)
    }
}

/// Without spaces round it, no-break ones included.
pub fn trimmed(field: &[u8]) -> &[u8] {
    match field {
        [b'!'..=b'~', .., b'!'..=b'~'] => field,
        _ => str::from_utf8(field).map_or(field, |text| text.trim().as_bytes()),
    }
}
