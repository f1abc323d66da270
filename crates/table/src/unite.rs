//! One schema for files whose schemas differ.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_schema::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Field, Fields, Schema, SchemaRef,
};
use marquet_flow::{Error, Progress, Result};

use crate::Geometry;

/// Unites the schemas of named files. Columns match by name and keep the order in which they first appear.
pub fn unite_schemas<'a>(
    files: impl IntoIterator<Item = (&'a str, &'a SchemaRef)>,
    progress: &Progress,
) -> Result<SchemaRef> {
    let mut distinct: Vec<(&str, &SchemaRef)> = Vec::new();
    let (mut united, mut seen): (Option<Schema>, _) = (None, HashSet::new());
    for (name, schema) in files {
        if !seen.insert(Arc::as_ptr(schema)) {
            continue;
        }
        let fields = normalised(schema).map_err(|error| error.in_file(name))?;
        let next = match united {
            None => Schema::new(fields).with_metadata(schema.metadata().clone()),
            Some(united) => {
                let fields = unite_fields(united.fields(), &fields, true)
                    .map_err(|error| name_both(error, name, &distinct))?;
                Schema::new(fields).with_metadata(unite_keys(&united, schema, progress))
            }
        };
        united = Some(next);
        distinct.push((name, schema));
    }
    Ok(Arc::new(united.unwrap_or_else(Schema::empty)))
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

fn name_both(error: Error, file: &str, earlier: &[(&str, &SchemaRef)]) -> Error {
    let column = error.column().unwrap_or_default();
    let other = earlier
        .iter()
        .find(|(_, schema)| schema.column_with_name(column).is_some())
        .map_or("", |(name, _)| name);
    let named =
        Error::new(error.kind(), format!("{} in {other}", error.cause())).in_file(file).in_column(column);
    error.hint().into_iter().fold(named, Error::with_hint)
}

fn unite_keys(united: &Schema, next: &Schema, progress: &Progress) -> HashMap<String, String> {
    let mut keys = HashMap::new();
    for (key, value) in united.metadata().iter().chain(next.metadata().iter()) {
        if *keys.entry(key.clone()).or_insert_with(|| value.clone()) != *value && key != "pandas" {
            progress.note(
                "footer_key",
                format!("the inputs differ on the footer key {key:?}; the first one's value is kept"),
            );
        }
    }
    keys
}

fn unite_fields(known: &Fields, next: &Fields, is_top: bool) -> Result<Fields> {
    let mut unmatched: HashMap<_, _> = next.iter().map(|field| (field.name(), field)).collect();
    let mut fields = Vec::new();
    for field in known {
        let united = match unmatched.remove(field.name()) {
            Some(same) if same == field => Ok(Field::clone(field)),
            Some(other) => unite_field(field, other),
            None => Ok(Field::clone(field).with_nullable(true)),
        };
        fields.push(
            united.map_err(
                |error| {
                    if is_top { error.in_column(field.name()) } else { within(error, field) }
                },
            )?,
        );
    }
    let added = next.iter().filter(|field| unmatched.contains_key(field.name()));
    fields.extend(added.map(|field| Field::clone(field).with_nullable(true)));
    Ok(fields.into())
}

fn within(error: Error, field: &Field) -> Error {
    Error::new(error.kind(), format!("in {:?}, {}", field.name(), error.cause()))
}

fn unite_field(known: &Field, next: &Field) -> Result<Field> {
    let is_null = |field: &Field| *field.data_type() == DataType::Null;
    if is_null(known) || is_null(next) {
        return Ok(if is_null(known) { next } else { known }
            .clone()
            .with_name(known.name())
            .with_nullable(true));
    }
    let field = known.clone().with_nullable(known.is_nullable() || next.is_nullable());
    match (Geometry::of(known)?, Geometry::of(next)?) {
        (Some(known), Some(next)) => Ok(unite_geometry(known, next)?.tag(field)),
        (None, None) => Ok(field.with_data_type(unite_types(known.data_type(), next.data_type())?)),
        (None, Some(_)) => Err(Error::schema("it is geometry here, but not")),
        (Some(_), None) => Err(Error::schema("it is not geometry here, but is")),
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
    Ok(known)
}

fn unite_types(known: &DataType, next: &DataType) -> Result<DataType> {
    use DataType::*;
    let item = |a, b| unite_field(a, b).map(Arc::new);
    Ok(match (known, next) {
        _ if known == next => known.clone(),
        (Dictionary(_, a), b) => unite_types(a, b)?,
        (a, Dictionary(_, b)) => unite_types(a, b)?,
        (Struct(a), Struct(b)) => Struct(unite_fields(a, b, false)?),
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
