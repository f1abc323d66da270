//! The rules of the GeoParquet spec that a footer can be seen to break.

use std::collections::BTreeSet;

use marquet_flow::Error;
use marquet_geo::Kind;
use marquet_table::is_native_encoding;
use parquet::basic::{LogicalType, Repetition, Type as PhysicalType};
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::Type;
use serde_json::Value;

use crate::geo_key::{self, CORNERS, CURVED_EDGES};

const INVALID: &str = "schema_validation_error";

pub struct Breach {
    pub code: &'static str,
    pub message: String,
}

pub(crate) fn unreadable(error: &Error) -> Breach {
    let code = match error.kind() {
        marquet_flow::ErrorKind::Crs => "crs_mismatch",
        _ if error.cause().to_lowercase().replace('-', "").contains("utf8") => "metadata_invalid_utf8",
        _ => "unreadable",
    };
    Breach { code, message: error.to_string() }
}

/// A file without the `geo` key breaks no rule: it is plain Parquet, or has Parquet's own geometry types.
pub(crate) fn breaches(file: &FileMetaData) -> Vec<Breach> {
    let breach =
        |code, message: &str| vec![Breach { code, message: format!("the `geo` metadata {message}") }];
    let key: Value = match geo_key::stored(file).map(serde_json::from_str) {
        None => return Vec::new(),
        Some(Err(error)) => return breach("metadata_invalid_json", &format!("is not JSON ({error})")),
        Some(Ok(key)) => key,
    };
    let Some(version) = key["version"].as_str().or(key["schema_version"].as_str()) else {
        return breach(INVALID, "has no version");
    };
    let Some(release) =
        ["0.", "1.0.", "1.1.", "1.2.0-dev", "2.0"].into_iter().find(|known| version.starts_with(known))
    else {
        return breach("version_unknown", &format!("has the unknown version {version:?}"));
    };
    let Some(columns) = key["columns"].as_object().filter(|columns| !columns.is_empty()) else {
        return breach(INVALID, "describes no columns");
    };
    if !key["primary_column"].as_str().is_some_and(|primary| columns.contains_key(primary)) {
        return breach(INVALID, "does not name one of its columns as the primary one");
    }
    // Before 1.0 the keys had other names and forms.
    let of_column = |(name, column): (&String, &Value)| {
        let broken =
            if release == "0." { Vec::new() } else { broken_rules(name, column, release, file.schema()) };
        broken
            .into_iter()
            .map(|rule| Breach { code: INVALID, message: format!("column {name:?}: {rule}") })
            .collect::<Vec<_>>()
    };
    columns.iter().flat_map(of_column).collect()
}

fn child<'a>(parent: &'a Type, name: &str) -> Option<&'a Type> {
    parent
        .is_group()
        .then(|| parent.get_fields().iter().find(|field| field.name() == name).map(AsRef::as_ref))
        .flatten()
}

fn broken_rules(name: &str, column: &Value, release: &str, schema: &Type) -> Vec<&'static str> {
    let Some(stored) = child(schema, name) else { return vec!["it is not a top-level column of the file"] };
    let is_2 = release == "2.0";
    let holds = |key: &str, rule: &dyn Fn(&Value) -> bool| column.get(key).is_none_or(rule);
    let is_wkb = column["encoding"] == "WKB";
    let is_native = matches!(release, "1.1." | "1.2.0-dev")
        && column["encoding"].as_str().is_some_and(is_native_encoding);
    let kinds: Option<Vec<_>> = column["geometry_types"]
        .as_array()
        .and_then(|names| names.iter().map(|name| Kind::from_name(name.as_str()?)).collect());
    let is_edge = |edges: &Value| {
        edges == "planar"
            || CURVED_EDGES.iter().take(if is_2 { 5 } else { 1 }).any(|(known, _)| edges == known)
    };
    let is_box = |bbox: &Value| {
        bbox.as_array().is_some_and(|bounds| {
            bounds.iter().all(Value::is_number) && [4, 6, if is_2 { 8 } else { 4 }].contains(&bounds.len())
        })
    };
    let is_typed = matches!(
        stored.get_basic_info().logical_type_ref(),
        Some(LogicalType::Geometry(_) | LogicalType::Geography(_))
    );
    let rules = [
        (is_wkb || is_native, "its encoding is not one that this version has"),
        (
            !is_wkb || stored.is_primitive() && stored.get_physical_type() == PhysicalType::BYTE_ARRAY,
            "WKB is not stored as a byte array",
        ),
        (stored.get_basic_info().repetition() != Repetition::REPEATED, "it is repeated"),
        (!is_2 || is_typed, "version 2.0 needs the GEOMETRY or GEOGRAPHY type"),
        (
            kinds.as_ref().is_some_and(|kinds| BTreeSet::from_iter(kinds).len() == kinds.len()),
            "geometry_types is not a list of distinct type names",
        ),
        (is_2 || !kinds.iter().flatten().any(|kind| kind.has_m()), "M values need version 2.0"),
        (
            holds("crs", &|crs| crs.is_null() || crs["type"].is_string()),
            "its crs is neither PROJJSON nor null",
        ),
        (holds("edges", &is_edge), "its edges are not a kind that this version has"),
        (
            holds("orientation", &|orientation| orientation == "counterclockwise"),
            "its orientation is not \"counterclockwise\"",
        ),
        (holds("bbox", &is_box), "its bbox is not a list of minima and maxima"),
        (holds("epoch", &Value::is_number), "its epoch is not a number"),
        (
            holds("covering", &|covering| is_covering(&covering["bbox"], stored, schema)),
            "its covering is missing, or is not a struct of xmin, ymin, xmax and ymax, in that order, of one float type, and null where the geometry is",
        ),
    ];
    rules.into_iter().filter(|(holds, _)| !holds).map(|(_, rule)| rule).collect()
}

fn is_covering(paths: &Value, geometry: &Type, schema: &Type) -> bool {
    let Some(covering) =
        paths["xmin"][0].as_str().and_then(|name| child(schema, name)).filter(|covering| covering.is_group())
    else {
        return false;
    };
    let names: Vec<_> = covering.get_fields().iter().map(|corner| corner.name()).collect();
    let all_are = |float| {
        covering
            .get_fields()
            .iter()
            .all(|corner| corner.is_primitive() && corner.get_physical_type() == float)
    };
    CORNERS.iter().all(|corner| paths[corner] == serde_json::json!([covering.name(), corner]))
        && (names == CORNERS || names == ["xmin", "ymin", "zmin", "xmax", "ymax", "zmax"])
        && (all_are(PhysicalType::FLOAT) || all_are(PhysicalType::DOUBLE))
        && covering.get_basic_info().repetition() == geometry.get_basic_info().repetition()
}
