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
use super::select::Select;

use crate::plan::{Expr, Node, Query, same_name};
use crate::types::{self, Typed};
use crate::{Error, Result};

/// Casts a cell of an `INSERT`'s `VALUES`, given its position in the row, for the table.
pub type CastCell<'a> = &'a dyn Fn(usize, Typed) -> Result<Typed>;

fn is_default(expr: &Expr) -> bool {
    matches!(expr.without_alias(), Expr::Column { name, .. }
        if name.0.len() == 1 && same_name(name.last(), "default"))
}

/// The common type, unless it would read strings as another type, as `UNION` may.
pub fn common_without_strings(types: &[DataType]) -> Option<DataType> {
    let known = types.iter().filter(|data_type| !data_type.is_null());
    known
        .map(|data_type| *data_type == DataType::Utf8)
        .all_equal()
        .then(|| types::common_type(types))?
}

impl Lowering<'_> {
    pub fn insert_source(
        &mut self,
        query: &Query,
        cast_cell: CastCell,
        environment: Environment,
    ) -> Result<Relation> {
        match &query.node {
            Node::Values(rows) => self.values(rows, Some(cast_cell), environment),
            Node::With { tables, input } => {
                self.with(tables, input, environment, &|lowering, input, inner| {
                    lowering.insert_source(input, cast_cell, inner)
                })
            }
            Node::Project { input, items } if items.iter().any(is_default) => self.select(
                Select { allows_default: true, ..Select::projection(input, items) },
                environment,
            ),
            _ => self.query(query, environment),
        }
    }

    /// `DEFAULT` is NULL, unless a column has that name.
    pub fn or_default(&mut self, expr: &Expr, context: Context) -> Result<Typed> {
        match self.expr(expr, context) {
            Err(_) if is_default(expr) => self.expr(&Expr::Default, context),
            value => value,
        }
    }

    pub fn values(
        &mut self,
        rows: &[Vec<Expr>],
        cast_cell: Option<CastCell>,
        environment: Environment,
    ) -> Result<Relation> {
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
                let resolve = if cast_cell.is_some() { Self::or_default } else { Self::expr };
                let value = resolve(self, cell, context)?;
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
        let mut columns = Vec::new();
        for (position, cells) in cells.iter_mut().enumerate() {
            let name = format!("col{}", position + 1);
            let data_type = self.unify(cells, position, cast_cell)?;
            let units = cells.iter().filter_map(|cell| cell.units).reduce(types::Units::union);
            columns.push(Column { units, ..Column::new(&name, data_type) });
        }
        in_memory(cells, columns)
    }

    /// Casts the cells of one column to one type, and gives it.
    fn unify(
        &self,
        cells: &mut Vec<Typed>,
        position: usize,
        cast_cell: Option<CastCell>,
    ) -> Result<DataType> {
        let given = cells.iter().map(|cell| &cell.data_type).unique().cloned().collect_vec();
        let common = common_without_strings(&given);
        let own = std::mem::take(cells).into_iter();
        *cells = match (&common, cast_cell) {
            (Some(common), _) => {
                own.map(|cell| self.convert(cell, common)).collect::<Result<_>>()?
            }
            (None, Some(cast)) => own.map(|cell| cast(position, cell)).collect::<Result<_>>()?,
            (None, None) => Vec::new(),
        };
        let data_type = cells.iter().map(|cell| &cell.data_type).all_equal_value().ok().cloned();
        data_type.ok_or_else(|| {
            let (number, given) = (position + 1, given.iter().map(types::sql_name).join(" and "));
            let message =
                format!("Column {number} of VALUES mixes {given}. Cast its values to one type.");
            Error::new("INVALID_INLINE_TABLE.INCOMPATIBLE_TYPES_IN_INLINE_TABLE", message)
        })
    }
}

fn in_memory(cells: Vec<Vec<Typed>>, mut columns: Vec<Column>) -> Result<Relation> {
    let array = |cells: Vec<Typed>| -> Result<ArrayRef> {
        let values = cells.into_iter().map(evaluate).collect::<Result<Vec<_>>>()?;
        Ok(ScalarValue::iter_to_array(values)?)
    };
    let arrays = cells.into_iter().map(array).collect::<Result<_>>()?;
    let fields =
        columns.iter().map(|column| Field::new(&column.id, column.data_type.clone(), true));
    let batch = RecordBatch::try_new(Arc::new(Schema::new(fields.collect_vec())), arrays)?;
    let scanned = scan("values", Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))?;
    columns.iter_mut().zip(scanned.scope.columns).for_each(|(column, own)| column.id = own.id);
    Ok(Relation::new(scanned.plan, columns))
}
