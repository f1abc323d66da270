//! Chooses the features of a crowded tile. Where two compete for a cell of a grid, the earlier wins.
//!
//! Unless they are ranked, points draw lots instead: in spatial order, the first of each cell would form a lattice.

use marquet_flow::Result;
use marquet_table::intern::Interner;

use twox_hash::XxHash3_64;

use super::Frame;
use crate::block::{Block, Head, WEIGHT_POWER};
use crate::pile::Pile;
use crate::shape::Kind;
use crate::tile::{BUFFER, EXTENT};

/// Sides of cells in units, at a spacing of 1: four pixels, one, and half of one.
pub const POINT_CELL: f32 = 32.0;
pub const LINE_CELL: f32 = 8.0;
pub const MARK: f32 = 4.0;
/// A quarter of a point's cell that holds this many keeps one of its own, so that the densest places stand out.
const DENSE_POINTS: f32 = 16.0;
/// However little a square of this many cells a side holds, it gets a mark.
const SURE_CELLS: f32 = 16.0;
/// The share of a cell that small polygons must cover to be sure of a mark, and for that to fill the cell.
const FULL: f32 = 0.5;
/// Polygons no larger than a cell, with their centres in it, cover at most this many cells unless they overlap.
const DEEPEST_COVER: f32 = 4.0;
/// How deep polygons may lie on each other at a spacing of 1. It falls with the square of the spacing.
const DEEPEST_STACK: f32 = 2048.0;
const MOST_CELLS: usize = 250_000;
const ACROSS: f32 = (EXTENT + 2 * BUFFER) as f32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chosen {
    /// Its place in the pile.
    pub index: usize,
    /// It stands for small polygons that cover its cells.
    pub fills: bool,
}

#[derive(Clone, Copy)]
struct Cell {
    winner: usize,
    lot: u32,
    /// For polygons, as shares of the cell. A point weighs 1.
    area: f32,
    weight: f32,
}

/// Features compete only within a layer and one of these, and lines and polygons only with those of their size.
#[derive(Clone, Copy)]
enum Grid {
    Marks,
    SureMarks,
    Points,
    DensePoints,
    Multipoints,
    Lines,
    Polygons,
}

struct Thinner {
    keys: Interner<u64>,
    cells: Vec<Cell>,
    chosen: Vec<Chosen>,
    frame: Frame,
    is_ranked: bool,
    spacing: f32,
    mark: f32,
    /// What turns an area and a weight in the world into a share of a mark's cell.
    to_share: [f32; 2],
}

/// The side of a mark's cell.
pub fn mark_side(spacing: f32) -> f32 {
    (MARK * spacing).round()
}

/// `None` if the grids are too fine to keep in memory.
pub fn choose(
    pile: &Pile,
    frame: Frame,
    spacing: f32,
    is_ranked: bool,
    scratch: &mut Block,
) -> Result<Option<Vec<Chosen>>> {
    let mark = mark_side(spacing);
    let to_share = (frame.scale as f32 / mark).powi(2);
    let mut thinner = Thinner {
        keys: Interner::with_capacity(pile.features().min(MOST_CELLS / 16)),
        cells: Vec::new(),
        chosen: Vec::new(),
        frame,
        is_ranked,
        spacing,
        mark,
        to_share: [to_share, to_share.powf(WEIGHT_POWER)],
    };
    let mut index = 0;
    for stored in &pile.0 {
        for head in stored.heads(scratch)? {
            thinner.add(head, index);
            index += 1;
            if thinner.cells.len().max(thinner.chosen.len()) > MOST_CELLS {
                return Ok(None);
            }
        }
    }
    Ok(Some(thinner.finish()))
}

impl Thinner {
    #[inline(always)]
    fn cell(&mut self, grid: Grid, class: u32, layer: u16, [x, y]: [u16; 2], index: usize) -> &mut Cell {
        let key = (grid as u64) << 56
            | u64::from(class) << 48
            | u64::from(layer) << 32
            | u64::from(x) << 16
            | u64::from(y);
        let number = self.keys.intern(key, |_| true) as usize;
        if number == self.cells.len() {
            self.cells.push(Cell { winner: index, lot: u32::MAX, area: 0.0, weight: 0.0 });
        }
        &mut self.cells[number]
    }

    #[inline(always)]
    fn add(&mut self, head: &Head, index: usize) {
        let ([west, north, east, south], layer) = (self.frame.padded_box(head), head.layer);
        let (size, mark) = ((head.size * self.frame.scale as f32).min(ACROSS), self.mark);
        let centre = |side: f32| [west + east, north + south].map(|twice| (twice * (0.5 / side)) as u16);
        let class = |side: f32| ((size / side) as u32 + 1).next_power_of_two().ilog2();
        let is_large = |side: f32| size > side * self.spacing;
        let (grid, class, side) = match head.kind() {
            Kind::Polygon if size <= mark => {
                self.spread(head, [west, north, east, south].map(|side| side / mark), index);
                (Grid::SureMarks, 0, SURE_CELLS * mark)
            }
            Kind::Point if !is_large(POINT_CELL) => {
                // A lot that comes from the place is the same at every zoom, so a point that has appeared stays.
                let lot = if self.is_ranked {
                    0
                } else {
                    XxHash3_64::oneshot(bytemuck::bytes_of(&head.corner())) as u32
                };
                for (grid, side) in [(Grid::Points, POINT_CELL), (Grid::DensePoints, POINT_CELL / 2.0)] {
                    let cell = self.cell(grid, 0, layer, centre(side * self.spacing), index);
                    cell.weight += 1.0;
                    if lot < cell.lot {
                        (cell.winner, cell.lot) = (index, lot);
                    }
                }
                return;
            }
            Kind::Line if !is_large(LINE_CELL) => (Grid::Lines, 0, LINE_CELL * self.spacing),
            // What can be told apart is thinned only to make the tile fit.
            _ if self.spacing == 1.0 => return self.chosen.push(Chosen { index, fills: false }),
            Kind::Point => (Grid::Multipoints, class(POINT_CELL * self.spacing), POINT_CELL * self.spacing),
            Kind::Line => (Grid::Lines, class(LINE_CELL * self.spacing), LINE_CELL * self.spacing),
            Kind::Polygon => {
                let (class, to_units) = (class(mark), self.to_share[0] * mark * mark);
                let (side, area) =
                    (mark * (1 << class) as f32, (head.area * to_units).min((east - west) * (south - north)));
                let cell = self.cell(Grid::Polygons, class, layer, centre(side), index);
                cell.area += area / (side * side);
                let is_seen = cell.area <= DEEPEST_COVER.max(DEEPEST_STACK / self.spacing.powi(2));
                return self.chosen.extend(is_seen.then_some(Chosen { index, fills: false }));
            }
        };
        if self.cell(grid, class, layer, centre(side), index).winner == index {
            self.chosen.push(Chosen { index, fills: false });
        }
    }

    /// Shares a small polygon among the cells that its box, given in cells, lies in.
    #[inline(always)]
    fn spread(&mut self, head: &Head, [west, north, east, south]: [f32; 4], index: usize) {
        let along = |least: f32, most: f32| {
            let (first, next) = (least as u16, f32::from(least as u16 + 1));
            let share = if most > next { (next - least) / (most - least) } else { 1.0 };
            [(first, share), (first + 1, 1.0 - share)].into_iter().take(1 + usize::from(most > next))
        };
        let (area, weight) = (head.area * self.to_share[0], head.weight * self.to_share[1]);
        for (x, of_width) in along(west, east) {
            for (y, of_height) in along(north, south) {
                let cell = self.cell(Grid::Marks, 0, head.layer, [x, y], index);
                cell.area += area * of_width * of_height;
                cell.weight += weight * of_width * of_height;
            }
        }
    }

    /// A cell's weight is its chance of a mark, so that marks are as dense as what they stand for.
    fn finish(mut self) -> Vec<Chosen> {
        for (key, cell) in self.keys.keys.iter().zip(&self.cells) {
            // The R2 sequence, which spreads thresholds evenly without a pattern that the eye picks out.
            let [x, y] = [(key >> 16) as u16, *key as u16].map(u32::from);
            let dither = x.wrapping_mul(3_242_174_889).wrapping_add(y.wrapping_mul(2_447_445_414));
            let is = |grid: Grid| key >> 56 == grid as u64;
            if is(Grid::Points)
                || is(Grid::DensePoints) && cell.weight >= DENSE_POINTS
                || is(Grid::Marks) && cell.weight > FULL * (dither as f32 / u32::MAX as f32)
            {
                self.chosen.push(Chosen { index: cell.winner, fills: cell.area >= FULL });
            }
        }
        self.chosen.sort_by_key(|chosen| (chosen.index, !chosen.fills));
        self.chosen.dedup_by_key(|chosen| chosen.index);
        self.chosen
    }
}
