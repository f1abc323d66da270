//! Geometry as runs of points.

use bytemuck::{Pod, Zeroable};
use marquet_geo::Bbox;

use crate::tile::Point;

/// The numbers are MVT's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Point = 1,
    Line = 2,
    Polygon = 3,
}

/// A run of points: all of a multipoint, a line, or a ring without its closing point. A shell has a positive area,
/// and its holes follow it.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Part(u32);

impl Part {
    pub fn new(length: usize, is_hole: bool) -> Self {
        Self((length as u32) << 1 | u32::from(is_hole))
    }

    pub fn length(self) -> usize {
        self.0 as usize >> 1
    }

    pub fn is_hole(self) -> bool {
        self.0 & 1 == 1
    }
}

/// Each part's points, and whether it is a hole.
pub fn paths<'a, P>(parts: &'a [Part], mut points: &'a [P]) -> impl Iterator<Item = (&'a [P], bool)> {
    parts.iter().map(move |part| {
        (points.split_off(..part.length()).expect("parts add up to their points"), part.is_hole())
    })
}

/// Geometry that is being made.
#[derive(Debug, Default)]
pub struct Shape<P = Point> {
    pub parts: Vec<Part>,
    pub points: Vec<P>,
    /// How many of the points belong to finished parts.
    closed: usize,
}

impl<P: Copy> Shape<P> {
    pub fn clear(&mut self) {
        self.parts.clear();
        self.points.clear();
        self.closed = 0;
    }

    /// The points of the part that is not yet finished.
    pub fn open(&mut self) -> &mut [P] {
        &mut self.points[self.closed..]
    }

    /// Finishes a part, or drops it if it has too few points. Returns whether it was kept.
    pub fn close(&mut self, fewest: usize, is_hole: bool) -> bool {
        let length = self.points.len() - self.closed;
        if length >= fewest {
            self.parts.push(Part::new(length, is_hole));
            self.closed += length;
        }
        self.points.truncate(self.closed);
        length >= fewest
    }

    pub fn add(&mut self, path: &[P], is_hole: bool) {
        self.points.extend_from_slice(path);
        self.close(1, is_hole);
    }

    pub fn paths(&self) -> impl Iterator<Item = (&[P], bool)> {
        paths(&self.parts, &self.points)
    }
}

/// Each point of a ring with the one before it.
pub fn edges<P: Copy>(ring: &[P]) -> impl Iterator<Item = (P, P)> + '_ {
    let first = ring.last().zip(ring.first()).map(|(last, first)| (*last, *first));
    first.into_iter().chain(ring.windows(2).map(|ends| (ends[0], ends[1])))
}

/// Measured from the first point, which keeps small rings exact.
pub fn area(ring: &[Point]) -> f64 {
    let [x, y] = ring.first().copied().unwrap_or_default();
    ring.windows(2)
        .map(|ends| (ends[0][0] - x) * (ends[1][1] - y) - (ends[1][0] - x) * (ends[0][1] - y))
        .sum::<f64>()
        / 2.0
}

pub fn bounds(points: &[Point]) -> Bbox {
    let mut bbox = Bbox::EMPTY;
    points.iter().for_each(|point| bbox.add(&Bbox::of_point(*point)));
    bbox
}
