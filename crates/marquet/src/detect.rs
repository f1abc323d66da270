//! Finds the geometry of a table that has none: a column of WKT or hex WKB, or a pair of coordinates.

use arrow_schema::{DataType, Field, Schema};
use marquet_flow::{Progress, Result};
use marquet_geo::{Crs, measure, text_to_wkb};
use marquet_table::json::Records;
use marquet_table::{Source, primary_geometry};
use serde::{Deserialize, Serialize};

use crate::inputs::Inputs;
use crate::{Job, ReadOptions};

const DEGREES: [[&str; 2]; 4] = [["longitude", "latitude"], ["long", "lat"], ["lon", "lat"], ["lng", "lat"]];
const PLANAR: [[&str; 2]; 4] =
    [["x", "y"], ["easting", "northing"], ["point_x", "point_y"], ["x_coord", "y_coord"]];
/// With one of these in their names, columns are not a place in WGS 84.
const OTHER_MEANINGS: [&str; 14] = [
    "err", "std", "sigma", "delta", "diff", "accura", "uncert", "precis", "offset", "nad27", "ed50", "osgb",
    "agd", "tokyo",
];
const SHAPE_NAMES: [&str; 6] = ["geometry", "geom", "wkt", "the_geom", "wkb_geometry", "shape"];

/// The flags that the user could have given.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Detected {
    xy: Vec<String>,
    wkt: Option<String>,
    crs: Option<Crs>,
    name: String,
}

impl Detected {
    pub fn named(self, name: String) -> Self {
        Self { name, ..self }
    }

    pub fn applied_to(&self, read: &ReadOptions) -> ReadOptions {
        ReadOptions {
            xy: self.xy.clone(),
            wkt: self.wkt.clone(),
            src_crs: read.src_crs.clone().or(self.crs.clone()),
            geometry_column: Some(self.name.clone()),
            is_detected: true,
            ..read.clone()
        }
    }
}

impl Job {
    /// Delimited text is always searched, unless it is only being copied to other text. Other tables are searched
    /// when the job cannot do without a geometry.
    pub(crate) fn detect(&self, inputs: &Inputs) -> Result<Option<Detected>> {
        let (read, select, files) = (&self.options.read, &self.options.select, &inputs.files);
        let is_needed =
            select.uses_geometry() || read.src_crs.is_some() || self.options.gates.expect_crs.is_some();
        let stays_flat = files.output.as_ref().is_some_and(|target| {
            let form = target.format.json_form(&target.location, &inputs.schema, &self.options.write);
            target.format.is_text() || form == Some(marquet_json::Form::Lines(Records::Plain))
        });
        let joins_flat_dataset = read
            .settled
            .as_ref()
            .is_some_and(|settled| matches!(primary_geometry(&settled.schema), Ok(None)));
        let is_wanted =
            files.inputs[0].0.is_text() && !select.no_geometry && !stays_flat && !joins_flat_dataset;
        if !(is_needed || is_wanted)
            || !read.xy.is_empty()
            || read.wkt.is_some()
            || primary_geometry(&inputs.schema)?.is_some()
        {
            return Ok(None);
        }
        let finder = Finder {
            schema: &inputs.schema,
            source: &*inputs.source,
            read,
            progress: &self.context.progress,
        };
        Ok(finder.shapes().unwrap_or_else(|| finder.pair()))
    }
}

struct Finder<'a> {
    schema: &'a Schema,
    source: &'a dyn Source,
    read: &'a ReadOptions,
    progress: &'a Progress,
}

impl Finder<'_> {
    fn is_mostly(&self, column: &str, holds: impl Fn(&str) -> bool) -> bool {
        let sample = self.source.sample(column);
        2 * sample.iter().filter(|value| holds(value)).count() > sample.len()
    }

    /// The name that `--geometry-column` gives, or else the first that is free. `own` is that of a column that it replaces.
    fn name(&self, own: Option<&str>) -> String {
        let is_free =
            |name: &String| Some(name.as_str()) == own || self.schema.column_with_name(name).is_none();
        let mut names = ["geometry"]
            .into_iter()
            .chain(own)
            .map(String::from)
            .chain((1..).map(|number| format!("geometry_{number}")));
        self.read.geometry_column.clone().or_else(|| names.find(is_free)).unwrap_or_default()
    }

    /// `None` if no column holds shapes.
    fn shapes(&self) -> Option<Option<Detected>> {
        let is_text = |field: &&std::sync::Arc<Field>| *field.data_type() == DataType::Utf8;
        let names = self.schema.fields().iter().filter(is_text).map(|field| field.name());
        let found: Vec<_> =
            names.filter(|name| self.is_mostly(name, marquet_geo::looks_like_geometry)).collect();
        let usual = self.read.geometry_column.iter().map(String::as_str).chain(SHAPE_NAMES);
        let named =
            usual.into_iter().find_map(|usual| found.iter().find(|name| name.eq_ignore_ascii_case(usual)));
        let column = match (named, &found[..]) {
            (_, []) => return None,
            (Some(column), _) | (None, [column]) => *column,
            (None, several) => {
                self.progress.note("no_geometry", format!("the columns {several:?} all hold shapes, so none is the geometry; choose one with --wkt"));
                return Some(None);
            }
        };
        let (mut crs, mut wkb) = (None, Vec::new());
        for value in self.source.sample(column).iter().filter(|_| self.read.src_crs.is_none()) {
            wkb.clear();
            match text_to_wkb(value, &mut wkb) {
                Ok(Some(srid)) if srid > 0 => crs = Some(Crs::declared(&format!("EPSG:{srid}"))),
                Ok(_)
                    if measure(&wkb)
                        .is_ok_and(|found| !found.bbox.is_empty() && !found.bbox.is_plausible_lon_lat()) =>
                {
                    crs = crs.or(Some(Crs::Unknown));
                }
                _ => {}
            }
        }
        if crs == Some(Crs::Unknown) {
            self.progress.warn("unknown_crs", format!("the shapes in {column:?} are not in degrees, so their CRS is unknown; --src-crs names one"));
        }
        Some(Some(self.noted(Detected {
            xy: Vec::new(),
            wkt: Some(column.clone()),
            crs,
            name: self.name(Some(column)),
        })))
    }

    fn pair(&self) -> Option<Detected> {
        let names: Vec<_> =
            self.schema.fields().iter().map(|field| (field.name().to_lowercase(), field)).collect();
        let by_name: std::collections::HashMap<_, _> =
            names.iter().rev().map(|(name, field)| (name.as_str(), field.name())).collect();
        let named = |wanted: &str| by_name.get(wanted).map(|name| name.to_string());
        // Such as stop_lon and stop_lat, or decimalLongitude and decimalLatitude. The flag says that nothing is added.
        let degrees = names.iter().filter_map(|(name, field)| {
            let [word, other] = DEGREES.iter().find(|[word, _]| name.contains(word))?;
            let (before, after) = name.rsplit_once(word)?;
            let is_word = *word == "longitude"
                || !before.ends_with(char::is_alphabetic) && !after.starts_with(char::is_alphabetic);
            let is_place = self.read.src_crs.is_some()
                || !OTHER_MEANINGS.iter().any(|other| {
                    [before, after].iter().any(|affix| {
                        affix.trim_start_matches(|letter: char| !letter.is_alphabetic()).starts_with(other)
                    })
                });
            let north = named(&format!("{before}{other}{after}")).filter(|_| is_word && is_place)?;
            Some((name == word, vec![field.name().clone(), north]))
        });
        let mut pairs: Vec<_> = degrees.collect();
        let has_bare = pairs.iter().any(|(is_bare, _)| *is_bare);
        pairs.retain(|(is_bare, _)| *is_bare || !has_bare);
        let planar =
            PLANAR.iter().find_map(|pair| pair.iter().map(|name| named(name)).collect::<Option<Vec<_>>>());
        let explain = |message: String| self.progress.note("no_geometry", message);
        let xy = match (planar, &self.read.src_crs, &pairs[..]) {
            (Some(planar), Some(crs), _) if pairs.is_empty() || !crs.is_lon_lat() => planar,
            (_, _, [(_, pair)]) => pair.clone(),
            (None, _, []) => return None,
            (Some(planar), _, []) => {
                explain(format!(
                    "{:?} and {:?} make a geometry once --src-crs names their CRS",
                    planar[0], planar[1]
                ));
                return None;
            }
            (_, _, several) => {
                let flags: Vec<_> =
                    several.iter().map(|(_, pair)| format!("--xy {}", pair.join(","))).collect();
                explain(format!(
                    "several pairs of columns could be the geometry, so none is; give {}",
                    flags.join(" or ")
                ));
                return None;
            }
        };
        let is_in_degrees = self.read.src_crs.as_ref().is_none_or(Crs::is_lon_lat);
        let is_number = |name: &String| {
            let is_typed =
                self.schema.field_with_name(name).is_ok_and(|field| field.data_type().is_numeric());
            // In metres, 155.123 may as well be in thousands.
            let is_clear = |value: &str| {
                is_in_degrees
                    || value.rsplit_once('.').is_none_or(|(whole, rest)| whole.len() > 3 || rest.len() != 3)
            };
            is_typed || self.is_mostly(name, |value| value.parse::<f64>().is_ok() && is_clear(value))
        };
        if !xy.iter().all(is_number) {
            explain(format!(
                "{:?} and {:?} make no geometry, since they are not numbers, or need --decimal-comma or --decimal-point",
                xy[0], xy[1]
            ));
            return None;
        }
        Some(self.noted(Detected { xy, wkt: None, crs: None, name: self.name(None) }))
    }

    fn noted(&self, detected: Detected) -> Detected {
        let columns: Vec<_> =
            detected.xy.iter().chain(&detected.wkt).map(|name| format!("{name:?}")).collect();
        let crs = self.read.src_crs.clone().or(detected.crs.clone()).unwrap_or_else(Crs::wgs84);
        let message = format!(
            "the geometry is made from {}, with the CRS {crs}; --no-geometry turns that off",
            columns.join(" and ")
        );
        self.progress.note("geometry", message);
        detected
    }
}
