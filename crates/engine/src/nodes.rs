//! Builders of DataFusion plan nodes whose columns are named by opaque ids.
//!
//! An id is never reused, so a column keeps its id through any number of nodes, and no node needs
//! qualifiers. A plan may carry more columns than its consumer uses.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::datatypes::DataType;
use bayou_types::schema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, JoinConstraint, NullEquality, Result};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    Aggregate, EmptyRelation, Expr, Filter, Join, JoinType, LogicalPlan, Projection, Sort,
    SortExpr, Subquery, Union, Window, WindowFrame,
};
use itertools::Itertools;

use crate::compiled::shallow;
use crate::logical::draws::drawn_once;
use crate::places::projection;

/// How much of a column's name its id repeats, for people who read plans.
const HINT_CHARS: usize = 16;

/// Ids are unique in the process, since callers combine plans that were resolved apart.
pub fn new_id(hint: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let hint = hint.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '_').take(HINT_CHARS);
    format!("#{}:{}", NEXT.fetch_add(1, Ordering::Relaxed), hint.collect::<String>())
}

pub fn column(id: &str) -> Expr {
    Expr::Column(Column::new_unqualified(id))
}

pub fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

pub fn has_column(plan: &LogicalPlan, id: &str) -> bool {
    plan.schema().has_column_with_unqualified_name(id)
}

pub fn unaliased(expr: &Expr) -> &Expr {
    if let Expr::Alias(alias) = expr { unaliased(&alias.expr) } else { expr }
}

pub fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery) => Some(subquery),
        Expr::Exists(exists) => Some(&exists.subquery),
        Expr::InSubquery(test) => Some(&test.subquery),
        _ => None,
    }
}

pub fn visit<'a>(expr: &'a Expr, mut visitor: impl FnMut(&'a Expr)) {
    // The walk fails only if the visitor does.
    let _ = expr.apply(|node| {
        visitor(node);
        Ok(TreeNodeRecursion::Continue)
    });
}

/// How many terms it has.
pub fn size(expr: &Expr) -> usize {
    let mut size = 0;
    visit(expr, |part| size += usize::from(!matches!(part, Expr::Alias(_))));
    size
}

pub fn contains(expr: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|node| Ok(test(node))).unwrap_or(false)
}

/// The ids of the columns that `expr` uses, and of the outer columns that its subqueries use.
pub fn references(expr: &Expr) -> HashSet<&str> {
    let mut ids = HashSet::new();
    visit(expr, |node| {
        if let Expr::Column(column) = node {
            ids.insert(column.name());
        }
        let outer = subquery_of(node).into_iter().flat_map(|s| &s.outer_ref_columns);
        ids.extend(outer.filter_map(outer_id));
    });
    ids
}

pub fn outer_id(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::OuterReferenceColumn(_, column) => Some(column.name()),
        _ => None,
    }
}

/// Replaces each outermost part of `expr` for which `replacement` gives one.
pub fn replace(expr: Expr, mut replacement: impl FnMut(&Expr) -> Option<Expr>) -> Result<Expr> {
    let replaced = expr.transform_down(|node| {
        Ok(match replacement(&node) {
            Some(new) => Transformed::new(new, true, TreeNodeRecursion::Jump),
            None => Transformed::no(node),
        })
    });
    Ok(replaced?.data)
}

/// Joins operands in a tree of logarithmic depth, keeping their order.
pub fn balanced(
    operands: impl IntoIterator<Item = Expr>,
    join: fn(Expr, Expr) -> Expr,
) -> Option<Expr> {
    operands.into_iter().tree_reduce(join)
}

pub fn one_row() -> LogicalPlan {
    let schema = Arc::new(DFSchema::empty());
    LogicalPlan::EmptyRelation(EmptyRelation { produce_one_row: true, schema })
}

pub fn project(input: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    projection(all_shallow(exprs, &input)?, Arc::new(input))
}

fn all_shallow(exprs: Vec<Expr>, input: &LogicalPlan) -> Result<Vec<Expr>> {
    exprs.into_iter().map(|expr| Ok(shallow(expr, input.schema())?)).collect()
}

/// The columns that have the first ids, under the second. The plan's own projection takes the new
/// names where it can, which saves the planner one.
pub fn rename(plan: LogicalPlan, ids: &[(&str, String)]) -> Result<LogicalPlan> {
    if let LogicalPlan::Projection(top) = &plan {
        let own = top.schema.fields().iter().map(|field| field.name().as_str());
        let mut values: HashMap<_, _> = own.zip(&top.expr).collect();
        let taken =
            ids.iter().map(|(old, new)| Some(values.remove(old)?.clone().unalias().alias(new)));
        if let Some(exprs) = taken.collect() {
            return projection(exprs, Arc::clone(&top.input));
        }
    }
    project(plan, ids.iter().map(|(old, new)| column(old).alias(new)).collect())
}

/// The input's columns, and `added` after them.
pub fn extend(input: LogicalPlan, added: Vec<Expr>) -> Result<LogicalPlan> {
    if added.is_empty() {
        return Ok(input);
    }
    let exprs = columns(&input).into_iter().chain(added).collect();
    project(input, exprs)
}

/// A column that holds `expr`. Its definition goes into `added`, unless it is a column already.
pub fn as_column(expr: Expr, added: &mut Vec<Expr>) -> Expr {
    if let Expr::Column(_) = expr {
        return expr;
    }
    let id = new_id("key");
    added.push(expr.alias(&id));
    column(&id)
}

/// A random condition becomes a column first, or the optimizer would move it under a join and
/// draw once for several rows.
pub fn filter(input: LogicalPlan, conditions: Vec<Expr>) -> Result<LogicalPlan> {
    let Some(condition) = balanced(conditions, Expr::and) else { return Ok(input) };
    if !condition.is_volatile() {
        let condition = shallow(condition, input.schema())?;
        return Filter::try_new(condition, Arc::new(input)).map(LogicalPlan::Filter);
    }
    let (random, fixed): (Vec<_>, _) =
        split_conjunction_owned(condition).into_iter().partition(Expr::is_volatile);
    let mut added = Vec::new();
    let drawn = balanced(random, Expr::and).map(|random| as_column(random, &mut added));
    filter(extend(filter(input, fixed)?, added)?, drawn.into_iter().collect())
}

pub fn join(
    left: LogicalPlan,
    right: LogicalPlan,
    kind: JoinType,
    conditions: Vec<Expr>,
) -> Result<LogicalPlan> {
    // With no condition at all, DataFusion takes any kind of join for a cross join.
    let always = (kind != JoinType::Inner).then(|| datafusion::logical_expr::lit(true));
    let condition = balanced(conditions, Expr::and).or(always);
    let both = left.schema().join(right.schema())?;
    let condition = condition.map(|condition| shallow(condition, &both)).transpose()?;
    let (left, right, nulls) = (Arc::new(left), Arc::new(right), NullEquality::NullEqualsNothing);
    Join::try_new(left, right, Vec::new(), condition, kind, JoinConstraint::On, nulls, false)
        .map(LogicalPlan::Join)
}

/// Whether values of the type can be keys. Arrow's row format breaks on a struct with no fields.
pub fn is_key_type(data_type: &DataType) -> bool {
    !schema::contains(data_type, |inner| match inner {
        DataType::Struct(fields) => fields.is_empty(),
        other => matches!(other, DataType::Map(..)),
    })
}

pub fn aggregate(input: LogicalPlan, keys: Vec<Expr>, calls: Vec<Expr>) -> Result<LogicalPlan> {
    if keys.is_empty() && calls.is_empty() {
        return Ok(one_row());
    }
    let (input, calls) = drawn_once(input, calls)?;
    let calls = all_shallow(calls, &input)?;
    Aggregate::try_new(Arc::new(input), keys, calls).map(LogicalPlan::Aggregate)
}

pub fn window(input: LogicalPlan, calls: Vec<Expr>) -> Result<LogicalPlan> {
    Window::try_new(all_shallow(calls, &input)?, Arc::new(input)).map(LogicalPlan::Window)
}

/// Adds a column that numbers each partition's rows from 1, as unsigned integers.
pub fn number_rows(
    input: LogicalPlan,
    partition_by: Vec<Expr>,
    order_by: Vec<SortExpr>,
) -> Result<(LogicalPlan, Expr)> {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.partition_by = partition_by;
    call.params.order_by = order_by;
    call.params.window_frame = WindowFrame::new(Some(true));
    let id = new_id("row");
    Ok((window(input, vec![Expr::from(call).alias(&id)])?, column(&id)))
}

/// Stacks branches, each a plan and the values that it gives to the columns `ids`.
pub fn union(branches: Vec<(LogicalPlan, Vec<Expr>)>, ids: &[String]) -> Result<LogicalPlan> {
    let named = branches.into_iter().map(|(plan, values)| {
        let values = values.into_iter().zip(ids).map(|(value, id)| value.alias(id));
        project(plan, values.collect()).map(Arc::new)
    });
    match <[_; 1]>::try_from(named.collect::<Result<Vec<_>>>()?) {
        Ok([only]) => Ok(Arc::unwrap_or_clone(only)),
        Err(several) => Union::try_new_with_loose_types(several).map(LogicalPlan::Union),
    }
}

/// Carries columns that projections dropped up to the top of `plan`, if it has them.
pub fn expose(plan: LogicalPlan, ids: &HashSet<&str>) -> Result<LogicalPlan> {
    let missing: HashSet<_> = ids.iter().copied().filter(|id| !has_column(&plan, id)).collect();
    if missing.is_empty() {
        return Ok(plan);
    }
    match plan {
        LogicalPlan::Projection(Projection { mut expr, input, .. }) => {
            let input = expose(Arc::unwrap_or_clone(input), &missing)?;
            expr.extend(
                missing.into_iter().sorted().filter(|id| has_column(&input, id)).map(column),
            );
            project(input, expr)
        }
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Unnest(_) => {
            let plan = plan.map_children(|input| expose(input, &missing).map(Transformed::yes))?;
            plan.data.recompute_schema()
        }
        other => Ok(other),
    }
}

/// The order of a plan's rows.
pub fn ordering(plan: &LogicalPlan) -> &[SortExpr] {
    match plan {
        LogicalPlan::Sort(sort) => &sort.expr,
        LogicalPlan::Projection(projection) => ordering(&projection.input),
        LogicalPlan::Filter(filter) => ordering(&filter.input),
        LogicalPlan::Limit(limit) => ordering(&limit.input),
        _ => &[],
    }
}

/// The plan with the columns that it is sorted by, and its order.
pub fn with_ordering(plan: LogicalPlan) -> Result<(LogicalPlan, Vec<SortExpr>)> {
    let order = ordering(&plan).to_vec();
    let plan = expose(plan, &order.iter().flat_map(|key| references(&key.expr)).collect())?;
    Ok((plan, order))
}

/// The same rows, for one who will sort them anyway.
pub fn unsorted(plan: LogicalPlan) -> Result<LogicalPlan> {
    match plan {
        LogicalPlan::Sort(sort) => Ok(Arc::unwrap_or_clone(sort.input)),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => {
            Ok(plan.map_children(|input| unsorted(input).map(Transformed::yes))?.data)
        }
        other => Ok(other),
    }
}

pub fn sort(input: LogicalPlan, order: Vec<SortExpr>) -> LogicalPlan {
    match order.is_empty() {
        true => input,
        false => LogicalPlan::Sort(Sort { expr: order, input: Arc::new(input), fetch: None }),
    }
}
