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
        if let Step::Cache(cache) = step {
            return self.cached(input, cache, environment);
        }
        let input = self.query(input, environment)?;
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
            Step::Cache(_) => Ok(input),
            Step::Observe(tap) => Ok(observed(input, tap)),
            Step::Melt(melt) => self.melt(input, melt, environment),
        }
    }

    /// In a cached query, `current_timestamp()` stands still.
    fn cached(&mut self, query: &Query, cache: &Cache, around: Environment) -> Result<Relation> {
        let settings = Settings { now_micros: cache.clock(self.settings), ..self.settings.clone() };
        let origins = std::mem::take(&mut self.origins);
        let mut then =
            Lowering { size: self.size, origins, ..Lowering::new(&settings, self.tables) };
        let (relation, mut inputs) = self.tables.noting(cache, || then.query(query, around));
        (self.size, self.origins) = (then.size, then.origins);
        let relation = relation?;
        if !shared::needs_keeping(&relation.plan)? {
            return Ok(relation);
        }
        // The database counts only through the tables that it leads to.
        let settings = Settings { database: String::new(), ..settings };
        let types = relation.plan.schema().fields().iter().map(|field| field.data_type());
        inputs.push(shared::Input::State(format!("{settings:?} {:?}", Vec::from_iter(types))));
        let plan = shared::share_through(relation.plan, cache.clone(), inputs)?;
        Ok(Relation::new(plan, relation.scope.columns))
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
