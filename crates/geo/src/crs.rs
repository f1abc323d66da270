use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Bbox;
use crate::wkt1::{from_wkt1, plain_wgs84};

/// A coordinate reference system. Coordinates are always x, y, whatever axis order it declares.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Crs {
    /// The file names none, which GeoParquet defines as OGC:CRS84.
    Implied,
    /// The file says that it does not know.
    Unknown,
    Projjson(Arc<Value>),
    /// The file gives this text, which cannot be understood. Nothing is written until the user names the CRS.
    Unreadable(String),
}

impl Crs {
    pub fn epsg(code: i32) -> Result<Self, String> {
        let text =
            epsg_utils::epsg_to_projjson(code).map_err(|_| format!("EPSG:{code} is not a known CRS"))?;
        let mut definition = serde_json::from_str(text).map_err(|error| error.to_string())?;
        complete_bases(&mut definition)?;
        Ok(Self::Projjson(Arc::new(definition)))
    }

    /// Reads what a file declares.
    pub fn declared(text: &str) -> Self {
        text.parse().unwrap_or_else(|_| Self::Unreadable(text.into()))
    }

    /// WGS 84 in degrees, which is what `--xy` and `--wkt` assume.
    pub fn wgs84() -> Self {
        Self::epsg(4326).expect("the registry holds EPSG:4326")
    }

    /// The full definition, unless the CRS is unknown.
    pub fn projjson(&self) -> Option<Value> {
        match self {
            Self::Implied => Some(crs84()),
            Self::Unknown | Self::Unreadable(_) => None,
            Self::Projjson(definition) => Some(Value::clone(definition)),
        }
    }

    /// `AUTHORITY:CODE`, from the top level only: a projected CRS also holds the id of its base.
    pub fn id(&self) -> Option<String> {
        match self {
            Self::Implied => Some("OGC:CRS84".into()),
            Self::Unknown | Self::Unreadable(_) => None,
            Self::Projjson(definition) => {
                let id = definition.get("id").or_else(|| definition.get("ids")?.get(0))?;
                let code = id["code"].as_str().map_or_else(|| id["code"].to_string(), str::to_owned);
                Some(format!("{}:{code}", id["authority"].as_str()?))
            }
        }
    }

    pub fn is_wgs84(&self) -> bool {
        matches!(self.id().as_deref(), Some("OGC:CRS84" | "EPSG:4326"))
    }

    /// Whether x and y are longitude and latitude in degrees.
    pub fn is_lon_lat(&self) -> bool {
        let Self::Projjson(definition) = self else { return *self == Self::Implied };
        let mut horizontal = &**definition;
        while let Some(inner) = horizontal.get("source_crs").or_else(|| horizontal.get("components")?.get(0))
        {
            horizontal = inner;
        }
        let unit = &horizontal["coordinate_system"]["axis"][0]["unit"];
        let unit = unit.as_str().or_else(|| unit["name"].as_str());
        self.is_wgs84()
            || horizontal["type"].as_str().is_some_and(|kind| kind.ends_with("GeographicCRS"))
                && unit.is_none_or(|unit| unit.to_lowercase().starts_with("degree"))
    }

    /// Whether it has a vertical part of its own.
    pub fn is_compound(&self) -> bool {
        matches!(self, Self::Projjson(definition) if definition["type"] == "CompoundCRS")
    }

    /// Where it is meant to be used, in degrees, if its definition says.
    pub fn area_of_use(&self) -> Option<Bbox> {
        let Self::Projjson(definition) = self else { return None };
        let area = definition.get("bbox").or_else(|| definition["usages"][0].get("bbox"))?;
        let [west, south, east, north] =
            ["west_longitude", "south_latitude", "east_longitude", "north_latitude"]
                .map(|side| area[side].as_f64());
        Some(Bbox::new(west?, south?, east?, north?))
    }

    /// Roughly where points are on the globe: in degrees on its own datum. `None` if it cannot be inverted.
    pub fn lon_lat_of(&self, points: &[[f64; 2]]) -> Option<Vec<Option<[f64; 2]>>> {
        if self.is_lon_lat() {
            return Some(points.iter().copied().map(Some).collect());
        }
        let projected = proj_wkt::parse_crs(&self.id()?).ok()?.horizontal_crs()?;
        let inverse =
            proj_core::Transform::from_epsg(projected.epsg(), projected.base_geographic_crs_epsg()?).ok()?;
        Some(points.iter().map(|[x, y]| inverse.convert((*x, *y)).ok().map(Into::into)).collect())
    }

    /// Whether coordinates mean the same in both. Without ids, the definitions must be equal.
    pub fn same_as(&self, other: &Self) -> bool {
        self.is_wgs84() && other.is_wgs84() || self.id().is_some() && self.id() == other.id() || self == other
    }
}

/// The registry leaves out the axes of a base CRS, and PROJ refuses a definition without them.
fn complete_bases(definition: &mut Value) -> Result<(), String> {
    if let Some(base) = definition.get_mut("base_crs")
        && let Some(code) = base["id"]["code"].as_i64()
    {
        base["coordinate_system"] =
            Crs::epsg(code as i32)?.projjson().unwrap_or_default()["coordinate_system"].take();
    }
    definition
        .get_mut("components")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .try_for_each(complete_bases)
}

/// A definition that carries an EPSG code gets the registry's, which is complete.
fn from_wkt_or_proj(text: &str) -> Result<Crs, String> {
    let from_wkt2 = || Crs::epsg(epsg_utils::parse_wkt2(text).ok()?.to_epsg()?).ok();
    if let Some(known) = plain_wgs84(text).or_else(from_wkt2) {
        return Ok(known);
    }
    let definition = proj_wkt::parse_crs(text).map_err(|error| error.to_string());
    let coded = definition.as_ref().ok().and_then(|definition| Crs::epsg(definition.epsg() as i32).ok());
    match coded.or_else(|| from_wkt1(text)) {
        Some(crs) => Ok(crs),
        None => proj_wkt::to_projjson(&definition?).map_err(|error| error.to_string())?.parse(),
    }
}

fn crs84() -> Value {
    let mut definition = Crs::wgs84().projjson().expect("EPSG:4326 has a definition");
    definition["name"] = json!("WGS 84 (CRS84)");
    definition["id"] = json!({"authority": "OGC", "code": "CRS84"});
    if let Some(axes) = definition["coordinate_system"]["axis"].as_array_mut() {
        axes.reverse();
    }
    definition
}

impl FromStr for Crs {
    type Err = String;

    /// Reads `EPSG:3857`, `3857`, `srid:3857`, `OGC:CRS84`, an OGC URN, WKT, PROJJSON or a PROJ string. `srid:0` is the unknown CRS.
    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('{') {
            let definition =
                serde_json::from_str(text).map_err(|error| format!("invalid PROJJSON: {error}"))?;
            return Ok(Self::Projjson(Arc::new(definition)));
        }
        let upper = text.trim().to_ascii_uppercase();
        // The middle part of a URN is a version.
        let urn = upper
            .strip_prefix("URN:OGC:DEF:CRS:")
            .and_then(|urn| Some((urn.split_once(':')?.0, urn.rsplit_once(':')?.1)));
        let upper = urn.map_or(upper.clone(), |(authority, code)| format!("{authority}:{code}"));
        let code = upper.strip_prefix("EPSG:").or_else(|| upper.strip_prefix("SRID:")).unwrap_or(&upper);
        match (upper.as_str(), code.parse()) {
            ("SRID:0", _) => Ok(Self::Unknown),
            ("OGC:CRS84" | "CRS84", _) => Ok(Self::Projjson(Arc::new(crs84()))),
            (_, Ok(code)) => Self::epsg(code),
            _ if text.contains(['[', '=']) => from_wkt_or_proj(text),
            _ => Err(format!(
                "{text:?} is not an EPSG code such as EPSG:4326, OGC:CRS84, WKT, PROJJSON or a PROJ string"
            )),
        }
    }
}

impl fmt::Display for Crs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.id(), self) {
            (Some(id), _) => f.write_str(&id),
            (None, Self::Projjson(definition)) => write!(f, "{} (no id)", definition["name"]),
            (None, Self::Unreadable(text)) => write!(f, "{:?}", &text[..text.floor_char_boundary(60)]),
            _ => f.write_str("unknown"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_projected_crs_is_not_taken_for_its_base() {
        let mut definition = Crs::epsg(32610).unwrap().projjson().unwrap();
        definition.as_object_mut().unwrap().remove("id");
        let nameless = Crs::Projjson(Arc::new(definition));
        assert!(!nameless.is_lon_lat() && !nameless.same_as(&Crs::wgs84()));
    }

    #[test]
    fn the_short_cut_for_wgs84_agrees_with_the_search() {
        let text = r#"GEOGCS["GCS_WGS_1984",DATUM["D_WGS_1984",SPHEROID["WGS_1984",6378137.0,298.257223563]],
            PRIMEM["Greenwich",0.0],UNIT["Degree",0.0174532925199433]]"#;
        assert_eq!(plain_wgs84(text).unwrap(), from_wkt1(text).unwrap());
        for (usual, other) in
            [("0.0]", "2.3]"), ("0.01745", "0.01570"), ("D_WGS_1984", "D_WGS_1972"), ("137", "135")]
        {
            assert_eq!(plain_wgs84(&text.replace(usual, other)), None);
        }
    }

    #[test]
    fn the_spellings_of_wgs84_are_one_crs() {
        for text in ["EPSG:4326", "4326", "srid:4326", "ogc:crs84"] {
            let crs: Crs = text.parse().unwrap();
            assert!(crs.is_lon_lat() && crs.same_as(&Crs::Implied), "{text}");
        }
        assert!(Crs::epsg(4269).unwrap().is_lon_lat());
    }
}
