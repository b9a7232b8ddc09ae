//! Names of tables and columns, which ignore case.

use std::fmt;

/// A dotted name, in the case it was written in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name(pub Vec<String>);

impl Name {
    pub fn simple(part: impl Into<String>) -> Self {
        Self(vec![part.into()])
    }

    /// The parts of each.
    pub fn paths(names: &[Self]) -> Vec<Vec<String>> {
        names.iter().map(|name| name.0.clone()).collect()
    }

    pub fn last(&self) -> &str {
        self.0.last().map_or("", String::as_str)
    }

    /// The name with every part in backticks, as error messages show it.
    pub fn quoted(&self) -> String {
        self.0.iter().map(|part| backticked(part)).collect::<Vec<_>>().join(".")
    }
}

/// SQL text: parts are in backticks only where they must be.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.iter().map(|part| quote_if_needed(part)).collect();
        f.write_str(&parts.join("."))
    }
}

pub fn backticked(part: &str) -> String {
    format!("`{}`", part.replace('`', "``"))
}

pub fn quote_if_needed(part: &str) -> String {
    let starts_well = part.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    if starts_well && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        part.to_owned()
    } else {
        backticked(part)
    }
}

/// Whole names are put in lower case, since a final `Σ` becomes `ς` and any other `σ`.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.to_lowercase() == b.to_lowercase()
}

pub fn same_names(a: &[String], b: &[String]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_name(a, b))
}
