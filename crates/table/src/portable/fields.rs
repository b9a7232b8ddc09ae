//! Serde for the fields whose types have none of their own. Each module is for `#[serde(with)]`.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use bayou_storage::Location;
use datafusion::common::ScalarValue;
use datafusion::error::DataFusionError;
use itertools::Itertools;
use object_store::path::Path;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_bytes::ByteBuf;

use super::{Site, TRANSFER};
use crate::scan::DataFile;
use crate::write::Staged;
use crate::{Description, Error, Format, Result};

fn site() -> Result<Site> {
    TRANSFER.try_with(|it| it.site.clone()).map_err(|_| Error::internal("there is no site"))
}

/// A module that sends a `$own` as a `$sent`.
macro_rules! sent_as {
    ($name:ident, $own:ty, $sent:ty, $pack:expr, $unpack:expr) => {
        pub mod $name {
            use super::*;

            pub fn serialize<S: Serializer>(own: &$own, out: S) -> Result<S::Ok, S::Error> {
                let pack: fn(&$own) -> Result<$sent> = $pack;
                let said = |error| ser::Error::custom(DataFusionError::from(error).message());
                pack(own).map_err(said)?.serialize(out)
            }

            pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<$own, D::Error> {
                let unpack: fn($sent) -> Result<$own> = $unpack;
                unpack(<$sent>::deserialize(from)?).map_err(de::Error::custom)
            }
        }
    };
}

/// Rows, in Arrow's own format.
#[derive(Serialize, Deserialize)]
pub struct Batch(#[serde(with = "batch")] pub RecordBatch);

sent_as!(batch, RecordBatch, ByteBuf, write_batch, read_batch);

fn write_batch(batch: &RecordBatch) -> Result<ByteBuf> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?.into())
}

fn read_batch(bytes: ByteBuf) -> Result<RecordBatch> {
    let batch = StreamReader::try_new(bytes.as_slice(), None)?.next();
    Ok(batch.ok_or_else(|| ArrowError::IpcError("there is no batch".into()))??)
}

sent_as!(schema, SchemaRef, Batch, |own| Ok(Batch(RecordBatch::new_empty(own.clone()))), |sent| {
    Ok(sent.0.schema())
});

sent_as!(
    data_type,
    DataType,
    Batch,
    |own| {
        let schema = Schema::new(vec![Field::new("", own.clone(), true)]);
        Ok(Batch(RecordBatch::new_empty(schema.into())))
    },
    |sent| {
        let data_type = sent.0.columns().first().map(|column| column.data_type().clone());
        data_type.ok_or_else(|| Error::internal("there is no type"))
    }
);

sent_as!(zone, Tz, String, |own| Ok(own.to_string()), |sent| Ok(sent.parse()?));

sent_as!(path, Path, String, |own| Ok(own.to_string()), |sent| {
    Ok(Path::parse(sent).map_err(object_store::Error::from)?)
});

sent_as!(location, Location, String, |own| site()?.url_of(own), |sent| site()?.locate(&sent));

sent_as!(format, Arc<dyn Format>, Description, |own| Ok(own.description()), |sent| sent.format());

sent_as!(
    staged,
    Arc<Staged>,
    (String, u64),
    |own| Ok((site()?.url_of(&own.location)?, own.mark)),
    |(url, mark)| {
        let staged = Arc::new(Staged::marked(&site()?.locate(&url)?, mark));
        Ok(TRANSFER.with(|transfer| transfer.staged.get_or_init(|| staged).clone()))
    }
);

sent_as!(files, Vec<DataFile>, (Vec<DataFile>, Vec<Batch>), |own| pack_files(own), unpack_files);

/// Partition values go apart from their files, a column at a time.
fn pack_files(files: &[DataFile]) -> Result<(Vec<DataFile>, Vec<Batch>)> {
    let column = |slot: usize| {
        let values = files.iter().filter_map(|file| file.partition.get(slot).cloned());
        Ok::<_, Error>(Batch(RecordBatch::try_from_iter([(
            "",
            ScalarValue::iter_to_array(values)?,
        )])?))
    };
    let slots = 0..files.first().map_or(0, |file| file.partition.len());
    Ok((files.to_vec(), slots.map(column).try_collect()?))
}

fn unpack_files((mut files, columns): (Vec<DataFile>, Vec<Batch>)) -> Result<Vec<DataFile>> {
    for column in columns.iter().flat_map(|Batch(batch)| batch.columns()) {
        for (row, file) in files.iter_mut().enumerate() {
            file.partition.push(ScalarValue::try_from_array(column, row)?);
        }
    }
    Ok(files)
}
