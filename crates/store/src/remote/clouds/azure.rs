use marquet_flow::{Error, Result};
use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::{Connection, Settings, checked_endpoint, file_in_home, firmware_says, variable};
use crate::Storage;
use crate::remote::network::{Connector, client_defaults, retry_config};

const SERVICE: &str = "Azure Blob Storage";
/// Every Azure virtual machine has this asset tag.
const ASSET_TAG: &str = "7783-7084-3265-9085-8269-3286-77";

pub fn connect(storage: &Storage, container: &str, connector: Connector) -> Result<Connection> {
    let mut settings = Settings::new(&storage.options, &[("key", "account_key")]);
    let is_anonymous = settings.take_flag("anon")? == Some(true);
    let has_metadata = settings.take_flag("instance_metadata")?;
    let has_metadata = has_metadata.unwrap_or_else(|| {
        variable("IDENTITY_ENDPOINT").is_some() || firmware_says("chassis_asset_tag", ASSET_TAG)
    });
    let inherited =
        variable("AZURE_STORAGE_CONNECTION_STRING").filter(|_| !settings.0.contains_key("account_name"));
    let connection_string = settings.take("connection_string").or(inherited).unwrap_or_default();

    // These are the names that the `az` command reads; object_store reads its own.
    let named = [("AZURE_STORAGE_ACCOUNT", Key::AccountName), ("AZURE_STORAGE_KEY", Key::AccessKey)];
    let configured = named
        .into_iter()
        .filter_map(|(name, key)| Some((key, variable(name)?)))
        .chain(parts_of(&connection_string))
        .chain(settings.rest(SERVICE)?);
    let mut builder = configured
        .fold(MicrosoftAzureBuilder::from_env(), |builder, (key, value)| builder.with_config(key, value));
    let endpoint = checked_endpoint(builder.get_config_value(&Key::Endpoint))?;
    builder = endpoint.clone().into_iter().fold(builder, MicrosoftAzureBuilder::with_endpoint);
    for (key, value) in client_defaults(endpoint.as_deref()) {
        if !storage.options.0.contains_key(key.as_ref()) {
            builder = builder.with_config(Key::Client(key), value);
        }
    }
    if builder.get_config_value(&Key::AccountName).is_none() {
        return Err(Error::usage("the Azure storage account is not named")
            .with_hint("Give --storage-option account_name=NAME, or set AZURE_STORAGE_ACCOUNT"));
    }

    let given = [Key::AccessKey, Key::SasKey, Key::Token, Key::ClientSecret, Key::FederatedTokenFile];
    let is_given = given.iter().any(|key| builder.get_config_value(key).is_some());
    let uses_command = !is_given
        && file_in_home(".azure/msal_token_cache.json")
            .or_else(|| file_in_home(".azure/msal_token_cache.bin"))
            .is_some();
    let login = match () {
        () if is_anonymous => None,
        () if is_given => Some("the given key, token or secret"),
        () if uses_command || storage.options.0.contains_key("use_azure_cli") => Some("`az login`"),
        () => has_metadata.then_some("the machine's managed identity"),
    };
    if uses_command {
        builder = builder.with_use_azure_cli(true);
    }
    let builder = builder.with_skip_signature(login.is_none()).with_container_name(container);
    Connection::new(
        builder.with_retry(retry_config()).with_http_connector(connector).build(),
        SERVICE,
        endpoint.as_deref(),
        login,
    )
}

fn parts_of(connection_string: &str) -> Vec<(Key, String)> {
    let part = |wanted: &str| {
        connection_string
            .split(';')
            .filter_map(|part| part.split_once('='))
            .find(|(name, _)| name.trim() == wanted)
            .map(|(_, value)| value.to_owned())
    };
    let by_suffix = || Some(format!("https://{}.blob.{}", part("AccountName")?, part("EndpointSuffix")?));
    let endpoint = part("BlobEndpoint").or_else(by_suffix);
    // A string for a shared access signature names its account only in the endpoint.
    let in_endpoint = || Some(endpoint.as_ref()?.split_once("://")?.1.split('.').next()?.to_owned());
    let account = part("AccountName").or_else(in_endpoint);
    let parts = [
        (Key::AccountName, account),
        (Key::AccessKey, part("AccountKey")),
        (Key::SasKey, part("SharedAccessSignature")),
        (Key::Endpoint, endpoint),
    ];
    parts.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}
