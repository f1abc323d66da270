use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use marquet_flow::{Context, Error, Result};
use object_store::HeaderMap;
use parking_lot::Mutex;
use url::{Origin, Position, Url};

use crate::Location;
use crate::location::Bucket;
use crate::remote::{Client, Network, Web, header_map, login_of};

/// Settings for the object stores, such as `endpoint` or `region`. `Debug` shows only their names.
#[derive(Clone, Default)]
pub struct StorageOptions(pub BTreeMap<String, String>);

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// A job's access to files under one set of options. It connects to a store on first use.
#[derive(Clone)]
pub struct Storage {
    pub(crate) context: Context,
    pub(crate) options: Arc<StorageOptions>,
    pub(crate) network: Arc<Network>,
    clients: Arc<Mutex<HashMap<Bucket, Arc<Client>>>>,
    /// By origin and login.
    webs: Arc<Mutex<HashMap<String, Arc<Web>>>>,
    /// For each origin that the user named.
    credentials: Arc<HashMap<Origin, HeaderMap>>,
}

impl Storage {
    pub fn new(context: &Context, options: &StorageOptions, max_requests: Option<usize>) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            options: Arc::new(options.clone()),
            network: Arc::new(Network::new(context, max_requests)?),
            clients: Arc::default(),
            webs: Arc::default(),
            credentials: Arc::default(),
        })
    }

    /// Access under other options, within the same limit on requests.
    pub fn with_options(&self, options: &StorageOptions) -> Self {
        Self { options: Arc::new(options.clone()), clients: Arc::default(), ..self.clone() }
    }

    /// Sends `headers`, and any login in their URLs, to the origins of these locations and to no other.
    pub fn with_headers<'a>(
        self,
        named: &[Location],
        headers: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        let (headers, mut credentials) = (header_map(headers)?, HashMap::new());
        for location in named {
            let Location::Http(url) = location else { continue };
            credentials.entry(url.origin()).or_insert_with(|| headers.clone()).extend(login_of(url)?);
        }
        if credentials.is_empty() && !headers.is_empty() {
            return Err(Error::usage("--header applies only to http(s) inputs"));
        }
        Ok(Self { credentials: Arc::new(credentials), ..self })
    }

    /// Access to object stores without credentials.
    pub fn anonymous(&self) -> Self {
        let kept =
            self.options.0.iter().filter(|(name, _)| name.contains("endpoint") || name.contains("region"));
        let options =
            kept.map(|(name, value)| (name.clone(), value.clone())).chain([("anon".into(), "true".into())]);
        self.with_options(&StorageOptions(options.collect()))
    }

    pub(crate) fn web(&self, url: &Url) -> Arc<Web> {
        let new = || {
            Arc::new(Web::new(
                self.network.connector(),
                self.credentials.get(&url.origin()).cloned().unwrap_or_default(),
            ))
        };
        self.webs.lock().entry(url[..Position::BeforePath].to_owned()).or_insert_with(new).clone()
    }

    pub(crate) fn client(&self, bucket: &Bucket) -> Result<Arc<Client>> {
        let mut clients = self.clients.lock();
        if !clients.contains_key(bucket) {
            clients.insert(bucket.clone(), Arc::new(Client::for_bucket(self, bucket)?));
        }
        Ok(clients[bucket].clone())
    }
}
