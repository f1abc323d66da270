//! Cuts planar lon/lat shapes at 180°, and brings every piece between -180° and 180°.

use super::tree::{Tree, Vertex};
use super::{Change, OVERSHOOT};
use crate::Kind;
use crate::rectangle::{Point, ray_crosses};

type Ring = Vec<Vertex>;

/// Degrees from a pole within which a longitude means nothing.
pub const ON_POLE: f64 = 1e-9;

fn xy(vertex: &Vertex) -> Point {
    [vertex[0], vertex[1]]
}

/// Adds whole turns to longitudes so that no edge jumps, and closes rings that circle a pole.
///
/// An edge that spans more than 180° may truly run the long way round; where its middle falls tells.
pub fn unwrap(moved: &mut Tree, source: &mut Tree, middle_longitude: &dyn Fn(Point, Point) -> Option<f64>) {
    moved
        .members
        .iter_mut()
        .zip(&mut source.members)
        .for_each(|(moved, source)| unwrap(moved, source, middle_longitude));
    for (path, source) in moved.paths.iter_mut().zip(&mut source.paths) {
        open_at_pole(path, source, moved.kind.shape() == 3, middle_longitude);
        let (mut turn, mut last) = (0.0, path.first().map_or(0.0, |first| first[0]));
        for (vertex, ends) in path.iter_mut().skip(1).zip(source.windows(2)) {
            let (west, east) = (last.min(vertex[0]), last.max(vertex[0]));
            let is_long_way = || {
                middle_longitude(xy(&ends[0]), xy(&ends[1]))
                    .is_some_and(|middle| west + OVERSHOOT < middle && middle < east - OVERSHOOT)
            };
            if east - west > 180.0 && !is_long_way() {
                turn += 360.0 * (last - vertex[0]).signum();
            }
            last = vertex[0];
            vertex[0] += turn;
        }
    }
    if moved.kind.shape() == 3 && !moved.paths.is_empty() {
        close_round_pole(&mut moved.paths);
        let (west, east) = span(&moved.paths[0]);
        for hole in &mut moved.paths[1..] {
            let turns = ((west.midpoint(east) - hole.first().map_or(0.0, |first| first[0])) / 360.0).round();
            shift(hole, 360.0 * turns);
        }
    }
}

/// Where the pole is a point, a vertex on it becomes one for each meridian that leads there.
fn open_at_pole(
    path: &mut Ring,
    source: &mut Ring,
    is_ring: bool,
    middle_longitude: &dyn Fn(Point, Point) -> Option<f64>,
) {
    let Some(pole) = path.iter().position(|vertex| vertex[1].abs() > 90.0 - ON_POLE) else { return };
    let last = path.len() - 1;
    let before = pole.checked_sub(1).or((is_ring && last > 0).then(|| last - 1));
    let neighbours = [before, (pole < last).then_some(pole + 1)];
    let leads_there = |other: &usize| {
        middle_longitude(xy(&source[*other]), xy(&source[pole]))
            .is_some_and(|middle| ((middle - path[*other][0] + 180.0).rem_euclid(360.0) - 180.0).abs() < 1.0)
    };
    if last == 0 || !neighbours.iter().flatten().all(leads_there) {
        return;
    }
    let on_meridian = |other: usize| [path[other][0], path[pole][1], path[pole][2], path[pole][3]];
    let opened: Vec<_> = neighbours.into_iter().flatten().map(on_meridian).collect();
    source.splice(pole..=pole, vec![source[pole]; opened.len()]);
    path.splice(pole..=pole, opened);
    if is_ring && pole == 0 {
        path[last + 1] = path[0];
    }
}

/// A shell that goes once round the globe is closed by the hole that does too, or else along the pole.
fn close_round_pole(rings: &mut Vec<Ring>) {
    let circles = |ring: &Ring| ring.len() > 1 && (ring[ring.len() - 1][0] - ring[0][0]).abs() > 180.0;
    if !circles(&rings[0]) {
        return;
    }
    let pole = 90.0 * rings[0].iter().map(|vertex| vertex[1]).sum::<f64>().signum();
    let mut shell = from_west_to_east(&rings[0], pole);
    let [_, _, z, m] = shell[0];
    let inner =
        rings.iter().skip(1).position(circles).map(|hole| from_west_to_east(&rings.remove(hole + 1), -pole));
    shell.extend(inner.unwrap_or_else(|| vec![[-180.0, pole, z, m], [180.0, pole, z, m]]).into_iter().rev());
    shell.push(shell[0]);
    rings[0] = shell;
}

/// A ring that circles the globe, as a path from -180° to 180° that starts at its crossing nearest to `latitude`.
fn from_west_to_east(ring: &Ring, latitude: f64) -> Ring {
    let mut ring = ring.clone();
    if ring[0][0] > ring[ring.len() - 1][0] {
        ring.reverse();
    }
    let crossings = ring.windows(2).enumerate().filter_map(|(edge, ends)| {
        let meridian = 360.0 * ((ends[0][0].max(ends[1][0]) - 180.0) / 360.0).floor() + 180.0;
        (ends[0][0].min(ends[1][0]) < meridian).then(|| (edge, crossing(&ends[0], &ends[1], meridian)))
    });
    let Some((edge, start)) =
        crossings.min_by(|a, b| (a.1[1] - latitude).abs().total_cmp(&(b.1[1] - latitude).abs()))
    else {
        return ring;
    };
    let mut second_lap = [&ring[1..=edge], &[start]].concat();
    shift(&mut second_lap, 360.0);
    let mut path = [&[start], &ring[edge + 1..], &second_lap].concat();
    shift(&mut path, -180.0 - start[0]);
    path.dedup();
    path
}

pub fn cut(tree: Tree) -> (Tree, Change) {
    let mut change = Change::None;
    (cut_tree(tree, &mut change), change)
}

fn cut_tree(tree: Tree, change: &mut Change) -> Tree {
    let Tree { kind, paths, members } = tree;
    let members = match kind.shape() {
        1..=3 => pieces(kind, paths, change),
        7 => members.into_iter().map(|member| cut_tree(member, change)).collect(),
        _ => members.into_iter().flat_map(|member| pieces(member.kind, member.paths, change)).collect(),
    };
    match <[Tree; 1]>::try_from(members) {
        Ok([only]) if kind.shape() <= 3 => only,
        other => Tree {
            kind: kind.multiple(),
            paths: Vec::new(),
            members: other.map_or_else(|members| members, Vec::from),
        },
    }
}

/// A point, line or polygon as pieces that each lie within one turn of the globe.
fn pieces(kind: Kind, paths: Vec<Ring>, change: &mut Change) -> Vec<Tree> {
    let (west, east) = paths.first().map_or((0.0, 0.0), |outline| span(outline));
    let (first, last) =
        (((west + 180.0 + OVERSHOOT) / 360.0).floor(), ((east - 180.0 - OVERSHOOT) / 360.0).ceil());
    let piece = |mut paths: Vec<Ring>, turn: f64| {
        paths.iter_mut().for_each(|path| shift(path, -360.0 * turn));
        Tree { kind, paths, members: Vec::new() }
    };
    // An empty shape has no span, and one that lies along 180° fits either turn.
    if !(first < last && last - first < 4.0) {
        let turn = if first.is_finite() && !(last..=first).contains(&0.0) { first.min(last) } else { 0.0 };
        *change = if turn != 0.0 && *change == Change::None { Change::Wrapped } else { *change };
        return vec![piece(paths, turn)];
    }
    *change = Change::Split;
    let keep = |shapes: Vec<Vec<Ring>>, meridian: f64, side: f64| -> Vec<Vec<Ring>> {
        let of_shape = |paths: Vec<Ring>| match kind.shape() {
            2 => arcs(&paths[0], |x| (x - meridian) * side >= 0.0, meridian)
                .into_iter()
                .map(|arc| vec![arc])
                .collect(),
            _ => polygons_on_side(paths, meridian, side),
        };
        shapes.into_iter().flat_map(of_shape).collect()
    };
    let within =
        |turn: f64| keep(keep(vec![paths.clone()], 360.0 * turn - 180.0, 1.0), 360.0 * turn + 180.0, -1.0);
    (first as i32..=last as i32)
        .map(f64::from)
        .flat_map(|turn| within(turn).into_iter().map(move |paths| piece(paths, turn)))
        .collect()
}

/// The stretches of a path on one side of a meridian, each with the points where it comes and goes.
fn arcs(path: &[Vertex], is_kept: impl Fn(f64) -> bool, meridian: f64) -> Vec<Ring> {
    let mut arcs: Vec<Ring> =
        path.first().filter(|first| is_kept(first[0])).map(|first| vec![*first]).into_iter().collect();
    for ends in path.windows(2) {
        match (is_kept(ends[0][0]), is_kept(ends[1][0]), arcs.last_mut()) {
            (true, true, Some(arc)) => arc.push(ends[1]),
            (true, false, Some(arc)) => arc.push(crossing(&ends[0], &ends[1], meridian)),
            (false, true, _) => arcs.push(vec![crossing(&ends[0], &ends[1], meridian), ends[1]]),
            _ => {}
        }
    }
    arcs.iter_mut().for_each(Vec::dedup);
    arcs.retain(|arc| arc.len() > 1);
    arcs
}

/// The parts of a polygon east (`side` 1) or west (-1) of a meridian.
///
/// With the inside on the left of every ring, the arcs' ends and starts alternate along the meridian, so the n-th
/// end is joined to the n-th start.
fn polygons_on_side(rings: Vec<Ring>, meridian: f64, side: f64) -> Vec<Vec<Ring>> {
    let is_kept = |x: f64| (x - meridian) * side > 0.0;
    let (mut open, mut shells, mut holes) = (Vec::new(), Vec::new(), Vec::new());
    for (index, mut ring) in rings.into_iter().enumerate() {
        if (ring.windows(2).map(|ends| (ends[0][0] - ends[1][0]) * (ends[0][1] + ends[1][1])).sum::<f64>()
            > 0.0)
            != (index == 0)
        {
            ring.reverse();
        }
        match ring.iter().position(|vertex| !is_kept(vertex[0])) {
            Some(start) => open.extend(arcs(&[&ring[start..], &ring[1..=start]].concat(), is_kept, meridian)),
            None if index == 0 => shells.push(vec![ring]),
            None => holes.push(ring),
        }
    }
    open.sort_by(|a, b| a[0][1].total_cmp(&b[0][1]));
    let mut by_end: Vec<_> = (0..open.len()).collect();
    by_end.sort_by(|a, b| open[*a][open[*a].len() - 1][1].total_cmp(&open[*b][open[*b].len() - 1][1]));
    let mut next = vec![0; open.len()];
    by_end.into_iter().zip(0..).for_each(|(arc, rank)| next[arc] = rank);
    for mut arc in 0..open.len() {
        let mut shell = Vec::new();
        while !open[arc].is_empty() {
            shell.append(&mut open[arc]);
            arc = next[arc];
        }
        shell.extend(shell.first().copied());
        shell.dedup();
        shells.extend((shell.len() > 3).then_some(vec![shell]));
    }
    for hole in holes.into_iter().filter(|hole| !hole.is_empty()) {
        let holds = |polygon: &Vec<Ring>| {
            polygon[0].windows(2).filter(|ends| ray_crosses(xy(&hole[0]), xy(&ends[0]), xy(&ends[1]))).count()
                % 2
                == 1
        };
        let owner = shells.iter().position(holds).unwrap_or(0);
        shells.get_mut(owner).into_iter().for_each(|polygon| polygon.push(hole.clone()));
    }
    shells
}

/// Always measured from the western end, so that two shapes which share an edge also share this point.
fn crossing(a: &Vertex, b: &Vertex, meridian: f64) -> Vertex {
    let (west, east) = if a[0] < b[0] { (a, b) } else { (b, a) };
    let along = (meridian - west[0]) / (east[0] - west[0]);
    if along >= 1.0 {
        *east
    } else {
        std::array::from_fn(
            |axis| if axis == 0 { meridian } else { west[axis] + along * (east[axis] - west[axis]) },
        )
    }
}

fn span(path: &[Vertex]) -> (f64, f64) {
    path.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(west, east), vertex| {
        (west.min(vertex[0]), east.max(vertex[0]))
    })
}

fn shift(path: &mut [Vertex], east: f64) {
    path.iter_mut().for_each(|vertex| vertex[0] += east);
}
