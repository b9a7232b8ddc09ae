//! Functions of maps.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;

use super::arrays::zipped;
use super::call::{Call, Function, MANY};
use crate::types::kernel::Row;
use crate::types::value::Value;
use crate::types::{self, Typed, array, map};
use crate::{Error, Result};

pub const FUNCTIONS: &[Function] = &[
    ("map", 0, MANY, from_pairs),
    ("map_from_arrays", 2, 2, |c| {
        let kind = map_type(&c, c.item(0)?, c.item(1)?)?;
        let keys = Keys::of(&c);
        c.try_map(kind, move |r| match zipped(r) {
            Value::List(entries) if r.at(0).list().len() == r.at(1).list().len() => {
                keys.checked(entries)
            }
            _ => {
                Err(Error::new("CREATE_MAP_KEY_DIFF_LENGTH", "A map needs as many values as keys."))
            }
        })
    }),
    ("map_from_entries", 1, 1, from_entries),
    ("map_concat", 0, MANY, |c| {
        if c.args.is_empty() {
            return c.cast(c.call("map", [])?, &map(Utf8, Utf8));
        }
        let (c, kind) = c.unify_all()?;
        c.entry(0)?;
        let keys = Keys::of(&c);
        c.try_map(kind, move |r| {
            keys.checked(r.list().iter().flat_map(Value::list).map(Value::from))
        })
    }),
    ("map_keys", 1, 1, |c| {
        let (key, _) = c.entry(0)?;
        c.map(array(key), |r| r.at(0).list().iter().map(|entry| entry.at(0)).collect())
    }),
    ("map_values", 1, 1, |c| {
        let (_, value) = c.entry(0)?;
        c.map(array(value), |r| r.at(0).list().iter().map(|entry| entry.at(1)).collect())
    }),
    ("map_entries", 1, 1, |c| {
        let (key, value) = c.entry(0)?;
        c.map(array(types::structure([("key", key), ("value", value)])), |r| r.at(0).into())
    }),
    ("map_contains_key", 2, 2, |c| keyed(c)?.map(Boolean, |r| find(r).is_some().into())),
];

pub fn map_type(call: &Call, key: DataType, value: DataType) -> Result<DataType> {
    match types::is_orderable(&key) {
        true => Ok(map(key, value)),
        false => {
            Err(call.mismatch("INVALID_MAP_KEY_TYPE", "cannot use a map or a variant as a key"))
        }
    }
}

/// What becomes of a key that is repeated.
#[derive(Clone, Copy)]
pub struct Keys {
    last_wins: bool,
}

impl Keys {
    pub fn of(call: &Call) -> Self {
        Self { last_wins: call.settings.last_key_wins }
    }

    /// A map of these entries. A key that may repeat keeps its first place.
    pub fn checked<'a>(self, entries: impl IntoIterator<Item = Value<'a>>) -> Result<Value<'a>> {
        let (mut kept, mut places) = (Vec::new(), BTreeMap::new());
        for entry in entries {
            if entry.at(0).is_null() {
                return Err(Error::new("NULL_MAP_KEY", "The key of a map cannot be NULL."));
            }
            let place = *places.entry(entry.at(0).clone()).or_insert(kept.len());
            match kept.get_mut(place) {
                None => kept.push(entry),
                Some(earlier) if self.last_wins => *earlier = entry,
                Some(_) => {
                    let message = "A key appears twice in a map. Remove one, or set \
                                   spark.sql.mapKeyDedupPolicy to LAST_WIN.";
                    return Err(Error::new("DUPLICATED_MAP_KEY", message));
                }
            }
        }
        Ok(Value::List(kept))
    }
}

fn from_pairs(call: Call) -> Result<Typed> {
    let count = call.args.len();
    if !count.is_multiple_of(2) {
        return Err(call.wrong_count("an even number of"));
    }
    let (call, key) = call.unify((0..count).step_by(2))?;
    let (call, value) = call.unify((1..count).step_by(2))?;
    let kind = map_type(&call, key, value)?;
    let keys = Keys::of(&call);
    call.map_nulls(kind, move |r| keys.checked(r.list().chunks(2).map(Value::from_iter)))
}

fn from_entries(call: Call) -> Result<Typed> {
    let item = call.item(0)?;
    let fields = if let Struct(fields) = &item { fields.as_ref() } else { &[] };
    let [key, value] = fields else { return Err(call.wrong_type(0, "an array of pairs")) };
    let kind = map_type(&call, key.data_type().clone(), value.data_type().clone())?;
    let keys = Keys::of(&call);
    call.try_map(kind, move |r| match r.at(0).list() {
        entries if entries.contains(&Value::Null) => Ok(Value::Null),
        entries => keys.checked(entries.iter().map(Value::from)),
    })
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

fn find(r: Row<'_>) -> Option<&Value<'_>> {
    r.at(0).list().iter().find(|entry| entry.at(0) == r.at(1)).map(|entry| entry.at(1))
}

/// `map[key]`, which is NULL for a key that is absent.
pub fn lookup(call: Call) -> Result<Typed> {
    let (_, value) = call.entry(0)?;
    keyed(call.named("lookup"))?.map(value, |r| find(r).into())
}
