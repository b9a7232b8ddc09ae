//! Where a Google bucket is, and who signs for it: `fs.gs.*`, and else the application default
//! credentials.

use std::sync::Arc;

use object_store::StaticCredentialProvider;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey as Key};

use super::settings::{
    BucketSettings, endpoint_url, is_among, lacks_own_credentials, refused, variable, variables,
};
use super::{Bucket, Built, Connector, Settings, client_options, misconfigured, retries};
use crate::Result;

const GOOGLE: &str = "https://storage.googleapis.com";
const KEY_FILE: &str = "auth.service.account.json.keyfile";

pub(super) fn build(bucket: &Bucket, settings: &Settings) -> Result<Built> {
    let spellings = [("fs.gs.".to_owned(), String::new())];
    let usual = variable("GOOGLE_BASE_URL").or(variable("STORAGE_EMULATOR_HOST"));
    let is_usual = |url: &_| is_among(url, usual.as_deref().into_iter().chain([GOOGLE]));
    let guest = settings.redirected(&spellings, &["storage.root.url"], is_usual);
    let settings = guest.as_ref().unwrap_or(settings).spelt(&spellings);
    settings.refuse(&[
        "auth.access.token.provider",
        "auth.access.token.provider.impl",
        "auth.impersonation.service.account",
        "auth.service.account.keyfile",
        "encryption.key",
    ])?;
    let mut config = variables("GOOGLE_");
    let credential = credential(&settings)?;
    if guest.is_some()
        && !matches!(credential, Some((Key::SkipSignature | Key::ServiceAccountKey, _)))
    {
        return Err(lacks_own_credentials());
    }
    if let Some(credential) = credential {
        config.retain(|(key, _)| matches!(key, Key::Client(_)));
        config.push(credential);
    }
    let endpoint = settings.get("storage.root.url").map(str::to_owned).or(usual);
    let endpoint = endpoint.map(|text| endpoint_url(&text, true)).transpose()?;
    config.extend(
        endpoint.iter().map(|url| (Key::BaseUrl, url.as_str().trim_end_matches('/').into())),
    );

    // The metadata server speaks plain HTTP.
    let options = client_options().with_allow_http(true);
    let mut builder = GoogleCloudStorageBuilder::new()
        .with_client_options(options)
        .with_http_connector(Connector);
    // `object_store` fetches a token for a write even so, from the metadata server if need be.
    if config.iter().any(|(key, value)| *key == Key::SkipSignature && value == "true") {
        let nothing = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
        builder = builder.with_credentials(Arc::new(nothing));
    }
    let builder = config.into_iter().fold(builder, |b, (key, value)| b.with_config(key, value));
    let store = builder
        .with_bucket_name(&bucket.name)
        .with_retry(retries(settings.parsed("http.max.retry", "a whole number")?))
        .build()
        .map_err(|cause| misconfigured(bucket, &cause))?;
    let is_google = |url: &url::Url| url.host_str().is_some_and(|h| h.ends_with(".googleapis.com"));
    Ok((Box::new(store), endpoint.filter(|url| !is_google(url))))
}

fn credential(settings: &BucketSettings) -> Result<Option<(Key, String)>> {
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
