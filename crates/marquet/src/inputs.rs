//! Open files with one schema.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use marquet_csv::Typing;
use marquet_dataset::{DATASET_KEY, declared_keys, with_dataset_key};
use marquet_flow::{Context, Error, Result};
use marquet_geo::{Bbox, Crs};
use marquet_json::JsonOptions;
use marquet_parquet::{ParquetSource, take_geo_key};
use marquet_table::{
    DOWNLOAD_KEY, Details, Geometry, Projection, Source, find_column, geometry_columns, primary_geometry,
    unite_schemas, with_fields, with_key,
};

use crate::detect::Detected;
use crate::listing::Files;
use crate::{Format, Job, Options, ReadOptions, SelectOptions};

pub struct Inputs {
    pub files: Files,
    pub source: Arc<dyn Source>,
    /// The union of the files' schemas, with the user's word on geometry applied, and then the keys.
    pub schema: SchemaRef,
    /// Each file's own primary geometry. They may differ in CRS if the job reprojects.
    pub geometries: Vec<Option<Arc<Geometry>>>,
    /// Each file's extent, where it did not come from the file's metadata.
    pub extents: Option<Vec<Bbox>>,
    /// A row for each file.
    pub keys: RecordBatch,
    /// False if a column comes from the path in some files and is stored in others.
    pub keys_are_certain: bool,
    pub detected: Option<Detected>,
    /// The schema was given.
    pub is_fixed: bool,
    /// The keys whose types the files hold or declare.
    typed_keys: Vec<String>,
}

impl Inputs {
    /// With [`Typing::Fixed`], that schema stands for the union.
    pub fn open(files: Files, typing: Typing, json: Option<JsonOptions>, job: &Job) -> Result<Self> {
        let fixed = if let Typing::Fixed(schema) = &typing { Some(schema.clone()) } else { None };
        let source =
            Format::open(&files.inputs, &job.options.read, typing, json, &job.storage, &job.context)?;
        Self::new(files, source, fixed, &job.options, &job.context)
    }

    /// The files of a dataset as they are.
    pub fn of_parquet(files: Files, context: &Context) -> Result<Self> {
        let source =
            ParquetSource::open(files.inputs.iter().map(|(_, input)| input.clone()).collect(), context)?;
        Self::new(files, Arc::new(source), None, &Options::default(), context)
    }

    /// The options for reading, with the geometry that was found.
    pub fn read_options(&self, given: &ReadOptions) -> ReadOptions {
        self.detected.as_ref().map_or_else(|| given.clone(), |detected| detected.applied_to(given))
    }

    pub fn check_within(&self, schema: &Schema, told: Option<&Crs>) -> Result<()> {
        let schemas = self.source.schemas();
        let mut files = schemas.iter().zip(&self.files.inputs);
        files.try_for_each(|(own, (_, input))| {
            take_geo_key(own)
                .and_then(|own| check_within(&own, schema, told))
                .map_err(|error| error.in_file(input.name()))
        })
    }

    /// The same files under their source's better guess.
    pub fn revised(self, options: &Options, context: &Context) -> Result<Self> {
        Ok(Self {
            extents: self.extents,
            detected: self.detected,
            ..Self::new(self.files, self.source.revised(context)?, None, options, context)?
        })
    }

    fn new(
        files: Files,
        source: Arc<dyn Source>,
        fixed: Option<SchemaRef>,
        options: &Options,
        context: &Context,
    ) -> Result<Self> {
        let (stored, mut schemas, mut known) = (source.schemas(), Vec::<SchemaRef>::new(), HashMap::new());
        for (index, (schema, (format, input))) in stored.iter().zip(&files.inputs).enumerate() {
            let repeated = schemas.get(*known.entry(Arc::as_ptr(schema)).or_insert(index)).cloned();
            let told = repeated.map_or_else(
                || as_told(&take_geo_key(&without_dataset_key(schema))?, format.is_text(), options, context),
                Ok,
            );
            schemas.push(told.map_err(|error| error.in_file(input.name()))?);
        }
        let geometries = in_one_crs(&mut schemas, options.select.dst_crs.is_some())?;
        for (file, _) in geometries.iter().enumerate().filter(|(_, shared)| shared.is_none()) {
            if let Some((own, _)) = primary_geometry(&schemas[file])? {
                return Err(Error::schema(format!(
                    "its geometry is named {own:?}, and that of an earlier input otherwise"
                ))
                .in_file(files.inputs[file].1.name())
                .with_hint("Convert them separately"));
            }
        }
        let names = files.inputs.iter().map(|(_, input)| &**input.name());
        let is_fixed = fixed.is_some();
        let united = fixed.map_or_else(|| unite_schemas(names.zip(&schemas), &context.progress), Ok)?;
        let united = without_download_unless_whole(united, &options.select);
        let declared = declared_keys(&stored)?;
        let keys = files.keys.table(&united, &declared)?;
        let is_typed = |key: &&Arc<Field>| {
            [&united, &declared].iter().any(|known| {
                known.field_with_name(key.name()).is_ok_and(|known| known.data_type() == key.data_type())
            })
        };
        let typed_keys =
            keys.schema_ref().fields().iter().filter(is_typed).map(|key| key.name().clone()).collect();
        let is_certain = |key: &Arc<Field>| {
            (0..schemas.len()).all(|file| {
                files.keys.has(file, key.name()) || schemas[file].column_with_name(key.name()).is_none()
            })
        };
        let keys_are_certain = keys.schema_ref().fields().iter().all(is_certain);
        Ok(Self {
            schema: with_keys(&united, &keys).into(),
            files,
            source,
            geometries,
            extents: None,
            detected: None,
            is_fixed,
            keys,
            keys_are_certain,
            typed_keys,
        })
    }

    /// That of a geometry column in its own CRS, if every file gives it.
    pub fn extent(&self, column: &str) -> Option<Bbox> {
        let mut extents = (0..self.files.inputs.len()).map(|file| self.source.extent(file, column));
        extents.try_fold(Bbox::EMPTY, |all, extent| Some(all.union(&extent?))).filter(|all| !all.is_empty())
    }

    /// If every file says.
    pub fn rows(&self) -> Option<u64> {
        (0..self.files.inputs.len()).map(|file| self.source.rows(file)).sum()
    }

    pub fn has_typed_key(&self, name: &String) -> bool {
        self.typed_keys.contains(name)
    }

    /// What to call the inputs in a message.
    pub fn name(&self) -> String {
        let (first, more) = (self.files.inputs[0].1.name(), self.files.inputs.len() - 1);
        if more == 0 { first.to_string() } else { format!("{first} and {more} more") }
    }
}

/// It is an error if `own` has a column that the `given` schema lacks, or geometry in another CRS, its own or
/// the one that the user `told`.
pub fn check_within(own: &Schema, given: &Schema, told: Option<&Crs>) -> Result<()> {
    let primary = primary_geometry(own)?.map(|(name, _)| name);
    for (name, geometry) in geometry_columns(own)? {
        let Ok(field) = given.field_with_name(&name) else { continue };
        let crs = told.filter(|_| primary.as_ref() == Some(&name)).unwrap_or(&geometry.crs);
        let error = match Geometry::of(field)? {
            Some(wanted) if wanted.crs.same_as(crs) => continue,
            Some(wanted) => Error::crs(format!("it is in {crs}, and the schema in {}", wanted.crs)),
            None => Error::schema("it is geometry, but not in the schema")
                .with_hint("Take the schema from a GeoParquet file"),
        };
        return Err(error.in_column(name));
    }
    let coverings: Vec<_> =
        geometry_columns(own)?.into_iter().filter_map(|(_, geometry)| geometry.details.covering).collect();
    let known = Projection::leaves(given).drop_from(own);
    match known.fields().iter().find(|field| !coverings.contains(field.name())) {
        Some(extra) => {
            Err(Error::schema("--schema does not have it, or all its parts").in_column(extra.name()))
        }
        None => Ok(()),
    }
}

/// A part of a download must not claim to hold what was fetched.
fn without_download_unless_whole(schema: SchemaRef, select: &SelectOptions) -> SchemaRef {
    let drops_rows = select.needs_geometry() || select.filter.is_some() || select.limit.is_some();
    match drops_rows || select.columns.is_some() || !select.exclude_columns.is_empty() {
        true => with_key(Schema::clone(&schema), DOWNLOAD_KEY, None).into(),
        false => schema,
    }
}

fn without_dataset_key(schema: &SchemaRef) -> SchemaRef {
    if schema.metadata().contains_key(DATASET_KEY) {
        with_dataset_key(schema, None).into()
    } else {
        schema.clone()
    }
}

/// Returns each file's primary geometry. If they are to be reprojected, the schemas all get the first one's CRS, so
/// that they can be united.
fn in_one_crs(schemas: &mut [SchemaRef], reprojects: bool) -> Result<Vec<Option<Arc<Geometry>>>> {
    let Some((name, first)) =
        schemas.iter().find_map(|schema| primary_geometry(schema).transpose()).transpose()?
    else {
        return Ok(vec![None; schemas.len()]);
    };
    let mut geometries: Vec<Option<Arc<Geometry>>> = Vec::new();
    let mut last: Option<(SchemaRef, SchemaRef)> = None;
    for schema in schemas {
        if let Some((_, retagged)) = last.as_ref().filter(|(known, _)| Arc::ptr_eq(known, schema)) {
            *schema = retagged.clone();
            geometries.push(geometries[geometries.len() - 1].clone());
            continue;
        }
        let (known, found) =
            (schema.clone(), schema.column_with_name(&name).map(|(index, field)| (index, field.clone())));
        let own = found.as_ref().map(|(_, field)| Geometry::of(field)).transpose()?.flatten();
        if let Some(((index, field), own)) = found.zip(own.as_ref()).filter(|_| reprojects) {
            let (mut fields, details) =
                (schema.fields().to_vec(), Details { epoch: first.details.epoch, ..own.details.clone() });
            fields[index] =
                Arc::new(Geometry { crs: first.crs.clone(), edges: own.edges.clone(), details }.tag(field));
            *schema = Arc::new(with_fields(schema, fields));
        }
        geometries.push(own.map(Arc::new));
        last = Some((known, schema.clone()));
    }
    Ok(geometries)
}

/// A key that is also stored keeps its place.
pub fn with_keys(stored: &Schema, keys: &RecordBatch) -> Schema {
    let keys = keys.schema_ref();
    let kept = stored.fields().iter().map(|field| {
        Field::clone(field)
            .with_nullable(field.is_nullable() || keys.column_with_name(field.name()).is_some())
    });
    let added = keys
        .fields()
        .iter()
        .filter(|key| stored.column_with_name(key.name()).is_none())
        .map(|key| Field::clone(key));
    with_fields(stored, kept.chain(added).collect::<Fields>())
}

/// Applies `--geometry-column` and `--src-crs` to a file's own geometry.
fn as_told(schema: &SchemaRef, is_text: bool, options: &Options, context: &Context) -> Result<SchemaRef> {
    let read = &options.read;
    if is_text || !read.xy.is_empty() || read.wkt.is_some() {
        return Ok(schema.clone());
    }
    let is_binary = |field: &Field| {
        matches!(field.data_type(), DataType::Binary | DataType::LargeBinary | DataType::BinaryView)
    };
    // The convention for plain Parquet. It is followed only when geometry is needed, since such a column may hold anything.
    let needs_geometry =
        options.select.uses_geometry() || read.src_crs.is_some() || options.gates.expect_crs.is_some();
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
    Ok(Arc::new(with_fields(schema, fields)))
}
