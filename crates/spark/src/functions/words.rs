//! Functions that look at the letters and words of a string.

use std::sync::LazyLock;

use arrow::datatypes::DataType::*;
use datafusion::common::ScalarValue;
use datafusion_spark::function::string as spark;
use regex::Regex;
use unicode_segmentation::UnicodeSegmentation;

use super::call::{Call, Function};
use crate::Result;
use crate::types::value::Value;
use crate::types::{Typed, array};

pub const FUNCTIONS: &[Function] = &[
    ("levenshtein", 2, 3, |c| {
        c.or(2, i32::MAX).takes(&[Utf8, Utf8, Int32])?.map(Int32, |r| {
            let distance = strsim::levenshtein(r.at(0).str(), r.at(1).str()) as i64;
            if distance > r.at(2).int() { -1 } else { distance }.into()
        })
    }),
    ("soundex", 1, 1, |c| c.takes(&[Utf8])?.native(spark::soundex(), Utf8)),
    ("luhn_check", 1, 1, |c| c.takes(&[Utf8])?.native(spark::luhn_check(), Boolean)),
    ("quote", 1, 1, |c| {
        c.takes(&[Utf8])?.map(Utf8, |r| format!("'{}'", r.at(0).str().replace('\'', "\\'")).into())
    }),
    ("mask", 1, 5, mask),
    // The language and the country are accepted. Unicode's rules serve for all of them.
    ("sentences", 1, 3, |c| {
        let c = c.takes(&[Utf8])?;
        c.with(vec![c.arg(0)]).map(array(array(Utf8)), |r| {
            let words = |sentence: &str| -> Value {
                let found = WORD.iter().flat_map(|word| word.find_iter(sentence));
                found.map(|word| word.as_str().to_owned()).collect()
            };
            // To Java a line break does not end a sentence.
            r.at(0).str().replace(['\r', '\n'], " ").split_sentence_bounds().map(words).collect()
        })
    }),
];

/// Letters joined by a hyphen or quote, and digits joined by a separator, stay one word.
static WORD: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?:[\pL\pM]+(?:[-_'"’.][\pL\pM]+)*|\pN+(?:[.,'"]\pN+)*%?)+"#).ok()
});

static DIGIT: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\d").ok());

/// The arguments replace capitals, small letters, digits and the rest. NULL keeps them.
fn mask(call: Call) -> Result<Typed> {
    let call = call.or(1, "X").or(2, "x").or(3, "n").or(4, ScalarValue::Null).takes(&[Utf8])?;
    for given in (1..5).map(|index| call.constant(index)) {
        if matches!(given?, Value::Str(text) if text.chars().count() != 1) {
            return Err(call.mismatch("INPUT_SIZE_NOT_ONE", "takes single characters to mask with"));
        }
    }
    call.map_nulls(Utf8, |r| {
        let is_digit = |c: char| DIGIT.iter().any(|it| it.is_match(c.encode_utf8(&mut [0; 4])));
        let masked = |letter: char| {
            let class = match letter {
                _ if letter.is_uppercase() => 1,
                _ if letter.is_lowercase() => 2,
                _ if letter.is_ascii_digit() || (letter.is_numeric() && is_digit(letter)) => 3,
                _ => 4,
            };
            r.at(class).str().chars().next().unwrap_or(letter)
        };
        Ok((!r.at(0).is_null())
            .then(|| r.at(0).str().chars().map(masked).collect::<String>())
            .into())
    })
}
