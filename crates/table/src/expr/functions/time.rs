//! Dates and times. Parts are taken in the value's own zone, never the machine's.

use std::sync::Arc;

use arrow_arith::aggregate::{max, min};
use arrow_arith::numeric;
use arrow_arith::temporal::{DatePart, date_part};
use arrow_array::cast::AsArray;
use arrow_array::temporal_conversions::as_datetime_with_timezone;
use arrow_array::timezone::Tz;
use arrow_array::types::{Int64Type, TimestampMicrosecondType};
use arrow_array::{ArrayRef, Date32Array, Int64Array, TimestampMicrosecondArray};
use arrow_schema::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveDateTime, NaiveTime, Timelike};
use marquet_flow::{Error, Result};

use super::numbers::explain;
use crate::expr::{Expr, cast, coerce};
use crate::unite::zone_name;

const NAIVE: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub fn bind(name: &str, arguments: &[Expr]) -> Result<Option<Expr>> {
    use DataType::{Date32, Interval, Timestamp};
    let types: Vec<_> = arguments.iter().map(|argument| &argument.data_type).collect();
    let unit = || {
        arguments[0]
            .as_text()
            .map(|unit| unit.to_lowercase().trim_end_matches('s').to_owned())
            .unwrap_or_default()
    };
    let operator = if name == "+" { numeric::add } else { numeric::sub };
    let as_type = |index: usize, data_type| cast::implicit(arguments[index].clone(), &data_type);
    Ok(Some(match (name, &types[..]) {
        (_, [moment]) if moment.is_temporal() => return part(name, &arguments[0]),
        ("date_part" | "datepart", [_, moment]) if moment.is_temporal() => {
            let unknown = || Error::usage(format!("the date part {} is not supported", unit()));
            part(&unit(), &arguments[1])?.ok_or_else(unknown)?
        }
        ("date_trunc" | "datetrunc", [_, Date32 | Timestamp(..)]) => truncated(unit(), &arguments[1])?,
        ("+" | "-", [moment @ (Date32 | Timestamp(..)), Interval(_)]) => {
            let moment = as_type(0, coerce::meet(moment, &NAIVE)?)?;
            Expr::call(vec![moment, arguments[1].clone()], false, move |values| {
                operator(&values[0], &values[1]).map_err(explain)
            })?
        }
        ("+" | "-", [Date32, days]) if days.is_integer() => {
            let day = super::bind(name, vec![as_type(0, DataType::Int32)?, arguments[1].clone()])?;
            cast::implicit(cast::implicit(day, &DataType::Int32)?, &Date32)?
        }
        ("-", [Date32, Date32]) => {
            super::bind(name, vec![as_type(0, DataType::Int32)?, as_type(1, DataType::Int32)?])?
        }
        _ => return Ok(None),
    }))
}

fn part(name: &str, moment: &Expr) -> Result<Option<Expr>> {
    let part = match name {
        "year" => DatePart::Year,
        "quarter" => DatePart::Quarter,
        "month" => DatePart::Month,
        "week" | "weekofyear" => DatePart::WeekISO,
        "isoyear" => DatePart::YearISO,
        "day" | "dayofmonth" => DatePart::Day,
        "dayofweek" | "dow" | "weekday" => DatePart::DayOfWeekSunday0,
        "dayofyear" | "doy" => DatePart::DayOfYear,
        "hour" => DatePart::Hour,
        "minute" => DatePart::Minute,
        "second" => DatePart::Second,
        _ => return Ok(None),
    };
    let is_monotone = part == DatePart::Year;
    Expr::call(vec![moment.clone()], is_monotone, move |values| {
        let of_each = |values: &ArrayRef| Ok(arrow_cast::cast(&date_part(values, part)?, &DataType::Int64)?);
        let is_of_day = !matches!(part, DatePart::Hour | DatePart::Minute | DatePart::Second);
        is_of_day.then(|| by_day(&values[0], of_each)).flatten().unwrap_or_else(|| of_each(&values[0]))
    })
    .map(Some)
}

/// Gives what `of_each` would, by calling it once for each day in the values' span. `None` where that is no gain,
/// or a zone moves midnight.
fn by_day(values: &ArrayRef, of_each: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Option<Result<ArrayRef>> {
    fn days<const PER_SECOND: i64>(ticks: &Int64Array) -> Int64Array {
        ticks.unary(|ticks| ticks.div_euclid(86_400 * PER_SECOND))
    }
    let days_of = match values.data_type() {
        DataType::Timestamp(unit, zone) if zone_name(zone).is_none_or(|zone| zone == "UTC") => match unit {
            TimeUnit::Second => days::<1>,
            TimeUnit::Millisecond => days::<1_000>,
            TimeUnit::Microsecond => days::<1_000_000>,
            TimeUnit::Nanosecond => days::<1_000_000_000>,
        },
        _ => return None,
    };
    let ticks = arrow_cast::cast(values, &DataType::Int64).ok()?;
    let ticks = ticks.as_primitive::<Int64Type>();
    let span = days_of(&vec![min(ticks)?, max(ticks)?].into());
    let (first, last) = (i32::try_from(span.value(0)).ok()?, i32::try_from(span.value(1)).ok()?);
    if last.abs_diff(first) as usize > values.len() / 2 {
        return None;
    }
    Some(of_each(&(Arc::new(Date32Array::from_iter_values(first..=last)) as _)).map(|parts| {
        let parts = parts.as_primitive::<Int64Type>().values();
        let part_of = |day: i64| parts.get(day.wrapping_sub(first.into()) as usize).copied().unwrap_or(0);
        Arc::new(if first == last {
            ticks.unary::<_, Int64Type>(|_| parts[0])
        } else {
            days_of(ticks).unary(part_of)
        }) as _
    }))
}

/// What a clock in the values' own zone shows.
pub fn local_clock(values: &ArrayRef) -> Result<ArrayRef> {
    let DataType::Timestamp(_, Some(zone)) = values.data_type() else { return Ok(values.clone()) };
    let (instants, zone) = (
        arrow_cast::cast(values, &DataType::Timestamp(TimeUnit::Microsecond, Some(zone.clone())))?,
        zone.parse::<Tz>()?,
    );
    let local = |instant| {
        Some(
            as_datetime_with_timezone::<TimestampMicrosecondType>(instant, zone)?
                .naive_local()
                .and_utc()
                .timestamp_micros(),
        )
    };
    Ok(Arc::new(
        instants.as_primitive::<TimestampMicrosecondType>().unary_opt::<_, TimestampMicrosecondType>(local),
    ))
}

/// The start of the unit on the local clock, without a zone.
fn truncated(unit: String, moment: &Expr) -> Result<Expr> {
    fn midnight(day: Option<NaiveDate>) -> Option<NaiveDateTime> {
        Some(day?.and_time(NaiveTime::MIN))
    }
    let start: fn(NaiveDateTime) -> Option<NaiveDateTime> = match unit.as_str() {
        "year" => |time| midnight(time.date().with_ordinal(1)),
        "quarter" => |time| midnight(NaiveDate::from_ymd_opt(time.year(), time.month0() / 3 * 3 + 1, 1)),
        "month" => |time| midnight(time.date().with_day(1)),
        "week" => |time| {
            midnight(time.date().checked_sub_days(Days::new(time.weekday().num_days_from_monday().into())))
        },
        "day" => |time| midnight(Some(time.date())),
        "hour" => |time| time.date().and_hms_opt(time.hour(), 0, 0),
        "minute" => |time| time.date().and_hms_opt(time.hour(), time.minute(), 0),
        "second" => |time| time.with_nanosecond(0),
        _ => {
            return Err(Error::usage(
                "date_trunc takes 'year', 'quarter', 'month', 'week', 'day', 'hour', 'minute' or 'second'",
            ));
        }
    };
    Expr::call(vec![cast::implicit(moment.clone(), &NAIVE)?], true, move |values| {
        let truncate = |time| {
            DateTime::from_timestamp_micros(time)
                .and_then(|time| start(time.naive_utc()))
                .map_or(time, |start| start.and_utc().timestamp_micros())
        };
        let starts: TimestampMicrosecondArray =
            values[0].as_primitive::<TimestampMicrosecondType>().unary(truncate);
        Ok(Arc::new(starts))
    })
}
