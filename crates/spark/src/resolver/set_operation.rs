//! `DISTINCT`, `UNION`, `INTERSECT` and `EXCEPT`.
//!
//! `INTERSECT` and `EXCEPT` stack both sides and group equal rows, noting which sides each group
//! came from. With `ALL`, each side first numbers its copies of a row, which makes them distinct.

use arrow::datatypes::DataType;
use bayou_engine::nodes::{self, column, new_id};
use datafusion::functions_aggregate::min_max::{max, min};
use datafusion::logical_expr::{Expr, LogicalPlan, lit};
use itertools::Itertools;

use super::Lowering;
use super::context::Environment;
use super::nullability::stacked;
use super::scope::{Column, Relation};
use super::sort::comparable;
use crate::plan::{Node, Query, SetOperator};
use crate::types::{self, Typed};
use crate::{Error, Result, Settings};

const ON_MAP: &str = "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE";

/// A plan, and its value for each column of the result.
type Branch = (LogicalPlan, Vec<Expr>);

impl Lowering<'_> {
    pub fn distinct(&mut self, input: &Query, environment: Environment) -> Result<Relation> {
        distinct(self.query(input, environment)?)
    }

    /// The inputs of a set operation. A loop of `union` calls gives one flat list of them.
    pub fn operands<'q>(&self, mut query: &'q Query) -> Vec<&'q Query> {
        let mut operands = Vec::new();
        while let Node::SetOperation { inputs, .. } | Node::UnionByName { inputs, .. } = &query.node
            && let Some((first, rest)) = inputs.split_first()
        {
            operands.extend(rest.iter().rev().map(AsRef::as_ref));
            let is_asked = first.id.is_some_and(|id| self.origins.knows(id));
            if !stack_alike(&query.node, &first.node) || is_asked || !self.can_absorb(first) {
                operands.push(first);
                break;
            }
            query = first;
        }
        operands.into_iter().rev().collect()
    }

    pub fn set_operation(
        &mut self,
        operator: SetOperator,
        all: bool,
        inputs: &[&Query],
        environment: Environment,
    ) -> Result<Relation> {
        let inputs = inputs.iter().map(|input| self.query(input, environment));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        if operator == SetOperator::Union {
            let union = self.union(inputs)?;
            return if all { Ok(union) } else { distinct(union) };
        }
        let compared = inputs
            .into_iter()
            .map(Ok)
            .reduce(|left, right| self.compare(operator, all, [left?, right?]));
        compared.unwrap_or_else(|| Err(Error::internal("a set operation has no input")))
    }

    /// The result's columns, which stand for the first input's.
    fn result_columns(&mut self, inputs: &[Relation]) -> Result<Vec<Column>> {
        let columns = common_columns(inputs, self.settings)?;
        let first = inputs.iter().take(1).flat_map(|input| input.scope.visible());
        self.origins.follow(&first.map(|column| column.id.clone()).collect_vec(), &columns);
        Ok(columns)
    }

    pub fn union(&mut self, inputs: Vec<Relation>) -> Result<Relation> {
        let columns = self.result_columns(&inputs)?;
        let branches = inputs.into_iter().map(|input| self.branch(input, &columns, Ok));
        let plan = nodes::union(branches.collect::<Result<_>>()?, &ids(&columns))?;
        Ok(Relation::new(plan, columns))
    }

    fn branch(
        &self,
        input: Relation,
        columns: &[Column],
        finish: fn(Typed) -> Result<Typed>,
    ) -> Result<Branch> {
        let value = |(own, common): (&Column, &Column)| {
            Ok(finish(self.convert(own.typed(), &common.data_type)?)?.expr)
        };
        let values = input.scope.visible().zip(columns).map(value).collect::<Result<_>>()?;
        Ok((input.plan, values))
    }

    fn compare(
        &mut self,
        operator: SetOperator,
        all: bool,
        sides: [Relation; 2],
    ) -> Result<Relation> {
        let columns = self.result_columns(&sides)?;
        let mut branches = Vec::new();
        for (side, number) in sides.into_iter().zip([1, 2]) {
            let branch = self.branch(side, &columns, |value| comparable(value, ON_MAP))?;
            let (plan, mut values) = if all { number_copies(branch)? } else { branch };
            values.push(lit(number));
            branches.push((plan, values));
        }
        let (mut ids, side) = (ids(&columns), new_id("side"));
        ids.extend(all.then(|| new_id("copy")));
        let keys = ids.iter().map(|id| column(id)).collect();
        ids.push(side.clone());
        let (first, last) = (new_id("first"), new_id("last"));
        let calls = vec![min(column(&side)).alias(&first), max(column(&side)).alias(&last)];
        let groups = nodes::aggregate(nodes::union(branches, &ids)?, keys, calls)?;
        let wanted = match operator {
            SetOperator::Intersect => column(&first).not_eq(column(&last)),
            _ => column(&last).eq(lit(1)),
        };
        Ok(Relation::new(nodes::filter(groups, vec![wanted])?, columns))
    }
}

fn ids(columns: &[Column]) -> Vec<String> {
    columns.iter().map(|column| column.id.clone()).collect()
}

fn number_copies((plan, values): Branch) -> Result<Branch> {
    let mut added = Vec::new();
    let mut values =
        values.into_iter().map(|value| nodes::as_column(value, &mut added)).collect_vec();
    let (plan, number) =
        nodes::number_rows(nodes::extend(plan, added)?, values.clone(), Vec::new())?;
    values.push(number);
    Ok((plan, values))
}

fn distinct(input: Relation) -> Result<Relation> {
    let columns = input.scope.visible().cloned().collect_vec();
    let unique = || columns.iter().unique_by(|column| &column.id);
    let normal =
        unique().map(|column| Ok(comparable(column.typed(), ON_MAP)?.expr.alias(&column.id)));
    let plan = nodes::project(input.plan, normal.collect::<Result<_>>()?)?;
    Ok(Relation::new(
        nodes::aggregate(plan, unique().map(Column::expr).collect(), Vec::new())?,
        columns,
    ))
}

/// The first input's names, with types wide enough for every input.
fn common_columns(inputs: &[Relation], settings: &Settings) -> Result<Vec<Column>> {
    let mut inputs = inputs.iter().map(|input| input.scope.visible().collect_vec());
    let first = inputs.next().unwrap_or_default().into_iter();
    let like = |own: &Column| Column { id: new_id(&own.name), ..own.renamed(&own.name) };
    let mut columns = first.map(like).collect_vec();
    for (others, number) in inputs.zip(2..) {
        if others.len() != columns.len() {
            let (width, other) = (columns.len(), others.len());
            let message =
                format!("The first query has {width} columns, but query {number} has {other}.");
            return Err(Error::new("NUM_COLUMNS_MISMATCH", message));
        }
        for (column, other) in columns.iter_mut().zip(others) {
            column.data_type = wider(column, &other.data_type, number, settings)?;
            if column.shown.is_some() {
                *column = stacked(column.clone(), other);
            }
            column.units = column.units.zip(other.units).map(|(a, b)| a.union(b));
            let collated = other.declared.clone().filter(|it| types::declared::is_collated(it));
            column.declared = collated.or(column.declared.take());
        }
    }
    Ok(columns)
}

fn wider(column: &Column, other: &DataType, query: usize, settings: &Settings) -> Result<DataType> {
    let pair = [column.data_type.clone(), other.clone()];
    let same_shape = pair[0].equals_datatype(other).then(|| column.data_type.clone());
    types::common_type(&pair, settings).or(same_shape).ok_or_else(|| {
        let (name, [own, other]) =
            (&column.name, pair.map(|data_type| types::sql_name(&data_type)));
        let message = format!(
            "The column `{name}` is {own}, but {other} in query {query}. Cast one of them."
        );
        Error::new("INCOMPATIBLE_COLUMN_TYPE", message)
    })
}

fn stack_alike(above: &Node, below: &Node) -> bool {
    use Node::{SetOperation, UnionByName};
    let stacks =
        |node: &Node| matches!(node, SetOperation { operator: SetOperator::Union, all: true, .. });
    match (above, below) {
        (UnionByName { allow_missing: a, .. }, UnionByName { allow_missing: b, .. }) => a == b,
        _ => stacks(above) && stacks(below),
    }
}
