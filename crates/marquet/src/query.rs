//! Turns the options and the inputs' schema into hints for the source and stages for its morsels.

use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use marquet_flow::{Context, Error, Result};
use marquet_geo::Crs;
use marquet_table::{
    ColumnPath, Conform, FindBoxes, Geometry, Hints, Locate, Projection, Region, SelectRegion, Stage,
    find_column, geometry_columns, primary_geometry,
};

use crate::extent::Extent;
use crate::inputs::Inputs;
use crate::{Options, ReadOptions, SelectOptions};

pub struct Query {
    pub hints: Hints,
    pub stages: Arc<[Arc<dyn Stage>]>,
    /// What the last stage yields.
    pub schema: SchemaRef,
    /// Watches the primary geometry, if it is read.
    pub extent: Option<Arc<Extent>>,
}

impl SelectOptions {
    pub(crate) fn needs_geometry(&self) -> bool {
        self.bbox.is_some()
    }
}

impl Query {
    pub fn new(inputs: &Inputs, options: &Options, context: &Context) -> Result<Self> {
        Self::build(inputs, options, context).map_err(|error| error.in_file(inputs.name()))
    }

    fn build(inputs: &Inputs, options: &Options, context: &Context) -> Result<Self> {
        let select = &options.select;
        let locate = locate(&inputs.schema, &options.read, context)?;
        let located =
            locate.as_ref().map_or(Ok(inputs.schema.clone()), |locate| locate.schema(&inputs.schema))?;
        let primary = primary_geometry(&located)?;
        if primary.is_none() && (select.needs_geometry() || options.read.src_crs.is_some()) {
            return Err(Error::schema("it has no geometry")
                .with_hint("Name its coordinates with --xy, --wkt or --geometry-column"));
        }
        let region = select
            .bbox
            .zip(primary.as_ref())
            .map(|(bbox, (name, geometry))| Region::of_box(bbox, name, geometry))
            .transpose()?;
        let schema = output_schema(&located, select)?;

        let mut needed = Projection::leaves(&schema);
        region.iter().for_each(|region| needed.add(ColumnPath::top(&region.column)));
        let geometries: Vec<Arc<str>> =
            geometry_columns(&needed.keep(&located))?.into_iter().map(|(name, _)| name.into()).collect();
        let locate = locate.filter(|locate| needed.has(locate.name()));
        if let Some(locate) = &locate {
            needed.remove(locate.name());
            locate.inputs().iter().for_each(|column| needed.add(ColumnPath::top(column)));
        }
        let columns = needed.keep(&inputs.schema);

        let declared = |name: &str| inputs.source.extent(name).filter(|_| locate.is_none());
        let watched = primary.filter(|(name, _)| geometries.iter().any(|read| **read == **name));
        let extent = watched
            .map(|(name, geometry)| {
                Extent::new(&name, geometry.crs, declared(&name), region.clone(), context)
            })
            .transpose()?
            .map(Arc::new);
        // A geometry that is made here has no statistics in the source, whatever its name.
        let hints = Hints {
            columns: columns.clone(),
            region: region.clone().filter(|_| locate.is_none()),
            limit: select.limit,
            is_filtered: region.is_some(),
        };

        let mut stages: Vec<Arc<dyn Stage>> = vec![Arc::new(Conform(columns))];
        stages.extend(locate.map(|locate| Arc::new(locate) as _));
        stages.push(Arc::new(FindBoxes(geometries)));
        stages.extend(extent.clone().map(|extent| extent as _));
        stages.extend(region.map(|region| Arc::new(SelectRegion(region)) as _));
        stages.push(Arc::new(Conform(schema.clone())));
        Ok(Self { hints, stages: stages.into(), schema, extent })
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
