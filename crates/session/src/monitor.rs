//! Looks at a Delta table that is given by name, path or URL: its state, its soundness, and what
//! changed between two versions.

use std::sync::Arc;

use bayou_log::{Log, Snapshot};
use bayou_sources::SourceTable;
use bayou_sources::delta::{delta_only, version};
use bayou_spark::parse_name;
use bayou_spark::plan::{AsOf, Expr};
use bayou_table::{Inspection, SchemaChange};
use bayou_types::Name;
use serde::Serialize;

use crate::scope::Scope;
use crate::{Error, ErrorKind, Result, Rows, Session};

/// A statement is advised once it would do away with one part in this many: of the files, or of
/// the stored rows.
const SURPLUS_FILE_SHARE: u64 = 10;
const DELETED_ROW_SHARE: u64 = 20;

#[derive(Debug, Serialize)]
pub struct TableState {
    /// How SQL names the table.
    pub table: String,
    #[serde(flatten)]
    pub facts: Inspection,
    pub advice: Vec<Advice>,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub statement: String,
    pub reason: String,
}

#[derive(Debug)]
pub struct Soundness {
    pub table: String,
    /// None if the log is too damaged to give a latest version.
    pub version: Option<i64>,
    pub files: u64,
    pub rows: u64,
    /// With the data file's URL, unless the fault is in the log.
    pub faults: Vec<(Option<String>, Error)>,
}

pub struct TableDiff {
    pub table: String,
    pub versions: [i64; 2],
    pub schema_changes: Vec<SchemaChange>,
    /// How many files only the first version has, and how many only the second.
    pub files: [usize; 2],
    /// The first column names a [`bayou_table::RowChange`].
    pub rows: Rows,
}

impl Session {
    /// The state of a table, with its newest `operations`.
    pub async fn inspect(&self, table: &str, operations: usize) -> Result<TableState> {
        let scope = Scope::new(self)?;
        let source = find(&scope, table, "inspect").await?;
        let delta = source.delta(scope.cx()).await?;
        let facts = bayou_table::inspect(&delta, operations, scope.cx()).await?;
        let table = sql_name(&source);
        Ok(TableState { advice: advice(&table, &facts), table, facts })
    }

    /// Reads the whole log and every live file.
    pub async fn verify(&self, table: &str) -> Result<Soundness> {
        let scope = Scope::new(self)?;
        let source = find(&scope, table, "inspect").await?;
        // A log of its own has nothing cached, and so reads what is stored now.
        let log = source
            .committer
            .iter()
            .cloned()
            .fold(Log::new(source.location()?.clone()), Log::with_committer);
        let bayou_table::Verdict { version, files, rows, faults } =
            bayou_table::verify(&log, scope.cx()).await?;
        let faults = faults.into_iter().map(|fault| (fault.file, fault.error)).collect();
        Ok(Soundness { table: sql_name(&source), version, files, rows, faults })
    }

    /// What changed between two versions, each given by its number or by a time.
    pub async fn diff(&self, table: &str, ends: [&str; 2], key: &[String]) -> Result<TableDiff> {
        let scope = Scope::new(self)?;
        let source = find(&scope, table, "diff").await?;
        let log = source.delta(scope.cx()).await?.log;
        let (old, new) = (at(&scope, &log, ends[0]).await?, at(&scope, &log, ends[1]).await?);
        let found = bayou_table::diff(&old, &new, key, scope.cx()).await?;
        let schema = found.rows.schema();
        Ok(TableDiff {
            table: sql_name(&source),
            versions: [old.version().0, new.version().0],
            schema_changes: found.schema_changes,
            files: found.files,
            rows: Rows::renaming(found.rows, schema, scope.language.time_zone),
        })
    }
}

/// A name in the catalog comes before a folder that is spelled alike.
async fn find(scope: &Scope<'_>, text: &str, command: &str) -> Result<SourceTable> {
    let command = format!("bayou {command}");
    let path = if text.contains('/') { text.to_owned() } else { format!("./{text}") };
    let by_path = async || scope.table(&Name(vec!["delta".into(), path.clone()]), &command).await;
    let source = match parse_name(text) {
        Err(_) => by_path().await?,
        Ok(name) => match scope.table(&name, &command).await {
            Err(error) if error.kind != ErrorKind::Storage => {
                let folder = by_path().await.map_err(|_| error.clone())?;
                let is_table = folder.log(scope.cx())?.exists().await?;
                is_table.then_some(folder).ok_or(error)?
            }
            found => found?,
        },
    };
    if source.is_delta() { Ok(source) } else { Err(delta_only(&command)) }
}

/// A path is given whole, so that the name holds in any folder.
fn sql_name(table: &SourceTable) -> String {
    if table.is_listed() { table.name.to_string() } else { table.lasting_name().to_string() }
}

async fn at(scope: &Scope<'_>, log: &Log, end: &str) -> Result<Arc<Snapshot>> {
    let as_of = match end.parse() {
        Ok(number) => AsOf::Version(number),
        Err(_) => AsOf::Timestamp(Expr::Literal(end.into())),
    };
    log.snapshot_at(version(log, scope.cx().resolver().travel(&as_of)?).await?).await
}

/// Nothing is advised for a table that cannot be written, or that has lost files: VACUUM might
/// delete the versions that could mend it.
fn advice(table: &str, facts: &Inspection) -> Vec<Advice> {
    let Some(waste) = facts.vacuum.as_ref().filter(|_| facts.missing_files == 0) else {
        return Vec::new();
    };
    let mut advice = Vec::new();
    let mut advise = |statement, reason| advice.push(Advice { statement, reason });
    let (surplus, deleted) = (facts.surplus_files, facts.deleted_rows);
    let stored_rows = facts.rows.unwrap_or(0).saturating_add(deleted);
    if surplus > 1 && surplus >= facts.files / SURPLUS_FILE_SHARE {
        let purges = if deleted > 0 { ", and drops the hidden rows" } else { "" };
        let reason =
            format!("Packing small files leaves {surplus} fewer of {}{purges}.", facts.files);
        advise(format!("OPTIMIZE {table}"), reason);
    } else if deleted > 0 && deleted >= stored_rows / DELETED_ROW_SHARE {
        let reason = format!("Deletion vectors hide {deleted} of {stored_rows} stored rows.");
        advise(format!("REORG TABLE {table} APPLY (PURGE)"), reason);
    }
    if waste.files > 0 {
        let reach = &facts.time_travel;
        let cost = match reach.oldest_version_after_vacuum {
            Some(after) if reach.oldest_version != Some(after) => {
                format!(" Versions before {after} can then no longer be read.")
            }
            _ => String::new(),
        };
        let reason = format!("Files that are past the retention: {}.{cost}", waste.files);
        advise(format!("VACUUM {table}"), reason);
    }
    advice
}
