//! Runs a correlated plan for all values of its outer columns at once.
//!
//! The outer columns are the plan's parameters. Binding gives a plan with no outer references and
//! one more column for each parameter: its rows with given values there are the rows that the
//! original gives for those values. The columns come from a filter that equates each parameter
//! with an inner value, or else from a join with the distinct values on the outer side. Each node
//! above then keeps the values apart: an aggregate groups by them, a limit counts within them.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use bayou_types::schema;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result, internal_err};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprSchemable, FetchType, Filter, Join, JoinType, Limit, LogicalPlan,
    Operator, SkipType, Union, Window, binary_expr, lit, when,
};
use itertools::Itertools;

use super::dependent;
use crate::Error;
use crate::nodes::{self, column, columns, has_column, new_id, outer_id};
use crate::shared::{may_vary, share};

const UNSUPPORTED_TYPE: &str =
    "UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY.UNSUPPORTED_CORRELATED_REFERENCE_DATA_TYPE";

/// A bound plan, and the column that holds each parameter.
type Bound = (LogicalPlan, Vec<Expr>);

pub fn outer_reference(id: &str, data_type: DataType) -> Expr {
    Expr::OuterReferenceColumn(
        Arc::new(Field::new(id, data_type, true)),
        Column::new_unqualified(id),
    )
}

/// The distinct outer references in a plan that has no subqueries.
pub fn outer_references(plan: &LogicalPlan) -> Vec<Expr> {
    let mut found = Vec::new();
    // The walk fails only if the visitor does.
    let _ = plan.apply(|node| {
        node.apply_expressions(|expr| {
            nodes::visit(expr, |part| {
                if outer_id(part).is_some() && !found.contains(part) {
                    found.push(part.clone());
                }
            });
            Ok(TreeNodeRecursion::Continue)
        })
    });
    found
}

pub struct Parameters {
    outer: LogicalPlan,
    /// The outer side with the same rows for every reader, once binding reads it for the values.
    read_again: OnceCell<LogicalPlan>,
    references: Vec<Expr>,
}

impl Parameters {
    pub fn new(outer: LogicalPlan, inner: &LogicalPlan) -> Self {
        let mut references = outer_references(inner);
        references.retain(|reference| outer_id(reference).is_some_and(|id| has_column(&outer, id)));
        Self { outer, read_again: OnceCell::new(), references }
    }

    /// The outer side, and the conditions that join each of its rows to its rows of a bound plan.
    pub fn matching(self, values: &[Expr]) -> (LogicalPlan, Vec<Expr>) {
        let conditions = self.same_values(&self.outer_columns(), values);
        (self.read_again.into_inner().unwrap_or(self.outer), conditions)
    }

    /// A value can be NULL only if it comes from the outer side.
    fn same_values(&self, left: &[Expr], right: &[Expr]) -> Vec<Expr> {
        let op = self.read_again.get().map_or(Operator::Eq, |_| Operator::IsNotDistinctFrom);
        left.iter().zip(right).map(|(a, b)| binary_expr(a.clone(), op, b.clone())).collect()
    }

    fn outer_columns(&self) -> Vec<Expr> {
        self.references.iter().filter_map(outer_id).map(column).collect()
    }

    fn occur_in(&self, plan: &LogicalPlan) -> bool {
        outer_references(plan).iter().any(|reference| self.references.contains(reference))
    }

    fn substitute(&self, expr: Expr, values: &[Expr]) -> Result<Expr> {
        substitute(expr, &self.references, values)
    }

    fn substitute_all(&self, exprs: Vec<Expr>, values: &[Expr]) -> Result<Vec<Expr>> {
        exprs.into_iter().map(|expr| self.substitute(expr, values)).collect()
    }

    /// The distinct values of the parameters.
    fn domain(&self) -> Result<Bound> {
        for reference in &self.references {
            let data_type = reference.get_type(self.outer.schema())?;
            if !nodes::is_key_type(&data_type) {
                let message = format!(
                    "This subquery cannot use an outer {}. Select the part it needs first.",
                    schema::sql_name(&data_type)
                );
                return Err(Error::new(UNSUPPORTED_TYPE, message).into());
            }
        }
        let (renamed, values) = renamed(self.outer_columns());
        let outer = match self.read_again.get() {
            Some(outer) => outer.clone(),
            None if may_vary(&self.outer)? => share(self.outer.clone())?,
            None => self.outer.clone(),
        };
        let plan = nodes::project(self.read_again.get_or_init(|| outer).clone(), renamed)?;
        Ok((nodes::aggregate(plan, values.clone(), Vec::new())?, values))
    }

    pub fn bind(&self, plan: LogicalPlan) -> Result<Bound> {
        if self.references.is_empty() {
            return Ok((plan, Vec::new()));
        }
        if !self.occur_in(&plan) {
            let (domain, values) = self.domain()?;
            return Ok((nodes::join(domain, plan, JoinType::Inner, Vec::new())?, values));
        }
        match plan {
            LogicalPlan::Filter(filter) => self.bind_filter(filter),
            LogicalPlan::Projection(projection) => {
                let (input, values) = self.bind_input(projection.input)?;
                let exprs = self.substitute_all(projection.expr, &values)?;
                Ok((nodes::project(input, [exprs, values.clone()].concat())?, values))
            }
            LogicalPlan::Aggregate(ref aggregate) if aggregate.group_expr.is_empty() => {
                self.bind_single_row(plan)
            }
            LogicalPlan::Aggregate(_) => self.bind_groups(plan),
            LogicalPlan::Window(window) => self.bind_window(window),
            LogicalPlan::Sort(sort) => self.bind_input(sort.input),
            LogicalPlan::Limit(limit) => self.bind_limit(limit),
            LogicalPlan::Union(union) => self.bind_union(union),
            LogicalPlan::Join(join) => self.bind_join(join),
            LogicalPlan::Unnest(unnest) => {
                let (input, values) = self.bind_input(Arc::clone(&unnest.input))?;
                let plan = LogicalPlan::Unnest(unnest)
                    .map_children(|_| Ok(Transformed::yes(input.clone())))?;
                Ok((plan.data.recompute_schema()?, values))
            }
            _ => {
                let what = "A column of an outer query inside WITH RECURSIVE or a Python function";
                Err(Error::lacking(what).into())
            }
        }
    }

    fn bind_input(&self, input: Arc<LogicalPlan>) -> Result<Bound> {
        self.bind(Arc::unwrap_or_clone(input))
    }

    fn bind_filter(&self, filter: Filter) -> Result<Bound> {
        let mut conditions = split_conjunction_owned(filter.predicate);
        let equated = self.references.iter().map(|parameter| {
            conditions.iter().find_map(|condition| equated_with(condition, parameter))
        });
        let (input, values) = match equated.collect::<Option<Vec<_>>>() {
            Some(keys) if !self.occur_in(&filter.input) => {
                let is_used = |condition: &Expr| {
                    let mut pairs = self.references.iter().zip(&keys);
                    pairs.any(|(p, key)| equated_with(condition, p).as_ref() == Some(key))
                };
                conditions.retain(|condition| !is_used(condition));
                let (keys, values) = renamed(keys);
                conditions.extend(values.iter().cloned().map(Expr::is_not_null));
                (nodes::extend(Arc::unwrap_or_clone(filter.input), keys)?, values)
            }
            _ => self.bind_input(filter.input)?,
        };
        Ok((nodes::filter(input, self.substitute_all(conditions, &values)?)?, values))
    }

    /// Binds an aggregate by grouping it. Values of the parameters that have no input get no row.
    pub fn bind_groups(&self, plan: LogicalPlan) -> Result<Bound> {
        let LogicalPlan::Aggregate(aggregate) = plan else { return self.bind(plan) };
        let (input, values) = self.bind_input(aggregate.input)?;
        let keys = [self.substitute_all(aggregate.group_expr, &values)?, values.clone()].concat();
        let calls = self.substitute_all(aggregate.aggr_expr, &values)?;
        Ok((nodes::aggregate(input, keys, calls)?, values))
    }

    /// An aggregate without keys gives a row for every value of the parameters.
    fn bind_single_row(&self, plan: LogicalPlan) -> Result<Bound> {
        let (domain, values) = self.domain()?;
        let retargeted = self.references.iter().zip(&values).map(|pair| match pair {
            (Expr::OuterReferenceColumn(field, _), Expr::Column(value)) => {
                outer_reference(value.name(), field.data_type().clone())
            }
            (other, _) => other.clone(),
        });
        let retargeted: Vec<_> = retargeted.collect();
        Ok((dependent::apply(domain, substitute_in(plan, &self.references, &retargeted)?)?, values))
    }

    fn bind_window(&self, window: Window) -> Result<Bound> {
        let (input, values) = self.bind_input(window.input)?;
        let partitioned =
            self.substitute_all(window.window_expr, &values)?.into_iter().map(|call| {
                nodes::replace(call, |node| {
                    let Expr::WindowFunction(function) = node else { return None };
                    let mut function = function.clone();
                    function.params.partition_by.extend(values.iter().cloned());
                    Some(Expr::WindowFunction(function))
                })
            });
        Ok((nodes::window(input, partitioned.collect::<Result<_>>()?)?, values))
    }

    fn bind_limit(&self, limit: Limit) -> Result<Bound> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return internal_err!("a limit that is not a constant");
        };
        let (input, order) = nodes::with_ordering(Arc::unwrap_or_clone(limit.input))?;
        let (input, values) = self.bind(input)?;
        let (numbered, number) = nodes::number_rows(input, values.clone(), order)?;
        let last = fetch.map(|fetch| number.clone().lt_eq(lit(skip.saturating_add(fetch) as u64)));
        let bounds = last.into_iter().chain([number.gt(lit(skip as u64))]).collect();
        Ok((nodes::filter(numbered, bounds)?, values))
    }

    fn bind_union(&self, union: Union) -> Result<Bound> {
        let value_ids = self.references.iter().map(|_| new_id("outer")).collect_vec();
        let ids = union.schema.fields().iter().map(|field| field.name()).chain(&value_ids);
        let branches = union.inputs.iter().map(|input| {
            let (plan, values) = self.bind_input(Arc::clone(input))?;
            Ok((plan, [columns(input), values].concat()))
        });
        let plan = nodes::union(branches.collect::<Result<_>>()?, &ids.cloned().collect_vec())?;
        Ok((plan, value_ids.iter().map(|id| column(id)).collect()))
    }

    /// A side whose unmatched rows the join keeps must have them for every value.
    fn bind_join(&self, join: Join) -> Result<Bound> {
        let kind = join.join_type;
        let binds_right =
            matches!(kind, JoinType::Right | JoinType::Full) || self.occur_in(&join.right);
        let binds_left = !binds_right
            || !matches!(kind, JoinType::Inner | JoinType::Right)
            || self.occur_in(&join.left);
        let side = |plan, binds| {
            if binds { self.bind_input(plan) } else { Ok((Arc::unwrap_or_clone(plan), Vec::new())) }
        };
        let (left, left_values) = side(join.left, binds_left)?;
        let (right, right_values) = side(join.right, binds_right)?;
        let values =
            if binds_left && kind != JoinType::Right { &left_values } else { &right_values };
        let mut conditions = self.substitute_all(join.filter.into_iter().collect(), values)?;
        conditions.extend(self.same_values(&left_values, &right_values));
        let joined = nodes::join(left, right, kind, conditions)?;
        if kind != JoinType::Full {
            return Ok((joined, values.clone()));
        }
        let either = left_values.into_iter().zip(right_values);
        let either =
            either.map(|(left, right)| when(left.clone().is_null(), right).otherwise(left));
        let (added, values) = renamed(either.collect::<Result<_>>()?);
        Ok((nodes::extend(joined, added)?, values))
    }
}

fn substitute(expr: Expr, references: &[Expr], values: &[Expr]) -> Result<Expr> {
    nodes::replace(expr, |node| values.get(references.iter().position(|r| r == node)?).cloned())
}

/// Replaces outer references, all through a plan, by values of the same types.
pub fn substitute_in(
    plan: LogicalPlan,
    references: &[Expr],
    values: &[Expr],
) -> Result<LogicalPlan> {
    let in_expr = |expr| substitute(expr, references, values).map(Transformed::yes);
    Ok(plan.transform_up(|node| node.map_expressions(in_expr))?.data)
}

/// Each expression under a new id, and the columns of those ids.
fn renamed(exprs: Vec<Expr>) -> (Vec<Expr>, Vec<Expr>) {
    let named = exprs.into_iter().map(|expr| (expr, new_id("outer")));
    named.map(|(expr, id)| (expr.alias(&id), column(&id))).unzip()
}

/// The inner value, if `condition` is `parameter = value`.
fn equated_with(condition: &Expr, parameter: &Expr) -> Option<Expr> {
    let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = condition else {
        return None;
    };
    let (_, value) =
        [(left, right), (right, left)].into_iter().find(|pair| **pair.0 == *parameter)?;
    (!value.contains_outer() && !value.is_volatile()).then(|| value.as_ref().clone())
}
