//! A snapshot's actions as the rows of a checkpoint.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, MapArray, RecordBatch, StructArray,
    new_null_array,
};
use arrow::compute::filter;
use arrow::datatypes::DataType::{Boolean, Int32, Int64, Struct, Utf8};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use arrow::json::ReaderBuilder;

use crate::files::Block;
use crate::files::columns::{self, ADD, REMOVE, fields, text_map};
use crate::properties::cutoff;
use crate::stats::{Leaf, Parser, structure};
use crate::{Action, AppVersion, Properties, Result, Snapshot, partition};

/// The actions that are not about files, without the application versions that have expired.
pub(super) fn head_actions(snapshot: &Snapshot, properties: &Properties, now: i64) -> Vec<Action> {
    let retention = properties.app_version_retention;
    let is_recent =
        |app: &&AppVersion| retention.is_none_or(|r| app.last_updated > Some(cutoff(now, r)));
    let mut actions = vec![
        Action::Protocol(snapshot.protocol().clone()),
        Action::Metadata(snapshot.metadata().clone()),
    ];
    actions.extend(
        snapshot.app_versions().into_values().filter(is_recent).cloned().map(Action::AppVersion),
    );
    actions.extend(snapshot.domains().cloned().map(Action::DomainMetadata));
    actions
}

/// Makes the rows of one checkpoint, whose columns depend on the table's properties.
pub(super) struct Rows {
    pub schema: SchemaRef,
    adds: AddColumns,
    /// Tombstones up to this time are left out.
    expired: i64,
}

impl Rows {
    pub fn new(snapshot: &Snapshot, properties: &Properties, now: i64) -> Result<Self> {
        let adds = AddColumns::new(snapshot, properties)?;
        let add = adds.convert(&StructArray::new_null(ADD.clone(), 0))?.data_type().clone();
        let files = fields([("add", add), ("remove", Struct(REMOVE.clone()))]);
        // A V2 checkpoint's Parquet file is a sidecar, which holds nothing else.
        let head = if properties.v2_checkpoints { Fields::empty() } else { head_fields() };
        let schema = Arc::new(Schema::new(files.iter().chain(&head).cloned().collect::<Fields>()));
        Ok(Self { schema, adds, expired: cutoff(now, properties.deleted_file_retention) })
    }

    pub fn head(&self, actions: &[Action]) -> Result<Option<RecordBatch>> {
        let builder = ReaderBuilder::new(self.schema.clone()).with_batch_size(actions.len());
        let mut decoder = builder.build_decoder()?;
        for action in actions {
            decoder.decode(&serde_json::to_vec(action)?)?;
        }
        Ok(decoder.flush()?)
    }

    /// The block's live files, and its tombstones.
    pub fn files(&self, block: &Block) -> Result<[RecordBatch; 2]> {
        let tombstones = block.tombstones()?;
        let times: &Int64Array = columns::column(&tombstones, "deletionTimestamp")?;
        let is_recent: BooleanArray =
            times.iter().map(|time| Some(time.unwrap_or(0) > self.expired)).collect();
        let tombstones = filter(&tombstones, &is_recent)?;
        let adds = self.adds.convert(&block.live_adds()?)?;
        Ok([self.rows_of("add", &adds)?, self.rows_of("remove", tombstones.as_struct())?])
    }

    /// The rows for one kind of file action. As in Spark's, none of them changes data.
    fn rows_of(&self, action: &str, actions: &StructArray) -> Result<RecordBatch> {
        let count = actions.len();
        let field_column = |(field, column): (&FieldRef, &ArrayRef)| match field.name().as_str() {
            "dataChange" => Arc::new(BooleanArray::from(vec![false; count])) as ArrayRef,
            _ => column.clone(),
        };
        let columns = actions.fields().iter().zip(actions.columns()).map(field_column).collect();
        let actions: ArrayRef =
            Arc::new(StructArray::try_new(actions.fields().clone(), columns, None)?);
        let column = |field: &FieldRef| {
            if field.name() == action {
                actions.clone()
            } else {
                new_null_array(field.data_type(), count)
            }
        };
        let columns = self.schema.fields().iter().map(column).collect();
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

fn head_fields() -> Fields {
    let texts = || DataType::List(Arc::new(Field::new("element", Utf8, true)));
    let txn = fields([("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)]);
    let metadata = fields([
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", Struct(fields([("provider", Utf8), ("options", text_map())]))),
        ("schemaString", Utf8),
        ("partitionColumns", texts()),
        ("configuration", text_map()),
        ("createdTime", Int64),
    ]);
    let protocol = fields([
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", texts()),
        ("writerFeatures", texts()),
    ]);
    let domain = fields([("domain", Utf8), ("configuration", Utf8), ("removed", Boolean)]);
    fields([
        ("txn", Struct(txn)),
        ("metaData", Struct(metadata)),
        ("protocol", Struct(protocol)),
        ("domainMetadata", Struct(domain)),
    ])
}

/// The forms in which `add` holds statistics and partition values.
struct AddColumns {
    keeps_json: bool,
    /// With the partition columns under their physical names.
    parsed: Option<(Parser, Fields)>,
}

impl AddColumns {
    fn new(snapshot: &Snapshot, properties: &Properties) -> Result<Self> {
        if !properties.checkpoint_stats_as_struct {
            // A file with a deletion vector must keep its row count in one form or the other.
            let keeps_json =
                properties.checkpoint_stats_as_json || snapshot.supports("deletionVectors");
            return Ok(Self { keeps_json, parsed: None });
        }
        let metadata = snapshot.metadata();
        let (partition, data) = metadata.physical_fields(snapshot.schema())?;
        let leaves = metadata.indexed_columns()?.into_iter().map(|path| Leaf::find(&data, path));
        let parsed = Some((Parser::new(leaves.collect()), partition));
        Ok(Self { keeps_json: properties.checkpoint_stats_as_json, parsed })
    }

    fn convert(&self, adds: &StructArray) -> Result<StructArray> {
        let names = adds.fields().iter().map(|field| field.name().as_str());
        let mut members: Vec<_> = names.zip(adds.columns().iter().cloned()).collect();
        members.retain(|(name, _)| self.keeps_json || *name != "stats");
        if let Some((parser, partition)) = &self.parsed {
            if !partition.is_empty() {
                let values = typed(columns::column(adds, "partitionValues")?, partition)?;
                members.push(("partitionValues_parsed", Arc::new(values)));
            }
            members
                .push(("stats_parsed", Arc::new(parser.parse(columns::column(adds, "stats")?)?)));
        }
        let (fields, columns) = structure(members);
        Ok(StructArray::try_new(fields, columns, None)?)
    }
}

/// A checkpoint has no session, so a timestamp that was logged without a zone is taken as UTC.
fn typed(values: &MapArray, partition: &Fields) -> Result<StructArray> {
    let utc = "UTC".parse()?;
    let mut members = Vec::new();
    for field in partition {
        let texts = (0..values.len()).map(|row| columns::entry(values, row, field.name()));
        let column = partition::parse(&texts.collect::<Vec<_>>(), field.data_type(), utc)?;
        members.push((field.name().as_str(), column));
    }
    let (fields, columns) = structure(members);
    Ok(StructArray::try_new(fields, columns, None)?)
}
