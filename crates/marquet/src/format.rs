//! The registry of formats: how each is recognised, opened and written.

use std::str::FromStr;
use std::sync::Arc;

use arrow_schema::{Schema, SchemaRef};
use marquet_csv::{Delimiter, TextOptions, TextSource, Typing, text_sink};
use marquet_dataset::derived_keys;
use marquet_flow::{Context, Error, Result};
use marquet_ipc::{ArrowSink, ArrowSource};
use marquet_json::{Form, JsonOptions, JsonSource, json_sink};
use marquet_parquet::{ParquetOptions, ParquetSink, ParquetSource, add_geo_key, take_geo_key};
use marquet_store::{Input, Location, Output, Storage, Wrapper};
use marquet_table::json::{Provenance, Records};
use marquet_table::{Sink, Source};
use marquet_vector::{
    FLATGEOBUF_MAGIC, GEOPACKAGE_MAGIC, Kind, SHAPEFILE_MAGIC, VectorOptions, VectorSource,
};
use serde::{Deserialize, Serialize};

use crate::archives::{is_zip, workbook};
use crate::{ReadOptions, WriteOptions};

/// A file format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Format {
    /// Comma-separated text.
    Csv,
    /// Tab-separated text.
    Tsv,
    /// JSON records. On input, GeoJSON and STAC are recognised by their content.
    Json,
    /// STAC items.
    Stac,
    /// GeoJSON features.
    #[serde(rename = "geojson")]
    GeoJson,
    /// Parquet, which is GeoParquet if there is geometry.
    Parquet,
    /// Arrow IPC, as a file or a stream.
    Arrow,
    /// A `.shp` with the files beside it. It is only read.
    Shapefile,
    /// One layer of a GeoPackage. It is only read.
    #[serde(rename = "geopackage")]
    GeoPackage,
    /// FlatGeobuf, which is only read.
    #[serde(rename = "flatgeobuf")]
    FlatGeobuf,
    /// Map tiles, which are written and inspected, but not read as rows.
    #[serde(rename = "pmtiles")]
    PmTiles,
}

/// Each format's own name comes first.
const EXTENSIONS: [(Format, &[&str]); 11] = [
    (Format::Csv, &["csv"]),
    (Format::Tsv, &["tsv", "tab"]),
    (Format::Json, &["json", "ndjson", "jsonl"]),
    (Format::Stac, &["stac"]),
    (Format::GeoJson, &["geojson", "geojsonl", "geojsons", "geojsonseq"]),
    (Format::Parquet, &["parquet", "geoparquet", "parq", "pq"]),
    (Format::Arrow, &["arrow", "arrows", "feather", "ipc"]),
    (Format::Shapefile, &["shp", "shapefile"]),
    (Format::GeoPackage, &["gpkg", "geopackage"]),
    (Format::FlatGeobuf, &["fgb", "flatgeobuf"]),
    (Format::PmTiles, &["pmtiles"]),
];

/// Text that is not delimited would otherwise be read as if it were.
const OTHER_TEXT: [&str; 5] = ["xml", "gml", "kml", "gpx", "html"];
pub(crate) const SHAPEFILE_PARTS: [&str; 7] = ["dbf", "shx", "prj", "cpg", "qix", "sbn", "sbx"];
/// How an Excel workbook from before 2007 starts.
const OLD_WORKBOOK: &[u8] = &[0xd0, 0xcf, 0x11, 0xe0];
const OTHER_OUTPUTS: &str = "marquet writes .parquet, .csv, .tsv, .json, .geojson, .arrow and .pmtiles, which --to also names; ogr2ogr converts those to other formats";

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known =
            EXTENSIONS.iter().find(|(_, names)| names.iter().any(|name| text.eq_ignore_ascii_case(name)));
        known.map(|(format, _)| *format).ok_or_else(|| {
            Error::usage(format!(
                "{text:?} is not a format: use csv, tsv, json, stac, geojson, parquet, arrow, shp, gpkg, fgb or pmtiles"
            ))
        })
    }
}

/// The extension before any that names a compression.
pub(crate) fn extension(location: &Location) -> Option<String> {
    Wrapper::split_name(&location.name()).0.rsplit_once('.').map(|(_, extension)| extension.to_lowercase())
}

/// A header line of delimited text may start with a bracket too, but not so.
fn looks_like_json(magic: &[u8]) -> bool {
    let mut marks = magic.iter().filter(|byte| byte.is_ascii_graphic());
    matches!(
        [marks.next(), marks.next()],
        [Some(b'{'), None | Some(b'"' | b'}')] | [Some(b'['), None | Some(b'{' | b']')]
    )
}

impl Format {
    pub(crate) fn from_name(location: &Location) -> Option<Self> {
        extension(location)?.parse().ok()
    }

    pub(crate) fn from_magic(magic: &[u8]) -> Option<Self> {
        let is_arrow =
            magic.starts_with(marquet_ipc::FILE_MAGIC) || magic.starts_with(marquet_ipc::STREAM_MAGIC);
        // A header line may also start with these letters, but no page or footer follows them with a printable byte.
        let is_parquet = matches!(magic, [b'P', b'A', b'R', b'1', next, ..] if !next.is_ascii_graphic() && !next.is_ascii_whitespace());
        let is_tiles = matches!(magic.strip_prefix(marquet_tiles::MAGIC), Some([..b'\t', ..]));
        let known = [
            (is_parquet, Self::Parquet),
            (is_arrow, Self::Arrow),
            (is_tiles, Self::PmTiles),
            (magic.starts_with(SHAPEFILE_MAGIC), Self::Shapefile),
            (magic.starts_with(GEOPACKAGE_MAGIC), Self::GeoPackage),
            (magic.starts_with(FLATGEOBUF_MAGIC), Self::FlatGeobuf),
        ];
        known.into_iter().find_map(|(is_this, format)| is_this.then_some(format))
    }

    /// A Parquet name is trusted, since the footer is about to confirm it; otherwise the first bytes win. `None` is a
    /// zip archive.
    pub(crate) fn of_input(input: &Input, context: &Context) -> Result<Option<Self>> {
        let location = &input.file().location;
        let named = Self::from_name(location);
        if named == Some(Self::Parquet) || input.is_api() {
            return Ok(Some(if input.is_api() { Self::Json } else { Self::Parquet }));
        }
        let (magic, extension) = (input.magic(context)?, extension(location).unwrap_or_default());
        match Self::from_magic(&magic).or(named).or(looks_like_json(&magic).then_some(Self::Json)) {
            _ if is_zip(&magic) => Ok(None),
            _ if magic.starts_with(OLD_WORKBOOK) => Err(workbook()),
            _ if SHAPEFILE_PARTS.contains(&extension.as_str()) => {
                Err(Error::usage("it is one part of a Shapefile").with_hint("Give the .shp"))
            }
            None if OTHER_TEXT.contains(&extension.as_str()) => {
                Err(Error::data(format!(".{extension} files cannot be read"))
                    .with_hint("ogr2ogr converts many formats; if it is delimited text, give --from csv"))
            }
            format => Ok(Some(format.unwrap_or(Self::Csv))),
        }
    }

    pub(crate) fn vector(self) -> Option<Kind> {
        match self {
            Self::Shapefile => Some(Kind::Shapefile),
            Self::GeoPackage => Some(Kind::GeoPackage),
            Self::FlatGeobuf => Some(Kind::FlatGeobuf),
            _ => None,
        }
    }

    pub(crate) fn of_output(location: &Location, options: &WriteOptions) -> Result<Self> {
        let format =
            options.to.or_else(|| Self::from_name(location)).or(location.is_stream().then_some(Self::Csv));
        let format = format.filter(|format| format.vector().is_none()).ok_or_else(|| {
            Error::usage("its name is not that of a format that can be written").with_hint(OTHER_OUTPUTS)
        })?;
        if !format.is_text() && !format.is_json() && Wrapper::split_name(&location.name()).1.is_some() {
            return Err(Error::usage("only text is compressed as a whole")
                .with_hint("For Parquet, use --compression"));
        }
        if format != Self::Parquet && options.parquet() != ParquetOptions::default() {
            return Err(Error::usage(
                "options for row groups, file size, compression and the GeoParquet version apply only to Parquet",
            ));
        }
        options.parquet().validate()?;
        Ok(format)
    }

    pub(crate) fn extension(self) -> &'static str {
        EXTENSIONS.iter().find(|(format, _)| *format == self).map_or("", |(_, names)| names[0])
    }

    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Csv | Self::Tsv)
    }

    pub(crate) fn is_json(self) -> bool {
        matches!(self, Self::Json | Self::Stac | Self::GeoJson)
    }

    /// A file that is JSON by its name alone gets back whatever kind of record the table came from.
    pub(crate) fn json_form(
        self,
        location: &Location,
        schema: &Schema,
        options: &WriteOptions,
    ) -> Option<Form> {
        let is_lines = Self::from_name(location).is_some()
            && !matches!(extension(location).as_deref(), Some("json" | "geojson"));
        match self {
            Self::Json => Some(Form::Lines(
                Provenance::of(schema)
                    .filter(|_| options.to.is_none())
                    .map_or(Records::Plain, |known| known.records),
            )),
            Self::Stac => Some(Form::Lines(Records::Items)),
            Self::GeoJson => {
                Some(if is_lines { Form::Lines(Records::Features) } else { Form::FeatureCollection })
            }
            _ => None,
        }
    }

    fn delimiter(self) -> Delimiter {
        if self == Self::Tsv { Delimiter::TAB } else { Delimiter::COMMA }
    }

    /// Opens files that are all delimited text, all JSON, or all of one other format.
    pub(crate) fn open(
        files: &[(Self, Input)],
        options: &ReadOptions,
        typing: Typing,
        json: Option<JsonOptions>,
        storage: &Storage,
        context: &Context,
    ) -> Result<Arc<dyn Source>> {
        let (format, first) = &files[0];
        if let Some((_, other)) = files.iter().find(|(other, _)| {
            other != format
                && !(other.is_text() && format.is_text()
                    || other.is_json() && format.is_json()
                    || other.vector().and(format.vector()).is_some())
        }) {
            return Err(Error::usage(format!(
                "{} and {} are of different formats",
                first.name(),
                other.name()
            )));
        }
        let text = options.text();
        let takes_types = format.is_json() || format.vector().is_some();
        let of_delimited = if takes_types {
            TextOptions { encoding: None, types: Vec::new(), chunk_bytes: None, ..text }
        } else {
            text
        };
        if !format.is_text() && of_delimited != TextOptions::default() {
            let options =
                if takes_types { "--null and --delimiter" } else { "--type, --null and --delimiter" };
            return Err(Error::usage(format!(
                "it is not delimited text, so options such as {options} do not apply"
            ))
            .in_file(first.name()));
        }
        let inputs = files.iter().map(|(_, input)| input.clone()).collect();
        Ok(match format {
            Self::Parquet => Arc::new(ParquetSource::open(inputs, context)?),
            Self::Json | Self::Stac | Self::GeoJson => Arc::new(JsonSource::open(
                inputs,
                json.ok_or_else(|| Error::internal("JSON has no options"))?,
                context,
            )?),
            Self::Shapefile | Self::GeoPackage | Self::FlatGeobuf => {
                let inputs =
                    files.iter().filter_map(|(format, input)| Some((format.vector()?, input.clone())));
                let vector = VectorOptions {
                    layer: options.layer.clone(),
                    encoding: options.encoding.clone(),
                    types: options
                        .types
                        .iter()
                        .map(|given| (given.0.clone(), given.1.data_type().clone()))
                        .collect(),
                    told: options.known.clone(),
                    may_widen: matches!(typing, Typing::Widening),
                    schema: if let Typing::Fixed(schema) = typing { Some(schema) } else { None },
                };
                Arc::new(VectorSource::open(inputs.collect(), &vector, storage, context)?)
            }
            Self::PmTiles => {
                return Err(Error::usage("map tiles cannot be read as rows")
                    .in_file(first.name())
                    .with_hint("`marquet inspect` and `marquet view` take them"));
            }
            Self::Arrow if let Some(given) = &options.given => given.clone(),
            Self::Arrow => Arc::new(ArrowSource::open(inputs, take_geo_key, context)?),
            Self::Csv | Self::Tsv => {
                let inputs =
                    files.iter().map(|(format, input)| (input.clone(), format.delimiter())).collect();
                Arc::new(TextSource::open(
                    inputs,
                    &TextOptions { settled: options.settled.clone(), ..options.text() },
                    typing,
                    &options.known,
                    context,
                )?)
            }
        })
    }

    pub(crate) fn sink(
        self,
        output: Output,
        schema: &SchemaRef,
        options: &WriteOptions,
        context: &Context,
    ) -> Result<Box<dyn Sink>> {
        let target = &output.target().clone();
        Ok(match self {
            Self::Parquet => Box::new(ParquetSink::new(output, schema, &options.parquet(), context)?),
            Self::Shapefile | Self::GeoPackage | Self::FlatGeobuf | Self::PmTiles => {
                return Err(Error::internal("this format has no sink for tables"));
            }
            Self::Arrow if target.is_stream() || extension(target).as_deref() == Some("arrows") => {
                Box::new(ArrowSink::stream(output, schema)?)
            }
            Self::Arrow => Box::new(ArrowSink::file(output, &add_geo_key(schema)?)?),
            Self::Csv | Self::Tsv => {
                Box::new(text_sink(output, schema, self.delimiter(), options.raw_text, context)?)
            }
            Self::Json | Self::Stac | Self::GeoJson => {
                let form = self.json_form(target, schema, options).unwrap_or(Form::FeatureCollection);
                Box::new(json_sink(output, schema, form, derived_keys(schema), context)?)
            }
        })
    }
}
