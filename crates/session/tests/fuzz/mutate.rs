//! Small random changes to good input.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

const NUMBERS: [&str; 16] = [
    "0",
    "-1",
    "1",
    "38",
    "39",
    "127",
    "256",
    "65536",
    "2147483647",
    "-2147483648",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "1e400",
    "0.5",
    "99999999999999999999999999999999999999999",
];
const ODDITIES: [&str; 12] =
    ["", "null", "é", "\u{10FFFF}", "\0", "\\", "%", "-", "[]", "{}", "NaN", "Infinity"];

/// Words and numbers, and every other character alone.
fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let word = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let token;
        (token, rest) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
    }
    tokens
}

/// Most changes put a word for a word or a number for a number, so the text gets past its lexer.
pub fn text(random: &mut StdRng, good: &str, other: &str) -> String {
    let (mut mutant, other): (Vec<_>, _) =
        (tokens(good).into_iter().map(str::to_owned).collect(), tokens(other));
    let is_word = |token: &str| token.starts_with(char::is_alphanumeric);
    for _ in 0..random.random_range(1..=3) {
        mutant.push(String::new());
        let at = random.random_range(0..mutant.len());
        let end = (at + random.random_range(1..12)).min(mutant.len());
        let next = |test: &dyn Fn(&str) -> bool| (at..mutant.len()).find(|&i| test(&mutant[i]));
        let (word, number) = (next(&is_word), next(&|token| token.parse::<u128>().is_ok()));
        let from = random.random_range(0..=other.len());
        let mut borrowed = other[from..].iter().copied();
        match (random.random_range(0..32), word, number) {
            (..8, _, Some(at)) => mutant[at] = NUMBERS.choose(random).unwrap().to_string(),
            (..16, Some(at), _) => mutant[at] = borrowed.find(|t| is_word(t)).unwrap_or("").into(),
            (..20, Some(at), _) => mutant[at] = ODDITIES.choose(random).unwrap().to_string(),
            (..23, ..) => mutant[at].clear(),
            (..25, ..) => drop(mutant.drain(at..end)),
            (..29, ..) => mutant.insert(at, borrowed.take(end - at).collect()),
            (..31, ..) => mutant.insert(at, mutant[at..end].concat().repeat(2)),
            // Nesting, and long chains. A megabyte at most, so that the input itself is not huge.
            _ if mutant.concat().len() < 50_000 => {
                let (link, times) = (mutant[at..end].concat(), *[50, 3000].choose(random).unwrap());
                mutant.insert(at, link.repeat((1_000_000 / link.len().max(1)).min(times)));
            }
            _ => mutant.truncate(at),
        }
    }
    mutant.concat()
}

pub fn bytes(random: &mut StdRng, good: &[u8]) -> Vec<u8> {
    let mut mutant = good.to_vec();
    for _ in 0..random.random_range(1..=3) {
        if mutant.is_empty() {
            mutant.push(random.random());
        }
        // Counts and kinds are mostly near the start.
        let span = *[32, usize::MAX].choose(random).unwrap();
        let at = random.random_range(0..mutant.len().min(span));
        let end = (at + random.random_range(1..9)).min(mutant.len());
        match random.random_range(0..16) {
            ..4 => mutant[at] ^= 1 << random.random_range(0..8),
            4..8 => mutant[at] = random.random(),
            8..12 => mutant[at..end].fill(*[0, 0x7f, 0x80, 0xff].choose(random).unwrap()),
            12 => drop(mutant.drain(at..end)),
            13 => mutant.truncate(at),
            _ => {
                let copies = mutant[at..end].repeat(*[1, 5000].choose(random).unwrap());
                mutant.splice(at..at, copies);
            }
        }
    }
    mutant
}
