//! The text of each value of a flat column, as Arrow's formatter gives it. Times in UTC or in no zone have a fast path.

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, StringArray};
use arrow_buffer::OffsetBuffer;
use arrow_cast::cast;
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{DataType, TimeUnit};
use chrono::{Datelike, NaiveDate};
use marquet_flow::Result;

const SECONDS_A_DAY: i64 = 86_400;
const TEMPLATE: [u8; 30] = *b"0000-00-00T00:00:00.000000000Z";
const DATE_END: usize = 10;
const SECONDS_END: usize = 19;

/// What stands for a null is undefined.
pub fn spelled(array: &dyn Array) -> Result<StringArray> {
    let is_utc = |zone: &str| ["UTC", "+00:00"].contains(&zone);
    let fast = match array.data_type() {
        DataType::Date32 => moments(array, |days| (days * SECONDS_A_DAY, 0), |_, _| DATE_END)?,
        DataType::Timestamp(unit, zone) if zone.as_deref().is_none_or(is_utc) => match unit {
            TimeUnit::Second => times::<1>(array, zone.is_some())?,
            TimeUnit::Millisecond => times::<1000>(array, zone.is_some())?,
            TimeUnit::Microsecond => times::<1_000_000>(array, zone.is_some())?,
            TimeUnit::Nanosecond => times::<1_000_000_000>(array, zone.is_some())?,
        },
        _ => None,
    };
    fast.map_or_else(|| formatted(array), Ok)
}

fn formatted(array: &dyn Array) -> Result<StringArray> {
    let formatter =
        ArrayFormatter::try_new(array, &const { FormatOptions::new().with_display_error(false) })?;
    let mut texts = StringBuilder::new();
    for row in 0..array.len() {
        formatter.value(row).write(&mut texts)?;
        texts.append_value("");
    }
    Ok(texts.finish())
}

fn times<const PER_SECOND: i64>(array: &dyn Array, is_zoned: bool) -> Result<Option<StringArray>> {
    let split = |ticks: i64| {
        (ticks.div_euclid(PER_SECOND), (ticks.rem_euclid(PER_SECOND) * (1_000_000_000 / PER_SECOND)) as u32)
    };
    moments(array, split, |text, nanos| {
        // The fraction has as many groups of three digits as it needs.
        let groups = [1_000_000_000, 1_000_000, 1000].iter().take_while(|unit| nanos % **unit > 0).count();
        let end = SECONDS_END + 3 * groups + usize::from(groups > 0);
        if groups > 0 {
            text[SECONDS_END] = b'.';
            put_digits(&mut text[SECONDS_END + 1..SECONDS_END + 10], nanos);
        }
        text[end] = b'Z';
        end + usize::from(is_zoned)
    })
}

/// `split` gives seconds and nanoseconds, and `finish` the text's length. `None` if a year does not have four digits.
#[inline(always)]
fn moments(
    array: &dyn Array,
    split: impl Fn(i64) -> (i64, u32),
    finish: impl Fn(&mut [u8; TEMPLATE.len()], u32) -> usize,
) -> Result<Option<StringArray>> {
    let ticks = cast(array, &DataType::Int64)?;
    let (mut text, mut known_day) = (TEMPLATE, None);
    let (mut bytes, mut ends) = (Vec::with_capacity(array.len() * TEMPLATE.len()), vec![0; array.len() + 1]);
    for (ticks, end) in ticks.as_primitive::<Int64Type>().values().iter().zip(&mut ends[1..]) {
        let (seconds, nanos) = split(*ticks);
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
        let length = bytes.len() + finish(&mut text, nanos);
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
    use arrow_array::Int64Array;

    use super::*;

    #[test]
    fn times_are_spelled_as_arrow_spells_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let units = [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
        let zones = [None, Some("UTC".into()), Some("+00:00".into()), Some("Europe/Oslo".into())];
        for _ in 0..2000 {
            let (reach, step) = (1 << random.u32(1..62), 1000i64.pow(random.u32(..4)));
            let ticks: Int64Array = (0..20).map(|_| random.i64(-reach..reach) / step * step).collect();
            let time = DataType::Timestamp(units[random.usize(..4)], zones[random.usize(..4)].clone());
            let days = cast(&cast(&ticks, &DataType::Int32).unwrap(), &DataType::Date32).unwrap();
            for array in [cast(&ticks, &time).unwrap(), days].iter().filter(|array| array.null_count() == 0) {
                assert_eq!(spelled(array).ok(), formatted(array).ok(), "{ticks:?} as {}", array.data_type());
            }
        }
    }
}
