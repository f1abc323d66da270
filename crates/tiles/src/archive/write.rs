//! Collects each zoom's tiles and entries apart, and joins them into a clustered archive.

use std::io::Write;
use std::ops::{Range, RangeInclusive};

use bytemuck::{bytes_of, pod_read_unaligned};
use foldhash::HashMap;
use marquet_flow::{Context, Error, Result, Spill};
use marquet_store::{Output, StagedFile, Wrapper};
use serde_json::Value;
use twox_hash::XxHash3_128;

use super::ZoomInfo;
use super::directory::{Entry, encode};
use super::header::{FIRST_BYTES, GZIP, HEADER_BYTES, Header, MVT, View};
use crate::survey::MOST_TILES;
use crate::tile::first_id;

const BUFFER_BYTES: usize = 256 << 10;
/// Tiles that repeat are neighbours, so only the latest are remembered.
const MOST_REMEMBERED: usize = 3500;
const LEAF_ENTRIES: u64 = 4096;
/// This many entries fit in the root at their longest.
const ROOT_ENTRIES: u64 = 600;

/// Bytes that are written once and read back in order, in pieces that end where an append did.
#[derive(Default)]
struct Tape {
    spilled: Vec<Range<u64>>,
    buffer: Vec<u8>,
    length: u64,
}

/// The file that all tapes share.
struct Reel(Option<Spill>, Context);

impl Reel {
    fn append(&mut self, tape: &mut Tape, bytes: &[u8]) -> Result<()> {
        tape.length += bytes.len() as u64;
        tape.buffer.extend_from_slice(bytes);
        if tape.buffer.len() >= BUFFER_BYTES {
            let file = match &mut self.0 {
                Some(file) => file,
                none => none.insert(self.1.spill()?),
            };
            tape.spilled.push(file.append(&tape.buffer)?);
            tape.buffer.clear();
            tape.buffer.shrink_to(2 * BUFFER_BYTES);
        }
        Ok(())
    }

    fn play(&mut self, tape: &Tape, mut take: impl FnMut(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        let mut piece = Vec::new();
        for range in &tape.spilled {
            self.1.cancel.check()?;
            piece.resize((range.end - range.start) as usize, 0);
            self.0.iter().try_for_each(|file| file.read_at(range.start, &mut piece))?;
            take(self, &piece)?;
        }
        take(self, &tape.buffer)
    }
}

#[derive(Default)]
struct Zoom {
    info: ZoomInfo,
    data: Tape,
    /// Their offsets count from the start of `data`. The last is still open to a longer run.
    entries: Tape,
    last: Option<Entry>,
    offsets: HashMap<u128, u64>,
}

pub struct Archiver {
    range: RangeInclusive<u8>,
    zooms: Vec<Zoom>,
    contents: u64,
    reel: Reel,
}

impl Archiver {
    pub fn new(range: RangeInclusive<u8>, context: &Context) -> Self {
        let zooms = range
            .clone()
            .map(|zoom| Zoom { info: ZoomInfo { zoom, ..Default::default() }, ..Default::default() });
        Self { zooms: zooms.collect(), range, contents: 0, reel: Reel(None, context.clone()) }
    }

    /// Within a zoom, places must rise.
    pub fn add(&mut self, zoom: u8, place: u64, count: u64, bytes: &[u8]) -> Result<()> {
        let (id, own) = (first_id(zoom) + place, &mut self.zooms[usize::from(zoom - self.range.start())]);
        own.info.add(count, bytes.len() as u64);
        // The estimate misses the area of a ring that crosses itself, and a run has only 32 bits.
        if own.info.tiles as f64 > MOST_TILES {
            return Err(Error::data(format!(
                "zoom {zoom} makes more than a billion tiles, which is the limit"
            ))
            .with_hint("Give a lower --max-zoom; a map zooms in beyond its last tiles"));
        }
        if own.offsets.len() == MOST_REMEMBERED {
            own.offsets.clear();
        }
        let offset = *own.offsets.entry(XxHash3_128::oneshot(bytes)).or_insert(own.data.length);
        if offset == own.data.length {
            self.reel.append(&mut own.data, bytes)?;
            self.contents += 1;
        }
        match &mut own.last {
            Some(last) if last.offset == offset && last.id + u64::from(last.run) == id => {
                last.run += count as u32
            }
            last => {
                let closed =
                    last.replace(Entry { id, offset, length: bytes.len() as u32, run: count as u32 });
                closed.iter().try_for_each(|closed| self.reel.append(&mut own.entries, bytes_of(closed)))?;
            }
        }
        Ok(())
    }

    pub fn zooms(&self) -> impl Iterator<Item = ZoomInfo> {
        self.zooms.iter().map(|zoom| zoom.info)
    }

    pub fn finish(mut self, metadata: &Value, view: View, mut output: Output) -> Result<StagedFile> {
        if self.contents == 0 {
            // An archive must have a tile.
            self.add(*self.range.start(), 0, 1, &Wrapper::Gzip.compress(&[])?)?;
        }
        for zoom in &mut self.zooms {
            zoom.last.iter().try_for_each(|last| self.reel.append(&mut zoom.entries, bytes_of(last)))?;
        }
        let entries =
            self.zooms.iter().map(|zoom| zoom.entries.length).sum::<u64>() / size_of::<Entry>() as u64;
        let (root, leaves) = self.directories(entries)?;
        let (metadata, mut end) =
            (Wrapper::Gzip.compress(metadata.to_string().as_bytes())?, HEADER_BYTES as u64);
        let mut section = |length: u64| {
            end += length;
            end - length..end
        };
        let header = Header {
            root: section(root.len() as u64),
            metadata: section(metadata.len() as u64),
            leaves: section(leaves.length),
            data: section(self.zooms.iter().map(|zoom| zoom.data.length).sum()),
            counts: [self.zooms().map(|info| info.tiles).sum(), entries, self.contents],
            internal_compression: GZIP,
            tile_compression: GZIP,
            tile_type: MVT,
            zooms: self.range,
            view,
        };
        output.write_all(&[header.to_bytes(), root, metadata].concat())?;
        for tape in [&leaves].into_iter().chain(self.zooms.iter().map(|zoom| &zoom.data)) {
            self.reel.play(tape, |_, piece| Ok(output.write_all(piece)?))?;
        }
        output.finish()
    }

    /// The root, and its leaves if it needs any.
    fn directories(&mut self, entries: u64) -> Result<(Vec<u8>, Tape)> {
        let per_leaf = entries.div_ceil(ROOT_ENTRIES).max(LEAF_ENTRIES) as usize;
        let (mut root, mut leaf, mut leaves, mut start) = (Vec::new(), Vec::new(), Tape::default(), 0);
        let mut close = |leaf: &mut Vec<Entry>, reel: &mut Reel| {
            let bytes = Wrapper::Gzip.compress(&encode(leaf))?;
            root.push(Entry { id: leaf[0].id, offset: leaves.length, length: bytes.len() as u32, run: 0 });
            leaf.clear();
            reel.append(&mut leaves, &bytes)
        };
        for zoom in &self.zooms {
            self.reel.play(&zoom.entries, |reel, piece| {
                for entry in piece.chunks_exact(size_of::<Entry>()).map(pod_read_unaligned::<Entry>) {
                    if leaf.len() == per_leaf {
                        close(&mut leaf, reel)?;
                    }
                    leaf.push(Entry { offset: start + entry.offset, ..entry });
                }
                Ok(())
            })?;
            start += zoom.data.length;
        }
        let alone = Wrapper::Gzip.compress(&encode(&leaf))?;
        if leaf.len() as u64 == entries && HEADER_BYTES + alone.len() <= FIRST_BYTES {
            return Ok((alone, Tape::default()));
        }
        close(&mut leaf, &mut self.reel)?;
        Ok((Wrapper::Gzip.compress(&encode(&root))?, leaves))
    }
}
