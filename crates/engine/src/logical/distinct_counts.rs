//! Turns `count(DISTINCT x)` and `sum(DISTINCT x)` into two aggregates, which can spill.
//!
//! DataFusion keeps a set of values for each group, and a set cannot go to disk. So the first
//! aggregate groups by `x` as well, and the second counts those groups. If there is anything else to
//! compute, each row first becomes a copy for each thing, in which the values of the others are null:
//!
//! ```text
//!  key  copy  x     y     z
//!  a       0  7     null  .     for count(DISTINCT x)
//!  a       1  null  'b'   .     for count(DISTINCT y)
//!  a       2  null  null  1.5   for sum(z) and the like, which the first aggregate finishes
//! ```

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, ExprFunctionExt, ExprSchemable, JoinType, LogicalPlan,
    LogicalPlanBuilder, lit, when,
};
use indexmap::IndexSet;
use itertools::Itertools;

use crate::nodes::{self, balanced, column, is_key_type, new_id};

/// What may stand beside a count. Each takes a few bytes for each of the many groups in which it
/// sees no row, and gives null or zero for no rows at all.
const COMPANIONS: [&str; 6] = ["count", "sum", "min", "max", "var", "var_pop"];

pub fn count_distinct_in_two(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
    match aggregate.aggr_expr.iter().map(|it| call(it, aggregate)).collect::<Option<Vec<_>>>() {
        Some(calls) if calls.iter().any(|call| matches!(call, Call::Distinct(..))) => {
            in_two(aggregate, calls).map(Transformed::yes)
        }
        _ => Ok(Transformed::no(plan)),
    }
}

enum Call {
    /// A function of the distinct values of this, which skips nulls.
    Distinct(Arc<AggregateUDF>, Expr),
    Companion(AggregateFunction),
}

fn call(expr: &Expr, aggregate: &Aggregate) -> Option<Call> {
    let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else { return None };
    match (call.func.name(), call.params.distinct, call.params.args.as_slice()) {
        ("count" | "sum", true, [value]) => {
            value.get_type(aggregate.input.schema()).ok().filter(is_key_type)?;
            Some(Call::Distinct(
                call.func.clone(),
                match &call.params.filter {
                    Some(filter) => when(*filter.clone(), value.clone()).end().ok()?,
                    None => value.clone(),
                },
            ))
        }
        (name, false, _) if COMPANIONS.contains(&name) => Some(Call::Companion(call)),
        _ => None,
    }
}

/// Values that get a column each, however often they are asked for.
#[derive(Default)]
struct Named {
    values: IndexSet<Expr>,
    ids: Vec<String>,
}

impl Named {
    fn column(&mut self, value: Expr) -> Expr {
        let (at, is_new) = self.values.insert_full(value.unalias());
        self.ids.extend(is_new.then(|| new_id("counted")));
        column(&self.ids[at])
    }

    fn definitions(&self) -> impl Iterator<Item = Expr> {
        self.values.iter().zip(&self.ids).map(|(value, id)| value.clone().alias(id))
    }

    fn columns(&self) -> impl Iterator<Item = Expr> {
        self.ids.iter().map(|id| column(id))
    }
}

fn in_two(aggregate: &Aggregate, calls: Vec<Call>) -> Result<LogicalPlan> {
    // What is computed before the rows are copied, and what each of the two aggregates has.
    let [mut read, mut keys, mut counted, mut first, mut second] = Default::default();
    let [read, keys, counted, first, second]: [&mut Named; 5] =
        [&mut read, &mut keys, &mut counted, &mut first, &mut second];
    let mut results =
        aggregate.group_expr.iter().map(|key| keys.column(read.column(key.clone()))).collect_vec();
    let values = calls.iter().filter_map(|call| match call {
        Call::Distinct(_, value) => Some(value.clone()),
        Call::Companion(_) => None,
    });
    let values = values.unique().collect_vec();
    let has_companions = calls.iter().any(|call| matches!(call, Call::Companion(_)));
    let (copies, copy) = (values.len() + usize::from(has_companions), new_id("copy"));
    let is_copy = |number: usize| column(&copy).eq(lit(number as u32));
    let mut sets = Vec::new();
    for (number, value) in values.iter().enumerate() {
        let value = read.column(value.clone());
        let own = if copies > 1 { when(is_copy(number), value).end()? } else { value };
        sets.push(counted.column(own));
    }
    let has_no_value =
        balanced(counted.columns().map(Expr::is_null), Expr::and).unwrap_or_default();
    for call in calls {
        results.push(match call {
            Call::Distinct(function, value) => {
                let set = values.iter().zip(&sets).find(|(known, _)| **known == value);
                second.column(function.call(set.map(|(_, set)| set.clone()).into_iter().collect()))
            }
            Call::Companion(mut call) => {
                let params = &mut call.params;
                params.args = params.args.drain(..).map(|arg| read.column(arg)).collect();
                let own = params.filter.take().map(|filter| read.column(*filter));
                let filter = own.into_iter().fold(is_copy(values.len()), Expr::and);
                params.filter = Some(filter.into());
                let is_count = call.func.name() == "count";
                let finished = first_value(first.column(Expr::AggregateFunction(call)), Vec::new());
                let kept = second.column(finished.filter(has_no_value.clone()).build()?);
                match is_count {
                    true => when(kept.clone().is_null(), lit(0_i64)).otherwise(kept)?,
                    false => kept,
                }
            }
        });
    }

    let mut rows = nodes::project(aggregate.input.as_ref().clone(), read.definitions().collect())?;
    if copies > 1 {
        let numbers = (0..copies as u32).map(|number| vec![lit(number)]).collect();
        let numbers = LogicalPlanBuilder::values(numbers)?.build()?;
        let named = nodes::columns(&numbers).into_iter().map(|it| it.alias(&copy)).collect();
        rows = nodes::join(nodes::project(numbers, named)?, rows, JoinType::Inner, Vec::new())?;
    }
    let both = keys.definitions().chain(counted.definitions()).collect();
    let rows = nodes::aggregate(rows, both, first.definitions().collect())?;
    let rows = nodes::aggregate(rows, keys.columns().collect(), second.definitions().collect())?;
    let names = aggregate.schema.columns();
    let named =
        results.into_iter().zip(names).map(|(it, own)| it.alias_qualified(own.relation, own.name));
    nodes::project(rows, named.collect())
}
