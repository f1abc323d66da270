use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use marquet_flow::{Cancel, Context, Pending, Result};
use object_store::path::Path;
use object_store::{Error as StoreError, GetOptions, GetRange, ObjectMeta, ObjectStoreExt};

use super::Client;
use super::client::key_path;
use super::clouds::Connection;
use crate::input::changed;
use crate::location::Cloud;
use crate::{Fetch, FileRef, Location, Storage};

/// The request that finds a file's size also brings this much of it.
pub const PROBE_BYTES: u64 = 64 << 10;

/// One remote file.
#[derive(Clone)]
pub struct Object {
    client: Arc<Client>,
    path: Path,
    pub file: FileRef,
    /// The offset and the bytes that the probe brought.
    probed: Option<(u64, Bytes)>,
}

impl Object {
    /// A file whose size and version are not known.
    pub fn at(storage: &Storage, location: &Location) -> Result<Self> {
        Self::new(storage, FileRef { location: location.clone(), size: None, version: None })
    }

    pub fn new(storage: &Storage, file: FileRef) -> Result<Self> {
        let (client, path) = match &file.location {
            Location::Object { bucket, key } => (storage.client(bucket)?, key_path(key)?),
            Location::Http(url) => {
                (Arc::new(Client::new(storage.web(url).connect(url)?, storage)), Path::default())
            }
            Location::Standard | Location::Local(_) => unreachable!("only remote locations are objects"),
        };
        Ok(Self { client, path, file, probed: None })
    }

    pub fn cloud(&self) -> Option<Cloud> {
        if let Location::Object { bucket, .. } = &self.file.location { Some(bucket.cloud) } else { None }
    }

    pub fn spawn<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send>(
        &self,
        cancel: &Cancel,
        request: impl FnOnce(Arc<Connection>, Path) -> F + Clone + Send + 'static,
    ) -> Pending<T> {
        let path = self.path.clone();
        self.client.spawn(cancel, Some(&self.file.location), move |connection| {
            request.clone()(connection, path.clone())
        })
    }

    /// Finds the size and version with a GET of the end that will be read first. Unlike a HEAD, that saves a round
    /// trip, works on presigned URLs, and explains its failures. The size stays unknown if ranges are not served.
    pub fn probe(self, context: &Context) -> Pending<Self> {
        // Azure serves no ranges that count from the end, and an HTTP URL may be Azure's.
        let is_azure = self.cloud() == Some(Cloud::Az)
            || matches!(&self.file.location, Location::Http(url) if url.as_str().contains(".core.windows.net"));
        let starts_at_footer = self.file.location.name().ends_with("parquet");
        let range = match (starts_at_footer, is_azure) {
            (true, false) => GetRange::Suffix(PROBE_BYTES),
            (true, true) => GetRange::Bounded(0..1),
            (false, _) => GetRange::Bounded(0..PROBE_BYTES),
        };
        let (object, progress) = (self.clone(), context.progress.clone());
        self.spawn(&context.cancel, async move |connection, path| {
            let get = async |range| {
                connection.store.get_opts(&path, GetOptions::new().with_range(Some(range))).await
            };
            let mut result = get(range).await;
            if starts_at_footer
                && object.cloud().is_none()
                && matches!(result, Err(StoreError::NotSupported { .. } | StoreError::Generic { .. }))
            {
                result = get(GetRange::Bounded(0..1)).await;
            }
            let (size, version, probed) = match result {
                Ok(result) => (
                    Some(result.meta.size),
                    Some(version_of(&result.meta)),
                    Some((result.range.start, result.bytes().await?)),
                ),
                Err(StoreError::NotSupported { .. }) => (None, None, None),
                // No range of an empty file can be had.
                Err(error)
                    if ["status code: 416", "non-partial"]
                        .iter()
                        .any(|sign| error.to_string().contains(sign)) =>
                {
                    let is_empty = object.cloud().is_none() || connection.store.head(&path).await?.size == 0;
                    if is_empty { (Some(0), None, None) } else { return Err(error) }
                }
                Err(error) => return Err(error),
            };
            progress.bytes_read.add(probed.as_ref().map_or(0, |(_, bytes)| bytes.len() as u64));
            Ok(Self { file: FileRef { size, version, ..object.file }, probed, ..object })
        })
    }

    pub fn exists(&self, context: &Context) -> Pending<bool> {
        self.spawn(&context.cancel, async |connection, path| match connection.store.head(&path).await {
            // Credentials may allow writing and not reading; the conditional write still protects the file.
            Err(StoreError::NotFound { .. } | StoreError::PermissionDenied { .. }) => Ok(false),
            found => found.map(|_| true),
        })
    }

    /// Runs to its end even in a cancelled job. A file that is already gone is no error.
    pub fn delete(&self) -> Pending<()> {
        self.spawn(&Cancel::default(), async |connection, path| match connection.store.delete(&path).await {
            Err(StoreError::NotFound { .. }) => Ok(()),
            deleted => deleted,
        })
    }

    /// The part of the file that finding it has already brought.
    pub fn probed(&self) -> Option<Range<u64>> {
        self.probed.as_ref().map(|(offset, bytes)| *offset..offset + bytes.len() as u64)
    }

    /// A body that breaks off is resumed from its last byte by object_store.
    pub fn fetch(&self, range: Range<u64>, context: &Context) -> Fetch {
        let known = self.probed.as_ref().and_then(|(offset, bytes)| {
            let (start, end) = (range.start.checked_sub(*offset)? as usize, (range.end - offset) as usize);
            (end <= bytes.len()).then(|| bytes.slice(start..end))
        });
        if let Some(bytes) = known.or_else(|| range.is_empty().then(Bytes::new)) {
            return Fetch::Local(Box::new(|| Ok(bytes)));
        }
        let (size, version, progress) =
            (self.file.size, self.file.version.as_deref().map(quoted), context.progress.clone());
        Fetch::Remote(self.spawn(&context.cancel, async move |connection, path| {
            let changed = || StoreError::Generic { store: "marquet", source: Box::new(changed()) };
            // Weak versions never satisfy If-Match, and some servers ignore the header, so the answer is checked too.
            let strong = version.clone().filter(|version| !version.starts_with("\"W/"));
            let options = GetOptions::new().with_range(Some(range.clone())).with_if_match(strong);
            let result = match connection.store.get_opts(&path, options).await {
                Err(StoreError::NotFound { .. }) => return Err(changed()),
                result => result?,
            };
            if version.is_some_and(|version| version != quoted(&version_of(&result.meta)))
                || size != Some(result.meta.size)
                || result.range != range
            {
                return Err(changed());
            }
            let bytes = result.bytes().await?;
            progress.bytes_read.add(bytes.len() as u64);
            Ok(bytes)
        }))
    }
}

/// The ETag, or else a weak one made of the time of the last change.
fn version_of(meta: &ObjectMeta) -> String {
    meta.e_tag.clone().unwrap_or_else(|| format!("W/{}", meta.last_modified.timestamp()))
}

/// Listings and headers disagree on whether an ETag has its quotes.
pub fn quoted(version: &str) -> String {
    format!("\"{}\"", version.trim_matches('"'))
}
