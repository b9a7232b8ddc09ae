//! CSV files, with Spark's options.

mod cells;
mod dialect;
mod grid;
mod header;
mod infer;
mod margins;
mod read;
mod records;
mod single;
mod spellings;
mod totals;

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};

use self::records::{StrayQuote, Syntax};
use self::spellings::DecimalMark;
use super::lines::Lines;
use super::{Batches, OptionSet, TextContext, TextFormat, TextKind, TextOptions};
use crate::Result;
use crate::text::{CsvStyle, Leaves, Texts};
use crate::types::TextBuffer;

#[derive(Clone, Copy, Debug)]
enum TotalRow {
    Skip,
    Keep,
}

/// What the first file of a read has shown, which holds for the others.
#[derive(Debug, Default)]
struct Found {
    separator: OnceLock<char>,
    /// With the file's name.
    header: OnceLock<(String, Vec<String>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Csv {
    shared: TextOptions,
    syntax: Syntax,
    style: CsvStyle,
    header: bool,
    infer_types: bool,
    prefer_date: bool,
    empty_value: String,
    /// Other spellings of NaN and the infinities, each with the one that a cast reads.
    special_floats: Vec<(String, &'static str)>,
    /// Whether `1.234` may mean 1234 in the file at hand.
    doubts_points: bool,
    found: Arc<Found>,
    most_columns: usize,
    most_characters: usize,
    // A user who gives one of the options below has looked at the file, so the guess or the check
    // that stands in for the option is skipped.
    header_given: bool,
    separator_given: bool,
    escape_given: bool,
    trim_start: Option<bool>,
    trim_end: Option<bool>,
    skip_rows: Option<u64>,
    header_rows: Option<u64>,
    total_row: Option<TotalRow>,
    locale: Option<DecimalMark>,
    enforce_schema: Option<bool>,
}

impl Csv {
    pub fn take(context: TextContext, options: &mut OptionSet) -> Result<Self> {
        let shared = TextOptions::take(TextKind::Csv, context, options)?;
        let mut separator = |name| options.parsed(name, "one or more characters", separator_from);
        let separator = separator("sep")?.or(separator("delimiter")?);
        let trim_start = options.flag("ignoreLeadingWhiteSpace")?;
        let trim_end = options.flag("ignoreTrailingWhiteSpace")?;
        let header = options.flag("header")?;
        let empty_value = options.text("emptyValue");
        let escape = options.character("escape")?;
        let own_escape = escape.unwrap_or(Some('\\'));
        let is_escape =
            |text: &str| (text == "\0" || text.parse().ok() == own_escape).then_some(());
        options.parsed("charToEscapeQuoteEscaping", "the escape character", is_escape)?;
        options.choice("columnPruning", &[("true", ())])?;
        let mut limit = |name| -> Result<usize> {
            let limit = options.parsed(name, "a number", |text| text.parse::<i64>().ok())?;
            Ok(limit.and_then(|it| it.try_into().ok()).unwrap_or(usize::MAX))
        };
        let (most_columns, most_characters) = (limit("maxColumns")?, limit("maxCharsPerColumn")?);
        limit("inputBufferSize")?;
        let trims = shared.times.is_of_function;
        let syntax = Syntax {
            separator: separator.clone().unwrap_or_else(|| ",".into()),
            quote: options.character("quote")?.unwrap_or(Some('"')),
            escape: own_escape,
            doubts_escapes: false,
            stray_quote: options
                .choice("unescapedQuoteHandling", &StrayQuote::NAMES)?
                .unwrap_or(StrayQuote::Keep),
            unifies_breaks: false,
            comment: options.character("comment")?.flatten(),
            multi_line: shared.multi_line,
            skip_bare_rows: false,
            trim_start: trim_start.unwrap_or(false),
            trim_end: trim_end.unwrap_or(false),
        };
        let style = CsvStyle {
            separator: syntax.separator.clone(),
            quote: syntax.quote,
            escape: syntax.escape.or(syntax.quote).unwrap_or('"'),
            comment: syntax.comment.unwrap_or('#'),
            quote_all: options.flag("quoteAll")?.unwrap_or(false),
            quotes_quotes: options.flag("escapeQuotes")?.unwrap_or(true),
            is_careful: !trims,
            trim_start: trim_start.unwrap_or(trims),
            trim_end: trim_end.unwrap_or(trims),
            null: options.text("nullValue").unwrap_or_default(),
            empty: empty_value
                .clone()
                .unwrap_or_else(|| syntax.quote.iter().cycle().take(2).collect()),
            line_end: shared.line_end.clone(),
        };
        let floats = [("nanValue", "NaN"), ("positiveInf", "Inf"), ("negativeInf", "-Inf")];
        let floats = floats.into_iter().filter_map(|(name, it)| Some((options.text(name)?, it)));
        Ok(Self {
            special_floats: floats.collect(),
            header: header.unwrap_or(false),
            header_given: header.is_some(),
            infer_types: options.flag("inferSchema")?.unwrap_or(false),
            prefer_date: options.flag("preferDate")?.unwrap_or(true),
            empty_value: empty_value.unwrap_or_default(),
            separator_given: separator.is_some() || shared.is_lenient,
            escape_given: escape.is_some(),
            found: Arc::default(),
            most_columns,
            most_characters,
            skip_rows: options.parsed("skipRows", "a number of lines", |n| n.parse().ok())?,
            header_rows: options.parsed("headerRows", "a number of rows", |n| {
                n.parse().ok().filter(|rows| *rows > 0)
            })?,
            total_row: options
                .choice("totalRow", &[("skip", TotalRow::Skip), ("keep", TotalRow::Keep)])?,
            locale: options.parsed("locale", "a tag such as en-US or de-DE", DecimalMark::of)?,
            doubts_points: false,
            trim_start,
            trim_end,
            enforce_schema: options.flag("enforceSchema")?.or(shared.is_lenient.then_some(true)),
            shared,
            syntax,
            style,
        })
    }
}

/// Spark also takes the two characters `\t` for a tab.
fn separator_from(text: &str) -> Option<String> {
    let separator = text.replace("\\t", "\t").replace("\\\\", "\\");
    (!separator.is_empty() && !separator.contains(['\n', '\r'])).then_some(separator)
}

impl TextFormat for Csv {
    fn shared(&self) -> &TextOptions {
        &self.shared
    }

    fn infer(&self, files: &mut (dyn Iterator<Item = Result<Lines>> + Send)) -> Result<Schema> {
        infer::schema(self, files)
    }

    fn read(&self, lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Batches> {
        let csv = Self { shared: self.shared.reading(schema), ..self.clone() };
        read::batches(&csv, lines, schema, wanted)
    }

    fn header(&self, schema: &Schema) -> TextBuffer {
        if self.header { self.style.header(schema) } else { TextBuffer::default() }
    }

    fn write(&self, batch: &RecordBatch) -> Result<TextBuffer> {
        let leaves = Leaves::new(self.shared.times.for_writing()?);
        Ok(self.style.lines(&Texts::of_rows(batch, &leaves)?))
    }
}
