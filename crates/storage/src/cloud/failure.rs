//! A cloud's errors, made safe to show and safe to act on.
//!
//! A reply can repeat the request that it refuses, with its session token, and a URL can be
//! signed. So of a reply only the code and the message are kept, and of a URL only the path.

use object_store::Error as StoreError;

use super::Bucket;
use crate::{Error, limits};

const STORE: &str = "cloud";

/// An error raised before anything was sent. It keeps its class on the way up.
pub fn unsent(error: Error) -> StoreError {
    StoreError::NotSupported { source: Box::new(error) }
}

pub(super) fn cleaned(error: StoreError, bucket: &Bucket, key: &str) -> StoreError {
    let (text, path) = (summary(&error), format!("{bucket}/{key}"));
    let generic = |text: String| StoreError::Generic { store: STORE, source: text.into() };
    let lacks_bucket = ["NoSuchBucket", "ContainerNotFound"].iter().any(|code| text.contains(code));
    // After a retry, a refusal does not show that the first attempt failed too.
    let was_retried = text.contains(" retries, ");
    match error {
        StoreError::AlreadyExists { .. } => StoreError::AlreadyExists { path, source: text.into() },
        _ if lacks_bucket && !was_retried => unsent(Error::not_found(
            "PATH_NOT_FOUND",
            format!("There is no bucket or container {bucket}. Check its name, or create it."),
        )),
        StoreError::NotFound { .. } => StoreError::NotFound { path, source: text.into() },
        StoreError::NotSupported { ref source } if source.is::<Error>() => error,
        _ if is_denial(&error, &text) && !was_retried => unsent(Error::storage(
            "STORAGE_ACCESS_DENIED",
            format!("Access to {path} was denied. Check the credentials and their rights: {text}"),
        )),
        _ => generic(format!("A request for {path} failed: {text}")),
    }
}

/// A listing's errors are all of one variant.
fn is_denial(error: &StoreError, text: &str) -> bool {
    matches!(error, StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. })
        || ["code: 401", "code: 403"].iter().any(|status| text.contains(status))
}

/// The error and its causes, each said once.
pub(super) fn summary(error: &dyn std::error::Error) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| error.source()) {
        let cause = without_secrets(&cause.to_string());
        if !text.contains(&cause) {
            text += if text.is_empty() { "" } else { ": " };
            text += &cause;
        }
    }
    text.chars().take(limits::STORAGE_ERROR_CHARS).collect()
}

fn without_secrets(text: &str) -> String {
    let (request, reply) = text.split_at(text.find('<').unwrap_or(text.len()));
    let element = |name: &str| {
        let (_, rest) = reply.split_once(&format!("<{name}>"))?;
        rest.split(['<', '\n']).next()
    };
    let reply = ["Code", "Message"].into_iter().filter_map(element);
    let words = request.split_whitespace().chain(reply.flat_map(str::split_whitespace));
    let words = words.map(|word| match word.split_once('?') {
        Some((url, _)) if url.contains('/') => url,
        _ => word,
    });
    words.collect::<Vec<_>>().join(" ")
}
