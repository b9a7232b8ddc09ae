//! Where an Azure container is, and who signs for it: `fs.azure.*`, and else the environment.

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::settings::{
    BucketSettings, check_printable, endpoint_url, is_among, lacks_own_credentials, refused,
    variable, variables,
};
use super::{Bucket, Built, Connector, Settings, client_options, misconfigured, retries};
use crate::{Error, Result};

type Config = Vec<(Key, String)>;

/// The settings that say where credentials are sent.
const ENDPOINTS: [&str; 4] = [
    "abfs.endpoint",
    "account.oauth2.client.endpoint",
    "account.oauth2.msi.authority",
    "account.oauth2.msi.endpoint",
];

pub(super) fn build(bucket: &Bucket, settings: &Settings) -> Result<Built> {
    let mut config = environment();
    let usual = last(&config, Key::AccountName).map(|name| (name.to_owned(), "core.windows.net"));
    let (account, cloud) = bucket.account.clone().or(usual.clone()).ok_or_else(|| {
        let message = format!(
            "{bucket} names no storage account. Write {bucket}@account.dfs.core.windows.net, or \
             set AZURE_STORAGE_ACCOUNT_NAME."
        );
        Error::invalid("INVALID_LOCATION", message)
    })?;
    if usual.is_some_and(|(usual, _)| usual != account) {
        config.retain(|(key, _)| !matches!(key, Key::AccessKey | Key::SasKey | Key::Endpoint));
    }
    let hosts = ["dfs", "blob"].map(|service| format!(".{account}.{service}.{cloud}"));
    let in_container = hosts.iter().map(|host| format!(".{}{host}", bucket.name));
    let suffixes = in_container.chain(hosts.clone()).chain([String::new()]);
    let spellings: Vec<_> = suffixes.map(|suffix| ("fs.azure.".into(), suffix)).collect();
    let guest = settings.redirected(&spellings, &ENDPOINTS, |url| {
        url.origin().ascii_serialization() == "https://login.microsoftonline.com"
            || is_among(url, last(&config, Key::Endpoint))
    });
    let settings = guest.as_ref().unwrap_or(settings).spelt(&spellings);
    settings.refuse(&["encryption.encoded.client-provided-key", "sas.token.provider.type"])?;
    let credentials = credentials(&settings)?;
    let is_secret = |(key, _): &_| matches!(key, Key::AccessKey | Key::SasKey | Key::ClientSecret);
    if guest.is_some() && !credentials.iter().flatten().any(is_secret) {
        return Err(lacks_own_credentials());
    }
    if let Some(credentials) = credentials {
        config.retain(|(key, _)| matches!(key, Key::Client(_) | Key::Endpoint | Key::UseEmulator));
        config.extend(credentials);
    }

    let endpoint = settings.get("abfs.endpoint").or(last(&config, Key::Endpoint));
    let endpoint = endpoint.map(|text| endpoint_url(text, true)).transpose()?;
    let url =
        endpoint.as_ref().map_or(format!("https://{account}.blob.{cloud}"), |u| u.to_string());
    check_printable(&[&account, last(&config, Key::Token).unwrap_or_default()])?;
    let options = client_options().with_allow_http(url.starts_with("http:"));
    let builder =
        MicrosoftAzureBuilder::new().with_client_options(options).with_http_connector(Connector);
    let builder = config.into_iter().fold(builder, |b, (key, value)| b.with_config(key, value));
    let store = builder
        .with_account(account)
        .with_container_name(&bucket.name)
        .with_endpoint(url)
        .with_retry(retries(settings.parsed("io.retry.max.retries", "a whole number")?))
        .build()
        .map_err(|cause| misconfigured(bucket, &cause))?;
    Ok((Box::new(store), endpoint))
}

fn last(config: &Config, wanted: Key) -> Option<&str> {
    config.iter().rfind(|(key, _)| *key == wanted).map(|(_, value)| value.as_str())
}

/// The variables of Azure's own tools, and then those of `object_store`, which win.
fn environment() -> Config {
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let parts = connection.split(';').filter_map(|part| {
        let (name, value) = part.trim().split_once('=')?;
        let key = match name {
            "AccountName" => Key::AccountName,
            "AccountKey" => Key::AccessKey,
            "SharedAccessSignature" => Key::SasKey,
            "BlobEndpoint" => Key::Endpoint,
            "UseDevelopmentStorage" => Key::UseEmulator,
            _ => return None,
        };
        Some((key, value.to_owned()))
    });
    let named = [
        (Key::AccountName, "AZURE_STORAGE_ACCOUNT"),
        (Key::AccessKey, "AZURE_STORAGE_KEY"),
        (Key::MsiEndpoint, "IDENTITY_ENDPOINT"),
    ];
    let named = named.into_iter().filter_map(|(key, name)| Some((key, variable(name)?)));
    parts.chain(named).chain(variables("AZURE_")).collect()
}

fn credentials(settings: &BucketSettings) -> Result<Option<Config>> {
    let given =
        settings.nearest_with(&["account.auth.type", "account.key", "sas.fixed.token", "sas"]);
    let sas = |place: &BucketSettings<'_>| {
        place.get("sas.fixed.token").or(place.get("sas")).map(str::to_owned)
    };
    let kind = match given.get("account.auth.type") {
        Some(kind) => kind,
        None if given.get("account.key").is_some() => "SharedKey",
        None if sas(&given).is_some() => "SAS",
        None => return Ok(None),
    };
    Ok(Some(match (kind.to_ascii_lowercase().as_str(), sas(settings)) {
        ("sharedkey", _) => vec![(Key::AccessKey, settings.required("account.key")?.into())],
        ("sas", Some(token)) => vec![(Key::SasKey, token)],
        ("sas", None) => vec![(Key::SasKey, settings.required("sas.fixed.token")?.into())],
        ("oauth", _) => oauth(settings)?,
        _ => {
            let what = format!("account.auth.type={kind}");
            return Err(refused(&what, "Use SharedKey, SAS or OAuth"));
        }
    }))
}

fn oauth(settings: &BucketSettings) -> Result<Config> {
    let class = settings.required("account.oauth.provider.type")?;
    let get = |key, name| Some((key, settings.get(&format!("account.oauth2.{name}"))?.to_owned()));
    let need = |name| settings.required(&format!("account.oauth2.{name}")).map(str::to_owned);
    Ok(match class.rsplit('.').next().unwrap_or_default() {
        "ClientCredsTokenProvider" => {
            // https://login.microsoftonline.com/TENANT/oauth2/token
            let url = endpoint_url(&need("client.endpoint")?, true)?;
            let tenant = url.path().split('/').nth(1).unwrap_or_default();
            vec![
                (Key::ClientId, need("client.id")?),
                (Key::ClientSecret, need("client.secret")?),
                (Key::AuthorityId, tenant.to_owned()),
                (Key::AuthorityHost, url.origin().ascii_serialization()),
            ]
        }
        "MsiTokenProvider" => {
            let endpoint = variable("IDENTITY_ENDPOINT").map(|url| (Key::MsiEndpoint, url));
            let endpoint = get(Key::MsiEndpoint, "msi.endpoint").or(endpoint);
            endpoint.into_iter().chain(get(Key::ClientId, "client.id")).collect()
        }
        "WorkloadIdentityTokenProvider" => {
            let file =
                variable("AZURE_FEDERATED_TOKEN_FILE").map_or_else(|| need("token.file"), Ok)?;
            let mut config = vec![
                (Key::ClientId, need("client.id")?),
                (Key::AuthorityId, need("msi.tenant")?),
                (Key::FederatedTokenFile, file),
            ];
            config.extend(get(Key::FederatedTokenFile, "token.file"));
            config.extend(get(Key::AuthorityHost, "msi.authority"));
            config
        }
        other => {
            let what = format!("account.oauth.provider.type={other}");
            let known =
                "Use ClientCredsTokenProvider, MsiTokenProvider or WorkloadIdentityTokenProvider";
            return Err(refused(&what, known));
        }
    })
}
