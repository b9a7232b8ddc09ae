//! A format's options. Each is taken by the code that honours it, and what is left is refused.

use crate::{Error, Result};

/// Those that are taken before a format sees them, or only beside another.
const DELTA_OPTIONS: [&str; 8] = [
    "checkpointLocation",
    "endingTimestamp",
    "endingVersion",
    "partitionBy",
    "startingTimestamp",
    "startingVersion",
    "timestampAsOf",
    "versionAsOf",
];

/// Whether `given` is `known` but for its punctuation, its case, a prefix or a slip or two.
pub fn is_misspelling(given: &str, known: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
    let last_part = |name: &str| letters(name.rsplit('.').next().unwrap_or(name));
    let is_near = |given: String, known: String| {
        let slips = (known.len() / 5).min(2);
        given.len().abs_diff(known.len()) <= slips && strsim::osa_distance(&given, &known) <= slips
    };
    is_near(letters(given), letters(known))
        || (!known.contains('.') && is_near(last_part(given), letters(known)))
}

pub struct OptionSet {
    format: String,
    given: Vec<(String, String)>,
    /// Every name that was asked for, to show beside a refusal.
    known: Vec<&'static str>,
}

impl OptionSet {
    pub fn new(format: &str, given: &[(String, String)]) -> Self {
        // Those for storage belong to the location, and must not be kept with the format's.
        let own = given.iter().filter(|(key, _)| bayou_storage::storage_setting(key).is_none());
        Self { format: format.to_owned(), given: own.cloned().collect(), known: Vec::new() }
    }

    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.known.push(name);
        let matching = self.given.extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name));
        matching.last().map(|(_, value)| value)
    }

    /// Reads an option with `parse`, which returns `None` for what is not `wanted`.
    pub fn parsed<T>(
        &mut self,
        name: &'static str,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(value) = self.text(name) else { return Ok(None) };
        let format = &self.format;
        parse(&value).map(Some).ok_or_else(|| {
            let message = format!("The {format} option {name} takes {wanted}, not {value:?}.");
            Error::invalid("INVALID_OPTIONS.INVALID_VALUE", message)
        })
    }

    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.choice(name, &[("true", true), ("false", false)])
    }

    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let words: Vec<_> = choices.iter().map(|(word, _)| format!("{word:?}")).collect();
        self.parsed(name, &words.join(" or "), |value| {
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(value)).map(|(_, it)| *it)
        })
    }

    /// An option that names one character. The empty string, and NUL, name none.
    pub fn character(&mut self, name: &'static str) -> Result<Option<Option<char>>> {
        self.parsed(name, "one character", |value| match value {
            "" | "\0" => Some(None),
            _ => value.parse().ok().map(Some),
        })
    }

    pub fn starting_with(&mut self, prefix: &str) -> Vec<(String, String)> {
        self.given.extract_if(.., |(key, _)| key.to_lowercase().starts_with(prefix)).collect()
    }

    /// The names of those that nothing has asked for.
    pub fn unused(&self) -> impl Iterator<Item = &str> {
        self.given.iter().map(|(name, _)| name.as_str())
    }

    pub fn rest(self) -> Vec<(String, String)> {
        self.given
    }

    /// Delta passes over options that it does not know. So do we, but for those of its own that we
    /// lack, and those that were likely meant to be one of its own.
    pub fn refuse_only(mut self, lacking: &[&str]) -> Result<()> {
        let is_lacking = |key: &str| lacking.iter().any(|name| name.eq_ignore_ascii_case(key));
        self.given.retain(|(_, value)| !value.eq_ignore_ascii_case("false"));
        let known = [&self.known, lacking, &DELTA_OPTIONS].concat();
        for (name, value) in self.given.extract_if(.., |(key, _)| !is_lacking(key)) {
            crate::unbuilt::check(&name, &value)?;
            if !known.iter().any(|known| known.eq_ignore_ascii_case(&name))
                && let Some(meant) = known.iter().find(|known| is_misspelling(&name, known))
            {
                let message =
                    format!("There is no {} option {name}. Did you mean {meant}?", self.format);
                return Err(Error::invalid("DELTA_ILLEGAL_OPTION", message));
            }
            tracing::warn!("The option {name} has no effect on {} here.", self.format);
        }
        self.refuse_the_rest()
    }

    pub fn refuse_the_rest(mut self) -> Result<()> {
        let Some((name, _)) = self.given.first() else { return Ok(()) };
        self.known.sort_unstable();
        let supported = match self.known.as_slice() {
            [] => "Leave it out".to_owned(),
            known => format!("The supported ones are {}", known.join(", ")),
        };
        let message = format!("The {} option {name} is not supported. {supported}.", self.format);
        Err(Error::unsupported("UNSUPPORTED_FEATURE.OPTION", message))
    }
}

/// Reads a number of bytes such as `512MB` or `2g`. Units are powers of 1024, as in Spark.
pub fn parse_size(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let shift = match text.strip_prefix(number)? {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        "t" | "tb" | "tib" => 40,
        _ => return None,
    };
    number.trim().parse::<u64>().ok()?.checked_mul(1 << shift)
}
