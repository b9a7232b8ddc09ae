//! How many rows a step of a plan is likely to give, and what values its columns have.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use datafusion::common::{Column, ColumnStatistics, ScalarValue};
use datafusion::logical_expr::{Expr, FetchType, Join, JoinType, LogicalPlan};
use itertools::{Itertools, izip};

use crate::marks::{Mark, mark_of};
use crate::scans;

#[derive(Clone, Debug, Default)]
pub struct Estimate {
    pub rows: f64,
    pub columns: HashMap<Column, Values>,
}

/// What is known of a column. Filters narrow only its range: a key still has the same chance of
/// matching another table's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Values {
    /// The rows of the table that it comes from.
    pub table_rows: f64,
    /// The rows of the step of which it was asked.
    pub rows: f64,
    /// Known for whole numbers and dates that have no more room between their bounds than rows.
    pub distinct: Option<f64>,
    pub range: Option<(f64, f64)>,
    /// The share of rows that have none.
    pub nulls: Option<f64>,
    /// Whether an aggregate call gave it.
    pub is_total: bool,
}

/// A value's place among those of its type.
pub fn number(value: &ScalarValue) -> Option<f64> {
    let value = match value {
        ScalarValue::Date32(days) => return days.map(f64::from),
        ScalarValue::TimestampMicrosecond(micros, _) => return micros.map(|it| it as f64),
        _ if value.data_type().is_numeric() => value.cast_to(&DataType::Float64).ok()?,
        _ => return None,
    };
    let ScalarValue::Float64(number) = value else { return None };
    number.filter(|number| number.is_finite())
}

impl Values {
    fn of(statistics: &ColumnStatistics, data_type: &DataType, rows: f64) -> Self {
        let [min, max] = [&statistics.min_value, &statistics.max_value];
        let range = min.get_value().and_then(number).zip(max.get_value().and_then(number));
        let range = range.filter(|(min, max)| min <= max);
        let is_whole = data_type.is_integer() || *data_type == DataType::Date32;
        let room = range.filter(|_| is_whole).map(|(min, max)| max - min + 1.0);
        let nulls = statistics.null_count.get_value().map(|nulls| *nulls as f64 / rows.max(1.0));
        let distinct = room.filter(|room| *room <= rows);
        Self { table_rows: rows, rows, distinct, range, nulls, is_total: false }
    }

    pub fn is_nearly_unique(&self) -> bool {
        self.distinct.is_some_and(|distinct| distinct * 10.0 >= self.table_rows)
    }

    fn most_distinct(&self) -> f64 {
        let width = self.distinct.and(self.range).map(|(min, max)| max - min + 1.0);
        width.into_iter().fold(self.distinct.unwrap_or(self.table_rows), f64::min).max(1.0)
    }
}

/// Of how many pairs of rows one is likely to agree in all these pairs of keys.
///
/// What a filter leaves of the keys with the wider range is taken to lie within the narrower, as
/// people ask a calendar for days that have sales. Where nothing is known, the keys are taken to be
/// unique in the smaller table.
pub fn key_domain(keys: &[[Values; 2]]) -> f64 {
    let smaller = |[left, right]: &[Values; 2]| left.table_rows.min(right.table_rows).max(1.0);
    let domain = |pair: &[Values; 2]| {
        let narrower = pair.iter().filter_map(|values| values.distinct).reduce(f64::min);
        // But no filter is taken to leave more than half of them.
        let left = pair.iter().filter_map(|values| Some(values.distinct?.min(values.rows * 2.0)));
        narrower.map_or_else(|| smaller(pair), |narrower| left.fold(narrower, f64::max))
    };
    // The parts of a key are seldom independent.
    let most = keys.iter().map(|pair| smaller(pair).max(domain(pair))).fold(1.0, f64::max);
    keys.iter().map(domain).product::<f64>().min(most)
}

impl Estimate {
    /// `inputs` are those of the plan's own, in order.
    pub fn of(plan: &LogicalPlan, inputs: Vec<Self>) -> Option<Self> {
        let rows = inputs.iter().map(|input| input.rows).sum::<f64>();
        let mut inputs = inputs.into_iter();
        let named = |rows, values: &mut dyn Iterator<Item = Values>| Self {
            rows,
            columns: plan.schema().columns().into_iter().zip(values).collect(),
        };
        Some(match plan {
            LogicalPlan::TableScan(scan) => {
                let statistics = scans::statistics(scan)?;
                let rows = *statistics.num_rows.get_value()? as f64;
                let columns = izip!(&statistics.column_statistics, plan.schema().fields());
                named(rows, &mut columns.map(|(it, field)| Values::of(it, field.data_type(), rows)))
            }
            LogicalPlan::Values(list) => named(list.values.len() as f64, &mut [].into_iter()),
            LogicalPlan::EmptyRelation(_) => named(1.0, &mut [].into_iter()),
            LogicalPlan::Projection(projection) => {
                let input = inputs.next()?;
                named(rows, &mut projection.expr.iter().map(|value| input.values(value)))
            }
            LogicalPlan::Filter(filter) => inputs.next()?.filtered(&filter.predicate),
            LogicalPlan::Aggregate(aggregate) => {
                let (input, keys) = (inputs.next()?, &aggregate.group_expr);
                let groups = input.groups(keys);
                let total = Values { table_rows: groups, is_total: true, ..Values::default() };
                let keys = keys.iter().map(|key| input.values(key));
                named(groups, &mut keys.chain(std::iter::repeat(total)))
            }
            LogicalPlan::Join(join) => Self::of_join(join, inputs.next()?, inputs.next()?),
            LogicalPlan::Union(union) => {
                let (first, columns) = (inputs.next()?, union.inputs.first()?.schema().columns());
                let values = columns.into_iter().map(|it| first.values(&Expr::Column(it)));
                named(rows, &mut values.map(|values| Values { range: None, ..values }))
            }
            LogicalPlan::Limit(limit) => match limit.get_fetch_type() {
                Ok(FetchType::Literal(most)) => inputs.next()?.cut(most),
                _ => inputs.next()?,
            },
            LogicalPlan::Sort(sort) => inputs.next()?.cut(sort.fetch),
            _ => inputs.next()?,
        })
    }

    /// Of a plan whose joins have been arranged.
    pub fn of_tree(plan: &LogicalPlan) -> Option<Self> {
        let inputs = plan.inputs().into_iter().map(Self::of_tree).collect::<Option<_>>()?;
        let estimate = Self::of(plan, inputs)?;
        Some(match mark_of(plan) {
            Some((_, Mark::Rows(rows))) => Self { rows: rows as f64, ..estimate },
            _ => estimate,
        })
    }

    /// Keys from tables of one size are taken to be from one table, which has no more groups than rows.
    pub fn groups(&self, keys: &[Expr]) -> f64 {
        let keys = keys.iter().map(|key| self.values(key));
        let keys = keys.sorted_by(|a, b| a.table_rows.total_cmp(&b.table_rows)).collect_vec();
        let of_table = |keys: &[Values]| {
            let groups = keys.iter().map(Values::most_distinct).product::<f64>();
            keys.iter().map(|key| key.table_rows.max(1.0)).fold(groups, f64::min)
        };
        let tables = keys.chunk_by(|a, b| a.table_rows == b.table_rows);
        tables.map(of_table).product::<f64>().min(self.rows.max(1.0))
    }

    fn cut(self, most: Option<usize>) -> Self {
        Self { rows: most.map_or(self.rows, |most| self.rows.min(most as f64)), ..self }
    }

    fn of_join(join: &Join, mut left: Self, mut right: Self) -> Self {
        use JoinType::*;
        let keys = join
            .on
            .iter()
            .map(|(of_left, of_right)| [left.values(of_left), right.values(of_right)]);
        let (domain, [l, r]) = (key_domain(&keys.collect_vec()), [left.rows, right.rows]);
        // A test for NULL above an outer join looks for the rows without a match, often most.
        for (side, kind) in [(&mut left, Right), (&mut right, Left)] {
            let padded =
                side.columns.values_mut().filter(|_| [kind, Full].contains(&join.join_type));
            padded.for_each(|values| values.nulls = Some(0.5));
        }
        left.columns.extend(right.columns);
        let pairs = Self { rows: l * r / domain, ..left };
        let pairs = join.filter.iter().fold(pairs, Self::filtered);
        let rows = match join.join_type {
            Inner => pairs.rows,
            Left => pairs.rows.max(l),
            Right => pairs.rows.max(r),
            Full => pairs.rows.max(l).max(r),
            LeftSemi => pairs.rows.min(l),
            RightSemi => pairs.rows.min(r),
            LeftAnti | LeftMark => l,
            RightAnti | RightMark => r,
        };
        Self { rows, ..pairs }
    }

    /// A function of one column is taken to have as many values as that column.
    pub fn values(&self, value: &Expr) -> Values {
        let unknown = Values { table_rows: self.rows, ..Values::default() };
        let values = match value {
            Expr::Column(column) => self.columns.get(column).copied().unwrap_or(unknown),
            Expr::Alias(alias) => self.values(&alias.expr),
            Expr::Cast(cast) if cast.field.data_type().is_numeric() => self.values(&cast.expr),
            Expr::Literal(..) => Values { distinct: Some(1.0), ..unknown },
            _ => {
                let only = value.column_refs().into_iter().exactly_one().ok();
                let values = only.and_then(|column| self.columns.get(column));
                values.map_or(unknown, |values| Values { range: None, nulls: None, ..*values })
            }
        };
        Values { rows: self.rows, ..values }
    }
}
