//! What OUTPUT and the options for writing add up to.

use marquet_dataset::Names;
use marquet_flow::{Error, Result};
use marquet_store::Location;

use crate::{Format, WriteOptions};

/// What to do about an output that exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Create,
    Overwrite,
    Append,
    ReplacePartitions,
    Upsert,
}

#[derive(Debug, Clone)]
pub struct Target {
    pub location: Location,
    pub format: Format,
    pub mode: Mode,
    pub is_directory: bool,
}

impl Target {
    pub fn new(output: &str, options: &WriteOptions) -> Result<Self> {
        let location: Location = output.parse()?;
        Self::at(location.clone(), options).map_err(|error| error.in_file(location))
    }

    fn at(location: Location, options: &WriteOptions) -> Result<Self> {
        let mode = mode_of(options)?;
        let has_many_files = options.partition_by.is_some()
            || options.file_size_mb.is_some()
            || options.basename_template.is_some();
        let is_local_directory = matches!(&location, Location::Local(path) if path.is_dir());
        let is_directory = location.ends_in_slash()
            || has_many_files
            || mode == Mode::Append
            || mode == Mode::Upsert && (is_local_directory || Format::from_name(&location).is_none());
        if is_directory && (location.is_stream() || matches!(location, Location::Http(_))) {
            return Err(Error::usage("these options write a dataset, so the output must be a directory"));
        }
        let template = options.basename_template.as_deref();
        template.map_or(Ok(()), Names::check)?;
        let name = match is_directory {
            true => Location::Local(
                template
                    .map_or_else(
                        || format!("part.{}", options.to.unwrap_or(Format::Parquet).extension()),
                        String::from,
                    )
                    .into(),
            ),
            false => location.clone(),
        };
        if is_directory
            && Format::from_name(&name).is_none_or(|named| options.to.is_some_and(|to| to != named))
        {
            return Err(Error::usage(
                "--basename-template must end in its format's extension, such as .parquet",
            ));
        }
        let format = Format::of_output(&name, options)?;
        let target = Self { location, format, mode, is_directory };
        if target.is_dataset() && format == Format::PmTiles {
            return Err(Error::usage("tiles are one file, which cannot be partitioned or added to"));
        }
        if target.is_dataset() && format != Format::Parquet && mode != Mode::Create {
            return Err(Error::usage("only a Parquet dataset can be replaced or added to"));
        }
        Ok(target)
    }

    /// Whether it is written under a lock and a journal.
    pub fn is_dataset(&self) -> bool {
        self.is_directory || self.mode == Mode::Upsert
    }

    /// The directory that is locked, and that paths start from.
    pub fn root(&self) -> Location {
        if self.is_directory { self.location.join("") } else { self.location.parent() }
    }

    /// The path below the root of something that is part of the output.
    pub fn path_of(&self, location: &Location) -> Option<String> {
        match self.is_directory {
            true => location.below(&self.location),
            false => location.is_same_file(&self.location).then(|| self.location.name()),
        }
    }
}

fn mode_of(options: &WriteOptions) -> Result<Mode> {
    let flags = [
        (options.overwrite, Mode::Overwrite),
        (options.append, Mode::Append),
        (options.replace_partitions, Mode::ReplacePartitions),
        (!options.upsert.is_empty(), Mode::Upsert),
    ];
    if options.lease_seconds.is_some_and(|seconds| !(0.5..=86_400.0).contains(&seconds)) {
        return Err(Error::usage("--lease-seconds must be from 0.5 to 86,400"));
    }
    match flags.iter().filter_map(|(is_given, mode)| is_given.then_some(*mode)).collect::<Vec<_>>()[..] {
        [] => Ok(Mode::Create),
        [Mode::ReplacePartitions] if options.partition_by.is_none() => {
            Err(Error::usage("--replace-partitions needs --partition-by"))
        }
        [mode] => Ok(mode),
        _ => Err(Error::usage("give only one of --overwrite, --append, --replace-partitions and --upsert")),
    }
}
