//! FlatGeobuf, as a stream, or by ranges that its index finds.

mod feature;
mod index;

use std::io::{self, Read};
use std::sync::Arc;

use ::flatgeobuf::{Header, size_prefixed_root_as_header};
use bytes::Bytes;
use marquet_flow::{Context, Error, Result};
use marquet_geo::{Bbox, Crs};
use marquet_store::{Input, Pass};
use marquet_table::Geometry;

use self::feature::{Decoder, data_type};
use self::index::{Index, Search};
use crate::FLATGEOBUF_MAGIC;
use crate::layer::{Chunk, Chunks, Description, KnownCrss, Layer, Request, Shapes, chunks_from, cut_short};
use crate::table::Table;

const MAGIC_BYTES: usize = 8;
/// The length that comes before the header and each feature.
const PREFIX_BYTES: usize = 4;
const MOST_HEADER_BYTES: usize = 10 << 20;
/// Remote features no further apart are fetched together.
const NEAR: u64 = 32 << 10;
const PEEKED_BYTES: usize = 64 << 10;

struct FlatGeobuf {
    input: Input,
    decoder: Decoder,
    /// 0 if it is not known.
    features: u64,
    index: Option<Index>,
    features_start: u64,
}

/// With its prefix.
fn length_of(bytes: &[u8]) -> Option<usize> {
    bytes.first_chunk().map(|prefix| PREFIX_BYTES + u32::from_le_bytes(*prefix) as usize)
}

fn read_more(stream: &mut dyn Read, length: usize, out: &mut Vec<u8>) -> Result<usize> {
    out.reserve(length);
    Ok(stream.take(length as u64).read_to_end(out)?)
}

pub fn open(input: &Input, crss: &mut KnownCrss, context: &Context) -> Result<(Arc<dyn Layer>, Description)> {
    let (mut stream, mut start) = (input.read(Pass::Peek, context)?, Vec::new());
    read_more(&mut stream, MAGIC_BYTES + PREFIX_BYTES, &mut start)?;
    if !start.starts_with(FLATGEOBUF_MAGIC) {
        return Err(Error::data("it does not start as version 3 of FlatGeobuf does"));
    }
    let damaged = || Error::data("its header is damaged");
    let length = start.get(MAGIC_BYTES..).and_then(length_of).ok_or_else(cut_short)?;
    let rest = (length <= MOST_HEADER_BYTES).then_some(length - PREFIX_BYTES).ok_or_else(damaged)?;
    if read_more(&mut stream, rest, &mut start)? < rest {
        return Err(cut_short());
    }
    let header = size_prefixed_root_as_header(&start[MAGIC_BYTES..]).map_err(|_| damaged())?;
    let (features, columns) = (header.features_count(), header.columns().into_iter().flatten());
    let column = |column: ::flatgeobuf::Column| {
        Ok((column.name().to_owned(), data_type(column.type_()).ok_or_else(damaged)?))
    };
    let columns: Vec<_> = columns.map(column).collect::<Result<_>>()?;
    let has_index = header.index_node_size() > 0 && features > 0;
    let index = has_index
        .then(|| Index::new(start.len() as u64, features, header.index_node_size()).ok_or_else(damaged))
        .transpose()?;
    let description = Description {
        geometry: Some(Shapes {
            name: "geometry".into(),
            place: columns.len(),
            facts: geometry(&header, crss),
        }),
        columns,
        extent: header
            .envelope()
            .filter(|sides| sides.len() == 4)
            .map(|sides| Bbox::from(std::array::from_fn(|side| sides.get(side)))),
        rows: Some(features).filter(|features| *features > 0),
    };
    let features_start = index.as_ref().map_or(start.len() as u64, Index::end);
    Ok((
        Arc::new(FlatGeobuf {
            input: input.clone(),
            decoder: Decoder::new(&header),
            features,
            index,
            features_start,
        }),
        description,
    ))
}

fn geometry(header: &Header, crss: &mut KnownCrss) -> Geometry {
    let Some(crs) = header.crs() else { return Geometry::primary(Crs::Unknown) };
    let epsg = crs.org().is_none_or(|authority| authority.eq_ignore_ascii_case("epsg")).then(|| crs.code());
    let is_crs84 = crs.org() == Some("OGC") && crs.code_string() == Some("CRS84");
    let mut geometry =
        Geometry::primary(crss.get(epsg, if is_crs84 { "OGC:CRS84" } else { crs.wkt().unwrap_or_default() }));
    let epoch = crs
        .wkt()
        .filter(|wkt| wkt.starts_with("COORDINATEMETADATA"))
        .and_then(|wkt| wkt.rsplit_once(",EPOCH["));
    geometry.details.epoch = epoch.and_then(|(_, year)| year.trim_end_matches(']').parse().ok());
    geometry
}

impl Layer for FlatGeobuf {
    fn chunks(self: Arc<Self>, request: Request) -> Result<Chunks> {
        match self.index.clone().zip(request.region.clone()).filter(|_| self.input.is_seekable()) {
            Some((index, region)) => {
                Ok(self.clone().found(Search::new(index, region, &self.input, &request.context), request))
            }
            None => self.streamed(request),
        }
    }
}

impl FlatGeobuf {
    fn streamed(self: Arc<Self>, request: Request) -> Result<Chunks> {
        let mut stream = self.after_index(&request)?;
        let (mut rest, mut read) = (Vec::new(), 0);
        let target = if request.pass == Pass::Peek { PEEKED_BYTES } else { request.chunk_bytes() };
        Ok(chunks_from(move || {
            let (mut block, mut end, first) = (std::mem::take(&mut rest), 0, read);
            let needed = length_of(&block).unwrap_or(0);
            request.check_record(needed)?;
            let mut has_more = read_more(&mut stream, target.max(needed), &mut block)? > 0;
            while let Some(length) = length_of(&block[end..]) {
                if end + length <= block.len() {
                    (end, read) = (end + length, read + 1);
                } else if end > 0 || !has_more {
                    break;
                } else {
                    request.check_record(length)?;
                    has_more = read_more(&mut stream, length - block.len(), &mut block)? > 0;
                }
            }
            if end == 0 {
                return if block.is_empty() && read >= self.features { Ok(None) } else { Err(cut_short()) };
            }
            rest = block.split_off(end);
            let file = self.clone();
            let decode = move |table: &mut Table| {
                let mut left = &block[..];
                table.reserve((read - first) as usize);
                for number in first + 1..=read {
                    file.decoder.decode(take_feature(&mut left)?, number, table)?;
                }
                Ok(false)
            };
            Ok(Some(Chunk { bytes: end, decode: Box::new(decode) }))
        }))
    }

    fn after_index(&self, request: &Request) -> Result<Box<dyn Read + Send>> {
        let size = self.input.file().size.filter(|_| self.input.is_seekable());
        if let Some(size) = size.filter(|_| request.pass == Pass::Peek) {
            return Ok(self.input.read_range(self.features_start..size, request.pass, &request.context));
        }
        let mut stream = self.input.read(request.pass, &request.context)?;
        let skipped = io::copy(&mut stream.by_ref().take(self.features_start), &mut io::sink())?;
        if skipped < self.features_start { Err(cut_short()) } else { Ok(stream) }
    }

    fn found(self: Arc<Self>, mut search: Search, request: Request) -> Chunks {
        let near = if self.input.is_remote() { NEAR } else { 0 };
        chunks_from(move || {
            let (mut hits, mut bytes) = (Vec::<index::Hit>::new(), 0);
            while bytes < request.chunk_bytes()
                && let Some(hit) = search.next()?
            {
                let gap = hits
                    .last()
                    .and_then(|last| hit.place.start.checked_sub(last.place.end))
                    .filter(|gap| *gap <= near);
                let length = (hit.place.end - hit.place.start) as usize;
                request.check_record(length)?;
                bytes += length + gap.unwrap_or(near) as usize;
                hits.push(hit);
            }
            let runs = hits.chunk_by(|a, b| (a.place.end..=a.place.end + near).contains(&b.place.start));
            let fetch = |run: &[index::Hit]| {
                (
                    run.to_vec(),
                    self.input.fetch(run[0].place.start..run[run.len() - 1].place.end, &request.context),
                )
            };
            let (mut runs, file): (Vec<_>, _) = (runs.map(fetch).collect(), self.clone());
            let decode = move |table: &mut Table| {
                for (hits, fetch) in runs.drain(..) {
                    let run: Bytes = fetch.wait()?;
                    for hit in &hits {
                        let mut left = &run[(hit.place.start - hits[0].place.start) as usize..];
                        file.decoder.decode(take_feature(&mut left)?, hit.number, table)?;
                    }
                }
                Ok(false)
            };
            Ok((!hits.is_empty()).then(|| Chunk { bytes, decode: Box::new(decode) }))
        })
    }
}

fn take_feature<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    length_of(bytes).and_then(|length| bytes.split_off(..length)).ok_or_else(cut_short)
}
