//! Functions in the user's Python: those that a call carries, and those that a session registered.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use bayou_engine::builtin::Task;
use bayou_engine::nodes::{self, column, new_id};
use bayou_engine::python::{self, Function, MapLayout, MapNode, UdfKind, UdfUse};
use bayou_engine::sequence::can_number;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::{Expr as Lowered, LogicalPlan, SortExpr, lit};
use itertools::Itertools;

use super::Lowering;
use super::call::refuse_modifiers;
use super::context::{Clause, Context, Environment};
use super::scope::{Column, Relation};
use super::sort::comparable;
use crate::functions::{self, Kind, Modifiers, Over};
use crate::plan::{Call, Expr, MapRows, Query};
use crate::types::{self, Typed};
use crate::{Error, Result};

/// One input of a function of tables.
struct Side {
    plan: LogicalPlan,
    row: Typed,
    keys: Vec<Typed>,
}

impl Lowering<'_> {
    /// A registered function hides a built-in one, as in Spark.
    pub fn udf(&self, call: &Call) -> Option<UdfUse> {
        let registered = || self.tables.registered(&call.name, self.within).map(UdfUse::positional);
        call.udf.clone().or_else(registered)
    }

    pub fn kind(&self, call: &Call) -> Option<Kind> {
        match self.udf(call) {
            Some(used) if used.udf.kind == UdfKind::Aggregate => Some(Kind::Aggregate),
            Some(_) => Some(Kind::Scalar),
            None => functions::kind(&call.name),
        }
    }

    fn bind(&self, used: UdfUse, args: &[Typed]) -> Result<Function> {
        let is_foreign = |kind: &DataType| matches!(kind, DataType::Interval(_));
        let kinds = args.iter().map(|arg| &arg.data_type).chain([&used.udf.returns]);
        if let Some(kind) = kinds.into_iter().find(|kind| types::contains(kind, is_foreign)) {
            let (kind, name) = (types::sql_name(kind), &used.udf.name);
            return Err(Error::lacking(format!("Passing {kind} to or from `{name}`")));
        }
        let runner = self.tables.catalog.runner(&used)?;
        Ok(Function::new(used, runner))
    }

    pub fn udf_scalar(&mut self, used: UdfUse, call: &Call, context: Context) -> Result<Typed> {
        refuse_modifiers(call)?;
        let (args, udf) = (self.arguments(&call.args, context)?, Arc::clone(&used.udf));
        // Spark never folds a UDF, and scripts that make an id for each row seldom say that it
        // varies. Conditions cannot be volatile, so those with constant arguments are spared.
        let is_constant = args.iter().all(|arg| !arg.expr.any_column_refs());
        let is_volatile = !udf.is_deterministic
            || args.is_empty()
            || (is_constant && context.clause == Clause::Select);
        let function = self.bind(used, &args)?;
        let args = args.into_iter().map(|arg| arg.expr).collect();
        Ok(Typed::new(python::scalar(function, args, is_volatile), udf.returns.clone()))
    }

    /// Builds an aggregate or window function, whether the user's or ours.
    pub fn aggregated(&self, call: &Call, args: Vec<Typed>, with: Modifiers) -> Result<Typed> {
        let Some(used) = self.udf(call) else {
            return functions::aggregate(&call.name, args, with, self.settings);
        };
        refuse_modifiers(&Call { name: used.udf.name.clone(), over: None, ..call.clone() })?;
        if args.is_empty() {
            let message = format!("The aggregate `{}` needs an argument.", used.udf.name);
            return Err(Error::new("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", message));
        }
        let (returns, function) = (used.udf.returns.clone(), self.bind(used, &args)?);
        let (args, kinds) = args.into_iter().map(|arg| (arg.expr, arg.data_type)).unzip();
        let function = python::aggregate(function, kinds);
        let Some(Over { partition_by, order_by, frame }) = with.over else {
            let call = AggregateFunction::new_udf(function, args, false, None, Vec::new(), None);
            return Ok(Typed::new(Lowered::AggregateFunction(call), returns));
        };
        let mut call = WindowFunction::new(function, args);
        (call.params.partition_by, call.params.order_by) = (partition_by, order_by);
        call.params.window_frame = frame;
        Ok(Typed::new(call.into(), returns))
    }

    pub fn map_rows(&mut self, map: &MapRows, environment: Environment) -> Result<Relation> {
        let sides = map.inputs.iter().map(|(input, keys)| self.side(input, keys, environment));
        let sides: Vec<_> = sides.try_collect()?;
        let values = sides.iter().flat_map(|side| side.keys.iter().chain([&side.row]));
        let used = UdfUse::positional(Arc::clone(&map.udf));
        let function = self.bind(used, &values.cloned().collect_vec())?;
        let order = match sides.as_slice() {
            [only] => nodes::ordering(&only.plan).to_vec(),
            _ => Vec::new(),
        };
        let options = |key: &SortExpr| SortOptions::new(!key.asc, key.nulls_first);
        let layout = MapLayout {
            tables: sides.len(),
            keys: sides.first().map(|side| side.keys.len()).filter(|_| map.is_grouped),
            order: order.iter().map(options).collect(),
            // `repartition` moves no row, so its promise holds only if one call gets them all.
            is_whole: !order.is_empty() || map.inputs.iter().any(|it| it.0.is_distributed()),
        };
        let rows = Column::new("rows", map.udf.returns.clone());
        let plan = MapNode::plan(self.map_input(sides, order)?, function, layout, &rows.id)?;
        self.unpacked(plan, &rows)
    }

    fn side(&mut self, input: &Query, keys: &[Expr], environment: Environment) -> Result<Side> {
        let Relation { plan, scope } = self.query(input, environment)?;
        if !can_number(&plan)? {
            return Err(Error::lacking("A Python function of a correlated subquery's rows"));
        }
        let keys = self.arguments(keys, Context::new(&scope, Clause::GroupBy, environment))?;
        let members = scope.visible().map(|column| (column.name.clone(), column.typed()));
        Ok(Side { plan, row: self.structure(members.collect())?, keys })
    }

    /// The rows of all sides in one plan, with the columns that [`MapLayout`] describes.
    fn map_input(&self, sides: Vec<Side>, order: Vec<SortExpr>) -> Result<LogicalPlan> {
        let key_types = common_key_types(&sides, self.settings)?;
        let nulls = sides.iter().map(|side| ScalarValue::try_from(&side.row.data_type).map(lit));
        let nulls: Vec<_> = nulls.try_collect()?;
        let width = sides.len() + key_types.len() + order.len();
        let branches = sides.into_iter().enumerate().map(|(at, Side { plan, row, keys })| {
            let mut values = nulls.clone();
            values.splice(at..=at, [row.expr]);
            for (key, kind) in keys.into_iter().zip(&key_types) {
                let class = "GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE";
                values.push(comparable(self.convert(key, kind)?, class)?.expr);
            }
            values.extend(order.iter().map(|key| key.expr.clone()));
            let used = order.iter().flat_map(|key| nodes::references(&key.expr)).collect();
            Ok((nodes::expose(plan, &used)?, values))
        });
        let ids = (0..width).map(|_| new_id("input")).collect_vec();
        Ok(nodes::union(branches.collect::<Result<_>>()?, &ids)?)
    }

    /// A column for each field of `rows`.
    fn unpacked(&self, plan: LogicalPlan, rows: &Column) -> Result<Relation> {
        let DataType::Struct(fields) = &rows.data_type else {
            let message = "A function of tables needs a schema, such as 'id INT, name STRING'.";
            return Err(Error::new("INVALID_SCHEMA.NON_STRUCT_TYPE", message));
        };

        let columns = fields.iter().map(|it| Column::new(it.name(), it.data_type().clone()));
        let columns = columns.collect_vec();
        let values = fields
            .iter()
            .enumerate()
            .map(|(at, field)| Task::Member(at).call(column(&rows.id), field.data_type().clone()));
        let values = values.zip(&columns).map(|(value, column)| value.alias(&column.id));
        Ok(Relation::new(nodes::project(plan, values.collect())?, columns))
    }
}

fn common_key_types(sides: &[Side], settings: &crate::Settings) -> Result<Vec<DataType>> {
    let differ = || {
        let message = "The sides of a cogroup need as many keys, of types that can be compared.";
        Error::new("DATATYPE_MISMATCH.DATA_DIFF_TYPES", message)
    };
    let count = sides.iter().map(|side| side.keys.len()).all_equal_value().map_err(|_| differ())?;
    let common = |at| {
        let keys = sides.iter().filter_map(|side| side.keys.get(at));
        let kinds = keys.map(|key: &Typed| key.data_type.clone()).collect_vec();
        types::common_type(&kinds, settings).ok_or_else(differ)
    };
    (0..count).map(common).collect()
}
