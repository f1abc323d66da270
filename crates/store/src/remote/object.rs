use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use marquet_flow::{Cancel, Context, Error, ErrorKind, Pending, Result};
use object_store::path::Path;
use object_store::{GetOptions, GetRange, ObjectStoreExt};

use super::Client;
use super::client::key_path;
use crate::input::changed;
use crate::location::Cloud;
use crate::{Fetch, Location, Storage};

/// The request that finds a file's size also brings this much of it.
pub const PROBE_BYTES: u64 = 64 << 10;

/// One remote file.
#[derive(Clone)]
pub struct Object {
    pub client: Arc<Client>,
    pub path: Path,
    pub location: Location,
    version: Option<String>,
    /// The offset and the bytes that the probe brought.
    probed: Option<(u64, Bytes)>,
}

impl Object {
    pub fn new(storage: &Storage, location: &Location) -> Result<Self> {
        let (client, path) = match location {
            Location::Object { bucket, key } => (storage.client(bucket)?, key_path(key)?),
            _ => return Err(Error::usage("only s3:// is supported")),
        };
        Ok(Self { client, path, location: location.clone(), version: None, probed: None })
    }

    pub fn pinned_to(self, version: Option<String>) -> Self {
        Self { version, ..self }
    }

    pub fn version(&self) -> Option<String> {
        self.version.clone()
    }

    pub fn cloud(&self) -> Option<Cloud> {
        if let Location::Object { bucket, .. } = &self.location { Some(bucket.cloud) } else { None }
    }

    pub fn spawn<T: Send + 'static>(
        &self,
        cancel: &Cancel,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Pending<T> {
        self.client.spawn(cancel, Some(&self.location), request)
    }

    /// Finds the size and version with a GET of the end that will be read first. Unlike a HEAD, that saves
    /// a round trip, works on presigned URLs, and explains its failures.
    pub fn probe(self, context: &Context) -> Result<(Self, u64)> {
        let starts_at_footer = self.location.name().ends_with("parquet") && self.cloud() != Some(Cloud::Az);
        let range =
            if starts_at_footer { GetRange::Suffix(PROBE_BYTES) } else { GetRange::Bounded(0..PROBE_BYTES) };
        let (store, path) = (self.client.connection.store.clone(), self.path.clone());
        let request = async move {
            match store.get_opts(&path, GetOptions::new().with_range(Some(range))).await {
                Ok(result) => Ok((result.meta.clone(), result.range.start, result.bytes().await?)),
                // No range of an empty file can be had.
                Err(error) if error.to_string().contains("status code: 416") => {
                    Ok((store.head(&path).await?, 0, Bytes::new()))
                }
                Err(error) => Err(error),
            }
        };
        let (meta, offset, bytes) = self.spawn(&context.cancel, request).wait()?;
        context.progress.bytes_read.add(bytes.len() as u64);
        Ok((Self { version: meta.e_tag, probed: Some((offset, bytes)), ..self }, meta.size))
    }

    pub fn exists(&self, context: &Context) -> Result<bool> {
        let (store, path) = (self.client.connection.store.clone(), self.path.clone());
        match self.spawn(&context.cancel, async move { store.head(&path).await }).wait() {
            // Credentials may allow writing and not reading; the conditional write still protects the file.
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Access) => Ok(false),
            found => found.map(|_| true),
        }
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
        let (store, path) = (self.client.connection.store.clone(), self.path.clone());
        let (version, progress) = (self.version.clone(), context.progress.clone());
        Fetch::Remote(self.spawn(&context.cancel, async move {
            // A weak ETag never satisfies If-Match, and some servers ignore the header, so it is compared too.
            let strong = version.as_ref().filter(|version| !version.starts_with("W/"));
            let options = GetOptions::new().with_range(Some(range.clone())).with_if_match(strong.map(quoted));
            let result = store.get_opts(&path, options).await?;
            let differs =
                version.as_ref().zip(result.meta.e_tag.as_ref()).is_some_and(|(a, b)| quoted(a) != quoted(b));
            if differs || result.range != range {
                return Err(object_store::Error::Generic { store: "marquet", source: Box::new(changed()) });
            }
            let bytes = result.bytes().await?;
            progress.bytes_read.add(bytes.len() as u64);
            Ok(bytes)
        }))
    }
}

/// Listings and headers disagree on whether an ETag has its quotes.
fn quoted(version: impl AsRef<str>) -> String {
    format!("\"{}\"", version.as_ref().trim_matches('"'))
}
