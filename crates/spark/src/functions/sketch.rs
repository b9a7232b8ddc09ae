//! `approx_count_distinct`, as probabilistic counting.
//!
//! A value's hash picks one of many buckets, and a level that is half as likely as the one before.
//! The number of distinct pairs grows with the logarithm of the number of values, and gives an estimate
//! of it. They are counted as `count(DISTINCT ..)` counts, so many groups can spill.

use std::sync::Arc;

use arrow::array::Int32Array;
use arrow::datatypes::DataType::{Float64, Int32, Int64};
use datafusion::common::hash_utils::{RandomState, create_hashes};

use super::Modifiers;
use super::aggregate::{count, gather_set, present};
use super::arrays::distinct;
use super::call::Call;
use crate::Result;
use crate::types::kernel::Kernel;
use crate::types::{Typed, is_orderable, normalize};

const BUCKET_BITS: u32 = 14;
const BUCKETS: f64 = (1 << BUCKET_BITS) as f64;
const LEVELS: i32 = (u64::BITS - BUCKET_BITS) as i32;

/// The estimate's standard error is at most this.
const ERROR: f64 = 0.006;

/// Among fewer pairs than this, less than half a value is likely to be hidden.
const FEW_PAIRS: i64 = 200;

pub fn approximate_count(call: Call, modifiers: Modifiers) -> Result<Typed> {
    let call = call.or(1, 0.05).takes_at(1, &Float64)?;
    let is_precise = call.constant(1)?.float() < ERROR;
    let call = call.with(vec![call.arg(0)]);
    if modifiers.over.is_some() {
        return gather_set(call, modifiers, Int64, |rows| {
            Ok(distinct(present(rows)).list().len().into())
        });
    }
    let (kind, modifiers) = (call.kind(0), Modifiers { distinct: true, ..modifiers });
    // A checkpoint stores the values themselves.
    if is_precise
        || call.settings.is_streaming
        || kind.is_nested()
        || kind.is_null()
        || !is_orderable(&kind)
    {
        return count(call, modifiers);
    }
    let pairs = Kernel::columns("sketch_pair", Int32, |batch| {
        let (values, mut hashes) = (batch.expanded()?, vec![0; batch.rows]);
        create_hashes(&values, &RandomState::with_seed(0), &mut hashes)?;
        let nulls = values.first().and_then(|values| values.logical_nulls());
        Ok(Arc::new(Int32Array::new(hashes.into_iter().map(pair).collect(), nulls)))
    });
    let pairs = pairs.call(vec![normalize(call.arg(0))], &call.recipe);
    let seen = count(call.with(vec![pairs]), modifiers)?;
    call.with(vec![seen]).named("sketch_estimate").map(Int64, |r| estimate(r.at(0).int()).into())
}

fn pair(hash: u64) -> i32 {
    // A hash table's hash leaves patterns among neighbouring numbers.
    let mix = |bits: u64| (bits ^ bits >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let hash = mix(mix(mix(hash)));
    let level = (hash << BUCKET_BITS).leading_zeros().min(LEVELS as u32 - 1);
    (level << BUCKET_BITS | (hash >> LEVELS) as u32) as i32
}

/// The number of values that is expected to give so many pairs, by Newton's method from below.
fn estimate(pairs: i64) -> i64 {
    let mut values = pairs as f64;
    for _ in (0..100).filter(|_| pairs >= FEW_PAIRS) {
        let (mut expected, mut slope) = (0.0, 0.0);
        for chance in (1..=LEVELS).map(|level| 0.5_f64.powi(level) / BUCKETS) {
            let seen = -(-values * chance).exp_m1();
            expected += BUCKETS * seen;
            slope += BUCKETS * chance * (1.0 - seen);
        }
        let step = (pairs as f64 - expected) / slope;
        values += step;
        if step < 0.5 {
            break;
        }
    }
    values.round() as i64
}
