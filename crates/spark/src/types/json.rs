//! Walks JSON text a token at a time. Everything that reads users' JSON does so through this.
//!
//! Numbers stay as text, so that no digit is lost, and a caller sees what kind of value comes next
//! before it reads it. Each method gives `None` for malformed text, and leaves the place undefined.

use std::borrow::Cow;

use super::TextBuffer;
use super::search::find_special;
use super::text::write_float;

#[derive(Clone, Copy)]
pub struct JsonScanner<'a> {
    text: &'a str,
    at: usize,
}

/// A short stretch of text that is expected again, such as a key with its comma and its colon.
/// One that is too long for this never comes.
#[derive(Clone, Copy)]
pub struct Passage {
    words: [u128; 2],
    masks: [u128; 2],
    length: usize,
}

/// A string as it is written.
#[derive(Clone, Copy)]
pub struct Quoted<'a> {
    pub raw: &'a str,
    has_escapes: bool,
}

impl<'a> Quoted<'a> {
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        let inside = self.raw.get(1..self.raw.len() - 1).unwrap_or_default();
        if self.has_escapes { unescaped(inside).into() } else { inside.into() }
    }
}

/// Half of a surrogate pair becomes `?`, as in Spark. Text that was cut inside an emoji has one.
fn unescaped(mut rest: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut text = String::with_capacity(rest.len());
    while let Some((plain, escape)) = rest.find('\\').map(|at| rest.split_at(at)) {
        let (character, length) = match escape.as_bytes().get(1).copied().unwrap_or_default() {
            b'u' => {
                let units = [0, 6].into_iter().map_while(|at| unit(escape.get(at..)?));
                let character = char::decode_utf16(units).next().and_then(Result::ok);
                character.map_or(('?', 6), |it| (it, 6 * it.len_utf16()))
            }
            b'b' => ('\x08', 2),
            b'f' => ('\x0c', 2),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            itself => (itself.into(), 2),
        };
        text.push_str(plain);
        text.push(character);
        rest = escape.get(length..).unwrap_or_default();
    }
    text + rest
}

impl<'a> JsonScanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    /// The first byte of the next token, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            match self.byte() {
                byte @ b'!'.. => return byte,
                b' ' | b'\n' | b'\t' | b'\r' => self.at += 1,
                byte => return byte,
            }
        }
    }

    #[inline(always)]
    pub fn eat(&mut self, wanted: u8) -> bool {
        // As a branch and not a sum, so that the next byte can be loaded before this one is known.
        if self.byte() != wanted && self.peek() != wanted {
            return false;
        }
        self.at += 1;
        true
    }

    pub fn is_at_end(&mut self) -> bool {
        self.peek();
        self.at == self.text.len()
    }

    #[inline(always)]
    pub fn string(&mut self) -> Option<Quoted<'a>> {
        let (start, has_escapes) = ((self.peek() == b'"').then_some(self.at)?, self.pass_string()?);
        Some(Quoted { raw: self.text.get(start..self.at)?, has_escapes })
    }

    /// From its opening quote. Gives whether it has escapes.
    #[inline(always)]
    fn pass_string(&mut self) -> Option<bool> {
        let (bytes, mut has_escapes) = (self.text.as_bytes(), false);
        self.at += 1;
        loop {
            self.at = find_special(bytes, self.at, *b"\"\\", b' ') + 1;
            match bytes.get(self.at - 1)? {
                b'"' => return Some(has_escapes),
                b'\\' => has_escapes = self.escape().map(|()| true)?,
                _ => return None,
            }
        }
    }

    #[inline(always)]
    fn escape(&mut self) -> Option<()> {
        self.at += match self.text.as_bytes().get(self.at..)? {
            [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 1,
            [b'u', code @ ..] if code.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 5,
            _ => return None,
        };
        Some(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        while self.byte().is_ascii_digit() {
            self.at += 1;
        }
        (self.at > start).then_some(())
    }

    /// A number, `true`, `false` or `null`.
    #[inline(always)]
    fn bare(&mut self) -> Option<()> {
        let word = match self.byte() {
            b't' => "true",
            b'f' => "false",
            b'n' => "null",
            _ => return self.number(),
        };
        self.text.get(self.at..)?.starts_with(word).then(|| self.at += word.len())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        if self.byte() == b'-' {
            self.at += 1;
        }
        if self.byte() == b'0' {
            self.at += 1
        } else {
            self.digits()?
        }
        if self.byte() == b'.' {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.digits()?;
        }
        Some(())
    }

    /// Inside an object, the next key, or `Some(None)` after its end. The key's value comes next.
    #[inline(always)]
    pub fn key(&mut self, is_first: bool) -> Option<Option<Quoted<'a>>> {
        if !self.goes_on(b'}', is_first)? {
            return Some(None);
        }
        let key = self.string()?;
        self.eat(b':').then_some(Some(key))
    }

    /// Passes over what `known` holds, if that comes next.
    #[inline(always)]
    pub fn eat_known(&mut self, known: &Passage) -> bool {
        let (rest, mut padded) = (self.text.as_bytes().get(self.at..).unwrap_or_default(), [0; 32]);
        let next = rest.first_chunk().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let words = next.as_chunks().0.iter().zip(known.words).zip(known.masks);
        let differs = words
            .fold(0, |all, ((next, word), mask)| all | (u128::from_le_bytes(*next) ^ word) & mask);
        let is_next = differs == 0 && known.length > 0;
        is_next.then(|| self.at += known.length).is_some()
    }

    /// What has been read since the place of `earlier`.
    pub fn since(&self, earlier: Self) -> Passage {
        let read = self
            .text
            .as_bytes()
            .get(earlier.at..self.at)
            .filter(|it| it.len() <= 32)
            .unwrap_or_default();
        let mut bytes = [[[0; 16]; 2]; 2];
        let [words, masks] = bytes.each_mut().map(|it| &mut it.as_flattened_mut()[..read.len()]);
        words.copy_from_slice(read);
        masks.fill(u8::MAX);
        let [words, masks] = bytes.map(|it| it.map(u128::from_le_bytes));
        Passage { words, masks, length: read.len() }
    }

    /// Inside an array, whether an element comes next.
    #[inline(always)]
    pub fn has_item(&mut self, is_first: bool) -> Option<bool> {
        self.goes_on(b']', is_first)
    }

    #[inline(always)]
    fn goes_on(&mut self, close: u8, is_first: bool) -> Option<bool> {
        if self.eat(close) { Some(false) } else { (is_first || self.eat(b',')).then_some(true) }
    }

    /// Passes over the next value, whatever it is, and gives it as it is written.
    #[inline(always)]
    pub fn value(&mut self) -> Option<&'a str> {
        let (first, start) = (self.peek(), self.at);
        match first {
            b'"' => drop(self.pass_string()?),
            b'{' | b'[' => *self = self.after_nested()?,
            _ => self.bare()?,
        }
        self.text.get(start..self.at)
    }

    /// It keeps its own stack, of a bit for each level, so no depth is too great.
    fn after_nested(mut self) -> Option<Self> {
        let (mut objects, mut depth, mut outer) = (0_u64, 0_usize, Vec::new());
        loop {
            match self.peek() {
                b'"' => drop(self.pass_string()?),
                open @ (b'{' | b'[') => {
                    self.at += 1;
                    // Each closing bracket is two past its opening one.
                    if !self.eat(open + 2) {
                        if depth > 0 && depth % 64 == 0 {
                            outer.push(objects);
                        }
                        (objects, depth) = (objects << 1 | u64::from(open == b'{'), depth + 1);
                        self.pass_key(open == b'{')?;
                        continue;
                    }
                }
                _ => self.bare()?,
            }
            while depth > 0 && !self.eat(b',') {
                self.eat(if objects & 1 == 1 { b'}' } else { b']' }).then_some(())?;
                (objects, depth) = (objects >> 1, depth - 1);
                if depth > 0 && depth % 64 == 0 {
                    objects = outer.pop()?;
                }
            }
            if depth == 0 {
                return Some(self);
            }
            self.pass_key(objects & 1 == 1)?;
        }
    }

    #[inline(always)]
    fn pass_key(&mut self, is_in_object: bool) -> Option<()> {
        (!is_in_object || (self.peek() == b'"' && self.pass_string().is_some() && self.eat(b':')))
            .then_some(())
    }

    /// Whether a text's first value may end here. What follows it is not read.
    pub fn ends_document(&self) -> bool {
        let is_closed =
            self.text.get(..self.at).is_some_and(|read| read.ends_with(['}', ']', '"']));
        is_closed || self.at == self.text.len() || b" \n\t\r\"[]{},:".contains(&self.byte())
    }

    /// The members of an object as they are written.
    pub fn members(&mut self) -> Option<Vec<(Cow<'a, str>, &'a str)>> {
        let mut members = self.eat(b'{').then(Vec::new)?;
        while let Some(key) = self.key(members.is_empty())? {
            members.push((key.text(), self.value()?));
        }
        Some(members)
    }
}

/// Writes a string in quotes, with JSON's escapes.
#[inline]
pub fn write_quoted(out: &mut TextBuffer, text: &str) {
    if needs_escapes(text.as_bytes()) {
        // Writing to memory cannot fail.
        let _ = serde_json::to_writer(&mut out.0, text);
    } else {
        out.push("\"");
        out.push(text);
        out.push("\"");
    }
}

#[inline]
pub fn needs_escapes(text: &[u8]) -> bool {
    find_special(text, 0, *b"\"\\", b' ') < text.len()
}

pub fn compact(json: &str) -> Option<String> {
    let mut out = TextBuffer::default();
    write_compact(&mut out, json).and_then(|()| String::from_utf8(out.0).ok())
}

/// Writes a well-formed value without spaces, and with its fractions as Java writes doubles.
pub fn write_compact(out: &mut TextBuffer, json: &str) -> Option<()> {
    let mut scanner = JsonScanner::new(json);
    while !scanner.is_at_end() {
        match scanner.peek() {
            b'"' => write_quoted(out, &scanner.string()?.text()),
            b'-' | b'0'..=b'9' => match scanner.value()? {
                fraction if fraction.contains(['.', 'e', 'E']) => {
                    write_float(out, fraction.parse::<f64>().ok()?)
                }
                integer => out.push(integer),
            },
            other => {
                out.push([other]);
                scanner.at += 1;
            }
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde::de::IgnoredAny;

    use super::*;

    const PIECES: [&str; 30] = [
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        " ",
        "\n",
        "\"",
        "\"k\":",
        "\"long enough é\"",
        "\\",
        "\\u00e9",
        "\\ud800",
        "\\n",
        "0",
        "12",
        "-",
        ".",
        "e",
        "E+",
        "true",
        "false",
        "null",
        "nul",
        "\t",
        "\0",
        "{\"a\":[",
        "]}",
        "1.5,",
    ];

    fn is_valid(text: &str) -> bool {
        let mut scanner = JsonScanner::new(text);
        scanner.value().is_some() && scanner.is_at_end()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_accepts_what_serde_accepts(
            pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..7),
            (before, after) in prop::sample::select(&[("", ""), ("[", "]"), ("{\"a\":", "}"), ("\"", "\"")][..]),
        ) {
            let text = format!("{before}{}{after}", pieces.concat());
            prop_assert_eq!(is_valid(&text), serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{}", text);
            if let Ok(wanted) = serde_json::from_str::<String>(&text) {
                prop_assert_eq!(JsonScanner::new(&text).string().unwrap().text(), wanted);
            }
        }
    }

    #[test]
    fn brackets_must_match_at_any_depth() {
        for depth in [31, 32, 33, 64, 65, 10_000] {
            let (open, close) = ("{\"a\":[".repeat(depth), "]}".repeat(depth));
            assert!(is_valid(&format!("[{open}{close},{open}1{close}]")));
            assert!(!is_valid(&format!("[{open}{close}}}")));
        }
    }
}
