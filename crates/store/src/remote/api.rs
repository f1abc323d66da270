//! Whole requests to a JSON API.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;
use marquet_flow::{Context, Error, ErrorKind, Pending, Result};
use object_store::client::{HttpClient, HttpError, HttpErrorKind, HttpRequest};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Method, StatusCode};
use url::Url;

use super::clouds::http::{FinalUrl, header_map, without_login};
use crate::{Location, Storage};

const TRIES: u32 = 7;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// It is a POST if it has a body. It must only read, since it is repeated after a failure.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    pub url: Url,
    pub body: Option<String>,
    pub headers: Vec<(String, String)>,
}

pub struct Response {
    /// After any redirects.
    pub url: Url,
    pub status: u16,
    pub body: Bytes,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self { url, body: None, headers: Vec::new() }
    }
}

impl Response {
    /// The body of an error is not shown, since it may quote a key.
    pub fn successful(self) -> Result<Self> {
        let status = StatusCode::from_u16(self.status).map_err(Error::internal)?;
        let (kind, hint) = match self.status {
            200..300 => return Ok(self),
            401 | 403 => (ErrorKind::Access, "Give its credentials with --header"),
            404 => (ErrorKind::NotFound, "Check the URL"),
            400 | 422 => (ErrorKind::Io, "Check --search and the URL's query"),
            _ => (ErrorKind::Io, "Run the job again later"),
        };
        Err(Error::new(kind, format!("the server answered with an error ({status})")).with_hint(hint))
    }
}

impl Storage {
    /// Starts a request whose answer must fit in half the memory for morsels.
    pub fn request(&self, request: &Request, context: &Context) -> Result<Pending<Response>> {
        let mut sent = HttpRequest::new(request.body.clone().unwrap_or_default().into());
        *sent.uri_mut() =
            without_login(&request.url).as_str().parse().map_err(|_| Error::data("the URL is not valid"))?;
        *sent.headers_mut() = header_map(request.headers.iter().map(|(name, value)| (&**name, &**value)))?;
        sent.headers_mut()
            .entry(ACCEPT)
            .or_insert(HeaderValue::from_static("application/geo+json, application/json"));
        if request.body.is_some() {
            *sent.method_mut() = Method::POST;
            sent.headers_mut().entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
        }
        let (client, context, name) = (
            self.web(&request.url).client(&request.url)?,
            context.clone(),
            Location::Http(request.url.clone()),
        );
        Ok(self.network.spawn(&context.cancel.clone(), async move {
            with_retries(&client, sent, &context).await.map_err(|error| error.in_file(name))
        }))
    }
}

async fn with_retries(client: &HttpClient, request: HttpRequest, context: &Context) -> Result<Response> {
    for tries in 1.. {
        let asked_pause = match once(client, request.clone(), context).await? {
            Ok((response, _))
                if tries == TRIES || ![408, 429, 500, 502, 503, 504].contains(&response.status) =>
            {
                return Ok(response);
            }
            Ok((_, pause)) => pause,
            Err(error) if tries == TRIES || error.kind() == HttpErrorKind::Unknown => {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                let cause = causes
                    .last()
                    .map(ToString::to_string)
                    .filter(|cause| !cause.contains('?'))
                    .unwrap_or_default();
                return Err(Error::new(ErrorKind::Io, format!("the request kept failing ({cause})")));
            }
            Err(_) => None,
        };
        tokio::time::sleep(asked_pause.unwrap_or(FIRST_PAUSE * 2u32.pow(tries - 1)).min(LONGEST_PAUSE)).await;
    }
    unreachable!("the last try returns")
}

/// The inner error is one of transport. A response comes with the pause that it asks for.
async fn once(
    client: &HttpClient,
    request: HttpRequest,
    context: &Context,
) -> Result<Result<(Response, Option<Duration>), HttpError>> {
    let (head, body) = match client.execute(request).await {
        Ok(response) => response.into_parts(),
        Err(error) => return Ok(Err(error)),
    };
    let (mut blocks, mut body, share) = (body.bytes_stream(), Vec::new(), &context.memory.morsels);
    while let Some(block) = blocks.next().await {
        let block = match block {
            Ok(block) => block,
            Err(error) => return Ok(Err(HttpError::new(HttpErrorKind::Interrupted, error))),
        };
        context.progress.bytes_read.add(block.len() as u64);
        body.extend_from_slice(&block);
        if body.len() > share.capacity() / 2 {
            return Err(share.refusal(4 * body.len(), "one answer of the server"));
        }
    }
    let FinalUrl(url) =
        head.extensions.get().cloned().ok_or_else(|| Error::internal("a response has no URL"))?;
    let pause = head
        .headers
        .get(RETRY_AFTER)
        .and_then(|seconds| seconds.to_str().ok()?.parse().ok())
        .map(Duration::from_secs);
    Ok(Ok((Response { url, status: head.status.as_u16(), body: body.into() }, pause)))
}
