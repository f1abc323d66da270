use clap::{Args, Parser, Subcommand};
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
    #[command(visible_alias = "extract", override_usage = "marquet convert INPUT... OUTPUT [OPTIONS]", after_help = EXAMPLES)]
    Convert(Box<Convert>),
    /// Convert to well-laid-out GeoParquet: by default in EPSG:4326 and in Hilbert order
    #[command(override_usage = "marquet prepare INPUT... OUTPUT [OPTIONS]")]
    Prepare(Box<Convert>),
    /// Show the schema, CRS, extent, row groups and spatial order, from footers alone
    Inspect(Box<Inspect>),
    /// Pass or fail, by the GeoParquet spec and good practice
    Check(Box<Check>),
}

const PRINT_SCHEMA: &str = "Print only the schema, as JSON that `convert --schema` takes";

const EXAMPLES: &str = "\
Examples:
  marquet convert s3://bucket/big.tsv.gz sites.parquet --encoding latin-1 --xy lon,lat
  marquet extract sites.parquet county.parquet --bbox -122.5,37.2,-121.7,38 --columns asset_id,capacity_mw";

#[derive(Args)]
pub struct Convert {
    /// Inputs are files, directories, globs, URLs, or - for standard input. The last path is the output: a file
    /// or a dataset's directory, local or by URL, or - for standard output
    #[arg(value_name = "PATHS", required = true)]
    pub paths: Vec<String>,
    /// Print what would be read and removed, and write nothing
    #[arg(long)]
    pub explain: bool,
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
