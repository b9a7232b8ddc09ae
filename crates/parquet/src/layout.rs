//! How a schema's columns become Parquet leaves.

use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use bayou_types::schema::{children, type_name, with_type};
use parquet::arrow::ArrowSchemaConverter;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::schema::types::SchemaDescriptor;

use super::Codec;
use crate::{Error, Result};

/// The columns of a file that we write.
#[derive(Debug)]
pub struct FileLayout {
    /// The columns as stored: Parquet has no place for void ones.
    pub schema: SchemaRef,
    /// Each stored column's index in the schema that was given.
    pub origins: Vec<usize>,
    pub descriptor: SchemaDescriptor,
    pub leaves: Vec<Leaf>,
    pub codec: Codec,
}

/// A primitive at the bottom of a column. Leaves are listed in Parquet's order.
#[derive(Clone, Debug, PartialEq)]
pub struct Leaf {
    /// Index of the top-level column.
    pub column: usize,
    /// Struct fields by name, in lower case; the parts of arrays and maps by position.
    pub path: Vec<String>,
    /// Whether each step of the path may be null, which decides the definition levels.
    pub optional: Vec<bool>,
    pub data_type: DataType,
}

impl FileLayout {
    /// `required` names the top-level columns to store without definition levels.
    pub fn new(schema: &Schema, codec: Codec, required: impl Fn(usize) -> bool) -> Result<Self> {
        let (mut origins, mut fields) = (Vec::new(), Vec::new());
        for (index, field) in schema.fields().iter().enumerate() {
            if let Some(data_type) = stored(field.data_type(), field.name())? {
                origins.push(index);
                fields.push(
                    field
                        .as_ref()
                        .clone()
                        .with_data_type(data_type)
                        .with_nullable(!required(index)),
                );
            }
        }
        if fields.is_empty() {
            let message = "Rows cannot be stored without a column that is neither void nor a partition column.";
            return Err(Error::invalid("DELTA_EMPTY_DATA", message));
        }
        let schema = Arc::new(Schema::new(fields));
        let converter =
            ArrowSchemaConverter::new().with_coerce_types(true).schema_root("spark_schema");
        let (descriptor, leaves) = (converter.convert(&schema)?, leaves(schema.fields()));
        Ok(Self { schema, origins, descriptor, leaves, codec })
    }

    pub fn leaves_of(&self, column: usize) -> Range<usize> {
        leaves_of(&self.leaves, column)
    }

    /// Whether our own encoder takes this column.
    pub fn is_own(&self, column: usize) -> bool {
        let is_own = |leaf: usize| {
            super::FlatEncoder::encodes(
                &self.leaves[leaf].data_type,
                &self.descriptor.column(leaf),
                self.codec,
            )
        };
        self.leaves_of(column).all(is_own)
    }

    pub fn properties(&self) -> WriterPropertiesBuilder {
        WriterProperties::builder().set_compression(self.codec.compression()).set_coerce_types(true)
    }
}

pub fn leaves_of(leaves: &[Leaf], column: usize) -> Range<usize> {
    leaves.partition_point(|leaf| leaf.column < column)
        ..leaves.partition_point(|leaf| leaf.column <= column)
}

pub fn leaves(fields: &Fields) -> Vec<Leaf> {
    let mut leaves = Vec::new();
    for (column, field) in fields.iter().enumerate() {
        let root =
            Leaf { column, path: Vec::new(), optional: Vec::new(), data_type: DataType::Null };
        descend(field, field.name().to_lowercase(), false, root, &mut leaves);
    }
    leaves
}

fn descend(field: &Field, step: String, is_entries: bool, mut leaf: Leaf, leaves: &mut Vec<Leaf>) {
    leaf.path.push(step);
    leaf.optional.push(field.is_nullable());
    let data_type = field.data_type();
    if !data_type.is_nested() {
        return leaves.push(Leaf { data_type: data_type.clone(), ..leaf });
    }
    let by_name = matches!(data_type, DataType::Struct(_)) && !is_entries;
    for (index, child) in children(data_type).iter().enumerate() {
        let step = if by_name { child.name().to_lowercase() } else { format!("[{index}]") };
        descend(child, step, matches!(data_type, DataType::Map(..)), leaf.clone(), leaves);
    }
}

/// The type without its void fields, or `None` if nothing is left.
fn stored(data_type: &DataType, column: &str) -> Result<Option<DataType>> {
    let refuse = |class| {
        let message = format!(
            "The column `{column}` cannot be stored: it holds {}. Cast it.",
            type_name(data_type)
        );
        Error::invalid(class, message)
    };
    let whole = |part: &FieldRef| match stored(part.data_type(), column)? {
        Some(data_type) => Ok(with_type(part, data_type)),
        None => Err(refuse("DELTA_COMPLEX_TYPE_COLUMN_CONTAINS_NULL_TYPE")),
    };
    Ok(match data_type {
        DataType::Null => None,
        DataType::Struct(fields) => {
            let field = |f: &FieldRef| {
                stored(f.data_type(), column).map(|t| t.map(|t| with_type(f, t))).transpose()
            };
            let fields = fields.iter().filter_map(field).collect::<Result<Fields>>()?;
            (!fields.is_empty()).then_some(DataType::Struct(fields))
        }
        DataType::List(item) => Some(DataType::List(whole(item)?)),
        DataType::Map(entries, sorted) => {
            let pair =
                children(entries.data_type()).iter().map(whole).collect::<Result<Fields>>()?;
            Some(DataType::Map(with_type(entries, DataType::Struct(pair)), *sorted))
        }
        DataType::Interval(_) | DataType::Duration(_) => {
            return Err(refuse("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE"));
        }
        other => Some(other.clone()),
    })
}
