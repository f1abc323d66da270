//! Decimal commas, digits in groups, and the typographic minus.

use super::Readings;
use crate::infer::{Evidence, Value};

const LONGEST: usize = 48;
/// These group digits under either mark.
const SPACES: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// `plain` is the field's value as it stands, if it has one.
pub fn read(field: &[u8], plain: Option<Value>) -> Option<(Readings, Evidence)> {
    let is_worth_a_try =
        field.len() <= LONGEST && field.last()?.is_ascii_digit() && !field[0].is_ascii_alphabetic();
    let text = str::from_utf8(field).ok().filter(|_| is_worth_a_try);
    let point = plain.map(|value| (value, false)).or_else(|| with_marks(text?, '.', ','));
    let comma = text.and_then(|text| with_marks(text, ',', '.'));
    let evidence = match (point, comma) {
        (None, None) => return None,
        (Some((value, false)), Some((_, false))) => return Some((Readings::One(value), value.evidence())),
        (Some((_, false)), Some((_, true))) => Evidence::POINT_OR_GROUP,
        (Some((_, true)), Some((_, false))) => Evidence::COMMA_OR_GROUP,
        (Some(only), None) => Evidence::POINT_ONLY | of_one(only),
        (None, Some(only)) => Evidence::COMMA_ONLY | of_one(only),
        (Some(either), Some(_)) => of_one(either),
    };
    Some((Readings::Number([point, comma]), evidence))
}

fn of_one((value, is_grouped): (Value, bool)) -> Evidence {
    match (is_grouped, value) {
        (false, _) => value.evidence(),
        (true, Value::Float(_)) => value.evidence() | Evidence::GROUPED | Evidence::BOTH_MARKS,
        (true, _) => value.evidence() | Evidence::GROUPED,
    }
}

/// The number, and whether its digits are grouped.
fn with_marks(text: &str, decimal: char, group: char) -> Option<(Value, bool)> {
    let unsigned = text.strip_prefix(['-', '−']);
    let (whole, fraction) = unsigned
        .unwrap_or(text)
        .split_once(decimal)
        .map_or((unsigned.unwrap_or(text), None), |(whole, fraction)| (whole, Some(fraction)));
    let separator = whole.chars().find(|letter| *letter == group || SPACES.contains(letter));
    let (mut plain, mut length) = ([0; LONGEST], 0);
    let mut push = |part: &str| {
        plain[length..length + part.len()].copy_from_slice(part.as_bytes());
        length += part.len();
    };
    push(if unsigned.is_some() { "-" } else { "" });
    for (index, digits) in whole.split(separator.unwrap_or(group)).enumerate() {
        let is_group = digits.len() == 3 || index == 0 && (1..3).contains(&digits.len());
        if separator.is_some() && !(is_group && digits.bytes().all(|digit| digit.is_ascii_digit())) {
            return None;
        }
        push(digits);
    }
    if let Some(fraction) = fraction {
        [".", fraction].into_iter().for_each(push);
    }
    let is_clean = !whole.contains('.') || separator == Some('.');
    let value = Value::read(&plain[..length]);
    (is_clean && matches!(value, Value::Integer(_) | Value::Float(_))).then_some((value, separator.is_some()))
}
