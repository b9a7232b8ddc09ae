//! Delta tables.

pub(crate) mod feed;
mod report;
mod stream;
mod write;

use arrow::datatypes::Field;
use async_trait::async_trait;
use bayou_log::{Log, Snapshot, Version};
use bayou_spark::TimeTravel;
use bayou_spark::options::OptionSet;
use bayou_spark::plan::{CreateTable, Insert, PartitionSpec, ReadOptions, Save};
use bayou_table::{CommandContext, InputRows, Insertion, Notes, Table, TableDefinition};
use bayou_types::schema::to_json;

use self::stream::DeltaReader;
use crate::stream::{StreamReader, Written};
use crate::{Error, ErrorKind, Result, Scanned, Source, SourceTable, WriteOptions};

pub(crate) use self::feed::{moment, range};
pub use self::report::detail;
pub(crate) use self::report::report;
pub use self::write::clone;

/// Options that change what Delta reads, and that we lack.
const LACKING: [&str; 4] =
    ["ignoreMissingFiles", "ignoreCorruptFiles", "datetimeRebaseMode", "int96RebaseMode"];

pub(crate) struct DeltaSource;

#[async_trait]
impl Source for DeltaSource {
    fn name(&self) -> &str {
        TableDefinition::DELTA
    }

    async fn infer(
        &self,
        table: &SourceTable,
        declared: &[Field],
        cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        if !declared.is_empty() {
            let message = "A Delta table's log has its columns. Leave them out.";
            return Err(Error::invalid("DELTA_UNSUPPORTED_SCHEMA_DURING_READ", message));
        }
        OptionSet::new(self.name(), &table.definition.options).refuse_the_rest()?;
        let snapshot = table.delta(cx).await?.snapshot;
        Ok(TableDefinition {
            schema: Some(to_json(snapshot.schema())),
            partition_columns: snapshot.metadata().partition_columns.clone(),
            notes: notes(&snapshot)?,
            ..table.definition.clone()
        })
    }

    async fn scan(
        &self,
        table: &SourceTable,
        travel: Option<TimeTravel>,
        read: &ReadOptions,
        cx: CommandContext<'_>,
    ) -> Result<Scanned> {
        let (mut options, zone) = (OptionSet::new(self.name(), &read.given), cx.options.time_zone);
        let changes = range(&mut options, travel.is_some(), cx)?;
        options.refuse_only(&LACKING)?;
        let log = table.log(cx)?;
        let snapshot = match travel {
            None => cx.versions.snapshot(&log).await?,
            Some(travel) => log.snapshot_at(version(&log, travel).await?).await?,
        };
        let declared = snapshot.schema().fields().clone();
        let rows = match changes {
            Some((start, end)) => {
                bayou_table::changes(&log, start, end, cx.options.future_changes, zone).await?
            }
            None => Table::provider(snapshot, zone)?,
        };
        Ok(Scanned { rows, declared })
    }

    async fn create(
        &self,
        table: &SourceTable,
        create: &CreateTable,
        rows: Option<InputRows>,
        cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        write::create(table, create, rows, cx)
            .await
            .map(|()| TableDefinition::of_format(self.name()))
    }

    async fn save(
        &self,
        table: &SourceTable,
        save: &Save,
        cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        write::save(table, save, cx).await.map(|()| TableDefinition::of_format(self.name()))
    }

    async fn insert(
        &self,
        table: &SourceTable,
        insert: &Insert,
        cx: CommandContext<'_>,
    ) -> Result<()> {
        let options = WriteOptions::new(self.name(), &insert.options, &insert.hints, cx)?;
        let insertion = Insertion::of(insert, options.over(cx)).await?;
        bayou_table::insert(&table.delta(cx).await?, insertion, options.over(cx)).await
    }

    async fn truncate(
        &self,
        table: &SourceTable,
        partition: &PartitionSpec,
        cx: CommandContext<'_>,
    ) -> Result<()> {
        bayou_table::truncate(&table.delta(cx).await?, partition, cx).await
    }

    async fn stream(
        &self,
        table: &SourceTable,
        read: &ReadOptions,
        cx: CommandContext<'_>,
    ) -> Result<(Box<dyn StreamReader>, Scanned)> {
        DeltaReader::open(table, OptionSet::new("readStream", &read.given), cx).await
    }

    fn takes_streams(&self) -> bool {
        true
    }

    async fn written(
        &self,
        table: &SourceTable,
        query: &str,
        cx: CommandContext<'_>,
    ) -> Result<Written> {
        let nothing = Written { remembers: true, ..Written::to(self.name()) };
        let snapshot = match table.log(cx)?.snapshot().await {
            Err(error) if error.kind == ErrorKind::NotFound => return Ok(nothing),
            snapshot => snapshot?,
        };
        let (metadata, last_batch) = (snapshot.metadata(), snapshot.app_version(query));
        let forgets = metadata.properties()?.app_version_retention.is_some();
        Ok(Written { table: Some(metadata.id.clone()), last_batch, forgets, ..nothing })
    }
}

/// The properties as Delta shows them, with the protocol among them.
fn notes(snapshot: &Snapshot) -> Result<Notes> {
    let (metadata, protocol) = (snapshot.metadata(), snapshot.protocol());
    let mut properties = metadata.configuration.clone();
    properties.insert("delta.minReaderVersion".into(), protocol.min_reader_version.to_string());
    properties.insert("delta.minWriterVersion".into(), protocol.min_writer_version.to_string());
    for feature in protocol.writer_features.iter().flatten() {
        properties.insert(format!("delta.feature.{feature}"), "supported".into());
    }
    if let Some(columns) = snapshot.clustering_columns()? {
        properties.insert("clusteringColumns".into(), serde_json::json!(columns).to_string());
    }
    Ok(Notes { comment: metadata.description.clone(), properties })
}

pub async fn version(log: &Log, travel: TimeTravel) -> Result<Version> {
    Ok(match travel {
        TimeTravel::Version(version) => Version(version),
        TimeTravel::Timestamp(micros) => log.version_at(micros.div_euclid(1000)).await?,
    })
}

pub fn delta_only(what: &str) -> Error {
    let message = format!("{what} needs a Delta table. Create the table USING delta.");
    Error::unsupported("UNSUPPORTED_FEATURE.TABLE_OPERATION", message)
}
