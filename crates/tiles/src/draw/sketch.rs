//! One attempt at a tile: features are snapped to its grid, and when all are there, simplified and encoded.

use std::ops::Range;

use foldhash::HashSet;

use super::mvt::Layer;
use super::simplify::{Junctions, Simplifier};
use super::specks::Specks;
use super::thin::{MARK, POINT_CELL, mark_side};
use super::valid::{Mender, add_rectangle, add_stroke, add_tidied};
use super::{Detail, Frame, Style, Vertex};
use crate::block::{Feature, Head};
use crate::shape::{Kind, Shape, paths};
use crate::tile::{BUFFER, EXTENT};

/// A feature with no more points, or other parts, is not crowded.
const FEW_POINTS: usize = 1000;
const FEW_PARTS: usize = 32;

struct Item {
    layer: usize,
    kind: Kind,
    /// A mark needs no more work.
    is_mark: bool,
    tags: Range<usize>,
    parts: Range<usize>,
    points: Range<usize>,
}

#[derive(Default)]
pub struct Sketch {
    layers: Vec<Layer>,
    items: Vec<Item>,
    tags: Vec<u8>,
    snapped: Shape<Vertex>,
    /// Rows that have their home here, and those of them whose long values were left out.
    pub rows: u64,
    pub shortened: u64,
    tools: Tools,
}

#[derive(Default)]
struct Tools {
    simplifier: Simplifier,
    mender: Mender,
    outline: Shape<Vertex>,
    finished: Shape<Vertex>,
}

/// What a tile's bytes consist of, before compression.
#[derive(Debug, Clone, Copy)]
pub struct Makeup {
    pub features: usize,
    pub vertices: usize,
    pub bytes: usize,
    pub geometry_bytes: usize,
    pub long_bytes: usize,
}

impl Sketch {
    pub fn clear(&mut self) {
        self.layers.clear();
        self.items.clear();
        self.tags.clear();
        self.snapped.clear();
        (self.rows, self.shortened) = (0, 0);
    }

    /// So far, with two bytes for each vertex.
    pub fn makeup(&self) -> Makeup {
        let (vertices, values) =
            (self.snapped.points.len(), self.layers.iter().map(Layer::value_bytes).sum::<usize>());
        Makeup {
            features: self.items.len(),
            vertices,
            bytes: 2 * vertices + self.tags.len() + values,
            geometry_bytes: 2 * vertices,
            long_bytes: self.layers.iter().map(|layer| layer.long_bytes).sum(),
        }
    }

    /// `expected` is how many features there will be.
    pub fn add(
        &mut self,
        head: &Head,
        feature: &Feature,
        fills: bool,
        how: (&Style, Frame, Detail),
        expected: usize,
    ) {
        let (style, frame, detail) = how;
        let layer = self.layers.iter().rposition(|layer| layer.number == head.layer).unwrap_or_else(|| {
            let share = expected / style.layers.len();
            self.layers.push(Layer::new(head.layer, style.properties.len(), share));
            self.layers.len() - 1
        });
        let (tags, parts, points) = (self.tags.len(), self.snapped.parts.len(), self.snapped.points.len());
        let is_shortened =
            self.layers[layer].put_tags(feature, head.has(Head::HAS_ID), detail.keeps_long, &mut self.tags);
        self.rows += u64::from(head.has(Head::HOME));
        self.shortened += u64::from(head.has(Head::HOME) && is_shortened);
        let (kind, is_small) = (head.kind(), head.size * frame.scale as f32 <= MARK);
        let is_mark = kind == Kind::Polygon && !detail.is_top() && (is_small || fills);
        if is_mark {
            let side = if fills { mark_side(detail.spacing) } else { MARK };
            add_rectangle(outward(frame.padded_box(head), side), false, &mut self.snapped);
        } else {
            self.snap(kind, feature, frame, detail);
        }
        self.items.push(Item {
            layer,
            kind,
            is_mark,
            tags: tags..self.tags.len(),
            parts: parts..self.snapped.parts.len(),
            points: points..self.snapped.points.len(),
        });
    }

    fn snap(&mut self, kind: Kind, feature: &Feature, frame: Frame, detail: Detail) {
        let out = &mut self.snapped;
        if kind == Kind::Point {
            let vertices = feature.points.iter().map(frame.snapper(1));
            if !detail.is_top() && feature.points.len() > if detail.spacing > 1.0 { 1 } else { FEW_POINTS } {
                let (mut taken, side) = (HashSet::default(), (POINT_CELL * detail.spacing) as i32);
                out.points
                    .extend(vertices.filter(|at| taken.insert([at.x, at.y].map(|at| at.div_euclid(side)))));
            } else {
                out.points.extend(vertices);
            }
            out.close(1, false);
            return;
        }
        let (snap, mut is_skipped) = (frame.snapper(detail.grid()), false);
        let mut specks =
            (!detail.is_top() && feature.parts.len() > FEW_PARTS).then(|| Specks::new(kind, frame, detail));
        for (path, is_hole) in paths(feature.parts, feature.points) {
            if is_hole && is_skipped {
                continue;
            }
            if specks.as_mut().is_some_and(|specks| specks.take(path, is_hole, out)) {
                is_skipped = !is_hole;
                continue;
            }
            let (start, mut last) = (out.points.len(), Vertex::new(i32::MIN, 0));
            out.points.resize(start + path.len(), last);
            let mut end = start;
            for vertex in path.iter().map(&snap) {
                out.points[end] = vertex;
                end += usize::from(vertex != last);
                last = vertex;
            }
            end -= usize::from(kind == Kind::Polygon && end > start + 1 && out.points[start] == last);
            out.points.truncate(end);
            if detail.is_top() && end == start + 1 && !is_hole {
                // The least shape that the grid allows, on the side where the part truly is.
                let [dx, dy] = frame.leaning(&path[0]);
                let mut corners = [Vertex::new(last.x + dx, last.y), Vertex::new(last.x, last.y + dy)];
                corners.rotate_left(usize::from(kind == Kind::Polygon && dx != dy));
                out.points.extend(&corners[..1 + usize::from(kind == Kind::Polygon)]);
            }
            // Of many specks, the first is enough to stand for a feature that has nothing else.
            let is_speck =
                end == start + 1 && !detail.is_top() && !std::ptr::eq(&path[0], &feature.points[0]);
            is_skipped = !out.close(1 + usize::from(is_speck), is_hole) && !is_hole;
        }
    }

    pub fn encode(&mut self, style: &Style, detail: Detail, out: &mut Vec<u8>) -> Makeup {
        let Self { layers, items, tags, snapped, tools, .. } = self;
        let paths_of =
            |item: &Item| paths(&snapped.parts[item.parts.clone()], &snapped.points[item.points.clone()]);
        let polygons = || items.iter().filter(|item| item.kind == Kind::Polygon && !item.is_mark);
        let rings = || polygons().flat_map(paths_of).map(|(ring, _)| ring);
        let is_shared = !detail.is_top() && rings().nth(1).is_some();
        let junctions = if is_shared { Junctions::of(rings) } else { Junctions::default() };
        let (mut vertices, mut geometry_bytes) = (0, 0);
        for item in items.iter() {
            tools.finished.clear();
            match item.kind {
                Kind::Line => tools.lines(paths_of(item), detail),
                Kind::Polygon if !item.is_mark => tools.polygons(paths_of(item), &junctions, detail),
                _ => paths_of(item).for_each(|(path, _)| tools.finished.add(path, false)),
            }
            if !tools.finished.parts.is_empty() {
                vertices += tools.finished.points.len();
                geometry_bytes +=
                    layers[item.layer].put_feature(&tags[item.tags.clone()], item.kind, &tools.finished);
            }
        }
        out.clear();
        layers
            .iter()
            .for_each(|layer| layer.put(&style.layers[usize::from(layer.number)], &style.properties, out));
        Makeup { vertices, bytes: out.len(), geometry_bytes, ..self.makeup() }
    }
}

/// A box, measured from the buffer's corner, rounded outward to whole cells.
fn outward([west, north, east, south]: [f32; 4], side: f32) -> [i32; 4] {
    let [west, north] = [west, north].map(|least| (least / side) as i32);
    let [east, south] = [east, south].map(|most| (most / side) as i32 + 1);
    [west, north, east, south].map(|cell| (cell * side as i32 - BUFFER).min(EXTENT + 2 * BUFFER))
}

impl Tools {
    /// A feature that has collapsed leaves a dash.
    fn lines<'a>(&mut self, lines: impl Iterator<Item = (&'a [Vertex], bool)>, detail: Detail) {
        let (out, mut speck) = (&mut self.finished, None);
        let dash = |at: Vertex| [at, Vertex::new(at.x + detail.pen(), at.y)];
        for (line, _) in lines {
            match line {
                [only] => speck = speck.or(Some(*only)),
                _ if detail.is_top() => out.points.extend_from_slice(line),
                _ => self.simplifier.line(line, detail.tolerance, &mut out.points),
            }
            out.close(2, false);
        }
        speck.filter(|_| out.parts.is_empty()).into_iter().for_each(|speck| out.add(&dash(speck), false));
    }

    fn polygons<'a>(
        &mut self,
        rings: impl Iterator<Item = (&'a [Vertex], bool)>,
        junctions: &Junctions,
        detail: Detail,
    ) {
        let (outline, out, mut has_shell) = (&mut self.outline, &mut self.finished, true);
        outline.clear();
        for (ring, is_hole) in rings {
            if is_hole && !has_shell {
                continue;
            }
            match detail.is_top() || ring.len() < 3 {
                true => outline.points.extend_from_slice(ring),
                false => self.simplifier.ring(ring, junctions, detail.tolerance, &mut outline.points),
            }
            has_shell = add_tidied(outline.open(), is_hole, out) || is_hole;
            if !has_shell && detail.is_top() {
                add_stroke(outline.open(), 1, out);
            }
            outline.close(1, is_hole);
        }
        self.mender.mend(out);
        if out.parts.is_empty() {
            outline.paths().for_each(|(ring, _)| add_stroke(ring, detail.pen(), out));
            self.mender.mend(out);
        }
    }
}
