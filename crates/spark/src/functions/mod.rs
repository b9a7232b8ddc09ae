//! Spark's built-in functions and operators, as builders of DataFusion expressions.
//!
//! Each family is a table of rows: names, least and most arguments, builder. A builder casts its
//! arguments by Spark's rules and returns either a native DataFusion form, where that means the
//! same and the optimizer gains from seeing it, or a kernel (`types::kernel`).
//!
//! Sort, group and partition keys must go through `types::normalize`, so that all NaNs are one value.

mod aggregate;
mod arithmetic;
mod arrays;
mod bitmap;
mod call;
mod charset;
mod cipher;
mod compare;
mod conditional;
mod conversion;
mod datetime;
mod elements;
mod encoding;
mod fields;
mod formats;
mod gather;
mod generator;
mod hash;
mod java_regex;
mod json;
mod lambda;
mod lambda_udf;
mod like;
mod maps;
mod math;
mod merge_sort;
mod number_format;
mod once;
mod pandas;
mod percentile;
mod pool;
mod prepared;
mod printf;
mod random;
mod regexp;
mod registry;
mod round;
mod sequence;
mod session;
mod simple_regex;
mod sketch;
mod statistics;
mod strings;
mod structs;
mod sums;
mod temporal;
mod time;
mod time_window;
mod units;
mod url;
mod variance;
mod variant;
mod window;
mod words;

use datafusion::logical_expr::{Expr, SortExpr, WindowFrame};
use itertools::Itertools;

use crate::settings::Settings;
use crate::types::{Typed, Units};
use crate::{Error, Result, recipe};
pub use aggregate::has_own_state;
use call::Call;
pub(crate) use elements::kernel as over_elements;
pub(crate) use encoding::{base64, unbase64};
pub use fields::{fields_by_name, update_field};
pub(crate) use gather::Gather;
pub(crate) use java_regex::JavaRegex;
pub(crate) use json::document as json_document;
pub use lambda::{higher_order, lambda_parameters, lambda_variable};
pub(crate) use lambda_udf::{Apply, bind};
pub use once::once;
pub use random::{is_seeded, random_at};
use registry::Builder;
pub use registry::{Description, Kind, describe, described, kind, names, unknown};
pub use session::SPARK_VERSION;
pub use structs::extract_value;
pub(crate) use variance::Variance;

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

pub fn scalar(name: &str, args: Vec<Typed>, settings: &Settings) -> Result<Typed> {
    once(args, |args| build_scalar(name, args, settings))
}

fn build_scalar(name: &str, args: Vec<Typed>, settings: &Settings) -> Result<Typed> {
    let recipe = recipe::Builder::Scalar(name.into()).recipe(&args, Some(settings));
    let (call, Builder::Rowwise(build)) = Call::find(name, args, settings)? else {
        return Err(Error::internal(format!("`{name}` takes a group of rows.")));
    };
    Ok(keeping_units(&call)(build(call.following(recipe))?))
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
    let builder = recipe::Builder::Aggregate(name.into(), (&modifiers).into());
    let recipe = builder.recipe(&args, Some(settings));
    let (call, Builder::Grouped(build)) = Call::find(name, args, settings)? else {
        return Err(Error::internal(format!("`{name}` takes one row.")));
    };
    aggregate::check(&call, &modifiers)?;
    Ok(keeping_units(&call)(build(call.following(recipe), modifiers)?))
}

/// `arrays_zip`, with the names of those arguments that have one.
pub fn zip_named(
    args: Vec<Typed>,
    names: Vec<Option<String>>,
    settings: &Settings,
) -> Result<Typed> {
    let recipe = recipe::Builder::Zip(names.clone()).recipe(&args, Some(settings));
    arrays::zip(Call::find("arrays_zip", args, settings)?.0.following(recipe), names)
}

pub fn generator(name: &str, args: Vec<Typed>, settings: &Settings) -> Result<Generated> {
    let (rows, outer) = (scalar(name, args, settings)?, name.ends_with("_outer"));
    Ok(Generated { names: generator::column_names(&rows), rows, outer })
}
