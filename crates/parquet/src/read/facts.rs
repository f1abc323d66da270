//! What footers say, for `inspect` and `check`.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_schema::SchemaRef;
use marquet_flow::{Context, Result};
use marquet_geo::Bbox;
use marquet_store::Input;
use marquet_table::primary_geometry;

use super::bounds::{Bounds, file_extent};
use super::footer::{Footer, decode_metadata};
use super::tail::{self, Tail};
use crate::geo_key::{self, Declared};
use crate::spec::{self, Breach};

/// What is known of one file without reading a page.
pub struct FileFacts {
    pub breaches: Vec<Breach>,
    /// An error if the breaches keep the file from being read.
    pub content: Result<Content>,
}

pub struct Content {
    pub schema: SchemaRef,
    pub version: Option<String>,
    pub created_by: Option<String>,
    pub codecs: BTreeSet<String>,
    pub has_page_index: bool,
    /// Each with its extent.
    pub geometries: Vec<(Declared, Option<Bbox>)>,
    pub groups: Vec<GroupFacts>,
}

pub struct GroupFacts {
    pub rows: u64,
    /// As stored.
    pub bytes: u64,
    /// That of the primary geometry.
    pub bbox: Option<Bbox>,
}

/// The facts of each input, which must be seekable, in order.
pub fn facts(inputs: Vec<Input>, context: &Context) -> impl Iterator<Item = Result<FileFacts>> + use<> {
    tail::decoded(inputs, decode, context)
}

fn decode(tail: Tail) -> Result<FileFacts> {
    let metadata = match decode_metadata(&tail) {
        Ok(metadata) => Arc::new(metadata),
        Err(error) => return Ok(FileFacts { breaches: vec![spec::unreadable(&error)], content: Err(error) }),
    };
    let mut breaches = spec::breaches(metadata.file_metadata());
    let content = Footer::new(metadata, &tail).and_then(|footer| content(&footer));
    breaches.extend(content.as_ref().err().filter(|_| breaches.is_empty()).map(spec::unreadable));
    Ok(FileFacts { breaches, content })
}

fn content(footer: &Footer) -> Result<Content> {
    let metadata = footer.metadata();
    let bounds = primary_geometry(&footer.schema)?.map(|(name, _)| Bounds::of(footer, &name));
    let chunks = || metadata.row_groups().iter().flat_map(|group| group.columns());
    let key: Option<serde_json::Value> =
        geo_key::stored(metadata.file_metadata()).and_then(|text| serde_json::from_str(text).ok());
    let group_facts = |group: &parquet::file::metadata::RowGroupMetaData| GroupFacts {
        rows: group.num_rows().max(0) as u64,
        bytes: group.compressed_size().max(0) as u64,
        bbox: bounds.as_ref().and_then(|bounds| bounds.of_group(group)),
    };
    Ok(Content {
        schema: footer.schema.clone(),
        version: key
            .and_then(|key| Some(key["version"].as_str().or(key["schema_version"].as_str())?.to_owned())),
        created_by: metadata.file_metadata().created_by().map(str::to_owned),
        codecs: chunks().map(|chunk| format!("{:?}", chunk.compression_codec()).to_lowercase()).collect(),
        has_page_index: chunks().any(|chunk| chunk.column_index_offset().is_some()),
        geometries: footer
            .geometries
            .iter()
            .map(|declared| (declared.clone(), file_extent(footer, &declared.name).or(declared.bbox)))
            .collect(),
        groups: metadata.row_groups().iter().map(group_facts).collect(),
    })
}
