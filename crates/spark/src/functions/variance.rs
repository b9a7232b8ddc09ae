//! `var_samp` and `var_pop`, in Spark's order of operations.
//!
//! DataFusion's merges two means by weighing each, which rounds even when they are equal. For large
//! values that swamps the variance. A stream's checkpoint stores its name and its state.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array, UInt64Array};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type, UInt64Type};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use itertools::izip;

use crate::recipe::{Identity, Recipe};

/// Below this, the last digits are Spark's.
const LARGE: f64 = 1e6;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Variance {
    is_sample: bool,
    signature: Signature,
    pub identity: Identity,
}

impl Variance {
    pub fn function(is_sample: bool, recipe: &Recipe) -> Arc<AggregateUDF> {
        let signature = Signature::exact(vec![DataType::Float64], Volatility::Immutable);
        let identity = recipe.identify(Identity::default(), &[]);
        Arc::new(AggregateUDF::new_from_impl(Self { is_sample, signature, identity }))
    }

    fn start(&self, groups: usize) -> Groups {
        Groups { lost: self.is_sample.into(), moments: vec![Moments::default(); groups] }
    }
}

impl AggregateUDFImpl for Variance {
    fn name(&self) -> &str {
        if self.is_sample { "var" } else { "var_pop" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let parts =
            [("count", DataType::UInt64), ("mean", DataType::Float64), ("m2", DataType::Float64)];
        Ok(parts
            .map(|(part, kind)| Field::new(format!("{}[{part}]", args.name), kind, true).into())
            .into())
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(OneGroup(self.start(1))))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(self.start(0)))
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: u64,
    /// The first value, if that is large. The mean is counted from it, which keeps more digits.
    origin: f64,
    mean: f64,
    /// The sum of the squared deviations from the mean.
    m2: f64,
}

impl Moments {
    fn add(&mut self, value: f64) {
        if self.count == 0 && value.is_finite() && value.abs() > LARGE {
            self.origin = value;
        }
        self.count += 1;
        let delta = value - self.origin - self.mean;
        let step = delta / self.count as f64;
        self.mean += step;
        self.m2 += delta * (delta - step);
    }

    /// Takes in a partial result, whose origin is 0.
    fn merge(&mut self, other: Self) {
        if self.count == 0 || other.count == 0 {
            *self = if self.count == 0 { other } else { *self };
            return;
        }
        let (own, others) = (self.count as f64, other.count as f64);
        let delta = other.mean - self.origin - self.mean;
        let step = delta / (own + others);
        self.count += other.count;
        self.mean += step * others;
        self.m2 = self.m2 + other.m2 + delta * step * own * others;
    }
}

#[derive(Clone, Debug)]
struct Groups {
    /// Degrees of freedom.
    lost: u64,
    moments: Vec<Moments>,
}

impl Groups {
    fn add(
        &mut self,
        values: &[ArrayRef],
        groups: impl Iterator<Item = usize>,
        filter: Option<&BooleanArray>,
    ) {
        let values = values.iter().take(1).flat_map(|it| it.as_primitive::<Float64Type>());
        for (row, (value, group)) in values.zip(groups).enumerate() {
            let passes = filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
            if let (true, Some(value), Some(moments)) = (passes, value, self.moments.get_mut(group))
            {
                moments.add(value);
            }
        }
    }

    fn merge(&mut self, states: &[ArrayRef], groups: impl Iterator<Item = usize>) -> Result<()> {
        let [counts, means, m2s] = states else { return internal_err!("a variance lost a part") };
        let [means, m2s] = [means, m2s].map(|it| it.as_primitive::<Float64Type>().values());
        for (&count, &mean, &m2, group) in
            izip!(counts.as_primitive::<UInt64Type>().values(), means, m2s, groups)
        {
            self.moments
                .get_mut(group)
                .into_iter()
                .for_each(|it| it.merge(Moments { count, origin: 0.0, mean, m2 }));
        }
        Ok(())
    }
}

impl GroupsAccumulator for Groups {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.moments.resize(total, Moments::default());
        self.add(values, groups.iter().copied(), filter);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], total: usize) -> Result<()> {
        self.moments.resize(total, Moments::default());
        self.merge(states, groups.iter().copied())
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        let lost = self.lost;
        let variance = |it: Moments| (it.count > lost).then(|| it.m2 / (it.count - lost) as f64);
        Ok(Arc::new(Float64Array::from_iter(
            emit.take_needed(&mut self.moments).into_iter().map(variance),
        )))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        let moments = emit.take_needed(&mut self.moments);
        Ok(vec![
            Arc::new(UInt64Array::from_iter_values(moments.iter().map(|it| it.count))),
            Arc::new(Float64Array::from_iter_values(moments.iter().map(|it| it.origin + it.mean))),
            Arc::new(Float64Array::from_iter_values(moments.iter().map(|it| it.m2))),
        ])
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let rows = values.first().map_or(0, |column| column.len());
        let mut each = Self { lost: self.lost, moments: vec![Moments::default(); rows] };
        each.add(values, 0.., filter);
        each.state(EmitTo::All)
    }

    fn size(&self) -> usize {
        self.moments.capacity() * size_of::<Moments>()
    }
}

#[derive(Debug)]
struct OneGroup(Groups);

impl Accumulator for OneGroup {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.add(values, std::iter::repeat(0), None);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge(states, std::iter::repeat(0))
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.clone().evaluate(EmitTo::All)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.0
            .clone()
            .state(EmitTo::All)?
            .iter()
            .map(|it| ScalarValue::try_from_array(it, 0))
            .collect()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.0.size()
    }
}
