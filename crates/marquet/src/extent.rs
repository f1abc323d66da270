//! Watches where the data lies, to catch a wrong CRS and a box that misses everything.

use std::sync::Arc;

use marquet_flow::{Context, Error, ErrorKind, Result};
use marquet_geo::{Bbox, Crs};
use marquet_table::{Morsel, Region, Stage};
use parking_lot::Mutex;

pub struct Extent {
    column: String,
    crs: Crs,
    is_lon_lat: bool,
    region: Option<Arc<Region>>,
    is_reprojected: bool,
    /// From metadata, before any row is read.
    declared: Option<Bbox>,
    seen: Mutex<Bbox>,
    context: Context,
}

impl Extent {
    pub fn new(
        column: &str,
        crs: Crs,
        declared: Option<Bbox>,
        region: Option<Arc<Region>>,
        is_reprojected: bool,
        context: &Context,
    ) -> Result<Self> {
        let (is_lon_lat, seen) = (crs.is_lon_lat(), Mutex::new(Bbox::EMPTY));
        let extent = Self {
            column: column.into(),
            crs,
            is_lon_lat,
            region,
            is_reprojected,
            declared,
            seen,
            context: context.clone(),
        };
        declared.map_or(Ok(()), |declared| extent.check_range(&declared))?;
        Ok(extent)
    }

    fn check_range(&self, bbox: &Bbox) -> Result<()> {
        if !self.is_lon_lat || bbox.is_plausible_lon_lat() {
            return Ok(());
        }
        let cause = format!("the CRS is {}, but some coordinates cannot be longitude and latitude", self.crs);
        let hint = if bbox.with_axes_swapped().is_plausible_lon_lat() {
            "Are x and y swapped? Longitude comes first, also in --xy. If not, name"
        } else {
            "Name"
        };
        let error = Error::crs(cause)
            .in_column(&self.column)
            .with_hint(format!("{hint} the true CRS with --src-crs"));
        if self.region.is_some() || self.is_reprojected {
            return Err(error);
        }
        self.context.progress.warn("not_lon_lat", error.to_string());
        Ok(())
    }

    /// Fails if metadata alone shows that the region misses all the data.
    pub fn check_declared(&self) -> Result<()> {
        self.declared.map_or(Ok(()), |declared| self.check_overlap(declared))
    }

    /// The same from the rows themselves, if every one of them was looked at.
    pub fn check_seen(&self) -> Result<()> {
        self.check_overlap(self.seen())
    }

    pub fn seen(&self) -> Bbox {
        *self.seen.lock()
    }

    pub fn add_seen(&self, bbox: &Bbox) {
        self.seen.lock().add(bbox);
    }

    fn check_overlap(&self, extent: Bbox) -> Result<()> {
        let Some(region) =
            self.region.as_ref().filter(|region| !extent.is_empty() && !region.may_meet(&extent))
        else {
            return Ok(());
        };
        let asked = region.bbox();
        let likely = match (self.is_lon_lat, asked.is_plausible_lon_lat()) {
            _ if region.is_foreign() => "Check its place, its axis order and --bbox-crs",
            _ if region.may_meet(&extent.with_axes_swapped()) => {
                "Its axes look swapped: the order is west,south,east,north"
            }
            (false, true) => {
                "It looks like degrees, but the data is not in degrees: give --bbox-crs EPSG:4326"
            }
            (true, false) => {
                "It does not look like degrees, but the data is in degrees: name its CRS with --bbox-crs"
            }
            _ => "Check its place and its CRS",
        };
        let cause = format!(
            "the selected area {asked} misses all the data, whose extent is {extent} in {}",
            self.crs
        );
        Err(Error::new(ErrorKind::Empty, cause)
            .with_hint(format!("{likely}; --allow-empty accepts an empty result")))
    }
}

impl Stage for Extent {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        let boxes = morsel.boxes_of(&self.column)?;
        let bbox = boxes.extent();
        if self.is_lon_lat && !bbox.is_plausible_lon_lat() {
            let row =
                boxes.iter().position(|own| !own.is_empty() && !own.is_plausible_lon_lat()).unwrap_or(0);
            self.check_range(&boxes.get(row)).map_err(|error| morsel.origin.locate(error, row))?;
        }
        self.add_seen(&bbox);
        Ok(morsel)
    }
}
