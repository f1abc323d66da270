//! Makes a geometry column from a pair of coordinates or from WKT.

use std::sync::Arc;

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{Array, ArrayRef, BinaryArray, Float64Array, RecordBatch};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_cast::cast;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use marquet_flow::{Context, Error, Result};
use marquet_geo::{Crs, POINT_LEN, point_wkb, text_to_wkb};

use crate::{Geometry, Morsel, RowErrors, Stage, with_fields};

/// Text that stands for a missing value wherever the others are not text.
pub const NULL_WORDS: [&str; 4] = ["NA", "N/A", "NULL", "\\N"];

/// The stage behind `--xy` and `--wkt`.
#[derive(Clone)]
pub struct Locate {
    from: From,
    field: Field,
    crs: Crs,
    /// The user did not ask for it, so a value that is no coordinate only lacks a point.
    pub is_detected: bool,
    context: Context,
}

#[derive(Clone)]
enum From {
    /// Both columns stay, and the geometry is added after all others.
    Xy([String; 2]),
    /// The geometry takes this column's place.
    Wkt(String),
}

impl Locate {
    pub fn xy(columns: [&Field; 2], name: &str, geometry: &Geometry, context: &Context) -> Result<Self> {
        columns.iter().try_for_each(|column| require(column, "numbers", column.data_type().is_numeric()))?;
        Ok(Self::new(From::Xy(columns.map(|column| column.name().clone())), name, geometry, context))
    }

    pub fn wkt(column: &Field, name: &str, geometry: &Geometry, context: &Context) -> Result<Self> {
        require(column, "WKT", false)?;
        Ok(Self::new(From::Wkt(column.name().clone()), name, geometry, context))
    }

    fn new(from: From, name: &str, geometry: &Geometry, context: &Context) -> Self {
        Self {
            from,
            field: geometry.tag(Field::new(name, DataType::Binary, true)),
            crs: geometry.crs.clone(),
            is_detected: false,
            context: context.clone(),
        }
    }

    pub fn name(&self) -> &str {
        self.field.name()
    }

    /// The columns that it reads.
    pub fn inputs(&self) -> &[String] {
        match &self.from {
            From::Xy(columns) => columns,
            From::Wkt(column) => std::slice::from_ref(column),
        }
    }

    /// The schema after this stage. Any other geometry column stops being the primary one.
    pub fn schema(&self, input: &Schema) -> Result<SchemaRef> {
        let demoted = input.fields().iter().map(|field| {
            let Some(mut geometry) = Geometry::of(field)? else { return Ok(Field::clone(field)) };
            geometry.details.primary = false;
            Ok(geometry.tag(Field::clone(field)))
        });
        let fields = self.place(input, demoted.collect::<Result<_>>()?, self.field.clone())?;
        if fields.iter().filter(|field| field.name() == self.name()).count() > 1 {
            return Err(Error::schema(format!("there is already a column named {:?}", self.name()))
                .with_hint("Name the new geometry with --geometry-column"));
        }
        Ok(Arc::new(with_fields(input, fields)))
    }

    fn place<T>(&self, input: &Schema, mut columns: Vec<T>, geometry: T) -> Result<Vec<T>> {
        match &self.from {
            From::Xy(_) => columns.push(geometry),
            From::Wkt(column) => columns[input.index_of(column)?] = geometry,
        }
        Ok(columns)
    }

    fn points(&self, batch: &RecordBatch, [x, y]: &[String; 2], errors: &mut RowErrors) -> Result<ArrayRef> {
        let (x, y) = (coordinates(batch, x, errors)?, coordinates(batch, y, errors)?);
        if self.is_detected && !errors.is_empty() {
            self.context
                .progress
                .warn("not_coordinates", "some values of the coordinates' columns are not numbers");
            errors.clear();
        }
        let finite =
            BooleanBuffer::collect_bool(x.len(), |row| x.value(row).is_finite() & y.value(row).is_finite());
        let present =
            NullBuffer::union(x.nulls(), y.nulls()).map_or(finite.clone(), |nulls| nulls.inner() & &finite);
        let points: Vec<_> = present.set_indices().map(|row| point_wkb(x.value(row), y.value(row))).collect();
        let missing = (x.len() - points.len()) as u64;
        self.context.progress.tally(
            "null_geometry",
            "rows that lack a coordinate, and so have a null geometry",
            missing,
        );
        let offsets =
            OffsetBuffer::from_lengths(present.iter().map(|present| usize::from(present) * POINT_LEN));
        let nulls = (missing > 0).then(|| present.into());
        Ok(Arc::new(BinaryArray::try_new(offsets, points.into_flattened().into(), nulls)?))
    }
}

impl Stage for Locate {
    fn apply(&self, mut morsel: Morsel) -> Result<Morsel> {
        let (input, mut errors) = (morsel.clone(), Vec::new());
        let geometry = match &self.from {
            From::Xy(columns) => self.points(&input.batch, columns, &mut errors)?,
            From::Wkt(column) => {
                let hint = if self.is_detected {
                    "--no-geometry keeps the column as text"
                } else {
                    "--rejects FILE sets such rows aside"
                };
                shapes(&input.batch, column, &self.crs, hint, &mut errors)?
            }
        };
        let schema = input.batch.schema_ref();
        let fields = self.place(schema, schema.fields().to_vec(), Arc::new(self.field.clone()))?;
        let columns = self.place(schema, input.batch.columns().to_vec(), geometry)?;
        morsel.batch = RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?;
        morsel.set_aside(errors, |_, row| input.row_as_text(row))
    }
}

/// Text is always allowed: it may hold numbers of more digits than a float column takes, or a few bad values.
fn require(column: &Field, what: &str, is_fit: bool) -> Result<()> {
    if is_fit || column.data_type().is_string() || *column.data_type() == DataType::Null {
        return Ok(());
    }
    Err(Error::schema(format!("it holds {}, not {what}", column.data_type())).in_column(column.name()))
}

/// The values that are neither blank nor a word for null.
fn present_text(text: &ArrayRef) -> impl Iterator<Item = Option<&str>> {
    let is_present = |text: &&str| !text.is_empty() && !NULL_WORDS.contains(text);
    text.as_string::<i32>().iter().map(move |text| text.map(str::trim).filter(is_present))
}

fn coordinates(batch: &RecordBatch, column: &str, errors: &mut RowErrors) -> Result<Float64Array> {
    if !batch[column].data_type().is_string() {
        return Ok(cast(&batch[column], &DataType::Float64)?.as_primitive::<Float64Type>().clone());
    }
    let text = cast(&batch[column], &DataType::Utf8)?;
    let parsed = present_text(&text).enumerate().map(|(row, text)| {
        let text = text?;
        let fail = || Error::data(format!("{} is not a coordinate", crate::excerpt(text))).in_column(column);
        text.parse::<f64>().map_err(|_| errors.push((row, fail()))).ok()
    });
    Ok(parsed.collect())
}

fn shapes(
    batch: &RecordBatch,
    column: &str,
    crs: &Crs,
    hint: &str,
    errors: &mut RowErrors,
) -> Result<ArrayRef> {
    let text = cast(&batch[column], &DataType::Utf8)?;
    let (mut shapes, mut wkb) =
        (BinaryBuilder::with_capacity(text.len(), text.get_buffer_memory_size()), Vec::new());
    let id = if crs.is_wgs84() { Some("EPSG:4326".into()) } else { crs.id() };
    for (row, text) in present_text(&text).enumerate() {
        wkb.clear();
        let parsed = text.filter(|text| {
            let error = match text_to_wkb(text, &mut wkb) {
                Ok(srid) if srid.is_none_or(|srid| srid == 0 || Some(format!("EPSG:{srid}")) == id) => {
                    return true;
                }
                Ok(_) => Error::crs(format!("{} is not in {crs}", crate::excerpt(text)))
                    .with_hint("Name its CRS with --src-crs"),
                Err(cause) => Error::data(format!("{} is not WKT or hex WKB: {cause}", crate::excerpt(text)))
                    .with_hint(hint),
            };
            errors.push((row, error.in_column(column)));
            false
        });
        shapes.append_option(parsed.map(|_| &wkb));
    }
    Ok(Arc::new(shapes.finish()))
}
