//! The rows that describe databases, tables, columns and functions.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BooleanArray, ListBuilder, RecordBatch, StringArray, StringBuilder,
};
use bayou_session::{Session, matcher};
use bayou_spark::plan::{Command, GLOBAL_DATABASE};
use bayou_spark::{functions, parse_name};
use bayou_types::Name;
use futures::TryStreamExt;
use itertools::Itertools;

use crate::translate::Translator;
use crate::{Error, Result};

pub const CATALOG: &str = "spark_catalog";

impl Translator<'_> {
    pub(super) fn current_database(&self) -> Result<RecordBatch> {
        let rows = self.shown(&Command::ShowCurrentDatabase)?;
        Ok(RecordBatch::try_from_iter([("value", texts(&rows, |row| row.last().cloned()))])?)
    }

    pub(super) fn list_catalogs(&self, pattern: Option<String>) -> Result<RecordBatch> {
        let rows = self.shown(&Command::ShowCatalogs { pattern })?;
        Ok(RecordBatch::try_from_iter([
            ("name", texts(&rows, |row| row.last().cloned())),
            ("description", texts(&rows, |_| None)),
        ])?)
    }

    pub(super) fn list_databases(&self, pattern: Option<String>) -> Result<RecordBatch> {
        let names = self.shown(&Command::ShowDatabases { catalog: None, pattern })?;
        self.databases(&names.into_iter().map(Name).collect_vec())
    }

    pub(super) fn databases(&self, names: &[Name]) -> Result<RecordBatch> {
        let found = names.iter().map(|name| self.wait(self.session().database_info(name)));
        let found: Vec<_> = found.try_collect()?;
        Ok(RecordBatch::try_from_iter([
            ("name", texts(&found, |it| Some(it.name.clone()))),
            ("catalog", texts(&found, |it| Some(it.catalog.clone()))),
            ("description", texts(&found, |it| Some(it.comment.clone().unwrap_or_default()))),
            ("locationUri", texts(&found, |it| Some(it.location.clone()))),
        ])?)
    }

    pub(super) fn list_tables(
        &self,
        database: &Option<String>,
        pattern: &Option<String>,
        only_views: bool,
    ) -> Result<RecordBatch> {
        let (database, pattern) =
            (database.as_deref().map(parse_name).transpose()?, pattern.clone());
        let catalog = database.as_ref().and_then(|it| it.0.iter().rev().nth(1)).cloned();
        let rows = self.shown(&match only_views {
            true => Command::ShowViews { database, pattern },
            false => Command::ShowTables { database, pattern },
        })?;
        let name = |mut row: Vec<String>| {
            row.retain(|part| !part.is_empty());
            let is_listed = row.len() == 2 && row.first().is_some_and(|it| it != GLOBAL_DATABASE);
            Name(catalog.clone().filter(|_| is_listed).into_iter().chain(row).collect())
        };
        self.tables(&rows.into_iter().map(name).collect_vec())
    }

    pub(super) fn tables(&self, names: &[Name]) -> Result<RecordBatch> {
        let found = names.iter().map(|name| self.wait(self.session().table_info(name)));
        let found: Vec<_> = found.try_collect()?;
        let mut namespaces = ListBuilder::new(StringBuilder::new());
        for table in &found {
            namespaces.append_value(table.name.0.iter().rev().nth(1).map(Some));
        }
        Ok(RecordBatch::try_from_iter([
            ("name", texts(&found, |it| Some(it.name.last().to_owned()))),
            (
                "catalog",
                texts(&found, |it| {
                    (it.kind != "TEMPORARY")
                        .then(|| it.name.0.iter().rev().nth(2).map_or(CATALOG, |it| it).to_owned())
                }),
            ),
            ("namespace", Arc::new(namespaces.finish())),
            ("description", texts(&found, |it| it.comment.clone())),
            ("tableType", texts(&found, |it| Some(it.kind.to_owned()))),
            ("isTemporary", flags(&found, |it| it.kind == "TEMPORARY")),
        ])?)
    }

    pub(super) fn list_columns(&self, table: &Name) -> Result<RecordBatch> {
        let found = self.wait(self.session().columns(table))?;
        Ok(RecordBatch::try_from_iter([
            ("name", texts(&found, |it| Some(it.name.clone()))),
            ("description", texts(&found, |it| it.comment.clone())),
            ("dataType", texts(&found, |it| Some(it.data_type.clone()))),
            ("nullable", flags(&found, |it| it.nullable)),
            ("isPartition", flags(&found, |it| it.is_partition)),
            ("isBucket", flags(&found, |_| false)),
            ("isCluster", flags(&found, |it| it.is_cluster)),
        ])?)
    }

    /// The text in each row of a SHOW statement.
    fn shown(&self, show: &Command) -> Result<Vec<Vec<String>>> {
        let batches: Vec<_> =
            self.wait(async { self.session().command(show).await?.try_collect().await })?;
        let row = |batch: &RecordBatch, row| {
            let texts = batch.columns().iter().filter_map(|column| column.as_string_opt::<i32>());
            texts.map(|column| column.value(row).to_owned()).collect()
        };
        Ok(batches.iter().flat_map(|it| (0..it.num_rows()).map(move |n| row(it, n))).collect())
    }
}

pub fn list_functions(session: &Session, pattern: Option<&str>) -> Result<RecordBatch> {
    let matches = matcher(pattern);
    let registered = session.python.names();
    let names = registered
        .iter()
        .map(String::as_str)
        .chain(functions::names().into_iter().map(|name| -> &str { name }));
    describe_functions(&names.filter(|name| matches(name)).sorted().dedup().collect_vec())
}

pub fn function(session: &Session, name: &str) -> Result<RecordBatch> {
    let name = name.to_lowercase();
    if functions::kind(&name).is_none() && session.python.registered(&name).is_none() {
        let message = format!("There is no function `{name}`.");
        return Err(Error::not_found("UNRESOLVED_ROUTINE", message));
    }
    describe_functions(&[&name])
}

/// Every function is built in or registered, and Spark calls both temporary.
fn describe_functions(names: &[&str]) -> Result<RecordBatch> {
    let unknown = || texts(names, |_| None);
    Ok(RecordBatch::try_from_iter([
        ("name", texts(names, |name| Some((*name).to_owned()))),
        ("catalog", unknown()),
        ("namespace", unknown()),
        ("description", unknown()),
        ("className", unknown()),
        ("isTemporary", flags(names, |_| true)),
    ])?)
}

fn texts<T>(rows: &[T], cell: impl Fn(&T) -> Option<String>) -> ArrayRef {
    Arc::new(rows.iter().map(cell).collect::<StringArray>())
}

fn flags<T>(rows: &[T], cell: impl Fn(&T) -> bool) -> ArrayRef {
    Arc::new(BooleanArray::from(rows.iter().map(cell).collect_vec()))
}
