//! Which plans can run a batch at a time, and what each must remember between batches.
//!
//! A kind of node is refused over a stream unless it is known here to be right.

use arrow::datatypes::DataType;
use bayou_sources::stream::StateLayout;
use bayou_spark::stream::{Marker, StreamScan, is_stream};
use bayou_spark::types;
use datafusion::common::JoinType;
use datafusion::logical_expr::{
    Aggregate, Expr, ExprSchemable, FetchType, Join, Limit, LogicalPlan, SkipType, ident,
};
use itertools::Itertools;

use crate::aggregate::Aggregation;
use crate::lineage::Lineage;
use crate::operators::{Deduplication, Operator};
use crate::{Error, OutputMode, Result, refused};

pub struct Analysis {
    mode: OutputMode,
    lineage: Lineage,
    /// One for each node that [`has_state`], inputs first.
    pub operators: Vec<(Operator, StateLayout)>,
    pub watermarks: usize,
}

/// What is known of a stream at some point of its plan.
#[derive(Clone, Copy, Default)]
struct Flow {
    is_aggregated: bool,
    has_watermark: bool,
}

/// Of a node over a stream.
pub fn has_state(node: &LogicalPlan, mode: OutputMode) -> bool {
    match node {
        LogicalPlan::Aggregate(_) => true,
        LogicalPlan::Limit(_) => mode == OutputMode::Append,
        other => matches!(Marker::of(other), Some(Marker::FirstOf { .. })),
    }
}

impl Analysis {
    pub fn of(plan: &LogicalPlan, mode: OutputMode) -> Result<Self> {
        let mut this =
            Self { mode, lineage: Lineage::default(), operators: Vec::new(), watermarks: 0 };
        let Some(flow) = this.flow(plan)? else {
            return Err(refused("A cached or shared query cannot read a stream."));
        };
        if mode == OutputMode::Complete && !flow.is_aggregated {
            return Err(wrong_mode("complete", "no streaming aggregations"));
        }
        Ok(this)
    }

    /// `None` if the plan reads no stream.
    fn flow(&mut self, node: &LogicalPlan) -> Result<Option<Flow>> {
        let inputs = node.inputs().into_iter().map(|input| self.flow(input));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        self.lineage.note(node)?;
        let Some(flow) = inputs.iter().flatten().next().copied() else {
            return match StreamScan::started(node) {
                None if inputs.is_empty() && is_stream(node)? => Err(refused(
                    "Sampling, tail and monotonically_increasing_id are not supported on streaming \
                     DataFrames/Datasets. Use foreachBatch.",
                )),
                source => Ok(source.map(|_| Flow::default())),
            };
        };
        let is_whole = self.mode == OutputMode::Complete && flow.is_aggregated;
        Ok(Some(match node {
            LogicalPlan::Filter(filter) => match Marker::of(node) {
                Some(Marker::Watermark { id, delay_micros }) => {
                    self.watermark(flow, &id, delay_micros)?
                }
                Some(Marker::FirstOf { keys, within_watermark }) => {
                    let keys = keys.iter().map(ident).collect_vec();
                    self.deduplicate(flow, &filter.input, &keys, within_watermark)?
                }
                None => flow,
            },
            LogicalPlan::Aggregate(distinct) if distinct.aggr_expr.is_empty() => {
                self.deduplicate(flow, node, &distinct.group_expr, false)?
            }
            LogicalPlan::Aggregate(aggregate) => self.aggregate(flow, aggregate)?,
            LogicalPlan::Join(join) => check_join(join, &inputs).map(|()| flow)?,
            LogicalPlan::Union(_) => self.union(&inputs)?,
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) if is_whole => flow,
            LogicalPlan::Limit(limit) => self.limit(limit).map(|()| flow)?,
            LogicalPlan::Sort(_) => {
                return Err(refused(
                    "Sorting is not supported on streaming DataFrames/Datasets, unless it is on \
                     aggregated DataFrame/Dataset in Complete output mode.",
                ));
            }
            LogicalPlan::Window(_) => {
                let message = "Window functions and session_window are not supported on streaming \
                               DataFrames/Datasets. Group by window(), or use foreachBatch.";
                return Err(Error::unsupported(
                    "NON_TIME_WINDOW_NOT_SUPPORTED_IN_STREAMING",
                    message,
                ));
            }
            LogicalPlan::Projection(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Extension(_) => flow,
            other => {
                return Err(refused(format!("{} is not supported on a stream.", other.display())));
            }
        }))
    }

    fn watermark(&mut self, flow: Flow, id: &str, delay_micros: i64) -> Result<Flow> {
        if flow.has_watermark || flow.is_aggregated {
            return Err(refused(
                "Redefining watermark is disallowed. Call withWatermark once for each source, \
                 before any aggregation.",
            ));
        }
        self.lineage.mark(id, delay_micros);
        self.watermarks += 1;
        Ok(Flow { has_watermark: true, ..flow })
    }

    /// Outside append mode an aggregation gives a group again, which a later step would count twice.
    fn check_final(&self, flow: Flow, step: &str) -> Result<()> {
        if !flow.is_aggregated || self.mode == OutputMode::Append {
            return Ok(());
        }
        Err(refused(format!(
            "{step} is not supported after aggregation on a streaming DataFrame/Dataset in update \
             or complete output mode. Use append mode with a watermark, or foreachBatch."
        )))
    }

    /// `rows` is the plan whose columns the step gives.
    fn deduplicate(
        &mut self,
        flow: Flow,
        rows: &LogicalPlan,
        keys: &[Expr],
        within_watermark: bool,
    ) -> Result<Flow> {
        self.check_final(flow, "dropDuplicates")?;
        let columns = rows.schema().columns().into_iter().map(Expr::Column).collect_vec();
        let position = |wanted: &Expr| columns.iter().position(|column| column == wanted);
        let timed = |it: &Expr| Some((position(it)?, self.lineage.delay(it)?));
        let (timed_key, timed_column) =
            (keys.iter().find_map(timed), columns.iter().find_map(timed));
        let (event_time, lifetime) = match (timed_key.or(timed_column), within_watermark) {
            (Some((at, delay)), true) => (Some(at), Some(delay)),
            (None, true) => {
                return Err(refused(
                    "dropDuplicatesWithinWatermark is not supported on streaming \
                     DataFrames/DataSets without watermark. Call withWatermark first.",
                ));
            }
            (found, false) => (found.map(|(at, _)| at), timed_key.map(|_| 0)),
        };
        let name = if within_watermark { "dedupeWithinWatermark" } else { "dedupe" };
        let layout = self.layout(name, rows, keys, String::new())?;
        let keys = keys.iter().filter_map(position).collect();
        let operator = Operator::Deduplicate(Deduplication { keys, event_time, lifetime });
        self.operators.push((operator, layout));
        Ok(flow)
    }

    fn aggregate(&mut self, flow: Flow, aggregate: &Aggregate) -> Result<Flow> {
        self.check_final(flow, "Another aggregation")?;
        let keys = &aggregate.group_expr;
        let event_time = keys.iter().position(|key| self.lineage.delay(key).is_some());
        if self.mode == OutputMode::Append && event_time.is_none() {
            return Err(wrong_mode("append", "streaming aggregations without watermark"));
        }
        let event_time = event_time.filter(|_| self.mode != OutputMode::Complete);
        let aggregation = Aggregation::new(aggregate, event_time)?;
        let calls = aggregation.describe(&self.lineage)?;
        let rest = format!(" of {calls} in {:?} mode", self.mode);
        let layout = self.layout("stateStoreSave", &aggregate.input, keys, rest)?;
        let layout = StateLayout {
            values: aggregation.value_types(),
            former_values: aggregation.former_values(),
            ..layout
        };
        self.operators.push((Operator::Aggregate(Box::new(aggregation)), layout));
        Ok(Flow { is_aggregated: true, ..flow })
    }

    fn limit(&mut self, limit: &Limit) -> Result<()> {
        let (SkipType::Literal(0), FetchType::Literal(Some(most)), OutputMode::Append) =
            (limit.get_skip_type()?, limit.get_fetch_type()?, self.mode)
        else {
            return Err(refused(
                "Limits are not supported on streaming DataFrames/Datasets in Update output mode \
                 or before the aggregation in Complete mode, and offsets only after it.",
            ));
        };
        let layout = self.layout("globalLimit", &limit.input, &[], String::new())?;
        let layout =
            StateLayout { values: vec![DataType::UInt64], former_values: vec![true], ..layout };
        self.operators.push((Operator::Limit(most as u64), layout));
        Ok(())
    }

    fn union(&self, inputs: &[Option<Flow>]) -> Result<Flow> {
        let Some(flows) = inputs.iter().copied().collect::<Option<Vec<_>>>() else {
            return Err(refused(
                "Union between streaming and batch DataFrames/Datasets is not supported.",
            ));
        };
        let is_aggregated = flows.iter().any(|flow| flow.is_aggregated);
        if self.mode == OutputMode::Complete && !flows.iter().map(|it| it.is_aggregated).all_equal()
        {
            return Err(wrong_mode(
                "complete",
                "a union with no streaming aggregations on one side",
            ));
        }
        Ok(Flow { is_aggregated, has_watermark: flows.iter().any(|flow| flow.has_watermark) })
    }

    fn layout(
        &self,
        name: &'static str,
        input: &LogicalPlan,
        keys: &[Expr],
        rest: String,
    ) -> Result<StateLayout> {
        let (mut kinds, mut shown) = (Vec::new(), Vec::new());
        for key in keys {
            let kind = key.get_type(input.schema())?;
            shown.push(format!("{}: {}", self.lineage.describe(key)?, types::name(&kind)));
            kinds.push(kind);
        }
        let meaning = format!("{name} by [{}]{rest}", shown.join(", "));
        Ok(StateLayout {
            name,
            meaning,
            keys: kinds,
            values: Vec::new(),
            former_values: Vec::new(),
        })
    }
}

/// A row of the table must not be given for lack of a match, since a later batch may have one.
fn check_join(join: &Join, inputs: &[Option<Flow>]) -> Result<()> {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, Right};
    let side = match (inputs, join.join_type) {
        ([Some(_), Some(_)], _) => {
            return Err(refused(
                "A stream-to-stream join is not supported. Write one stream to a Delta table, \
                 and join the other to that table.",
            ));
        }
        ([Some(_), _], Inner | Left | LeftSemi | LeftAnti | LeftMark) => return Ok(()),
        ([_, Some(_)], Inner | Right) => return Ok(()),
        ([Some(_), _], _) => "left",
        _ => "right",
    };
    Err(refused(format!(
        "{} join with a streaming DataFrame/Dataset on the {side} and a static one on the other \
         side is not supported. Only the stream's rows can be kept when they have no match.",
        join.join_type
    )))
}

fn wrong_mode(mode: &str, what: &str) -> Error {
    let message = format!(
        "Invalid streaming output mode: {mode}. This output mode is not supported for {what} on \
         streaming DataFrames/DataSets."
    );
    Error::unsupported("STREAMING_OUTPUT_MODE.UNSUPPORTED_OPERATION", message)
}
