//! The bytes of a Mapbox Vector Tile, version 2.1.

use std::ops::Range;

use marquet_table::intern::{DIGESTED_FROM, Interner, text_key};
use marquet_table::varint::{self, field_length, put, put_field};

use super::Vertex;
use crate::block::Feature;
use crate::shape::{Kind, Shape};
use crate::tile::EXTENT;

const MOVE_TO: u64 = 1;
const LINE_TO: u64 = 2;
const CLOSE_PATH: u8 = 15;
/// No style depends on a value of more bytes, so these go first when a tile is too large.
pub const LONG_VALUE: usize = 256;

pub struct Layer {
    pub number: u16,
    features: Vec<u8>,
    /// For each property, one more than its index among the keys, or 0 if it is not used.
    key_of: Vec<u32>,
    keys: Vec<usize>,
    known: Interner<u128>,
    values: Vec<u8>,
    /// Where each value ends.
    value_ends: Vec<usize>,
    pub long_bytes: usize,
}

impl Layer {
    pub fn new(number: u16, properties: usize, features: usize) -> Self {
        Self {
            number,
            features: Vec::with_capacity(32 * features),
            key_of: vec![0; properties],
            keys: Vec::new(),
            known: Interner::with_capacity(2 * features),
            values: Vec::with_capacity(32 * features),
            value_ends: Vec::with_capacity(2 * features),
            long_bytes: 0,
        }
    }

    pub fn value_bytes(&self) -> usize {
        self.values.len()
    }

    /// Appends a feature's id and tags to `out`, as its first fields. Returns whether a long value was left out.
    pub fn put_tags(&mut self, feature: &Feature, has_id: bool, keeps_long: bool, out: &mut Vec<u8>) -> bool {
        let (mut rest, mut is_shortened) = (feature.tags, false);
        if let Some(id) = has_id.then(|| varint::take(&mut rest)).flatten() {
            out.push(1 << 3);
            put(id, out);
        }
        let start = begin(2, out);
        while let Some(key) = varint::take(&mut rest) {
            let from = feature.tags.len() - rest.len();
            let length = varint::take(&mut rest).unwrap_or(0) as usize;
            rest = &rest[length..];
            if length > LONG_VALUE && !keeps_long {
                is_shortened = true;
                continue;
            }
            if self.key_of[key as usize] == 0 {
                self.keys.push(key as usize);
                self.key_of[key as usize] = self.keys.len() as u32;
            }
            put(u64::from(self.key_of[key as usize] - 1), out);
            put(self.value(feature.from_tags, from..feature.tags.len() - rest.len()).into(), out);
        }
        end(start, out);
        is_shortened
    }

    #[inline]
    fn value(&mut self, bytes: &[u8], range: Range<usize>) -> u32 {
        let (key, value) = (text_key(bytes, range.start as i32, range.end as i32), &bytes[range]);
        let is_same = |number: u32| {
            value.len() < DIGESTED_FROM || self.values[..self.value_ends[number as usize]].ends_with(value)
        };
        let number = self.known.intern(key, is_same);
        if number as usize == self.value_ends.len() {
            self.values.push(4 << 3 | 2);
            self.values.extend_from_slice(value);
            self.value_ends.push(self.values.len());
            self.long_bytes += if value.len() > LONG_VALUE { value.len() } else { 0 };
        }
        number
    }

    /// Returns the size of the geometry.
    pub fn put_feature(&mut self, tags: &[u8], kind: Kind, shape: &Shape<Vertex>) -> usize {
        let out = &mut self.features;
        let feature = begin(2, out);
        out.extend_from_slice(tags);
        out.extend([3 << 3, kind as u8]);
        let (geometry, mut cursor) = (begin(4, out), Vertex::new(0, 0));
        let mut steps = |command: u64, path: &[Vertex], out: &mut Vec<u8>| {
            put((path.len() as u64) << 3 | command, out);
            for vertex in path {
                put(varint::zigzag((vertex.x - cursor.x).into()), out);
                put(varint::zigzag((vertex.y - cursor.y).into()), out);
                cursor = *vertex;
            }
        };
        for (path, _) in shape.paths() {
            if kind == Kind::Point {
                steps(MOVE_TO, path, out);
                continue;
            }
            steps(MOVE_TO, &path[..1], out);
            steps(LINE_TO, &path[1..], out);
            out.extend((kind == Kind::Polygon).then_some(CLOSE_PATH));
        }
        let bytes = out.len() - geometry;
        end(geometry, out);
        end(feature, out);
        bytes
    }

    /// Appends the layer to a tile, unless it has no features.
    pub fn put(&self, name: &str, properties: &[String], out: &mut Vec<u8>) {
        if self.features.is_empty() {
            return;
        }
        let mut start = vec![15 << 3, 2];
        put_field(1, name.as_bytes(), &mut start);
        start.push(5 << 3);
        put(EXTENT as u64, &mut start);
        let keys = || self.keys.iter().map(|key| properties[*key].as_bytes());
        let key_bytes: usize = keys().map(|key| field_length(key.len())).sum();
        out.push(3 << 3 | 2);
        put((start.len() + key_bytes + self.values.len() + self.features.len()) as u64, out);
        out.extend_from_slice(&start);
        keys().for_each(|key| put_field(3, key, out));
        out.extend_from_slice(&self.values);
        out.extend_from_slice(&self.features);
    }
}

/// Starts a field whose length is not yet known, and returns where its content starts.
#[inline]
fn begin(number: u8, out: &mut Vec<u8>) -> usize {
    out.extend([number << 3 | 2, 0]);
    out.len()
}

/// An empty field is taken back.
#[inline]
fn end(start: usize, out: &mut Vec<u8>) {
    match out.len() - start {
        0 => out.truncate(start - 2),
        length @ ..0x80 => out[start - 1] = length as u8,
        length => {
            out[start - 1] = length as u8 | 0x80;
            put(length as u64 >> 7, out);
            out[start..].rotate_left(length);
        }
    }
}
