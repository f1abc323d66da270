//! Chooses the coordinate operation, with proj-core's copy of the EPSG registry.

use proj_core::{
    AreaOfInterest, AreaOfUse, Bounds, CoordinateOperationMetadata, CrsDef, SelectionOptions, Transform,
};

use super::DatumShift;
use super::definition::definition;
use crate::{Bbox, Crs};

pub fn has_choice(from: &Crs, to: &Crs) -> bool {
    let (Ok(from), Ok(to)) = (definition(from), definition(to)) else { return false };
    let candidates = proj_core::operation_candidates_between_with_selection_options(
        &from,
        &to,
        &SelectionOptions::new().with_wgs84_pivot(),
    );
    !from.datum().same_datum(to.datum()) && candidates.is_ok_and(|candidates| candidates.len() > 1)
}

pub fn choose(
    from: &Crs,
    to: &Crs,
    extent: Option<Bbox>,
) -> Result<([Transform; 2], Option<DatumShift>), String> {
    let (source, target) = (definition(from)?, definition(to)?);
    let build = |options| Transform::from_crs_defs_with_selection_options(&source, &target, options);
    let place = extent.filter(Bbox::is_finite).and_then(|extent| in_degrees(&source, &extent));
    let area = place.map(|place| {
        AreaOfInterest::geographic_bounds(Bounds::new(place.xmin, place.ymin, place.xmax, place.ymax))
    });
    let options = area.into_iter().fold(SelectionOptions::new(), SelectionOptions::with_area_of_interest);
    // Both directions are ranked as one, so that a trip there and back ends where it began.
    let mut ends = [&source, &target];
    ends.sort_by_key(|end| end.base_geographic_crs_epsg().map(|base| (base == 4326, base)));
    let direct = proj_core::operation_candidates_between_with_selection_options(ends[0], ends[1], &options)
        .unwrap_or_default();
    // Withdrawn operations hold the mistakes for which they were withdrawn, and proj-core would rank them among the rest.
    // Its one grid is Canada's, whose bounds take in places for which it has no values.
    let usable: Vec<_> = direct
        .iter()
        .map(|operation| operation.id.into_iter().fold(options.clone(), SelectionOptions::with_operation))
        .chain([options.clone().with_wgs84_pivot()])
        .filter_map(|options| build(options).ok())
        .filter(|there| !there.selected_operation().deprecated && !there.selected_operation().uses_grids)
        .filter(|there| !there.selected_operation().approximate || source.epsg() == 0 || target.epsg() == 0)
        .collect();
    // The most accurate one that covers the data, or else the one that covers most of it or lies nearest.
    let covers = |there: &&Transform| exceeded_area(there.selected_operation(), place).is_none();
    let fit = |there: &Transform| place.map_or(0.0, |place| overlap(there.selected_operation(), &place));
    let Some(there) = usable.iter().find(covers).or(usable.iter().min_by(|a, b| fit(b).total_cmp(&fit(a))))
    else {
        return Err(format!("no datum shift is known from {from} to {to} that needs no grid and no epoch"));
    };
    let operation = there.selected_operation();
    let shift = (!source.datum().same_datum(target.datum())).then(|| DatumShift {
        name: operation.id.map_or(operation.name.clone(), |id| format!("{} (EPSG:{})", operation.name, id.0)),
        accuracy_metres: operation.accuracy.map(|accuracy| accuracy.meters),
        exceeded_area: exceeded_area(operation, place),
    });
    Ok(([there.clone(), there.inverse().map_err(|error| error.to_string())?], shift))
}

/// The extent on the source's own datum, which is near enough to compare with areas of use.
fn in_degrees(source: &CrsDef, extent: &Bbox) -> Option<Bbox> {
    let mut place = Bbox::EMPTY;
    if source.is_geographic() {
        place = if extent.xmin > 180.0 { extent.shifted(-360.0) } else { extent.unwrapped() };
    } else {
        let base = CrsDef::Geographic(proj_core::GeographicCrsDef::new(0, source.datum().clone(), ""));
        let inverse = Transform::from_crs_defs(source, &base).ok()?;
        let points = extent.side_middles().into_iter().filter_map(|[x, y]| inverse.convert((x, y)).ok());
        points.for_each(|(x, y)| place.add(&Bbox::of_point([x, y])));
    }
    place.is_finite().then(|| {
        Bbox::new(place.xmin.max(-180.0), place.ymin.max(-90.0), place.xmax.min(180.0), place.ymax.min(90.0))
    })
}

fn pieces(area: &AreaOfUse) -> Vec<Bbox> {
    Bbox::new(area.west, area.south, area.east, area.north).lon_lat_pieces()
}

fn exceeded_area(operation: &CoordinateOperationMetadata, place: Option<Bbox>) -> Option<String> {
    let (area, place) = (operation.area_of_use.as_ref()?, place?);
    (!pieces(area).iter().any(|piece| piece.contains(&place))).then(|| area.name.clone())
}

/// The square degrees of `place` inside the operation's area, or minus the degrees between the two.
fn overlap(operation: &CoordinateOperationMetadata, place: &Bbox) -> f64 {
    let shared = |area: Bbox| {
        let width = area.xmax.min(place.xmax) - area.xmin.max(place.xmin);
        let height = area.ymax.min(place.ymax) - area.ymin.max(place.ymin);
        if width >= 0.0 && height >= 0.0 { width * height } else { width.min(0.0) + height.min(0.0) }
    };
    operation.area_of_use.iter().flat_map(pieces).map(shared).fold(f64::NEG_INFINITY, f64::max)
}
