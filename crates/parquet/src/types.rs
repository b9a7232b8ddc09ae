//! The types that Spark gives to the columns of Parquet files.

use std::iter::Peekable;
use std::vec;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};
use bayou_types::schema::{
    children, field_from_json, field_metadata, is_variant, map, merge_fields, timestamp, variant,
    with_field_metadata, with_type,
};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::schema::types::Type;

use super::ParquetFile;
use super::footer::Footer;
use crate::{Error, Result};

/// Where a footer has the schema as Spark saw it, in JSON.
pub const SPARK_SCHEMA_KEY: &str = "org.apache.spark.sql.parquet.row.metadata";

/// What Parquet says of a leaf, and its Arrow type does not.
#[derive(Clone, Copy, PartialEq)]
pub enum Annotation {
    None,
    Enum,
    PartOfVariant,
}

type Annotations = Peekable<vec::IntoIter<Annotation>>;

/// The schema that holds the columns of all these files.
pub fn merged_schema(files: &[ParquetFile]) -> Result<Schema> {
    let mut merged = Fields::empty();
    for file in files {
        let (mut leaves, declared) = (Vec::new(), file.footer.spark_schema());
        annotate(file.footer.descriptor().root_schema(), false, &mut leaves);
        let mut leaves = leaves.into_iter().peekable();
        let field = |field: &FieldRef| {
            let (name, stored) = (field.name(), field.data_type());
            let found = spark_type(stored, &mut leaves).ok_or_else(|| {
                let path = bayou_storage::shown(&file.path);
                let message = format!(
                    "The column `{name}` of {path} is {stored}, for which Spark has no type."
                );
                Error::invalid("PARQUET_TYPE_ILLEGAL", message)
            })?;
            let found = Field::new(name, found, true);
            let Some((_, declared)) = declared.find(name) else { return Ok(found) };
            // What a table fills in or maps is not true of a folder.
            let mut keys = field_metadata(declared);
            keys.retain(|key, _| !key.starts_with("delta.") && !key.ends_with("_DEFAULT"));
            let data_type = refined(found.data_type(), declared.data_type());
            Ok(with_field_metadata(&found, keys).with_data_type(data_type))
        };
        let fields = file.footer.fields().iter().map(field).collect::<Result<Fields>>()?;
        merged =
            if merged.is_empty() { fields } else { merge_fields(&merged, &fields, |_, _| false) };
    }
    Ok(Schema::new(merged))
}

impl Footer {
    fn spark_schema(&self) -> Fields {
        let entries = self.arrow.metadata().file_metadata().key_value_metadata();
        let entry = entries.into_iter().flatten().find(|entry| entry.key == SPARK_SCHEMA_KEY);
        let json = entry.and_then(|it| it.value.as_ref()?.parse::<serde_json::Value>().ok());
        let fields = json.iter().filter_map(|json| json.get("fields")?.as_array()).flatten();
        fields.filter_map(|field| field_from_json(field).ok()).collect()
    }
}

fn annotate(node: &Type, is_in_variant: bool, leaves: &mut Vec<Annotation>) {
    let info = node.get_basic_info();
    if node.is_group() {
        let is_variant = matches!(info.logical_type_ref(), Some(LogicalType::Variant(_)));
        node.get_fields().iter().for_each(|it| annotate(it, is_in_variant || is_variant, leaves));
    } else if is_in_variant {
        leaves.push(Annotation::PartOfVariant);
    } else {
        let is_enum = info.converted_type() == ConvertedType::ENUM;
        leaves.push(if is_enum { Annotation::Enum } else { Annotation::None });
    }
}

/// The type that Spark declared, wherever it stores that one as `found`. Other programs pass its
/// schema on unchanged when they change the columns, so no more of it is believed.
fn refined(found: &DataType, declared: &DataType) -> DataType {
    use DataType::*;
    let inner = |a: &FieldRef, b: &FieldRef| with_type(a, refined(a.data_type(), b.data_type()));
    match (found, declared) {
        (Int64, Duration(_)) | (Int32, Interval(_)) => declared.clone(),
        (Struct(parts), _) if is_variant(declared) && is_unshredded(parts) => variant(),
        (Struct(own), Struct(theirs)) if !is_variant(found) => {
            let field =
                |a: &FieldRef| theirs.find(a.name()).map_or(a.clone(), |(_, b)| inner(a, b));
            Struct(own.iter().map(field).collect())
        }
        (List(a), List(b)) => List(inner(a, b)),
        (Map(a, sorted), Map(b, _)) => Map(inner(a, b), *sorted),
        _ => found.clone(),
    }
}

fn is_unshredded(parts: &Fields) -> bool {
    parts.len() == 2 && ["metadata", "value"].iter().all(|name| parts.find(name).is_some())
}

/// As [`spark_type`], for a leaf without annotations.
pub fn leaf_type(data_type: &DataType) -> Option<DataType> {
    spark_type(data_type, &mut Vec::new().into_iter().peekable())
}

fn spark_type(data_type: &DataType, leaves: &mut Annotations) -> Option<DataType> {
    use DataType::*;
    let is_enum = !data_type.is_nested() && leaves.next() == Some(Annotation::Enum);
    Some(match data_type {
        Binary if is_enum => Utf8,
        Null | Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 => data_type.clone(),
        Utf8 | Binary | Date32 | Decimal128(..) => data_type.clone(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        FixedSizeBinary(_) => Binary,
        Decimal256(precision @ ..=38, scale) => Decimal128(*precision, *scale),
        Timestamp(_, Some(_)) => timestamp(),
        Timestamp(_, None) => Timestamp(arrow::datatypes::TimeUnit::Microsecond, None),
        List(item) => DataType::new_list(spark_type(item.data_type(), leaves)?, true),
        Map(entries, _) => {
            let [key, value] = children(entries.data_type()) else { return None };
            map(spark_type(key.data_type(), leaves)?, spark_type(value.data_type(), leaves)?)
        }
        Struct(parts)
            if leaves.peek() == Some(&Annotation::PartOfVariant)
                && parts.find("metadata").is_some_and(|(_, it)| *it.data_type() == Binary) =>
        {
            leaves.nth(1);
            is_unshredded(parts).then(variant)?
        }
        Struct(fields) => {
            let field = |field: &FieldRef| {
                Some(Field::new(field.name(), spark_type(field.data_type(), leaves)?, true))
            };
            Struct(fields.iter().map(field).collect::<Option<Fields>>()?)
        }
        _ => return None,
    })
}
