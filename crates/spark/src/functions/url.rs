//! URLs, taken apart as they are written. `datafusion-spark` would first normalise them as a
//! browser does, which changes their case, escapes and paths.

use std::sync::LazyLock;

use arrow::datatypes::DataType::*;
use datafusion_spark::function::url;
use regex::Regex;

use super::call::Function;
use super::encoding::unhex;
use crate::types::kernel::Row;
use crate::types::value::Value;
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("parse_url try_parse_url", 2, 3, |c| c.takes(&[Utf8])?.forgiving().try_map(Utf8, part)),
    ("url_encode", 1, 1, |c| c.takes(&[Utf8])?.native(url::url_encode(), Utf8)),
    ("url_decode try_url_decode", 1, 1, |c| {
        c.takes(&[Utf8])?.try_map(Utf8, |r| {
            let message =
                || format!("'{}' has a `%` without two hexadecimal digits.", r.at(0).str());
            Ok(decoded(r.at(0).str())
                .ok_or_else(|| Error::new("CANNOT_DECODE_URL", message()))?
                .into())
        })
    }),
];

/// The groups are named as the parts that `parse_url` is asked for.
static SYNTAX: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let label = "[[:alnum:]](?:[[:alnum:]-]*[[:alnum:]])?";
    let name = format!(r"{label}|(?:{label}\.)+(?:[[:alpha:]](?:[[:alnum:]-]*[[:alnum:]])?)\.?");
    let host = format!(r"{name}|[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}|\[[[:xdigit:]:.]+\]");
    let authority = format!(r"(?:(?<USERINFO>[^@/?#]*)@)?(?<HOST>{host})(?::[0-9]*)?|[^/?#\[\]]+");
    let start = r"(?:(?<PROTOCOL>[[:alpha:]][[:alnum:]+.-]*):)?";
    let file = r"(?<FILE>(?<PATH>(?:/[^?#\[\]]*)?)(?:\?(?<QUERY>[^#]*))?)";
    let rest = format!("(?://(?<AUTHORITY>{authority})?)?{file}");
    Regex::new(&format!(r"^{start}(?:{rest}|(?<other>[^/#][^#]*))(?:#(?<REF>[^#]*))?$")).ok()
});

fn part(r: Row<'_>) -> Result<Value<'_>> {
    let (url, wanted) = (r.at(0).str(), r.at(1).str());
    let is_illegal = |c: char| c.is_whitespace() || c.is_control() || "\"<>\\^`{|}".contains(c);
    let invalid = || {
        let help = "Use `try_parse_url` to get NULL instead.";
        Error::new("INVALID_URL", format!("'{url}' is not a URL. {help}"))
    };
    let syntax = SYNTAX.as_ref().filter(|_| !url.contains(is_illegal) && decoded(url).is_some());
    let parts = syntax.and_then(|syntax| syntax.captures(url)).ok_or_else(invalid)?;
    let named = |name| parts.name(name).map(|part| part.as_str());
    let found = match (named("other"), wanted) {
        (_, "other") => None,
        // A path that starts with no slash is relative, unless a scheme makes it opaque.
        (Some(file), "FILE" | "PATH" | "QUERY") if named("PROTOCOL").is_none() => {
            let (path, query) = file.split_once('?').unzip();
            match wanted {
                "FILE" => Some(file),
                "PATH" => path.or(Some(file)),
                _ => query,
            }
        }
        _ => named(wanted),
    };
    Ok(match r.at(2) {
        Value::Str(key) => {
            let mut pairs =
                found.filter(|_| wanted == "QUERY").into_iter().flat_map(|it| it.split('&'));
            pairs.find_map(|pair| pair.strip_prefix(&**key)?.strip_prefix('=')).into()
        }
        _ => found.into(),
    })
}

fn decoded(text: &str) -> Option<String> {
    let spaced = text.replace('+', " ");
    let mut pieces = spaced.split('%');
    let mut bytes = pieces.next()?.as_bytes().to_vec();
    for piece in pieces {
        let (digits, rest) = piece.split_at_checked(2)?;
        bytes.extend(unhex(digits)?.into_iter().chain(rest.bytes()));
    }
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
