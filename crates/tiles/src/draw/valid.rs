//! Makes valid polygons of rings on the tile's grid.

use i_overlay::core::fill_rule::FillRule;
use i_overlay::core::overlay::{IntOverlayOptions, Overlay, ShapeType};
use i_overlay::core::overlay_rule::OverlayRule;

use super::Vertex;
use crate::shape::{Shape, edges};
use crate::tile::EXTENT;

/// Up to here, trying every pair of edges is quicker than a sweep.
const FEW_VERTICES: usize = 32;

/// Coordinates span less than 2^14, so this cannot overflow.
#[inline]
fn turn(a: Vertex, b: Vertex, c: Vertex) -> i32 {
    (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x)
}

/// Adds a ring without repeated points, straight runs and spikes. Returns false if nothing is left of it.
pub fn add_tidied(ring: &[Vertex], is_hole: bool, out: &mut Shape<Vertex>) -> bool {
    let (start, points) = (out.points.len(), &mut out.points);
    for vertex in ring {
        while matches!(points[start..], [.., a, b] if turn(a, b, *vertex) == 0) {
            points.pop();
        }
        points.extend((points[start..].last() != Some(vertex)).then_some(*vertex));
    }
    let mut first = start;
    while let [a, b, ..] = points[first..]
        && let [_, .., y, z] = points[first..]
    {
        match (turn(y, z, a), turn(z, a, b)) {
            (0, _) => drop(points.pop()),
            (_, 0) => first += 1,
            _ => break,
        }
    }
    points.drain(start..first);
    out.close(3, is_hole)
}

pub fn add_rectangle([west, north, east, south]: [i32; 4], is_hole: bool, out: &mut Shape<Vertex>) {
    let (west, east) = if is_hole { (east, west) } else { (west, east) };
    out.add(
        &[[west, north], [east, north], [east, south], [west, south]].map(|[x, y]| Vertex::new(x, y)),
        is_hole,
    );
}

/// Adds what a pen of this width draws along a ring that has no area left.
pub fn add_stroke(ring: &[Vertex], pen: i32, out: &mut Shape<Vertex>) {
    let least = ring.iter().fold(ring[0], |all, one| Vertex::new(all.x.min(one.x), all.y.min(one.y)));
    let most = ring.iter().fold(ring[0], |all, one| Vertex::new(all.x.max(one.x), all.y.max(one.y)));
    let is_seen = |a: Vertex, b: Vertex| {
        a.x.max(b.x).min(a.y.max(b.y)) >= 0 && a.x.min(b.x).max(a.y.min(b.y)) <= EXTENT
    };
    if (most.x - least.x).max(most.y - least.y) <= pen {
        return add_rectangle([least.x, least.y, least.x + pen, least.y + pen], false, out);
    }
    for (a, b) in edges(ring).filter(|(a, b)| a != b && is_seen(*a, *b)) {
        let (dx, dy) = if (b.x - a.x).abs() > (b.y - a.y).abs() { (0, pen) } else { (pen, 0) };
        let mut side = [a, b, Vertex::new(b.x + dx, b.y + dy), Vertex::new(a.x + dx, a.y + dy)];
        if turn(side[0], side[1], side[2]) < 0 {
            side.reverse();
        }
        out.add(&side, false);
    }
}

#[inline]
fn meet((a, b): (Vertex, Vertex), (c, d): (Vertex, Vertex)) -> bool {
    let are_apart = |a: i32, b: i32, c: i32, d: i32| (a.max(b) < c.min(d)) | (c.max(d) < a.min(b));
    !(are_apart(a.x, b.x, c.x, d.x) | are_apart(a.y, b.y, c.y, d.y))
        && turn(a, b, c).signum() * turn(a, b, d).signum() <= 0
        && turn(c, d, a).signum() * turn(c, d, b).signum() <= 0
}

/// For a tidied ring, whose neighbouring edges meet only at their corner.
fn is_simple(ring: &[Vertex]) -> bool {
    let edge = |end: usize| (ring[end.checked_sub(1).unwrap_or(ring.len() - 1)], ring[end]);
    (2..ring.len()).all(|late| {
        (usize::from(late == ring.len() - 1)..late - 1).all(|early| !meet(edge(early), edge(late)))
    })
}

pub struct Mender(Overlay<i32>);

impl Default for Mender {
    fn default() -> Self {
        Self(Overlay::new_custom(0, IntOverlayOptions::ogc(), Default::default()))
    }
}

impl Mender {
    /// Leaves valid polygons that cover whatever the tidied rings wind round.
    pub fn mend(&mut self, shape: &mut Shape<Vertex>) {
        let polygons = match (shape.parts.len(), &mut shape.points[..]) {
            (0, _) => None,
            (1, ring) if ring.len() <= FEW_VERTICES && is_simple(ring) => {
                if edges(ring).map(|(a, b)| i64::from(turn(ring[0], a, b))).sum::<i64>() < 0 {
                    ring.reverse();
                }
                None
            }
            (1, ring) => self.0.simplify_contour(ring, FillRule::NonZero),
            _ => {
                self.0.clear();
                shape.paths().for_each(|(ring, _)| self.0.add_contour(ring, ShapeType::Subject));
                Some(self.0.overlay(OverlayRule::Subject, FillRule::NonZero))
            }
        };
        if let Some(polygons) = polygons {
            shape.clear();
            polygons
                .iter()
                .flat_map(|rings| rings.iter().enumerate())
                .for_each(|(index, ring)| shape.add(ring, index > 0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_test_for_a_simple_ring_agrees_with_the_sweep() {
        let (mut random, mut mender, mut simple) = (fastrand::Rng::with_seed(2), Mender::default(), 0);
        for _ in 0..20_000 {
            let ring: Vec<_> =
                (0..random.usize(3..9)).map(|_| Vertex::new(random.i32(0..6), random.i32(0..6))).collect();
            let mut shape = Shape::default();
            if add_tidied(&ring, false, &mut shape) {
                let mut turned = shape.points.clone();
                turned.reverse();
                let is_perfect = |ring: &Vec<_>| mender.0.simplify_contour(ring, FillRule::NonZero).is_none();
                assert_eq!(
                    is_simple(&shape.points),
                    [&shape.points, &turned].into_iter().any(is_perfect),
                    "{ring:?}"
                );
                simple += usize::from(is_simple(&shape.points));
            }
        }
        assert!(simple > 2000);
    }
}
