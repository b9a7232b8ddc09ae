//! The first rows of each group, as in `WHERE row_number() OVER (..) <= n`.
//!
//! Rows that have n better ones in their group are dropped before the window's sort. The window and
//! the filter still run on the rest, so when memory is short this can simply drop fewer.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::BatchCoalescer;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::row::{Row, RowConverter, SortField};
use bayou_types::batch::memory_size;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::config::ConfigOptions;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, Literal};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{PhysicalExpr, replace_children_if_necessary};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::lineage::{column_below, column_of, ignores_other_rows};
use crate::Plan;
use crate::bounded::ranks::{Rank, Ranks};
use crate::limits::{TOP_BATCHES, TOP_TRIAL_ROWS};
use crate::memory::{can_hold, memory_share};
use crate::nodes::is_key_type;
use crate::operator::{Body, first, node, partitions};

pub fn add(plan: Plan, _: &ConfigOptions) -> Result<Plan> {
    let add = |plan: Plan| {
        let filter = plan.downcast_ref::<FilterExec>().filter(|_| ignores_other_rows(&plan));
        for term in filter.iter().flat_map(|filter| split_conjunction(filter.predicate())) {
            if let Some((column, most)) = upper_bound(term, plan.children()[0])
                && let Some(cut) = above(&plan, |input| cut_ranks(input, column, most))?
            {
                return Ok(Transformed::yes(cut));
            }
        }
        Ok(Transformed::no(plan))
    };
    Ok(plan.transform_up(add)?.data)
}

/// The column that a comparison limits, and the greatest value that it lets through.
fn upper_bound(term: &Arc<dyn PhysicalExpr>, input: &Plan) -> Option<(usize, usize)> {
    let term = term.downcast_ref::<BinaryExpr>()?;
    let bound = Some(term.right().downcast_ref::<Literal>()?.value());
    let bound = bound.filter(|it| it.data_type().is_integer())?.cast_to(&DataType::UInt32).ok()?;
    let ScalarValue::UInt32(Some(bound)) = bound else { return None };
    let most = match term.op() {
        Operator::Eq | Operator::LtEq => bound,
        Operator::Lt => bound.checked_sub(1)?,
        _ => return None,
    };
    Some((column_of(term.left(), input)?, most.max(1) as usize))
}

/// An operator over what `change` makes of its only input.
fn above(plan: &Plan, change: impl Fn(&Plan) -> Result<Option<Plan>>) -> Result<Option<Plan>> {
    let [input] = plan.children()[..] else { return Ok(None) };
    change(input)?.map(|input| replace_children_if_necessary(plan.clone(), vec![input])).transpose()
}

fn cut_ranks(plan: &Plan, column: usize, most: usize) -> Result<Option<Plan>> {
    let Some(ranks) = Ranks::of(plan) else {
        let Some(column) = column_below(plan, column) else { return Ok(None) };
        return above(plan, |input| cut_ranks(input, column, most));
    };
    let schema = ranks.input.schema();
    let rank = column.checked_sub(schema.fields().len()).and_then(|call| ranks.calls.get(call));
    let mut keys = ranks.groups.iter().chain(ranks.order.iter().map(|key| &key.expr));
    if !matches!(rank, Some(Rank::RowNumber | Rank::WithGaps))
        || ranks.order.is_empty()
        || !keys.all(|key| key.data_type(&schema).is_ok_and(|it| is_key_type(&it)))
    {
        return Ok(None);
    }
    above(plan, |sorted| below_sort(sorted, &TopPerGroup { ranks: ranks.clone(), most }))
}

fn below_sort(plan: &Plan, top: &TopPerGroup) -> Result<Option<Plan>> {
    match plan.fetch() {
        None if plan.is::<SortPreservingMergeExec>() => above(plan, |it| below_sort(it, top)),
        None if plan.is::<SortExec>() => {
            above(plan, |input| node(top.clone(), vec![input.clone()]).map(Some))
        }
        _ => Ok(None),
    }
}

/// Keeps rows in their order, and with the last of the best all that tie with it.
#[derive(Clone)]
struct TopPerGroup {
    ranks: Ranks,
    most: usize,
}

impl Body for TopPerGroup {
    const NAME: &str = "TopPerGroupExec";
    const KEEPS_ORDER: bool = true;

    fn detail(&self) -> Option<String> {
        Some(format!("rows={}", self.most))
    }

    fn execute(
        &self,
        inputs: &[Plan],
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let input = first(inputs)?;
        let room = memory_share(&context.runtime_env()) / 2 / partitions(input).max(1);
        let mut best = Best::new(self.clone(), room, &context)?;
        let batches =
            input.execute(partition, context)?.map_ok(Some).chain(stream::iter([Ok(None)]));
        let batches = batches.map(move |batch| match batch? {
            Some(batch) => best.push(batch),
            None => best.compact().and_then(|()| best.release()),
        });
        let batches = batches.map_ok(|batches| stream::iter(batches).map(Ok)).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(input.schema(), batches)))
    }
}

/// The rows that may still be among the best, each with its group's number and the start of its sort
/// key. Rows whose keys start alike count as ties.
struct Best {
    top: TopPerGroup,
    groups: Box<dyn GroupValues>,
    converter: RowConverter,
    batches: Vec<RecordBatch>,
    numbers: Vec<usize>,
    keys: Vec<u128>,
    /// How many rows came in, and how many the last compaction left.
    seen: usize,
    left: usize,
    is_futile: bool,
    batch_rows: usize,
    runtime: Arc<RuntimeEnv>,
    bytes: usize,
    room: usize,
    memory: MemoryReservation,
}

fn group_values(ranks: &Ranks) -> Result<Box<dyn GroupValues>> {
    let schema = ranks.input.schema();
    let fields =
        ranks.groups.iter().map(|key| key.data_type(&schema).map(|it| Field::new("", it, true)));
    let fields: Vec<_> = fields.try_collect()?;
    new_group_values(Arc::new(Schema::new(fields)), &GroupOrdering::None)
}

fn prefix(key: Row<'_>) -> u128 {
    let mut bytes = [0; size_of::<u128>()];
    bytes.iter_mut().zip(key.as_ref()).for_each(|(byte, own)| *byte = *own);
    u128::from_be_bytes(bytes)
}

impl Best {
    fn new(top: TopPerGroup, room: usize, context: &TaskContext) -> Result<Self> {
        let schema = top.ranks.input.schema();
        let fields = top.ranks.order.iter().map(|key| {
            key.expr.data_type(&schema).map(|it| SortField::new_with_options(it, key.options))
        });
        let converter = RowConverter::new(fields.try_collect()?)?;
        Ok(Self {
            groups: group_values(&top.ranks)?,
            keys: Vec::new(),
            batches: Vec::new(),
            numbers: Vec::new(),
            seen: 0,
            left: 0,
            is_futile: false,
            batch_rows: context.session_config().batch_size(),
            runtime: context.runtime_env(),
            bytes: 0,
            memory: MemoryConsumer::new("The top of each group").register(context.memory_pool()),
            top,
            converter,
            room,
        })
    }

    /// Gives the rows that it can hold no longer.
    fn push(&mut self, batch: RecordBatch) -> Result<Vec<RecordBatch>> {
        if self.is_futile {
            return Ok(vec![batch]);
        }
        let (groups, order): (Vec<ArrayRef>, _) = self.top.ranks.keys(&batch)?;
        let mut numbers = vec![0; batch.num_rows()];
        if !groups.is_empty() {
            self.groups.intern(&groups, &mut numbers)?;
        }
        self.keys.extend(self.converter.convert_columns(&order)?.iter().map(prefix));
        self.numbers.extend(numbers);
        self.seen += batch.num_rows();
        self.bytes += memory_size(&batch);
        self.batches.push(batch);
        let is_full = !self.fits();
        if !is_full && self.numbers.len() < (self.left * 4).max(self.batch_rows * TOP_BATCHES) {
            return Ok(Vec::new());
        }
        self.compact()?;
        self.is_futile = self.seen >= TOP_TRIAL_ROWS && self.left > self.seen / 5 * 4;
        let is_crowded = !self.fits() || (is_full && self.memory.size() > self.room / 2);
        if self.is_futile || is_crowded { self.release() } else { Ok(Vec::new()) }
    }

    fn fits(&self) -> bool {
        let keys = size_of_val(self.numbers.as_slice()) + size_of_val(self.keys.as_slice()) * 2;
        let bytes = self.bytes + self.groups.size() + keys;
        bytes <= self.room && can_hold(&self.memory, bytes, &self.runtime)
    }

    /// For each group, the key of the last of its best rows.
    fn thresholds(&self) -> Vec<u128> {
        let (rows, count) = (self.numbers.iter().zip(&self.keys), self.groups.len().max(1));
        if self.top.most == 1 {
            let mut least = vec![u128::MAX; count];
            rows.for_each(|(group, key)| least[*group] = least[*group].min(*key));
            return least;
        }
        // A counting sort, after which each group's keys end where `ends` says.
        let (mut ends, mut keys) = (vec![0; count], vec![0; self.keys.len()]);
        self.numbers.iter().for_each(|group| ends[*group] += 1);
        ends.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for (group, key) in rows {
            keys[ends[*group]] = *key;
            ends[*group] += 1;
        }
        let last = |(start, end): (usize, usize)| match end - start > self.top.most {
            true => *keys[start..end].select_nth_unstable(self.top.most - 1).1,
            false => u128::MAX,
        };
        [0].into_iter().chain(ends).tuple_windows().map(last).collect()
    }

    fn compact(&mut self) -> Result<()> {
        let last = self.thresholds();
        let wins = |row: usize| self.keys[row] <= last[self.numbers[row]];
        let wins = BooleanArray::new(BooleanBuffer::collect_bool(self.keys.len(), wins), None);
        self.left = wins.true_count();
        if self.left == wins.len() {
            return Ok(());
        }
        self.numbers = wins.values().set_indices().map(|row| self.numbers[row]).collect();
        self.keys = wins.values().set_indices().map(|row| self.keys[row]).collect();
        // No batch grows past the longest that came, whose rows may be wide.
        let longest = self.batches.iter().map(RecordBatch::num_rows).max().unwrap_or(1);
        let (mut kept, mut start) =
            (BatchCoalescer::new(self.top.ranks.input.schema(), longest), 0);
        for batch in std::mem::take(&mut self.batches) {
            let wins = wins.slice(start, batch.num_rows());
            start += batch.num_rows();
            kept.push_batch_with_filter(batch, &wins)?;
        }
        kept.finish_buffered_batch()?;
        self.batches = std::iter::from_fn(|| kept.next_completed_batch()).collect();
        self.bytes = self.batches.iter().map(memory_size).sum();
        Ok(())
    }

    fn release(&mut self) -> Result<Vec<RecordBatch>> {
        self.groups = group_values(&self.top.ranks)?;
        (self.keys, self.numbers, self.seen, self.left, self.bytes) = Default::default();
        self.memory.free();
        Ok(std::mem::take(&mut self.batches))
    }
}
