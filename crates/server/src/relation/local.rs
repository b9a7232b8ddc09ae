//! Rows that the client sends: `createDataFrame`, and the results of commands coming back.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{Schema, SchemaRef};
use bayou_spark::plan::{Local, Node};
use bayou_types::schema::plain_schema;
use bytes::Bytes;

use crate::client::Client;
use crate::error::malformed;
use crate::transport::decode;
use crate::{Error, Result, batches, proto, types};

pub fn inline(local: &proto::LocalRelation) -> Result<Node> {
    from_streams(local.data.iter().cloned().map(Ok), local.schema.as_deref())
}

/// Spark 4.0's client uploads large data as one whole message.
pub fn uploaded(client: &Client, cached: &proto::CachedLocalRelation) -> Result<Node> {
    inline(&decode(client.artifacts.cached(&cached.hash)?)?)
}

pub fn chunked(client: &Client, chunks: &proto::ChunkedCachedLocalRelation) -> Result<Node> {
    let read = |hash: &String| client.artifacts.cached(hash);
    let schema = chunks.schema_hash.as_ref().map(read).transpose()?;
    let schema = schema.as_deref().map(str::from_utf8).transpose().map_err(malformed)?;
    from_streams(chunks.data_hashes.iter().map(read), schema)
}

/// Rows that are already in memory, under a declared schema whose columns match by position.
pub fn rows(schema: SchemaRef, batches: &[RecordBatch]) -> Result<Node> {
    let plain = Arc::new(plain_schema(&schema));
    let batches = batches.iter().map(|batch| conform(batch, &plain)).collect::<Result<_>>()?;
    Ok(Node::Local(Local { schema, batches }))
}

fn from_streams(
    streams: impl Iterator<Item = Result<Bytes>>,
    schema: Option<&str>,
) -> Result<Node> {
    let mut schema = schema.map(types::parse_schema).transpose()?;
    let mut batches = Vec::new();
    for stream in streams {
        let (sent, part) = batches::decode(&stream?)?;
        batches.extend(part);
        if schema.is_none() {
            schema = Some(Schema::new(types::fields_from_arrow(sent.fields())?));
        }
    }
    let schema = schema.ok_or_else(|| malformed("local data has neither rows nor a schema"))?;
    rows(Arc::new(schema), &batches)
}

fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let (sent, declared) = (batch.num_columns(), schema.fields().len());
    if sent != declared {
        return Err(malformed(format_args!("local data has {sent} columns, not {declared}")));
    }
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    let columns = batch.columns().iter().zip(schema.fields()).map(|(column, field)| {
        cast_with_options(column, field.data_type(), &strict).map_err(|cause| {
            let message = format!("The local column `{}` does not fit: {cause}.", field.name());
            Error::invalid("INVALID_COLUMN_OR_FIELD_DATA_TYPE", message)
        })
    });
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let columns = columns.collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}
