//! SHOW CATALOGS, DATABASES, TABLES, VIEWS, PARTITIONS and FUNCTIONS.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::compute::concat_batches;
use bayou_catalog::{CATALOG_NAME, EntryKind};
use bayou_log::partition;
use bayou_spark::plan::{Call, Expr, GLOBAL_DATABASE, Node, PartitionSpec, Query, Read, SortKey};
use bayou_spark::{Lookup, functions};
use bayou_types::{Name, same_name};
use futures::TryStreamExt;
use itertools::Itertools;

use super::describe::{self, Description};
use crate::rows::text_rows;
use crate::scope::Scope;
use crate::{Error, Result};

/// Spark's patterns for SHOW: `*` for any text, and `|` between alternatives.
pub fn matcher(pattern: Option<&str>) -> impl Fn(&str) -> bool + use<> {
    let alternatives = pattern.unwrap_or("*").trim().split('|').filter_map(|alternative| {
        regex::Regex::new(&format!("(?i)^(?:{})$", alternative.replace('*', ".*"))).ok()
    });
    let alternatives: Vec<_> = alternatives.collect();
    move |name| alternatives.iter().any(|alternative| alternative.is_match(name))
}

pub fn catalogs(scope: &Scope, pattern: Option<&str>) -> Result<RecordBatch> {
    let names = scope.warehouse.catalogs.keys().cloned().chain([CATALOG_NAME.to_owned()]).sorted();
    let matches = matcher(pattern);
    text_rows(["catalog"], names.filter(|name| matches(name)).map(|name| [name]))
}

pub async fn databases(
    scope: &Scope<'_>,
    within: Option<&Name>,
    pattern: Option<&str>,
) -> Result<RecordBatch> {
    let (catalog, parent) = match within {
        None => (CATALOG_NAME.to_owned(), None),
        Some(Name(parts))
            if let [only] = parts.as_slice()
                && scope.catalog(&only.to_lowercase()).is_ok() =>
        {
            (only.to_lowercase(), None)
        }
        Some(name) => scope.database(name).map(|(catalog, parent)| (catalog, Some(parent)))?,
    };
    let (catalog, matches) = (scope.catalog(&catalog)?, matcher(pattern));
    let names = match parent {
        Some(parent) => catalog.database(&parent).await.map(|_| Vec::new())?,
        None => catalog.databases().await?,
    };
    text_rows(["namespace"], names.into_iter().filter(|name| matches(name)).map(|name| [name]))
}

pub async fn tables(
    scope: &Scope<'_>,
    database: Option<&Name>,
    pattern: Option<&str>,
    only_views: bool,
) -> Result<RecordBatch> {
    let (catalog, database) = database_or_current(scope, database)?;
    let (entries, global) = match database == GLOBAL_DATABASE {
        true => (Default::default(), scope.warehouse.global_views().keys().cloned().collect()),
        false => (scope.catalog(&catalog)?.list(&database).await?, Vec::new()),
    };
    let global = global.iter().map(|name| (GLOBAL_DATABASE, name.as_str(), true));
    let listed = entries.iter().filter(|(_, kind)| !only_views || *kind == EntryKind::View);
    let listed = listed.map(|(name, _)| (database.as_str(), name.as_str(), false));
    let temporary = scope.state.temporary_views.keys().map(|name| ("", name.as_str(), true));
    let matches = matcher(pattern);
    let (databases, names, is_temporary): (Vec<_>, Vec<_>, Vec<_>) =
        listed.chain(global).chain(temporary).filter(|(_, name, _)| matches(name)).collect();
    Ok(RecordBatch::try_from_iter([
        ("namespace", Arc::new(StringArray::from(databases)) as ArrayRef),
        (if only_views { "viewName" } else { "tableName" }, Arc::new(StringArray::from(names))),
        ("isTemporary", Arc::new(BooleanArray::from(is_temporary))),
    ])?)
}

fn database_or_current(scope: &Scope, name: Option<&Name>) -> Result<(String, String)> {
    scope.database(name.unwrap_or(&Name::simple(&scope.state.database)))
}

/// SHOW TABLES, with a description of each.
pub async fn tables_extended(
    scope: &Scope<'_>,
    database: Option<&Name>,
    pattern: &str,
) -> Result<RecordBatch> {
    let tables = tables(scope, database, Some(pattern), false).await?;
    let (catalog, _) = database_or_current(scope, database)?;
    let texts = |at| tables.column(at).as_string::<i32>().iter().flatten().map(str::to_owned);
    let name = |(database, table): (String, String)| match database.is_empty() {
        true => Name::simple(table),
        false if database == GLOBAL_DATABASE => Name(vec![database, table]),
        false => Name(vec![catalog.clone(), database, table]),
    };
    let mut information = Vec::new();
    for name in texts(0).zip(texts(1)).map(name).collect_vec() {
        information.push(describe::information(scope, &name).await?);
    }
    let names = tables.schema_ref().fields().iter().map(|field| field.name().as_str());
    let last = ("information", Arc::new(StringArray::from(information)) as ArrayRef);
    Ok(RecordBatch::try_from_iter(names.zip(tables.columns().iter().cloned()).chain([last]))?)
}

/// Delta gives a column for each partition column; Spark gives other tables' folder names.
pub async fn partitions(
    scope: &Scope<'_>,
    name: &Name,
    spec: &PartitionSpec,
) -> Result<RecordBatch> {
    let source = scope.table(name, "SHOW PARTITIONS").await?;
    let columns = Description::of_table(scope, &source).await?.partition_columns;
    if columns.is_empty() {
        let message = format!("{} is not partitioned.", source.name.quoted());
        return Err(Error::invalid(
            "INVALID_PARTITION_OPERATION.PARTITION_SCHEMA_IS_EMPTY",
            message,
        ));
    }
    if let Some((odd, _)) =
        spec.iter().find(|(given, _)| !columns.iter().any(|c| same_name(c, given)))
    {
        let message =
            format!("`{odd}` is not a partition column. They are {}.", columns.join(", "));
        return Err(Error::invalid("PARTITIONS_NOT_FOUND", message));
    }
    let rows = scope.session.query(&distinct_values(name, &columns, spec)).await?;
    let schema = Arc::clone(rows.schema());
    let values = concat_batches(&schema, &rows.try_collect::<Vec<_>>().await?)?;
    if source.is_delta() {
        return Ok(values);
    }
    let folders = |row| {
        let folders = columns.iter().zip(values.columns()).map(|(name, column)| {
            Ok(partition::folder(name, partition::format(column, row)?.as_deref()))
        });
        Ok([folders.collect::<Result<Vec<_>>>()?.join("/")])
    };
    let rows: Vec<_> = (0..values.num_rows()).map(folders).collect::<Result<_>>()?;
    text_rows(["partition"], rows.into_iter().sorted())
}

fn distinct_values(table: &Name, columns: &[String], spec: &PartitionSpec) -> Query {
    let column = |name: &String| Expr::Column { name: Name::simple(name), plan_id: None };
    let mut node = Node::Read(Read::from(table.clone()));
    for (name, value) in spec.iter().filter_map(|(name, value)| Some((name, value.clone()?))) {
        let equal = Call { name: "<=>".into(), args: vec![column(name), value], ..Call::default() };
        node = Node::Filter { input: Arc::new(node.into()), condition: Expr::Call(equal.into()) };
    }
    let items: Vec<_> = columns.iter().map(column).collect();
    let keys =
        items.iter().map(|item| SortKey { expr: item.clone(), ascending: true, nulls_first: true });
    let keys = keys.collect();
    let projected = Node::Project { input: Arc::new(node.into()), items };
    let distinct = Node::Distinct(Arc::new(projected.into()));
    Node::Sort { input: Arc::new(distinct.into()), keys }.into()
}

pub fn functions(
    scope: &Scope,
    user: bool,
    system: bool,
    pattern: Option<&str>,
) -> Result<RecordBatch> {
    let own = scope.session.python.names();
    let own = own.iter().map(String::as_str).filter(|_| user);
    let built_in = functions::names().into_iter().filter(|_| system);
    let (names, matches) = (own.chain(built_in).sorted().dedup(), matcher(pattern));
    text_rows(["function"], names.filter(|name| matches(name)).map(|name| [name.to_owned()]))
}

pub fn function(scope: &Scope, name: &str) -> Result<RecordBatch> {
    let name = name.to_lowercase();
    let (class, usage) = match (scope.registered(&name), functions::describe(&name)) {
        (Some(_), _) => ("Python", "N/A.".to_owned()),
        (None, Some(it)) => (it.family, format!("Arguments: {}.", it.arity())),
        (None, None) => return Err(functions::unknown(&name)),
    };
    let lines = [format!("Function: {name}"), format!("Class: {class}"), format!("Usage: {usage}")];
    text_rows(["function_desc"], lines.map(|line| [line]))
}
