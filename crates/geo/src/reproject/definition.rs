//! A CRS as proj-core needs it.

use proj_core::{AxisOrder, CrsDef, OperationMethod, ProjectedCrsDef, ProjectionMethod};
use serde_json::Value;

use crate::Crs;

/// The horizontal part, always as x, y, with longitudes from Greenwich.
pub fn definition(crs: &Crs) -> Result<CrsDef, String> {
    let (id, json) = (
        if crs.is_wgs84() { Some("EPSG:4326".into()) } else { crs.id() },
        crs.projjson().unwrap_or_default(),
    );
    let written = || {
        proj_wkt::parse_crs(&json.to_string()).map_err(|error| format!("{crs} is not supported ({error})"))
    };
    let horizontal = id
        .and_then(|id| proj_wkt::parse_crs(&id).ok())
        .map_or_else(written, Ok)?
        .horizontal_crs()
        .filter(|horizontal| !horizontal.is_geocentric())
        .ok_or_else(|| format!("{crs} has no horizontal coordinates"))?;
    let meridian = prime_meridian(&json);
    let from_greenwich = match horizontal.as_projected() {
        Some(projected) if meridian != 0.0 => on_greenwich_twin(projected, meridian),
        None if meridian != 0.0 || !crs.is_lon_lat() => None,
        _ => Some(horizontal),
    };
    let unsupported = || format!("{crs} is not supported (its longitudes are not degrees from Greenwich)");
    Ok(from_greenwich.ok_or_else(unsupported)?.with_axis_order(AxisOrder::EastNorth))
}

/// In degrees east of Greenwich.
fn prime_meridian(crs: &Value) -> f64 {
    if let Some(inner) = crs.get("base_crs").or(crs.get("source_crs")).or(crs["components"].get(0)) {
        return prime_meridian(inner);
    }
    let longitude = &crs["datum"]["prime_meridian"]["longitude"];
    let degrees_per_unit = longitude["unit"]["conversion_factor"].as_f64().map_or(1.0, f64::to_degrees);
    let degrees = longitude.as_f64().or(longitude["value"].as_f64()).unwrap_or(0.0) * degrees_per_unit;
    // Meridians are defined to a thousandth of a second, and the registry's radians are rounded.
    (degrees * 3.6e6).round() / 3.6e6
}

/// EPSG leads from such a datum to WGS 84 in two steps, of which the first only turns it to Greenwich.
/// proj-core lacks that step, so the turn goes into the projection.
fn on_greenwich_twin(crs: &ProjectedCrsDef, meridian: f64) -> Option<CrsDef> {
    use ProjectionMethod::*;
    let routes =
        proj_core::operations_between(&CrsDef::Projected(crs.clone()), &proj_core::lookup_epsg(4326)?);
    let twin = routes.iter().find_map(|route| match &route.method {
        OperationMethod::Concatenated { steps } => {
            proj_core::lookup_operation(steps.get(1)?.operation_id)?.source_crs_epsg
        }
        _ => None,
    })?;
    let datum = proj_core::lookup_epsg(twin)?.datum().clone();
    let mut method = crs.method();
    match &mut method {
        TransverseMercator { lon0, .. }
        | LambertConformalConic { lon0, .. }
        | Mercator { lon0, .. }
        | KrovakNorthOrientated { lon0, .. }
        | KrovakModifiedNorthOrientated { lon0, .. }
        | CassiniSoldner { lon0, .. }
        | LabordeObliqueMercator { lon0, .. }
        | HotineObliqueMercator { lonc: lon0, .. } => *lon0 += meridian,
        _ => return None,
    }
    (datum.ellipsoid().semi_major_axis() == crs.datum().ellipsoid().semi_major_axis()).then(|| {
        CrsDef::Projected(ProjectedCrsDef::new_with_base_geographic_crs(
            0,
            twin,
            datum,
            method,
            crs.linear_unit(),
            crs.name(),
        ))
    })
}
