//! DataFusion's coercion of types, applied so that a projection takes linear time.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use crate::limits::SEARCHED_COLUMNS;
use crate::places::{Places, projection};

#[derive(Debug)]
pub struct CoerceTypes;

impl AnalyzerRule for CoerceTypes {
    fn name(&self) -> &str {
        "coerce_types"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up(|node| coerced_node(node).map(Transformed::yes))?.data)
    }
}

fn coerced_node(mut node: LogicalPlan) -> Result<LogicalPlan> {
    let names = NamePreserver::new(&node);
    let coerced = |expr: Expr, schema: &DFSchema| {
        let name = names.save(&expr);
        Ok(name.restore(expr.rewrite(&mut TypeCoercionRewriter::new(schema))?.data))
    };
    match &mut node {
        // Filters reach a scan only later.
        LogicalPlan::TableScan(_) => return Ok(node),
        LogicalPlan::Projection(Projection { expr, input, .. }) => {
            let places = Places::of(input.schema());
            for some in expr.chunks_mut(SEARCHED_COLUMNS) {
                let schema = places.enough_for(some)?;
                for item in some {
                    *item = coerced(std::mem::take(item), &schema)?;
                }
            }
            return projection(std::mem::take(expr), input.clone());
        }
        LogicalPlan::Filter(filter) => {
            let condition = std::mem::take(&mut filter.predicate);
            filter.predicate = condition.cast_to(&DataType::Boolean, filter.input.schema())?;
        }
        _ => {}
    }
    let schema = merge_schema(&node.inputs());
    let node = node.map_expressions(|expr| coerced(expr, &schema).map(Transformed::yes))?.data;
    TypeCoercionRewriter::new(&schema).coerce_plan(node)?.recompute_schema()
}
