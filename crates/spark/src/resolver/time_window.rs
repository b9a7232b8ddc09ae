//! `window` and `session_window`, which give each row of a query's input the span it falls in.
//!
//! The span is a spare column of the input, named as the function is. So the call, wherever the
//! query repeats it, and a bare `window.start` both lead to that column.

use bayou_engine::nodes::{self, column};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::min_max::max_udaf;
use datafusion::logical_expr::WindowFrameUnits::{Groups, Rows};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr as Lowered, LogicalPlan, WindowFrame, WindowFrameBound, when};

use super::Lowering;
use super::call::refuse_modifiers;
use super::context::{Clause, Context, Environment};
use super::scope::{Column, Relation, Scope};
use super::sort::comparable;
use super::stage::with_windows;
use crate::plan::{Call, Expr};
use crate::types::Typed;
use crate::{Error, Result, Settings, functions};

pub fn is_time_window(call: &Call) -> bool {
    matches!(call.name.as_str(), "window" | "session_window")
}

/// The calls in `exprs`, at any depth.
pub fn time_windows<'e>(exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<&'e Call> {
    let calls = exprs.into_iter().flat_map(|expr| match expr {
        Expr::Call(call) if is_time_window(call) => vec![&**call],
        other => time_windows(other.children()),
    });
    calls.collect()
}

/// The column `id`, which the scope has and the plan does not have yet.
pub struct TimeWindow<'a> {
    pub id: String,
    /// Each row's own span. That of a session still has to join its neighbours'.
    span: Typed,
    is_session: bool,
    settings: &'a Settings,
}

impl<'a> Lowering<'a> {
    /// `input` with a row for each span of the time window in `exprs`, if they have one.
    pub fn with_time_window<'e>(
        &mut self,
        input: Relation,
        exprs: impl IntoIterator<Item = &'e Expr>,
        environment: Environment,
    ) -> Result<(Relation, Option<TimeWindow<'a>>)> {
        let context = Context::new(&input.scope, Clause::Other, environment);
        let mut found: Option<(&Call, Typed)> = None;
        for call in time_windows(exprs) {
            refuse_modifiers(call)?;
            let args = self.exprs(&call.args, context)?;
            let spans = self.function(&call.name, args)?;
            if found.replace((call, spans.clone())).is_some_and(|(_, it)| it.expr != spans.expr) {
                let message = "A query can have only one time window. Put the other in a subquery.";
                return Err(Error::new("UNSUPPORTED_FEATURE.MULTIPLE_TIME_WINDOWS", message));
            }
        }
        let Some((call, spans)) = found else { return Ok((input, None)) };
        let (plan, span) = if let arrow::datatypes::DataType::List(_) = spans.data_type {
            let (expansion, mut items) = self.generated("explode", vec![spans], &[])?;
            let item = items.pop().ok_or_else(|| Error::internal("explode gave no column"))?;
            (expansion.apply(input.plan)?, item.value)
        } else {
            let own = Column::holding("span", &spans);
            let plan = nodes::extend(input.plan, vec![spans.expr.alias(&own.id)])?;
            (nodes::filter(plan, vec![own.expr().is_not_null()])?, own.typed())
        };
        let spare = Column::holding(&call.name, &span).with_nullable(false).spare();
        let (id, is_session) = (spare.id.clone(), call.name == "session_window");
        let scope = Scope::new([input.scope.columns, vec![spare]].concat());
        let window = TimeWindow { id, span, is_session, settings: self.settings };
        Ok((Relation { plan, scope }, Some(window)))
    }

    pub fn time_window_call(&self, call: &Call, context: Context) -> Result<Typed> {
        context
            .input
            .spares(&call.name)
            .last()
            .map(Column::typed)
            .ok_or_else(|| Error::lacking(format!("`{}` outside SELECT and GROUP BY", call.name)))
    }
}

impl TimeWindow<'_> {
    /// Adds the column. Under an aggregation by `keys`, sessions that touch become one.
    pub fn define(&self, plan: LogicalPlan, keys: Option<&[Typed]>) -> Result<LogicalPlan> {
        let Some(keys) = keys.filter(|_| self.is_session) else {
            return Ok(nodes::extend(plan, vec![self.span.expr.clone().alias(&self.id)])?);
        };
        let others = keys.iter().filter(|key| !nodes::references(&key.expr).contains(&*self.id));
        let others =
            others.map(|key| comparable(key.clone(), "GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE"));
        let others = others.map(|key| Ok(key?.expr)).collect::<Result<Vec<_>>>()?;
        let part = |name: &str| {
            functions::extract_value(self.span.clone(), Typed::of(name), self.settings)
        };
        let (start, end) = (part("start")?, part("end")?);
        let mut plan = plan;
        let mut computed = |value: Lowered| {
            let id = nodes::new_id("session");
            let mut added = vec![value.alias(&id)];
            plan = nodes::extend(with_windows(std::mem::take(&mut plan), &mut added)?, added)?;
            Ok::<_, Error>(column(&id))
        };
        let (from, to) = (computed(start.expr)?, computed(end.expr)?);
        let up_to = |units, last| {
            WindowFrame::new_bounds(
                units,
                WindowFrameBound::Preceding(ScalarValue::UInt64(None)),
                last,
            )
        };
        let before = up_to(Rows, WindowFrameBound::Preceding(1_u64.into()));
        let reached = computed(latest(to.clone(), &others, Some(&from), before))?;
        let opening = when(from.clone().lt_eq(reached).is_not_true(), from.clone()).end()?;
        // Rows that start together are peers, since only one of them is the opening.
        let so_far = up_to(Groups, WindowFrameBound::CurrentRow);
        let opened = computed(latest(opening, &others, Some(&from), so_far))?;
        let session = [others, vec![opened.clone()]].concat();
        let closed = computed(latest(to, &session, None, WindowFrame::new(None)))?;
        let time = |expr| Typed::new(expr, start.data_type.clone());
        let members = vec![Typed::of("start"), time(opened), Typed::of("end"), time(closed)];
        let merged = functions::scalar("named_struct", members, self.settings)?;
        Ok(nodes::extend(plan, vec![merged.expr.alias(&self.id)])?)
    }
}

fn latest(time: Lowered, keys: &[Lowered], order: Option<&Lowered>, frame: WindowFrame) -> Lowered {
    let mut call = WindowFunction::new(max_udaf(), vec![time]);
    call.params.partition_by = keys.to_vec();
    call.params.order_by = order.iter().map(|key| (*key).clone().sort(true, true)).collect();
    call.params.window_frame = frame;
    call.into()
}
