//! The formats of tables that are only files, and their options.
//!
//! Parquet is `bayou-table`'s. CSV and JSON are here because their values are Spark's text. They
//! and plain lines are each a [`TextFormat`], which knows nothing of stores, gzip or async; `text`
//! adds those.

mod binary;
mod csv;
mod faults;
mod json;
mod lines;
mod options;
mod plain;
mod records;
mod selection;
mod text;
mod times;
mod values;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bayou_spark::types::{self, Zone};
use bayou_table::folder::Folder;
use bayou_table::{Codec, Format, Parquet};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use serde::{Deserialize, Serialize};

use self::binary::Binary;
use self::csv::Csv;
use self::faults::Policy;
use self::json::Json;
use self::lines::Lines;
pub(crate) use self::options::{Options, is_misspelling};
use self::plain::Plain;
pub(crate) use self::records::SingleRecords;
pub(crate) use self::selection::Selection;
use self::text::Text;
pub(crate) use self::times::Times;
use crate::scope::Scope;
use crate::settings::LENIENT_FILES;
use crate::{Error, Result};

/// The option that gives the others Spark's defaults, by which no file is doubted.
const LENIENT: &str = "bayou.lenient";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum FileKind {
    Parquet,
    Csv,
    Json,
    Text,
    BinaryFile,
}

impl FileKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Csv => "csv",
            Self::Json => "json",
            Self::Text => "text",
            Self::BinaryFile => "binaryFile",
        }
    }

    /// Scripts carry options over from one format to another, and Spark passes over those.
    pub fn without_foreign(self, options: &[(String, String)]) -> Vec<(String, String)> {
        const DELTA: &str = "mergeSchema overwriteSchema optimizeWrite userMetadata";
        const CSV: &str = "header inferSchema sep delimiter quote escape quoteAll nullValue";
        const TEXT: &str = "multiLine encoding mode dateFormat timestampFormat";
        let foreign: &[_] = match self {
            Self::Csv => &[DELTA],
            Self::Json | Self::Text => &[DELTA, CSV],
            Self::Parquet | Self::BinaryFile => &[DELTA, CSV, TEXT],
        };
        let mut options = options.to_vec();
        for name in foreign.iter().flat_map(|names| names.split(' ')) {
            options.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        }
        options
    }
}

/// A format with its options read and checked.
pub(crate) struct FileFormat {
    kind: FileKind,
    engine: Engine,
}

enum Engine {
    Parquet(Parquet),
    Text(Text),
    Binary(Binary),
}

impl FileFormat {
    pub fn new(kind: FileKind, options: &[(String, String)], scope: &Scope) -> Result<Self> {
        let is_lenient = !matches!(kind, FileKind::Parquet | FileKind::BinaryFile)
            && scope.state.settings.is(LENIENT_FILES, "true");
        let lenient = is_lenient.then(|| (LENIENT.to_owned(), "true".to_owned()));
        let options = &Vec::from_iter(lenient.into_iter().chain(options.iter().cloned()));
        Self::of(kind, options, scope.language.time_zone, &scope.options)
    }

    fn of(
        kind: FileKind,
        given: &[(String, String)],
        zone: Zone,
        session: &bayou_table::Options,
    ) -> Result<Self> {
        let mut options = Options::new(kind.name(), given);
        // These are the format's own options, without any for storage.
        let own = Options::new(kind.name(), given).rest();
        let description = serde_json::json!((kind, own, zone.to_string())).to_string();
        let engine = match kind {
            FileKind::Parquet => Engine::Parquet(parquet(session, &mut options)?),
            FileKind::BinaryFile => Engine::Binary(Binary { description }),
            FileKind::Csv => Engine::Text(Text::new(Csv::take(zone, &mut options)?, description)),
            FileKind::Json => Engine::Text(Text::new(Json::take(zone, &mut options)?, description)),
            FileKind::Text => {
                Engine::Text(Text::new(Plain::take(zone, &mut options)?, description))
            }
        };
        // A table's own is for its `Selection`.
        options.flag(Selection::RECURSIVE)?;
        for name in ["ignoreCorruptFiles", "ignoreMissingFiles"] {
            options.choice(name, &[("false", ())])?;
        }
        options.refuse_the_rest()?;
        Ok(Self { kind, engine })
    }

    /// The columns that the files hold.
    pub async fn infer(&self, folder: &Folder) -> Result<Schema> {
        let schema = match &self.engine {
            Engine::Parquet(_) => folder.parquet_schema().await?,
            Engine::Text(text) => text.infer(folder).await?,
            Engine::Binary(_) => Binary::schema(),
        };
        if schema.fields().is_empty() {
            let (format, location) = (self.kind.name(), &folder.location);
            let message = format!(
                "There is no {format} data at {location} to take columns from. Declare them."
            );
            return Err(Error::invalid("UNABLE_TO_INFER_SCHEMA", message));
        }
        Ok(schema)
    }

    pub fn check_holds(&self, field: &Field) -> Result<()> {
        let data_type = field.data_type();
        let is_interval = |t: &DataType| {
            matches!(t, DataType::Interval(_) | DataType::Duration(_) | DataType::Time64(_))
        };
        let is_beyond_csv = data_type.is_nested() || *data_type == DataType::Binary;
        let is_beyond_format = match self.kind {
            FileKind::Csv => is_beyond_csv,
            FileKind::BinaryFile => !Binary::has(field),
            FileKind::Json => types::contains(data_type, types::is_variant),
            FileKind::Text => *data_type != DataType::Utf8,
            FileKind::Parquet => types::contains(data_type, DataType::is_null),
        };
        if !(types::contains(data_type, is_interval) || is_beyond_format) {
            return Ok(());
        }
        let (format, name, sql) = (self.kind.name(), field.name(), types::sql_name(data_type));
        let message =
            format!("A {format} table cannot hold `{name}`, of type {sql}. Cast it to STRING.");
        Err(Error::unsupported("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", message))
    }

    pub fn into_format(self) -> Arc<dyn Format> {
        match self.engine {
            Engine::Parquet(parquet) => Arc::new(parquet),
            Engine::Text(text) => Arc::new(text),
            Engine::Binary(binary) => Arc::new(binary),
        }
    }
}

/// The text format that gave this description of itself.
pub(crate) fn described(description: &str) -> Result<Arc<dyn Format>> {
    let (kind, given, zone): (_, Vec<_>, String) = serde_json::from_str(description)?;
    let session = bayou_table::Options::new(zone.parse()?);
    Ok(FileFormat::of(kind, &given, Zone::parse(&zone)?, &session)?.into_format())
}

fn parquet(session: &bayou_table::Options, options: &mut Options) -> Result<Parquet> {
    // The columns of all files are always merged.
    options.flag("mergeSchema")?;
    for name in ["datetimeRebaseMode", "int96RebaseMode"] {
        options.choice(name, &[("CORRECTED", ())])?;
    }
    let codec = options.text("compression").map(|name| Codec::parse(&name)).transpose()?;
    let codec = codec.unwrap_or(session.codec);
    Ok(bayou_table::Options { codec, ..session.clone() }.parquet())
}

type Batches = Box<dyn Iterator<Item = Result<Unparsed>> + Send>;

/// Records that have been found, and whose values any thread can now parse.
type Unparsed = Box<dyn FnOnce() -> Result<RecordBatch> + Send>;

trait TextFormat: Debug + Send + Sync {
    fn shared(&self) -> &Shared;

    /// Has no fields if the files have no record.
    fn infer(&self, files: &mut dyn Iterator<Item = Result<Lines>>) -> Result<Schema>;

    /// Reads the `wanted` columns of a file whose columns are `schema`.
    fn read(&self, lines: Lines, schema: &Schema, wanted: SchemaRef) -> Result<Batches>;

    /// What a new file starts with.
    fn header(&self, schema: &Schema) -> String;

    fn write(&self, batch: &RecordBatch) -> Result<String>;
}

/// The options that CSV and JSON both have.
#[derive(Clone, Debug)]
struct Shared {
    policy: Policy,
    times: Times,
    multi_line: Option<bool>,
    encoding: &'static Encoding,
    /// Whether Spark's defaults stand in for ours.
    is_lenient: bool,
    /// For new files. A file's name says whether to unzip it.
    gzip: bool,
    extension: String,
    /// If it is one of the usual three, then all of those are read.
    line_end: String,
}

impl Shared {
    fn reading(&self, schema: &Schema) -> Self {
        Self { policy: self.policy.reading(schema), ..self.clone() }
    }

    fn take(kind: FileKind, zone: Zone, options: &mut Options) -> Result<Self> {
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
        let is_lenient = options.flag(LENIENT)?.unwrap_or(false);
        Ok(Self {
            policy: Policy::take(options, is_lenient)?,
            times: Times::take(zone, options)?,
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
