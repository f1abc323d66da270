//! What is known of values before they are read: from STAC itself, a given schema, or JSON Schemas.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use marquet_flow::{Error, Result};
use marquet_table::Geometry;
use marquet_table::json::{OWN_BOX, Records, is_json_text};

use crate::columns::{Place, place_of};

/// The properties that STAC-GeoParquet readers expect as timestamps.
pub const INSTANTS: [&str; 8] = [
    "datetime",
    "start_datetime",
    "end_datetime",
    "created",
    "updated",
    "expires",
    "published",
    "unpublished",
];
pub const PROJECTED_GEOMETRY: &str = "proj:geometry";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Expect {
    #[default]
    Any,
    Boolean,
    Integer,
    Float,
    Text,
    Json,
    Instant,
    /// A time without a zone.
    Clock,
    Geometry,
    Corners,
    /// The word `Feature`.
    Feature,
    List,
    Object,
    /// An object whose keys become columns, however many there are.
    Record,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rule {
    pub expect: Expect,
    /// Another kind of value changes the column's type, and is no error.
    pub is_lenient: bool,
    pub keys: BTreeMap<String, Arc<Rule>>,
    /// For a list's items, or an object's other keys.
    pub others: Option<Arc<Rule>>,
    /// An object has no other keys.
    pub is_closed: bool,
}

impl From<Expect> for Rule {
    fn from(expect: Expect) -> Self {
        Self { expect, ..Self::default() }
    }
}

impl Rule {
    pub fn of_records(records: Records) -> Self {
        let mut rule = Self::from(Expect::Record);
        if records != Records::Plain {
            [("type", Expect::Feature), ("geometry", Expect::Geometry), ("properties", Expect::Record)]
                .into_iter()
                .for_each(|(key, expect)| rule.key(key).expect = expect);
        }
        if records == Records::Items {
            let likely = |expect| Self { expect, is_lenient: true, ..Self::default() };
            rule.key(OWN_BOX).expect = Expect::Corners;
            INSTANTS.into_iter().for_each(|key| *rule.key("properties").key(key) = likely(Expect::Instant));
            *rule.key("properties").key(PROJECTED_GEOMETRY) = likely(Expect::Geometry);
            *rule.key("assets").other().key(PROJECTED_GEOMETRY) = likely(Expect::Geometry);
        }
        rule
    }

    /// Allows what `schema` holds, and nothing else.
    pub fn of_schema(schema: &Schema, records: Records) -> Result<Self> {
        let closed = |expect| Self { expect, is_closed: true, ..Self::default() };
        let mut rule = closed(Expect::Record);
        if records != Records::Plain {
            (*rule.key("properties"), *rule.key("type")) = (closed(Expect::Record), Expect::Feature.into());
        }
        if records == Records::Items {
            *rule.key("assets") = closed(Expect::Object);
        }
        for field in schema.fields() {
            let own = Self::of_field(field).map_err(|error| error.in_column(field.name()))?;
            match place_of(field, records) {
                Place::Member("type") if records != Records::Plain => {}
                Place::Member(OWN_BOX) if records == Records::Items && own.expect == Expect::Object => {
                    rule.key(OWN_BOX).expect = Expect::Corners
                }
                Place::Override(_) => {}
                place => *rule.at(place) = own,
            }
        }
        Ok(rule)
    }

    pub fn of_field(field: &Field) -> Result<Self> {
        use DataType::*;
        let as_type = |data_type: &DataType| Self::of_field(&field.clone().with_data_type(data_type.clone()));
        Ok(match field.data_type() {
            _ if is_json_text(field) => Expect::Json.into(),
            Binary | LargeBinary if field.name() == PROJECTED_GEOMETRY || Geometry::of(field)?.is_some() => {
                Expect::Geometry.into()
            }
            Boolean => Expect::Boolean.into(),
            integer if integer.is_integer() => Expect::Integer.into(),
            number if number.is_numeric() => Expect::Float.into(),
            Null | Utf8 | LargeUtf8 | Utf8View | Date32 | Time32(_) | Time64(_) => Expect::Text.into(),
            Timestamp(_, zone) => if zone.is_some() { Expect::Instant } else { Expect::Clock }.into(),
            Dictionary(_, values) => as_type(values)?,
            List(item) | LargeList(item) | FixedSizeList(item, _) => {
                Self { others: Some(Self::of_field(item)?.into()), ..Expect::List.into() }
            }
            Struct(children) => {
                let keys =
                    children.iter().map(|child| Ok((child.name().clone(), Self::of_field(child)?.into())));
                Self { keys: keys.collect::<Result<_>>()?, is_closed: true, ..Expect::Object.into() }
            }
            other => return Err(Error::schema(format!("JSON cannot be read as {other}"))),
        })
    }

    /// A key's rule starts as that for other keys.
    pub fn key(&mut self, key: &str) -> &mut Self {
        Arc::make_mut(self.keys.entry(key.into()).or_insert_with(|| self.others.clone().unwrap_or_default()))
    }

    pub fn other(&mut self) -> &mut Self {
        Arc::make_mut(self.others.get_or_insert_default())
    }

    pub fn at(&mut self, place: Place) -> &mut Self {
        match place {
            Place::Member(key) | Place::Override(key) => self.key(key),
            Place::Property(key) => self.key("properties").key(key),
        }
    }

    /// `None` if the key is not allowed.
    pub fn of_key(&self, key: &str) -> Option<Arc<Self>> {
        self.keys
            .get(key)
            .cloned()
            .or_else(|| (!self.is_closed).then(|| self.others.clone().unwrap_or_default()))
    }

    pub fn is_strict(&self) -> bool {
        self.expect != Expect::Any && !self.is_lenient
    }
}
