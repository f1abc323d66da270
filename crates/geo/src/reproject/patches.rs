//! Polynomials that stand in for a costly transform, one for each square of a fixed grid.
//!
//! A polynomial is used only where it is found to match the transform to a micrometre. The grid is fixed, so a
//! point's result does not depend on the other rows, and shapes that share a vertex still do afterwards.

use std::array::from_fn;
use std::f64::consts::PI;
use std::sync::OnceLock;

use crate::rectangle::Point;

/// In the source's units.
const SIDE: f64 = (1 << 18) as f64;
/// On each axis, centred on the origin.
const SQUARES: usize = 512;
/// Products of Chebyshev polynomials whose degrees add up to less than this.
const ORDER: usize = 8;
const CHECKS: [f64; 5] = [-1.0, -0.7, 0.0, 0.4, 1.0];

type Lazy<T> = Box<[OnceLock<T>]>;

#[derive(Debug)]
pub struct Patches {
    rows: Lazy<Lazy<Option<Box<Patch>>>>,
    is_to_lon_lat: bool,
}

#[derive(Debug)]
struct Patch([[Point; ORDER]; ORDER]);

fn lazy<T>() -> Lazy<T> {
    (0..SQUARES).map(|_| OnceLock::new()).collect()
}

impl Patches {
    pub fn new(is_to_lon_lat: bool) -> Self {
        Self { rows: lazy(), is_to_lon_lat }
    }

    /// `None` where `exact` itself must answer.
    #[inline]
    pub fn get(&self, point: Point, exact: impl Fn(Point) -> Option<Point>) -> Option<Point> {
        let origin = (SQUARES / 2) as f64;
        let places = point.map(|number| number / SIDE + origin);
        if !places.iter().all(|place| (0.0..SQUARES as f64).contains(place)) {
            return None;
        }
        let square = places.map(|place| place as u32);
        let centre = square.map(|index| (f64::from(index) + 0.5 - origin) * SIDE);
        let fit = || self.fit(&|unit| exact(from_fn(|axis| centre[axis] + unit[axis] * SIDE / 2.0)));
        let patch = self.rows[square[1] as usize].get_or_init(lazy)[square[0] as usize].get_or_init(fit);
        Some(patch.as_ref()?.at(from_fn(|axis| (point[axis] - centre[axis]) * (2.0 / SIDE))))
    }

    /// `exact` takes places between -1 and 1.
    #[cold]
    fn fit(&self, exact: &dyn Fn(Point) -> Option<Point>) -> Option<Box<Patch>> {
        let nodes: [f64; ORDER] = from_fn(|node| (PI * (node as f64 + 0.5) / ORDER as f64).cos());
        let weight = |degree: usize| if degree == 0 { 1.0 } else { 2.0 } / ORDER as f64;
        // Differences from the middle are small, so their sums lose no digits.
        let (middle, mut patch) = (exact([0.0, 0.0])?, Patch([[[0.0; 2]; ORDER]; ORDER]));
        for (u, v) in nodes.into_iter().flat_map(|u| nodes.map(|v| (u, v))) {
            let (value, across, up) = (exact([u, v])?, chebyshev(u), chebyshev(v));
            for (i, j) in (0..ORDER).flat_map(|i| (0..ORDER - i).map(move |j| (i, j))) {
                let factor = across[i] * up[j] * weight(i) * weight(j);
                patch.0[i][j] = add_scaled(patch.0[i][j], add_scaled(value, middle, -1.0), factor);
            }
        }
        patch.0[0][0] = add_scaled(patch.0[0][0], middle, 1.0);
        // Rounding must not carry a point over 180°.
        let (tolerance, reach) = if self.is_to_lon_lat { (1e-11, 179.999) } else { (1e-6, f64::INFINITY) };
        let matches = |place: Point| {
            let gap = |value: Point| add_scaled(value, patch.at(place), -1.0).map(f64::abs);
            exact(place)
                .is_some_and(|value| value[0].abs() < reach && gap(value).iter().all(|gap| *gap < tolerance))
        };
        CHECKS.into_iter().flat_map(|u| CHECKS.map(|v| [u, v])).all(matches).then(|| Box::new(patch))
    }
}

impl Patch {
    #[inline]
    fn at(&self, [u, v]: Point) -> Point {
        let (across, up, mut sum) = (chebyshev(u), chebyshev(v), [0.0; 2]);
        for i in (0..ORDER).rev() {
            let terms =
                (0..ORDER - i).rev().fold([0.0; 2], |terms, j| add_scaled(terms, self.0[i][j], up[j]));
            sum = add_scaled(sum, terms, across[i]);
        }
        sum
    }
}

#[inline(always)]
fn add_scaled(base: Point, more: Point, factor: f64) -> Point {
    [base[0] + more[0] * factor, base[1] + more[1] * factor]
}

#[inline(always)]
fn chebyshev(x: f64) -> [f64; ORDER] {
    let mut values = [1.0; ORDER];
    values[1] = x;
    for degree in 2..ORDER {
        values[degree] = 2.0 * values[degree / 2] * values[degree - degree / 2] - values[degree % 2];
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_smooth_transform_is_matched_and_a_torn_one_is_left_alone() {
        let smooth = |[x, y]: Point| Some([100.0 * (x / 6e6).sin() * (y / 6e6).cos(), (x + y) / 1e5]);
        let patches = Patches::new(true);
        for step in 0..10_000 {
            let point = [f64::from(step) * 137.1 - 5e5, f64::from(step % 997) * 4001.3];
            let gap = add_scaled(patches.get(point, smooth).unwrap(), smooth(point).unwrap(), -1.0);
            assert!(gap.iter().all(|gap| gap.abs() < 1e-11), "{point:?}");
        }
        let torn = |[x, y]: Point| Some([x + if x + y < 10.0 { 1e-3 } else { 0.0 }, y]);
        assert_eq!(Patches::new(false).get([1e5, 1e5], torn), None);
        assert_eq!(patches.get([f64::NAN, 0.0], smooth), None);
    }
}
