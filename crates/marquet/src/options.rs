//! Every option, defined once. With the `clap` feature they are also the command's flags, and these comments its help.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use marquet_csv::{ColumnType, DateFormat, Delimiter, Mark, Quote, TextOptions};
use marquet_flow::{ByteSize, Error, Limits, Result};
use marquet_geo::{Bbox, Crs};
use marquet_parquet::{Codec, GeoParquetVersion, ParquetOptions};
use marquet_store::StorageOptions;
use marquet_table::Settled;
use serde::{Deserialize, Serialize};

use crate::given::Given;
use crate::query::Routing;
use crate::{Format, TileOptions};

/// What a job does. Start from `Options::default()`.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[non_exhaustive]
pub struct Options {
    /// How the input is understood.
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Read"))]
    pub read: ReadOptions,
    /// Which rows and columns are kept.
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Select"))]
    pub select: SelectOptions,
    /// How the output is written.
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Write"))]
    pub write: WriteOptions,
    /// How map tiles are made.
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Tiles"))]
    pub tiles: TileOptions,
    /// What must hold for the job to succeed.
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Gates"))]
    pub gates: Gates,
    /// What the job may use.
    #[cfg_attr(feature = "clap", command(flatten, next_help_heading = "Run"))]
    pub run: RunOptions,
}

/// How the input is understood.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The input's format: csv, tsv, json, stac, geojson, parquet, arrow, shp, gpkg or fgb. By default its name and first bytes decide
    #[cfg_attr(feature = "clap", arg(long, value_name = "FORMAT"))]
    pub from: Option<Format>,
    /// The text's encoding, such as latin-1. By default UTF-8, or what a byte-order mark says
    #[cfg_attr(feature = "clap", arg(long))]
    pub encoding: Option<String>,
    /// The character between fields; `tab` for a tab
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHAR"))]
    pub delimiter: Option<Delimiter>,
    /// The character around fields, or `none`
    #[cfg_attr(feature = "clap", arg(long, value_name = "CHAR"))]
    pub quote: Option<Quote>,
    /// The first row is data; the columns are named column_1, column_2 and so on
    #[cfg_attr(feature = "clap", arg(long))]
    pub no_header: bool,
    /// Lines to skip before the header. By default a title is recognised
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub skip_rows: Option<u64>,
    /// Numbers are written 1.234,5
    #[cfg_attr(feature = "clap", arg(long, conflicts_with = "decimal_point"))]
    pub decimal_comma: bool,
    /// Numbers are written 1,234.5
    #[cfg_attr(feature = "clap", arg(long))]
    pub decimal_point: bool,
    /// How dates are written, such as %d/%m/%Y or '%m/%d/%y %H:%M'
    #[cfg_attr(feature = "clap", arg(long, value_name = "PATTERN"))]
    pub date_format: Option<DateFormat>,
    /// Text that means null in every column; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "TEXT", allow_negative_numbers = true))]
    pub null: Vec<String>,
    /// A column's type in any input but Parquet and Arrow, such as zip=text or price=decimal(9,2); may be repeated
    #[cfg_attr(feature = "clap", arg(long = "type", value_name = "COL=TYPE"))]
    pub types: Vec<Setting<ColumnType>>,
    /// A Parquet or Arrow file, or what `inspect --schema` prints, whose columns all rows must fit. Or, for JSON,
    /// JSON Schema files that fix some types, or `stac` for those that the items name; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub schema: Vec<String>,
    /// Columns that all rows must fit, as with a whole schema in a file.
    #[cfg_attr(feature = "clap", arg(skip))]
    pub arrow_schema: Option<arrow_schema::SchemaRef>,
    /// A directory with copies of the JSON Schemas that --schema stac would fetch
    #[cfg_attr(feature = "clap", arg(long, value_name = "DIR"))]
    pub schema_dir: Option<String>,
    /// A STAC Collection for the footer; may be repeated
    #[cfg_attr(feature = "clap", arg(long = "collection-file", value_name = "FILE"))]
    pub collection_files: Vec<String>,
    /// A parameter of a STAC API search, such as collections, datetime, query or filter; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "K=V"))]
    pub search: Vec<Setting<String>>,
    /// An HTTP header, sent only to the hosts of the inputs; may be repeated
    #[cfg_attr(feature = "clap", arg(long = "header", value_name = "K=V"))]
    #[serde(skip)]
    pub headers: Vec<Setting<String>>,
    /// Keep the types guessed from the head of the text; a later misfit is a bad row
    #[cfg_attr(feature = "clap", arg(long))]
    pub no_widen: bool,
    /// Write bad rows to this file and go on, instead of failing
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    #[serde(skip)]
    pub rejects: Option<String>,
    /// The layer of a GeoPackage, or the file in a zip archive, where there are several
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub layer: Option<String>,
    /// Make points from two columns, which are kept. In text, a pair such as lon and lat is found
    #[cfg_attr(feature = "clap", arg(long, value_name = "LON,LAT", value_delimiter = ','))]
    pub xy: Vec<String>,
    /// Make geometry from a column of WKT or hex WKB, which it replaces
    #[cfg_attr(feature = "clap", arg(long, value_name = "COL"))]
    pub wkt: Option<String>,
    /// The input's CRS, in place of any that it declares. --xy and --wkt assume EPSG:4326
    #[cfg_attr(feature = "clap", arg(short, long, value_name = "CRS"))]
    pub src_crs: Option<Crs>,
    /// The primary geometry column, or the name for the one that --xy or --wkt makes
    #[cfg_attr(feature = "clap", arg(long, value_name = "COL"))]
    pub geometry_column: Option<String>,
    /// The size of the pieces of text that workers parse. It never changes the result.
    #[doc(hidden)]
    #[cfg_attr(feature = "clap", arg(skip))]
    pub chunk_bytes: Option<usize>,
    /// Set if `xy` or `wkt` was not given, but found.
    #[cfg_attr(feature = "clap", arg(skip))]
    pub(crate) is_detected: bool,
    /// What other processes have seen of the inputs.
    #[cfg_attr(feature = "clap", arg(skip))]
    pub(crate) known: Vec<serde_json::Value>,
    /// Set by a job that adds to a dataset.
    #[cfg_attr(feature = "clap", arg(skip))]
    #[serde(skip)]
    pub(crate) settled: Option<Arc<Settled>>,
    /// Set by a writer, in place of any input.
    #[cfg_attr(feature = "clap", arg(skip))]
    #[serde(skip)]
    pub(crate) given: Option<Arc<Given>>,
}

/// Which rows and columns are kept.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[serde(default)]
#[non_exhaustive]
pub struct SelectOptions {
    /// Add or replace a column, such as 'kw=capacity_mw*1000'; may be repeated
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME=EXPR"))]
    pub add: Vec<Setting<String>>,
    /// Keep rows whose geometry meets this box, in the input's CRS. West above east crosses 180°
    #[cfg_attr(feature = "clap", arg(long, value_name = "W,S,E,N", allow_hyphen_values = true))]
    pub bbox: Option<Bbox>,
    /// The CRS of --bbox, and of WKT given to --intersects
    #[cfg_attr(feature = "clap", arg(long, value_name = "CRS"))]
    pub bbox_crs: Option<Crs>,
    /// Keep rows whose geometry meets this WKT, or any geometry in this file
    #[cfg_attr(feature = "clap", arg(long, value_name = "WKT|FILE"))]
    pub intersects: Option<String>,
    /// Keep rows for which this SQL condition is true
    #[cfg_attr(
        feature = "clap",
        arg(long = "where", visible_alias = "filter", value_name = "SQL", allow_hyphen_values = true)
    )]
    pub filter: Option<String>,
    /// Reproject the primary geometry to this CRS: an EPSG code, WKT, PROJJSON or a PROJ string
    #[cfg_attr(feature = "clap", arg(short, long, value_name = "CRS"))]
    pub dst_crs: Option<Crs>,
    /// Sort by place (hilbert) or by columns and expressions, such as 'state, capacity desc'
    #[cfg_attr(feature = "clap", arg(long, value_name = "KEYS", allow_hyphen_values = true))]
    pub sort: Option<String>,
    /// Keep at most this many rows: after a sort by columns, and before one by place
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub limit: Option<u64>,
    /// Keep these columns, in this order, and the primary geometry; a.b is a part of a struct
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLS", value_delimiter = ','))]
    pub columns: Option<Vec<String>>,
    /// Leave out these columns
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLS", value_delimiter = ','))]
    pub exclude_columns: Vec<String>,
    /// Leave out the geometry, and do not look for one in text
    #[cfg_attr(feature = "clap", arg(long))]
    pub no_geometry: bool,
    /// Set in a split: the whole job's extent, if it is known, so that all follow one Hilbert curve.
    #[cfg_attr(feature = "clap", arg(skip))]
    pub(crate) curve: Option<Curve>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Curve {
    pub extent: Option<Bbox>,
}

/// How the output is written.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[non_exhaustive]
pub struct WriteOptions {
    /// The output's format: csv, tsv, json, stac, geojson, parquet, arrow or pmtiles. By default its name decides, and `-` is csv
    #[cfg_attr(feature = "clap", arg(long, value_name = "FORMAT"))]
    pub to: Option<Format>,
    /// Write a dataset of KEY=VALUE directories, by columns or expressions such as 'state, year(ts)'
    #[cfg_attr(feature = "clap", arg(long, value_name = "KEYS"))]
    pub partition_by: Option<String>,
    /// Write a dataset of files of about this many megabytes
    #[cfg_attr(feature = "clap", arg(long, value_name = "MB"))]
    pub file_size_mb: Option<f64>,
    /// The names of a dataset's files: {i} counts within each directory, and {run} is unique to the run
    #[cfg_attr(feature = "clap", arg(long, value_name = "NAME"))]
    pub basename_template: Option<String>,
    /// Rows in each Parquet row group. By default 100,000, or fewer when rows are wide
    #[cfg_attr(feature = "clap", arg(long, value_name = "ROWS"))]
    pub row_group_size: Option<usize>,
    /// Megabytes in each Parquet row group, as stored
    #[cfg_attr(feature = "clap", arg(long, value_name = "MB"))]
    pub row_group_size_mb: Option<f64>,
    /// The Parquet codec: zstd (the default), snappy, gzip, lz4, brotli or none
    #[cfg_attr(feature = "clap", arg(long, value_name = "CODEC"))]
    pub compression: Option<Codec>,
    /// The codec's level. By default zstd's is chosen for each column
    #[cfg_attr(feature = "clap", arg(long, value_name = "LEVEL", allow_negative_numbers = true))]
    pub compression_level: Option<i32>,
    /// 1.0, 1.1 or 2.0. By default 1.1, or 2.0 if the data needs it
    #[cfg_attr(feature = "clap", arg(long, value_name = "VERSION"))]
    pub geoparquet_version: Option<GeoParquetVersion>,
    /// In CSV and TSV, do not put an apostrophe before text that a spreadsheet would run
    #[cfg_attr(feature = "clap", arg(long))]
    pub raw_text: bool,
    /// Replace the output if it exists. In a directory, only the dataset's Parquet files are removed
    #[cfg_attr(feature = "clap", arg(long))]
    pub overwrite: bool,
    /// Add files to a dataset
    #[cfg_attr(feature = "clap", arg(long))]
    pub append: bool,
    /// Replace the partitions that receive rows, and keep the others
    #[cfg_attr(feature = "clap", arg(long))]
    pub replace_partitions: bool,
    /// Replace the rows that have the same values in these columns, and add the rest
    #[cfg_attr(feature = "clap", arg(long, value_name = "KEYS", value_delimiter = ','))]
    pub upsert: Vec<String>,
    /// How long a writer of a dataset on an object store may be silent before the next takes over; by default 15
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub lease_seconds: Option<f64>,
    /// A setting for the output's store. If any is given, --storage-option applies to the input alone
    #[cfg_attr(feature = "clap", arg(long = "output-storage-option", value_name = "K=V"))]
    pub output_storage_options: Vec<Setting<String>>,
    /// Set by the job, from its sort.
    #[cfg_attr(feature = "clap", arg(skip))]
    #[serde(skip)]
    pub(crate) sorted_by: Vec<(String, arrow_schema::SortOptions)>,
    /// Set by a job that writes a dataset.
    #[cfg_attr(feature = "clap", arg(skip))]
    pub(crate) routing: Option<Routing>,
}

/// What must hold for the job to succeed. All are judged before anything is published.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[non_exhaustive]
pub struct Gates {
    /// Fail unless the input has these columns
    #[cfg_attr(feature = "clap", arg(long, value_name = "COLS", value_delimiter = ','))]
    pub require_columns: Vec<String>,
    /// Fail unless the input is in this CRS
    #[cfg_attr(feature = "clap", arg(long, value_name = "CRS"))]
    pub expect_crs: Option<Crs>,
    /// Fail if the input leaves its CRS to the default, or does not know it
    #[cfg_attr(feature = "clap", arg(long))]
    pub require_declared_crs: bool,
    /// Fail if there are fewer rows than this
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub min_rows: Option<u64>,
    /// Accept a box that misses all the data, and let no rows replace an existing output
    #[cfg_attr(feature = "clap", arg(long))]
    pub allow_empty: bool,
}

/// How hard a check looks.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[non_exhaustive]
pub struct CheckOptions {
    /// Fail on warnings too
    #[cfg_attr(feature = "clap", arg(long))]
    pub strict: bool,
    /// Also read every geometry, and compare it with the declared types, boxes and orientation
    #[cfg_attr(feature = "clap", arg(long))]
    pub deep: bool,
}

/// What the job may use.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "clap", derive(clap::Args))]
#[non_exhaustive]
pub struct RunOptions {
    /// The most memory to use, such as 512MB. By default a quarter of what the machine has, up to 2 GiB
    #[cfg_attr(feature = "clap", arg(long, value_name = "SIZE"))]
    pub memory: Option<ByteSize>,
    /// The most worker threads. By default one for each core; never more than one for each 40 MB of memory
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub threads: Option<usize>,
    /// The most HTTP requests in flight; by default 64
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub max_requests: Option<usize>,
    /// Where temporary files go
    #[cfg_attr(feature = "clap", arg(long, value_name = "DIR"))]
    pub temp_dir: Option<PathBuf>,
    /// A setting for the object store, such as profile=NAME, endpoint=URL or anon=true; may be repeated
    #[cfg_attr(feature = "clap", arg(long = "storage-option", value_name = "K=V"))]
    pub storage_options: Vec<Setting<String>>,
}

/// `NAME=VALUE`. `Debug` leaves out the value, which may be secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Setting<T>(pub String, pub T);

impl FromStr for Setting<String> {
    type Err = std::convert::Infallible;

    /// A missing value is reported when the setting is used, so that no parser echoes a mistyped secret.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text
            .split_once('=')
            .map_or(Self(String::new(), text.into()), |(name, value)| Self(name.into(), value.into())))
    }
}

impl FromStr for Setting<ColumnType> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.rsplit_once('=').ok_or_else(|| Error::usage("give it as COLUMN=TYPE"))?;
        Ok(Self(name.into(), value.parse()?))
    }
}

impl<T> fmt::Debug for Setting<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}=…", self.0)
    }
}

pub(crate) fn storage_options(settings: &[Setting<String>]) -> Result<StorageOptions> {
    if settings.iter().any(|Setting(name, _)| name.is_empty()) {
        return Err(Error::usage("a storage option is not of the form NAME=VALUE"));
    }
    Ok(StorageOptions(
        settings.iter().map(|Setting(name, value)| (name.to_lowercase(), value.clone())).collect(),
    ))
}

impl ReadOptions {
    pub(crate) fn text(&self) -> TextOptions {
        TextOptions {
            encoding: self.encoding.clone(),
            delimiter: self.delimiter,
            quote: self.quote,
            no_header: self.no_header,
            skip_rows: self.skip_rows,
            decimal_mark: self
                .decimal_comma
                .then_some(Mark::Comma)
                .or(self.decimal_point.then_some(Mark::Point)),
            date_format: self.date_format.clone(),
            null: self.null.clone(),
            types: self
                .types
                .iter()
                .map(|Setting(name, column_type)| (name.clone(), column_type.clone()))
                .collect(),
            settled: None,
            chunk_bytes: self.chunk_bytes,
        }
    }
}

impl WriteOptions {
    pub(crate) fn parquet(&self) -> ParquetOptions {
        ParquetOptions {
            row_group_size: self.row_group_size,
            row_group_size_mb: self.row_group_size_mb,
            file_size_mb: self.file_size_mb,
            sorted_by: self.sorted_by.clone(),
            compression: self.compression,
            compression_level: self.compression_level,
            geoparquet_version: self.geoparquet_version,
        }
    }
}

impl Options {
    /// The defaults of `marquet prepare`: lon/lat in Hilbert order, unless another CRS or order is given.
    #[must_use]
    pub fn prepared(mut self) -> Self {
        self.select.dst_crs.get_or_insert_with(Crs::wgs84);
        self.select.sort.get_or_insert_with(|| "hilbert".into());
        self
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits {
            memory: self.run.memory,
            threads: self.run.threads,
            temp_dir: self.run.temp_dir.clone(),
            sorts: self.select.sort.is_some()
                || self.write.partition_by.is_some()
                || !self.write.upsert.is_empty(),
        }
    }
}
