//! Walks WKB without allocating.

use std::fmt;

use crate::Kind;

/// Collections may nest this deep.
pub(crate) const MAX_DEPTH: usize = 32;
const EXTENDED_Z: u32 = 0x8000_0000;
const EXTENDED_M: u32 = 0x4000_0000;
pub(crate) const EXTENDED_SRID: u32 = 0x2000_0000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WkbError {
    CutShort,
    TrailingBytes,
    ByteOrder(u8),
    Type(u32),
    Member,
    Srid,
    Extended,
    TooDeep,
}

impl fmt::Display for WkbError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("invalid WKB: ")?;
        match self {
            Self::CutShort => write!(f, "it is cut short"),
            Self::TrailingBytes => write!(f, "bytes follow the end of the geometry"),
            Self::ByteOrder(byte) => write!(f, "{byte} is not a byte order"),
            Self::Type(code) if code % 1000 > 7 && code % 1000 <= 17 && *code < 4000 => {
                write!(
                    f,
                    "type {code} is a curve or surface, which GeoParquet cannot hold (ogr2ogr -nlt CONVERT_TO_LINEAR straightens curves)"
                )
            }
            Self::Type(code) => write!(f, "{code} is not a geometry type"),
            Self::Member => write!(f, "a multi-geometry holds a member of another type"),
            Self::Srid => write!(f, "it has an SRID prefix (EWKB), which GeoParquet forbids"),
            Self::Extended => write!(f, "it marks Z or M in the PostGIS way, not the ISO way"),
            Self::TooDeep => write!(f, "collections nest more than {MAX_DEPTH} deep"),
        }
    }
}

/// The length of a two-dimensional WKB point.
pub const POINT_LEN: usize = 21;

#[inline]
pub fn point_wkb(x: f64, y: f64) -> [u8; POINT_LEN] {
    let mut wkb = [1; POINT_LEN];
    wkb[1..5].copy_from_slice(&u32::from(Kind::POINT.code()).to_le_bytes());
    wkb[5..13].copy_from_slice(&x.to_le_bytes());
    wkb[13..].copy_from_slice(&y.to_le_bytes());
    wkb
}

/// What a run of coordinates is. A polygon's holes follow its shell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Point,
    Line,
    Shell,
    Hole,
}

/// A run of coordinates inside a WKB value. `bytes` is a whole number of `stride`s.
#[derive(Debug, Clone, Copy)]
pub struct Path<'a> {
    bytes: &'a [u8],
    stride: usize,
    big_endian: bool,
}

impl<'a> Path<'a> {
    /// Positive for a ring that runs counterclockwise. It is measured from the first point, which keeps small rings exact.
    pub fn signed_area(self) -> f64 {
        let [x, y] = self.points().next().unwrap_or_default();
        self.points()
            .zip(self.points().skip(1))
            .map(|(a, b)| (a[0] - x) * (b[1] - y) - (b[0] - x) * (a[1] - y))
            .sum::<f64>()
            / 2.0
    }

    /// Replaces each x and y in `copy`, a copy of the `wkb` that this path is part of.
    #[inline]
    pub(crate) fn rewrite(self, wkb: &[u8], copy: &mut [u8], mut change: impl FnMut([f64; 2]) -> [f64; 2]) {
        for (point, bytes) in self.points().zip(self.place(wkb, copy).chunks_exact_mut(self.stride)) {
            let numbers = change(point)
                .map(|number| if self.big_endian { number.to_be_bytes() } else { number.to_le_bytes() });
            bytes[..16].copy_from_slice(numbers.as_flattened());
        }
    }

    /// Turns this ring round in `copy` if it runs the wrong way there.
    pub(crate) fn orient(self, wkb: &[u8], copy: &mut [u8], counterclockwise: bool) {
        let bytes = self.place(wkb, copy);
        let area = Path { bytes, ..self }.signed_area();
        if area != 0.0 && (area > 0.0) != counterclockwise {
            bytes.reverse();
            bytes.chunks_exact_mut(self.stride).for_each(<[u8]>::reverse);
        }
    }

    fn place<'c>(self, wkb: &[u8], copy: &'c mut [u8]) -> &'c mut [u8] {
        &mut copy[self.bytes.as_ptr().addr() - wkb.as_ptr().addr()..][..self.bytes.len()]
    }

    /// The x and y of each coordinate.
    #[inline]
    pub fn points(self) -> impl Iterator<Item = [f64; 2]> + Clone + 'a {
        let mut rest = self.bytes;
        std::iter::from_fn(move || {
            let ([x, y], _) = rest.first_chunk::<16>()?.as_chunks::<8>() else { unreachable!() };
            rest = &rest[self.stride..];
            Some(
                [*x, *y].map(|n| if self.big_endian { f64::from_be_bytes(n) } else { f64::from_le_bytes(n) }),
            )
        })
    }
}

/// What [`walk`] learns beside the coordinates.
#[derive(Debug, Clone, Copy)]
pub struct Walked {
    pub kind: Kind,
    /// Z or M is marked in the PostGIS way, which [`to_iso`] mends.
    pub extended: bool,
}

/// Checks the structure of `wkb`, and calls `visit` with each point, line and ring.
#[inline]
pub fn walk<'a>(wkb: &'a [u8], visit: impl FnMut(Part, Path<'a>)) -> Result<Walked, WkbError> {
    let mut extended = false;
    let kind = Walker { rest: wkb, visit, on_extended: |_, _| extended = true }.whole()?;
    Ok(Walked { kind, extended })
}

/// Appends `wkb` to `out` with ISO type codes. Coordinates keep their bytes.
pub fn to_iso(wkb: &[u8], out: &mut Vec<u8>) -> Result<(), WkbError> {
    out.extend_from_slice(wkb);
    let on_extended = |bytes_after: usize, code: [u8; 4]| {
        let end = out.len() - bytes_after;
        out[end - 4..end].copy_from_slice(&code);
    };
    Walker { rest: wkb, visit: |_, _| {}, on_extended }.whole().map(drop)
}

struct Walker<'a, V, E> {
    rest: &'a [u8],
    visit: V,
    /// Gets the number of bytes that follow an extended type code, and the ISO code to replace it.
    on_extended: E,
}

impl<'a, V: FnMut(Part, Path<'a>), E: FnMut(usize, [u8; 4])> Walker<'a, V, E> {
    #[inline]
    fn whole(mut self) -> Result<Kind, WkbError> {
        let kind = self.geometry(0)?;
        if self.rest.is_empty() { Ok(kind) } else { Err(WkbError::TrailingBytes) }
    }

    #[inline(always)]
    fn geometry(&mut self, depth: usize) -> Result<Kind, WkbError> {
        let big_endian = match self.take(1)?[0] {
            0 => true,
            1 => false,
            other => return Err(WkbError::ByteOrder(other)),
        };
        let code = self.number(big_endian)?;
        let kind = Kind::from_code(code).map_or_else(|| self.extended_kind(code, big_endian), Ok)?;
        let stride = kind.dimensions() * 8;
        let count = if kind.shape() == 1 { 1 } else { self.number(big_endian)? };
        match kind.shape() {
            1 => self.path(Part::Point, count, stride, big_endian)?,
            2 => self.path(Part::Line, count, stride, big_endian)?,
            3 => {
                for ring in 0..count {
                    let points = self.number(big_endian)?;
                    self.path(if ring == 0 { Part::Shell } else { Part::Hole }, points, stride, big_endian)?;
                }
            }
            _ => self.members(kind, count, depth)?,
        }
        Ok(kind)
    }

    #[inline(never)]
    fn members(&mut self, parent: Kind, count: u32, depth: usize) -> Result<(), WkbError> {
        if depth == MAX_DEPTH {
            return Err(WkbError::TooDeep);
        }
        for _ in 0..count {
            let member = self.geometry(depth + 1)?;
            // Text gives a member no type of its own, so its M would be taken for a Z, or its Z for an M.
            let swaps_axis = member.dimensions() > 2 && member.has_m() != parent.has_m();
            if parent.shape() != 7 && (member.shape() + 3 != parent.shape() || swaps_axis) {
                return Err(WkbError::Member);
            }
        }
        Ok(())
    }

    #[cold]
    fn extended_kind(&mut self, code: u32, big_endian: bool) -> Result<Kind, WkbError> {
        let shape = code & !(EXTENDED_Z | EXTENDED_M | EXTENDED_SRID);
        let iso = shape + 1000 * u32::from(code & EXTENDED_Z != 0) + 2000 * u32::from(code & EXTENDED_M != 0);
        let kind = Kind::from_code(iso).filter(|_| shape <= 7).ok_or(WkbError::Type(code))?;
        if code & EXTENDED_SRID != 0 {
            return Err(WkbError::Srid);
        }
        (self.on_extended)(self.rest.len(), if big_endian { iso.to_be_bytes() } else { iso.to_le_bytes() });
        Ok(kind)
    }

    #[inline(always)]
    fn path(&mut self, part: Part, count: u32, stride: usize, big_endian: bool) -> Result<(), WkbError> {
        let bytes = self.take((count as usize).saturating_mul(stride))?;
        (self.visit)(part, Path { bytes, stride, big_endian });
        Ok(())
    }

    #[inline(always)]
    fn number(&mut self, big_endian: bool) -> Result<u32, WkbError> {
        let bytes = self.take(4)?.try_into().expect("four bytes were taken");
        Ok(if big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) })
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Result<&'a [u8], WkbError> {
        self.rest.split_off(..length).ok_or(WkbError::CutShort)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wkt_to_wkb;

    fn wkb(wkt: &str) -> Vec<u8> {
        let mut out = Vec::new();
        wkt_to_wkb(wkt, &mut out).unwrap();
        out
    }

    #[test]
    fn every_truncation_is_an_error() {
        let whole = wkb("GEOMETRYCOLLECTION(POINT(1 2),MULTIPOLYGON(((0 0,1 0,1 1,0 0))))");
        assert!(walk(&whole, |_, _| {}).is_ok());
        for length in 0..whole.len() {
            assert_eq!(walk(&whole[..length], |_, _| {}).unwrap_err(), WkbError::CutShort);
        }
    }

    #[test]
    fn extended_z_flags_become_iso_codes() {
        let iso = wkb("MULTIPOINT Z((1 2 3))");
        let mut extended = iso.clone();
        extended[1..5].copy_from_slice(&(EXTENDED_Z | 4).to_le_bytes());
        extended[10..14].copy_from_slice(&(EXTENDED_Z | 1).to_le_bytes());
        assert!(walk(&extended, |_, _| {}).unwrap().extended);
        let mut mended = Vec::new();
        to_iso(&extended, &mut mended).unwrap();
        assert_eq!(mended, iso);
    }

    #[test]
    fn a_member_may_not_turn_its_m_into_a_z() {
        let mut measured = wkb("MULTIPOINT M((1 2 3))");
        for parent in [4u32, 1004] {
            measured[1..5].copy_from_slice(&parent.to_le_bytes());
            assert_eq!(walk(&measured, |_, _| {}).unwrap_err(), WkbError::Member);
        }
    }

    #[test]
    fn endless_nesting_is_refused() {
        let nested = [1, 7, 0, 0, 0, 1, 0, 0, 0].repeat(100_000);
        assert_eq!(walk(&nested, |_, _| {}).unwrap_err(), WkbError::TooDeep);
    }
}
