//! A landing folder as a stream. Each file is read once.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use async_trait::async_trait;
use bayou_spark::options::OptionSet;
use bayou_spark::plan::ReadOptions;
use bayou_spark::text::TextKind;
use bayou_storage::{Location, shown};
use bayou_table::folder::{Folder, FolderFile, FolderTable};
use bayou_table::{CommandContext, FileKind};
use bayou_types::same_name;
use serde::{Deserialize, Serialize};

use super::intake::{Arrivals, Intake, OnChange, Record, Stamp};
use super::{FileSelection, FileSource};
use crate::source::{Provider, Scanned};
use crate::stream::{
    Budget, Bytes, FILES, RowCodec, Span, StateLayout, StateStore, StreamReader, Trigger, changed,
};
use crate::table::SourceTable;
use crate::{Error, Result};

const KIND: &str = "folder";

#[derive(Serialize, Deserialize)]
struct NewFiles {
    folder: String,
    files: Vec<String>,
}

pub struct FolderReader {
    source: SourceTable,
    location: Location,
    selection: FileSelection,
    /// With the files of the latest listing.
    table: FolderTable,
    time_zone: Tz,
    budget: Budget,
    is_latest_first: bool,
    is_by_name: bool,
    intake: Intake,
    max_age_millis: Option<i64>,
    /// Whether this run keeps to the files that it began with.
    is_fixed: bool,
    /// Each file has its stamp as JSON, and expires at the time when it was modified.
    seen: StateStore,
}

#[async_trait]
impl StreamReader for FolderReader {
    fn description(&self) -> String {
        format!("FileStreamSource[{}]", self.location)
    }

    async fn begin(&mut self, trigger: Trigger, last: Option<(&Span, bool)>) -> Result<()> {
        let last = last.map(|(span, _)| span.get::<NewFiles>(KIND)).transpose()?;
        if let Some(span) = last.filter(|span| span.folder != self.place()) {
            return Err(changed(&format!("the folder {}", span.folder)));
        }
        self.budget = self.budget.under(trigger);
        self.is_fixed = !matches!(trigger, Trigger::Every(_));
        Ok(())
    }

    async fn next(&mut self) -> Result<(Span, bool)> {
        if !self.is_fixed {
            self.table.folder = self.selection.list(&self.source).await?;
        }
        let horizon = self.seen.saved.evicted_to;
        let is_young = |file: &&FolderFile| Some(modified(file)) > horizon;
        let files = self.table.folder.files.iter().filter(is_young).collect();
        let Arrivals { mut new, stamped } =
            self.intake.arrivals(&self.location, files, &self.seen).await?;
        for (name, stamp) in stamped {
            let key = text_row(&self.seen.keys, &name)?;
            let expires = self.seen.expiry(&key);
            self.record(&name, &stamp, expires)?;
        }
        new.sort_by_key(
            |(_, file)| if self.is_latest_first { -modified(file) } else { modified(file) },
        );
        let mut budget = self.budget;
        let files = new.iter().take_while(|(_, file)| budget.admit(file.meta.size));
        let files = files.map(|(_, file)| shown(&file.meta.location)).collect();
        let batch = NewFiles { folder: self.place(), files };
        Ok((Span::new(KIND, &batch), !batch.files.is_empty()))
    }

    /// The span's files count as seen from now on.
    async fn rows(&mut self, span: &Span) -> Result<Provider> {
        let span: NewFiles = span.get(KIND)?;
        let listed = self.table.folder.files.iter().map(|file| (shown(&file.meta.location), file));
        let listed: HashMap<_, _> = listed.collect();
        let find = |path: &String| {
            listed.get(path).map(|file| (*file).clone()).ok_or_else(|| {
                let message = format!(
                    "{path} belongs to a batch that has not finished, and is gone. Put it back."
                );
                Error::not_found("FAILED_READ_FILE.FILE_NOT_EXIST", message)
            })
        };
        let files = span.files.iter().map(find).collect::<Result<Vec<_>>>()?;
        for file in &files {
            let name = self.intake.name(&self.location, &file.meta.location);
            let stamp = Stamp::of(&self.location, &file.meta).await?;
            self.record(&name, &stamp, Some(modified(file)))?;
        }
        if let Some((newest, age)) = files.iter().map(modified).max().zip(self.max_age_millis) {
            self.seen.evict(newest.saturating_sub(age).saturating_sub(1));
        }
        self.table_of(files)
    }

    fn offsets(&self, _: &Span, batch: i64) -> Result<[serde_json::Value; 2]> {
        Ok([batch - 1, batch].map(|at| serde_json::json!({ "logOffset": at })))
    }

    fn store(&mut self) -> Option<&mut StateStore> {
        Some(&mut self.seen)
    }
}

impl FolderReader {
    pub async fn open(
        format: FileSource,
        source: &SourceTable,
        read: &ReadOptions,
        cx: CommandContext<'_>,
    ) -> Result<(Box<dyn StreamReader>, Scanned)> {
        let (files, mut options) = (&source.definition, OptionSet::new("readStream", &read.given));
        let selection = FileSelection::take(read, &mut options, &files.options, cx)?;
        let budget = Budget::take(&mut options, usize::MAX)?;
        let is_latest_first = options.flag("latestFirst")?.unwrap_or(false);
        let is_by_name = options.flag("fileNameOnly")?.unwrap_or(false);
        let usual = if is_by_name { OnChange::Skip } else { OnChange::Fail };
        let intake = Intake::new(OnChange::take(&mut options)?.unwrap_or(usual), is_by_name);
        let max_age_millis = options.parsed("maxFileAge", "a time such as 7d", millis)?;
        options.choice("cleanSource", &[("off", ())])?;
        let is_fixed = matches!(format.0, FileKind::Text(TextKind::Lines) | FileKind::Binary);
        let is_declared = !selection.columns.is_empty() || files.schema.is_some();
        if !is_declared && !cx.options.infers_streams && !is_fixed {
            let message = "Schema must be specified when creating a streaming source DataFrame. Call \
                 schema(), or set spark.sql.streaming.schemaInference to true.";
            return Err(Error::invalid("STREAMING_SCHEMA_REQUIRED", message));
        }
        let table = format.folder(source, &selection, &options.rest(), cx).await?;
        let (name, meaning) = (FILES, "the files of a folder".to_owned());
        let layout = StateLayout {
            name,
            meaning,
            keys: vec![DataType::Utf8],
            values: vec![DataType::Utf8],
            former_values: vec![true],
        };
        let this = Self {
            source: source.clone(),
            location: source.location()?.clone(),
            selection,
            table,
            time_zone: cx.options.time_zone,
            budget,
            is_latest_first,
            is_by_name,
            intake,
            // The files that still wait would be taken for too old.
            max_age_millis: max_age_millis.filter(|_| !is_latest_first),
            is_fixed: false,
            seen: StateStore::new(layout, &cx.engine.runtime().memory_pool)?,
        };
        let (rows, declared) = (this.table_of(Vec::new())?, this.table.schema.fields().clone());
        Ok((Box::new(this), Scanned { rows, declared }))
    }

    /// The columns stay as they were planned. Which of them the folders hold may change.
    fn table_of(&self, files: Vec<FolderFile>) -> Result<Provider> {
        let spelt = || files.iter().flat_map(|file| &file.partition);
        let names = self.table.schema.fields().iter().map(|field| field.name().clone());
        let partition_columns =
            names.filter(|name| spelt().any(|(found, _)| same_name(found, name))).collect();
        let table = FolderTable {
            folder: Folder::of(&self.location, files),
            schema: Arc::clone(&self.table.schema),
            partition_columns,
            format: Arc::clone(&self.table.format),
        };
        table.provider(self.time_zone)
    }

    fn record(&mut self, name: &str, stamp: &Stamp, expires: Option<i64>) -> Result<()> {
        let stamp = serde_json::json!(stamp).to_string();
        let (key, value) = (text_row(&self.seen.keys, name)?, text_row(&self.seen.values, &stamp)?);
        self.seen.put(key, value, expires);
        Ok(())
    }

    /// Files that were known in one way would all be new in the other.
    fn place(&self) -> String {
        let how = if self.is_by_name { " with fileNameOnly" } else { "" };
        format!("{}{how}", shown(self.location.root()))
    }
}

impl Record for StateStore {
    fn stamp_of(&self, name: &str) -> Result<Option<Option<Stamp>>> {
        let Some(value) = self.get(&text_row(&self.keys, name)?) else { return Ok(None) };
        let columns = self.values.decode([value])?;
        let mut texts =
            columns.iter().filter_map(|it| it.as_string_opt::<i32>()).flatten().flatten();
        Ok(Some(texts.next().and_then(|json| serde_json::from_str(json).ok())))
    }
}

fn text_row(codec: &RowCodec, text: &str) -> Result<Bytes> {
    let column: ArrayRef = Arc::new(StringArray::from(vec![text]));
    Ok(codec.encode(&[column], 1)?.pop().unwrap_or_default())
}

fn modified(file: &FolderFile) -> i64 {
    file.meta.last_modified.timestamp_millis()
}

fn millis(text: &str) -> Option<i64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match text.strip_prefix(number)? {
        "" | "ms" => 1,
        "s" => 1000,
        "m" | "min" => 60 * 1000,
        "h" => 60 * 60 * 1000,
        "d" => 24 * 60 * 60 * 1000,
        _ => return None,
    };
    i64::from(number.parse::<u32>().ok()?).checked_mul(unit)
}
