//! What `--schema` names, and the JSON form of a schema that `inspect --schema` prints.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use marquet_flow::{Error, Result};
use marquet_json::JsonSchemas;
use marquet_parquet::take_geo_key;
use marquet_table::json::Marks;
use marquet_table::with_fields;
use serde::{Deserialize, Serialize};

use crate::{Format, Job, Options};

const VERSION: u32 = 1;
/// Stands for the extensions that the items name.
const STAC: &str = "stac";

/// Columns and their types, in a form that can be stored, edited and given to `--schema`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SchemaFile {
    marquet_schema: u32,
    fields: Vec<Column>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Column {
    name: String,
    /// `Struct` or `List` with `fields`, or any type as Arrow prints it.
    r#type: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    required: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    fields: Vec<Column>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, String>,
}

impl Column {
    fn of(field: &Arc<Field>) -> Self {
        let (r#type, fields) = match field.data_type() {
            DataType::Struct(children) => ("Struct".into(), children.iter().map(Self::of).collect()),
            DataType::List(item) | DataType::LargeList(item) => ("List".into(), vec![Self::of(item)]),
            other => (other.to_string(), Vec::new()),
        };
        let metadata = field.metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        Self { name: field.name().clone(), r#type, required: !field.is_nullable(), fields, metadata }
    }

    fn into_field(self) -> Result<Field> {
        let mut children = self.fields.into_iter().map(Self::into_field).collect::<Result<Vec<_>>>()?;
        let data_type = match (self.r#type.as_str(), children.len()) {
            ("Struct", 1..) => DataType::Struct(children.into()),
            ("List", 1) => DataType::List(children.remove(0).into()),
            (name, _) => name
                .parse()
                .or_else(|_| name.parse().map(|named: crate::ColumnType| named.data_type().clone()))
                .map_err(|error| error.in_column(&self.name))?,
        };
        Ok(Field::new(self.name, data_type, !self.required).with_metadata(HashMap::from_iter(self.metadata)))
    }
}

impl SchemaFile {
    fn into_schema(self) -> Result<Schema> {
        if self.marquet_schema > VERSION {
            return Err(Error::data("a newer marquet wrote it").with_hint("Upgrade marquet"));
        }
        let fields = self.fields.into_iter().map(Column::into_field).collect::<Result<Fields>>()?;
        Ok(Schema::new(fields).with_metadata(HashMap::from_iter(self.metadata)))
    }
}

impl Job {
    /// The schema of the job's result.
    pub fn schema(&self) -> Result<SchemaFile> {
        let schema = marquet_flow::catch_panic(|| self.open(None, false))?.query.schema;
        let metadata = schema.metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        Ok(SchemaFile {
            marquet_schema: VERSION,
            fields: schema.fields().iter().map(Column::of).collect(),
            metadata,
        })
    }

    /// The one whole schema that was given, or else any JSON Schemas.
    pub(crate) fn given_schemas(&self) -> Result<(Option<SchemaRef>, JsonSchemas)> {
        let (read, mut whole) = (&self.options.read, Vec::new());
        whole.extend(read.arrow_schema.as_ref().map(take_geo_key).transpose()?);
        let mut json = JsonSchemas {
            uses_extensions: read.schema.iter().any(|name| name == STAC),
            ..JsonSchemas::default()
        };
        for input in
            self.side_files(&read.schema.iter().filter(|name| *name != STAC).cloned().collect::<Vec<_>>())?
        {
            let invalid = |error| Error::data(format!("it is not a schema ({error})"));
            let mut load = || match Format::of_input(&input, &self.context)? {
                Some(Format::Parquet | Format::Arrow) => {
                    let options = Options { run: self.options.run.clone(), ..Options::default() };
                    self.beside(input.file().location.clone(), options)?
                        .open(None, false)
                        .map(|planned| whole.push(planned.query.schema))
                }
                _ => match self.read_json(&input)? {
                    ours if ours.get("marquet_schema").is_some() => SchemaFile::deserialize(ours)
                        .map_err(invalid)?
                        .into_schema()
                        .map(|schema| whole.push(schema.into())),
                    other
                        if ["$schema", "allOf", "oneOf", "anyOf"]
                            .iter()
                            .any(|key| other.get(key).is_some())
                            || other["type"] == "object" =>
                    {
                        json.given.push(other);
                        Ok(())
                    }
                    _ => Err(Error::data(
                        "it is neither a JSON Schema nor what `marquet inspect --schema` prints",
                    )),
                },
            };
            load().map_err(|error| error.in_file(input.name()))?;
        }
        if let Some(directory) = &read.schema_dir {
            for (path, input) in self
                .storage
                .list(&[directory.parse()?], None)?
                .remove(0)
                .files
                .into_iter()
                .filter(|(path, _)| path.ends_with(".json"))
            {
                json.copies.push((path, self.read_json(&input)?));
            }
        }
        if whole.len() + usize::from(json.uses_extensions || !json.given.is_empty() || !read.types.is_empty())
            > 1
        {
            return Err(Error::usage(
                "a whole schema cannot be combined with another --schema or with --type",
            ));
        }
        let open = |schema: SchemaRef| {
            Arc::new(with_fields(&schema, schema.fields().iter().map(for_other_rows).collect::<Fields>()))
        };
        Ok((whole.pop().map(open), json))
    }
}

/// Without the marks that hold only for the rows that it came with.
fn for_other_rows(field: &Arc<Field>) -> Field {
    let data_type = match field.data_type() {
        DataType::Struct(children) => DataType::Struct(children.iter().map(for_other_rows).collect()),
        DataType::List(item) => DataType::List(for_other_rows(item).into()),
        other => other.clone(),
    };
    Marks { stand_in: None, ..Marks::of(field) }.put(Field::clone(field).with_data_type(data_type))
}
