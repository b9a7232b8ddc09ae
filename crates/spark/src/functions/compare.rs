//! Comparisons and logic, kept in DataFusion's own forms so that it can prune and join by them.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::arithmetic::shrink_literal;
use super::call::{Call, Function, MANY};
use crate::error::Result;
use crate::types::{self, CastMode, Typed, normalize};

pub const FUNCTIONS: &[Function] = &[
    ("= ==", 2, 2, |c| compare(c, Operator::Eq)),
    ("!= <>", 2, 2, |c| compare(c, Operator::NotEq)),
    ("<", 2, 2, |c| compare(c, Operator::Lt)),
    ("<=", 2, 2, |c| compare(c, Operator::LtEq)),
    (">", 2, 2, |c| compare(c, Operator::Gt)),
    (">=", 2, 2, |c| compare(c, Operator::GtEq)),
    ("<=> equal_null", 2, 2, |c| compare(c, Operator::IsNotDistinctFrom)),
    ("in", 2, MANY, in_list),
    ("and", 2, MANY, |c| logic(c, Operator::And)),
    ("or", 2, MANY, |c| logic(c, Operator::Or)),
    ("not !", 1, 1, |c| Ok(boolean(!c.takes(&[Boolean])?.arg(0).expr))),
    ("isnull", 1, 1, |c| Ok(boolean(c.arg(0).expr.is_null()))),
    ("isnotnull", 1, 1, |c| Ok(boolean(c.arg(0).expr.is_not_null()))),
];

pub fn boolean(expr: Expr) -> Typed {
    Typed::new(expr, Boolean)
}

fn logic(call: Call, op: Operator) -> Result<Typed> {
    match types::common_type(&call.kinds()) {
        Some(Boolean | Null) => Ok(boolean(balanced(call.takes(&[Boolean])?.exprs(), op))),
        Some(_) => Err(call.differing("BINARY_OP_WRONG_TYPE")),
        None => Err(call.differing("BINARY_OP_DIFF_TYPES")),
    }
}

/// Joins operands in order, in a tree that stays shallow however many there are.
fn balanced(mut operands: Vec<Expr>, op: Operator) -> Expr {
    if operands.len() < 2 {
        return operands.pop().unwrap_or_default();
    }
    let right = operands.split_off(operands.len().div_ceil(2));
    binary_expr(balanced(operands, op), op, balanced(right, op))
}

fn compare(call: Call, op: Operator) -> Result<Typed> {
    let call = comparable(shrink_literal(call)?, "BINARY_OP_DIFF_TYPES")?;
    let is_float = call.kind(0).is_floating();
    let is_number = |index| call.constant(index).is_ok_and(|value| !value.float().is_nan());
    let (left_is_number, right_is_number) = (is_number(0), is_number(1));
    let Ok([left, right]) = <[Typed; 2]>::try_from(call.args) else {
        return Err(crate::error::Error::internal("A comparison has two operands."));
    };
    // DataFusion errs only in sorting some NaNs lowest. So its own test is right for equality with
    // a number, and for "less than a number" it passes too much, which still serves for pruning.
    let below_number = match op {
        Operator::Lt | Operator::LtEq => right_is_number,
        Operator::Gt | Operator::GtEq => left_is_number,
        _ if is_float && (left_is_number || right_is_number) => {
            return Ok(boolean(binary_expr(left.expr, op, right.expr)));
        }
        _ => false,
    };
    let prunable =
        is_float && below_number && !left.expr.is_volatile() && !right.expr.is_volatile();
    let loose = prunable.then(|| binary_expr(left.expr.clone(), op, right.expr.clone()));
    let exact = binary_expr(normalize(left).expr, op, normalize(right).expr);
    Ok(boolean(loose.into_iter().fold(exact, |exact, loose| loose.and(exact))))
}

fn in_list(call: Call) -> Result<Typed> {
    let call = comparable(call, "DATA_DIFF_TYPES")?;
    let is_nested = call.kind(0).is_nested();
    let mut operands = call.args.into_iter().map(|arg| normalize(arg).expr);
    let value = operands.next().unwrap_or_default();
    Ok(boolean(match is_nested {
        true => balanced(operands.map(|item| value.clone().eq(item)).collect(), Operator::Or),
        false => value.in_list(operands.collect(), false),
    }))
}

/// Casts all the arguments to one type. If only one is not a constant, and its type holds the
/// others exactly, that is the type, since a bare column is what statistics describe.
fn comparable<'s>(call: Call<'s>, subclass: &str) -> Result<Call<'s>> {
    let first = call.kind(0);
    let kinds: Vec<_> = call.args.iter().map(|arg| named_like(&arg.data_type, &first)).collect();
    let common = types::common_type(&kinds).ok_or_else(|| call.differing(subclass))?;
    let common = if common == Null { Boolean } else { common };
    call.orderable(&common)?;
    if let Some(args) = narrowed(&call, &common) {
        return Ok(call.with(args));
    }
    (0..call.args.len()).try_fold(call, |call, index| call.cast_at(index, &common))
}

fn narrowed(call: &Call, common: &DataType) -> Option<Vec<Typed>> {
    let mut varying = call.args.iter().filter(|arg| arg.constant().is_none());
    let own = &varying.next().filter(|_| varying.next().is_none())?.data_type;
    if own == common || !(types::is_widening(own, common) || *own == Date32) {
        return None;
    }
    let exactly = |arg: &Typed| {
        if arg.constant().is_none() {
            return Some(arg.clone());
        }
        let wide = call.cast(arg.clone(), common).ok()?;
        let narrow = types::cast(wide.clone(), own, CastMode::Try, call.settings).ok()?;
        let back = call.cast(narrow.clone(), common).ok()?;
        (back.constant()? == wide.constant()?).then_some(narrow)
    };
    call.args.iter().map(exactly).collect()
}

/// Structs compare by position, whatever their fields are called.
fn named_like(kind: &DataType, model: &DataType) -> DataType {
    match (kind, model) {
        (List(item), List(model)) => types::array(named_like(item.data_type(), model.data_type())),
        (Struct(fields), Struct(model)) if fields.len() == model.len() => {
            let pairs = fields.iter().zip(model);
            types::structure(
                pairs.map(|(f, m)| (m.name(), named_like(f.data_type(), m.data_type()))),
            )
        }
        _ => kind.clone(),
    }
}
