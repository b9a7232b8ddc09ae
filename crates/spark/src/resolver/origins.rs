//! What `df["a"]` means: the column `a` as it was at the node that is `df`.
//!
//! Each time lowering passes that node, it notes which column the name led to there. A self-join
//! passes it twice, and the two notes have different ids. A use then looks for the noted columns
//! that are still in its scope. It never falls back on the name, which could be another side's.

use std::collections::HashMap;

use bayou_types::Name;
use itertools::Itertools;

use super::scope::{Column, Match, Scope};
use crate::plan::{Expr, PlanId, Selection};
use crate::{Error, Result};

#[derive(Default)]
pub struct Origins {
    /// The names that the plan asks of each DataFrame. The empty name is `df["*"]`.
    asked: HashMap<PlanId, HashMap<Name, Answers>>,
    /// How many nodes lie above the one being lowered.
    pub depth: usize,
}

#[derive(Default)]
struct Answers {
    found: Vec<Origin>,
    /// Why the DataFrame itself has no such column.
    failure: Option<Error>,
}

#[derive(Clone)]
struct Origin {
    /// Ids and names. A renamed column keeps its id, but is no longer the same column.
    columns: Vec<(String, String)>,
    /// How many of the name's last parts are nested fields.
    fields: usize,
    depth: usize,
}

impl Origins {
    /// Ready to answer for the column references among `exprs`.
    pub fn asked_by(exprs: Vec<&Expr>) -> Self {
        let mut origins = Self::default();
        for expr in exprs {
            let (id, name) = match expr {
                Expr::Column { name, plan_id: Some(id) } => (id, name.clone()),
                Expr::Columns(Selection::Of(id)) => (id, Name::default()),
                _ => continue,
            };
            origins.asked.entry(*id).or_default().entry(name).or_default();
        }
        origins
    }

    /// Notes the output of the node being lowered.
    pub fn note(&mut self, id: Option<PlanId>, scope: &Scope) {
        let (key, depth) = (|column: &Column| (column.id.clone(), column.name.clone()), self.depth);
        for (name, answers) in id.and_then(|id| self.asked.get_mut(&id)).into_iter().flatten() {
            let found = match scope.find(name) {
                _ if name.0.is_empty() => Ok((scope.visible().map(key).collect(), 0)),
                Ok(Some(found)) => Ok((vec![key(found.column)], found.fields.len())),
                Ok(None) => Err(scope.unresolved(name)),
                Err(ambiguous) => Err(ambiguous),
            };
            match found {
                Ok((columns, fields)) => answers.found.push(Origin { columns, fields, depth }),
                Err(error) => answers.failure = Some(error),
            }
        }
    }

    /// Notes where a reference leads whose DataFrame is not part of the plan.
    pub fn settle(&mut self, id: PlanId, name: &Name, column: &Column, fields: usize) {
        if let Some(answers) = self.asked.get_mut(&id).and_then(|names| names.get_mut(name)) {
            let columns = vec![(column.id.clone(), column.name.clone())];
            answers.found = vec![Origin { columns, fields, depth: 0 }];
        }
    }

    /// A set operation's columns are those of its first input, under new ids.
    pub fn follow(&mut self, first: &[String], output: &[Column]) {
        let moved: HashMap<_, _> = first.iter().zip(output).collect();
        let origins = self.asked.values_mut().flat_map(HashMap::values_mut);
        for (id, _) in origins.flat_map(|it| &mut it.found).flat_map(|it| &mut it.columns) {
            if let Some(column) = moved.get(id) {
                id.clone_from(&column.id);
            }
        }
    }

    /// Whether the reference is inside a query. An expression on its own has only names to go by.
    pub fn knows(&self, id: PlanId) -> bool {
        self.asked.contains_key(&id)
    }

    pub fn find<'a>(
        &self,
        id: PlanId,
        name: &'a Name,
        scope: &'a Scope,
    ) -> Result<Option<Match<'a>>> {
        Ok(self.choose(id, name, scope)?.and_then(|(origin, columns)| {
            let fields = name.0.get(name.0.len().checked_sub(origin.fields)?..)?;
            Some(Match { column: columns.first()?, fields })
        }))
    }

    /// `df["*"]`
    pub fn all<'a>(&self, id: PlanId, scope: &'a Scope) -> Result<Vec<&'a Column>> {
        let chosen = self.choose(id, &Name::default(), scope)?;
        chosen.map(|(_, columns)| columns).ok_or_else(|| self.missing(id, &Name::default()))
    }

    /// Where a DataFrame is on both sides, the side that is that very DataFrame wins. So does the
    /// nearer one, if the others are only the hidden copies of a `USING` column.
    fn choose<'a>(
        &self,
        id: PlanId,
        name: &Name,
        scope: &'a Scope,
    ) -> Result<Option<(&Origin, Vec<&'a Column>)>> {
        let find = |(id, name): &(String, String)| scope.named(name).find(|it| it.id == *id);
        let found = self.answers(id, name).into_iter().flat_map(|answers| &answers.found);
        let present = found.filter_map(|origin| {
            Some((origin, origin.columns.iter().map(find).collect::<Option<Vec<_>>>()?))
        });
        let mut present = present.sorted_by_key(|(origin, _)| origin.depth);
        let Some((nearest, columns)) = present.next() else { return Ok(None) };
        let is_input = nearest.depth == self.depth + 1;
        let gives_way = |(other, columns): (&Origin, Vec<&Column>)| {
            other.depth > nearest.depth && (is_input || columns.iter().all(|it| it.hidden))
        };
        if present.all(gives_way) {
            return Ok(Some((nearest, columns)));
        }
        let message = format!(
            "{} belongs to a DataFrame that is on both sides of a join. Give each side an alias, \
             and write col(\"alias.column\").",
            shown(name)
        );
        Err(Error::new("AMBIGUOUS_COLUMN_REFERENCE", message))
    }

    pub fn missing(&self, id: PlanId, name: &Name) -> Error {
        self.answers(id, name).and_then(|answers| answers.failure.clone()).unwrap_or_else(|| {
            let message = format!(
                "{} belongs to another DataFrame, or was dropped or replaced since. Take it from \
                 this DataFrame, or name it with col(..).",
                shown(name)
            );
            Error::new("CANNOT_RESOLVE_DATAFRAME_COLUMN", message)
        })
    }

    fn answers(&self, id: PlanId, name: &Name) -> Option<&Answers> {
        self.asked.get(&id)?.get(name)
    }
}

fn shown(name: &Name) -> String {
    if name.0.is_empty() { "`*`".to_owned() } else { name.quoted() }
}
