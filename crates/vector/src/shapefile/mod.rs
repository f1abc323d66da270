//! A `.shp` with the files beside it. Records are found through the `.shx`, since editing leaves gaps and moves them.

mod attributes;
mod code_page;
mod rings;
mod shapes;

use std::collections::VecDeque;
use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use marquet_flow::{Context, Error, ErrorKind, Result};
use marquet_geo::Bbox;
use marquet_store::{Fetch, Input, Pass, Storage};
use marquet_table::Geometry;

use self::attributes::Attributes;
use crate::SHAPEFILE_MAGIC;
use crate::layer::{Chunk, Chunks, Description, KnownCrss, Layer, Request, Shapes, chunks_from, cut_short};
use crate::table::Table;

const HEADER_BYTES: u64 = 100;
/// A record's number and length.
const RECORD_HEAD: u64 = 8;
const INDEX_BLOCK: u64 = 512 << 10;
const MOST_SIDE_FILE: u64 = 64 << 10;
/// Records no further apart are fetched together.
const NEAR: u64 = 256;

struct Shapefile {
    shapes: Input,
    index: Option<Input>,
    table: Input,
    attributes: Arc<Attributes>,
}

fn start_of(input: &Input, length: u64, context: &Context) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.read(Pass::Peek, context)?.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A big-endian count of 16-bit words, in bytes.
fn length_at(bytes: &[u8], at: usize) -> u64 {
    bytes[at..].first_chunk().map_or(0, |words| 2 * u64::from(u32::from_be_bytes(*words)))
}

pub fn open(
    input: &Input,
    encoding: Option<&str>,
    storage: &Storage,
    crss: &mut KnownCrss,
    context: &Context,
) -> Result<(Arc<dyn Layer>, Description)> {
    let header = start_of(input, HEADER_BYTES, context)?;
    if !header.starts_with(&SHAPEFILE_MAGIC[..4]) {
        return Err(Error::data("it does not start as a Shapefile does"));
    }
    let extent: [f64; 4] = std::array::from_fn(|side| {
        header
            .get(36 + 8 * side..)
            .and_then(<[u8]>::first_chunk)
            .map_or(f64::NAN, |number| f64::from_le_bytes(*number))
    });
    let [table, index, projection, code_page] =
        storage.siblings(input, ["dbf", "shx", "prj", "cpg"], context)?;
    let table = table.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, "its .dbf, which holds the attributes, is missing")
            .with_hint("A Shapefile is several files: keep them together")
    })?;
    let text = |file: Option<Input>| {
        file.map(|file| {
            start_of(&file, MOST_SIDE_FILE, context).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        })
        .transpose()
    };
    let (projection, code_page) = (text(projection)?.unwrap_or_default(), text(code_page)?);
    let crs = crss.get(None, &projection);
    if crs == marquet_geo::Crs::Unknown {
        context.progress.warn(
            "unknown_crs",
            "the Shapefile has no .prj that places it, so its CRS is unknown; --src-crs names one",
        );
    } else if projection.contains("],VERTCS[") {
        context.progress.note("vertical_crs", "the vertical part of the .prj is not kept; heights are");
    }
    let attributes =
        Attributes::read(&mut table.read(Pass::Peek, context)?, encoding, code_page.as_deref(), context)
            .map_err(|error| error.in_file(table.name()))?;
    let columns = attributes.columns();
    let description = Description {
        geometry: Some(Shapes {
            name: "geometry".into(),
            place: columns.len(),
            facts: Geometry::primary(crs),
        }),
        columns,
        // Writers leave zeros where they know no extent.
        extent: (extent != [0.0; 4]).then(|| Bbox::from(extent)).filter(|extent| !extent.is_empty()),
        rows: Some(attributes.rows),
    };
    Ok((
        Arc::new(Shapefile { shapes: input.clone(), index, table, attributes: attributes.into() }),
        description,
    ))
}

/// Where each record's content lies in the `.shp`.
struct Places {
    shapes: Input,
    index: Option<Input>,
    /// In the index, or else in the shapes.
    next: u64,
    found: VecDeque<Range<u64>>,
    context: Context,
}

impl Places {
    fn next(&mut self) -> Result<Option<Range<u64>>> {
        let file = self.index.as_ref().unwrap_or(&self.shapes);
        let (start, size) = (self.next, file.file().size.unwrap_or(0));
        if self.found.is_empty() && start + RECORD_HEAD <= size {
            let block = file.fetch(start..size.min(start + INDEX_BLOCK), &self.context).wait()?;
            while let Some(head) =
                block.get((self.next - start) as usize..).and_then(<[u8]>::first_chunk::<8>)
            {
                let content = RECORD_HEAD + if self.index.is_some() { length_at(head, 0) } else { self.next };
                self.found.push_back(content..content + length_at(head, 4));
                self.next =
                    if self.index.is_some() { self.next + RECORD_HEAD } else { content + length_at(head, 4) };
            }
        }
        match self.found.pop_front() {
            Some(place) if place.end > self.shapes.file().size.unwrap_or(0) => Err(cut_short()),
            place => Ok(place),
        }
    }
}

impl Layer for Shapefile {
    fn chunks(self: Arc<Self>, request: Request) -> Result<Chunks> {
        let (context, attributes) = (request.context.clone(), self.attributes.clone());
        let seekable = |input: &Input| {
            input.clone().copied_unless_seekable(&context).map_err(|error| error.in_file(input.name()))
        };
        let (table, index) = (seekable(&self.table)?, self.index.as_ref().map(seekable).transpose()?);
        if table.file().size < Some(attributes.range(0..attributes.rows).end) {
            return Err(cut_short().in_file(table.name()));
        }
        let mut places = Places {
            shapes: seekable(&self.shapes)?,
            index,
            next: HEADER_BYTES,
            found: VecDeque::new(),
            context,
        };
        let mut next_row = 0;
        Ok(chunks_from(move || {
            let (first, mut records, mut bytes) = (next_row, Vec::new(), 0);
            while bytes < request.chunk_bytes()
                && let Some(place) = places.next()?
            {
                let length = (place.end - place.start) as usize;
                request.check_record(length)?;
                bytes += length + attributes.row_bytes();
                records.push(place);
            }
            next_row += records.len() as u64;
            if next_row > attributes.rows || records.is_empty() && next_row < attributes.rows {
                let cause =
                    format!("its .dbf has {} rows, and the number of shapes is another", attributes.rows);
                return Err(Error::data(cause)
                    .with_hint("One of its files is cut short, or belongs to another Shapefile"));
            }
            if records.is_empty() {
                return Ok(None);
            }
            let runs = records
                .chunk_by(is_near)
                .filter(|_| request.geometry)
                .map(|run| run[0].start..run[run.len() - 1].end);
            let mut batch = Some(Batch {
                runs: runs.map(|run| (run.clone(), places.shapes.fetch(run, &request.context))).collect(),
                rows: table.fetch(attributes.range(first..next_row), &request.context),
                records,
                first,
                wanted: request.columns.clone(),
                attributes: attributes.clone(),
                context: request.context.clone(),
            });
            let decode = move |table: &mut Table| {
                batch.take().map_or(Ok(()), |batch| batch.decode(table)).map(|()| false)
            };
            Ok(Some(Chunk { bytes, decode: Box::new(decode) }))
        }))
    }
}

/// Whether two records are fetched together.
fn is_near(a: &Range<u64>, b: &Range<u64>) -> bool {
    (a.end..=a.end + NEAR).contains(&b.start)
}

struct Batch {
    records: Vec<Range<u64>>,
    /// They hold the records, in the same order.
    runs: VecDeque<(Range<u64>, Fetch)>,
    rows: Fetch,
    first: u64,
    wanted: Vec<bool>,
    attributes: Arc<Attributes>,
    context: Context,
}

impl Batch {
    fn decode(mut self, table: &mut Table) -> Result<()> {
        let (rows, mut run, mut last) = (self.rows.wait()?, (0, bytes::Bytes::new()), None);
        let (mut scratch, mut deleted) = (shapes::Scratch::default(), 0);
        table.reserve(self.records.len());
        for ((record, row), number) in
            self.records.iter().zip(rows.chunks_exact(self.attributes.row_bytes())).zip(self.first + 1..)
        {
            if !last.replace(record).is_some_and(|last| is_near(last, record))
                && let Some((range, fetch)) = self.runs.pop_front()
            {
                run = (range.start, fetch.wait()?);
            }
            let content = record.start.wrapping_sub(run.0) as usize..record.end.wrapping_sub(run.0) as usize;
            if attributes::is_deleted(row) {
                deleted += 1;
                continue;
            }
            self.attributes.decode(row, &self.wanted, table, &self.context);
            table.set_geometry(|out| shapes::put(&run.1[content], &mut scratch, out));
            table.end_row(number);
        }
        self.context.progress.tally(
            "deleted_records",
            "records that the Shapefile marks as deleted, skipped",
            deleted,
        );
        Ok(())
    }
}
