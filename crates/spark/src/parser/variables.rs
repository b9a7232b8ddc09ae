//! `${name}` in SQL text. As in Spark its value is pasted in before parsing, inside quotes too.

use std::borrow::Cow;
use std::ops::Range;

use super::Unparsed;
use super::lexer::Lexer;
use crate::{Error, Result};

/// The value of a name such as `day` or `hivevar:day`.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Unparsed<'_> {
    /// The text with the values in it, still on the lines where it was, and where it now lies.
    pub(super) fn substituted(
        &self,
        values: Option<Variables>,
    ) -> Result<(Cow<'_, str>, Range<usize>)> {
        let part = |span: Range<usize>| self.script.get(span).unwrap_or_default();
        let Some(values) = values.filter(|_| part(self.span.clone()).contains("${")) else {
            return Ok((self.script.into(), self.span.clone()));
        };
        let mut text = "\n".repeat(part(0..self.span.start).matches('\n').count());
        let mut done = self.span.start;
        // Comments lie between the tokens, and are left as they are.
        for token in Lexer::within(self.script, self.span.clone()) {
            for (at, _) in token.text.match_indices('$') {
                let at = token.start + at;
                let Some(name) = name_at(part(at..self.span.end)).filter(|_| at >= done) else {
                    continue;
                };
                text.push_str(part(done..at));
                text.push_str(&values(name).ok_or_else(|| unset(name))?);
                done = at + name.len() + "${}".len();
            }
        }
        text.push_str(part(done..self.span.end));
        let span = 0..text.len();
        Ok((text.into(), span))
    }
}

fn name_at(text: &str) -> Option<&str> {
    let rest = text.strip_prefix("${")?;
    let (name, after) = rest.split_at(rest.find(|c: char| "}$".contains(c) || c.is_whitespace())?);
    (!name.is_empty() && after.starts_with('}')).then_some(name)
}

/// Spark pastes in nothing, which turns `LIKE '${prefix}%'` into a match for every row.
fn unset(name: &str) -> Error {
    let message = format!(
        "${{{name}}} has no value. Give it one with SET or --hivevar, or keep such text as it is \
         with SET spark.sql.variable.substitute=false."
    );
    Error::new("UNRESOLVED_VARIABLE", message)
}
