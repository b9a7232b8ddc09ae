//! Answers `count(*)` of whole tables from the number of rows that they report.
//!
//! DataFusion's rule also answers `min` and `max`, and believes what it derives for filters and
//! joins.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::expressions::{Literal, lit};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{StatisticsArgs, StatisticsContext};

use crate::Plan;

pub fn from_statistics(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let answer = |node: Plan| {
        let Some(rows) = counted(&node).and_then(exact_rows) else {
            return Ok(Transformed::no(node));
        };
        let schema = node.schema();
        let counts = schema.fields().iter().map(|field| (lit(rows as i64), field.name().clone()));
        let one_row =
            Arc::new(PlaceholderRowExec::new(Arc::new(arrow::datatypes::Schema::empty())));
        Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(counts, one_row)?) as Plan))
    };
    Ok(plan.transform_down(answer)?.data)
}

/// The input of an aggregation that only counts all of its rows.
fn counted(node: &Plan) -> Option<&Plan> {
    let last =
        node.downcast_ref::<AggregateExec>().filter(|it| *it.mode() == AggregateMode::Final)?;
    let first = last.input().downcast_ref::<AggregateExec>()?;
    let only_counts = first.group_expr().is_true_no_grouping()
        && first.filter_expr().iter().all(Option::is_none)
        && first.aggr_expr().iter().all(|call| counts_rows(call));
    only_counts.then(|| first.input())
}

fn counts_rows(call: &AggregateFunctionExpr) -> bool {
    let is_present = |value: &Literal| !value.value().is_null();
    call.fun().name() == "count"
        && !call.is_distinct()
        && call.expressions().iter().all(|arg| arg.downcast_ref().is_some_and(is_present))
}

fn exact_rows(plan: &Plan) -> Option<usize> {
    if plan.is::<ProjectionExec>() || plan.is::<UnionExec>() {
        return plan.children().into_iter().map(exact_rows).sum();
    }
    if !plan.children().is_empty() {
        return None;
    }
    match StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new()).ok()?.num_rows {
        Precision::Exact(rows) => Some(rows),
        _ => None,
    }
}
