//! Features in memory, laid out so that thinning reads only their heads, and spilling needs no encoding.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use marquet_geo::Bbox;

use crate::shape::{Kind, Part, Shape};
use crate::tile::Point;

/// A feature, or the piece of it in one tile.
#[derive(Debug, Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Head {
    bounds: [f64; 4],
    /// The longer side of the whole feature's box.
    pub size: f32,
    /// Of the whole feature.
    pub area: f32,
    /// `area` to the power of [`WEIGHT_POWER`].
    pub weight: f32,
    /// In words of the block's body.
    start: u32,
    parts: u32,
    pub points: u32,
    tag_bytes: u32,
    pub layer: u16,
    kind: u8,
    pub flags: u8,
}

/// Marks for small polygons grow fewer by 2.5 times a zoom, where their area would by 4, so that they stay visible.
pub const WEIGHT_POWER: f32 = 2.0 / 3.0;

impl Head {
    /// One piece of each row has this flag at each zoom, and has a vertex in the tile proper. It is the one counted.
    pub const HOME: u8 = 1;
    /// Its tags start with an id.
    pub const HAS_ID: u8 = 2;
    /// It covers the tile and its buffer.
    pub const SOLID: u8 = 4;

    pub fn new(kind: Kind, layer: u16, flags: u8, bbox: &Bbox, area: f64) -> Self {
        let (size, area) = ((bbox.xmax - bbox.xmin).max(bbox.ymax - bbox.ymin) as f32, area as f32);
        let weight = if area > 0.0 { area.powf(WEIGHT_POWER) } else { 0.0 };
        Self { bounds: (*bbox).into(), size, area, weight, layer, kind: kind as u8, flags, ..Self::zeroed() }
    }

    pub fn with_bbox(self, bbox: Bbox) -> Self {
        Self { bounds: bbox.into(), ..self }
    }

    pub fn bbox(&self) -> Bbox {
        self.bounds.into()
    }

    pub fn corner(&self) -> Point {
        [self.bounds[0], self.bounds[1]]
    }

    pub fn kind(&self) -> Kind {
        match self.kind {
            1 => Kind::Point,
            2 => Kind::Line,
            _ => Kind::Polygon,
        }
    }

    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// The words of its points, parts and tags.
    fn layout(&self) -> [usize; 3] {
        [2 * self.points as usize, self.parts.div_ceil(2) as usize, self.tag_bytes.div_ceil(8) as usize]
    }

    pub fn words(&self) -> usize {
        self.layout().iter().sum()
    }
}

pub struct Feature<'a> {
    pub points: &'a [Point],
    pub parts: &'a [Part],
    /// For each property its key's number, and an MVT value with its length before it.
    pub tags: &'a [u8],
    /// The tags and whatever follows them, so that a value can be read in one wide load.
    pub from_tags: &'a [u8],
}

#[derive(Debug, Default)]
pub struct Block {
    pub heads: Vec<Head>,
    pub body: Vec<u64>,
}

impl Block {
    /// An empty block with room for a little more than `other` holds.
    pub fn like(other: &Self) -> Self {
        let room = |length: usize| length + length / 16;
        Self {
            heads: Vec::with_capacity(room(other.heads.len())),
            body: Vec::with_capacity(room(other.body.len())),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.heads[..]) + size_of_val(&self.body[..])
    }

    #[inline]
    pub fn feature(&self, head: &Head) -> Feature<'_> {
        let [point_words, part_words, _] = head.layout();
        let (points, rest) = self.body[head.start as usize..].split_at(point_words);
        let (parts, rest) = rest.split_at(part_words);
        Feature {
            points: cast_slice(points),
            parts: &cast_slice(parts)[..head.parts as usize],
            tags: &cast_slice(rest)[..head.tag_bytes as usize],
            from_tags: cast_slice(rest),
        }
    }

    pub fn push(&mut self, head: Head, shape: &Shape, tags: &[u8]) {
        let [start, parts, points, tag_bytes] =
            [self.body.len(), shape.parts.len(), shape.points.len(), tags.len()].map(|count| count as u32);
        let head = Head { start, parts, points, tag_bytes, ..head };
        let [_, part_words, tag_words] = head.layout();
        self.body.extend_from_slice(cast_slice(&shape.points));
        let after = self.body.len();
        self.body.resize(after + part_words + tag_words, 0);
        cast_slice_mut(&mut self.body[after..])[..shape.parts.len()].copy_from_slice(&shape.parts);
        cast_slice_mut(&mut self.body[after + part_words..])[..tags.len()].copy_from_slice(tags);
        self.heads.push(head);
    }

    #[inline]
    pub fn copy(&mut self, head: Head, from: &Block) {
        self.heads.push(Head { start: self.body.len() as u32, ..head });
        self.body.extend_from_slice(&from.body[head.start as usize..][..head.words()]);
    }
}
