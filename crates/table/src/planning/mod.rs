//! Plans within the memory limit. DataFusion's hash join cannot spill, so a plan in which one is
//! expected not to fit, or proves not to (`fallback`), is made again with joins that sort.

mod cluster;
mod fallback;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::{ExecutionPlan, StatisticsArgs, StatisticsContext};

pub(crate) use self::cluster::cluster_of;
pub use self::cluster::{Cluster, Rehearsal, on_cluster};
use self::fallback::FallbackExec;
pub(crate) use self::fallback::{first_choice, is_out_of_memory, second_choice};

/// A hash table's own bytes for each row, and a guess at a value of no fixed size.
const ENTRY_BYTES: usize = 32;

/// The most that one thing which cannot spill may hold.
pub(crate) fn memory_share(runtime: &RuntimeEnv) -> usize {
    match runtime.memory_pool.memory_limit() {
        MemoryLimit::Finite(limit) => limit / 4,
        _ => usize::MAX,
    }
}

pub async fn physical_plan(
    state: &SessionState,
    plan: &LogicalPlan,
) -> Result<Arc<dyn ExecutionPlan>> {
    let physical = state.create_physical_plan(plan).await?;
    let is_too_large = |node: &Arc<dyn ExecutionPlan>| {
        let Some(join) = node.downcast_ref::<HashJoinExec>() else { return Ok(false) };
        let rows = StatisticsContext::new()
            .compute(join.left().as_ref(), &StatisticsArgs::new())?
            .num_rows;
        let width = |data_type: &DataType| data_type.primitive_width().unwrap_or(ENTRY_BYTES);
        let row_bytes = ENTRY_BYTES
            + join
                .left()
                .schema()
                .fields()
                .iter()
                .map(|field| width(field.data_type()))
                .sum::<usize>();
        Ok(rows
            .get_value()
            .is_some_and(|rows| rows.saturating_mul(row_bytes) > memory_share(state.runtime_env())))
    };
    if physical.exists(is_too_large)? {
        with_sorting_joins(state.clone()).create_physical_plan(plan).await
    } else if physical.exists(|node| Ok(node.is::<HashJoinExec>()))? {
        Ok(Arc::new(FallbackExec::new(physical, plan.clone(), state.clone())))
    } else {
        Ok(physical)
    }
}

pub(crate) fn with_sorting_joins(mut state: SessionState) -> SessionState {
    state.config_mut().options_mut().optimizer.prefer_hash_join = false;
    state
}
