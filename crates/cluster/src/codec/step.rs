//! An operator as Ballista sees it: sealed, with only its columns and inputs showing.
//!
//! Ballista cuts a task's share out of rows in memory, and of nothing else that we have. So a step
//! that starts a plan has such rows for its input: for each partition, one *payload* of bytes.

use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema};
use ballista_core::serde::BallistaPhysicalExtensionCodec;
use bayou_engine::operator::{Body, body_of, first, node, partitions, unknown};
use bayou_engine::{OpaqueExec, finish_task};
use bayou_table::portable::{self, Batch, PackedScan, from_bytes, to_bytes};
use datafusion::common::internal_err;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::source::DataSourceExec;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{Distribution, PlanProperties};
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::FunctionCodec;
use super::functions::PackedExpr;
use super::operators::unpack_operator;
use crate::Plan;

#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub work: Arc<Work>,
    /// An empty batch.
    pub columns: Arc<Batch>,
    /// For each input, whether it is one partition that every task reads.
    pub whole: Vec<bool>,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    Operator(ByteBuf),
    /// One that makes a single partition of its input's. Ballista is shown a plain merge below it.
    Merge(ByteBuf),
    /// Whether it adds positions.
    Opaque(bool),
    Sink(ByteBuf),
    /// Each payload lists some files.
    Scan(ByteBuf, Option<PackedExpr>),
    /// Each payload holds some batches.
    Rows,
}

impl Body for Step {
    const NAME: &str = "StepExec";

    fn properties(&self, inputs: &[Plan]) -> Result<Arc<PlanProperties>> {
        let split = inputs.iter().zip(&self.whole).find(|(_, is_whole)| !**is_whole);
        Ok(unknown(self.columns.0.schema(), split.map_or(1, |(input, _)| partitions(input))))
    }

    fn distribution(&self, _: &[Plan], input: usize) -> Distribution {
        match self.whole.get(input) {
            Some(true) => Distribution::SinglePartition,
            _ => Distribution::UnspecifiedDistribution,
        }
    }

    fn execute(
        &self,
        _: &[Plan],
        _: usize,
        _: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        internal_err!("a step is still sealed")
    }
}

/// A plan with a partition for each payload.
pub fn payloads(payloads: &[Vec<u8>]) -> Result<Plan> {
    let schema = Arc::new(Schema::new(vec![Field::new("payload", DataType::LargeBinary, false)]));
    let partition = |payload| {
        let column = Arc::new(LargeBinaryArray::from_iter_values([payload]));
        RecordBatch::try_new(schema.clone(), vec![column]).map(|batch| vec![batch])
    };
    let partitions: Vec<_> = payloads.iter().map(partition).try_collect()?;
    Ok(MemorySourceConfig::try_new_exec(&partitions, schema, None)?)
}

fn payloads_in(input: &Plan) -> Result<Vec<Vec<u8>>> {
    let source = input.downcast_ref::<DataSourceExec>();
    let Some(rows) = source.and_then(|it| it.data_source().downcast_ref::<MemorySourceConfig>())
    else {
        return internal_err!("a step lacks its payloads");
    };
    let columns = rows.partitions().iter().flatten().flat_map(RecordBatch::columns);
    let payloads = columns.filter_map(|column| column.as_binary_opt::<i64>()).flatten().flatten();
    Ok(payloads.map(<[u8]>::to_vec).collect())
}

/// A task's plan with an operator in place of each step.
pub fn opened(plan: Plan, codec: &FunctionCodec) -> Result<Plan> {
    let open = |node: Plan| {
        let Some(step) = body_of::<Step>(&node) else { return Ok(Transformed::no(node)) };
        let (inputs, schema) = (node.children().into_iter().cloned().collect_vec(), node.schema());
        Ok(Transformed::yes(match step.work.as_ref() {
            // A branch of a union in which this task has no share.
            _ if partitions(&node) == 0 => MemorySourceConfig::try_new_exec(&[], schema, None)?,
            Work::Operator(bytes) => unpack_operator(bytes, &inputs, codec)?,
            Work::Merge(bytes) => {
                let input = first(&inputs)?;
                let shown = input.downcast_ref().map(CoalescePartitionsExec::input);
                unpack_operator(bytes, &[shown.unwrap_or(input).clone()], codec)?
            }
            Work::Opaque(adds_positions) => {
                OpaqueExec::over(first(&inputs)?.clone(), *adds_positions, None)
            }
            Work::Sink(bytes) => {
                portable::unpack_sink(bytes, first(&inputs)?.clone(), &codec.site)?
            }
            Work::Scan(reader, filter) => {
                let filter = filter.as_ref().and_then(|filter| codec.unpack(filter).ok());
                let scan = PackedScan {
                    reader: reader.to_vec(),
                    filter,
                    tasks: payloads_in(first(&inputs)?)?,
                };
                portable::unpack_scan(&scan, &codec.site)?
            }
            Work::Rows => {
                let batches = |payload: &Vec<u8>| {
                    from_bytes(payload)
                        .map(|all: Vec<Batch>| all.into_iter().map(|it| it.0).collect())
                };
                let partitions: Vec<_> =
                    payloads_in(first(&inputs)?)?.iter().map(batches).try_collect()?;
                MemorySourceConfig::try_new_exec(&partitions, schema, None)?
            }
        }))
    };
    finish_task(plan.transform_up(open)?.data)
}

/// Ballista's own codec, taught steps. No message of Ballista's starts with a zero.
#[derive(Debug, Default)]
pub struct StepCodec(BallistaPhysicalExtensionCodec);

impl PhysicalExtensionCodec for StepCodec {
    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        match bytes {
            [0, step @ ..] => node(from_bytes::<Step>(step)?, inputs.to_vec()),
            _ => self.0.try_decode(bytes, inputs, context, converter),
        }
    }

    fn try_encode(
        &self,
        node: Plan,
        out: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let Some(step) = body_of::<Step>(&node) else {
            return self.0.try_encode(node, out, converter);
        };
        out.push(0);
        out.extend(to_bytes(step)?);
        Ok(())
    }
}
