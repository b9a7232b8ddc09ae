//! `_metadata`, the spare column that says which file a row is in, and the functions that ask.

use bayou_engine::nodes;
use bayou_types::same_name;
use itertools::Itertools;

use super::Lowering;
use super::context::Context;
use super::scope::{Column, Relation};
use crate::plan::{Call, Expr};
use crate::types::Typed;
use crate::{Error, Result};

const COLUMN: &str = "_metadata";

/// In Spark's order.
const FIELDS: &str = "file_path file_name file_size file_block_start file_block_length \
    file_modification_time row_index row_id base_row_id default_row_commit_version \
    row_commit_version";

/// The field that a function such as `input_file_name` reads.
pub fn field_read_by(call: &Call) -> Option<&'static str> {
    match call.name.as_str() {
        _ if !call.args.is_empty() => None,
        "input_file_name" => Some("file_path"),
        "input_file_block_start" => Some("file_block_start"),
        "input_file_block_length" => Some("file_block_length"),
        _ => None,
    }
}

/// Tables have the column only in a statement with such an expression, so others pay nothing.
pub fn needs_metadata(expr: &Expr) -> bool {
    match expr {
        Expr::Column { name, .. } | Expr::Star { qualifier: name, .. } => {
            name.0.iter().any(|part| same_name(part, COLUMN))
        }
        Expr::Call(call) => field_read_by(call).is_some(),
        _ => false,
    }
}

impl Lowering<'_> {
    /// Packs the columns that follow the first `own` into the one spare column.
    pub fn packing_metadata(&self, table: Relation, own: usize) -> Result<Relation> {
        let mut columns = table.scope.columns;
        let facts = columns.split_off(own.min(columns.len()));
        let fact = |name: &str| facts.iter().find(|it| it.name == format!("{COLUMN}.{name}"));
        // A file is one block, however the scan shares it out.
        let member = |name: &str| {
            let value = match name {
                "file_block_start" => Typed::of(0_i64),
                "file_block_length" => fact("file_size")?.typed(),
                _ => fact(name)?.typed(),
            };
            Some((name.to_owned(), value))
        };
        let packed = self.structure(FIELDS.split_whitespace().filter_map(member).collect())?;
        let spare = Column::holding(COLUMN, &packed).with_nullable(false).spare();
        let plan = nodes::extend(table.plan, vec![packed.expr.alias(&spare.id)])?;
        columns.push(spare);
        Ok(Relation::new(plan, columns))
    }

    pub fn input_file(&self, function: &str, field: &str, context: Context) -> Result<Typed> {
        match context.input.spares(COLUMN).exactly_one() {
            Ok(column) => self.field(column.typed(), field),
            Err(_) => Err(Error::lacking(format!(
                "`{function}` over anything but the rows of one table or set of files"
            ))),
        }
    }
}
