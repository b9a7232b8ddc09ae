//! Keeps rows in their order through steps that take one row at a time.
//!
//! Spark never reorders a partition in a projection or a filter, and programs lean on that when
//! they fetch local data, a range or one file. DataFusion would deal the batches out to its cores.

use std::borrow::Cow;

use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;

use crate::Result;

/// The engine on which to plan a query whose rows go to the user.
pub(crate) fn engine_for<'a>(
    engine: &'a SessionState,
    plan: &LogicalPlan,
) -> Result<Cow<'a, SessionState>> {
    use LogicalPlan as P;
    let mixes_rows = |node: &LogicalPlan| {
        let is_row_wise = matches!(
            node,
            P::TableScan(_)
                | P::SubqueryAlias(_)
                | P::Projection(_)
                | P::Filter(_)
                | P::Limit(_)
                | P::Unnest(_)
        );
        Ok(if is_row_wise { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
    };
    if plan.apply_with_subqueries(mixes_rows)? == TreeNodeRecursion::Stop {
        return Ok(Cow::Borrowed(engine));
    }
    let mut engine = engine.clone();
    let optimizer = &mut engine.config_mut().options_mut().optimizer;
    optimizer.enable_round_robin_repartition = false;
    // This splits only what is in memory: our own scans share out their files themselves.
    optimizer.repartition_file_scans = false;
    Ok(Cow::Owned(engine))
}
