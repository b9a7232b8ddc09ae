//! One of DataFusion's operators, without its inputs.
//!
//! DataFusion's format leaves some things out without a word, such as the IGNORE NULLS of `lag`.
//! So only known operators are sent, and each is first read back and compared with what it was.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bayou_table::portable::not_portable;
use datafusion::common::internal_datafusion_err;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{PhysicalExpr, displayable};
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf::physical_plan_node::PhysicalPlanType;
use datafusion_proto::protobuf::{PhysicalExprNode, PhysicalExtensionNode, PhysicalPlanNode};
use prost::Message;

use super::FunctionCodec;
use crate::Plan;

const KNOWN: &[&str] = &[
    "AggregateExec",
    "BoundedWindowAggExec",
    "CoalescePartitionsExec",
    "CooperativeExec",
    "CrossJoinExec",
    "FilterExec",
    "GlobalLimitExec",
    "HashJoinExec",
    "LazyMemoryExec",
    "LocalLimitExec",
    "NestedLoopJoinExec",
    "PlaceholderRowExec",
    "ProjectionExec",
    "SortExec",
    "SortExec(TopK)",
    "SortPreservingMergeExec",
    "UnnestExec",
    "WindowAggExec",
];

/// The operator's bytes, and what an executor will make of them over the same inputs.
pub fn pack_operator(node: &Plan, codec: &FunctionCodec) -> Result<(Vec<u8>, Plan)> {
    if !KNOWN.contains(&node.name()) {
        return Err(not_portable(format!("executors have no {}", node.name())).into());
    }
    let inputs: Vec<_> = node.children().into_iter().cloned().collect();
    let message = PhysicalPlanNode::try_from_physical_plan_with_converter(
        node.clone(),
        codec,
        &Inputs(&inputs),
    )?;
    let bytes = message.encode_to_vec();
    let twin = unpack_operator(&bytes, &inputs, codec)?;
    if traits(node)? != traits(&twin)? {
        return Err(not_portable("it would not arrive as it is").into());
    }
    Ok((bytes, twin))
}

pub fn unpack_operator(bytes: &[u8], inputs: &[Plan], codec: &FunctionCodec) -> Result<Plan> {
    let message = PhysicalPlanNode::decode(bytes).map_err(|e| internal_datafusion_err!("{e}"))?;
    let context = PhysicalPlanDecodeContext::new(&codec.context, codec);
    message.try_into_physical_plan_with_context(&context, &Inputs(inputs))
}

/// What must be the same of two operators for them to give the same rows.
fn traits(node: &Plan) -> Result<impl PartialEq + use<>> {
    let mut expressions = Vec::new();
    node.apply_expressions(&mut |expr| {
        // A top-k sort makes one of these for itself.
        expressions.extend((!expr.is::<DynamicFilterPhysicalExpr>()).then(|| expr.clone()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    let windows = node.downcast_ref::<WindowAggExec>().map(WindowAggExec::window_expr);
    let windows = windows.or(node.downcast_ref().map(BoundedWindowAggExec::window_expr));
    let line = displayable(node.as_ref()).one_line().to_string();
    Ok((line, node.schema().fields().clone(), expressions, format!("{windows:?}")))
}

/// Stands a number in for each input of the operator.
struct Inputs<'a>(&'a [Plan]);

impl PhysicalProtoConverterExtension for Inputs<'_> {
    fn execution_plan_to_proto(
        &self,
        input: &Plan,
        _: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalPlanNode> {
        let place = self.0.iter().position(|known| Arc::ptr_eq(known, input));
        let place = place.ok_or_else(|| internal_datafusion_err!("an operator hides an input"))?;
        let number = PhysicalExtensionNode { node: vec![place as u8], inputs: Vec::new() };
        Ok(PhysicalPlanNode { physical_plan_type: Some(PhysicalPlanType::Extension(number)) })
    }

    fn proto_to_execution_plan(
        &self,
        input: &PhysicalPlanNode,
        _: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Plan> {
        let found = match &input.physical_plan_type {
            Some(PhysicalPlanType::Extension(number)) => number.node.first(),
            _ => None,
        };
        let found = found.and_then(|&place| self.0.get(usize::from(place)).cloned());
        found.ok_or_else(|| internal_datafusion_err!("an operator lacks an input"))
    }

    fn physical_expr_to_proto(
        &self,
        expr: &Arc<dyn PhysicalExpr>,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<PhysicalExprNode> {
        serialize_physical_expr_with_converter(expr, codec, self)
    }

    fn proto_to_physical_expr(
        &self,
        expr: &PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        self.default_proto_to_physical_expr(expr, schema, context)
    }
}
