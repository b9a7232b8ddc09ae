//! Relations: each DataFrame call becomes a node of the plan that SQL parses to.

mod combine;
mod group;
pub mod local;
pub mod read;
mod rows;
mod select;
mod sql;
mod statistics;
mod transpose;

use std::sync::Arc;

use bayou_spark::plan::{Expr, Node, PlanId, Query, Step};
use datafusion::common::ScalarValue;

use crate::error::{required, unsupported_case};
use crate::proto::relation::RelType;
use crate::translate::Translator;
use crate::{Error, Result, proto};

type Input = Option<Box<proto::Relation>>;

impl Translator<'_> {
    pub fn query(&mut self, relation: &proto::Relation) -> Result<Query> {
        self.shared_query(relation).map(Arc::unwrap_or_clone)
    }

    pub fn input(&mut self, input: &Input) -> Result<Arc<Query>> {
        self.shared_query(required(input, "input")?)
    }

    fn shared_query(&mut self, relation: &proto::Relation) -> Result<Arc<Query>> {
        let id = relation.common.as_ref().and_then(|common| common.plan_id).map(PlanId);
        let query = match required(&relation.rel_type, "relation")? {
            RelType::CachedRemoteRelation(kept) => {
                let frame = self.client.frames.get(&kept.relation_id)?;
                frame.observations.into_iter().try_for_each(|it| self.add_observation(it))?;
                if frame.query.analyzed.is_some() {
                    return Ok(frame.query);
                }
                Query { id, ..Query::clone(&frame.query) }
            }
            RelType::Read(read) => self.listed(read, Query { id, ..self.read(read)?.into() })?,
            other => Query { id, ..self.node(other)?.into() },
        };
        Ok(Arc::new(self.client.persisted.through_cache(relation, query)))
    }

    fn node(&mut self, relation: &RelType) -> Result<Node> {
        match relation {
            RelType::Sql(sql) => self.sql_query(sql, Vec::new()),
            RelType::WithRelations(with) => self.with_relations(with),
            RelType::Extension(extension) => self.delta_node(extension),
            RelType::Catalog(call) => crate::catalog::created_table(call),
            RelType::LocalRelation(local) => local::inline(local),
            RelType::CachedLocalRelation(cached) => local::uploaded(self.client, cached),
            RelType::ChunkedCachedLocalRelation(chunks) => local::chunked(self.client, chunks),
            RelType::Range(range) => Ok(self::range(range)),
            RelType::UnresolvedTableValuedFunction(call) => self.table_function(call),
            RelType::Project(project) => self.project(project),
            RelType::WithColumns(with) => self.with_columns(with),
            RelType::WithColumnsRenamed(with) => self.with_columns_renamed(with),
            RelType::Drop(drop) => self.drop_columns(drop),
            RelType::ToDf(to) => self.named_columns(to),
            RelType::ToSchema(to) => self.conformed(to),
            RelType::SubqueryAlias(alias) => self.aliased(alias),
            RelType::Filter(filter) => self.filter(filter),
            RelType::Sort(sort) => self.sort(sort),
            RelType::Limit(limit) => self.slice(&limit.input, Some(limit.limit), None),
            RelType::Offset(offset) => self.slice(&offset.input, None, Some(offset.offset)),
            RelType::Tail(tail) => self.tail(tail),
            RelType::Deduplicate(deduplicate) => self.deduplicate(deduplicate),
            RelType::WithWatermark(with) => {
                let (column, delay) = (with.event_time.clone(), with.delay_threshold.clone());
                self.step(&with.input, Step::Watermark { column, delay })
            }
            RelType::Sample(sample) => self.sample(sample),
            RelType::Hint(hint) => self.distribute(&hint.input, &[]),
            RelType::Repartition(repartition) => self.distribute(&repartition.input, &[]),
            RelType::RepartitionByExpression(by) => self.distribute(&by.input, &by.partition_exprs),
            RelType::Join(join) => self.join(join),
            RelType::LateralJoin(join) => self.lateral_join(join),
            RelType::SetOp(operation) => self.set_operation(operation),
            RelType::Aggregate(aggregate) => self.aggregate(aggregate),
            RelType::Unpivot(unpivot) => self.unpivot(unpivot),
            RelType::FillNa(fill) => self.fill(fill),
            RelType::DropNa(drop) => self.drop_missing(drop),
            RelType::Replace(replace) => self.replace(replace),
            RelType::Describe(describe) => self.describe(describe),
            RelType::Summary(summary) => self.summary(summary),
            RelType::Crosstab(crosstab) => self.crosstab(crosstab),
            RelType::Cov(cov) => self.covariance(cov),
            RelType::Corr(corr) => self.correlation(corr),
            RelType::ApproxQuantile(quantiles) => self.quantiles(quantiles),
            RelType::FreqItems(frequent) => self.frequent_items(frequent),
            RelType::SampleBy(sample) => self.sample_by(sample),
            RelType::Transpose(transpose) => self.transpose(transpose),
            RelType::CollectMetrics(metrics) => self.observe(metrics),
            RelType::MapPartitions(map) => self.map_partitions(map),
            RelType::GroupMap(map) => self.group_map(map),
            RelType::CoGroupMap(map) => self.cogroup_map(map),
            RelType::CommonInlineUserDefinedTableFunction(udtf) => Err(Error::lacking(
                format_args!("The Python table function `{}`", udtf.function_name),
            )),
            other => Err(unsupported_case("DataFrame operation", other)),
        }
    }

    fn step(&mut self, input: &Input, step: Step) -> Result<Node> {
        Ok(Node::Step { input: self.input(input)?, step: Box::new(step) })
    }

    fn table_function(&mut self, call: &proto::UnresolvedTableValuedFunction) -> Result<Node> {
        let name = call.function_name.to_lowercase();
        Ok(Node::TableFunction { name, args: self.exprs(&call.arguments)? })
    }
}

fn constant(value: impl Into<ScalarValue>) -> Expr {
    Expr::Literal(value.into())
}

fn range(range: &proto::Range) -> Node {
    let args = [range.start.unwrap_or(0), range.end, range.step].map(constant).to_vec();
    Node::TableFunction { name: "range".to_owned(), args }
}
