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

/// Enforces the lengths of CHAR and VARCHAR in a column, and pads CHAR.
pub fn check_length(value: Typed, column: &Field, _: &Settings) -> Result<Typed> {
    let Some(declared) = declared_type(column) else { return check_fields(value, column) };
    let mut leaves = string_limits(&declared).into_iter();
    checked(value, column, Limit::of(column.data_type(), &mut |_| leaves.next().flatten()))
}

/// A nested field may carry its own declaration instead of its column.
fn check_fields(value: Typed, column: &Field) -> Result<Typed> {
    let own_limit = &mut |field: Option<&Field>| *string_limits(&declared_type(field?)?).first()?;
    checked(value, column, Limit::of(column.data_type(), own_limit))
}

fn checked(value: Typed, column: &Field, limit: Limit) -> Result<Typed> {
    if limit.is_free() {
        return Ok(value);
    }
    let name = column.name().clone();
    let kernel = Kernel::rows(format!("check_length_{name}"), value.data_type.clone(), move |r| {
        limit.apply(r.at(0), &name)
    });
    Ok(kernel.call(vec![value]))
}

fn declared_type(field: &Field) -> Option<String> {
    let metadata: serde_json::Value =
        serde_json::from_str(field.metadata().get(METADATA_KEY)?).ok()?;
    Some(metadata.get(DECLARED_TYPE_KEY)?.as_str()?.to_lowercase())
}

#[derive(Clone, Copy)]
struct Length {
    characters: usize,
    padded: bool,
}

/// The limit of each string in a type's text, such as `map<string,char(2)>`, in order.
fn string_limits(declared: &str) -> Vec<Option<Length>> {
    let type_of = |part: &str| part.rsplit(':').next().unwrap_or(part).trim().to_owned();
    let limit = |leaf: String| match leaf.trim_end_matches(')').split_once('(') {
        Some((kind @ ("char" | "varchar"), size)) => {
            Some(size.parse().ok().map(|characters| Length { characters, padded: kind == "char" }))
        }
        _ => (leaf == "string").then_some(None),
    };
    declared.split(['<', '>', ',']).map(type_of).filter_map(limit).collect()
}

/// The limits in a type, in the shape of its values.
enum Limit {
    Free,
    String(Length),
    Items(Box<Limit>),
    Fields(Vec<Limit>),
}

type NextLength<'a> = dyn FnMut(Option<&Field>) -> Option<Length> + 'a;

impl Limit {
    fn of(data_type: &DataType, next: &mut NextLength) -> Self {
        let mut inner = |field: &Field| match field.data_type() {
            DataType::Utf8 => next(Some(field)).map_or(Self::Free, Self::String),
            other => Self::of(other, next),
        };
        match data_type {
            DataType::List(item) | DataType::Map(item, _) => Self::Items(Box::new(inner(item))),
            DataType::Struct(fields) => Self::Fields(fields.iter().map(|f| inner(f)).collect()),
            DataType::Utf8 => next(None).map_or(Self::Free, Self::String),
            _ => Self::Free,
        }
    }

    fn is_free(&self) -> bool {
        match self {
            Self::Free => true,
            Self::String(_) => false,
            Self::Items(item) => item.is_free(),
            Self::Fields(fields) => fields.iter().all(Self::is_free),
        }
    }

    fn apply<'a>(&self, value: &'a Value<'a>, column: &str) -> Result<Value<'a>> {
        match (self, value) {
            (Self::String(length), Value::Str(text)) => length.apply(text, column),
            (Self::Items(limit), Value::List(items)) => {
                items.iter().map(|item| limit.apply(item, column)).collect()
            }
            (Self::Fields(limits), Value::List(fields)) => {
                limits.iter().zip(fields).map(|(limit, field)| limit.apply(field, column)).collect()
            }
            _ => Ok(value.into()),
        }
    }
}

impl Length {
    /// Spaces past the limit are dropped; anything else there is an error.
    fn apply<'a>(self, text: &'a str, column: &str) -> Result<Value<'a>> {
        let Self { characters, padded } = self;
        let end = text.char_indices().nth(characters).map_or(text.len(), |(end, _)| end);
        let (kept, excess) = text.split_at(end);
        if excess.bytes().any(|byte| byte != b' ') {
            let message =
                format!("'{text}' is longer than the {characters} characters of `{column}`.");
            return Err(Error::new("DELTA_EXCEED_CHAR_VARCHAR_LIMIT", message));
        }
        let padding = if padded { characters - kept.chars().count() } else { 0 };
        Ok(if padding == 0 { kept.into() } else { (kept.to_owned() + &" ".repeat(padding)).into() })
    }
}
