//! Steps that choose rows by their places: samples, the last rows, and the first of each key.

use arrow::datatypes::DataType;
use bayou_engine::nodes;
use bayou_engine::sequence::{can_number, numbered};
use bayou_types::{Name, same_name};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlanBuilder, lit};
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::limits::MAX_SAMPLE_FRACTION;
use crate::plan::{Call, Expr, Sample, SortKey};
use crate::recipe::Recipe;
use crate::resolver::Lowering;
use crate::resolver::context::Context;
use crate::resolver::scope::{Column, Relation, Scope};
use crate::resolver::sort::{comparable, sorted};
use crate::stream::is_stream;
use crate::types::kernel::Kernel;
use crate::types::{self, Typed};
use crate::{Error, Result, functions};

/// How far the sum of a split's weights may stray from 1.
const ROUNDING: f64 = 1e-6;

/// Whether the call gives a row its number. The pandas API has two names of its own for that.
fn is_row_id(call: &Call) -> bool {
    match call.name.as_str() {
        "monotonically_increasing_id" | "distributed_id" => call.args.is_empty(),
        name => name == "distributed_sequence_id",
    }
}

/// Whether the call must give a row the same value on every run.
fn depends_on_place(call: &Call) -> bool {
    is_row_id(call) || call.seed.is_some() || functions::is_seeded(&call.name, call.args.len())
}

/// The input, with its rows' numbers if an expression over it needs them.
pub fn numbered_for<'e>(
    input: Relation,
    exprs: impl IntoIterator<Item = &'e Expr>,
) -> Result<(Relation, Option<Typed>)> {
    let needs = |part: &Expr| matches!(part, Expr::Call(call) if depends_on_place(call));
    let exprs = exprs.into_iter().collect_vec();
    if !exprs.iter().any(|expr| expr.any(&needs)) || !can_number(&input.plan)? {
        return Ok((input, None));
    }
    // As in Spark, a seed does not fix the values of a stream's rows.
    let is_id = |part: &Expr| matches!(part, Expr::Call(call) if is_row_id(call));
    if is_stream(&input.plan)? && !exprs.iter().any(|expr| expr.any(&is_id)) {
        return Ok((input, None));
    }
    let dropped = dropped_but_named(&input.scope, &exprs);
    let plan = nodes::expose(input.plan, &dropped.iter().map(|it| it.id.as_str()).collect())?;
    let (Relation { plan, scope }, row) = with_numbers(Relation { plan, ..input })?;
    Ok((Relation { plan, scope: Scope::above(scope.columns, Scope::new(dropped)) }, Some(row)))
}

/// The columns that projections dropped, and that the expressions may use all the same.
fn dropped_but_named(scope: &Scope, exprs: &[&Expr]) -> Vec<Column> {
    let mut found: Vec<Column> = Vec::new();
    for below in std::iter::successors(scope.dropped.as_deref(), |it| it.dropped.as_deref()) {
        let is_wanted = |column: &&Column| {
            let names = |part: &Expr| {
                matches!(part, Expr::Column { name, .. }
                    if name.0.iter().any(|part| same_name(part, &column.name)))
            };
            scope.columns.iter().chain(&found).all(|above| !same_name(&above.name, &column.name))
                && exprs.iter().any(|expr| expr.any(&names))
        };
        found.extend(below.columns.iter().filter(is_wanted).cloned().collect_vec());
    }
    found
}

impl Lowering<'_> {
    /// A row's id, or its seeded random value, where the rows were numbered for it.
    pub fn by_place(&mut self, call: &Call, context: Context) -> Result<Option<Typed>> {
        if !depends_on_place(call) {
            return Ok(None);
        }
        let row = context.row.cloned();
        if is_row_id(call) {
            let refuse = || {
                Error::lacking(format!(
                    "{} in an aggregation, a join or beside a generator",
                    call.name
                ))
            };
            return row.map(Some).ok_or_else(refuse);
        }
        // A lambda draws anew for each element.
        let Some(row) = row.filter(|_| context.variables.is_none()) else { return Ok(None) };
        let mut args = self.exprs(&call.args, context)?;
        args.extend(call.seed.map(Typed::of));
        functions::random_at(&call.name, args, row, self.settings).map(Some)
    }

    pub(super) fn sample(&self, mut input: Relation, sample: &Sample) -> Result<Relation> {
        let fraction = sample.to - sample.from;
        let most = if sample.with_replacement { MAX_SAMPLE_FRACTION } else { 1.0 };
        if !(0.0..=most + ROUNDING).contains(&fraction) {
            let message = format!("The fraction of this sample is 0 to {most}, not {fraction}.");
            return Err(Error::new("INVALID_FRACTION", message));
        }
        if sample.is_split {
            input = in_order_of_values(input)?;
        }
        let (Relation { plan, scope }, row) = with_numbers(input)?;
        let seed = Typed::literal(sample.seed.into());
        let drawn = functions::random_at("rand", vec![seed], row, self.settings)?;
        if sample.with_replacement {
            let (expansion, _) = self.generated("explode", vec![copies(drawn, fraction)], &[])?;
            return Ok(Relation { plan: expansion.apply(plan)?, scope });
        }
        // Weights that sum to just under 1 must not lose a row.
        let to = if sample.to > 1.0 - f64::EPSILON * 16.0 { 1.0 } else { sample.to };
        let within = vec![drawn.expr.clone().gt_eq(lit(sample.from)), drawn.expr.lt(lit(to))];
        Ok(Relation { plan: nodes::filter(plan, within)?, scope })
    }
}

fn with_numbers(Relation { plan, scope }: Relation) -> Result<(Relation, Typed)> {
    if !can_number(&plan)? {
        return Err(Error::lacking("A sample or a tail in a correlated subquery"));
    }
    let row = Column::new("row", DataType::Int64);
    // Columns that were dropped under the numbering cannot be fetched through it.
    let scope = Scope::new(scope.columns);
    Ok((Relation { plan: numbered(plan, &row.id)?, scope }, row.typed()))
}

/// Spilling may reorder an aggregation's rows between runs, which sorting them undoes.
fn in_order_of_values(Relation { plan, scope }: Relation) -> Result<Relation> {
    let ascending = SortKey::ascending(Expr::Literal(ScalarValue::Null));
    let keys = scope.visible().filter_map(|column| comparable(column.typed(), "").ok());
    let plan = sorted(plan, keys.map(|key| (key, &ascending)).collect())?;
    Ok(Relation { plan, scope })
}

/// A list whose length has a Poisson distribution: arrivals, at rate 1, until the time `mean`.
fn copies(drawn: Typed, mean: f64) -> Typed {
    let kernel =
        Kernel::rows(format!("copies_{mean}"), types::array(DataType::Int32), move |row| {
            let (mut source, mut time) = (StdRng::seed_from_u64(row.at(0).float().to_bits()), 0.0);
            let arrives = |_: &usize| {
                time -= (1.0 - source.random::<f64>()).ln();
                time < mean
            };
            Ok((0_usize..).take_while(arrives).collect())
        });
    kernel.infallible().call(vec![drawn], &Recipe::default())
}

pub fn tail(input: Relation, count: usize) -> Result<Relation> {
    let (Relation { plan, scope }, row) = with_numbers(input)?;
    let last = LogicalPlanBuilder::from(plan).sort([row.expr.clone().sort(false, true)])?;
    let plan = last.limit(0, Some(count))?.sort([row.expr.sort(true, true)])?.build()?;
    Ok(Relation { plan, scope })
}

pub fn deduplicate(Relation { plan, scope }: Relation, names: &[String]) -> Result<Relation> {
    let is_named = |name: &&String| scope.visible().any(|column| same_name(&column.name, name));
    if let Some(unknown) = names.iter().find(|name| !is_named(name)) {
        let message = scope.unresolved(&Name::simple(unknown)).message;
        return Err(Error::new("UNRESOLVED_COLUMN_AMONG_FIELD_NAMES", message));
    }
    let keys = scope.visible().filter(|column| names.iter().any(|it| same_name(it, &column.name)));
    let mut added = Vec::new();
    let keys = keys.map(|column| {
        let key = comparable(column.typed(), "UNSUPPORTED_FEATURE.SET_OPERATION_ON_MAP_TYPE")?;
        Ok(nodes::as_column(key.expr, &mut added))
    });
    let keys = keys.collect::<Result<Vec<_>>>()?.into_iter().unique().collect();
    let (plan, order) = nodes::with_ordering(plan)?;
    // Rows that tie in a window keep their order, so without a sort the first to come is kept.
    let (plan, copy) =
        nodes::number_rows(nodes::extend(nodes::unsorted(plan)?, added)?, keys, order)?;
    Ok(Relation::new(nodes::filter(plan, vec![copy.eq(lit(1_u64))])?, scope.columns))
}
