//! Functions that make rows: `range`, and generators in `SELECT`, `LATERAL VIEW` and `FROM`.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use bayou_engine::nodes;
use datafusion::common::{NullHandling, ScalarValue, UnnestOptions};
use datafusion::functions_table::generate_series::{GenSeriesArgs, GenerateSeriesTable};
use datafusion::logical_expr::{Expr as Lowered, ExprSchemable, LogicalPlan, LogicalPlanBuilder};

use super::Lowering;
use super::call::refuse_modifiers;
use super::context::{Clause, Context, Environment};
use super::read::scan;
use super::scope::{Column, Relation, Scope};
use super::star::Item;
use crate::functions::{self, Kind};
use crate::plan::{Call, Expr, Generate};
use crate::types::{self, Typed};
use crate::{Error, Result};

/// A list, each of whose elements becomes a row.
pub struct Expansion {
    pub list: Lowered,
    /// The column that holds an element.
    id: String,
    /// Whether an empty or NULL list gives a row too.
    outer: bool,
}

impl Expansion {
    pub fn apply(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let (plan, order) = nodes::with_ordering(plan)?;
        if order.is_empty() {
            return self.unnest(nodes::extend(plan, vec![self.list.clone().alias(&self.id)])?, &[]);
        }
        // The order is noted first and restored after, so that an aggregate above can name its keys.
        let (plan, row) = nodes::number_rows(nodes::unsorted(plan)?, Vec::new(), order)?;
        let plan = nodes::extend(plan, vec![self.list.clone().alias(&self.id)])?;
        let place = nodes::new_id("place");

        let list = nodes::column(&self.id);
        let list = Typed::new(list.clone(), list.get_type(plan.schema())?);
        let plan = nodes::extend(plan, vec![places(list).expr.alias(&place)])?;
        let plan = LogicalPlanBuilder::from(self.unnest(plan, &[&place])?);
        Ok(plan.sort([row, nodes::column(&place)].map(|key| key.sort(true, true)))?.build()?)
    }

    /// The input's columns, and after them the generator's.
    fn beside(
        self,
        input: Relation,
        items: Vec<Item>,
        qualifier: Arc<[String]>,
    ) -> Result<Relation> {
        let (mut columns, mut added) = (input.scope.columns, Vec::new());
        for Item { column, value } in items {
            added.push(value.expr.alias(&column.id));
            columns.push(Column { qualifier: qualifier.clone(), ..column });
        }
        Ok(Relation::new(nodes::extend(self.apply(input.plan)?, added)?, columns))
    }

    /// Expands the list, and the lists in the columns `beside` in step with it.
    fn unnest(&self, plan: LogicalPlan, beside: &[&String]) -> Result<LogicalPlan> {
        let nulls =
            if self.outer { NullHandling::PreserveAndExpandEmpty } else { NullHandling::Drop };
        let options = UnnestOptions::new().with_null_handling(nulls);
        let ids = beside.iter().copied().chain([&self.id]);
        let columns = ids.map(datafusion::common::Column::new_unqualified).collect();
        Ok(LogicalPlanBuilder::from(plan).unnest_columns_with_options(columns, options)?.build()?)
    }
}

pub fn is_generator(name: &str) -> bool {
    functions::kind(name) == Some(Kind::Generator)
}

impl Lowering<'_> {
    /// A generator's rows, and its columns over them. They take `names`, unless that is empty.
    pub fn generator(
        &mut self,
        call: &Call,
        names: &[String],
        context: Context,
    ) -> Result<(Expansion, Vec<Item>)> {
        if !is_generator(&call.name) {
            let message = format!("{} is not a generator, such as explode.", call.name);
            return Err(Error::new("UNSUPPORTED_GENERATOR.NOT_GENERATOR", message));
        }
        refuse_modifiers(call)?;
        let args = self.arguments(&call.args, context)?;
        self.generated(&call.name, args, names)
    }

    pub fn generated(
        &self,
        function: &str,
        args: Vec<Typed>,
        names: &[String],
    ) -> Result<(Expansion, Vec<Item>)> {
        let generated = functions::generator(function, args, self.settings)?;
        let DataType::List(element) = &generated.rows.data_type else {
            return Err(Error::internal("a generator gave no list"));
        };
        if !names.is_empty() && names.len() != generated.names.len() {
            let (count, given) = (generated.names.len(), names.len());
            let message =
                format!("{function} makes {count} columns here, but has {given} aliases.");
            return Err(Error::new("UDTF_ALIAS_NUMBER_MISMATCH", message));
        }
        let row = Column::new("row", element.data_type().clone());
        let shown = if names.is_empty() { &generated.names } else { names };
        let item =
            |(own, name): (&String, &String)| Ok(Item::new(name, self.field(row.typed(), own)?));
        let items = generated.names.iter().zip(shown).map(item).collect::<Result<_>>()?;
        Ok((Expansion { list: generated.rows.expr, id: row.id, outer: generated.outer }, items))
    }

    pub fn lateral_view(&mut self, view: &Generate, environment: Environment) -> Result<Relation> {
        let input = self.query(&view.input, environment)?;
        self.generate(input, view, environment)
    }

    /// Expands `input`, which stands for the view's own.
    pub fn generate(
        &mut self,
        input: Relation,
        view: &Generate,
        environment: Environment,
    ) -> Result<Relation> {
        let context = Context::new(&input.scope, Clause::Other, environment);
        let (mut expansion, items) = self.generator(&view.generator, &view.columns, context)?;
        expansion.outer |= view.outer;
        expansion.beside(input, items, view.qualifier.iter().cloned().collect())
    }

    /// Each row of `input` once for each of `rows`, whose cells become the columns `names`.
    pub fn stacked(
        &self,
        input: Relation,
        rows: Vec<Vec<Typed>>,
        names: &[String],
    ) -> Result<Relation> {
        let rows = rows.into_iter().map(|cells| self.function("struct", cells));
        let list = self.function("array", rows.collect::<Result<_>>()?)?;
        let (expansion, items) = self.generated("inline", vec![list], names)?;
        expansion.beside(input, items, Arc::default())
    }

    pub fn table_function(
        &mut self,
        name: &str,
        args: &[Expr],
        environment: Environment,
    ) -> Result<Relation> {
        if name == "range" {
            return self.range(args);
        }
        if !is_generator(name) {
            let message = format!(
                "{name} is not a table function. There are range, and generators such as explode."
            );
            return Err(Error::new("UNRESOLVABLE_TABLE_VALUED_FUNCTION", message));
        }
        let input = Relation { plan: nodes::one_row(), scope: Scope::default() };
        self.generate(input, &as_view(name, args), environment)
    }

    /// `range(end)`, or `range(start, end, [step], [partitions])`.
    fn range(&mut self, args: &[Expr]) -> Result<Relation> {
        let mut numbers = Vec::new();
        for arg in args {
            let value = self.constant(arg, "NON_FOLDABLE_ARGUMENT")?;
            let Ok(ScalarValue::Int64(Some(number))) = self.constant_as(value, &DataType::Int64)
            else {
                return Err(Error::new(
                    "UNEXPECTED_INPUT_TYPE",
                    format!("range takes integers, not {arg}."),
                ));
            };
            numbers.push(number);
        }
        let (start, end, step) = match numbers.as_slice() {
            [end] => (0, *end, 1),
            [start, end] => (*start, *end, 1),
            [_, _, 0, ..] => {
                return Err(Error::new("FAILED_FUNCTION_CALL", "The step of range cannot be 0."));
            }
            [start, end, step] | [start, end, step, _] => (*start, *end, *step),
            _ => {
                let message = format!("range takes 1 to 4 arguments, not {}.", args.len());
                return Err(Error::new("WRONG_NUM_ARGS.WITHOUT_SUGGESTION", message));
            }
        };
        let schema = Arc::new(Schema::new(vec![Field::new("id", DataType::Int64, false)]));
        let series =
            GenSeriesArgs::Int64Args { start, end, step, include_end: false, name: "range" };
        let Relation { plan, scope } =
            scan("range", Arc::new(GenerateSeriesTable::new(schema, series)))?;
        Ok(Relation::new(
            plan,
            scope.columns.into_iter().map(|id| id.with_nullable(false)).collect(),
        ))
    }
}

/// A generator in `FROM`, as a lateral view of one row.
pub fn as_view(name: &str, args: &[Expr]) -> Generate {
    let generator = Call { name: name.to_owned(), args: args.to_vec(), ..Call::default() };
    let input = Arc::new(crate::plan::Node::OneRow.into());
    Generate { input, generator, outer: false, qualifier: None, columns: Vec::new() }
}

/// The position of each element of a list.
pub(crate) fn places(list: Typed) -> Typed {
    let recipe = crate::recipe::Builder::Places.recipe([&list], None);
    let places = functions::over_elements("places", types::array(DataType::Int32), |all, to| {
        let positions = all.positions();
        all.holding(positions, to)
    });
    places.call(vec![list], &recipe)
}
