//! What a text may have that JSON forbids, and the same text without it.

use std::borrow::Cow;

use crate::types::json::JsonScanner;

#[derive(Clone, Copy, Debug)]
pub struct Leniency {
    pub bare_names: bool,
    pub comments: bool,
    pub single_quotes: bool,
    pub named_numbers: bool,
    pub control_characters: bool,
    pub leading_zeros: bool,
    pub any_escape: bool,
}

impl Default for Leniency {
    fn default() -> Self {
        Self {
            bare_names: false,
            comments: false,
            single_quotes: true,
            named_numbers: true,
            control_characters: true,
            leading_zeros: false,
            any_escape: false,
        }
    }
}

impl Leniency {
    /// Each of Spark's options, with its switch.
    pub fn options(&mut self) -> [(&'static str, &mut bool); 7] {
        [
            ("allowUnquotedFieldNames", &mut self.bare_names),
            ("allowComments", &mut self.comments),
            ("allowSingleQuotes", &mut self.single_quotes),
            ("allowNonNumericNumbers", &mut self.named_numbers),
            ("allowUnquotedControlChars", &mut self.control_characters),
            ("allowNumericLeadingZeros", &mut self.leading_zeros),
            ("allowBackslashEscapingAnyCharacter", &mut self.any_escape),
        ]
    }

    /// A text that starts with the first value of this one, in JSON's own form.
    pub fn document(self, text: &str) -> Option<Cow<'_, str>> {
        let starts_well = |text: &str| {
            let mut scanner = JsonScanner::new(text);
            scanner.value().is_some() && scanner.ends_document()
        };
        if starts_well(text) {
            Some(text.into())
        } else {
            self.strict(text).filter(|it| starts_well(it)).map(Cow::Owned)
        }
    }

    /// The text in JSON's own form, as far as it differs only in ways that are allowed.
    pub fn strict(self, text: &str) -> Option<String> {
        let (mut strict, mut rest) = (String::new(), text);
        while let Some(next) = rest.chars().next() {
            let in_word = |c: char| c.is_alphanumeric() || "_$@#*+-.".contains(c);
            let (word, tail) = rest.split_at(rest.find(|c| !in_word(c)).unwrap_or(rest.len()));
            rest = match next {
                '\'' if !self.single_quotes => return None,
                '"' | '\'' => self.requoted(rest.get(1..)?, next, &mut strict)?,
                '/' if self.comments && rest.starts_with("/*") => rest.split_once("*/")?.1,
                '/' if self.comments && rest.starts_with("//") => {
                    rest.split_once('\n').map_or("", |(_, tail)| tail)
                }
                _ if word.is_empty() => {
                    strict.push(next);
                    rest.get(next.len_utf8()..)?
                }
                _ => {
                    let is_name = self.bare_names && tail.trim_start().starts_with(':');
                    let is_special = self.named_numbers
                        && matches!(word, "NaN" | "Infinity" | "+Infinity" | "-Infinity");
                    let mut word =
                        if is_name || is_special { format!("\"{word}\"") } else { word.to_owned() };
                    let sign = usize::from(word.starts_with('-'));
                    let is_padded = |word: &str| {
                        matches!(word.as_bytes().get(sign..), Some([b'0', b'0'..=b'9', ..]))
                    };
                    while self.leading_zeros && is_padded(&word) {
                        word.remove(sign);
                    }
                    strict += &word;
                    tail
                }
            };
        }
        Some(strict)
    }

    /// Copies a string up to its closing `quote` in JSON's own form, and gives what follows it.
    fn requoted<'a>(self, text: &'a str, quote: char, strict: &mut String) -> Option<&'a str> {
        let mut rest = text.chars();
        strict.push('"');
        loop {
            match rest.next()? {
                '\\' => match rest.next()? {
                    '\'' => strict.push('\''),
                    other if self.any_escape && !r#""\/bfnrtu"#.contains(other) => {
                        strict.push(other)
                    }
                    escaped => strict.extend(['\\', escaped]),
                },
                closing if closing == quote => break,
                ..' ' if !self.control_characters => return None,
                raw @ ('"' | ..' ') => *strict += &format!("\\u{:04x}", u32::from(raw)),
                other => strict.push(other),
            }
        }
        strict.push('"');
        Some(rest.as_str())
    }
}
