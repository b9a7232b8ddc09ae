//! A batch of records as the places of their fields, and the quick way to find those.
//!
//! Nearly all records are regular: they have the right number of fields, and no quote out of place.
//! Those are split here where they lie. Any other is left to [`Record`], which has all the rules.

use super::Csv;
use super::records::{MAX_UNASKED_SPAN_BYTES, Record, StrayQuote};
use crate::text::faults::Records;
use crate::types::search::find_special;

/// Where a field is in the records' text.
#[derive(Clone, Copy)]
struct Span(u32, u32);

/// That of a field which is missing, or empty and without quotes.
const ABSENT: Span = Span(u32::MAX, 0);

pub(super) struct Grid {
    pub records: Records,
    width: usize,
    /// Row after row.
    spans: Vec<Span>,
}

impl Grid {
    pub fn new(width: usize) -> Self {
        Self { records: Records::default(), width, spans: Vec::new() }
    }

    pub fn push(&mut self, record: &Record) {
        self.records.push(record.line, &record.source);
        for position in 0..self.width {
            let span = record.field(position).map_or(ABSENT, |text| self.keep(text));
            self.spans.push(span);
        }
    }

    fn keep(&mut self, text: &str) -> Span {
        let start = self.records.text.len();
        self.records.text.push_str(text);
        Span(start as u32, self.records.text.len() as u32)
    }

    /// The [`Csv::cell`] of each row at a position, which may be past the last.
    pub fn column<'a>(
        &'a self,
        csv: &'a Csv,
        position: usize,
    ) -> impl Iterator<Item = Option<&'a str>> + Clone {
        (0..self.records.len()).map(move |row| {
            let Span(start, end) =
                *self.spans.get((position < self.width).then(|| row * self.width + position)?)?;
            csv.value(self.records.text.get(start as usize..end as usize)?)
        })
    }
}

/// A dialect in which regular records can be told at a glance.
#[derive(Clone, Copy)]
pub(super) struct Regular {
    separator: u8,
    /// These are LF where there is none.
    quote: u8,
    escape: u8,
    comment: u8,
    may_span_lines: bool,
    most_bytes: usize,
}

/// A regular record's length, that with its line end, and how many lines it has.
struct Found {
    length: usize,
    taken: usize,
    lines: u64,
}

impl Regular {
    pub fn of(csv: &Csv, width: usize) -> Option<Self> {
        let syntax = &csv.syntax;
        let byte = |mark: Option<char>| {
            mark.map_or(Some(b'\n'), |mark| u8::try_from(mark).ok().filter(u8::is_ascii_graphic))
        };
        let (&[separator], quote) = (syntax.separator.as_bytes(), byte(syntax.quote)?) else {
            return None;
        };
        let is_usual = !syntax.trim_start && !syntax.trim_end && separator != quote;
        (is_usual && width <= csv.most_columns).then_some(Self {
            separator,
            quote,
            escape: byte(syntax.escape)?,
            comment: byte(syntax.comment)?,
            may_span_lines: syntax.multi_line.unwrap_or(syntax.stray_quote != StrayQuote::GoOn),
            most_bytes: csv.most_characters.min(MAX_UNASKED_SPAN_BYTES - 1),
        })
    }

    /// Adds the records that `text` starts with, for as long as they are regular and `is_wanted`,
    /// given each and what follows it. Returns how many bytes and lines they take.
    pub fn split(
        self,
        text: &str,
        last_line: u64,
        grid: &mut Grid,
        is_wanted: impl Fn(&str, &str) -> bool,
    ) -> (usize, u64) {
        let (mut rest, mut lines, mut escaped) = (text, 0, Vec::new());
        while !grid.records.is_full() {
            let first = grid.spans.len();
            escaped.clear();
            let found = self.record(rest.as_bytes(), grid, &mut escaped).and_then(|found| {
                let (source, after) = (rest.get(..found.length)?, rest.get(found.taken..)?);
                let is_data =
                    source.bytes().any(|it| it != self.separator && !it.is_ascii_whitespace())
                        && !source.as_bytes().starts_with(&[self.comment]);
                let fits =
                    grid.spans.len() - first == grid.width && source.len() <= self.most_bytes;
                (is_data && fits && is_wanted(source, after)).then_some((
                    source,
                    after,
                    found.lines,
                ))
            });
            let Some((source, after, own_lines)) = found else {
                grid.spans.truncate(first);
                break;
            };
            let base = grid.records.text.len();
            grid.records.push(last_line + lines + 1, source);
            for at in &escaped {
                let Span(start, end) = grid.spans[*at];
                let inside = source.get(start as usize - base..end as usize - base);
                grid.spans[*at] = self.unescape(inside.unwrap_or_default(), &mut grid.records.text);
            }
            (rest, lines) = (after, lines + own_lines);
        }
        (text.len() - rest.len(), lines)
    }

    /// Adds the spans that the first record's fields will have, once it is among the records.
    #[inline]
    fn record(self, bytes: &[u8], grid: &mut Grid, escaped: &mut Vec<usize>) -> Option<Found> {
        let (base, mut at, mut lines) = (grid.records.text.len(), 0, 1);
        let span = |start: usize, end: usize| Span((base + start) as u32, (base + end) as u32);
        for _ in 0..grid.width {
            let start = at;
            if *bytes.get(at)? == self.quote && self.quote != b'\n' {
                let (close, has_escapes) = self.closing_quote(bytes, at + 1, &mut lines)?;
                escaped.extend(has_escapes.then_some(grid.spans.len()));
                grid.spans.push(span(start + 1, close));
                at = close + 1;
            } else {
                at = find_special(bytes, at, [self.separator; 2], b'\r' + 1);
                while !matches!(*bytes.get(at)?, b'\n' | b'\r') && bytes[at] != self.separator {
                    at = find_special(bytes, at + 1, [self.separator; 2], b'\r' + 1);
                }
                grid.spans.push(if at == start { ABSENT } else { span(start, at) });
            }
            match bytes.get(at..)? {
                [next, ..] if *next == self.separator => at += 1,
                [b'\r', b'\n', ..] => return Some(Found { length: at, taken: at + 2, lines }),
                [b'\n', ..] | [b'\r', _, ..] => {
                    return Some(Found { length: at, taken: at + 1, lines });
                }
                _ => break,
            }
        }
        None
    }

    /// Also gives whether there are escapes before it. Two escapes in a row may mean one or two.
    #[inline]
    fn closing_quote(self, bytes: &[u8], mut at: usize, lines: &mut u64) -> Option<(usize, bool)> {
        let mut has_escapes = false;
        loop {
            at = find_special(bytes, at, [self.quote, self.escape], b'\r' + 1);
            let [mark, next] = *bytes.get(at..)?.first_chunk()?;
            match mark {
                b'\n' if self.may_span_lines && at < self.most_bytes => *lines += 1,
                b'\n' | b'\r' => return None,
                _ if mark != self.quote && mark != self.escape => {}
                _ if next == self.quote => (at, has_escapes) = (at + 1, true),
                _ if mark == self.quote => return Some((at, has_escapes)),
                _ if next == mark => return None,
                _ => {}
            }
            at += 1;
        }
    }

    /// Adds a quoted value to `out`, without the mark before each of its quotes.
    fn unescape(self, mut inside: &str, out: &mut String) -> Span {
        let start = out.len();
        while let Some(at) = memchr::memchr(self.quote, inside.as_bytes()) {
            // This is the second of `\"`, or else the first of `""`.
            let is_second =
                at > 0 && self.escape != b'\n' && inside.as_bytes()[at - 1] == self.escape;
            let pair = at - usize::from(is_second);
            out.push_str(inside.get(..pair).unwrap_or_default());
            out.push(self.quote.into());
            inside = inside.get(pair + 2..).unwrap_or_default();
        }
        out.push_str(inside);
        Span(start as u32, out.len() as u32)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::options::OptionSet;
    use crate::text::{Lines, TextContext, Usage};
    use crate::types::Zone;

    const FIELDS: [&str; 20] = [
        "",
        "a",
        "é long enough",
        " ",
        "\"\"",
        "\"a,b\"",
        "\"a\"\"b\"",
        "\"a\\\"b\"",
        "\"a\\\\\"",
        "\"a\nb\"",
        "\"a\r\nb\"",
        "\"",
        "a\"b",
        "\"a\"b",
        "\"a\" ",
        "#",
        "\t",
        "\"\\a\"",
        "\"\"\"\\\"\"",
        "a,b",
    ];
    const OPTIONS: [(&str, &str); 9] = [
        ("escape", "\""),
        ("escape", ""),
        ("quote", ""),
        ("comment", "#"),
        ("multiLine", "true"),
        ("multiLine", "false"),
        ("unescapedQuoteHandling", "STOP_AT_CLOSING_QUOTE"),
        ("nullValue", "a"),
        ("emptyValue", "none"),
    ];

    fn read(csv: &Csv, text: &str, regular: Option<Regular>) -> Vec<String> {
        let (mut lines, mut grid) = (Lines::of("test", text.into()), Grid::new(2));
        let mut record = Record::default();
        loop {
            if let Some(regular) = regular {
                let last = lines.number;
                let (bytes, count) = regular.split(lines.buffered(), last, &mut grid, |_, _| true);
                lines.skip(bytes, count);
            }
            match record.read(&mut lines, &csv.syntax).unwrap() {
                true => grid.push(&record),
                false => break,
            }
        }
        let cells = grid.column(csv, 0).zip(grid.column(csv, 1));
        let rows = grid.records.texts().zip(cells).enumerate();
        rows.map(|(row, it)| format!("{} {it:?}", grid.records.line(row))).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_regular_record_is_what_the_full_rules_make_of_it(
            rows in prop::collection::vec(
                (prop::sample::select(&FIELDS[..]), prop::sample::select(&FIELDS[..]), prop::sample::select(&["\n", "\r\n", "\r", "\n\n"][..])),
                1..6,
            ),
            options in prop::sample::subsequence(&OPTIONS[..], 0..3),
            flags in any::<[bool; 3]>(),
        ) {
            let options: Vec<_> = options.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
            let context = TextContext { zone: Zone::UTC, usage: Usage::Files };
            let mut csv = Csv::take(context, &mut OptionSet::new("csv", &options)).unwrap();
            [csv.syntax.doubts_escapes, csv.syntax.skip_bare_rows, csv.syntax.unifies_breaks] = flags;
            let text: String = rows.iter().map(|(a, b, end)| format!("{a},{b}{end}")).collect();
            let regular = Regular::of(&csv, 2);
            prop_assert!(regular.is_some());
            prop_assert_eq!(read(&csv, &text, regular), read(&csv, &text, None));
        }
    }
}
