//! Fitting a value into a table's column.

use arrow::datatypes::{DataType, Field};

use super::cast::{self, CastMode};
use super::kernel::Kernel;
use super::value::Value;
use super::{Typed, convert, plain, sql_name};
use crate::error::{Error, Result};
use crate::settings::Settings;

const METADATA_KEY: &str = "SPARK::metadata::json";
const DECLARED_TYPE_KEY: &str = "__CHAR_VARCHAR_TYPE_STRING";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Assignment {
    Insert,
    /// An assignment of `UPDATE` or `MERGE`.
    Update,
}

/// Casts a value to its column's type. Delta allows every cast that `CAST` does, a string for a
/// number included, but reports a number that does not fit by the column's name.
pub fn store(value: Typed, column: &Field, how: Assignment, settings: &Settings) -> Result<Typed> {
    let (from, to) = (value.data_type.clone(), plain(column.data_type()));
    if from == to || cast::is_widening(&from, &to) || !super::contains(&from, DataType::is_numeric)
    {
        return convert(value, &to, settings);
    }
    let class = match how {
        Assignment::Insert => "CAST_OVERFLOW_IN_TABLE_INSERT",
        Assignment::Update => "DELTA_CAST_OVERFLOW_IN_TABLE_WRITE",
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
    Ok(kernel.rewording(name, reword).call(vec![value]))
}

/// Enforces the lengths of CHAR and VARCHAR in a column. As in Delta, trailing spaces count, and
/// a CHAR is stored without padding.
pub fn check_length(value: Typed, column: &Field, _: &Settings) -> Result<Typed> {
    let limit = Limit::of(column, &mut Vec::new().into_iter());
    if limit.is_free() {
        return Ok(value);
    }
    let name = column.name().clone();
    let kernel = Kernel::rows(format!("check_length_{name}"), value.data_type.clone(), move |r| {
        limit.check(r.at(0), &name).map(|()| r.at(0).into())
    });
    Ok(kernel.call(vec![value]))
}

/// The limit of each string in a field's declared type, such as `map<string,char(2)>`, in order.
fn declared_lengths(field: &Field) -> Option<Vec<Option<usize>>> {
    let metadata: serde_json::Value =
        serde_json::from_str(field.metadata().get(METADATA_KEY)?).ok()?;
    let declared = metadata.get(DECLARED_TYPE_KEY)?.as_str()?.to_lowercase();
    let leaves = declared.split(['<', '>', ',']).filter_map(|part| part.rsplit(':').next());
    let length = |leaf: &str| match leaf.trim_end_matches(')').split_once('(') {
        Some(("char" | "varchar", length)) => Some(length.parse().ok()),
        _ => (leaf == "string").then_some(None),
    };
    Some(leaves.map(str::trim).filter_map(length).collect())
}

/// The limits in a type, in the shape of its values.
enum Limit {
    Free,
    Characters(usize),
    Items(Box<Limit>),
    Fields(Vec<Limit>),
}

impl Limit {
    /// `inherited` is what an enclosing field declared for the strings from here on.
    fn of(field: &Field, inherited: &mut std::vec::IntoIter<Option<usize>>) -> Self {
        let mut own = declared_lengths(field).filter(|_| inherited.len() == 0).map(Vec::into_iter);
        let lengths = own.as_mut().unwrap_or(inherited);
        match field.data_type() {
            DataType::List(item) | DataType::Map(item, _) => {
                Self::Items(Box::new(Self::of(item, lengths)))
            }
            DataType::Struct(fields) => {
                Self::Fields(fields.iter().map(|f| Self::of(f, lengths)).collect())
            }
            DataType::Utf8 => lengths.next().flatten().map_or(Self::Free, Self::Characters),
            _ => Self::Free,
        }
    }

    fn is_free(&self) -> bool {
        match self {
            Self::Free => true,
            Self::Characters(_) => false,
            Self::Items(item) => item.is_free(),
            Self::Fields(fields) => fields.iter().all(Self::is_free),
        }
    }

    fn check(&self, value: &Value, column: &str) -> Result<()> {
        match self {
            Self::Characters(most) if value.str().chars().count() > *most => {
                let message = format!(
                    "'{}' is longer than the {most} characters of `{column}`.",
                    value.str()
                );
                Err(Error::new("DELTA_EXCEED_CHAR_VARCHAR_LIMIT", message))
            }
            Self::Items(limit) => {
                value.list().iter().try_for_each(|item| limit.check(item, column))
            }
            Self::Fields(limits) => limits
                .iter()
                .zip(value.list())
                .try_for_each(|(limit, field)| limit.check(field, column)),
            _ => Ok(()),
        }
    }
}
