//! Copies some columns of the rows that pass a point in a plan, for `observe`.
//!
//! No filter or limit moves past it, so it sees the rows of the DataFrame that was observed.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use datafusion::common::{DFSchemaRef, Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::StreamExt;

use crate::Plan;
use crate::nodes::column;
use crate::operator::{Body, first, node};

/// Where the rows go.
pub trait Observer: Send + Sync {
    /// Takes rows of the run numbered `run`. A plan may be run again, and may hold one DataFrame
    /// twice, so only the run with the highest number is to be counted.
    fn observe(&self, run: u64, rows: RecordBatch) -> Result<()>;
}

#[derive(Clone)]
pub struct Tap {
    /// Positions among the DataFrame's columns.
    pub columns: Vec<usize>,
    pub observer: Arc<dyn Observer>,
}

impl PartialEq for Tap {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.observer, &other.observer)
    }
}

impl Eq for Tap {}

impl Hash for Tap {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.columns.hash(state);
    }
}

impl fmt::Debug for Tap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observe")
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TapNode {
    input: LogicalPlan,
    /// Of the tap's columns.
    ids: Vec<String>,
    tap: Tap,
    /// Whether a filter that uses none of them may move below it.
    is_porous: bool,
}

impl TapNode {
    pub fn plan(input: LogicalPlan, ids: Vec<String>, tap: Tap) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(Self { input, ids, tap, is_porous: false }),
        })
    }

    pub fn after_other_filters(input: LogicalPlan, ids: Vec<String>, tap: Tap) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(Self { input, ids, tap, is_porous: true }),
        })
    }

    pub fn exec(&self, input: Plan) -> Result<Plan> {
        let (schema, observer) = (input.schema(), Arc::clone(&self.tap.observer));
        let columns = self.ids.iter().map(|id| schema.index_of(id)).collect::<Result<_, _>>()?;
        tapped(input, Tap { columns, observer })
    }
}

pub fn tapped(input: Plan, tap: Tap) -> Result<Plan> {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    node(TapExec { tap, run: RUNS.fetch_add(1, Relaxed) }, vec![input])
}

impl PartialOrd for TapNode {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for TapNode {
    fn name(&self) -> &str {
        "Observe"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        self.ids.iter().map(|id| column(id)).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Observe")
    }

    fn with_exprs_and_inputs(&self, _: Vec<Expr>, mut inputs: Vec<LogicalPlan>) -> Result<Self> {
        let input = inputs.pop().ok_or_else(|| internal_datafusion_err!("a tap has no input"))?;
        Ok(Self { input, ids: self.ids.clone(), tap: self.tap.clone(), is_porous: self.is_porous })
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        let all = self.schema().fields().iter().map(|field| field.name().clone());
        all.filter(|id| !self.is_porous || self.ids.contains(id)).collect()
    }

    fn necessary_children_exprs(&self, output: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![output.to_vec()])
    }
}

#[derive(Clone)]
struct TapExec {
    /// Its positions are among the input's columns.
    tap: Tap,
    run: u64,
}

impl Body for TapExec {
    const NAME: &str = "ObserveExec";
    const KEEPS_COUNT: bool = false;
    const KEEPS_ORDER: bool = true;

    fn execute(
        &self,
        inputs: &[Plan],
        part: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = first(inputs)?;
        let (tap, run) = (self.tap.clone(), self.run);
        let batches = input.execute(part, context)?.map(move |batch| {
            let batch = batch?;
            tap.observer.observe(run, batch.project(&tap.columns)?)?;
            Ok(batch)
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
    }
}
