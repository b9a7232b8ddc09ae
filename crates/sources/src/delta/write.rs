//! From CREATE TABLE and `DataFrameWriter` to the commands of a Delta table.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Field;
use bayou_log::Snapshot;
use bayou_log::properties::canonical_name;
use bayou_spark::plan::{Constraint, CreateTable, Expr, Save};
use bayou_table::{Cloning, CommandContext, InputRows, NewTable, Saving};
use bayou_types::{Name, same_name, schema};

use crate::{Error, Origin, Result, SourceTable, WriteOptions};

pub async fn create(
    table: &SourceTable,
    create: &CreateTable,
    rows: Option<InputRows>,
    cx: CommandContext<'_>,
) -> Result<()> {
    create.columns.iter().try_for_each(check_timeless)?;
    let (options, mut properties) = settled(table, create, cx).await?;
    for Constraint { name, condition } in &create.constraints {
        let key = format!("delta.constraints.{}", name.to_lowercase());
        if properties.insert(key, condition.clone()).is_some() {
            let message = format!("There are two constraints named `{name}`. Rename one.");
            return Err(Error::invalid("DUPLICATE_CONSTRAINT_NAME", message));
        }
    }
    let new = NewTable {
        mode: create.mode,
        columns: create.columns.clone(),
        partitioned_by: create.partitioned_by.clone(),
        clustered_by: Name::paths(&create.clustered_by),
        comment: create.comment.clone(),
        properties,
        managed: table.origin == Origin::Managed,
        source: rows,
    };
    bayou_table::create(&table.log(cx)?, new, options.over(cx)).await
}

/// Makes `table` a clone of `original`, and returns the command's metrics.
pub async fn clone(
    table: &SourceTable,
    create: &CreateTable,
    original: &Arc<Snapshot>,
    deep: bool,
    cx: CommandContext<'_>,
) -> Result<RecordBatch> {
    let (_, properties) = settled(table, create, cx).await?;
    let cloning = Cloning { deep, replace: create.mode.replaces(), properties };
    bayou_table::clone_table(&table.log(cx)?, original, cloning, cx).await
}

/// The options of a new table's first write, and its properties.
async fn settled(
    table: &SourceTable,
    create: &CreateTable,
    cx: CommandContext<'_>,
) -> Result<(WriteOptions, BTreeMap<String, String>)> {
    let options = WriteOptions::new(table.source.name(), &create.options, &create.hints, cx)?;
    let is_partial = options.over(cx).options.replace_where.is_some() || options.is_dynamic;
    if is_partial && table.log(cx)?.exists().await? {
        let what = "Replacing a table with replaceWhere or partitionOverwriteMode";
        return Err(Error::refused(what, "Overwrite its rows instead"));
    }
    let properties = options.rest.iter().chain(&create.properties).cloned().collect();
    Ok((options, properties))
}

pub async fn save(table: &SourceTable, save: &Save, cx: CommandContext<'_>) -> Result<()> {
    let options = WriteOptions::new(table.source.name(), &save.options, &save.hints, cx)?;
    let properties = cx.options.default_properties.iter().chain(&options.rest);
    let saving = Saving {
        source: cx.rows(&save.source).await?,
        mode: save.mode,
        partitioned_by: save.partitioned_by.clone(),
        clustered_by: Name::paths(&save.clustered_by),
        properties: properties.map(|(key, value)| (canonical_name(key), value.clone())).collect(),
        as_table: save.table.is_some().then_some(table.origin == Origin::Managed),
    };
    bayou_table::save(&table.log(cx)?, saving, options.over(cx)).await
}

/// The clock and the session resolve to constants, so only the syntax shows that they are read.
fn check_timeless(column: &Field) -> Result<()> {
    let keys = schema::field_metadata(column);
    let Some(text) = keys.get("delta.generationExpression").and_then(|text| text.as_str()) else {
        return Ok(());
    };
    let varies = |name: &str| {
        let others = ["now", "curdate", "localtimestamp", "session_user", "unix_timestamp", "user"];
        name.starts_with("current_") || others.contains(&name)
    };
    let reads_session = |expr: &Expr| match expr {
        Expr::Call(call) => call.args.is_empty() && varies(&call.name),
        Expr::Column { name, .. } => ["current_date", "current_timestamp", "current_user"]
            .iter()
            .any(|word| same_name(word, name.last())),
        _ => false,
    };
    if bayou_spark::parse_expr(text)?.any(&reads_session) {
        let message =
            format!("`{}` must be generated from its own row alone. Use DEFAULT.", column.name());
        return Err(Error::invalid("DELTA_UNSUPPORTED_EXPRESSION_GENERATED_COLUMN", message));
    }
    Ok(())
}
