//! What STAC-GeoParquet adds to GeoParquet.

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef};
use arrow_schema::Schema;
use marquet_geo::Bbox;
use serde_json::{Map, Value, json};

pub const STAC_KEY: &str = "stac-geoparquet";
pub const OWN_BOX: &str = "bbox";
/// The children of an item's `bbox`, in the order that the spec wants.
pub const CORNERS: [&str; 6] = ["xmin", "ymin", "zmin", "xmax", "ymax", "zmax"];

/// Early files lack the key.
pub fn is_stac(schema: &Schema) -> bool {
    let has = |name| schema.column_with_name(name).is_some();
    schema.metadata().contains_key(STAC_KEY) || ["stac_version", "id", "links"].into_iter().all(has)
}

/// The Collections in the value of the key, by their ids.
pub fn stac_collections(key: &str) -> Map<String, Value> {
    let key: Value = serde_json::from_str(key).unwrap_or_default();
    let single = key["collection"]["id"].as_str().map(|id| (id.to_owned(), key["collection"].clone()));
    single.into_iter().chain(key["collections"].as_object().cloned().unwrap_or_default()).collect()
}

/// The spec's JSON Schema accepts only version 1.0.0.
pub fn stac_key(collections: Map<String, Value>) -> String {
    if collections.is_empty() {
        json!({"version": "1.0.0"})
    } else {
        json!({"version": "1.0.0", "collections": collections})
    }
    .to_string()
}

/// Whether the items' own boxes can be their covering. `extents` has that of each geometry that is not null.
pub fn holds_geometries(bbox: &ArrayRef, extents: impl Iterator<Item = Option<Bbox>>) -> bool {
    let corner = |name| bbox.as_struct_opt()?.column_by_name(name)?.as_primitive_opt::<Float64Type>();
    let [Some(xmin), Some(ymin), Some(xmax), Some(ymax)] = ["xmin", "ymin", "xmax", "ymax"].map(corner)
    else {
        return false;
    };
    extents.enumerate().all(|(row, extent)| {
        let own = Bbox::new(xmin.value(row), ymin.value(row), xmax.value(row), ymax.value(row));
        extent.map_or(bbox.is_null(row), |extent| {
            bbox.is_valid(row) && own.xmin <= own.xmax && (extent.is_empty() || own.contains(&extent))
        })
    })
}
