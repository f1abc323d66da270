//! The exact test of a geometry against any set of others, in the plane.

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use crate::rectangle::{Point, ray_crosses, segment_box, segments, side};
use crate::{Bbox, Part, WkbError, walk};

type Boxed<T> = GeomWithData<Rectangle<Point>, T>;

#[derive(Debug, Clone, Copy)]
struct Edge {
    from: Point,
    to: Point,
    /// Its index among the parts, if it belongs to a polygon.
    polygon: Option<usize>,
}

/// Collects geometries for a [`Shape`]. They may overlap.
#[derive(Debug, Default)]
pub struct ShapeBuilder {
    edges: Vec<Boxed<Edge>>,
    /// The box and the first point of each point, line and polygon.
    parts: Vec<(Bbox, Point)>,
}

/// A set of geometries, indexed for many tests.
#[derive(Debug)]
pub struct Shape {
    edges: RTree<Boxed<Edge>>,
    /// Each with its first point and its index.
    parts: RTree<Boxed<(Point, usize)>>,
    bbox: Bbox,
}

fn boxed<T>(bbox: Bbox, data: T) -> Boxed<T> {
    GeomWithData::new(Rectangle::from_aabb(envelope(&bbox)), data)
}

fn envelope(bbox: &Bbox) -> AABB<Point> {
    AABB::from_corners([bbox.xmin, bbox.ymin], [bbox.xmax, bbox.ymax])
}

fn is_real(&(from, to): &(Point, Point)) -> bool {
    from.iter().chain(&to).all(|number| number.is_finite())
}

impl ShapeBuilder {
    pub fn add(&mut self, wkb: &[u8]) -> Result<(), WkbError> {
        let mut is_open = false;
        let walked = walk(wkb, |part, path| {
            is_open &= part == Part::Hole;
            for (from, to) in segments(part, path).filter(is_real) {
                if !std::mem::replace(&mut is_open, true) {
                    self.parts.push((Bbox::EMPTY, from));
                }
                let index = self.parts.len() - 1;
                self.parts[index].0.add(&segment_box(from, to));
                let polygon = matches!(part, Part::Shell | Part::Hole).then_some(index);
                self.edges.push(boxed(segment_box(from, to), Edge { from, to, polygon }));
            }
        });
        walked.map(drop)
    }

    /// About what the finished shape holds, and as much again while it is built.
    pub fn bytes(&self) -> usize {
        2 * (self.edges.len() + self.parts.len()) * size_of::<Boxed<Edge>>()
    }

    pub fn finish(self) -> Shape {
        let mut bbox = Bbox::EMPTY;
        self.parts.iter().for_each(|(part, _)| bbox.add(part));
        let parts = self
            .parts
            .into_iter()
            .zip(0..)
            .map(|((bbox, first), index)| boxed(bbox, (first, index)))
            .collect();
        Shape { edges: RTree::bulk_load(self.edges), parts: RTree::bulk_load(parts), bbox }
    }
}

impl Shape {
    pub fn bbox(&self) -> Bbox {
        self.bbox
    }

    /// Whether the box of any of its parts overlaps `bbox`.
    pub fn may_meet(&self, bbox: &Bbox) -> bool {
        self.bbox.overlaps(bbox)
            && self.parts.locate_in_envelope_intersecting(&envelope(bbox)).next().is_some()
    }

    /// Whether a geometry, moved east by `shift`, shares a point with the shape. `bbox` is its box after the move.
    ///
    /// If no edges meet, each connected piece of either lies wholly inside or outside the other, so one point decides.
    pub fn intersects(&self, wkb: &[u8], bbox: &Bbox, shift: f64) -> Result<bool, WkbError> {
        let moved = move |(from, to): (Point, Point)| ([from[0] + shift, from[1]], [to[0] + shift, to[1]]);
        let is_near_edge = self.edges.locate_in_envelope_intersecting(&envelope(bbox)).next().is_some();
        let nearby = self.parts.locate_in_envelope_intersecting(&envelope(bbox)).filter(|_| is_near_edge);
        // Points of the shape that the geometry may hold, and whether its current polygon does.
        let mut held: Vec<_> = nearby
            .filter(|part| bbox.overlaps(&Bbox::of_point(part.data.0)))
            .map(|part| (part.data.0, false))
            .collect();
        let mut hit = false;
        walk(wkb, |part, path| {
            let edges = || segments(part, path).map(moved).filter(is_real);
            if part != Part::Hole {
                hit = hit
                    || held.iter().any(|(_, is_inside)| *is_inside)
                    || edges().next().is_some_and(|(first, _)| self.holds(first));
            }
            hit = hit || is_near_edge && edges().any(|(from, to)| self.meets_edge(from, to));
            for (point, is_inside) in
                held.iter_mut().filter(|_| !hit && matches!(part, Part::Shell | Part::Hole))
            {
                *is_inside ^= edges().filter(|(from, to)| ray_crosses(*point, *from, *to)).count() % 2 == 1;
            }
        })?;
        Ok(hit || held.iter().any(|(_, is_inside)| *is_inside))
    }

    fn meets_edge(&self, from: Point, to: Point) -> bool {
        let straddles = |[a, b]: [Point; 2], ends: [Point; 2]| {
            let [first, second] = ends.map(|end| side(a, b, end));
            !(first > 0.0 && second > 0.0 || first < 0.0 && second < 0.0)
        };
        let mut candidates = self.edges.locate_in_envelope_intersecting(&envelope(&segment_box(from, to)));
        candidates.any(|edge| {
            straddles([from, to], [edge.data.from, edge.data.to])
                && straddles([edge.data.from, edge.data.to], [from, to])
        })
    }

    /// Whether one of its polygons holds `point`. A point on an edge may go either way.
    fn holds(&self, point: Point) -> bool {
        let mut around = self.parts.locate_in_envelope_intersecting(&AABB::from_point(point));
        around.any(|part| {
            let ray = AABB::from_corners(point, [part.geom().upper()[0], point[1]]);
            let own = self
                .edges
                .locate_in_envelope_intersecting(&ray)
                .filter(|edge| edge.data.polygon == Some(part.data.1));
            own.filter(|edge| ray_crosses(point, edge.data.from, edge.data.to)).count() % 2 == 1
        })
    }
}
