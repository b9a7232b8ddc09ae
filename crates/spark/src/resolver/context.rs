//! What surrounds a query or an expression. Each link of these chains lives in the stack frame of
//! the construct that adds it.

use arrow::datatypes::DataType;
use bayou_types::{Name, same_name};

use super::scope::{Column, Match, Relation, Scope};
use super::tables::Namespace;
use crate::plan::{self, Expr, Surroundings, WindowSpec};
use crate::types::{self, Typed};
use crate::{Error, Result, Settings};

pub struct Chain<'a, T> {
    pub item: T,
    pub rest: Option<&'a Chain<'a, T>>,
}

/// The items of a chain, innermost first.
pub fn items<'a, T>(chain: Option<&'a Chain<'a, T>>) -> impl Iterator<Item = &'a T> {
    std::iter::successors(chain, |link| link.rest).map(|link| &link.item)
}

pub struct CommonTable {
    pub name: String,
    pub relation: Relation,
    /// How many relations each use adds to the plan.
    pub size: usize,
}

/// What a query can see besides the catalog.
#[derive(Clone, Copy, Default)]
pub struct Environment<'a> {
    /// The place of the subquery that this is part of.
    pub outer: Option<&'a Context<'a>>,
    pub common_tables: Option<&'a Chain<'a, CommonTable>>,
    pub windows: &'a [(String, WindowSpec)],
    /// The views that are being expanded.
    pub views: Option<&'a Chain<'a, &'a [String]>>,
    pub namespace: Namespace<'a>,
}

impl<'a> Environment<'a> {
    pub fn window(&self, name: &str) -> Option<&'a WindowSpec> {
        let mut windows = self.windows.iter();
        windows.find(|(known, _)| same_name(known, name)).map(|(_, spec)| spec)
    }
}

/// Where an expression stands, which decides the functions that it may call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clause {
    Select,
    Having,
    Where,
    GroupBy,
    AggregateArgument,
    Other,
}

/// What an expression can see.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The input's columns. Only these are expanded by `*`, and seen inside an aggregate function.
    pub input: &'a Scope,
    /// Names that hide the input's, as output names do in `ORDER BY`.
    pub preferred: Option<&'a Scope>,
    /// Names that the input's hide, as earlier aliases are in a `SELECT` list.
    pub aliases: Option<&'a Scope>,
    /// Whether columns that a projection dropped may be used.
    pub sees_dropped: bool,
    pub variables: Option<&'a Chain<'a, Vec<(String, Typed)>>>,
    /// The number of the input's row, where its rows were numbered.
    pub row: Option<&'a Typed>,
    pub clause: Clause,
    pub environment: Environment<'a>,
}

impl<'a> Context<'a> {
    pub fn new(input: &'a Scope, clause: Clause, environment: Environment<'a>) -> Self {
        let (preferred, aliases, variables, row) = (None, None, None, None);
        Self { input, preferred, aliases, sees_dropped: false, variables, row, clause, environment }
    }

    /// The environment of a subquery that stands here.
    pub fn around_subquery(&'a self) -> Environment<'a> {
        Environment { outer: Some(self), windows: &[], ..self.environment }
    }

    pub fn variable(&self, name: &str) -> Option<&'a Typed> {
        let mut all = items(self.variables).flatten();
        all.find(|(known, _)| same_name(known, name)).map(|(_, value)| value)
    }

    /// The columns of this query, in the order in which they are searched.
    pub fn scopes(&self) -> impl Iterator<Item = &'a Scope> {
        let below = |scope: &&'a Scope| scope.dropped.as_deref().filter(|_| self.sees_dropped);
        self.preferred.into_iter().chain(std::iter::successors(Some(self.input), below))
    }

    /// The places of the subqueries that this is part of, the nearest first.
    pub fn outers(&self) -> impl Iterator<Item = &'a Context<'a>> + use<'a> {
        std::iter::successors(self.environment.outer, |at| at.environment.outer)
    }

    /// Finds a column of this query.
    pub fn find(&self, name: &'a Name) -> Result<Option<Match<'a>>> {
        let mut found = self.scopes().filter_map(|scope| scope.find(name).transpose());
        let is_usable = |found: &Result<Match>| {
            found.as_ref().is_ok_and(|it| it.fields.is_empty() || it.column.data_type.is_nested())
        };
        match (found.next(), self.aliases) {
            (Some(first), _) if is_usable(&first) => first.map(Some),
            // A name that leads nowhere among the output's may still lead somewhere in the input.
            (Some(first), _) => found.find(is_usable).unwrap_or(first).map(Some),
            (None, Some(aliases)) => aliases.find(name).map_err(|ambiguous| {
                Error::new("AMBIGUOUS_LATERAL_COLUMN_ALIAS", ambiguous.message)
            }),
            (None, None) => Ok(None),
        }
    }

    /// Finds a column of the queries around this one, the nearest first.
    pub fn find_outer(&self, name: &'a Name) -> Result<Option<Match<'a>>> {
        self.outers().find_map(|outer| outer.find(name).transpose()).transpose()
    }

    /// The name of a column that holds `expr`.
    pub fn output_name(&self, expr: &Expr, settings: &Settings) -> String {
        plan::output_name(expr, &Naming { context: *self, settings })
    }
}

struct Naming<'a> {
    context: Context<'a>,
    settings: &'a Settings,
}

impl Naming<'_> {
    /// The type of a column, or of a part of one.
    fn type_of(&self, expr: &Expr) -> Option<DataType> {
        let part = |whole: DataType, name: &str| match whole {
            DataType::Struct(fields) => {
                fields.iter().find(|it| same_name(it.name(), name)).map(|it| it.data_type().clone())
            }
            DataType::List(item) => Some(item.data_type().clone()),
            other => types::map_parts(&other).map(|(_, value)| value.clone()),
        };
        match expr {
            Expr::Column { name, .. } => {
                let Match { column, fields } = self.context.find(name).ok()??;
                fields.iter().try_fold(column.data_type.clone(), |whole, name| part(whole, name))
            }
            Expr::Field { value, name } => part(self.type_of(value)?, name),
            Expr::Index { value, key } => match &**key {
                Expr::Literal(key) => part(self.type_of(value)?, &key.to_string()),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Surroundings for Naming<'_> {
    fn unqualified(&self, name: &Name) -> Vec<String> {
        let local = self.context.find(name).ok().flatten();
        match local.or_else(|| self.context.find_outer(name).ok().flatten()) {
            Some(found) => {
                name.0.iter().skip(name.0.len() - found.fields.len() - 1).cloned().collect()
            }
            None => match super::expr::niladic(name) {
                Some(function) => vec![format!("{function}()")],
                None => name.0.clone(),
            },
        }
    }

    fn has_fields(&self, value: &Expr) -> bool {
        matches!(self.type_of(value), Some(DataType::Struct(_) | DataType::List(_)))
    }

    fn window(&self, name: &str) -> Option<&WindowSpec> {
        self.context.environment.window(name)
    }

    fn timestamp(&self, data_type: &DataType, text: &str) -> Option<String> {
        let value = types::typed_literal(data_type, text, self.settings).ok()?;
        plan::value_text(&value, self.settings.time_zone)
    }

    fn star(&self, star: &Expr) -> Vec<String> {
        let Expr::Star { qualifier, .. } = star else { return Vec::new() };
        let under = |column: &&Column| column.is_under(&qualifier.0);
        self.context.input.columns.iter().filter(under).map(|column| column.name.clone()).collect()
    }
}
