//! Between WKB and what text files hold: coordinates and WKT.

use wkb::Endianness;
use wkb::writer::{WriteOptions, write_geometry};

use crate::Kind;

/// The length of a two-dimensional WKB point.
pub const POINT_LEN: usize = 21;
/// The WKT parser recurses, so nesting is bounded before it runs.
const MAX_PARENTHESES: i32 = 32;

#[inline]
pub fn point_wkb(x: f64, y: f64) -> [u8; POINT_LEN] {
    let mut wkb = [1; POINT_LEN];
    wkb[1..5].copy_from_slice(&u32::from(Kind::POINT.code()).to_le_bytes());
    wkb[5..13].copy_from_slice(&x.to_le_bytes());
    wkb[13..].copy_from_slice(&y.to_le_bytes());
    wkb
}

/// Appends the ISO WKB of `wkt` to `out`.
pub fn wkt_to_wkb(wkt: &str, out: &mut Vec<u8>) -> Result<(), String> {
    check_parentheses(wkt)?;
    let geometry: wkt::Wkt<f64> = wkt.parse().map_err(|error: &str| error.to_lowercase())?;
    write_geometry(out, &geometry, &WriteOptions { endianness: Endianness::LittleEndian })
        .map_err(|error| error.to_string())
}

/// Refuses deep nesting, and text after the geometry, which the parser would drop.
fn check_parentheses(wkt: &str) -> Result<(), String> {
    let (wkt, mut depth) = (wkt.trim(), 0);
    for (index, byte) in wkt.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'(' | b')')) {
        depth += if byte == b'(' { 1 } else { -1 };
        if depth > MAX_PARENTHESES {
            return Err(format!("it nests more than {MAX_PARENTHESES} deep"));
        }
        if depth <= 0 && index + 1 < wkt.len() {
            return Err("text follows the end of the geometry".into());
        }
    }
    Ok(())
}

/// Appends the WKT of `wkb`, which must have passed [`crate::walk`], to `out`.
pub fn wkb_to_wkt(wkb: &[u8], out: &mut String) -> Result<(), String> {
    let geometry = wkb::reader::read_wkb(wkb).map_err(|error| error.to_string())?;
    wkt::to_wkt::write_geometry(out, &geometry).map_err(|error| error.to_string())
}
