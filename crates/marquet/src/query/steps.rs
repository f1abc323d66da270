//! Binds the options to the inputs' columns and CRSs.

use std::sync::Arc;

use arrow_schema::{Field, Fields, Schema, SchemaRef};
use marquet_dataset::partition_keys;
use marquet_flow::{Context, Error, Result};
use marquet_geo::{Bbox, Crs, Hilbert};
use marquet_table::json::is_json_text;
use marquet_table::{
    AddColumn, Condition, Geometry, Locate, SortKey, SortValue, Sql, find_column, geometry_columns,
    primary_geometry, with_fields,
};

use super::HILBERT;
use super::output::{fit_for_result, output_schema, with_keys, with_settled_types};
use crate::frames::{Frames, ShapeIn, Spatial};
use crate::inputs::Inputs;
use crate::options::Curve;
use crate::{Options, ReadOptions, Setting};

/// The options, resolved against the inputs' schema.
pub struct Steps {
    pub locate: Option<Locate>,
    pub located: SchemaRef,
    pub frames: Option<Frames>,
    pub spatial: Option<Spatial>,
    pub added: Vec<AddColumn>,
    pub condition: Option<Condition>,
    pub sort: Vec<SortKey>,
    pub curve: Curve,
    pub keys: Fields,
    /// With the keys.
    pub output: SchemaRef,
}

/// The stage that makes geometry, the schema after it, and the primary geometry's frames.
pub fn located(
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
    pub fn new(inputs: &Inputs, options: &Options, shape_in: ShapeIn, context: &Context) -> Result<Self> {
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
