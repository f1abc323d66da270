use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A coordinate reference system. Coordinates are always x, y, whatever axis order it declares.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Crs {
    /// The file names none, which GeoParquet defines as OGC:CRS84.
    Implied,
    /// The file says that it does not know.
    Unknown,
    Projjson(Arc<Value>),
}

impl Crs {
    pub fn epsg(code: i32) -> Result<Self, String> {
        let text =
            epsg_utils::epsg_to_projjson(code).map_err(|_| format!("EPSG:{code} is not a known CRS"))?;
        let mut definition = serde_json::from_str(text).map_err(|error| error.to_string())?;
        complete_bases(&mut definition)?;
        Ok(Self::Projjson(Arc::new(definition)))
    }

    /// WGS 84 in degrees, which is what `--xy` and `--wkt` assume.
    pub fn wgs84() -> Self {
        Self::epsg(4326).expect("the registry holds EPSG:4326")
    }

    /// The full definition, unless the CRS is unknown.
    pub fn projjson(&self) -> Option<Value> {
        match self {
            Self::Implied => Some(crs84()),
            Self::Unknown => None,
            Self::Projjson(definition) => Some(Value::clone(definition)),
        }
    }

    /// `AUTHORITY:CODE`, from the top level only: a projected CRS also holds the id of its base.
    pub fn id(&self) -> Option<String> {
        match self {
            Self::Implied => Some("OGC:CRS84".into()),
            Self::Unknown => None,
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

    /// Reads `EPSG:3857`, `3857`, `srid:3857`, `OGC:CRS84` or PROJJSON. `srid:0` is the unknown CRS.
    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim_start().starts_with('{') {
            let definition =
                serde_json::from_str(text).map_err(|error| format!("invalid PROJJSON: {error}"))?;
            return Ok(Self::Projjson(Arc::new(definition)));
        }
        let upper = text.trim().to_ascii_uppercase();
        let code = upper.strip_prefix("EPSG:").or_else(|| upper.strip_prefix("SRID:")).unwrap_or(&upper);
        match (upper.as_str(), code.parse()) {
            ("SRID:0", _) => Ok(Self::Unknown),
            ("OGC:CRS84" | "CRS84", _) => Ok(Self::Projjson(Arc::new(crs84()))),
            (_, Ok(code)) => Self::epsg(code),
            _ => Err(format!("{text:?} is not an EPSG code such as EPSG:4326, OGC:CRS84, or PROJJSON")),
        }
    }
}

impl fmt::Display for Crs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.id(), self) {
            (Some(id), _) => f.write_str(&id),
            (None, Self::Projjson(definition)) => write!(f, "{} (no id)", definition["name"]),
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
    fn the_spellings_of_wgs84_are_one_crs() {
        for text in ["EPSG:4326", "4326", "srid:4326", "ogc:crs84"] {
            let crs: Crs = text.parse().unwrap();
            assert!(crs.is_lon_lat() && crs.same_as(&Crs::Implied), "{text}");
        }
        assert!(Crs::epsg(4269).unwrap().is_lon_lat());
    }
}
