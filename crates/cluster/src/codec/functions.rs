//! Functions, expressions and places, as they go from one process to another.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::Schema;
use bayou_session::lending::{RECORD_FORMATS, text_format};
use bayou_spark::recipe::{Function, Packed};
use bayou_storage::Location;
use bayou_table::Format;
use bayou_table::portable::{self, Batch, Carrier, from_bytes, not_portable, to_bytes};
use datafusion::common::internal_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SessionStateDefaults, TaskContext};
use datafusion::logical_expr::{AggregateUDF, HigherOrderUDF, ScalarUDF, WindowUDF};
use datafusion::physical_plan::PhysicalExpr;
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

#[derive(Serialize, Deserialize)]
enum Sent {
    Library(usize),
    Helper(ByteBuf),
    /// A recipe's text, arguments and parts. Each part has an empty batch of its columns.
    Recipe(String, Batch, Vec<(ByteBuf, Batch)>),
}

/// One end of a passage.
#[derive(Clone, Debug)]
pub struct Courier {
    /// On an executor, what has its credentials. A driver sends none, and needs none back.
    home: Option<Location>,
    /// Whether every process of the cluster is on one machine.
    shares_disk: bool,
    pub context: Arc<TaskContext>,
}

impl Courier {
    pub fn of_driver(shares_disk: bool) -> Self {
        Self { home: None, shares_disk, context: Arc::default() }
    }

    pub fn of_executor(home: Location, context: Arc<TaskContext>) -> Self {
        Self { home: Some(home), shares_disk: false, context }
    }

    pub fn carrier(&self) -> Arc<dyn Carrier> {
        Arc::new(self.clone())
    }

    fn send(&self, function: Function, out: &mut Vec<u8>) -> Result<()> {
        let helper = match &function {
            Function::Scalar(scalar) => portable::pack_function(scalar).transpose()?,
            _ => None,
        };
        let sent = if let Some(Packed { text, arguments, parts }) = function.pack()? {
            let part = |(expr, columns)| {
                let columns = Batch(arrow::array::RecordBatch::new_empty(columns));
                self.pack(&expr).map(|bytes| (bytes.into(), columns))
            };
            Sent::Recipe(text, Batch(arguments), parts.into_iter().map(part).try_collect()?)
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
            Sent::Recipe(text, Batch(arguments), parts) => {
                let part = |(bytes, Batch(columns)): (ByteBuf, _)| {
                    self.unpack(&bytes, columns.schema_ref()).map(|expr| (expr, columns.schema()))
                };
                let parts = parts.into_iter().map(part).try_collect()?;
                Function::unpack(Packed { text, arguments, parts }, RECORD_FORMATS)?
            }
        })
    }
}

fn stays(function: &str) -> DataFusionError {
    not_portable(format!("it calls `{function}`")).into()
}

impl Carrier for Courier {
    fn url_of(&self, location: &Location) -> crate::Result<String> {
        if location.local_path().is_some() && !self.shares_disk {
            return Err(not_portable("its files are on the driver's disk"));
        }
        Ok(location.to_string())
    }

    fn locate(&self, url: &str) -> crate::Result<Location> {
        Ok(self.home.as_ref().ok_or_else(|| not_portable("a place"))?.locate(url)?)
    }

    fn format(&self, description: &str) -> crate::Result<Arc<dyn Format>> {
        Ok(text_format(description)?)
    }

    fn pack(&self, expr: &Arc<dyn PhysicalExpr>) -> crate::Result<Vec<u8>> {
        Ok(serialize_physical_expr(expr, self)?.encode_to_vec())
    }

    fn unpack(&self, bytes: &[u8], schema: &Schema) -> crate::Result<Arc<dyn PhysicalExpr>> {
        let node =
            PhysicalExprNode::decode(bytes).map_err(|e| DataFusionError::External(e.into()))?;
        Ok(parse_physical_expr(&node, &self.context, schema, self)?)
    }
}

impl PhysicalExtensionCodec for Courier {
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
