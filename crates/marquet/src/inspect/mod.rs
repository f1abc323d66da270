//! What footers say of a file or a dataset.

mod differences;
mod display;

use std::collections::{BTreeMap, BTreeSet};

use arrow_array::RecordBatchReader;
use arrow_schema::{DataType, Field, SchemaRef};
use marquet_csv::json_renderer;
use marquet_flow::{Error, Note, Result, catch_panic};
use marquet_geo::{Bbox, Crs, SpatialOrder};
use marquet_parquet::{Content, facts};
use marquet_table::{Geometry, unite_schemas};
use serde::Serialize;
use serde_json::{Map, Value};

pub use self::differences::{Difference, Variant};
use crate::inputs::Inputs;
use crate::listing::Files;
use crate::{Format, Job};

/// A description of the inputs. Row counts and extents come from footers and headers, and only Parquet has a layout.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The inputs' format.
    pub format: Format,
    /// How many files there are.
    pub files: u64,
    /// Their size, as stored.
    pub bytes: u64,
    /// Their rows.
    pub rows: Option<u64>,
    /// The union of their columns, and the keys in their paths.
    pub columns: Vec<ColumnInfo>,
    /// The geometry columns. One that the files describe in different CRSs appears once for each.
    pub geometry: Vec<GeometryInfo>,
    /// How the Parquet files are laid out.
    pub layout: Option<Layout>,
    /// What a PMTiles archive holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tiles: Option<marquet_tiles::ArchiveInfo>,
    /// The columns that some Parquet files lack, or have with another type.
    pub differences: Vec<Difference>,
    /// The footer keys other than those that describe the columns.
    pub footer_keys: Vec<String>,
    /// The first rows, if they were asked for.
    pub head: Vec<Map<String, Value>>,
    /// What was assumed or noticed.
    pub notes: Vec<Note>,
}

/// One top-level column.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ColumnInfo {
    /// Its name.
    pub name: String,
    /// Its Arrow type, or `geometry`.
    #[serde(rename = "type")]
    pub data_type: String,
    /// Whether it may hold nulls.
    pub nullable: bool,
    /// Whether its values come from directory names.
    pub is_key: bool,
}

/// One geometry column.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GeometryInfo {
    /// Its name.
    pub column: String,
    /// Whether spatial selection uses it.
    pub primary: bool,
    /// The CRS's id, its name if it has no id, or `unknown`.
    pub crs: String,
    /// False if the file leaves the CRS to the spec's default, or does not know it.
    pub crs_declared: bool,
    /// The CRS in full.
    pub projjson: Option<Value>,
    /// `planar`, or the kind of curve between vertices.
    pub edges: String,
    /// The date of the coordinates, for a CRS that moves.
    pub epoch: Option<f64>,
    /// `WKB`, or a native layout.
    pub encoding: String,
    /// The declared types; none if they are not declared.
    pub types: BTreeSet<String>,
    /// Where the geometries lie, if every file says.
    pub extent: Option<Bbox>,
    /// The column that holds each row's box.
    pub covering: Option<String>,
}

/// How Parquet files are laid out.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Layout {
    /// The GeoParquet versions among the files.
    pub versions: BTreeSet<String>,
    /// The programs that wrote them.
    pub created_by: BTreeSet<String>,
    /// The codecs in use.
    pub compression: BTreeSet<String>,
    /// Whether every file has a page index.
    pub page_index: bool,
    /// How many row groups there are.
    pub row_groups: u64,
    /// The least, the median and the greatest number of rows in a group.
    pub row_group_rows: Option<[u64; 3]>,
    /// The same for its stored size.
    pub row_group_bytes: Option<[u64; 3]>,
    /// How well the groups' boxes prune, if there are several and all are known.
    pub spatial_order: Option<SpatialOrder>,
}

impl Job {
    /// Describes the inputs from their footers or heads, with the first `head` rows of the job's result.
    pub fn inspect(&self, head: u64) -> Result<Inspection> {
        catch_panic(|| {
            let files = self.find_files(None, None)?.seekable(&self.context)?;
            let open = || self.open_inputs(files.clone(), marquet_csv::Typing::FromHead);
            let (mut inspection, inputs) = match files.inputs[0].0 {
                Format::Parquet => (self.inspect_parquet(&files)?, None),
                Format::PmTiles => {
                    let tiles = Some(self.tileset_of(&files)?.counted()?);
                    (
                        Inspection {
                            tiles,
                            ..Inspection::new(&files, &arrow_schema::Schema::empty().into())?
                        },
                        None,
                    )
                }
                _ => self.inspect_other(open()?).map(|(inspection, inputs)| (inspection, Some(inputs)))?,
            };
            if head > 0 {
                inspection.head = self.head(inputs.map_or_else(open, Ok)?, head)?;
            }
            Ok(Inspection { notes: self.context.progress.notes(), ..inspection })
        })
    }

    fn inspect_other(&self, inputs: Inputs) -> Result<(Inspection, Inputs)> {
        let planned = self.plan(inputs)?;
        let geometry =
            marquet_table::geometry_columns(&planned.query.schema)?.into_iter().map(|(name, geometry)| {
                GeometryInfo { extent: planned.inputs.extent(&name), ..GeometryInfo::new(name, &geometry) }
            });
        let inspection = Inspection::new(&planned.inputs.files, &planned.query.schema)?;
        Ok((
            Inspection { geometry: geometry.collect(), rows: planned.inputs.rows(), ..inspection },
            planned.inputs,
        ))
    }

    fn inspect_parquet(&self, files: &Files) -> Result<Inspection> {
        let (mut layout, mut geometry) = (Layout { page_index: true, ..Layout::default() }, BTreeMap::new());
        let (mut groups, mut schemas) = (Vec::new(), Vec::<(&str, SchemaRef, u64)>::new());
        for ((_, input), facts) in files
            .inputs
            .iter()
            .zip(facts(files.inputs.iter().map(|(_, input)| input.clone()).collect(), &self.context))
        {
            let content = facts?.content.map_err(|error| error.in_file(input.name()))?;
            layout.add(&content);
            add_geometry(&mut geometry, &content);
            groups.extend(content.groups);
            match schemas.last_mut().filter(|(_, last, _)| *last == content.schema) {
                Some((.., count)) => *count += 1,
                None => schemas.push((input.name(), content.schema, 1)),
            }
        }
        // Files that cannot be read together are just what a user inspects.
        let schema =
            unite_schemas(schemas.iter().map(|(name, schema, _)| (*name, schema)), &self.context.progress)
                .unwrap_or_else(|error| {
                    self.context
                        .progress
                        .warn("files_disagree", format!("the columns shown are the first file's: {error}"));
                    schemas[0].1.clone()
                });
        let spread = |mut values: Vec<u64>| {
            values.sort_unstable();
            Some([*values.first()?, values[values.len() / 2], *values.last()?])
        };
        let boxes: Option<Vec<_>> =
            groups.iter().filter(|group| group.rows > 0).map(|group| group.bbox).collect();
        (layout.row_groups, layout.spatial_order) =
            (groups.len() as u64, boxes.and_then(|boxes| SpatialOrder::of(&boxes)));
        layout.row_group_rows = spread(groups.iter().map(|group| group.rows).collect());
        layout.row_group_bytes = spread(groups.iter().map(|group| group.bytes).collect());
        let (rows, geometry) =
            (Some(groups.iter().map(|group| group.rows).sum()), geometry.into_values().collect());
        let differences = differences::differences(
            &schemas.iter().map(|(name, schema, count)| (*name, schema, *count)).collect::<Vec<_>>(),
        );
        Ok(Inspection {
            rows,
            geometry,
            layout: Some(layout),
            differences,
            ..Inspection::new(files, &schema)?
        })
    }

    fn head(&self, inputs: Inputs, rows: u64) -> Result<Vec<Map<String, Value>>> {
        let mut options = self.options.clone();
        options.select.limit = Some(rows);
        let job = self.with(options);
        let reader = crate::Reader::new(job.plan(inputs)?.into(), job);
        let (schema, mut head) = (reader.schema(), Vec::new());
        for batch in reader {
            let batch = batch?;
            let columns = schema
                .fields()
                .iter()
                .zip(batch.columns())
                .map(|(field, values)| Ok((field.name(), json_renderer(field, values)?)));
            let columns = columns.collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                let values = columns.iter().map(|(name, render)| {
                    let mut text = String::new();
                    render(row, &mut text)?;
                    Ok(((*name).clone(), serde_json::from_str(&text).map_err(Error::internal)?))
                });
                head.push(values.collect::<Result<_>>()?);
            }
        }
        Ok(head)
    }
}

impl Inspection {
    fn new(files: &Files, stored: &SchemaRef) -> Result<Self> {
        let keys = files.keys.table(stored, &*marquet_dataset::declared_keys([stored])?)?.schema();
        let column = |field: &std::sync::Arc<Field>| ColumnInfo {
            name: field.name().clone(),
            data_type: type_of(field),
            nullable: field.is_nullable(),
            is_key: keys.column_with_name(field.name()).is_some(),
        };
        let fields = stored
            .fields()
            .iter()
            .chain(keys.fields().iter().filter(|key| stored.column_with_name(key.name()).is_none()));
        Ok(Self {
            format: files.inputs[0].0,
            files: files.inputs.len() as u64,
            bytes: files.inputs.iter().filter_map(|(_, input)| input.file().size).sum(),
            rows: None,
            columns: fields.map(column).collect(),
            geometry: Vec::new(),
            layout: None,
            tiles: None,
            differences: Vec::new(),
            footer_keys: BTreeSet::from_iter(
                stored.metadata().keys().filter(|key| *key != marquet_dataset::DATASET_KEY).cloned(),
            )
            .into_iter()
            .collect(),
            head: Vec::new(),
            notes: Vec::new(),
        })
    }
}

fn type_of(field: &Field) -> String {
    match field {
        _ if matches!(Geometry::of(field), Ok(Some(_))) => "geometry".into(),
        _ if marquet_table::json::is_json_text(field) => "json".into(),
        _ => type_name(field.data_type()),
    }
}

fn type_name(data_type: &DataType) -> String {
    match data_type {
        _ if data_type.is_string() => "text".into(),
        DataType::Date32 => "date".into(),
        DataType::Timestamp(unit, zone) => {
            format!("timestamp({unit}{})", zone.as_ref().map_or(String::new(), |zone| format!(", {zone}")))
        }
        DataType::Dictionary(_, values) => format!("category<{}>", type_name(values)),
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            format!("list<{}>", type_name(item.data_type()))
        }
        DataType::Map(entries, _) => type_name(entries.data_type()).replacen("struct", "map", 1),
        DataType::Struct(fields) => {
            format!(
                "struct<{}>",
                fields
                    .iter()
                    .map(|field| format!("{}: {}", field.name(), type_name(field.data_type())))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        _ => data_type.to_string().to_lowercase(),
    }
}

impl Layout {
    fn add(&mut self, file: &Content) {
        self.versions.extend(file.version.clone());
        self.created_by.extend(file.created_by.clone());
        self.compression.extend(file.codecs.iter().cloned());
        self.page_index &= file.has_page_index || file.groups.is_empty();
    }
}

impl GeometryInfo {
    fn new(column: String, geometry: &Geometry) -> Self {
        Self {
            column,
            primary: geometry.details.primary,
            crs: geometry.crs.to_string(),
            crs_declared: matches!(geometry.crs, Crs::Projjson(_)),
            projjson: geometry.crs.projjson(),
            edges: geometry.edges.clone().unwrap_or_else(|| "planar".into()),
            epoch: geometry.details.epoch,
            encoding: "WKB".into(),
            types: BTreeSet::new(),
            extent: None,
            covering: geometry
                .details
                .covering
                .clone()
                .or(geometry.details.has_own_covering.then(|| marquet_table::json::OWN_BOX.into())),
        }
    }
}

fn add_geometry(known: &mut BTreeMap<(String, String), GeometryInfo>, file: &Content) {
    for (declared, extent) in &file.geometries {
        let new = GeometryInfo {
            encoding: declared.encoding.clone(),
            extent: *extent,
            ..GeometryInfo::new(declared.name.clone(), &declared.geometry)
        };
        let widen = |known: &mut GeometryInfo| {
            known.extent =
                known.extent.zip(*extent).map(|(known, more)| known.unwrapped().union(&more.unwrapped()));
        };
        known
            .entry((new.column.clone(), new.crs.clone()))
            .and_modify(widen)
            .or_insert(new)
            .types
            .extend(declared.kinds.iter().map(ToString::to_string));
    }
}
