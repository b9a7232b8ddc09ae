//! Functions of arrays.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int32Array};
use arrow::compute::take;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Int32Type};
use bayou_engine::function::Batch;
use itertools::Itertools;

use super::call::{Call, Function, MANY, invalid_parameter};
use super::maps;
use crate::types::kernel::{Kernel, Row};
use crate::types::value::{Value, check_repeats, generated_length};
use crate::types::{self, Typed, array};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("array", 0, MANY, |c| {
        let (c, item) = c.unify_all()?;
        c.apply(Kernel::rows("array", array(item), |r| Ok(r.into())).seeing_nulls().infallible())
    }),
    ("size cardinality array_size", 1, 1, size),
    ("element_at try_element_at", 2, 2, element_at),
    ("get", 2, 2, |c| index(c.named("try_index"))),
    ("array_contains", 2, 2, |c| {
        if c.kind(1) == Null {
            return Err(c.mismatch("NULL_TYPE", "cannot take an untyped NULL"));
        }
        searching(c)?.map(Boolean, |r| found_or_unknown(items(r).contains(r.at(1)), r.list()))
    }),
    ("array_position", 2, 2, |c| {
        searching(c)?.map(Int64, |r| {
            items(r).iter().position(|x| x == r.at(1)).map_or(0, |at| at + 1).into()
        })
    }),
    ("array_remove", 2, 2, |c| {
        rearrange(searching(c)?, |r| items(r).iter().filter(|x| *x != r.at(1)).collect())
    }),
    ("array_append", 2, 2, |c| extend(c, |r| items(r).iter().chain([r.at(1)]).collect())),
    ("array_prepend", 2, 2, |c| extend(c, |r| [r.at(1)].into_iter().chain(items(r)).collect())),
    ("array_insert", 3, 3, insert),
    ("array_compact", 1, 1, |c| rearrange(c, |r| present(r).collect())),
    ("array_distinct", 1, 1, |c| rearrange(sets(c)?, |r| distinct(items(r).iter()))),
    ("array_union", 2, 2, |c| {
        rearrange(sets(c)?, |r| distinct(r.list().iter().flat_map(Value::list)))
    }),
    ("array_intersect", 2, 2, |c| rearrange(sets(c)?, |r| distinct(compared(r, true)))),
    ("array_except", 2, 2, |c| rearrange(sets(c)?, |r| distinct(compared(r, false)))),
    ("arrays_overlap", 2, 2, |c| {
        sets(c)?.map(Boolean, |r| match r.list().iter().any(|side| side.list().is_empty()) {
            true => false.into(),
            false => found_or_unknown(compared(r, true).any(|x| !x.is_null()), r.list()),
        })
    }),
    ("array_min", 1, 1, |c| sets(c.clone())?.map(c.item(0)?, |r| present(r).min().into())),
    ("array_max", 1, 1, |c| sets(c.clone())?.map(c.item(0)?, |r| present(r).max().into())),
    ("sort_array", 1, 2, |c| {
        c.orderable(&c.item(0)?)?;
        rearrange(c.or(1, true).takes_at(1, &Boolean)?, |r| {
            items(r)
                .iter()
                .sorted_by(|a, b| if r.at(1).is_true() { a.cmp(b) } else { b.cmp(a) })
                .collect()
        })
    }),
    ("array_sort", 1, 1, |c| {
        rearrange(sets(c)?, |r| items(r).iter().sorted_by_key(|x| (x.is_null(), *x)).collect())
    }),
    ("slice", 3, 3, slice),
    ("flatten", 1, 1, |c| match c.item(0)? {
        inner @ List(_) => c.map(inner, |r| {
            (!items(r).contains(&Value::Null))
                .then(|| items(r).iter().flat_map(Value::list).collect::<Value>())
                .into()
        }),
        _ => Err(c.wrong_type(0, "an array of arrays")),
    }),
    ("array_repeat", 2, 2, |c| {
        let kind = array(c.kind(0));
        c.takes_at(1, &Int32)?.map_nulls(kind, |r| match r.at(1) {
            Value::Null => Ok(Value::Null),
            count => {
                let count = generated_length(count.int())?;
                check_repeats(count, r.at(0).size())?;
                Ok(std::iter::repeat_n(r.at(0), count).collect())
            }
        })
    }),
    ("array_join", 2, 3, |c| {
        c.takes(&[array(Utf8), Utf8])?.map_limited(Utf8, |r| {
            check_repeats(items(r).len(), r.at(1).bytes().len() + r.at(2).bytes().len())?;
            let filled = items(r).iter().map(|x| if x.is_null() { r.at(2) } else { x });
            Ok(filled.filter(|x| !x.is_null()).map(Value::str).join(r.at(1).str()).into())
        })
    }),
    ("arrays_zip", 1, MANY, |c| zip(c, Vec::new())),
    ("sequence", 2, 3, super::sequence::sequence),
];

/// The elements of the first argument.
fn items(r: Row<'_>) -> &[Value<'_>] {
    r.at(0).list()
}

fn present(r: Row<'_>) -> impl Iterator<Item = &Value<'_>> {
    items(r).iter().filter(|item| !item.is_null())
}

/// The first of each value, in order.
pub fn distinct<'a>(values: impl Iterator<Item = &'a Value<'a>>) -> Value<'a> {
    let mut seen = BTreeSet::new();
    values.filter(|value| seen.insert(*value)).collect()
}

/// The elements of the first array that are, or are not, in the second.
fn compared(r: Row<'_>, shared: bool) -> impl Iterator<Item = &Value<'_>> {
    let others: BTreeSet<_> = r.at(1).list().iter().collect();
    items(r).iter().filter(move |item| others.contains(item) == shared)
}

/// A search that finds nothing is NULL if it passed a NULL element.
fn found_or_unknown<'a>(found: bool, args: &[Value]) -> Value<'a> {
    let unknown = !found && args.iter().flat_map(Value::list).any(Value::is_null);
    (!unknown).then_some(found).into()
}

/// The arguments' elements side by side, the shorter arrays padded with NULL.
pub fn zipped(r: Row<'_>) -> Value<'_> {
    let longest = r.list().iter().map(|array| array.list().len()).max().unwrap_or(0);
    (0..longest).map(|at| r.list().iter().map(|array| array.at(at)).collect::<Value>()).collect()
}

/// The fields have `names`, or else their positions.
pub fn zip(call: Call, names: Vec<Option<String>>) -> Result<Typed> {
    let name = |at: usize| names.get(at).cloned().flatten().unwrap_or_else(|| at.to_string());
    let fields = (0..call.args.len()).map(|at| Ok((name(at), call.item(at)?)));
    let kind = array(types::structure(fields.collect::<Result<Vec<_>>>()?));
    call.map(kind, zipped)
}

/// A function from an array to another of its type.
fn rearrange(call: Call, row: for<'a> fn(Row<'a>) -> Value<'a>) -> Result<Typed> {
    let kind = array(call.item(0)?);
    call.map(kind, row)
}

/// Brings arrays whose elements will be compared to one type.
fn sets(call: Call) -> Result<Call> {
    let items = (0..call.args.len()).map(|at| call.item(at)).collect::<Result<Vec<_>>>()?;
    if !strings_agree(&items) {
        return Err(call.differing("BINARY_ARRAY_DIFF_TYPES"));
    }
    let (call, kind) = call.unify_all()?;
    call.orderable(&kind).map(|()| call)
}

/// Elements are never converted from or to strings.
fn strings_agree(kinds: &[DataType]) -> bool {
    kinds.contains(&Null) || !kinds.contains(&Utf8) || kinds.iter().all_equal()
}

/// Brings the first argument's elements and the argument at `index` to one type.
fn with_element(call: Call, index: usize) -> Result<Call> {
    let kinds = [call.item(0)?, call.kind(index)];
    let item = call.common(&kinds).filter(|_| strings_agree(&kinds));
    let item = item.ok_or_else(|| call.differing("ARRAY_FUNCTION_DIFF_TYPES"))?;
    call.cast_at(0, &array(item.clone()))?.cast_at(index, &item)
}

fn searching(call: Call) -> Result<Call> {
    if call.kind(0) == Null {
        return Err(call.mismatch("NULL_TYPE", "cannot take an untyped NULL"));
    }
    call.orderable(&call.kind(1))?;
    with_element(call, 1)
}

fn extend(call: Call, row: for<'a> fn(Row<'a>) -> Value<'a>) -> Result<Typed> {
    let call = with_element(call, 1)?;
    let kind = call.kind(0);
    call.map_nulls(kind, move |r| Ok(if r.at(0).is_null() { Value::Null } else { row(r) }))
}

fn size(call: Call) -> Result<Typed> {
    fn lengths(batch: &Batch) -> Option<ArrayRef> {
        let column = batch.columns.first()?;
        let lengths = column.as_list_opt::<i32>()?.offsets().lengths().map(|length| length as i32);
        Some(Arc::new(Int32Array::new(lengths.collect(), column.nulls().cloned())))
    }
    if call.entry(0).is_err() {
        call.item(0)?;
    }
    let kernel = Kernel::rows("size", Int32, |r| Ok(items(r).len().into()));
    let size = call.clone().apply(kernel.infallible().shortcut(lengths))?;
    if call.settings.ansi || call.name == "array_size" {
        return Ok(size);
    }
    call.call("coalesce", [size, Typed::of(-1)])
}

pub fn out_of_bounds(class: &'static str, index: i64, length: usize) -> Error {
    let help = "Use `get` or `try_element_at` to get NULL instead.";
    Error::new(class, format!("There is no index {index} among {length} elements. {help}"))
}

/// `array[index]`, counting from 0.
pub fn index(call: Call) -> Result<Typed> {
    let kernel = Kernel::rows(call.name, call.item(0)?, |r| {
        let found = usize::try_from(r.at(1).int()).ok().and_then(|at| items(r).get(at));
        Ok(found
            .ok_or_else(|| out_of_bounds("INVALID_ARRAY_INDEX", r.at(1).int(), items(r).len()))?
            .into())
    });
    let kernel = kernel.shortcut(|batch| picked(batch, |index, _| usize::try_from(index).ok()));
    call.takes_at(1, &Int32)?.forgiving().apply(kernel)
}

/// One element of each list, without reading the others. `offset` gets a position and a length.
fn picked(batch: &Batch, offset: impl Fn(i64, usize) -> Option<usize>) -> Option<ArrayRef> {
    let [lists, positions] = batch.columns else { return None };
    let (lists, positions) =
        (lists.as_list_opt::<i32>()?, positions.as_primitive_opt::<Int32Type>()?);
    let item = |row: usize| {
        let (list, position) = (row.min(lists.len() - 1), row.min(positions.len() - 1));
        if lists.is_null(list) || positions.is_null(position) {
            return Some(None);
        }
        let length = lists.value_length(list) as usize;
        let at = offset(positions.value(position).into(), length).filter(|at| *at < length)?;
        Some(Some(lists.value_offsets()[list] + at as i32))
    };
    take(lists.values(), &(0..batch.rows).map(item).collect::<Option<Int32Array>>()?, None).ok()
}

/// The offset of a position that counts from 1, or from -1 at the end.
pub fn from_either_end(position: i64, length: usize) -> Result<Option<usize>> {
    match position {
        0 => Err(Error::new(
            "INVALID_INDEX_OF_ZERO",
            "Positions count from 1, or from -1 at the end.",
        )),
        1.. => Ok(usize::try_from(position - 1).ok()),
        _ => Ok(usize::try_from(length as i64 + position).ok()),
    }
}

fn element_at(call: Call) -> Result<Typed> {
    if call.entry(0).is_ok() {
        return maps::lookup(call);
    }
    let (item, lenient) = (call.item(0)?, call.is_try() || !call.settings.ansi);
    // Position 0 is an error even for `try_element_at`.
    let kernel = Kernel::rows(call.name, item, move |r| {
        let (position, length) = (r.at(1).int(), items(r).len());
        match from_either_end(position, length)?.and_then(|at| items(r).get(at)) {
            None if !lenient => {
                Err(out_of_bounds("INVALID_ARRAY_INDEX_IN_ELEMENT_AT", position, length))
            }
            found => Ok(found.into()),
        }
    });
    let kernel = kernel.shortcut(|batch| picked(batch, |at, all| from_either_end(at, all).ok()?));
    let Call { args, recipe, .. } = call.takes_at(1, &Int32)?;
    Ok(kernel.call(args, &recipe))
}

fn slice(call: Call) -> Result<Typed> {
    let kind = array(call.item(0)?);
    call.takes(&[kind.clone(), Int32])?.try_map(kind, |r| {
        let start = from_either_end(r.at(1).int(), items(r).len());
        let start = start.map_err(|error| invalid_parameter("START", error.message))?;
        let length = usize::try_from(r.at(2).int()).map_err(|_| {
            invalid_parameter("LENGTH", "The length of a slice cannot be negative.".into())
        })?;
        Ok(items(r).iter().skip(start.unwrap_or(usize::MAX)).take(length).collect())
    })
}

/// A position past either end pads the array with NULLs.
fn insert(call: Call) -> Result<Typed> {
    let call = with_element(call, 2)?.takes_at(1, &Int32)?;
    let kind = call.kind(0);
    call.map_nulls(kind, |r| {
        if r.at(0).is_null() || r.at(1).is_null() {
            return Ok(Value::Null);
        }
        let (position, mut all) = (r.at(1).int(), items(r).iter().collect_vec());
        let at = generated_length(position.abs())?;
        from_either_end(position, 0)?;
        let turn = |all: &mut Vec<&Value>| {
            if position < 0 {
                all.reverse()
            }
        };
        turn(&mut all);
        all.resize(all.len().max(at - 1), &Value::Null);
        all.insert(at - 1, r.at(2));
        turn(&mut all);
        Ok(all.into_iter().collect())
    })
}
