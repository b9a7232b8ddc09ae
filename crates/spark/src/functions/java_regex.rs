//! Regular expressions in Java's syntax and with Java's meaning.
//!
//! They are translated for `fancy-regex`, which runs in linear time unless a pattern needs
//! look-around, a back-reference or the like. Then it backtracks, up to a limit.

use std::str::Chars;

use fancy_regex::{Captures, Regex, RegexBuilder};

use super::call::invalid_parameter;
use crate::limits::MAX_BACKTRACKS;
use crate::{Error, Result};

const BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const BREAK: &str = r"\n\r\x{85}\x{2028}\x{2029}";

pub struct JavaRegex {
    pattern: String,
    plain: Regex,
    /// Java's `$` also matches before a line break, which takes look-around to say. So that form
    /// is kept apart, for the texts that need it.
    with_breaks: Option<Regex>,
    is_multiline: bool,
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self> {
        let compile = |translated: &str| {
            RegexBuilder::new(translated).backtrack_limit(MAX_BACKTRACKS).build().map_err(|error| {
                invalid_parameter(
                    "PATTERN",
                    format!("Cannot use the pattern '{pattern}': {error}."),
                )
            })
        };
        let [plain, exact] = [false, true].map(|breaks| Translation::of(pattern, breaks));
        Ok(Self {
            pattern: pattern.to_owned(),
            plain: compile(&plain.out)?,
            with_breaks: (exact.out != plain.out).then(|| compile(&exact.out)).transpose()?,
            is_multiline: exact.was_multiline,
        })
    }

    pub fn as_str(&self) -> &str {
        &self.pattern
    }

    fn suiting(&self, text: &str) -> &Regex {
        let has_break = |_: &&Regex| match self.is_multiline {
            true => text.contains(BREAKS),
            false => text.ends_with(BREAKS),
        };
        self.with_breaks.as_ref().filter(has_break).unwrap_or(&self.plain)
    }

    fn gave_up(&self) -> Error {
        let message = format!(
            "The pattern '{}' backtracks too much on one value. Make it more specific.",
            self.pattern
        );
        Error::new("EXCEED_LIMIT_LENGTH", message)
    }

    pub fn is_match(&self, text: &str) -> Result<bool> {
        self.suiting(text).is_match(text).map_err(|_| self.gave_up())
    }

    /// Each match with its place. Java finds an empty match where the previous match ended.
    pub(super) fn matches<'t>(&self, text: &'t str) -> impl Iterator<Item = Result<Found<'t>>> {
        let (regex, mut start) = (self.suiting(text), Some(0));
        std::iter::from_fn(move || {
            let groups = match regex.captures_from_pos(text, start.take()?) {
                Ok(groups) => groups?,
                Err(_) => return Some(Err(self.gave_up())),
            };
            let place = groups.get(0)?.range();
            let next = || text.get(place.end..)?.chars().next().map(char::len_utf8);
            start = if place.is_empty() { next() } else { Some(0) }.map(|step| place.end + step);
            Some(Ok(Found { place, groups }))
        })
    }

    pub(super) fn has_group(&self, name: &str) -> bool {
        self.plain.capture_names().any(|own| own == Some(name))
    }
}

pub(super) struct Found<'t> {
    pub place: std::ops::Range<usize>,
    pub groups: Captures<'t>,
}

struct Translation<'p> {
    rest: Chars<'p>,
    out: String,
    /// Whether the text may have line breaks that matter to `^` and `$`.
    breaks: bool,
    /// The letters of the flags in force, and those of each enclosing group.
    flags: String,
    enclosing: Vec<String>,
    /// How many character classes are open.
    depth: usize,
    was_multiline: bool,
}

impl<'p> Translation<'p> {
    fn of(pattern: &'p str, breaks: bool) -> Self {
        let (out, flags, enclosing) = Default::default();
        let rest = pattern.chars();
        let mut this = Self { rest, out, breaks, flags, enclosing, depth: 0, was_multiline: false };
        while let Some(next) = this.rest.next() {
            let piece = match next {
                '\\' => this.escape(),
                '[' => this.open_class(),
                _ if this.depth > 0 => this.in_class(next),
                _ => this.outside_class(next),
            };
            this.out += &piece;
        }
        this
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn eat(&mut self, wanted: &str) -> bool {
        self.rest.as_str().strip_prefix(wanted).map(|tail| self.rest = tail.chars()).is_some()
    }

    fn open_class(&mut self) -> String {
        self.depth += 1;
        let negation = if self.eat("^") { "^" } else { "" };
        // The crate would read `[:alpha:]` as a named class, and Java reads a first `]` as itself.
        let first = ["]", ":"].into_iter().find(|first| self.eat(first));
        format!("[{negation}{}", first.map(|it| self.literal(it)).unwrap_or_default())
    }

    fn in_class(&mut self, next: char) -> String {
        self.depth -= usize::from(next == ']');
        match next {
            '~' => self.literal("~"),
            '-' if self.out.ends_with('-') => self.literal("-"),
            _ => next.to_string(),
        }
    }

    fn outside_class(&mut self, next: char) -> String {
        match next {
            '(' => self.open_group(),
            ')' => {
                self.flags = self.enclosing.pop().unwrap_or_default();
                ")".to_owned()
            }
            '.' if self.has('s') => "(?s:.)".to_owned(),
            '.' if self.has('d') => ".".to_owned(),
            '.' => format!("[^{BREAK}]"),
            '^' if self.has('m') && self.breaks => {
                format!(r"(?:\A|(?<=[{BREAK}])(?!(?<=\r)\n))(?!\z)")
            }
            '$' if self.has('m') && self.breaks => format!(r"(?:\z|(?=[{BREAK}])(?!(?<=\r)\n))"),
            '$' => self.end(),
            _ if next.is_ascii() => next.to_string(),
            _ => self.literal(next.encode_utf8(&mut [0; 4])),
        }
    }

    /// The end of the text, or the place before a line break that ends it.
    fn end(&self) -> String {
        match self.breaks {
            true => format!(r"(?=(?:\r\n|[{BREAK}])?\z)(?!(?<=\r)\n)"),
            false => r"\z".to_owned(),
        }
    }

    /// Only `i` and `x` are left to the crate. Its `U` means something else.
    fn open_group(&mut self) -> String {
        let ahead = self.rest.as_str().strip_prefix('?').unwrap_or_default();
        let (letters, tail) = ahead.split_at(ahead.find(|c| !"idmsuxU-".contains(c)).unwrap_or(0));
        let is_bare = !letters.is_empty() && tail.starts_with(')');
        if !is_bare {
            self.enclosing.push(self.flags.clone());
        }
        if letters.is_empty() || !tail.starts_with([')', ':']) {
            return "(".to_owned();
        }
        self.rest = tail.get(1..).unwrap_or_default().chars();
        let (on, off) = letters.split_once('-').unwrap_or((letters, ""));
        self.flags = self.flags.chars().chain(on.chars()).filter(|it| !off.contains(*it)).collect();
        self.was_multiline |= self.has('m');
        let (on, off): (String, String) = "ix".chars().partition(|flag| self.has(*flag));
        let minus = if off.is_empty() { "" } else { "-" };
        format!("(?{on}{minus}{off}{}", if is_bare { ')' } else { ':' })
    }

    /// Unless asked, Java ignores the case of ASCII letters only.
    fn literal(&self, text: &str) -> String {
        let is_exact = self.depth == 0 && self.has('i') && !self.has('u') && !self.has('U');
        let spelled = |c: char| match format!(r"\x{{{:x}}}", u32::from(c)) {
            _ if c.is_ascii_alphanumeric() => c.to_string(),
            code if is_exact && !c.is_ascii() => format!("(?-i:{code})"),
            code => code,
        };
        text.chars().map(spelled).collect()
    }

    fn coded(&mut self, digits: usize, radix: u32) -> Option<u32> {
        let text = self.rest.as_str();
        let count = text.chars().take(digits).take_while(|c| c.is_digit(radix)).count();
        let (digits, tail) = text.split_at(count);
        self.rest = tail.chars();
        u32::from_str_radix(digits, radix).ok()
    }

    /// Java's classes are ASCII, and any punctuation may be escaped.
    fn escape(&mut self) -> String {
        const POSIX: &str =
            "Alnum Alpha ASCII Blank Cntrl Digit Graph Lower Print Punct Space Upper XDigit";
        let Some(escaped) = self.rest.next() else { return "\\".to_owned() };
        let not = if escaped.is_uppercase() { "^" } else { "" };
        let class = |name: &str| format!("[[:{not}{}:]]", name.to_lowercase());
        let braced = self.rest.as_str().strip_prefix('{').and_then(|tail| tail.split_once('}'));
        let code = match (escaped, braced) {
            ('d' | 'D' | 'w' | 'W' | 's' | 'S', _) if self.has('U') => {
                return format!("\\{escaped}");
            }
            ('d' | 'D', _) => return class("digit"),
            ('w' | 'W', _) => return class("word"),
            ('s' | 'S', _) => return class("space"),
            ('h' | 'H', _) => return format!(r"[{not}\t\p{{Zs}}\x{{180e}}]"),
            ('v' | 'V', _) => return format!(r"[{not}{BREAK}\x0b\f]"),
            ('R', _) => return format!(r"(?:\r\n|[{BREAK}\x0b\f])"),
            ('Z', _) => return self.end(),
            ('p' | 'P', Some((name, tail))) if POSIX.split(' ').any(|it| it == name) => {
                self.rest = tail.chars();
                return class(name);
            }
            ('Q', _) => {
                let text = self.rest.as_str();
                let (quoted, tail) = text.split_once("\\E").unwrap_or((text, ""));
                self.rest = tail.chars();
                return self.literal(quoted);
            }
            ('u', _) => match self.coded(4, 16) {
                Some(high @ 0xd800..0xdc00) if self.eat("\\u") => {
                    self.coded(4, 16).map(|low| 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff))
                }
                single => single,
            },
            ('0', _) => self.coded(3, 8),
            ('c', _) => self.rest.next().map(|letter| u32::from(letter) ^ 64),
            _ if escaped.is_ascii_alphanumeric() => return format!("\\{escaped}"),
            _ => Some(escaped.into()),
        };
        // An empty code makes the pattern invalid, as it is.
        let letter = code.and_then(char::from_u32);
        letter.map_or_else(|| r"\x{}".to_owned(), |it| self.literal(it.encode_utf8(&mut [0; 4])))
    }
}
