//! Turns a comparison of `f(x)` with a constant into a range of `x`, which statistics can decide.

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, binary_expr, lit};
use itertools::Itertools;

use crate::function::called;
use crate::limits::MAX_PRUNING_RANGES;
use crate::nodes::balanced;

/// A condition that holds wherever `condition` does. It may hold elsewhere, so it is only for pruning.
pub fn implied(condition: &Expr) -> Expr {
    let found = match condition {
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            Some(binary_expr(implied(left), *op, implied(right)))
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            range(left, *op, right).or_else(|| range(right, op.swap()?, left))
        }
        Expr::InList(test) if !test.negated && test.list.len() > MAX_PRUNING_RANGES => {
            let items: Option<Vec<_>> = test.list.iter().map(Expr::as_literal).collect();
            let items = items.filter(|items| items.iter().map(|it| it.data_type()).all_equal());
            let ends = items.and_then(|items| items.into_iter().minmax().into_option());
            ends.and_then(|(low, high)| between(&test.expr, &lit(low.clone()), &lit(high.clone())))
        }
        Expr::InList(test) if !test.negated => {
            let ranges = test.list.iter().map(|item| range(&test.expr, Operator::Eq, item));
            ranges.collect::<Option<Vec<_>>>().and_then(|ranges| balanced(ranges, Expr::or))
        }
        Expr::Between(test) if !test.negated => between(&test.expr, &test.low, &test.high),
        _ => None,
    };
    found.unwrap_or_else(|| condition.clone())
}

fn between(call: &Expr, low: &Expr, high: &Expr) -> Option<Expr> {
    Some(range(call, Operator::GtEq, low)?.and(range(call, Operator::LtEq, high)?))
}

fn range(call: &Expr, op: Operator, constant: &Expr) -> Option<Expr> {
    let constant = constant.as_literal()?;
    let (udf, arguments) = called(call).filter(|(udf, _)| !udf.is_guarded)?;
    (constant.data_type() == *udf.function.returns()).then_some(())?;
    let operand = arguments.iter().filter(|it| it.as_literal().is_none()).exactly_one().ok()?;
    let ScalarValue::Int64(Some(value)) = constant.cast_to(&DataType::Int64).ok()? else {
        return None;
    };
    let (least, most) = match op {
        Operator::Eq => (Some(value), Some(value)),
        Operator::GtEq => (Some(value), None),
        Operator::Gt => (Some(value.checked_add(1)?), None),
        Operator::LtEq => (None, Some(value)),
        Operator::Lt => (None, Some(value.checked_sub(1)?)),
        _ => return None,
    };
    let low = least.and_then(|it| udf.function.preimage(it)).map(|[low, _]| low);
    let high = most.and_then(|it| udf.function.preimage(it)).map(|[_, high]| high);
    let low = low.map(|low| operand.clone().gt_eq(lit(low)));
    let high = high.map(|high| operand.clone().lt_eq(lit(high)));
    balanced(low.iter().chain(&high).map(implied), Expr::and)
}
