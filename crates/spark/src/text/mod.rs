//! CSV, JSON and plain lines, as Spark reads and writes them.
//!
//! They are part of the language because their values are Spark's text, and because `from_csv` and
//! its kin follow the rules for files. A [`TextFormat`] knows nothing of stores, gzip or async.

mod csv;
mod csv_style;
mod faults;
mod json;
mod json_style;
mod lines;
mod parallel;
mod plain;
mod texts;
mod times;
mod values;

use self::faults::Policy;
use self::plain::Plain;
use self::times::Times;
use crate::Result;
use crate::options::OptionSet;
use crate::types::{TextBuffer, Zone};
use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use serde::{Deserialize, Serialize};
use std::fmt::Debug;
use std::sync::Arc;

pub(crate) use self::csv::Csv;
pub use self::csv_style::CsvStyle;
pub(crate) use self::json::{Json, Leniency};
pub use self::json_style::JsonStyle;
pub use self::lines::Lines;
pub use self::texts::{Leaves, Texts};
pub use faults::Mode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextKind {
    Csv,
    Json,
    Lines,
}

/// What a format's defaults depend on.
#[derive(Clone, Copy)]
pub struct TextContext {
    pub zone: Zone,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Usage {
    /// Files, which are refused if they seem to be misread.
    Files,
    /// Files with Spark's defaults, by which none is doubted.
    LenientFiles,
    /// One record at a time. As in Spark, a value that does not fit is NULL.
    Function,
}

impl TextKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Lines => "text",
        }
    }

    /// The format, with those of `options` that are its own.
    pub fn take(
        self,
        context: TextContext,
        options: &mut OptionSet,
    ) -> Result<Arc<dyn TextFormat>> {
        Ok(match self {
            Self::Csv => Arc::new(Csv::take(context, options)?),
            Self::Json => Arc::new(Json::take(context, options)?),
            Self::Lines => Arc::new(Plain::take(context, options)?),
        })
    }
}

pub type Batches = Box<dyn Iterator<Item = Result<Unparsed>> + Send>;

/// A piece of a file that holds whole records, which any thread can now parse. It may have no row.
pub type Unparsed = Box<dyn FnOnce() -> Result<RecordBatch> + Send>;

pub trait TextFormat: Debug + Send + Sync {
    fn shared(&self) -> &TextOptions;

    /// Has no fields if the files have no record.
    fn infer(&self, files: &mut (dyn Iterator<Item = Result<Lines>> + Send)) -> Result<Schema>;

    /// Reads the `wanted` columns of a file whose columns are `schema`.
    fn read(&self, lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Batches>;

    /// What a new file starts with.
    fn header(&self, schema: &Schema) -> TextBuffer;

    fn write(&self, batch: &RecordBatch) -> Result<TextBuffer>;
}

/// The options that all the formats have.
#[derive(Clone, Debug)]
pub struct TextOptions {
    policy: Policy,
    times: Times,
    multi_line: Option<bool>,
    pub encoding: &'static Encoding,
    /// Whether Spark's defaults stand in for ours.
    is_lenient: bool,
    /// For new files. A file's name says whether to unzip it.
    pub gzip: bool,
    pub extension: String,
    /// If it is one of the usual three, then all of those are read.
    pub line_end: String,
}

impl TextOptions {
    fn reading(&self, schema: &Schema) -> Self {
        Self { policy: self.policy.reading(schema), ..self.clone() }
    }

    fn take(kind: TextKind, context: TextContext, options: &mut OptionSet) -> Result<Self> {
        let mut named = |name| options.parsed(name, "a name such as windows-1252", encoding_named);
        let encoding = named("encoding")?.or(named("charset")?).unwrap_or(UTF_8);
        // Inference reads every row, which is what any sample stands in for.
        options.parsed("samplingRatio", "a number", |ratio| ratio.parse::<f64>().ok())?;
        let codecs = [("none", false), ("uncompressed", false), ("gzip", true)];
        let gzip = options.choice("compression", &codecs)?.or(options.choice("codec", &codecs)?);
        let is_end = |end: &str| end == "\r\n" || end.chars().count() == 1;
        let line_end = options.parsed("lineSep", "one character or CRLF", |end| {
            is_end(end).then(|| end.to_owned())
        })?;
        let is_word = |text: &str| !text.is_empty() && text.chars().all(char::is_alphabetic);
        let extension = options
            .parsed("extension", "letters", |text| is_word(text).then(|| text.to_owned()))?;
        let is_lenient = context.usage != Usage::Files;
        Ok(Self {
            policy: Policy::take(options, is_lenient)?,
            times: Times::take(context, options)?,
            multi_line: options.flag("multiLine")?,
            encoding,
            is_lenient,
            gzip: gzip.unwrap_or(false),
            extension: extension.unwrap_or_else(|| kind.name().to_owned()),
            line_end: line_end.unwrap_or_else(|| "\n".to_owned()),
        })
    }
}

/// Plain UTF-16 is big-endian to Spark, and little-endian to the web, whose names these are.
fn encoding_named(name: &str) -> Option<&'static Encoding> {
    match name.eq_ignore_ascii_case("UTF-16") {
        true => Some(UTF_16BE),
        false => Encoding::for_label_no_replacement(name.as_bytes()),
    }
}
