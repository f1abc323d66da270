//! How each store is configured, and where its credentials come from.
//!
//! A cloud's metadata service is asked only on a machine that is seen to be in that cloud. Anywhere else the
//! wait for it would stall every read of a public bucket.

mod aws_profile;
pub mod azure;
pub mod gcs;
pub mod http;
pub mod s3;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use marquet_flow::{Error, Result};
use object_store::ObjectStore;
use object_store::list::PaginatedListStore;
use object_store::multipart::MultipartStore;
use url::Url;

use crate::StorageOptions;

const ANONYMOUS_HINT: &str = "No credentials were sent, since none were found or the storage options say to be anonymous. Log in with the cloud's own tool, or set its variables";

/// A configured store, with the words that its errors need.
pub struct Connection {
    pub store: Arc<dyn ObjectStore>,
    pub bucket: Option<Arc<dyn BucketStore>>,
    /// The endpoint, without secrets.
    pub service: String,
    pub login_hint: String,
}

/// What the clouds can do and plain HTTP cannot.
pub trait BucketStore: MultipartStore + PaginatedListStore {}

impl<T: MultipartStore + PaginatedListStore> BucketStore for T {}

impl Connection {
    pub fn bucket(&self) -> object_store::Result<&dyn BucketStore> {
        self.bucket
            .as_deref()
            .ok_or_else(|| object_store::Error::NotSupported { source: "it is not a bucket".into() })
    }

    /// `login` is where the credentials came from, if there are any.
    fn new<S: ObjectStore + BucketStore>(
        store: object_store::Result<S>,
        service: &str,
        endpoint: Option<&str>,
        login: Option<&str>,
    ) -> Result<Self> {
        let store = Arc::new(store.map_err(|error| {
            Error::usage(format!("{service} is not configured correctly ({})", first_clause(&error)))
        })?);
        let login_hint = login.map_or(ANONYMOUS_HINT.into(), |login| {
            format!("The credentials came from {login}; for public data, give --storage-option anon=true")
        });
        let origin = endpoint
            .and_then(|endpoint| Url::parse(endpoint).ok())
            .map(|url| url.origin().ascii_serialization());
        Ok(Self {
            store: store.clone(),
            bucket: Some(store),
            service: origin.unwrap_or_else(|| service.into()),
            login_hint,
        })
    }
}

/// What follows the first clause may quote a setting's value.
fn first_clause(error: &object_store::Error) -> String {
    let text = std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string);
    text.split([':', '"']).next().unwrap_or_default().trim().to_owned()
}

/// The user's options. Ours are taken out one by one, and object_store gets the rest.
struct Settings(BTreeMap<String, String>);

impl Settings {
    /// `aliases` pairs other tools' names with object_store's.
    fn new(options: &StorageOptions, aliases: &[(&str, &str)]) -> Self {
        let common = [("anonymous", "anon"), ("skip_signature", "anon"), ("endpoint_url", "endpoint")];
        let known = |name: &String| {
            aliases
                .iter()
                .chain(&common)
                .find(|(alias, _)| alias == name)
                .map_or(name.clone(), |(_, known)| (*known).into())
        };
        Self(options.0.iter().map(|(name, value)| (known(name), value.clone())).collect())
    }

    fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    fn take_flag(&mut self, name: &str) -> Result<Option<bool>> {
        let parse = |value: String| {
            value
                .to_lowercase()
                .parse()
                .map_err(|_| Error::usage(format!("the storage option {name} is true or false")))
        };
        self.take(name).map(parse).transpose()
    }

    fn rest<K: FromStr>(self, service: &str) -> Result<Vec<(K, String)>> {
        let unknown = |name: &str| Error::usage(format!("{name:?} is not a storage option of {service}"));
        self.0
            .into_iter()
            .map(|(name, value)| Ok((name.parse().map_err(|_| unknown(&name))?, value)))
            .collect()
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn file_in_home(path: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(path)).filter(|path| path.exists())
}

/// Whether a field of the machine's firmware holds `mark`.
fn firmware_says(field: &str, mark: &str) -> bool {
    std::fs::read_to_string(format!("/sys/class/dmi/id/{field}"))
        .is_ok_and(|text| text.to_lowercase().contains(mark))
}

fn checked_endpoint(endpoint: Option<String>) -> Result<Option<String>> {
    let is_valid =
        |endpoint: &String| Url::parse(endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    match endpoint {
        Some(endpoint) if !is_valid(&endpoint) => {
            Err(Error::usage("the endpoint must be a URL that starts with http:// or https://"))
        }
        endpoint => Ok(endpoint.map(|endpoint| endpoint.trim_end_matches('/').to_owned())),
    }
}
