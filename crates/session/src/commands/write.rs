//! INSERT, TRUNCATE, UPDATE, DELETE and MERGE: each finds its target, and hands itself on.

use crate::Result;
use crate::scope::Scope;
use arrow::array::RecordBatch;
use bayou_spark::plan::{Delete, Insert, InsertMode, Merge, PartitionSpec, Target, Update};
use bayou_table::Table;
use bayou_types::Name;

pub async fn insert(scope: &Scope<'_>, insert: &Insert) -> Result<()> {
    let table = scope.table(&insert.table, "INSERT").await?.with_options(&insert.options);
    let overwrites = !matches!(insert.mode, InsertMode::Append);
    scope.writing(&table, overwrites, table.source.insert(&table, insert, scope.cx())).await
}

pub async fn truncate(scope: &Scope<'_>, name: &Name, spec: &PartitionSpec) -> Result<()> {
    let table = scope.table(name, "TRUNCATE TABLE").await?;
    scope.writing(&table, false, table.source.truncate(&table, spec, scope.cx())).await
}

pub async fn update(scope: &Scope<'_>, update: &Update) -> Result<RecordBatch> {
    bayou_table::update(&delta_target(scope, &update.target, "UPDATE").await?, update, scope.cx())
        .await
}

pub async fn delete(scope: &Scope<'_>, delete: &Delete) -> Result<RecordBatch> {
    bayou_table::delete(&delta_target(scope, &delete.target, "DELETE").await?, delete, scope.cx())
        .await
}

pub async fn merge(scope: &Scope<'_>, merge: &Merge) -> Result<RecordBatch> {
    let table = delta_target(scope, &merge.target, "MERGE").await?;
    bayou_table::merge(&table, merge, &scope.merge_source, scope.cx()).await
}

async fn delta_target(scope: &Scope<'_>, target: &Target, operation: &str) -> Result<Table> {
    let source = scope.table(&target.name, operation).await?;
    let mut table =
        source.require_delta("UNSUPPORTED_FEATURE.TABLE_OPERATION", operation, scope.cx()).await?;
    if let Some(alias) = &target.alias {
        table.qualifier = vec![alias.clone()];
    }
    Ok(table)
}
