//! Computes an aggregation once, where a plan has several copies of it.
//!
//! Copies are looked for after the rewrites, so each use of a WITH table has its own filters first.
//! Every copy is planned, and the first to be read runs for all. Only aggregations are kept, since
//! they give few rows for their work.

use std::sync::{Arc, OnceLock};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, LogicalPlan, TableSource};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{PlanProperties, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};

use crate::Plan;
use crate::marks::{Mark, marked};
use crate::memory::KeptRows;
use crate::operator::{Body, first, partitions, unknown};

pub fn mark_copies(plan: LogicalPlan) -> Result<LogicalPlan> {
    let (mut seen, mut copied) = (Vec::<&LogicalPlan>::new(), Vec::new());
    plan.apply(|node| {
        match node {
            LogicalPlan::RecursiveQuery(_) => return Ok(TreeNodeRecursion::Jump),
            LogicalPlan::Aggregate(_) if seen.iter().any(|other| is_copy(node, other)) => {
                copied.push(node.clone());
                return Ok(TreeNodeRecursion::Jump);
            }
            LogicalPlan::Aggregate(_) => seen.push(node),
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if copied.is_empty() { Ok(plan) } else { with_marks(plan, &copied) }
}

fn with_marks(plan: LogicalPlan, copied: &[LogicalPlan]) -> Result<LogicalPlan> {
    if matches!(plan, LogicalPlan::RecursiveQuery(_)) {
        return Ok(plan);
    }
    let mark = copied.iter().position(|other| is_copy(&plan, other)).map(Mark::Copy);
    let plan = plan.map_children(|input| with_marks(input, copied).map(Transformed::yes))?;
    Ok(mark.into_iter().fold(plan.data, marked))
}

fn is_copy(plan: &LogicalPlan, other: &LogicalPlan) -> bool {
    let same = |(a, b): (&&Arc<dyn TableSource>, _)| Arc::ptr_eq(a, b);
    plan.schema() == other.schema()
        && plan == other
        && tables(plan).zip(tables(other)).is_some_and(|(a, b)| a.iter().zip(b).all(same))
}

/// What a plan reads, which its equality leaves out. `None` if each of its runs counts.
fn tables(plan: &LogicalPlan) -> Option<Vec<&Arc<dyn TableSource>>> {
    let (mut tables, mut waiting) = (Vec::new(), vec![plan]);
    while let Some(node) = waiting.pop() {
        match node {
            LogicalPlan::TableScan(scan) => tables.push(&scan.source),
            LogicalPlan::Extension(_) => return None,
            _ if node.expressions().iter().any(Expr::is_volatile) => return None,
            _ => waiting.extend(node.inputs()),
        }
    }
    Some(tables)
}

type Run = Shared<BoxFuture<'static, Result<Arc<KeptRows>, Arc<DataFusionError>>>>;

/// Stands over each copy. Clones share one run, which any reader drives.
#[derive(Clone)]
pub struct Reuse {
    number: usize,
    run: Arc<OnceLock<Run>>,
}

impl Reuse {
    pub fn new(number: usize) -> Self {
        Self { number, run: Arc::default() }
    }
}

impl Body for Reuse {
    const NAME: &str = "ReuseExec";

    fn detail(&self) -> Option<String> {
        Some(format!("#{} runs once", self.number))
    }

    fn properties(&self, inputs: &[Plan]) -> Result<Arc<PlanProperties>> {
        first(inputs).map(|input| unknown(input.schema(), partitions(input)))
    }

    fn execute(
        &self,
        inputs: &[Plan],
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = first(inputs)?.clone();
        let (schema, count) = (input.schema(), partitions(&input));
        let run = async move {
            let rows = execute_stream(input, context.clone())?;
            KeptRows::of(rows, &context.runtime_env()).await.map(Arc::new)
        };
        let run = self.run.get_or_init(|| run.map_err(Arc::new).boxed().shared()).clone();
        let rows = run.map_ok(move |kept| kept.part(partition, count));
        let rows = rows.map_err(DataFusionError::Shared).try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, rows)))
    }
}
