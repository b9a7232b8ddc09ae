//! `ORDER BY`.

use bayou_engine::nodes;
use bayou_types::same_name;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, SortExpr};

use super::Lowering;
use super::context::{Clause, Context, Environment};
use super::frame::numbered_for;
use super::scope::{Relation, Scope};
use super::select::Select;
use super::stage::with_windows;
use crate::plan::{Expr, Node, Query, SortKey};
use crate::types::{self, Typed};
use crate::{Error, Result};

/// The form of a value in which to sort, group or match it; else an error of class `class`.
pub fn comparable(value: Typed, class: &'static str) -> Result<Typed> {
    if !types::is_orderable(&value.data_type) || !nodes::is_key_type(&value.data_type) {
        let name = types::sql_name(&value.data_type);
        let is_variant = types::contains(&value.data_type, types::is_variant);
        let class = if is_variant { class.replace("ON_MAP", "ON_VARIANT") } else { class.into() };
        return Err(Error::new(class, format!("Values of type {name} cannot be compared.")));
    }
    Ok(types::normalize(types::declared::uncollated(value, "sorting, grouping or matching")?))
}

/// The item that `key` names, if it is a position.
pub fn position<'a, T>(key: &Expr, items: &'a [T], class: &'static str) -> Result<Option<&'a T>> {
    let Expr::Literal(ScalarValue::Int32(Some(number))) = key else { return Ok(None) };
    let index = usize::try_from(*number).ok().and_then(|number| number.checked_sub(1));
    index.and_then(|index| items.get(index)).map(Some).ok_or_else(|| {
        Error::new(class, format!("The position {number} is not between 1 and {}.", items.len()))
    })
}

impl Lowering<'_> {
    pub fn sort(
        &mut self,
        input: &Query,
        order: &[SortKey],
        environment: Environment,
    ) -> Result<Relation> {
        let select = match &input.node {
            Node::Project { input, items } if self.aggregates(items, environment) => {
                Some(Select::projection(input, items))
            }
            Node::Aggregate(aggregate) => Some(Select::aggregation(aggregate)),
            _ => None,
        };
        let sorts_by_aggregate = order.iter().any(|key| self.has_aggregate(&key.expr));
        if let Some(select) = select.filter(|_| sorts_by_aggregate || self.can_absorb(input)) {
            return self.aggregation(Select { order, id: input.id, ..select }, environment);
        }
        let input = self.query(input, environment)?;
        let (Relation { plan, scope }, row) =
            numbered_for(input, order.iter().map(|key| &key.expr))?;
        let context = Context::new(&scope, Clause::Select, environment);
        let context = Context { sees_dropped: true, row: row.as_ref(), ..context };
        if sorts_by_aggregate {
            let message = "ORDER BY can use an aggregate only if its own SELECT aggregates.";
            return Err(Error::new("UNSUPPORTED_EXPR_FOR_OPERATOR", message));
        }
        let keys = self.sort_keys(order, &scope, context)?;
        let used = keys.iter().flat_map(|(value, _)| nodes::references(&value.expr)).collect();
        let plan = nodes::expose(plan, &used)?;
        Ok(Relation { plan: sorted(plan, keys)?, scope })
    }

    /// Each value to sort by, with the key that gives its direction.
    pub fn sort_keys<'k>(
        &mut self,
        order: &'k [SortKey],
        output: &Scope,
        context: Context,
    ) -> Result<Vec<(Typed, &'k SortKey)>> {
        let columns: Vec<_> = output.visible().collect();
        if let [key @ SortKey { expr: Expr::Column { name, .. }, .. }] = order
            && same_name(&name.to_string(), "all")
            && context.find(name)?.is_none()
        {
            return Ok(columns.iter().map(|column| (column.typed(), key)).collect());
        }
        let resolve =
            |key: &'k SortKey| match position(&key.expr, &columns, "ORDER_BY_POS_OUT_OF_RANGE")? {
                Some(column) => Ok((column.typed(), key)),
                None => Ok((self.expr(&key.expr, context)?, key)),
            };
        order.iter().map(resolve).collect()
    }
}

/// The keys become columns first, so that each is computed once, even if it is random.
pub fn sorted(plan: LogicalPlan, keys: Vec<(Typed, &SortKey)>) -> Result<LogicalPlan> {
    let (mut added, mut order) = (Vec::new(), Vec::new());
    for (value, key) in keys {
        let value = comparable(value, "DATATYPE_MISMATCH.INVALID_ORDERING_TYPE")?;
        if value.constant().is_none() && !value.data_type.is_null() {
            let value = Typed { expr: nodes::as_column(value.expr, &mut added), ..value };
            order.extend(sort_exprs(value, key));
        }
    }
    let plan = with_windows(plan, &mut added)?;
    let mut flags = Vec::new();
    for key in &mut order {
        key.expr = nodes::as_column(std::mem::take(&mut key.expr), &mut flags);
    }
    Ok(nodes::sort(nodes::extend(nodes::extend(plan, added)?, flags)?, order))
}

/// NULLS FIRST and NULLS LAST place a NULL struct or array, but a NULL inside one is always least.
/// Arrow applies them at every depth, so there a key of its own places the outer NULLs.
pub fn sort_exprs(value: Typed, key: &SortKey) -> Vec<SortExpr> {
    if !value.data_type.is_nested() || key.nulls_first == key.ascending {
        return vec![SortExpr::new(value.expr, key.ascending, key.nulls_first)];
    }
    let is_null = SortExpr::new(value.expr.clone().is_null(), !key.nulls_first, true);
    vec![is_null, SortExpr::new(value.expr, key.ascending, key.ascending)]
}
