//! What a GeoPackage says of its layers.

use arrow_schema::DataType;
use marquet_flow::{Error, Result};
use marquet_geo::Crs;
use marquet_table::{Geometry, choose_layer};
use rusqlite::{Connection, Params, Row};

use super::database::explained;
use crate::column::timestamp;
use crate::layer::{Description, KnownCrss, Shapes};

pub fn rows<T>(
    connection: &Connection,
    sql: &str,
    values: impl Params,
    read: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> Result<Vec<T>> {
    connection.prepare(sql).and_then(|mut query| query.query_map(values, read)?.collect()).map_err(explained)
}

fn has_table(connection: &Connection, name: &str) -> Result<bool> {
    Ok(!rows(connection, "SELECT 1 FROM sqlite_master WHERE name = ?", [name], |_| Ok(()))?.is_empty())
}

/// QGIS keeps its styles in a table of their own, which is no layer unless it is asked for.
pub fn layer_named(connection: &Connection, wanted: Option<&str>) -> Result<String> {
    if !has_table(connection, "gpkg_contents")? {
        return Err(Error::data("it is an SQLite database, but not a GeoPackage"));
    }
    let sql = "SELECT table_name FROM gpkg_contents WHERE lower(data_type) IN ('features', 'attributes', 'aspatial') ORDER BY 1";
    let mut names: Vec<String> = rows(connection, sql, [], |row| row.get(0))?;
    names.retain(|name| wanted.is_some() || !["layer_styles", "qgis_projects"].contains(&name.as_str()));
    if names.is_empty() {
        return Err(Error::data("it has no layer of features or attributes"));
    }
    choose_layer(&names, wanted).map(|index| names.swap_remove(index))
}

fn data_type(declared: &str) -> DataType {
    match declared.split('(').next().unwrap_or_default().trim().to_ascii_uppercase().as_str() {
        "BOOLEAN" => DataType::Boolean,
        "TINYINT" | "SMALLINT" => DataType::Int16,
        "MEDIUMINT" => DataType::Int32,
        "INT" | "INTEGER" | "BIGINT" | "NUMERIC" | "" => DataType::Int64,
        "FLOAT" => DataType::Float32,
        "DOUBLE" | "REAL" => DataType::Float64,
        "DATE" => DataType::Date32,
        "DATETIME" => timestamp(false),
        "BLOB" => DataType::Binary,
        _ => DataType::Utf8,
    }
}

/// Its extent is only informative, so it is not passed on.
pub fn describe(connection: &Connection, layer: &str, crss: &mut KnownCrss) -> Result<Description> {
    let sql = "SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden <> 1";
    let mut columns: Vec<(String, DataType)> =
        rows(connection, sql, [layer], |row| Ok((row.get(0)?, data_type(&row.get::<_, String>(1)?))))?;
    if columns.is_empty() {
        return Err(Error::data(format!("it lists the layer {layer:?}, but has no such table")));
    }
    let sql = "SELECT column_name, srs_id FROM gpkg_geometry_columns WHERE table_name = ? COLLATE NOCASE";
    let declared: Vec<(String, i64)> = match has_table(connection, "gpkg_geometry_columns")? {
        true => rows(connection, sql, [layer], |row| Ok((row.get(0)?, row.get(1)?)))?,
        false => Vec::new(),
    };
    let place = |name: &str| columns.iter().position(|(own, _)| own.eq_ignore_ascii_case(name));
    let geometry = match declared.first().and_then(|(name, srs)| Some((place(name)?, *srs))) {
        Some((place, srs)) => {
            Some(Shapes { name: columns.remove(place).0, place, facts: geometry(connection, srs, crss)? })
        }
        None => None,
    };
    let sql = "SELECT feature_count FROM gpkg_ogr_contents WHERE table_name = ? COLLATE NOCASE";
    let counts = rows(connection, sql, [layer], |row| row.get::<_, i64>(0)).unwrap_or_default();
    Ok(Description {
        columns,
        geometry,
        extent: None,
        rows: counts.first().and_then(|count| (*count).try_into().ok()),
    })
}

fn geometry(connection: &Connection, srs: i64, crss: &mut KnownCrss) -> Result<Geometry> {
    let read = |row: &Row| {
        let text = |column: &str| row.get::<_, String>(column).ok().filter(|text| text != "undefined");
        let epsg = text("organization")
            .filter(|name| name.eq_ignore_ascii_case("epsg"))
            .and(row.get("organization_coordsys_id").ok());
        let definitions = [text("definition_12_063"), text("definition")]
            .map(|definition| crss.get(epsg, &definition.unwrap_or_default()));
        let known = definitions
            .iter()
            .find(|crs| crs.projjson().is_some())
            .or(definitions.iter().find(|crs| **crs != Crs::Unknown));
        let mut geometry = Geometry::primary(known.cloned().unwrap_or(Crs::Unknown));
        geometry.details.epoch = row.get("epoch").ok();
        Ok(geometry)
    };
    let found = rows(connection, "SELECT * FROM gpkg_spatial_ref_sys WHERE srs_id = ?", [srs], read)?;
    Ok(found.into_iter().next().unwrap_or(Geometry::primary(Crs::Unknown)))
}
