//! The tile grid. The *world* is Web Mercator on a unit square, with y growing south.

use std::f64::consts::PI;
use std::fmt;

use marquet_geo::Bbox;

pub type Point = [f64; 2];

/// Units across a tile. A map shows eight to a pixel.
pub const EXTENT: i32 = 4096;
/// Units by which a tile reaches into its neighbours, so that strokes and symbols are not cut off.
pub const BUFFER: i32 = 64;
pub const MOST_ZOOM: u8 = 24;
/// Where the square ends.
pub const MOST_LATITUDE: f64 = 85.051_128_779_806_6;

#[inline]
pub fn to_world([lon, lat]: Point) -> Point {
    let sine = lat.to_radians().sin();
    [lon / 360.0 + 0.5, 0.5 - ((1.0 + sine) / (1.0 - sine)).ln() / (4.0 * PI)]
        .map(|value| value.clamp(0.0, 1.0))
}

pub fn to_lon_lat([x, y]: Point) -> Point {
    [(x - 0.5) * 360.0, ((0.5 - y) * 2.0 * PI).sinh().atan().to_degrees()]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tile {
    pub zoom: u8,
    pub x: u32,
    pub y: u32,
}

/// The id of a zoom's first tile.
pub fn first_id(zoom: u8) -> u64 {
    ((1 << (2 * zoom)) - 1) / 3
}

impl Tile {
    pub const WORLD: Self = Self { zoom: 0, x: 0, y: 0 };

    /// Its place along the zoom's Hilbert curve. Those of its children are four times that, and the next three.
    pub fn place(self) -> u64 {
        if self.zoom == 0 { 0 } else { fast_hilbert::xy2h(self.x, self.y, self.zoom) }
    }

    pub fn at(zoom: u8, place: u64) -> Self {
        let (x, y) = if zoom == 0 { (0, 0) } else { fast_hilbert::h2xy(place, zoom) };
        Self { zoom, x, y }
    }

    /// North-west, north-east, south-west and south-east.
    pub fn children(self) -> [Self; 4] {
        [0, 1, 2, 3].map(|at| Self { zoom: self.zoom + 1, x: 2 * self.x + at % 2, y: 2 * self.y + at / 2 })
    }

    /// Units across the world.
    pub fn scale(self) -> f64 {
        f64::from(EXTENT) * f64::from(1u32 << self.zoom)
    }

    /// Its square in the world, with a margin in units.
    pub fn square(self, margin: i32) -> Bbox {
        let side =
            |tile: u32, units: i32| (f64::from(tile) * f64::from(EXTENT) + f64::from(units)) / self.scale();
        let (before, after) = (-margin, EXTENT + margin);
        Bbox::new(side(self.x, before), side(self.y, before), side(self.x, after), side(self.y, after))
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.zoom, self.x, self.y)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_those_of_the_spec() {
        for (zoom, x, y, id) in
            [(0, 0, 0, 0), (1, 0, 1, 2), (1, 1, 0, 4), (3, 5, 2, 76), (12, 3423, 1763, 19_078_479)]
        {
            let tile = Tile { zoom, x, y };
            assert_eq!(first_id(zoom) + tile.place(), id);
            assert_eq!(Tile::at(zoom, tile.place()), tile);
            assert!(tile.children().iter().all(|child| child.place() / 4 == tile.place()));
        }
    }
}
