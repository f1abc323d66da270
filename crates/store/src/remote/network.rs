//! The runtime, the limit on requests, and the HTTP layer under every store.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::select;
use marquet_flow::{Cancel, Context, Error, Pending, Progress, Result};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, HeaderValue, RetryConfig};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle};
use tokio::sync::Semaphore;

use crate::folder::JOURNAL;

const DEFAULT_MAX_REQUESTS: usize = 64;
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
pub const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// An endpoint that has never answered gets this many tries, so that a wrong address fails in seconds.
const FIRST_CONTACT_TRIES: usize = 3;

tokio::task_local! {
    /// Set around a request that must not replace an object, where object_store has no way to ask for that.
    pub static CREATE_ONLY: bool;
}

pub struct Network {
    permits: Arc<Semaphore>,
    progress: Arc<Progress>,
}

impl Network {
    pub fn new(context: &Context, max_requests: Option<usize>) -> Result<Self> {
        let max_requests = max_requests.unwrap_or(DEFAULT_MAX_REQUESTS).min(Semaphore::MAX_PERMITS);
        if max_requests == 0 {
            return Err(Error::usage("--max-requests must be at least 1"));
        }
        Ok(Self { permits: Arc::new(Semaphore::new(max_requests)), progress: context.progress.clone() })
    }

    /// Starts `request` when a permit is free, in the order of the calls. Cancellation abandons it.
    pub fn spawn<T: Send + 'static>(
        &self,
        cancel: &Cancel,
        request: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let (done, pending) = Pending::channel(cancel);
        let (permits, cancel) = (self.permits.clone(), cancel.clone());
        let runtime = match runtime() {
            Ok(runtime) => runtime,
            Err(error) => {
                done(Err(error));
                return pending;
            }
        };
        let work = Box::pin(async move {
            let _permit = permits.acquire().await;
            done(request.await);
        });
        let cancelled = Box::pin(async move {
            while !cancel.is_cancelled() {
                tokio::time::sleep(4 * Cancel::POLL).await;
            }
        });
        runtime.spawn(async { drop(select(work, cancelled).await) });
        pending
    }

    pub fn connector(&self) -> Connector {
        Connector { progress: self.progress.clone(), bucket_region: Arc::default() }
    }
}

/// The process's runtime. A forked child has none of its threads, so it starts its own.
pub fn runtime() -> Result<Handle> {
    static RUNTIME: Mutex<Option<(u32, Handle)>> = Mutex::new(None);
    let mut slot = RUNTIME.lock();
    if let Some((_, handle)) = slot.as_ref().filter(|(process, _)| *process == std::process::id()) {
        return Ok(handle.clone());
    }
    let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4).min(4));
    let runtime =
        Builder::new_multi_thread().worker_threads(threads).thread_name("marquet-io").enable_all().build()?;
    let handle = Box::leak(Box::new(runtime)).handle().clone();
    Ok(slot.insert((std::process::id(), handle)).1.clone())
}

/// Limits silence rather than total time, since a large body on a slow link takes as long as it takes.
pub fn client_defaults(endpoint: Option<&str>) -> [(ClientConfigKey, String); 5] {
    let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
    [
        (ClientConfigKey::Timeout, "24h".into()),
        (ClientConfigKey::ConnectTimeout, format!("{}s", CONNECT_TIMEOUT.as_secs())),
        (ClientConfigKey::ReadTimeout, format!("{}s", READ_TIMEOUT.as_secs())),
        (ClientConfigKey::AllowHttp, is_plain.to_string()),
        // Loading them takes longer than a request to a nearby server.
        (ClientConfigKey::NoSystemCertificates, is_plain.to_string()),
    ]
}

pub fn retry_config() -> RetryConfig {
    let backoff = BackoffConfig {
        init_backoff: Duration::from_millis(50),
        max_backoff: Duration::from_secs(10),
        base: 3.0,
    };
    RetryConfig { backoff, max_retries: 10, retry_timeout: Duration::from_secs(180) }
}

#[derive(Debug, Clone)]
pub struct Connector {
    progress: Arc<Progress>,
    pub bucket_region: Arc<OnceLock<String>>,
}

impl Connector {
    /// Counts the requests of the client that `build` makes.
    pub fn watched<E>(&self, build: impl FnOnce() -> Result<HttpClient, E>) -> Result<HttpClient, E> {
        // This fails only if the host program has installed a provider, and then that one serves.
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
        rustls::crypto::ring::default_provider().install_default().ok();
        Ok(HttpClient::new(Watched {
            client: build()?,
            connector: self.clone(),
            has_answered: AtomicBool::new(false),
            failures: AtomicUsize::new(0),
        }))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        self.watched(|| ReqwestConnector::default().connect(options))
    }
}

#[derive(Debug)]
struct Watched {
    client: HttpClient,
    connector: Connector,
    has_answered: AtomicBool,
    failures: AtomicUsize,
}

/// Whether it lists or deletes files, or begins or completes an upload.
fn is_store_command(query: &str) -> bool {
    let is_command = |pair: &str| ["list-type=2", "comp=list", "delete", "uploads="].contains(&pair);
    query.split('&').any(|pair| is_command(pair) || pair.starts_with("uploadId="))
}

/// object_store resumes a file's content that breaks off. Other answers it asks for again only if the request fails.
async fn buffered(response: HttpResponse) -> Result<HttpResponse, HttpError> {
    let (head, body) = response.into_parts();
    let body = body.bytes().await.map_err(|error| HttpError::new(HttpErrorKind::Request, error))?;
    Ok(HttpResponse::from_parts(head, body.into()))
}

#[async_trait]
impl HttpService for Watched {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        self.connector.progress.requests.add(1);
        if CREATE_ONLY.try_get().unwrap_or(false) && request.method() == "POST" {
            request.headers_mut().insert("if-none-match", HeaderValue::from_static("*"));
        }
        // A journal may have changed by the time that its answer would be resumed.
        let is_whole =
            request.uri().query().is_some_and(is_store_command) || request.uri().path().ends_with(JOURNAL);
        let response = match self.client.execute(request).await {
            Ok(response) if is_whole => buffered(response).await,
            streamed => streamed,
        };
        self.has_answered.fetch_or(response.is_ok(), Relaxed);
        if let Some(refusal) = response.as_ref().ok().filter(|response| matches!(response.status().as_u16(), 301 | 400))
            && let Some(region) = refusal.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok())
            // It becomes part of a host name.
            && region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        {
            self.connector.bucket_region.get_or_init(|| region.into());
        }
        response.map_err(|error| {
            let is_hopeless = error.kind() == HttpErrorKind::Connect
                && !self.has_answered.load(Relaxed)
                && self.failures.fetch_add(1, Relaxed) + 1 >= FIRST_CONTACT_TRIES;
            // object_store always retries the second kind, and never the first. Each write knows its own earlier try.
            match error.kind() {
                _ if is_hopeless => HttpError::new(HttpErrorKind::Unknown, error),
                HttpErrorKind::Interrupted | HttpErrorKind::Timeout => {
                    HttpError::new(HttpErrorKind::Request, error)
                }
                _ => error,
            }
        })
    }
}
