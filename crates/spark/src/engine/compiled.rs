//! Hides long computations from DataFusion's planner, which takes cubic time over them.
//!
//! It names and types every part of an expression anew at each level above that part, and copies
//! every column through each projection. So the deep parts of an expression, and a long series of
//! columns that build on each other, each become one function that the planner cannot look into.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StructArray};
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::common::tree_node::TreeNodeRecursion::{Continue, Jump, Stop};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, ExprSchema};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::nodes::{self, column, new_id};
use super::simplify::simplify;
use crate::limits::{MAX_PACKED_COLUMNS, MAX_PLANNED_HEIGHT};
use crate::recipe::{Argument, Builder, Part};
use crate::types::Typed;
use crate::types::kernel::Kernel;
use crate::{Error, Result, functions};

/// A column's id and its value.
pub type Step = (String, Expr);

/// An expression that runs outside any plan. It is prepared when it first runs.
pub struct Compiled {
    expr: Expr,
    /// The columns that it uses.
    inputs: Arc<DFSchema>,
    prepared: OnceLock<Result<Part>>,
}

impl Compiled {
    pub fn new(expr: Expr, inputs: DFSchema) -> Self {
        Self { expr, inputs: Arc::new(inputs), prepared: OnceLock::new() }
    }

    /// One that another process has prepared.
    pub fn of_part(part: Part) -> Self {
        Self { prepared: Ok(part).into(), ..Self::new(Expr::default(), DFSchema::empty()) }
    }

    pub fn part(&self) -> Result<Part> {
        self.prepared.get_or_init(|| Ok((self.prepare()?, Arc::clone(self.inputs.inner())))).clone()
    }

    pub fn run(&self, inputs: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        let (expr, schema) = self.part()?;
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(schema, inputs, &options)?;
        Ok(expr.evaluate(&batch)?.into_array(rows)?)
    }

    fn prepare(&self) -> Result<Arc<dyn PhysicalExpr>> {
        let context = SimplifyContext::builder().with_schema(Arc::clone(&self.inputs));
        let simplifier = ExprSimplifier::new(context.build());
        let expr = simplifier.coerce(self.expr.clone(), &self.inputs)?;
        let expr = functions::guard(simplify(expr, &simplifier)?.data)?;
        let planning = PhysicalPlanningContext::default();
        Ok(create_physical_expr(&expr, &self.inputs, &ExecutionProps::new(), &planning)?)
    }
}

/// Whether the expression needs nothing but one row of its input.
pub fn can_compile(expr: &Expr) -> bool {
    !nodes::contains(expr, needs_plan)
}

fn needs_plan(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_) | Expr::WindowFunction(_))
        || nodes::outer_id(expr).is_some()
        || nodes::subquery_of(expr).is_some()
}

/// The same value from an expression of bounded height.
pub fn shallow(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if nodes::size(&expr) <= MAX_PLANNED_HEIGHT { Ok(expr) } else { Ok(bounded(expr, schema)?.0) }
}

/// The expression and its height, which it lacks if it cannot be compiled.
fn bounded(expr: Expr, schema: &DFSchema) -> Result<(Expr, Option<usize>)> {
    let mut below = (!needs_plan(&expr)).then_some(0);
    let expr = expr.map_children(|child| {
        let (child, height) = bounded(child, schema)?;
        below = below.zip(height).map(|(a, b)| a.max(b));
        Ok(Transformed::yes(child))
    });
    Ok(match (expr?.data, below) {
        // Conditions stay open, for the optimizer to place and prune by.
        (open @ Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }), _)
        | (open @ Expr::Alias(_), _) => (open, below),
        (tall, Some(MAX_PLANNED_HEIGHT..)) if stands_alone(&tall) => {
            (sealed(tall, schema)?, Some(1))
        }
        // Each of these builds all below it again, so a series of them takes exponential time.
        (scope @ (Expr::Case(_) | Expr::Lambda(_)), _) => (scope, below.map(|height| height + 3)),
        (short, _) => (short, below.map(|height| height + 1)),
    })
}

/// Whether it is a value that uses no variable of a lambda around it.
fn stands_alone(expr: &Expr) -> bool {
    fn uses_others(expr: &Expr, declared: &[&String]) -> bool {
        let found = expr.apply(|part| {
            Ok(match part {
                Expr::LambdaVariable(used) if !declared.contains(&&used.name) => Stop,
                Expr::Lambda(lambda) => {
                    let declared = declared.iter().copied().chain(&lambda.params).collect_vec();
                    if uses_others(&lambda.body, &declared) { Stop } else { Jump }
                }
                _ => Continue,
            })
        });
        found.is_ok_and(|end| end == Stop)
    }
    !matches!(expr, Expr::Lambda(_)) && !uses_others(expr, &[])
}

fn sealed(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let inputs = inputs_of(&expr, |used| Ok(schema.data_type(used)?.clone()))?;
    let (returns, is_volatile) = (expr.get_type(&inputs)?, expr.is_volatile());
    let args = inputs.iter().map(|(table, field)| {
        Typed::new(Column::new(table.cloned(), field.name()).into(), field.data_type().clone())
    });
    let args = args.collect_vec();
    let reads = vec![(0..args.len()).collect()];
    let program = Program { name: new_id("expression"), reads, fields: None, is_volatile };
    Ok(program.call(vec![Arc::new(Compiled::new(expr, inputs))], args, returns).expr)
}

fn inputs_of(expr: &Expr, type_of: impl Fn(&Column) -> Result<DataType>) -> Result<DFSchema> {
    let fields = expr.column_refs().into_iter().sorted().map(|used| {
        Ok((used.relation.clone(), Arc::new(Field::new(&used.name, type_of(used)?, true))))
    });
    Ok(DFSchema::new_with_metadata(fields.collect::<Result<_>>()?, HashMap::new())?)
}

/// Computes `steps` in turn, each of which may use those before it, and adds the `kept` ones to
/// the plan's columns.
pub fn extend_in_turn(
    mut plan: LogicalPlan,
    steps: Vec<Step>,
    kept: &HashSet<String>,
) -> Result<LogicalPlan> {
    let mut so_far = 0;
    let groups = steps.into_iter().chunk_by(|(id, _)| {
        so_far += usize::from(kept.contains(id));
        so_far / MAX_PACKED_COLUMNS
    });
    let groups = groups.into_iter().map(|(_, group)| group.collect_vec()).collect_vec();
    let mut wanted = kept.clone();
    wanted.extend(groups.iter().flat_map(used_from_outside));
    let mut output = nodes::columns(&plan);
    let own = plan.schema().fields().iter().map(|field| {
        (field.name().clone(), Typed::new(column(field.name()), field.data_type().clone()))
    });
    let mut values: HashMap<_, _> = own.collect();
    for group in groups {
        let ((packed, fields), id) = (packed(group, &values, &wanted)?, new_id("steps"));
        plan = nodes::extend(plan, vec![packed.alias(&id)])?;
        let all = Typed::new(column(&id), DataType::Struct(fields.clone()));
        for (at, field) in fields.iter().enumerate() {
            let value = member(&all, at, field.data_type());
            output.extend(kept.get(field.name()).map(|id| value.expr.clone().alias(id)));
            values.insert(field.name().clone(), value);
        }
    }
    Ok(nodes::project(plan, output)?)
}

/// The ids that the steps use and do not compute.
pub fn used_from_outside<'a>(steps: impl IntoIterator<Item = &'a Step> + Clone) -> Vec<String> {
    let own: HashSet<_> = steps.clone().into_iter().map(|(id, _)| id.as_str()).collect();
    let used = steps.into_iter().flat_map(|(_, value)| nodes::references(value));
    used.filter(|id| !own.contains(id)).unique().sorted().map(str::to_owned).collect()
}

/// One call that gives a struct of the `wanted` steps, and that struct's fields.
fn packed(
    steps: Vec<Step>,
    values: &HashMap<String, Typed>,
    wanted: &HashSet<String>,
) -> Result<(Expr, Fields)> {
    // The type of each argument and then of each step, by id. A value's place here is its slot.
    let (mut slots, mut args) = (IndexMap::new(), Vec::new());
    for id in used_from_outside(&steps) {
        let value = values.get(&id).ok_or_else(lost)?;
        slots.insert(id, value.data_type.clone());
        args.push(value.clone());
    }
    let is_volatile = steps.iter().any(|(_, value)| value.is_volatile());
    let (mut parts, mut reads) = (Vec::new(), Vec::new());
    let (mut outputs, mut fields) = (Vec::new(), Vec::new());
    for (id, value) in steps {
        let inputs = inputs_of(&value, |used| slots.get(&used.name).cloned().ok_or_else(lost))?;
        let value = shallow(value, &inputs)?;
        let data_type = value.get_type(&inputs)?;
        let read = inputs.fields().iter().filter_map(|field| slots.get_index_of(field.name()));
        reads.push(read.collect());
        parts.push(Arc::new(Compiled::new(value, inputs)));
        if wanted.contains(&id) {
            outputs.push(slots.len());
            fields.push(Field::new(&id, data_type.clone(), true));
        }
        slots.insert(id, data_type);
    }
    let fields = Fields::from(fields);
    let program = Program { name: new_id("steps"), reads, fields: Some(outputs), is_volatile };
    Ok((program.call(parts, args, DataType::Struct(fields.clone())).expr, fields))
}

/// A function that runs steps in turn. Its arguments fill the first slots, and each step the next.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    name: String,
    /// The slots that each step reads.
    reads: Vec<Vec<usize>>,
    /// The slots of the struct that it gives. Without them it gives the last slot.
    fields: Option<Vec<usize>>,
    is_volatile: bool,
}

impl Program {
    pub fn call(self, steps: Vec<Arc<Compiled>>, args: Vec<Typed>, returns: DataType) -> Typed {
        let noted = args.iter().map(Argument::from).chain([(&returns).into()]);
        let _building = Builder::Program(self.clone()).start_with(noted, None, steps.clone());
        let pick = |values: &[ArrayRef], slots: &[usize]| -> Result<Vec<ArrayRef>> {
            slots.iter().map(|slot| values.get(*slot).cloned().ok_or_else(lost)).collect()
        };
        let Self { name, reads, fields, is_volatile } = self;
        let kernel = Kernel::columns(name, returns.clone(), move |batch| {
            let mut values = batch.expanded()?;
            for (reads, step) in reads.iter().zip(&steps) {
                values.push(step.run(pick(&values, reads)?, batch.rows)?);
            }
            let (Some(slots), DataType::Struct(fields)) = (&fields, &returns) else {
                return values.pop().ok_or_else(lost);
            };
            let (fields, columns) = (fields.clone(), pick(&values, slots)?);
            Ok(Arc::new(StructArray::try_new_with_length(fields, columns, None, batch.rows)?))
        });
        if is_volatile { kernel.volatile() } else { kernel }.fallible().call(args)
    }
}

/// The field at a position of a struct that is never NULL.
pub fn member(all: &Typed, at: usize, data_type: &DataType) -> Typed {
    let _building = Builder::Member(at).start([Argument::from(all), data_type.into()], None);
    let kernel = Kernel::columns(format!("step_{at}"), data_type.clone(), move |batch| {
        let all = batch.columns.first().and_then(|all| all.as_struct_opt());
        all.and_then(|all| all.columns().get(at)).cloned().ok_or_else(lost)
    });
    kernel.call(vec![all.clone()])
}

fn lost() -> Error {
    Error::internal("a series of steps lost a column")
}
