use std::sync::{Arc, OnceLock};

use marquet_flow::{Cancel, Error, Pending, Result};
use object_store::path::Path;

use super::Network;
use super::clouds::{Connection, azure, gcs, s3};
use super::explain::explain;
use crate::location::{Bucket, Cloud};
use crate::{Location, Storage};

/// The way to one bucket, or to one URL.
pub struct Client {
    first: Arc<Connection>,
    /// S3 is tried in the configured region, which costs no request when that is right.
    relocation: Option<Relocation>,
    network: Arc<Network>,
}

struct Relocation {
    /// Set by the HTTP layer when a refusal names the bucket's own region.
    region: Arc<OnceLock<String>>,
    connect: s3::Connect,
    connection: OnceLock<Result<Arc<Connection>>>,
}

impl Client {
    pub fn for_bucket(storage: &Storage, bucket: &Bucket) -> Result<Self> {
        let connector = storage.network.connector();
        Ok(match bucket.cloud {
            Cloud::Gs => Self::new(gcs::connect(storage, &bucket.name, connector)?, storage),
            Cloud::Az => Self::new(azure::connect(storage, &bucket.name, connector)?, storage),
            Cloud::S3 => {
                let (region, connect) =
                    (connector.bucket_region.clone(), s3::configure(storage, &bucket.name, connector)?);
                let first = Self::new(connect(None)?, storage);
                Self {
                    relocation: Some(Relocation { region, connect, connection: OnceLock::new() }),
                    ..first
                }
            }
        })
    }

    pub fn new(connection: Connection, storage: &Storage) -> Self {
        Self { first: Arc::new(connection), relocation: None, network: storage.network.clone() }
    }

    fn connection(&self) -> Result<Arc<Connection>> {
        let Some((relocation, region)) =
            self.relocation.as_ref().and_then(|relocation| Some((relocation, relocation.region.get()?)))
        else {
            return Ok(self.first.clone());
        };
        relocation.connection.get_or_init(|| (relocation.connect)(Some(region)).map(Arc::new)).clone()
    }

    /// Starts a request, and repeats it once if its failure reveals the bucket's region. Its error is explained,
    /// and names `file` if there is one.
    pub fn spawn<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send>(
        self: &Arc<Self>,
        cancel: &Cancel,
        file: Option<&Location>,
        request: impl Fn(Arc<Connection>) -> F + Send + 'static,
    ) -> Pending<T> {
        let (client, file) = (self.clone(), file.cloned());
        self.network.spawn(cancel, async move {
            let used = client.connection()?;
            let mut outcome = request(used.clone()).await;
            if outcome.is_err() && !Arc::ptr_eq(&used, &client.connection()?) {
                outcome = request(client.connection()?).await;
            }
            outcome.map_err(|error| {
                file.into_iter().fold(explain(&error, &used.service, &used.login_hint), Error::in_file)
            })
        })
    }
}

pub fn key_path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::usage(format!("the key is not valid: {error}")))
}
