//! Java's date-time patterns, such as `yyyy-MM-dd HH:mm`, with English names.

mod format;
mod parse;

use std::iter::Peekable;
use std::str::Chars;

use crate::{Error, Result};

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Pattern {
    items: Vec<Item>,
    has_era: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Item {
    Literal(char),
    /// A letter and how often it is repeated.
    Field(char, usize),
    /// `[`, which opens a section that a parsed text may lack.
    Open,
    Close,
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self> {
        let (mut items, mut chars) = (Vec::new(), pattern.chars().peekable());
        while let Some(next) = chars.next() {
            match next {
                '\'' => items.extend(quoted(&mut chars).ok_or_else(|| invalid(pattern, next))?),
                '[' => items.push(Item::Open),
                ']' => items.push(Item::Close),
                '#' | '{' | '}' => return Err(invalid(pattern, next)),
                letter if letter.is_ascii_alphabetic() => {
                    let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&letter)).count();
                    items.push(field(pattern, letter, count)?);
                }
                other => items.push(Item::Literal(other)),
            }
        }
        Ok(Self { has_era: items.iter().any(|item| matches!(item, Item::Field('G', _))), items })
    }
}

/// The text after an opening quote. Two quotes stand for one.
fn quoted(chars: &mut Peekable<Chars>) -> Option<Vec<Item>> {
    let mut items = Vec::new();
    loop {
        match chars.next()? {
            '\'' if items.is_empty() => return Some(vec![Item::Literal('\'')]),
            '\'' if chars.next_if_eq(&'\'').is_none() => return Some(items),
            literal => items.push(Item::Literal(literal)),
        }
    }
}

fn field(pattern: &str, letter: char, count: usize) -> Result<Item> {
    let counts = match letter {
        'a' | 'F' => 1..=1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' => 1..=2,
        'D' | 'z' => 1..=3,
        'G' | 'M' | 'L' | 'E' | 'Q' | 'q' => 1..=4,
        'X' | 'x' | 'Z' => 1..=5,
        'y' => 1..=6,
        'S' => 1..=9,
        'V' => 2..=2,
        'O' if count == 4 => 4..=4,
        'O' => 1..=1,
        'Y' | 'W' | 'w' | 'u' | 'e' | 'c' => {
            let message =
                format!("Spark 3 dropped the week-based letter '{letter}' of '{pattern}'.");
            let class = "INCONSISTENT_BEHAVIOR_CROSS_VERSION.DATETIME_PATTERN_RECOGNITION";
            return Err(Error::new(class, message + " Use 'y' for the year, or `extract`."));
        }
        _ => return Err(invalid(pattern, letter)),
    };
    if letter == 'z' && count == 4 {
        return Err(Error::lacking("The date-time pattern 'zzzz'"));
    }
    counts
        .contains(&count)
        .then_some(Item::Field(letter, count))
        .ok_or_else(|| invalid(pattern, letter))
}

fn invalid(pattern: &str, at: char) -> Error {
    Error::new(
        "INVALID_DATETIME_PATTERN.WITH_SUGGESTION",
        format!("The pattern '{pattern}' misuses `{at}`."),
    )
}

/// A month or weekday in full for four letters, and otherwise cut to three.
fn spelled(name: &'static str, count: usize) -> &'static str {
    if count == 4 { name } else { name.get(..3).unwrap_or(name) }
}
