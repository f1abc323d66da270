use std::ops::{Range, RangeInclusive};

use bytes::{Buf, BufMut};
use marquet_flow::{Error, Result};
use marquet_geo::Bbox;

pub const MAGIC: &[u8] = b"PMTiles";
pub const HEADER_BYTES: usize = 127;
/// The header and the root directory end within this many bytes.
pub const FIRST_BYTES: usize = 16_384;
pub const NONE: u8 = 1;
pub const GZIP: u8 = 2;
pub const MVT: u8 = 1;
const VERSION: u8 = 3;
const PER_DEGREE: f64 = 1e7;

/// Where the data is, and where a map should open, in lon/lat.
#[derive(Debug, Clone, Copy)]
pub struct View {
    pub bounds: Bbox,
    pub centre: [f64; 2],
    pub zoom: u8,
}

pub struct Header {
    pub root: Range<u64>,
    pub metadata: Range<u64>,
    pub leaves: Range<u64>,
    pub data: Range<u64>,
    /// Tiles, entries and distinct contents.
    pub counts: [u64; 3],
    pub internal_compression: u8,
    pub tile_compression: u8,
    pub tile_type: u8,
    pub zooms: RangeInclusive<u8>,
    pub view: View,
}

impl Header {
    pub fn to_bytes(&self) -> Vec<u8> {
        let (mut out, View { bounds, centre, zoom }) = ([MAGIC, &[VERSION]].concat(), self.view);
        let sections = [&self.root, &self.metadata, &self.leaves, &self.data]
            .map(|range| [range.start, range.end - range.start]);
        sections.as_flattened().iter().chain(&self.counts).for_each(|number| out.put_u64_le(*number));
        let is_clustered = 1;
        out.extend([is_clustered, self.internal_compression, self.tile_compression, self.tile_type]);
        out.extend([*self.zooms.start(), *self.zooms.end()]);
        // Readers want some room between the bounds, even around one point.
        for (degrees, outward) in
            [(bounds.xmin, -1.0), (bounds.ymin, -1.0), (bounds.xmax, 1.0), (bounds.ymax, 1.0)]
        {
            out.put_i32_le(
                (degrees * PER_DEGREE + outward).round().clamp(-180.0 * PER_DEGREE, 180.0 * PER_DEGREE)
                    as i32,
            );
        }
        out.push(zoom);
        centre.iter().for_each(|degrees| out.put_i32_le((degrees * PER_DEGREE).round() as i32));
        out
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut rest = match bytes.strip_prefix(MAGIC) {
            Some([VERSION, rest @ ..]) if bytes.len() >= HEADER_BYTES => rest,
            Some([VERSION, ..] | []) => return Err(Error::data("the archive is cut short")),
            Some(_) => return Err(Error::data("only version 3 of PMTiles can be read")),
            None => {
                return Err(
                    Error::data("it is not a PMTiles archive").with_hint("Make one with `marquet tiles`")
                );
            }
        };
        let [root, metadata, leaves, data] = [(); 4].map(|()| {
            let start = rest.get_u64_le();
            start..start.saturating_add(rest.get_u64_le())
        });
        let counts = [(); 3].map(|()| rest.get_u64_le());
        let [_, internal_compression, tile_compression, tile_type, least, most] =
            [(); 6].map(|()| rest.get_u8());
        let degrees = |rest: &mut &[u8]| f64::from(rest.get_i32_le()) / PER_DEGREE;
        let (bounds, zoom) = ([(); 4].map(|()| degrees(&mut rest)).into(), rest.get_u8());
        let view = View { bounds, zoom, centre: [(); 2].map(|()| degrees(&mut rest)) };
        let zooms = least..=most;
        Ok(Self {
            root,
            metadata,
            leaves,
            data,
            counts,
            internal_compression,
            tile_compression,
            tile_type,
            zooms,
            view,
        })
    }
}
