//! Fitting a value into a table's column.

use arrow::datatypes::{DataType, Field};
use serde::{Deserialize, Serialize};

use super::cast::{self, CastMode};
use super::declared::Limit;
use super::kernel::Kernel;
use super::{Typed, plain, sql_name};
use crate::recipe::{Argument, Builder};
use crate::settings::Settings;
use crate::{Error, Result};

/// Which statement stores a value, which decides the error of an overflow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StoreRules {
    Insert,
    /// An assignment of `UPDATE` or `MERGE`.
    Update,
}

/// Casts a value to its column's type. Delta allows every cast that `CAST` does, a string for a
/// number included, but reports a number that does not fit by the column's name. These casts are
/// strict without ANSI mode too.
pub fn store(value: Typed, column: &Field, how: StoreRules, settings: &Settings) -> Result<Typed> {
    let (from, to) = (value.data_type.clone(), plain(column.data_type()));
    if from == to || cast::is_widening(&from, &to) || !super::contains(&from, DataType::is_numeric)
    {
        return cast::cast(value, &to, CastMode::Ansi, settings);
    }
    let arguments = [Argument::from(&value), column.into()];
    let recipe = Builder::Store(how).recipe(arguments, Some(settings));
    let class = match how {
        StoreRules::Insert => "CAST_OVERFLOW_IN_TABLE_INSERT",
        StoreRules::Update => "DELTA_CAST_OVERFLOW_IN_TABLE_WRITE",
    };
    let name = format!("store_in_{}", column.name());
    let message = format!(
        "A {} value does not fit in the {} column `{}`. Use `try_cast` to store NULL instead.",
        sql_name(&from),
        sql_name(&to),
        column.name(),
    );
    let kernel = cast::kernel(&from, &to, CastMode::Ansi, settings.time_zone)?;
    let overflows =
        |class: &str| class == "CAST_OVERFLOW" || class.starts_with("NUMERIC_VALUE_OUT");
    let reword = move |error: Error| match overflows(&error.class) {
        true => Error::new(class, message.clone()),
        false => error,
    };
    Ok(kernel.rewording(name, reword).call(vec![value], &recipe))
}

/// Enforces the lengths of CHAR and VARCHAR in a column. As in Delta, trailing spaces count, and
/// a CHAR is stored without padding.
pub fn check_length(value: Typed, column: &Field, _: &Settings) -> Result<Typed> {
    let limit = Limit::of(column);
    if !limit.any(|_| true) {
        return Ok(value);
    }
    let recipe = Builder::CheckLength.recipe([Argument::from(&value), column.into()], None);
    let name = column.name().clone();
    let kernel = Kernel::rows(format!("check_length_{name}"), value.data_type.clone(), move |r| {
        limit.check(r.at(0), &name).map(|()| r.at(0).into())
    });
    Ok(kernel.call(vec![value], &recipe))
}
