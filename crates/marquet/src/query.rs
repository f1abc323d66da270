//! Turns the options and the inputs' schema into hints for the source and stages for its morsels.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use marquet_dataset::AddKeys;
use marquet_flow::{Context, Error, Result};
use marquet_geo::Crs;
use marquet_table::{
    AddColumn, ColumnPath, Condition, Conform, Filter, FindBoxes, Geometry, Hints, Locate, Projection,
    Region, SelectRegion, Sql, Stage, find_column, geometry_columns, primary_geometry,
};

use crate::extent::Extent;
use crate::inputs::Inputs;
use crate::shape::Intersects;
use crate::{Options, ReadOptions, SelectOptions, Setting};

pub struct Query {
    pub hints: Hints,
    pub stages: Arc<[Arc<dyn Stage>]>,
    /// What the last stage yields.
    pub schema: SchemaRef,
    /// Watches the primary geometry, if it is read.
    pub extent: Option<Arc<Extent>>,
    /// The schema that the gates judge: the inputs', with any geometry that is made.
    pub located: SchemaRef,
}

impl SelectOptions {
    pub(crate) fn needs_geometry(&self) -> bool {
        self.bbox.is_some() || self.intersects.is_some()
    }
}

/// The options, resolved against the inputs' schema.
struct Steps {
    locate: Option<Locate>,
    located: SchemaRef,
    region: Option<Region>,
    added: Vec<AddColumn>,
    condition: Option<Condition>,
    output: SchemaRef,
}

impl Query {
    pub fn new(
        inputs: &Inputs,
        options: &Options,
        shape: Option<&Intersects>,
        context: &Context,
    ) -> Result<Self> {
        let steps = Steps::new(inputs, options, shape, context);
        steps
            .and_then(|steps| steps.into_query(inputs, options, context))
            .map_err(|error| error.in_file(inputs.name()))
    }
}

impl Steps {
    fn new(
        inputs: &Inputs,
        options: &Options,
        shape: Option<&Intersects>,
        context: &Context,
    ) -> Result<Self> {
        let select = &options.select;
        let locate = locate(&inputs.schema, &options.read, context)?;
        let located =
            locate.as_ref().map_or(Ok(inputs.schema.clone()), |locate| locate.schema(&inputs.schema))?;
        let region = match primary_geometry(&located)? {
            None if select.needs_geometry() || options.read.src_crs.is_some() => {
                return Err(Error::schema("it has no geometry")
                    .with_hint("Name its coordinates with --xy, --wkt or --geometry-column"));
            }
            Some((name, geometry)) if select.needs_geometry() => {
                Some(region(select, shape, &name, &geometry)?)
            }
            _ => None,
        };
        let (mut schema, mut added) = (Schema::clone(&located), Vec::new());
        for Setting(name, value) in &select.add {
            let name = name.trim().to_owned();
            if name.is_empty()
                || schema.field_with_name(&name).is_ok_and(|field| matches!(Geometry::of(field), Ok(Some(_))))
            {
                return Err(Error::usage("--add takes NAME=EXPRESSION, and cannot replace geometry"));
            }
            added.push(AddColumn { value: Sql::parse(value)?.bind(&schema)?, name });
            schema = added[added.len() - 1].schema(&schema);
        }
        let derived = added
            .iter()
            .map(|added| added.name.clone())
            .chain(locate.iter().map(|locate| locate.name().into()))
            .collect();
        let expr =
            select.filter.as_deref().map(|text| Sql::parse(text)?.bind_condition(&schema)).transpose()?;
        let output = output_schema(&schema, select)?;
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
            region,
            added,
            condition: expr.map(|expr| Condition { expr, derived }),
            output,
        })
    }

    /// What the steps read of the located schema, worked out from the last step back. Unused steps are dropped.
    fn needed(&mut self) -> Projection {
        let mut needed = Projection::leaves(&self.output);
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
        self.region.iter().for_each(|region| needed.add(ColumnPath::top(&region.column)));
        needed
    }

    fn into_query(mut self, inputs: &Inputs, options: &Options, context: &Context) -> Result<Query> {
        let mut needed = self.needed();
        let geometries: Vec<Arc<str>> =
            geometry_columns(&needed.keep(&self.located))?.into_iter().map(|(name, _)| name.into()).collect();
        let locate = self.locate.filter(|locate| needed.has(locate.name()));
        if let Some(locate) = &locate {
            needed.remove(locate.name());
            locate.inputs().iter().for_each(|column| needed.add(ColumnPath::top(column)));
        }
        let columns = needed.keep(&inputs.schema);
        let declared = |name: &str| inputs.source.extent(name).filter(|_| locate.is_none());
        let watched = primary_geometry(&self.located)?
            .filter(|(name, _)| geometries.iter().any(|read| **read == **name));
        let extent = watched
            .map(|(name, geometry)| {
                Extent::new(&name, geometry.crs, declared(&name), self.region.clone(), context)
            })
            .transpose()?
            .map(Arc::new);

        let pushed = self.condition.clone().filter(|_| inputs.keys_are_certain);
        let hints = Hints {
            // A geometry that is made here has no statistics in the source, whatever its name.
            region: self.region.clone().filter(|_| locate.is_none()),
            files: pushed.as_ref().map_or_else(
                || (0..inputs.keys.num_rows()).collect(),
                |condition| condition.may_match(&inputs.keys).set_indices().collect(),
            ),
            condition: pushed,
            keys: inputs.keys.clone(),
            keeps_bad_rows: options.read.rejects.is_some(),
            limit: options.select.limit,
            is_filtered: self.region.is_some() || self.condition.is_some(),
            columns: columns.clone(),
        };

        let mut reading: Vec<Arc<dyn Stage>> = Vec::new();
        if inputs.keys.num_columns() > 0 {
            reading.push(Arc::new(AddKeys {
                keys: inputs.files.keys.clone().into(),
                table: inputs.keys.clone(),
                wanted: columns.clone(),
            }));
        }
        reading.push(Arc::new(Conform(columns)));
        reading.extend(locate.map(|locate| Arc::new(locate) as _));
        let mut spatial: Vec<Arc<dyn Stage>> = vec![Arc::new(FindBoxes(geometries))];
        spatial.extend(extent.clone().map(|extent| extent as _));
        spatial.extend(self.region.clone().map(|region| Arc::new(SelectRegion(region)) as _));
        // Rows are dropped as early as they can be: a later step neither works nor fails on them.
        let is_read = |added: &AddColumn| {
            self.condition
                .iter()
                .any(|condition| condition.expr.columns().iter().any(|path| path.0[0] == added.name))
        };
        let filter_at = self.added.iter().rposition(is_read).map_or(0, |last| last + 1);
        let mut computed: Vec<Arc<dyn Stage>> =
            self.added.into_iter().map(|added| Arc::new(added) as _).collect();
        computed.splice(
            filter_at..filter_at,
            self.condition.map(|condition| Arc::new(Filter(condition.expr)) as _),
        );
        let (earlier, later) = if self.region.is_some() { (spatial, computed) } else { (computed, spatial) };
        let stages = [reading, earlier, later, vec![Arc::new(Conform(self.output.clone()))]].concat();
        Ok(Query { hints, stages: stages.into(), schema: self.output, extent, located: self.located })
    }
}

fn region(
    select: &SelectOptions,
    shape: Option<&Intersects>,
    column: &str,
    geometry: &Geometry,
) -> Result<Region> {
    let region = Region::new(select.bbox, shape.map(|given| given.shape.clone()), column, geometry)?;
    match shape.and_then(|given| given.crs.as_ref()).filter(|crs| !crs.same_as(&geometry.crs)) {
        Some(crs) => {
            Err(Error::crs(format!("its CRS is {}, but that of --intersects is {crs}", geometry.crs)))
        }
        None => Ok(region),
    }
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
