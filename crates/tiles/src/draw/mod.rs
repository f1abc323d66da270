//! Draws one tile from its pile, in as much detail as fits.

mod mvt;
mod simplify;
mod sketch;
mod specks;
mod thin;
mod valid;

use std::sync::Arc;

use i_overlay::i_float::int::point::IntPoint;
use marquet_flow::{Cancel, Result};
use sirocco::Format;
use sirocco::deflate::{Encoder, Flush, Level, compress_bound};

use self::sketch::{Makeup, Sketch};
use self::thin::{Chosen, MARK, choose};
use crate::block::{Block, Head};
use crate::pile::Pile;
use crate::tile::{BUFFER, Point, Tile};

type Vertex = IntPoint<i32>;

/// A tile of no more features is sparse, and keeps them all if they fit.
const FEW_FEATURES: usize = 1000;
/// An attempt is given up at this many times the size limit before compression, or of [`LEAST_ROOM`].
const MOST_RATIO: usize = 12;
const LEAST_ROOM: usize = 500_000;
/// Four pixels. Beyond that, dropping features does less harm than simplifying them.
const FAIR_TOLERANCE: i32 = 32;
/// Here one cell holds the whole tile.
const MOST_SPACING: f32 = 1100.0;
/// With fewer vertices a feature, simplifying gains little.
const SIMPLE_FEATURE: usize = 16;
const LEVEL: Level = Level::new(4);

/// What all tiles have in common.
pub struct Style {
    pub layers: Vec<String>,
    pub properties: Vec<String>,
    pub most_bytes: usize,
    pub is_ranked: bool,
}

impl Style {
    /// The most memory that drawing a tile below the top zoom takes.
    pub fn working_bytes(&self) -> usize {
        80 * self.most_bytes.max(LEAST_ROOM)
    }
}

/// From the world to a tile's units.
#[derive(Clone, Copy)]
struct Frame {
    /// The north-west corner of the buffer.
    corner: Point,
    scale: f64,
}

impl Frame {
    /// A feature's box, measured from the buffer's corner.
    #[inline]
    fn padded_box(self, head: &Head) -> [f32; 4] {
        let sides: [f64; 4] = head.bbox().into();
        std::array::from_fn(|side| ((sides[side] - self.corner[side % 2]) * self.scale) as f32)
    }

    /// For each axis, 1 if a point lies after the nearest unit, and otherwise -1.
    fn leaning(self, point: &Point) -> [i32; 2] {
        [0, 1].map(|axis| if ((point[axis] - self.corner[axis]) * self.scale).fract() < 0.5 { 1 } else { -1 })
    }

    /// Rounds to a grid whose side divides the buffer, and so is the same in all tiles.
    #[inline]
    fn snapper(self, grid: i32) -> impl Fn(&Point) -> Vertex {
        let scale = self.scale / f64::from(grid);
        move |point| {
            // Adding 1.5 × 2^52 leaves the nearest whole number, even a negative one, in the lowest bits.
            let [x, y] = [0, 1]
                .map(|axis| ((point[axis] - self.corner[axis]) * scale + (3u64 << 51) as f64).to_bits());
            Vertex::new(x as i32 * grid - BUFFER, y as i32 * grid - BUFFER)
        }
    }
}

#[derive(Debug, Clone, Copy)]
struct Detail {
    /// How far an outline may move, in units. It is 0 at the top zoom.
    tolerance: i32,
    /// Scales the grids that thin features.
    spacing: f32,
    keeps_long: bool,
}

impl Detail {
    fn is_top(self) -> bool {
        self.tolerance == 0
    }

    fn grid(self) -> i32 {
        1 << (self.tolerance / 2).clamp(1, BUFFER).ilog2()
    }

    /// The width of what stands for a shape that has collapsed.
    fn pen(self) -> i32 {
        if self.is_top() { 1 } else { self.tolerance.clamp(MARK as i32, FAIR_TOLERANCE) }
    }
}

/// A compressed tile, which is empty if nothing is left to draw.
#[derive(Default)]
pub struct Drawing {
    pub bytes: Vec<u8>,
    pub rows: u64,
    pub shortened: u64,
}

pub struct Painter {
    style: Arc<Style>,
    cancel: Cancel,
    sketch: Sketch,
    loaded: Block,
    plain: Vec<u8>,
    compressed: Vec<u8>,
    gzip: Encoder,
}

/// What was made, and by what factor it is too large.
type Excess = (Makeup, f32);

impl Painter {
    pub fn new(style: Arc<Style>, cancel: Cancel) -> Self {
        let (sketch, loaded, plain, compressed) = Default::default();
        Self { style, cancel, sketch, loaded, plain, compressed, gzip: Encoder::new(Format::Gzip, LEVEL) }
    }

    pub fn draw(&mut self, pile: &Pile, tile: Tile, is_top: bool) -> Result<Drawing> {
        let (square, all) = (tile.square(BUFFER), pile.features());
        let frame = Frame { corner: [square.xmin, square.ymin], scale: tile.scale() };
        let mut detail = Detail { tolerance: i32::from(!is_top), spacing: 1.0, keeps_long: true };
        // No feature takes less than four bytes.
        let (mut most, mut chosen) = (self.style.most_bytes / 4, None);
        if !is_top && all > FEW_FEATURES {
            // Thinning that removes little is not worth the loss.
            chosen = Some(self.thin(pile, frame, &mut detail, most)?)
                .filter(|some| all > most || 4 * some.len() < 3 * all);
        }
        loop {
            let (drawing, excess) = self.attempt(pile, chosen.as_deref(), frame, detail)?;
            let Some((makeup, excess)) = excess else { return Ok(drawing) };
            let is_intricate = 2 * makeup.geometry_bytes > makeup.bytes
                && makeup.vertices > SIMPLE_FEATURE * makeup.features;
            if detail.keeps_long && 4 * makeup.long_bytes > makeup.bytes {
                detail.keeps_long = false;
            } else if is_intricate && detail.tolerance < FAIR_TOLERANCE {
                detail.tolerance = FAIR_TOLERANCE.min(detail.tolerance * if excess > 2.0 { 4 } else { 2 });
            } else if detail.spacing >= MOST_SPACING {
                return Ok(drawing);
            } else {
                // The bulk may be in the parts of a few features, which the spacing thins as well.
                if is_intricate {
                    detail.spacing = (detail.spacing * excess.sqrt().clamp(1.5, 4.0)).min(MOST_SPACING);
                    detail.tolerance = detail.tolerance.max(detail.spacing as i32);
                } else {
                    most = (chosen.map_or(all, |chosen| chosen.len()) as f32 * 0.9 / excess) as usize;
                }
                chosen = Some(self.thin(pile, frame, &mut detail, most)?);
            }
        }
    }

    /// Widens the spacing until no more than `most` features are left, or it can widen no more.
    fn thin(&mut self, pile: &Pile, frame: Frame, detail: &mut Detail, most: usize) -> Result<Vec<Chosen>> {
        loop {
            self.cancel.check()?;
            let factor = match choose(pile, frame, detail.spacing, self.style.is_ranked, &mut self.loaded)? {
                Some(chosen) if chosen.len() <= most || detail.spacing >= MOST_SPACING => return Ok(chosen),
                Some(chosen) => (chosen.len() as f32 / most as f32).sqrt().clamp(1.2, 4.0),
                None => 2.0,
            };
            detail.spacing = (detail.spacing * factor).min(MOST_SPACING);
        }
    }

    /// Without a choice, takes every feature.
    fn attempt(
        &mut self,
        pile: &Pile,
        chosen: Option<&[Chosen]>,
        frame: Frame,
        detail: Detail,
    ) -> Result<(Drawing, Option<Excess>)> {
        let (style, sketch) = (&*self.style, &mut self.sketch);
        let (expected, room) = (chosen.map_or(pile.features(), <[_]>::len), style.most_bytes.max(LEAST_ROOM));
        let may_give_up = !detail.is_top() && detail.spacing < MOST_SPACING;
        let (mut rest, mut first, mut unchecked) = (chosen, 0, 0);
        sketch.clear();
        for stored in &pile.0 {
            let after = first + stored.features;
            let own = rest
                .as_mut()
                .and_then(|rest| rest.split_off(..rest.partition_point(|one| one.index < after)));
            let count = own.map_or(stored.features, <[_]>::len);
            if count > 0 {
                self.cancel.check()?;
                let block = stored.block(&mut self.loaded)?;
                for at in 0..count {
                    let (index, fills) =
                        own.map_or((at, false), |own| (own[at].index - first, own[at].fills));
                    let head = &block.heads[index];
                    sketch.add(head, &block.feature(head), fills, (style, frame, detail), expected);
                    unchecked += head.words();
                    if may_give_up && unchecked > room / 16 {
                        let makeup = sketch.makeup();
                        if makeup.vertices > room || makeup.bytes > MOST_RATIO * room {
                            let excess = (expected as f32 / makeup.features as f32).max(1.2);
                            return Ok((Drawing::default(), Some((makeup, excess))));
                        }
                        unchecked = 0;
                    }
                }
            }
            first = after;
        }
        let makeup = sketch.encode(style, detail, &mut self.plain);
        let mut drawing = Drawing { bytes: Vec::new(), rows: sketch.rows, shortened: sketch.shortened };
        if !self.plain.is_empty() {
            self.compressed
                .resize(self.compressed.len().max(compress_bound(Format::Gzip, self.plain.len())), 0);
            drawing.bytes =
                self.gzip.compress(&self.plain, &mut self.compressed, Flush::Finish).output.to_vec();
        }
        let is_too_large = !detail.is_top() && drawing.bytes.len() > style.most_bytes;
        let excess = is_too_large.then_some((makeup, drawing.bytes.len() as f32 / style.most_bytes as f32));
        Ok((drawing, excess))
    }
}
