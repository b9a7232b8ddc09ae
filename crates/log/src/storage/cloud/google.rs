//! Where a Google bucket is, and who signs for it: `fs.gs.*`, and else the application default
//! credentials.

use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::settings::{Lookup, endpoint_url, refused, variable, variables};
use super::{Bucket, Built, Settings, client_options, misconfigured, retries};
use crate::Result;

const KEY_FILE: &str = "auth.service.account.json.keyfile";

pub(super) fn build(bucket: &Bucket, settings: &Settings) -> Result<Built> {
    let settings = settings.spelt(&[("fs.gs.".to_owned(), String::new())]);
    settings.refuse(&[
        "auth.access.token.provider",
        "auth.access.token.provider.impl",
        "auth.impersonation.service.account",
        "auth.service.account.keyfile",
        "encryption.key",
    ])?;
    let mut config = variables("GOOGLE_");
    if let Some(credential) = credential(&settings)? {
        config.retain(|(key, _)| matches!(key, Key::Client(_)));
        config.push(credential);
    }
    let endpoint = settings.get("storage.root.url").map(str::to_owned);
    let endpoint = endpoint.or(variable("GOOGLE_BASE_URL")).or(variable("STORAGE_EMULATOR_HOST"));
    let endpoint = endpoint.map(|text| endpoint_url(&text, true)).transpose()?;
    config.extend(
        endpoint.iter().map(|url| (Key::BaseUrl, url.as_str().trim_end_matches('/').into())),
    );

    // The metadata server speaks plain HTTP.
    let options = client_options().with_allow_http(true);
    let builder = GoogleCloudStorageBuilder::new().with_client_options(options);
    let builder = config.into_iter().fold(builder, |b, (key, value)| b.with_config(key, value));
    let store = builder
        .with_bucket_name(&bucket.name)
        .with_retry(retries(settings.parsed("http.max.retry", "a whole number")?))
        .build()
        .map_err(|cause| misconfigured(bucket, &cause))?;
    let is_google = |url: &url::Url| url.host_str().is_some_and(|h| h.ends_with(".googleapis.com"));
    Ok((Box::new(store), endpoint.filter(|url| !is_google(url))))
}

fn credential(settings: &Lookup) -> Result<Option<(Key, String)>> {
    let file = || settings.required(KEY_FILE).map(|file| Some((Key::ServiceAccount, file.into())));
    match settings.get("auth.type").map(str::to_ascii_uppercase).as_deref() {
        Some("UNAUTHENTICATED") => Ok(Some((Key::SkipSignature, "true".into()))),
        Some("APPLICATION_DEFAULT" | "COMPUTE_ENGINE") => Ok(None),
        Some("SERVICE_ACCOUNT_JSON_KEYFILE") => file(),
        Some(other) => {
            let what = format!("auth.type={other}");
            Err(refused(&what, "Use SERVICE_ACCOUNT_JSON_KEYFILE or APPLICATION_DEFAULT"))
        }
        None if settings.get(KEY_FILE).is_some() => file(),
        None => {
            let Some(key) = settings.get("auth.service.account.private.key") else {
                return Ok(None);
            };
            let account = serde_json::json!({
                "private_key": key.replace("\\n", "\n"),
                "private_key_id": settings.required("auth.service.account.private.key.id")?,
                "client_email": settings.required("auth.service.account.email")?,
            });
            Ok(Some((Key::ServiceAccountKey, account.to_string())))
        }
    }
}
