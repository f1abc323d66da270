//! How a feature's members and properties are named as columns, and how the names are reversed.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema};
use marquet_table::json::{Marks, Records, StandIn, finished};
use marquet_table::with_fields;

/// The members of an item that the spec gives columns, in the order that they are written.
pub const ITEM_MEMBERS: [&str; 9] =
    ["type", "stac_version", "stac_extensions", "id", "geometry", "bbox", "links", "assets", "collection"];
const PROPERTY: &str = "properties.";
const MEMBER: &str = "feature.";

/// Where in a record a column's values stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place<'a> {
    Member(&'a str),
    Property(&'a str),
    /// The text of `geometry` or `properties`, for the rows in which their columns cannot say all of it.
    Override(&'a str),
}

fn has_own_column(key: &str, records: Records) -> bool {
    match records {
        Records::Plain => true,
        Records::Features => key == "geometry",
        Records::Items => ITEM_MEMBERS.contains(&key),
    }
}

/// It depends on the key alone, so that separate runs agree.
pub fn name_of(place: Place, records: Records) -> String {
    match place {
        Place::Member(key) if has_own_column(key, records) => key.into(),
        Place::Member(key) | Place::Override(key) => format!("{MEMBER}{key}"),
        Place::Property(key)
            if has_own_column(key, records) || key.starts_with(PROPERTY) || key.starts_with(MEMBER) =>
        {
            format!("{PROPERTY}{key}")
        }
        Place::Property(key) => key.into(),
    }
}

pub fn place_of(field: &Field, records: Records) -> Place<'_> {
    let name = field.name().as_str();
    match (name.strip_prefix(PROPERTY), name.strip_prefix(MEMBER)) {
        _ if has_own_column(name, records) || Marks::of(field).member => Place::Member(name),
        (Some(key), _) => Place::Property(key),
        (_, Some(key @ ("geometry" | "properties"))) => Place::Override(key),
        (_, Some(key)) => Place::Member(key),
        _ => Place::Property(name),
    }
}

/// Calls a GeoJSON feature's own id `id`, if `schema` does.
pub fn with_id_named_as_in(schema: &Schema, field: &FieldRef) -> FieldRef {
    let is_renamed = field.name().strip_prefix(MEMBER) == Some("id")
        && schema.field_with_name("id").is_ok_and(|id| Marks::of(id).member);
    if is_renamed { Arc::new(Field::clone(field).with_name("id")) } else { field.clone() }
}

/// The schema that is written, from the union of what was read.
pub fn polished(schema: &Schema, records: Records) -> Schema {
    let has_id = schema.fields().iter().any(|field| field.name().eq_ignore_ascii_case("id"));
    let polish = |field: &FieldRef| match (records, field.name().as_str(), field.data_type()) {
        (Records::Features, "feature.id", _) if !has_id => {
            Some(Marks { member: true, ..Marks::of(field) }.put(Field::clone(field).with_name("id")))
        }
        // Parquet has no empty struct, and readers of STAC take a missing column for that.
        (Records::Items, "assets", _) if Marks::of(field).stand_in == Some(StandIn::Hollow) => None,
        (Records::Items, "links", DataType::List(item))
            if Marks::of(item).stand_in == Some(StandIn::Untyped) =>
        {
            let link: Fields =
                ["href", "rel"].map(|key| Field::new(key, DataType::Utf8, true)).to_vec().into();
            Some(Field::clone(field).with_data_type(DataType::new_list(DataType::Struct(link), true)))
        }
        _ => Some(Field::clone(field)),
    };
    let mut fields: Vec<_> = schema.fields().iter().filter_map(polish).collect();
    match records {
        Records::Plain => {}
        Records::Features => {
            fields.sort_by_key(|field| (field.name() == "geometry", !Marks::of(field).member))
        }
        Records::Items => fields.sort_by_key(|field| {
            ITEM_MEMBERS.iter().position(|member| member == field.name()).unwrap_or(usize::MAX)
        }),
    }
    finished(&with_fields(schema, fields))
}
