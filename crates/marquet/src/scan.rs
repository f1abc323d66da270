//! A job that is planned once and read any number of times.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use marquet_dataset::derived_keys;
use marquet_flow::{Context, Error, Note, Result, catch_panic};
use marquet_geo::{Bbox, Crs};
use marquet_json::{Form, json_spelling};
use marquet_table::json::Records;
use marquet_table::{geometry_columns, primary_geometry};
use serde::Serialize;

use crate::job::Planned;
use crate::split::Cutting;
use crate::target::Target;
use crate::{Explanation, Format, Job, Options, Reader, Split};

/// A checked and planned job. Its readers share the footers, and each has a memory budget of its own.
pub struct Scan {
    job: Job,
    planned: Arc<Planned>,
}

/// A geometry column of a result.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct GeometryColumn {
    /// Its name.
    pub column: String,
    /// Whether spatial options apply to it.
    pub primary: bool,
    /// `EPSG:4326` for lon/lat on WGS 84, and otherwise PROJJSON. `None` if it is unknown.
    pub crs: Option<String>,
    /// The column that holds its boxes.
    pub covering: Option<String>,
}

impl Job {
    /// Checks the inputs and the options. No data is fetched.
    pub fn scan(self) -> Result<Scan> {
        Ok(Scan { planned: catch_panic(|| self.open(None, false))?.into(), job: self })
    }

    /// The result as STAC items in lon/lat. Each text holds some of them, one a line.
    pub fn stac_items(mut self) -> Result<impl Iterator<Item = Result<String>> + Send + use<>> {
        self.options.write.to = Some(Format::Stac);
        let planned = catch_panic(|| self.open(Some(&Target::new("-", &self.options.write)?), false))?;
        let schema = &planned.query.schema;
        let spell = json_spelling(schema, Form::Lines(Records::Items), derived_keys(schema))?;
        let mut reader = Reader::new(planned.into(), self);
        Ok(std::iter::from_fn(move || reader.pull().transpose().map(|morsel| spell(&morsel?, false))))
    }
}

impl Scan {
    /// A reader from the first row.
    pub fn read(&self) -> Result<Reader> {
        let mut job = self.job.with(self.job.options.clone());
        job.context = Context::new(&job.options.limits())?;
        Ok(Reader::new(self.planned.clone(), job))
    }

    /// The schema of the result.
    pub fn schema(&self) -> SchemaRef {
        self.planned.query.schema.clone()
    }

    /// The geometry columns of the result.
    pub fn geometries(&self) -> Result<Vec<GeometryColumn>> {
        let text = |crs: &Crs| match crs {
            _ if crs.is_wgs84() => Some("EPSG:4326".into()),
            Crs::Projjson(definition) => Some(definition.to_string()),
            _ => None,
        };
        let columns =
            geometry_columns(&self.schema())?.into_iter().map(|(column, geometry)| GeometryColumn {
                column,
                primary: geometry.details.primary,
                crs: text(&geometry.crs),
                covering: geometry.details.covering,
            });
        Ok(columns.collect())
    }

    /// The extent of the input's primary geometry in its own CRS, if the footers give it.
    pub fn extent(&self) -> Option<Bbox> {
        let inputs = &self.planned.inputs;
        let (name, _) = primary_geometry(&inputs.schema).ok()??;
        inputs.extent(&name)
    }

    /// How many rows the inputs have, if the footers say.
    pub fn rows(&self) -> Option<u64> {
        self.planned.inputs.rows()
    }

    /// The parts of the scan that hold selected rows, in input order, for other processes to read.
    pub fn splits(&self) -> Result<Vec<Split>> {
        let Options { select, gates, read, .. } = &self.job.options;
        if select.sort.is_some()
            || select.limit.is_some()
            || gates.min_rows.is_some()
            || read.rejects.is_some()
        {
            return Err(Error::usage(
                "a scan with --sort, --limit, --min-rows or --rejects cannot be read in parts",
            ));
        }
        catch_panic(|| Split::all(&self.job, &self.planned, Cutting::ForFrames))
    }

    /// What a reader would fetch.
    pub fn explain(&self) -> Explanation {
        self.job.explained(&self.planned, Vec::new())
    }

    /// What was assumed or noticed, in planning and by the readers so far.
    pub fn notes(&self) -> Vec<Note> {
        self.job.context.progress.notes()
    }
}
