//! Hands a filter to the scan below it, which then decodes its other columns only for the rows that
//! pass.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::LambdaExpr;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::lineage::ignores_other_rows;
use super::requirements::column;
use super::streams;
use crate::Plan;
use crate::scans::Offer;

pub fn into_scans(plan: Plan, config: &ConfigOptions) -> Result<Plan> {
    let push = |node: Plan| {
        let Some(filter) = node.downcast_ref::<FilterExec>().filter(|_| ignores_other_rows(&node))
        else {
            return Ok(Transformed::no(node));
        };
        // A function may be slow enough to want the cores that a small scan leaves idle.
        let is_small = streams(filter.input()) < config.execution.target_partitions;
        let stays = filter.predicate().exists(|part| {
            Ok(part.is::<LambdaExpr>() || (is_small && part.is::<ScalarFunctionExpr>()))
        })?;
        let offer = (!stays).then(|| Offer::Filter(filter.predicate().clone()));
        let Some(scan) = offer.and_then(|offer| offer.to(filter.input())) else {
            return Ok(Transformed::no(node));
        };
        let Some(kept) = filter.projection() else { return Ok(Transformed::yes(scan)) };
        let kept: Vec<_> = kept.iter().map(|at| column(&scan, *at)).collect();
        Ok(Transformed::yes(Arc::new(ProjectionExec::try_new(kept, scan)?) as Plan))
    };
    Ok(plan.transform_up(push)?.data)
}
