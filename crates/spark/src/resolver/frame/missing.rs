//! `na.fill`, `na.drop` and `na.replace`. NaN counts as missing, as NULL does.

use std::collections::HashMap;
use std::ops::Add;

use arrow::datatypes::DataType;
use bayou_engine::nodes;
use bayou_types::Name;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr as Lowered, cast, lit};

use super::over;
use crate::plan::Expr;
use crate::resolver::Lowering;
use crate::resolver::scope::{Column, Relation, Scope};
use crate::types::{self, CastMode, Typed};
use crate::{Error, Result};

fn is_same_kind(a: &DataType, b: &DataType) -> bool {
    a == b || (a.is_numeric() && b.is_numeric())
}

/// The ids of the named columns, or of all if none is named.
fn chosen(scope: &Scope, names: &[Name]) -> Result<Vec<String>> {
    if names.is_empty() {
        return Ok(scope.visible().map(|column| column.id.clone()).collect());
    }
    names.iter().map(|name| whole_column(scope, name)).collect()
}

fn whole_column(scope: &Scope, name: &Name) -> Result<String> {
    let found = scope.find(name)?.ok_or_else(|| scope.unresolved(name))?;
    if !found.fields.is_empty() {
        return Err(Error::lacking(format!("Filling or replacing the nested field {name}")));
    }
    Ok(found.column.id.clone())
}

impl Lowering<'_> {
    pub(super) fn fill(
        &mut self,
        input: Relation,
        names: &[Name],
        value: &Expr,
    ) -> Result<Relation> {
        let (ids, value) = (chosen(&input.scope, names)?, self.expr(value, over(&input.scope))?);
        self.rewrite(input, |column| {
            let applies =
                ids.contains(&column.id) && is_same_kind(&column.data_type, &value.data_type);
            applies.then(|| self.filled(column, &value)).transpose()
        })
    }

    pub(super) fn fill_each(
        &mut self,
        input: Relation,
        values: &[(Name, Expr)],
    ) -> Result<Relation> {
        let mut by_id = HashMap::new();
        for (name, value) in values {
            by_id.insert(whole_column(&input.scope, name)?, self.expr(value, over(&input.scope))?);
        }
        self.rewrite(input, |column| {
            by_id.get(&column.id).map(|value| self.filled(column, value)).transpose()
        })
    }

    fn filled(&self, column: &Column, value: &Typed) -> Result<Typed> {
        self.function(
            "coalesce",
            vec![self.without_nan(column.typed())?, self.cast_for(column, value)?],
        )
    }

    fn cast_for(&self, column: &Column, value: &Typed) -> Result<Typed> {
        types::cast(value.clone(), &column.data_type, CastMode::Ansi, self.settings)
    }

    fn without_nan(&self, value: Typed) -> Result<Typed> {
        if !value.data_type.is_floating() {
            return Ok(value);
        }
        let null = Typed::literal(ScalarValue::try_from(&value.data_type)?);
        self.function("nanvl", vec![value, null])
    }

    pub(super) fn drop_missing(
        &self,
        Relation { plan, scope }: Relation,
        names: &[Name],
        least: Option<i32>,
    ) -> Result<Relation> {
        let values: Vec<_> = match names {
            [] => scope.visible().map(Column::typed).collect(),
            _ => names.iter().map(|it| self.column(it, over(&scope))).collect::<Result<_>>()?,
        };
        let present =
            values.into_iter().map(|value| Ok(self.without_nan(value)?.expr.is_not_null()));
        let mut conditions = present.collect::<Result<Vec<_>>>()?;
        if let Some(least) = least {
            let ones = conditions.into_iter().map(|present| cast(present, DataType::Int32));
            let count = nodes::balanced(ones, Lowered::add).unwrap_or(lit(0));
            conditions = vec![count.gt_eq(lit(least))];
        }
        Ok(Relation { plan: nodes::filter(plan, conditions)?, scope })
    }

    pub(super) fn replace(
        &mut self,
        input: Relation,
        names: &[Name],
        written: &[(Expr, Expr)],
    ) -> Result<Relation> {
        let (ids, context) = (chosen(&input.scope, names)?, over(&input.scope));
        let mut pairs = Vec::new();
        for (old, new) in written {
            pairs.push((self.expr(old, context)?, self.expr(new, context)?));
        }
        self.rewrite(input, |column| {
            let fits = |(old, _): &(Typed, Typed)| is_same_kind(&old.data_type, &column.data_type);
            if !ids.contains(&column.id) || !pairs.first().is_some_and(fits) {
                return Ok(None);
            }
            let mut branches = Vec::new();
            for (old, new) in &pairs {
                branches.push(self.function("=", vec![column.typed(), old.clone()])?);
                branches.push(self.cast_for(column, new)?);
            }
            branches.push(column.typed());
            self.function("when", branches).map(Some)
        })
    }
}
