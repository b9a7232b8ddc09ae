//! Finding a schema's columns by name. DataFusion searches all of them each time, which makes a wide
//! projection take quadratic time to plan.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, Projection};

use crate::limits::SEARCHED_COLUMNS;
use crate::nodes;

pub struct Places<'a> {
    schema: &'a DFSchema,
    /// `None` for a name that several have. Empty for a narrow schema.
    by_name: HashMap<&'a str, Option<usize>>,
}

impl<'a> Places<'a> {
    pub fn of(schema: &'a DFSchema) -> Self {
        let (mut by_name, fields) = (HashMap::new(), schema.fields());
        for (place, field) in fields.iter().enumerate().filter(|_| fields.len() > SEARCHED_COLUMNS)
        {
            by_name.entry(field.name().as_str()).and_modify(|it| *it = None).or_insert(Some(place));
        }
        Self { schema, by_name }
    }

    pub fn get(&self, column: &Column) -> Option<usize> {
        let is_it = |place: &usize| {
            column.relation.is_none()
                || column.relation.as_ref() == self.schema.qualified_field(*place).0
        };
        match self.by_name.get(column.name()) {
            None if !self.by_name.is_empty() => None,
            Some(Some(place)) if is_it(place) => Some(*place),
            _ => self.schema.maybe_index_of_column(column),
        }
    }

    pub fn used_by<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> BTreeSet<usize> {
        let mut used = BTreeSet::new();
        for expr in exprs {
            nodes::visit(expr, |part| used.extend(part.try_as_col().and_then(|it| self.get(it))));
        }
        used
    }

    /// A schema that is quick to search, and has all that `exprs` use.
    pub fn enough_for(&self, exprs: &[Expr]) -> Result<Cow<'a, DFSchema>> {
        if self.by_name.is_empty() {
            return Ok(Cow::Borrowed(self.schema));
        }
        let fields =
            self.used_by(exprs).into_iter().map(|place| self.schema.qualified_field(place));
        let fields = fields.map(|(table, field)| (table.cloned(), Arc::clone(field)));
        DFSchema::new_with_metadata(fields.collect(), HashMap::new()).map(Cow::Owned)
    }
}

/// What `Projection::try_new` gives, but for functional dependencies, which nothing here trusts.
pub fn projection(items: Vec<Expr>, input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
    let (places, mut fields) = (Places::of(input.schema()), Vec::with_capacity(items.len()));
    for some in items.chunks(SEARCHED_COLUMNS) {
        let schema = places.enough_for(some)?;
        for item in some {
            fields.push(item.to_field(schema.as_ref())?);
        }
    }
    let schema = DFSchema::new_with_metadata(fields, input.schema().metadata().clone())?;
    Projection::try_new_with_schema(items, input, schema.into()).map(LogicalPlan::Projection)
}
