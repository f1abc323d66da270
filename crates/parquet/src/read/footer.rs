//! Fetches a file's footer, and reads its schema and its geometry columns from it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use bytes::Bytes;
use marquet_flow::{Context, Error, Result};
use marquet_geo::Crs;
use marquet_store::{Fetch, Input};
use marquet_table::{Details, Geometry};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::LogicalType;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};

use crate::from_parquet;
use crate::geo_key::{self, CURVED_EDGES, Declared};

/// A decoded footer takes about this many times its stored size.
const DECODED_GROWTH: usize = 6;

pub struct Footer {
    pub reader: ArrowReaderMetadata,
    /// With geometry tagged, and without the footer keys that describe the file as it is stored.
    pub schema: SchemaRef,
    pub geometries: Vec<Declared>,
}

/// A footer on its way.
pub struct FooterFetch {
    input: Input,
    fetch: Fetch,
    /// The bytes that follow those being fetched.
    later: Bytes,
}

pub enum Fetched {
    Footer(Bytes),
    /// The guess fell short, and the rest has been asked for.
    Partly(Box<FooterFetch>),
}

impl FooterFetch {
    /// Asks for the last `guess` bytes.
    pub fn start(input: &Input, guess: u64, context: &Context) -> Self {
        let size = input.file().size.unwrap_or_default();
        Self {
            input: input.clone(),
            fetch: input.fetch(size.saturating_sub(guess)..size, context),
            later: Bytes::new(),
        }
    }

    pub fn advance(self, context: &Context) -> Result<Fetched> {
        let fetched = self.fetch.wait()?;
        let tail = if self.later.is_empty() { fetched } else { [fetched, self.later].concat().into() };
        let size = self.input.file().size.unwrap_or_default();
        let length = match tail.last_chunk::<8>() {
            Some([length @ .., b'P', b'A', b'R', b'1']) => u32::from_le_bytes(*length) as usize + 8,
            Some([.., b'P', b'A', b'R', b'E']) => return Err(Error::data("the file is encrypted")),
            _ if size == 0 => return Err(Error::data("the file is empty")),
            _ => {
                return Err(Error::data(
                    "it does not end as a Parquet file does, so it is cut short or is something else",
                ));
            }
        };
        if length as u64 > size {
            return Err(Error::data("its footer is damaged: it claims to be larger than the file"));
        }
        if length * DECODED_GROWTH > context.memory.morsels.capacity() {
            return Err(context.memory.morsels.refusal(length * DECODED_GROWTH, "its footer"));
        }
        if length <= tail.len() {
            return Ok(Fetched::Footer(tail.slice(tail.len() - length..tail.len() - 8)));
        }
        let fetch = self.input.fetch(size - length as u64..size - tail.len() as u64, context);
        Ok(Fetched::Partly(Box::new(Self { fetch, later: tail, input: self.input })))
    }

    pub fn finish(mut self, context: &Context) -> Result<Bytes> {
        loop {
            match self.advance(context)? {
                Fetched::Footer(bytes) => return Ok(bytes),
                Fetched::Partly(rest) => self = *rest,
            }
        }
    }
}

impl Footer {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let damaged = |error| Error::data(format!("its footer is damaged ({})", from_parquet(error).cause()));
        let metadata = Arc::new(ParquetMetaDataReader::decode_metadata(bytes).map_err(damaged)?);
        let reader =
            ArrowReaderMetadata::try_new(metadata.clone(), ArrowReaderOptions::new()).map_err(damaged)?;
        let mut keys: HashMap<_, _> =
            reader.schema().metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect();
        let stored = metadata.file_metadata().key_value_metadata().into_iter().flatten();
        let geo = stored.filter(|entry| entry.key == geo_key::KEY).find_map(|entry| entry.value.as_deref());
        let mut geometries = geo.map(geo_key::read).transpose()?.unwrap_or_default();
        add_native_columns(&metadata, &mut keys, &mut geometries)?;
        keys.remove(geo_key::KEY);
        // Tools that drop a column often leave its description behind.
        geometries.retain(|declared| reader.schema().column_with_name(&declared.name).is_some());
        let tag = |field: &Arc<Field>| match geometries.iter().find(|declared| declared.name == *field.name())
        {
            Some(declared) => {
                tagged(field, declared).map(Arc::new).map_err(|error| error.in_column(field.name()))
            }
            None => Ok(field.clone()),
        };
        let fields = reader.schema().fields().iter().map(tag).collect::<Result<Fields>>()?;
        Ok(Self { reader, schema: Arc::new(Schema::new(fields).with_metadata(keys)), geometries })
    }

    pub fn metadata(&self) -> &ParquetMetaData {
        self.reader.metadata()
    }

    pub fn geometry(&self, column: &str) -> Option<&Declared> {
        self.geometries.iter().find(|declared| declared.name == column)
    }
}

fn tagged(field: &Field, declared: &Declared) -> Result<Field> {
    let is_binary = matches!(
        field.data_type(),
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::Null
    );
    if !declared.encoding.eq_ignore_ascii_case("WKB") || !is_binary {
        return Err(Error::data(format!(
            "geometry encoded as {:?} in a column of {} cannot be read",
            declared.encoding,
            field.data_type()
        )));
    }
    Ok(declared.geometry.tag(field.clone()))
}

/// Adds what the GEOMETRY and GEOGRAPHY types say. Where such a type is silent, the `geo` key stands.
fn add_native_columns(
    metadata: &ParquetMetaData,
    keys: &mut HashMap<String, String>,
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
            crs.strip_prefix("projjson:")
                .and_then(|key| keys.get(key))
                .map_or(crs, String::as_str)
                .parse::<Crs>()
        });
        let Some(declared) = geometries.iter_mut().find(|declared| declared.name == leaf.name()) else {
            let crs =
                crs.unwrap_or(Ok(Crs::Implied)).map_err(|cause| Error::crs(cause).in_column(leaf.name()))?;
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
            Some(Ok(crs)) if declared.geometry.crs == Crs::Implied => declared.geometry.crs = crs,
            Some(Ok(crs)) if !crs.same_as(&declared.geometry.crs) => {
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
