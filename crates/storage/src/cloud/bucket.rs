//! Which bucket a URL or a path names.
//!
//! Every object has one path, however its URL is spelt: `s3a://b/k` and `s3://b/k` are both
//! `s3:/b/k`. So paths can be compared, and a table can list files that are in another bucket.

use std::fmt;

use object_store::path::Path;

use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Provider {
    S3,
    Azure,
    Google,
}

/// The first scheme of each is the one in paths.
const SCHEMES: [(Provider, &[&str]); 3] = [
    (Provider::S3, &["s3", "s3a", "s3n"]),
    (Provider::Azure, &["abfss", "abfs", "az", "wasbs", "wasb"]),
    (Provider::Google, &["gs"]),
];

/// Credentials go to the host that a URL names, and a table's log can name any URL.
const AZURE_CLOUDS: [&str; 3] =
    ["core.windows.net", "core.chinacloudapi.cn", "core.usgovcloudapi.net"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bucket {
    pub provider: Provider,
    /// Of the bucket, or of Azure's container.
    pub name: String,
    /// Azure's storage account, and the domain of its cloud.
    pub account: Option<(String, &'static str)>,
}

impl Bucket {
    /// An origin may hold a password, so no error repeats more than its scheme.
    pub fn of_origin(origin: &str) -> Result<Self> {
        let (scheme, authority) = origin.split_once("://").unwrap_or((origin, ""));
        let Some((provider, _)) = SCHEMES.iter().find(|(_, all)| all.contains(&scheme)) else {
            let message = format!(
                "Bayou cannot reach this {scheme}:// URL. Give a local path, or a URL that starts \
                 with s3://, s3a://, abfss://, az:// or gs://."
            );
            return Err(Error::unsupported("UNSUPPORTED_FILE_SYSTEM", message));
        };
        Self::new(*provider, authority).ok_or_else(|| {
            let form = match provider {
                Provider::Azure => "container@account.dfs.core.windows.net",
                Provider::S3 | Provider::Google => "bucket",
            };
            let message = format!(
                "The URL must have the form {scheme}://{form}/path. Credentials and endpoints \
                 belong in settings or in the environment."
            );
            Error::invalid("INVALID_LOCATION", message)
        })
    }

    fn new(provider: Provider, authority: &str) -> Option<Self> {
        let (name, account) = match authority.split_once('@') {
            Some((name, host)) if provider == Provider::Azure => (name, Some(account_of(host)?)),
            _ => (authority, None),
        };
        is_name(name).then(|| Self { provider, name: name.to_owned(), account })
    }

    /// The bucket that holds an object, and its key there. `None` for a local file.
    pub fn of_path(path: &Path) -> Option<(Self, &str)> {
        let (scheme, rest) = path.as_ref().split_once(":/")?;
        let (provider, _) = SCHEMES.iter().find(|(_, all)| all.first() == Some(&scheme))?;
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        Some((Self::new(*provider, authority)?, key))
    }

    /// What the paths of its objects start with.
    pub fn mount(&self) -> String {
        self.to_string().replacen("://", ":/", 1)
    }

    pub fn path_of(&self, key: &Path) -> object_store::Result<Path> {
        Ok(Path::parse(format!("{}/{key}", self.mount()))?)
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let schemes = SCHEMES.iter().find(|(provider, _)| *provider == self.provider);
        let scheme = schemes.and_then(|(_, all)| all.first()).unwrap_or(&"");
        write!(f, "{scheme}://{}", self.name)?;
        self.account.iter().try_for_each(|(account, cloud)| write!(f, "@{account}.dfs.{cloud}"))
    }
}

/// An object's path as a message shows it: a local file's whole name, or a URL.
pub fn shown(path: &Path) -> String {
    match Bucket::of_path(path) {
        Some((bucket, key)) => format!("{bucket}/{key}"),
        None => format!("/{path}"),
    }
}

fn account_of(host: &str) -> Option<(String, &'static str)> {
    let (account, rest) = host.split_once('.')?;
    let domain = rest.strip_prefix("dfs.").or(rest.strip_prefix("blob."))?;
    let cloud = AZURE_CLOUDS.into_iter().find(|cloud| *cloud == domain)?;
    is_name(account).then(|| (account.to_owned(), cloud))
}

fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}
