//! `sum` and `avg`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type, i256};
use bayou_engine::function::Batch;
use datafusion::functions_aggregate as native;

use super::aggregate::{apply, count, gather, is_sliding, present};
use super::arithmetic::{Op, fitted, overflow};
use super::call::Call;
use super::{Modifiers, vector};
use crate::types::decimal::{self, Decimal, wide};
use crate::types::kernel::Kernel;
use crate::types::value::Value;
use crate::types::{Typed, Units, normalize};
use crate::{Error, Result};

pub fn sum(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let call = if Units::of(&call.kind(0)).is_some() { call } else { call.number_at(0)? };
    match (call.kind(0), Decimal::of(&call.kind(0))) {
        (Float32 | Float64, _) if is_sliding(&modifiers) => {
            gather(call.named("sum"), modifiers, Float64, |rows| {
                Ok(present(rows).map(Value::float).reduce(|a, b| a + b).into())
            })
        }
        (Float32 | Float64, _) => Ok(normalize(apply(
            native::sum::sum_udaf(),
            call.takes(&[Float64])?,
            modifiers,
            Float64,
        )?)),
        (Int8 | Int16 | Int32, _) => {
            apply(native::sum::sum_udaf(), call.takes(&[Int64])?, modifiers, Int64)
        }
        (Decimal128(..), Some(from)) => exact_sum(
            call,
            modifiers,
            Decimal::bounded(from.precision + 10, from.scale).data_type(),
        ),
        (kind, _) => exact_sum(call, modifiers, kind),
    }
}

/// DataFusion's sums wrap around, so we add in a type with room to spare and check the total.
fn exact_sum(call: Call, modifiers: Modifiers, returns: DataType) -> Result<Typed> {
    let from = Decimal::of(&call.kind(0)).unwrap_or(Decimal { precision: 20, scale: 0 });
    let digits = match call.kind(0) {
        Decimal128(..) => call.arg(0),
        Int64 => {
            let kind = from.data_type();
            let digits = Kernel::columns("digits", kind.clone(), move |batch| {
                let digits =
                    only(batch)?.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
                Ok(Arc::new(digits.with_data_type(kind.clone())))
            });
            digits.call(vec![call.arg(0)], &call.recipe)
        }
        _ => call.clone().named("amount").map(from.data_type(), |r| r.at(0).into())?,
    };
    let room = Decimal::bounded(from.precision + 10, from.scale).data_type();
    let total = if from.precision + 10 <= decimal::MAX_PRECISION {
        apply(native::sum::sum_udaf(), call.with(vec![digits]), modifiers, room)?
    } else {
        let (widest, returns) = (Decimal256(76, from.scale as i8), room.clone());
        let digits =
            Kernel::columns("widen", widest.clone(), widen).call(vec![digits], &call.recipe);
        let total = apply(native::sum::sum_udaf(), call.with(vec![digits]), modifiers, widest)?;
        Kernel::columns("saturate", room, move |batch| saturate(batch, &returns))
            .call(vec![total], &call.recipe)
    };
    let limit =
        Decimal::of(&returns).and_then(|to| 10_u128.checked_pow(to.precision.unsigned_abs()));
    let wraps = call.wraps() && returns == Int64;
    let call = if limit.is_some() && returns != Int64 { call.forgiving() } else { call };
    let kind = returns.clone();
    let checked = Kernel::rows(call.name, returns.clone(), move |r| {
        let total = r.at(0).digits();
        let fitting = match returns {
            Decimal128(..) => (Some(total.unsigned_abs()) < limit).then_some(Value::Decimal(total)),
            _ => fitted(total, &returns, wraps),
        };
        fitting.ok_or_else(|| overflow("The sum", &returns))
    });
    call.with(vec![total]).apply(checked.shortcut(move |batch| {
        let totals = batch.columns.first()?.as_primitive_opt::<Decimal128Type>()?;
        match kind {
            Decimal128(..) if totals.values().iter().all(|it| Some(it.unsigned_abs()) < limit) => {
                Some(Arc::new(totals.clone().with_data_type(kind.clone())))
            }
            Int64 => Some(Arc::new(totals.try_unary::<_, Int64Type, _>(i64::try_from).ok()?)),
            _ => None,
        }
    }))
}

fn only<'b>(batch: &'b Batch) -> Result<&'b ArrayRef> {
    batch.columns.first().ok_or_else(|| Error::internal("A sum has no argument."))
}

fn widen(batch: &Batch) -> Result<ArrayRef> {
    let digits = only(batch)?.as_primitive::<Decimal128Type>();
    Ok(Arc::new(
        digits.unary::<_, Decimal256Type>(wide).with_precision_and_scale(76, digits.scale())?,
    ))
}

/// A total past 128 bits becomes one that is merely past 38 digits.
fn saturate(batch: &Batch, returns: &DataType) -> Result<ArrayRef> {
    let totals = only(batch)?.as_primitive::<Decimal256Type>();
    let narrowed =
        totals.unary::<_, Decimal128Type>(|total: i256| total.to_i128().unwrap_or(i128::MAX));
    Ok(Arc::new(narrowed.with_data_type(returns.clone())))
}

pub fn average(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let is_exact = matches!(call.kind(0), Decimal128(..)) || Units::of(&call.kind(0)).is_some();
    let call = if is_exact { call } else { call.takes(&[Float64])? };
    let summing = call.clone().named(if call.is_try() { "try_sum" } else { "sum" });
    let parts = call.with(vec![sum(summing, modifiers.clone())?, count(call.clone(), modifiers)?]);
    let Some(from) = Decimal::of(&call.kind(0)) else { return call.call("try_divide", parts.args) };
    let to = Decimal::bounded(from.precision + 4, from.scale + 4);
    let kernel = Kernel::rows(call.name, to.data_type(), move |r| {
        let mean = decimal::divide_shifted(
            wide(r.at(0).digits()),
            wide(r.at(1).digits()),
            to.scale - from.scale,
        );
        Ok(mean.map(|mean| to.fit(mean, to.scale)).transpose()?.map(Value::Decimal).into())
    });
    parts.forgiving().apply(kernel.shortcut(move |batch| {
        let [totals, counts] = batch.columns else { return None };
        let counts = counts.as_primitive_opt::<Int64Type>()?.unary::<_, Decimal128Type>(i128::from);
        let parts = Batch { columns: &[totals.clone(), Arc::new(counts)], rows: batch.rows };
        vector::decimals(&parts, Op::Divide, [from, Decimal::of(&Int64)?, to])
    }))
}
