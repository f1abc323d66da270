//! ISO 8601 dates and times.

use arrow_schema::TimeUnit;

pub(crate) const SECONDS_A_DAY: i64 = 86_400;
pub(crate) const NANOS_A_SECOND: i64 = 1_000_000_000;

/// A date, or a time on one, counted from 1970. A zoned time is in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moment {
    seconds: i64,
    nanos: u32,
    pub form: Form,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Date,
    Naive,
    Zoned,
}

impl Moment {
    pub fn new(seconds: i64, nanos: u32, form: Form) -> Self {
        Self { seconds, nanos, form }
    }

    /// Reads `YYYY-MM-DD[(T| )HH:MM[:SS[.fraction]][Z|±HH[[:]MM]]]`.
    #[inline(always)]
    pub fn read(text: &[u8]) -> Option<Self> {
        let (&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1], rest) = text.split_first_chunk()? else {
            return None;
        };
        let day = days_since_1970(
            pair(y0, y1, 99)? * 100 + pair(y2, y3, 99)?,
            pair(m0, m1, 12)?,
            pair(d0, d1, 31)?,
        )?;
        let (hours, minutes, rest) = match *rest {
            [] => return Some(Self { seconds: day * SECONDS_A_DAY, nanos: 0, form: Form::Date }),
            [b'T' | b' ', h0, h1, b':', m0, m1, ref rest @ ..] => {
                (pair(h0, h1, 23)?, pair(m0, m1, 59)?, rest)
            }
            _ => return None,
        };
        let (seconds, (nanos, rest)) = match *rest {
            [b':', s0, s1, b'.', ref rest @ ..] => (pair(s0, s1, 59)?, fraction(rest)?),
            [b':', s0, s1, ref rest @ ..] => (pair(s0, s1, 59)?, (0, rest)),
            _ => (0, (0, rest)),
        };
        let (form, east) =
            if rest.is_empty() { (Form::Naive, 0) } else { (Form::Zoned, zone_seconds(rest)?) };
        Some(Self {
            seconds: day * SECONDS_A_DAY + i64::from(hours * 3600 + minutes * 60 + seconds) - east,
            nanos,
            form,
        })
    }

    #[inline(always)]
    pub fn days(self) -> Option<i32> {
        (self.form == Form::Date).then_some((self.seconds / SECONDS_A_DAY) as i32)
    }

    /// `None` if that would lose digits or overflow. Any unit but nanoseconds is taken for microseconds.
    #[inline(always)]
    pub fn ticks(self, unit: TimeUnit) -> Option<i64> {
        match unit {
            TimeUnit::Nanosecond => self.seconds.checked_mul(NANOS_A_SECOND)?.checked_add(self.nanos.into()),
            _ => self
                .nanos
                .is_multiple_of(1000)
                .then(|| self.seconds * 1_000_000 + i64::from(self.nanos / 1000)),
        }
    }

    /// Whether nanoseconds reach it: from 1677 to 2262.
    #[inline(always)]
    pub fn is_near(self) -> bool {
        self.ticks(TimeUnit::Nanosecond).is_some()
    }
}

#[inline(always)]
fn pair(tens: u8, units: u8, most: u32) -> Option<u32> {
    let (tens, units) = (u32::from(tens.wrapping_sub(b'0')), u32::from(units.wrapping_sub(b'0')));
    Some(tens * 10 + units).filter(|value| (units <= 9) & (*value <= most))
}

#[inline(always)]
fn fraction(text: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let scale = *[100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1]
        .get(digits.len().wrapping_sub(1))?;
    Some((digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')) * scale, rest))
}

/// How far east `Z` or an offset is.
#[inline(always)]
pub fn zone_seconds(text: &[u8]) -> Option<i64> {
    match text {
        b"Z" => Some(0),
        [b'+', offset @ ..] => offset_seconds(offset),
        [b'-', offset @ ..] => offset_seconds(offset).map(|west| -west),
        _ => None,
    }
}

fn offset_seconds(text: &[u8]) -> Option<i64> {
    let minutes = match *text {
        [h0, h1] => pair(h0, h1, 23)? * 60,
        [h0, h1, b':', m0, m1] | [h0, h1, m0, m1] => pair(h0, h1, 23)? * 60 + pair(m0, m1, 59)?,
        _ => return None,
    };
    Some(i64::from(minutes) * 60)
}

/// In the proleptic Gregorian calendar, from the year 1.
#[inline(always)]
fn days_since_1970(year: u32, month: u32, day: u32) -> Option<i64> {
    const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    const DAYS_FROM_YEAR_1_TO_1970: i64 = 719_162;
    let (years, months, days) = (year.checked_sub(1)?, month.checked_sub(1)? as usize, day.checked_sub(1)?);
    let is_leap = year.is_multiple_of(4) & (!year.is_multiple_of(100) | year.is_multiple_of(400));
    let month_length = DAYS_BEFORE[months + 1] - DAYS_BEFORE[months] + u32::from(is_leap & (month == 2));
    let before = years * 365 + years / 4 - years / 100
        + years / 400
        + DAYS_BEFORE[months]
        + u32::from(is_leap & (month > 2));
    (days < month_length).then(|| i64::from(before + days) - DAYS_FROM_YEAR_1_TO_1970)
}

#[cfg(test)]
mod tests {
    use arrow_cast::parse::string_to_timestamp_nanos;

    use super::*;

    #[test]
    fn moments_agree_with_arrow() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..50_000 {
            let date =
                format!("{}-{:02}-{:02}", random.u32(1680..2260), random.u32(0..14), random.u32(0..33));
            let time = format!("T{:02}:{:02}:{:02}", random.u32(0..25), random.u32(0..61), random.u32(0..60));
            let tail = random.choice(["", "Z", ".5", ".123456789", "+05:30", ".25-0800", "+01"]).unwrap();
            let text = format!("{date}{time}{tail}");
            let ours = Moment::read(text.as_bytes()).and_then(|moment| moment.ticks(TimeUnit::Nanosecond));
            assert_eq!(ours, string_to_timestamp_nanos(&text).ok(), "{text}");
        }
    }
}
