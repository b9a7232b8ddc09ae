//! Gives each operator its input as it needs it: in one partition or hashed by keys, and sorted.
//!
//! One pass does it. On the way down it learns who depends on the order of rows, and on the way up
//! how rows are laid out. A sort is never moved, and a limit is never touched.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::stats::Precision;
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::streaming::StreamingTableExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{
    Distribution, Partitioning, StatisticsArgs, StatisticsContext, WindowExpr,
    replace_children_if_necessary,
};
use itertools::{Itertools, izip};

use super::layout::{RowLayout, position, positions};
use super::opaque::{OpaqueExec, hidden};
use super::streams;
use super::windows::windowed;
use crate::Plan;
use crate::in_turn::InTurnExec;
use crate::row_order::{Order, minds_ties};

type Keys = [Arc<dyn PhysicalExpr>];

#[derive(Clone, Copy, Debug)]
pub struct MeetRequirements {
    /// Whether to leave out a sort whose order nothing sees, or whose input has it already.
    pub eliminates_sorts: bool,
    pub reuses_partitioning: bool,
}

impl PhysicalOptimizerRule for MeetRequirements {
    fn optimize(&self, plan: Plan, config: &ConfigOptions) -> Result<Plan> {
        Ok(Pass { rule: *self, config }.arrange(&plan, Order::Sorted)?.plan)
    }

    fn name(&self) -> &str {
        "meet_requirements"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

struct Arranged {
    plan: Plan,
    layout: RowLayout,
}

impl Arranged {
    fn unknown(plan: Plan) -> Self {
        Self { plan, layout: RowLayout::default() }
    }

    fn in_one_stream(self) -> Self {
        match streams(&self.plan) {
            0 | 1 => self,
            _ => Self::unknown(Arc::new(CoalescePartitionsExec::new(self.plan))),
        }
    }
}

struct Pass<'a> {
    rule: MeetRequirements,
    config: &'a ConfigOptions,
}

impl Pass<'_> {
    fn cores(&self) -> usize {
        self.config.execution.target_partitions
    }

    /// `order` is what the operators above depend on.
    fn arrange(&self, plan: &Plan, order: Order) -> Result<Arranged> {
        if let Some(sort) = plan.downcast_ref::<SortExec>() {
            return self.sort(sort, order);
        }
        let whole = plan.downcast_ref().map(|it: &WindowAggExec| (it.input(), it.window_expr()));
        let bounded =
            || plan.downcast_ref().map(|it: &BoundedWindowAggExec| (it.input(), it.window_expr()));
        if let Some((input, calls)) = whole.or_else(bounded) {
            return self.window(input, calls, order);
        }
        let below = order.below(plan);
        let inputs = plan.children().into_iter().map(|input| self.input(input, below));
        let inputs = self.distributed(plan, inputs.try_collect()?, below)?;
        let (inputs, layouts): (Vec<_>, Vec<_>) =
            inputs.into_iter().map(|input| (input.plan, input.layout)).unzip();
        let inputs = izip!(inputs, plan.required_input_ordering()).map(|(input, wanted)| {
            match (plan.downcast_ref::<AggregateExec>(), wanted) {
                // Its calls sort their own values, where they have ORDER BY.
                (Some(first), _) if *first.mode() == AggregateMode::Partial => hidden(input),
                (None, Some(wanted)) => sorted_streams(input, wanted.into_single().into(), None),
                _ if plan.is::<UnionExec>() => hidden(input),
                _ => input,
            }
        });
        let plan = replace_children_if_necessary(Arc::clone(plan), inputs.collect())?;
        // As in Spark, sorted branches come out one after another.
        if plan.is::<UnionExec>() && layouts.iter().any(|layout| layout.is_ordered) {
            let layout = RowLayout { is_ordered: true, ..RowLayout::default() };
            return Ok(Arranged { plan: InTurnExec::over(plan), layout });
        }
        Ok(Arranged { layout: RowLayout::of(&plan, &layouts), plan })
    }

    /// An operator's input. Rows in memory are shared out among the cores, as files already are.
    fn input(&self, plan: &Plan, order: Order) -> Result<Arranged> {
        if !plan.children().is_empty() {
            return self.arrange(plan, order);
        }
        // Rows that were kept may have been sorted.
        if plan.is::<StreamingTableExec>() && streams(plan) == 1 && order != Order::Ignored {
            let layout = RowLayout { is_ordered: true, ..RowLayout::default() };
            return Ok(Arranged { plan: Arc::clone(plan), layout });
        }
        let may_split = self.config.optimizer.repartition_file_scans && order != Order::Arrival;
        let split = match may_split && self.is_worth_splitting(plan) {
            true => plan.repartitioned(self.cores(), self.config)?,
            false => None,
        };
        Ok(Arranged::unknown(split.unwrap_or_else(|| Arc::clone(plan))))
    }

    fn is_worth_splitting(&self, plan: &Plan) -> bool {
        let is_small = || {
            let statistics =
                StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new());
            let batch = self.config.execution.batch_size.get();
            statistics.is_ok_and(|it| matches!(it.num_rows, Precision::Exact(n) if n <= batch))
        };
        streams(plan) < self.cores() && !is_small()
    }

    fn distributed(
        &self,
        plan: &Plan,
        inputs: Vec<Arranged>,
        order: Order,
    ) -> Result<Vec<Arranged>> {
        let needs = plan.input_distribution_requirements().into_per_child();
        // The sides of a join must agree, so either both are hashed or neither is.
        let is_join = inputs.len() > 1;
        let hashes = izip!(&inputs, &needs).any(|(input, needed)| {
            matches!(needed, Distribution::KeyPartitioned(_)) && self.needs_hashing(&input.plan)
        });
        let may_deal =
            self.config.optimizer.enable_round_robin_repartition && order != Order::Arrival;
        let each = izip!(inputs, needs, plan.benefits_from_input_partitioning());
        each.map(|(input, needed, gains)| match needed {
            Distribution::SinglePartition => Ok(input.in_one_stream()),
            Distribution::KeyPartitioned(keys) if hashes => self.hashed(input, &keys, is_join),
            Distribution::UnspecifiedDistribution
                if gains
                    && may_deal
                    && !input.layout.is_ordered
                    && self.is_worth_splitting(&input.plan) =>
            {
                let round_robin = Partitioning::RoundRobinBatch(self.cores());
                Ok(Arranged::unknown(Arc::new(RepartitionExec::try_new(input.plan, round_robin)?)))
            }
            _ => Ok(input),
        })
        .collect()
    }

    /// One partition has all the rows of each key, but leaves the other cores idle.
    fn needs_hashing(&self, plan: &Plan) -> bool {
        streams(plan) > 1 || self.is_worth_splitting(plan)
    }

    /// Rows that are hashed by some of the keys will do, unless they must match another input's.
    fn hashed(&self, input: Arranged, keys: &Keys, must_match: bool) -> Result<Arranged> {
        let (has, wanted) = (&input.layout.hashed_by, positions(keys).unwrap_or_default());
        let serves =
            if must_match { *has == wanted } else { has.iter().all(|it| wanted.contains(it)) };
        if self.rule.reuses_partitioning && !has.is_empty() && serves {
            return Ok(input);
        }
        let by_hash = Partitioning::Hash(keys.to_vec(), self.cores());
        let plan = Arc::new(RepartitionExec::try_new(input.plan, by_hash)?);
        Ok(Arranged { plan, layout: RowLayout { hashed_by: wanted, ..RowLayout::default() } })
    }

    fn sort(&self, sort: &SortExec, order: Order) -> Result<Arranged> {
        let input = self.input(sort.input(), Order::Ignored)?;
        // DataFusion's top-k cannot keep no rows.
        if sort.fetch() == Some(0) {
            return Ok(Arranged::unknown(Arc::new(EmptyExec::new(sort.input().schema()))));
        }
        let is_ordered = order != Order::Ignored;
        if self.rule.eliminates_sorts && !is_ordered && sort.fetch().is_none() {
            return Ok(input);
        }
        let plan =
            merged(sorted_streams(input.plan, sort.expr().clone(), sort.fetch()), sort.expr());
        let layout =
            RowLayout { sorted_by: sorted_by(sort.expr()), is_ordered, hashed_by: Vec::new() };
        Ok(Arranged { plan, layout })
    }

    /// Where a call can tell them apart, rows that tie keep the order in which they came.
    fn window(
        &self,
        input: &Plan,
        calls: &[Arc<dyn WindowExpr>],
        order: Order,
    ) -> Result<Arranged> {
        let is_stable = order == Order::Arrival || calls.iter().any(minds_ties);
        let (keys, order_by) =
            calls.first().map_or((&[][..], &[][..]), |call| (call.partition_by(), call.order_by()));
        let is_whole = keys.is_empty() || self.cores() == 1;
        let by_keys = keys.iter().cloned().map(PhysicalSortExpr::new_default);
        let Some(mut wanted) = LexOrdering::new(by_keys.chain(order_by.iter().cloned())) else {
            let input = self.input(input, if is_stable { Order::Arrival } else { order })?;
            let Arranged { plan, layout } = input.in_one_stream();
            return Ok(Arranged { plan: windowed(calls, hidden(plan), None, false)?, layout });
        };
        let mut input =
            self.input(input, if is_stable { Order::Arrival } else { Order::Ignored })?;
        let (schema, is_ordered) =
            (input.plan.schema(), keys.is_empty() && order != Order::Ignored);
        if self.is_sorted(&input, keys, &wanted) {
            let plan = windowed(
                calls,
                OpaqueExec::over(input.plan, false, Some(wanted.clone())),
                Some(&wanted),
                !is_whole,
            )?;
            return Ok(Arranged { plan, layout: RowLayout { is_ordered, ..input.layout } });
        }
        let width = schema.fields().len();
        let sorted_by = sorted_by(&wanted);
        if is_stable {
            input.plan = OpaqueExec::over(input.plan, true, None);
            wanted.push(PhysicalSortExpr::new_default(column(&input.plan, width).0));
        }
        if !is_whole && self.needs_hashing(&input.plan) {
            input = self.hashed(input, keys, false)?;
        }
        let mut plan = sorted_streams(input.plan, wanted.clone(), None);
        if is_whole {
            (plan, input.layout) = (merged(plan, &wanted), RowLayout::default());
        }
        let mut plan = windowed(calls, plan, Some(&wanted), !is_whole)?;
        if is_stable {
            let kept = (0..plan.schema().fields().len()).filter(|at| *at != width);
            let kept = kept.map(|at| column(&plan, at)).collect_vec();
            plan = Arc::new(ProjectionExec::try_new(kept, plan)?);
        }
        Ok(Arranged { plan, layout: RowLayout { sorted_by, is_ordered, ..input.layout } })
    }

    /// Whether each PARTITION BY group is in one partition already, and in the order `wanted`.
    fn is_sorted(&self, input: &Arranged, keys: &Keys, wanted: &LexOrdering) -> bool {
        let RowLayout { hashed_by, sorted_by: has, .. } = &input.layout;
        let is_key = |at: &usize| keys.iter().any(|key| position(key) == Some(*at));
        let is_together =
            streams(&input.plan) == 1 || (!hashed_by.is_empty() && hashed_by.iter().all(is_key));
        let needs = sorted_by(wanted);
        self.rule.eliminates_sorts
            && self.config.optimizer.prefer_existing_sort
            && is_together
            && needs.len() == wanted.len()
            && has.starts_with(&needs)
    }
}

pub fn column(plan: &Plan, at: usize) -> (Arc<dyn PhysicalExpr>, String) {
    let name = plan.schema().field(at).name().clone();
    (Arc::new(Column::new(&name, at)), name)
}

fn sorted_by(order: &LexOrdering) -> Vec<(usize, arrow::compute::SortOptions)> {
    order.iter().map_while(|key| Some((position(&key.expr)?, key.options))).collect()
}

fn sorted_streams(plan: Plan, order: LexOrdering, fetch: Option<usize>) -> Plan {
    Arc::new(SortExec::new(order, hidden(plan)).with_preserve_partitioning(true).with_fetch(fetch))
}

fn merged(sorted: Plan, order: &LexOrdering) -> Plan {
    match (streams(&sorted), sorted.fetch()) {
        (0 | 1, _) => sorted,
        (_, fetch) => {
            Arc::new(SortPreservingMergeExec::new(order.clone(), sorted).with_fetch(fetch))
        }
    }
}
