//! Thins the parts of one feature that are too small to draw, such as an archipelago's islands or a forest's clearings.

use foldhash::HashSet;

use super::thin::{LINE_CELL, mark_side};
use super::valid::add_rectangle;
use super::{Detail, Frame, Vertex};
use crate::shape::{Kind, Shape, area, bounds};
use crate::tile::{BUFFER, EXTENT, Point};

pub struct Specks {
    kind: Kind,
    frame: Frame,
    /// Of a cell, in units.
    side: f64,
    taken: HashSet<([i32; 2], bool)>,
    /// The area, in cells, of islands and of holes that no square stands for yet.
    owed: [f64; 2],
}

impl Specks {
    pub fn new(kind: Kind, frame: Frame, detail: Detail) -> Self {
        // A ring not much larger than the tolerance would lose its area to simplification.
        let side = match kind {
            Kind::Line => LINE_CELL * detail.spacing,
            _ => mark_side(detail.spacing).max(4.0 * detail.tolerance as f32),
        };
        Self { kind, frame, side: side.into(), taken: HashSet::default(), owed: [1.0, 0.0] }
    }

    /// Returns whether the path is dealt with. A cell keeps one short line, and small rings add up to squares.
    pub fn take(&mut self, path: &[Point], is_hole: bool, out: &mut Shape<Vertex>) -> bool {
        let (bbox, to_cells) = (bounds(path), self.frame.scale / self.side);
        if (bbox.xmax - bbox.xmin).max(bbox.ymax - bbox.ymin) * to_cells > 1.0 {
            return false;
        }
        let cell = [0, 1].map(|axis| ((path[0][axis] - self.frame.corner[axis]) * to_cells) as i32);
        if self.kind == Kind::Line {
            return !self.taken.insert((cell, false));
        }
        let owed = &mut self.owed[usize::from(is_hole)];
        *owed += area(path).abs() * to_cells * to_cells;
        if *owed >= 1.0 && self.taken.insert((cell, is_hole)) {
            *owed -= 1.0;
            let sides = [cell[0], cell[1], cell[0] + 1, cell[1] + 1];
            add_rectangle(
                sides.map(|side| (side * self.side as i32 - BUFFER).min(EXTENT + 2 * BUFFER)),
                is_hole,
                out,
            );
        }
        true
    }
}
