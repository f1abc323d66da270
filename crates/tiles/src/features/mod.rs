//! Turns rows in lon/lat into features.

mod globe;
mod tags;

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt64Type;
use arrow_schema::{DataType, Field, Schema};
use foldhash::HashMap;
use marquet_flow::{Context, Error, Result};
use marquet_geo::{Part, walk};
use marquet_table::varint;
use marquet_table::{Morsel, primary_geometry};
use parking_lot::Mutex;

use self::globe::Edges;
use self::tags::Column;
use crate::TileSettings;
use crate::block::{Block, Head};
use crate::shape::{Kind, Shape, area, bounds, edges};
use crate::survey::Survey;
use crate::tile::{MOST_LATITUDE, to_world};

/// Columns with these names hold each feature's id and layer, and are not properties.
pub const ID_COLUMN: &str = "marquet:tile_id";
pub const LAYER_COLUMN: &str = "marquet:tile_layer";
const BLOCK_BYTES: usize = 500 << 10;
const MOST_LAYERS: usize = 1000;
const KINDS: [Kind; 3] = [Kind::Point, Kind::Line, Kind::Polygon];

pub struct Features {
    geometry: String,
    edges: Edges,
    /// The index, name and TileJSON type of each property.
    pub properties: Vec<(usize, String, &'static str)>,
    /// Their numbers depend on timing, so only the names may reach the output.
    layers: Mutex<Vec<String>>,
    samples_points: bool,
    context: Context,
}

/// What happened to rows, for the summary.
#[derive(Default)]
struct Tallies {
    null: u64,
    empty: u64,
    not_finite: u64,
    beyond_map: u64,
    split: u64,
    without_id: u64,
}

impl Features {
    pub fn new(schema: &Schema, settings: &TileSettings, context: &Context) -> Result<Self> {
        let (geometry, facts) = primary_geometry(schema)?
            .ok_or_else(|| Error::usage("tiles need the geometry, which is left out"))?;
        if let Some(id) = schema.field_with_name(ID_COLUMN).ok().filter(|id| !id.data_type().is_integer()) {
            return Err(Error::schema(format!(
                "--id needs whole numbers, and its column holds {}",
                id.data_type()
            ))
            .with_hint("A tile cannot hold another kind of id; the column is a property without --id"));
        }
        let is_unfit = |layer: &&Field| layer.data_type().is_nested() || Column::type_name(layer).is_none();
        if let Some(layer) = schema.field_with_name(LAYER_COLUMN).ok().filter(is_unfit) {
            return Err(Error::schema(format!(
                "--layer-by needs names, and its column holds {}",
                layer.data_type()
            )));
        }
        let (mut properties, mut skipped) = (Vec::new(), Vec::new());
        for (index, field) in schema.fields().iter().enumerate() {
            match Column::type_name(field) {
                _ if [&geometry, ID_COLUMN, LAYER_COLUMN].contains(&field.name().as_str()) => {}
                Some(type_name) => properties.push((index, field.name().clone(), type_name)),
                None => skipped.push(format!("{:?}", field.name())),
            }
        }
        if !skipped.is_empty() {
            let skipped = skipped.join(", ");
            context
                .progress
                .note("skipped_columns", format!("tiles hold no binary values, so they lack {skipped}"));
        }
        Ok(Self {
            geometry,
            edges: match facts.edges {
                Some(_) => Edges::Geodesic,
                None if settings.was_projected => Edges::Literal,
                None => Edges::Planar,
            },
            properties,
            layers: Mutex::new(vec![settings.name.clone()]),
            samples_points: settings.max_zoom.is_none(),
            context: context.clone(),
        })
    }

    pub fn layers(&self) -> Vec<String> {
        self.layers.lock().clone()
    }

    pub fn fields(&self) -> BTreeMap<String, String> {
        self.properties.iter().map(|(_, name, type_name)| (name.clone(), (*type_name).into())).collect()
    }

    /// Rows without a name go to the default layer.
    fn layers_of(&self, morsel: &Morsel) -> Result<Option<Vec<u16>>> {
        let Some(names) = morsel.batch.column_by_name(LAYER_COLUMN) else { return Ok(None) };
        let (names, mut known) = (arrow_cast::cast(names, &DataType::Utf8)?, HashMap::default());
        let number = |name: &str| {
            let mut layers = self.layers.lock();
            let number = layers.iter().position(|known| known == name).unwrap_or(layers.len());
            if number > MOST_LAYERS {
                return Err(Error::data(format!("--layer-by makes more than {MOST_LAYERS} layers"))
                    .with_hint("Choose a column with few values"));
            }
            if number == layers.len() {
                layers.push(name.to_owned());
            }
            Ok(number as u16)
        };
        let of_row = |name| match name {
            None | Some("") => Ok(0),
            Some(name) => known.entry(name).or_insert_with(|| number(name)).clone(),
        };
        names.as_string::<i32>().iter().map(of_row).collect::<Result<_>>().map(Some)
    }

    pub fn convert(
        &self,
        morsel: &Morsel,
        survey: &mut Survey,
        mut keep: impl FnMut(Block) -> Result<()>,
    ) -> Result<()> {
        let (batch, layers) = (&morsel.batch, self.layers_of(morsel)?);
        let column = |(index, name, _): &(usize, String, _)| {
            Column::new(batch.schema_ref().field(*index), batch.column(*index))
                .map_err(|error| error.in_column(name))
        };
        let columns = self.properties.iter().map(column).collect::<Result<Vec<_>>>()?;
        let ids = batch
            .column_by_name(ID_COLUMN)
            .map(|ids| arrow_cast::cast(ids, &DataType::UInt64))
            .transpose()?;
        let ids = ids.as_ref().map(|ids| ids.as_primitive::<UInt64Type>());
        let geometries = batch.column(batch.schema_ref().index_of(&self.geometry)?).as_binary::<i32>();
        let (mut block, mut tallies) = (Block::default(), Tallies::default());
        let (mut shapes, mut tags) = (<[Shape; 3]>::default(), Vec::new());
        for (row, wkb) in geometries.iter().enumerate() {
            if !self.read(wkb, &mut shapes, &mut tallies)? {
                continue;
            }
            let id = ids.and_then(|ids| arrow_array::Array::is_valid(ids, row).then(|| ids.value(row)));
            tallies.without_id += u64::from(ids.is_some() && id.is_none());
            tags.clear();
            id.into_iter().for_each(|id| varint::put(id, &mut tags));
            columns.iter().zip(0..).for_each(|(column, key)| column.put(key, row, &mut tags));
            let mut flags = Head::HOME | if id.is_some() { Head::HAS_ID } else { 0 };
            // A tile has no collections, so each kind of member makes a feature.
            for (kind, shape) in
                KINDS.into_iter().zip(&mut shapes).filter(|(_, shape)| !shape.parts.is_empty())
            {
                let (area, length) = oriented(kind, shape);
                let layer = layers.as_ref().map_or(0, |layers| layers[row]);
                let head = Head::new(kind, layer, flags, &bounds(&shape.points), area);
                survey.add(&head, shape, length, self.samples_points);
                block.push(head, shape, &tags);
                flags &= !Head::HOME;
            }
            if block.bytes() >= BLOCK_BYTES {
                let next = Block::like(&block);
                keep(std::mem::replace(&mut block, next))?;
            }
        }
        tallies.report(&self.context);
        if block.heads.is_empty() { Ok(()) } else { keep(block) }
    }

    /// Fills a shape for each kind, and returns whether there is anything to draw.
    fn read(&self, wkb: Option<&[u8]>, shapes: &mut [Shape; 3], tallies: &mut Tallies) -> Result<bool> {
        let Some(wkb) = wkb else {
            tallies.null += 1;
            return Ok(false);
        };
        shapes.iter_mut().for_each(Shape::clear);
        let ([points, lines, polygons], mut has_shell) = (&mut *shapes, false);
        let visit = |part, path: marquet_geo::Path| match part {
            Part::Point => points.points.extend(path.points().filter(|[x, y]| !(x.is_nan() && y.is_nan()))),
            Part::Line => {
                lines.points.extend(path.points());
                if let [only] = *lines.open() {
                    lines.points.push(only);
                }
                lines.close(2, false);
            }
            Part::Hole if !has_shell => {}
            Part::Shell | Part::Hole => {
                polygons.points.extend(path.points());
                if matches!(polygons.open(), [first, .., last] if first == last) {
                    polygons.points.pop();
                }
                has_shell = polygons.close(1, part == Part::Hole) || part == Part::Hole;
            }
        };
        walk(wkb, visit).map_err(Error::data)?;
        points.close(1, false);
        let (mut is_empty, mut is_beyond, mut is_split) = (true, false, false);
        for (kind, shape) in KINDS.into_iter().zip(shapes).filter(|(_, shape)| !shape.parts.is_empty()) {
            if !shape.points.as_flattened().iter().all(|number| number.is_finite()) {
                tallies.not_finite += 1;
                return Ok(false);
            }
            let bbox = bounds(&shape.points);
            is_beyond |= bbox.ymin < -MOST_LATITUDE - 1e-6 || bbox.ymax > MOST_LATITUDE + 1e-6;
            if is_beyond || globe::may_cross(&bbox) || self.edges == Edges::Geodesic && kind != Kind::Point {
                is_split |= globe::flatten(kind, shape, self.edges);
            }
            shape.points.iter_mut().for_each(|point| *point = to_world(*point));
            is_empty &= shape.parts.is_empty();
        }
        tallies.empty += u64::from(is_empty);
        tallies.beyond_map += u64::from(is_beyond);
        tallies.split += u64::from(is_split);
        Ok(!is_empty)
    }
}

/// Turns rings the right way round. Returns the area, and the length as steps along the axes.
fn oriented(kind: Kind, shape: &mut Shape) -> (f64, f64) {
    let (mut total, mut length, mut rest) = (0.0, 0.0, &mut shape.points[..]);
    for part in shape.parts.iter().filter(|_| kind != Kind::Point) {
        let path = rest.split_off_mut(..part.length()).expect("parts add up to their points");
        let steps = edges(path).skip(usize::from(kind == Kind::Line));
        length += steps.map(|(a, b)| (a[0] - b[0]).abs() + (a[1] - b[1]).abs()).sum::<f64>();
        if kind == Kind::Polygon {
            let area = area(path);
            if (area < 0.0) != part.is_hole() {
                path.reverse();
            }
            total += if part.is_hole() { -area.abs() } else { area.abs() };
        }
    }
    (total.max(0.0), length)
}

impl Tallies {
    fn report(&self, context: &Context) {
        for (code, message, count) in [
            ("null_geometry", "rows not drawn, since their geometry is null", self.null),
            ("empty_geometry", "rows not drawn, since their geometry is empty", self.empty),
            ("not_finite", "rows not drawn, since a coordinate is not a number", self.not_finite),
            ("beyond_map", "geometries that reach past 85.05° and end at the map's edge", self.beyond_map),
            ("split_at_180", "geometries split at 180°", self.split),
            ("without_id", "features without an id, since theirs is null or negative", self.without_id),
        ] {
            context.progress.tally(code, message, count);
        }
    }
}
