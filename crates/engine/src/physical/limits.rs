//! Tells a filter how many rows the limit above it needs. It would otherwise read on until it had a
//! whole batch. The limit itself stays where it is.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::projection::ProjectionExec;

use crate::Plan;

pub fn into_filters(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let push = |node: Plan| {
        let limit = node.downcast_ref::<GlobalLimitExec>();
        match limit.and_then(|limit| limit.fetch()?.checked_add(limit.skip())) {
            Some(rows) => node.map_children(|input| stopping(input, rows)),
            None => Ok(Transformed::no(node)),
        }
    };
    Ok(plan.transform_up(push)?.data)
}

fn stopping(plan: Plan, rows: usize) -> Result<Transformed<Plan>> {
    if plan.is::<ProjectionExec>() || plan.is::<LocalLimitExec>() {
        return plan.map_children(|input| stopping(input, rows));
    }
    let is_open = plan.is::<FilterExec>() && plan.fetch().is_none();
    let limited = is_open.then(|| plan.with_fetch(Some(rows))).flatten();
    Ok(limited.map_or(Transformed::no(plan), Transformed::yes))
}
