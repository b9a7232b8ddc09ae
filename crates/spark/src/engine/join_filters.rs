//! Keeps DataFusion from taking apart a join's condition where that is unsound.
//!
//! Its projection pushdown computes, under a nested loop join, every part of the condition that
//! uses only one side. That tears a lambda from its function, and runs a branch of a `CASE` on
//! rows that the branch excludes.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::{CaseExpr, LambdaExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::NestedLoopJoinExec;

/// DataFusion's physical rules, with its projection pushdown made careful.
pub fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let careful = Arc::new(CarefulPushdown(ProjectionPushdown::new()));
    let mut rules = PhysicalOptimizer::new().rules;
    for rule in rules.iter_mut().filter(|rule| rule.name() == careful.name()) {
        *rule = careful.clone();
    }
    rules
}

#[derive(Debug)]
struct CarefulPushdown(ProjectionPushdown);

impl PhysicalOptimizerRule for CarefulPushdown {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let is_fragile = plan.exists(|node| {
            let filter = node.downcast_ref::<NestedLoopJoinExec>().and_then(|join| join.filter());
            let Some(filter) = filter else { return Ok(false) };
            filter.expression().exists(|part| Ok(part.is::<CaseExpr>() || part.is::<LambdaExpr>()))
        })?;
        if is_fragile { Ok(plan) } else { self.0.optimize(plan, config) }
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }
}
