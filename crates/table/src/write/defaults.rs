//! The keyword DEFAULT. It resolves to NULL, or to a column of that name if there is one, so the
//! commands note where it stands before they resolve anything.

use std::sync::Arc;

use bayou_spark::Binding;
use bayou_spark::plan::{Assignment, Expr, Node, Query};
use bayou_types::same_name;
use bayou_types::schema::field_metadata;
use datafusion::logical_expr::{ident, lit};
use itertools::Itertools;

use crate::context::CommandContext;
use crate::input::InputRows;
use crate::table::Table;
use crate::{Error, Result};

fn is_default(value: &Expr) -> bool {
    match value {
        Expr::Alias { expr, .. } => is_default(expr),
        other => *other == Expr::Default,
    }
}

/// The rows of an INSERT.
pub async fn rows(source: &Query, cx: CommandContext<'_>) -> Result<InputRows> {
    let mut source = source.clone();
    let flagged = add_flags(&mut source);
    let mut rows = cx.rows(&source).await?;
    let width = rows.names.len().saturating_sub(flagged.len());
    rows.names.truncate(width);
    let fields = rows.plan.schema().fields();
    let flags = fields.iter().skip(width).map(|flag| ident(flag.name()));
    rows.defaults = flagged.into_iter().zip(flags).collect();
    let is_void = |column: &usize| fields.get(*column).is_some_and(|f| f.data_type().is_null());
    let whole = whole_columns(&source, width)?.into_iter().filter(is_void);
    rows.defaults.extend(whole.map(|column| (column, lit(true))));
    Ok(rows)
}

/// Finds the columns of VALUES that say DEFAULT in only some rows, and adds a column for each that
/// tells which.
fn add_flags(source: &mut Query) -> Vec<usize> {
    match &mut source.node {
        Node::Values(rows) if rows.iter().map(Vec::len).all_equal() => {
            let says = |row: &Vec<Expr>, column: usize| row.get(column).is_some_and(is_default);
            let is_mixed = |column: &usize| !rows.iter().map(|row| says(row, *column)).all_equal();
            let mixed = (0..rows.first().map_or(0, Vec::len)).filter(is_mixed).collect_vec();
            for row in rows {
                let flags = mixed.iter().map(|column| Expr::Literal(says(row, *column).into()));
                row.extend(flags.collect_vec());
            }
            mixed
        }
        Node::With { input, .. } => add_flags(Arc::make_mut(input)),
        Node::Alias { input, columns, .. } => {
            let mixed = add_flags(Arc::make_mut(input));
            if !columns.is_empty() {
                columns.extend(mixed.iter().map(|_| String::new()));
            }
            mixed
        }
        _ => Vec::new(),
    }
}

/// The columns that say DEFAULT in every row.
fn whole_columns(source: &Query, width: usize) -> Result<Vec<usize>> {
    match &source.node {
        Node::Values(rows) => {
            let all = |at: &usize| rows.iter().all(|row| row.get(*at).is_some_and(is_default));
            Ok((0..width).filter(all).collect())
        }
        Node::Project { items, .. } => {
            let is_one = |item: &Expr| match item {
                Expr::Alias { names, .. } => names.len() == 1,
                other => !matches!(other, Expr::Star { .. }),
            };
            let column = |at: usize| match items.split_at(at) {
                (before, _) if before.iter().all(is_one) => Ok(at),
                (_, rest) if rest.iter().all(is_one) => Ok(width.saturating_sub(rest.len())),
                _ => Err(Error::refused("DEFAULT between two stars", "List the columns")),
            };
            items.iter().positions(is_default).map(column).collect()
        }
        Node::With { input, .. } | Node::Alias { input, .. } => whole_columns(input, width),
        _ => Ok(Vec::new()),
    }
}

/// What an assignment of an UPDATE or a MERGE gives its column: `None` leaves that to the table.
pub fn assigned(
    assignment: &Assignment,
    table: &Table,
    scope: &[Binding],
    is_insert: bool,
    cx: CommandContext<'_>,
) -> Result<Option<Expr>> {
    let Assignment { column, value } = assignment;
    let is_keyword = is_default(value) && !scope.iter().any(|it| same_name(&it.name, "default"));
    let field = table.assigned_column(&column.0).filter(|_| is_keyword);
    let keys = field.map(field_metadata).unwrap_or_default();
    let is_identity = keys.contains_key("delta.identity.start");
    if keys.contains_key("delta.generationExpression") || (is_identity && is_insert) {
        return Ok(None);
    }
    let default = keys.get("CURRENT_DEFAULT").and_then(|text| text.as_str());
    default.map_or_else(|| Ok(value.clone()), |text| cx.parse(text)).map(Some)
}
