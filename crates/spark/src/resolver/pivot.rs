//! `PIVOT`, as aggregates with filters, and `UNPIVOT`, as a generator.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use bayou_engine::nodes;
use bayou_types::{Name, same_name};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{Expr as Lowered, lit, when};
use itertools::Itertools;

use super::Lowering;
use super::constant::evaluate;
use super::context::{Clause, Context, Environment};
use super::groups::Groups;
use super::scope::Relation;
use super::select::Output;
use super::star::Item;
use crate::plan::{Expr, Melt, Pivot, Unpivot, value_text};
use crate::types::{self, Typed};
use crate::{Error, Result};

fn is_null_for_no_rows(aggregate: &Expr) -> bool {
    match aggregate {
        Expr::Alias { expr, .. } => is_null_for_no_rows(expr),
        Expr::Call(call) => ["sum", "avg", "min", "max", "first"]
            .iter()
            .any(|it| same_name(it, &call.name.to_string())),
        _ => false,
    }
}

impl Lowering<'_> {
    pub fn pivot(&mut self, pivot: &Pivot, environment: Environment) -> Result<Relation> {
        let input = self.query(&pivot.input, environment)?;
        let context = Context::new(&input.scope, Clause::Select, environment);
        if let Some(plain) = pivot.aggregates.iter().find(|expr| !self.has_aggregate(expr)) {
            let message = format!("PIVOT takes aggregates, and {plain} is not one.");
            return Err(Error::new("MISSING_AGGREGATION", message));
        }
        let aggregates = self.exprs(&pivot.aggregates, context)?;
        let subject = match pivot.columns.as_slice() {
            [single] => self.expr(single, context)?,
            several => self.expr(&Expr::call("struct", several.to_vec()), context)?,
        };
        let used: HashSet<_> =
            aggregates.iter().chain([&subject]).flat_map(|v| nodes::references(&v.expr)).collect();
        let unused = input.scope.visible().filter(|column| !used.contains(column.id.as_str()));
        let mut output = match &pivot.keys {
            Some(keys) => self.items(keys, context)?,
            None => Output { items: unused.map(Item::passing).collect(), ..Output::default() },
        };
        let keys = output.items.iter().map(|key| key.value.clone()).collect();
        // If all aggregates are numbers or booleans, Spark gives NULL for a value with no rows.
        let is_simple =
            aggregates.iter().all(|a| a.data_type.is_numeric() || a.data_type == DataType::Boolean);
        for value in &pivot.values {
            let (label, test) = self.pivot_value(value, &subject)?;
            for (written, aggregate) in pivot.aggregates.iter().zip(&aggregates) {
                let name = match aggregates.len() {
                    1 => label.clone(),
                    _ => format!("{label}_{}", context.output_name(written, self.settings)),
                };
                let mut expr = restricted(aggregate.expr.clone(), &test)?;
                if is_simple && !is_null_for_no_rows(written) {
                    expr = when(restricted(count(lit(1)), &test)?.gt(lit(0_i64)), expr).end()?;
                }
                output.items.push(Item::new(&name, Typed::new(expr, aggregate.data_type.clone())));
            }
        }
        let mut groups = Groups::new(keys, &input.scope)?;
        groups.lift_output(&mut output)?;
        let columns = output.columns();
        Ok(Relation::new(output.compute(groups.build(input.plan, None, Vec::new())?)?, columns))
    }

    /// The name of a value's column, and the test for its rows.
    fn pivot_value(&mut self, written: &Expr, subject: &Typed) -> Result<(String, Lowered)> {
        let value = self.constant(written, "NON_LITERAL_PIVOT_VALUES")?;
        let label = match written {
            Expr::Alias { names, .. } => names.concat(),
            _ => value_text(&value, self.settings.time_zone).unwrap_or_else(|| "null".to_owned()),
        };
        let value = self
            .convert(Typed::literal(value), &subject.data_type)
            .map_err(|error| Error::new("PIVOT_VALUE_DATA_TYPE_MISMATCH", error.message))?;
        let value: ScalarValue = evaluate(value)?;
        Ok((label, self.function("<=>", vec![subject.clone(), Typed::literal(value)])?.expr))
    }

    pub fn unpivot(&mut self, unpivot: &Unpivot, environment: Environment) -> Result<Relation> {
        let input = self.query(&unpivot.input, environment)?;
        let context = Context::new(&input.scope, Clause::Other, environment);
        let (mut rows, mut used) = (Vec::new(), HashSet::new());
        for (names, label) in &unpivot.groups {
            let values = names.iter().map(|name| self.column(name, context));
            let values = values.collect::<Result<Vec<_>>>()?;
            used.extend(values.iter().filter_map(|it| Some(it.expr.try_as_col()?.name.clone())));
            let label = label.clone().unwrap_or_else(|| names.iter().map(Name::last).join("_"));
            rows.push((label, values));
        }
        let Relation { mut plan, mut scope } =
            self.labelled_rows(input, rows, &unpivot.label_column, &unpivot.value_columns)?;
        scope.columns.retain(|column| !used.contains(&column.id));
        if !unpivot.include_nulls {
            let values = scope.columns.iter().rev().take(unpivot.value_columns.len());
            let any_value =
                nodes::balanced(values.map(|value| value.expr().is_not_null()), Lowered::or);
            plan = nodes::filter(plan, any_value.into_iter().collect())?;
        }
        Ok(Relation { plan, scope })
    }

    pub fn melt(
        &mut self,
        input: Relation,
        melt: &Melt,
        environment: Environment,
    ) -> Result<Relation> {
        let context = Context::new(&input.scope, Clause::Other, environment);
        let mut items = |exprs| Ok::<_, Error>(self.items(exprs, context)?.items);
        let ids = items(&melt.ids)?;
        let used: HashSet<_> =
            ids.iter().flat_map(|id| nodes::references(&id.value.expr)).collect();
        let unused = input.scope.visible().filter(|column| !used.contains(column.id.as_str()));
        let values = match &melt.values {
            Some(values) => items(values)?,
            None => unused.map(Item::passing).collect(),
        };
        if values.is_empty() {
            let message = "unpivot needs at least one column of values besides the ids.";
            return Err(Error::new("UNPIVOT_REQUIRES_VALUE_COLUMNS", message));
        }
        let rows = values.into_iter().map(|item| (item.column.name, vec![item.value])).collect();
        let (input, value) = (Relation::new(input.plan, Vec::new()), [melt.value_column.clone()]);
        let Relation { plan, scope } =
            self.labelled_rows(input, rows, &melt.label_column, &value)?;
        let items = ids.into_iter().chain(scope.columns.iter().map(Item::passing)).collect();
        let output = Output { items, ..Output::default() };
        let columns = output.columns();
        Ok(Relation::new(output.compute(plan)?, columns))
    }

    /// Stacks groups of values under their labels. The groups must agree in number and type.
    fn labelled_rows(
        &self,
        input: Relation,
        rows: Vec<(String, Vec<Typed>)>,
        label_column: &str,
        value_columns: &[String],
    ) -> Result<Relation> {
        if rows.iter().any(|(_, values)| values.len() != value_columns.len()) {
            let message = format!("Each group of UNPIVOT needs {} columns.", value_columns.len());
            return Err(Error::new("UNPIVOT_VALUE_SIZE_MISMATCH", message));
        }
        for at in 0..value_columns.len() {
            let types =
                rows.iter().filter_map(|(_, values)| Some(values.get(at)?.data_type.clone()));
            let types = types.unique().collect_vec();
            if super::values::common_without_strings(&types, self.settings).is_none() {
                let names = types.iter().map(types::sql_name).join(" and ");
                let message =
                    format!("UNPIVOT cannot put {names} in one column. Cast them to one type.");
                return Err(Error::new("UNPIVOT_VALUE_DATA_TYPE_MISMATCH", message));
            }
        }
        let rows = rows.into_iter().map(|(label, values)| {
            std::iter::once(Typed::literal(label.into())).chain(values).collect()
        });
        self.stacked(input, rows.collect(), &[&[label_column.to_owned()], value_columns].concat())
    }
}

/// `expr` with each of its aggregates taking only the rows that pass `test`.
fn restricted(expr: Lowered, test: &Lowered) -> Result<Lowered> {
    Ok(nodes::replace(expr, |part| {
        let Lowered::AggregateFunction(call) = part else { return None };
        let mut call = call.clone();
        let filter = call.params.filter.take().map_or(test.clone(), |own| own.and(test.clone()));
        call.params.filter = Some(Box::new(filter));
        Some(Lowered::AggregateFunction(call))
    })?)
}
