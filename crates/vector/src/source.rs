use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use marquet_flow::{Context, Error, Position, Result, Task, Tasks, catch_panic};
use marquet_geo::Bbox;
use marquet_store::{Input, Pass, Storage};
use marquet_table::{
    Hints, Kept, Morsel, Origin, Plan, RowNumbers, Source, Split, distinct_names, find_column,
    primary_geometry, tasks_of,
};

use crate::column::{Builder, wider_than};
use crate::layer::{Chunk, Description, KnownCrss, Layer, Request};
use crate::table::{Column, Table};
use crate::{flatgeobuf, geopackage, shapefile};

/// Decoding a chunk holds its bytes, its columns, and those again while they grow.
const WORK_FACTOR: usize = 3;
/// What is kept of each file, and of each of its columns.
const LAYER_BYTES: usize = 1000;
const COLUMN_BYTES: usize = 250;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Shapefile,
    GeoPackage,
    FlatGeobuf,
}

#[derive(Debug, Clone, Default)]
pub struct VectorOptions {
    /// Of a GeoPackage.
    pub layer: Option<String>,
    /// Of a Shapefile's attributes, in place of what it declares.
    pub encoding: Option<String>,
    pub types: Vec<(String, DataType)>,
    /// The job can start again if a value does not fit its field's type.
    pub may_widen: bool,
    /// The types that the job has settled on.
    pub schema: Option<SchemaRef>,
    /// What other sources know.
    pub told: Vec<serde_json::Value>,
}

pub struct VectorSource {
    files: Vec<File>,
    may_widen: bool,
}

#[derive(Clone)]
struct File {
    input: Input,
    layer: Arc<dyn Layer>,
    columns: Arc<[Column]>,
    /// With how many columns come before it.
    geometry: Option<(usize, Arc<Field>)>,
    extent: Option<Bbox>,
    rows: Option<u64>,
}

impl VectorSource {
    pub fn open(
        inputs: Vec<(Kind, Input)>,
        options: &VectorOptions,
        storage: &Storage,
        context: &Context,
    ) -> Result<Self> {
        let (mut crss, mut kept) = (KnownCrss::default(), Kept::new(inputs.len(), &context.memory));
        let settled = options.schema.as_deref().map(primary_geometry).transpose()?.flatten();
        let mut geometry_name = settled.map(|(name, _)| name);
        let mut open = |kind: Kind, input: &Input| {
            let (layer, mut description) = match kind {
                Kind::Shapefile => {
                    shapefile::open(input, options.encoding.as_deref(), storage, &mut crss, context)?
                }
                Kind::GeoPackage => geopackage::open(input, options.layer.as_deref(), &mut crss, context)?,
                Kind::FlatGeobuf => flatgeobuf::open(input, &mut crss, context)?,
            };
            // Each format has its own name for the one geometry of a layer.
            if let Some(shapes) = &mut description.geometry {
                shapes.name = geometry_name.get_or_insert_with(|| shapes.name.clone()).clone();
            }
            let identity = input.identity()?;
            if let Some(types) = options.told.iter().find_map(|told| told.get(&identity)) {
                let types: Vec<DataType> = serde_json::from_value(types.clone()).map_err(Error::internal)?;
                description
                    .columns
                    .iter_mut()
                    .zip(types)
                    .for_each(|((_, declared), found)| *declared = found);
            }
            let mut file = File::new(input, layer, description, options, context)?.fitted_to_head(context)?;
            if let Some((_, field)) = &mut file.geometry {
                *field = kept.schema(&Schema::new([field.clone()]).into())?.fields()[0].clone();
            }
            kept.add(LAYER_BYTES + file.columns.len() * COLUMN_BYTES).map(|()| file)
        };
        let files = inputs.iter().map(|(kind, input)| {
            catch_panic(|| open(*kind, input)).map_err(|error| error.in_file(input.name()))
        });
        let files: Vec<File> = files.collect::<Result<_>>()?;
        let fields = files.iter().flat_map(|file| file.columns.iter().map(|column| column.field.clone()));
        for (name, _) in options.types.iter().filter(|_| options.schema.is_none()) {
            if !fields.clone().any(|field| field.name().eq_ignore_ascii_case(name)) {
                find_column(&fields.clone().collect(), name)?;
            }
        }
        Ok(Self { files, may_widen: options.may_widen })
    }
}

impl File {
    fn new(
        input: &Input,
        layer: Arc<dyn Layer>,
        description: Description,
        options: &VectorOptions,
        context: &Context,
    ) -> Result<Self> {
        let Description { columns, geometry, extent, rows } = description;
        let given = geometry.iter().map(|shapes| &shapes.name).chain(columns.iter().map(|(name, _)| name));
        let (mut names, renamed) = distinct_names(&given.cloned().collect::<Vec<_>>());
        if let Some(example) = renamed.first() {
            let message =
                format!("empty or repeated column names were replaced, such as by {:?}", names[*example]);
            context.progress.note("renamed_columns", message);
        }
        let geometry = geometry.map(|shapes| {
            (shapes.place, Arc::new(shapes.facts.tag(Field::new(names.remove(0), DataType::Binary, true))))
        });
        let column = |(name, (_, declared)): (String, (String, DataType))| {
            let given = options
                .types
                .iter()
                .find(|(given, _)| given.eq_ignore_ascii_case(&name))
                .map(|(_, given)| given);
            let settled = options
                .schema
                .as_ref()
                .and_then(|schema| Some(schema.field_with_name(&name).ok()?.data_type()));
            let data_type = given
                .or(settled.filter(|settled| Builder::new(settled).is_ok()))
                .unwrap_or(&declared)
                .clone();
            Builder::new(&data_type).map_err(|error| error.in_column(&name))?;
            let is_given = given.or(settled).is_some();
            Ok(Column { field: Field::new(name, data_type, true).into(), is_given, steps: 0.into() })
        };
        let columns = names.into_iter().zip(columns).map(column).collect::<Result<_>>()?;
        Ok(Self {
            input: input.clone(),
            layer,
            columns,
            geometry,
            extent: extent.filter(Bbox::is_finite),
            rows,
        })
    }

    /// No format declares whether its times have a zone, so the first rows are asked.
    fn fitted_to_head(mut self, context: &Context) -> Result<Self> {
        let is_open =
            |column: &Column| matches!(column.field.data_type(), DataType::Timestamp(..)) && !column.is_given;
        while self.columns.iter().any(is_open) {
            let wanted: Vec<_> = self.columns.iter().map(is_open).collect();
            let request = Request {
                region: None,
                columns: wanted.clone(),
                geometry: false,
                pass: Pass::Peek,
                context: context.clone(),
            };
            if let Some(mut chunk) = self.layer.clone().chunks(request)?.next().transpose()? {
                (chunk.decode)(&mut Table::new(&self.columns, &wanted, None)?)?;
            }
            if self.columns.iter().all(|column| column.steps.load(Relaxed) == 0) {
                break;
            }
            self = self.widened(&context.quiet());
        }
        Ok(self)
    }

    fn widened(&self, context: &Context) -> Self {
        let widen = |column: &Column| {
            let (mut field, old) = (column.field.clone(), column.field.data_type());
            if let Some(step) = column.steps.load(Relaxed).checked_sub(1) {
                field = Field::new(field.name(), wider_than(old).swap_remove(step), true).into();
                let message = format!(
                    "column {:?} is {}, since not all its values fit {old}",
                    field.name(),
                    field.data_type()
                );
                context.progress.note("widened", message);
            }
            Column { field, is_given: column.is_given, steps: 0.into() }
        };
        Self { columns: self.columns.iter().map(widen).collect(), ..self.clone() }
    }

    fn schema(&self) -> SchemaRef {
        let mut fields: Vec<_> = self.columns.iter().map(|column| column.field.clone()).collect();
        self.geometry.iter().for_each(|(place, field)| fields.insert(*place, field.clone()));
        Schema::new(fields).into()
    }

    fn tasks(&self, index: usize, hints: &Hints, pass: Pass, context: &Context) -> Result<Tasks<Morsel>> {
        let is_wanted = |field: &Arc<Field>| hints.columns.column_with_name(field.name()).is_some();
        let wanted: Arc<[bool]> = self.columns.iter().map(|column| is_wanted(&column.field)).collect();
        let geometry = self.geometry.as_ref().map(|(_, field)| field.clone()).filter(is_wanted);
        let request = Request {
            region: hints.regions.get(index).cloned().flatten(),
            columns: wanted.to_vec(),
            geometry: geometry.is_some(),
            pass,
            context: context.clone(),
        };
        let origin = Origin {
            file: index,
            name: self.input.name().clone(),
            unit: Position::Row,
            numbers: RowNumbers::From(1),
        };
        let (columns, context, usual) = (self.columns.clone(), context.clone(), request.chunk_bytes());
        let task = move |chunk: Result<Chunk>| {
            let Chunk { bytes, mut decode } = chunk.map_err(|error| error.in_file(&origin.name))?;
            let needed = (WORK_FACTOR * bytes).min(context.memory.morsels.capacity());
            let reservation = context.reserve_morsel(
                needed,
                2 * WORK_FACTOR * usual * context.pool.workers(),
                "decoding features",
            )?;
            let (columns, wanted, geometry, origin, mut has_more) =
                (columns.clone(), wanted.clone(), geometry.clone(), origin.clone(), true);
            let morsels = std::iter::from_fn(move || {
                std::mem::take(&mut has_more).then(|| {
                    let mut table = Table::new(&columns, &wanted, geometry.as_ref())?;
                    has_more = decode(&mut table).map_err(|error| error.in_file(&origin.name))?;
                    table.finish(&origin)
                })
            });
            Ok(Task::stream(reservation, 2 * usual, morsels))
        };
        Ok(Box::new(self.layer.clone().chunks(request)?.map(task)))
    }
}

impl Source for VectorSource {
    fn schemas(&self) -> Vec<SchemaRef> {
        let mut distinct = HashMap::new();
        let shared = |schema: SchemaRef| SchemaRef::clone(distinct.entry(schema.clone()).or_insert(schema));
        self.files.iter().map(File::schema).map(shared).collect()
    }

    fn extent(&self, file: usize, column: &str) -> Option<Bbox> {
        self.files[file]
            .extent
            .filter(|_| self.files[file].geometry.as_ref().is_some_and(|(_, field)| field.name() == column))
    }

    fn rows(&self, file: usize) -> Option<u64> {
        self.files[file].rows
    }

    fn knowledge(&self) -> Result<serde_json::Value> {
        let types = |file: &File| {
            serde_json::json!(file.columns.iter().map(|column| column.field.data_type()).collect::<Vec<_>>())
        };
        self.files.iter().map(|file| Ok((file.input.identity()?, types(file)))).collect()
    }

    fn plan(&self, hints: &Hints, _: &Context) -> Result<Plan> {
        let mut plan = Plan::whole_files(hints, |file| self.files[file].input.file().size);
        plan.rows = hints.files.iter().map(|file| self.files[*file].rows).sum::<Option<u64>>().unwrap_or(0);
        Ok(plan)
    }

    fn read(self: Arc<Self>, splits: Vec<Split>, hints: Hints, context: Context) -> Tasks<Morsel> {
        let pass = if self.may_widen || hints.reads_again { Pass::Repeatable } else { Pass::Last };
        tasks_of(splits, move |split| {
            let file = &self.files[split.file];
            context.progress.files_read.add(1);
            file.tasks(split.file, &hints, pass, &context).map_err(|error| error.in_file(file.input.name()))
        })
    }

    fn is_guessed(&self) -> bool {
        self.may_widen
    }

    fn revised(self: Arc<Self>, context: &Context) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(Self { files: self.files.iter().map(|file| file.widened(context)).collect(), ..*self }))
    }
}
