//! The formats of tables that are only files, with their options read and checked.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use bayou_parquet::{Codec, Parquet};
use bayou_spark::options::OptionSet;
use bayou_spark::text::{TextContext, TextKind, Usage};
use bayou_spark::types::{self, Zone};
use serde::{Deserialize, Serialize};

use super::Format;
use super::binary::Binary;
use super::text::Text;
use crate::context::CommandContext;
use crate::folder::Folder;
use crate::options::TableOptions;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Parquet,
    Text(TextKind),
    Binary,
}

/// A format, as another process can make it again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Description {
    Parquet(Parquet),
    Text { kind: TextKind, options: Vec<(String, String)>, zone: String, usage: Usage },
    Binary,
}

impl Description {
    pub fn format(self) -> Result<Arc<dyn Format>> {
        Ok(match &self {
            Self::Parquet(parquet) => Arc::new(*parquet),
            Self::Binary => Arc::new(Binary),
            Self::Text { kind, options, zone, usage } => {
                let context = TextContext { zone: Zone::parse(zone)?, usage: *usage };
                Arc::new(Text(kind.take(context, &mut OptionSet::new(kind.name(), options))?, self))
            }
        })
    }
}

impl FileKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Parquet => "parquet",
            Self::Text(kind) => kind.name(),
            Self::Binary => "binaryFile",
        }
    }

    /// Scripts carry options over from one format to another, and Spark passes over those.
    pub fn without_foreign(self, options: &[(String, String)]) -> Vec<(String, String)> {
        const DELTA: &str = "mergeSchema overwriteSchema optimizeWrite userMetadata";
        const CSV: &str = "header inferSchema sep delimiter quote escape quoteAll nullValue";
        const TEXT: &str = "multiLine encoding mode dateFormat timestampFormat";
        let foreign: &[_] = match self {
            Self::Text(TextKind::Csv) => &[DELTA],
            Self::Text(_) => &[DELTA, CSV],
            Self::Parquet | Self::Binary => &[DELTA, CSV, TEXT],
        };
        let mut options = options.to_vec();
        for name in foreign.iter().flat_map(|names| names.split(' ')) {
            options.retain(|(key, _)| !key.eq_ignore_ascii_case(name));
        }
        options
    }
}

/// A format with its options read and checked.
pub struct FileFormat {
    kind: FileKind,
    format: Configured,
}

enum Configured {
    Parquet(Parquet),
    Text(Text),
    Binary,
}

impl FileFormat {
    pub const RECURSIVE: &str = "recursiveFileLookup";

    pub fn new(kind: FileKind, given: &[(String, String)], cx: CommandContext<'_>) -> Result<Self> {
        let mut options = OptionSet::new(kind.name(), given);
        let format = match kind {
            FileKind::Parquet => Configured::Parquet(parquet(cx.options, &mut options)?),
            FileKind::Binary => Configured::Binary,
            FileKind::Text(kind) => {
                let usage =
                    if cx.options.lenient_files { Usage::LenientFiles } else { Usage::Files };
                // These are the format's own options, without any for storage.
                let (zone, own) =
                    (cx.language.time_zone, OptionSet::new(kind.name(), given).rest());
                let description =
                    Description::Text { kind, options: own, zone: zone.to_string(), usage };
                Configured::Text(Text(
                    kind.take(TextContext { zone, usage }, &mut options)?,
                    description,
                ))
            }
        };
        // It chooses files, and a table keeps it with the rest.
        options.flag(Self::RECURSIVE)?;
        for name in ["ignoreCorruptFiles", "ignoreMissingFiles"] {
            options.choice(name, &[("false", ())])?;
        }
        options.refuse_the_rest()?;
        Ok(Self { kind, format })
    }

    /// The columns that the files hold.
    pub async fn infer(&self, folder: &Folder) -> Result<Schema> {
        let schema = match &self.format {
            Configured::Parquet(_) => folder.parquet_schema().await?,
            Configured::Text(text) => text.infer(folder).await?,
            Configured::Binary => Binary::schema(),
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
            FileKind::Text(TextKind::Csv) => is_beyond_csv,
            FileKind::Binary => !Binary::has(field),
            FileKind::Text(TextKind::Json) => types::contains(data_type, types::is_variant),
            FileKind::Text(TextKind::Lines) => *data_type != DataType::Utf8,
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
        match self.format {
            Configured::Parquet(parquet) => Arc::new(parquet),
            Configured::Text(text) => Arc::new(text),
            Configured::Binary => Arc::new(Binary),
        }
    }
}

fn parquet(session: &TableOptions, options: &mut OptionSet) -> Result<Parquet> {
    // The columns of all files are always merged.
    options.flag("mergeSchema")?;
    for name in ["datetimeRebaseMode", "int96RebaseMode"] {
        options.choice(name, &[("CORRECTED", ())])?;
    }
    let codec = options.text("compression").map(|name| Codec::parse(&name)).transpose()?;
    let codec = codec.unwrap_or(session.codec);
    Ok(TableOptions { codec, ..session.clone() }.parquet())
}
