//! The usual spellings of dates and times, and the user's own.

use std::str::FromStr;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{NaiveDate, NaiveDateTime, NaiveTime};
use marquet_flow::{Error, Result};
use marquet_table::moment::{Form, Moment};
use serde::{Deserialize, Serialize};

use super::Readings;
use crate::infer::{Evidence, Value};

const LONGEST: usize = 48;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    DayFirst,
    MonthFirst,
}

/// A `strftime` pattern such as `%d/%m/%Y`, which may also be spelled `DD/MM/YYYY`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DateFormat {
    pattern: String,
    items: Vec<Item<'static>>,
}

impl FromStr for DateFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let words = [("YYYY", "%Y"), ("YY", "%y"), ("MMM", "%b"), ("MM", "%m"), ("DD", "%d")];
        let pattern = match text.contains('%') {
            true => text.to_owned(),
            false => words.iter().fold(text.to_uppercase(), |text, (word, item)| text.replace(word, item)),
        };
        let invalid =
            || Error::usage(format!("{text:?} is not a pattern for a whole date, such as %d/%m/%Y"));
        let format =
            Self { items: StrftimeItems::new(&pattern).parse_to_owned().map_err(|_| invalid())?, pattern };
        let mut example = String::new();
        chrono::DateTime::UNIX_EPOCH
            .format_with_items(format.items.iter())
            .write_to(&mut example)
            .map_err(|_| invalid())?;
        format.read(example.as_bytes()).map(|_| format).ok_or_else(invalid)
    }
}

impl TryFrom<String> for DateFormat {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<DateFormat> for String {
    fn from(format: DateFormat) -> Self {
        format.pattern
    }
}

impl DateFormat {
    /// It also settles the dates that are spelled otherwise, such as those with a time.
    pub fn order(&self) -> Option<Order> {
        let place = |items: &[&str]| items.iter().filter_map(|item| self.pattern.find(item)).min();
        let (day, month) = (place(&["%d", "%e", "%-d"])?, place(&["%m", "%-m"])?);
        let is_year_first = place(&["%Y", "%y"]).is_some_and(|year| year < day);
        (!is_year_first).then_some(if day < month { Order::DayFirst } else { Order::MonthFirst })
    }

    pub fn read(&self, field: &[u8]) -> Option<Moment> {
        let mut parsed = Parsed::new();
        chrono::format::parse(&mut parsed, str::from_utf8(super::trimmed(field)).ok()?, self.items.iter())
            .ok()?;
        // `%Y` would take `25` for the year 25.
        if parsed.year().is_some_and(|year| !(1000..10_000).contains(&year)) {
            return None;
        }
        match (parsed.hour_mod_12().or(parsed.timestamp().map(|_| 0)), parsed.offset()) {
            (None, _) => Some(moment(parsed.to_naive_date().ok()?.into(), Form::Date)),
            (_, None) => Some(moment(parsed.to_naive_datetime_with_offset(0).ok()?, Form::Naive)),
            _ => Some(moment(parsed.to_datetime().ok()?.naive_utc(), Form::Zoned)),
        }
    }
}

fn moment(time: NaiveDateTime, form: Form) -> Moment {
    Moment::new(time.and_utc().timestamp(), time.and_utc().timestamp_subsec_nanos(), form)
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// With how many digits it has.
    Number(u32, usize),
    Month(u32),
}

fn take_number(rest: &mut &str) -> Option<(u32, usize)> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    Some((digits.parse().ok()?, digits.len()))
}

fn take_part(rest: &mut &str) -> Option<Part> {
    let (word, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_alphabetic).count());
    if word.is_empty() {
        return take_number(rest).map(|(number, digits)| Part::Number(number, digits));
    }
    *rest = after;
    let is_named = |month: &&str| {
        word.len() >= 3 && month.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
    };
    MONTHS.iter().position(is_named).map(|index| Part::Month(index as u32 + 1))
}

fn take_gap<'a>(rest: &mut &'a str) -> &'a str {
    let (gap, after) = rest.split_at(rest.bytes().take_while(|byte| b"/.-, ".contains(byte)).count());
    *rest = after;
    gap
}

pub fn read(text: &str) -> Option<(Readings, Evidence)> {
    use Part::{Month, Number};
    let rest = &mut Some(text).filter(|text| (6..=LONGEST).contains(&text.len()))?;
    let (first, gap, second, next_gap, third) =
        (take_part(rest)?, take_gap(rest), take_part(rest)?, take_gap(rest), take_part(rest)?);
    let (is_numeric, (time, form, east)) =
        (gap == next_gap && matches!(gap, "/" | "-" | "."), time_of(rest)?);
    let on = |year: u32, month, day| {
        let local = NaiveDate::from_ymd_opt(year as i32, month, day).filter(|_| year >= 1000)?.and_time(time);
        Some(Value::Moment(moment(local - chrono::TimeDelta::seconds(east), form)))
    };
    let both = match (first, second, third) {
        // With single digits, dots make a version number.
        (Number(year, 4), Number(month, months @ 1..=2), Number(day, days @ 1..=2))
            if is_numeric && (gap != "." || months + days == 4) =>
        {
            [on(year, month, day); 2]
        }
        (Number(one, 1..=2), Number(other, 1..=2), Number(year, 4)) if is_numeric => {
            [on(year, other, one), on(year, one, other)]
        }
        (Number(day, 1..=2), Month(month), Number(year, 4))
        | (Month(month), Number(day, 1..=2), Number(year, 4))
        | (Number(year, 4), Month(month), Number(day, 1..=2)) => [on(year, month, day); 2],
        (Number(_, 1..=2), Month(_), Number(_, 2)) => {
            return Some((Readings::One(Value::Text), Evidence::SHORT_YEAR));
        }
        (Number(..=31, 1..=2), Number(..=31, digits @ 1..=2), Number(_, 2))
            if is_numeric && (gap != "." || digits == 2) =>
        {
            return Some((Readings::One(Value::Text), Evidence::SHORT_YEAR));
        }
        _ => return None,
    };
    let order = match both {
        [Some(_), None] => Evidence::DAY_FIRST,
        [None, _] => Evidence::MONTH_FIRST,
        [one, other] if one != other => Evidence::EITHER_ORDER,
        _ => Evidence::NONE,
    };
    Some((Readings::Date(both), both[0].or(both[1])?.evidence() | order | Evidence::RESPELLED))
}

/// Reads `H:MM[:SS[.fraction]] [AM|PM] [zone]` after a date, or nothing. Also gives the zone's seconds east.
fn time_of(rest: &mut &str) -> Option<(NaiveTime, Form, i64)> {
    if rest.is_empty() {
        return Some((NaiveTime::MIN, Form::Date, 0));
    }
    *rest = rest.strip_prefix([' ', 'T', ','])?.trim_start();
    let hours = take_number(rest).filter(|(_, digits)| *digits <= 2)?.0;
    let mut after =
        |marks: &[char]| rest.strip_prefix(marks).map(|after| *rest = after).map(|()| take_number(rest));
    let minutes = after(&[':'])?.filter(|(_, digits)| *digits == 2)?.0;
    let seconds = after(&[':']).map_or(Some((0, 2)), |seconds| seconds).filter(|(_, digits)| *digits == 2)?.0;
    let (fraction, digits) = after(&['.', ',']).unwrap_or(Some((0, 9)))?;
    let (half, zone) = rest.trim_start().split_at_checked(2).unwrap_or(("", ""));
    let (hours, zone) = match ["am", "pm"].iter().position(|word| half.eq_ignore_ascii_case(word)) {
        Some(half) if (1..=12).contains(&hours) => (hours % 12 + 12 * half as u32, zone.trim_start()),
        Some(_) => return None,
        None => (hours, rest.trim_start()),
    };
    let nanos = fraction * 10u32.pow(9u32.checked_sub(digits as u32)?);
    let time = NaiveTime::from_hms_nano_opt(hours, minutes, seconds, nanos)?;
    match zone {
        "" => Some((time, Form::Naive, 0)),
        "UTC" | "GMT" => Some((time, Form::Zoned, 0)),
        _ => Some((time, Form::Zoned, marquet_table::moment::zone_seconds(zone.as_bytes())?)),
    }
}
