//! Spark's built-in functions and operators, as builders of DataFusion expressions.
//!
//! Each family is a table of rows: names, least and most arguments, builder. A builder casts its
//! arguments by Spark's rules and returns either a native DataFusion form, where that means the
//! same and the optimizer gains from seeing it, or a kernel (`types::kernel`).
//!
//! Two things are asked of whoever runs these expressions. The optimizer must end with
//! [`GuardRule`] (an expression that bypasses the optimizer goes through [`guard`]), or
//! `b <> 0 AND a / b > 1` fails on the rows it excludes. And sort, group and partition keys go
//! through `types::normalize`, so that all NaNs are one value.

mod aggregate;
mod arithmetic;
mod arrays;
mod call;
mod compare;
mod conditional;
mod conversion;
mod datetime;
mod encoding;
mod fields;
mod gather;
mod generator;
mod guard;
mod hash;
mod json;
mod lambda;
mod lambda_udf;
mod maps;
mod math;
mod printf;
mod regexp;
mod round;
mod statistics;
mod strings;
mod structs;
mod temporal;
mod variant;
mod vector;
mod window;

use datafusion::logical_expr::{Expr, SortExpr, WindowFrame};
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::types::{Typed, Units};
use call::{Call, Function};
pub use conditional::random_at;
pub(crate) use encoding::base64;
pub use fields::{fields_by_name, update_field};
pub use guard::{GuardRule, guard};
pub use lambda::{higher_order, lambda_parameters, lambda_variable};
pub use structs::extract_value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Aggregate,
    Window,
    Generator,
}

/// What may follow the arguments of an aggregate or window function.
#[derive(Clone, Debug, Default)]
pub struct Modifiers {
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub ignore_nulls: bool,
    /// `WITHIN GROUP (ORDER BY ...)`. Each key is also passed, in order, after the function's own
    /// arguments, because only a `Typed` knows its type.
    pub order_by: Vec<SortExpr>,
    pub over: Option<Over>,
}

#[derive(Clone, Debug)]
pub struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<SortExpr>,
    pub frame: WindowFrame,
}

/// The rows that a generator makes of one input row.
#[derive(Clone, Debug)]
pub struct Generated {
    /// A list of structs, one element per output row. The fields are named as `names`.
    pub rows: Typed,
    pub names: Vec<String>,
    /// Whether an empty or NULL list still gives one row, of NULLs.
    pub outer: bool,
}

/// A resolved lambda. Higher-order functions have kind `Scalar`, and a call with lambda arguments,
/// which always follow the others, is resolved in three steps:
///
/// 1. `lambda_parameters(name, &values, index, count)` gives the types of the `count` parameters
///    of the call's `index`th lambda;
/// 2. its body is resolved with each parameter bound to `lambda_variable(id, type)`, where `id` is
///    unique in the statement;
/// 3. `higher_order(name, values, lambdas, settings)` builds the call.
#[derive(Clone, Debug)]
pub struct Lambda {
    /// The ids given to `lambda_variable`.
    pub parameters: Vec<String>,
    pub body: Typed,
}

const SCALARS: &[&[Function]] = &[
    arithmetic::FUNCTIONS,
    compare::FUNCTIONS,
    conditional::FUNCTIONS,
    math::FUNCTIONS,
    strings::FUNCTIONS,
    round::FUNCTIONS,
    regexp::FUNCTIONS,
    hash::FUNCTIONS,
    conversion::FUNCTIONS,
    encoding::FUNCTIONS,
    datetime::FUNCTIONS,
    temporal::FUNCTIONS,
    arrays::FUNCTIONS,
    maps::FUNCTIONS,
    structs::FUNCTIONS,
    json::FUNCTIONS,
    variant::FUNCTIONS,
    lambda::FUNCTIONS,
];

fn scalars() -> impl Iterator<Item = &'static Function> {
    SCALARS.iter().copied().flatten()
}

fn aggregates() -> impl Iterator<Item = &'static aggregate::Aggregate> {
    aggregate::FUNCTIONS.iter().chain(statistics::FUNCTIONS)
}

fn registry() -> impl Iterator<Item = (&'static str, Kind)> {
    let scalars = scalars().map(|row| (row.0, Kind::Scalar));
    scalars
        .chain(aggregates().map(|row| (row.0, Kind::Aggregate)))
        .chain(window::FUNCTIONS.iter().map(|row| (row.0, Kind::Window)))
        .chain(generator::FUNCTIONS.iter().map(|row| (row.0, Kind::Generator)))
        .flat_map(|(names, kind)| names.split(' ').map(move |name| (name, kind)))
}

pub fn kind(name: &str) -> Option<Kind> {
    registry().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, kind)| kind)
}

/// The name of every function and operator, sorted.
pub fn names() -> Vec<&'static str> {
    registry().map(|(name, _)| name).sorted_unstable().collect()
}

pub fn scalar(name: &str, args: Vec<Typed>, settings: &Settings) -> Result<Typed> {
    let (call, build) = Call::find(scalars(), name, args, settings)?;
    Ok(keeping_units(&call)(build(call)?))
}

/// An interval made from intervals has their fields, unless its function chose others.
fn keeping_units(call: &Call) -> impl FnOnce(Typed) -> Typed + use<> {
    let intervals = call.args.iter().filter(|arg| Units::of(&arg.data_type).is_some());
    let given = intervals.map(|arg| (arg.data_type.clone(), arg.units)).collect_vec();
    move |result| {
        let alike = given.into_iter().filter(|(kind, _)| *kind == result.data_type);
        let merged = alike.map(|(_, units)| units).reduce(|a, b| Some(a?.union(b?))).flatten();
        Typed { units: result.units.or(merged), ..result }
    }
}

/// Builds an aggregate or window function. The result may wrap it in scalar expressions.
pub fn aggregate(
    name: &str,
    args: Vec<Typed>,
    modifiers: Modifiers,
    settings: &Settings,
) -> Result<Typed> {
    let rows = window::FUNCTIONS.iter().chain(aggregates());
    let (call, build) = Call::find(rows, name, args, settings)?;
    aggregate::check(&call, &modifiers)?;
    Ok(keeping_units(&call)(build(call, modifiers)?))
}

pub fn generator(name: &str, args: Vec<Typed>, settings: &Settings) -> Result<Generated> {
    let (call, build) = Call::find(generator::FUNCTIONS.iter(), name, args, settings)?;
    let outer = call.name.ends_with("_outer");
    let rows = build(call)?;
    Ok(Generated { names: generator::column_names(&rows), rows, outer })
}

/// The error for a function that does not exist, with the nearest names that do.
pub fn unknown(name: &str) -> Error {
    let wanted = name.to_lowercase();
    let by_distance = |known: &&str| strsim::damerau_levenshtein(known, &wanted);
    let words = names().into_iter().filter(|known| known.starts_with(char::is_alphabetic));
    let near = words.sorted_by_key(by_distance).take(3).join("`, `");
    Error::new("UNRESOLVED_ROUTINE", format!("There is no function `{name}`. Nearest: `{near}`."))
}
