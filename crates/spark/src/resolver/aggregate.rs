//! `GROUP BY`, `HAVING` and aggregate functions.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use bayou_engine::nodes::{self, column, new_id};
use bayou_types::{Name, same_name};
use datafusion::logical_expr::Expr as Lowered;

use super::Lowering;
use super::call::copied;
use super::context::{Clause, Context, Environment};
use super::groups::{GroupingCall, Groups, misplaced_grouping};
use super::scope::{Relation, Scope};
use super::select::Select;
use super::sort::{self, position};
use super::star::Item;
use crate::plan::{Call, Expr, Grouping};
use crate::types::Typed;
use crate::{Error, Result};

impl Lowering<'_> {
    pub fn aggregation(&mut self, select: Select, environment: Environment) -> Result<Relation> {
        let input = self.query(select.input, environment)?;
        let written = select.grouping.map(Grouping::keys).unwrap_or_default();
        let (input, window) =
            self.with_time_window(input, select.items.iter().chain(written), environment)?;
        let enclosing = std::mem::take(&mut self.grouping_calls);
        let context = Context::new(&input.scope, Clause::Select, environment);
        let mut output = self.items(select.items, context)?;
        if let Some(Grouping::Sets { .. }) = select.grouping {
            // A set that lacks a key has NULL for it.
            let is_call =
                |item: &&mut Item| matches!(item.value.expr, Lowered::AggregateFunction(_));
            for item in output.items.iter_mut().filter(|item| !is_call(item)) {
                item.column = item.column.clone().with_nullable(true);
            }
        }
        let scope = Scope::new(output.columns());
        self.origins.note(select.id, &scope);
        let keys = self.keys(select, &output.items, &scope, context)?;
        let rows = match window {
            Some(window) => window.define(input.plan, Some(&keys))?,
            None => input.plan,
        };
        let mut groups = Groups::new(keys, &input.scope)?;
        let sort_context = Context { preferred: Some(&scope), ..context };
        let order = self.sort_keys(select.order, &scope, sort_context)?;
        output.sort_keys =
            order.iter().map(|(value, _)| Item::new("order", value.clone())).collect();
        groups.lift_output(&mut output)?;
        if let Some(having) = select.having {
            output.having = Some(self.having(having, &mut groups, &scope, context)?);
        }
        let calls = std::mem::replace(&mut self.grouping_calls, enclosing);
        let sets = match select.grouping {
            Some(Grouping::Sets { sets, .. }) => Some(sets.as_slice()),
            _ => None,
        };
        let keys =
            output.sort_keys.iter().zip(order).map(|(item, (_, key))| (item.column.typed(), key));
        let keys = keys.collect();
        let plan = output.compute(groups.build(rows, sets, calls)?)?;
        Ok(Relation { plan: sort::sorted(plan, keys)?, scope })
    }

    fn keys(
        &mut self,
        select: Select,
        items: &[Item],
        output: &Scope,
        context: Context,
    ) -> Result<Vec<Typed>> {
        // An item's value over the input alone, with the aliases that it uses written out.
        let mut values: Vec<Typed> = Vec::new();
        for item in items {
            let expr = inline(item.value.expr.clone(), items, &values)?;
            values.push(copied(&Typed { expr, ..item.value.clone() })?);
        }
        if select.grouping == Some(&Grouping::All) {
            let all = Name::simple("all");
            if let Some(found) = context.input.find(&all)? {
                return Ok(vec![found.column.typed()]);
            }
            values.retain(|value| !has_aggregate(&value.expr));
            return Ok(values);
        }
        let context = Context { aliases: Some(output), clause: Clause::GroupBy, ..context };
        let mut keys = Vec::new();
        for key in select.grouping.map(Grouping::keys).unwrap_or_default() {
            if let Some(columns) = self.several(key, context)? {
                keys.extend(columns.into_iter().map(|item| item.value));
                continue;
            }
            let (value, class) = match position(key, &values, "GROUP_BY_POS_OUT_OF_RANGE")? {
                Some(value) => (value.clone(), "GROUP_BY_POS_AGGREGATE"),
                None => match item_with_same_subquery(key, select.items, &values) {
                    Some(value) => (value.clone(), "GROUP_BY_AGGREGATE"),
                    None => (self.expr(key, context)?, "GROUP_BY_AGGREGATE"),
                },
            };
            let expr = inline(value.expr, items, &values)?;
            if has_aggregate(&expr) {
                let message = format!("GROUP BY {key} names an aggregate or window function.");
                return Err(Error::new(class, message));
            }
            keys.push(Typed { expr, ..value });
        }
        Ok(keys)
    }

    /// A name is an input column where the keys allow that, and otherwise an output column.
    fn having(
        &mut self,
        having: &Expr,
        groups: &mut Groups,
        output: &Scope,
        context: Context,
    ) -> Result<Lowered> {
        let mut attempt = |usable: HashSet<String>, groups: &mut Groups| {
            let is_usable = |name: &str| {
                let mut named = context.input.visible().filter(|c| same_name(&c.name, name));
                named.any(|column| usable.contains(&column.id))
            };
            let preferred =
                Scope::new(output.visible().filter(|c| !is_usable(&c.name)).cloned().collect());
            let context =
                Context { preferred: Some(&preferred), clause: Clause::Having, ..context };
            let condition =
                self.condition(having, "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN", context)?;
            groups.lift(condition, Clause::Having)
        };
        attempt(groups.columns_in_keys(), groups)
            .or_else(|_| attempt(groups.columns_that_are_keys(), groups))
    }

    /// `grouping(key)` and `grouping_id(keys..)` are columns that the aggregation will add.
    pub fn grouping_call(&mut self, call: &Call, context: Context) -> Result<Typed> {
        let is_single = call.name == "grouping";
        let is_allowed = matches!(context.clause, Clause::Select | Clause::Having);
        if !is_allowed || (is_single && call.args.len() != 1) {
            return Err(misplaced_grouping());
        }
        let keys = self.exprs(&call.args, Context { preferred: None, ..context })?;
        let id = new_id(&call.name);
        let value =
            Typed::new(column(&id), if is_single { DataType::Int8 } else { DataType::Int64 });
        let keys = keys.into_iter().map(|key| key.expr).collect();
        self.grouping_calls.push(GroupingCall { id, keys, is_single });
        Ok(value)
    }
}

/// Two resolutions of one subquery never compare equal, so a key takes its item's.
fn item_with_same_subquery<'a>(
    key: &Expr,
    items: &[Expr],
    values: &'a [Typed],
) -> Option<&'a Typed> {
    let applies = items.len() == values.len() && key.any(&|part| part.subquery().is_some());
    values.get(items.iter().position(|item| applies && item.without_alias() == key)?)
}

fn has_aggregate(expr: &Lowered) -> bool {
    nodes::contains(expr, |part| {
        matches!(part, Lowered::AggregateFunction(_) | Lowered::WindowFunction(_))
    })
}

fn inline(expr: Lowered, items: &[Item], values: &[Typed]) -> Result<Lowered> {
    Ok(nodes::replace(expr, |part| {
        let Lowered::Column(used) = part else { return None };
        let (_, value) = items.iter().zip(values).find(|(item, _)| item.column.id == used.name)?;
        Some(value.expr.clone())
    })?)
}
