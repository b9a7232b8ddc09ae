//! DataFusion's physical rules, some of which are skipped for the plans that they would harm.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::filter_pushdown::FilterPushdown;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_optimizer::projection_pushdown::ProjectionPushdown;
use datafusion::physical_plan::ExecutionPlan;

use super::in_turn::ReadInTurn;
use super::inlining::has_bulky_column;
use super::join_filters::has_fragile_join;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub fn rules() -> Vec<Rule> {
    let filters = [FilterPushdown::new(), FilterPushdown::new_post_optimization()];
    let careful = |rule: Rule| -> Rule {
        if rule.name() == ProjectionPushdown::new().name() {
            Arc::new(Careful { rule, skips: has_fragile_join })
        } else if filters.iter().any(|pushdown| pushdown.name() == rule.name()) {
            Arc::new(Careful { rule, skips: has_bulky_column })
        } else {
            rule
        }
    };
    let last: Rule = Arc::new(ReadInTurn);
    PhysicalOptimizer::new().rules.into_iter().map(careful).chain([last]).collect()
}

#[derive(Debug)]
struct Careful {
    rule: Rule,
    skips: fn(&Arc<dyn ExecutionPlan>) -> Result<bool>,
}

impl PhysicalOptimizerRule for Careful {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        if (self.skips)(&plan)? { Ok(plan) } else { self.rule.optimize(plan, config) }
    }

    fn name(&self) -> &str {
        self.rule.name()
    }

    fn schema_check(&self) -> bool {
        self.rule.schema_check()
    }
}
