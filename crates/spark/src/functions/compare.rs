//! Comparisons and logic, kept in DataFusion's own forms so that it can prune and join by them.

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use datafusion::logical_expr::{Expr, Operator, binary_expr};

use super::arithmetic::shrink_literal;
use super::call::{Call, Function, MANY};
use super::once::is_costly;
use crate::Result;
use crate::types::{self, CastMode, Typed, normalize};

pub const FUNCTIONS: &[Function] = &[
    ("= ==", 2, 2, |c| compare(c, Operator::Eq)),
    ("!= <>", 2, 2, |c| compare(c, Operator::NotEq)),
    ("<", 2, 2, |c| compare(c, Operator::Lt)),
    ("<=", 2, 2, |c| compare(c, Operator::LtEq)),
    (">", 2, 2, |c| compare(c, Operator::Gt)),
    (">=", 2, 2, |c| compare(c, Operator::GtEq)),
    ("<=> equal_null", 2, 2, |c| compare(c, Operator::IsNotDistinctFrom)),
    ("in", 1, MANY, in_list),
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
    if !matches!(call.common(&call.kinds()), Some(Boolean | Null)) {
        return Err(call.wrong_operands());
    }
    Ok(boolean(balanced(call.takes(&[Boolean])?.exprs(), op)))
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
    let call = if call.settings.ansi { call } else { legacy_operands(call, op)? };
    let call = comparable(shrink_literal(call)?, "BINARY_OP_DIFF_TYPES")?;
    let is_float = call.kind(0).is_floating();
    let is_number = |index| call.constant(index).is_ok_and(|value| !value.float().is_nan());
    let (left_is_number, right_is_number) = (is_number(0), is_number(1));
    let Ok([left, right]) = <[Typed; 2]>::try_from(call.args) else {
        return Err(crate::Error::internal("A comparison has two operands."));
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
    let prunable = is_float && below_number && !is_costly(&left.expr) && !is_costly(&right.expr);
    let loose = prunable.then(|| binary_expr(left.expr.clone(), op, right.expr.clone()));
    let exact = binary_expr(normalize(left).expr, op, normalize(right).expr);
    Ok(boolean(loose.into_iter().fold(exact, |exact, loose| loose.and(exact))))
}

/// Without ANSI mode a string is read as the other operand's own type, and a boolean can equal a
/// number.
fn legacy_operands(call: Call, op: Operator) -> Result<Call> {
    let is_equality = matches!(op, Operator::Eq | Operator::NotEq | Operator::IsNotDistinctFrom);
    for (index, other) in [(0, 1), (1, 0)] {
        match (call.kind(index), call.kind(other)) {
            (Utf8, Duration(_) | Interval(_)) => return Err(call.wrong_operands()),
            (Utf8, Decimal128(..)) => return call.cast_at(index, &Float64),
            (Utf8, kind) if !kind.is_nested() && kind != Null => return call.cast_at(index, &kind),
            (Boolean, kind) if is_equality && kind.is_numeric() => {
                return call.cast_at(index, &kind);
            }
            _ => {}
        }
    }
    Ok(call)
}

/// DataFusion merges the lists of neighbouring tests as sets, which is wrong for a NULL item and
/// for one that is not a constant. So those are tested apart.
fn in_list(call: Call) -> Result<Typed> {
    // Only a DataFrame can have an empty list. Not even NULL might be in it.
    if call.args.len() == 1 {
        return Ok(Typed::of(false));
    }
    let call = comparable(call, "DATA_DIFF_TYPES")?;
    let is_nested = call.kind(0).is_nested();
    let mut operands = call.args.into_iter().map(|arg| normalize(arg).expr);
    let value = operands.next().unwrap_or_default();
    let is_listable = |item: &Expr| item.as_literal().is_some_and(|item| !item.is_null());
    let (listed, apart): (Vec<_>, Vec<_>) =
        operands.partition(|item| !is_nested && is_listable(item));
    let listed = (!listed.is_empty()).then(|| value.clone().in_list(listed, false));
    let apart = apart.into_iter().map(|item| value.clone().eq(item));
    Ok(boolean(balanced(listed.into_iter().chain(apart).collect(), Operator::Or)))
}

/// Casts all the arguments to one type. If only one is not a constant, and its type holds the
/// others exactly, that is the type, since a bare column is what statistics describe.
fn comparable<'s>(call: Call<'s>, subclass: &str) -> Result<Call<'s>> {
    let first = call.kind(0);
    let kinds: Vec<_> = call.args.iter().map(|arg| named_like(&arg.data_type, &first)).collect();
    let common = call.common(&kinds).ok_or_else(|| call.differing(subclass))?;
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
        _ if types::is_variant(kind) => kind.clone(),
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

#[cfg(test)]
mod tests {
    use datafusion::common::ScalarValue;
    use datafusion::logical_expr::{col, lit};

    use super::*;
    use crate::functions::scalar;
    use crate::settings::Settings;

    fn test(name: &str, column: DataType, constant: impl Into<ScalarValue>) -> Expr {
        let args = vec![Typed::new(col("x"), column), Typed::of(constant)];
        scalar(name, args, &Settings::default()).unwrap().expr
    }

    #[test]
    fn a_constant_takes_the_type_of_its_column_so_that_statistics_apply() {
        assert_eq!(test("=", Int16, 5_i64), col("x").eq(lit(5_i16)));
        assert_eq!(test("in", Int32, "5"), col("x").in_list(vec![lit(5)], false));
        assert_eq!(test("<", Date32, "1970-01-02"), col("x").lt(lit(ScalarValue::Date32(Some(1)))));
        let cents = ScalarValue::Decimal128(Some(500), 10, 2);
        assert_eq!(test(">", Decimal128(10, 2), 5), col("x").gt(lit(cents)));
    }

    #[test]
    fn a_constant_that_its_column_cannot_hold_widens_the_column() {
        let widened = datafusion::logical_expr::cast(col("x"), Int32);
        assert_eq!(test("<", Int8, 300), widened.lt(lit(300)));
    }
}
