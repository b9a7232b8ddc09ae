//! Hadoop's patterns for paths: `*`, `?`, `[..]` and `{a,b}`.

use glob::Pattern;
use itertools::Itertools;

use crate::limits::MAX_GLOB_ALTERNATIVES;
use crate::{Error, Result};

/// For each way to choose among its braces, a pattern for each part of a path.
pub struct Glob(Vec<Vec<Pattern>>);

impl Glob {
    pub fn is_special(text: &str) -> bool {
        text.contains(['*', '?', '[', '{'])
    }

    /// Matches the start of every path.
    pub fn any() -> Self {
        Self(vec![Vec::new()])
    }

    pub fn new(text: &str) -> Result<Self> {
        let invalid = |cause: &str| {
            let message = format!("{text:?} is no pattern of *, ?, [..] and {{a,b}}: {cause}.");
            Error::invalid("INVALID_OPTIONS.INVALID_VALUE", message)
        };
        let (mut pending, mut alternatives) = (vec![text.to_owned()], Vec::new());
        while let Some(text) = pending.pop() {
            // The innermost braces are the last to open before the first to close.
            let braces = text.split_once('}').and_then(|(head, after)| {
                head.rsplit_once('{').map(|(before, choices)| (before, choices, after))
            });
            match braces {
                Some((before, choices, after)) => {
                    pending.extend(choices.split(',').map(|it| format!("{before}{it}{after}")));
                }
                None if text.contains('{') => return Err(invalid("a brace is not closed")),
                None => {
                    let parts = text.split('/').map(Pattern::new).try_collect();
                    alternatives.push(parts.map_err(|error| invalid(error.msg))?);
                }
            }
            if pending.len() + alternatives.len() > MAX_GLOB_ALTERNATIVES {
                return Err(invalid(&format!("it has over {MAX_GLOB_ALTERNATIVES} alternatives")));
            }
        }
        Ok(Self(alternatives))
    }

    /// How many of a path's first parts it stands for, if it matches them.
    pub fn start_of(&self, path: &[&str]) -> Option<usize> {
        self.0.iter().find(|patterns| starts(patterns, path)).map(Vec::len)
    }

    pub fn matches(&self, path: &str) -> bool {
        let path = path.split('/').collect_vec();
        self.0.iter().any(|patterns| patterns.len() == path.len() && starts(patterns, &path))
    }
}

fn starts(patterns: &[Pattern], path: &[&str]) -> bool {
    patterns.len() <= path.len() && patterns.iter().zip(path).all(|(it, part)| it.matches(part))
}
