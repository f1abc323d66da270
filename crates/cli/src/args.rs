use clap::{Arg, Args, Parser, Subcommand};
use marquet::{CheckOptions, Gates, Options, ReadOptions, RunOptions};

/// Streams data that is larger than memory into well-laid-out Parquet and GeoParquet
#[derive(Parser)]
#[command(name = "marquet", version, max_term_width = 120)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten, next_help_heading = "Report")]
    pub report: Report,
}

#[derive(Subcommand)]
pub enum Command {
    /// Convert or select: any source to any sink
    #[command(visible_alias = "extract", override_usage = "marquet convert INPUT... OUTPUT [OPTIONS]", after_help = EXAMPLES, mut_args = hidden_for_tables)]
    Convert(Box<Convert>),
    /// Convert to well-laid-out GeoParquet: by default in EPSG:4326 and in Hilbert order
    #[command(override_usage = "marquet prepare INPUT... OUTPUT [OPTIONS]", after_help = PREPARE_EXAMPLES, mut_args = hidden_for_tables)]
    Prepare(Box<Convert>),
    /// Make map tiles from any source, in any CRS
    #[command(override_usage = "marquet tiles INPUT... OUTPUT.pmtiles [OPTIONS]", after_help = TILE_EXAMPLES, mut_args = hidden_for_tiles)]
    Tiles(Box<Convert>),
    /// Serve a map of a PMTiles archive to this machine's browser
    #[command(after_help = "Example:\n  marquet view buildings.pmtiles --port 8080")]
    View(Box<View>),
    /// Show the schema, CRS, extent, row groups and spatial order, from footers alone; or what an archive of tiles holds
    #[command(after_help = "Example:\n  marquet inspect s3://bucket/places/ --head 5")]
    Inspect(Box<Inspect>),
    /// Pass or fail, by the GeoParquet spec and good practice
    #[command(after_help = "Example:\n  marquet check buildings.parquet --deep --expect-crs EPSG:4326")]
    Check(Box<Check>),
    /// Print a script that completes commands and flags in a shell
    #[command(
        after_help = "Example:\n  marquet completions bash > ~/.local/share/bash-completion/completions/marquet"
    )]
    Completions { shell: clap_complete::Shell },
}

const PRINT_SCHEMA: &str = "Print only the schema, as JSON that `convert --schema` takes";

const EXAMPLES: &str = "\
Examples:
  marquet convert s3://bucket/big.tsv.gz sites.parquet --encoding latin-1 --xy lon,lat
  marquet extract sites.parquet county.parquet --bbox -122.5,37.2,-121.7,38 --columns asset_id,capacity_mw";

const PREPARE_EXAMPLES: &str = "\
Examples:
  marquet prepare parcels.shp parcels.parquet --memory 512MB
  marquet prepare s3://bucket/raw/ s3://bucket/prepared/ --partition-by country --scheduler tcp://10.0.0.1:8786";

const TILE_EXAMPLES: &str = "\
Examples:
  marquet tiles buildings.parquet buildings.pmtiles
  marquet tiles s3://bucket/places/ bay.pmtiles --bbox -123,37,-121.5,38.5 --sort 'population desc' --layer-by kind";

fn hidden_for_tables(flag: Arg) -> Arg {
    let is_hidden = flag.get_help_heading() == Some("Tiles");
    flag.hide(is_hidden)
}

fn hidden_for_tiles(flag: Arg) -> Arg {
    let is_hidden = match flag.get_id().as_str() {
        "overwrite" | "output_storage_options" => false,
        "dst_crs" | "no_geometry" => true,
        _ => flag.get_help_heading() == Some("Write"),
    };
    flag.hide(is_hidden)
}

#[derive(Args)]
pub struct View {
    /// A file or a URL
    #[arg(value_name = "ARCHIVE")]
    pub archive: String,
    /// The port on 127.0.0.1. By default any that is free
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
    #[command(flatten, next_help_heading = "Run")]
    pub run: RunOptions,
}

#[derive(Args)]
pub struct Convert {
    /// Inputs are files, directories, globs, URLs, or - for standard input. The last path is the output: a file
    /// or a dataset's directory, local or by URL, or - for standard output
    #[arg(value_name = "PATHS", required = true)]
    pub paths: Vec<String>,
    /// Print what would be read and removed, and write nothing
    #[arg(long)]
    pub explain: bool,
    /// Run on the Dask cluster with this scheduler, such as tcp://10.0.0.1:8786. It needs the Python package
    #[arg(long, value_name = "ADDRESS")]
    pub scheduler: Option<String>,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
#[command(mut_arg("schema", |schema| schema.num_args(0).default_missing_value("").help(PRINT_SCHEMA)))]
pub struct Inspect {
    /// Files, directories, globs, URLs, or - for standard input
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<String>,
    /// Also show the first rows
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub head: u64,
    #[command(flatten, next_help_heading = "Read")]
    pub read: ReadOptions,
    #[command(flatten, next_help_heading = "Run")]
    pub run: RunOptions,
}

#[derive(Args)]
pub struct Check {
    /// Files, directories, globs, URLs, or - for standard input
    #[arg(value_name = "INPUT", required = true)]
    pub inputs: Vec<String>,
    #[command(flatten)]
    pub how: CheckOptions,
    #[command(flatten, next_help_heading = "Gates")]
    pub gates: Gates,
    #[command(flatten, next_help_heading = "Run")]
    pub run: RunOptions,
}

#[derive(Args)]
pub struct Report {
    /// Print the summary, or the error, to standard output as one JSON object
    #[arg(long, global = true)]
    pub json: bool,
    /// Print nothing but errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
}
