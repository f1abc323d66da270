//! Chooses the coordinate operation, with proj-core's copy of the EPSG registry.

use proj_core::{
    AreaOfInterest, AxisOrder, Bounds, Coord, CoordinateOperationMetadata, CrsDef, SelectionOptions,
    Transform,
};

use super::DatumShift;
use crate::{Bbox, Crs};

/// The horizontal part, always as x, y.
fn definition(crs: &Crs) -> Result<CrsDef, String> {
    let id = if crs.is_wgs84() { Some("EPSG:4326".into()) } else { crs.id() };
    let registered = id.and_then(|id| proj_wkt::parse_crs(&id).ok());
    let written = || {
        proj_wkt::parse_crs(&crs.projjson().unwrap_or_default().to_string())
            .map_err(|error| format!("{crs} is not supported ({error})"))
    };
    let horizontal = registered
        .map_or_else(written, Ok)?
        .horizontal_crs()
        .filter(|horizontal| !horizontal.is_geocentric());
    Ok(horizontal
        .ok_or_else(|| format!("{crs} has no horizontal coordinates"))?
        .with_axis_order(AxisOrder::EastNorth))
}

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
    // The best operation for all the data, or else for its middle, or else any that the registry has.
    let whole = place.map(|place| {
        AreaOfInterest::geographic_bounds(Bounds::new(place.xmin, place.ymin, place.xmax, place.ymax))
    });
    let middle = place.map(|place| {
        AreaOfInterest::geographic_point(Coord::new(
            place.xmin.midpoint(place.xmax),
            place.ymin.midpoint(place.ymax),
        ))
    });
    let areas = [whole, middle]
        .into_iter()
        .flatten()
        .map(|area| SelectionOptions::new().with_area_of_interest(area))
        .chain([SelectionOptions::new()]);
    let usable: Vec<_> = areas
        .flat_map(|options| [options.clone(), options.with_wgs84_pivot()])
        .filter_map(|options| build(options).ok())
        .filter(|there| !there.selected_operation().approximate || source.epsg() == 0 || target.epsg() == 0)
        .collect();
    let covers = |there: &&Transform| exceeded_area(there.selected_operation(), place).is_none();
    let Some(there) = usable.iter().find(covers).or(usable.first()) else {
        let cause = build(SelectionOptions::new())
            .err()
            .map_or("only a rough guess is known".into(), |error| error.to_string());
        return Err(format!("no operation leads from {from} to {to} ({cause})"));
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

fn exceeded_area(operation: &CoordinateOperationMetadata, place: Option<Bbox>) -> Option<String> {
    let (area, place) = (operation.area_of_use.as_ref()?, place?);
    let pieces = Bbox::new(area.west, area.south, area.east, area.north).lon_lat_pieces();
    (!pieces.iter().any(|piece| piece.contains(&place))).then(|| area.name.clone())
}
