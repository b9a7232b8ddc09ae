//! Where a stream's rows go.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use bayou_engine::Purpose;
use bayou_session::{Count, Rows, Session, render};
use bayou_sources::stream::Written;
use bayou_spark::options::OptionSet;
use bayou_spark::plan::{
    Command, CreateMode, CreateView, Local, Node, Provided, Save, SaveMode, WriteHints,
};
use bayou_spark::stream::watched;
use bayou_spark::{Spool, types};
use bayou_types::Name;
use bayou_types::batch::batch_of;
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;

use crate::table_sink::TableSink;
use crate::{EachBatch, OutputMode, Result, WriteStream, refused};

pub enum Sink {
    Table(Box<TableSink>),
    Function(Box<dyn EachBatch>),
    Memory(Arc<MemTable>),
    Console { most: usize, truncate: usize },
}

impl Sink {
    /// Checks the request, and changes nothing.
    pub async fn new(
        request: &mut WriteStream,
        columns: &SchemaRef,
        session: &Session,
    ) -> Result<Self> {
        let has_layout = !request.partitioned_by.is_empty() || !request.clustered_by.is_empty();
        if let Some(function) = request.each_batch.take() {
            if has_layout || request.table.is_some() {
                return Err(refused("foreachBatch takes no partitionBy, clusterBy or toTable."));
            }
            return Ok(Self::Function(function));
        }
        let mut save = Save {
            source: Node::Local(Local { schema: Arc::clone(columns), batches: Vec::new() }).into(),
            table: request.table.clone(),
            mode: SaveMode::Append,
            format: request.format.clone(),
            options: request.options.clone(),
            hints: WriteHints::default(),
            partitioned_by: request.partitioned_by.clone(),
            clustered_by: request.clustered_by.clone(),
        };
        let format = session.sink_format(&save).await?;
        save.format = Some(format.clone());
        match (format.as_str(), &request.table) {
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
                let mut options = OptionSet::new("console", &request.options);
                let most = options.parsed("numRows", "a count", |n| n.parse().ok())?.unwrap_or(20);
                let truncate = if options.flag("truncate")? == Some(false) { 0 } else { 20 };
                Ok(Self::Console { most, truncate })
            }
            _ => Ok(Self::Table(Box::new(TableSink::new(save, request.mode, session).await?))),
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
            (Self::Table(sink), _) => sink.open(user).await,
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
            Self::Table(sink) => sink.description(),
            Self::Function(_) => "ForeachBatchSink".to_owned(),
            Self::Memory(_) => "MemorySink".to_owned(),
            Self::Console { .. } => "ConsoleSink".to_owned(),
        }
    }

    /// What it shows of the batches of the query `id`.
    pub async fn written(&self, id: &str, session: &Session) -> Result<Written> {
        match self {
            Self::Table(sink) => session.written(&sink.table, id).await,
            Self::Function(_) => Ok(Written::to("foreachBatch")),
            Self::Memory(_) => Ok(Written::to("memory")),
            Self::Console { .. } => Ok(Written::to("console")),
        }
    }

    /// Runs the plan into the sink, and returns the number of its rows.
    pub async fn write(&mut self, batch: Batch<'_>, session: &Session) -> Result<usize> {
        let count = Arc::new(Count::default());
        let batch = Batch { plan: watched(batch.plan, Vec::new(), count.clone()), ..batch };
        match self {
            Self::Table(sink) => sink.write(batch, session).await?,
            Self::Function(function) => {
                // Kept, so that each action in the function sees the same rows.
                let mut spool = Spool::new(Arc::clone(&batch.columns), session.engine());
                let mut rows = session.engine().run(&batch.plan, Purpose::Result).await?;
                while let Some(rows) = rows.try_next().await? {
                    spool.push(rows)?;
                }
                function.call(spool.node()?, batch.number).await?;
            }
            Self::Memory(table) => {
                let named = |rows: RecordBatch| {
                    batch_of(table.schema(), rows.columns().to_vec(), rows.num_rows())
                };
                let rows = session.engine().run(&batch.plan, Purpose::Result).await?;
                let rows = rows.try_collect::<Vec<_>>().await?.into_iter().map(named);
                let mut rows = rows.collect::<Result<Vec<_>>>()?;
                for partition in &table.batches {
                    let mut held = partition.write().await;
                    held.retain(|_| batch.mode != OutputMode::Complete);
                    held.append(&mut rows);
                }
            }
            Self::Console { most, truncate } => print(&batch, *most, *truncate, session).await?,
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
        let zone = session.time_zone()?;
        Ok(Rows::renaming(session.engine().run(&self.plan, Purpose::Result).await?, schema, zone))
    }
}

/// To standard error, since the server's standard output is for its address alone.
async fn print(batch: &Batch<'_>, most: usize, truncate: usize, session: &Session) -> Result<()> {
    let (mut rows, mut count) = (batch.rows(session).await?, 0);
    let layout = render::TableLayout { truncate, style: render::Style::Grid };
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
