//! Geometry in a text column: WKT, or WKB in hex, either with or without PostGIS's SRID.

use crate::walk::EXTENDED_SRID;
use crate::{walk, wkt_to_wkb};

/// With the curves, so that those get a message of their own.
const KEYWORDS: [&str; 9] = [
    "POINT",
    "LINESTRING",
    "POLYGON",
    "GEOMETRYCOLLECTION",
    "CIRCULARSTRING",
    "COMPOUNDCURVE",
    "CURVEPOLYGON",
    "CURVE",
    "SURFACE",
];

/// Its digits, if it starts as WKB does: with a byte order, and at least a type and a count.
fn hex_digits(text: &str) -> Option<&[u8]> {
    let digits = text.strip_prefix("\\x").unwrap_or(text).as_bytes();
    let is_hex = matches!(digits, [b'0', b'0' | b'1', ..])
        && digits.len() >= 18
        && digits.iter().all(u8::is_ascii_hexdigit);
    is_hex.then_some(digits)
}

/// Judges by the start of a value, which may be cut short.
pub fn looks_like_geometry(text: &str) -> bool {
    if hex_digits(text).is_some() {
        return text_to_wkb(text, &mut Vec::new())
            .err()
            .is_none_or(|cause| text.len() >= 1000 && cause.contains("cut short"));
    }
    let upper: String = text.chars().take(60).map(|letter| letter.to_ascii_uppercase()).collect();
    let shape = upper
        .split_once(';')
        .filter(|(srid, _)| srid.starts_with("SRID="))
        .map_or(&*upper, |(_, shape)| shape);
    let after = KEYWORDS.iter().find_map(|keyword| shape.trim_start_matches("MULTI").strip_prefix(keyword));
    let body = after.map(|after| after.trim_start_matches([' ', 'Z', 'M']));
    body.is_some_and(|body| {
        body == "EMPTY" || body.starts_with('(') && body.contains(|letter: char| letter.is_ascii_digit())
    })
}

/// Appends WKB to `out`, and returns the SRID if there is one.
pub fn text_to_wkb(text: &str, out: &mut Vec<u8>) -> Result<Option<u32>, String> {
    let Some(digits) = hex_digits(text).filter(|digits| digits.len() % 2 == 0) else {
        return wkt_to_wkb(text, out);
    };
    let (start, value) = (out.len(), |digit: u8| (digit & 15) + 9 * (digit >> 6));
    out.extend(digits.as_chunks::<2>().0.iter().map(|[high, low]| value(*high) << 4 | value(*low)));
    let is_big_endian = out[start] == 0;
    let ordered = |number: u32| if is_big_endian { number.swap_bytes() } else { number };
    let number =
        |at: usize| out[start + at..].first_chunk().map_or(0, |bytes| ordered(u32::from_le_bytes(*bytes)));
    let (code, srid) = (number(1), Some(number(5)).filter(|_| number(1) & EXTENDED_SRID != 0));
    if srid.is_some() {
        out.splice(start + 1..start + 9, ordered(code & !EXTENDED_SRID).to_le_bytes());
    }
    walk(&out[start..], |_, _| {}).map(|_| srid).map_err(|error| error.to_string())
}
