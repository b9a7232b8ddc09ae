//! Turns the subqueries in a node's expressions into joins under the node.
//!
//! A condition that is just `EXISTS`, `NOT EXISTS` or `IN` becomes a semi or anti join. Any other
//! subquery adds columns to the node's input, and an expression over them takes its place. The
//! resolver has already made each scalar subquery give exactly one row, and has flattened the
//! subqueries inside subqueries. A join loses the order of its rows, so sorted ones are sorted again.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::config::ConfigOptions;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::expr::{Exists, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, Filter, Join, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, Subquery,
    lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::dependent;
use crate::Error;
use crate::nodes::{self, column, columns, new_id, subquery_of};
use crate::shared::{may_vary, share};

const USES_BOTH_SIDES: &str =
    "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.UNSUPPORTED_CORRELATED_EXPRESSION_IN_JOIN_CONDITION";

#[derive(Debug)]
pub struct SubqueriesToJoins;

impl AnalyzerRule for SubqueriesToJoins {
    fn name(&self) -> &str {
        "subqueries_to_joins"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        flatten(plan)
    }
}

/// The same plan with no subquery in any expression.
pub fn flatten(plan: LogicalPlan) -> Result<LogicalPlan> {
    let flattened = plan.transform_up(|node| {
        if !node.expressions().iter().any(has_subquery) {
            return Ok(Transformed::no(node));
        }
        let output = columns(&node);
        let node = match node {
            LogicalPlan::Filter(filter) => flatten_filter(filter)?,
            LogicalPlan::Join(join) => flatten_join(join)?,
            other => flatten_node(other)?,
        };
        nodes::project(node, output).map(Transformed::yes)
    });
    Ok(flattened?.data)
}

pub fn has_subquery(expr: &Expr) -> bool {
    nodes::contains(expr, |node| subquery_of(node).is_some())
}

fn flatten_filter(filter: Filter) -> Result<LogicalPlan> {
    let conditions = split_conjunction_owned(push_negations(filter.predicate)?);
    let (nested, plain): (Vec<_>, _) = conditions.into_iter().partition(has_subquery);
    let (input, order) = nodes::with_ordering(Arc::unwrap_or_clone(filter.input))?;
    let mut plan = nodes::filter(input, plain)?;
    for condition in nested {
        plan = match condition {
            Expr::Exists(test) => {
                let kind = if test.negated { JoinType::LeftAnti } else { JoinType::LeftSemi };
                dependent::join(plan, any_rows(&test.subquery)?, kind, Vec::new())?
            }
            Expr::InSubquery(test) if !test.negated && !has_subquery(&test.expr) => {
                let equalities = pairs(&test).into_iter().map(|(a, b)| a.eq(b)).collect();
                dependent::join(plan, rows(&test.subquery), JoinType::LeftSemi, equalities)?
            }
            other => {
                let condition = attach(&mut plan, other)?;
                nodes::filter(plan, vec![condition])?
            }
        };
    }
    Ok(nodes::sort(plan, order))
}

/// Moves each `NOT` through `AND` and `OR`, and into the subquery tests that it reaches.
fn push_negations(expr: Expr) -> Result<Expr> {
    let pushed = expr.transform_down(|node| match node {
        Expr::Not(operand) if has_subquery(&operand) => Ok(Transformed::yes(negated(*operand))),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right })
            if *right == lit(false) && has_subquery(&left) =>
        {
            Ok(Transformed::yes(negated(*left)))
        }
        other => Ok(Transformed::no(other)),
    });
    Ok(pushed?.data)
}

fn negated(expr: Expr) -> Expr {
    match expr {
        Expr::Exists(test) => Expr::Exists(Exists { negated: !test.negated, ..test }),
        Expr::InSubquery(test) => Expr::InSubquery(InSubquery { negated: !test.negated, ..test }),
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
            negated(*left).or(negated(*right))
        }
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            negated(*left).and(negated(*right))
        }
        Expr::Not(operand) => match *operand {
            Expr::Not(inner) => negated(*inner),
            other => other,
        },
        other => !other,
    }
}

/// Each subquery goes to the side whose columns it uses. An inner join can also filter afterwards.
fn flatten_join(join: Join) -> Result<LogicalPlan> {
    let (mut left, mut right) = (Arc::unwrap_or_clone(join.left), Arc::unwrap_or_clone(join.right));
    let keys = join.on.into_iter().map(|(left, right)| left.eq(right));
    let conditions = keys.chain(join.filter.into_iter().flat_map(split_conjunction_owned));
    if join.join_type == JoinType::Inner {
        let (nested, plain) = conditions.partition(has_subquery);
        return flatten(nodes::filter(nodes::join(left, right, JoinType::Inner, plain)?, nested)?);
    }
    let keeps_left = matches!(join.join_type, JoinType::Left | JoinType::Full | JoinType::LeftAnti);
    let mut to_one_side = |expr: Expr| {
        if subquery_of(&expr).is_none() {
            return Ok(Transformed::no(expr));
        }
        let uses = |side| nodes::references(&expr).iter().any(|id| nodes::has_column(side, id));
        let keeps_left = keeps_left && !uses(&right);
        let side = match (uses(&left), uses(&right)) {
            (_, false) => &mut left,
            (false, true) => &mut right,
            (true, true) => {
                let message =
                    "A subquery in this join's condition may use columns of only one side.";
                return Err(Error::new(USES_BOTH_SIDES, message).into());
            }
        };
        match &expr {
            // Spark runs such a test apart from the join, and then it can be NULL.
            Expr::InSubquery(test) if keeps_left && is_constant(test, side) => {
                membership(side, test, true).map(Transformed::yes)
            }
            _ => attach(side, expr).map(Transformed::yes),
        }
    };
    let conditions = conditions
        .map(|condition| Ok(push_negations(condition)?.transform_up(&mut to_one_side)?.data));
    let conditions = conditions.collect::<Result<_>>()?;
    nodes::join(left, right, join.join_type, conditions)
}

fn flatten_node(node: LogicalPlan) -> Result<LogicalPlan> {
    let input = node.inputs().first().copied().cloned();
    let input = input.ok_or_else(|| internal_datafusion_err!("a subquery in a leaf node"))?;
    let (mut input, order) = nodes::with_ordering(input)?;
    let names = NamePreserver::new(&node);
    let exprs = node.expressions().into_iter().map(|expr| {
        let name = names.save(&expr);
        Ok(name.restore(attach(&mut input, expr)?))
    });
    let exprs = exprs.collect::<Result<_>>()?;
    node.with_new_exprs(exprs, vec![nodes::sort(input, order)])
}

/// Joins the subqueries of `expr` to `plan`, and gives `expr` over the columns that this adds.
fn attach(plan: &mut LogicalPlan, expr: Expr) -> Result<Expr> {
    let attached = push_negations(expr)?.transform_up(|node| {
        let negate = |test: Expr, negated| if negated { !test } else { test };
        Ok(Transformed::yes(match &node {
            Expr::ScalarSubquery(subquery) => {
                let [value] = attach_row(plan, rows(subquery))?;
                value
            }
            Expr::Exists(test) => {
                negate(mark(plan, any_rows(&test.subquery)?, vec![])?, test.negated)
            }
            Expr::InSubquery(test) => {
                membership(plan, test, test.expr.as_literal().is_some_and(|it| it.is_null()))?
            }
            _ => return Ok(Transformed::no(node)),
        }))
    });
    Ok(attached?.data)
}

/// Adds the first `N` columns of a subquery that gives exactly one row. They take new ids, since
/// an expression may hold copies of one subquery.
fn attach_row<const N: usize>(plan: &mut LogicalPlan, row: LogicalPlan) -> Result<[Expr; N]> {
    let ids: [String; N] = std::array::from_fn(|_| new_id("subquery"));
    let renamed = columns(&row).into_iter().zip(&ids).map(|(value, id)| value.alias(id)).collect();
    *plan = dependent::apply(std::mem::take(plan), nodes::project(row, renamed)?)?;
    Ok(ids.map(|id| column(&id)))
}

/// Adds a column that says whether any of `rows` meets the conditions.
fn mark(plan: &mut LogicalPlan, rows: LogicalPlan, conditions: Vec<Expr>) -> Result<Expr> {
    let id = new_id("exists");
    let marked = dependent::join(std::mem::take(plan), rows, JoinType::LeftMark, conditions)?;
    let mut output = columns(&marked);
    let mark = output.pop().map(|mark| mark.alias(&id));
    *plan = nodes::project(marked, output.into_iter().chain(mark).collect())?;
    Ok(column(&id))
}

/// `IN` is true if some row is equal, and `NOT IN` if every row is known to differ. Where a NULL
/// leaves that open, Spark gives false for both, except in the few places that are `three_valued`.
fn membership(plan: &mut LogicalPlan, test: &InSubquery, three_valued: bool) -> Result<Expr> {
    let mut drawn = Vec::new();
    let pairs = pairs(test).into_iter().map(|(value, item)| {
        (if value.is_volatile() { nodes::as_column(value, &mut drawn) } else { value }, item)
    });
    let pairs: Vec<_> = pairs.collect();
    *plan = nodes::extend(std::mem::take(plan), drawn)?;
    let items = rows(&test.subquery);
    let is_read_twice = test.negated || three_valued;
    let items = if is_read_twice && may_vary(&items)? { share(items)? } else { items };
    let equalities = || pairs.iter().map(|(value, item)| value.clone().eq(item.clone()));
    let found = mark(plan, items.clone(), equalities().collect())?;
    if !is_read_twice {
        return Ok(found);
    }
    let open = if let [(value, item)] = pairs.as_slice() {
        let counts = [lit(1), item.clone()].map(|counted| count(counted).alias(new_id("count")));
        let counts = nodes::aggregate(items, Vec::new(), counts.into())?;
        let [all, known] = attach_row(plan, counts)?;
        known.lt(all.clone()).or(value.clone().is_null().and(all.gt(lit(0_i64))))
    } else {
        mark(plan, items, equalities().map(Expr::is_not_false).collect())?
    };
    let unknown = if three_valued { open.and(lit(ScalarValue::Boolean(None))) } else { open };
    Ok(if test.negated { !found.or(unknown) } else { found.or(unknown) })
}

/// Whether the test is the same for every row of `plan`, by constants that Spark would fold.
fn is_constant(test: &InSubquery, plan: &LogicalPlan) -> bool {
    test.subquery.outer_ref_columns.is_empty() && is_foldable(&test.expr, plan)
}

fn is_foldable(value: &Expr, plan: &LogicalPlan) -> bool {
    let is_constant_column = |id: &str| match plan {
        LogicalPlan::Projection(projection) => {
            let mut items = projection.schema.fields().iter().zip(&projection.expr);
            items.any(|(field, item)| field.name() == id && is_foldable(item, &projection.input))
        }
        LogicalPlan::Filter(_) | LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => {
            plan.inputs().into_iter().all(|input| is_foldable(&column(id), input))
        }
        _ => false,
    };
    !value.is_volatile()
        && !has_subquery(value)
        && nodes::references(value).into_iter().all(is_constant_column)
}

/// Each value left of `IN`, with its column of the subquery. Several values come as one struct.
fn pairs(test: &InSubquery) -> Vec<(Expr, Expr)> {
    let items = columns(&test.subquery.subquery);
    let values = match test.expr.as_ref() {
        Expr::ScalarFunction(row) if items.len() > 1 => row.args.clone(),
        single => vec![single.clone()],
    };
    values.into_iter().zip(items).collect()
}

fn rows(subquery: &Subquery) -> LogicalPlan {
    subquery.subquery.as_ref().clone()
}

/// A plan that has rows whenever the subquery has.
fn any_rows(subquery: &Subquery) -> Result<LogicalPlan> {
    let mut plan = subquery.subquery.as_ref();
    while let LogicalPlan::Projection(projection) = plan {
        plan = &projection.input;
    }
    // DataFusion's mark join needs its right side to have a column.
    let plan = nodes::project(plan.clone(), vec![lit(true).alias(new_id("row"))])?;
    if subquery.outer_ref_columns.is_empty() {
        return LogicalPlanBuilder::from(plan).limit(0, Some(1))?.build();
    }
    Ok(plan)
}
