//! Which names lead to which columns.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use bayou_engine::nodes::{self, new_id};
use bayou_types::{Name, same_name};
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::{Either, Itertools};

use super::Binding;
use crate::types::{self, Typed, Units};
use crate::{Error, Result};

/// How many near names an error suggests.
const SUGGESTIONS: usize = 5;

#[derive(Clone)]
pub struct Relation {
    pub plan: LogicalPlan,
    pub scope: Scope,
}

#[derive(Clone, Default)]
pub struct Scope {
    pub columns: Vec<Column>,
    /// What a projection's input had, which a filter or a sort above it may still use.
    pub dropped: Option<Arc<Scope>>,
    /// Positions by name in lower case. Only `set` keeps this, so after any other change to the
    /// columns, make a new scope of them.
    index: Option<HashMap<String, Vec<usize>>>,
    was_set: bool,
}

#[derive(Clone)]
pub struct Column {
    pub id: String,
    pub name: String,
    pub qualifier: Arc<[String]>,
    pub data_type: DataType,
    pub units: Option<Units>,
    /// As in [`Typed`].
    pub declared: Option<FieldRef>,
    /// Whether the plan holds it as a table does, so that each use must pad its CHARs.
    pub is_stored: bool,
    /// Left out of `*`, as one side's copy of a `USING` column is, which only a qualified name
    /// reaches.
    pub hidden: bool,
    /// A hidden column, such as `_metadata`, that its name reaches if no other has that name.
    pub is_spare: bool,
    /// Where it has NOT NULL or metadata to show in a schema. The field's name means nothing.
    pub shown: Option<FieldRef>,
}

/// The column that a name starts with, and the nested fields that follow it.
pub struct Match<'a> {
    pub column: &'a Column,
    pub fields: &'a [String],
}

impl Relation {
    pub fn new(plan: LogicalPlan, columns: Vec<Column>) -> Self {
        Self { plan, scope: Scope::new(columns) }
    }

    /// The same columns under new ids, so that two uses of one plan can meet in a join.
    pub fn copy(&self) -> Result<Self> {
        let kept = self.scope.columns.iter().filter(|column| !column.hidden || column.is_spare);
        let renamed = kept.map(|old| {
            let new = Column { id: new_id(&old.name), ..old.clone() };
            (old.expr().alias(&new.id), new)
        });
        let (exprs, columns) = renamed.unzip();
        Ok(Self::new(nodes::project(self.plan.clone(), exprs)?, columns))
    }

    /// Names the relation, and its columns too unless `names` is empty.
    pub fn aliased(self, qualifier: &[String], names: &[String]) -> Result<Self> {
        let qualifier: Arc<[String]> = qualifier.into();
        let visible = self.scope.columns.into_iter().filter(|it| !it.hidden || it.is_spare);
        let mut columns =
            visible.map(|c| Column { qualifier: qualifier.clone(), ..c }).collect_vec();
        let count = columns.iter().filter(|column| !column.hidden).count();
        if !names.is_empty() && names.len() != count {
            let (alias, given) = (qualifier.join("."), names.len());
            let message = format!("`{alias}` has {count} columns, but {given} names for them.");
            return Err(Error::new("ASSIGNMENT_ARITY_MISMATCH", message));
        }
        let named = columns.iter_mut().filter(|column| !column.hidden).zip(names);
        named.for_each(|(column, name)| column.name.clone_from(name));
        Ok(Self::new(self.plan, columns))
    }
}

impl Column {
    pub fn new(name: &str, data_type: DataType) -> Self {
        let (id, name) = (new_id(name), name.to_owned());
        Self {
            id,
            name,
            qualifier: Arc::default(),
            data_type,
            units: None,
            declared: None,
            is_stored: false,
            hidden: false,
            is_spare: false,
            shown: None,
        }
    }

    /// A new column that will hold `value`.
    pub fn holding(name: &str, value: &Typed) -> Self {
        Self {
            units: value.units,
            declared: value.declared.clone(),
            ..Self::new(name, value.data_type.clone())
        }
    }

    pub fn bound(binding: &Binding) -> Self {
        let (id, qualifier) = (binding.column.clone(), binding.qualifier.as_slice().into());
        let declared = binding.declared.as_ref().and_then(types::declared::if_special);
        Self {
            id,
            qualifier,
            declared,
            is_stored: true,
            ..Self::new(&binding.name, binding.data_type.clone())
        }
    }

    pub fn spare(self) -> Self {
        Self { hidden: true, is_spare: true, ..self }
    }

    pub fn renamed(&self, name: &str) -> Self {
        Self { name: name.to_owned(), qualifier: Arc::default(), ..self.clone() }
    }

    pub fn field(&self) -> Field {
        let field = match &self.shown {
            Some(shown) => Field::clone(shown).with_name(&self.name),
            None => Field::new(&self.name, self.data_type.clone(), true),
        };
        Units::mark(self.units, field)
    }

    pub fn is_nullable(&self) -> bool {
        self.shown.as_ref().is_none_or(|shown| shown.is_nullable())
    }

    pub fn with_nullable(self, nullable: bool) -> Self {
        if self.is_nullable() == nullable {
            return self;
        }
        Self { shown: Some(Arc::new(self.field().with_nullable(nullable))), ..self }
    }

    pub fn expr(&self) -> Expr {
        nodes::column(&self.id)
    }

    /// The value as an expression sees it, where `expr` stands for the column.
    pub fn read(&self, expr: Expr) -> Typed {
        let value = Typed { expr, ..self.typed() };
        if self.is_stored { types::declared::padded(value) } else { value }
    }

    pub fn typed(&self) -> Typed {
        Typed {
            units: self.units,
            declared: self.declared.clone(),
            ..Typed::new(self.expr(), self.data_type.clone())
        }
    }

    /// Whether `qualifier`, which may be empty, reaches this column.
    pub fn is_under(&self, qualifier: &[String]) -> bool {
        self.has_qualifier(qualifier) && !self.is_spare && !(self.hidden && qualifier.is_empty())
    }

    fn has_qualifier(&self, qualifier: &[String]) -> bool {
        let mut pairs = self.qualifier.iter().rev().zip(qualifier.iter().rev());
        qualifier.len() <= self.qualifier.len() && pairs.all(|(a, b)| same_name(a, b))
    }

    fn full_name(&self) -> Name {
        let table = self.qualifier.last().filter(|table| !table.starts_with("__"));
        Name(table.into_iter().chain([&self.name]).cloned().collect())
    }
}

fn positions(columns: &[Column]) -> HashMap<String, Vec<usize>> {
    columns.iter().map(|column| column.name.to_lowercase()).zip(0..).into_group_map()
}

impl Scope {
    pub fn new(columns: Vec<Column>) -> Self {
        Self { columns, dropped: None, index: None, was_set: false }
    }

    /// The columns that a projection made of `input`.
    pub fn above(columns: Vec<Column>, input: Self) -> Self {
        Self { dropped: Some(Arc::new(input)), ..Self::new(columns) }
    }

    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Column> {
        let Some(index) = &self.index else {
            return Either::Left(self.columns.iter().filter(move |it| same_name(&it.name, name)));
        };
        let positions = index.get(&name.to_lowercase()).into_iter().flatten();
        Either::Right(positions.filter_map(|at| self.columns.get(*at)))
    }

    /// Puts `new` in the place of each column of its name, or else last. Returns those replaced.
    pub fn set(&mut self, new: Column) -> Vec<Column> {
        // The index pays only from the second call on.
        if !std::mem::replace(&mut self.was_set, true) && self.named(&new.name).next().is_none() {
            self.columns.push(new);
            return Vec::new();
        }
        let index = self.index.get_or_insert_with(|| positions(&self.columns));
        let (named, mut replaced) = (index.entry(new.name.to_lowercase()).or_default(), Vec::new());
        for at in named.iter() {
            let old = self.columns.get_mut(*at).filter(|old| !old.hidden);
            replaced.extend(old.map(|old| std::mem::replace(old, new.clone())));
        }
        if replaced.is_empty() {
            named.push(self.columns.len());
            self.columns.push(new);
        }
        replaced
    }

    pub fn spares<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Column> {
        self.named(name).filter(|column| column.is_spare)
    }

    pub fn visible(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column.hidden)
    }

    /// The longest qualifier wins, so `a.b` is a table's column before it is a column's field.
    pub fn find<'a>(&'a self, name: &'a Name) -> Result<Option<Match<'a>>> {
        for length in (0..name.0.len()).rev() {
            let Some((qualifier, [wanted, fields @ ..])) = name.0.split_at_checked(length) else {
                continue;
            };
            let mut found =
                self.named(wanted).filter(|column| column.is_under(qualifier)).collect_vec();
            if found.is_empty() {
                found.extend(self.spares(wanted).filter(|column| column.has_qualifier(qualifier)));
            }
            let Some(&column) = found.first() else { continue };
            if found.iter().any(|other| other.id != column.id) {
                let choices = found.iter().map(|column| column.full_name().quoted()).join(", ");
                let message =
                    format!("{} could be any of [{choices}]. Qualify or rename it.", name.quoted());
                return Err(Error::new("AMBIGUOUS_REFERENCE", message));
            }
            return Ok(Some(Match { column, fields }));
        }
        Ok(None)
    }

    pub fn unresolved(&self, name: &Name) -> Error {
        let wanted = name.0.join(".").to_lowercase();
        let shown = |column: &Column| match name.0.len() {
            1 => Name::simple(&column.name),
            _ => column.full_name(),
        };
        let distance =
            |known: &Name| strsim::damerau_levenshtein(&known.0.join(".").to_lowercase(), &wanted);
        let near = self.visible().map(shown).unique().sorted_by_cached_key(distance);
        let near = near.take(SUGGESTIONS).map(|known| known.quoted()).join(", ");
        let missing = format!("There is no column {}.", name.quoted());
        if near.is_empty() {
            return Error::new("UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", missing);
        }
        let message = format!("{missing} Did you mean one of [{near}]?");
        Error::new("UNRESOLVED_COLUMN.WITH_SUGGESTION", message)
    }
}
