//! From what the user named to open files with one schema.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use marquet_csv::Typing;
use marquet_flow::{Context, Error, ErrorKind, Result};
use marquet_geo::Crs;
use marquet_store::{Input, Listing, Location, Storage};
use marquet_table::{Geometry, Source, find_column, primary_geometry, unite_schemas};

use crate::format::extension;
use crate::{Format, Options};

pub struct Inputs {
    pub files: Vec<(Format, Input)>,
    pub source: Arc<dyn Source>,
    /// The union of the files' schemas, with the user's word on geometry applied.
    pub schema: SchemaRef,
}

/// The data files that `locations` name. A directory or glob never includes one of the job's `outputs`.
pub fn find(
    locations: &[Location],
    outputs: &[Location],
    from: Option<Format>,
    storage: &Storage,
    context: &Context,
) -> Result<Vec<(Format, Input)>> {
    let mut files = Vec::new();
    for location in locations {
        let mut listing = storage.list(location, None)?;
        listing.files.retain(|(below, input)| {
            below.is_empty() || !outputs.iter().any(|output| output.is_same_file(&input.file().location))
        });
        let inputs = data_files(listing, from, context)?;
        if inputs.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, "it holds no data files").in_file(location));
        }
        for (index, input) in inputs.into_iter().enumerate() {
            // Among many files, a known extension saves a request for each.
            let format = from.or(Format::from_name(&input.file().location).filter(|_| index > 0));
            files.push((
                format
                    .map_or_else(|| Format::of_input(&input, context), Ok)
                    .map_err(|error| error.in_file(input.name()))?,
                input,
            ));
        }
    }
    Ok(files)
}

/// In a directory: the Parquet files if there are any, or else the other files of a known format.
fn data_files(listing: Listing, from: Option<Format>, context: &Context) -> Result<Vec<Input>> {
    let inputs = listing.files.into_iter().map(|(_, input)| input);
    if !listing.is_directory {
        return Ok(inputs.collect());
    }
    let mut known = Vec::new();
    for input in inputs {
        let format = match extension(&input.file().location) {
            // Stores mark directories with empty objects.
            None if input.file().size == Some(0) => continue,
            // Hive and Athena give their files no extension.
            None => from.map_or_else(
                || input.magic(context).map(|magic| Format::from_magic(&magic)),
                |from| Ok(Some(from)),
            )?,
            Some(extension) => {
                extension.parse().ok().or(from.filter(|from| from.is_text() && extension == "txt"))
            }
        };
        known.push((format, input));
    }
    let is_parquet = from.map_or_else(
        || known.iter().any(|(format, _)| *format == Some(Format::Parquet)),
        |from| from == Format::Parquet,
    );
    let (data, others): (Vec<_>, Vec<_>) = known
        .into_iter()
        .partition(|(format, _)| format.is_some_and(|format| (format == Format::Parquet) == is_parquet));
    if let Some((_, example)) = others.first() {
        context.progress.note(
            "skipped_files",
            format!("{} other files were skipped, such as {}", others.len(), example.name()),
        );
    }
    Ok(data.into_iter().map(|(_, input)| input).collect())
}

impl Inputs {
    pub fn open(
        files: Vec<(Format, Input)>,
        options: &Options,
        typing: Typing,
        context: &Context,
    ) -> Result<Self> {
        let source = Format::open(&files, &options.read, typing, context)?;
        Self::new(files, source, options, context)
    }

    /// The same files under their source's better guess.
    pub fn revised(self, options: &Options, context: &Context) -> Result<Self> {
        Self::new(self.files, self.source.revised(context)?, options, context)
    }

    fn new(
        files: Vec<(Format, Input)>,
        source: Arc<dyn Source>,
        options: &Options,
        context: &Context,
    ) -> Result<Self> {
        let (stored, mut schemas) = (source.schemas(), Vec::<SchemaRef>::new());
        for (index, (schema, (_, input))) in stored.iter().zip(&files).enumerate() {
            let repeated = schemas.last().filter(|_| Arc::ptr_eq(schema, &stored[index - 1])).cloned();
            let told = repeated.map_or_else(|| as_told(schema, options, context), Ok);
            schemas.push(told.map_err(|error| error.in_file(input.name()))?);
        }
        let schema =
            unite_schemas(files.iter().map(|(_, input)| &**input.name()).zip(&schemas), &context.progress)?;
        Ok(Self { files, source, schema })
    }

    /// What to call the inputs in a message.
    pub fn name(&self) -> String {
        let first = self.files[0].1.name();
        if self.files.len() == 1 {
            first.to_string()
        } else {
            format!("{first} and {} more", self.files.len() - 1)
        }
    }
}

/// Applies `--geometry-column` and `--src-crs` to a file's own geometry.
fn as_told(schema: &SchemaRef, options: &Options, context: &Context) -> Result<SchemaRef> {
    let read = &options.read;
    if !read.xy.is_empty() || read.wkt.is_some() {
        return Ok(schema.clone());
    }
    let is_binary = |field: &Field| {
        matches!(field.data_type(), DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
    };
    // The convention for plain Parquet. It is followed only when geometry is needed, since such a column may hold anything.
    let needs_geometry = options.select.needs_geometry() || read.src_crs.is_some();
    let conventional = || {
        ["geometry", "geography"]
            .into_iter()
            .find(|name| needs_geometry && schema.field_with_name(name).is_ok_and(is_binary))
    };
    let name = match (&read.geometry_column, primary_geometry(schema)?) {
        (Some(name), _) => find_column(schema.fields(), name)?.name().clone(),
        (None, Some((name, _))) => name,
        (None, None) => match conventional() {
            Some(name) => name.to_owned(),
            None => return Ok(schema.clone()),
        },
    };
    let retag = |field: &Arc<Field>| {
        let is_primary = *field.name() == name;
        let mut geometry = match Geometry::of(field)? {
            Some(geometry) => geometry,
            None if !is_primary => return Ok(field.clone()),
            None if is_binary(field) => Geometry {
                edges: (name == "geography").then(|| "spherical".into()),
                ..Geometry::primary(Crs::Implied)
            },
            None => {
                return Err(Error::schema(format!("it holds {}, not WKB", field.data_type()))
                    .in_column(&name)
                    .with_hint("For WKT, use --wkt"));
            }
        };
        geometry.details.primary = is_primary;
        if let Some(told) = read.src_crs.as_ref().filter(|_| is_primary) {
            if matches!(geometry.crs, Crs::Projjson(_)) && !geometry.crs.same_as(told) {
                context.progress.warn(
                    "crs_replaced",
                    format!(
                        "--src-crs {told} replaces the declared {}; no coordinate is changed by that",
                        geometry.crs
                    ),
                );
            }
            geometry.crs = told.clone();
        }
        Ok(Arc::new(geometry.tag(Field::clone(field))))
    };
    let fields = schema.fields().iter().map(retag).collect::<Result<Fields>>()?;
    Ok(Arc::new(Schema::new(fields).with_metadata(schema.metadata().clone())))
}
