//! Writes WKB from coordinates whose Z and M lie apart from x and y, as both Shapefile and FlatGeobuf keep them.

use std::ops::Range;

use marquet_flow::{Error, Result};

pub const POINT: u32 = 1;
pub const LINE: u32 = 2;
pub const POLYGON: u32 = 3;
/// Added to one of the above.
pub const MULTI: u32 = 3;
pub const COLLECTION: u32 = 7;

/// Little-endian doubles.
#[derive(Clone, Copy)]
pub struct Coordinates<'a> {
    xy: &'a [u8],
    z: Option<&'a [u8]>,
    m: Option<&'a [u8]>,
}

pub fn damaged() -> Error {
    Error::data("the geometry is damaged")
}

impl<'a> Coordinates<'a> {
    pub fn new(xy: &'a [u8], z: Option<&'a [u8]>, m: Option<&'a [u8]>) -> Result<Self> {
        let is_whole =
            xy.len().is_multiple_of(16) && z.iter().chain(&m).all(|more| 2 * more.len() == xy.len());
        is_whole.then_some(Self { xy, z, m }).ok_or_else(damaged)
    }

    pub fn count(&self) -> usize {
        self.xy.len() / 16
    }

    pub fn points(&self, range: Range<usize>) -> impl Iterator<Item = [f64; 2]> + Clone + 'a {
        let numbers = self.xy[16 * range.start..16 * range.end].as_chunks::<8>().0;
        numbers.as_chunks::<2>().0.iter().map(|point| point.map(f64::from_le_bytes))
    }

    /// Starts a geometry. All but a point have a count.
    #[inline]
    pub fn put_start(&self, shape: u32, count: usize, out: &mut Vec<u8>) {
        out.push(1);
        out.extend(
            (shape + 1000 * u32::from(self.z.is_some()) + 2000 * u32::from(self.m.is_some())).to_le_bytes(),
        );
        if shape != POINT {
            out.extend((count as u32).to_le_bytes());
        }
    }

    #[inline]
    pub fn put_points(&self, range: Range<usize>, out: &mut Vec<u8>) {
        if self.z.is_none() && self.m.is_none() {
            return out.extend_from_slice(&self.xy[16 * range.start..16 * range.end]);
        }
        for index in range {
            out.extend_from_slice(&self.xy[16 * index..][..16]);
            self.z.iter().chain(&self.m).for_each(|more| out.extend_from_slice(&more[8 * index..][..8]));
        }
    }

    /// An index past the end gives an empty point.
    pub fn put_point(&self, index: usize, out: &mut Vec<u8>) {
        self.put_start(POINT, 1, out);
        match index < self.count() {
            true => self.put_points(index..index + 1, out),
            false => {
                (0..2 + self.z.iter().chain(&self.m).count()).for_each(|_| out.extend(f64::NAN.to_le_bytes()))
            }
        }
    }

    pub fn put_multipoint(&self, out: &mut Vec<u8>) {
        self.put_start(MULTI + POINT, self.count(), out);
        (0..self.count()).for_each(|index| self.put_point(index, out));
    }

    pub fn put_line(&self, range: Range<usize>, out: &mut Vec<u8>) {
        self.put_start(LINE, range.len(), out);
        self.put_points(range, out);
    }

    pub fn put_lines(&self, lines: &[Range<usize>], out: &mut Vec<u8>) {
        self.put_start(MULTI + LINE, lines.len(), out);
        lines.iter().for_each(|line| self.put_line(line.clone(), out));
    }

    #[inline]
    pub fn put_polygon(&self, rings: &[Range<usize>], out: &mut Vec<u8>) {
        self.put_start(POLYGON, rings.len(), out);
        for ring in rings {
            out.extend((ring.len() as u32).to_le_bytes());
            self.put_points(ring.clone(), out);
        }
    }

    /// The ranges between these bounds, which must rise and lie within the coordinates.
    pub fn ranges(
        &self,
        bounds: impl Iterator<Item = usize> + Clone,
        out: &mut Vec<Range<usize>>,
    ) -> Result<()> {
        out.clear();
        out.extend(bounds.clone().zip(bounds.skip(1)).map(|(start, end)| start..end));
        out.iter()
            .all(|range| range.start <= range.end && range.end <= self.count())
            .then_some(())
            .ok_or_else(damaged)
    }
}
