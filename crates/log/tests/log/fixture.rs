//! A table in a temporary folder, whose log a test can write by hand or through transactions.

use std::fmt::Debug;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arrow::array::timezone::Tz;
use arrow::array::{BooleanArray, RecordBatch, Scalar};
use arrow::compute::kernels::cmp::{eq, gt_eq, lt_eq};
use arrow::compute::{and_kleene, cast, concat_batches};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_log::{
    Action, Add, DeletionVector, Log, Metadata, Operation, Snapshot, Transaction, Version,
};
use bayou_storage::Location;
use bayou_types::{ColumnPath, ColumnStatistics, FileFilter, Result, Statistics};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::{Value, json};
use tempfile::TempDir;

pub const DAY: i64 = 86_400_000;

pub struct Table {
    pub folder: TempDir,
    pub log: Log,
}

impl Table {
    pub fn absent() -> Self {
        let folder = TempDir::new().unwrap();
        let log = Log::new(Location::parse(folder.path().to_str().unwrap()).unwrap());
        Self { folder, log }
    }

    /// An empty table `(id BIGINT, p STRING)`, partitioned by `p`.
    pub async fn create(properties: &[(&str, &str)]) -> Self {
        let table = Self::absent();
        table.create_with(metadata(properties)).await.unwrap();
        table
    }

    pub async fn create_with(&self, metadata: Metadata) -> Result<Version> {
        let mut txn = Transaction::new(&self.log, None)?;
        txn.update_metadata(metadata)?;
        txn.commit(operation("CREATE TABLE"), Vec::new()).await
    }

    /// Versions 0 to `last`, with a checkpoint at each even one. Version n adds the file `fn`.
    pub async fn with_versions(last: i64) -> Self {
        let table = Self::create(&[("delta.checkpointInterval", "2")]).await;
        for n in 1..=last {
            table.append(&format!("f{n}")).await;
        }
        table
    }

    pub fn by_hand(protocol: Value, metadata: &Metadata) -> Self {
        let table = Self::absent();
        table.write(0, &[json!({ "protocol": protocol }), json!({ "metaData": metadata })]);
        table
    }

    pub async fn begin(&self) -> Transaction {
        Transaction::new(&self.log, Some(self.log.snapshot().await.unwrap())).unwrap()
    }

    pub async fn commit(&self, actions: Vec<Action>) -> Version {
        self.begin().await.commit(operation("WRITE"), actions).await.unwrap()
    }

    pub async fn append(&self, path: &str) -> Version {
        self.commit(vec![Action::Add(file(path, "a"))]).await
    }

    pub async fn alter(&self, change: impl FnOnce(Metadata) -> Metadata) -> Result<Version> {
        let mut txn = self.begin().await;
        txn.update_metadata(change(txn.metadata().unwrap().clone()))?;
        txn.commit(operation("ALTER"), Vec::new()).await
    }

    pub async fn append_rows(&self, path: &str, rows: i64) -> Version {
        self.commit(vec![Action::Add(counted(path, rows))]).await
    }

    pub async fn set(&self, properties: &[(&str, &str)]) -> Result<Version> {
        self.alter(|metadata| with_properties(metadata, properties)).await
    }

    pub async fn replace(&self, metadata: Metadata) -> Result<Version> {
        let mut txn = self.begin().await;
        txn.replace_metadata(Metadata { id: self.metadata().await.id, ..metadata })?;
        let files = txn.files_matching(None).await?;
        let removes = files.iter().map(|file| Action::Remove(file.remove(self.log.now(), true)));
        txn.commit(operation("REPLACE TABLE"), removes.collect()).await
    }

    pub fn store_vector(&self, rows: &[u64]) -> DeletionVector {
        let (name, bytes, mut vectors) =
            DeletionVector::encode(uuid::Uuid::new_v4(), &[rows.iter().collect()]).unwrap();
        fs::write(self.folder.path().join(name), bytes).unwrap();
        vectors.remove(0)
    }

    /// Makes `rows` the deleted ones of a file.
    pub async fn mark(&self, mut txn: Transaction, path: &str, rows: &[u64]) -> Result<Version> {
        let old = txn.files_matching(None).await?.into_iter().find(|f| f.path == path).unwrap();
        let new = old.with_deletion_vector(self.store_vector(rows), old.num_records().unwrap());
        let actions = vec![Action::Remove(old.remove(self.log.now(), true)), Action::Add(new)];
        txn.commit(operation("DELETE"), actions).await
    }

    /// Stops the table's clock this much later.
    pub fn wait(&mut self, millis: i64) {
        let then = self.log.now() + millis;
        self.log = self.log.clone().with_clock(move || then);
    }

    pub async fn metadata(&self) -> Metadata {
        self.reopen().await.unwrap().metadata().clone()
    }

    /// A commit's actions of one kind.
    pub fn actions(&self, version: i64, kind: &str) -> Vec<Value> {
        self.read(version).iter().filter_map(|line| line.get(kind).cloned()).collect()
    }

    /// The latest version, as a new process would see it.
    pub async fn reopen(&self) -> Result<Arc<Snapshot>> {
        Log::new(self.log.location().clone()).snapshot().await
    }

    pub async fn live(&self) -> Vec<String> {
        paths(&self.reopen().await.unwrap(), None).await
    }

    pub fn log_file(&self, name: &str) -> PathBuf {
        self.folder.path().join("_delta_log").join(name)
    }

    pub fn file(&self, version: i64, suffix: &str) -> PathBuf {
        self.log_file(&format!("{version:020}.{suffix}"))
    }

    pub fn write(&self, version: i64, actions: &[Value]) {
        fs::create_dir_all(self.log_file("")).unwrap();
        let lines: String = actions.iter().map(|action| format!("{action}\n")).collect();
        fs::write(self.file(version, "json"), lines).unwrap();
    }

    pub fn read(&self, version: i64) -> Vec<Value> {
        let text = fs::read_to_string(self.file(version, "json")).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn delete_commits(&self, versions: impl IntoIterator<Item = i64>) {
        versions
            .into_iter()
            .for_each(|version| fs::remove_file(self.file(version, "json")).unwrap());
    }

    pub fn set_time(&self, version: i64, millis: i64) {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(millis.try_into().unwrap());
        fs::File::open(self.file(version, "json")).unwrap().set_modified(time).unwrap();
    }

    pub fn read_checkpoint(&self, version: i64) -> RecordBatch {
        let file = fs::File::open(self.file(version, "checkpoint.parquet")).unwrap();
        let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
        let schema = reader.schema().clone();
        concat_batches(&schema, &reader.build().unwrap().map(|b| b.unwrap()).collect::<Vec<_>>())
            .unwrap()
    }

    pub fn write_parquet(&self, version: i64, suffix: &str, rows: &RecordBatch) {
        let file = fs::File::create(self.file(version, suffix)).unwrap();
        let mut writer = ArrowWriter::try_new(file, rows.schema(), None).unwrap();
        writer.write(rows).unwrap();
        writer.close().unwrap();
    }
}

pub fn schema(columns: &[(&str, DataType)]) -> Schema {
    Schema::new(
        columns.iter().map(|(name, t)| Field::new(*name, t.clone(), true)).collect::<Vec<_>>(),
    )
}

pub fn metadata(properties: &[(&str, &str)]) -> Metadata {
    let schema = schema(&[("id", DataType::Int64), ("p", DataType::Utf8)]);
    with_properties(Metadata::new(&schema, vec!["p".into()], Default::default(), 0), properties)
}

pub fn with_properties(mut metadata: Metadata, properties: &[(&str, &str)]) -> Metadata {
    metadata.configuration.extend(properties.iter().map(|(k, v)| (k.to_string(), v.to_string())));
    metadata
}

pub fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_string()).collect()
}

pub fn unpartitioned(schema: &Schema) -> Metadata {
    Metadata::new(schema, Vec::new(), Default::default(), 0)
}

pub fn legacy(reader: i32, writer: i32) -> Value {
    json!({ "minReaderVersion": reader, "minWriterVersion": writer })
}

pub fn listing(readers: &[&str], writers: &[&str]) -> Value {
    let writers = [readers, writers].concat();
    json!({ "minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": readers, "writerFeatures": writers })
}

pub fn operation(name: &str) -> Operation {
    Operation { name: name.into(), ..Operation::default() }
}

pub fn file(path: &str, partition: &str) -> Add {
    let partition_values = [("p".to_owned(), Some(partition.to_owned()))].into();
    Add { path: path.into(), partition_values, size: 1, data_change: true, ..Add::default() }
}

pub fn counted(path: &str, rows: i64) -> Add {
    Add { stats: Some(json!({ "numRecords": rows }).to_string()), ..file(path, "a") }
}

pub fn add(path: &str) -> Value {
    json!({ "add": file(path, "a") })
}

pub fn remove(path: &str) -> Value {
    json!({ "remove": { "path": path, "deletionTimestamp": i64::MAX, "dataChange": true } })
}

pub async fn paths(snapshot: &Snapshot, filter: Option<&dyn FileFilter>) -> Vec<String> {
    snapshot.files(filter).await.unwrap().into_iter().map(|file| file.path).collect()
}

pub fn class<T: Debug>(result: Result<T>) -> String {
    result.unwrap_err().class.into_owned()
}

/// `column = value`. It remembers the last statistics that it was shown.
#[derive(Debug)]
pub struct Equals {
    column: String,
    value: &'static str,
    pub seen: Mutex<Option<Statistics>>,
}

pub fn equals(column: &str, value: &'static str) -> Equals {
    Equals { column: column.into(), value, seen: Mutex::default() }
}

impl FileFilter for Equals {
    fn columns(&self) -> Vec<ColumnPath> {
        vec![self.column.split('.').map(str::to_owned).collect()]
    }

    fn time_zone(&self) -> Tz {
        "UTC".parse().unwrap()
    }

    fn keep(&self, stats: &Statistics) -> Result<BooleanArray> {
        *self.seen.lock().unwrap() = Some(stats.clone());
        let value = |data_type| {
            cast(&arrow::array::StringArray::from(vec![self.value]), data_type).map(Scalar::new)
        };
        Ok(match &stats.columns[0] {
            ColumnStatistics::Partition(values) => eq(values, &value(values.data_type())?)?,
            ColumnStatistics::Bounds { min, max, .. } => {
                let value = value(min.data_type())?;
                and_kleene(&lt_eq(min, &value)?, &gt_eq(max, &value)?)?
            }
        })
    }
}
