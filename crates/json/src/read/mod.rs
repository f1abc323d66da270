//! From documents to chunks of records, on one thread.

mod documents;
mod scan;
mod search;
mod split;

use std::collections::HashSet;
use std::sync::Arc;

use marquet_flow::{Context, Error, Result};
use marquet_geo::Crs;
use marquet_store::{encoding_named, to_utf8};
use marquet_table::json::Records;
use memchr::memmem;
use parking_lot::Mutex;
use serde_json::{Map, Value};

pub use self::documents::Documents;
use self::documents::{Document, digest};
pub use self::search::{Search, is_api_url};
use self::split::{Piece, Splitter};
use crate::JsonOptions;
use crate::build::{Chunk, Reader, Record, shape_named};
use crate::rule::Rule;

const CHUNK_BYTES: usize = 4 << 20;
/// Records whose keys all differ take memory as the square of their number.
const CHUNK_RECORDS: usize = 4096;
/// So many records say how large their chunk will be, which spares copying it as it grows.
const TRIAL_RECORDS: usize = 8;
/// These say where a collection's features are, or how many, which a selection changes.
const PASSING_MEMBERS: [&str; 9] = [
    "type",
    "features",
    "bbox",
    "links",
    "context",
    "numberMatched",
    "numberReturned",
    "timeStamp",
    "totalFeatures",
];

/// What the documents say beside their records.
#[derive(Default)]
pub struct Found {
    pub kind: Option<Records>,
    pub collections: Map<String, Value>,
    pub members: Map<String, Value>,
    /// For each FeatureCollection, the CRS that it names in the way of GeoJSON before 2016.
    pub crss: Vec<Option<Crs>>,
}

pub struct Chunks {
    documents: Documents,
    open: Option<Open>,
    options: Arc<JsonOptions>,
    pub found: Arc<Mutex<Found>>,
    rule: Option<Arc<Rule>>,
    /// The URLs of the STAC extensions that are in the rule.
    extensions: HashSet<String>,
    /// Digests of the collection and id of each item that a search gave.
    searched: HashSet<[u64; 2]>,
    /// How many more records are needed, if every record counts.
    wanted: u64,
    context: Context,
}

struct Open {
    document: Document,
    name: Arc<str>,
    splitter: Splitter,
    is_first: bool,
    crs: Option<Option<Crs>>,
}

/// The records of a chunk so far.
#[derive(Default)]
struct Collected {
    text: Vec<u8>,
    records: Vec<Record>,
    names: Vec<Arc<str>>,
    file: usize,
}

impl Chunks {
    pub fn new(
        documents: Documents,
        options: &Arc<JsonOptions>,
        wanted: Option<u64>,
        context: &Context,
    ) -> Self {
        Self {
            documents,
            open: None,
            options: options.clone(),
            found: Arc::new(Mutex::new(Found { kind: options.records, ..Found::default() })),
            rule: None,
            extensions: HashSet::new(),
            searched: HashSet::new(),
            wanted: wanted.map_or(u64::MAX, |wanted| wanted.max(1)),
            context: context.clone(),
        }
    }

    pub fn next(&mut self) -> Result<Option<Chunk>> {
        let mut current = self.open.take();
        let (mut chunk, bytes) =
            (Collected::default(), CHUNK_BYTES.min(self.context.memory.morsels.capacity() / 12));
        while chunk.text.len() < self.options.chunk_bytes.unwrap_or(bytes)
            && chunk.records.len() < CHUNK_RECORDS
            && self.wanted > 0
        {
            self.context.cancel.check()?;
            if chunk.records.len() == TRIAL_RECORDS {
                let expected = (chunk.text.len() * CHUNK_RECORDS / TRIAL_RECORDS).min(bytes);
                chunk.text.reserve(expected + expected / 8);
            }
            if current.is_none() {
                current = self.open_next()?;
            }
            let Some(open) = &mut current else { break };
            if self.take_piece(open, &mut chunk).map_err(|error| error.in_file(&open.name))? {
                continue;
            }
            let Some(open) = current.take() else { break };
            self.found.lock().crss.extend(open.crs);
            if !chunk.records.is_empty() && (!self.options.joins_files || open.document.page.is_some()) {
                break;
            }
        }
        self.open = current;
        let Collected { text, records, names, file } = chunk;
        let kind = self.found.lock().kind.unwrap_or(Records::Plain);
        (!records.is_empty())
            .then(|| Ok(Chunk { rule: self.rule_for(kind, &text)?, text, records, names, file, kind }))
            .transpose()
    }

    fn open_next(&mut self) -> Result<Option<Open>> {
        let Some((document, stream)) = self.documents.next()? else { return Ok(None) };
        let name = document.name();
        let (stream, _) = to_utf8(stream, encoding_named(self.options.encoding.as_deref())?)
            .map_err(|error| error.in_file(&name))?;
        let splitter = Splitter::new(stream, &self.context.memory.morsels);
        Ok(Some(Open { document, name, splitter, is_first: true, crs: None }))
    }

    /// Returns false at the document's end.
    fn take_piece(&mut self, open: &mut Open, chunk: &mut Collected) -> Result<bool> {
        let (start, is_first) = (chunk.text.len(), std::mem::take(&mut open.is_first));
        let (line, is_document) = match open.splitter.next()? {
            None => return Ok(false),
            Some(Piece::Member(key, value)) => return self.take_member(open, key, value).map(|()| true),
            Some(Piece::Record { text, line, is_document }) => {
                chunk.text.extend_from_slice(text);
                (line, is_document)
            }
        };
        let is_alone = is_first && is_document && open.splitter.is_finished()?;
        if is_alone && !self.is_record(&open.document, chunk, start)?
            || open.document.page.is_some() && self.is_repeat(&chunk.text[start..])
        {
            chunk.text.truncate(start);
            return Ok(true);
        }
        if chunk.records.is_empty() {
            self.found.lock().kind.get_or_insert_with(|| kind_of(&chunk.text[start..]));
            chunk.file = open.document.file;
        }
        if !chunk.names.last().is_some_and(|last| Arc::ptr_eq(last, &open.name)) {
            chunk.names.push(open.name.clone());
        }
        chunk.records.push(Record { bytes: start..chunk.text.len(), line, document: chunk.names.len() - 1 });
        self.wanted -= 1;
        Ok(true)
    }

    fn take_member(&mut self, open: &mut Open, key: String, value: Value) -> Result<()> {
        let crs = open.crs.get_or_insert(None);
        match key.as_str() {
            "links" => self.documents.follow_page(&open.document, &value)?,
            "crs" => {
                *crs = value["properties"]["name"].as_str().map(Crs::declared).or_else(|| {
                    value["properties"]["code"].as_i64().map(|code| Crs::declared(&format!("EPSG:{code}")))
                })
            }
            passing if PASSING_MEMBERS.contains(&passing) || open.document.page.is_some() => {}
            _ => drop(self.found.lock().members.entry(key).or_insert(value)),
        }
        Ok(())
    }

    /// Sees to a file's only object if it is a catalog, and makes a feature of it if it is a bare geometry.
    fn is_record(&mut self, document: &Document, chunk: &mut Collected, start: usize) -> Result<bool> {
        let text = &chunk.text[start..];
        let has = |key| member(text, key).is_some();
        let kind = member(text, "type")
            .and_then(|kind| serde_json::from_slice::<&str>(kind).ok())
            .unwrap_or_default();
        if shape_named(kind).is_ok() && (has("coordinates") || has("geometries")) {
            chunk.text.splice(start..start, *br#"{"type":"Feature","geometry":"#);
            chunk.text.push(b'}');
            return Ok(true);
        }
        // Catalogs before STAC 1.0 have no type.
        if !["Catalog", "Collection", ""].contains(&kind)
            || !has("stac_version")
            || !has("links")
            || has("properties") && kind.is_empty()
        {
            return Ok(true);
        }
        let catalog: Value = serde_json::from_slice(text)
            .map_err(|error| Error::data(format!("the JSON is broken ({error})")))?;
        if document.follows_links {
            self.documents.follow_catalog(document, &catalog["links"])?;
        }
        let mut found = self.found.lock();
        found.kind.get_or_insert(Records::Items);
        if let Some(id) = catalog["id"].as_str().filter(|_| catalog.get("extent").is_some()) {
            found.collections.insert(id.into(), catalog.clone());
        }
        Ok(false)
    }

    /// A catalog that changes between two pages can give an item twice.
    fn is_repeat(&mut self, item: &[u8]) -> bool {
        let Some(id) = member(item, "id") else { return false };
        let is_repeat = !self.searched.insert([digest(&(id, member(item, "collection"))), digest(&id)]);
        self.context.progress.tally(
            "repeated_items",
            "items that the server gave again were left out",
            is_repeat.into(),
        );
        is_repeat
    }

    /// With `--schema stac`, it grows by each extension that an item names.
    fn rule_for(&mut self, kind: Records, text: &[u8]) -> Result<Arc<Rule>> {
        let rule = match &mut self.rule {
            Some(rule) => rule,
            none => none.insert(self.options.rule(kind)?.into()),
        };
        let lists = memmem::find_iter(
            if self.options.json_schemas.uses_extensions { text } else { &[] },
            b"\"stac_extensions\"",
        );
        for after in lists.filter_map(|at| text[at..].splitn(2, |byte| *byte == b':').nth(1)) {
            let urls = Reader::new(after)
                .whole_value(0)
                .ok()
                .and_then(|list| serde_json::from_slice::<Vec<String>>(list).ok());
            for url in urls.into_iter().flatten().filter(|url| self.extensions.insert(url.clone())) {
                self.options.json_schemas.add_extension(
                    &url,
                    Arc::make_mut(rule),
                    &self.options.storage,
                    &self.context,
                )?;
            }
        }
        Ok(rule.clone())
    }
}

fn member<'a>(record: &'a [u8], key: &str) -> Option<&'a [u8]> {
    Reader::new(record).member(key).ok().flatten()
}

fn kind_of(record: &[u8]) -> Records {
    let has = |key| member(record, key).is_some();
    match member(record, "type") {
        Some(b"\"Feature\"") if has("stac_version") || has("assets") && has("links") => Records::Items,
        Some(b"\"Feature\"") if has("geometry") || has("properties") => Records::Features,
        _ => Records::Plain,
    }
}
