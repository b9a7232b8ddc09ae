//! Where an S3 bucket is, and how its objects are stored: `fs.s3a.*`, and else whatever the AWS
//! SDK finds in the environment and in `~/.aws`.

use aws_config::environment::EnvironmentVariableRegionProvider;
use aws_config::meta::region::RegionProviderChain;
use aws_config::profile::ProfileFileRegionProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use aws_types::service_config::ServiceConfigKey;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key, S3ConditionalPut};
use url::Url;

use super::settings::{
    BucketSettings, check_printable, endpoint_url, is_among, refused, variable, variables,
};
use super::{
    Bucket, Built, Connector, Settings, client_options, misconfigured, retries, s3_credentials,
};
use crate::Result;

const DEFAULT_REGION: &str = "us-east-1";

pub(super) async fn build(bucket: &Bucket, settings: &Settings) -> Result<Built> {
    let prefixes = [format!("fs.s3a.bucket.{}.", bucket.name), "fs.s3a.".to_owned()];
    let spellings = prefixes.map(|prefix| (prefix, String::new()));
    let usual = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"].into_iter().find_map(variable);
    let is_usual = |url: &Url| is_regional(url) || is_among(url, usual.as_deref());
    let guest = settings.redirected(&spellings, &["endpoint"], is_usual);
    let settings = guest.as_ref().unwrap_or(settings).spelt(&spellings);
    settings.refuse(&["accesspoint.arn", "acl.default", "delegation.token.binding"])?;
    let is_secure = settings.flag("connection.ssl.enabled")?.unwrap_or(true);
    let endpoint =
        settings.get("endpoint").map(|text| endpoint_url(text, is_secure)).transpose()?;
    let named = settings.get("endpoint.region").or(endpoint.as_ref().and_then(region_in));
    let region = region(named).await;
    let sdk = sdk_config(region.clone().unwrap_or(Region::from_static(DEFAULT_REGION))).await;
    let endpoint = match endpoint {
        None => sdk_endpoint(&sdk).map(|text| endpoint_url(&text, true)).transpose()?,
        given => given,
    };
    // Amazon's global name redirects to a region, and `object_store` does not follow it.
    let endpoint = endpoint.filter(|url| url.host_str() != Some("s3.amazonaws.com"));
    let region = match region {
        Some(region) => region.to_string(),
        None if endpoint.is_some() => DEFAULT_REGION.to_owned(),
        None => object_store::aws::resolve_bucket_region(&bucket.name, &client_options())
            .await
            .map_err(|cause| misconfigured(bucket, &cause))?,
    };

    check_printable(&[&region])?;
    if endpoint.is_none() && !region.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-') {
        return Err(refused(&format!("endpoint.region={region}"), "Name a region of AWS"));
    }
    let is_plain = endpoint.as_ref().is_some_and(|url| url.scheme() == "http");
    let builder = AmazonS3Builder::new()
        .with_client_options(client_options().with_allow_http(is_plain))
        .with_http_connector(Connector);
    let mut others = variables("AWS_");
    others.retain(|(key, _)| match key {
        Key::Endpoint | Key::S3Endpoint => false,
        Key::Client(_) => true,
        _ => guest.is_none(),
    });
    // That is the value which AWS's own tools take.
    for (_, value) in others.iter_mut().filter(|it| *it == &(Key::RequestPayer, "requester".into()))
    {
        *value = "true".into();
    }
    let builder = others.into_iter().fold(builder, |b, (key, value)| b.with_config(key, value));
    let mut builder = encrypted(builder, &settings)?
        .with_bucket_name(&bucket.name)
        .with_region(region)
        .with_conditional_put(S3ConditionalPut::ETagMatch)
        .with_retry(retries(settings.parsed("attempts.maximum", "a whole number")?));
    if let Some(is_by_path) = settings.flag("path.style.access")? {
        builder = builder.with_virtual_hosted_style_request(!is_by_path);
    }
    if let Some(pays) = settings.flag("requester.pays.enabled")? {
        builder = builder.with_request_payer(pays);
    }
    if let Some(endpoint) = &endpoint {
        builder = at_endpoint(builder, endpoint, bucket);
    }
    let builder = s3_credentials::signing(builder, &settings, &sdk, guest.is_some()).await?;
    let store = builder.build().map_err(|cause| misconfigured(bucket, &cause))?;
    let is_amazon = |url: &Url| url.host_str().is_some_and(|h| h.ends_with(".amazonaws.com"));
    Ok((Box::new(store), endpoint.filter(|url| !is_amazon(url))))
}

/// The SDK's own chain would also ask the instance, which takes seconds where there is none.
async fn region(named: Option<&str>) -> Option<Region> {
    RegionProviderChain::first_try(named.map(|name| Region::new(name.to_owned())))
        .or_else(EnvironmentVariableRegionProvider::new())
        .or_else(ProfileFileRegionProvider::new())
        .region()
        .await
}

/// Whether S3 itself answers there. Other names under amazonaws.com are anyone's machines.
fn is_regional(url: &Url) -> bool {
    let labels = url.host_str().and_then(|host| host.strip_suffix(".amazonaws.com"));
    let labels: Vec<_> = labels.into_iter().flat_map(|labels| labels.split('.')).collect();
    url.scheme() == "https" && matches!(labels[..], ["s3"] | ["s3" | "s3-fips", _])
}

fn region_in(endpoint: &Url) -> Option<&str> {
    let name = endpoint.host_str()?.strip_suffix(".amazonaws.com")?.rsplit('.').next()?;
    Some(name.trim_start_matches("s3-")).filter(|region| region.contains('-'))
}

async fn sdk_config(region: Region) -> SdkConfig {
    let tls = Provider::Rustls(CryptoMode::Ring);
    let http = aws_smithy_http_client::Builder::new().tls_provider(tls).build_https();
    aws_config::defaults(BehaviorVersion::latest()).http_client(http).region(region).load().await
}

fn sdk_endpoint(sdk: &SdkConfig) -> Option<String> {
    let key = ServiceConfigKey::builder().service_id("S3").env("AWS_ENDPOINT_URL");
    let for_s3 = || sdk.service_config()?.load_config(key.profile("endpoint_url").build().ok()?);
    let any = sdk.endpoint_url().map(str::to_owned);
    for_s3().or(any).or_else(|| variable("AWS_ENDPOINT"))
}

/// `object_store` wants the bucket in the endpoint's host already, where that is how it is named.
fn at_endpoint(builder: AmazonS3Builder, endpoint: &Url, bucket: &Bucket) -> AmazonS3Builder {
    let is_by_host = builder.get_config_value(&Key::VirtualHostedStyleRequest);
    let is_by_host = is_by_host.is_some_and(|flag| flag == "true") && endpoint.domain().is_some();
    let (url, host) = (endpoint.as_str().trim_end_matches('/'), format!("://{}.", bucket.name));
    let url =
        if is_by_host && !url.contains(&host) { url.replacen("://", &host, 1) } else { url.into() };
    builder.with_virtual_hosted_style_request(is_by_host).with_endpoint(url)
}

fn encrypted(builder: AmazonS3Builder, settings: &BucketSettings) -> Result<AmazonS3Builder> {
    let either = |new, old| settings.get(new).or(settings.get(old));
    let Some(method) = either("encryption.algorithm", "server-side-encryption-algorithm") else {
        return Ok(builder);
    };
    let (kind, key_name) = match method.to_ascii_uppercase().as_str() {
        "AES256" => ("AES256", None),
        "SSE-KMS" => ("aws:kms", Some("aws_sse_kms_key_id")),
        "DSSE-KMS" => ("aws:kms:dsse", Some("aws_sse_kms_key_id")),
        "SSE-C" => ("sse-c", Some("aws_sse_customer_key_base64")),
        _ => {
            let what = format!("encryption.algorithm={method}");
            return Err(refused(&what, "Use AES256, SSE-KMS, DSSE-KMS or SSE-C"));
        }
    };
    let key = key_name.zip(either("encryption.key", "server-side-encryption.key"));
    let mut pairs = [("aws_server_side_encryption", kind)].into_iter().chain(key);
    Ok(pairs.try_fold(builder, |builder, (name, value)| {
        name.parse().map(|name| builder.with_config(name, value))
    })?)
}
