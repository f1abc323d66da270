//! The type in which two values meet.

use arrow_schema::{DataType, TimeUnit};
use marquet_flow::{Error, Result};

use super::{Expr, cast};
use crate::unite::wider_scalar;

/// Casts all to one type. A text constant takes the others' type, as `'2024-01-01'` does beside a date.
pub fn unify(operands: Vec<Expr>) -> Result<Vec<Expr>> {
    let (texts, others): (Vec<_>, Vec<_>) = operands.iter().partition(|operand| operand.as_text().is_some());
    let mut common =
        others.iter().try_fold(DataType::Null, |common, operand| meet(&common, &operand.data_type))?;
    for text in texts.iter().filter_map(|text| text.as_text()) {
        let has_nanoseconds = text
            .rsplit_once('.')
            .is_some_and(|(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count() > 6);
        let unit = if has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
        common = match &common {
            DataType::Null => DataType::Utf8,
            // The constant's own digits must not be cut off.
            DataType::Date32 | DataType::Timestamp(..) if text.trim().len() > "YYYY-MM-DD".len() => {
                meet(&common, &DataType::Timestamp(unit, None))?
            }
            _ => common,
        };
    }
    operands.into_iter().map(|operand| cast::implicit(operand, &common)).collect()
}

pub fn meet(left: &DataType, right: &DataType) -> Result<DataType> {
    let met = if left == right {
        Some(left.clone())
    } else {
        one_way(left, right).or_else(|| one_way(right, left))
    };
    met.ok_or_else(|| {
        Error::schema(format!("{left} and {right} cannot be compared or combined"))
            .with_hint("Use CAST, or put text in single quotes")
    })
}

fn one_way(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    match (a, b) {
        (Null, other) => Some(other.clone()),
        (Float64, other) | (other, Float64) if other.is_numeric() => Some(Float64),
        (Float32, other) | (other, Float32) if other.is_numeric() => Some(Float32),
        (UInt64, other) | (other, UInt64) if other.is_signed_integer() => Some(Decimal128(20, 0)),
        (Date32, Timestamp(unit, zone)) => Some(Timestamp(*unit, zone.clone())),
        // A time without a zone is read in the zone of the other.
        (Timestamp(m, ours), Timestamp(n, theirs)) => {
            Some(Timestamp(*m.max(n), ours.clone().or(theirs.clone())))
        }
        _ => wider_scalar(a, b),
    }
}
