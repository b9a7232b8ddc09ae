//! Functions of arrays.

use std::collections::BTreeSet;

use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use itertools::Itertools;

use super::call::{Call, Function, MANY, invalid_parameter};
use super::elements::Elements;
use super::pool::{NULL, Pooled};
use super::{maps, strings};
use crate::types::kernel::{Kernel, Row, Stored};
use crate::types::value::{Value, check_repeats, generated_length};
use crate::types::{self, Typed, array};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("array", 0, MANY, |c| {
        let (c, item) = c.unify_all()?;
        c.pooled(item, |pool| pool.list(|row, out| out.extend(row.all_from(0))).seeing_nulls())
    }),
    ("size cardinality array_size", 1, 1, size),
    ("element_at try_element_at", 2, 2, element_at),
    ("get", 2, 2, |c| index(c.named("try_index"))),
    ("array_contains", 2, 2, |c| {
        if c.kind(1) == Null {
            return Err(c.mismatch("NULL_TYPE", "cannot take an untyped NULL"));
        }
        let c = searching(c)?;
        let item = c.kind(1);
        c.pooled(item, |pool| {
            pool.comparing().value(Boolean, |row| found_or_unknown(row.find().is_some(), row))
        })
    }),
    ("array_position", 2, 2, |c| {
        let c = searching(c)?;
        let item = c.kind(1);
        c.pooled(item, |pool| {
            pool.comparing().value(Int64, |row| row.find().map_or(0, |at| at - row.item(0) + 1))
        })
    }),
    ("array_remove", 2, 2, |c| {
        select(searching(c)?, |row, out| {
            out.extend(row.items(0).filter(|item| row.order(*item, row.item(1)).is_ne()));
        })
    }),
    ("array_append", 2, 2, |c| extend(c, [0, 1])),
    ("array_prepend", 2, 2, |c| extend(c, [1, 0])),
    ("array_insert", 3, 3, insert),
    ("array_compact", 1, 1, |c| rearrange(c, |row, out| out.extend(present(row)))),
    ("array_distinct", 1, 1, |c| set(c, |row, out| out.extend(row.items(0)))),
    ("array_union", 2, 2, |c| set(c, |row, out| out.extend(row.all_from(0)))),
    ("array_intersect", 2, 2, |c| set(c, |row, out| row.compare(true, out))),
    ("array_except", 2, 2, |c| set(c, |row, out| row.compare(false, out))),
    ("arrays_overlap", 2, 2, |c| {
        let c = sets(c)?;
        let item = c.item(0)?;
        c.pooled(item, |pool| pool.comparing().value(Boolean, overlap))
    }),
    ("array_min", 1, 1, |c| extreme(c, |row| present(row).min_by(|a, b| row.order(*a, *b)))),
    ("array_max", 1, 1, |c| extreme(c, |row| present(row).max_by(|a, b| row.order(*a, *b)))),
    ("sort_array", 1, 2, |c| {
        c.orderable(&c.item(0)?)?;
        let c = c.or(1, true).takes_at(1, &Boolean)?.cast_at(1, &Int32)?;
        let kernel = c.pooling(1, c.item(0)?).comparing().list(|row, out| {
            out.extend(row.items(0));
            out.sort_by(|a, b| if row.int(1) == 1 { row.order(*a, *b) } else { row.order(*b, *a) });
        });
        c.apply(kernel)
    }),
    ("array_sort", 1, 1, |c| {
        select(sets(c)?, |row, out| {
            out.extend(present(row));
            row.sort(out);
            out.resize(row.items(0).len(), NULL);
        })
    }),
    ("slice", 3, 3, slice),
    ("flatten", 1, 1, |c| match c.item(0)? {
        inner @ List(_) => c.over_elements(inner, |all, to| {
            let outer = all.whole()?;
            let inner = Elements::of(&outer.values)?;
            let ends = outer.offsets.iter().map(|list| inner.offsets[*list as usize]);
            Elements { offsets: OffsetBuffer::new(ends.collect()), ..outer }
                .holding(inner.values, to)
        }),
        _ => Err(c.wrong_type(0, "an array of arrays")),
    }),
    ("array_repeat", 2, 2, |c| {
        let kind = array(c.kind(0));
        let kernel = Kernel::rows(c.name, kind, |r| match r.at(1) {
            Value::Null => Ok(Value::Null),
            count => {
                let count = generated_length(count.int())?;
                check_repeats(count, r.at(0).size())?;
                Ok(std::iter::repeat_n(r.at(0), count).collect())
            }
        });
        c.takes_at(1, &Int32)?.apply(kernel.seeing_nulls().widening())
    }),
    ("array_join", 2, 3, |c| {
        c.takes(&[array(Utf8), Utf8])?.pooled(Utf8, |pool| {
            let kernel = pool.text(|row, out| {
                let [separator, filler] =
                    [1, 2].map(|at| row.all_from(at).next().and_then(|it| row.text(it)));
                check_repeats(row.items(0).len(), filler.map_or(0, str::len))?;
                let parts = row.items(0).filter_map(|item| row.text(item).or(filler));
                strings::join(out, parts, separator.unwrap_or_default())
            });
            kernel.infallible()
        })
    }),
    ("arrays_zip", 1, MANY, |c| zip(c, Vec::new())),
    ("sequence", 2, 3, super::sequence::sequence),
];

/// The elements of the first argument.
fn items(r: Row<'_>) -> &[Value<'_>] {
    r.at(0).list()
}

/// The elements of the first argument that are not NULL.
fn present(row: Pooled<'_>) -> impl Iterator<Item = usize> {
    row.items(0).filter(move |item| !row.is_null(*item))
}

/// The first of each value, in order.
pub fn distinct<'a>(values: impl Iterator<Item = &'a Value<'a>>) -> Value<'a> {
    let mut seen = BTreeSet::new();
    values.filter(|value| seen.insert(*value)).collect()
}

/// A search that finds nothing is NULL if it passed a NULL element.
fn found_or_unknown(found: bool, row: Pooled) -> Option<bool> {
    (found || !row.all_from(0).any(|item| row.is_null(item))).then_some(found)
}

fn overlap(row: Pooled) -> Option<bool> {
    if row.items(0).is_empty() || row.items(1).is_empty() {
        return Some(false);
    }
    let mut shared = Vec::new();
    row.compare(true, &mut shared);
    found_or_unknown(shared.iter().any(|item| !row.is_null(*item)), row)
}

/// The arguments' elements side by side, the shorter arrays padded with NULL.
pub fn zipped(call: Call, returns: DataType) -> Result<Typed> {
    let kernel = Kernel::columns(call.name, returns.clone(), move |batch| {
        let (shape, fields) = Elements::side_by_side(&batch.expanded()?)?;
        shape.holding_fields(fields, &returns)
    });
    call.apply(kernel)
}

/// The fields have `names`, or else their positions.
pub fn zip(call: Call, names: Vec<Option<String>>) -> Result<Typed> {
    let name = |at: usize| names.get(at).cloned().flatten().unwrap_or_else(|| at.to_string());
    let fields = (0..call.args.len()).map(|at| Ok((name(at), call.item(at)?)));
    let kind = array(types::structure(fields.collect::<Result<Vec<_>>>()?));
    zipped(call, kind)
}

/// A function that chooses among the elements of its arguments, for an array like the first.
pub fn rearrange(call: Call, choose: fn(Pooled, &mut Vec<usize>)) -> Result<Typed> {
    let item = call.item(0)?;
    call.pooled(item, |pool| pool.list(choose))
}

/// The same for one that compares them.
fn select(
    call: Call,
    choose: impl Fn(Pooled, &mut Vec<usize>) + Send + Sync + 'static,
) -> Result<Typed> {
    let item = call.item(0)?;
    call.pooled(item, |pool| pool.comparing().list(choose))
}

/// The same for one that keeps only the first of each value.
fn set(call: Call, choose: fn(Pooled, &mut Vec<usize>)) -> Result<Typed> {
    select(sets(call)?, move |row, out| {
        choose(row, out);
        row.keep_distinct(out);
    })
}

fn extreme(call: Call, choose: fn(Pooled) -> Option<usize>) -> Result<Typed> {
    let call = sets(call)?;
    let item = call.item(0)?;
    call.pooled(item.clone(), |pool| pool.comparing().element(item, choose))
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

/// The array and the element, in this `order`.
fn extend(call: Call, order: [usize; 2]) -> Result<Typed> {
    let call = with_element(call, 1)?;
    let item = call.kind(1);
    call.pooled(item, |pool| {
        let kernel = pool.list(move |row, out| {
            (!row.is_absent(0)).then(|| out.extend(order.into_iter().flat_map(|at| row.items(at))))
        });
        kernel.seeing_nulls()
    })
}

fn size(call: Call) -> Result<Typed> {
    if call.entry(0).is_err() {
        call.item(0)?;
    }
    let size = call.clone().named("size").over_elements(Int32, |all, to| {
        i64::array(all.offsets.lengths().map(|length| length as i64).collect(), all.nulls, to)
    })?;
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
    let item = call.item(0)?;
    let kernel = call.pooling(1, item.clone()).element(item, |row| {
        let (mut items, index, length) = (row.items(0), row.int(1), row.items(0).len());
        let found = usize::try_from(index).ok().and_then(|at| items.nth(at));
        found.ok_or_else(|| out_of_bounds("INVALID_ARRAY_INDEX", index, length))
    });
    call.takes_at(1, &Int32)?.forgiving().apply(kernel)
}

/// The offset of a position that counts from 1, or from -1 at the end.
#[inline]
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
    let kernel = call.pooling(1, item.clone()).element(item, move |row| {
        let (position, length) = (row.int(1), row.items(0).len());
        match from_either_end(position, length)?.and_then(|at| row.items(0).nth(at)) {
            None if !lenient => {
                Err(out_of_bounds("INVALID_ARRAY_INDEX_IN_ELEMENT_AT", position, length))
            }
            found => Ok(found),
        }
    });
    let Call { args, recipe, .. } = call.takes_at(1, &Int32)?;
    Ok(kernel.call(args, &recipe))
}

fn slice(call: Call) -> Result<Typed> {
    let item = call.item(0)?;
    let call = call.takes(&[array(item.clone()), Int32])?;
    let kernel = call.pooling(1, item).list(|row, out| -> Result<()> {
        let start = from_either_end(row.int(1), row.items(0).len());
        let start = start.map_err(|error| invalid_parameter("START", error.message))?;
        let length = usize::try_from(row.int(2)).map_err(|_| {
            invalid_parameter("LENGTH", "The length of a slice cannot be negative.".into())
        })?;
        out.extend(row.items(0).skip(start.unwrap_or(usize::MAX)).take(length));
        Ok(())
    });
    call.apply(kernel)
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
