//! What marks a column as geometry: GeoArrow field metadata, and one key of our own beside it.

use std::collections::HashMap;

use arrow_schema::{DataType, Field, Schema};
use marquet_flow::{Error, Result};
use marquet_geo::Crs;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(crate) const EXTENSION_NAME: &str = "ARROW:extension:name";
pub(crate) const EXTENSION_METADATA: &str = "ARROW:extension:metadata";
const WKB: &str = "geoarrow.wkb";
/// Holds what GeoParquet can say of a column and GeoArrow cannot.
const DETAILS: &str = "marquet:geometry";
const DETAILS_VERSION: u32 = 1;

/// The facts about a geometry column that travel with it.
#[derive(Debug, Clone, PartialEq)]
pub struct Geometry {
    pub crs: Crs,
    /// `None` is planar.
    pub edges: Option<String>,
    pub details: Details,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub primary: bool,
    pub epoch: Option<f64>,
    pub orientation: Option<String>,
    /// The column that held this one's boxes in the input. It is recomputed, not copied.
    pub covering: Option<String>,
    /// The `bbox` of STAC items, which is data, is expected to hold this column's geometries. A writer checks that.
    pub has_own_covering: bool,
    /// Keys of the column's GeoParquet metadata that the spec does not define.
    pub other: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredDetails {
    version: u32,
    crs_is_implied: bool,
    details: Details,
}

impl Geometry {
    pub fn primary(crs: Crs) -> Self {
        Self { crs, edges: None, details: Details { primary: true, ..Details::default() } }
    }

    /// Reads a field's metadata; `None` if it is not geometry.
    pub fn of(field: &Field) -> Result<Option<Self>> {
        let get = |key| field.metadata().get(key).map(String::as_str).filter(|text| !text.is_empty());
        if !matches!(get(EXTENSION_NAME), Some(WKB | "ogc.wkb")) && native_encoding(field).is_none() {
            return Ok(None);
        }

        let parse_error =
            |error| Error::crs(format!("invalid GeoArrow metadata: {error}")).in_column(field.name());
        let extension: Value =
            serde_json::from_str(get(EXTENSION_METADATA).unwrap_or("{}")).map_err(parse_error)?;
        let stored: StoredDetails =
            serde_json::from_str(get(DETAILS).unwrap_or("{}")).map_err(parse_error)?;
        let crs = match &extension["crs"] {
            // In GeoArrow, unlike GeoParquet, no CRS means an unknown one.
            Value::Null => Crs::Unknown,
            Value::String(text) => Crs::declared(text),
            definition => Crs::Projjson(definition.clone().into()),
        };
        Ok(Some(Self {
            crs: if stored.crs_is_implied && crs.is_wgs84() { Crs::Implied } else { crs },
            edges: extension["edges"].as_str().filter(|edges| *edges != "planar").map(str::to_owned),
            details: stored.details,
        }))
    }

    /// `field` as a WKB column with these facts.
    pub fn tag(&self, field: Field) -> Field {
        let mut extension =
            self.crs.projjson().map_or(json!({}), |crs| json!({"crs": crs, "crs_type": "projjson"}));
        if let Crs::Unreadable(text) = &self.crs {
            extension["crs"] = json!(text);
        }
        if let Some(edges) = &self.edges {
            extension["edges"] = json!(edges);
        }
        let stored = StoredDetails {
            version: DETAILS_VERSION,
            crs_is_implied: self.crs == Crs::Implied,
            details: self.details.clone(),
        };
        let mut metadata = metadata_of(&field);
        metadata.insert(EXTENSION_NAME.into(), WKB.into());
        metadata.insert(EXTENSION_METADATA.into(), extension.to_string());
        metadata.insert(DETAILS.into(), json!(stored).to_string());
        field.with_data_type(DataType::Binary).with_metadata(metadata)
    }

    /// `field` without the metadata that marks geometry.
    pub fn untag(field: Field) -> Field {
        let mut metadata = metadata_of(&field);
        metadata.retain(|key, _| ![EXTENSION_NAME, EXTENSION_METADATA, DETAILS].contains(&key.as_str()));
        field.with_metadata(metadata)
    }
}

/// The GeoArrow layout of a column that is geometry but not yet WKB.
pub(crate) fn native_encoding(field: &Field) -> Option<&str> {
    field
        .metadata()
        .get(EXTENSION_NAME)?
        .strip_prefix("geoarrow.")
        .filter(|name| crate::is_native_encoding(name))
}

/// `schema` with a footer key set or removed.
pub fn with_key(schema: Schema, key: &str, value: Option<String>) -> Schema {
    let others = schema
        .metadata()
        .iter()
        .filter(|(known, _)| *known != key)
        .map(|(key, value)| (key.clone(), value.clone()));
    let metadata: HashMap<_, _> = others.chain(value.map(|value| (key.to_owned(), value))).collect();
    schema.with_metadata(metadata)
}

pub(crate) fn metadata_of(field: &Field) -> HashMap<String, String> {
    field.metadata().iter().map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// The name and facts of each geometry column.
pub fn geometry_columns(schema: &Schema) -> Result<Vec<(String, Geometry)>> {
    let named = |field: &Field| Ok(Geometry::of(field)?.map(|geometry| (field.name().clone(), geometry)));
    schema.fields().iter().filter_map(|field| named(field).transpose()).collect()
}

/// The column that is marked as primary, or else the one named `geometry`, or else the first.
pub fn primary_geometry(schema: &Schema) -> Result<Option<(String, Geometry)>> {
    let rank = |(name, geometry): &(String, Geometry)| (!geometry.details.primary, name != "geometry");
    Ok(geometry_columns(schema)?.into_iter().min_by_key(rank))
}
