//! The text of each value of a flat column, as Arrow's formatter gives it. Times and decimals have fast paths.

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::timezone::Tz;
use arrow_array::types::Int64Type;
use arrow_array::{Array, Decimal128Array, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use marquet_flow::{Error, Result};

use crate::moment::{NANOS_A_SECOND, SECONDS_A_DAY};

const TEMPLATE: [u8; 35] = *b"0000-00-00T00:00:00.000000000+00:00";
const DATE_END: usize = 10;
const SECONDS_END: usize = 19;

/// What stands for a null is undefined.
pub fn spelled(array: &dyn Array) -> Result<StringArray> {
    let fast = match array.data_type() {
        DataType::Date32 => moments(array, |days| Some((days * SECONDS_A_DAY, ())), |_, ()| DATE_END)?,
        DataType::Timestamp(unit, zone) => {
            let zone = zone
                .as_deref()
                .map(|zone| if zone == "UTC" { "+00:00" } else { zone }.parse())
                .transpose()?;
            match unit {
                TimeUnit::Second => times::<1>(array, zone)?,
                TimeUnit::Millisecond => times::<1000>(array, zone)?,
                TimeUnit::Microsecond => times::<1_000_000>(array, zone)?,
                TimeUnit::Nanosecond => times::<NANOS_A_SECOND>(array, zone)?,
            }
        }
        DataType::Decimal128(_, scale @ 0..) => decimals(array.as_primitive(), *scale as usize),
        _ => None,
    };
    fast.map_or_else(|| formatted(array), Ok)
}

/// For the formatter's errors, which come from times such as DuckDB's `infinity`.
pub fn unspellable(error: ArrowError) -> Error {
    Error::data(format!("a value has no spelling as text ({error})"))
        .with_hint("Leave it out with --where or --exclude-columns")
}

fn formatted(array: &dyn Array) -> Result<StringArray> {
    let formatter =
        ArrayFormatter::try_new(array, &const { FormatOptions::new().with_display_error(false) })?;
    let mut texts = StringBuilder::new();
    for row in 0..array.len() {
        formatter.value(row).write(&mut texts).map_err(unspellable)?;
        texts.append_value("");
    }
    Ok(texts.finish())
}

fn decimals(numbers: &Decimal128Array, scale: usize) -> Option<StringArray> {
    // A sign, a zero and a point may stand beside the digits.
    let width = usize::from(numbers.precision()) + 3;
    let (mut bytes, mut ends) = (Vec::with_capacity(numbers.len() * width), vec![0; numbers.len() + 1]);
    let mut buffer = itoa::Buffer::new();
    for (number, end) in numbers.values().iter().zip(&mut ends[1..]) {
        let digits = match u64::try_from(number.unsigned_abs()) {
            Ok(short) => buffer.format(short),
            Err(_) => buffer.format(number.unsigned_abs()),
        };
        let (whole, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
        bytes.push(b'-');
        bytes.truncate(bytes.len() - usize::from(*number >= 0));
        bytes.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            bytes.push(b'.');
            bytes.resize(bytes.len() + scale - fraction.len(), b'0');
            bytes.extend_from_slice(fraction);
        }
        *end = i32::try_from(bytes.len()).ok()?;
    }
    StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), None).ok()
}

fn times<const PER_SECOND: i64>(array: &dyn Array, zone: Option<Tz>) -> Result<Option<StringArray>> {
    let split = |ticks: i64| {
        let (seconds, nanos) =
            (ticks.div_euclid(PER_SECOND), ticks.rem_euclid(PER_SECOND) * (NANOS_A_SECOND / PER_SECOND));
        let east = match zone {
            Some(zone) => zone
                .offset_from_utc_datetime(&DateTime::from_timestamp(seconds, 0)?.naive_utc())
                .fix()
                .local_minus_utc(),
            None => 0,
        };
        // RFC 3339 has no seconds in an offset.
        let east = if east % 60 == 0 { east } else { 0 };
        Some((seconds + i64::from(east), (nanos as u32, east / 60)))
    };
    moments(array, split, |text, (nanos, minutes_east)| {
        // The fraction has as many groups of three digits as it needs.
        let groups = [1_000_000_000, 1_000_000, 1000].iter().take_while(|unit| nanos % **unit > 0).count();
        let end = SECONDS_END + 3 * groups + usize::from(groups > 0);
        if groups > 0 {
            text[SECONDS_END] = b'.';
            put_digits(&mut text[SECONDS_END + 1..SECONDS_END + 10], nanos);
        }
        if minutes_east == 0 {
            text[end] = b'Z';
            return end + usize::from(zone.is_some());
        }
        (text[end], text[end + 3]) = (if minutes_east < 0 { b'-' } else { b'+' }, b':');
        put_digits(&mut text[end + 1..end + 3], minutes_east.unsigned_abs() / 60);
        put_digits(&mut text[end + 4..end + 6], minutes_east.unsigned_abs() % 60);
        end + 6
    })
}

/// `split` gives the local seconds, and what `finish` needs to end the text and give its length. `None` if a year
/// does not have four digits.
#[inline(always)]
fn moments<T>(
    array: &dyn Array,
    split: impl Fn(i64) -> Option<(i64, T)>,
    finish: impl Fn(&mut [u8; TEMPLATE.len()], T) -> usize,
) -> Result<Option<StringArray>> {
    let ticks = cast(array, &DataType::Int64)?;
    let (mut text, mut known_day) = (TEMPLATE, None);
    let (mut bytes, mut ends) = (Vec::with_capacity(array.len() * TEMPLATE.len()), vec![0; array.len() + 1]);
    for (ticks, end) in ticks.as_primitive::<Int64Type>().values().iter().zip(&mut ends[1..]) {
        let Some((seconds, rest)) = split(*ticks) else { return Ok(None) };
        let (day, second) = (seconds.div_euclid(SECONDS_A_DAY), seconds.rem_euclid(SECONDS_A_DAY) as u32);
        if known_day.replace(day) != Some(day) {
            let date = i32::try_from(day).ok().and_then(NaiveDate::from_epoch_days);
            let Some(date) = date.filter(|date| (0..=9999).contains(&date.year())) else { return Ok(None) };
            put_digits(&mut text[..4], date.year() as u32);
            put_digits(&mut text[5..7], date.month());
            put_digits(&mut text[8..10], date.day());
        }
        put_digits(&mut text[11..13], second / 3600);
        put_digits(&mut text[14..16], second / 60 % 60);
        put_digits(&mut text[17..19], second % 60);
        let length = bytes.len() + finish(&mut text, rest);
        bytes.extend_from_slice(&text);
        bytes.truncate(length);
        let Ok(length) = i32::try_from(length) else { return Ok(None) };
        *end = length;
    }
    Ok(Some(StringArray::try_new(OffsetBuffer::new(ends.into()), bytes.into(), None)?))
}

#[inline(always)]
fn put_digits(places: &mut [u8], mut number: u32) {
    for place in places.iter_mut().rev() {
        (*place, number) = (b'0' + (number % 10) as u8, number / 10);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::Int64Array;

    use super::*;

    #[test]
    fn times_and_decimals_are_spelled_as_arrow_spells_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let units = [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
        let zones = [None, Some("UTC".into()), Some("-03:30".into()), Some("Europe/Oslo".into())];
        for _ in 0..2000 {
            let (reach, step) = (1 << random.u32(1..62), 1000i64.pow(random.u32(..4)));
            let ticks: Int64Array = (0..20).map(|_| random.i64(-reach..reach) / step * step).collect();
            let time = DataType::Timestamp(units[random.usize(..4)], zones[random.usize(..4)].clone());
            let days = cast(&cast(&ticks, &DataType::Int32).unwrap(), &DataType::Date32).unwrap();
            let digits: Decimal128Array =
                ticks.unary(|ticks| i128::from(ticks).pow(3 - 2 * u32::from(reach > 1 << 40)));
            let decimals = Arc::new(digits.with_precision_and_scale(38, random.i8(-2..39)).unwrap());
            for array in
                [cast(&ticks, &time).unwrap(), days, decimals].iter().filter(|array| array.null_count() == 0)
            {
                assert_eq!(spelled(array).ok(), formatted(array).ok(), "{ticks:?} as {}", array.data_type());
            }
        }
    }
}
