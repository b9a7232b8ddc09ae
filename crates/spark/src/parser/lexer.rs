//! Spark's tokens, as slices of the text.
//!
//! General SQL tokenizers disagree with Spark where it matters: `2nd` is a name but `2d` a
//! number, `r'\'` is a whole string, and comments nest. Lexing never fails, so that a script runs
//! up to its first bad statement, and `SET` can take any text as a value.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    /// An identifier in backticks.
    Quoted,
    String,
    Number,
    Symbol,
    /// A quote or comment that is never closed, and the rest of the text.
    Unclosed,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    pub fn is_identifier(&self) -> bool {
        matches!(self.kind, Kind::Word | Kind::Quoted)
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// `>>` is absent because it also closes two types; the parser joins adjacent `>`.
const LONG_SYMBOLS: &[&str] =
    &["<=>", "<>", "<=", "<<", ">=", "!=", "!<", "!>", "==", "=>", "||", "|>", "::", "->"];

const NUMBER_SUFFIXES: &[&str] = &["", "L", "S", "Y", "F", "D", "BD"];

pub(super) struct Lexer<'a> {
    rest: &'a str,
    offset: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, offset: 0 }
    }

    pub fn within(text: &'a str, span: std::ops::Range<usize>) -> Self {
        Self { offset: span.start, rest: text.get(span).unwrap_or_default() }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(length).unwrap_or((self.rest, ""));
        self.rest = rest;
        self.offset += taken.len();
        taken
    }

    /// Hints are skipped with the comments: they never change a result.
    fn skip_blanks(&mut self) {
        loop {
            self.take(run(self.rest, |c| c.is_whitespace() || c == '\u{feff}'));
            let comment = if self.rest.starts_with("--") {
                Some(run(self.rest, |c| c != '\n' && c != '\r'))
            } else {
                block_comment(self.rest)
            };
            let Some(length) = comment else { return };
            self.take(length);
        }
    }
}

impl<'a> Iterator for Lexer<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_blanks();
        let (kind, length) = scan(self.rest)?;
        let start = self.offset;
        Some(Token { kind, text: self.take(length), start })
    }
}

fn scan(text: &str) -> Option<(Kind, usize)> {
    let first = text.chars().next()?;
    let closed = |kind, end: Option<usize>| end.map_or((Kind::Unclosed, text.len()), |n| (kind, n));
    Some(match text.as_bytes() {
        [b'\'' | b'"', ..] => closed(Kind::String, quoted(text, true)),
        [b'`', ..] => closed(Kind::Quoted, quoted(text, false)),
        [b'r' | b'R', quote @ (b'\'' | b'"'), body @ ..] => {
            closed(Kind::String, body.iter().position(|byte| byte == quote).map(|n| n + 3))
        }
        [b'/', b'*', ..] => (Kind::Unclosed, text.len()),
        _ => match number(text) {
            Some(length) => (Kind::Number, length),
            None if is_word_char(first) => (Kind::Word, run(text, is_word_char)),
            None => {
                let long = LONG_SYMBOLS.iter().find(|symbol| text.starts_with(**symbol));
                (Kind::Symbol, long.map_or(first.len_utf8(), |symbol| symbol.len()))
            }
        },
    })
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn run(text: &str, accept: impl Fn(char) -> bool) -> usize {
    text.find(|c| !accept(c)).unwrap_or(text.len())
}

/// The length of the quoted text at the start, in which a doubled quote stands for itself.
fn quoted(text: &str, backslash_escapes: bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let quote = bytes.first()?;
    let mut at = 1;
    loop {
        at += match bytes.get(at)? {
            b'\\' if backslash_escapes => 2,
            byte if byte != quote => 1,
            _ if bytes.get(at + 1) == Some(quote) => 2,
            _ => return Some(at + 1),
        };
    }
}

fn block_comment(text: &str) -> Option<usize> {
    let mut rest = text.as_bytes().strip_prefix(b"/*")?;
    let mut depth = 1_usize;
    while depth > 0 {
        (rest, depth) = match rest {
            [b'*', b'/', after @ ..] => (after, depth - 1),
            [b'/', b'*', after @ ..] if !after.starts_with(b"+") => (after, depth + 1),
            [_, after @ ..] => (after, depth),
            [] => return None,
        };
    }
    Some(text.len() - rest.len())
}

/// The length of the number at the start, unless its digits only begin a name.
fn number(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let digits_from = |at: usize| at + text.get(at..).map_or(0, |t| run(t, |c| c.is_ascii_digit()));
    let whole = digits_from(0);
    let mut end = if bytes.get(whole) == Some(&b'.') { digits_from(whole + 1) } else { whole };
    if whole == 0 && end <= 1 {
        return None;
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let exponent = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if digits_from(exponent) > exponent {
            end = digits_from(exponent);
        }
    }
    let rest = text.get(end..)?;
    let suffix = rest.get(..run(rest, is_word_char))?;
    NUMBER_SUFFIXES.iter().any(|s| s.eq_ignore_ascii_case(suffix)).then_some(end + suffix.len())
}
