//! Notes on a finished logical plan, for the physical plan that is made of it.

use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchemaRef, Result, Statistics, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};

use crate::Plan;
use crate::operator::{Body, body_of, node};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub enum Mark {
    /// The likely number of rows.
    Rows(usize),
    /// Every plan with this number gives the same rows.
    Copy(usize),
    /// The aggregate may give a group in several rows, each with the results for some of its input.
    Partial,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub struct Marked {
    input: LogicalPlan,
    pub mark: Mark,
}

pub fn marked(input: LogicalPlan, mark: Mark) -> LogicalPlan {
    LogicalPlan::Extension(Extension { node: Arc::new(Marked { input, mark }) })
}

pub fn mark_of(plan: &LogicalPlan) -> Option<(&LogicalPlan, Mark)> {
    let LogicalPlan::Extension(extension) = plan else { return None };
    extension.node.as_any().downcast_ref().map(|Marked { input, mark }| (input, *mark))
}

impl UserDefinedLogicalNodeCore for Marked {
    fn name(&self) -> &str {
        "Marked"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}", self.mark)
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a mark has no input"))?;
        Ok(Self { input, mark: self.mark })
    }
}

/// Stands over an operator to give an estimate of its rows, until joins have chosen their sides.
#[derive(Clone)]
struct Estimated(Arc<Statistics>);

impl Body for Estimated {
    const NAME: &str = "EstimatedExec";

    fn statistics(&self) -> Option<Arc<Statistics>> {
        Some(self.0.clone())
    }
}

/// How a table answers a request for statistics. They need not be right.
pub fn estimated(input: Plan, statistics: Statistics) -> Result<Plan> {
    node(Estimated(Arc::new(statistics)), vec![input])
}

/// The operator that was given to [`estimated`].
pub(crate) fn without_estimate(plan: &Plan) -> &Plan {
    body_of::<Estimated>(plan).and_then(|_| plan.children().pop()).unwrap_or(plan)
}

pub(crate) fn drop_estimates(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let drop = |node: Plan| {
        let is_estimate = body_of::<Estimated>(&node).is_some();
        Ok(Transformed::new_transformed(without_estimate(&node).clone(), is_estimate))
    };
    Ok(plan.transform_up(drop)?.data)
}
