//! What a dataset's footers say of its keys, since paths have no types.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_schema::{Field, Fields, Schema, SchemaRef};
use marquet_flow::{Error, Progress, Result};
use marquet_table::{unite_schemas, with_key};
use serde::{Deserialize, Serialize};

/// In the footer of every file that is written into a dataset.
pub const DATASET_KEY: &str = "marquet:dataset";
/// On a column that was computed only to be a key.
const DERIVED_KEY: &str = "marquet:derived_key";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    #[serde(default)]
    keys: Vec<StoredKey>,
}

#[derive(Serialize, Deserialize)]
struct StoredKey {
    name: String,
    /// As Arrow prints it.
    r#type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    expression: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Derived {
    version: u32,
    expression: String,
}

/// The SQL that a key was computed by, unless it was a column of the data.
pub fn derived_by(field: &Field) -> Option<String> {
    serde_json::from_str(field.metadata().get(DERIVED_KEY)?).ok().map(|derived: Derived| derived.expression)
}

/// The columns that were computed only to name directories.
pub fn derived_keys(schema: &Schema) -> Vec<String> {
    let derived = schema.fields().iter().filter(|field| derived_by(field).is_some());
    derived.map(|field| field.name().clone()).collect()
}

pub fn key_field(name: &str, data_type: arrow_schema::DataType, expression: Option<String>) -> Field {
    let mark =
        expression.map(|expression| serde_json::json!(Derived { version: VERSION, expression }).to_string());
    Field::new(name, data_type, true)
        .with_metadata(HashMap::from_iter(mark.map(|mark| (DERIVED_KEY.to_owned(), mark))))
}

/// `schema` with the footer key for these keys, or without any.
pub fn with_dataset_key(schema: &Schema, keys: Option<&Fields>) -> Schema {
    let stored = |key: &Arc<Field>| StoredKey {
        name: key.name().clone(),
        r#type: key.data_type().to_string(),
        expression: derived_by(key),
    };
    let text = keys.map(|keys| {
        serde_json::json!(Stored { version: VERSION, keys: keys.iter().map(stored).collect() }).to_string()
    });
    with_key(schema.clone(), DATASET_KEY, text)
}

/// The keys that these files declare. There are none if the files contradict each other.
pub fn declared_keys<'a>(schemas: impl IntoIterator<Item = &'a SchemaRef>) -> Result<SchemaRef> {
    let texts: BTreeSet<_> =
        schemas.into_iter().filter_map(|schema| schema.metadata().get(DATASET_KEY)).collect();
    let all = texts.into_iter().map(|text| read(text).map(Arc::new)).collect::<Result<Vec<_>>>()?;
    Ok(unite_schemas(all.iter().map(|keys| ("", keys)), &Progress::default())
        .unwrap_or_else(|_| Schema::empty().into()))
}

fn read(text: &str) -> Result<Schema> {
    let invalid =
        |cause: String| Error::data(format!("the footer key {DATASET_KEY} cannot be read ({cause})"));
    let stored: Stored = serde_json::from_str(text).map_err(|error| invalid(error.to_string()))?;
    if stored.version > VERSION {
        return Err(invalid("a newer marquet wrote it".into()).with_hint("Upgrade marquet"));
    }
    let field = |key: StoredKey| {
        Ok(key_field(&key.name, key.r#type.parse().map_err(|_| invalid(key.r#type))?, key.expression))
    };
    Ok(Schema::new(stored.keys.into_iter().map(field).collect::<Result<Fields>>()?))
}

#[cfg(test)]
mod tests {
    use arrow_schema::{DataType, TimeUnit};

    use super::*;

    #[test]
    fn version_1_is_read() {
        let text = r#"{"version":1,"keys":[{"name":"year","type":"Int64","expression":"year(ts)"},
            {"name":"at","type":"Timestamp(ms, \"UTC\")"},{"name":"price","type":"Decimal128(9, 2)"}]}"#;
        let keys = read(text).unwrap();
        let types: Vec<_> = keys.fields().iter().map(|key| key.data_type().clone()).collect();
        let at = DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into()));
        assert_eq!(types, [DataType::Int64, at, DataType::Decimal128(9, 2)]);
        assert_eq!(derived_by(keys.field(0)).as_deref(), Some("year(ts)"));
    }
}
