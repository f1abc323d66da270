use arrow_array::cast::AsArray;
use arrow_array::{
    Array, BooleanArray, Decimal128Array, Float64Array, Int64Array, IntervalMonthDayNanoArray, NullArray,
    StringArray,
};
use arrow_cast::display::array_value_to_string;
use arrow_cast::parse::parse_interval_month_day_nano;
use arrow_schema::DECIMAL128_MAX_PRECISION;
use marquet_flow::{Error, Result};
use sqlparser::ast::{DateTimeField, Value};

use super::Expr;

/// `None` for a kind of literal that is not supported.
pub fn bind(value: &Value) -> Option<Result<Expr>> {
    Some(Ok(match value {
        Value::Null => Expr::literal(NullArray::new(1)),
        Value::Boolean(value) => Expr::literal(BooleanArray::from(vec![*value])),
        Value::SingleQuotedString(text) => Expr::literal(StringArray::from(vec![text.as_str()])),
        Value::Number(digits, _) => return number(&digits.replace('_', "")),
        _ => return None,
    }))
}

/// A number with a point is an exact decimal, as in SQL; only an exponent makes a float.
fn number(text: &str) -> Option<Result<Expr>> {
    if let Ok(integer) = text.parse::<i64>() {
        return Some(Ok(Expr::literal(Int64Array::from(vec![integer]))));
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let precision = (whole.len() + fraction.len()).max(1);
    match format!("{whole}{fraction}").parse::<i128>() {
        Ok(units) if precision <= DECIMAL128_MAX_PRECISION.into() => {
            let decimal = Decimal128Array::from(vec![units])
                .with_precision_and_scale(precision as u8, fraction.len() as i8);
            Some(decimal.map(Expr::literal).map_err(Error::from))
        }
        _ => text.parse::<f64>().ok().map(|float| Ok(Expr::literal(Float64Array::from(vec![float])))),
    }
}

/// `INTERVAL 7 DAY` or `INTERVAL '1 month 2 days'`.
pub fn interval(amount: Expr, unit: Option<&DateTimeField>) -> Result<Expr> {
    let amount = amount.as_literal().ok_or_else(|| Error::usage("an interval must be a constant"))?;
    let text =
        format!("{} {}", array_value_to_string(amount, 0)?, unit.map_or(String::new(), ToString::to_string));
    let interval = parse_interval_month_day_nano(text.trim())
        .map_err(|_| Error::usage(format!("{:?} is not an interval", text.trim())))?;
    Ok(Expr::literal(IntervalMonthDayNanoArray::from(vec![interval])))
}

impl Expr {
    pub(super) fn as_text(&self) -> Option<&str> {
        self.as_literal()?.as_string_opt::<i32>().filter(|text| text.is_valid(0)).map(|text| text.value(0))
    }
}
