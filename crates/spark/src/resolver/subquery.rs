//! Subqueries in expressions. `engine::subqueries` later turns them into joins.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_engine::logical::parameters::outer_references;
use bayou_engine::logical::subqueries::flatten;
use bayou_engine::nodes::{self, new_id};
use datafusion::common::Spans;
use datafusion::functions::core::expr_fn::r#struct;
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::{BinaryExpr, Expr as Lowered, LogicalPlan, Operator, Subquery, lit};

use super::Lowering;
use super::context::Context;
use super::scope::{Column, Relation};
use crate::plan::{Expr, Query};
use crate::types::declared::uncollated;
use crate::types::kernel::Kernel;
use crate::types::{self, Typed};
use crate::{Error, Result};

impl Lowering<'_> {
    fn subquery(&mut self, query: &Query, context: Context) -> Result<Relation> {
        if context.variables.is_some() {
            let class = "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.HIGHER_ORDER_FUNCTION";
            return Err(Error::new(class, "A lambda cannot hold a subquery."));
        }
        self.query(query, context.around_subquery())
    }

    pub fn scalar_subquery(&mut self, query: &Query, context: Context) -> Result<Typed> {
        let Relation { plan, scope } = self.subquery(query, context)?;
        let columns: Vec<_> = scope.visible().collect();
        let [column] = columns.as_slice() else {
            let class =
                "INVALID_SUBQUERY_EXPRESSION.SCALAR_SUBQUERY_RETURN_MORE_THAN_ONE_OUTPUT_COLUMN";
            let message =
                format!("A subquery used as a value needs one column, not {}.", columns.len());
            return Err(Error::new(class, message));
        };
        let (plan, value) =
            if has_one_row(&plan) { (plan, column.expr()) } else { only_row(plan, column)? };
        Ok(Typed { expr: Lowered::ScalarSubquery(packaged(plan, vec![value])?), ..column.typed() })
    }

    pub fn exists(&mut self, query: &Query, context: Context) -> Result<Typed> {
        let subquery = packaged(self.subquery(query, context)?.plan, Vec::new())?;
        Ok(Typed::new(Lowered::Exists(Exists::new(subquery, false)), DataType::Boolean))
    }

    pub fn in_subquery(
        &mut self,
        values: &[Expr],
        query: &Query,
        context: Context,
    ) -> Result<Typed> {
        let values = self.exprs(values, context)?;
        let Relation { plan, scope } = self.subquery(query, context)?;
        let width = scope.visible().count();
        if width != values.len() {
            let message =
                format!("IN has {} values, but its subquery has {width} columns.", values.len());
            return Err(Error::new("DATATYPE_MISMATCH.IN_SUBQUERY_LENGTH_MISMATCH", message));
        }
        let pairs = values
            .into_iter()
            .zip(scope.visible())
            .map(|(a, b)| self.comparable_pair(a, b.typed()));
        let (values, items): (Vec<_>, Vec<_>) = pairs.collect::<Result<_>>()?;
        let row = <[_; 1]>::try_from(values).map_or_else(r#struct, |[single]| single);
        let test = InSubquery::new(Box::new(row), packaged(plan, items)?, false);
        Ok(Typed::new(Lowered::InSubquery(test), DataType::Boolean))
    }

    /// The two values in one type, in which DataFusion's `=` means what Spark's does.
    fn comparable_pair(&self, value: Typed, item: Typed) -> Result<(Lowered, Lowered)> {
        let (value, item) = (uncollated(value, "IN")?, uncollated(item, "IN")?);
        let sides = [value.data_type.clone(), item.data_type.clone()];
        if let Some(common) = types::common_type(&sides, self.settings).filter(types::is_orderable)
        {
            let common = if common.is_null() { DataType::Boolean } else { common };
            let side = |side| self.convert(side, &common).map(|side| types::normalize(side).expr);
            return Ok((side(value)?, side(item)?));
        }
        // Structs compare whatever their fields are called.
        if let Ok(Lowered::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })) =
            self.function("=", vec![value, item]).map(|test| test.expr)
        {
            return Ok((*left, *right));
        }
        let [value, item] = sides.map(|side| types::sql_name(&side));
        let message = format!("IN cannot compare {value} with its subquery's {item}.");
        Err(Error::new("DATATYPE_MISMATCH.IN_SUBQUERY_DATA_TYPE_MISMATCH", message))
    }
}

fn packaged(plan: LogicalPlan, output: Vec<Lowered>) -> Result<Subquery> {
    let output = output.into_iter().map(|value| value.alias(new_id("item"))).collect();
    let plan = flatten(nodes::project(plan, output)?)?;
    Ok(Subquery {
        outer_ref_columns: outer_references(&plan),
        subquery: Arc::new(plan),
        spans: Spans::new(),
    })
}

fn has_one_row(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => has_one_row(&projection.input),
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::EmptyRelation(empty) => empty.produce_one_row,
        _ => false,
    }
}

/// A plan of exactly one row, whose value is NULL if `plan` has none, and fails if it has several.
fn only_row(plan: LogicalPlan, column: &Column) -> Result<(LogicalPlan, Lowered)> {
    let (first, rows) =
        (Column::new("first", column.data_type.clone()), Column::new("rows", DataType::Int64));
    let calls = vec![
        first_value(column.expr(), Vec::new()).alias(&first.id),
        count(lit(1)).alias(&rows.id),
    ];
    let value = only_value(first.typed(), rows.typed());
    Ok((nodes::aggregate(plan, Vec::new(), calls)?, value.expr))
}

/// The `first` value of some `rows`, of which there may not be several.
pub(crate) fn only_value(first: Typed, rows: Typed) -> Typed {
    let recipe = crate::recipe::Builder::OnlyRow.recipe([&first, &rows], None);
    let check = Kernel::rows("only_row", first.data_type.clone(), |row| {
        if row.at(1).int() > 1 {
            let message = "A subquery used as a value gave more than one row.";
            return Err(Error::new("SCALAR_SUBQUERY_TOO_MANY_ROWS", message));
        }
        Ok(row.at(0).into())
    });
    check.seeing_nulls().call(vec![first, rows], &recipe)
}
