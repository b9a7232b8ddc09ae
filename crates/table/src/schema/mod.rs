//! A table's columns: how they are found by name, laid out, named in plans, and merged.

pub mod curve;
pub mod expr;
mod shape;

use arrow::datatypes::Fields;
use bayou_log::schema::can_widen_automatically;
use bayou_types::schema;
use datafusion::common::Column;
use datafusion::logical_expr::{Expr, ident};
use itertools::Itertools;

pub use self::shape::Shape;

pub fn column_name(index: usize) -> String {
    format!("t{index}")
}

/// The table's column `index` in a command's plan.
pub fn column(index: usize) -> Expr {
    ident(column_name(index))
}

pub fn column_index(column: &Column) -> Option<usize> {
    column.name.strip_prefix('t')?.parse().ok()
}

/// The fields' names, for a message.
pub fn quoted(fields: &Fields) -> String {
    format!("[{}]", fields.iter().map(|field| format!("`{}`", field.name())).join(", "))
}

/// [`schema::merge_fields`], where types `widen` as Delta lets them.
pub fn evolved_fields(fields: &Fields, incoming: &Fields, widen: bool) -> Fields {
    schema::merge_fields(
        fields,
        incoming,
        if widen { can_widen_automatically } else { |_, _| false },
    )
}
