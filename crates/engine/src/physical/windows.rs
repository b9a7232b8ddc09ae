//! The operators that compute the calls of one window, over rows that are in its order.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{InputOrderMode, WindowExpr};
use itertools::Itertools;

use super::{OpaqueExec, column};
use crate::Plan;
use crate::bounded::ranks::Rank;
use crate::bounded::totals::whole_aggregate;

/// What a call must hold of its partition.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    Ranks,
    Frame,
    Total,
    Arguments,
}

impl Holds {
    fn of(call: &Arc<dyn WindowExpr>) -> Self {
        // DataFusion takes a range that ends before its row to need no later rows. But a row whose
        // key is NULL has all such rows for its frame.
        let frame = call.get_window_frame();
        let ends_early = frame.units == WindowFrameUnits::Range
            && matches!(frame.end_bound, WindowFrameBound::Preceding(_));
        match call.uses_bounded_memory() && !ends_early {
            true if Rank::of(call).is_some() => Self::Ranks,
            true => Self::Frame,
            false if whole_aggregate(call).is_some() => Self::Total,
            false => Self::Arguments,
        }
    }
}

/// Each kind of call gets an operator of its own, so that none holds more than it must.
pub fn windowed(
    calls: &[Arc<dyn WindowExpr>],
    mut plan: Plan,
    order: Option<&LexOrdering>,
    is_hashed: bool,
) -> Result<Plan> {
    let width = plan.schema().fields().len();
    let kinds = calls.iter().map(Holds::of).zip(0..).sorted().collect_vec();
    for (step, alike) in kinds.chunk_by(|a, b| a.0 == b.0).enumerate() {
        let calls = alike.iter().map(|(_, place)| Arc::clone(&calls[*place])).collect();
        let input = if step == 0 { plan } else { OpaqueExec::over(plan, false, order.cloned()) };
        plan = match alike[0].0 {
            Holds::Ranks | Holds::Frame => Arc::new(BoundedWindowAggExec::try_new(
                calls,
                input,
                InputOrderMode::Sorted,
                is_hashed,
            )?),
            Holds::Total | Holds::Arguments => {
                Arc::new(WindowAggExec::try_new(calls, input, is_hashed)?)
            }
        };
    }
    if kinds.is_sorted_by_key(|(_, place)| *place) {
        return Ok(plan);
    }
    let results = (0..kinds.len()).sorted_by_key(|at| kinds[*at].1).map(|at| width + at);
    let columns = (0..width).chain(results).map(|at| column(&plan, at)).collect_vec();
    Ok(Arc::new(ProjectionExec::try_new(columns, plan)?))
}
