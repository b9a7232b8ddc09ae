//! Reads raw JSON values as the columns of a schema, one column at a time.

use std::borrow::Cow;
use std::sync::Arc;

use crate::types;
use arrow::array::{ArrayRef, BinaryArray, ListArray, MapArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef, Fields};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use bayou_types::same_name;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Json;
use super::records::{Key, Object, object};
use crate::text::faults::{Records, mismatch, unparsed};
use crate::{Error, Result};

/// A value, or its absence, with the row of the batch that it lies in.
type Slot<'a, T = &'a RawValue> = (usize, Option<T>);

pub(super) fn columns(
    json: &Json,
    fields: &Fields,
    records: &mut Records,
) -> Result<Vec<ArrayRef>> {
    let mut decoder = Decoder { json, faults: Vec::new() };
    let objects = records.texts().enumerate().map(|(row, text)| {
        let parsed = object(text, json.multi_line);
        (row, parsed.map_err(|problem| decoder.faults.push((row, problem))).ok())
    });
    let objects: Vec<_> = objects.collect();
    let columns = decoder.members(&objects, fields, "")?;
    decoder.faults.into_iter().for_each(|(row, problem)| records.fault(row, || problem));
    Ok(columns)
}

struct Decoder<'j> {
    json: &'j Json,
    faults: Vec<(usize, String)>,
}

impl Decoder<'_> {
    fn column(&mut self, slots: &[Slot], data_type: &DataType, path: &str) -> Result<ArrayRef> {
        match data_type {
            DataType::Struct(fields) => {
                let objects = self.opened(slots, data_type, path);
                let columns = self.members(&objects, fields, &format!("{path}."))?;
                let (fields, nulls) = (fields.clone(), nulls(&objects));
                Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, slots.len())?))
            }
            DataType::List(item) => self.list(slots, item, data_type, path),
            DataType::Map(entries, _) => self.map(slots, entries, data_type, path),
            _ => {
                let texts = slots.iter().map(|(_, value)| text_for((*value)?, data_type));
                let rows: Vec<_> = slots.iter().map(|(row, _)| *row).collect();
                self.leaves(&texts.collect(), &rows, data_type, path)
            }
        }
    }

    fn members(
        &mut self,
        objects: &[Slot<Object>],
        fields: &Fields,
        prefix: &str,
    ) -> Result<Vec<ArrayRef>> {
        let column = |field: &FieldRef| {
            let slots = objects.iter().map(|(row, object)| {
                (*row, object.as_ref().and_then(|object| member(object, field.name())))
            });
            let path = format!("{prefix}{}", field.name());
            self.column(&slots.collect::<Vec<_>>(), field.data_type(), &path)
        };
        fields.iter().map(column).collect()
    }

    fn list(
        &mut self,
        slots: &[Slot],
        item: &FieldRef,
        data_type: &DataType,
        path: &str,
    ) -> Result<ArrayRef> {
        let lists: Vec<Slot<Vec<&RawValue>>> = self.opened(slots, data_type, path);
        let items = lists
            .iter()
            .flat_map(|(row, list)| list.iter().flatten().map(|value| (*row, unless_null(value))));
        let items = self.column(&items.collect::<Vec<_>>(), item.data_type(), path)?;
        let lengths = lists.iter().map(|(_, list)| list.as_ref().map_or(0, Vec::len));
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls(&lists))?))
    }

    fn map(
        &mut self,
        slots: &[Slot],
        entries: &FieldRef,
        data_type: &DataType,
        path: &str,
    ) -> Result<ArrayRef> {
        let (DataType::Struct(pair), Some((DataType::Utf8, value_type))) =
            (entries.data_type(), types::map_parts(data_type))
        else {
            let message = format!("JSON keys are strings, so `{path}` must be a MAP<STRING, ..>.");
            return Err(Error::invalid("INVALID_JSON_SCHEMA_MAP_TYPE", message));
        };
        let objects: Vec<Slot<Object>> = self.opened(slots, data_type, path);
        let members = || objects.iter().flat_map(|(row, o)| o.iter().flatten().map(|m| (*row, m)));
        let keys: StringArray = members().map(|(_, (key, _))| Some(&key.0)).collect();
        let values: Vec<_> = members().map(|(row, (_, value))| (row, unless_null(value))).collect();
        let columns = vec![Arc::new(keys), self.column(&values, value_type, path)?];
        let pairs = StructArray::try_new(pair.clone(), columns, None)?;
        let lengths = objects.iter().map(|(_, object)| object.as_ref().map_or(0, Object::len));
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(MapArray::try_new(
            Arc::clone(entries),
            offsets,
            pairs,
            nulls(&objects),
            false,
        )?))
    }

    fn leaves(
        &mut self,
        texts: &StringArray,
        rows: &[usize],
        data_type: &DataType,
        path: &str,
    ) -> Result<ArrayRef> {
        let values: ArrayRef = match data_type {
            DataType::Utf8 => Arc::new(texts.clone()),
            DataType::Binary => {
                let bytes = texts.iter().map(|text| STANDARD_PAD_INDIFFERENT.decode(text?).ok());
                Arc::new(bytes.collect::<BinaryArray>())
            }
            _ => self.json.shared.times.parse(texts, data_type)?,
        };
        self.faults.extend(
            unparsed(texts, &values).filter_map(|at| {
                Some((*rows.get(at)?, mismatch(path, texts.value(at), data_type)))
            }),
        );
        Ok(values)
    }

    /// Reads each value as an object or an array, one level deep.
    fn opened<'a, T: Deserialize<'a>>(
        &mut self,
        slots: &[Slot<'a>],
        data_type: &DataType,
        path: &str,
    ) -> Vec<Slot<'a, T>> {
        let mut open = |row: usize, value: &'a RawValue| {
            let fault = |_| self.faults.push((row, mismatch(path, value.get(), data_type)));
            serde_json::from_str(value.get()).map_err(fault).ok()
        };
        slots.iter().map(|&(row, value)| (row, value.and_then(|value| open(row, value)))).collect()
    }
}

/// Spark would give null for a key in another letter case, and lose the value without a word.
fn member<'a>(object: &Object<'a>, name: &str) -> Option<&'a RawValue> {
    let any_case = || object.iter().find(|(key, _)| same_name(&key.0, name)).map(|(_, v)| v);
    unless_null(object.get(name).or_else(any_case)?)
}

fn unless_null(value: &RawValue) -> Option<&RawValue> {
    (value.get() != "null").then_some(value)
}

fn nulls<T>(slots: &[Slot<T>]) -> Option<NullBuffer> {
    Some(slots.iter().map(|(_, value)| value.is_some()).collect())
}

/// The text to read as `data_type`. A string that the type does not take keeps its quotes, and so
/// fails to parse.
fn text_for<'a>(value: &'a RawValue, data_type: &DataType) -> Option<Cow<'a, str>> {
    let raw = value.get();
    if let DataType::Timestamp(_, Some(_)) = data_type
        && let Some(instant) = raw.parse().ok().and_then(chrono::DateTime::from_timestamp_secs)
    {
        return Some(instant.to_rfc3339().into());
    }
    let Some(Key(text)) = raw.starts_with('"').then(|| serde_json::from_str(raw).ok()).flatten()
    else {
        return Some(raw.into());
    };
    let is_special = || text.parse::<f64>().is_ok_and(|number| !number.is_finite());
    let takes_strings = match data_type {
        DataType::Float32 | DataType::Float64 => is_special(),
        other => !other.is_integer() && *other != DataType::Boolean,
    };
    Some(if takes_strings { text } else { raw.into() })
}
