//! Relations: each DataFrame call becomes a node of the plan that SQL parses to.

pub mod local;

use std::sync::Arc;

use bayou_session::plan::{Expr, Node, PlanId, Query, Statement};
use datafusion::common::ScalarValue;

use crate::error::{required, unsupported, unsupported_case};
use crate::proto::relation::RelType;
use crate::translate::{Translator, parse_statement};
use crate::{Result, proto};

impl Translator<'_> {
    pub fn query(&mut self, relation: &proto::Relation) -> Result<Query> {
        let node = self.node(required(&relation.rel_type, "relation")?)?;
        let id = relation.common.as_ref().and_then(|common| common.plan_id).map(PlanId);
        Ok(Query { node, id })
    }

    pub fn input(&mut self, input: &Option<Box<proto::Relation>>) -> Result<Arc<Query>> {
        self.query(required(input, "input")?).map(Arc::new)
    }

    fn node(&mut self, relation: &RelType) -> Result<Node> {
        match relation {
            RelType::Sql(sql) => self.sql_query(sql),
            RelType::LocalRelation(local) => local::inline(local),
            RelType::CachedLocalRelation(cached) => local::uploaded(self.client, cached),
            RelType::ChunkedCachedLocalRelation(chunks) => local::chunked(self.client, chunks),
            RelType::Range(range) => Ok(self::range(range)),
            RelType::Limit(limit) => self.limit(limit),
            other => Err(unsupported_case("DataFrame operation", other)),
        }
    }

    #[expect(deprecated, reason = "older clients send their parameters in these fields")]
    pub fn sql(&mut self, sql: &proto::Sql) -> Result<Statement> {
        let literals = sql.args.len() + sql.pos_args.len();
        if literals + sql.named_arguments.len() + sql.pos_arguments.len() > 0 {
            return Err(unsupported("spark.sql with parameters"));
        }
        parse_statement(&sql.query)
    }

    fn sql_query(&mut self, sql: &proto::Sql) -> Result<Node> {
        match self.sql(sql)? {
            Statement::Query(query) => Ok(query.node),
            Statement::Command(_) => Err(unsupported("A SQL command inside a query")),
        }
    }

    fn limit(&mut self, limit: &proto::Limit) -> Result<Node> {
        let input = self.input(&limit.input)?;
        Ok(Node::Limit { input, limit: Some(Expr::Literal(limit.limit.into())), offset: None })
    }
}

fn range(range: &proto::Range) -> Node {
    let bounds = [range.start.unwrap_or(0), range.end, range.step];
    let args = bounds.map(|bound| Expr::Literal(ScalarValue::from(bound))).to_vec();
    Node::TableFunction { name: "range".to_owned(), args }
}
