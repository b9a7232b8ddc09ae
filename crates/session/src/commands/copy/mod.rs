//! COPY INTO: an INSERT of those files of a folder that the table has not had yet.

mod ledger;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_engine::tap::Tap;
use bayou_sources::SourceTable;
use bayou_sources::files::intake::{Arrivals, Intake, OnChange, Stamp};
use bayou_sources::files::{self, FileSelection, FileSource};
use bayou_spark::options::OptionSet;
use bayou_spark::plan::{
    CopyInto, Insert, InsertColumns, InsertMode, Loader, Node, Properties, Query, Read,
    ReadOptions, Step, WriteHints,
};
use bayou_spark::text::TextKind;
use bayou_storage::shown;
use bayou_table::folder::{Folder, FolderFile, Glob};
use bayou_table::{FileFormat, FileKind, Table};
use bayou_types::{same_name, schema};
use itertools::Itertools;

use self::ledger::{APP_ID, DAMAGED, Ledger, last_load};
use super::write;
use crate::limits::MAX_COPY_ATTEMPTS;
use crate::scope::Scope;
use crate::stream_io::Count;
use crate::{Error, ErrorKind, Result};

pub async fn copy_into(scope: &Scope<'_>, copy: &CopyInto) -> Result<RecordBatch> {
    let mut attempts = 0;
    let rows = loop {
        attempts += 1;
        // Each attempt must see what the load that beat the one before has recorded.
        let mut own = Scope::new(scope.session)?;
        own.cleanups = scope.cleanups.clone();
        match Box::pin(attempt(&own, copy)).await {
            Err(error) if error.kind == ErrorKind::Conflict && attempts < MAX_COPY_ATTEMPTS => {}
            outcome => break outcome? as i64,
        }
    };
    let names = ["num_affected_rows", "num_inserted_rows", "num_skipped_corrupt_files"];
    let counts = [rows, rows, 0].map(|count| Arc::new(Int64Array::from(vec![count])) as ArrayRef);
    Ok(RecordBatch::try_from_iter(names.into_iter().zip(counts))?)
}

async fn attempt(scope: &Scope<'_>, copy: &CopyInto) -> Result<usize> {
    let target = scope.table(&copy.table, "COPY INTO").await?;
    let table = target.require_delta("DELTA_ONLY_OPERATION", "COPY INTO", scope.cx()).await?;
    let mut options = OptionSet::new("COPY INTO", &copy.copy_options);
    let (is_forced, merges) = (options.flag("force")? == Some(true), options.flag("mergeSchema")?);
    let mut intake = Intake::new(OnChange::take(&mut options)?.unwrap_or(OnChange::Fail), false);
    options.refuse_the_rest()?;
    let files = scope.source(Some(&copy.format))?;
    let Some(FileSource(format)) = FileSource::of(&*files) else {
        let what =
            if target.source.name() == files.name() { "a Delta table" } else { files.name() };
        return Err(Error::refused(&format!("COPY INTO from {what}"), "Use INSERT INTO"));
    };
    let location = scope.warehouse.locate(&copy.path)?.with_options(&copy.format_options);
    let source = SourceTable::at(files, Some(location.clone()));

    let mut ledger = match Ledger::read(&table).await {
        Err(error) if error.class == DAMAGED && has_moved_on(&table).await? => {
            return Err(error.with_kind(ErrorKind::Conflict));
        }
        Err(error) if error.class == DAMAGED && is_forced => Ledger::empty(&table),
        ledger => ledger?,
    };
    let mut options = OptionSet::new(format.name(), &copy.format_options);
    let selection = FileSelection::take(&ReadOptions::default(), &mut options, &[], scope.cx())?;
    let (mut folder, own_options) = (listed(&source, &selection, copy).await?, options.rest());
    let (listed, nothing) = (folder.files.iter().collect(), Ledger::empty(&table));
    let loaded = if is_forced { nothing.loaded() } else { ledger.loaded() };
    let Arrivals { new, mut stamped } = intake.arrivals(&location, listed, &loaded).await?;
    if new.is_empty() {
        if !folder.files.is_empty() && table.snapshot.files(None).await?.is_empty() {
            tracing::warn!(
                "The table is empty, but each file has been loaded into it before. To load them \
                 again, add COPY_OPTIONS ('force' = 'true')."
            );
        }
        return Ok(0);
    }
    folder.files.clear();
    for (name, file) in new {
        stamped.push((name, Stamp::of(&location, &file.meta).await?));
        folder.files.push(file);
    }
    let files: BTreeSet<_> = folder.files.iter().map(|file| shown(&file.meta.location)).collect();
    let reading = Reading { copy, format, table: &table, own_options };
    let (columns, count) = (reading.matching(), Arc::new(Count::default()));
    let rows = reading.rows(&source, &folder, &files, scope).await?;
    let step = Box::new(Step::Observe(Tap { columns: Vec::new(), observer: count.clone() }));
    let source = Node::Step { input: Arc::new(rows), step }.into();

    let version = ledger.propose(stamped).await?.to_string();
    let mut options = pairs([("txnAppId", APP_ID), ("txnVersion", &version)]);
    options.extend(merges.map(|merges| ("mergeSchema".to_owned(), merges.to_string())));
    let (table, mode, partition) = (copy.table.clone(), InsertMode::Append, Vec::new());
    let hints = WriteHints { loader: Some(Loader::CopyInto), ..WriteHints::default() };
    write::insert(scope, &Insert { table, options, hints, mode, partition, columns, source })
        .await?;
    if let Err(error) = ledger.tidy().await {
        tracing::warn!("The files are loaded, but old records of loads remain: {error}");
    }
    Ok(count.rows())
}

/// Whether another load has committed, which may have merged the entries that were being read.
async fn has_moved_on(table: &Table) -> Result<bool> {
    let latest = Table { snapshot: table.log.snapshot().await?, ..table.clone() };
    Ok(last_load(&latest) != last_load(table))
}

/// The files that the statement names, loaded or not.
async fn listed(
    source: &SourceTable,
    selection: &FileSelection,
    copy: &CopyInto,
) -> Result<Folder> {
    let location = source.location()?;
    let relative = |file: &FolderFile| {
        let parts = file.meta.location.prefix_match(location.root());
        parts.into_iter().flatten().map(|part| part.as_ref().to_owned()).join("/")
    };
    let is_chosen = copy.files.is_some() || copy.pattern.is_some();
    let mut folder = if is_chosen {
        files::list(source, location).await?
    } else {
        selection.list(source).await?
    };
    if let Some(names) = &copy.files {
        let found: HashMap<_, _> = folder.files.drain(..).map(|it| (relative(&it), it)).collect();
        for name in names.iter().unique() {
            // An empty file is not listed, and has no rows.
            match found.get(name) {
                Some(file) => folder.files.push(file.clone()),
                None => files::check_exists(&location.child(name)).await?,
            }
        }
    }
    if let Some(text) = &copy.pattern {
        let pattern = Glob::new(text)?;
        folder.files.retain(|file| pattern.matches(&relative(file)));
    }
    folder.check_plain()?;
    Ok(folder)
}

/// How the new files become rows.
struct Reading<'a> {
    copy: &'a CopyInto,
    format: FileKind,
    table: &'a Table,
    /// Those of the format itself.
    own_options: Properties,
}

impl Reading<'_> {
    fn is_set(&self, option: &str) -> bool {
        self.own_options
            .iter()
            .any(|(key, value)| same_name(key, option) && same_name(value, "true"))
    }

    fn matching(&self) -> InsertColumns {
        let is_unnamed = self.format == FileKind::Text(TextKind::Csv) && !self.is_set("header");
        match &self.copy.columns {
            InsertColumns::ByNameThroughout if is_unnamed && self.copy.items.is_empty() => {
                InsertColumns::ByPosition
            }
            given => given.clone(),
        }
    }

    async fn rows(
        &self,
        source: &SourceTable,
        folder: &Folder,
        files: &BTreeSet<String>,
        scope: &Scope<'_>,
    ) -> Result<Query> {
        // A file is loaded only once, so a row that does not fit must not become NULLs unasked.
        let strict = match self.format {
            FileKind::Text(TextKind::Csv) => {
                pairs([("mode", "FAILFAST"), ("enforceSchema", "false")])
            }
            FileKind::Text(TextKind::Json) => pairs([("mode", "FAILFAST")]),
            _ => Vec::new(),
        };
        let own = self.format.without_foreign(&[strict.as_slice(), &self.own_options].concat());
        let found = FileFormat::new(self.format, &own, scope.cx())?.infer(folder).await?;
        let columns = Schema::new(self.typed(&found));
        let options = ReadOptions {
            given: [strict, self.copy.format_options.clone()].concat(),
            columns: Some(Arc::new(columns)),
            files: Some(files.clone()),
            ..ReadOptions::default()
        };
        let read = Node::Read(Read { name: source.name.clone(), as_of: None, options }).into();
        Ok(match self.copy.items.as_slice() {
            [] => read,
            items => Node::Project { input: Arc::new(read), items: items.to_vec() }.into(),
        })
    }

    /// Text is read as the type of the column that it goes to, so no digit is lost on the way.
    fn typed(&self, found: &Schema) -> Vec<Field> {
        let (target, matching) =
            (schema::plain_schema(self.table.snapshot.schema()), self.matching());
        let named = |name: &String| target.fields().iter().find(|it| same_name(it.name(), name));
        let is_text =
            matches!(self.format, FileKind::Text(TextKind::Csv) | FileKind::Text(TextKind::Json));
        let typed = found.fields().iter().enumerate().map(|(at, field)| {
            let column = match &matching {
                _ if !is_text || !self.copy.items.is_empty() => None,
                InsertColumns::ByPosition => target.fields().get(at),
                InsertColumns::Listed(names) => names.get(at).and_then(named),
                _ => named(field.name()),
            };
            let kind = column.map_or(field.data_type(), |it| it.data_type());
            Field::new(field.name(), retyped(field.data_type(), kind), true)
        });
        typed.collect()
    }
}

/// The fields that were found, with the table's types for those of them that it has.
fn retyped(found: &DataType, wanted: &DataType) -> DataType {
    let like =
        |own: &Field, kind| Arc::new(own.clone().with_data_type(retyped(own.data_type(), kind)));
    match (found, wanted) {
        (_, variant) if bayou_spark::types::is_variant(variant) => found.clone(),
        (DataType::Struct(found), DataType::Struct(wanted)) => {
            let field = |own: &Arc<Field>| {
                let theirs = wanted.iter().find(|it| same_name(it.name(), own.name()));
                theirs.map_or_else(|| Arc::clone(own), |theirs| like(own, theirs.data_type()))
            };
            DataType::Struct(found.iter().map(field).collect())
        }
        (DataType::List(found), DataType::List(wanted)) => {
            DataType::List(like(found, wanted.data_type()))
        }
        _ => wanted.clone(),
    }
}

fn pairs<const N: usize>(pairs: [(&str, &str); N]) -> Properties {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}
