//! The commonest spellings of numbers, parsed eight digits at a time. Each gives the number that the
//! standard library would, or `None`.
//!
//! `text` is padded, and the byte after `field` is not a digit.

use std::ops::Range;

const ONES: u64 = u64::MAX / 255;
const POWERS: [u64; 20] = {
    let (mut powers, mut exponent) = ([1; 20], 1);
    while exponent < 20 {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

/// Eight bytes with each digit turned into its value, and how many digits they start with.
#[inline(always)]
fn load(text: &[u8], at: usize) -> (u64, usize) {
    let word = u64::from_le_bytes(text[at..at + 8].try_into().expect("eight bytes")) ^ (ONES * 0x30);
    let others = (word.wrapping_add(ONES * 0x76) | word) & (ONES * 0x80);
    (word, others.trailing_zeros() as usize / 8)
}

/// The number in the first `digits` bytes, from 1 to 8, of a loaded word.
#[inline(always)]
fn combine(word: u64, digits: usize) -> u64 {
    let word = word << (64 - 8 * digits);
    let word = (word.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let word = (word.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    word.wrapping_mul(10_000 << 32 | 1) >> 32
}

/// The number in `length` bytes at `at`, if there are 1 to 16 and all are digits.
#[inline(always)]
pub fn digits(text: &[u8], at: usize, length: usize) -> Option<u64> {
    let (word, leading) = load(text, at);
    if (1..=leading).contains(&length) {
        return Some(combine(word, length));
    }
    let (second, more) = load(text, at + 8);
    (leading == 8 && (9..=8 + more).contains(&length))
        .then(|| combine(word, 8) * POWERS[length - 8] + combine(second, length - 8))
}

/// Up to 15 digits, which a float would also hold.
#[inline(always)]
pub fn plain_integer(text: &[u8], field: Range<usize>) -> Option<i64> {
    let is_negative = text[field.start] == b'-';
    let start = field.start + usize::from(is_negative);
    let length = field.end.wrapping_sub(start);
    let magnitude = digits(text, start, length)? as i64;
    let is_plain = (length <= 15) & ((text[start] != b'0') | (field.len() == 1));
    is_plain.then_some(if is_negative { -magnitude } else { magnitude })
}

/// Up to 8 digits before an optional point, and up to 19 after it of which at most 17 are significant.
#[inline(always)]
pub fn plain_decimal(text: &[u8], field: Range<usize>, mark: u8) -> Option<f64> {
    let is_negative = text[field.start] == b'-';
    let start = field.start + usize::from(is_negative);
    let (word, whole_digits) = load(text, start);
    let point = start + whole_digits;
    if (whole_digits == 0) | (point > field.end) | (text[start] == b'0') & (whole_digits > 1) {
        return None;
    }
    let whole = combine(word, whole_digits);
    let magnitude = match (field.end - point).checked_sub(1) {
        None => whole as i64 as f64,
        Some(_) if text[point] != mark => return None,
        // Both operands are exact, so the quotient is correctly rounded.
        Some(places @ ..=7) => {
            (whole * POWERS[places] + digits(text, point + 1, places)?) as i64 as f64
                / POWERS[places] as i64 as f64
        }
        Some(places) => {
            let (scale, early) = (*POWERS.get(places)?, places - 7);
            let fraction = digits(text, point + 1, early)? * POWERS[7] + digits(text, point + 1 + early, 7)?;
            quotient(
                whole.checked_mul(scale)?.checked_add(fraction).filter(|mantissa| *mantissa < POWERS[17])?,
                scale,
            )
        }
    };
    Some(f64::from_bits(magnitude.to_bits() | u64::from(is_negative) << 63))
}

/// The plain number that `text` starts with, and its length. This needs no padding, and gives `None` near the end.
#[inline(always)]
pub fn leading_number(text: &[u8]) -> Option<(Number, usize)> {
    let text: &[u8; 64] = text.first_chunk()?;
    let point = after_digits(text, usize::from(text[0] == b'-'));
    let (number, end) = if text[point] == b'.' {
        let end = after_digits(text, point + 1);
        (Number::Float(plain_decimal(text, 0..end, b'.')?), end)
    } else {
        (Number::Integer(plain_integer(text, 0..point)?), point)
    };
    (!text[end].eq_ignore_ascii_case(&b'e')).then_some((number, end))
}

/// It looks at no more than 24.
#[inline(always)]
fn after_digits(text: &[u8; 64], at: usize) -> usize {
    match load(text, at).1 {
        8 => match load(text, at + 8).1 {
            8 => at + 16 + load(text, at + 16).1,
            more => at + 8 + more,
        },
        leading => at + leading,
    }
}

/// The correctly rounded quotient of integers too long for floats: 62 or 63 exact bits, the last of which also
/// says whether anything remains, are enough to round to 53.
#[inline(always)]
fn quotient(dividend: u64, divisor: u64) -> f64 {
    let (up, down) = ((dividend | 1).leading_zeros(), divisor.leading_zeros());
    let (dividend, divisor) = (u128::from(dividend << up) << 62, u128::from(divisor << down));
    let bits = dividend / divisor;
    let sticky = bits as i64 | i64::from(bits * divisor != dividend);
    sticky as f64 * f64::from_bits(u64::from(1023 + down - up - 62) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leading_number_is_what_a_json_parser_finds() {
        let (mut random, mut taken) = (fastrand::Rng::with_seed(2), 0);
        for _ in 0..200_000 {
            let mut letter =
                || char::from(*random.choice(b"001123456789012345678990123456789..-+eE").unwrap());
            let field: String = (0..letter() as usize % 10 * 3 + 1).map(|_| letter()).collect();
            let Some((number, end)) = leading_number(format!("{field},{}", "7".repeat(64)).as_bytes()) else {
                continue;
            };
            let parsed: serde_json::Number = serde_json::from_str(&field[..end]).unwrap();
            assert_eq!(
                number,
                parsed.as_i64().map_or(Number::Float(parsed.as_f64().unwrap()), Number::Integer)
            );
            assert!(!field[end..].starts_with(|next: char| next.is_ascii_alphanumeric()), "{field}");
            taken += 1;
        }
        assert!(taken > 10_000);
    }
}
