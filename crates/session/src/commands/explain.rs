//! EXPLAIN. The plans are DataFusion's, in the one column that Spark gives them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bayou_engine::{Explained, Purpose};
use bayou_spark::plan::{Command, CreateTable, ExplainMode, Query, Statement};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;

use crate::rows::text_rows;
use crate::scope::Scope;
use crate::{Error, Result};

pub async fn explain(
    scope: &Scope<'_>,
    mode: ExplainMode,
    statement: &Statement,
) -> Result<RecordBatch> {
    let text = match statement {
        Statement::Query(query) => plans(scope, mode, query).await?,
        Statement::Command(command) if mode == ExplainMode::Analyze => {
            analyzed(scope, command).await?
        }
        Statement::Command(command) if is_planned_to_write(scope, command) => {
            planned_to_write(scope, command).await?
        }
        Statement::Command(command) => of_command(scope, mode, command).await?,
    };
    text_rows(["plan"], [[text]])
}

/// Runs a command, and shows the metrics of its commit.
async fn analyzed(scope: &Scope<'_>, command: &Command) -> Result<String> {
    let name = match command {
        Command::Merge(merge) => &merge.target.name,
        Command::Update(update) => &update.target.name,
        Command::Delete(delete) => &delete.target.name,
        _ => {
            return Err(Error::refused(
                "EXPLAIN ANALYZE of this statement",
                "It takes a query, UPDATE, DELETE or MERGE",
            ));
        }
    };
    let before = super::maintain::delta(scope, name, "EXPLAIN ANALYZE").await?;
    Box::pin(super::run(scope, command)).await?;
    let read = before.snapshot.version().0;
    let newer = usize::try_from(before.log.snapshot().await?.version().0 - read).unwrap_or(0);
    let commits = before.log.history(Some(newer)).await?;
    let own = commits.iter().rfind(|(_, commit)| commit.read_version == Some(read));
    let metrics = own.iter().flat_map(|(_, commit)| commit.operation_metrics.iter().flatten());
    let mut text = "== Metrics ==\n".to_owned();
    text.extend(metrics.filter_map(|(name, value)| Some(format!("{name}: {}\n", value.as_ref()?))));
    Ok(text)
}

/// On a cluster it matters where each step runs, so these are planned up to their first write.
fn is_planned_to_write(scope: &Scope<'_>, command: &Command) -> bool {
    use Command::{Delete, Insert, Merge, Optimize, Update};
    scope.warehouse.cluster.is_some()
        && matches!(command, Insert(_) | Update(_) | Delete(_) | Merge(_) | Optimize { .. })
}

async fn planned_to_write(scope: &Scope<'_>, command: &Command) -> Result<String> {
    let (mut scope, explained) = (Scope::new(scope.session)?, Explained::default());
    scope.options.explained = Some(explained.clone());
    match Box::pin(super::run(&scope, command)).await {
        Err(error) if error.class != Explained::STOP => Err(error),
        _ => Ok(format!("== Physical Plan ==\nCommit: on the driver\n{}", explained.plans())),
    }
}

/// A command plans its work as it goes, so all that can be shown beforehand is what it reads.
async fn of_command(scope: &Scope<'_>, mode: ExplainMode, command: &Command) -> Result<String> {
    let (action, target, source) = match command {
        Command::Insert(insert) => ("INSERT INTO", &insert.table, Some(&insert.source)),
        Command::Merge(merge) => ("MERGE INTO", &merge.target.name, Some(&merge.source)),
        Command::Update(update) => ("UPDATE", &update.target.name, None),
        Command::Delete(delete) => ("DELETE FROM", &delete.target.name, None),
        Command::CreateTable(CreateTable { name, query, .. }) => {
            ("CREATE TABLE", name, query.as_ref())
        }
        _ => return Err(Error::refused("EXPLAIN of this statement", "Explain a query or a write")),
    };
    if !matches!(command, Command::CreateTable(_)) {
        scope.table(target, action).await?;
    }
    let source = match source {
        Some(query) => plans(scope, mode, query).await?,
        None => "== Physical Plan ==\n".to_owned(),
    };
    Ok(source.replacen(
        "== Physical Plan ==\n",
        &format!("== Physical Plan ==\nExecute {action} {target}\n"),
        1,
    ))
}

async fn plans(scope: &Scope<'_>, mode: ExplainMode, query: &Query) -> Result<String> {
    let (engine, logical) =
        (&scope.engine, scope.cx().resolver().past_caches().query(query).await?.plan);
    if bayou_spark::stream::is_stream(&logical)? {
        return Ok(format!("== Analyzed Logical Plan ==\n{logical}\n"));
    }
    let physical = engine.plan(&logical, Purpose::Result).await?;
    let mut text = String::new();
    if mode == ExplainMode::Extended {
        text += &format!("== Analyzed Logical Plan ==\n{logical}\n\n");
        text +=
            &format!("== Optimized Logical Plan ==\n{}\n\n", engine.state().optimize(&logical)?);
    }
    let shown = if mode == ExplainMode::Analyze {
        let mut batches = execute_stream(Arc::clone(&physical), engine.task_context())?;
        while batches.try_next().await?.is_some() {}
        DisplayableExecutionPlan::with_metrics(physical.as_ref())
    } else {
        DisplayableExecutionPlan::new(physical.as_ref())
    };
    Ok(format!("{text}== Physical Plan ==\n{}", shown.indent(mode == ExplainMode::Formatted)))
}
