//! Turns the options and the inputs' schema into hints for the source and stages for its morsels.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Fields, Schema, SchemaRef};
use marquet_dataset::{AddKeys, directories_for, partition_keys};
use marquet_flow::{Context, Error, Ordered, Result};
use marquet_geo::{Bbox, Crs, Hilbert};
use marquet_table::json::is_json_text;
use marquet_table::{
    AddColumn, ColumnPath, Condition, Conform, Filter, FindBoxes, Geometry, Hints, Locate, Morsel,
    PANDAS_KEY, Partitioning, Plan, Projection, Settled, SortKey, SortMorsel, SortValue, Sql, Stage,
    current_pandas_key, find_column, geometry_columns, map_types, primary_geometry, with_fields, with_key,
    with_stages, with_wide_keys,
};

use crate::covering::OwnCovering;
use crate::extent::Extent;
use crate::frames::{Frames, ShapeIn, Spatial};
use crate::inputs::Inputs;
use crate::options::Curve;
use crate::{Options, ReadOptions, SelectOptions, Setting};

pub type Stages = Arc<[Arc<dyn Stage>]>;

pub struct Query {
    pub hints: Hints,
    stages: Stages,
    /// Two only where a limit comes between the sort and the partitions.
    pub sorts: Vec<Sorting>,
    /// What `--sort` names.
    pub order: Vec<SortKey>,
    /// That of the result.
    pub schema: SchemaRef,
    /// The keys of a dataset's directories, and the result with them.
    pub keys: Fields,
    pub keyed_schema: SchemaRef,
    /// Watches the primary geometry, if it is read.
    pub extent: Option<Arc<Extent>>,
    /// The schema that the gates judge: the inputs', with any geometry that is made.
    pub located: SchemaRef,
    pub frames: Option<Frames>,
    pub own_covering: Option<Arc<OwnCovering>>,
    pub curve: Curve,
}

#[derive(Clone)]
pub struct Sorting {
    pub stage: Arc<SortMorsel>,
    /// The morsels have been through the stage. They have not if a limit had to see them first.
    pub is_applied: bool,
    /// A limit that applies to the sorted rows.
    pub limit: Option<u64>,
    /// What sorted morsels go through.
    pub after: Stages,
}

/// What becomes of the keys of `--partition-by`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Routing {
    /// The rows come out directory by directory, without their keys.
    Directories,
    /// The keys are columns of the result, which is sorted only as far as a limit needs.
    KeysAsColumns,
}

impl SelectOptions {
    /// Whether rows are selected by place.
    pub(crate) fn needs_geometry(&self) -> bool {
        self.bbox.is_some() || self.intersects.is_some()
    }

    pub(crate) fn uses_geometry(&self) -> bool {
        self.needs_geometry()
            || self.dst_crs.is_some()
            || self.sort.iter().any(|sort| sort.to_lowercase().contains(HILBERT))
    }
}

const HILBERT: &str = "hilbert";

/// The options, resolved against the inputs' schema.
struct Steps {
    locate: Option<Locate>,
    located: SchemaRef,
    frames: Option<Frames>,
    spatial: Option<Spatial>,
    added: Vec<AddColumn>,
    condition: Option<Condition>,
    sort: Vec<SortKey>,
    curve: Curve,
    keys: Fields,
    /// With the keys.
    output: SchemaRef,
}

impl Query {
    pub fn new(inputs: &Inputs, options: &Options, shape_in: ShapeIn, context: &Context) -> Result<Self> {
        let steps = Steps::new(inputs, options, shape_in, context);
        steps
            .and_then(|steps| steps.into_query(inputs, options))
            .map_err(|error| error.in_file(inputs.name()))
    }

    /// Whether the inputs' extents must be found before [`Query::new`] can choose a datum operation.
    pub fn needs_survey(inputs: &Inputs, options: &Options, context: &Context) -> bool {
        let frames = located(inputs, &options.read, context).ok().and_then(|(.., frames)| frames);
        [&options.select.dst_crs, &options.select.bbox_crs]
            .into_iter()
            .flatten()
            .any(|target| frames.iter().any(|frames| frames.lack_needed_extent(target)))
    }

    /// The schema to write, once a sort has seen all rows.
    pub fn judged(&self, schema: &SchemaRef) -> Result<SchemaRef> {
        self.own_covering.as_ref().map_or(Ok(schema.clone()), |covering| covering.judged(schema))
    }

    /// Whether its morsels have been through the first sort's stage.
    pub fn yields_pieces(&self) -> bool {
        self.sorts.first().is_some_and(|first| first.is_applied)
    }

    /// Adds stages that see the rows as the source gives them.
    pub fn start_with(&mut self, stages: impl IntoIterator<Item = Arc<dyn Stage>>) {
        self.stages = stages.into_iter().chain(self.stages.iter().cloned()).collect();
    }

    pub fn end_with(&mut self, stages: impl IntoIterator<Item = Arc<dyn Stage>>) {
        self.stages = self.stages.iter().cloned().chain(stages).collect();
    }

    /// The morsels of a plan, through every stage before a sort.
    pub fn run(&self, inputs: &Inputs, plan: &Plan, context: &Context) -> Result<Ordered<Morsel>> {
        let pass = context.child();
        let tasks = inputs.source.clone().read(plan.splits.clone(), self.hints.clone(), pass.clone());
        Ordered::start(&pass, with_stages(tasks, self.stages.clone()))
    }
}

/// The stage that makes geometry, the schema after it, and the primary geometry's frames.
fn located(
    inputs: &Inputs,
    read: &ReadOptions,
    context: &Context,
) -> Result<(Option<Locate>, SchemaRef, Option<Frames>)> {
    let mut locate = locate(&inputs.schema, &inputs.read_options(read), context)?;
    locate.iter_mut().for_each(|locate| locate.is_detected = read.is_detected || inputs.detected.is_some());
    let schema = locate.as_ref().map_or(Ok(inputs.schema.clone()), |locate| locate.schema(&inputs.schema))?;
    let frames = primary_geometry(&schema)?.map(|(name, united)| {
        let (united, is_stored) = (Arc::new(united), locate.is_none());
        let of_file = |file: usize| {
            let extent = inputs
                .extents
                .as_ref()
                .map(|extents| extents[file])
                .or_else(|| inputs.source.extent(file, &name).filter(|_| is_stored));
            (inputs.geometries[file].clone().filter(|_| is_stored).unwrap_or(united.clone()), extent)
        };
        Frames::new(&name, (0..inputs.geometries.len()).map(of_file))
    });
    Ok((locate, schema, frames))
}

impl Steps {
    fn new(inputs: &Inputs, options: &Options, shape_in: ShapeIn, context: &Context) -> Result<Self> {
        let select = &options.select;
        let (locate, located, frames) = located(inputs, &options.read, context)?;
        let no_geometry = || {
            let why = context.progress.notes().into_iter().find(|note| note.code == "no_geometry");
            Error::schema(
                why.map_or("it has no geometry".into(), |why| format!("it has no geometry: {}", why.message)),
            )
            .with_hint("Name its coordinates with --xy, --wkt or --geometry-column")
        };
        if frames.is_none()
            && (select.needs_geometry()
                || select.dst_crs.is_some()
                || options.read.src_crs.is_some()
                || options.read.geometry_column.is_some())
        {
            return Err(no_geometry());
        }
        let primary = primary_geometry(&located)?.map(|(_, geometry)| geometry);
        let moved = frames
            .as_ref()
            .zip(primary.as_ref())
            .zip(select.dst_crs.as_ref())
            .map(|((frames, united), target)| frames.moved(united, target, context))
            .transpose()?;
        let spatial = frames
            .as_ref()
            .map(|frames| frames.spatial(select, moved.as_ref(), shape_in, context))
            .transpose()?;
        let retag = |field: &Arc<Field>| match (&moved, &frames) {
            (Some(moved), Some(frames)) if frames.column == *field.name() => {
                Arc::new(moved.tag(Field::clone(field)))
            }
            _ => field.clone(),
        };
        let schema = with_fields(&located, located.fields().iter().map(retag).collect::<Fields>());
        let (schema, mut added) = added_columns(schema, &select.add)?;
        let derived = added
            .iter()
            .map(|added| added.name.clone())
            .chain(locate.iter().map(|locate| locate.name().into()))
            .collect();
        let expr =
            select.filter.as_deref().map(|text| Sql::parse(text)?.bind_condition(&schema)).transpose()?;
        let partition_by = options.write.partition_by.as_deref().filter(|_| options.write.routing.is_some());
        let (keys, computed_keys) =
            partition_by.map(|text| partition_keys(text, &schema)).transpose()?.unwrap_or_default();
        let schema = computed_keys.iter().fold(schema, |schema, key| key.schema(&schema));
        let keys = with_settled_types(&keys, options.read.settled.as_deref());
        added.extend(computed_keys);
        let curve = select.curve.unwrap_or(Curve {
            extent: spatial.as_ref().and_then(|spatial| spatial.moved_extent).filter(Bbox::is_finite),
        });
        let mut sort = Vec::new();
        for (term, options) in select.sort.as_deref().map(Sql::parse_order).transpose()?.into_iter().flatten()
        {
            let value = match (term.is_word(HILBERT), &frames, moved.as_ref().or(primary.as_ref())) {
                (false, ..) => SortValue::Expr(term.bind(&schema)?),
                (true, Some(frames), Some(geometry)) => SortValue::Hilbert(
                    frames.column.as_str().into(),
                    Hilbert::new(curve.extent, &geometry.crs),
                ),
                (true, ..) => return Err(no_geometry()),
            };
            let column = if let SortValue::Expr(expr) = &value { term.column(expr) } else { None };
            let column = column.filter(|name| !schema.field_with_name(name).is_ok_and(is_json_text));
            sort.push(SortKey { value, options, column });
        }
        let output = with_keys(&*output_schema(&schema, select)?, &schema, &keys)?;
        let output = fit_for_result(&output, !sort.is_empty() || !keys.is_empty());
        if let Some((name, geometry)) = geometry_columns(&output)?
            .into_iter()
            .find(|(_, geometry)| matches!(geometry.crs, Crs::Unreadable(_)))
        {
            return Err(Error::crs(format!("its CRS {} cannot be understood", geometry.crs))
                .in_column(name)
                .with_hint("Name it with --src-crs"));
        }
        Ok(Self {
            locate,
            located,
            frames,
            spatial,
            added,
            condition: expr.map(|expr| Condition { expr, derived }),
            sort,
            curve,
            keys,
            output,
        })
    }

    /// What the steps read of the located schema, worked out from the last step back. Unused steps are dropped.
    fn needed(&mut self, select: &SelectOptions) -> Projection {
        let mut needed = Projection::leaves(&self.output);
        self.sort.iter().flat_map(SortKey::columns).for_each(|path| needed.add(path));
        self.condition
            .iter()
            .flat_map(|condition| condition.expr.columns())
            .for_each(|path| needed.add(path.clone()));
        self.added.reverse();
        self.added.retain(|added| {
            let is_used = needed.has(&added.name);
            needed.remove(&added.name);
            added.value.columns().into_iter().filter(|_| is_used).for_each(|path| needed.add(path.clone()));
            is_used
        });
        self.added.reverse();
        self.frames
            .iter()
            .filter(|_| select.needs_geometry())
            .for_each(|frames| needed.add(ColumnPath::top(&frames.column)));
        needed
    }

    fn into_query(mut self, inputs: &Inputs, options: &Options) -> Result<Query> {
        let select = &options.select;
        let mut needed = self.needed(select);
        let find_boxes = find_boxes(&needed.keep(&self.located))?;
        let spatial =
            self.spatial.filter(|_| self.frames.as_ref().is_some_and(|frames| needed.has(&frames.column)));
        let locate = self.locate.filter(|locate| needed.has(locate.name()));
        if let Some(locate) = &locate {
            needed.remove(locate.name());
            locate.inputs().iter().for_each(|column| needed.add(ColumnPath::top(column)));
        }
        let columns = needed.keep(&inputs.schema);
        // The first rows along a curve would be one corner of the data, so there the limit comes first.
        let limits_sorted = self.sort.first().is_some_and(|first| matches!(first.value, SortValue::Expr(_)));
        let (limit_before, limit_after) =
            if limits_sorted { (None, select.limit) } else { (select.limit, None) };
        let pushed = self.condition.clone().filter(|_| inputs.keys_are_certain);
        let hints = Hints {
            // A geometry that is made here has no statistics in the source, whatever its name.
            regions: spatial
                .as_ref()
                .filter(|_| locate.is_none())
                .map_or_else(Vec::new, |spatial| spatial.regions.clone())
                .into(),
            files: pushed.as_ref().map_or_else(
                || (0..inputs.keys.num_rows()).collect(),
                |condition| condition.may_match(&inputs.keys).set_indices().collect(),
            ),
            condition: pushed,
            keys: inputs.keys.clone(),
            keeps_bad_rows: options.read.rejects.is_some(),
            reads_again: false,
            limit: limit_before,
            is_filtered: select.needs_geometry() || self.condition.is_some(),
            columns: columns.clone(),
        };

        let mut stages: Vec<Arc<dyn Stage>> = Vec::new();
        if inputs.keys.num_columns() > 0 {
            stages.push(Arc::new(AddKeys {
                keys: inputs.files.keys.clone().into(),
                table: inputs.keys.clone(),
                wanted: columns.clone(),
            }));
        }
        stages.push(Arc::new(Conform(columns)));
        stages.extend(locate.map(|locate| Arc::new(locate) as _));
        // Rows are dropped as early as they can be: a later step neither works nor fails on them.
        let placed: Vec<_> =
            [find_boxes].into_iter().chain(spatial.iter().map(|spatial| spatial.selection.clone())).collect();
        let computed = computed(self.added, self.condition);
        stages.extend(if select.needs_geometry() { [placed, computed] } else { [computed, placed] }.concat());
        stages.extend(spatial.iter().map(|spatial| spatial.reprojection.clone()));
        let routing =
            options.write.routing.filter(|_| !self.keys.is_empty() || !options.write.upsert.is_empty());
        let stored = Projection::from_iter(self.keys.iter().map(|key| ColumnPath::top(key.name())))
            .drop_from(&self.output);
        let (mut sorts, partitions) = (Vec::new(), routing == Some(Routing::Directories));
        let sorting = |keys: &[SortKey],
                       partitioning: Option<Partitioning>,
                       schema: &SchemaRef,
                       limit,
                       is_applied|
         -> Result<_> {
            let stage = Arc::new(SortMorsel::new(keys.to_vec(), partitioning, schema, limit)?);
            Ok(Sorting {
                stage,
                is_applied,
                limit,
                after: [Arc::new(Conform(schema.clone())), self::find_boxes(schema)?].into(),
            })
        };
        if limit_after.is_some() || routing.is_none() && !self.sort.is_empty() {
            sorts.push(sorting(&self.sort, None, &self.output, limit_after, limit_before.is_none())?);
        }
        if partitions {
            // The sort is stable, so rows that are in order stay so.
            let (order, is_applied) =
                (if sorts.is_empty() { &self.sort[..] } else { &[] }, select.limit.is_none());
            let columns = Arc::new(Schema::new(self.keys.clone()));
            sorts.push(sorting(
                order,
                Some(Partitioning { columns, directories: directories_for }),
                &stored,
                None,
                is_applied,
            )?);
        }
        let own_covering = OwnCovering::of(&self.output)?.filter(|_| !sorts.is_empty());
        stages.extend(own_covering.clone().map(|covering| covering as _));
        stages.extend(sorts.first().map_or(Some(Arc::new(Conform(self.output.clone())) as _), |first| {
            first.is_applied.then(|| first.stage.clone() as _)
        }));
        let extent = spatial.and_then(|spatial| spatial.extent);
        Ok(Query {
            hints,
            stages: stages.into(),
            sorts,
            order: self.sort,
            schema: if partitions { stored } else { self.output.clone() },
            keys: self.keys,
            keyed_schema: self.output,
            extent,
            located: self.located,
            frames: self.frames,
            own_covering,
            curve: self.curve,
        })
    }
}

fn find_boxes(schema: &Schema) -> Result<Arc<dyn Stage>> {
    Ok(Arc::new(FindBoxes::of(schema)?))
}

/// The filter runs as soon as the columns that it reads have been added.
fn computed(added: Vec<AddColumn>, condition: Option<Condition>) -> Vec<Arc<dyn Stage>> {
    let is_read = |added: &AddColumn| {
        condition.iter().any(|condition| condition.expr.columns().iter().any(|path| path.0[0] == added.name))
    };
    let filter_at = added.iter().rposition(is_read).map_or(0, |last| last + 1);
    let mut stages: Vec<Arc<dyn Stage>> = added.into_iter().map(|added| Arc::new(added) as _).collect();
    stages.splice(filter_at..filter_at, condition.map(|condition| Arc::new(Filter(condition.expr)) as _));
    stages
}

fn added_columns(mut schema: Schema, settings: &[Setting<String>]) -> Result<(Schema, Vec<AddColumn>)> {
    let reserved: Vec<_> = geometry_columns(&schema)?
        .into_iter()
        .flat_map(|(name, geometry)| [Some(name), geometry.details.covering])
        .flatten()
        .collect();
    let mut all = Vec::new();
    for Setting(name, value) in settings {
        let name =
            find_column(schema.fields(), name.trim()).map_or(name.trim(), |field| field.name()).to_owned();
        if name.is_empty() || reserved.contains(&name) {
            return Err(Error::usage(
                "--add takes NAME=EXPRESSION, and cannot replace a geometry or its covering",
            ));
        }
        let added = AddColumn { value: Sql::parse(value)?.bind(&schema)?, name };
        schema = added.schema(&schema);
        all.push(added);
    }
    Ok((schema, all))
}

fn locate(schema: &Schema, read: &ReadOptions, context: &Context) -> Result<Option<Locate>> {
    let geometry = || Geometry::primary(read.src_crs.clone().unwrap_or_else(Crs::wgs84));
    let column = |name: &String| find_column(schema.fields(), name);
    let name = read.geometry_column.as_deref();
    match (&read.xy[..], &read.wkt) {
        ([], None) => Ok(None),
        ([x, y], None) => {
            Locate::xy([column(x)?, column(y)?], name.unwrap_or("geometry"), &geometry(), context).map(Some)
        }
        ([], Some(wkt)) => {
            Locate::wkt(column(wkt)?, name.unwrap_or("geometry"), &geometry(), context).map(Some)
        }
        (_, None) => Err(Error::usage("--xy takes two columns, such as --xy lon,lat")),
        (_, Some(_)) => Err(Error::usage("--xy and --wkt cannot both be given")),
    }
}

/// A dataset's keys keep their types.
fn with_settled_types(keys: &Fields, settled: Option<&Settled>) -> Fields {
    let typed = |key: &Arc<Field>| {
        let old = settled.and_then(|settled| settled.schema.field_with_name(key.name()).ok());
        let old = old.map(Field::data_type).filter(|old| !matches!(old, DataType::Dictionary(..)));
        Field::clone(key).with_data_type(old.unwrap_or(key.data_type()).clone())
    };
    keys.iter().map(typed).collect()
}

/// `output` with the keys last, as readers of a dataset put them.
fn with_keys(output: &Schema, all: &Schema, keys: &Fields) -> Result<SchemaRef> {
    let mut fields: Vec<_> =
        output.fields().iter().filter(|field| keys.find(field.name()).is_none()).cloned().collect();
    if fields.is_empty() {
        return Err(Error::usage("every column is a partition key, so none is left to write"));
    }
    for key in keys {
        let own = all.field_with_name(key.name())?.data_type();
        let is_plain =
            !matches!(own, DataType::Dictionary(..) | DataType::Null | DataType::Utf8View | DataType::Date64);
        fields.push(if is_plain {
            Arc::new(Field::clone(key).with_data_type(own.clone()))
        } else {
            key.clone()
        });
    }
    Ok(Arc::new(with_fields(output, fields)))
}

/// Rows that a sort brings together may have more categories than narrow keys can number.
fn fit_for_result(output: &Schema, is_sorted: bool) -> SchemaRef {
    let widened = |field| map_types(field, &|data_type| with_wide_keys(data_type).filter(|_| is_sorted));
    let fields: Fields = output.fields().iter().map(widened).collect();
    let pandas = output.metadata().get(PANDAS_KEY).and_then(|key| current_pandas_key(key, &fields));
    with_key(with_fields(output, fields), PANDAS_KEY, pandas).into()
}

/// Coverings are left out unless they are named: Parquet output gets new ones.
fn output_schema(schema: &Schema, select: &SelectOptions) -> Result<SchemaRef> {
    let named = |names: &[String]| -> Result<Projection> {
        let mut projection = Projection::default();
        names.iter().try_for_each(|name| {
            ColumnPath::resolve(schema.fields(), name).map(|path| projection.add(path))
        })?;
        Ok(projection)
    };
    let mut kept = select.columns.as_deref().map_or(Ok(Projection::all(schema)), named)?;
    for (name, geometry) in geometry_columns(schema)? {
        if select.no_geometry {
            kept.remove(&name);
        }
        if let Some(covering) = geometry.details.covering.filter(|_| select.columns.is_none()) {
            kept.remove(&covering);
        }
    }
    if let Some((primary, _)) = primary_geometry(schema)?.filter(|_| !select.no_geometry) {
        kept.add(ColumnPath::top(&primary));
    }
    let output = named(&select.exclude_columns)?.drop_from(&kept.keep(schema));
    if output.fields().is_empty() {
        return Err(Error::usage("no column is left to write"));
    }
    Ok(output)
}
