//! The steps that only a DataFrame has, each in terms of what SQL has too.

mod by_name;
mod missing;
mod rows;
mod stream;
mod summary;

use bayou_engine::nodes;
use bayou_engine::tap::{Tap, TapNode};
use itertools::Itertools;

use super::context::{Clause, Context, Environment};
use super::metadata::needs_metadata;
use super::scope::{Column, Relation, Scope};
use super::select::Output;
use super::star::Item;
use super::{Lowering, Purpose};
use crate::cache::{Cache, Input};
use crate::plan::{Query, Step};
use crate::stream::is_stream;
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
            return self.cached(input, cache, |inside| inside.query(input, environment));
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

    /// The rows that `lower` gives for `query`, kept in `cache`. In them the clock stands still.
    pub(super) fn cached(
        &mut self,
        query: &Query,
        cache: &Cache,
        lower: impl FnOnce(&mut Lowering) -> Result<Relation>,
    ) -> Result<Relation> {
        if self.purpose != Purpose::Run || !cache.is_live() {
            return lower(self);
        }
        self.has_cache = true;
        let settings = Settings { now_micros: cache.clock(self.settings), ..self.settings.clone() };
        let (relation, mut inputs) = self.tables.noting(cache, || {
            self.under(&settings, self.within, |inside| {
                // What is kept must not depend on who reads it.
                inside.needs_metadata = query.all_exprs().into_iter().any(needs_metadata);
                lower(inside)
            })
        });
        let Relation { plan, scope } = relation?;
        if is_stream(&plan)? {
            return Ok(Relation { plan, scope });
        }
        // The database counts only through the tables that it leads to.
        let settings = Settings { database: String::new(), seed_salt: 0, ..settings };
        let columns = scope.columns.iter().unique_by(|column| &column.id).collect_vec();
        let types = columns.iter().map(|column| &column.data_type).collect_vec();
        inputs.push(Input::State(format!("{settings:?} {types:?}")));
        let plan = nodes::project(plan, columns.into_iter().map(Column::expr).collect())?;
        Ok(Relation::new(cache.through(plan, inputs)?, scope.columns))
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
