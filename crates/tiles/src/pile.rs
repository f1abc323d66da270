//! The features of one tile, in blocks that are held or spilled.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use marquet_flow::{Context, Reservation, Result, Share, Spill};
use marquet_geo::Bbox;

use crate::block::{Block, Head};

/// More is spilled even if memory would allow it, since touching new memory costs as much as writing a file.
const MOST_HELD: usize = 160 << 20;

#[derive(Clone, Default)]
pub struct Pile(pub Vec<Arc<Stored>>);

pub struct Stored {
    pub features: usize,
    pub bytes: usize,
    pub bbox: Bbox,
    /// The width and height of the features that are not solid, summed. It stands for the tiles along their outlines.
    pub reach: f64,
    pub is_solid: bool,
    place: Place,
}

enum Place {
    Held { block: Block, _reservation: Option<Reservation> },
    Spilled { file: Arc<Spill>, heads: Range<u64>, body: Range<u64> },
}

impl Pile {
    pub fn features(&self) -> usize {
        self.0.iter().map(|stored| stored.features).sum()
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|stored| stored.bytes).sum()
    }
}

impl Stored {
    /// The caller accounts for its memory.
    pub fn held(block: Block) -> Self {
        let (mut bbox, mut reach, mut is_solid) = (Bbox::EMPTY, 0.0, true);
        for head in &block.heads {
            let own = head.bbox();
            bbox.add(&own);
            is_solid &= head.has(Head::SOLID);
            reach += if head.has(Head::SOLID) { 0.0 } else { own.xmax - own.xmin + own.ymax - own.ymin };
        }
        let (features, bytes) = (block.heads.len(), block.bytes());
        Self { features, bytes, bbox, reach, is_solid, place: Place::Held { block, _reservation: None } }
    }

    pub fn heads<'a>(&'a self, scratch: &'a mut Block) -> Result<&'a [Head]> {
        match &self.place {
            Place::Held { block, .. } => Ok(&block.heads),
            Place::Spilled { file, heads, .. } => {
                read(file, heads, &mut scratch.heads).map(|()| &scratch.heads[..])
            }
        }
    }

    pub fn block<'a>(&'a self, scratch: &'a mut Block) -> Result<&'a Block> {
        match &self.place {
            Place::Held { block, .. } => Ok(block),
            Place::Spilled { file, heads, body } => {
                read(file, heads, &mut scratch.heads)?;
                read(file, body, &mut scratch.body).map(|()| &*scratch)
            }
        }
    }
}

fn read<T: Pod>(file: &Spill, range: &Range<u64>, out: &mut Vec<T>) -> Result<()> {
    out.resize((range.end - range.start) as usize / size_of::<T>(), T::zeroed());
    file.read_at(range.start, cast_slice_mut(out))
}

/// Keeps the blocks of one pile. Each has its own file, which goes as soon as the pile is drawn and split.
pub struct Shelf {
    memory: Share,
    file: OnceLock<Result<Arc<Spill>>>,
    context: Context,
}

impl Shelf {
    pub fn new(context: &Context) -> Self {
        let memory = context.memory.sink.portion(MOST_HELD.min(context.memory.sink.capacity() / 2));
        Self { memory, file: OnceLock::new(), context: context.clone() }
    }

    /// A shelf for another pile, within the same memory.
    pub fn another(&self) -> Self {
        Self { memory: self.memory.clone(), file: OnceLock::new(), context: self.context.clone() }
    }

    pub fn keep(&self, mut stored: Stored) -> Result<Arc<Stored>> {
        let Place::Held { block, _reservation: reservation } = &mut stored.place else {
            return Ok(stored.into());
        };
        *reservation = self.memory.try_reserve(stored.bytes);
        if reservation.is_none() {
            let file = self.file.get_or_init(|| self.context.spill().map(Arc::new)).clone()?;
            let (heads, body) =
                (file.append(cast_slice(&block.heads))?, file.append(cast_slice(&block.body))?);
            stored.place = Place::Spilled { file, heads, body };
        } else if block.body.capacity() > block.body.len() + block.body.len() / 8 {
            *block = Block { heads: block.heads.clone(), body: block.body.clone() };
        }
        Ok(stored.into())
    }
}
