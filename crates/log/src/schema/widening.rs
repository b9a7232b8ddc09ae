//! Type widening: a column's type changes, its old files stay, and readers convert their values.

use std::collections::HashMap;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use bayou_types::schema::{
    TIMESTAMP_NTZ, field_metadata, is_variant, json_name, primitive, type_name, with_field_metadata,
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::{Mapping, any_field, children, map_structs};
use crate::{Error, Result, Version};

pub(crate) const TYPE_CHANGES: &str = "delta.typeChanges";

/// Whether `to` is another type than `from`, and one that the protocol lets a column change to.
pub fn can_widen(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    let holds = |precision: u8, scale: i8| {
        matches!(to, Decimal128(p, s) if *s >= scale
            && i16::from(*p) - i16::from(*s) >= i16::from(precision) - i16::from(scale))
    };
    match (from, to) {
        _ if from == to => false,
        (Int8, Int16) | (Int8 | Int16, Int32) | (Int8 | Int16 | Int32, Int64) => true,
        (Int8 | Int16 | Int32 | Float32, Float64) => true,
        (Int8 | Int16 | Int32, _) => holds(10, 0),
        (Int64, _) => holds(20, 0),
        (Decimal128(precision, scale), _) => holds(*precision, *scale),
        (Date32, _) => *to == TIMESTAMP_NTZ,
        _ => false,
    }
}

/// Whether schema evolution widens a column to take wider rows. Delta's default is that it makes
/// every change that ALTER COLUMN can.
pub fn can_widen_automatically(from: &DataType, to: &DataType) -> bool {
    can_widen(from, to)
}

fn changes(field: &Field) -> Vec<Value> {
    match field_metadata(field).remove(TYPE_CHANGES) {
        Some(Value::Array(changes)) => changes,
        _ => Vec::new(),
    }
}

/// Whether some files may hold this column as floats, with statistics in a float's spelling.
pub(crate) fn was_float(field: &Field) -> bool {
    changes(field).iter().any(|change| change.get("fromType").is_some_and(|from| from == "float"))
}

/// Refuses a schema that records a change which we could not apply to old files.
pub(crate) fn check_type_changes(fields: &Fields) -> Result<()> {
    let is_unknown = |change: &Value| {
        let side = |key| primitive(change.get(key)?.as_str()?);
        let sides = side("fromType").zip(side("toType"));
        !sides.is_some_and(|(from, to)| from == to || can_widen(&from, &to))
    };
    let has_unknown = |field: &Field| changes(field).iter().any(is_unknown);
    match fields.iter().find(|column| any_field([*column], has_unknown)) {
        None => Ok(()),
        Some(column) => Err(Error::unsupported(
            "DELTA_UNSUPPORTED_TYPE_CHANGE_IN_SCHEMA",
            format!(
                "`{}` has gone through a change of type that the typeWidening feature does not \
                 define. Read the table with the engine that made the change.",
                column.name()
            ),
        )),
    }
}

/// Compares a schema with the one before, notes each widening, and refuses other changes of type.
pub(crate) struct Recorder {
    pub before: Mapping,
    pub after: Mapping,
    pub is_enabled: bool,
    /// Readers of the preview feature expect each change to say when it was made.
    pub version: Option<Version>,
}

impl Recorder {
    pub fn record(&self, fields: &Fields, old: Option<&Fields>) -> Result<Fields> {
        let key = |mapping: Mapping, field: &Field| mapping.physical_name(field).to_lowercase();
        let old: HashMap<_, _> =
            old.into_iter().flatten().map(|field| (key(self.before, field), field)).collect();
        let record = |field: &FieldRef| match old.get(&key(self.after, field)) {
            Some(old) if old.data_type() != field.data_type() => {
                self.changed(field, old.data_type())
            }
            _ => Ok(field.as_ref().clone()),
        };
        fields.iter().map(record).collect()
    }

    fn changed(&self, field: &Field, old: &DataType) -> Result<Field> {
        let found = self.differences(field.name(), old, field.data_type(), &[])?;
        let inner =
            map_structs(field.data_type(), Some(old), &mut |new, old| self.record(new, old))?;
        let mut metadata = field_metadata(field);
        if !found.is_empty() {
            metadata.insert(TYPE_CHANGES.into(), [changes(field), found].concat().into());
        }
        Ok(with_field_metadata(field, metadata).with_data_type(inner))
    }

    /// The changes down to the next struct, whose fields keep their own.
    fn differences(
        &self,
        name: &str,
        from: &DataType,
        to: &DataType,
        path: &[&str],
    ) -> Result<Vec<Value>> {
        let steps: &[&str] = match (from, to) {
            _ if from == to || from.is_null() => &[],
            (DataType::Struct(_), DataType::Struct(_)) if !is_variant(from) && !is_variant(to) => {
                &[]
            }
            (DataType::List(_), DataType::List(_)) => &["element"],
            (DataType::Map(..), DataType::Map(..)) => &["key", "value"],
            _ => return Ok(vec![self.change(name, from, to, path)?]),
        };
        let pairs = steps.iter().zip(children(from).into_iter().zip(children(to)));
        let below = pairs.map(|(step, (from, to))| {
            self.differences(name, from.data_type(), to.data_type(), &[path, &[step]].concat())
        });
        below.flatten_ok().collect()
    }

    fn change(&self, name: &str, from: &DataType, to: &DataType, path: &[&str]) -> Result<Value> {
        let refuse = |class, way_out| {
            let (from, to) = (type_name(from), type_name(to));
            Err(Error::invalid(
                class,
                format!("`{name}` cannot change from {from} to {to}. {way_out}"),
            ))
        };
        if !can_widen(from, to) {
            return refuse("NOT_SUPPORTED_CHANGE_COLUMN", "Replace the table to rewrite its rows.");
        }
        if !self.is_enabled {
            return refuse(
                "DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP",
                "Set the table property delta.enableTypeWidening to true first.",
            );
        }
        let types = [("fromType", json!(json_name(from))), ("toType", json!(json_name(to)))];
        let path = (!path.is_empty()).then(|| ("fieldPath", json!(path.join("."))));
        let version = self.version.map(|version| ("tableVersion", json!(version)));
        Ok(types.into_iter().chain(path).chain(version).collect())
    }
}

/// The fields without their record of type changes, for when every file has today's types.
pub fn without_type_changes(fields: &Fields) -> Result<Fields> {
    let strip = |field: &FieldRef| {
        let mut metadata = field_metadata(field);
        metadata.shift_remove(TYPE_CHANGES);
        let inner = map_structs(field.data_type(), None, &mut |new, _| without_type_changes(new))?;
        Ok(with_field_metadata(field, metadata).with_data_type(inner))
    };
    fields.iter().map(strip).collect()
}
