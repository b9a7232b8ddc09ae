//! A join on a range, such as `probe.x BETWEEN build.low AND build.high`, or the reverse.
//!
//! The build side is sorted by its low bound, and each row knows the highest high bound up to it.
//! Two binary searches then give a probe row a run of candidates, on which the whole condition runs.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, make_comparator,
    new_null_array,
};
use arrow::compute::{SortOptions, concat_batches, filter, sort_to_indices, take};
use arrow::datatypes::{SchemaRef, UInt32Type};
use bayou_types::batch::batch_of;
use datafusion::common::{JoinSide, JoinType};
use datafusion::logical_expr::Operator as Comparison;
use datafusion::physical_expr::expressions::{BinaryExpr, CastExpr, Column};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_plan::PhysicalExpr;
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use super::operator::Operator;
use crate::Result;

/// Only pairs with `build[low.0] <= probe[low.1]` and `build[high.0] >= probe[high.1]` can match.
#[derive(Clone)]
pub struct RangeJoin {
    low: (usize, usize),
    high: (usize, usize),
    kind: JoinType,
    condition: JoinFilter,
    projection: Option<Arc<[usize]>>,
}

/// The side and the column of an operand, and whether it is widened for the comparison.
fn operand(value: &Arc<dyn PhysicalExpr>, condition: &JoinFilter) -> Option<(JoinSide, usize)> {
    let widened = value.downcast_ref::<CastExpr>().filter(|cast| cast.cast_type().is_integer());
    let column = widened.map_or(value, CastExpr::expr).downcast_ref::<Column>()?.index();
    let data_type = condition.schema().field(column).data_type();
    let is_ordered = !data_type.is_floating() && !data_type.is_nested() && !data_type.is_null();
    let own = condition.column_indices().get(column)?;
    (is_ordered && (widened.is_none() || data_type.is_signed_integer()))
        .then_some((own.side, own.index))
}

impl RangeJoin {
    pub fn of(operator: &Operator) -> Option<Self> {
        use JoinType::{Inner, Right, RightAnti, RightSemi};
        let is_served = matches!(operator.kind, Inner | Right | RightSemi | RightAnti);
        let condition = operator.filter.clone().filter(|_| is_served && !operator.has_keys())?;
        let (mut low, mut high) = (None, None);
        for term in split_conjunction(condition.expression()) {
            let Some(term) = term.downcast_ref::<BinaryExpr>() else { continue };
            let (less, more) = match term.op() {
                Comparison::Lt | Comparison::LtEq => (term.left(), term.right()),
                Comparison::Gt | Comparison::GtEq => (term.right(), term.left()),
                _ => continue,
            };
            match operand(less, &condition).zip(operand(more, &condition)) {
                Some(((JoinSide::Left, build), (JoinSide::Right, probe))) => {
                    low = low.or(Some((build, probe)))
                }
                Some(((JoinSide::Right, probe), (JoinSide::Left, build))) => {
                    high = high.or(Some((build, probe)))
                }
                _ => {}
            }
        }
        let (kind, projection) = (operator.kind, operator.projection.clone());
        Some(Self { low: low?, high: high?, kind, condition, projection })
    }

    /// `schema` is that of the build side.
    pub fn sorted(self, schema: &SchemaRef, batches: Vec<RecordBatch>) -> Result<Intervals> {
        let rows = concat_batches(schema, &batches)?;
        let (low, high) = (rows.column(self.low.0), rows.column(self.high.0));
        let order = sort_to_indices(low, None, None)?;
        let is_bounded = |row: &u32| low.is_valid(*row as usize) && high.is_valid(*row as usize);
        let order =
            UInt32Array::from_iter_values(order.values().iter().copied().filter(is_bounded));
        let compare = make_comparator(high, high, SortOptions::default())?;
        let highest = order.values().iter().scan(None, |best: &mut Option<u32>, &row| {
            *best = best.filter(|best| compare(*best as usize, row as usize).is_ge()).or(Some(row));
            *best
        });
        let reach = comparable(take(high, &UInt32Array::from_iter_values(highest), None)?)?;
        Ok(Intervals {
            lows: comparable(take(low, &order, None)?)?,
            reach,
            order,
            rows,
            join: self,
        })
    }
}

/// Integers of two widths may be compared.
fn comparable(values: ArrayRef) -> Result<ArrayRef> {
    Ok(match values.data_type().is_signed_integer() {
        true => arrow::compute::cast(&values, &arrow::datatypes::DataType::Int64)?,
        false => values,
    })
}

pub struct Intervals {
    join: RangeJoin,
    rows: RecordBatch,
    /// The rows that have both bounds, by their low one.
    order: UInt32Array,
    lows: ArrayRef,
    reach: ArrayRef,
}

/// The first of `places` for which `is_before` no longer holds.
fn partition_point(
    Range { mut start, mut end }: Range<usize>,
    is_before: impl Fn(usize) -> bool,
) -> usize {
    while start < end {
        let middle = start + (end - start) / 2;
        if is_before(middle) { start = middle + 1 } else { end = middle }
    }
    start
}

impl Intervals {
    /// For each probe row, the places in `order` that may match it.
    fn candidates(&self, probe: &RecordBatch) -> Result<Vec<Range<usize>>> {
        let [above, below] = [self.join.low.1, self.join.high.1].map(|it| probe.column(it).clone());
        let (above, below) = (comparable(above)?, comparable(below)?);
        let low = make_comparator(&self.lows, &above, SortOptions::default())?;
        let reach = make_comparator(&self.reach, &below, SortOptions::default())?;
        let run = |row| {
            let count =
                if above.is_valid(row) && below.is_valid(row) { self.order.len() } else { 0 };
            let end = partition_point(0..count, |place| low(place, row).is_le());
            // Few ranges overlap as a rule, so the start is looked for from the end, in growing steps.
            let falls_short = |place| reach(place, row).is_lt();
            let mut steps = (0..usize::BITS).map_while(|power| end.checked_sub(1 << power));
            let short = steps.find(|place| falls_short(*place));
            partition_point(short.map_or(0, |place| place + 1)..end, falls_short)..end
        };
        Ok((0..probe.num_rows()).map(run).collect())
    }

    /// The join's rows for one batch. Each step tries at most `batch_rows` pairs, and may give none.
    pub fn probed(
        self: Arc<Self>,
        probe: RecordBatch,
        schema: SchemaRef,
        batch_rows: usize,
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + use<>> {
        let runs = self.candidates(&probe)?.into_iter().zip(0..);
        let mut pairs = runs.flat_map(|(run, row)| run.map(move |place| (place, row)));
        let mut matched = Some(vec![false; probe.num_rows()]);
        Ok(std::iter::from_fn(move || {
            let some =
                pairs.by_ref().take(batch_rows).map(|(place, row)| (self.order.value(place), row));
            let (builds, probes): (Vec<u32>, Vec<u32>) = some.unzip();
            Some(match probes.is_empty() {
                true => self.rest(&probe, &matched.take()?, &schema),
                false => self.matches(&probe, [builds, probes], matched.as_mut()?, &schema),
            })
        }))
    }

    fn matches(
        &self,
        probe: &RecordBatch,
        pairs: [Vec<u32>; 2],
        matched: &mut [bool],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let (condition, [builds, probes]) = (&self.join.condition, pairs.map(UInt32Array::from));
        let operands = condition.column_indices().iter().map(|column| match column.side {
            JoinSide::Left => take(self.rows.column(column.index), &builds, None),
            _ => take(probe.column(column.index), &probes, None),
        });
        let operands = batch_of(condition.schema().clone(), operands.try_collect()?, probes.len())?;
        let holds = condition.expression().evaluate(&operands)?.into_array(probes.len())?;
        let holds: &BooleanArray = datafusion::common::cast::as_boolean_array(&holds)?;
        let (builds, probes) = (filter(&builds, holds)?, filter(&probes, holds)?);
        let rows = probes.as_primitive::<UInt32Type>().values();
        rows.iter().for_each(|row| matched[*row as usize] = true);
        match self.join.kind {
            JoinType::Inner | JoinType::Right => self.output(probe, Some(&builds), &probes, schema),
            _ => Ok(RecordBatch::new_empty(schema.clone())),
        }
    }

    /// The rows that say of a probe row whether it has a match.
    fn rest(
        &self,
        probe: &RecordBatch,
        matched: &[bool],
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let wanted = match self.join.kind {
            JoinType::Inner => return Ok(RecordBatch::new_empty(schema.clone())),
            kind => kind == JoinType::RightSemi,
        };
        let rows = matched.iter().positions(|it| *it == wanted).map(|row| row as u32);
        self.output(probe, None, &UInt32Array::from_iter_values(rows), schema)
    }

    fn output(
        &self,
        probe: &RecordBatch,
        builds: Option<&ArrayRef>,
        probes: &dyn Array,
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let has_build = matches!(self.join.kind, JoinType::Inner | JoinType::Right);
        let width = if has_build { self.rows.num_columns() } else { 0 };
        let column = |place: usize| {
            let place = self.join.projection.as_ref().map_or(place, |kept| kept[place]);
            match (place.checked_sub(width), builds) {
                (Some(place), _) => take(probe.column(place), probes, None),
                (None, Some(builds)) => take(self.rows.column(place), builds, None),
                (None, None) => {
                    Ok(new_null_array(self.rows.column(place).data_type(), probes.len()))
                }
            }
        };
        batch_of(
            schema.clone(),
            (0..schema.fields().len()).map(column).try_collect()?,
            probes.len(),
        )
    }
}
