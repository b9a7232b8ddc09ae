//! Changes that must first look at the rows: ADD CONSTRAINT, SET NOT NULL and SYNC IDENTITY.

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use bayou_types::schema::position;
use datafusion::functions_aggregate::expr_fn::{count, max, min};
use datafusion::logical_expr::{Expr, lit};
use datafusion::physical_plan::collect;

use crate::commands::definition;
use crate::job::Job;
use crate::schema::{column, expr};
use crate::{CommandContext, Error, Result, Table};

pub const PREFIX: &str = "delta.constraints.";

pub async fn add_constraint(
    table: &Table,
    name: &str,
    condition: &str,
    cx: CommandContext<'_>,
) -> Result<()> {
    let (mut job, key) = (Job::begin(table, cx)?, format!("{PREFIX}{}", name.to_lowercase()));
    if let Some(text) = job.metadata.configuration.get(&key) {
        let message = format!("There is a constraint `{name}` already: {text}. Drop it first.");
        return Err(Error::invalid("DELTA_CONSTRAINT_ALREADY_EXISTS", message));
    }
    let resolved = definition::constraint(name, condition, &job).await?;
    if let Some(rows @ 1..) = aggregate(&mut job, resolved.is_not_true(), count(lit(1))).await? {
        let message =
            format!("{rows} rows of the table do not satisfy the new constraint ({condition}).");
        return Err(Error::invalid("DELTA_NEW_CHECK_CONSTRAINT_VIOLATION", message));
    }
    let mut metadata = job.metadata.clone();
    metadata.configuration.insert(key, condition.to_owned());
    job.update_metadata(metadata)?;
    let parameters = vec![("name", name.into()), ("expr", condition.into())];
    job.commit("ADD CONSTRAINT", parameters, vec![], vec![]).await
}

pub async fn drop_constraint(
    table: &Table,
    name: &str,
    if_exists: bool,
    cx: CommandContext<'_>,
) -> Result<()> {
    let mut metadata = table.snapshot.metadata().clone();
    let text = metadata.configuration.remove(&format!("{PREFIX}{}", name.to_lowercase()));
    if text.is_none() && !if_exists {
        let message =
            format!("The table has no constraint `{name}`. SHOW TBLPROPERTIES lists those it has.");
        return Err(Error::invalid("DELTA_CONSTRAINT_DOES_NOT_EXIST", message));
    }
    let mut parameters =
        vec![("name", name.into()), ("existed", text.is_some().to_string().into())];
    parameters.extend(text.map(|text| ("expr", text.into())));
    super::commit(table, metadata, "DROP CONSTRAINT", parameters, cx).await
}

pub async fn check_not_null(job: &mut Job<'_>, path: &[String]) -> Result<()> {
    let name = path.join(".");
    let value = expr::at(&job.shape, path).ok_or_else(|| {
        Error::invalid(
            "FIELD_NOT_FOUND",
            format!("`{name}` is not a column, or a field that only structs lead to."),
        )
    })?;
    match aggregate(job, value.expr.is_null(), count(lit(1))).await? {
        Some(rows @ 1..) => Err(Error::invalid(
            "DELTA_NEW_NOT_NULL_VIOLATION",
            format!("`{name}` is null in {rows} rows."),
        )),
        _ => Ok(()),
    }
}

/// The high-water mark that covers every value of an identity column, if it must rise for that.
pub async fn highest_identity(job: &mut Job<'_>, path: &[String]) -> Result<Option<i64>> {
    let (rules, index) = (job.rules().await?, position(job.shape.plain.fields(), &path.join(".")));
    let identity =
        rules.identities.iter().find(|identity| Some(identity.column) == index).ok_or_else(
            || {
                let message = format!("`{}` is not an identity column.", path.join("."));
                Error::invalid("DELTA_IDENTITY_COLUMNS_ALTER_NON_IDENTITY_COLUMN", message)
            },
        )?;
    let furthest = if identity.ascends() { max } else { min };
    let value = aggregate(job, lit(true), furthest(column(identity.column))).await?;
    Ok(value.and_then(|value| identity.mark_covering(value)))
}

/// A BIGINT aggregate over the rows that satisfy `condition`.
async fn aggregate(job: &mut Job<'_>, condition: Expr, function: Expr) -> Result<Option<i64>> {
    let candidates = job.candidates(&condition, Vec::new()).await?;
    let plan = job
        .scan(&candidates)?
        .filter(condition)?
        .aggregate(Vec::<Expr>::new(), [function])?
        .build()?;
    let batches = collect(job.physical(&plan).await?, job.cx.engine.task_context()).await?;
    Ok(batches
        .iter()
        .flat_map(|batch| batch.column(0).as_primitive::<Int64Type>())
        .next()
        .flatten())
}
