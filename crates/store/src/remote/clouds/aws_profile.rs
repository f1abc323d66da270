//! `~/.aws`, through the AWS SDK's own reader: keys, SSO, assumed roles and credential processes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::BehaviorVersion;
use aws_config::profile::{ProfileFileCredentialsProvider, ProfileFileRegionProvider};
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_types::region::Region;
use aws_types::service_config::ServiceConfigKey;
use marquet_flow::{Error, ErrorKind, Result};
use object_store::CredentialProvider;
use object_store::aws::{AwsCredential, AwsCredentialProvider};
use tokio::sync::Mutex;

use super::variable;
use crate::Storage;

/// Credentials are renewed this long before they expire.
const RENEWAL_MARGIN: Duration = Duration::from_secs(120);

pub struct Profile {
    pub name: String,
    pub region: Option<String>,
    /// From the environment or the profile, whichever the `aws` command would use.
    pub endpoint: Option<String>,
    pub credentials: Option<AwsCredentialProvider>,
}

impl Profile {
    pub fn load(named: Option<String>, wants_credentials: bool, storage: &Storage) -> Result<Self> {
        let chosen = named.or_else(|| variable("AWS_PROFILE"));
        let load = async move {
            let name = chosen.clone().unwrap_or_else(|| "default".into());
            let http = aws_smithy_http_client::Builder::new()
                .tls_provider(Provider::Rustls(CryptoMode::Ring))
                .build_https();
            let regions = ProfileFileRegionProvider::builder().profile_name(&name).build();
            // Both providers are given, since the default chains would wait for the metadata service.
            let loader = aws_config::defaults(BehaviorVersion::latest())
                .profile_name(&name)
                .region(regions)
                .no_credentials();
            let config = loader.http_client(http.clone()).load().await;
            let key = ServiceConfigKey::builder()
                .service_id("S3")
                .env("AWS_ENDPOINT_URL")
                .profile("endpoint_url")
                .build();
            let endpoint =
                config.service_config().zip(key.ok()).and_then(|(services, key)| services.load_config(key));
            let region = config.region().cloned();
            let context = ProviderConfig::without_region()
                .with_region(region.clone().or(Some(Region::new("us-east-1"))))
                .with_http_client(http);
            let source =
                ProfileFileCredentialsProvider::builder().configure(&context).profile_name(&name).build();
            let credentials = match if wants_credentials {
                Some(source.provide_credentials().await)
            } else {
                None
            } {
                None => None,
                Some(Err(CredentialsError::CredentialsNotLoaded(_))) => None,
                // A default profile that only sets a region is no reason to fail.
                Some(Err(error)) if chosen.is_none() && root_cause(&error).contains("not defined") => None,
                Some(first) => {
                    let current = Mutex::new(first.map_err(|error| refusal(&name, &error))?);
                    Some(Arc::new(Renewed { name: name.clone(), source, current }) as AwsCredentialProvider)
                }
            };
            Ok(Self { name, region: region.map(|region| region.to_string()), endpoint, credentials })
        };
        storage.network.spawn(&storage.context.cancel, load).wait()
    }
}

fn root_cause(error: &CredentialsError) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |&cause| cause.source());
    causes.last().map(|cause| cause.to_string().replace('\n', " ")).unwrap_or_default()
}

fn refusal(profile: &str, error: &CredentialsError) -> Error {
    Error::new(
        ErrorKind::Access,
        format!("the AWS profile {profile:?} gave no credentials ({})", root_cause(error)),
    )
    .with_hint("If it uses SSO, run `aws sso login`")
}

#[derive(Debug)]
struct Renewed {
    name: String,
    source: ProfileFileCredentialsProvider,
    current: Mutex<Credentials>,
}

#[async_trait]
impl CredentialProvider for Renewed {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut current = self.current.lock().await;
        if current.expiry().is_some_and(|expiry| expiry < SystemTime::now() + RENEWAL_MARGIN) {
            let failure = |error| object_store::Error::Generic {
                store: "S3",
                source: Box::new(refusal(&self.name, &error)),
            };
            *current = self.source.provide_credentials().await.map_err(failure)?;
        }
        Ok(Arc::new(AwsCredential {
            key_id: current.access_key_id().into(),
            secret_key: current.secret_access_key().into(),
            token: current.session_token().map(Into::into),
        }))
    }
}
