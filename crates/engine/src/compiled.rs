//! Hides long computations from DataFusion's planner, which takes cubic time over them.
//!
//! It names and types every part of an expression anew at each level above that part, and copies
//! every column through each projection. So the deep parts of an expression, and a long series of
//! columns that build on each other, each become one function that the planner cannot look into.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};
use bayou_types::batch::batch_of;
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

use crate::builtin::{Builtin, Program, Task};
use crate::limits::{MAX_PACKED_COLUMNS, MAX_PLANNED_HEIGHT};
use crate::logical::guard;
use crate::logical::simplify::simplify;
use crate::nodes::{self, column, new_id};
use crate::{Error, Result, function};

/// An expression, and the columns that it reads.
pub type Part = (Arc<dyn PhysicalExpr>, SchemaRef);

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
        let batch = batch_of(schema, inputs, rows)?;
        Ok(expr.evaluate(&batch)?.into_array(rows)?)
    }

    fn prepare(&self) -> Result<Arc<dyn PhysicalExpr>> {
        let context = SimplifyContext::builder().with_schema(Arc::clone(&self.inputs));
        let simplifier = ExprSimplifier::new(context.build());
        let expr = simplifier.coerce(self.expr.clone(), &self.inputs)?;
        let expr = guard(simplify(expr, &simplifier)?.data)?;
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
            (sealed(tall, schema, None)?, Some(1))
        }
        // Each of these builds all below it again, so a series of them takes exponential time.
        (scope @ (Expr::Case(_) | Expr::Lambda(_)), _) => (scope, below.map(|height| height + 3)),
        (short, _) => (short, below.map(|height| height + 1)),
    })
}

/// Whether it is a value that uses no variable of a lambda around it.
pub(crate) fn stands_alone(expr: &Expr) -> bool {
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

pub(crate) fn sealed(expr: Expr, schema: &DFSchema, paced: Option<usize>) -> Result<Expr> {
    let inputs = inputs_of(&expr, |used| Ok(schema.data_type(used)?.clone()))?;
    let (returns, is_volatile) = (expr.get_type(&inputs)?, expr.is_volatile());
    let args = inputs.columns().into_iter().map(Expr::Column).collect_vec();
    let reads = vec![(0..args.len()).collect()];
    let program = Program { name: new_id("expression"), reads, fields: None, is_volatile, paced };
    let steps = vec![Arc::new(Compiled::new(expr, inputs))];
    Ok(function::call(Builtin::new(Task::Program(program), returns, steps), args))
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
    let own = plan
        .schema()
        .fields()
        .iter()
        .map(|field| (field.name().clone(), (column(field.name()), field.data_type().clone())));
    let mut values: HashMap<_, _> = own.collect();
    for group in groups {
        let ((packed, fields), id) = (packed(group, &values, &wanted)?, new_id("steps"));
        plan = nodes::extend(plan, vec![packed.alias(&id)])?;
        for (at, field) in fields.iter().enumerate() {
            let value = Task::Member(at).call(column(&id), field.data_type().clone());
            output.extend(kept.get(field.name()).map(|id| value.clone().alias(id)));
            values.insert(field.name().clone(), (value, field.data_type().clone()));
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
    values: &HashMap<String, (Expr, DataType)>,
    wanted: &HashSet<String>,
) -> Result<(Expr, Fields)> {
    // The type of each argument and then of each step, by id. A value's place here is its slot.
    let (mut slots, mut args) = (IndexMap::new(), Vec::new());
    for id in used_from_outside(&steps) {
        let (value, data_type) = values.get(&id).ok_or_else(lost)?;
        slots.insert(id, data_type.clone());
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
    let program =
        Program { name: new_id("steps"), reads, fields: Some(outputs), is_volatile, paced: None };
    let (task, returns) = (Task::Program(program), DataType::Struct(fields.clone()));
    Ok((function::call(Builtin::new(task, returns, parts), args), fields))
}

pub(crate) fn lost() -> Error {
    Error::internal("a series of steps lost a column")
}
