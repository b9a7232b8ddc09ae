//! Functions of maps.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, NullArray, UInt32Array, make_comparator};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, take_arrays};
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::call::{Call, Function, MANY};
use super::elements::{self, Elements};
use crate::types::coerce::normalizer;
use crate::types::kernel::Kernel;
use crate::types::{self, Typed, array, map};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("map", 0, MANY, from_pairs),
    ("map_from_arrays", 2, 2, |c| {
        let kind = map_type(&c, c.item(0)?, c.item(1)?)?;
        from_arrays(c, kind)
    }),
    ("map_from_entries", 1, 1, from_entries),
    ("map_concat", 0, MANY, |c| {
        if c.args.is_empty() {
            return c.cast(c.call("map", [])?, &map(Utf8, Utf8));
        }
        let (c, kind) = c.unify_all()?;
        c.entry(0)?;
        let lists = c.args.iter().map(|map| c.call("map_entries", [map.clone()]));
        let all = c.call("concat", lists.collect::<Result<Vec<_>>>()?)?;
        from_fields(c.with(vec![all]), [0, 1], kind)
    }),
    ("map_keys", 1, 1, |c| {
        let (key, _) = c.entry(0)?;
        c.field_of_each(0, key)
    }),
    ("map_values", 1, 1, |c| {
        let (_, value) = c.entry(0)?;
        c.field_of_each(1, value)
    }),
    ("map_entries", 1, 1, |c| {
        let (key, value) = c.entry(0)?;
        c.over_elements(array(types::structure([("key", key), ("value", value)])), entries)
    }),
    ("map_contains_key", 2, 2, |c| {
        let c = keyed(c)?;
        let key = c.kind(1);
        c.pooled(key, |pool| pool.comparing().value(Boolean, |row| row.find().is_some()))
    }),
];

/// The entries of maps as lists of structs.
pub fn entries(all: Elements, to: &DataType) -> Result<ArrayRef> {
    let fields = vec![all.field(0)?, all.field(1)?];
    all.holding_fields(fields, to)
}

pub fn map_type(call: &Call, key: DataType, value: DataType) -> Result<DataType> {
    match types::is_orderable(&key) {
        true => Ok(map(key, value)),
        false => {
            Err(call.mismatch("INVALID_MAP_KEY_TYPE", "cannot use a map or a variant as a key"))
        }
    }
}

/// Maps in the shape of these lists. A key that may repeat keeps its first place and its last value.
fn checked(
    shape: Elements,
    mut fields: Vec<ArrayRef>,
    last_wins: bool,
    to: &DataType,
) -> Result<ArrayRef> {
    let keys = fields.first().ok_or_else(|| Error::internal("A map has no keys."))?;
    let keys = normalizer(keys.data_type()).map_or(Ok(keys.clone()), |it| it.on(keys))?;
    let (order, nulls) =
        (make_comparator(&keys, &keys, SortOptions::default())?, keys.logical_nulls());
    let (mut sorted, mut kept, mut ends) = (Vec::new(), Vec::new(), vec![0]);
    for row in 0..shape.rows() {
        sorted.clear();
        sorted.extend(shape.of_row(row));
        sorted.sort_by(|a, b| order(*a, *b));
        let (start, runs) = (kept.len(), sorted.chunk_by(|a, b| order(*a, *b).is_eq()));
        let mut repeated = usize::MAX;
        for same in runs {
            kept.push([same[0], same[same.len() - 1]]);
            repeated =
                repeated.min(same.get(1).copied().filter(|_| !last_wins).unwrap_or(usize::MAX));
        }
        if nulls
            .as_ref()
            .zip(sorted.first())
            .is_some_and(|(it, at)| it.is_null(*at) && *at < repeated)
        {
            return Err(Error::new("NULL_MAP_KEY", "The key of a map cannot be NULL."));
        }
        if repeated != usize::MAX {
            let message = "A key appears twice in a map. Remove one, or set \
                           spark.sql.mapKeyDedupPolicy to LAST_WIN.";
            return Err(Error::new("DUPLICATED_MAP_KEY", message));
        }
        kept[start..].sort_unstable();
        ends.push(kept.len() as i32);
    }
    if kept.len() < keys.len() {
        let places = UInt32Array::from_iter_values(kept.iter().map(|[_, last]| *last as u32));
        fields = take_arrays(&fields, &places, None)?;
    }
    let values = Arc::new(NullArray::new(kept.len()));
    Elements { offsets: OffsetBuffer::new(ends.into()), values, ..shape }.holding_fields(fields, to)
}

/// A map of two fields of each struct in the first argument. It is NULL if one of those is.
pub fn from_fields(call: Call, [key, value]: [usize; 2], kind: DataType) -> Result<Typed> {
    let last_wins = call.settings.last_key_wins;
    let kernel = elements::kernel("map_of_fields", kind, move |all, to| {
        let all = all.whole()?;
        let fields = vec![all.field(key)?, all.field(value)?];
        checked(all, fields, last_wins, to)
    });
    call.apply(kernel.fallible())
}

fn from_arrays(call: Call, kind: DataType) -> Result<Typed> {
    let last_wins = call.settings.last_key_wins;
    let kernel = Kernel::columns("map_of_arrays", kind.clone(), move |batch| {
        let columns = batch.expanded()?;
        let (shape, fields) = Elements::side_by_side(&columns)?;
        for column in &columns {
            let lists = Elements::of(column)?;
            let is_short = |row| lists.of_row(row).len() < shape.of_row(row).len();
            if (0..shape.rows()).any(is_short) {
                let message = "A map needs as many values as keys.";
                return Err(Error::new("CREATE_MAP_KEY_DIFF_LENGTH", message));
            }
        }
        checked(shape, fields, last_wins, &kind)
    });
    call.apply(kernel.fallible())
}

fn from_pairs(call: Call) -> Result<Typed> {
    let count = call.args.len();
    if !count.is_multiple_of(2) {
        return Err(call.wrong_count("an even number of"));
    }
    let (call, key) = call.unify((0..count).step_by(2))?;
    let (call, value) = call.unify((1..count).step_by(2))?;
    let kind = map_type(&call, key, value)?;
    let list = |first| {
        call.call("array", call.args.iter().skip(first).step_by(2).cloned().collect::<Vec<_>>())
    };
    from_arrays(call.with(vec![list(0)?, list(1)?]), kind)
}

fn from_entries(call: Call) -> Result<Typed> {
    let item = call.item(0)?;
    let fields = if let Struct(fields) = &item { fields.as_ref() } else { &[] };
    let [key, value] = fields else { return Err(call.wrong_type(0, "an array of pairs")) };
    let kind = map_type(&call, key.data_type().clone(), value.data_type().clone())?;
    from_fields(call, [0, 1], kind)
}

/// Brings a map's keys and the key to look for to one type.
fn keyed(call: Call) -> Result<Call> {
    let (key, value) = call.entry(0)?;
    match call.common(&[key.clone(), call.kind(1)]) {
        Some(wider) if key != Utf8 && call.kind(1) != Utf8 => {
            call.cast_at(0, &map(wider.clone(), value))?.cast_at(1, &wider)
        }
        _ => call.takes_at(1, &key),
    }
}

/// `map[key]`, which is NULL for a key that is absent.
pub fn lookup(call: Call) -> Result<Typed> {
    let (_, value) = call.entry(0)?;
    let call = keyed(call.named("lookup"))?;
    let key = call.kind(1);
    call.pooled(key, |pool| pool.comparing().element(value, |row| row.find()))
}
