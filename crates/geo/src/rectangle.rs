//! The exact test of a geometry against a rectangle, in the plane.

use robust::{Coord, orient2d};

use crate::{Bbox, Part, Path, WkbError, walk};

pub(crate) type Point = [f64; 2];

/// Whether a WKB geometry shares a point with `bbox`. Boundaries count.
pub fn intersects_box(wkb: &[u8], bbox: &Bbox) -> Result<bool, WkbError> {
    let mut hit = false;
    // If no edge meets the box, all of it is inside the polygon or none is, so one corner decides.
    let mut corner_inside = false;
    walk(wkb, |part, path| {
        if part != Part::Hole {
            hit |= std::mem::take(&mut corner_inside);
        }
        hit = hit || segments(part, path).any(|(from, to)| segment_meets_box(from, to, bbox));
        if !hit && matches!(part, Part::Shell | Part::Hole) {
            let crossings =
                segments(part, path).filter(|&(from, to)| ray_crosses([bbox.xmin, bbox.ymin], from, to));
            corner_inside ^= crossings.count() % 2 == 1;
        }
    })?;
    Ok(hit || corner_inside)
}

/// The edges of a path. A lone point is an edge of no length, and a ring is closed if it is not already.
pub(crate) fn segments<'a>(part: Part, path: Path<'a>) -> impl Iterator<Item = (Point, Point)> + 'a {
    let is_open_line = part == Part::Line && path.points().nth(1).is_some();
    let closing = path.points().next().filter(|_| !is_open_line);
    path.points().zip(path.points().skip(1).chain(closing))
}

/// Positive if `point` is left of the line, negative if right, and zero only if exactly on it.
pub(crate) fn side(from: Point, to: Point, point: Point) -> f64 {
    let coord = |[x, y]: Point| Coord { x, y };
    orient2d(coord(from), coord(to), coord(point))
}

pub(crate) fn segment_box(from: Point, to: Point) -> Bbox {
    let mut bbox = Bbox::of_point(from);
    bbox.add(&Bbox::of_point(to));
    bbox
}

/// Whether the ray that goes east from `start` crosses the edge. `start` must not lie on the edge.
pub(crate) fn ray_crosses(start: Point, from: Point, to: Point) -> bool {
    (from[1] > start[1]) != (to[1] > start[1]) && (side(from, to, start) > 0.0) == (to[1] > from[1])
}

fn segment_meets_box(from: Point, to: Point, bbox: &Bbox) -> bool {
    segment_box(from, to).overlaps(bbox) && {
        let Bbox { xmin, ymin, xmax, ymax } = *bbox;
        let sides =
            [[xmin, ymin], [xmax, ymin], [xmax, ymax], [xmin, ymax]].map(|corner| side(from, to, corner));
        sides.iter().any(|side| *side >= 0.0) && sides.iter().any(|side| *side <= 0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wkt_to_wkb;

    #[test]
    fn only_geometries_that_share_a_point_with_the_box_match() {
        for (wkt, expected) in [
            ("POINT(6 6)", true),
            ("POINT EMPTY", false),
            ("LINESTRING(0 5,10 5)", true),
            ("LINESTRING(0 7,7 0)", false),
            ("LINESTRING(0 8,8 0)", true),
            ("LINESTRING(0 0,10 0,10 10)", false),
            ("POLYGON((0 0,10 0,10 10,0 10,0 0))", true),
            ("POLYGON((0 0,10 0,10 10,0 10,0 0),(1 1,9 1,9 9,1 9,1 1))", false),
            ("MULTIPOLYGON(((0 0,10 0,10 10,0 10,0 0)),((20 20,21 20,21 21,20 20)))", true),
        ] {
            let mut wkb = Vec::new();
            wkt_to_wkb(wkt, &mut wkb).unwrap();
            assert_eq!(intersects_box(&wkb, &Bbox::new(4.0, 4.0, 6.0, 6.0)), Ok(expected), "{wkt}");
        }
    }
}
