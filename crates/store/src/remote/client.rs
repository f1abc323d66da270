use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::TryStreamExt;
use marquet_flow::{Cancel, Context, Error, Pending, Result};
use object_store::multipart::MultipartStore;
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta, ObjectStore};

use super::explain::explain;
use super::{Network, s3};
use crate::list::Search;
use crate::location::{Bucket, Cloud};
use crate::{FileRef, Location, Storage};

/// A configured store, with the words that its errors need.
pub struct Connection {
    pub store: Arc<dyn ObjectStore>,
    pub multipart: Option<Arc<dyn MultipartStore>>,
    /// The endpoint, without secrets.
    pub service: String,
    pub login_hint: String,
}

/// The way to one bucket.
pub struct Client {
    pub connection: Connection,
    network: Arc<Network>,
}

impl Client {
    pub fn for_bucket(storage: &Storage, bucket: &Bucket) -> Result<Self> {
        let connection = match bucket.cloud {
            Cloud::S3 => s3::connect(storage, &bucket.name)?,
            _ => return Err(Error::usage("only s3:// is supported")),
        };
        Ok(Self { connection, network: storage.network.clone() })
    }

    /// Starts a request. Its error is explained, and names `file` if there is one.
    pub fn spawn<T: Send + 'static>(
        self: &Arc<Self>,
        cancel: &Cancel,
        file: Option<&Location>,
        request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let (client, file) = (self.clone(), file.cloned());
        self.network.spawn(cancel, async move {
            request.await.map_err(|error| {
                let error = explain(&error, &client.connection.service, &client.connection.login_hint);
                file.into_iter().fold(error, Error::in_file)
            })
        })
    }

    /// One flat listing, or else a walk by levels where that avoids listing what cannot match.
    pub fn list(
        self: &Arc<Self>,
        bucket: &Bucket,
        search: &Search,
        context: &Context,
    ) -> Result<Vec<(String, FileRef)>> {
        let by_level = search.filter.is_some() || search.depth == Some(1);
        let start = |prefix: Path| {
            let store = self.connection.store.clone();
            self.spawn(&context.cancel, None, async move {
                if by_level {
                    let ListResult { common_prefixes, objects, .. } =
                        store.list_with_delimiter(Some(&prefix)).await?;
                    return Ok((common_prefixes, objects));
                }
                Ok((Vec::new(), store.list(Some(&prefix)).try_collect::<Vec<ObjectMeta>>().await?))
            })
        };
        let below = |path: &Path| path.as_ref().strip_prefix(search.root).map(str::to_owned);
        let (mut listings, mut found) = (VecDeque::from([start(key_path(search.root)?)]), Vec::new());
        while let Some(listing) = listings.pop_front() {
            let (directories, objects) = listing.wait()?;
            let entered =
                directories.into_iter().filter(|path| below(path).is_some_and(|path| search.enters(&path)));
            listings.extend(entered.map(start));
            for object in objects {
                let Some(path) = below(&object.location).filter(|path| search.takes(path)) else { continue };
                let location = Location::Object { bucket: bucket.clone(), key: object.location.into() };
                found.push((path, FileRef { location, size: Some(object.size), version: object.e_tag }));
            }
        }
        Ok(found)
    }
}

pub fn key_path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::usage(format!("the key is not valid: {error}")))
}
