//! The footer key of a table that came from JSON.

use arrow_schema::{DataType, Field, Fields, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Marks, is_json_text, is_stac, storable};
use crate::geometry::with_key;
use crate::with_fields;

pub const JSON_KEY: &str = "marquet:json";
/// An object inside a record is JSON text if it has more keys than this over all records.
pub const MOST_KEYS: usize = 512;
const VERSION: u32 = 1;

/// What the records of some JSON are.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Records {
    Plain,
    Features,
    Items,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Provenance {
    version: u32,
    pub records: Records,
    /// The path of each column that is JSON text because no one type holds its values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text_columns: Vec<Vec<String>>,
    /// Those of the FeatureCollection that do not describe its features' place or number.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub members: Map<String, Value>,
}

impl Provenance {
    pub fn new(records: Records) -> Self {
        Self { version: VERSION, records, text_columns: Vec::new(), members: Map::new() }
    }

    /// Other tools' STAC tables count too.
    pub fn of(schema: &Schema) -> Option<Self> {
        let stored = schema.metadata().get(JSON_KEY).and_then(|text| serde_json::from_str(text).ok());
        stored.or_else(|| is_stac(schema).then(|| Self::new(Records::Items)))
    }

    pub fn put(&self, schema: Schema) -> Schema {
        with_key(schema, JSON_KEY, Some(serde_json::json!(self).to_string()))
    }
}

pub(crate) fn is_from_json(schema: &Schema) -> bool {
    schema.metadata().contains_key(JSON_KEY)
}

/// `schema` with stand-ins, and with its key up to date.
pub fn finished(schema: &Schema) -> Schema {
    let Some(mut provenance) = Provenance::of(schema) else { return schema.clone() };
    let fields: Fields = schema.fields().iter().map(|field| storable(field)).collect();
    provenance.text_columns.clear();
    fields
        .iter()
        .for_each(|field| find_text(field, vec![field.name().clone()], &mut provenance.text_columns));
    provenance.put(with_fields(schema, fields))
}

fn find_text(field: &Field, path: Vec<String>, found: &mut Vec<Vec<String>>) {
    match field.data_type() {
        DataType::Struct(children) => children
            .iter()
            .for_each(|child| find_text(child, [&path[..], &[child.name().clone()]].concat(), found)),
        DataType::List(item) => find_text(item, path, found),
        _ => found.extend((is_json_text(field) && Marks::of(field).stand_in.is_none()).then_some(path)),
    }
}
