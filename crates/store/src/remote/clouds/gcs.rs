use marquet_flow::Result;
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::{Connection, Settings, checked_endpoint, file_in_home, firmware_says, variable};
use crate::Storage;
use crate::remote::network::{Connector, client_defaults, retry_config};

const SERVICE: &str = "Google Cloud Storage";
const GCLOUD_LOGIN: &str = ".config/gcloud/application_default_credentials.json";

pub fn connect(storage: &Storage, bucket: &str, connector: Connector) -> Result<Connection> {
    let mut settings = Settings::new(&storage.options, &[("base_url", "endpoint")]);
    // As in gcsfs, `token` is `anon`, the path of a key file, or a bearer token.
    let token = settings.take("token");
    let is_anonymous = settings.take_flag("anon")? == Some(true) || token.as_deref() == Some("anon");
    let token = token.filter(|_| !is_anonymous).map(|token| {
        (if token.ends_with(".json") { Key::ApplicationCredentials } else { Key::BearerToken }, token)
    });
    let has_metadata = settings.take_flag("instance_metadata")?.unwrap_or_else(is_on_google_cloud);
    let endpoint = checked_endpoint(settings.take("endpoint").or_else(|| variable("STORAGE_EMULATOR_HOST")))?;

    let defaults = client_defaults(endpoint.as_deref()).map(|(key, value)| (Key::Client(key), value));
    let configured = defaults
        .into_iter()
        .chain(endpoint.clone().map(|url| (Key::BaseUrl, url)))
        .chain(token)
        .chain(settings.rest(SERVICE)?);
    let builder = configured
        .fold(GoogleCloudStorageBuilder::from_env(), |builder, (key, value)| builder.with_config(key, value));

    let given = [Key::BearerToken, Key::ServiceAccount, Key::ServiceAccountKey, Key::ApplicationCredentials];
    let login = match () {
        () if is_anonymous => None,
        () if given.iter().any(|key| builder.get_config_value(key).is_some()) => {
            Some("the given key or token")
        }
        () if file_in_home(GCLOUD_LOGIN).is_some() => Some("`gcloud auth application-default login`"),
        () => has_metadata.then_some("the instance's service account"),
    };
    let builder = builder.with_skip_signature(login.is_none()).with_bucket_name(bucket);
    Connection::new(
        builder.with_retry(retry_config()).with_http_connector(connector).build(),
        SERVICE,
        endpoint.as_deref(),
        login,
    )
}

fn is_on_google_cloud() -> bool {
    ["GCE_METADATA_HOST", "K_SERVICE", "CLOUD_RUN_JOB"].iter().any(|name| variable(name).is_some())
        || firmware_says("product_name", "google")
}
