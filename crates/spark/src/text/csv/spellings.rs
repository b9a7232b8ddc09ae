//! Numbers and dates as people write them. Only the option `locale` makes us read such a number;
//! the rest of this is for saying why a value was not read.

use std::borrow::Cow;
use std::sync::LazyLock;

use arrow::array::StringArray;
use regex::Regex;

use super::records::Record;
use crate::text::times::has_whole_date;
use crate::text::values::number_type;

#[derive(Clone, Copy, Debug)]
pub(super) enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub fn of(locale: &str) -> Option<Self> {
        const POINT: &str = "en en-US en-GB en-AU en-CA en-IE en-IN en-NZ de-CH es-MX ja ja-JP ko \
            ko-KR zh zh-CN";
        const COMMA: &str = "cs cs-CZ da da-DK de de-AT de-DE es es-AR es-ES fi fi-FI fr fr-BE \
            fr-CA fr-FR id id-ID it it-IT nb nb-NO nl nl-BE nl-NL pl pl-PL pt pt-BR pt-PT ru ru-RU \
            sv sv-SE tr tr-TR uk uk-UA";
        let is_in = |tags: &str| tags.split(' ').any(|tag| tag.eq_ignore_ascii_case(locale));
        is_in(POINT).then_some(Self::Point).or(is_in(COMMA).then_some(Self::Comma))
    }

    /// The number as a cast reads it, if it has this mark and its groups are well formed.
    pub fn plain(self, text: &str) -> Option<String> {
        let (mark, group) = match self {
            Self::Point => ('.', ','),
            Self::Comma => (',', '.'),
        };
        let group = [group, '\'', '’', ' ', '\u{a0}', '\u{202f}'];
        let (whole, fraction) = text.trim().split_once(mark).unwrap_or((text.trim(), ""));
        let groups: Vec<_> = whole.trim_start_matches(['-', '+']).split(group).collect();
        let is_grouped = match groups.as_slice() {
            // India groups by twos above the thousands.
            [first, middle @ .., last] => {
                let is_middle = |digits: &&str| matches!(digits.len(), 2 | 3);
                matches!(first.len(), 1..=3) && middle.iter().all(is_middle) && last.len() == 3
            }
            _ => text.contains(|character: char| character.is_ascii_digit()),
        };
        let is_digits = |part: &&str| part.bytes().all(|byte| byte.is_ascii_digit());
        (is_grouped && groups.iter().chain([&fraction]).all(is_digits)).then(|| {
            whole.replace(group, "") + if fraction.is_empty() { "" } else { "." } + fraction
        })
    }

    /// What to cast for `text`. A point that is out of place is never taken for the decimal mark.
    pub fn for_cast(self, text: &str) -> Option<Cow<'_, str>> {
        let is_safe = matches!(self, Self::Point) || !text.contains('.');
        self.plain(text).map(Cow::Owned).or(is_safe.then_some(Cow::Borrowed(text)))
    }
}

/// The number in a text, whichever its decimal mark is.
pub(super) fn number_in(text: &str) -> Option<f64> {
    let spelt =
        || DecimalMark::Comma.plain(text).or_else(|| DecimalMark::Point.plain(text))?.parse().ok();
    text.parse().ok().or_else(spelt).filter(|number: &f64| number.is_finite())
}

/// Whether the digits are a name, such as a postcode or a telephone number, that would lose its
/// leading zeros or its `+` as a number.
pub(super) fn is_code(text: &str) -> bool {
    const SHORTEST_TELEPHONE: usize = 8;
    match text.as_bytes() {
        [b'0', next, ..] | [b'-' | b'+', b'0', next, ..] if next.is_ascii_digit() => true,
        [b'+', rest @ ..] => {
            rest.len() >= SHORTEST_TELEPHONE && rest.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    }
}

fn has_decimal_comma(text: &str) -> bool {
    text.contains(',')
        && DecimalMark::Comma.plain(text).is_some()
        && DecimalMark::Point.plain(text).is_none()
}

/// Whether the text is like `1.234`, which is a number whichever the decimal mark is.
pub(super) fn has_doubtful_point(text: &str) -> bool {
    text.matches('.').count() == 1
        && !text.contains(',')
        && !text.trim_start_matches([' ', '-']).starts_with('0')
        && DecimalMark::Comma.plain(text).is_some()
}

/// Whether a point may group thousands in these rows. It may beside decimal commas. Where no point
/// is surely a decimal one, it may in a column with numbers like 650, or if `is_likely` anyway.
pub(super) fn may_group_by_points(rows: &[Record], is_likely: bool) -> bool {
    let texts = || rows.iter().flat_map(Record::texts);
    let is_sure_point = |text: &str| {
        text.contains('.') && !has_doubtful_point(text) && DecimalMark::Point.plain(text).is_some()
    };
    let is_hundreds =
        |text: &str| text.parse().is_ok_and(|n: i16| (100..1000).contains(&n.abs_diff(0)));
    let is_mixed = |at| {
        let column = || rows.iter().filter_map(move |row| row.text(at));
        column().any(has_doubtful_point) && column().any(is_hundreds)
    };
    let is_likely = is_likely || (0..rows.first().map_or(0, Record::width)).any(is_mixed);
    texts().any(has_decimal_comma) || (is_likely && !texts().any(is_sure_point))
}

/// What keeps a number from being read, and the way out, as the end of a sentence about it.
pub(super) fn number_advice(text: &str, doubts_points: bool) -> Option<String> {
    let is_plain = number_type(text.trim()).is_some();
    let either = "'de-DE' (1.234,5) or 'en-US' (1,234.5)";
    let (cause, locale) = match (DecimalMark::Point.plain(text), DecimalMark::Comma.plain(text)) {
        _ if doubts_points && has_doubtful_point(text) => {
            ("may have a decimal point or a thousands separator", either)
        }
        _ if is_plain => return None,
        (Some(_), Some(_)) => ("has a decimal comma or a thousands separator", either),
        (Some(_), None) => ("has thousands separators", "'en-US'"),
        (None, Some(_)) if text.contains(',') => ("has a decimal comma", "'de-DE'"),
        (None, Some(_)) => ("has thousands separators", "'de-DE'"),
        (None, None) => return None,
    };
    Some(format!("{cause}. Set the option locale to {locale}"))
}

fn is_spelled_date(text: &str) -> bool {
    static DATE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let month = r"[a-z]{3,9}\.?";
        let forms = [
            r"\d\d?[./-]\d\d?[./-](\d{4}|\d\d)".to_owned(),
            r"\d{4}[./]\d\d?[./]\d\d?".to_owned(),
            format!(r"\d\d?\.?[ -]{month}[ -]\d{{2,4}}"),
            format!(r"{month} \d\d?,? \d{{4}}"),
        ];
        Regex::new(&format!("(?i-u)^({})($|[ T,])", forms.join("|"))).ok()
    });
    has_digit(text) && DATE.as_ref().is_some_and(|date| date.is_match(text))
}

fn has_unit(text: &str) -> bool {
    let number = text.trim_matches(|it: char| !it.is_alphanumeric() && !"+-.".contains(it));
    let number =
        number.rsplit_once(' ').filter(|(_, unit)| unit.len() <= 3).map_or(number, |n| n.0);
    let is_number = |mark: DecimalMark| mark.plain(number).is_some();
    number != text && (is_number(DecimalMark::Point) || is_number(DecimalMark::Comma))
}

pub(super) fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// The row that made text of a column which is mostly numbers or dates, and what is odd about it.
pub(super) fn why_text(texts: &StringArray, doubts_points: bool) -> Option<(usize, String)> {
    const ROWS_WEIGHED: usize = 200;
    let is_usual = |text: &str| {
        let is_date = text.starts_with(|c: char| c.is_ascii_digit()) && has_whole_date(text);
        let is_date = is_date && text.find('-') == Some("yyyy".len());
        is_date || (number_type(text).is_some() && !(doubts_points && has_doubtful_point(text)))
    };
    let advice = |text: &str| match number_advice(text, doubts_points) {
        None if is_spelled_date(text) => Some(
            "is a date in an unknown order or spelling. Give its pattern in the option dateFormat \
             or timestampFormat, such as 'dd/MM/yyyy'"
                .to_owned(),
        ),
        None if has_unit(text) => Some("has a unit. Take it off in SQL, and cast".to_owned()),
        advice => advice,
    };
    let values = || texts.iter().enumerate().filter_map(|(row, text)| Some((row, text?.trim())));
    let weighed = || values().take(ROWS_WEIGHED);
    let figures = weighed().filter(|(_, text)| is_usual(text) || advice(text).is_some()).count();
    let (row, odd) = values().find(|(_, text)| !is_usual(text))?;
    let otherwise = "is not like its other values. Name it in the option nullValue if it stands \
                     for no value";
    (figures * 2 > weighed().count()).then(|| (row, advice(odd).unwrap_or(otherwise.to_owned())))
}
