//! A file's schema and geometry columns, from its footer.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema, SchemaRef, TimeUnit};
use marquet_flow::{Error, Result};
use marquet_geo::Crs;
use marquet_table::json::{OWN_BOX, is_stac};
use marquet_table::{DOWNLOAD_KEY, Details, Download, Geometry, map_types, with_fields};
use parquet::arrow::ARROW_SCHEMA_META_KEY;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{LogicalType, Type};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;

use super::tail::Tail;
use crate::from_parquet;
use crate::geo_key::{self, CURVED_EDGES, Declared};

pub struct Footer {
    pub reader: ArrowReaderMetadata,
    /// With geometry tagged, and without the footer keys that describe the file as it is stored.
    pub schema: SchemaRef,
    pub geometries: Vec<Declared>,
    /// As much of the page index as came with the footer.
    pub index: Tail,
    /// Whether Arrow types were stored. Without them, old types are read as other tools read them.
    pub has_arrow_schema: bool,
    /// What it holds in memory.
    pub bytes: usize,
}

/// Parsed JSON takes about this many times its text.
const JSON_GROWTH: usize = 16;
/// Each level takes room on the stack. A list counts as two.
const MOST_DEPTH: usize = 100;

fn damaged(error: parquet::errors::ParquetError) -> Error {
    Error::data(format!("its footer is damaged ({})", from_parquet(error).cause()))
}

pub fn decode_metadata(tail: &Tail) -> Result<ParquetMetaData> {
    if super::thrift::schema_depth(tail.footer()) > Some(MOST_DEPTH) {
        return Err(Error::data(format!(
            "its columns nest more than {MOST_DEPTH} levels, which is the limit"
        )));
    }
    ParquetMetaDataReader::decode_metadata(tail.footer()).map_err(damaged)
}

impl Footer {
    pub fn decode(tail: Tail) -> Result<Self> {
        Self::new(Arc::new(decode_metadata(&tail)?), &tail)
    }

    pub fn new(metadata: Arc<ParquetMetaData>, tail: &Tail) -> Result<Self> {
        let file = metadata.file_metadata();
        let has_arrow_schema =
            file.key_value_metadata().into_iter().flatten().any(|entry| entry.key == ARROW_SCHEMA_META_KEY);
        let mut reader =
            ArrowReaderMetadata::try_new(metadata.clone(), ArrowReaderOptions::new()).map_err(damaged)?;
        if !has_arrow_schema
            && file.schema_descr().columns().iter().any(|leaf| leaf.physical_type() == Type::INT96)
        {
            reader = ArrowReaderMetadata::try_new(
                metadata.clone(),
                ArrowReaderOptions::new().with_schema(int96_as_microseconds(&reader)),
            )
            .map_err(damaged)?;
        }
        let mut keys: HashMap<_, _> =
            reader.schema().metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        let mut geometries = geo_key::stored(file).map(geo_key::read).transpose()?.unwrap_or_default();
        add_native_columns(&metadata, &keys, &mut geometries)?;
        keys.remove(geo_key::KEY);
        // Other writers copy the record along, whichever rows they keep.
        if !file.created_by().is_some_and(|writer| writer.starts_with("marquet ")) {
            keys.remove(DOWNLOAD_KEY);
        }
        if let Some(key) = keys.get_mut(DOWNLOAD_KEY)
            && let Some(span) = time_span(&reader)
        {
            *key = Download::within(key, span);
        }
        // Tools that drop a column often leave its description behind.
        geometries.retain(|declared| reader.schema().column_with_name(&declared.name).is_some());
        let is_double = |field: &FieldRef| *field.data_type() == DataType::Float64;
        let is_data = |field: &Field| matches!(field.data_type(), DataType::Struct(corners) if corners.iter().all(is_double));
        if is_stac(reader.schema()) && reader.schema().field_with_name(OWN_BOX).is_ok_and(is_data) {
            for details in geometries.iter_mut().map(|declared| &mut declared.geometry.details) {
                details.has_own_covering = details.covering.take_if(|covering| covering == OWN_BOX).is_some();
            }
        }
        let schema = Arc::new(
            Schema::new(geo_key::tagged(reader.schema().fields(), &geometries)?).with_metadata(keys),
        );
        let index_start = metadata
            .row_groups()
            .iter()
            .flat_map(|group| group.columns())
            .filter_map(|chunk| chunk.column_index_offset())
            .min();
        let index = index_start.map_or_else(Tail::default, |start| tail.index_from(start as u64));
        // The two Arrow schemas take about as much as the rest of a small footer.
        let parsed_crss = JSON_GROWTH * geo_key::stored(file).map_or(0, str::len);
        let bytes = metadata.memory_size() + index.len() + 2 * schema.fields().size() + parsed_crss;
        Ok(Self { reader, schema, geometries, index, has_arrow_schema, bytes })
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.reader.metadata()
    }

    /// A reader of the same types for the same file's metadata, with something added.
    pub fn reader_of(&self, metadata: ParquetMetaData) -> Result<ArrowReaderMetadata> {
        let options = if self.has_arrow_schema {
            ArrowReaderOptions::new()
        } else {
            ArrowReaderOptions::new().with_schema(self.reader.schema().clone())
        };
        ArrowReaderMetadata::try_new(Arc::new(metadata), options).map_err(damaged)
    }

    pub fn geometry(&self, column: &str) -> Option<&Declared> {
        self.geometries.iter().find(|declared| declared.name == column)
    }

    pub fn leaf(&self, path: &[String]) -> Option<usize> {
        self.metadata()
            .file_metadata()
            .schema_descr()
            .columns()
            .iter()
            .position(|leaf| leaf.path().parts() == path)
    }
}

/// The first and last time of a download's rows, in milliseconds.
fn time_span(reader: &ArrowReaderMetadata) -> Option<[i64; 2]> {
    const COLUMN: &str = "timestamp";
    let field = reader.schema().field_with_name(COLUMN).ok();
    field.filter(|field| matches!(field.data_type(), DataType::Timestamp(TimeUnit::Millisecond, _)))?;
    let leaf = reader.parquet_schema().columns().iter().position(|leaf| leaf.path().parts() == [COLUMN])?;
    let spans = reader.metadata().row_groups().iter().map(|group| match group.column(leaf).statistics()? {
        Statistics::Int64(bounds) => Some([*bounds.min_opt()?, *bounds.max_opt()?]),
        _ => None,
    });
    spans.reduce(|all, own| all.zip(own).map(|(all, own)| [all[0].min(own[0]), all[1].max(own[1])]))?
}

/// Nanoseconds would wrap outside the years 1677 to 2262, and Spark and Hive tables are full of 9999-12-31.
fn int96_as_microseconds(reader: &ArrowReaderMetadata) -> SchemaRef {
    let leaves = std::cell::RefCell::new(reader.parquet_schema().columns().iter());
    let replacement = |data_type: &DataType| {
        let is_int96 = !data_type.is_nested() && leaves.borrow_mut().next()?.physical_type() == Type::INT96;
        is_int96.then_some(DataType::Timestamp(TimeUnit::Microsecond, None))
    };
    let fields: Vec<_> =
        reader.schema().fields().iter().map(|field| map_types(field, &replacement)).collect();
    Arc::new(with_fields(reader.schema(), fields))
}

/// Adds what the GEOMETRY and GEOGRAPHY types say. Where such a type is silent, the `geo` key stands.
fn add_native_columns(
    metadata: &ParquetMetaData,
    keys: &HashMap<String, String>,
    geometries: &mut Vec<Declared>,
) -> Result<()> {
    let leaves = metadata.file_metadata().schema_descr().columns().iter();
    for leaf in leaves.filter(|leaf| leaf.path().parts().len() == 1 && leaf.max_rep_level() == 0) {
        let (crs, edges) = match leaf.logical_type_ref() {
            Some(LogicalType::Geometry(geometry)) => (&geometry.crs, None),
            Some(LogicalType::Geography(geography)) => {
                let known = CURVED_EDGES
                    .iter()
                    .find(|(_, algorithm)| *algorithm == geography.algorithm.unwrap_or_default());
                (
                    &geography.crs,
                    Some(
                        known
                            .ok_or_else(|| Error::data("its kind of edge is unknown").in_column(leaf.name()))?
                            .0
                            .to_owned(),
                    ),
                )
            }
            _ => continue,
        };
        let crs = crs.as_deref().filter(|crs| !crs.is_empty()).map(|crs| {
            Crs::declared(
                crs.strip_prefix("projjson:").and_then(|key| keys.get(key)).map_or(crs, String::as_str),
            )
        });
        let Some(declared) = geometries.iter_mut().find(|declared| declared.name == leaf.name()) else {
            let crs = crs.unwrap_or(Crs::Implied);
            let geometry = Geometry { crs, edges, details: Details::default() };
            geometries.push(Declared {
                name: leaf.name().into(),
                geometry,
                encoding: "WKB".into(),
                kinds: Vec::new(),
                bbox: None,
                covering: None,
            });
            continue;
        };
        declared.geometry.edges = edges.or(declared.geometry.edges.take());
        match crs {
            Some(crs) if declared.geometry.crs == Crs::Implied => declared.geometry.crs = crs,
            Some(crs) if !matches!(crs, Crs::Unreadable(_)) && !crs.same_as(&declared.geometry.crs) => {
                let cause = format!(
                    "its Parquet type gives the CRS {crs}, but its `geo` metadata gives {}",
                    declared.geometry.crs
                );
                return Err(Error::crs(cause).in_column(leaf.name()));
            }
            _ => {}
        }
    }
    Ok(())
}
