//! Walks down from the world's tile, depth first, so that each zoom's tiles come in the order of their ids.
//!
//! A large pile is split block by block on the pool. A small one is a task, with all the tiles below it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use marquet_flow::{Context, Result, Task, Weigh};
use marquet_geo::Bbox;
use marquet_table::InOrder;

use crate::block::Block;
use crate::clip::{Quarters, Scratch};
use crate::draw::{Drawing, Painter, Style};
use crate::pile::{Pile, Shelf, Stored};
use crate::tile::Tile;

/// A task takes a pile of up to this size, whose outlines cross up to about this many tiles.
const TASK_BYTES: usize = 2 << 20;
const TASK_TILES: f64 = 20_000.0;
/// Drawing takes up to this many times the memory of a small pile, with its piles below and their tiles.
const WORK_FACTOR: usize = 5;

/// Consecutive tiles of one zoom that look the same.
pub struct Drawn {
    pub zoom: u8,
    pub place: u64,
    pub count: u64,
    pub drawing: Drawing,
}

impl Weigh for Drawn {
    fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.drawing.bytes.len()
    }
}

type Node = (Tile, Pile);

pub struct Pyramid {
    /// The next is last.
    waiting: Vec<Node>,
    /// It has been drawn, and is split when the next task is wanted.
    unsplit: Option<Node>,
    zooms: RangeInclusive<u8>,
    style: Arc<Style>,
    shelf: Shelf,
    context: Context,
}

impl Pyramid {
    pub fn new(pile: Pile, zooms: RangeInclusive<u8>, style: Style, shelf: Shelf, context: &Context) -> Self {
        let waiting = vec![(Tile::WORLD, pile)];
        Self { waiting, unsplit: None, zooms, style: style.into(), shelf, context: context.clone() }
    }

    fn next_task(&mut self) -> Result<Option<Task<Drawn>>> {
        let (top, task_bytes) =
            (*self.zooms.end(), TASK_BYTES.min(self.context.memory.morsels.capacity() / 16));
        loop {
            if let Some((tile, pile)) = self.unsplit.take() {
                let piles = self.split(tile, pile, task_bytes)?;
                wait_in_order(tile, piles, &mut self.waiting);
            }
            let Some((tile, pile)) = self.waiting.pop() else { return Ok(None) };
            let tiles = pile.0.iter().map(|stored| stored.reach).sum::<f64>() * f64::from(1u32 << top);
            let is_small = pile.bytes() <= task_bytes && tiles <= TASK_TILES;
            let goes_down = tile.zoom == top || is_small || pile.0.iter().all(|stored| stored.is_solid);
            self.unsplit = (!goes_down).then(|| (tile, pile.clone()));
            if goes_down || self.zooms.contains(&tile.zoom) {
                return self.task((tile, pile), goes_down, task_bytes).map(Some);
            }
        }
    }

    fn task(&self, (tile, pile): Node, goes_down: bool, allowance: usize) -> Result<Task<Drawn>> {
        let (morsels, wanted) = (&self.context.memory.morsels, WORK_FACTOR * pile.bytes());
        let bytes = match tile.zoom == *self.zooms.end() {
            true if 2 * pile.bytes() > morsels.capacity() => {
                let refusal = morsels.refusal(2 * pile.bytes(), &format!("tile {tile} of the top zoom"));
                let hint = format!(
                    "{}, or fewer --columns, or a higher --max-zoom if its features lie apart",
                    refusal.hint().unwrap_or_default()
                );
                return Err(refusal.with_hint(hint));
            }
            true => wanted,
            false => wanted.min(self.style.working_bytes()),
        };
        let (bytes, ahead) = ((bytes + 2 * allowance).min(morsels.capacity()), self.style.working_bytes());
        let reservation =
            self.context.reserve_morsel(bytes, ahead * self.context.pool.workers(), "a tile")?;
        let (style, cancel, zooms) = (self.style.clone(), self.context.cancel.clone(), self.zooms.clone());
        let branch = move || Branch {
            waiting: vec![(tile, pile)],
            ready: Vec::new(),
            goes_down,
            zooms,
            painter: Painter::new(style, cancel),
            scratch: Scratch::default(),
        };
        Ok(Task::stream(reservation, 2 * allowance, std::iter::once_with(branch).flatten()))
    }

    fn split(&self, tile: Tile, pile: Pile, task_bytes: usize) -> Result<[Pile; 4]> {
        let (shelves, mut running) =
            (Arc::new([(); 4].map(|()| self.shelf.another())), InOrder::new(&self.context));
        let (mut piles, mut blocks) = (<[Pile; 4]>::default(), pile.0.into_iter().peekable());
        let mut gather =
            |parts: [Pile; 4]| piles.iter_mut().zip(parts).for_each(|(pile, part)| pile.0.extend(part.0));
        while let Some(first) = blocks.next() {
            let (mut bytes, mut part, shelves) = (first.bytes, Pile(vec![first]), shelves.clone());
            while let Some(next) = blocks.next_if(|next| bytes + next.bytes <= task_bytes) {
                bytes += next.bytes;
                part.0.push(next);
            }
            running.start(2 * bytes, move || {
                quarter(tile, part, &mut Scratch::default(), |child, stored| shelves[child].keep(stored))
            });
            while let Some(parts) = running.next_due()? {
                gather(parts);
            }
        }
        while let Some(parts) = running.next_remaining()? {
            gather(parts);
        }
        Ok(piles)
    }
}

impl Iterator for Pyramid {
    type Item = Result<Task<Drawn>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_task().transpose()
    }
}

fn quarter(
    tile: Tile,
    pile: Pile,
    scratch: &mut Scratch,
    keep: impl Fn(usize, Stored) -> Result<Arc<Stored>>,
) -> Result<[Pile; 4]> {
    let (quarters, mut piles) = (Quarters::of(tile), <[Pile; 4]>::default());
    if let Some(child) =
        quarters.only(&pile.0.iter().fold(Bbox::EMPTY, |all, stored| all.union(&stored.bbox)))
    {
        piles[child] = pile;
        return Ok(piles);
    }
    let (mut blocks, mut loaded) = (<[Block; 4]>::default(), Block::default());
    for stored in pile.0 {
        quarters.split(stored.block(&mut loaded)?, scratch, &mut blocks);
    }
    for (child, block) in blocks.into_iter().enumerate().filter(|(_, block)| !block.heads.is_empty()) {
        piles[child].0.push(keep(child, Stored::held(block))?);
    }
    Ok(piles)
}

fn wait_in_order(parent: Tile, piles: [Pile; 4], waiting: &mut Vec<Node>) {
    let start = waiting.len();
    waiting.extend(parent.children().into_iter().zip(piles).filter(|(_, pile)| !pile.0.is_empty()));
    waiting[start..].sort_by_key(|(tile, _)| std::cmp::Reverse(tile.place()));
}

/// The tiles of one task.
struct Branch {
    waiting: Vec<Node>,
    ready: Vec<Drawn>,
    goes_down: bool,
    zooms: RangeInclusive<u8>,
    painter: Painter,
    scratch: Scratch,
}

impl Branch {
    fn visit(&mut self, (tile, pile): Node) -> Result<()> {
        // Below a tile that is covered by all its features, each zoom is one tile many times over.
        let (top, is_solid) = (*self.zooms.end(), pile.0.iter().all(|stored| stored.is_solid));
        for zoom in tile.zoom.max(*self.zooms.start())..=if is_solid { top } else { tile.zoom } {
            let (count, drawing) =
                (1 << (2 * (zoom - tile.zoom)), self.painter.draw(&pile, tile, zoom == top)?);
            self.ready.push(Drawn { zoom, place: tile.place() * count, count, drawing });
        }
        if self.goes_down && !is_solid && tile.zoom < top {
            let piles = quarter(tile, pile, &mut self.scratch, |_, stored| Ok(stored.into()))?;
            wait_in_order(tile, piles, &mut self.waiting);
        }
        Ok(())
    }
}

impl Iterator for Branch {
    type Item = Result<Drawn>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let node = self.waiting.pop()?;
            if let Err(error) = self.visit(node) {
                return Some(Err(error));
            }
        }
        self.ready.pop().map(Ok)
    }
}
