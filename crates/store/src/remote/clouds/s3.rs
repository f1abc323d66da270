use marquet_flow::{Error, ErrorKind, Result};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};

use super::aws_profile::Profile;
use super::{Connection, Settings, checked_endpoint, firmware_says, variable};
use crate::Storage;
use crate::remote::network::{Connector, client_defaults, retry_config};

const SERVICE: &str = "Amazon S3";
const ALIASES: [(&str, &str); 6] = [
    ("key", "access_key_id"),
    ("aws_access_key_id", "access_key_id"),
    ("secret", "secret_access_key"),
    ("region_name", "region"),
    ("requester_pays", "request_payer"),
    ("aws_endpoint_url", "endpoint"),
];

/// Connects in the region that is given to it, or else in the configured one.
pub type Connect = Box<dyn Fn(Option<&str>) -> Result<Connection> + Send + Sync>;

/// Looks for credentials in the order that the `aws` command does.
pub fn configure(storage: &Storage, bucket: &str, connector: Connector) -> Result<Connect> {
    let mut settings = Settings::new(&storage.options, &ALIASES);
    let (is_anonymous, named) = (settings.take_flag("anon")? == Some(true), settings.take("profile"));
    let has_metadata = settings.take_flag("instance_metadata")?.unwrap_or_else(is_on_ec2);
    let (given_endpoint, has_given_keys) =
        (settings.take("endpoint"), settings.0.contains_key("access_key_id"));
    let has_keys = has_given_keys || named.is_none() && variable("AWS_ACCESS_KEY_ID").is_some();
    let profile = Profile::load(named.clone(), !is_anonymous && !has_keys, storage)?;
    let endpoint =
        checked_endpoint(given_endpoint.or(profile.endpoint).or_else(|| variable("AWS_ENDPOINT")))?;

    // The environment is read here, since a session token from it must not join keys from elsewhere.
    let is_inherited = |key: &Key| match key {
        Key::AccessKeyId | Key::SecretAccessKey | Key::Token => has_keys && !has_given_keys,
        _ => !key.as_ref().starts_with("aws_endpoint") || *key == Key::StsEndpoint,
    };
    let inherited = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with("AWS_") && !value.is_empty())?.to_lowercase();
        Some((name.parse().ok().filter(is_inherited)?, value.into_string().ok()?))
    });
    let defaults = client_defaults(endpoint.as_deref()).map(|(key, value)| (Key::Client(key), value));
    let configured = defaults
        .into_iter()
        .chain(
            profile
                .region
                .filter(|_| variable("AWS_DEFAULT_REGION").is_none())
                .map(|region| (Key::Region, region)),
        )
        .chain(
            variable("AWS_EC2_METADATA_SERVICE_ENDPOINT")
                .map(|url| (Key::MetadataEndpoint, url.trim_end_matches('/').into())),
        )
        .chain(inherited)
        .chain(endpoint.clone().map(|endpoint| (Key::Endpoint, endpoint)))
        .chain(settings.rest(SERVICE)?);
    let mut builder =
        configured.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));

    let has = |key| builder.get_config_value(&key).is_some();
    let login = match () {
        () if is_anonymous => None,
        () if has_given_keys => Some("--storage-option".to_owned()),
        () if has_keys => Some("AWS_ACCESS_KEY_ID".to_owned()),
        () if profile.credentials.is_some() => Some(format!("the profile {:?}", profile.name)),
        () if named.is_some() => {
            return Err(Error::new(
                ErrorKind::Access,
                format!("the AWS profile {:?} does not exist or has no credentials", profile.name),
            ));
        }
        () if has(Key::WebIdentityTokenFile) => Some("the web identity token".to_owned()),
        () if has(Key::ContainerCredentialsRelativeUri) || has(Key::ContainerCredentialsFullUri) => {
            Some("the container's role".to_owned())
        }
        () => has_metadata.then(|| "the instance's role".to_owned()),
    };
    if let Some(credentials) = profile.credentials {
        builder = builder.with_credentials(credentials);
    }
    if login.is_none() {
        builder = builder.with_skip_signature(true);
    }
    let builder = builder.with_bucket_name(bucket).with_retry(retry_config()).with_http_connector(connector);
    Ok(Box::new(move |region| {
        let builder = region.into_iter().fold(builder.clone(), AmazonS3Builder::with_region);
        Connection::new(builder.build(), SERVICE, endpoint.as_deref(), login.as_deref())
    }))
}

fn is_on_ec2() -> bool {
    let is_disabled =
        variable("AWS_EC2_METADATA_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let is_named = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").is_some();
    !is_disabled
        && (is_named || firmware_says("sys_vendor", "amazon") || firmware_says("bios_version", "amazon"))
}
