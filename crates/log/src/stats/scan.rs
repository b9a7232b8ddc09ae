//! Picks a few values out of a JSON object as raw text, without building anything.
//!
//! A query on a million files wants three numbers from each file's statistics. A general parser
//! would also round big numbers through a float, and reject the bare `Infinity` of some writers.

use std::borrow::Cow;

/// The keys to look for. Each wanted value has a numbered slot.
#[derive(Debug, Default)]
pub(super) struct Wanted {
    slot: Option<usize>,
    keys: Vec<(String, Wanted)>,
}

impl Wanted {
    /// Asks for the value at `path` in `slot`, and returns the slot it has if it was asked before.
    pub fn insert(&mut self, path: &[&str], slot: usize) -> usize {
        let Some((first, rest)) = path.split_first() else { return *self.slot.get_or_insert(slot) };
        if let Some((_, below)) = self.keys.iter_mut().find(|(key, _)| key == first) {
            return below.insert(rest, slot);
        }
        let mut below = Self::default();
        let slot = below.insert(rest, slot);
        self.keys.push(((*first).to_owned(), below));
        slot
    }

    /// Fills `slots` from `json`. Malformed text fills none.
    pub fn scan<'a>(&self, json: &'a str, slots: &mut [Option<&'a str>]) {
        if (Scanner { json, at: 0 }).object(self, slots).is_none() {
            slots.fill(None);
        }
    }
}

/// The content of a JSON string.
pub(super) fn unquote(raw: &str) -> Option<Cow<'_, str>> {
    let content = raw.strip_prefix('"')?.strip_suffix('"')?;
    if content.contains('\\') {
        serde_json::from_str(raw).ok().map(Cow::Owned)
    } else {
        Some(content.into())
    }
}

struct Scanner<'a> {
    json: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    fn object(&mut self, wanted: &Wanted, slots: &mut [Option<&'a str>]) -> Option<()> {
        self.take(b'{')?;
        if self.take(b'}').is_some() {
            return Some(());
        }
        loop {
            let key = self.key()?;
            let below = wanted.keys.iter().find(|(name, _)| *name == key).map(|(_, below)| below);
            match below {
                Some(below) if !below.keys.is_empty() && self.peek()? == b'{' => {
                    self.object(below, slots)?
                }
                Some(Wanted { slot: Some(slot), .. }) => {
                    *slots.get_mut(*slot)? = Some(self.value()?)
                }
                _ => drop(self.value()?),
            }
            if self.take(b',').is_none() {
                return self.take(b'}');
            }
        }
    }

    fn key(&mut self) -> Option<Cow<'a, str>> {
        self.take(b'"')?;
        let start = self.at;
        let key = match self.finish_string()? {
            false => self.json.get(start..self.at - 1)?.into(),
            true => unquote(self.json.get(start - 1..self.at)?)?,
        };
        self.take(b':').map(|()| key)
    }

    /// Moves past one value of any kind, and returns its text.
    fn value(&mut self) -> Option<&'a str> {
        self.peek()?;
        let (start, mut depth) = (self.at, 0_usize);
        loop {
            let byte = self.byte()?;
            if depth == 0 && matches!(byte, b',' | b'}' | b']' | ..=b' ') {
                return self.json.get(start..self.at);
            }
            self.at += 1;
            match byte {
                b'"' => drop(self.finish_string()?),
                b'{' | b'[' => depth += 1,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
    }

    /// Moves past the closing quote, and says whether there was an escape on the way.
    fn finish_string(&mut self) -> Option<bool> {
        let mut has_escape = false;
        loop {
            let rest = self.json.as_bytes().get(self.at..)?;
            let length = rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
            self.at += length + 1;
            if rest.get(length) == Some(&b'"') {
                return Some(has_escape);
            }
            self.at += 1;
            has_escape = true;
        }
    }

    fn take(&mut self, expected: u8) -> Option<()> {
        (self.peek()? == expected).then(|| self.at += 1)
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while self.byte()? <= b' ' {
            self.at += 1;
        }
        self.byte()
    }

    fn byte(&self) -> Option<u8> {
        self.json.as_bytes().get(self.at).copied()
    }
}
