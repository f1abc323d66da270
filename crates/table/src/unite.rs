//! One schema for files whose schemas differ.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, FieldRef, Fields, Schema, SchemaRef,
};
use marquet_flow::{Error, Progress, Result};

use crate::geometry::EXTENSION_METADATA;
use crate::json::{
    self, CORNERS, JSON_KEY, MOST_KEYS, Marks, STAC_KEY, is_from_json, is_json_text, json_text, real,
};
use crate::{DOWNLOAD_KEY, Download, Geometry, PANDAS_KEY, with_fields};

/// Unites the schemas of named files. Columns match by name and keep the order in which they first appear.
pub fn unite_schemas<'a>(
    files: impl IntoIterator<Item = (&'a str, &'a SchemaRef)>,
    progress: &Progress,
) -> Result<SchemaRef> {
    let (mut union, mut seen) = (Union::default(), HashSet::new());
    for (name, schema) in files.into_iter().filter(|(_, schema)| seen.insert(Arc::as_ptr(schema))) {
        union.add(name, schema, progress)?;
    }
    Ok(union.schema().unwrap_or_else(|| Schema::empty().into()))
}

/// The union of the schemas so far. Where one came from JSON, values that no type holds become JSON text.
#[derive(Default)]
pub(crate) struct Union {
    united: Option<Schema>,
    /// The file that each column was first seen in.
    firsts: HashMap<String, String>,
}

impl Union {
    pub fn add(&mut self, file: &str, schema: &Schema, progress: &Progress) -> Result<()> {
        let fields = normalised(schema).map_err(|error| error.in_file(file))?;
        let united = match &self.united {
            None => with_fields(schema, fields),
            Some(united) => {
                let uniter = Uniter { is_json: is_from_json(united) || is_from_json(schema) };
                let fields = uniter
                    .fields(united.fields(), &fields, true)
                    .map_err(|error| self.name_both(error, file))?;
                Schema::new(fields).with_metadata(unite_keys(united, schema, progress))
            }
        };
        for field in &united.fields()[self.firsts.len()..] {
            self.firsts.insert(field.name().clone(), file.into());
        }
        self.united = Some(united);
        Ok(())
    }

    pub fn columns(&self) -> usize {
        self.firsts.len()
    }

    pub fn schema(&self) -> Option<SchemaRef> {
        self.united.as_ref().map(|united| {
            Arc::new(if is_from_json(united) { json::finished(united) } else { united.clone() })
        })
    }

    fn name_both(&self, error: Error, file: &str) -> Error {
        let column = error.column().unwrap_or_default();
        let other = self.firsts.get(column).map_or("", String::as_str);
        let named =
            Error::new(error.kind(), format!("{} in {other}", error.cause())).in_file(file).in_column(column);
        error.hint().into_iter().fold(named, Error::with_hint)
    }
}

/// Geometry gets one storage type and one spelling of its metadata.
fn normalised(schema: &Schema) -> Result<Fields> {
    let mut names = HashSet::new();
    let normalise = |field: &Arc<Field>| {
        if !names.insert(field.name().clone()) {
            return Err(Error::schema(format!("two columns are named {:?}", field.name())));
        }
        Ok(Geometry::of(field)?.map_or(field.clone(), |geometry| Arc::new(geometry.tag(Field::clone(field)))))
    };
    schema.fields().iter().map(normalise).collect()
}

pub(crate) fn unite_keys(united: &Schema, next: &Schema, progress: &Progress) -> HashMap<String, String> {
    let mut keys = HashMap::new();
    for (key, value) in united.metadata().iter().chain(next.metadata().iter()) {
        let known = keys.entry(key.clone()).or_insert_with(|| value.clone());
        match key.as_str() {
            _ if known == value => {}
            PANDAS_KEY | JSON_KEY => {}
            DOWNLOAD_KEY => *known = Download::united(known, value),
            STAC_KEY => {
                *known = json::stac_key(
                    [&*known, value].into_iter().flat_map(|key| json::stac_collections(key)).collect(),
                )
            }
            _ => progress.note(
                "footer_key",
                format!("the inputs differ on the footer key {key:?}; the first one's value is kept"),
            ),
        }
    }
    keys
}

/// Of an extension type. They say what its numbers mean, as the unit of a period does.
fn parameters(field: &Field) -> Option<serde_json::Value> {
    serde_json::from_str(field.metadata().get(EXTENSION_METADATA)?).ok()
}

fn within(error: Error, field: &Field) -> Error {
    Error::new(error.kind(), format!("in {:?}, {}", field.name(), error.cause()))
}

#[derive(Clone, Copy)]
struct Uniter {
    is_json: bool,
}

impl Uniter {
    fn fields(self, known: &Fields, next: &Fields, is_top: bool) -> Result<Fields> {
        let mut unmatched: HashMap<_, _> = next.iter().map(|field| (field.name(), field)).collect();
        let sometimes_missing = |field: &FieldRef| {
            let marks = Marks::of(field);
            Arc::new(
                Marks { absent: marks.absent || self.is_json, ..marks }
                    .put(Field::clone(field).with_nullable(true)),
            )
        };
        let mut fields = Vec::new();
        for field in known {
            let place =
                |error: Error| if is_top { error.in_column(field.name()) } else { within(error, field) };
            fields.push(match unmatched.remove(field.name()) {
                Some(same) if same == field => field.clone(),
                Some(other) => self.field(field, other).map_err(place)?.into(),
                None => sometimes_missing(field),
            });
        }
        fields
            .extend(next.iter().filter(|field| unmatched.contains_key(field.name())).map(sometimes_missing));
        let corner = |field: &FieldRef| CORNERS.iter().position(|corner| corner == field.name());
        if !is_top && known.len() < fields.len() && fields.iter().all(|field| corner(field).is_some()) {
            fields.sort_by_key(corner);
        }
        Ok(fields.into())
    }

    fn field(self, known: &Field, next: &Field) -> Result<Field> {
        let (real_known, real_next) = (real(known), real(next));
        let (known, next) = (real_known.as_ref().unwrap_or(known), real_next.as_ref().unwrap_or(next));
        let (marks, is_null) =
            (Marks::of(known).with(Marks::of(next)), |field: &Field| field.data_type().is_null());
        if self.is_json && Marks::of(known).member != Marks::of(next).member {
            return Err(Error::schema(
                "it is the features' own id in one input and a property in the other: here and",
            ));
        }
        if is_null(known) || is_null(next) {
            let typed = if is_null(known) { next } else { known };
            return Ok(marks.put(typed.clone().with_name(known.name()).with_nullable(true)));
        }
        let field = marks.put(known.clone().with_nullable(known.is_nullable() || next.is_nullable()));
        let united = match (Geometry::of(known)?, Geometry::of(next)?) {
            (Some(known), Some(next)) => return Ok(unite_geometry(known, next)?.tag(field)),
            (None, None) if self.is_json => self.json_type(known, next, marks),
            (None, None)
                if let Some((ours, theirs)) = parameters(known).zip(parameters(next))
                    && ours != theirs =>
            {
                return Err(Error::schema(format!("its extension type has {theirs} here, but {ours}")));
            }
            (None, None) => Some(self.types(known.data_type(), next.data_type())?),
            _ if self.is_json && known.name() == "proj:geometry" => None,
            (None, Some(_)) => return Err(Error::schema("it is geometry here, but not")),
            (Some(_), None) => return Err(Error::schema("it is not geometry here, but is")),
        };
        Ok(united.map_or_else(|| json_text(&field), |united| field.clone().with_data_type(united)))
    }

    /// The type that holds both exactly, if there is one.
    fn json_type(self, known: &Field, next: &Field, marks: Marks) -> Option<DataType> {
        use DataType::*;
        match (known.data_type(), next.data_type()) {
            _ if is_json_text(known) || is_json_text(next) => None,
            (Int64, Float64) | (Float64, Int64) if marks.wide => None,
            (Timestamp(ours, _), Timestamp(theirs, _)) if ours != theirs && marks.wide => Some(Utf8),
            (Timestamp(..), Utf8) | (Utf8, Timestamp(..)) => Some(Utf8),
            (Binary, Utf8) | (Utf8, Binary) => None,
            (ours, theirs) => self
                .types(ours, theirs)
                .ok()
                .filter(|united| !matches!(united, Struct(keys) if keys.len() > MOST_KEYS)),
        }
    }

    fn types(self, known: &DataType, next: &DataType) -> Result<DataType> {
        use DataType::*;
        let item = |a, b| self.field(a, b).map(Arc::new);
        Ok(match (known, next) {
            _ if known == next => known.clone(),
            (Dictionary(_, a), b) => self.types(a, b)?,
            (a, Dictionary(_, b)) => self.types(a, b)?,
            (Struct(a), Struct(b)) => Struct(self.fields(a, b, false)?),
            (FixedSizeList(a, m), FixedSizeList(b, n)) if m == n => FixedSizeList(item(a, b)?, *m),
            (List(a) | FixedSizeList(a, _), List(b) | FixedSizeList(b, _)) => List(item(a, b)?),
            (List(a) | LargeList(a) | FixedSizeList(a, _), List(b) | LargeList(b) | FixedSizeList(b, _)) => {
                LargeList(item(a, b)?)
            }
            (Map(a, a_sorted), Map(b, b_sorted)) => {
                let (Struct(ours), Struct(theirs)) = (a.data_type(), b.data_type()) else {
                    return Err(Error::internal("a map has no entries"));
                };
                let parts = Fields::from(vec![item(&ours[0], &theirs[0])?, item(&ours[1], &theirs[1])?]);
                Map(Arc::new(Field::clone(a).with_data_type(Struct(parts))), *a_sorted && *b_sorted)
            }
            _ => wider_scalar(known, next).or_else(|| wider_scalar(next, known)).ok_or_else(|| {
                Error::schema(format!("the type is {next} here, which cannot be united with {known}"))
            })?,
        })
    }
}

fn unite_geometry(mut known: Geometry, next: Geometry) -> Result<Geometry> {
    let clash = |what, here: String, there: String| Error::crs(format!("{what} {here} here, but {there}"));
    if !known.crs.same_as(&next.crs) {
        return Err(clash("the CRS is", next.crs.to_string(), known.crs.to_string())
            .with_hint("Give --dst-crs to reproject them all"));
    }
    if known.edges != next.edges {
        let name = |edges: Option<String>| edges.unwrap_or_else(|| "planar".into());
        return Err(clash("edges are", name(next.edges), name(known.edges)));
    }
    if known.details.epoch != next.details.epoch {
        let name = |epoch: Option<f64>| epoch.map_or("not given".into(), |epoch| epoch.to_string());
        return Err(clash("the epoch is", name(next.details.epoch), name(known.details.epoch)));
    }
    known.details.orientation =
        known.details.orientation.filter(|ours| Some(ours) == next.details.orientation.as_ref());
    known.details.covering = known.details.covering.or(next.details.covering);
    known.details.has_own_covering &= next.details.has_own_covering;
    Ok(known)
}

/// The type that holds both, for one of the two orders of a pair.
pub(crate) fn wider_scalar(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let width = |data_type: &DataType| data_type.primitive_width().unwrap_or(0);
    let is_bytes = |data_type: &DataType| {
        data_type.is_string() || matches!(data_type, Binary | LargeBinary | BinaryView | FixedSizeBinary(_))
    };
    let is_large = [a, b].iter().any(|data_type| matches!(data_type, LargeUtf8 | LargeBinary));
    let wider = || if width(a) >= width(b) { a.clone() } else { b.clone() };
    Some(match (a, b) {
        _ if a.is_signed_integer() && b.is_signed_integer()
            || a.is_unsigned_integer() && b.is_unsigned_integer() =>
        {
            wider()
        }
        _ if a.is_floating() && b.is_floating() => wider(),
        _ if a.is_unsigned_integer() && b.is_signed_integer() => match width(b).max(2 * width(a)) {
            2 => Int16,
            4 => Int32,
            _ => Int64,
        },
        _ if a.is_numeric() && b.is_floating() => {
            if a.is_integer() && width(a) <= 2 && width(b) <= 4 {
                Float32
            } else {
                Float64
            }
        }
        _ if a.is_numeric() && b.is_numeric() => {
            let ((a_digits, a_scale), (b_digits, b_scale)) =
                (whole_digits_and_scale(a)?, whole_digits_and_scale(b)?);
            let scale = a_scale.max(b_scale);
            match u8::try_from(a_digits.max(b_digits) + i16::from(scale)).ok()? {
                precision if precision <= DECIMAL128_MAX_PRECISION => Decimal128(precision, scale),
                precision if precision <= DECIMAL256_MAX_PRECISION => Decimal256(precision, scale),
                _ => return None,
            }
        }
        _ if a.is_string() && b.is_string() => {
            if is_large {
                LargeUtf8
            } else {
                Utf8
            }
        }
        _ if is_bytes(a) && is_bytes(b) => {
            if is_large {
                LargeBinary
            } else {
                Binary
            }
        }
        (Date32, Date64) => Date64,
        (Timestamp(m, ours), Timestamp(n, theirs)) if m >= n && zone_name(ours) == zone_name(theirs) => {
            a.clone()
        }
        (Time32(m) | Time64(m), Time32(n) | Time64(n)) | (Duration(m), Duration(n)) if m >= n => a.clone(),
        _ => return None,
    })
}

pub(crate) fn zone_name(name: &Option<Arc<str>>) -> Option<&str> {
    name.as_deref().map(|name| if matches!(name, "+00:00" | "Etc/UTC" | "Z") { "UTC" } else { name })
}

fn whole_digits_and_scale(data_type: &DataType) -> Option<(i16, i8)> {
    use DataType::*;
    match data_type {
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => Some((i16::from(*precision) - i16::from(*scale), *scale)),
        Int8 | UInt8 => Some((3, 0)),
        Int16 | UInt16 => Some((5, 0)),
        Int32 | UInt32 => Some((10, 0)),
        Int64 | UInt64 => Some((20, 0)),
        _ => None,
    }
}
