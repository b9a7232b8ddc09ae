//! The physical rules that we run, by name.
//!
//! DataFusion derives *properties* for each operator: which columns are constant, equal or sorted.
//! Several derivations are wrong. A constant outlives an outer join, and a running minimum is taken
//! to be sorted. Its rules and operators then skip sorts and finish groups early. So none of its
//! rules that read them run. `requirements` places every shuffle and sort, from the little that
//! `layout` can prove, and `opaque` hides the rest from the operators.

mod counts;
mod layout;
mod limits;
mod lineage;
mod opaque;
mod projections;
mod requirements;
mod runtime_filters;
mod scan_filters;
mod top_per_group;
mod windows;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::combine_partial_final_agg::CombinePartialFinalAggregate;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::limited_distinct_aggregation::LimitedDistinctAggregation;
use datafusion::physical_plan::ExecutionPlanProperties;

use self::requirements::MeetRequirements;
use crate::Plan;
use crate::bounded::bound_memory;
use crate::in_turn::read_in_turn;
use crate::marks::drop_estimates;
use crate::rewrites::{Excluded, Rewrite};

pub use self::opaque::OpaqueExec;
pub(crate) use self::requirements::column;
pub use self::runtime_filters::BuildKeys;

type Rule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub fn rules(excluded: &Excluded) -> Vec<Rule> {
    use Rewrite::*;
    let requirements = MeetRequirements {
        eliminates_sorts: excluded.allows(EliminateSorts),
        reuses_partitioning: excluded.allows(ReusePartitioning),
    };
    excluded.select(vec![
        (Some(CountFromStatistics), rule("count_from_statistics", counts::from_statistics)),
        (None, Arc::new(JoinSelection::new())),
        (None, rule("drop_estimates", drop_estimates)),
        (Some(LimitDistinct), Arc::new(LimitedDistinctAggregation::new())),
        (Some(PushProjections), rule("push_projections", projections::push)),
        (Some(LimitFilters), rule("limit_filters", limits::into_filters)),
        (Some(FilterInScans), rule("filter_in_scans", scan_filters::into_scans)),
        (None, Arc::new(requirements)),
        (Some(CombineAggregates), Arc::new(CombinePartialFinalAggregate::new())),
        (Some(TopPerGroup), rule("top_per_group", top_per_group::add)),
        (Some(RuntimeFilters), rule("runtime_filters", runtime_filters::add)),
        (None, Arc::new(EnsureCooperative::new())),
        (None, rule("read_in_turn", read_in_turn)),
        (None, rule("bound_memory", bound_memory)),
    ])
}

/// Readies what an executor runs of a plan. The rewrites whose operators cannot be sent are made here.
pub fn finish_task(plan: Plan) -> Result<Plan> {
    let mut config = ConfigOptions::new();
    config.execution.target_partitions = 1;
    let rules = [scan_filters::into_scans, top_per_group::add, runtime_filters::add, bound_memory];
    rules.into_iter().try_fold(plan, |plan, rule| rule(plan, &config))
}

fn streams(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

fn rule(name: &'static str, rewrite: fn(Plan, &ConfigOptions) -> Result<Plan>) -> Rule {
    Arc::new(Named { name, rewrite })
}

#[derive(Debug)]
struct Named {
    name: &'static str,
    rewrite: fn(Plan, &ConfigOptions) -> Result<Plan>,
}

impl PhysicalOptimizerRule for Named {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        (self.rewrite)(plan, config)
    }

    fn name(&self) -> &str {
        self.name
    }

    fn schema_check(&self) -> bool {
        true
    }
}
