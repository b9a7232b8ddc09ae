//! The schema of JSON files, from every record. Fields come in the order of their names.

use std::collections::BTreeMap;

use crate::types;
use arrow::array::StringArray;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields, Schema};
use serde_json::value::RawValue;

use super::Json;
use super::records::{Object, Splitter, object};
use crate::limits::{MAX_COLUMNS, MAX_JSON_DEPTH};
use crate::text::faults::Mode;
use crate::text::lines::Lines;
use crate::text::values::{number_type, settled, wider_type};
use crate::{Error, Result};

/// What the values seen so far at one place have in common.
enum Shape {
    Leaf(DataType),
    List(Box<Shape>),
    Object(Members),
}

type Members = BTreeMap<String, Shape>;

const UNKNOWN: Shape = Shape::Leaf(DataType::Null);

pub(super) fn schema(json: &Json, files: impl Iterator<Item = Result<Lines>>) -> Result<Schema> {
    let (policy, multi_line) = (&json.shared.policy, json.multi_line);
    let mut members = Members::new();
    for lines in files {
        let mut splitter = Splitter::new(lines?, json);
        loop {
            let mut records = splitter.next_records()?;
            if records.len() == 0 {
                break;
            }
            let mut faults = Vec::new();
            for (row, text) in records.texts().enumerate() {
                match object(text, multi_line) {
                    Ok(object) => json.widen_members(&mut members, object, 0)?,
                    Err(problem) => faults.push((row, problem)),
                }
            }
            faults.into_iter().for_each(|(row, problem)| records.fault(row, || problem));
            records.check(splitter.file(), policy)?;
            if records.has_faults() && policy.mode == Mode::Permissive {
                members.insert(policy.corrupt_column.clone(), Shape::Leaf(DataType::Utf8));
            }
        }
    }
    Ok(Schema::new(json.fields(members)))
}

impl Json {
    /// The type of one well-formed value.
    pub fn value_type(&self, json: &str) -> Result<DataType> {
        let mut shape = UNKNOWN;
        if let Ok(value) = serde_json::from_str(json) {
            self.widen(&mut shape, value, 0)?;
        }
        Ok(self.settle(shape).unwrap_or_else(|| DataType::Struct(Fields::empty())))
    }

    fn widen_members(&self, members: &mut Members, object: Object, depth: usize) -> Result<()> {
        for (key, value) in object {
            if !members.contains_key(key.0.as_ref()) {
                members.insert(key.0.to_string(), UNKNOWN);
            }
            if let Some(shape) = members.get_mut(key.0.as_ref()) {
                self.widen(shape, value, depth + 1)?;
            }
        }
        match members.len() > MAX_COLUMNS {
            true => Err(too_complex(&format!("have more than {MAX_COLUMNS} different keys"))),
            false => Ok(()),
        }
    }

    fn widen(&self, shape: &mut Shape, value: &RawValue, depth: usize) -> Result<()> {
        if depth > MAX_JSON_DEPTH {
            return Err(too_complex(&format!("nest more than {MAX_JSON_DEPTH} deep")));
        }
        let text = value.get();
        let (is_object, is_list) = (text.starts_with('{'), text.starts_with('['));
        match shape {
            Shape::Leaf(DataType::Null) if is_object => *shape = Shape::Object(Members::new()),
            Shape::Leaf(DataType::Null) if is_list => *shape = Shape::List(Box::new(UNKNOWN)),
            _ => {}
        }
        match shape {
            _ if text == "null" => {}
            Shape::Leaf(DataType::Utf8) => {}
            Shape::Object(members) if is_object => {
                self.widen_members(members, serde_json::from_str(text).unwrap_or_default(), depth)?;
            }
            Shape::List(item) if is_list => {
                let values: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
                values.into_iter().try_for_each(|value| self.widen(item, value, depth + 1))?;
            }
            Shape::Leaf(so_far) if !is_object && !is_list => {
                *so_far = wider_type(so_far, &self.leaf_type(text)?);
            }
            _ => *shape = Shape::Leaf(DataType::Utf8),
        }
        Ok(())
    }

    fn leaf_type(&self, raw: &str) -> Result<DataType> {
        Ok(match raw.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            // These three are written in quotes, and are read in quotes if they had none.
            Some("NaN" | "Infinity" | "+Infinity" | "-Infinity")
                if !self.primitives_as_string && !self.shared.times.is_of_function =>
            {
                DataType::Float64
            }
            Some(text) if self.infer_timestamp => {
                self.shared.times.timestamp_or_string(&StringArray::from(vec![text]))?
            }
            Some(_) => DataType::Utf8,
            None if self.primitives_as_string => DataType::Utf8,
            None if matches!(raw, "true" | "false") => DataType::Boolean,
            None => decimal_type(raw)
                .filter(|_| self.prefers_decimal)
                .or_else(|| number_type(raw))
                .unwrap_or(DataType::Utf8),
        })
    }

    fn fields(&self, members: Members) -> Fields {
        let named = members.into_iter().filter(|(name, _)| !name.is_empty());
        named
            .filter_map(|(name, shape)| Some(Field::new(name, self.settle(shape)?, true)))
            .collect()
    }

    /// The type for a shape. An object that never had a field has none, and is left out.
    fn settle(&self, shape: Shape) -> Option<DataType> {
        match shape {
            Shape::Leaf(DataType::Null) => (!self.drop_null_fields).then_some(DataType::Utf8),
            Shape::Leaf(data_type) => Some(settled(data_type)),
            Shape::List(item) => self.settle(*item).map(types::array),
            Shape::Object(members) => {
                Some(self.fields(members)).filter(|fields| !fields.is_empty()).map(DataType::Struct)
            }
        }
    }
}

fn decimal_type(number: &str) -> Option<DataType> {
    let (whole, fraction) = number.split_once('.').filter(|_| !number.contains(['e', 'E']))?;
    let digits = whole.trim_start_matches(['-', '0']).len() + fraction.len();
    let precision = u8::try_from(digits).ok().filter(|n| *n <= DECIMAL128_MAX_PRECISION)?;
    Some(DataType::Decimal128(precision, i8::try_from(fraction.len()).ok()?))
}

fn too_complex(how: &str) -> Error {
    let message = format!("The JSON records {how}. Declare the columns, as MAP or STRING.");
    Error::invalid("UNABLE_TO_INFER_SCHEMA", message)
}
