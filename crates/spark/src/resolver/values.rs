//! `VALUES`. Its rows become one batch in memory, so their number costs the optimizer nothing.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::MemTable;
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::Lowering;
use super::constant::{evaluate, needs_no_row};
use super::context::{Clause, Context, Environment};
use super::read::scan;
use super::scope::{Column, Relation, Scope};

use crate::plan::Expr;
use crate::types::{self, Typed};
use crate::{Error, Result, Settings};

/// The common type, unless it would read strings as another type, as `UNION` may.
pub fn common_without_strings(types: &[DataType], settings: &Settings) -> Option<DataType> {
    let known = types.iter().filter(|data_type| !data_type.is_null());
    known
        .map(|data_type| *data_type == DataType::Utf8)
        .all_equal()
        .then(|| types::common_type(types, settings))?
}

impl Lowering<'_> {
    pub fn values(&mut self, rows: &[Vec<Expr>], environment: Environment) -> Result<Relation> {
        let scope = Scope::default();
        let context = Context::new(&scope, Clause::Other, environment);
        let first = rows.first().map(Vec::as_slice).unwrap_or_default();
        let mut cells = vec![Vec::with_capacity(rows.len()); first.len()];
        for (number, row) in rows.iter().enumerate() {
            if row.len() != first.len() {
                let (number, given, width) = (number + 1, row.len(), first.len());
                let message = format!(
                    "Row {number} of VALUES has {given} values, but the first has {width}."
                );
                return Err(Error::new("INVALID_INLINE_TABLE.NUM_COLUMNS_MISMATCH", message));
            }
            for (cell, column) in row.iter().zip(&mut cells) {
                let value = self.expr(cell, context)?;
                if !needs_no_row(&value) {
                    let message =
                        format!("VALUES takes constants, not {cell}. Use SELECT instead.");
                    return Err(Error::new(
                        "INVALID_INLINE_TABLE.CANNOT_EVALUATE_EXPRESSION_IN_INLINE_TABLE",
                        message,
                    ));
                }
                column.push(value);
            }
        }
        let unified = cells.into_iter().zip(1..).map(|(cells, number)| self.unify(cells, number));
        let (columns, arrays) = unified.collect::<Result<_>>()?;
        in_memory(columns, arrays)
    }

    /// One column, with its cells in their common type.
    fn unify(&self, cells: Vec<Typed>, number: usize) -> Result<(Column, ArrayRef)> {
        let given = cells.iter().map(|cell| &cell.data_type).unique().cloned().collect_vec();
        let data_type = common_without_strings(&given, self.settings).ok_or_else(|| {
            let given = given.iter().map(types::sql_name).join(" and ");
            let message =
                format!("Column {number} of VALUES mixes {given}. Cast its values to one type.");
            Error::new("INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE", message)
        })?;
        let units = cells.iter().filter_map(|cell| cell.units).reduce(types::Units::union);
        let values = cells.into_iter().map(|cell| evaluate(self.convert(cell, &data_type)?));
        let array = ScalarValue::iter_to_array(values.collect::<Result<Vec<_>>>()?)?;
        let column = Column { units, ..Column::new(&format!("col{number}"), data_type) };
        Ok((column.with_nullable(array.logical_null_count() > 0), array))
    }
}

fn in_memory(mut columns: Vec<Column>, arrays: Vec<ArrayRef>) -> Result<Relation> {
    let fields =
        columns.iter().map(|column| Field::new(&column.id, column.data_type.clone(), true));
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields.collect_vec())), arrays)?;
    let scanned = scan("values", Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))?;
    columns.iter_mut().zip(scanned.scope.columns).for_each(|(column, own)| column.id = own.id);
    Ok(Relation::new(scanned.plan, columns))
}
