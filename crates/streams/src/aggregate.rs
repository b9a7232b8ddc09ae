//! An aggregation over all batches so far.
//!
//! The engine reduces a batch to partial results, as it does for each core's share of any query.
//! Those are merged into the stored ones by the functions' own accumulators, so each function
//! means here what it means elsewhere. A group's entry holds its results, then each call's
//! extra columns (`partial`).

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bayou_sources::stream::{Bytes, StateStore, is_late};
use bayou_spark::types;
use datafusion::common::ScalarValue;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr::{AggregateFunction, NullTreatment};
use datafusion::logical_expr::{Accumulator, Aggregate, Expr, LogicalPlan, Projection, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::lineage::Lineage;
use crate::operators::event_times;
use crate::partial::Partial;
use crate::{Result, internal, refused};

pub struct Aggregation {
    /// Over the input: the keys, then each call's arguments and filter.
    inputs: Vec<Expr>,
    schema: SchemaRef,
    keys: usize,
    calls: Vec<Call>,
    /// The key by which the watermark closes a group.
    pub event_time: Option<usize>,
}

struct Call {
    written: Expr,
    function: Arc<AggregateFunctionExpr>,
    filter: Option<Arc<dyn PhysicalExpr>>,
    /// How many columns its partial result has.
    width: usize,
    kept: Partial,
}

/// The groups that a batch has rows for, each with the time at which it closes.
pub type Touched = IndexMap<Bytes, (Vec<Box<dyn Accumulator>>, Option<i64>)>;

fn column(at: usize) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(&format!("_{at}"), at))
}

fn projected(inputs: &[Expr], input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let named = inputs.iter().enumerate().map(|(at, it)| it.clone().alias(format!("_{at}")));
    Ok(LogicalPlan::Projection(Projection::try_new(named.collect(), input)?))
}

impl Aggregation {
    pub fn new(written: &Aggregate, event_time: Option<usize>) -> Result<Self> {
        let plan = LogicalPlan::Aggregate(written.clone());
        let LogicalPlan::Aggregate(aggregate) =
            TypeCoercion::new().analyze(plan, &ConfigOptions::default())?
        else {
            return Err(internal("an aggregation changed its kind"));
        };
        let (mut inputs, mut found) = (aggregate.group_expr.clone(), Vec::new());
        for expr in &aggregate.aggr_expr {
            let Expr::AggregateFunction(call) = expr.clone().unalias_nested().data else {
                return Err(refused(format!("The aggregate {expr} is not supported on a stream.")));
            };
            let first = inputs.len();
            inputs.extend(call.params.args.iter().chain(call.params.filter.as_deref()).cloned());
            found.push((call, first));
        }
        // A plan needs a column, and `count(*)` may have none of the input's.
        inputs.push(lit(true));
        let typed = projected(&inputs, Arc::clone(&aggregate.input))?;
        let nullable =
            |field: &Arc<Field>| Field::new(field.name(), field.data_type().clone(), true);
        let schema =
            Arc::new(Schema::new(typed.schema().fields().iter().map(nullable).collect_vec()));
        let calls = found.into_iter().map(|(call, first)| Call::new(call, first, &schema));
        let (calls, keys) = (calls.collect::<Result<_>>()?, aggregate.group_expr.len());
        Ok(Self { inputs, schema, keys, calls, event_time })
    }

    pub fn describe(&self, lineage: &Lineage) -> Result<String> {
        let describe = |Call { written, function, .. }: &Call| {
            let distinct = if function.is_distinct() { "distinct " } else { "" };
            let (name, of) = (function.fun().name(), lineage.describe(written)?);
            Ok(format!("{name}({distinct}{of}): {}", types::name(function.field().data_type())))
        };
        Ok(self.calls.iter().map(describe).collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub fn value_types(&self) -> Vec<DataType> {
        let results = self.calls.iter().map(|call| call.function.field().data_type().clone());
        results.chain(self.calls.iter().flat_map(|call| call.kept.extra_types())).collect()
    }

    /// For each value in a file of an earlier version, whether it is still one.
    pub fn former_values(&self) -> Vec<bool> {
        let states = self.calls.iter().flat_map(|call| call.kept.former_columns());
        self.calls.iter().map(|_| true).chain(states).collect()
    }

    /// What [`Self::partial`] reads.
    pub fn arguments(&self, input: LogicalPlan) -> Result<LogicalPlan> {
        projected(&self.inputs, Arc::new(input))
    }

    /// Gives the keys and the partial results, perhaps in several rows for one key.
    pub fn partial(&self, arguments: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
        let keys = (0..self.keys).map(|at| (column(at), format!("_{at}"))).collect();
        Ok(Arc::new(AggregateExec::try_new(
            AggregateMode::Partial,
            PhysicalGroupBy::new_single(keys),
            self.calls.iter().map(|call| Arc::clone(&call.function)).collect(),
            self.calls.iter().map(|call| call.filter.clone()).collect(),
            arguments,
            Arc::clone(&self.schema),
        )?))
    }

    /// Merges partial results into the store. Returns how many were too late for their group.
    pub fn merge(
        &self,
        partial: &RecordBatch,
        late: Option<i64>,
        store: &mut StateStore,
    ) -> Result<usize> {
        let (keys, states) = partial.columns().split_at(self.keys);
        let times = self.event_time.and_then(|at| keys.get(at)).map(event_times).transpose()?;
        let (mut touched, mut dropped) = (Touched::new(), 0);
        let mut rows = Vec::new();
        for (row, key) in store.keys.encode(keys, partial.num_rows())?.into_iter().enumerate() {
            let closes = times.as_ref().and_then(|times| times.get(row).copied().flatten());
            if is_late(closes, late) {
                dropped += 1;
                continue;
            }
            let entry = touched.entry(key);
            rows.push((row, entry.index()));
            if let indexmap::map::Entry::Vacant(entry) = entry {
                let fresh = self.calls.iter().map(|call| call.function.create_accumulator());
                entry.insert((fresh.try_collect()?, closes));
            }
        }
        // What is stored goes first, as `first` and `last` need.
        let stored = touched.keys().enumerate().filter_map(|(at, key)| Some((at, store.get(key)?)));
        let (groups, stored): (Vec<_>, Vec<_>) = stored.unzip();
        let stored = store.values.decode(stored)?;
        let mut extras = stored.iter().skip(self.calls.len()).cloned();
        let earlier = self
            .calls
            .iter()
            .zip(&stored)
            .flat_map(|(call, result)| call.kept.state(result, extras.by_ref()));
        self.feed(&mut touched, &earlier.collect_vec(), groups.into_iter().enumerate())?;
        self.feed(&mut touched, states, rows.into_iter())?;
        self.put(touched, store).map(|()| dropped)
    }

    /// `rows` pairs a row of `states` with its group.
    fn feed(
        &self,
        touched: &mut Touched,
        states: &[ArrayRef],
        rows: impl Iterator<Item = (usize, usize)>,
    ) -> Result<()> {
        for (row, group) in rows {
            let mut state = states.iter().map(|column| column.slice(row, 1));
            for (call, accumulator) in self.calls.iter().zip(&mut touched[group].0) {
                accumulator.merge_batch(&state.by_ref().take(call.width).collect_vec())?;
            }
        }
        Ok(())
    }

    fn put(&self, mut touched: Touched, store: &mut StateStore) -> Result<()> {
        let kinds = self.value_types();
        let mut columns = vec![Vec::new(); kinds.len()];
        for (accumulators, _) in touched.values_mut() {
            let (mut results, mut states) = (Vec::new(), Vec::new());
            for (call, accumulator) in self.calls.iter().zip(accumulators) {
                // Either call may use an accumulator up, so the result comes from a copy.
                let (state, mut copy) = (accumulator.state()?, call.function.create_accumulator()?);
                let arrays: Vec<_> = state.iter().map(ScalarValue::to_array).try_collect()?;
                copy.merge_batch(&arrays)?;
                results.push(copy.evaluate()?);
                states.extend(call.kept.extras(state));
            }
            let values = results.into_iter().chain(states);
            columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        }
        let array = |(values, kind): (Vec<ScalarValue>, &DataType)| match values.is_empty() {
            true => Ok(new_empty_array(kind)),
            false => ScalarValue::iter_to_array(values),
        };
        let columns: Vec<_> = columns.into_iter().zip(&kinds).map(array).try_collect()?;
        let values = store.values.encode(&columns, touched.len())?;
        for ((key, (_, closes)), value) in touched.into_iter().zip(values) {
            store.put(key, value, closes);
        }
        store.reserve()
    }
}

impl Call {
    /// Its arguments are the columns of `schema` from `first` on, and its filter the next.
    fn new(call: AggregateFunction, first: usize, schema: &SchemaRef) -> Result<Self> {
        let AggregateFunction { func, params } = call.clone();
        if !params.order_by.is_empty() || bayou_engine::python::is_aggregate(&func) {
            return Err(refused(format!(
                "The aggregate {} is not supported on a stream, since its results for two batches \
                 cannot be merged. Use it in foreachBatch.",
                func.name()
            )));
        }
        let end = first + params.args.len();
        let function = AggregateExprBuilder::new(func, (first..end).map(column).collect())
            .schema(Arc::clone(schema))
            .alias(format!("call_{first}"))
            .with_distinct(params.distinct)
            .with_ignore_nulls(params.null_treatment == Some(NullTreatment::IgnoreNulls))
            .build()?;
        Ok(Self {
            written: Expr::AggregateFunction(call),
            width: function.state_fields()?.len(),
            kept: Partial::of(&function, schema.field(first).data_type())?,
            function: Arc::new(function),
            filter: params.filter.map(|_| column(end)),
        })
    }
}
