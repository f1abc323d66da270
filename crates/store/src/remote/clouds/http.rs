//! Plain and presigned URLs.

use std::io;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use base64::Engine;
use bytes::Bytes;
use futures_util::StreamExt;
use marquet_flow::{Error, ErrorKind, Result};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpRequestBody, HttpResponse,
    HttpService,
};
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, HeaderName, LOCATION, RANGE};
use reqwest::{Method, StatusCode};
use url::{Origin, Url};

use super::Connection;
use crate::remote::network::{CONNECT_TIMEOUT, Connector, READ_TIMEOUT, retry_config, runtime};

const MOST_REDIRECTS: usize = 10;

/// One origin, as one user. All its URLs share a pool of connections.
#[derive(Debug)]
pub struct Web {
    connector: Connector,
    /// They are marked as sensitive, so `Debug` hides them.
    credentials: HeaderMap,
    client: OnceLock<HttpClient>,
}

/// Adds the credentials, and follows redirects itself so that no header of ours leaves the origin.
#[derive(Debug)]
struct Redirecting {
    client: reqwest::Client,
    origin: Origin,
    credentials: HeaderMap,
}

/// Where a response came from in the end.
#[derive(Clone)]
pub struct FinalUrl(pub Url);

#[async_trait]
impl HttpService for Redirecting {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let failure = |cause: &str| HttpError::new(HttpErrorKind::Unknown, io::Error::other(cause));
        let mut url = Url::parse(&request.uri().to_string()).map_err(|_| failure("the URL is not valid"))?;
        request.headers_mut().extend(self.credentials.clone());
        for _ in 0..MOST_REDIRECTS {
            let mut response = self.client.call(request.clone()).await?;
            let location =
                response.headers().get(LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok());
            let Some(next) = location.filter(|_| response.status().is_redirection()) else {
                response.extensions_mut().insert(FinalUrl(url));
                return Ok(response);
            };
            if ![StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&response.status())
                && request.method() == Method::POST
            {
                (*request.method_mut(), *request.body_mut()) = (Method::GET, HttpRequestBody::empty());
            }
            if next.origin() != self.origin {
                let is_harmless = |name: &HeaderName| {
                    name == RANGE || ["if-match", "accept", "content-type"].contains(&name.as_str())
                };
                let kept = request.headers().iter().filter(|(name, _)| is_harmless(name));
                *request.headers_mut() = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
            }
            url = without_login(&next);
            *request.uri_mut() = url.as_str().parse().map_err(|_| failure("a redirect is not valid"))?;
        }
        Err(failure("it redirects in a circle"))
    }
}

/// Headers whose values are never shown.
pub fn header_map<'a>(headers: impl Iterator<Item = (&'a str, &'a str)>) -> Result<HeaderMap> {
    let parse = |(name, value): (&str, &str)| {
        let mut value = HeaderValue::try_from(value.trim()).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name.trim()).ok()?, value))
    };
    headers
        .map(parse)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::usage("a header is not of the form NAME=VALUE"))
}

/// The header for the user name and password in a URL.
pub fn login_of(url: &Url) -> Result<HeaderMap> {
    let login: Vec<u8> =
        percent_decode_str(&format!("{}:{}", url.username(), url.password().unwrap_or_default())).collect();
    let value = format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(login));
    header_map([(AUTHORIZATION.as_str(), value.as_str())].into_iter().filter(|_| !url.username().is_empty()))
}

#[derive(Debug)]
struct Shared(HttpClient);

impl HttpConnector for Shared {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

impl Web {
    pub fn new(connector: Connector, credentials: HeaderMap) -> Self {
        Self { connector, credentials, client: OnceLock::new() }
    }

    pub fn client(&self, url: &Url) -> Result<HttpClient> {
        if let Some(client) = self.client.get() {
            return Ok(client.clone());
        }
        let mut credentials = self.credentials.clone();
        credentials.extend(login_of(url)?);
        let client = self.connector.watched(|| {
            let builder = reqwest::Client::builder()
                .user_agent(concat!("marquet/", env!("CARGO_PKG_VERSION")))
                .http1_only();
            let builder = builder.connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT);
            let client = builder.redirect(reqwest::redirect::Policy::none()).build();
            client.map(|client| HttpClient::new(Redirecting { client, origin: url.origin(), credentials }))
        });
        let client = client.map_err(Error::internal)?;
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

pub fn without_login(url: &Url) -> Url {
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
