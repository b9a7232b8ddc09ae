//! `groupBy` and its kin, `pivot` and `unpivot`.

use std::sync::Arc;

use bayou_spark::limits::MAX_GROUPING_SETS;
use bayou_spark::plan::{Aggregate, Expr, Grouping, Melt, Node, Pivot, Query, SortKey, Step};
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use itertools::Itertools;

use super::constant;
use crate::error::required;
use crate::expression::literal::literals;
use crate::limits::MAX_PIVOT_VALUES;
use crate::proto::aggregate::GroupType;
use crate::translate::Translator;
use crate::{Error, Result, proto};

impl Translator<'_> {
    pub(super) fn aggregate(&mut self, given: &proto::Aggregate) -> Result<Node> {
        let input = self.input(&given.input)?;
        let keys = self.exprs(&given.grouping_expressions)?;
        let aggregates = self.exprs(&given.aggregate_expressions)?;
        let sets = match given.group_type() {
            GroupType::Unspecified | GroupType::Groupby => {
                return Ok(grouped(input, keys, aggregates));
            }
            GroupType::Pivot => {
                let pivot = required(&given.pivot, "pivot")?;
                let column = self.expr(required(&pivot.col, "pivot column")?)?;
                return self.pivot(input, keys, column, literals(&pivot.values)?, aggregates);
            }
            GroupType::Rollup => (0..=keys.len()).rev().map(|size| (0..size).collect()).collect(),
            GroupType::Cube => (0..keys.len()).powerset().take(MAX_GROUPING_SETS + 1).collect(),
            GroupType::GroupingSets => self.grouping_sets(&given.grouping_sets, &keys)?,
        };
        if sets.len() > MAX_GROUPING_SETS {
            let message = format!("One aggregation can have {MAX_GROUPING_SETS} grouping sets.");
            return Err(Error::invalid("GROUPING_SIZE_LIMIT_EXCEEDED", message));
        }
        let grouping = Grouping::Sets { keys: by_position(&keys), sets };
        let items = [keys, aggregates].concat();
        Ok(Node::Aggregate(Box::new(Aggregate { input, grouping, items, having: None })))
    }

    fn grouping_sets(
        &mut self,
        sets: &[proto::aggregate::GroupingSets],
        keys: &[Expr],
    ) -> Result<Vec<Vec<usize>>> {
        let position = |member: Expr| {
            let text = member.without_alias().to_string().to_lowercase();
            let alike =
                keys.iter().positions(|key| key.without_alias().to_string().to_lowercase() == text);
            keys.iter().position(|key| *key == member).or(alike.exactly_one().ok()).ok_or_else(
                || {
                    let message =
                        format!("{member} is in a grouping set, but not among the columns.");
                    Error::invalid("GROUPING_COLUMN_MISMATCH", message)
                },
            )
        };
        let sets = sets.iter().map(|set| self.exprs(&set.grouping_set));
        sets.map(|members| members?.into_iter().map(position).collect()).collect()
    }

    /// With no `values`, it takes those that the column has now.
    pub(super) fn pivot(
        &self,
        input: Arc<Query>,
        keys: Vec<Expr>,
        column: Expr,
        mut values: Vec<Expr>,
        aggregates: Vec<Expr>,
    ) -> Result<Node> {
        if values.is_empty() {
            values = self.wait(self.distinct_values(Arc::clone(&input), column.clone()))?;
        }
        let (keys, columns) = (Some(keys), vec![column]);
        Ok(Node::Pivot(Box::new(Pivot { input, keys, aggregates, columns, values })))
    }

    async fn distinct_values(&self, input: Arc<Query>, column: Expr) -> Result<Vec<Expr>> {
        let over = |node: Node| Arc::new(Query::from(node));
        let input = over(Node::Distinct(over(Node::Project { input, items: vec![column] })));
        let input = over(Node::Sort { input, keys: vec![SortKey::ascending(constant(1))] });
        let first =
            Node::Limit { input, limit: Some(constant(MAX_PIVOT_VALUES + 1)), offset: None };
        let batches: Vec<_> = self.session().query(&first.into()).await?.try_collect().await?;
        let columns = batches.iter().flat_map(|batch| batch.columns());
        let values =
            columns.flat_map(|it| (0..it.len()).map(|row| ScalarValue::try_from_array(it, row)));
        let values: Vec<_> = values.map_ok(Expr::Literal).try_collect()?;
        if values.len() > MAX_PIVOT_VALUES as usize {
            let message = format!(
                "The pivot column has more than {MAX_PIVOT_VALUES} values. List those you want."
            );
            return Err(Error::invalid("TOO_MANY_PIVOT_VALUES", message));
        }
        Ok(values)
    }

    pub(super) fn unpivot(&mut self, given: &proto::Unpivot) -> Result<Node> {
        let melt = Melt {
            ids: self.exprs(&given.ids)?,
            values: given.values.as_ref().map(|list| self.exprs(&list.values)).transpose()?,
            label_column: given.variable_column_name.clone(),
            value_column: given.value_column_name.clone(),
        };
        self.step(&given.input, Step::Melt(melt))
    }
}

pub(super) fn grouped(input: Arc<Query>, keys: Vec<Expr>, aggregates: Vec<Expr>) -> Node {
    let (grouping, items) = (Grouping::Keys(by_position(&keys)), [keys, aggregates].concat());
    Node::Aggregate(Box::new(Aggregate { input, grouping, items, having: None }))
}

/// The keys are also the first items. Named by position, each is resolved once, but positions
/// cannot be known after a `*`.
fn by_position(keys: &[Expr]) -> Vec<Expr> {
    if keys.iter().any(|key| matches!(key, Expr::Star { .. } | Expr::Columns(_))) {
        return keys.to_vec();
    }
    keys.iter().zip(1_i32..).map(|(_, position)| constant(position)).collect()
}
