//! The dispatch on a query's node, and the nodes too small for a file of their own.

use arrow::datatypes::DataType;
use bayou_engine::nodes;
use bayou_engine::shared::{is_unrepeatable, share};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlanBuilder;

use super::Lowering;
use super::context::{self, Chain, Clause, Context, Environment};
use super::frame::numbered_for;
use super::metadata::needs_metadata;
use super::origins::Origins;
use super::recursion::reads;
use super::scope::Relation;
use super::select::Select;
use crate::limits::MAX_PLAN_NODES;
use crate::plan::{CommonTable, Expr, Node, Query};
use crate::{Error, Result};

impl Lowering<'_> {
    /// A statement's or a view's query, outside which its DataFrames mean nothing.
    pub fn whole_query(&mut self, query: &Query, environment: Environment) -> Result<Relation> {
        let outer = std::mem::replace(&mut self.origins, Origins::asked_by(query.frame_columns()));
        self.needs_metadata |= query.all_exprs().into_iter().any(needs_metadata);
        let relation = self.query(query, environment);
        self.origins = outer;
        relation
    }

    pub fn query(&mut self, query: &Query, environment: Environment) -> Result<Relation> {
        self.grow(1)?;
        let above = self.origins.depth;
        self.origins.depth += 1;
        let relation = match &query.analyzed {
            Some(own) => self.analyzed(query, own),
            None => self.node(query, environment),
        };
        relation.iter().for_each(|relation| self.origins.note(query.id, &relation.scope));
        self.origins.depth = above;
        relation
    }

    pub fn node(&mut self, query: &Query, environment: Environment) -> Result<Relation> {
        match &query.node {
            Node::Read(read) => self.read(read, environment),
            Node::OneRow => Ok(Relation::new(nodes::one_row(), Vec::new())),
            Node::Values(rows) => self.values(rows, environment),
            Node::Local(local) => super::local::scan_rows(local),
            Node::Provided(rows) => super::local::scan_provided(rows),
            Node::TableFunction { name, args } => self.table_function(name, args, environment),
            Node::Project { input, items } if self.aggregates(items, environment) => {
                self.aggregation(Select::projection(input, items), environment)
            }
            Node::Project { .. } | Node::Edit { .. } => self.project(query, environment),
            Node::Step { input, step } => self.step(input, step, environment),
            Node::Aggregate(aggregate) => {
                self.aggregation(Select::aggregation(aggregate), environment)
            }
            Node::UnionByName { allow_missing, .. } => {
                self.union_by_name(&self.operands(query), *allow_missing, environment)
            }
            Node::Filter { input, condition } => self.filter(input, condition, environment),
            Node::Join(join) => self.join(join, environment),
            Node::Generate(generate) => self.lateral_view(generate, environment),
            Node::MapRows(map) => self.map_rows(map, environment),
            Node::Pivot(pivot) => self.pivot(pivot, environment),
            Node::Unpivot(unpivot) => self.unpivot(unpivot, environment),
            Node::Distinct(input) => self.distinct(input, environment),
            Node::Sort { input, keys } => self.sort(input, keys, environment),
            Node::Distribute { input, keys } => self.distribute(input, keys, environment),
            Node::Limit { input, limit, offset } => {
                self.limit(input, limit.as_ref(), offset.as_ref(), environment)
            }
            Node::SetOperation { operator, all, .. } => {
                self.set_operation(*operator, *all, &self.operands(query), environment)
            }
            Node::Alias { input, name, columns } => {
                self.query(input, environment)?.aliased(std::slice::from_ref(name), columns)
            }
            Node::With { tables, input } => self.with(tables, input, environment),
            Node::WithWindows { windows, input } => {
                self.query(input, Environment { windows, ..environment })
            }
        }
    }

    pub fn grow(&mut self, relations: usize) -> Result<()> {
        self.size += relations;
        if self.size > MAX_PLAN_NODES {
            let message = format!(
                "With its views and WITH tables expanded, the query has more than {MAX_PLAN_NODES} \
                 steps. Store an intermediate result in a table."
            );
            return Err(Error::new("FAILED_TO_PARSE_TOO_COMPLEX", message));
        }
        Ok(())
    }

    fn with(
        &mut self,
        tables: &[CommonTable],
        input: &Query,
        environment: Environment,
    ) -> Result<Relation> {
        let Some((table, later)) = tables.split_first() else {
            return self.query(input, environment);
        };
        let before = self.size;
        let mut relation = match table.may_recur && reads(&table.query, &table.name) > 0 {
            true => self.recursive(table, environment)?,
            false => self.query(&table.query, environment)?,
        };
        if uses(&table.name, later, input) > 1 && is_unrepeatable(&relation.plan)? {
            relation.plan = share(relation.plan)?;
        }
        let relation = relation.aliased(std::slice::from_ref(&table.name), &table.columns)?;
        // Only its uses count towards the plan's size, and one for being defined.
        let size = std::mem::replace(&mut self.size, before + 1) - before;
        let item = context::CommonTable { name: table.name.clone(), relation, size };
        let link = Chain { item, rest: environment.common_tables };
        self.with(later, input, Environment { common_tables: Some(&link), ..environment })
    }

    fn filter(
        &mut self,
        input: &Query,
        condition: &Expr,
        environment: Environment,
    ) -> Result<Relation> {
        // A DataFrame's filter on an aggregation is a `HAVING`, where it has aggregates of its own.
        if let Node::Aggregate(aggregate) = &input.node
            && aggregate.having.is_none()
            && self.has_aggregate(condition)
        {
            let (having, id) = (Some(condition), input.id);
            return self
                .aggregation(Select { having, id, ..Select::aggregation(aggregate) }, environment);
        }
        let (Relation { plan, scope }, row) =
            numbered_for(self.query(input, environment)?, [condition])?;
        let context = Context::new(&scope, Clause::Where, environment);
        let context = Context { sees_dropped: true, row: row.as_ref(), ..context };
        let condition =
            self.condition(condition, "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN", context)?;
        let plan = nodes::expose(plan, &nodes::references(&condition))?;
        Ok(Relation { plan: nodes::filter(plan, vec![condition])?, scope })
    }

    fn distribute(
        &mut self,
        input: &Query,
        keys: &[Expr],
        environment: Environment,
    ) -> Result<Relation> {
        let relation = self.query(input, environment)?;
        let context = Context::new(&relation.scope, Clause::Other, environment);
        self.exprs(keys, Context { sees_dropped: true, ..context })?;
        Ok(relation)
    }

    fn limit(
        &mut self,
        input: &Query,
        limit: Option<&Expr>,
        offset: Option<&Expr>,
        environment: Environment,
    ) -> Result<Relation> {
        let Relation { plan, scope } = self.query(input, environment)?;
        let fetch = limit.map(|count| self.row_count(count)).transpose()?;
        let skip = offset.map(|count| self.row_count(count)).transpose()?.unwrap_or(0);
        Ok(Relation { plan: LogicalPlanBuilder::from(plan).limit(skip, fetch)?.build()?, scope })
    }

    fn row_count(&mut self, count: &Expr) -> Result<usize> {
        let value = self.constant(count, "INVALID_LIMIT_LIKE_EXPRESSION.IS_UNFOLDABLE")?;
        let class = match value {
            ScalarValue::Int32(Some(count)) if count >= 0 => return Ok(count as usize),
            ScalarValue::Int32(Some(_)) => "INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE",
            _ if value.data_type() == DataType::Int32 => "INVALID_LIMIT_LIKE_EXPRESSION.IS_NULL",
            _ => "INVALID_LIMIT_LIKE_EXPRESSION.DATA_TYPE",
        };
        Err(Error::new(class, format!("LIMIT and OFFSET take an INT of 0 or more, not {count}.")))
    }
}

/// How often the rest of a `WITH` reads the table `name`.
fn uses(name: &str, later: &[CommonTable], input: &Query) -> usize {
    let queries = later.iter().map(|table| table.query.as_ref()).chain([input]);
    queries.map(|query| reads(query, name)).sum()
}
