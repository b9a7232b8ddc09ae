//! `sum` and `avg`.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, i256};
use bayou_engine::function::Batch;
use datafusion::functions_aggregate as native;

use super::Modifiers;
use super::aggregate::{apply, count, gather, is_sliding, present};
use super::arithmetic::{fitted, overflow};
use super::call::Call;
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
        _ => call.clone().named("digits").compute(from.data_type(), |digits: i128| digits)?,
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
    call.with(vec![total]).compute(returns.clone(), move |total: i128| {
        let fitting = match returns {
            Decimal128(..) => (Some(total.unsigned_abs()) < limit).then_some(total),
            _ => fitted(total, &returns, wraps).map(i128::from),
        };
        fitting.ok_or_else(|| overflow("The sum", &returns))
    })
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
    parts.forgiving().compute(to.data_type(), move |total: i128, count: i128| {
        let mean = decimal::divide_shifted(wide(total), wide(count), to.scale - from.scale);
        mean.map(|mean| to.fit(mean, to.scale))
    })
}
