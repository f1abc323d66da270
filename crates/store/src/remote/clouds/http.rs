//! Plain and presigned URLs.

use std::io;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use bytes::Bytes;
use futures_util::StreamExt;
use marquet_flow::{Error, ErrorKind, Result};
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use url::Url;

use super::Connection;
use crate::remote::network::{Connector, client_defaults, retry_config, runtime};

/// One origin, as one user. All its URLs share a pool of connections.
#[derive(Debug)]
pub struct Web {
    connector: Connector,
    client: OnceLock<HttpClient>,
}

#[derive(Debug)]
struct Shared(HttpClient);

impl HttpConnector for Shared {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

impl Web {
    pub fn new(connector: Connector) -> Self {
        Self { connector, client: OnceLock::new() }
    }

    fn client(&self, url: &Url) -> Result<HttpClient> {
        if let Some(client) = self.client.get() {
            return Ok(client.clone());
        }
        let mut headers = HeaderMap::new();
        if !url.username().is_empty() {
            let login: Vec<u8> =
                percent_decode_str(&format!("{}:{}", url.username(), url.password().unwrap_or_default()))
                    .collect();
            let mut value =
                HeaderValue::try_from(format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(login)))
                    .map_err(Error::internal)?;
            value.set_sensitive(true);
            // The client drops this header when a redirect leaves the host.
            headers.insert("authorization", value);
        }
        let options = client_defaults(Some(url.as_str()))
            .into_iter()
            .fold(ClientOptions::new(), |options, (key, value)| options.with_config(key, value));
        // A plain URL may redirect to a secure one.
        let options = options.with_no_system_certificates(false).with_default_headers(headers);
        let client = self.connector.connect(&options).map_err(Error::internal)?;
        Ok(self.client.get_or_init(|| client).clone())
    }

    /// A store whose root is the whole URL, query included.
    pub fn connect(&self, url: &Url) -> Result<Connection> {
        let builder = HttpBuilder::new().with_url(without_login(url)).with_retry(retry_config());
        let store = builder
            .with_http_connector(Shared(self.client(url)?))
            .build()
            .map_err(|_| Error::usage("the URL is not valid"))?;
        let login_hint = "If the URL is presigned, it may have expired".into();
        Ok(Connection {
            store: Arc::new(store),
            bucket: None,
            service: url.origin().ascii_serialization(),
            login_hint,
        })
    }
}

fn without_login(url: &Url) -> Url {
    let mut url = url.clone();
    url.set_username("").and(url.set_password(None)).ok();
    url.set_fragment(None);
    url
}

/// The body of one GET, for a server that does not serve ranges. It blocks, and cannot resume.
pub fn whole_body(web: &Web, url: &Url) -> Result<impl Iterator<Item = Result<Bytes>> + use<>> {
    let broken = || Error::new(ErrorKind::Io, "the connection broke, and the server cannot resume");
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() =
        without_login(url).as_str().parse().map_err(|_| io::Error::other("the URL is not valid"))?;
    let (runtime, client) = (runtime()?, web.client(url)?);
    let response = runtime.block_on(client.execute(request)).map_err(|_| broken())?;
    if !response.status().is_success() {
        return Err(Error::new(
            ErrorKind::Io,
            format!("the server answered with an error ({})", response.status()),
        ));
    }
    let mut body = response.into_body().bytes_stream();
    Ok(std::iter::from_fn(move || runtime.block_on(body.next()).map(|block| block.map_err(|_| broken()))))
}
