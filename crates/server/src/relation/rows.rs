//! Calls that choose or order rows.
//!
//! A DataFrame here has no partitions of its own. Calls that arrange them change no row, and
//! sorting within them sorts the whole.

use bayou_spark::plan::{Node, Sample, Step};

use super::select::column_names;
use super::{Input, constant};
use crate::error::required;
use crate::proto::expression::ExprType;
use crate::translate::Translator;
use crate::{Error, Result, proto};

impl Translator<'_> {
    pub(super) fn filter(&mut self, filter: &proto::Filter) -> Result<Node> {
        let condition = self.expr(required(&filter.condition, "condition")?)?;
        Ok(Node::Filter { input: self.input(&filter.input)?, condition })
    }

    pub(super) fn sort(&mut self, sort: &proto::Sort) -> Result<Node> {
        Ok(Node::Sort { input: self.input(&sort.input)?, keys: self.sort_keys(&sort.order)? })
    }

    pub(super) fn slice(
        &mut self,
        input: &Input,
        limit: Option<i32>,
        offset: Option<i32>,
    ) -> Result<Node> {
        let (limit, offset) = (limit.map(constant), offset.map(constant));
        Ok(Node::Limit { input: self.input(input)?, limit, offset })
    }

    pub(super) fn tail(&mut self, tail: &proto::Tail) -> Result<Node> {
        let count = usize::try_from(tail.limit).map_err(|_| {
            Error::invalid(
                "INVALID_LIMIT_LIKE_EXPRESSION.IS_NEGATIVE",
                "tail takes 0 or more rows.",
            )
        })?;
        self.step(&tail.input, Step::Tail(count))
    }

    pub(super) fn deduplicate(&mut self, by: &proto::Deduplicate) -> Result<Node> {
        if by.within_watermark == Some(true) {
            return self.step(&by.input, Step::DeduplicateWithinWatermark(by.column_names.clone()));
        }
        if by.all_columns_as_keys == Some(true) {
            return self.input(&by.input).map(Node::Distinct);
        }
        self.step(&by.input, Step::Deduplicate(by.column_names.clone()))
    }

    pub(super) fn drop_missing(&mut self, drop: &proto::NaDrop) -> Result<Node> {
        let columns = column_names(&drop.cols)?;
        self.step(&drop.input, Step::DropMissing { columns, least: drop.min_non_nulls })
    }

    pub(super) fn sample(&mut self, given: &proto::Sample) -> Result<Node> {
        let sample = Sample {
            from: given.lower_bound,
            to: given.upper_bound,
            seed: seed(given.seed),
            with_replacement: given.with_replacement(),
            is_split: given.deterministic_order,
        };
        self.step(&given.input, Step::Sample(sample))
    }

    pub(super) fn distribute(&mut self, input: &Input, keys: &[proto::Expression]) -> Result<Node> {
        let keys = keys.iter().map(|key| match &key.expr_type {
            Some(ExprType::SortOrder(order)) => Ok(self.sort_key(order)?.expr),
            _ => self.expr(key),
        });
        let keys = keys.collect::<Result<_>>()?;
        Ok(Node::Distribute { input: self.input(input)?, keys })
    }
}

pub(super) fn seed(given: Option<i64>) -> i64 {
    given.unwrap_or_else(|| uuid::Uuid::new_v4().as_u64_pair().1.cast_signed())
}
