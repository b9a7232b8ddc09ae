//! Runs operations as transactions on the log, which is many times quicker than SQL.
//!
//! Each row is a file that exists only in the log, and is named for what it holds.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{BooleanArray, Int64Array};
use arrow::datatypes::{DataType, Field, Schema};
use bayou_log::{Action, Add, Log, Metadata, Transaction, Version};
use bayou_storage::Location;
use bayou_types::{ColumnPath, ColumnStatistics, FileFilter, Result, Statistics};
use itertools::Itertools;

use super::model::{FIRST_ROWS, Kind, Operation, Row, Table};
use super::store::{Bug, Connection};

pub struct Client {
    log: Log,
    notes_reads: bool,
}

impl Client {
    pub fn new(connection: &Connection) -> Self {
        let (world, store) = (connection.world.clone(), Arc::new(connection.clone()));
        let notes_reads = world.bug != Some(Bug::ReadsNotNoted);
        let log = Log::new(Location::new(store, "t".into(), "sim://store"));
        Self { log: log.with_clock(move || world.now()), notes_reads }
    }

    pub async fn create(&self, properties: &[(&str, &str)]) -> Result<()> {
        let schema =
            Schema::new(["id", "p"].map(|n| Field::new(n, DataType::Int64, true)).to_vec());
        let properties = properties.iter().map(|(key, text)| (key.to_string(), text.to_string()));
        let mut txn = Transaction::new(&self.log, None)?;
        txn.update_metadata(Metadata::new(&schema, vec!["p".into()], properties.collect(), 0))?;
        txn.commit(Default::default(), self.adds(&FIRST_ROWS, 0, true)).await.map(drop)
    }

    pub async fn read(&self, version: Option<usize>) -> Result<Vec<Row>> {
        let snapshot = match version {
            Some(version) => self.log.snapshot_at(Version(version as i64)).await?,
            None => self.log.snapshot().await?,
        };
        Ok(snapshot.files(None).await?.iter().map(row).sorted().collect())
    }

    pub async fn write(&self, operation: Operation) -> Result<()> {
        loop {
            match self.attempt(operation).await {
                Err(error) if error.class == bayou_types::Error::ALREADY_WRITTEN => return Ok(()),
                Err(error) if error.is_file_conflict() && operation.kind != Kind::Overwrite => {}
                outcome => return outcome,
            }
        }
    }

    async fn attempt(&self, operation: Operation) -> Result<()> {
        let (Operation { tag, kind, id }, snapshot) = (operation, self.log.snapshot().await?);
        let mut txn = Transaction::new(&self.log, Some(snapshot.clone()))?;
        let filter: Option<Arc<dyn FileFilter>> = match kind {
            Kind::Tally | Kind::Optimize => None,
            _ => Some(Arc::new(Partition(id % 2))),
        };
        let mut old = match kind {
            Kind::Insert | Kind::Batch | Kind::SetProperty | Kind::Vacuum => Vec::new(),
            _ if self.notes_reads => txn.files_matching(filter).await?,
            _ => snapshot.files(filter.as_deref()).await?,
        };
        let before =
            Table { rows: old.iter().map(row).collect(), batch: snapshot.app_version("job") };
        let Table { rows: mut new, batch } = operation.applied_to(&before);
        if kind != Kind::Optimize {
            old.retain(|file| {
                let kept = new.iter().position(|new| *new == row(file));
                kept.map(|index| new.remove(index)).is_none()
            });
        }
        if let Some(version) = batch.filter(|_| batch != before.batch) {
            txn.set_app_version("job", version);
        }
        if kind == Kind::SetProperty {
            let mut metadata = snapshot.metadata().clone();
            metadata.configuration.insert("by".into(), tag.to_string());
            txn.update_metadata(metadata)?;
        } else if old.is_empty() && new.is_empty() {
            return Ok(());
        }
        let changes = kind != Kind::Optimize;
        let removes = old.iter().map(|file| Action::Remove(file.remove(self.log.now(), changes)));
        let actions = removes.chain(self.adds(&new, tag, changes)).collect();
        let user_metadata = Some(tag.to_string());
        txn.commit(bayou_log::Operation { user_metadata, ..Default::default() }, actions)
            .await
            .map(drop)
    }

    fn adds(&self, rows: &[Row], tag: usize, data_change: bool) -> Vec<Action> {
        let add = |(index, (id, value)): (usize, &Row)| Add {
            path: format!("{id}_{value}_{tag}_{index}"),
            partition_values: [("p".to_owned(), Some((id % 2).to_string()))].into(),
            size: 1,
            modification_time: self.log.now(),
            stats: Some(r#"{"numRecords":1}"#.into()),
            data_change,
            ..Add::default()
        };
        rows.iter().enumerate().map(add).map(Action::Add).collect()
    }
}

fn row(file: &Add) -> Row {
    file.path.split('_').map(|part| part.parse().unwrap()).next_tuple().unwrap()
}

#[derive(Debug)]
struct Partition(i64);

impl FileFilter for Partition {
    fn columns(&self) -> Vec<ColumnPath> {
        vec![vec!["p".into()]]
    }

    fn time_zone(&self) -> Tz {
        "+00:00".parse().unwrap()
    }

    fn keep(&self, stats: &Statistics) -> Result<BooleanArray> {
        let ColumnStatistics::Partition(values) = &stats.columns[0] else { panic!("no partition") };
        Ok(arrow::compute::kernels::cmp::eq(values, &Int64Array::new_scalar(self.0))?)
    }
}
