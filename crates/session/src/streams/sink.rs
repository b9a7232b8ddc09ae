//! Where a stream's rows go.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use bayou_spark::plan::{
    Command, CreateMode, CreateView, Local, Node, Provided, Save, SaveMode, Spool,
};
use bayou_spark::stream::watched;
use bayou_spark::types;
use bayou_storage::Location;
use bayou_types::batch::batch_of;
use bayou_types::{Name, same_name};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::datasource::ViewTable;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;

use super::binding::Held;
use super::operators::execute;
use super::{Count, EachBatch, OutputMode, WriteStream, refused};
use crate::commands::{LOADER, split_location};
use crate::formats::Options;
use crate::scope::Scope;
use crate::settings::DEFAULT_FORMAT;
use crate::{Error, ErrorKind, Result, Rows, Session, render};

pub enum Sink {
    Delta(Box<DeltaSink>),
    Function(Box<dyn EachBatch>),
    Memory(Arc<MemTable>),
    Console { most: usize, truncate: usize },
    Nothing,
}

pub struct DeltaSink {
    /// Each batch's write, but for its rows and its number.
    save: Save,
    table: Option<Name>,
    location: Option<Location>,
}

impl Sink {
    /// Checks the request, and changes nothing.
    pub async fn new(
        request: &mut WriteStream,
        columns: &SchemaRef,
        scope: &Scope<'_>,
    ) -> Result<Self> {
        let has_layout = !request.partitioned_by.is_empty() || !request.clustered_by.is_empty();
        if let Some(function) = request.each_batch.take() {
            if has_layout || request.table.is_some() {
                return Err(refused("foreachBatch takes no partitionBy, clusterBy or toTable."));
            }
            return Ok(Self::Function(function));
        }
        let existing = match &request.table {
            Some(name) => scope.table(name, "toTable").await.ok(),
            None => None,
        };
        let format = (request.format.clone())
            .or_else(|| Some(existing.as_ref()?.storage.format_name().to_owned()))
            .or_else(|| scope.state.settings.get(DEFAULT_FORMAT));
        match (format.unwrap_or_default().to_lowercase().as_str(), &request.table) {
            ("delta", _) => Ok(Self::Delta(Box::new(DeltaSink::new(request, columns, scope)?))),
            ("memory", None) if request.name.is_none() => {
                Err(refused("queryName must be specified for memory sink."))
            }
            ("memory", None) => {
                let fields = columns.fields().iter().enumerate();
                let fields = fields.map(|(at, it)| {
                    Field::new(format!("_{at}"), types::plain(it.data_type()), true)
                });
                let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
                Ok(Self::Memory(Arc::new(MemTable::try_new(schema, vec![Vec::new()])?)))
            }
            ("console", None) => {
                let mut options = Options::new("console", &request.options);
                let most = options.parsed("numRows", "a count", |n| n.parse().ok())?.unwrap_or(20);
                let truncate = if options.flag("truncate")? == Some(false) { 0 } else { 20 };
                Ok(Self::Console { most, truncate })
            }
            ("noop", None) => Ok(Self::Nothing),
            (other, _) => Err(refused(format!(
                "Streaming to the format {other} is not supported. Use format(\"delta\"), \
                 foreachBatch, memory or console."
            ))),
        }
    }

    /// Makes the table or the view that the user may read as soon as the query has started.
    pub async fn open(
        &mut self,
        name: Option<&str>,
        columns: &SchemaRef,
        user: &Session,
    ) -> Result<()> {
        match (self, name) {
            (Self::Delta(sink), _) => sink.open(user).await,
            (Self::Memory(table), Some(name)) => {
                let rows = Provided { schema: Arc::clone(columns), table: table.clone() };
                let view = CreateView {
                    name: Name::simple(name),
                    mode: CreateMode::OrReplace,
                    temporary: true,
                    columns: Vec::new(),
                    comment: None,
                    properties: Vec::new(),
                    query: Node::Provided(rows).into(),
                    text: String::new(),
                };
                user.command(&Command::CreateView(view)).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    pub fn description(&self) -> String {
        match self {
            Self::Delta(sink) => {
                format!(
                    "DeltaSink[{}]",
                    sink.location.iter().map(Location::to_string).collect::<String>()
                )
            }
            Self::Function(_) => "ForeachBatchSink".to_owned(),
            Self::Memory(_) => "MemorySink".to_owned(),
            Self::Console { .. } => "ConsoleSink".to_owned(),
            Self::Nothing => "NoopSink".to_owned(),
        }
    }

    /// What it shows of the batches of the query `id`.
    pub async fn held(&self, id: &str, session: &Session) -> Result<Held> {
        let only = |kind| Ok(Held { kind, table: None, last_batch: None, forgets: false });
        let location = match self {
            Self::Delta(sink) => sink.location.as_ref(),
            Self::Function(_) => return only("foreachBatch"),
            Self::Memory(_) => return only("memory"),
            Self::Console { .. } => return only("console"),
            Self::Nothing => return only("noop"),
        };
        let Some(location) = location else { return only(Held::DELTA) };
        let snapshot = match session.warehouse.log(location).snapshot().await {
            Err(error) if error.kind == ErrorKind::NotFound => return only(Held::DELTA),
            snapshot => snapshot?,
        };
        let (metadata, last_batch) = (snapshot.metadata(), snapshot.app_version(id));
        let forgets = metadata.properties()?.app_version_retention.is_some();
        Ok(Held { kind: Held::DELTA, table: Some(metadata.id.clone()), last_batch, forgets })
    }

    /// Runs the plan into the sink, and returns the number of its rows.
    pub async fn write(&mut self, batch: Batch<'_>, session: &Session) -> Result<usize> {
        let count = Arc::new(Count::default());
        let batch = Batch { plan: watched(batch.plan, Vec::new(), count.clone()), ..batch };
        match self {
            Self::Delta(sink) => sink.write(batch, session).await?,
            Self::Function(function) => {
                // Kept, so that each action in the function sees the same rows.
                let mut spool = Spool::new(Arc::clone(&batch.columns))?;
                let mut rows = execute(&session.engine, &batch.plan).await?;
                while let Some(rows) = rows.try_next().await? {
                    spool.push(rows)?;
                }
                function.call(spool.node()?, batch.number).await?;
            }
            Self::Memory(table) => {
                let named = |rows: RecordBatch| {
                    batch_of(table.schema(), rows.columns().to_vec(), rows.num_rows())
                };
                let rows = execute(&session.engine, &batch.plan).await?;
                let rows = rows.try_collect::<Vec<_>>().await?.into_iter().map(named);
                let mut rows = rows.collect::<Result<Vec<_>>>()?;
                for partition in &table.batches {
                    let mut held = partition.write().await;
                    held.retain(|_| batch.mode != OutputMode::Complete);
                    held.append(&mut rows);
                }
            }
            Self::Console { most, truncate } => print(&batch, *most, *truncate, session).await?,
            Self::Nothing => batch.rows(session).await?.discard().await?,
        }
        Ok(count.rows())
    }
}

pub struct Batch<'a> {
    pub query_id: &'a str,
    pub number: i64,
    pub mode: OutputMode,
    pub plan: LogicalPlan,
    /// As the user sees them.
    pub columns: SchemaRef,
}

impl Batch<'_> {
    async fn rows(&self, session: &Session) -> Result<Rows> {
        let held = self.plan.schema().fields().iter().zip(self.columns.fields());
        let fields =
            held.map(|(held, shown)| Field::new(shown.name(), held.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let zone = session.state().settings.time_zone()?;
        Ok(Rows::renaming(execute(&session.engine, &self.plan).await?, schema, zone))
    }
}

/// To standard error, since the server's standard output is for its address alone.
async fn print(batch: &Batch<'_>, most: usize, truncate: usize, session: &Session) -> Result<()> {
    let (mut rows, mut count) = (batch.rows(session).await?, 0);
    let layout = render::Layout { truncate, style: render::Style::Grid };
    let mut table = render::Table::new(rows.schema(), rows.time_zone()).with_layout(layout);
    while let Some(rows) = rows.try_next().await? {
        table.push(&rows.slice(0, rows.num_rows().min(most - table.num_rows())))?;
        count += rows.num_rows();
    }
    let rule = "-".repeat(43);
    let rest = if count > most { format!("only showing top {most} rows\n") } else { String::new() };
    let text = format!("{rule}\nBatch: {}\n{rule}\n{table}{rest}\n", batch.number);
    Ok(tokio::task::spawn_blocking(move || std::io::stderr().write_all(text.as_bytes())).await??)
}

impl DeltaSink {
    fn new(request: &WriteStream, columns: &SchemaRef, scope: &Scope<'_>) -> Result<Self> {
        if request.mode == OutputMode::Update {
            let message = "Data source delta does not support Update output mode. MERGE the rows \
                           in foreachBatch.";
            return Err(Error::unsupported("DELTA_UNSUPPORTED_OUTPUT_MODE", message));
        }
        const OURS: [&str; 4] =
            ["txnAppId", "txnVersion", "replaceWhere", "partitionOverwriteMode"];
        let is_ours = |key: &&String| OURS.iter().any(|name| same_name(name, key));
        if let Some(key) = request.options.iter().map(|(key, _)| key).find(is_ours) {
            return Err(refused(format!("A stream takes no {key}. Use it in foreachBatch.")));
        }
        let (location, _) = split_location(scope, None, &request.options)?;
        if location.is_none() && request.table.is_none() {
            let message = "start needs a path. Give it one, or use toTable.";
            return Err(Error::invalid("DELTA_PATH_NOT_SPECIFIED", message));
        }
        let save = Save {
            source: Node::Local(Local { schema: Arc::clone(columns), batches: Vec::new() }).into(),
            table: None,
            mode: SaveMode::Append,
            format: Some("delta".to_owned()),
            options: request.options.clone(),
            partitioned_by: request.partitioned_by.clone(),
            clustered_by: request.clustered_by.clone(),
        };
        Ok(Self { save, table: request.table.clone(), location })
    }

    async fn open(&mut self, session: &Session) -> Result<()> {
        let Some(name) = &self.table else { return Ok(()) };
        let create =
            Save { table: Some(name.clone()), mode: SaveMode::Ignore, ..self.save.clone() };
        session.command(&Command::Save(create)).await?;
        let location = self.listed(name, session).await?;
        self.save.options.retain(|(key, _)| !same_name(key, "path"));
        self.save.options.push(("path".to_owned(), location.to_string()));
        self.location = Some(location);
        Ok(())
    }

    /// Where the catalog has the table, which must be where the stream writes.
    async fn listed(&self, name: &Name, session: &Session) -> Result<Location> {
        let scope = Scope::new(session)?;
        let table = scope.table(name, "toTable").await?.with_options(&self.save.options);
        if table.storage != crate::catalog::Storage::Delta {
            return Err(crate::commands::delta_only("toTable"));
        }
        crate::commands::check_location(self.location.as_ref(), &table.location)?;
        Ok(table.location)
    }

    async fn write(&self, batch: Batch<'_>, session: &Session) -> Result<()> {
        // A table that has been dropped must not come back as a folder that nothing names.
        if let Some(name) = &self.table {
            self.listed(name, session).await?;
        }
        let is_whole = batch.mode == OutputMode::Complete;
        let own = [
            ("txnAppId", batch.query_id.to_owned()),
            ("txnVersion", batch.number.to_string()),
            ("partitionOverwriteMode", "static".to_owned()),
            (LOADER, "stream".to_owned()),
        ];
        let table = Arc::new(ViewTable::new(batch.plan, None));
        let mut save = Save {
            source: Node::Provided(Provided { schema: batch.columns, table }).into(),
            mode: if is_whole { SaveMode::Overwrite } else { SaveMode::Append },
            ..self.save.clone()
        };
        save.options.extend(own.map(|(key, value)| (key.to_owned(), value)));
        session.command(&Command::Save(save)).await.map(drop)
    }
}
