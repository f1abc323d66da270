//! Lays on the map the few lon/lat shapes that cross 180°, pass its edge near a pole, or have curved edges.

use marquet_geo::Bbox;

use crate::clip::{crossing, slab};
use crate::shape::{Kind, Shape, bounds, edges};
use crate::tile::{MOST_LATITUDE, Point};

/// A planar edge that spans more than this is taken to go the short way round.
const LONGEST_EDGE: f64 = 300.0;
/// A taller planar ring is a band round the world. So is a box of lesser height, such as a dataset's outline.
const TALLEST_CROSSING: f64 = 90.0;
const TALLEST_BOX: f64 = 30.0;
/// A planar ring that goes once round, and stays beyond this latitude, holds the pole.
const POLAR: f64 = 55.0;
/// Rounding may put a longitude this far past 180°.
const OVERSHOOT: f64 = 1e-5;
/// Degrees by which a chord may leave its great circle: about half a metre.
const CHORD_ERROR: f64 = 5e-6;
const MOST_HALVINGS: u32 = 14;

/// How a shape's edges run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edges {
    /// As they are given, since reprojection has dealt with 180°.
    Literal,
    /// Straight, but a long one may be meant to cross 180°.
    Planar,
    Geodesic,
}

pub fn may_cross(bbox: &Bbox) -> bool {
    bbox.xmax - bbox.xmin > LONGEST_EDGE || bbox.xmin < -180.0 - OVERSHOOT || bbox.xmax > 180.0 + OVERSHOOT
}

/// Returns whether anything was split at 180°.
pub fn flatten(kind: Kind, shape: &mut Shape, edges: Edges) -> bool {
    if kind == Kind::Point {
        let beyond = shape.points.iter_mut().filter(|[lon, _]| lon.abs() > 180.0 + OVERSHOOT);
        beyond.for_each(|[lon, _]| *lon = short_way(*lon));
        return false;
    }
    let all: Vec<_> = shape.paths().map(|(path, is_hole)| (path.to_vec(), is_hole)).collect();
    let (mut whole, mut is_split) = (Shape::default(), false);
    shape.clear();
    for member in all.chunk_by(|_, (_, is_hole)| *is_hole) {
        let mut outline: Option<Bbox> = None;
        whole.clear();
        for (path, is_hole) in member {
            let mut path = path.clone();
            path.extend((kind == Kind::Polygon).then_some(path[0]));
            let mut path = match edges {
                Edges::Literal => path,
                Edges::Planar => unwrapped(kind, path, false),
                Edges::Geodesic => unwrapped(kind, curved(&path), true),
            };
            let own = bounds(&path);
            let outline = outline.get_or_insert(own);
            let turns = ((outline.xmin.midpoint(outline.xmax) - own.xmin.midpoint(own.xmax)) / 360.0).round();
            path.iter_mut().for_each(|[lon, _]| *lon += 360.0 * turns);
            whole.add(&with_map_edge(&path, kind), *is_hole);
        }
        let Bbox { xmin, xmax, .. } = outline.unwrap_or(Bbox::EMPTY);
        let first = ((xmin + 180.0 + OVERSHOOT) / 360.0).floor() as i32;
        let last = ((xmax - 180.0 - OVERSHOOT) / 360.0).ceil() as i32;
        is_split |= first < last;
        // A shape that lies along 180° fits either turn.
        let turns = if first > last { 0.clamp(last, first)..=0.clamp(last, first) } else { first..=last };
        for centre in turns.map(|turn| 360.0 * f64::from(turn)) {
            let (start, reach) = (shape.points.len(), 180.0 + if first < last { 0.0 } else { OVERSHOOT });
            slab::<0>(kind, &whole.parts, &whole.points, [centre - reach, centre + reach], shape);
            shape.points[start..].iter_mut().for_each(|[lon, _]| *lon -= centre);
        }
    }
    is_split
}

fn short_way(degrees: f64) -> f64 {
    degrees - 360.0 * (degrees / 360.0).round()
}

/// With whole turns added so that no edge jumps. A ring ends with its first point, before and after.
fn unwrapped(kind: Kind, path: Vec<Point>, is_geodesic: bool) -> Vec<Point> {
    let (mut moved, mut turn, mut jumps_off_the_seam) = (path.clone(), 0.0, false);
    for (point, (a, b)) in moved.iter_mut().zip(edges(&path)).skip(1) {
        let is_on_seam = (b[0] - a[0]).abs() > 360.0 - 2.0 * OVERSHOOT;
        let is_parallel = is_on_seam && kind == Kind::Line && path.len() == 2;
        if (b[0] - a[0]).abs() > if is_geodesic { 180.0 } else { LONGEST_EDGE } && !is_parallel {
            turn -= 360.0 * (b[0] - a[0]).signum();
            jumps_off_the_seam |= !is_on_seam;
        }
        point[0] += turn;
    }
    let (bbox, first) = (bounds(&moved), moved[0]);
    let tallest = if path.len() <= 5 { TALLEST_BOX } else { TALLEST_CROSSING };
    let is_polar = jumps_off_the_seam && (bbox.ymin > POLAR || bbox.ymax < -POLAR);
    match kind {
        Kind::Polygon if turn != 0.0 && (is_geodesic || is_polar) => {
            let pole = 90.0 * (bbox.ymin + bbox.ymax).signum();
            moved.extend([[first[0] + turn, pole], [first[0], pole], first]);
            moved
        }
        _ if is_geodesic => moved,
        _ if bbox.xmax - bbox.xmin < OVERSHOOT => path,
        Kind::Polygon if turn != 0.0 || bbox.ymax - bbox.ymin >= tallest => path,
        _ => moved,
    }
}

/// With a vertex wherever it passes the map's edge, so that pressing the rest onto that edge bends nothing.
fn with_map_edge(path: &[Point], kind: Kind) -> Vec<Point> {
    let mut out = vec![path[0]];
    for (a, b) in edges(path).skip(1) {
        let edge = if a[1] < b[1] { -MOST_LATITUDE } else { MOST_LATITUDE };
        let passed =
            [edge, -edge].into_iter().filter(|edge| a[1].min(b[1]) < *edge && *edge < a[1].max(b[1]));
        out.extend(passed.map(|edge| crossing(a, b, 1, edge)).chain([b]));
    }
    out.truncate(out.len() - usize::from(kind == Kind::Polygon));
    out
}

/// With enough vertices along each great circle to draw it.
fn curved(path: &[Point]) -> Vec<Point> {
    let mut out = vec![path[0]];
    edges(path).skip(1).for_each(|(a, b)| halve(a, b, MOST_HALVINGS, &mut out));
    out
}

fn halve(a: Point, b: Point, halvings: u32, out: &mut Vec<Point>) {
    let vector = |point: Point| {
        let [(east, greenwich), (north, radius)] = point.map(|degrees| degrees.to_radians().sin_cos());
        [radius * greenwich, radius * east, north]
    };
    let (from, to) = (vector(a), vector(b));
    let [x, y, z] = [0, 1, 2].map(|axis| from[axis] + to[axis]);
    let middle = [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees()];
    let (east, north) = (short_way(b[0] - a[0]), b[1] - a[1]);
    let off = (short_way(middle[0] - a[0]) * north - (middle[1] - a[1]) * east).abs();
    // An arc that the equator halves has its middle on the chord.
    if halvings == 0 || off <= CHORD_ERROR * east.hypot(north) && east.hypot(north) < 1.0 {
        return out.push(b);
    }
    halve(a, middle, halvings - 1, out);
    halve(middle, b, halvings - 1, out);
}
