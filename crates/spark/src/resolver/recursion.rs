//! `WITH RECURSIVE`: a first query, and a step that runs on its own last rows until it gives none.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use bayou_engine::logical::subqueries::flatten;
use bayou_engine::nodes::{self, new_id};
use bayou_engine::tap::{Observer, Tap, TapNode};
use bayou_types::same_name;
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, lit};
use itertools::Itertools;
use parking_lot::Mutex;

use super::Lowering;
use super::context::{self, Chain, Environment};
use super::read::scan;
use super::scope::{Column, Relation};
use crate::plan::{CommonTable, Node, Query, SetOperator};
use crate::recipe::Recipe;
use crate::types::Typed;
use crate::types::kernel::Kernel;
use crate::types::value::Value;
use crate::{Error, Result};

/// How often `query` reads the table `name`.
pub fn reads(query: &Query, name: &str) -> usize {
    let tables = query.uses().reads.into_iter();
    tables.filter(|read| read.name.0.len() == 1 && same_name(read.name.last(), name)).count()
}

fn misplaced(name: &str) -> Error {
    let message = format!(
        "The step of `{name}` must read it once, and not in a subquery of an expression, under an \
         aggregation or on the optional side of an outer join."
    );
    Error::new("INVALID_RECURSIVE_REFERENCE.PLACE", message)
}

impl Lowering<'_> {
    pub fn recursive(&mut self, table: &CommonTable, environment: Environment) -> Result<Relation> {
        let name = table.name.as_str();
        let (first, step) = match &table.query.node {
            Node::SetOperation { operator: SetOperator::Union, all: true, inputs }
                if let Some((step, first)) = inputs.split_last()
                    && first.iter().all(|query| reads(query, name) == 0) =>
            {
                (first, step)
            }
            _ => {
                let message = format!("`{name}` must be a query, UNION ALL a step that reads it.");
                return Err(Error::new("INVALID_RECURSIVE_CTE", message));
            }
        };
        let first = first.iter().map(|query| self.query(query, environment));
        let first = first.collect::<Result<Vec<_>>>()?;
        let first =
            self.union(first)?.aliased(std::slice::from_ref(&table.name), &table.columns)?;
        let columns =
            first.scope.columns.into_iter().map(|it| it.with_nullable(true)).collect_vec();

        // Each row carries its level in a spare column, whose name no query can spell.
        let level = Column::new(&new_id("level"), DataType::Int64).spare();
        let all = columns.iter().chain([&level]).collect_vec();
        let fields = all.iter().map(|it| Field::new(&it.id, it.data_type.clone(), true));
        let rows = CteWorkTable::new(&level.id, Arc::new(Schema::new(fields.collect_vec())));
        let last = scan(&level.id, Arc::new(rows))?;
        let named = |(own, like): (Column, &&Column)| Column { id: own.id, ..(*like).clone() };
        let relation =
            Relation::new(last.plan, last.scope.columns.into_iter().zip(&all).map(named).collect());
        let item = context::CommonTable { name: table.name.clone(), relation, size: 1 };
        let link = Chain { item, rest: environment.common_tables };
        let next = self.query(step, Environment { common_tables: Some(&link), ..environment })?;

        let reached =
            next.scope.spares(&level.name).exactly_one().ok().filter(|_| reads(step, name) == 1);
        let limits = self.settings.recursion;
        let deeper = deeper(reached.ok_or_else(|| misplaced(name))?.typed(), name, limits.levels);
        let values = self.step_values(&next, &columns, name)?.into_iter().chain([deeper.expr]);
        let shaped = |plan, values: Vec<datafusion::logical_expr::Expr>| -> Result<LogicalPlan> {
            let values =
                values.into_iter().zip(&all).map(|(value, column)| value.alias(&column.id));
            Ok(flatten(nodes::project(plan, values.collect())?)?)
        };
        let start =
            shaped(first.plan, columns.iter().map(Column::expr).chain([lit(1_i64)]).collect())?;
        let next = shaped(next.plan, values.collect())?;
        let plan =
            LogicalPlanBuilder::from(start).to_recursive_query(level.id.clone(), next, false)?;
        let counter = RowLimit { name: name.to_owned(), most: limits.rows, made: Mutex::default() };
        let tap = Tap { columns: Vec::new(), observer: Arc::new(counter) };
        Ok(Relation::new(TapNode::plan(plan.build()?, Vec::new(), tap), columns))
    }

    /// The step's columns in the types of the first query's, which must hold them.
    fn step_values(
        &self,
        step: &Relation,
        columns: &[Column],
        name: &str,
    ) -> Result<Vec<datafusion::logical_expr::Expr>> {
        if step.scope.visible().count() != columns.len() {
            let message = format!("The step of `{name}` needs {} columns.", columns.len());
            return Err(Error::new("NUM_COLUMNS_MISMATCH", message));
        }
        let value = |(own, first): (&Column, &Column)| {
            let kinds = [first.data_type.clone(), own.data_type.clone()];
            if crate::types::common_type(&kinds, self.settings).as_ref() != Some(&first.data_type) {
                let [wanted, found] = kinds.map(|kind| crate::types::sql_name(&kind));
                let message = format!(
                    "`{}` starts as {wanted}, but a step makes it {found}. Add a CAST.",
                    first.name
                );
                return Err(Error::new("CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE", message));
            }
            Ok(self.convert(own.typed(), &first.data_type)?.expr)
        };
        step.scope.visible().zip(columns).map(value).collect()
    }
}

struct RowLimit {
    name: String,
    most: i64,
    /// By each run of the query.
    made: Mutex<HashMap<u64, i64>>,
}

impl Observer for RowLimit {
    fn observe(&self, run: u64, rows: RecordBatch) -> datafusion::common::Result<()> {
        let (Self { name, most, .. }, count) = (self, rows.num_rows() as i64);
        let mut runs = self.made.lock();
        let made = *runs.entry(run).and_modify(|made| *made += count).or_insert(count);
        if (0..made).contains(most) {
            let message = format!(
                "`{name}` makes more than {most} rows. If it is meant to, raise \
                 spark.sql.cteRecursionRowLimit."
            );
            return Err(Error::new("RECURSION_ROW_LIMIT_EXCEEDED", message).into());
        }
        Ok(())
    }
}

fn deeper(level: Typed, name: &str, most: i64) -> Typed {
    let name = name.to_owned();
    let kernel = Kernel::rows("deeper", DataType::Int64, move |r| match r.at(0) {
        Value::Int(level) if most < 0 || *level < most => Ok((level + 1).into()),
        Value::Int(_) => {
            let message = format!(
                "`{name}` goes deeper than {most} levels. If it is meant to, raise \
                 spark.sql.cteRecursionLevelLimit."
            );
            Err(Error::new("RECURSION_LEVEL_LIMIT_EXCEEDED", message))
        }
        _ => Err(misplaced(&name)),
    });
    kernel.seeing_nulls().call(vec![level], &Recipe::default())
}
