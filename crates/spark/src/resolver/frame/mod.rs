//! The steps that only a DataFrame has, each in terms of what SQL has too.

mod by_name;
mod missing;
mod rows;
mod stream;
mod summary;

use super::Lowering;
use super::context::{Clause, Context, Environment};
use super::scope::{Column, Relation, Scope};
use super::select::Output;
use super::star::Item;
use crate::engine::shared;
use crate::engine::tap::TapNode;
use crate::plan::{Cache, Query, Step, Tap};
use crate::types::Typed;
use crate::{Result, Settings};
pub use rows::numbered_for;

impl Lowering<'_> {
    pub fn step(
        &mut self,
        input: &Query,
        step: &Step,
        environment: Environment,
    ) -> Result<Relation> {
        let input = match step {
            Step::Cache(cache) => self.query_at(cache.clock(self.settings), input, environment)?,
            _ => self.query(input, environment)?,
        };
        match step {
            Step::Deduplicate(names) => stream::deduplicate(input, names, false),
            Step::DeduplicateWithinWatermark(names) => stream::deduplicate(input, names, true),
            Step::Watermark { column, delay } => stream::watermark(input, column, delay),
            Step::Sample(sample) => self.sample(input, sample),
            Step::Tail(count) => rows::tail(input, *count),
            Step::Conform(schema) => self.conform(input, schema),
            Step::Fill { columns, value } => self.fill(input, columns, value),
            Step::FillEach(values) => self.fill_each(input, values),
            Step::DropMissing { columns, least } => self.drop_missing(input, columns, *least),
            Step::Replace { columns, pairs } => self.replace(input, columns, pairs),
            Step::Summary(statistics) => self.summary(input, statistics),
            Step::Cache(cache) => cached(input, cache),
            Step::Observe(tap) => Ok(observed(input, tap)),
            Step::Melt(melt) => self.melt(input, melt, environment),
        }
    }

    /// Lowers a query for which `current_timestamp()` is another moment than the statement's.
    fn query_at(
        &mut self,
        now_micros: i64,
        query: &Query,
        around: Environment,
    ) -> Result<Relation> {
        let settings = Settings { now_micros, ..self.settings.clone() };
        let origins = std::mem::take(&mut self.origins);
        let mut then =
            Lowering { size: self.size, origins, ..Lowering::new(&settings, self.tables) };
        let relation = then.query(query, around);
        (self.size, self.origins) = (then.size, then.origins);
        relation
    }

    /// Gives some columns new values under their old names.
    fn rewrite(
        &self,
        input: Relation,
        change: impl Fn(&Column) -> Result<Option<Typed>>,
    ) -> Result<Relation> {
        let items = input.scope.visible().map(|column| {
            Ok(match change(column)? {
                Some(value) => Item::new(&column.name, value),
                None => Item::passing(column),
            })
        });
        projected(items.collect::<Result<_>>()?, input)
    }
}

fn cached(input: Relation, cache: &Cache) -> Result<Relation> {
    if !shared::needs_keeping(&input.plan)? {
        return Ok(input);
    }
    Ok(Relation::new(shared::share_through(input.plan, cache.clone())?, input.scope.columns))
}

fn observed(Relation { plan, scope }: Relation, tap: &Tap) -> Relation {
    let columns = scope.visible().enumerate().filter(|(at, _)| tap.columns.contains(at));
    let ids = columns.map(|(_, column)| column.id.clone()).collect();
    Relation::new(TapNode::plan(plan, ids, tap.clone()), scope.columns)
}

fn projected(items: Vec<Item>, input: Relation) -> Result<Relation> {
    let output = Output { items, ..Output::default() };
    let scope = Scope::above(output.columns(), input.scope);
    Ok(Relation { plan: output.compute(input.plan)?, scope })
}

fn over(scope: &Scope) -> Context<'_> {
    Context::new(scope, Clause::Other, Environment::default())
}
