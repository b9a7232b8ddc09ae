//! Projections and edits of columns. A whole run of them is lowered as one.
//!
//! Programs call `withColumn` in loops. A projection for each call would copy every column each
//! time, so each call only changes the scope and adds its values to one `Stage`.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use bayou_types::same_name;
use datafusion::logical_expr::Expr as Lowered;
use indexmap::IndexMap;
use itertools::Itertools;

use super::Lowering;
use super::context::{Clause, Context, Environment};
use super::frame::numbered_for;
use super::generate::{Expansion, is_generator};
use super::scope::{Column, Relation, Scope};
use super::stage::Stage;
use super::star::Item;
use super::time_window::time_windows;
use crate::plan::{Edit, Expr, Node, PlanId, Query};
use crate::types::Typed;
use crate::{Error, Result};

#[derive(Clone, Copy)]
struct Link<'a> {
    id: Option<PlanId>,
    input: &'a Query,
    items: &'a [Expr],
    /// `None` for a projection.
    edit: Option<&'a Edit>,
}

/// The result of the links so far.
#[derive(Default)]
struct Run {
    scope: Scope,
    values: Vec<(String, Lowered)>,
    expansions: Vec<Expansion>,
    /// The columns that last had each name, which a filter or a sort above may still use.
    dropped: IndexMap<String, Vec<Column>>,
}

impl<'a> Link<'a> {
    fn of(query: &'a Query, lowering: &Lowering, environment: Environment) -> Option<Self> {
        let (input, items, edit) = match &query.node {
            Node::Project { input, items } if !lowering.aggregates(items, environment) => {
                (input, items.as_slice(), None)
            }
            Node::Edit { input, edit } => (input, edit.exprs(), Some(edit)),
            _ => return None,
        };
        Some(Self { id: query.id, input, items, edit })
    }

    /// Such a link changes the rows, so it cannot share a stage with others.
    fn generates(&self) -> bool {
        let generates = |item: &Expr| matches!(item, Expr::Call(call) if is_generator(&call.name));
        self.items.iter().any(|item| generates(item.without_alias()))
            || !time_windows(self.items).is_empty()
    }
}

impl Lowering<'_> {
    /// Lowers a projection or an edit, with those directly under it.
    pub fn project(&mut self, query: &Query, environment: Environment) -> Result<Relation> {
        let links = std::iter::successors(Link::of(query, self, environment), |above| {
            Link::of(above.input, self, environment).filter(|link| {
                !above.generates() && !link.generates() && self.can_absorb(above.input)
            })
        });
        let links = links.collect_vec();
        let lowest = links.last().ok_or_else(|| Error::internal("a projection has no input"))?;
        self.grow(links.len() - 1)?;
        self.origins.depth += links.len() - 1;
        let input = self.query(lowest.input, environment)?;
        let (mut input, window) = self.with_time_window(input, lowest.items, environment)?;
        if let Some(window) = &window {
            input.plan = window.define(input.plan, None)?;
        }
        // The rows that a generator makes would share their source's number.
        let plain = links.iter().filter(|link| !link.generates());
        let (input, row) = numbered_for(input, plain.flat_map(|link| link.items))?;
        let mut run = Run { scope: Scope::new(input.scope.columns.clone()), ..Run::default() };
        for (above, link) in links.iter().enumerate().rev() {
            self.apply(*link, &mut run, row.as_ref(), environment)?;
            if above > 0 {
                self.origins.note(link.id, &run.scope);
                self.origins.depth -= 1;
            }
        }
        if let Some(window) = window {
            run.remove(|column| column.is_spare && column.id == window.id);
        }
        run.finish(input)
    }

    /// The columns of a new DataFrame. For a projection no plan is built, which would take time
    /// that is quadratic in their number.
    pub fn outline(&mut self, query: &Query) -> Result<Scope> {
        let environment = Environment::default();
        if let Some(link) = Link::of(query, self, environment).filter(|link| !link.generates())
            && let Some(columns) = self.known_columns(link.input)?
        {
            self.grow(2)?;
            let mut run = Run { scope: Scope::new(columns), ..Run::default() };
            self.origins.note(link.input.id, &run.scope);
            let row = Column::new("row", DataType::Int64).typed();
            self.apply(link, &mut run, Some(&row), environment)?;
            return Ok(run.scope);
        }
        Ok(self.query(query, environment)?.scope)
    }

    fn apply(
        &mut self,
        link: Link,
        run: &mut Run,
        row: Option<&Typed>,
        environment: Environment,
    ) -> Result<()> {
        let context = Context { row, ..Context::new(&run.scope, Clause::Select, environment) };
        match link.edit {
            None | Some(Edit::Set(_)) => {
                if self.aggregates(link.items, environment) {
                    let message = "withColumn cannot aggregate. Use agg, or give it a window.";
                    return Err(Error::new("MISSING_GROUP_BY", message));
                }
                let output = self.items(link.items, context)?;
                run.expansions.extend(output.expansions);
                let columns = output.items.into_iter().map(|item| run.hold(item)).collect();
                if link.edit.is_some() { run.set(columns)? } else { run.keep_only(columns) }
            }
            Some(Edit::Drop { names, columns }) => {
                let mut named = Vec::new();
                for column in columns {
                    named.extend(self.bare_column(column, context)?.cloned());
                }
                run.remove(|column| {
                    names.iter().any(|name| same_name(name, &column.name))
                        || named.iter().any(|it| it.id == column.id && it.name == column.name)
                });
            }
            Some(Edit::Rename(pairs)) => pairs.iter().for_each(|(old, new)| run.rename(old, new)),
            Some(Edit::Names(names)) => run.name_all(names)?,
        }
        Ok(())
    }
}

impl Run {
    fn hold(&mut self, Item { column, value }: Item) -> Column {
        if value.expr != column.expr() {
            self.values.push((column.id.clone(), value.expr));
        }
        column
    }

    fn retire(&mut self, columns: impl IntoIterator<Item = Column>) {
        self.dropped.extend(columns.into_iter().into_group_map_by(|it| it.name.to_lowercase()));
    }

    fn keep_only(&mut self, mut columns: Vec<Column>) {
        columns.extend(self.scope.columns.iter().filter(|column| column.is_spare).cloned());
        let old = std::mem::replace(&mut self.scope, Scope::new(columns));
        self.retire(old.columns);
    }

    fn remove(&mut self, test: impl Fn(&Column) -> bool) {
        let (removed, kept): (Vec<_>, _) =
            std::mem::take(&mut self.scope).columns.into_iter().partition(test);
        self.scope = Scope::new(kept);
        self.retire(removed);
    }

    fn set(&mut self, columns: Vec<Column>) -> Result<()> {
        if let Some(twice) = columns.iter().duplicates_by(|it| it.name.to_lowercase()).next() {
            let message = format!("withColumns sets `{}` twice.", twice.name);
            return Err(Error::new("COLUMN_ALREADY_EXISTS", message));
        }
        for new in columns {
            let replaced = self.scope.set(new);
            self.retire(replaced);
        }
        Ok(())
    }

    fn rename(&mut self, old: &str, new: &str) {
        let mut columns = std::mem::take(&mut self.scope).columns;
        let named =
            columns.iter_mut().filter(|column| !column.hidden && same_name(&column.name, old));
        let former = named.map(|column| std::mem::replace(column, column.renamed(new)));
        let former = former.collect_vec();
        self.scope = Scope::new(columns);
        self.retire(former);
    }

    fn name_all(&mut self, names: &[String]) -> Result<()> {
        let (count, given) = (self.scope.visible().count(), names.len());
        if count != given {
            let message = format!("The DataFrame has {count} columns, but {given} names for them.");
            return Err(Error::new("ASSIGNMENT_ARITY_MISMATCH", message));
        }
        let named = self.scope.visible().zip(names).map(|(column, name)| column.renamed(name));
        self.keep_only(named.collect());
        Ok(())
    }

    /// Dropped values are outputs too, which the optimizer removes if nothing uses them.
    fn finish(self, input: Relation) -> Result<Relation> {
        let dropped = self.dropped.into_values().flatten().collect_vec();
        let computed: HashSet<_> = self.values.iter().map(|(id, _)| id).collect();
        let spare = dropped.iter().filter(|column| computed.contains(&column.id));
        let ids = self.scope.columns.iter().chain(spare).map(|column| column.id.clone());
        let ids = ids.unique().collect_vec();
        let plan = Stage::new(input.plan, self.values).expanding(self.expansions)?.finish(&ids)?;
        let scope = Scope::above(self.scope.columns, Scope::above(dropped, input.scope));
        Ok(Relation { plan, scope })
    }
}
