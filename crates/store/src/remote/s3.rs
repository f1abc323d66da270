use std::sync::Arc;

use marquet_flow::{Error, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::client::Connection;
use super::network::{client_options, retry_config};
use crate::Storage;

pub fn connect(storage: &Storage, bucket: &str) -> Result<Connection> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    for (name, value) in &storage.options.0 {
        let key =
            name.parse().map_err(|_| Error::usage(format!("{name:?} is not a storage option of S3")))?;
        builder = builder.with_config(key, value);
    }
    let endpoint = builder.get_config_value(&Key::Endpoint);
    let signs = builder.get_config_value(&Key::AccessKeyId).is_some();
    let store = builder
        .with_skip_signature(!signs)
        .with_client_options(client_options(endpoint.as_deref()))
        .with_retry(retry_config())
        .with_http_connector(storage.network.connector())
        .build()
        .map_err(Error::usage)?;
    let store = Arc::new(store);
    Ok(Connection {
        store: store.clone(),
        multipart: Some(store),
        service: endpoint.unwrap_or_else(|| "Amazon S3".into()),
        login_hint: "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into(),
    })
}
