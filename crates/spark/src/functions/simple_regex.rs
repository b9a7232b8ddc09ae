//! The commonest patterns need no automaton: one character of a set, a run of such, or plain text.

use std::ops::Range;

use regex_syntax::hir::{Class, Hir, HirKind, Literal, Repetition};

use super::strings::find;

pub enum SimpleRegex {
    Text(Box<[u8]>),
    /// Which bytes belong to the set, which has all of the characters past ASCII or none.
    Set {
        members: Box<[bool; 256]>,
        is_run: bool,
    },
}

impl SimpleRegex {
    pub fn of(pattern: &str) -> Option<Self> {
        let whole = regex_syntax::parse(pattern).ok()?;
        match whole.kind() {
            HirKind::Literal(Literal(text)) => Some(Self::Text(text.clone())),
            HirKind::Repetition(Repetition { min: 1, max: None, greedy: true, sub }) => {
                Self::set(sub, true)
            }
            _ => Self::set(&whole, false),
        }
    }

    fn set(of: &Hir, is_run: bool) -> Option<Self> {
        let mut members = Box::new([false; 256]);
        match of.kind() {
            HirKind::Literal(Literal(text)) if let [byte] = **text => {
                members[usize::from(byte)] = true
            }
            HirKind::Class(Class::Unicode(class)) => {
                for range in class.ranges() {
                    let last = match (range.start(), range.end()) {
                        (_, end) if end.is_ascii() => end as usize,
                        (..='\u{80}', char::MAX) => u8::MAX.into(),
                        _ => return None,
                    };
                    members[range.start() as usize..=last].fill(true);
                }
            }
            _ => return None,
        }
        Some(Self::Set { members, is_run })
    }

    /// The first match from `start` on.
    #[inline]
    pub fn find(&self, text: &[u8], start: usize) -> Option<Range<usize>> {
        let rest = text.get(start..)?;
        let (at, length) = match self {
            Self::Text(wanted) => (find(rest, wanted)?, wanted.len()),
            Self::Set { members, is_run } => {
                let at = rest.iter().position(|byte| members[usize::from(*byte)])?;
                let goes_on = |byte: &&u8| {
                    if *is_run { members[usize::from(**byte)] } else { **byte & 0xC0 == 0x80 }
                };
                (at, 1 + rest[at + 1..].iter().take_while(goes_on).count())
            }
        };
        Some(start + at..start + at + length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_an_automaton_finds() {
        let patterns = [
            "/",
            "é",
            "ab",
            r"\.",
            "a+",
            "[0-9]+",
            "[^0-9]",
            "[^a-c]+",
            "[[:space:]]+",
            "(?i)[x-z]",
            "[,;]",
        ];
        for pattern in patterns {
            let (simple, full) =
                (SimpleRegex::of(pattern).unwrap(), regex::Regex::new(pattern).unwrap());
            for text in ["", "a", "aab/12.é3 \t;😀Zé", "é😀", "007,ab"] {
                for (start, _) in text.char_indices() {
                    let expected = full.find_at(text, start).map(|it| it.range());
                    assert_eq!(
                        simple.find(text.as_bytes(), start),
                        expected,
                        "{pattern} in {text}"
                    );
                }
            }
        }
        for other in ["", "a*", "a+?", "[é]+", "(?i)k", r"\w", "(a)", "a|bc"] {
            assert!(SimpleRegex::of(other).is_none(), "{other}");
        }
    }
}
