//! Judges open inputs by the gates, and plans what to read of them.

use std::sync::Arc;

use marquet_flow::{Error, ErrorKind, Result};
use marquet_geo::Crs;
use marquet_json::Form;
use marquet_table::json::{Provenance, Records};
use marquet_table::primary_geometry;

use super::{Job, Planned};
use crate::extent::Extent;
use crate::inputs::Inputs;
use crate::query::Query;

const MOST_LISTED: usize = 10;

impl Job {
    pub(crate) fn plan(&self, inputs: Inputs) -> Result<Planned> {
        let planned = self.plan_as_given(inputs)?;
        let (schema, write) = (&planned.query.schema, &self.options.write);
        if let Some(paths) =
            Provenance::of(schema).map(|known| known.text_columns).filter(|paths| !paths.is_empty())
        {
            let paths: Vec<_> = paths.iter().map(|path| format!("{:?}", path.join("."))).collect();
            let (listed, more) = paths.split_at(paths.len().min(MOST_LISTED));
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            self.context.progress.note(
                "json_text",
                format!("no one type holds the values of {}{more}, so they are JSON text", listed.join(", ")),
            );
        }
        let form = planned
            .inputs
            .files
            .output
            .as_ref()
            .and_then(|target| target.format.json_form(&target.location, schema, write));
        match primary_geometry(schema)?.filter(|(_, geometry)| form.is_some() && !geometry.crs.is_wgs84()) {
            None => Ok(planned),
            Some((name, geometry)) if form == Some(Form::Lines(Records::Plain)) => {
                self.context.progress.note(
                    "crs_dropped",
                    format!("JSON cannot record that the CRS of {name:?} is {}", geometry.crs),
                );
                Ok(planned)
            }
            Some(_) if self.options.select.dst_crs.is_some() => {
                Err(Error::usage("GeoJSON and STAC are in lon/lat, so --dst-crs does not apply"))
            }
            Some((_, geometry)) => {
                self.context.progress.note(
                    "reprojected",
                    format!("the geometry was reprojected from {} to lon/lat", geometry.crs),
                );
                let mut options = self.options.clone();
                options.select.dst_crs = Some(Crs::wgs84());
                self.with(options).plan_as_given(planned.inputs)
            }
        }
    }

    fn plan_as_given(&self, mut inputs: Inputs) -> Result<Planned> {
        if let Some(split) = &self.scope.split {
            inputs.extents = split.parts.iter().map(|part| part.extent).collect();
        }
        if inputs.extents.is_none() && Query::needs_survey(&inputs, &self.options, &self.context) {
            inputs = self.survey(inputs)?;
        }
        let query = Query::new(&inputs, &self.options, &|crs| self.shape_in(crs), &self.context).map_err(
            |error| match error.hint() {
                Some(hint) if error.kind() == ErrorKind::Schema && !inputs.files.is_complete => {
                    error.clone().with_hint(format!(
                        "{hint} (files that --where rules out by their keys were not opened)"
                    ))
                }
                _ => error,
            },
        )?;
        if self.options.gates.expect_crs.is_some()
            && query.frames.as_ref().is_some_and(|frames| frames.all.len() > 1)
        {
            return Err(
                Error::crs("one CRS was expected, but the inputs are in several").in_file(inputs.name())
            );
        }
        if let Some((_, error)) = self.options.gates.failed_by(&query.located)?.into_iter().next() {
            return Err(error.in_file(inputs.name()));
        }
        if let Some(extent) = query.extent.as_ref().filter(|_| !self.may_miss(&inputs)) {
            extent.check_declared().map_err(|error| error.in_file(inputs.name()))?;
        }
        let mut plan = inputs.source.plan(&query.hints, &self.context)?;
        if let Some(split) = &self.scope.split {
            for planned in &mut plan.splits {
                let groups = planned.row_groups.as_mut().zip(split.parts[planned.file].row_groups.as_ref());
                groups
                    .into_iter()
                    .for_each(|(planned, own)| planned.retain(|group| own.binary_search(group).is_ok()));
            }
        }
        Ok(Planned { inputs, query, plan })
    }

    /// Where only a part of the data is seen, a box that misses it says nothing of the box.
    fn may_miss(&self, inputs: &Inputs) -> bool {
        let is_search = inputs.files.inputs.iter().any(|(_, input)| input.is_api());
        self.options.gates.allow_empty || !inputs.files.is_complete || is_search
    }

    /// Set if finding no rows should be explained by the extent of those that were read.
    pub(crate) fn extent_to_explain(&self, Planned { inputs, query, plan }: &Planned) -> Option<Arc<Extent>> {
        let is_pruned = plan.splits.len() < inputs.files.total
            || plan.row_groups() < plan.row_groups_total
            || plan.pages_skipped > 0;
        query.extent.clone().filter(|_| !self.may_miss(inputs) && !is_pruned)
    }
}
