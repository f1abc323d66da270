//! Finds the data in a zip archive.

use marquet_flow::{Context, Error, Result};
use marquet_store::{Input, Location, Zip};
use marquet_table::choose_layer;

use crate::Format;
use crate::format::extension;

const MAGIC: &[u8] = b"PK\x03\x04";

pub fn is_named_zip(location: &Location) -> bool {
    matches!(extension(location).as_deref(), Some("zip" | "shz"))
}

pub fn is_zip(magic: &[u8]) -> bool {
    magic.starts_with(MAGIC)
}

pub fn workbook() -> Error {
    Error::data("it is a spreadsheet workbook, such as Excel's").with_hint("Save it as CSV")
}

/// Its one Shapefile, GeoPackage or FlatGeobuf, or failing those its one other data file. `layer` chooses among several.
pub fn member(input: Input, layer: Option<&str>, context: &Context) -> Result<Input> {
    let mut zip = Zip::open(input, context)?;
    let mut names = zip.names();
    if names.iter().any(|name| name.starts_with("xl/workbook") || name == "content.xml") {
        return Err(workbook());
    }
    for log in names.iter().filter(|name| name.ends_with(".gpkg-wal")) {
        if !zip.member(log)?.magic(context)?.is_empty() {
            return Err(Error::data(format!(
                "the GeoPackage was zipped while it was open, and has changes in {log:?}"
            ))
            .with_hint("Unzip all its files first"));
        }
    }
    let format = |name: &String| {
        Format::from_name(&Location::Local(name.into())).filter(|format| *format != Format::PmTiles)
    };
    let is_vector = |name: &String| format(name).is_some_and(|format| format.vector().is_some());
    let (has_vectors, is_alone) = (names.iter().any(is_vector), names.len() == 1);
    names.retain(|name| {
        if has_vectors {
            is_vector(name)
        } else {
            format(name).is_some() || is_alone && !name.ends_with(".kml")
        }
    });
    let stem = |name: &str| name.rsplit_once('.').map_or(name, |(stem, _)| stem).to_owned();
    let mut layers: Vec<_> = names.iter().map(|name| stem(name.rsplit('/').next().unwrap_or(name))).collect();
    if layers.iter().collect::<std::collections::HashSet<_>>().len() < layers.len() {
        layers.clone_from(&names);
    }
    match &names[..] {
        [] => Err(Error::data("the zip archive holds no file of a format that can be read")
            .with_hint("ogr2ogr converts many others")),
        [only] if format(only) == Some(Format::GeoPackage) => zip.member(only),
        _ => zip.member(&names[choose_layer(&layers, layer)?]),
    }
}
