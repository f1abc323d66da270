//! Arithmetic. Integers are computed in 64 bits, and an overflow is an error.

use std::sync::Arc;

use arrow_arith::numeric;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type};
use arrow_array::{ArrayRef, BooleanArray, Datum, Float64Array, Int64Array};
use arrow_schema::{ArrowError, DataType};
use marquet_flow::{Error, Result};

use super::typed;
use crate::expr::{Comparison, Expr, cast, coerce, compare};

type Operator = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

pub fn bind(name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    if !arguments
        .iter()
        .all(|argument| argument.data_type.is_numeric() || argument.data_type == DataType::Null)
    {
        return Ok(None);
    }
    let real: Option<fn(f64) -> f64> = match name {
        "sqrt" => Some(f64::sqrt),
        "ln" => Some(f64::ln),
        "log" | "log10" => Some(f64::log10),
        "log2" => Some(f64::log2),
        "exp" => Some(f64::exp),
        "sin" => Some(f64::sin),
        "cos" => Some(f64::cos),
        "tan" => Some(f64::tan),
        "radians" => Some(f64::to_radians),
        "degrees" => Some(f64::to_degrees),
        _ => None,
    };
    Ok(Some(match (name, arguments, real) {
        (_, [operand], Some(function)) => on_doubles(operand.clone(), function)?,
        ("+", [left, right], _) => arithmetic(numeric::add, left, right)?,
        ("-", [left, right], _) => arithmetic(numeric::sub, left, right)?,
        ("*", [left, right], _) => arithmetic(numeric::mul, left, right)?,
        ("%" | "mod", [left, right], _) => arithmetic(numeric::rem, left, right)?,
        ("//", [left, right], _) if is_whole(left) && is_whole(right) => {
            // Unsigned 64-bit integers are computed as decimals, whose division keeps a fraction.
            let exact = arithmetic(numeric::sub, left, &arithmetic(numeric::rem, left, right)?)?;
            let quotient = arithmetic(numeric::div, &exact, right)?;
            if quotient.data_type.is_decimal() {
                cast::implicit(quotient, &DataType::Decimal128(38, 0))?
            } else {
                quotient
            }
        }
        ("/" | "//", [left, right], _) => {
            let float = Some(coerce::meet(&left.data_type, &right.data_type)?)
                .filter(DataType::is_floating)
                .unwrap_or(DataType::Float64);
            arithmetic(
                numeric::div,
                &cast::implicit(left.clone(), &float)?,
                &cast::implicit(right.clone(), &float)?,
            )?
        }
        ("negate", [operand], _) => {
            Expr::call(vec![widened(operand)?], false, |values| numeric::neg(&values[0]).map_err(explain))?
        }
        ("abs", [operand], _) => {
            let is_negative =
                compare::bind(Comparison::Less, operand.clone(), Expr::literal(Int64Array::from(vec![0])))?;
            Expr::choose(vec![
                (Some(is_negative), super::bind("negate", arguments.to_vec())?),
                (None, widened(operand)?),
            ])
        }
        ("floor", [operand], _) => rounded(operand, 0, f64::floor, i128::div_euclid)?,
        ("ceil" | "ceiling", [operand], _) => {
            rounded(operand, 0, f64::ceil, |units, step| -(-units).div_euclid(step))?
        }
        ("round", [operand, places @ ..], _) if places.len() <= 1 => {
            let constant = |places: &Expr| {
                Some(
                    cast::implicit(places.clone(), &DataType::Int8)
                        .ok()?
                        .as_literal()?
                        .as_primitive::<arrow_array::types::Int8Type>()
                        .value(0),
                )
            };
            let places =
                places.first().map_or(Some(0), constant).filter(|places| places.unsigned_abs() <= 18);
            let places =
                places.ok_or_else(|| Error::usage("round takes a constant number of places, up to 18"))?;
            rounded(operand, places, f64::round, |units, step| (units + step / 2 * units.signum()) / step)?
        }
        ("pow" | "power" | "^", ..) => {
            let Some(operands) = typed(arguments, &[DataType::Float64, DataType::Float64], 0)? else {
                return Ok(None);
            };
            Expr::call(operands, false, |values| {
                let powers: Float64Array =
                    arrow_arith::arity::binary(doubles(&values[0]), doubles(&values[1]), f64::powf)?;
                Ok(Arc::new(powers))
            })?
        }
        ("isnan" | "isfinite", [operand], _) => {
            let test = if name == "isnan" { f64::is_nan } else { f64::is_finite };
            Expr::call(vec![cast::implicit(operand.clone(), &DataType::Float64)?], false, move |values| {
                Ok(Arc::new(BooleanArray::from_unary(doubles(&values[0]), test)))
            })?
        }
        _ => return Ok(None),
    }))
}

fn is_whole(operand: &Expr) -> bool {
    operand.data_type.is_integer() || matches!(operand.data_type, DataType::Decimal128(_, 0))
}

fn doubles(values: &ArrayRef) -> &Float64Array {
    values.as_primitive::<Float64Type>()
}

fn on_doubles(operand: Expr, function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Result<Expr> {
    Expr::call(vec![cast::implicit(operand, &DataType::Float64)?], false, move |values| {
        Ok(Arc::new(doubles(&values[0]).unary::<_, Float64Type>(&function)))
    })
}

fn widened(operand: &Expr) -> Result<Expr> {
    cast::implicit(
        operand.clone(),
        &coerce::meet(&operand.data_type, &DataType::Int64)
            .map(|met| if operand.data_type.is_decimal() { operand.data_type.clone() } else { met })?,
    )
}

fn arithmetic(operator: Operator, left: &Expr, right: &Expr) -> Result<Expr> {
    let operands = [widened(left)?, widened(right)?];
    let common = coerce::meet(&operands[0].data_type, &operands[1].data_type)?;
    // Decimals keep their own scales, from which Arrow works out the result's.
    let target = |operand: &Expr| match &operand.data_type {
        own if common.is_decimal() && own.is_decimal() => own.clone(),
        _ if common.is_decimal() => DataType::Decimal128(19, 0),
        _ => common.clone(),
    };
    let operands = operands
        .iter()
        .map(|operand| cast::implicit(operand.clone(), &target(operand)))
        .collect::<Result<_>>()?;
    Expr::call(operands, false, move |values| operator(&values[0], &values[1]).map_err(explain))
}

pub fn explain(error: ArrowError) -> Error {
    match error {
        ArrowError::DivideByZero => {
            Error::data("division by zero").with_hint("Divide by NULLIF(x, 0) to get null instead")
        }
        ArrowError::ArithmeticOverflow(cause) => Error::data(cause.to_lowercase()),
        other => other.into(),
    }
}

/// Keeps the operand's type. `exact` divides a whole number of units by a step.
fn rounded(operand: &Expr, places: i8, float: fn(f64) -> f64, exact: fn(i128, i128) -> i128) -> Result<Expr> {
    let operand = widened(operand)?;
    let own = operand.data_type.clone();
    if own.is_floating() {
        let factor = 10f64.powi(places.abs().into());
        let round = move |value: f64| {
            if places < 0 { float(value / factor) * factor } else { float(value * factor) / factor }
        };
        return cast::implicit(
            on_doubles(operand, move |value| {
                Some(round(value)).filter(|rounded| rounded.is_finite()).unwrap_or(value)
            })?,
            &own,
        );
    }
    let scale = if let DataType::Decimal128(_, scale) = own { scale } else { 0 };
    let (step, wide) = (10i128.pow((scale - places).clamp(0, 38) as u32), DataType::Decimal128(38, scale));
    let result = Expr::call(vec![cast::implicit(operand, &wide)?], false, move |values| {
        Ok(Arc::new(
            values[0]
                .as_primitive::<Decimal128Type>()
                .unary::<_, Decimal128Type>(|units| exact(units, step) * step)
                .with_data_type(wide.clone()),
        ))
    })?;
    cast::implicit(
        result,
        &if own.is_integer() { own } else { DataType::Decimal128(38, places.clamp(0, scale.max(0))) },
    )
}
