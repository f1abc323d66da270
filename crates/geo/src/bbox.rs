use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A closed rectangle. In lon/lat, `xmin > xmax` means that it crosses 180°; the tests below do not
/// know that, so such a box goes through [`Bbox::lon_lat_pieces`] first.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "[f64; 4]", into = "[f64; 4]")]
pub struct Bbox {
    pub xmin: f64,
    pub ymin: f64,
    pub xmax: f64,
    pub ymax: f64,
}

impl Bbox {
    /// Holds no point, and leaves a union unchanged.
    pub const EMPTY: Self = Self::new(f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY);

    pub const fn new(xmin: f64, ymin: f64, xmax: f64, ymax: f64) -> Self {
        Self { xmin, ymin, xmax, ymax }
    }

    pub fn is_empty(&self) -> bool {
        self.ymin > self.ymax || self.xmin == f64::INFINITY
    }

    pub fn is_finite(&self) -> bool {
        <[f64; 4]>::from(*self).iter().all(|bound| bound.is_finite())
    }

    /// Grows to hold `other`. NaN is skipped axis by axis.
    #[inline]
    pub fn add(&mut self, other: &Self) {
        // Comparisons, unlike `f64::min`, compile to one instruction each.
        self.xmin = if other.xmin < self.xmin { other.xmin } else { self.xmin };
        self.ymin = if other.ymin < self.ymin { other.ymin } else { self.ymin };
        self.xmax = if other.xmax > self.xmax { other.xmax } else { self.xmax };
        self.ymax = if other.ymax > self.ymax { other.ymax } else { self.ymax };
    }

    pub fn union(mut self, other: &Self) -> Self {
        self.add(other);
        self
    }

    #[inline]
    pub fn of_point([x, y]: [f64; 2]) -> Self {
        Self::new(x, y, x, y)
    }

    /// Touching counts.
    #[inline]
    pub fn overlaps(&self, other: &Self) -> bool {
        (self.xmin <= other.xmax)
            & (self.xmax >= other.xmin)
            & (self.ymin <= other.ymax)
            & (self.ymax >= other.ymin)
    }

    #[inline]
    pub fn contains(&self, other: &Self) -> bool {
        (self.xmin <= other.xmin)
            & (self.xmax >= other.xmax)
            & (self.ymin <= other.ymin)
            & (self.ymax >= other.ymax)
    }

    /// A plain rectangle that holds this box, even if it crosses 180°.
    pub fn unwrapped(&self) -> Self {
        let wraps = self.xmin > self.xmax && !self.is_empty();
        if wraps { Self { xmin: self.xmax.min(-180.0), xmax: self.xmin.max(180.0), ..*self } } else { *self }
    }

    #[inline]
    /// In lon/lat, a box that holds what this one does once that is brought between -180° and 180°.
    pub fn wrapped_outward(self) -> Self {
        if self.xmin < -180.0 || self.xmax > 180.0 {
            Self { xmin: -180.0, xmax: 180.0, ..self }
        } else {
            self
        }
    }

    pub fn shifted(&self, east: f64) -> Self {
        Self { xmin: self.xmin + east, xmax: self.xmax + east, ..*self }
    }

    /// Whether the two differ by no more than storing them as 32-bit floats would explain.
    pub fn is_near(&self, other: &Self) -> bool {
        <[f64; 4]>::from(*self)
            .iter()
            .zip(<[f64; 4]>::from(*other))
            .all(|(a, b)| (a - b).abs() <= 1e-6 * a.abs().max(1e-30))
    }

    /// Unlike its corners, these are usually near the data that it holds.
    pub fn side_middles(&self) -> [[f64; 2]; 4] {
        let (x, y) = (self.xmin.midpoint(self.xmax), self.ymin.midpoint(self.ymax));
        [[self.xmin, y], [x, self.ymin], [self.xmax, y], [x, self.ymax]]
    }

    pub fn with_axes_swapped(&self) -> Self {
        Self::new(self.ymin, self.xmin, self.ymax, self.xmax)
    }

    /// Whether these could be degrees. Longitudes may run to 360.
    pub fn is_plausible_lon_lat(&self) -> bool {
        self.is_empty() || Self::new(-360.0, -90.000001, 360.0, 90.000001).contains(self)
    }

    /// Plain rectangles that cover this lon/lat box modulo 360°, for longitudes from -360 to 360.
    pub fn lon_lat_pieces(&self) -> Vec<Self> {
        // Each bound is shifted at most once, so the unshifted ones stay exact.
        let wrap = if self.xmin > self.xmax { 360.0 } else { 0.0 };
        [0.0, -360.0, 360.0, -720.0]
            .iter()
            .map(|turn| Self::new(self.xmin + turn, self.ymin, self.xmax + (turn + wrap), self.ymax))
            .filter(|piece| piece.xmin <= 360.0 && piece.xmax >= -360.0)
            .collect()
    }

    /// The smallest box of 32-bit floats that holds this one.
    #[inline]
    pub fn rounded_outward(&self) -> [f32; 4] {
        // Without a branch, since half of all values round each way.
        let down = |bound: f64| {
            let (bits, is_above) =
                ((bound as f32).to_bits() as i32, i32::from(f64::from(bound as f32) > bound));
            f32::from_bits(bits.wrapping_sub(is_above * (bits >> 31 | 1)) as u32)
        };
        [down(self.xmin), down(self.ymin), -down(-self.xmax), -down(-self.ymax)]
    }
}

impl From<[f64; 4]> for Bbox {
    fn from([xmin, ymin, xmax, ymax]: [f64; 4]) -> Self {
        Self { xmin, ymin, xmax, ymax }
    }
}

impl From<Bbox> for [f64; 4] {
    fn from(bbox: Bbox) -> Self {
        [bbox.xmin, bbox.ymin, bbox.xmax, bbox.ymax]
    }
}

impl FromStr for Bbox {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Option<Vec<f64>> = text.split(',').map(|number| number.trim().parse().ok()).collect();
        let bounds = numbers.and_then(|numbers| <[f64; 4]>::try_from(numbers).ok());
        bounds.map(Self::from).ok_or_else(|| "a box is four numbers: west,south,east,north".into())
    }
}

impl fmt::Display for Bbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{},{},{},{}", self.xmin, self.ymin, self.xmax, self.ymax)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrapped_box_holds_both_sides_in_either_longitude_convention() {
        let pieces = Bbox::new(170.0, -10.0, -170.0, 10.0).lon_lat_pieces();
        let holds = |x| pieces.iter().any(|piece| piece.overlaps(&Bbox::of_point([x, 0.0])));
        assert!([170.0, 180.0, -180.0, -170.0, 185.0].into_iter().all(holds));
        assert!(![0.0, 169.9, -169.9, 191.0].into_iter().any(holds));
    }

    #[test]
    fn rounding_never_shrinks_a_box() {
        for value in [0.1, -0.1, 0.0, 1e-50, -1e-50, 1e300, -1e300, 37.5] {
            let exact = Bbox::of_point([value, -value]);
            assert!(Bbox::from(exact.rounded_outward().map(f64::from)).contains(&exact), "{value}");
        }
    }
}
