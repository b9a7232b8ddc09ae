//! URLs, taken apart as they are written. `datafusion-spark` would first normalise them as a
//! browser does, which changes their case, escapes and paths.

use std::borrow::Cow;
use std::sync::LazyLock;

use arrow::datatypes::DataType::*;
use datafusion_spark::function::url;
use regex::Regex;

use super::call::Function;
use crate::types::TextBuffer;
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("parse_url try_parse_url", 2, 3, |c| {
        let c = c.takes(&[Utf8])?.forgiving();
        if c.args.len() == 2 {
            return c.write(Utf8, |out: &mut TextBuffer, url: &str, name: &str| {
                part(url, name).map(|found| found.map(|text| out.push(text)))
            });
        }
        c.write(Utf8, |out: &mut TextBuffer, url: &str, name: &str, key: &str| {
            part(url, name).map(|found| {
                let mut pairs = found.filter(|_| name == "QUERY")?.split('&');
                pairs.find_map(|it| it.strip_prefix(key)?.strip_prefix('=')).map(|it| out.push(it))
            })
        })
    }),
    ("url_encode", 1, 1, |c| c.takes(&[Utf8])?.native(url::url_encode(), Utf8)),
    ("url_decode try_url_decode", 1, 1, |c| {
        c.takes(&[Utf8])?.write(Utf8, |out: &mut TextBuffer, text: &str| {
            decode(out, text.as_bytes()).ok_or_else(|| {
                let message = format!("'{text}' has a `%` without two hexadecimal digits.");
                Error::new("CANNOT_DECODE_URL", message)
            })
        })
    }),
];

/// A host and perhaps a port. An authority of another form has neither, and no user.
static SERVER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let label = "[[:alnum:]](?:[[:alnum:]-]*[[:alnum:]])?";
    let name = format!(r"{label}|(?:{label}\.)+(?:[[:alpha:]](?:[[:alnum:]-]*[[:alnum:]])?)\.?");
    let host = format!(r"{name}|[0-9]{{1,3}}(?:\.[0-9]{{1,3}}){{3}}|\[[[:xdigit:]:.]+\]");
    Regex::new(&format!("^(?:{host})(?::[0-9]*)?$")).ok()
});

fn part<'a>(url: &'a str, name: &str) -> Result<Option<&'a str>> {
    find(url, name).ok_or_else(|| {
        let help = "Use `try_parse_url` to get NULL instead.";
        Error::new("INVALID_URL", format!("'{url}' is not a URL. {help}"))
    })
}

/// Gives `None` for a text that is no URL.
fn find<'a>(url: &'a str, name: &str) -> Option<Option<&'a str>> {
    let is_legal = |(at, c): (usize, char)| match c {
        '%' => escaped(&url.as_bytes()[at..]).is_some(),
        '"' | '<' | '>' | '\\' | '^' | '`' | '{' | '|' | '}' => false,
        _ => !c.is_whitespace() && !c.is_control(),
    };
    let (rest, reference) = cut(url, '#');
    if !url.char_indices().all(is_legal) || reference.is_some_and(|it| it.contains('#')) {
        return None;
    }
    let (scheme, rest) = match rest.split_once(':') {
        Some((scheme, rest)) if is_scheme(scheme) => (Some(scheme), rest),
        _ => (None, rest),
    };
    let (authority, file) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len())),
        None => ("", rest),
    };
    let (path, query) = cut(file, '?');
    let (user, server) =
        authority.split_once('@').map_or((None, authority), |it| (Some(it.0), it.1));
    let (is_server, is_rooted) = (SERVER.as_ref()?.is_match(server), path.starts_with('/'));
    if is_rooted && path.contains(['[', ']']) || !is_server && authority.contains(['[', ']']) {
        return None;
    }
    // A path that starts with no slash is relative, unless a scheme makes it opaque.
    let has_path = is_rooted || path.is_empty() || scheme.is_none();
    let with_port = server.rsplit_once(':').filter(|(_, port)| !port.contains(']'));
    Some(match name {
        "PROTOCOL" => scheme,
        "AUTHORITY" => Some(authority).filter(|it| !it.is_empty()),
        "USERINFO" => user.filter(|_| is_server),
        "HOST" => is_server.then(|| with_port.map_or(server, |(host, _)| host)),
        "FILE" => has_path.then_some(file),
        "PATH" => has_path.then_some(path),
        "QUERY" => query.filter(|_| has_path),
        "REF" => reference,
        _ => None,
    })
}

fn cut(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '.' | '-'))
}

/// The byte of the escape that starts the text.
fn escaped(text: &[u8]) -> Option<u8> {
    let digit = |at: usize| char::from(*text.get(at)?).to_digit(16);
    Some((digit(1)? * 16 + digit(2)?) as u8)
}

fn decode(out: &mut TextBuffer, mut text: &[u8]) -> Option<()> {
    let start = out.0.len();
    while let Some(at) = memchr::memchr2(b'%', b'+', text) {
        let (byte, length) = if text[at] == b'+' { (b' ', 1) } else { (escaped(&text[at..])?, 3) };
        out.push(&text[..at]);
        out.push([byte]);
        text = &text[at + length..];
    }
    out.push(text);
    if let Cow::Owned(mended) = String::from_utf8_lossy(&out.0[start..]) {
        out.0.truncate(start);
        out.push(mended);
    }
    Some(())
}
