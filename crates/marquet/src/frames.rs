//! The spatial stages. Files that share a CRS form a *frame*, and each frame has its own selection and reprojection.

use std::sync::Arc;

use marquet_flow::{Context, Error, Result};
use marquet_geo::{Bbox, Crs, DatumShift, Reprojection, Shape};
use marquet_table::{Geometry, Morsel, Region, Reproject, SelectRegion, Stage};

use crate::SelectOptions;
use crate::extent::Extent;

/// Gives the shape of `--intersects` in a CRS.
pub type ShapeIn<'a> = &'a dyn Fn(&Crs) -> Result<Option<Arc<Shape>>>;

/// The distinct CRSs of the primary geometry.
#[derive(Debug, Clone)]
pub struct Frames {
    pub column: String,
    /// Each with its extent, if that is known.
    pub all: Vec<(Geometry, Option<Bbox>)>,
    /// For each file.
    pub frame_of: Vec<usize>,
}

/// What the frames make of the options.
pub struct Spatial {
    /// For each file.
    pub regions: Vec<Option<Arc<Region>>>,
    /// Set if there is one frame, so that one extent can explain an empty result.
    pub extent: Option<Arc<Extent>>,
    pub selection: Arc<dyn Stage>,
    pub reprojection: Arc<dyn Stage>,
    /// Where the geometries will lie, if that is known.
    pub moved_extent: Option<Bbox>,
}

/// Runs the stages of a morsel's frame.
struct PerFrame(Vec<Vec<Arc<dyn Stage>>>, Vec<usize>);

impl Stage for PerFrame {
    fn apply(&self, morsel: Morsel) -> Result<Morsel> {
        self.0[self.1[morsel.origin.file]].iter().try_fold(morsel, |morsel, stage| stage.apply(morsel))
    }
}

impl Frames {
    /// From each file's geometry and extent.
    pub fn new(column: &str, files: impl Iterator<Item = (Arc<Geometry>, Option<Bbox>)>) -> Self {
        let mut frames = Self { column: column.into(), all: Vec::new(), frame_of: Vec::new() };
        for (geometry, extent) in files {
            let is_same = |(known, _): &(Geometry, _)| {
                known.crs.same_as(&geometry.crs) && known.details.epoch == geometry.details.epoch
            };
            let frame = frames.all.iter().position(is_same).unwrap_or(frames.all.len());
            if frame == frames.all.len() {
                frames.all.push((Geometry::clone(&geometry), Some(Bbox::EMPTY)));
            }
            frames.all[frame].1 =
                frames.all[frame].1.zip(extent).map(|(known, more)| known.union(&more.unwrapped()));
            frames.frame_of.push(frame);
        }
        frames
    }

    /// Whether a datum operation is to be chosen by an extent that no metadata gives.
    pub fn lack_needed_extent(&self, target: &Crs) -> bool {
        self.all.iter().any(|(geometry, extent)| {
            extent.is_none() && Reprojection::depends_on_extent(&geometry.crs, target)
        })
    }

    /// The column after `--dst-crs`. An epoch belongs to its datum, so it stays only if that does.
    pub fn moved(&self, united: &Geometry, target: &Crs, context: &Context) -> Result<Geometry> {
        let mut moved = Geometry {
            crs: target.clone(),
            edges: united.edges.clone().filter(|_| target.is_lon_lat()),
            ..united.clone()
        };
        moved.details.has_own_covering &= target.is_wgs84();
        for (geometry, extent) in &self.all {
            let shift = reprojection(&geometry.crs, target, *extent)?.1;
            if geometry.details.epoch != moved.details.epoch
                || shift.is_some() && moved.details.epoch.is_some()
            {
                context.progress.warn(
                    "epoch_dropped",
                    "the coordinates' epoch is dropped, and their drift over time is not corrected",
                );
                moved.details.epoch = None;
            }
            if geometry.crs.is_compound() && !geometry.crs.same_as(target) {
                context.progress.note(
                    "heights_kept",
                    format!("heights are not changed, and are still those of {}", geometry.crs),
                );
            }
            shift.into_iter().for_each(|shift| report(&shift, &geometry.crs, target, context));
        }
        Ok(moved)
    }

    pub fn spatial(
        &self,
        select: &SelectOptions,
        moved: Option<&Geometry>,
        shape_in: ShapeIn,
        context: &Context,
    ) -> Result<Spatial> {
        if self.all.len() > 1 && select.bbox.is_some() && select.bbox_crs.is_none() {
            return Err(Error::usage("the inputs are in several CRSs, so that of --bbox is not clear")
                .with_hint("Name it with --bbox-crs"));
        }
        if let Some(bbox) = select.bbox.filter(|bbox| bbox.xmin > bbox.xmax && bbox.xmin - bbox.xmax < 180.0)
        {
            let width = 360.0 - (bbox.xmin - bbox.xmax);
            let message = format!("--bbox has west above east, so it crosses 180° and is {width:.1}° wide");
            context.progress.warn("wide_box", message);
        }
        let (mut regions, mut extents, mut selections, mut moves) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut moved_extent = Some(Bbox::EMPTY);
        for (geometry, extent) in &self.all {
            let region = select
                .needs_geometry()
                .then(|| self.region(geometry, *extent, select, shape_in).map(Arc::new))
                .transpose()?;
            let watcher = Arc::new(Extent::new(
                &self.column,
                geometry.crs.clone(),
                *extent,
                region.clone(),
                moved.is_some(),
                context,
            )?);
            let selection = region.clone().map(|region| Arc::new(SelectRegion(region)) as Arc<dyn Stage>);
            selections.push([watcher.clone() as _].into_iter().chain(selection).collect());
            let (mut stages, mut bounds) = (Vec::<Arc<dyn Stage>>::new(), *extent);
            if let Some(to) = moved {
                let (reprojection, _) = reprojection(&geometry.crs, &to.crs, *extent)?;
                bounds = bounds.and_then(|extent| {
                    if extent.is_empty() { Some(extent) } else { reprojection.bounds(&extent) }
                });
                bounds =
                    bounds.map(|bounds| if to.crs.is_lon_lat() { bounds.wrapped_outward() } else { bounds });
                let column = self.column.as_str().into();
                stages.push(Arc::new(Reproject {
                    column,
                    reprojection,
                    from: geometry.clone(),
                    to: to.clone(),
                    context: context.clone(),
                }));
            }
            moved_extent = moved_extent.zip(bounds).map(|(known, more)| known.union(&more));
            regions.push(region);
            extents.push(watcher);
            moves.push(stages);
        }
        Ok(Spatial {
            regions: self.frame_of.iter().map(|frame| regions[*frame].clone()).collect(),
            extent: extents.pop().filter(|_| self.all.len() == 1),
            selection: Arc::new(PerFrame(selections, self.frame_of.clone())),
            reprojection: Arc::new(PerFrame(moves, self.frame_of.clone())),
            moved_extent,
        })
    }

    fn region(
        &self,
        geometry: &Geometry,
        extent: Option<Bbox>,
        select: &SelectOptions,
        shape_in: ShapeIn,
    ) -> Result<Region> {
        let region = Region::everywhere(&self.column, geometry)?.within_shape(shape_in(&geometry.crs)?);
        match (select.bbox, select.bbox_crs.as_ref().filter(|crs| !crs.same_as(&geometry.crs))) {
            (None, _) => Ok(region),
            (Some(bbox), None) => region.within_box(bbox),
            (Some(bbox), Some(crs)) => {
                region.within_foreign_box(bbox, crs, reprojection(&geometry.crs, crs, extent)?.0)
            }
        }
    }
}

pub fn reprojection(
    from: &Crs,
    to: &Crs,
    extent: Option<Bbox>,
) -> Result<(Reprojection, Option<DatumShift>)> {
    if matches!(from, Crs::Unknown | Crs::Unreadable(_)) {
        return Err(Error::crs("the CRS is unknown, so the geometry cannot be reprojected")
            .with_hint("Name it with --src-crs"));
    }
    if to.is_compound() && !from.same_as(to) {
        return Err(Error::crs(format!("{to} has its own heights, and heights cannot be converted"))
            .with_hint("Give its horizontal CRS"));
    }
    Reprojection::new(from, to, extent).map_err(Error::crs)
}

fn report(shift: &DatumShift, from: &Crs, to: &Crs, context: &Context) {
    let accuracy = shift
        .accuracy_metres
        .map_or("of unknown accuracy".into(), |metres| format!("accurate to {metres} m"));
    context.progress.note("datum_shift", format!("{from} to {to} by {}, {accuracy}", shift.name));
    if let Some(area) = &shift.exceeded_area {
        context.progress.warn(
            "outside_operation_area",
            format!(
                "{} is meant for {area}; the data runs beyond that, where it is less accurate",
                shift.name
            ),
        );
    }
}
