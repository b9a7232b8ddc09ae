//! Functions, expressions and places, as they go from one process to another.

use std::any::Any;
use std::sync::{Arc, LazyLock};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use bayou_engine::builtin::{Builtin, Task};
use bayou_engine::compiled::{Compiled, Part};
use bayou_engine::function::FunctionUdf;
use bayou_spark::recipe::{Function, Packed};
use bayou_table::portable::{self, Batch, Site, from_bytes, not_portable, to_bytes};
use datafusion::common::internal_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SessionStateDefaults, TaskContext};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use datafusion_proto::physical_plan::{PhysicalExtensionCodec, PhysicalProtoConverterExtension};
use datafusion_proto::protobuf::PhysicalExprNode;
use datafusion_spark::function as spark;
use itertools::Itertools;
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Plan;

/// The functions that we take from libraries. Several share a name, so each goes by its place.
static LIBRARY: LazyLock<Vec<Function>> = LazyLock::new(|| {
    let scalars = [spark::hash::functions(), spark::string::functions(), spark::url::functions()];
    let scalars =
        scalars.into_iter().flatten().chain(SessionStateDefaults::default_scalar_functions());
    let aggregates = SessionStateDefaults::default_aggregate_functions().into_iter();
    let scalars = scalars.map(Arc::unwrap_or_clone).map(Function::Scalar);
    scalars.chain(aggregates.map(Arc::unwrap_or_clone).map(Function::Aggregate)).collect()
});

static WINDOWS: LazyLock<Vec<Arc<WindowUDF>>> =
    LazyLock::new(SessionStateDefaults::default_window_functions);

/// An expression, and an empty batch of its columns.
pub type PackedExpr = (ByteBuf, Batch);

#[derive(Serialize, Deserialize)]
enum Sent {
    Library(usize),
    Helper(ByteBuf),
    /// A recipe's text and arguments.
    Recipe(String, Batch),
    Builtin {
        task: Task,
        is_guarded: bool,
        #[serde(with = "portable::fields::data_type")]
        returns: DataType,
        steps: Vec<PackedExpr>,
    },
}

/// Turns functions and expressions into bytes and back, in one process.
#[derive(Clone, Debug)]
pub struct FunctionCodec {
    pub site: Site,
    pub context: Arc<TaskContext>,
}

impl FunctionCodec {
    pub fn pack(&self, (expr, columns): Part) -> Result<PackedExpr> {
        let bytes = serialize_physical_expr(&expr, self)?.encode_to_vec();
        Ok((bytes.into(), Batch(RecordBatch::new_empty(columns))))
    }

    pub fn unpack(&self, (bytes, Batch(columns)): &PackedExpr) -> Result<Part> {
        let node = PhysicalExprNode::decode(&bytes[..])
            .map_err(|e| DataFusionError::External(e.into()))?;
        Ok((
            parse_physical_expr(&node, &self.context, columns.schema_ref(), self)?,
            columns.schema(),
        ))
    }

    fn send(&self, function: Function, out: &mut Vec<u8>) -> Result<()> {
        let scalar = if let Function::Scalar(scalar) = &function { Some(scalar) } else { None };
        let helper = scalar.and_then(portable::pack_function).transpose()?;
        let sent = if let Some(Packed { text, arguments }) = function.pack()? {
            Sent::Recipe(text, Batch(arguments))
        } else if let Some(udf) = scalar.and_then(|it| it.inner().downcast_ref::<FunctionUdf>())
            && let Some(Builtin { task, returns, steps, .. }) =
                (&*udf.function as &dyn Any).downcast_ref()
        {
            let step = |step: &Arc<Compiled>| self.pack(step.part()?);
            let (task, returns, is_guarded) = (task.clone(), returns.clone(), udf.is_guarded);
            Sent::Builtin {
                task,
                is_guarded,
                returns,
                steps: steps.iter().map(step).try_collect()?,
            }
        } else if let Some(helper) = helper {
            Sent::Helper(helper.into())
        } else {
            let place = LIBRARY.iter().position(|known| *known == function);
            Sent::Library(place.ok_or_else(|| stays(function.name()))?)
        };
        *out = to_bytes(&sent)?;
        Ok(())
    }

    fn receive(&self, bytes: &[u8]) -> Result<Function> {
        Ok(match from_bytes(bytes)? {
            Sent::Library(place) => {
                LIBRARY.get(place).cloned().ok_or_else(|| stays("a function"))?
            }
            Sent::Helper(bytes) => Function::Scalar(portable::unpack_function(&bytes)?),
            Sent::Recipe(text, Batch(arguments)) => Function::unpack(Packed { text, arguments })?,
            Sent::Builtin { task, is_guarded, returns, steps } => {
                let step = |step| self.unpack(&step).map(Compiled::of_part).map(Arc::new);
                let steps = steps.into_iter().map(step).try_collect()?;
                Function::Scalar(FunctionUdf::wrap(
                    Arc::new(Builtin::new(task, returns, steps)),
                    is_guarded,
                ))
            }
        })
    }
}

fn stays(function: &str) -> DataFusionError {
    not_portable(format!("it calls `{function}`")).into()
}

impl PhysicalExtensionCodec for FunctionCodec {
    fn try_decode(
        &self,
        _: &[u8],
        _: &[Plan],
        _: &TaskContext,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        internal_err!("a step holds an unknown operator")
    }

    fn try_encode(
        &self,
        node: Plan,
        _: &mut Vec<u8>,
        _: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        Err(not_portable(node.name()).into())
    }

    fn try_encode_udf(&self, function: &ScalarUDF, out: &mut Vec<u8>) -> Result<()> {
        self.send(Function::Scalar(function.clone()), out)
    }

    fn try_decode_udf(&self, name: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let Function::Scalar(function) = self.receive(bytes)? else { return Err(stays(name)) };
        Ok(function.into())
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, out: &mut Vec<u8>) -> Result<()> {
        self.send(Function::Aggregate(function.clone()), out)
    }

    fn try_decode_udaf(&self, name: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        let Function::Aggregate(function) = self.receive(bytes)? else { return Err(stays(name)) };
        Ok(function.into())
    }

    fn try_encode_higher_order_function(
        &self,
        function: &HigherOrderUDF,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        self.send(Function::HigherOrder(function.clone()), out)
    }

    fn try_decode_higher_order_function(
        &self,
        name: &str,
        bytes: &[u8],
    ) -> Result<Arc<HigherOrderUDF>> {
        let Function::HigherOrder(function) = self.receive(bytes)? else { return Err(stays(name)) };
        Ok(function.into())
    }

    /// Every window function is DataFusion's own, so its name is enough.
    fn try_decode_udwf(&self, name: &str, _: &[u8]) -> Result<Arc<WindowUDF>> {
        WINDOWS.iter().find(|known| known.name() == name).cloned().ok_or_else(|| stays(name))
    }
}
