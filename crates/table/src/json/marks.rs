use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields};
use serde::{Deserialize, Serialize};

use super::JSON_KEY;
use crate::geometry::{EXTENSION_METADATA, EXTENSION_NAME, metadata_of};

const JSON_TEXT: &str = "arrow.json";
const VERSION: u32 = 1;

/// What a field's JSON values were, beyond what its type says. They are kept in its metadata.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// Its key was null in some objects.
    #[serde(skip_serializing_if = "is_false")]
    pub null: bool,
    /// Its key was missing from some objects.
    #[serde(skip_serializing_if = "is_false")]
    pub absent: bool,
    /// Some integer is beyond a double, or some instant beyond nanoseconds.
    #[serde(skip_serializing_if = "is_false")]
    pub wide: bool,
    /// It is a GeoJSON feature's own `id`, not a property.
    #[serde(skip_serializing_if = "is_false")]
    pub member: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stand_in: Option<StandIn>,
}

/// Why a field is text although its values are not: other tools cannot read its real type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StandIn {
    /// It has no value.
    Untyped,
    /// Every value is `{}`.
    Hollow,
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Marks {
    pub fn of(field: &Field) -> Self {
        field.metadata().get(JSON_KEY).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn put(self, field: Field) -> Field {
        #[derive(Serialize)]
        struct Stored {
            version: u32,
            #[serde(flatten)]
            marks: Marks,
        }
        if self == Self::of(&field) {
            return field;
        }
        let mut metadata = metadata_of(&field);
        metadata.remove(JSON_KEY);
        let text = || {
            serde_json::to_string(&Stored { version: VERSION, marks: self }).expect("marks are plain data")
        };
        metadata.extend((self != Self::default()).then(|| (JSON_KEY.to_owned(), text())));
        field.with_metadata(metadata)
    }

    pub(crate) fn with(self, other: Self) -> Self {
        let (null, absent, wide) =
            (self.null | other.null, self.absent | other.absent, self.wide | other.wide);
        Self { null, absent, wide, ..self }
    }

    /// Whether a null cell comes back as `null`, and not as a missing key.
    pub fn shows_null(self) -> bool {
        self.null && !self.absent
    }
}

/// Whether each value is the text of a JSON value.
pub fn is_json_text(field: &Field) -> bool {
    field.metadata().get(EXTENSION_NAME).is_some_and(|name| name == JSON_TEXT)
}

/// `field` as JSON text.
pub fn json_text(field: &Field) -> Field {
    let metadata = HashMap::from([
        (EXTENSION_NAME.to_owned(), JSON_TEXT.to_owned()),
        (EXTENSION_METADATA.to_owned(), String::new()),
    ]);
    let marks = Marks { wide: false, stand_in: None, ..Marks::of(field) };
    marks.put(Field::new(field.name(), DataType::Utf8, true).with_metadata(metadata))
}

/// `field` with the type that it stands in for, if it does.
pub(crate) fn real(field: &Field) -> Option<Field> {
    let marks = Marks::of(field);
    let data_type = match marks.stand_in? {
        StandIn::Untyped => DataType::Null,
        StandIn::Hollow => DataType::Struct(Fields::empty()),
    };
    Some(Marks { stand_in: None, ..marks }.put(Field::new(field.name(), data_type, true)))
}

/// `field` with stand-ins, at any depth.
pub fn storable(field: &Field) -> Field {
    let standing = |text: Field, stand_in| Marks { stand_in: Some(stand_in), ..Marks::of(field) }.put(text);
    let with_type = |data_type| field.clone().with_data_type(data_type);
    match field.data_type() {
        DataType::Null => standing(with_type(DataType::Utf8), StandIn::Untyped),
        DataType::Struct(children) if children.is_empty() => standing(json_text(field), StandIn::Hollow),
        DataType::Struct(children) => {
            with_type(DataType::Struct(children.iter().map(|child| storable(child)).collect()))
        }
        DataType::List(item) => with_type(DataType::List(Arc::new(storable(item)))),
        _ => field.clone(),
    }
}
