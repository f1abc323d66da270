use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use marquet_flow::{Context, Error, ErrorKind, Pending, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::blocks::Blocks;
use crate::local::{self, Pinned};
use crate::pipe::{Pipe, pumped};
use crate::remote::{Object, ReadAhead, whole_body};
use crate::zip::Member;
use crate::{Location, Storage, Wrapper};

/// Enough to recognise any format.
const MAGIC_BYTES: u64 = 16;
const SMALL_BYTES: u64 = 128 << 10;
const BLOCK_BYTES: u64 = 1 << 20;
const BLOCKS_AHEAD: usize = 4;
/// With so many workers, the one thread that reads would hold them back if it decompressed too.
const WORKERS_FOR_A_DECOMPRESSOR: usize = 4;

/// One version of one file. It holds no credentials, unless the user put them in an HTTP URL.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileRef {
    pub location: Location,
    /// `None` for a pipe.
    pub size: Option<u64>,
    /// An ETag, or a local file's size and time.
    pub version: Option<String>,
}

/// What a reader means to do, which decides what is fetched ahead and what a pipe keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    /// Reads only the head.
    Peek,
    /// Reads it all, and may need to again.
    Repeatable,
    /// Reads it all for the last time.
    Last,
}

/// A file to read. It yields the bytes of one version, or an error.
#[derive(Clone)]
pub struct Input(Arc<Opened>);

struct Opened {
    file: FileRef,
    /// What messages call it.
    name: Arc<str>,
    backend: Backend,
}

enum Backend {
    /// Opened for each read, so that any number of inputs stays within the limit on open files.
    Path(std::path::PathBuf),
    Spooled(Arc<Pinned>),
    Pipe(Arc<Mutex<Pipe>>),
    Remote(Box<Object>),
    Member(Arc<Member>),
    /// Its reader makes its own requests.
    Api,
    /// Its reader already has the rows.
    Memory,
}

/// Bytes that were asked for. Remote ones are on their way; local ones are read when they are taken.
pub enum Fetch {
    Remote(Pending<Bytes>),
    Local(Box<dyn FnOnce() -> Result<Bytes> + Send>),
}

impl Fetch {
    pub fn wait(self) -> Result<Bytes> {
        match self {
            Self::Remote(pending) => pending.wait(),
            Self::Local(read) => read(),
        }
    }
}

impl Storage {
    /// Opens a file that was found earlier, perhaps by another process.
    pub fn open(&self, file: FileRef) -> Result<Input> {
        let backend = match (&file.location, file.size) {
            (Location::Standard, _) => Backend::Pipe(Pipe::start(|| Ok(io::stdin()))?),
            (Location::Local(path), Some(_)) => Backend::Path(path.clone()),
            (Location::Local(path), None) => {
                let path = path.clone();
                Backend::Pipe(Pipe::start(|| File::open(path))?)
            }
            (Location::Http(url), None) => {
                let (web, url) = (self.web(url), url.clone());
                Backend::Pipe(Pipe::start(move || Ok(Blocks::new(whole_body(&web, &url)?)))?)
            }
            _ => Backend::Remote(Object::new(self, file.clone())?.into()),
        };
        Ok(Input::new(file, backend))
    }

    /// Starts to look for the one file at `location`, so that many can be looked for at once.
    pub fn find(&self, location: &Location) -> impl FnOnce() -> Result<Input> + use<> {
        let probe = location
            .is_remote()
            .then(|| Object::at(self, location).map(|object| object.probe(&self.context)));
        let (storage, location) = (self.clone(), location.clone());
        move || {
            let (size, version) = match (&location, probe) {
                (_, Some(probe)) => match probe?.wait()? {
                    object if object.file.size.is_some() => {
                        return Ok(Input::new(object.file.clone(), Backend::Remote(object.into())));
                    }
                    _ => (None, None),
                },
                (Location::Local(path), _) => Some(path.metadata()?)
                    .filter(Metadata::is_file)
                    .map(|metadata| (metadata.len(), local::version(&metadata)))
                    .unzip(),
                _ => (None, None),
            };
            storage.open(FileRef { location, size, version })
        }
    }
}

impl Input {
    fn new(file: FileRef, backend: Backend) -> Self {
        let name = match &file.location {
            Location::Standard => "standard input".into(),
            location => location.to_string().into(),
        };
        Self(Arc::new(Opened { file, name, backend }))
    }

    /// A local file that has not yet been given its name.
    pub(crate) fn stored_at(path: std::path::PathBuf, file: FileRef) -> Self {
        Self::new(file, Backend::Path(path))
    }

    /// An HTTP URL that is asked, not read.
    pub fn api(location: Location) -> Self {
        Self::new(FileRef { location, size: None, version: None }, Backend::Api)
    }

    pub fn in_memory(name: &str) -> Self {
        let file = FileRef { location: Location::Standard, size: None, version: None };
        Self(Arc::new(Opened { file, name: name.into(), backend: Backend::Memory }))
    }

    pub(crate) fn member(member: Member) -> Self {
        let name = format!("{}/{}", member.archive.0.name, member.name.escape_debug());
        let (size, version) =
            (Some(member.stored.end - member.stored.start), member.archive.0.file.version.clone());
        Self::new(
            FileRef { location: Location::Local(name.into()), size, version },
            Backend::Member(member.into()),
        )
    }

    pub(crate) fn as_member(&self) -> Option<&Member> {
        if let Backend::Member(member) = &self.0.backend { Some(member) } else { None }
    }

    /// The file that was found: for a member of an archive, that archive.
    pub fn outer_file(&self) -> &FileRef {
        self.as_member().map_or(&self.0.file, |member| &member.archive.0.file)
    }

    /// The same in every process.
    pub fn identity(&self) -> Result<String> {
        Ok(self.outer_file().location.absolute()?.to_string())
    }

    /// Whether [`Input::fetch`] gives its content.
    pub fn is_seekable(&self) -> bool {
        match self.0.backend {
            Backend::Spooled(_) => true,
            Backend::Member(_) => false,
            _ => self.0.file.size.is_some() && Wrapper::split_name(&self.0.file.location.name()).1.is_none(),
        }
    }

    /// Where its content is, for a library that opens files itself.
    pub fn local_path(&self) -> Option<&Path> {
        if let Backend::Path(path) = &self.0.backend
            && self.is_seekable()
        {
            Some(path)
        } else {
            None
        }
    }

    pub fn check_unchanged(&self) -> Result<()> {
        let now =
            self.local_path().map(Path::metadata).transpose()?.map(|metadata| local::version(&metadata));
        if now.is_none() || now == self.0.file.version { Ok(()) } else { Err(changed()) }
    }

    pub fn is_api(&self) -> bool {
        matches!(self.0.backend, Backend::Api)
    }

    pub(crate) fn spooled(content: File, file: FileRef) -> Self {
        Self::new(file, Backend::Spooled(Arc::new(Pinned::new(content, None))))
    }

    pub fn file(&self) -> &FileRef {
        &self.0.file
    }

    pub fn name(&self) -> &Arc<str> {
        &self.0.name
    }

    pub fn is_remote(&self) -> bool {
        matches!(self.0.backend, Backend::Remote(_))
    }

    /// How much of the file's end can be had without a request.
    pub fn known_tail(&self) -> u64 {
        let Backend::Remote(object) = &self.0.backend else { return 0 };
        object
            .probed()
            .filter(|probed| Some(probed.end) == self.0.file.size)
            .map_or(0, |probed| probed.end - probed.start)
    }

    /// Starts to read `range`, which must lie inside a file that is not a pipe.
    pub fn fetch(&self, range: Range<u64>, context: &Context) -> Fetch {
        let inside = range.start <= range.end && self.0.file.size.is_some_and(|size| range.end <= size);
        if let (Backend::Remote(object), true) = (&self.0.backend, inside) {
            return object.fetch(range, context);
        }
        let (input, progress) = (self.clone(), context.progress.clone());
        let read = move || match &input.0.backend {
            Backend::Spooled(file) if inside => file.read_range(range),
            Backend::Path(path) if inside => {
                progress.bytes_read.add(range.end - range.start);
                Pinned::new(File::open(path)?, input.0.file.version.clone()).read_range(range)
            }
            _ => Err(Error::data("the file is damaged or cut short: it points beyond its own end")),
        };
        let name = self.0.name.clone();
        Fetch::Local(Box::new(move || read().map_err(|error| error.in_file(name))))
    }

    /// The content from its start, decompressed if its first bytes say that it is compressed.
    pub fn read(&self, pass: Pass, context: &Context) -> Result<Box<dyn Read + Send>> {
        let is_long = pass != Pass::Peek && self.0.file.size > Some(BLOCK_BYTES);
        decompressed(self.read_stored(pass, context)?, is_long, context)
    }

    /// Starts to fetch a small remote file, so that many can be on their way before one is [`Input::read`].
    pub fn start(
        &self,
        pass: Pass,
        context: &Context,
    ) -> impl FnOnce() -> Result<Box<dyn Read + Send>> + use<> {
        let size = self.0.file.size.filter(|size| self.is_remote() && *size <= SMALL_BYTES);
        let (fetch, input, context) =
            (size.map(|size| self.fetch(0..size, context)), self.clone(), context.clone());
        move || match fetch {
            Some(fetch) => decompressed(Box::new(io::Cursor::new(fetch.wait()?)), false, &context),
            None => input.read(pass, &context),
        }
    }

    /// The first bytes of the content.
    pub fn magic(&self, context: &Context) -> Result<Vec<u8>> {
        read_magic(&mut self.read(Pass::Peek, context)?)
    }

    /// The same content with random access. A pipe or a compressed file is copied to a spill file for that.
    pub fn seekable(self, context: &Context) -> Result<Self> {
        if !self.is_seekable() && self.0.file.size.is_none() && self.0.file.location.is_remote() {
            return Err(Error::new(
                ErrorKind::Io,
                "the server does not serve byte ranges, which this format needs",
            )
            .with_hint("Download the file first"));
        }
        self.copied_unless_seekable(context)
    }

    /// The same, but it also downloads what a server gives only whole.
    pub fn copied_unless_seekable(self, context: &Context) -> Result<Self> {
        if self.is_seekable() {
            return Ok(self);
        }
        let mut spill = context.spill_file()?;
        let size = self.copy_to(&mut spill, context)?;
        Ok(Self::spooled(spill, FileRef { size: Some(size), ..self.0.file.clone() }))
    }

    /// Writes the content to a temporary file, and returns its size.
    pub fn copy_to(&self, file: &mut File, context: &Context) -> Result<u64> {
        let mut content = io::BufReader::with_capacity(SMALL_BYTES as usize, self.read(Pass::Last, context)?);
        io::copy(&mut content, file).map_err(|error| match error.kind() {
            io::ErrorKind::Other => Error::from(error),
            _ => context.spill_error(error),
        })
    }

    /// A part of a seekable file, as a stream.
    pub fn read_range(&self, mut rest: Range<u64>, pass: Pass, context: &Context) -> Box<dyn Read + Send> {
        let (input, context, mut ahead) = (self.clone(), context.clone(), VecDeque::new());
        let (most, step) = if pass == Pass::Peek { (1, SMALL_BYTES) } else { (BLOCKS_AHEAD, BLOCK_BYTES) };
        Box::new(Blocks::new(std::iter::from_fn(move || {
            while ahead.len() < most && !rest.is_empty() {
                let end = rest.end.min(rest.start.saturating_add(step));
                ahead.push_back(input.fetch(std::mem::replace(&mut rest.start, end)..end, &context));
            }
            Some(context.cancel.check().and(ahead.pop_front()?.wait()))
        })))
    }

    fn read_stored(&self, pass: Pass, context: &Context) -> Result<Box<dyn Read + Send>> {
        let size = self.0.file.size.unwrap_or_default();
        Ok(match &self.0.backend {
            Backend::Pipe(pipe) => Box::new(Blocks::new(Pipe::blocks(pipe, pass, context)?)),
            Backend::Remote(object) => Box::new(Blocks::new(ReadAhead::new(object, size, pass, context))),
            Backend::Member(member) => member.read(pass, context),
            Backend::Spooled(_) => self.read_range(0..size, pass, context),
            Backend::Api | Backend::Memory => {
                return Err(Error::internal("this input is not a stream"));
            }
            Backend::Path(path) => {
                let file = Pinned::new(File::open(path)?, self.0.file.version.clone());
                Box::new(Counted { file, pass, context: context.clone() })
            }
        })
    }
}

fn decompressed(
    mut stored: Box<dyn Read + Send>,
    is_long: bool,
    context: &Context,
) -> Result<Box<dyn Read + Send>> {
    let magic = read_magic(&mut stored)?;
    let wrapper = Wrapper::from_magic(&magic);
    let stored = Box::new(io::Cursor::new(magic).chain(stored));
    let Some(wrapper) = wrapper else { return Ok(stored) };
    let content = wrapper.decompress(stored, &context.memory)?;
    if !is_long || context.pool.workers() < WORKERS_FOR_A_DECOMPRESSOR {
        return Ok(content);
    }
    let (blocks, cancel) = (pumped(|| Ok(content))?, context.cancel.clone());
    let next = move || cancel.receive(&blocks).and_then(Option::transpose).transpose();
    Ok(Box::new(Blocks::new(std::iter::from_fn(next))))
}

pub(crate) fn changed() -> Error {
    Error::new(ErrorKind::Io, "the file changed while it was being read").with_hint("Run the job again")
}

fn read_magic(stream: &mut dyn Read) -> Result<Vec<u8>> {
    let mut magic = Vec::new();
    stream.take(MAGIC_BYTES).read_to_end(&mut magic)?;
    Ok(magic)
}

struct Counted {
    file: Pinned,
    pass: Pass,
    context: Context,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.context.cancel.check()?;
        let length = self.file.read(buffer).map_err(Error::from)?;
        if self.pass != Pass::Peek {
            self.context.progress.bytes_read.add(length as u64);
        }
        Ok(length)
    }
}
