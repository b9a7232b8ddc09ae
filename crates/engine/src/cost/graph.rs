//! Adjacent inner joins as a graph of relations and conditions, and back as joins in another order.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, JoinConstraint, NullEquality, Result};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Filter, Join, JoinType, LogicalPlan};
use itertools::{Itertools, izip};

use super::estimate::Estimate;
use super::order::{Costs, Relations, Tree};
use super::with_rows;
use crate::function::is_total;
use crate::nodes::{self, balanced, new_id};
use crate::places::projection;

#[derive(Default)]
pub struct JoinGraph {
    /// The relation that has each column. No two have a column of the same name.
    owners: HashMap<String, Relations>,
    relations: Vec<LogicalPlan>,
    /// Sets of keys that must all be equal, so that any two can join their relations.
    pub classes: Vec<Vec<Key>>,
    /// Those of lower joins come first.
    pub conditions: Vec<Condition>,
    /// Each column of the result, and the relation's column that it is.
    output: Vec<(Column, Column)>,
    written: Tree,
}

pub struct Key {
    pub value: Expr,
    pub relation: Relations,
}

pub struct Condition {
    pub test: Expr,
    /// One that may fail needs all that was joined where it was written, so it meets no new rows.
    pub needs: Relations,
    pub may_fail: bool,
}

/// The inner join that a plan is, if it can take any place among others.
fn movable(plan: &LogicalPlan) -> Option<&Join> {
    let LogicalPlan::Join(join) = plan else { return None };
    let is_key = |key: &Expr| key.column_refs().len() == 1 && is_total(key);
    let may_wait = |test: &Expr| is_total(test) || !(join.on.is_empty() || test.is_volatile());
    let is_movable = join.join_type == JoinType::Inner
        && join.null_equality == NullEquality::NullEqualsNothing
        && join.on.iter().all(|(left, right)| is_key(left) && is_key(right))
        && join.filter.iter().all(may_wait);
    is_movable.then_some(join)
}

/// A projection that only picks and renames columns: its input, and those columns.
fn picked(plan: &LogicalPlan) -> Option<(&LogicalPlan, Vec<&Column>)> {
    let LogicalPlan::Projection(projection) = plan else { return None };
    let columns = projection.expr.iter().map(|item| nodes::unaliased(item).try_as_col());
    Some((&projection.input, columns.collect::<Option<_>>()?))
}

fn relation_count(plan: &LogicalPlan) -> usize {
    match movable(plan) {
        Some(join) => relation_count(&join.left) + relation_count(&join.right),
        None => picked(plan).map_or(1, |(input, _)| relation_count(input)),
    }
}

/// `expr` over `columns`, which stand in the places of `schema`.
fn over(expr: &Expr, schema: &DFSchema, columns: &[Column]) -> Result<Expr> {
    nodes::replace(expr.clone(), |part| {
        let place = schema.maybe_index_of_column(part.try_as_col()?)?;
        columns.get(place).cloned().map(Expr::Column)
    })
}

impl JoinGraph {
    /// The graph and its relations, if the plan is a join whose order there is a choice of.
    pub fn of(plan: &LogicalPlan) -> Result<Option<(Self, Vec<LogicalPlan>)>> {
        let sizes = 3..=Relations::BITS as usize;
        if movable(plan).is_none() || !sizes.contains(&relation_count(plan)) {
            return Ok(None);
        }
        let mut graph = Self::default();
        let (written, columns) = graph.add(plan)?;
        let output = plan.schema().columns().into_iter().zip(columns).collect();
        let relations = std::mem::take(&mut graph.relations);
        Ok(Some((Self { output, written, ..graph }, relations)))
    }

    /// Gives the order in which the plan joins, and the relations' columns that its own are.
    fn add(&mut self, plan: &LogicalPlan) -> Result<(Tree, Vec<Column>)> {
        if let Some((input, picked)) = picked(plan).filter(|_| relation_count(plan) > 1) {
            let (tree, columns) = self.add(input)?;
            let column = |it| Ok(columns[input.schema().index_of_column(it)?].clone());
            return Ok((tree, picked.into_iter().map(column).collect::<Result<_>>()?));
        }
        let Some(join) = movable(plan) else { return self.add_relation(plan.clone()) };
        let ((left, of_left), (right, of_right)) = (self.add(&join.left)?, self.add(&join.right)?);
        for (left, right) in &join.on {
            let left = over(left, join.left.schema(), &of_left)?;
            self.equate(left, over(right, join.right.schema(), &of_right)?);
        }
        let (tree, columns) = (Tree::join(left, right), [of_left, of_right].concat());
        let tests = join.filter.iter().flat_map(split_conjunction);
        let tests: Vec<_> = tests.map(|test| over(test, &join.schema, &columns)).try_collect()?;
        let (total, partial): (Vec<_>, Vec<_>) = tests.into_iter().partition(is_total);
        for test in total {
            let needs = Some(self.relations_of(&test)).filter(|needs| needs.count_ones() > 1);
            let needs = needs.unwrap_or(tree.relations);
            self.conditions.push(Condition { test, needs, may_fail: false });
        }
        let waiting = |test| Condition { test, needs: tree.relations, may_fail: true };
        self.conditions.extend(balanced(partial, Expr::and).map(waiting));
        Ok((tree, columns))
    }

    fn add_relation(&mut self, mut plan: LogicalPlan) -> Result<(Tree, Vec<Column>)> {
        let tree = Tree::leaf(self.relations.len());
        // Two uses of a WITH table have the same ids inside.
        if plan.schema().fields().iter().any(|field| self.owners.contains_key(field.name())) {
            let renamed = nodes::columns(&plan).into_iter().map(|it| it.alias(new_id("joined")));
            plan = projection(renamed.collect(), plan.into())?;
        }
        let columns = plan.schema().columns();
        self.owners.extend(columns.iter().map(|column| (column.name.clone(), tree.relations)));
        self.relations.push(plan);
        Ok((tree, columns))
    }

    fn relations_of(&self, expr: &Expr) -> Relations {
        let owners = expr.column_refs().into_iter().filter_map(|it| self.owners.get(&it.name));
        owners.fold(0, |all, one| all | one)
    }

    fn equate(&mut self, left: Expr, right: Expr) {
        let pair = [left, right];
        let has_either = |class: &mut Vec<Key>| class.iter().any(|key| pair.contains(&key.value));
        let mut class = self.classes.extract_if(.., has_either).flatten().collect_vec();
        for value in pair {
            if class.iter().all(|key| key.value != value) {
                class.push(Key { relation: self.relations_of(&value), value });
            }
        }
        self.classes.push(class);
    }

    /// The relations, joined in the cheapest order. Without estimates that is the written one.
    pub fn joined(
        &self,
        relations: Vec<LogicalPlan>,
        estimates: Option<Vec<Estimate>>,
    ) -> Result<(LogicalPlan, Option<Estimate>)> {
        let costs = estimates.map(|estimates| Costs::new(self, estimates));
        let cheaper = costs.as_ref().and_then(|costs| costs.cheaper_than(&self.written));
        let plan =
            self.plan(cheaper.as_ref().unwrap_or(&self.written), &relations, costs.as_ref())?;
        let restored = self.output.iter().map(|(name, column)| match name == column {
            true => Expr::Column(column.clone()),
            false => {
                Expr::Column(column.clone()).alias_qualified(name.relation.clone(), &name.name)
            }
        });
        let estimate = costs.map(|costs| {
            let values = |column: &Column| costs.all.values(&Expr::Column(column.clone()));
            let columns = self.output.iter().map(|(name, column)| (name.clone(), values(column)));
            Estimate { rows: costs.rows(self.written.relations), columns: columns.collect() }
        });
        Ok((projection(restored.collect(), plan.into())?, estimate))
    }

    fn plan(
        &self,
        tree: &Tree,
        relations: &[LogicalPlan],
        costs: Option<&Costs>,
    ) -> Result<LogicalPlan> {
        let Some([left, right]) = tree.sides.as_deref() else {
            return Ok(relations[tree.relations.trailing_zeros() as usize].clone());
        };
        let input = |side: &Tree| -> Result<_> {
            let plan = self.narrowed(self.plan(side, relations, costs)?, side.relations)?;
            Ok(Arc::new(with_rows(plan, costs.map(|costs| costs.rows(side.relations)))))
        };
        let mut on = Vec::new();
        for class in &self.classes {
            let [left, right] = [left, right].map(|side| unequated(class, side.relations));
            let pairs = izip!(&left, right.first().into_iter().cycle())
                .chain(izip!(left.first().into_iter().cycle(), right.iter().skip(1)));
            on.extend(pairs.map(|(left, right)| (left.value.clone(), right.value.clone())));
        }
        let due = self.conditions.iter().filter(|it| it.is_due(left.relations, right.relations));
        let (waiting, total): (Vec<_>, Vec<_>) = due.partition(|condition| condition.may_fail);
        let filter = balanced(total.into_iter().map(|it| it.test.clone()), Expr::and);
        let (kind, nulls) = (JoinType::Inner, NullEquality::NullEqualsNothing);
        let (left, right) = (input(left)?, input(right)?);
        let join = Join::try_new(left, right, on, filter, kind, JoinConstraint::On, nulls, false)?;
        waiting.into_iter().try_fold(LogicalPlan::Join(join), |plan, condition| {
            Filter::try_new(condition.test.clone(), Arc::new(plan)).map(LogicalPlan::Filter)
        })
    }

    /// The join of some relations, without the columns that nothing above it needs.
    fn narrowed(&self, plan: LogicalPlan, joined: Relations) -> Result<LogicalPlan> {
        let open = self.classes.iter().filter(|it| it.iter().any(|key| key.relation & joined == 0));
        let keys = open.flat_map(|class| unequated(class, joined)).map(|key| &key.value);
        let tests = self.conditions.iter().filter(|it| it.needs & !joined != 0).map(|it| &it.test);
        let used = keys.chain(tests).flat_map(Expr::column_refs);
        let used: HashSet<_> = used.chain(self.output.iter().map(|(_, column)| column)).collect();
        let kept = plan.schema().columns().into_iter().filter(|column| used.contains(column));
        let kept = kept.map(Expr::Column).collect_vec();
        if kept.len() == plan.schema().fields().len() {
            Ok(plan)
        } else {
            projection(kept, plan.into())
        }
    }
}

impl Condition {
    /// Whether the join of these two is the first to have all that it needs.
    pub fn is_due(&self, left: Relations, right: Relations) -> bool {
        let has = |relations: Relations| self.needs & !relations == 0;
        has(left | right) && !has(left) && !has(right)
    }
}

/// The keys of a class that some joined relations have. If a join has compared them, one will do.
fn unequated(class: &[Key], joined: Relations) -> Vec<&Key> {
    let mut keys = class.iter().filter(|key| key.relation & joined != 0).collect_vec();
    if !keys.iter().map(|key| key.relation).all_equal() {
        keys.truncate(1);
    }
    keys
}
