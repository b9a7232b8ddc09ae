//! Column mapping. Each field has an id and a physical name that never change, and files know it
//! by those alone. So renaming or dropping a column rewrites nothing.

use std::collections::{HashMap, HashSet};

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use bayou_types::ColumnPath;
use bayou_types::schema::{field_metadata, plain, plain_fields, with_field_metadata};
use itertools::Itertools;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde_json::Value;

use super::{any_field, find, map_structs};
use crate::{Error, Result};

const ID: &str = "delta.columnMapping.id";
const PHYSICAL_NAME: &str = "delta.columnMapping.physicalName";
pub(crate) const PREFIX: &str = "delta.columnMapping.";

/// How a table's columns are found in its data files.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Mapping {
    /// By the names that users see.
    #[default]
    None,
    /// By physical name.
    Name,
    /// By Parquet field id.
    Id,
}

impl Mapping {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Name => "name",
            Self::Id => "id",
        }
    }

    /// The name that files, statistics and partition values have for a declared field.
    pub fn physical_name(self, field: &Field) -> String {
        let given = (self != Self::None).then(|| given_name(field)).flatten();
        given.unwrap_or_else(|| field.name().clone())
    }

    /// The declared fields under their physical names.
    pub(crate) fn renamed(self, fields: &Fields) -> Result<Fields> {
        if self == Self::None {
            return Ok(fields.clone());
        }
        let rename = |field: &FieldRef| {
            let inner =
                map_structs(field.data_type(), None, &mut |fields, _| self.renamed(fields))?;
            Ok(field.as_ref().clone().with_name(self.physical_name(field)).with_data_type(inner))
        };
        fields.iter().map(rename).collect()
    }

    /// The plain fields under their physical names, with their Parquet field ids.
    pub(crate) fn physical(self, fields: &Fields) -> Result<Fields> {
        if self == Self::None {
            return Ok(plain_fields(fields));
        }
        let convert = |field: &FieldRef| {
            let id = id(field).map(|id| (PARQUET_FIELD_ID_META_KEY.to_owned(), id.to_string()));
            if id.is_none() && self == Self::Id {
                return Err(lacks_id(field));
            }
            let declared = Some(field.data_type());
            let inner =
                map_structs(&plain(field.data_type()), declared, &mut |plain, declared| {
                    self.physical(declared.unwrap_or(plain))
                })?;
            let physical = Field::new(self.physical_name(field), inner, true);
            Ok(physical.with_metadata(HashMap::from_iter(id)))
        };
        fields.iter().map(convert).collect()
    }

    pub(crate) fn physical_path(self, fields: &Fields, logical: &[String]) -> Option<ColumnPath> {
        let name = |depth| Some(self.physical_name(find(fields, logical.get(..depth)?)?.1));
        (1..=logical.len().max(1)).map(name).collect()
    }

    pub(crate) fn logical_path(self, fields: &Fields, physical: &[String]) -> Option<ColumnPath> {
        let (name, rest) = physical.split_first()?;
        let field = fields.iter().find(|field| self.physical_name(field) == *name)?;
        let below = match field.data_type() {
            _ if rest.is_empty() => Vec::new(),
            DataType::Struct(fields) => self.logical_path(fields, rest)?,
            _ => return None,
        };
        Some([field.name().clone()].into_iter().chain(below).collect())
    }
}

fn given_name(field: &Field) -> Option<String> {
    field_metadata(field).get(PHYSICAL_NAME)?.as_str().map(str::to_owned)
}

fn id(field: &Field) -> Option<i64> {
    field_metadata(field).get(ID)?.as_i64()
}

fn lacks_id(field: &Field) -> Error {
    Error::corrupt(
        "DELTA_COLUMN_MAPPING_ID_MISSING",
        format!(
            "The table maps columns by id, but `{}` has none. Restore an earlier version.",
            field.name()
        ),
    )
}

pub(crate) fn highest_id(fields: &Fields) -> i64 {
    let highest = std::cell::Cell::new(0);
    any_field(fields, |field| {
        highest.set(highest.get().max(id(field).unwrap_or(0)));
        false
    });
    highest.get()
}

/// The fields without ids and physical names.
pub(crate) fn unmapped(fields: &Fields) -> Result<Fields> {
    let strip = |field: &FieldRef| {
        let mut metadata = field_metadata(field);
        metadata.retain(|key, _| !key.starts_with(PREFIX));
        let inner = map_structs(field.data_type(), None, &mut |fields, _| unmapped(fields))?;
        Ok(with_field_metadata(field, metadata).with_data_type(inner))
    };
    fields.iter().map(strip).collect()
}

/// Gives every field its identity: that of the old field which it continues, or else a new one.
pub(crate) struct Assigner {
    /// How the old fields were mapped.
    pub before: Mapping,
    /// A replaced table's column continues an old one only if it has the same type too.
    pub is_replaced: bool,
    pub highest_id: i64,
}

impl Assigner {
    pub fn assign(&mut self, fields: &Fields, old: Option<&Fields>) -> Result<Fields> {
        let old = || old.into_iter().flatten();
        let mut by_physical: HashMap<_, _> =
            old().map(|field| (self.before.physical_name(field), field)).collect();
        let mut claim = |field: &FieldRef| by_physical.remove(&given_name(field)?);
        let claimed: Vec<_> = fields.iter().map(&mut claim).collect();
        let taken: HashSet<_> = claimed.iter().flatten().map(|field| field.name()).collect();
        let unclaimed = old().filter(|field| !taken.contains(field.name()));
        let mut by_name: HashMap<_, _> = unclaimed.map(|f| (f.name().to_lowercase(), f)).collect();
        let assign = |(field, claimed): (&FieldRef, Option<&FieldRef>)| {
            let old = claimed.or_else(|| by_name.remove(&field.name().to_lowercase()));
            let is_alike = |old: &&FieldRef| plain(old.data_type()) == plain(field.data_type());
            self.identify(field, old.filter(|old| !self.is_replaced || is_alike(old)))
        };
        fields.iter().zip(claimed).map(assign).try_collect()
    }

    fn identify(&mut self, field: &Field, old: Option<&FieldRef>) -> Result<Field> {
        let id = match old.filter(|_| self.before != Mapping::None).and_then(|old| id(old)) {
            Some(id) => id,
            None => self.next_id()?,
        };
        let name = match old {
            Some(old) => self.before.physical_name(old),
            None => format!("col-{}", uuid::Uuid::new_v4()),
        };
        let mut metadata = field_metadata(field);
        metadata.extend([(ID.into(), Value::from(id)), (PHYSICAL_NAME.into(), name.into())]);
        let old = old.map(|old| old.data_type());
        let inner = map_structs(field.data_type(), old, &mut |new, old| self.assign(new, old))?;
        Ok(with_field_metadata(field, metadata).with_data_type(inner))
    }

    fn next_id(&mut self) -> Result<i64> {
        if self.highest_id >= i32::MAX.into() {
            return Err(Error::invalid(
                "DELTA_COLUMN_MAPPING_MAX_COLUMN_ID_NOT_SET_CORRECTLY",
                "The table has used up its column ids. Copy its rows into a new table.",
            ));
        }
        self.highest_id += 1;
        Ok(self.highest_id)
    }
}
