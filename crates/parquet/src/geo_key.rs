//! The `geo` footer key.

use std::collections::{BTreeSet, HashMap};
use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use marquet_flow::{Error, Result};
use marquet_geo::{Bbox, Crs, Kind};
use marquet_table::json::OWN_BOX;
use marquet_table::{Boxes, Details, Geometry, geometry_columns, is_native_encoding, primary_geometry};
use parquet::basic::EdgeInterpolationAlgorithm as Edges;
use parquet::file::metadata::FileMetaData;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub const KEY: &str = "geo";
pub const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];
const DEFINED_KEYS: [&str; 9] = [
    "encoding",
    "geometry_types",
    "geometry_type",
    "crs",
    "edges",
    "orientation",
    "bbox",
    "epoch",
    "covering",
];

/// The edges that GeoParquet and Parquet's GEOGRAPHY type can name.
pub const CURVED_EDGES: [(&str, Edges); 5] = [
    ("spherical", Edges::SPHERICAL),
    ("vincenty", Edges::VINCENTY),
    ("thomas", Edges::THOMAS),
    ("andoyer", Edges::ANDOYER),
    ("karney", Edges::KARNEY),
];

/// A version of GeoParquet that can be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum GeoParquetVersion {
    #[serde(rename = "1.0.0")]
    V1_0,
    #[serde(rename = "1.1.0")]
    V1_1,
    #[serde(rename = "2.0.0")]
    V2_0,
}

impl FromStr for GeoParquetVersion {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "1.0" | "1.0.0" => Ok(Self::V1_0),
            "1.1" | "1.1.0" => Ok(Self::V1_1),
            "2" | "2.0" | "2.0.0" => Ok(Self::V2_0),
            _ => Err(Error::usage(format!("{text:?} is not a GeoParquet version: use 1.0, 1.1 or 2.0"))),
        }
    }
}

/// What a file declares of one geometry column.
#[derive(Debug, Clone)]
pub struct Declared {
    pub name: String,
    pub geometry: Geometry,
    pub encoding: String,
    pub kinds: Vec<Kind>,
    pub bbox: Option<Bbox>,
    /// The leaves that hold each row's box, in the order of [`CORNERS`].
    pub covering: Option<[Vec<String>; 4]>,
}

pub fn stored(file: &FileMetaData) -> Option<&str> {
    file.key_value_metadata()?
        .iter()
        .filter(|entry| entry.key == KEY)
        .find_map(|entry| entry.value.as_deref())
}

/// The fields, with the declared ones marked as WKB geometry.
pub fn tagged(fields: &Fields, geometries: &[Declared]) -> Result<Fields> {
    let tag = |field: &FieldRef| {
        let Some(declared) = geometries.iter().find(|declared| declared.name == *field.name()) else {
            return Ok(field.clone());
        };
        let is_binary = matches!(
            field.data_type(),
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::Null
        );
        if !(is_binary && declared.encoding.eq_ignore_ascii_case("WKB")
            || is_native_encoding(&declared.encoding))
        {
            let cause = format!(
                "geometry encoded as {:?} in a column of {} cannot be read",
                declared.encoding,
                field.data_type()
            );
            return Err(Error::data(cause).in_column(field.name()));
        }
        Ok(Arc::new(declared.geometry.tag(Field::clone(field))))
    };
    fields.iter().map(tag).collect()
}

/// Moves what a `geo` key in an Arrow schema says, as in GeoPandas's Feather files, into the fields that lack it.
pub fn take_geo_key(schema: &SchemaRef) -> Result<SchemaRef> {
    let Some(key) = schema.metadata().get(KEY) else { return Ok(schema.clone()) };
    let is_plain =
        |name: &str| schema.field_with_name(name).is_ok_and(|field| matches!(Geometry::of(field), Ok(None)));
    let untagged: Vec<_> = read(key)?
        .into_iter()
        .filter(|declared| is_plain(&declared.name) && !is_native_encoding(&declared.encoding))
        .collect();
    let others: HashMap<_, _> = schema
        .metadata()
        .iter()
        .filter(|(key, _)| *key != KEY)
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    Ok(Arc::new(Schema::new(tagged(schema.fields(), &untagged)?).with_metadata(others)))
}

/// Adds the `geo` key that GeoPandas looks for in a Feather file. It is written first, so it has no types or box.
pub fn add_geo_key(schema: &SchemaRef) -> Result<SchemaRef> {
    let Some((primary, _)) = primary_geometry(schema)? else { return Ok(schema.clone()) };
    let describe = |(name, mut geometry): (String, Geometry)| {
        (geometry.details.covering, geometry.details.has_own_covering) = (None, false);
        (name, write_column(&geometry, &Observed::default()))
    };
    let key = write(
        GeoParquetVersion::V1_1,
        &primary,
        geometry_columns(schema)?.into_iter().map(describe).collect(),
    );
    let keys: HashMap<_, _> = schema
        .metadata()
        .iter()
        .map(|(key, value)| (key.clone(), value.clone()))
        .chain([(KEY.into(), key)])
        .collect();
    Ok(Arc::new(Schema::clone(schema).with_metadata(keys)))
}

pub fn write(version: GeoParquetVersion, primary: &str, columns: Map<String, Value>) -> String {
    json!({"version": version, "primary_column": primary, "columns": columns}).to_string()
}

/// Reads the key of any version. Only what a reader depends on is checked here.
pub fn read(text: &str) -> Result<Vec<Declared>> {
    let key: Value =
        serde_json::from_str(text).map_err(|error| invalid(format!("it is not JSON ({error})")))?;
    let columns = key["columns"].as_object().ok_or_else(|| invalid("it has no \"columns\"".into()))?;
    let read = |(name, column): (&String, &Value)| {
        read_column(name, column, key["primary_column"] == **name).map_err(|error| error.in_column(name))
    };
    columns.iter().map(read).collect()
}

fn invalid(cause: String) -> Error {
    Error::data(format!("its `geo` metadata is invalid: {cause}"))
}

fn read_column(name: &str, column: &Value, primary: bool) -> Result<Declared> {
    let text = |key: &str| column[key].as_str().map(str::to_owned);
    let crs = match column.get("crs") {
        None => Crs::Implied,
        Some(Value::Null) => Crs::Unknown,
        Some(Value::String(text)) => Crs::declared(text),
        Some(definition @ Value::Object(_)) => Crs::Projjson(definition.clone().into()),
        Some(other) => return Err(invalid(format!("{other} is not a CRS"))),
    };
    let paths = CORNERS.map(|corner| {
        Vec::<String>::deserialize(&column["covering"]["bbox"][corner]).ok().filter(|path| path.len() == 2)
    });
    let covering: Option<[Vec<String>; 4]> =
        paths.into_iter().collect::<Option<Vec<_>>>().and_then(|paths| paths.try_into().ok());
    let other =
        column.as_object().into_iter().flatten().filter(|(key, _)| !DEFINED_KEYS.contains(&key.as_str()));
    let details = Details {
        primary,
        epoch: column["epoch"].as_f64(),
        orientation: text("orientation"),
        covering: covering.as_ref().map(|paths| paths[0][0].clone()),
        has_own_covering: false,
        other: other.map(|(key, value)| (key.clone(), value.clone())).collect(),
    };
    // Minima come first, then maxima, for two to four dimensions.
    let bounds =
        Vec::<f64>::deserialize(&column["bbox"]).ok().filter(|bounds| [4, 6, 8].contains(&bounds.len()));
    let names = Vec::<String>::deserialize(&column["geometry_types"]).unwrap_or_default();
    Ok(Declared {
        name: name.into(),
        geometry: Geometry { crs, edges: text("edges").filter(|edges| edges != "planar"), details },
        encoding: text("encoding").ok_or_else(|| invalid("it gives no encoding".into()))?,
        kinds: names.iter().map(|name| Kind::from_name(name)).collect::<Option<_>>().unwrap_or_default(),
        bbox: bounds.map(|bounds| {
            Bbox::new(bounds[0], bounds[1], bounds[bounds.len() / 2], bounds[bounds.len() / 2 + 1])
        }),
        covering,
    })
}

/// What the rows of a geometry column turned out to be.
#[derive(Debug, Clone)]
pub struct Observed {
    pub extent: Bbox,
    pub kinds: BTreeSet<Kind>,
    /// Some STAC item's `bbox` does not hold its geometry.
    pub escapes_own_box: bool,
}

impl Default for Observed {
    fn default() -> Self {
        Self { extent: Bbox::EMPTY, kinds: BTreeSet::new(), escapes_own_box: false }
    }
}

impl Observed {
    pub fn add_rows(&mut self, boxes: &Boxes) {
        self.extent.add(&boxes.extent());
        self.kinds.extend(boxes.kinds());
    }

    pub fn add(&mut self, other: &Self) {
        self.extent.add(&other.extent);
        self.kinds.extend(&other.kinds);
        self.escapes_own_box |= other.escapes_own_box;
    }

    /// The extent, unless there is none or curved edges may bulge out of it.
    pub fn bbox(&self, geometry: &Geometry) -> Option<Bbox> {
        let holds_all = geometry.edges.is_none() || self.kinds.iter().all(|kind| kind.is_edgeless());
        Some(self.extent).filter(|extent| holds_all && extent.is_finite())
    }
}

/// The metadata of one written column. `geometry`'s covering is the one that was written.
pub fn write_column(geometry: &Geometry, observed: &Observed) -> Value {
    let Details { epoch, orientation, covering, has_own_covering, other, .. } = &geometry.details;
    let covering =
        covering.clone().or_else(|| (*has_own_covering && !observed.escapes_own_box).then(|| OWN_BOX.into()));
    let paths = |column: &String| {
        CORNERS.iter().map(|corner| (corner.to_string(), json!([column, corner]))).collect::<Map<_, _>>()
    };
    let entries = [
        ("encoding", Some(json!("WKB"))),
        ("geometry_types", Some(observed.kinds.iter().map(Kind::to_string).collect())),
        ("crs", (geometry.crs != Crs::Implied).then(|| json!(geometry.crs.projjson()))),
        ("edges", geometry.edges.as_ref().map(|edges| json!(edges))),
        ("orientation", orientation.as_ref().map(|orientation| json!(orientation))),
        ("epoch", epoch.map(|epoch| json!(epoch))),
        ("bbox", observed.bbox(geometry).map(|bbox| json!(bbox))),
        ("covering", covering.as_ref().map(|column| json!({"bbox": paths(column)}))),
    ];
    let present = entries.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    Value::Object(present.chain(other.clone()).collect())
}
