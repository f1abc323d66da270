use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, StringArray};
use arrow_cast::display::{FormatOptions, array_value_to_string};
use arrow_cast::{CastOptions, can_cast_types, cast, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use marquet_flow::{Error, Result};
use sqlparser::ast;

use super::Expr;

/// Brings the rarer storage types to the ones that the rest of the language knows.
pub fn unpacked(operand: Expr) -> Result<Expr> {
    let plain = match &operand.data_type {
        DataType::Dictionary(_, values) => return unpacked(implicit(operand.clone(), values)?),
        DataType::LargeUtf8 | DataType::Utf8View => DataType::Utf8,
        DataType::LargeBinary | DataType::BinaryView => DataType::Binary,
        DataType::Float16 => DataType::Float32,
        DataType::Date64 => DataType::Date32,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(*precision, *scale)
        }
        DataType::LargeList(item) | DataType::FixedSizeList(item, _) => DataType::List(item.clone()),
        _ => return Ok(operand),
    };
    implicit(operand, &plain)
}

pub fn implicit(operand: Expr, target: &DataType) -> Result<Expr> {
    convert(operand, target.clone(), false)
}

/// A value that `is_lenient` TRY_CAST cannot convert becomes null.
pub fn explicit(operand: Expr, target: &ast::DataType, is_lenient: bool) -> Result<Expr> {
    let target = match (sql_type(&target.to_string().to_lowercase().replace(' ', "")), &operand.data_type) {
        (Some(DataType::Timestamp(unit, Some(_))), DataType::Timestamp(_, Some(zone))) => {
            DataType::Timestamp(unit, Some(zone.clone()))
        }
        (known, _) => known.ok_or_else(|| Error::usage(format!("casts to {target} are not supported")))?,
    };
    convert(operand, target, is_lenient)
}

fn sql_type(name: &str) -> Option<DataType> {
    use DataType::*;
    let (name, size) =
        name.split_once('(').map_or((name, "18,3"), |(name, size)| (name, size.trim_end_matches(')')));
    Some(match name {
        "boolean" | "bool" => Boolean,
        "tinyint" => Int8,
        "smallint" | "int16" => Int16,
        "int" | "integer" | "int32" | "int4" => Int32,
        "bigint" | "int64" | "int8" | "long" => Int64,
        "utinyint" => UInt8,
        "usmallint" => UInt16,
        "uinteger" => UInt32,
        "ubigint" => UInt64,
        "float" | "real" | "float4" | "float32" => Float32,
        "double" | "doubleprecision" | "float8" | "float64" => Float64,
        "varchar" | "text" | "string" | "char" => Utf8,
        "blob" | "bytea" => Binary,
        "date" => Date32,
        "time" => Time64(TimeUnit::Microsecond),
        "timestamp" | "datetime" => Timestamp(TimeUnit::Microsecond, None),
        "timestamptz" | "timestampwithtimezone" => Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        "decimal" | "numeric" => {
            let (precision, scale) = size.split_once(',').unwrap_or((size, "0"));
            let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
            ((1..=38).contains(&precision) && (0..=precision as i8).contains(&scale))
                .then_some(Decimal128(precision, scale))?
        }
        _ => return None,
    })
}

fn convert(operand: Expr, target: DataType, is_lenient: bool) -> Result<Expr> {
    let source = operand.data_type.clone();
    if source == target {
        return Ok(operand);
    }
    if !can_cast_types(&source, &target) {
        return Err(Error::schema(format!("{source} cannot be cast to {target}")));
    }
    let is_local =
        |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(zone)) if &**zone != "UTC");
    let is_instant = |data_type: &DataType| {
        matches!(data_type, DataType::Date32 | DataType::Date64 | DataType::Timestamp(..))
    };
    let is_zoned = |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_)));
    // Local clocks go back once a year.
    let keeps_clock = is_zoned(&source) && is_zoned(&target) || !is_local(&source) && !is_local(&target);
    let keeps_order = source.is_numeric() && target.is_numeric()
        || source.is_string() && target.is_string()
        || matches!(source, DataType::Dictionary(..))
        || is_instant(&source) && is_instant(&target) && keeps_clock;
    Expr::call(vec![operand], keeps_order && !is_lenient, move |values| {
        cast_values(&values[0], &target, is_lenient)
    })
}

/// Arrow's cast, but with SQL's rounding and spelling.
fn cast_values(values: &ArrayRef, target: &DataType, is_lenient: bool) -> Result<ArrayRef> {
    use DataType::*;
    let prepared: ArrayRef = match values.data_type() {
        Float32 | Float64 if target.is_integer() => Arc::new(
            cast(values, &Float64)?
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(f64::round_ties_even),
        ),
        Decimal128(..) if target.is_integer() => cast(values, &Decimal128(38, 0))?,
        // Arrow divides by a power of ten, which rounds twice.
        Decimal128(precision, _) if target.is_floating() && (*precision > 15 || *target == Float32) => {
            cast(values, &Utf8)?
        }
        Utf8 if *target != Binary => {
            let trimmed: ArrayRef = Arc::new(
                values.as_string::<i32>().iter().map(|text| text.map(str::trim)).collect::<StringArray>(),
            );
            if target.is_integer() { cast(&trimmed, &Decimal128(38, 0))? } else { trimmed }
        }
        Timestamp(_, Some(_)) if matches!(target, Timestamp(_, None)) => {
            super::functions::local_clock(values)?
        }
        _ => values.clone(),
    };
    let format = FormatOptions::new()
        .with_timestamp_format(Some("%Y-%m-%d %H:%M:%S%.f"))
        .with_timestamp_tz_format(Some("%Y-%m-%d %H:%M:%S%.f%:::z"));
    let result = cast_with_options(&prepared, target, &CastOptions { safe: true, format_options: format })?;
    let failed = (!is_lenient && result.logical_null_count() > values.logical_null_count())
        .then(|| (0..values.len()).find(|row| result.is_null(*row) && values.is_valid(*row)));
    match failed.flatten() {
        Some(row) => Err(Error::data(format!(
            "{} cannot be cast to {target}",
            crate::excerpt(&array_value_to_string(values, row)?)
        ))
        .with_hint("TRY_CAST gives null instead")),
        None => Ok(result),
    }
}
