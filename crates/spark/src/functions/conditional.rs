//! Choosing between values.

use std::cmp::Ordering;

use arrow::array::ArrayRef;
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType::*;
use bayou_engine::logical::may_fail;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr};
use itertools::Itertools;

use super::call::{Call, Function, MANY};
use super::compare::boolean;
use super::once::is_costly;
use crate::types::Typed;
use crate::types::kernel::Kernel;
use crate::types::value::Value;
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("when", 2, MANY, when),
    ("if", 3, 3, when),
    ("coalesce", 1, MANY, coalesce),
    ("nvl ifnull", 2, 2, coalesce),
    ("nvl2", 3, 3, |c| c.call("if", [boolean(c.arg(0).expr.is_not_null()), c.arg(1), c.arg(2)])),
    ("nullif", 2, 2, null_if),
    ("nullifzero", 1, 1, |c| null_if(c.or(1, 0))),
    ("zeroifnull", 1, 1, |c| coalesce(c.or(1, 0))),
    ("greatest", 2, MANY, |c| extreme(c, Ordering::Greater)),
    ("least", 2, MANY, |c| extreme(c, Ordering::Less)),
    ("isnan", 1, 1, |c| {
        c.takes(&[Float64])?.compute(Boolean, |number: Option<f64>| number.is_some_and(f64::is_nan))
    }),
    ("nanvl", 2, 2, |c| {
        let kind = if c.kinds() == [Float32, Float32] { Float32 } else { Float64 };
        let c = c.takes(std::slice::from_ref(&kind))?;
        c.compute(kind, |a: Option<f64>, b: Option<f64>| if a?.is_nan() { b } else { a })
    }),
    ("raise_error", 1, 1, |c| {
        let raise = Kernel::rows(c.name, Null, |r| Err(raised(r.at(0).str())));
        c.takes(&[Utf8])?.apply(raise.seeing_nulls())
    }),
    ("assert_true", 1, 2, |c| {
        let c = c.or(1, "The condition of assert_true is not true.").takes(&[Boolean, Utf8])?;
        c.map_nulls(Null, |r| {
            if r.at(0).is_true() { Ok(Value::Null) } else { Err(raised(r.at(1).str())) }
        })
    }),
];

fn raised(message: &str) -> Error {
    Error::new("USER_RAISED_EXCEPTION", message)
}

/// `CASE`: conditions and values in turn, and perhaps a last value for when none holds.
fn when(call: Call) -> Result<Typed> {
    let count = call.args.len();
    let is_condition = move |index: &usize| index.is_multiple_of(2) && index + 1 < count;
    let (call, kind) = call.unify((0..count).filter(move |index| !is_condition(index)))?;
    if let Some(at) = (0..count).filter(is_condition).find(|at| call.kind(*at) == Utf8) {
        return Err(call.wrong_type(at, "BOOLEAN"));
    }
    let call = (0..count).filter(is_condition).try_fold(call, |c, at| c.takes_at(at, &Boolean))?;
    let mut branches = call.exprs().into_iter().map(Box::new).tuples();
    let conditional = branches.by_ref().collect();
    let otherwise = branches.into_buffer().next();
    Ok(Typed::new(Expr::Case(Case::new(None, conditional, otherwise)), kind))
}

fn coalesce(call: Call) -> Result<Typed> {
    let (mut call, kind) = call.unify_all()?;
    // Only CASE leaves an argument unevaluated, but it evaluates the chosen one twice.
    if call.args.iter().skip(1).any(|arg| may_fail(&arg.expr)) {
        // A costly argument is computed once, ahead of the CASE, so it starts a call of its own.
        if let Some(at) = call.args.iter().skip(1).position(|arg| is_costly(&arg.expr))
            && at + 2 < call.args.len()
        {
            let rest = call.args.split_off(at + 1);
            call.args.push(call.call("coalesce", rest)?);
        }
        let tested = |arg: &Typed| [boolean(arg.expr.clone().is_not_null()), arg.clone()];
        let mut branches: Vec<_> = call.args.iter().flat_map(tested).collect();
        branches.swap_remove(branches.len() - 2);
        return when(call.with(branches));
    }
    let fill = |found: ArrayRef, next: ArrayRef| match found.logical_null_count() {
        0 => Ok(found),
        _ => Ok(zip(&is_not_null(&found)?, &found, &next)?),
    };
    call.apply(Kernel::columns("coalesce", kind, move |batch| {
        let mut columns = batch.expanded()?.into_iter();
        let first = columns.next().ok_or_else(|| Error::internal("`coalesce` has no argument."))?;
        columns.try_fold(first, fill)
    }))
}

fn null_if(call: Call) -> Result<Typed> {
    let equal = call.call("=", call.args.clone())?;
    call.call("if", [equal, Typed::literal(ScalarValue::Null), call.arg(0)])
}

/// The first value to which no other is `beyond`.
fn extreme(call: Call, beyond: Ordering) -> Result<Typed> {
    if call.kinds().contains(&Utf8) && call.kinds().iter().any(|kind| !matches!(kind, Utf8 | Null))
    {
        return Err(call.differing("DATA_DIFF_TYPES"));
    }
    let (call, kind) = call.unify_all()?;
    call.orderable(&kind)?;
    call.pooled(kind.clone(), |pool| {
        let kernel = pool.comparing().element(kind, move |row| {
            let present = row.all_from(0).filter(|item| !row.is_null(*item));
            present.reduce(|best, next| if row.order(next, best) == beyond { next } else { best })
        });
        kernel.seeing_nulls()
    })
}
