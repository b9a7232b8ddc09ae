//! DESCRIBE HISTORY and DESCRIBE DETAIL.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType::{self, Boolean, Int32, Int64, Utf8};
use bayou_log::Log;
use bayou_types::schema::{map, timestamp};
use serde_json::{Value, json};

use super::report::{self, field, fields, structure};
use crate::{Result, Table};

/// The newest `limit` commits, newest first.
pub async fn history(log: &Log, limit: Option<usize>) -> Result<RecordBatch> {
    let mut rows = Vec::new();
    for (version, mut info) in log.history(limit).await? {
        let properties = info.operation_parameters.as_mut().and_then(|it| it.get_mut("properties"));
        if let Some(Some(text)) = properties
            && let Ok(properties) = serde_json::from_str(text)
            && let shown = bayou_storage::shown_properties(&properties)
            && shown != properties
        {
            *text = serde_json::to_string(&shown)?;
        }
        let mut row = serde_json::to_value(info)?;
        if let Value::Object(row) = &mut row {
            let millis = row.get("timestamp").and_then(Value::as_i64);
            row.insert("version".into(), version.0.into());
            row.insert("timestamp".into(), micros(millis));
        }
        rows.push(row);
    }
    let job = fields("jobId jobName jobRunId runId jobOwnerId triggerType", &Utf8);
    let columns = [
        vec![field("version", Int64), field("timestamp", timestamp())],
        fields("userId userName operation", &Utf8),
        vec![
            field("operationParameters", text_map()),
            structure("job", job),
            structure("notebook", fields("notebookId", &Utf8)),
            field("clusterId", Utf8),
            field("readVersion", Int64),
            field("isolationLevel", Utf8),
            field("isBlindAppend", Boolean),
            field("operationMetrics", text_map()),
        ],
        fields("userMetadata engineInfo", &Utf8),
    ];
    report::rows(columns.concat(), &rows)
}

/// One row about the table. `name` is its name in the catalog, if it has one.
pub async fn detail(table: &Table, name: Option<String>) -> Result<RecordBatch> {
    let (snapshot, metadata) = (&table.snapshot, table.snapshot.metadata());
    let files = snapshot.files(None).await?;
    let row = json!({
        "format": "delta",
        "id": metadata.id,
        "name": name.or_else(|| metadata.name.clone()),
        "description": metadata.description,
        "location": snapshot.location().to_string(),
        "createdAt": micros(metadata.created_time),
        "lastModified": micros(Some(snapshot.timestamp())),
        "partitionColumns": metadata.partition_columns,
        "clusteringColumns": snapshot.clustering_columns()?.iter().flatten().map(|path| path.join(".")).collect::<Vec<_>>(),
        "numFiles": files.len(),
        "sizeInBytes": crate::job::total_size(&files),
        "properties": bayou_storage::shown_properties(&metadata.configuration),
        "minReaderVersion": snapshot.protocol().min_reader_version,
        "minWriterVersion": snapshot.protocol().min_writer_version,
        "tableFeatures": snapshot.features(),
    });
    let texts = DataType::new_list(Utf8, true);
    let columns = [
        fields("format id name description location", &Utf8),
        fields("createdAt lastModified", &timestamp()),
        fields("partitionColumns clusteringColumns", &texts),
        fields("numFiles sizeInBytes", &Int64),
        fields("properties", &text_map()),
        fields("minReaderVersion minWriterVersion", &Int32),
        fields("tableFeatures", &texts),
    ];
    report::rows(columns.concat(), &[row])
}

fn text_map() -> DataType {
    map(Utf8, Utf8)
}

fn micros(millis: Option<i64>) -> Value {
    millis.and_then(|millis| millis.checked_mul(1000)).into()
}
