//! Which settings and texts hold secrets, and so are never shown or stored.

use std::collections::BTreeMap;

use super::cloud::storage_setting;

/// What Spark shows in place of a secret.
pub const REDACTED: &str = "*********(redacted)";

/// Spark's own list, and then what the clouds call their secrets.
const SECRET_WORDS: [&str; 15] = [
    "secret",
    "password",
    "token",
    "access.key",
    "accesskey",
    "access_key",
    "account.key",
    "accountkey",
    "account_key",
    "storage_key",
    "encryption.key",
    "private.key",
    "connection_string",
    ".sas.",
    "_sas_",
];

/// The parameters that sign a URL.
const SIGNATURES: [&str; 5] =
    ["sig=", "signature=", "x-amz-signature=", "x-amz-security-token=", "x-goog-signature="];

fn has_secret_word(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    SECRET_WORDS.iter().any(|word| text.contains(word))
}

/// Whether `text` has a URL with a signature or a password in it.
pub(super) fn has_signed_url(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut parameters = text.split(['?', '&']).skip(1);
    let has_password = |rest: &str| {
        let url = rest.split([' ', '\'', '"', '`']).next().unwrap_or_default();
        let authority = url.split('/').next().unwrap_or_default();
        authority.contains(':') && url.contains('@')
    };
    parameters.any(|parameter| SIGNATURES.iter().any(|name| parameter.starts_with(name)))
        || text.split("://").skip(1).any(has_password)
}

/// A setting's value as a listing may show it.
pub fn redacted<'a>(key: &str, value: &'a str) -> &'a str {
    if has_secret_word(key) || has_signed_url(value) { REDACTED } else { value }
}

/// Whether a setting or a table's property is a credential for storage, under Hadoop's name for
/// it or that of the environment. Spark stores a table's options with `option.` before them.
pub fn is_credential(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    let key = key.strip_prefix("option.").unwrap_or(&key);
    let is_variable = ["aws_", "azure_", "google_"].iter().any(|cloud| key.starts_with(cloud));
    (is_variable || storage_setting(key).is_some()) && has_secret_word(key)
}

pub fn shown_properties(properties: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    properties.iter().map(|(key, value)| (key.clone(), redacted(key, value).to_owned())).collect()
}

/// Whether SQL text may hold a secret, and so belongs in no log and no history.
pub fn may_hold_secret(sql: &str) -> bool {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let mut statements = sql.split(';').filter_map(|text| text.trim().split_once(' '));
    let lower = sql.to_ascii_lowercase();
    let has_pairs = ["options", "properties"].iter().any(|word| lower.contains(word));
    has_signed_url(sql)
        || ["aes_encrypt", "aes_decrypt"].iter().any(|name| lower.contains(name))
        || (has_pairs && has_secret_word(sql))
        || sql.split(|c| !is_name(c)).any(is_credential)
        || statements.any(|(verb, rest)| verb.eq_ignore_ascii_case("set") && has_secret_word(rest))
}
