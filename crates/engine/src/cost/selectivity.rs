//! The share of rows that a condition keeps. Values are taken to be spread evenly between their
//! bounds, and columns to be independent.

use datafusion::common::Column;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};

use super::estimate::{Estimate, number};

/// What is assumed where statistics say nothing.
const EQUAL: f64 = 0.1;
const OTHER: f64 = 0.3;

/// No range is taken to be empty.
const NARROWEST: f64 = 1e-4;

impl Estimate {
    /// Each comparison narrows its column's range, so that two of them give the width between.
    pub fn filtered(mut self, condition: &Expr) -> Self {
        for term in split_conjunction(condition) {
            self.rows *= self.selectivity(term);
            if let Some((column, range)) = self.narrowed(term)
                && let Some(values) = self.columns.get_mut(column)
            {
                values.range = Some(range);
            }
        }
        self
    }

    pub fn selectivity(&self, condition: &Expr) -> f64 {
        let equal = |value| self.values(value).distinct.map_or(EQUAL, f64::recip);
        let nulls = |value| self.values(value).nulls.unwrap_or(EQUAL);
        let share = match condition {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => self.selectivity(left) * self.selectivity(right),
                Operator::Or => {
                    1.0 - (1.0 - self.selectivity(left)) * (1.0 - self.selectivity(right))
                }
                Operator::Eq | Operator::IsNotDistinctFrom => equal(left),
                Operator::NotEq | Operator::IsDistinctFrom => 1.0 - equal(left),
                // A bound on a total is there to pick out the few.
                _ if right.as_literal().is_some() && self.values(left).is_total => EQUAL,
                _ => self.share_of_range(condition).unwrap_or(OTHER),
            },
            Expr::InList(test) => {
                let none = (1.0 - equal(&test.expr)).powf(test.list.len() as f64);
                if test.negated { none } else { 1.0 - none }
            }
            Expr::Not(other) => 1.0 - self.selectivity(other),
            Expr::IsNull(value) => nulls(value),
            Expr::IsNotNull(value) => 1.0 - nulls(value),
            Expr::Literal(..) => 1.0,
            _ => OTHER,
        };
        share.clamp(self.rows.max(1.0).recip().min(NARROWEST), 1.0)
    }

    fn share_of_range(&self, comparison: &Expr) -> Option<f64> {
        let (column, (low, high)) = self.narrowed(comparison)?;
        let values = self.columns.get(column)?;
        let ((min, max), step) = (values.range?, f64::from(values.distinct.is_some()));
        let width = max - min + step;
        (width > 0.0).then(|| ((high - low + step) / width).max(NARROWEST))
    }

    /// The column that is compared with a constant, and the range that this leaves it.
    fn narrowed<'a>(&self, comparison: &'a Expr) -> Option<(&'a Column, (f64, f64))> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = comparison else { return None };
        let column = match left.as_ref() {
            Expr::Cast(cast) if cast.field.data_type().is_numeric() => cast.expr.try_as_col()?,
            other => other.try_as_col()?,
        };
        let (min, max) = self.columns.get(column)?.range?;
        let bound = number(right.as_literal()?)?.clamp(min, max);
        match op {
            Operator::Eq => Some((column, (bound, bound))),
            Operator::Lt | Operator::LtEq => Some((column, (min, bound))),
            Operator::Gt | Operator::GtEq => Some((column, (bound, max))),
            _ => None,
        }
    }
}
