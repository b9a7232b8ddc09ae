//! Hadoop's `fs.*` settings, which is how Spark programs give endpoints and credentials.

use std::collections::BTreeMap;
use std::fmt;

use crate::{Error, Result};

const SPARK_PREFIX: &str = "spark.hadoop.";

/// The name of a setting for storage, less Spark's prefix. `None` for any other key.
pub fn storage_setting(key: &str) -> Option<String> {
    // Readers and writers take options in any case.
    let key = key.to_ascii_lowercase();
    let key = key.strip_prefix(SPARK_PREFIX).unwrap_or(&key);
    let key = key.strip_prefix("google.cloud.").map_or(key.into(), |rest| format!("fs.gs.{rest}"));
    key.starts_with("fs.").then_some(key)
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Layer(BTreeMap<String, String>);

impl Layer {
    /// As in Spark, `fs.x` wins over `spark.hadoop.fs.x`.
    pub fn of<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut layer = BTreeMap::new();
        for (key, value) in pairs {
            let Some(name) = storage_setting(key) else { continue };
            let yields = key.starts_with(SPARK_PREFIX) && layer.contains_key(&name);
            if !yields && !value.trim().is_empty() {
                layer.insert(name, value.trim().to_owned());
            }
        }
        Self(layer)
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Settings {
    /// Of one read or write. They win over the session's.
    pub options: Layer,
    pub session: Layer,
    /// What a server gives to every session, if its clients are not trusted with it.
    pub server: Option<Layer>,
}

/// Values are left out, since some are secret.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.options.0.keys().chain(self.session.0.keys())).finish()
    }
}

impl Settings {
    /// Those that say where a bucket is. Two servers may each have a bucket of one name.
    pub fn endpoints(&self) -> String {
        let all: BTreeMap<_, _> = self.session.pairs().chain(self.options.pairs()).collect();
        let is_endpoint = |key: &str| {
            (key.starts_with("fs.s3a.") && key.ends_with(".endpoint"))
                || key.contains(".abfs.endpoint")
                || key.ends_with(".root.url")
        };
        all.iter().filter(|(key, _)| is_endpoint(key)).map(|(k, v)| format!("\n{k}={v}")).collect()
    }

    /// The settings of a server's client alone, if it has set one of `endpoints` to an address
    /// that is not usual. The server's own credentials must then stay out of every request.
    pub fn redirected(
        &self,
        spellings: &[(String, String)],
        endpoints: &[&str],
        is_usual: impl Fn(&url::Url) -> bool,
    ) -> Option<Self> {
        let (server, mut client) = (self.server.as_ref()?, self.clone());
        for layer in [&mut client.options, &mut client.session] {
            layer.0.retain(|key, value| server.0.get(key) != Some(value));
        }
        let (all, own) = (self.spelt(spellings), client.spelt(spellings));
        let is_secure = all.flag("connection.ssl.enabled").ok().flatten().unwrap_or(true);
        let chosen = |name: &&str| own.get(name).filter(|value| Some(*value) == all.get(name));
        let is_odd = |text| !endpoint_url(text, is_secure).is_ok_and(|url| is_usual(&url));
        endpoints.iter().filter_map(chosen).any(is_odd).then_some(client)
    }

    /// The settings as one bucket sees them. Each spelling is what stands before and after a
    /// setting's name, the most particular first.
    pub fn spelt(&self, spellings: &[(String, String)]) -> BucketSettings<'_> {
        let layers = [&self.options, &self.session].into_iter();
        BucketSettings(
            layers.flat_map(|layer| spellings.iter().map(move |s| (layer, s.clone()))).collect(),
        )
    }
}

pub struct BucketSettings<'a>(Vec<(&'a Layer, (String, String))>);

impl<'a> BucketSettings<'a> {
    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.iter().find_map(|(layer, (before, after))| {
            layer.0.get(&format!("{before}{name}{after}").to_ascii_lowercase()).map(String::as_str)
        })
    }

    /// Only the most particular place that has any of `names`, so that the parts of one
    /// credential are never mixed with those of another.
    pub fn nearest_with(&self, names: &[&str]) -> Self {
        let mut places = self.0.iter().map(|place| Self(vec![place.clone()]));
        let has_any = |place: &Self| names.iter().any(|name| place.get(name).is_some());
        places.find(has_any).unwrap_or(Self(Vec::new()))
    }

    pub fn flag(&self, name: &str) -> Result<Option<bool>> {
        self.parsed(name, "true or false")
    }

    pub fn parsed<T: std::str::FromStr>(&self, name: &str, wanted: &str) -> Result<Option<T>> {
        let value = self.get(name).map(|value| value.to_ascii_lowercase().parse());
        value.transpose().map_err(|_| {
            let message = format!("The storage setting {name} takes {wanted}.");
            Error::invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", message)
        })
    }

    pub fn required(&self, name: &str) -> Result<&'a str> {
        self.get(name).ok_or_else(|| {
            let message = format!("The credentials lack the storage setting {name}. Set it too.");
            Error::invalid("INVALID_STORAGE_SETTING", message)
        })
    }

    /// Refuses settings that would change who writes, or how the bytes are stored.
    pub fn refuse(&self, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| self.get(name).is_some()) {
            Some(name) => Err(refused(name, "Leave it unset")),
            None => Ok(()),
        }
    }
}

pub fn refused(what: &str, way_out: &str) -> Error {
    let message = format!("The storage setting {what} is not supported. {way_out}.");
    Error::unsupported("UNSUPPORTED_FEATURE.SETTING", message)
}

pub fn lacks_own_credentials() -> Error {
    let message = "This session has chosen a storage endpoint, and the server does not send its \
                   own credentials there. Set keys in the session too, or give the endpoint to \
                   the server with --conf.";
    Error::storage("STORAGE_ACCESS_DENIED", message)
}

/// Whether `url` is the endpoint that one of these texts names.
pub fn is_among<'a>(url: &url::Url, texts: impl IntoIterator<Item = &'a str>) -> bool {
    texts.into_iter().any(|text| endpoint_url(text, true).is_ok_and(|known| known == *url))
}

/// Hadoop lets an endpoint leave out its scheme.
pub fn endpoint_url(endpoint: &str, is_secure: bool) -> Result<url::Url> {
    let scheme = match endpoint.contains("://") {
        true => "",
        false if is_secure => "https://",
        false => "http://",
    };
    let is_plain = |url: &url::Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
    };
    url::Url::parse(&format!("{scheme}{endpoint}")).ok().filter(is_plain).ok_or_else(|| {
        let message = "A storage endpoint must have the form https://host:port, with no \
                       credentials in it.";
        Error::invalid("INVALID_STORAGE_SETTING", message)
    })
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The variables that start with `prefix`, as the keys of one of `object_store`'s builders.
pub fn variables<K: std::str::FromStr>(prefix: &str) -> Vec<(K, String)> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut names: Vec<_> = names.filter(|name| name.starts_with(prefix)).collect();
    names.sort_unstable();
    let pair = |name: &String| Some((name.to_ascii_lowercase().parse().ok()?, variable(name)?));
    names.iter().filter_map(pair).collect()
}

/// `object_store` panics on text that no header or URL can hold.
pub fn check_printable(texts: &[&str]) -> Result<()> {
    if texts.iter().all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
        return Ok(());
    }
    let message = "A key, token, region or account has a space or a character that is not \
                   ASCII. Check how it was copied.";
    Err(Error::invalid("INVALID_STORAGE_SETTING", message))
}
