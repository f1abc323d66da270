use std::fs::{self, File};
use std::hash::Hasher;
use std::io::{self, Write};
use std::path::PathBuf;

use marquet_flow::{Context, Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::local::{self, Hidden};
use crate::remote::{Object, StagedUpload, Upload, Uploads};
use crate::{FileRef, Input, Location, Storage};

/// A file being written where readers do not see it. Dropping it leaves nothing behind.
pub struct Output {
    target: Location,
    size: u64,
    digest: Option<Box<XxHash3_64>>,
    backend: Backend,
}

pub(crate) enum Backend {
    /// Standard output, a named pipe or a device: what is written has left.
    Stream(Box<dyn Write + Send>),
    Local {
        hidden: Hidden,
        target: PathBuf,
    },
    /// One of many, which are synced together.
    Unsynced(Hidden),
    Remote(Box<Upload>),
}

/// A finished file that waits to be published or discarded, perhaps by another process.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StagedFile {
    pub target: Location,
    pub size: u64,
    /// Of its bytes, if it is part of a folder.
    pub digest: Option<u64>,
    pub(crate) state: State,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Sent,
    Local { hidden: PathBuf, target: PathBuf },
    Unsynced(PathBuf),
    Remote(StagedUpload),
}

pub(crate) fn exists() -> Error {
    Error::new(ErrorKind::Exists, "the output already exists").with_hint("Give --overwrite to replace it")
}

impl Location {
    /// Whether bytes written here cannot be taken back.
    pub fn is_stream(&self) -> bool {
        match self {
            Self::Local(path) => {
                path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
            }
            other => *other == Self::Standard,
        }
    }
}

impl Storage {
    /// Fails early where [`Storage::publish`] would fail late.
    pub fn check_target(&self, target: &Location, overwrite: bool) -> Result<()> {
        let check = || match target {
            _ if target.is_stream() => Ok(()),
            Location::Http(_) => Err(Error::usage("an HTTP URL cannot be written to")),
            Location::Local(path) if path.is_dir() => {
                Err(Error::new(ErrorKind::Exists, "the output is a directory")
                    .with_hint("To write a dataset, end it in /"))
            }
            Location::Local(path) if !local::directory_of(path).is_dir() => {
                Err(Error::new(ErrorKind::NotFound, "the output's directory does not exist"))
            }
            _ if overwrite => Ok(()),
            Location::Local(path) if path.symlink_metadata().is_ok() => Err(exists()),
            Location::Object { .. } if Object::at(self, target)?.exists(&self.context).wait()? => {
                Err(exists())
            }
            _ => Ok(()),
        };
        check().map_err(|error| error.in_file(target))
    }

    pub fn create(&self, target: &Location) -> Result<Output> {
        let backend = || -> Result<Backend> {
            Ok(match target {
                Location::Standard => Backend::Stream(Box::new(io::stdout())),
                Location::Local(path) if target.is_stream() => {
                    Backend::Stream(Box::new(File::options().write(true).open(path)?))
                }
                Location::Local(path) => {
                    // Replacing a link replaces the file that it points to.
                    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
                    Backend::Local { hidden: Hidden::beside(&target)?, target }
                }
                remote => Backend::Remote(Box::new(Upload::new(
                    Object::at(self, remote)?,
                    Uploads::below(&remote.parent(), Vec::new()),
                    &self.context,
                ))),
            })
        };
        Ok(Output::new(target.clone(), backend().map_err(|error| error.in_file(target))?))
    }

    /// Makes a staged file visible in one step, or discards it. Without `overwrite`, a file that has
    /// appeared since the job began is kept.
    pub fn publish(&self, file: StagedFile, overwrite: bool) -> Result<()> {
        match file.state {
            State::Sent => Ok(()),
            State::Local { hidden, target } => local::publish(&hidden, &target, overwrite),
            State::Unsynced(_) => Err(Error::internal("a folder's file is published with its folder")),
            State::Remote(upload) => upload.publish(Object::at(self, &file.target)?, file.size, overwrite),
        }
        .map_err(|error| error.in_file(&file.target))
    }

    pub fn discard(&self, file: StagedFile) -> Result<()> {
        match file.state {
            State::Sent => Ok(()),
            State::Local { hidden, .. } | State::Unsynced(hidden) => Ok(fs::remove_file(hidden)?),
            State::Remote(upload) => upload.discard(Object::at(self, &file.target)?),
        }
    }
}

/// A temporary file that is written as output and then read as input.
pub struct Scratch {
    file: File,
    name: Location,
}

impl Scratch {
    /// `name` is what messages call it.
    pub fn new(name: &str, context: &Context) -> Result<Self> {
        Ok(Self { file: context.spill_file()?, name: Location::Local(name.into()) })
    }

    pub fn output(&self) -> Result<Output> {
        Ok(Output::new(self.name.clone(), Backend::Stream(Box::new(self.file.try_clone()?))))
    }

    pub fn into_input(self) -> Result<Input> {
        let size = Some(self.file.metadata()?.len());
        Ok(Input::spooled(self.file, FileRef { location: self.name, size, version: None }))
    }
}

impl StagedFile {
    /// How much of it is still in memory.
    pub fn held_bytes(&self) -> usize {
        if let State::Remote(StagedUpload::Whole(bytes)) = &self.state { bytes.len() } else { 0 }
    }
}

impl Output {
    pub(crate) fn new(target: Location, backend: Backend) -> Self {
        Self { target, size: 0, digest: None, backend }
    }

    pub fn target(&self) -> &Location {
        &self.target
    }

    pub(crate) fn digested(self) -> Self {
        Self { digest: Some(Box::default()), ..self }
    }

    pub fn finish(self) -> Result<StagedFile> {
        let state = match self.backend {
            Backend::Stream(mut stream) => stream.flush().map(|()| State::Sent).map_err(Error::from),
            Backend::Local { hidden, target } => hidden.keep().map(|hidden| State::Local { hidden, target }),
            Backend::Unsynced(hidden) => hidden.keep_unsynced().map(State::Unsynced),
            Backend::Remote(upload) => upload.finish().map(State::Remote),
        };
        Ok(StagedFile {
            state: state.map_err(|error| error.in_file(&self.target))?,
            target: self.target,
            size: self.size,
            digest: self.digest.map(|digest| digest.finish()),
        })
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match &mut self.backend {
            Backend::Stream(stream) => stream.write_all(bytes).map_err(Error::from),
            Backend::Local { hidden, .. } | Backend::Unsynced(hidden) => {
                hidden.write_all(bytes).map_err(Error::from)
            }
            Backend::Remote(upload) => upload.write(bytes),
        }
        .map_err(|error| error.in_file(&self.target))?;
        self.digest.iter_mut().for_each(|digest| digest.write(bytes));
        self.size += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
