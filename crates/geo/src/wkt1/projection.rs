//! ESRI's and GDAL's names for projections and their parameters, in EPSG's terms.

use serde_json::{Value, json};

use super::tree::Node;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Role {
    Latitude,
    Longitude,
    Scale,
    Easting,
    Northing,
    Parallel1,
    Parallel2,
    Azimuth,
    Skew,
}

use Role::*;

/// A parameter's EPSG code and name.
type Parameter = (Role, u32, &'static str);

const LATITUDE: Parameter = (Latitude, 8801, "Latitude of natural origin");
const LONGITUDE: Parameter = (Longitude, 8802, "Longitude of natural origin");
const SCALE: Parameter = (Scale, 8805, "Scale factor at natural origin");
const EASTING: Parameter = (Easting, 8806, "False easting");
const NORTHING: Parameter = (Northing, 8807, "False northing");
const PARALLEL_1: Parameter = (Parallel1, 8823, "Latitude of 1st standard parallel");
const PARALLEL_2: Parameter = (Parallel2, 8824, "Latitude of 2nd standard parallel");
const CENTRE: [Parameter; 5] = [
    (Latitude, 8811, "Latitude of projection centre"),
    (Longitude, 8812, "Longitude of projection centre"),
    (Azimuth, 8813, "Azimuth at projection centre"),
    (Skew, 8814, "Angle from Rectified to Skew Grid"),
    (Scale, 8815, "Scale factor at projection centre"),
];
const SCALED: &[Parameter] = &[LATITUDE, LONGITUDE, SCALE, EASTING, NORTHING];
const UNSCALED: &[Parameter] = &[LATITUDE, LONGITUDE, EASTING, NORTHING];
const CYLINDRICAL: &[Parameter] = &[PARALLEL_1, LONGITUDE, EASTING, NORTHING];
const CONIC: &[Parameter] = &[
    (Latitude, 8821, "Latitude of false origin"),
    (Longitude, 8822, "Longitude of false origin"),
    PARALLEL_1,
    PARALLEL_2,
    (Easting, 8826, "Easting at false origin"),
    (Northing, 8827, "Northing at false origin"),
];
const POLAR: &[Parameter] = &[
    (Parallel1, 8832, "Latitude of standard parallel"),
    (Longitude, 8833, "Longitude of origin"),
    EASTING,
    NORTHING,
];
const HOTINE_A: &[Parameter] = &[CENTRE[0], CENTRE[1], CENTRE[2], CENTRE[3], CENTRE[4], EASTING, NORTHING];
const HOTINE_B: &[Parameter] = &[
    CENTRE[0],
    CENTRE[1],
    CENTRE[2],
    CENTRE[3],
    CENTRE[4],
    (Easting, 8816, "Easting at projection centre"),
    (Northing, 8817, "Northing at projection centre"),
];
const KROVAK: &[Parameter] = &[
    CENTRE[0],
    (Longitude, 8833, "Longitude of origin"),
    (Azimuth, 1036, "Co-latitude of cone axis"),
    (Parallel1, 8818, "Latitude of pseudo standard parallel"),
    (Scale, 8819, "Scale factor on pseudo standard parallel"),
    EASTING,
    NORTHING,
];
/// World maps that have no EPSG method, and that PROJ knows by these names.
const WORLD_MAPS: [&str; 8] = [
    "Mollweide",
    "Robinson",
    "Sinusoidal",
    "Eckert IV",
    "Eckert VI",
    "Miller Cylindrical",
    "Natural Earth",
    "Van Der Grinten",
];

fn role_named(name: &str) -> Option<Role> {
    Some(match name {
        "latitude_of_origin" | "latitude_of_center" => Latitude,
        "central_meridian" | "longitude_of_center" | "longitude_of_origin" => Longitude,
        "scale_factor" => Scale,
        "false_easting" => Easting,
        "false_northing" => Northing,
        "standard_parallel_1" | "pseudo_standard_parallel_1" => Parallel1,
        "standard_parallel_2" => Parallel2,
        "azimuth" => Azimuth,
        "rectified_grid_angle" | "xy_plane_rotation" => Skew,
        _ => return None,
    })
}

pub struct Projection {
    /// Its EPSG code, or 0.
    method: u32,
    name: &'static str,
    /// In degrees and metres.
    values: Vec<(Parameter, f64)>,
}

impl Projection {
    /// `None` if the method is unknown, or has a parameter that EPSG's lacks.
    pub fn of(crs: &Node, degrees_per_unit: f64, metres_per_unit: f64) -> Option<Self> {
        let (mut given, mut others) = ([None; 9], Vec::new());
        for parameter in crs.children.iter().filter(|child| child.keyword == "PARAMETER") {
            let (name, value) = (parameter.name().to_lowercase(), *parameter.numbers.first()?);
            match role_named(&name) {
                Some(role @ (Easting | Northing)) => given[role as usize] = Some(value * metres_per_unit),
                Some(Scale) => given[Scale as usize] = Some(value),
                Some(role) => given[role as usize] = Some(value * degrees_per_unit),
                None => others.push((name, value)),
            }
        }
        let get = |role: Role| given[role as usize];
        let (is_polar, is_flipped) =
            (get(Latitude).is_some_and(|at| at.abs() == 90.0), others.contains(&("x_scale".into(), -1.0)));
        let name = crs.child("PROJECTION")?.name().to_lowercase();
        let is_behrmann = name == "behrmann";
        let (method, name, parameters) = match name.as_str() {
            "transverse_mercator" | "gauss_kruger" | "transverse_mercator_complex" => {
                (9807, "Transverse Mercator", SCALED)
            }
            _ if name.starts_with("lambert_conformal_conic") && get(Parallel2).is_none() => {
                (9801, "Lambert Conic Conformal (1SP)", SCALED)
            }
            "lambert_conformal_conic" | "lambert_conformal_conic_2sp" => {
                (9802, "Lambert Conic Conformal (2SP)", CONIC)
            }
            "albers" | "albers_conic_equal_area" => (9822, "Albers Equal Area", CONIC),
            "equidistant_conic" => (1119, "Equidistant Conic", CONIC),
            "lambert_azimuthal_equal_area" => (9820, "Lambert Azimuthal Equal Area", UNSCALED),
            "azimuthal_equidistant" => (1125, "Azimuthal Equidistant", UNSCALED),
            "cassini" | "cassini_soldner" => (9806, "Cassini-Soldner", UNSCALED),
            "polyconic" => (9818, "American Polyconic", UNSCALED),
            "new_zealand_map_grid" => (9811, "New Zealand Map Grid", UNSCALED),
            "mercator_auxiliary_sphere" => (1024, "Popular Visualisation Pseudo Mercator", UNSCALED),
            "mercator" | "mercator_2sp" if get(Parallel1).is_some_and(|at| at != 0.0) => {
                (9805, "Mercator (variant B)", CYLINDRICAL)
            }
            "mercator" | "mercator_1sp" | "mercator_2sp" if crs.child("EXTENSION").is_none() => {
                (9804, "Mercator (variant A)", SCALED)
            }
            "cylindrical_equal_area" | "behrmann" => (9835, "Lambert Cylindrical Equal Area", CYLINDRICAL),
            "equidistant_cylindrical" | "plate_carree" | "equirectangular" => {
                (1028, "Equidistant Cylindrical", CYLINDRICAL)
            }
            "equal_earth" => (1078, "Equal Earth", &UNSCALED[1..]),
            "double_stereographic" | "oblique_stereographic" => (9809, "Oblique Stereographic", SCALED),
            "stereographic" | "polar_stereographic" | "polar_stereographic_variant_a" if is_polar => {
                (9810, "Polar Stereographic (variant A)", SCALED)
            }
            "stereographic" => (0, "Stereographic", SCALED),
            "stereographic_north_pole" | "stereographic_south_pole" | "polar_stereographic" => {
                (9829, "Polar Stereographic (variant B)", POLAR)
            }
            "hotine_oblique_mercator"
            | "hotine_oblique_mercator_azimuth_natural_origin"
            | "rectified_skew_orthomorphic_natural_origin" => {
                (9812, "Hotine Oblique Mercator (variant A)", HOTINE_A)
            }
            "hotine_oblique_mercator_azimuth_center" | "rectified_skew_orthomorphic_center" => {
                (9815, "Hotine Oblique Mercator (variant B)", HOTINE_B)
            }
            "krovak" if is_flipped && get(Skew) == Some(90.0) => (1041, "Krovak (North Orientated)", KROVAK),
            _ => (
                0,
                WORLD_MAPS.into_iter().find(|known| known.replace(' ', "_").eq_ignore_ascii_case(&name))?,
                &UNSCALED[1..],
            ),
        };
        let value = |role| match role {
            Skew => get(Skew).or(get(Azimuth)),
            Parallel1 if is_behrmann => Some(30.0),
            Parallel1 if method == 9829 => get(Parallel1).or(get(Latitude)),
            Latitude if method == 9801 => get(Latitude).or(get(Parallel1)),
            _ => get(role),
        };
        let default = |role| if role == Scale { 1.0 } else { 0.0 };
        let values: Vec<_> =
            parameters.iter().map(|one| (*one, value(one.0).unwrap_or(default(one.0)))).collect();
        let is_idle = |role: Role| {
            let is_repeated = |given: f64| matches!(role, Latitude | Parallel1) && values[0].1 == given;
            parameters.iter().any(|one| one.0 == role)
                || get(role).is_none_or(|given| given == default(role) || is_repeated(given))
        };
        let is_whole = [Latitude, Scale, Parallel1, Parallel2, Azimuth].into_iter().all(is_idle)
            && (method == 1041 || others.iter().all(|(_, value)| *value == 0.0));
        is_whole.then_some(Self { method, name, values })
    }

    /// Whether it is this PROJJSON conversion. The order of two standard parallels means nothing.
    pub fn is(&self, conversion: &Value) -> bool {
        let theirs = |code: u32| {
            let parameter =
                conversion["parameters"].as_array()?.iter().find(|one| one["id"]["code"] == code)?;
            Some(parameter["value"].as_f64()? * factor_of(&parameter["unit"]))
        };
        let is_close = |((role, code, _), value): &(Parameter, f64), is_swapped: bool| {
            let code = match code {
                8823 if is_swapped => 8824,
                8824 if is_swapped => 8823,
                code => *code,
            };
            theirs(code).is_some_and(|theirs| match role {
                Easting | Northing => (theirs - value).abs() < 1e-3,
                _ => ((theirs - value + 180.0).rem_euclid(360.0) - 180.0).abs() < 2e-8,
            })
        };
        conversion["method"]["id"]["code"] == self.method
            && [false, true]
                .into_iter()
                .any(|is_swapped| self.values.iter().all(|one| is_close(one, is_swapped)))
    }

    pub fn to_json(&self) -> Value {
        let id = |code: u32| json!({"authority": "EPSG", "code": code});
        let parameter = |((role, code, name), value): &(Parameter, f64)| {
            let unit = match role {
                Easting | Northing => "metre",
                Scale => "unity",
                _ => "degree",
            };
            json!({"name": name, "value": value, "unit": unit, "id": id(*code)})
        };
        let method = if self.method == 0 {
            json!({"name": self.name})
        } else {
            json!({"name": self.name, "id": id(self.method)})
        };
        json!({"name": self.name, "method": method, "parameters": self.values.iter().map(parameter).collect::<Value>()})
    }
}

/// From a PROJJSON unit to degrees or metres.
pub fn factor_of(unit: &Value) -> f64 {
    let factor = unit["conversion_factor"].as_f64();
    factor.map_or(1.0, |factor| if unit["type"] == "AngularUnit" { factor.to_degrees() } else { factor })
}
