//! Regular expressions in Java's syntax and with Java's meaning.
//!
//! They are translated for `regex-automata`, which runs in linear time. A pattern that needs
//! look-around, a back-reference or the like goes to `fancy-regex`, which backtracks up to a limit.

use std::ops::Range;
use std::str::Chars;
use std::sync::Arc;

use fancy_regex::RegexBuilder;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, PatternID, meta};

use super::call::invalid_parameter;
use super::simple_regex::SimpleRegex;
use crate::limits::MAX_BACKTRACKS;
use crate::{Error, Result};

const BREAKS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const BREAK: &str = r"\n\r\x{85}\x{2028}\x{2029}";

enum Engine {
    Simple(SimpleRegex),
    Linear(meta::Regex),
    Backtracking(fancy_regex::Regex),
}

struct Compiled {
    pattern: String,
    plain: Engine,
    /// Java's `$` also matches before a line break, which takes look-around to say. So that form
    /// is kept apart, for the texts that need it.
    with_breaks: Option<Engine>,
    is_multiline: bool,
}

/// A pattern, with the working memory of one thread's searches.
pub struct JavaRegex {
    compiled: Arc<Compiled>,
    cache: Option<Box<meta::Cache>>,
    /// Where each group of the last match starts and ends.
    slots: Vec<Option<NonMaxUsize>>,
}

impl Clone for JavaRegex {
    fn clone(&self) -> Self {
        Self { compiled: Arc::clone(&self.compiled), cache: None, slots: self.slots.clone() }
    }
}

/// How far the search for all the matches in one text has come.
pub(super) struct Search<'t> {
    text: &'t str,
    next: Option<usize>,
    has_breaks: bool,
    /// How many groups are wanted of each match, the whole among them.
    groups: usize,
}

impl JavaRegex {
    pub fn new(pattern: &str) -> Result<Self> {
        let compile = |Translation { out, is_plain, .. }: &Translation| {
            let is_linear = *is_plain && fancy_regex::Expr::parse_tree(out).is_ok();
            if let Some(simple) = is_linear.then(|| SimpleRegex::of(out)).flatten() {
                return Ok(Engine::Simple(simple));
            }
            if let Some(linear) = is_linear.then(|| meta::Regex::new(out).ok()).flatten() {
                return Ok(Engine::Linear(linear));
            }
            let regex = RegexBuilder::new(out).backtrack_limit(MAX_BACKTRACKS).build();
            regex.map(Engine::Backtracking).map_err(|error| {
                invalid_parameter(
                    "PATTERN",
                    format!("Cannot use the pattern '{pattern}': {error}."),
                )
            })
        };
        let [plain, exact] = [false, true].map(|breaks| Translation::of(pattern, breaks));
        let compiled = Compiled {
            pattern: pattern.to_owned(),
            plain: compile(&plain)?,
            with_breaks: (exact.out != plain.out).then(|| compile(&exact)).transpose()?,
            is_multiline: exact.was_multiline,
        };
        let groups = match &compiled.plain {
            Engine::Simple(_) => 1,
            Engine::Linear(regex) => regex.captures_len(),
            Engine::Backtracking(regex) => regex.captures_len(),
        };
        Ok(Self { compiled: Arc::new(compiled), cache: None, slots: vec![None; 2 * groups] })
    }

    pub fn as_str(&self) -> &str {
        &self.compiled.pattern
    }

    /// The whole match counts as one.
    pub(super) fn groups(&self) -> usize {
        self.slots.len() / 2
    }

    pub(super) fn group_named(&self, name: &str) -> Option<usize> {
        match &self.compiled.plain {
            Engine::Simple(_) => None,
            Engine::Linear(regex) => regex.group_info().to_index(PatternID::ZERO, name),
            Engine::Backtracking(regex) => regex.capture_names().position(|own| own == Some(name)),
        }
    }

    /// Finding the `groups` inside a match takes several times as long as finding the match.
    #[inline]
    pub(super) fn search<'t>(&self, text: &'t str, groups: usize) -> Search<'t> {
        let Compiled { with_breaks, is_multiline, .. } = &*self.compiled;
        let has_breaks = with_breaks.is_some()
            && if *is_multiline { text.contains(BREAKS) } else { text.ends_with(BREAKS) };
        Search { text, next: Some(0), has_breaks, groups: groups.min(self.groups()) }
    }

    pub fn is_match(&mut self, text: &str) -> Result<bool> {
        let mut search = self.search(text, 0);
        match &self.compiled.plain {
            Engine::Linear(regex) if !search.has_breaks => {
                let cache = self.cache.get_or_insert_with(|| regex.create_cache().into());
                Ok(regex.search_half_with(cache, &Input::new(text).earliest(true)).is_some())
            }
            _ => Ok(self.next(&mut search)?.is_some()),
        }
    }

    /// The place of the next match. Java finds an empty match where the previous match ended.
    #[inline]
    pub(super) fn next(&mut self, search: &mut Search) -> Result<Option<Range<usize>>> {
        let Engine::Simple(regex) = &self.compiled.plain else {
            return self.next_by_automaton(search);
        };
        let place = search.next.and_then(|start| regex.find(search.text.as_bytes(), start));
        search.next = place.as_ref().map(|place| place.end);
        if let (Some(place), [start, end]) = (&place, &mut *self.slots) {
            (*start, *end) = (NonMaxUsize::new(place.start), NonMaxUsize::new(place.end));
        }
        Ok(place)
    }

    fn next_by_automaton(&mut self, search: &mut Search) -> Result<Option<Range<usize>>> {
        let (Some(start), text) = (search.next.take(), search.text) else { return Ok(None) };
        let (compiled, slots) = (&*self.compiled, &mut self.slots[..2 * search.groups.max(1)]);
        let input = Input::new(text).range(start..);
        let is_found =
            match (&compiled.plain, compiled.with_breaks.as_ref().filter(|_| search.has_breaks)) {
                (Engine::Linear(regex), None) => {
                    let cache = self.cache.get_or_insert_with(|| regex.create_cache().into());
                    regex.search_slots_with(cache, &input, slots).is_some()
                }
                (_, Some(Engine::Linear(regex))) => regex.search_slots(&input, slots).is_some(),
                (_, Some(Engine::Backtracking(regex))) | (Engine::Backtracking(regex), None) => {
                    let found =
                        regex.captures_from_pos(text, start).map_err(|_| compiled.gave_up())?;
                    for (index, ends) in slots.as_chunks_mut().0.iter_mut().enumerate() {
                        let group = found.as_ref().and_then(|found| found.get(index));
                        *ends = group
                            .map_or([None; 2], |it| [it.start(), it.end()].map(NonMaxUsize::new));
                    }
                    found.is_some()
                }
                // Such a pattern has no `^` or `$`, and so only one form.
                (Engine::Simple(_), None) | (_, Some(Engine::Simple(_))) => false,
            };
        let Some(place) = self.place(0).filter(|_| is_found) else { return Ok(None) };
        let next = || text.get(place.end..)?.chars().next().map(char::len_utf8);
        search.next = if place.is_empty() { next() } else { Some(0) }.map(|step| place.end + step);
        Ok(Some(place))
    }

    #[inline]
    fn place(&self, group: usize) -> Option<Range<usize>> {
        let [start, end] = *self.slots.as_chunks().0.get(group)?;
        Some(start?.get()..end?.get())
    }

    /// What a group of the last match holds, if the search wanted it.
    #[inline]
    pub(super) fn group<'t>(&self, search: &Search<'t>, index: usize) -> &'t str {
        self.place(index).and_then(|place| search.text.get(place)).unwrap_or_default()
    }
}

impl Compiled {
    fn gave_up(&self) -> Error {
        let message = format!(
            "The pattern '{}' backtracks too much on one value. Make it more specific.",
            self.pattern
        );
        Error::new("EXCEED_LIMIT_LENGTH", message)
    }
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
    /// Whether it has nothing that both crates accept and read differently: a possessive quantifier,
    /// or the flag `x`.
    is_plain: bool,
}

impl<'p> Translation<'p> {
    fn of(pattern: &'p str, breaks: bool) -> Self {
        let (out, flags, enclosing) = Default::default();
        let rest = pattern.chars();
        let mut this = Self {
            rest,
            out,
            breaks,
            flags,
            enclosing,
            depth: 0,
            was_multiline: false,
            is_plain: true,
        };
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
        self.is_plain &= !("*+?}".contains(next) && self.rest.as_str().starts_with('+'));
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
        self.is_plain &= !self.has('x');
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
