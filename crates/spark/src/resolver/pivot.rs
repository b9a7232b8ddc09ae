//! `PIVOT`, as aggregates with filters, and `UNPIVOT`, as a generator.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::count::count;
use datafusion::logical_expr::{Expr as Lowered, lit, when};
use itertools::Itertools;

use super::Lowering;
use super::call::is_aggregate;
use super::constant::evaluate;
use super::context::{Clause, Context, Environment};
use super::generate::as_view;
use super::groups::Groups;
use super::scope::{Column, Relation};
use super::select::Output;
use super::star::Item;
use crate::engine::nodes;
use crate::plan::{Expr, Generate, Name, Pivot, Unpivot, value_text};
use crate::types::{self, Typed};
use crate::{Error, Result};

impl Lowering<'_> {
    pub fn pivot(&mut self, pivot: &Pivot, environment: Environment) -> Result<Relation> {
        let input = self.query(&pivot.input, environment)?;
        let context = Context::new(&input.scope, Clause::Select, environment);
        if let Some(plain) = pivot.aggregates.iter().find(|expr| !expr.any(&is_aggregate)) {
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
        let keys =
            input.scope.visible().filter(|column| !used.contains(column.id.as_str())).collect_vec();
        let mut output = Output {
            items: keys.iter().copied().map(Item::passing).collect(),
            ..Output::default()
        };
        // Where every aggregate is a number or a boolean, Spark gives NULL for a value with no rows.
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
                if is_simple {
                    expr = when(restricted(count(lit(1)), &test)?.gt(lit(0_i64)), expr).end()?;
                }
                output.items.push(Item::new(&name, Typed::new(expr, aggregate.data_type.clone())));
            }
        }
        let mut groups = Groups::new(keys.into_iter().map(Column::typed).collect(), &input.scope)?;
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
        let used = self.unpivoted_columns(unpivot, context)?;
        let rows = unpivot.groups.iter().map(|(names, label)| {
            let label = label.clone().unwrap_or_else(|| names.iter().map(Name::last).join("_"));
            let cells =
                std::iter::once(Expr::string(label)).chain(names.iter().cloned().map(Expr::column));
            Expr::call(
                "struct",
                cells.enumerate().map(|(at, cell)| cell.alias(at.to_string())).collect(),
            )
        });
        let view = as_view("inline", &[Expr::call("array", rows.collect())]);
        let columns =
            [std::slice::from_ref(&unpivot.label_column), &unpivot.value_columns].concat();
        let Relation { mut plan, mut scope } =
            self.generate(input, &Generate { columns, ..view }, environment)?;
        scope.columns.retain(|column| !used.contains(&column.id));
        if !unpivot.include_nulls {
            let values = scope.columns.iter().rev().take(unpivot.value_columns.len());
            let any_value =
                nodes::balanced(values.map(|value| value.expr().is_not_null()), Lowered::or);
            plan = nodes::filter(plan, any_value.into_iter().collect())?;
        }
        Ok(Relation { plan, scope })
    }

    /// The ids of the columns that become rows, which must agree in number and type.
    fn unpivoted_columns(&self, unpivot: &Unpivot, context: Context) -> Result<HashSet<String>> {
        let mut types = vec![Vec::new(); unpivot.value_columns.len()];
        let mut used = HashSet::new();
        for (names, _) in &unpivot.groups {
            if names.len() != types.len() {
                let message = format!("Each group of UNPIVOT needs {} columns.", types.len());
                return Err(Error::new("UNPIVOT_VALUE_SIZE_MISMATCH", message));
            }
            for (name, types) in names.iter().zip(&mut types) {
                let value = self.column(name, context)?;
                used.extend(value.expr.try_as_col().map(|column| column.name.clone()));
                types.push(value.data_type);
            }
        }
        if let Some(mixed) =
            types.iter().find(|types| super::values::common_without_strings(types).is_none())
        {
            let names = mixed.iter().unique().map(types::sql_name).join(" and ");
            let message =
                format!("UNPIVOT cannot put {names} in one column. Cast them to one type.");
            return Err(Error::new("UNPIVOT_VALUE_DATA_TYPE_MISMATCH", message));
        }
        Ok(used)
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
