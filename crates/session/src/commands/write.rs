//! INSERT, TRUNCATE, UPDATE, DELETE and MERGE: from their syntax to `bayou-table`'s commands.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bayou_spark::plan::{self, InsertColumns, PartitionSpec, Target};
use bayou_table::folder::{FolderTable, finish_writes};
use bayou_table::{
    Clause, Engine, Insert, InsertMode, Matching, Merge, MergeAction, MergeClause, Rows, Table,
};
use bayou_types::{Name, same_name};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{EmptyRelation, LogicalPlan};

use super::write_options::WriteOptions;
use super::{defaults, frames};
use crate::catalog::{Files, Storage};
use crate::dialect::clause;
use crate::scope::Scope;
use crate::source::{Origin, Source};
use crate::{Error, Result};

pub async fn insert(scope: &Scope<'_>, syntax: &plan::Insert) -> Result<()> {
    let target = scope.table(&syntax.table, "INSERT").await?.with_options(&syntax.options);
    let options = WriteOptions::new(&target.storage, &syntax.options, scope)?;
    let insert = Insert {
        mode: insert_mode(&syntax.mode, &options)?,
        matching: match &syntax.columns {
            InsertColumns::ByPosition => Matching::ByPosition,
            InsertColumns::ByName => Matching::ByName,
            InsertColumns::ByNameThroughout => Matching::ByNameThroughout,
            InsertColumns::Listed(names) => Matching::Listed(names.clone()),
        },
        partition: partition(&syntax.partition),
        source: defaults::rows(scope, &syntax.source).await?,
    };
    if let Storage::Files(files) = &target.storage {
        let own = files.format.without_foreign(&options.rest);
        let table = writable(scope, &target, files, &own).await?;
        if !matches!(insert.mode, InsertMode::Append) {
            super::dependents::check_no_table_in(&table.folder, scope).await?;
        }
        let name = target.name.to_string();
        let write = table.insert(&name, insert, options.engine(scope));
        return Ok(scope.writing(&target.location, write).await?);
    }
    Ok(bayou_table::insert(&target.delta(scope).await?, insert, options.engine(scope)).await?)
}

fn insert_mode(mode: &plan::InsertMode, options: &WriteOptions) -> Result<InsertMode> {
    if options.overwrite_schema && matches!(mode, plan::InsertMode::Overwrite) {
        return Err(Error::refused("overwriteSchema on an insert", "Use saveAsTable or REPLACE"));
    }
    Ok(match (mode, &options.replace_where) {
        (plan::InsertMode::Append, _) => InsertMode::Append,
        (plan::InsertMode::Overwrite, None) => InsertMode::Overwrite,
        (plan::InsertMode::Overwrite, Some(given)) => InsertMode::ReplaceWhere(given.clone()),
        (plan::InsertMode::ReplaceWhere(given), None) => InsertMode::ReplaceWhere(clause(given)),
        (plan::InsertMode::ReplaceWhere(_), Some(_)) => {
            let message = "The overwrite has a condition of its own. Leave replaceWhere out.";
            return Err(Error::invalid("DELTA_REPLACE_WHERE_IN_OVERWRITE", message));
        }
    })
}

async fn writable(
    scope: &Scope<'_>,
    target: &Source,
    files: &Files,
    options: &[(String, String)],
) -> Result<FolderTable> {
    finish_writes(&target.location).await?;
    let mut table = target.folder(files, options, scope).await?;
    table.folder.is_listed = target.origin != Origin::Path;
    table.folder.check_writable()?;
    Ok(table)
}

pub async fn truncate(scope: &Scope<'_>, name: &Name, spec: &PartitionSpec) -> Result<()> {
    let (target, partition) = (scope.table(name, "TRUNCATE TABLE").await?, partition(spec));
    let Storage::Files(files) = &target.storage else {
        let table = target.delta(scope).await?;
        return Ok(bayou_table::truncate(&table, &partition, scope.engine()).await?);
    };
    if !matches!(target.origin, Origin::Managed(_)) {
        let message =
            format!("{} is not managed, so TRUNCATE leaves its files alone.", name.quoted());
        return Err(Error::invalid("UNSUPPORTED_FEATURE.TABLE_OPERATION", message));
    }
    let table = writable(scope, &target, files, &[]).await?;
    let source = no_rows(&table, spec)?;
    let insert =
        Insert { mode: InsertMode::Overwrite, matching: Matching::ByPosition, partition, source };
    let options = bayou_table::Options { dynamic_overwrite: false, ..scope.options.clone() };
    let engine = Engine { options: &options, ..scope.engine() };
    let name = target.name.to_string();
    Ok(scope.writing(&target.location, table.insert(&name, insert, engine)).await?)
}

/// No rows, in the columns that `spec` gives no value.
fn no_rows(table: &FolderTable, spec: &PartitionSpec) -> Result<Rows> {
    let is_given =
        |name: &str| spec.iter().any(|(given, value)| value.is_some() && same_name(given, name));
    let plain = bayou_types::schema::plain_schema(&table.schema);
    let fields = plain.fields().iter().filter(|field| !is_given(field.name())).cloned();
    let schema = Arc::new(DFSchema::from_unqualified_fields(fields.collect(), Default::default())?);
    let names = schema.fields().iter().map(|field| field.name().clone()).collect();
    let plan = LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: false, schema });
    Ok(Rows { plan, names, qualifiers: Vec::new(), declared: Vec::new(), defaults: Vec::new() })
}

pub async fn update(scope: &Scope<'_>, update: &plan::Update) -> Result<RecordBatch> {
    let table = delta_target(scope, &update.target, "UPDATE").await?;
    let clauses = frames::clauses_of(&update.condition, &update.assignments);
    frames::note(scope, (&update.target, &table), None, clauses).await?;
    let values = defaults::assignments(scope, &table, &update.assignments, &names(&table), false)?;
    let condition = update.condition.as_ref().map(clause);
    Ok(bayou_table::update(&table, &values, condition.as_ref(), scope.engine()).await?)
}

pub async fn delete(scope: &Scope<'_>, delete: &plan::Delete) -> Result<RecordBatch> {
    let table = delta_target(scope, &delete.target, "DELETE").await?;
    frames::note(scope, (&delete.target, &table), None, delete.condition.iter().collect()).await?;
    let condition = delete.condition.as_ref().map(clause);
    Ok(bayou_table::delete(&table, condition.as_ref(), scope.engine()).await?)
}

pub async fn merge(scope: &Scope<'_>, syntax: &plan::Merge) -> Result<RecordBatch> {
    let table = delta_target(scope, &syntax.target, "MERGE").await?;
    let clauses = frames::clauses_of_merge(syntax);
    frames::note(scope, (&syntax.target, &table), Some(&syntax.source), clauses).await?;
    let (source, target) = (scope.rows(&syntax.source).await?, names(&table));
    let clauses = |clauses: &[plan::MergeClause], visible: &[String]| {
        clauses.iter().map(|each| merge_clause(scope, &table, each, visible)).collect::<Result<_>>()
    };
    let reads_target = scope.queried_version(table.log.location()).is_some();
    let merge = Merge {
        kept: if reads_target { Default::default() } else { scope.merge_source.clone() },
        condition: clause(&syntax.condition),
        matched: clauses(&syntax.matched, &[source.names.as_slice(), &target].concat())?,
        not_matched: clauses(&syntax.not_matched, &source.names)?,
        not_matched_by_source: clauses(&syntax.not_matched_by_source, &target)?,
        source,
        schema_evolution: syntax.schema_evolution,
    };
    Ok(bayou_table::merge(&table, merge, scope.engine()).await?)
}

async fn delta_target(scope: &Scope<'_>, target: &Target, operation: &str) -> Result<Table> {
    let source = scope.table(&target.name, operation).await?;
    let mut table =
        source.require_delta("UNSUPPORTED_FEATURE.TABLE_OPERATION", operation, scope).await?;
    if let Some(alias) = &target.alias {
        table.qualifier = vec![alias.clone()];
    }
    Ok(table)
}

fn partition(spec: &PartitionSpec) -> Vec<(String, Option<Clause>)> {
    spec.iter().map(|(name, value)| (name.clone(), value.as_ref().map(clause))).collect()
}

fn names(table: &Table) -> Vec<String> {
    table.snapshot.schema().fields().iter().map(|field| field.name().clone()).collect()
}

fn merge_clause(
    scope: &Scope<'_>,
    table: &Table,
    syntax: &plan::MergeClause,
    visible: &[String],
) -> Result<MergeClause> {
    let assignments =
        |values, is_insert| defaults::assignments(scope, table, values, visible, is_insert);
    let action = match &syntax.action {
        plan::MergeAction::Delete => MergeAction::Delete,
        plan::MergeAction::UpdateAll => MergeAction::UpdateAll,
        plan::MergeAction::Update(values) => MergeAction::Update(assignments(values, false)?),
        plan::MergeAction::InsertAll => MergeAction::InsertAll,
        plan::MergeAction::Insert(values) => MergeAction::Insert(assignments(values, true)?),
    };
    Ok(MergeClause { condition: syntax.condition.as_ref().map(clause), action })
}
