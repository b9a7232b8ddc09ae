//! The schema of JSON files, from every record. Fields come in the order of their names.

use std::collections::BTreeMap;

use crate::types;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, Fields, Schema};
use itertools::Itertools;

use super::Json;
use super::decode::Verdict;
use super::records::{Piece, Splitter, is_object};
use crate::limits::{MAX_COLUMNS, MAX_JSON_DEPTH};
use crate::text::faults::Mode;
use crate::text::lines::Lines;
use crate::text::parallel::in_order;
use crate::text::values::{number_type, settled, wider_type};
use crate::types::json::JsonScanner;
use crate::{Error, Result};

/// What the values seen so far at one place have in common.
enum Shape {
    Leaf(DataType),
    List(Box<Shape>),
    Object(Members),
}

type Members = BTreeMap<String, Shape>;

const UNKNOWN: Shape = Shape::Leaf(DataType::Null);

pub(super) fn schema(
    json: &Json,
    files: impl Iterator<Item = Result<Lines>> + Send,
) -> Result<Schema> {
    let policy = &json.shared.policy;
    let pieces = files.map_ok(|lines| {
        let file = lines.file.clone();
        Splitter::new(lines, json).map_ok(move |piece| (file.clone(), piece))
    });
    let shape_of = |(file, piece): (String, Piece)| {
        let mut shape = Shape::Object(Members::new());
        let records = piece.visit(json, |_, text| {
            let read =
                is_object(text).then(|| json.widen(&mut shape, &mut JsonScanner::new(text), 0));
            Ok(read.flatten().transpose()?.map_or(Verdict::Malformed, |()| Verdict::Fits))
        })?;
        records.check(&file, policy)?;
        Ok((shape, records.has_faults()))
    };
    let mut all = Shape::Object(Members::new());
    in_order(pieces.flatten_ok().map(Result::flatten), shape_of, |(shape, has_faults)| {
        all.merge(shape)?;
        let corrupt = (policy.corrupt_column.clone(), Shape::Leaf(DataType::Utf8));
        all.merge(Shape::Object(
            (has_faults && policy.mode == Mode::Permissive)
                .then_some(corrupt)
                .into_iter()
                .collect(),
        ))
    })?;
    let Shape::Object(members) = all else { return Ok(Schema::empty()) };
    Ok(Schema::new(json.fields(members)))
}

impl Shape {
    fn merge(&mut self, other: Self) -> Result<()> {
        match (&mut *self, other) {
            (_, Self::Leaf(DataType::Null)) => {}
            (Self::Leaf(DataType::Null), other) => *self = other,
            (Self::Leaf(own), Self::Leaf(other)) if *own != other => *own = wider_type(own, &other),
            (Self::Leaf(_), Self::Leaf(_)) => {}
            (Self::List(own), Self::List(other)) => own.merge(*other)?,
            (Self::Object(own), Self::Object(others)) => {
                others
                    .into_iter()
                    .try_for_each(|(key, it)| own.entry(key).or_insert(UNKNOWN).merge(it))?;
                check_count(own)?;
            }
            _ => *self = Self::Leaf(DataType::Utf8),
        }
        Ok(())
    }
}

fn check_count(members: &Members) -> Result<()> {
    match members.len() > MAX_COLUMNS {
        true => Err(too_complex(&format!("have more than {MAX_COLUMNS} different keys"))),
        false => Ok(()),
    }
}

impl Json {
    /// The type of a text's first value, if that is well formed.
    pub fn value_type(&self, text: &str) -> Result<Option<DataType>> {
        let mut shape = UNKNOWN;
        let read = self
            .leniency
            .document(text)
            .and_then(|it| self.widen(&mut shape, &mut JsonScanner::new(&it), 0));
        Ok(read
            .transpose()?
            .map(|()| self.settle(shape).unwrap_or_else(|| DataType::Struct(Fields::empty()))))
    }

    /// Takes in the next value. `None` if it is malformed.
    fn widen(&self, shape: &mut Shape, json: &mut JsonScanner, depth: usize) -> Option<Result<()>> {
        if depth > MAX_JSON_DEPTH {
            return Some(Err(too_complex(&format!("nest more than {MAX_JSON_DEPTH} deep"))));
        }
        match (&*shape, json.peek()) {
            (Shape::Leaf(DataType::Null), b'{') => *shape = Shape::Object(Members::new()),
            (Shape::Leaf(DataType::Null), b'[') => *shape = Shape::List(Box::new(UNKNOWN)),
            _ => {}
        }
        let (mut is_first, mut outcome) = (true, Ok(()));
        match (&mut *shape, json.peek()) {
            (_, b'n') | (Shape::Leaf(DataType::Utf8), _) => drop(json.value()?),
            (Shape::Object(members), b'{') => {
                json.eat(b'{');
                while outcome.is_ok()
                    && let Some(key) = json.key(std::mem::take(&mut is_first))?
                {
                    let key = key.text();
                    outcome = match members.get_mut(&*key) {
                        Some(known) => self.widen(known, json, depth + 1)?,
                        None => {
                            let new = members.entry(key.into_owned()).or_insert(UNKNOWN);
                            self.widen(new, json, depth + 1)?.and(check_count(members))
                        }
                    };
                }
            }
            (Shape::List(item), b'[') => {
                json.eat(b'[');
                while outcome.is_ok() && json.has_item(std::mem::take(&mut is_first))? {
                    outcome = self.widen(item, json, depth + 1)?;
                }
            }
            (_, b'{' | b'[') => *shape = json.value().map(|_| Shape::Leaf(DataType::Utf8))?,
            _ => outcome = shape.merge(Shape::Leaf(self.leaf_type(json.value()?))),
        }
        Some(outcome)
    }

    fn leaf_type(&self, raw: &str) -> DataType {
        match raw.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
            // These three are written in quotes, and are read in quotes if they had none.
            Some("NaN" | "Infinity" | "+Infinity" | "-Infinity")
                if !self.primitives_as_string && !self.shared.times.is_of_function =>
            {
                DataType::Float64
            }
            Some(text) if self.infer_timestamp => {
                self.shared.times.timestamp_or_string([text].into_iter())
            }
            Some(_) => DataType::Utf8,
            None if self.primitives_as_string => DataType::Utf8,
            None if matches!(raw, "true" | "false") => DataType::Boolean,
            None => (self.prefers_decimal.then(|| decimal_type(raw)).flatten())
                .or_else(|| number_type(raw))
                .unwrap_or(DataType::Utf8),
        }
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
