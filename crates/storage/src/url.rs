//! The text of a path or a URL.

use object_store::path::Path;

use super::cloud::Bucket;
use super::secrets::has_signed_url;
use crate::{Error, Result};

pub(super) const LOCAL: &str = "file:";

/// Splits `scheme://authority/path` and `scheme:/path`. Anything else is only a path.
pub(super) fn split_origin(text: &str) -> (Option<String>, &str) {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let Some((scheme, rest)) =
        text.split_once(':').filter(|(s, rest)| is_scheme(s) && rest.starts_with('/'))
    else {
        return (None, text);
    };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let origin = match (scheme.to_ascii_lowercase().as_str(), authority) {
        ("file", "" | "localhost") => LOCAL.to_owned(),
        (scheme, authority) => format!("{scheme}://{authority}"),
    };
    (Some(origin), path)
}

/// `..` stops at the `mount`, as it does at the top of a disk.
pub(super) fn normalise(mount: &str, text: &str) -> Result<Path> {
    let mut parts = Vec::new();
    for part in text.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    let path =
        Path::parse(format!("{mount}/{}", parts.join("/"))).map_err(|_| invalid_path(text))?;
    if mount.is_empty() && Bucket::of_path(&path).is_some() {
        let message = format!("The local path {text} reads as a URL. Leave out its first slash.");
        return Err(Error::invalid("INVALID_LOCATION", message));
    }
    Ok(path)
}

pub(super) fn invalid_path(text: &str) -> Error {
    Error::invalid(
        "INVALID_LOCATION",
        format!("The path {text:?} is not UTF-8 or has a control character. Use another name."),
    )
}

/// A location is shown, logged and kept in the catalog, so it must hold no secret.
pub(super) fn check_unsigned(path: &str) -> Result<()> {
    if has_signed_url(path) {
        let message = "The URL is signed. Leave its query out, and give credentials in a setting \
                       such as fs.azure.sas.fixed.token.";
        return Err(Error::invalid("INVALID_LOCATION", message));
    }
    Ok(())
}
