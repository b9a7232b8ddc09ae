//! Who signs requests to S3: the keys in the settings, or else the AWS SDK's chain of variables,
//! profiles, web identity, container and instance.

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::sts::AssumeRoleProvider;
use aws_credential_types::Credentials;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::CredentialProvider;
use object_store::aws::{AmazonS3Builder, AwsCredential};
use tokio::sync::Mutex;

use super::failure::{summary, unsent};
use super::settings::{BucketSettings, check_printable, lacks_own_credentials, refused};
use crate::{Error, Result, limits};

/// How the names of Hadoop's and the SDK's classes start, for the sources that the chain covers.
const IN_CHAIN: [&str; 10] = [
    "SimpleAWS",
    "TemporaryAWS",
    "EnvironmentVariable",
    "Profile",
    "Default",
    "WebIdentityToken",
    "Container",
    "EC2Container",
    "IAMInstance",
    "InstanceProfile",
];

pub(super) async fn signing(
    builder: AmazonS3Builder,
    settings: &BucketSettings<'_>,
    sdk: &SdkConfig,
    needs_keys: bool,
) -> Result<AmazonS3Builder> {
    let classes = settings.get("aws.credentials.provider").into_iter().flat_map(|s| s.split(','));
    let classes: Vec<_> = classes.filter_map(|class| class.trim().rsplit('.').next()).collect();
    let (is_anonymous, is_role) =
        (|c: &&str| c.starts_with("Anonymous"), |c: &&str| c.starts_with("AssumedRole"));
    let is_in_chain = |class: &&str| IN_CHAIN.iter().any(|start| class.starts_with(start));
    if let Some(class) = classes.iter().find(|c| !(is_in_chain(c) || is_anonymous(c) || is_role(c)))
    {
        let what = format!("aws.credentials.provider={class}");
        return Err(refused(&what, "Give keys, or a profile with credential_process"));
    }
    let keys = keys(settings)?.map(SharedCredentialsProvider::new);
    if classes.first().is_some_and(is_anonymous)
        || keys.is_none() && classes.iter().any(is_anonymous)
    {
        return Ok(builder.with_skip_signature(true));
    }
    if needs_keys && keys.is_none() {
        return Err(lacks_own_credentials());
    }
    let Some(mut source) = keys.or_else(|| sdk.credentials_provider()) else { return Ok(builder) };
    if classes.iter().any(is_role) {
        let mut role = AssumeRoleProvider::builder(settings.required("assumed.role.arn")?)
            .configure(sdk)
            .session_name(settings.get("assumed.role.session.name").unwrap_or("bayou"));
        if let Some(id) = settings.get("assumed.role.external.id") {
            role = role.external_id(id);
        }
        if let Some(policy) = settings.get("assumed.role.policy") {
            role = role.policy(policy);
        }
        source = SharedCredentialsProvider::new(role.build_from_provider(source).await);
    }
    Ok(builder.with_credentials(Arc::new(Renewed { source, held: Mutex::default() })))
}

fn keys(settings: &BucketSettings) -> Result<Option<Credentials>> {
    let place = settings.nearest_with(&["access.key", "secret.key"]);
    if place.get("access.key").or(place.get("secret.key")).is_none() {
        return Ok(None);
    }
    let (id, secret) = (place.required("access.key")?, place.required("secret.key")?);
    let token = place.get("session.token").map(str::to_owned);
    Ok(Some(Credentials::new(id, secret, token, None, "settings")))
}

/// Keeps credentials until they are about to expire.
struct Renewed {
    source: SharedCredentialsProvider,
    held: Mutex<Option<Held>>,
}

struct Held {
    credential: Arc<AwsCredential>,
    renewal: SystemTime,
    expiry: Option<SystemTime>,
}

impl fmt::Debug for Renewed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Renewed")
    }
}

#[async_trait]
impl CredentialProvider for Renewed {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let (mut held, now) = (self.held.lock().await, SystemTime::now());
        if let Some(held) = held.as_ref().filter(|held| now < held.renewal) {
            return Ok(held.credential.clone());
        }
        let found = self.source.provide_credentials().await;
        let is_good = |held: &&mut Held| held.expiry.is_none_or(|end| SystemTime::now() < end);
        if let Some(held) = held.as_mut().filter(is_good).filter(|_| found.is_err()) {
            let again = SystemTime::now() + limits::RENEWAL_PAUSE;
            held.renewal = held.expiry.map_or(again, |expiry| expiry.min(again));
            return Ok(held.credential.clone());
        }
        let found = found.map_err(|cause| {
            let message = format!(
                "There are no credentials for S3. Set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or fs.s3a.access.key and fs.s3a.secret.key: {}",
                summary(&cause)
            );
            unsent(Error::storage("STORAGE_ACCESS_DENIED", message))
        })?;
        let sent = [found.access_key_id(), found.session_token().unwrap_or_default()];
        check_printable(&sent).map_err(unsent)?;
        let credential = Arc::new(AwsCredential {
            key_id: found.access_key_id().to_owned(),
            secret_key: found.secret_access_key().to_owned(),
            token: found.session_token().map(str::to_owned),
        });
        // Keys with no expiry are read again too, since a tool may rewrite the profile.
        let left = found.expiry().map(|expiry| expiry.duration_since(now).unwrap_or_default() / 2);
        let kept = left.unwrap_or(limits::CREDENTIAL_AGE).min(limits::CREDENTIAL_AGE);
        *held = Some(Held {
            credential: credential.clone(),
            renewal: now + kept,
            expiry: found.expiry(),
        });
        Ok(credential)
    }
}
