//! WKT 1 without codes, as in a Shapefile's `.prj`. It is matched to the registry by its datum and its numbers; its
//! name only chooses among equals.

mod projection;
mod tree;

use std::ops::RangeInclusive;

use serde_json::{Value, json};

use self::projection::{Projection, factor_of};
use self::tree::Node;
use crate::Crs;

const CH1903: u32 = 6149;
const CH1903_PLUS: u32 = 6150;
const ETRS89: u32 = 6258;
const CODES: RangeInclusive<u32> = 2000..=32_767;

/// The commonest `.prj` of all needs no search, and so no loading of the registry.
pub fn plain_wgs84(text: &str) -> Option<Crs> {
    let base = Node::parse(text).filter(|crs| crs.keyword == "GEOGCS" && crs.children.len() == 3)?;
    let datum =
        base.child("DATUM").filter(|datum| datum.name() == "D_WGS_1984" && datum.children.len() == 1)?;
    let is_plain = datum.child("SPHEROID")?.numbers == [6_378_137.0, 298.257_223_563]
        && base.number_of("PRIMEM")? == 0.0
        && is_close(base.number_of("UNIT")?.to_degrees(), 1.0);
    is_plain.then(Crs::wgs84)
}

/// `None` if it is not such a definition, or cannot be put in EPSG's terms.
pub fn from_wkt1(text: &str) -> Option<Crs> {
    let crs = Node::parse(text)?;
    let base = if crs.keyword == "GEOGCS" {
        &crs
    } else {
        crs.child("GEOGCS").filter(|_| crs.keyword == "PROJCS")?
    };
    let datum = base.child("DATUM")?;
    let code = [datum.name(), datum.name().trim_start_matches("D_")]
        .into_iter()
        .find_map(proj_core::lookup_datum_code_for_name);
    // The lookup ignores punctuation, which is all that tells these two apart.
    let code =
        code.map(|code| if code == CH1903_PLUS && !datum.name().contains('+') { CH1903 } else { code });
    let on_datum: Vec<_> =
        CODES.filter(|crs| code.is_some() && proj_core::lookup_datum_code_for_crs(*crs) == code).collect();
    let degrees_per_unit = (base.number_of("UNIT")?.to_degrees() * 1e9).round() / 1e9;
    let is_geographic = |code: &u32| proj_core::lookup_epsg(*code).is_some_and(|crs| crs.is_geographic());
    let known_base = best(on_datum.iter().copied().filter(is_geographic), base.name(), |known| {
        is_base(known, base, degrees_per_unit)
    });
    // A shift that is declared for a datum that we do not know would be lost here.
    let base_json = known_base
        .or_else(|| datum.child("TOWGS84").is_none().then(|| geographic(base, degrees_per_unit))?)?;
    if crs.keyword == "GEOGCS" {
        return Some(Crs::Projjson(base_json.into()));
    }
    let metres_per_unit = crs.number_of("UNIT")?;
    let projection = Projection::of(&crs, degrees_per_unit, metres_per_unit)?;
    let is_same = |known: &Value| {
        let is_forward = |axis: &Value| {
            !matches!(axis["direction"].as_str(), Some("west" | "south")) || axis.get("meridian").is_some()
        };
        let axes = known["coordinate_system"]["axis"].as_array().filter(|axes| axes.len() == 2);
        projection.is(&known["conversion"])
            && axes.is_some_and(|axes| {
                axes.iter().all(is_forward) && is_close(factor_of(&axes[0]["unit"]), metres_per_unit)
            })
    };
    // proj-core lists only the methods that it can compute, and the rest take longer to search.
    let unlisted = CODES.filter(|crs| code.is_some() && proj_core::lookup_datum_code_for_crs(*crs).is_none());
    // EPSG has moved national grids from ETRS89 to datums of their own, which older files cannot name.
    let is_national =
        |known: &Value| known["base_crs"]["name"].as_str().is_some_and(|name| name.starts_with("ETRS89-"));
    let known = best(on_datum.into_iter(), crs.name(), is_same)
        .or_else(|| {
            best(unlisted, crs.name(), |known| known["base_crs"]["id"] == base_json["id"] && is_same(known))
        })
        .or_else(|| {
            best(CODES.filter(|_| code == Some(ETRS89)), crs.name(), |known| {
                is_national(known) && is_same(known)
            })
        });
    let unit = unit("LinearUnit", crs.child("UNIT")?.name(), metres_per_unit);
    let own = json!({
        "type": "ProjectedCRS",
        "name": crs.name(),
        "base_crs": base_json,
        "conversion": projection.to_json(),
        "coordinate_system": axes("Cartesian", [("Easting", "E"), ("Northing", "N")], &unit),
    });
    Some(Crs::Projjson(known.unwrap_or(own).into()))
}

fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-9 * b.abs()
}

/// Of the definitions that fit, the one whose name shares most with `name`, or else has the least code.
fn best(codes: impl Iterator<Item = u32>, name: &str, fits: impl Fn(&Value) -> bool) -> Option<Value> {
    let words = |name: &str| -> Vec<String> {
        name.to_lowercase()
            .split(|letter: char| !letter.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .map(String::from)
            .collect()
    };
    let (ours, parsed) = (words(name), |code: u32| {
        serde_json::from_str::<Value>(epsg_utils::epsg_to_projjson(code as i32).ok()?).ok()
    });
    let strangers = |known: &Value| {
        let theirs = words(known["name"].as_str().unwrap_or_default());
        theirs.iter().filter(|word| !ours.contains(word)).count()
            + ours.iter().filter(|word| !theirs.contains(word)).count()
    };
    let (_, code) = codes.filter_map(|code| Some((strangers(&parsed(code).filter(&fits)?), code))).min()?;
    Crs::epsg(code as i32).ok()?.projjson()
}

fn is_base(known: &Value, base: &Node, degrees_per_unit: f64) -> bool {
    let datum = known.get("datum").unwrap_or(&known["datum_ensemble"]);
    let axis = datum["ellipsoid"].get("semi_major_axis").unwrap_or(&datum["ellipsoid"]["radius"]);
    let metres = axis.as_f64().or_else(|| Some(axis["value"].as_f64()? * factor_of(&axis["unit"])));
    let ours = base.child("DATUM").and_then(|datum| datum.number_of("SPHEROID"));
    let is_greenwich =
        datum["prime_meridian"].get("longitude").is_none_or(|longitude| longitude.as_f64() == Some(0.0));
    known["type"] == "GeographicCRS"
        && metres.zip(ours).is_some_and(|(theirs, ours)| (theirs - ours).abs() < 0.01)
        && is_greenwich == (base.number_of("PRIMEM").unwrap_or(0.0) == 0.0)
        && known["coordinate_system"]["axis"]
            .as_array()
            .is_some_and(|axes| axes.len() == 2 && is_close(factor_of(&axes[0]["unit"]), degrees_per_unit))
}

fn unit(kind: &str, name: &str, factor: f64) -> Value {
    if factor == 1.0 {
        json!("metre")
    } else {
        json!({"type": kind, "name": name, "conversion_factor": factor})
    }
}

fn axes(subtype: &str, [east, north]: [(&str, &str); 2], unit: &Value) -> Value {
    let axis = |(name, short), direction| json!({"name": name, "abbreviation": short, "direction": direction, "unit": unit});
    json!({"subtype": subtype, "axis": [axis(east, "east"), axis(north, "north")]})
}

fn geographic(base: &Node, degrees_per_unit: f64) -> Option<Value> {
    let (datum, meridian) = (base.child("DATUM")?, base.child("PRIMEM")?);
    let (spheroid, name) = (datum.child("SPHEROID")?, base.child("UNIT")?.name());
    let ellipsoid = match spheroid.numbers[..] {
        [radius, 0.0] => json!({"name": spheroid.name(), "radius": radius}),
        [axis, inverse] => {
            json!({"name": spheroid.name(), "semi_major_axis": axis, "inverse_flattening": inverse})
        }
        _ => return None,
    };
    let unit = if degrees_per_unit == 1.0 {
        json!("degree")
    } else {
        unit("AngularUnit", name, degrees_per_unit.to_radians())
    };
    Some(json!({
        "type": "GeographicCRS",
        "name": base.name(),
        "datum": {
            "type": "GeodeticReferenceFrame",
            "name": datum.name(),
            "ellipsoid": ellipsoid,
            "prime_meridian": {"name": meridian.name(), "longitude": meridian.numbers.first()?},
        },
        "coordinate_system": axes("ellipsoidal", [("Longitude", "lon"), ("Latitude", "lat")], &unit),
    }))
}
