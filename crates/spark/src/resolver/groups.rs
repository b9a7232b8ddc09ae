//! The aggregation under a grouped `SELECT`.
//!
//! Expressions are first resolved over the input's rows. `Groups::lift` then rewrites each over
//! the groups: keys and aggregate calls become columns, and any input column left is an error.
//! Grouping sets repeat each row once per set, with NULL for the keys that the set lacks.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::DataType;
use bayou_engine::nodes::{self, column, new_id};
use bayou_types::backticked;
use datafusion::catalog::MemTable;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{
    Expr, ExprSchemable, JoinType, LogicalPlan, SortExpr, cast, lit, when,
};
use indexmap::IndexMap;

use super::context::Clause;
use super::equivalence::is_equivalent;
use super::read::scan;
use super::scope::{Column, Scope};
use super::select::Output;
use super::sort::comparable;
use crate::limits::MAX_KEYS_IN_SETS;
use crate::types::Typed;
use crate::{Error, Result};

pub struct GroupingCall {
    pub id: String,
    pub keys: Vec<Expr>,
    /// `grouping` and not `grouping_id`.
    pub is_single: bool,
}

struct Key {
    written: Expr,
    /// The same value, with one form for all floats that are equal.
    normal: Expr,
    /// Its column inside the aggregation.
    id: String,
}

pub struct Groups<'a> {
    input: &'a Scope,
    keys: Vec<Key>,
    /// For each key as it was written, its place among those, which are distinct.
    places: Vec<usize>,
    calls: IndexMap<Expr, String>,
}

impl Key {
    /// Its column above the aggregation. An input column keeps its id, which subqueries may use.
    fn output(&self) -> &str {
        self.written.try_as_col().map_or(&self.id, |own| own.name())
    }
}

impl<'a> Groups<'a> {
    pub fn new(keys: Vec<Typed>, input: &'a Scope) -> Result<Self> {
        let mut groups =
            Self { input, keys: Vec::new(), places: Vec::new(), calls: IndexMap::new() };
        for value in keys {
            let known = groups.find(&value.expr);
            groups.places.push(known.unwrap_or(groups.keys.len()));
            if known.is_none() {
                let written = value.expr.clone();
                let normal = comparable(value, "GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE")?.expr;
                groups.keys.push(Key { written, normal, id: new_id("key") });
            }
        }
        Ok(groups)
    }

    fn find(&self, expr: &Expr) -> Option<usize> {
        self.keys.iter().position(|key| is_equivalent(&key.written, expr))
    }

    pub fn columns_in_keys(&self) -> HashSet<String> {
        self.keys
            .iter()
            .flat_map(|key| nodes::references(&key.written))
            .map(str::to_owned)
            .collect()
    }

    pub fn columns_that_are_keys(&self) -> HashSet<String> {
        self.keys.iter().map(|key| key.output().to_owned()).collect()
    }

    pub fn lift_output(&mut self, output: &mut Output) -> Result<()> {
        let items = output.items.iter_mut().map(|item| (&mut item.value.expr, Clause::Select));
        let lists = output.expansions.iter_mut().map(|rows| (&mut rows.list, Clause::Select));
        let keys = output.sort_keys.iter_mut().map(|key| (&mut key.value.expr, Clause::Other));
        for (expr, clause) in items.chain(lists).chain(keys) {
            *expr = self.lift(std::mem::take(expr), clause)?;
        }
        Ok(())
    }

    pub fn lift(&mut self, expr: Expr, clause: Clause) -> Result<Expr> {
        let is_constant = expr.as_literal().is_some();
        let lifted = nodes::replace(expr, |part| match part {
            Expr::AggregateFunction(_) => {
                Some(column(self.calls.entry(part.clone()).or_insert_with(|| new_id("aggregate"))))
            }
            // A function may need its argument to stay a literal.
            Expr::Literal(..) if !is_constant => None,
            _ => self.keys.get(self.find(part)?).map(|key| column(key.output())),
        })?;
        let used = nodes::references(&lifted);
        let is_key = |id: &str| self.keys.iter().any(|key| key.output() == id);
        match self.input.columns.iter().find(|c| used.contains(c.id.as_str()) && !is_key(&c.id)) {
            Some(stray) => Err(self.ungrouped(stray, clause)),
            None => Ok(lifted),
        }
    }

    fn ungrouped(&self, stray: &Column, clause: Clause) -> Error {
        let class = match clause {
            Clause::Select if self.keys.is_empty() => "MISSING_GROUP_BY",
            Clause::Select => "MISSING_AGGREGATION",
            _ => "UNRESOLVED_COLUMN.WITH_SUGGESTION",
        };
        let name = backticked(&stray.name);
        let message =
            format!("{name} has many values in a group. Group by it, or use any_value({name}).");
        Error::new(class, message)
    }

    pub fn build(
        self,
        input: LogicalPlan,
        sets: Option<&[Vec<usize>]>,
        grouping_calls: Vec<GroupingCall>,
    ) -> Result<LogicalPlan> {
        let mut values: Vec<_> = self.keys.iter().map(|key| key.normal.clone()).collect();
        let (mut input, order) = nodes::with_ordering(input)?;
        let (mut group_by, mut output) = (Vec::new(), IndexMap::new());
        if let Some(sets) = sets {
            let (repeated, number, missing) = self.repeat(input, sets)?;
            for (position, value) in values.iter_mut().enumerate() {
                *value = when(self.bit(&missing, position).eq(lit(0_i64)), value.clone()).end()?;
            }
            for call in grouping_calls {
                output.insert(call.id.clone(), self.grouping_value(&call, &missing)?);
            }
            (input, group_by) = (repeated, vec![number, missing]);
        } else if !grouping_calls.is_empty() {
            return Err(misplaced_grouping());
        }
        let mut added = Vec::new();
        for (key, value) in self.keys.iter().zip(values) {
            added.push(value.alias(&key.id));
            group_by.push(column(&key.id));
            output.entry(key.output().to_owned()).or_insert_with(|| column(&key.id));
        }
        let mut calls = Vec::new();
        for (mut call, id) in self.calls {
            output.insert(id.clone(), in_order(&mut call, &order, &id, &input)?);
            calls.push(call.alias(id));
        }
        let plan = nodes::aggregate(nodes::extend(input, added)?, group_by, calls)?;
        Ok(nodes::project(plan, output.into_iter().map(|(id, value)| value.alias(id)).collect())?)
    }

    /// Each row once per set, with the set's number and the bits of its missing keys.
    fn repeat(&self, input: LogicalPlan, sets: &[Vec<usize>]) -> Result<(LogicalPlan, Expr, Expr)> {
        if self.keys.len() > MAX_KEYS_IN_SETS {
            let message = format!("Grouping sets can have at most {MAX_KEYS_IN_SETS} keys.");
            return Err(Error::new("GROUPING_SIZE_LIMIT_EXCEEDED", message));
        }
        let bits = |set: &Vec<usize>| {
            let has = |place: usize| set.iter().any(|at| self.places.get(*at) == Some(&place));
            (0..self.keys.len()).fold(0, |bits, place| bits << 1 | i64::from(!has(place)))
        };
        let numbers: ArrayRef = Arc::new(Int64Array::from_iter_values(0..sets.len() as i64));
        let missing: ArrayRef = Arc::new(Int64Array::from_iter_values(sets.iter().map(bits)));
        let batch = RecordBatch::try_from_iter([("set", numbers), ("missing", missing)])?;
        let table =
            scan("grouping_sets", Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))?;
        let [number, missing] = table.scope.columns.as_slice() else {
            return Err(Error::internal("the table of grouping sets lost a column"));
        };
        Ok((
            nodes::join(table.plan, input, JoinType::Inner, Vec::new())?,
            number.expr(),
            missing.expr(),
        ))
    }

    fn bit(&self, missing: &Expr, position: usize) -> Expr {
        (missing.clone() >> lit((self.keys.len() - 1 - position) as i64)) & lit(1_i64)
    }

    fn grouping_value(&self, call: &GroupingCall, missing: &Expr) -> Result<Expr> {
        let mut places = call.keys.iter().map(|key| self.find(key));
        if call.is_single {
            let position = places.next().flatten().ok_or_else(|| {
                Error::new("GROUPING_COLUMN_MISMATCH", "grouping takes a key of GROUP BY.")
            })?;
            return Ok(cast(self.bit(missing, position), DataType::Int8));
        }
        if !call.keys.is_empty() && !places.eq((0..self.keys.len()).map(Some)) {
            let message = "grouping_id takes all the keys of GROUP BY in order, or nothing.";
            return Err(Error::new("GROUPING_ID_COLUMN_MISMATCH", message));
        }
        Ok(missing.clone())
    }
}

/// Spark feeds an aggregate its rows in the order of a sorted input. A call that can be given that
/// order keeps it on all cores and through spills, with no sort below. Returns the call's value.
fn in_order(call: &mut Expr, order: &[SortExpr], id: &str, input: &LogicalPlan) -> Result<Expr> {
    if order.is_empty() {
        return Ok(column(id));
    }
    let data_type = call.get_type(input.schema())?;
    let Expr::AggregateFunction(AggregateFunction { func, params }) = call else {
        return Ok(column(id));
    };
    // Between batches, DataFusion's aggregates put NULL last inside an array or a struct.
    let key = |key: &SortExpr| {
        let value = Typed::new(key.expr.clone(), key.expr.get_type(input.schema())?);
        Result::Ok(match value.data_type.is_nested() {
            true => sort_key(value, !key.asc, key.nulls_first).expr.sort(true, true),
            false => key.clone(),
        })
    };
    let order = order.iter().map(key).collect::<Result<Vec<_>>>()?;
    match func.name() {
        "first_value" | "last_value" => params.order_by = order,
        "collect_list" | "array_agg" if !params.distinct => {
            *func = array_agg_udaf();
            params.order_by = order;
            params.null_treatment = Some(NullTreatment::IgnoreNulls);
            let empty = lit(ScalarValue::new_default(&data_type)?);
            return Ok(when(column(id).is_null(), empty).otherwise(column(id))?);
        }
        _ => {}
    }
    Ok(column(id))
}

/// Bytes that sort as the values do.
pub fn sort_key(value: Typed, descending: bool, nulls_first: bool) -> Typed {
    use arrow::row::{RowConverter, SortField};
    let recipe = crate::recipe::Builder::SortKey(descending, nulls_first).recipe([&value], None);
    let options = arrow::compute::SortOptions { descending, nulls_first };
    let field = SortField::new_with_options(value.data_type.clone(), options);
    let name = format!("sort_key({options})");
    let kernel = crate::types::kernel::Kernel::columns(name, DataType::Binary, move |batch| {
        let rows = RowConverter::new(vec![field.clone()])?.convert_columns(&batch.expanded()?)?;
        Ok(std::sync::Arc::new(rows.try_into_binary()?))
    });
    kernel.seeing_nulls().call(vec![value], &recipe)
}

pub fn misplaced_grouping() -> Error {
    let message =
        "grouping(key) and grouping_id() need a query with ROLLUP, CUBE or GROUPING SETS.";
    Error::new("UNSUPPORTED_GROUPING_EXPRESSION", message)
}
