//! Cuts a tile's features into those of its children.
//!
//! A cut ring keeps its winding number at every point inside the box, and may run along the box's sides. That is
//! mended once, when the tile is drawn.

use marquet_geo::Bbox;

use crate::block::{Block, Head};
use crate::shape::{Kind, Part, Shape, area, bounds, edges, paths};
use crate::tile::{BUFFER, Point, Tile};

/// Always measured from the same end, so that two shapes which share an edge also share this point.
pub fn crossing(a: Point, b: Point, axis: usize, at: f64) -> Point {
    let (low, high) = if a[axis] < b[axis] { (a, b) } else { (b, a) };
    let mut point = [at; 2];
    point[1 - axis] =
        low[1 - axis] + (at - low[axis]) / (high[axis] - low[axis]) * (high[1 - axis] - low[1 - axis]);
    point
}

/// Adds to `out` what lies from `low` to `high` along an axis.
pub fn slab<const AXIS: usize>(
    kind: Kind,
    parts: &[Part],
    points: &[Point],
    [low, high]: [f64; 2],
    out: &mut Shape,
) {
    let is_inside = |point: &Point| low <= point[AXIS] && point[AXIS] <= high;
    if kind == Kind::Point {
        out.points.extend(points.iter().copied().filter(is_inside));
        out.close(1, false);
        return;
    }
    let (is_line, mut has_shell) = (kind == Kind::Line, true);
    for (path, is_hole) in paths(parts, points) {
        if is_hole && !has_shell {
            continue;
        }
        let (mut a, mut rest) = (path[if is_line { 0 } else { path.len() - 1 }], path);
        while let Some(&b) = rest.first() {
            // A run of points on one side is taken or skipped as a whole.
            let run = match b[AXIS] {
                value if value < low => rest.iter().position(|point| point[AXIS] >= low),
                value if value > high => rest.iter().position(|point| point[AXIS] <= high),
                _ => rest.iter().position(|point| !is_inside(point)),
            };
            let run = rest.split_off(..run.unwrap_or(rest.len())).expect("the run is a part of the rest");
            for side in if a[AXIS] < b[AXIS] { [low, high] } else { [high, low] } {
                if a[AXIS].min(b[AXIS]) < side && side < a[AXIS].max(b[AXIS]) {
                    out.points.push(crossing(a, b, AXIS, side));
                }
            }
            if is_inside(&b) {
                out.points.extend_from_slice(run);
            } else if is_line {
                out.close(2, false);
            }
            a = run[run.len() - 1];
        }
        let is_kept = out.close(if is_line { 2 } else { 1 }, is_hole);
        has_shell = is_hole || is_kept;
    }
}

/// Copies polygons without the rings that only run along the box. Returns true, with the box itself, if one covers it.
fn without_empty_rings(shape: &Shape, bbox: &Bbox, out: &mut Shape) -> bool {
    let Bbox { xmin, ymin, xmax, ymax } = *bbox;
    let is_along = |(a, b): (Point, Point)| {
        a[0] == b[0] && (a[0] == xmin || a[0] == xmax) || a[1] == b[1] && (a[1] == ymin || a[1] == ymax)
    };
    let covers = |ring: &[Point]| {
        edges(ring).all(is_along).then(|| area(ring).abs() > (xmax - xmin) * (ymax - ymin) / 2.0)
    };
    let (square, mut points) = ([[xmin, ymin], [xmax, ymin], [xmax, ymax], [xmin, ymax]], &shape.points[..]);
    for parts in shape.parts.chunk_by(|_, next| next.is_hole()) {
        let own = points.split_off(..parts.iter().map(|part| part.length()).sum()).unwrap_or_default();
        let (shell, holes) = (&own[..parts[0].length()], || paths(parts, own).skip(1).map(|(hole, _)| hole));
        match covers(shell) {
            Some(false) => continue,
            _ if holes().any(|hole| covers(hole) == Some(true)) => continue,
            Some(true) if holes().all(|hole| covers(hole).is_some()) => {
                out.clear();
                out.add(&square, false);
                return true;
            }
            Some(true) => out.add(&square, false),
            None => out.add(shell, false),
        }
        holes().filter(|hole| covers(hole).is_none()).for_each(|hole| out.add(hole, true));
    }
    false
}

/// The four children of one tile.
pub struct Quarters {
    whole: Bbox,
    padded: [Bbox; 4],
}

#[derive(Default)]
pub struct Scratch {
    column: Shape,
    cut: Shape,
    tidied: Shape,
}

impl Quarters {
    pub fn of(tile: Tile) -> Self {
        Self { whole: tile.square(0), padded: tile.children().map(|child| child.square(BUFFER)) }
    }

    /// The child that holds all of `bbox`, if no other sees any of it.
    #[inline]
    pub fn only(&self, bbox: &Bbox) -> Option<usize> {
        let [first, .., last] = &self.padded;
        let child = usize::from(bbox.xmin > first.xmax) + 2 * usize::from(bbox.ymin > first.ymax);
        let is_clear = (child % 2 == 1 || bbox.xmax < last.xmin) & (child / 2 == 1 || bbox.ymax < last.ymin);
        (is_clear & self.padded[child].contains(bbox)).then_some(child)
    }

    fn home_of(&self, points: &[Point]) -> Option<usize> {
        let Bbox { xmin, ymin, xmax, ymax } = self.whole;
        let [x, y] = points.iter().find(|point| self.whole.contains(&Bbox::of_point(**point)))?;
        Some(usize::from(*x >= xmin.midpoint(xmax)) + 2 * usize::from(*y >= ymin.midpoint(ymax)))
    }

    pub fn split(&self, block: &Block, scratch: &mut Scratch, children: &mut [Block; 4]) {
        let mut needs = [[0; 2]; 4];
        for head in &block.heads {
            for (need, padded) in needs.iter_mut().zip(&self.padded) {
                let is_met = usize::from(padded.overlaps(&head.bbox()));
                *need = [need[0] + is_met, need[1] + is_met * head.words()];
            }
        }
        for (child, [heads, words]) in children.iter_mut().zip(needs) {
            child.heads.reserve(heads);
            child.body.reserve(words);
        }
        for head in &block.heads {
            match self.only(&head.bbox()) {
                Some(child) => children[child].copy(*head, block),
                None => self.share(head, block, scratch, children),
            }
        }
    }

    fn share(&self, head: &Head, block: &Block, scratch: &mut Scratch, children: &mut [Block; 4]) {
        let (feature, bbox, kind) = (block.feature(head), head.bbox(), head.kind());
        let home = head.has(Head::HOME).then(|| self.home_of(feature.points).unwrap_or(0));
        let Scratch { column, cut, tidied } = scratch;
        let mut column_of = None;
        for child in [0, 2, 1, 3].into_iter().filter(|child| self.padded[*child].overlaps(&bbox)) {
            let (padded, mut head) = (&self.padded[child], *head);
            head.flags = head.flags & !Head::HOME | if home == Some(child) { Head::HOME } else { 0 };
            if padded.contains(&bbox) {
                children[child].copy(head, block);
                continue;
            }
            if column_of.replace(child % 2) != Some(child % 2) {
                column.clear();
                slab::<0>(kind, feature.parts, feature.points, [padded.xmin, padded.xmax], column);
            }
            cut.clear();
            slab::<1>(kind, &column.parts, &column.points, [padded.ymin, padded.ymax], cut);
            if kind == Kind::Polygon {
                tidied.clear();
                head.flags |= if without_empty_rings(cut, padded, tidied) { Head::SOLID } else { 0 };
                // Invalid rings can cancel out, and the row must still be found somewhere.
                if !tidied.parts.is_empty() || home != Some(child) {
                    std::mem::swap(cut, tidied);
                }
            }
            if !cut.parts.is_empty() {
                children[child].push(head.with_bbox(bounds(&cut.points)), cut, feature.tags);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn winding(ring: &[Point], [x, y]: Point) -> i32 {
        let crosses = |(a, b): &(Point, Point)| (a[1] > y) != (b[1] > y) && crossing(*a, *b, 1, y)[0] > x;
        edges(ring).filter(crosses).map(|(a, b)| if b[1] > a[1] { 1 } else { -1 }).sum()
    }

    #[test]
    fn a_cut_ring_keeps_its_winding_numbers_inside_the_slab() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let ring: Vec<_> =
                (0..random.usize(3..12)).map(|_| [0, 1].map(|_| random.i8(0..9).into())).collect();
            let mut cut = Shape::default();
            slab::<0>(Kind::Polygon, &[Part::new(ring.len(), false)], &ring, [3.0, 6.0], &mut cut);
            assert!(cut.points.iter().all(|point| (3.0..=6.0).contains(&point[0])));
            for probe in (0..20).map(|_| [3.0 + 3.0 * random.f64(), 8.0 * random.f64()]) {
                assert_eq!(winding(&cut.points, probe), winding(&ring, probe), "{ring:?}");
            }
        }
    }
}
