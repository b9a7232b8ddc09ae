//! Spark's `binaryFile` format: each file is a row, with its path, time, length and bytes.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use bayou_spark::types;
use bayou_types::batch::batch_of;
use bayou_types::same_name;
use futures::stream::{self, BoxStream, StreamExt};
use object_store::ObjectStoreExt;

use super::sequential::check_unchanged;
use super::{Encoder, FileRead, Format};
use crate::format::Description;
use crate::{Error, Result};

#[derive(Debug)]
pub(super) struct Binary;

impl Binary {
    pub fn schema() -> Schema {
        Schema::new(vec![
            Field::new("path", DataType::Utf8, true),
            Field::new("modificationTime", types::timestamp(), true),
            Field::new("length", DataType::Int64, true),
            Field::new("content", DataType::Binary, true),
        ])
    }

    pub fn has(field: &Field) -> bool {
        let is_it = |own: &Field| {
            same_name(own.name(), field.name()) && own.data_type() == field.data_type()
        };
        Self::schema().fields().iter().any(|own| is_it(own))
    }
}

#[async_trait]
impl Format for Binary {
    fn extension(&self) -> String {
        String::new()
    }

    fn description(&self) -> Description {
        Description::Binary
    }

    async fn read(&self, read: FileRead) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (wanted, mut columns) = (Arc::new(read.schema.project(&read.projection)?), Vec::new());
        for field in wanted.fields() {
            columns.push(column(&read, field.data_type()).await?);
        }
        Ok(stream::iter([Ok(batch_of(wanted, columns, 1)?)]).boxed())
    }

    fn encoder(&self, _: &SchemaRef) -> Result<Box<dyn Encoder>> {
        let message = "The format binaryFile can only be read. Write delta or parquet.";
        Err(Error::unsupported("UNSUPPORTED_FEATURE", message))
    }
}

/// No two of the columns have the same type.
async fn column(read: &FileRead, data_type: &DataType) -> Result<ArrayRef> {
    Ok(match data_type {
        // Spark writes a local path with one slash.
        DataType::Utf8 => Arc::new(StringArray::from(vec![read.url.replace("file:///", "file:/")])),
        DataType::Int64 => Arc::new(Int64Array::from(vec![read.size.cast_signed()])),
        DataType::Binary if i32::try_from(read.size).is_err() => {
            let message = format!("{} is larger than a value can be, which is 2 GB.", read.url);
            return Err(Error::unsupported("FAILED_READ_FILE.NO_HINT", message));
        }
        DataType::Binary => {
            let file = read.location.store().get(&read.path).await?;
            check_unchanged(&file.meta, read.size)?;
            Arc::new(BinaryArray::from_iter_values([file.bytes().await?]))
        }
        time => {
            let micros = vec![read.modified_millis.saturating_mul(1000)];
            Arc::new(TimestampMicrosecondArray::from(micros).with_data_type(time.clone()))
        }
    })
}
