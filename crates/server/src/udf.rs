//! Python functions: in expressions, over tables, and registered by name.

use std::sync::Arc;

use bayou_engine::python::{Udf, UdfKind, UdfUse};
use bayou_spark::plan::{Call, Expr, MapRows, Node, Query};
use bayou_spark::types::plain;
use itertools::Itertools;

use crate::error::required;
use crate::proto::common_inline_user_defined_function::Function;
use crate::proto::expression::ExprType;
use crate::proto::{self, CommonInlineUserDefinedFunction as Wire};
use crate::translate::{Action, Translator};
use crate::{Error, Result, types};

/// PySpark's numbers for the kinds of function. The worker has a row for each too.
const SCALAR: &[i32] = &[100, 101, 200, 204, 250, 251];
const AGGREGATE: &[i32] = &[202, 217, 252, 254];
const MAP: &[i32] = &[205, 207];
/// The last is our own, for the partitions of an RDD.
const GROUP_MAP: &[i32] = &[201, 209, 215, 216, 1000];
const COGROUP_MAP: &[i32] = &[206, 210];

impl Translator<'_> {
    pub fn udf_call(&mut self, given: &Wire) -> Result<Expr> {
        let (mut args, mut keywords) = (Vec::new(), Vec::new());
        for argument in &given.arguments {
            args.push(match &argument.expr_type {
                Some(ExprType::NamedArgumentExpression(named)) => {
                    keywords.push(named.key.clone());
                    self.expr(required(&named.value, "argument")?)?
                }
                _ => self.expr(argument)?,
            });
        }
        let udf = udf(given, &[SCALAR, AGGREGATE].concat())?;
        let call = Call::of_udf(UdfUse { udf, keywords }, args);
        Ok(Expr::Call(Box::new(Call { distinct: given.is_distinct, ..call })))
    }

    pub fn register(&self, given: &Wire) -> Result<Action> {
        self.session().python.register(udf(given, &[SCALAR, AGGREGATE].concat())?);
        Ok(Action::Done)
    }

    /// A barrier asks that no call wait for a free slot or be retried alone, and none ever is.
    pub fn map_partitions(&mut self, map: &proto::MapPartitions) -> Result<Node> {
        let udf = udf(required(&map.func, "function")?, MAP)?;
        let inputs = vec![self.keyed(&map.input, &[])?];
        Ok(Node::MapRows(MapRows { udf, inputs, is_grouped: false }))
    }

    pub fn group_map(&mut self, map: &proto::GroupMap) -> Result<Node> {
        let udf = udf(required(&map.func, "function")?, GROUP_MAP)?;
        let inputs = vec![self.keyed(&map.input, &map.grouping_expressions)?];
        Ok(Node::MapRows(MapRows { udf, inputs, is_grouped: true }))
    }

    pub fn cogroup_map(&mut self, map: &proto::CoGroupMap) -> Result<Node> {
        let udf = udf(required(&map.func, "function")?, COGROUP_MAP)?;
        let left = self.keyed(&map.input, &map.input_grouping_expressions)?;
        let right = self.keyed(&map.other, &map.other_grouping_expressions)?;
        Ok(Node::MapRows(MapRows { udf, inputs: vec![left, right], is_grouped: true }))
    }

    fn keyed(
        &mut self,
        input: &Option<Box<proto::Relation>>,
        keys: &[proto::Expression],
    ) -> Result<(Arc<Query>, Vec<Expr>)> {
        Ok((self.input(input)?, self.exprs(keys)?))
    }
}

/// The function, if it is of a kind that can stand where it was found.
fn udf(given: &Wire, allowed: &[i32]) -> Result<Arc<Udf>> {
    let name = &given.function_name;
    let Function::PythonUdf(python) = required(&given.function, "function")? else {
        return Err(Error::lacking(format_args!("The Java or Scala function `{name}`")));
    };
    let kind = match python.eval_type {
        211..=214 => return Err(Error::lacking("transformWithState")),
        other if !allowed.contains(&other) => {
            let allowed = allowed.iter().join(", ");
            let message = format!("`{name}` has eval type {other}. This call takes {allowed}.");
            return Err(Error::invalid("INVALID_PANDAS_UDF_PLACEMENT", message));
        }
        known if SCALAR.contains(&known) => UdfKind::Scalar,
        known if AGGREGATE.contains(&known) => UdfKind::Aggregate,
        _ => UdfKind::Table,
    };
    Ok(Arc::new(Udf {
        name: name.clone(),
        kind,
        eval_type: python.eval_type,
        pickle: python.command.to_vec(),
        python_version: python.python_ver.clone(),
        returns: plain(&types::from_proto(required(&python.output_type, "type")?)?),
        is_deterministic: given.deterministic,
    }))
}
