//! Reads any tool's archive, by ranges.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use marquet_flow::{Context, Error, Result};
use marquet_geo::Bbox;
use marquet_store::{Fetch, Input};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::directory::{Entry, decode};
use super::header::{FIRST_BYTES, GZIP, Header, NONE};
use super::{LayerInfo, ZoomInfo};
use crate::tile::{Tile, first_id};

/// The most that a directory or the metadata may take, decompressed.
const MOST_BYTES: usize = 32 << 20;
const MOST_DEPTH: usize = 4;
const LEAVES_AHEAD: usize = 16;
/// The last zoom whose ids fit in 64 bits with those of the next.
const LAST_ZOOM: u8 = 30;

/// What an archive's header and metadata say.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ArchiveInfo {
    /// `mvt`, or an image format.
    pub tile_type: &'static str,
    pub compression: &'static str,
    pub min_zoom: u8,
    pub max_zoom: u8,
    pub bounds: Bbox,
    /// The longitude, latitude and zoom at which a map should open.
    pub center: (f64, f64, u8),
    pub name: Option<String>,
    pub attribution: Option<String>,
    pub layers: Vec<LayerInfo>,
    /// Empty until [`Tileset::counted`].
    pub zooms: Vec<ZoomInfo>,
}

/// An open PMTiles archive.
pub struct Tileset {
    input: Input,
    header: Header,
    root: Arc<[Entry]>,
    info: ArchiveInfo,
    /// A map asks for neighbours, which mostly share a leaf.
    last_leaf: Mutex<Option<(u64, Arc<[Entry]>)>>,
    context: Context,
}

fn damaged() -> Error {
    Error::data("the archive is damaged")
}

fn compression_name(code: u8) -> &'static str {
    ["unknown", "none", "gzip", "brotli", "zstd"].get(usize::from(code)).unwrap_or(&"unknown")
}

fn unpacked(bytes: &[u8], header: &Header) -> Result<Vec<u8>> {
    match header.internal_compression {
        NONE => Ok(bytes.to_vec()),
        GZIP => sirocco::decompress(sirocco::Format::Gzip, bytes, MOST_BYTES).map_err(|_| damaged()),
        other => Err(Error::data(format!(
            "directories compressed with {} cannot be read",
            compression_name(other)
        ))),
    }
}

fn entries(bytes: &[u8], header: &Header) -> Result<Arc<[Entry]>> {
    Ok(decode(&unpacked(bytes, header)?).ok_or_else(damaged)?.into())
}

impl Tileset {
    #[doc(hidden)]
    pub fn open(input: Input, context: &Context) -> Result<Self> {
        let name = input.name().clone();
        input
            .seekable(context)
            .and_then(|input| Self::read(input, context))
            .map_err(|error| error.in_file(name))
    }

    fn read(input: Input, context: &Context) -> Result<Self> {
        let size = input.file().size.unwrap_or(0);
        let first = input.fetch(0..size.min(FIRST_BYTES as u64), context).wait()?;
        let header = Header::parse(&first)?;
        if [&header.root, &header.metadata, &header.leaves, &header.data]
            .iter()
            .any(|section| section.end > size)
        {
            return Err(Error::data("the archive is cut short"));
        }
        let section = |range: &Range<u64>| match range.end as usize {
            end if end <= first.len() => Ok(first.slice(range.start as usize..end)),
            _ if range.end - range.start > MOST_BYTES as u64 => Err(damaged()),
            _ => input.fetch(range.clone(), context).wait(),
        };
        let metadata: Value = match header.metadata.is_empty() {
            true => Value::Null,
            false => serde_json::from_slice(&unpacked(&section(&header.metadata)?, &header)?)
                .map_err(|_| damaged())?,
        };
        let (text, view) = (|key: &str| metadata[key].as_str().map(String::from), header.view);
        let info = ArchiveInfo {
            tile_type: ["unknown", "mvt", "png", "jpeg", "webp", "avif", "mlt"]
                .get(usize::from(header.tile_type))
                .unwrap_or(&"unknown"),
            compression: compression_name(header.tile_compression),
            min_zoom: *header.zooms.start(),
            max_zoom: *header.zooms.end(),
            bounds: view.bounds,
            center: (view.centre[0], view.centre[1], view.zoom),
            name: text("name"),
            attribution: text("attribution"),
            layers: serde_json::from_value(metadata["vector_layers"].clone()).unwrap_or_default(),
            zooms: Vec::new(),
        };
        let root = entries(&section(&header.root)?, &header)?;
        Ok(Self { input, header, root, info, last_leaf: Mutex::default(), context: context.clone() })
    }

    pub fn info(&self) -> &ArchiveInfo {
        &self.info
    }

    /// The same with the tiles of each zoom, for which every directory is read.
    pub fn counted(&self) -> Result<ArchiveInfo> {
        let mut zooms = BTreeMap::new();
        self.count(&self.root, &mut 0, MOST_DEPTH, &mut zooms)
            .map_err(|error| error.in_file(self.input.name()))?;
        Ok(ArchiveInfo { zooms: zooms.into_values().collect(), ..self.info.clone() })
    }

    /// Ids must rise from `next`, so no directory is counted twice.
    fn count(
        &self,
        directory: &[Entry],
        next: &mut u64,
        depth: usize,
        zooms: &mut BTreeMap<u8, ZoomInfo>,
    ) -> Result<()> {
        let mut leaves = directory.iter().filter(|entry| entry.run == 0).map(|leaf| self.fetch(leaf));
        let mut fetched: VecDeque<_> = leaves.by_ref().take(LEAVES_AHEAD).collect();
        self.context.cancel.check()?;
        for entry in directory {
            if entry.id < *next || entry.id >= first_id(LAST_ZOOM + 1) || depth == 0 {
                return Err(damaged());
            }
            if let Some(leaf) = fetched.pop_front_if(|_| entry.run == 0) {
                fetched.extend(leaves.next());
                self.count(&entries(&leaf?.wait()?, &self.header)?, next, depth - 1, zooms)?;
            }
            let (mut id, end) = (entry.id, (entry.id + u64::from(entry.run)).min(first_id(LAST_ZOOM + 1)));
            while id < end {
                let zoom = ((3 * id + 1).ilog2() / 2) as u8;
                let tiles = end.min(first_id(zoom + 1)) - id;
                zooms
                    .entry(zoom)
                    .or_insert(ZoomInfo { zoom, ..Default::default() })
                    .add(tiles, entry.length.into());
                id += tiles;
            }
            *next = end.max(*next).max(entry.id + 1);
        }
        Ok(())
    }

    fn fetch(&self, entry: &Entry) -> Result<Fetch> {
        let section = if entry.run == 0 { &self.header.leaves } else { &self.header.data };
        let is_inside = entry.end() <= section.end - section.start
            && (entry.run > 0 || entry.length as usize <= MOST_BYTES);
        let fetch =
            || self.input.fetch(section.start + entry.offset..section.start + entry.end(), &self.context);
        is_inside.then(fetch).ok_or_else(damaged)
    }

    /// A tile as it is stored, under the archive's compression; `None` if it is empty.
    pub fn tile(&self, zoom: u8, x: u32, y: u32) -> Result<Option<Bytes>> {
        if zoom > LAST_ZOOM || x.max(y) >> zoom > 0 {
            return Ok(None);
        }
        let (id, mut directory) = (first_id(zoom) + Tile { zoom, x, y }.place(), self.root.clone());
        for _ in 0..MOST_DEPTH {
            match directory[..directory.partition_point(|entry| entry.id <= id)].last() {
                Some(leaf) if leaf.run == 0 => directory = self.leaf(leaf)?,
                Some(entry) if id - entry.id < entry.run.into() => {
                    return self.fetch(entry)?.wait().map(Some);
                }
                _ => return Ok(None),
            }
        }
        Err(damaged())
    }

    fn leaf(&self, entry: &Entry) -> Result<Arc<[Entry]>> {
        if let Some((_, leaf)) = self.last_leaf.lock().clone().filter(|(offset, _)| *offset == entry.offset) {
            return Ok(leaf);
        }
        let leaf = entries(&self.fetch(entry)?.wait()?, &self.header)?;
        Ok(self.last_leaf.lock().insert((entry.offset, leaf)).1.clone())
    }
}
