//! `*`, `table.*`, `struct.*` and `* EXCEPT (..)`; `df["*"]` and `colRegex`.

use arrow::datatypes::DataType;
use bayou_engine::logical::parameters::outer_reference;
use bayou_types::{Name, same_name};
use datafusion::common::ScalarValue;

use super::Lowering;
use super::context::Context;
use super::scope::{Column, Scope};
use crate::functions::JavaRegex;
use crate::plan::{Expr, Selection};
use crate::types::{self, Typed};
use crate::{Error, Result};

/// An output column and its value, which may be just that column of the input.
#[derive(Clone)]
pub struct Item {
    pub column: Column,
    pub value: Typed,
}

impl Item {
    pub fn new(name: &str, value: Typed) -> Self {
        Self { column: Column::holding(name, &value), value }
    }

    pub fn passing(column: &Column) -> Self {
        Self {
            column: Column { hidden: false, is_spare: false, ..column.clone() },
            value: column.typed(),
        }
    }
}

impl Lowering<'_> {
    /// The columns that `expr` stands for, if it is of a kind that stands for several.
    pub fn several(&self, expr: &Expr, context: Context) -> Result<Option<Vec<Item>>> {
        Ok(Some(match expr {
            Expr::Star { qualifier, except } => self.star(qualifier, except, context)?,
            Expr::Columns(Selection::Of(id)) => {
                self.origins.all(*id, context.input)?.into_iter().map(Item::passing).collect()
            }
            Expr::Columns(Selection::Matching { qualifier, pattern }) => {
                let mut whole = JavaRegex::new(&format!(r"(?i)\A(?:{pattern})\z"))?;
                let all = self.all_under(qualifier, context)?.into_iter();
                let test = |item: Item| Ok(whole.is_match(&item.column.name)?.then_some(item));
                all.map(test).filter_map(Result::transpose).collect::<Result<_>>()?
            }
            _ => return Ok(None),
        }))
    }

    fn star(&self, qualifier: &Name, except: &[Name], context: Context) -> Result<Vec<Item>> {
        let items = self.all_under(qualifier, context)?;
        if except.is_empty() {
            return Ok(items);
        }
        let scope = Scope::new(items.iter().map(|item| item.column.clone()).collect());
        let mut dropped = Vec::new();
        for name in except {
            let found = scope.find(name)?.ok_or_else(|| scope.unresolved(name))?;
            found.fields.iter().try_fold(found.column.typed(), |value, f| self.field(value, f))?;
            dropped.push((&found.column.id, found.fields));
        }
        let kept = items.into_iter().map(|item| {
            let own = dropped.iter().filter(|(id, _)| **id == item.column.id);
            let paths: Vec<_> = own.map(|(_, path)| *path).collect();
            if paths.is_empty() {
                return Ok(Some(item));
            }
            Ok(self.without(item.value, &paths)?.map(|rest| Item::new(&item.column.name, rest)))
        });
        kept.filter_map(Result::transpose).collect()
    }

    fn all_under(&self, qualifier: &Name, context: Context) -> Result<Vec<Item>> {
        let under = |scope: &Scope| -> Vec<_> {
            scope.columns.iter().filter(|c| c.is_under(&qualifier.0)).map(Item::passing).collect()
        };
        let local = under(context.input);
        if !local.is_empty() || qualifier.0.is_empty() {
            return Ok(local);
        }
        let outer = context.environment.outer.map(|outer| under(outer.input)).unwrap_or_default();
        if !outer.is_empty() {
            let reference = |Item { column, value }| {
                let expr = outer_reference(&column.id, column.data_type.clone());
                Item::new(&column.name, Typed { expr, ..value })
            };
            return Ok(outer.into_iter().map(reference).collect());
        }
        let value = self.column(qualifier, context).map_err(|_| {
            let message = format!("{} is neither a table nor a column here.", qualifier.quoted());
            Error::new("CANNOT_RESOLVE_STAR_EXPAND", message)
        })?;
        self.members(&value)
    }

    fn members(&self, value: &Typed) -> Result<Vec<Item>> {
        let (DataType::Struct(fields), false) =
            (&value.data_type, types::is_variant(&value.data_type))
        else {
            let found = types::sql_name(&value.data_type);
            let message = format!("Only a struct has fields to expand or leave out, not {found}.");
            return Err(Error::new("CANNOT_RESOLVE_STAR_EXPAND", message));
        };
        let member = |name: &str| Ok(Item::new(name, self.field(value.clone(), name)?));
        fields.iter().map(|field| member(field.name())).collect()
    }

    /// `value` without the nested fields at `paths`; nothing, if a path is empty.
    fn without(&self, value: Typed, paths: &[&[String]]) -> Result<Option<Typed>> {
        match paths {
            [] => return Ok(Some(value)),
            [[]] => return Ok(None),
            _ if paths.iter().any(|path| path.is_empty()) => {
                let message = "EXCEPT names a column twice, or both a struct and its field.";
                return Err(Error::new("EXCEPT_OVERLAPPING_COLUMNS", message));
            }
            _ => {}
        }
        let mut kept = Vec::new();
        for Item { column, value } in self.members(&value)? {
            let own = paths.iter().filter_map(|path| path.split_first());
            let own = own.filter(|(first, _)| same_name(first, &column.name)).map(|(_, rest)| rest);
            if let Some(rest) = self.without(value, &own.collect::<Vec<_>>())? {
                kept.push((column.name, rest));
            }
        }
        self.structure(kept).map(Some)
    }

    pub fn structure(&self, members: Vec<(String, Typed)>) -> Result<Typed> {
        let pair =
            |(name, value): (String, Typed)| [Typed::literal(ScalarValue::from(name)), value];
        self.function("named_struct", members.into_iter().flat_map(pair).collect())
    }
}
