//! What a streaming query needs of its session: its inputs resolved, and its sink found.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use async_trait::async_trait;
use bayou_engine::python::{Runner, Udf, UdfUse};
use bayou_engine::tap::Observer;
use bayou_sources::delta::delta_only;
use bayou_sources::stream::{StreamReader, Written};
use bayou_sources::{Origin, Provider, Scanned, SourceTable};
use bayou_spark::plan::{Query, ReadOptions, Save};
use bayou_spark::stream::StreamScan;
use bayou_spark::{Found, Latest, Lookup, Resolved, Resolver, TimeTravel};
use bayou_types::Name;
use parking_lot::Mutex;

use crate::commands::{check_location, split_location};
use crate::lookup::{Object, qualifier};
use crate::scope::Scope;
use crate::{Error, Result, Session};

/// An input that has just been opened, with no rows yet.
pub type Stream = (Input, Box<dyn StreamReader>);

impl Session {
    /// Resolves a query, and opens the streams that it reads. For a `batch` of a running query,
    /// its inputs stand for those streams, and its time in microseconds for the clock.
    pub async fn resolve_stream(
        &self,
        query: &Query,
        batch: Option<(&[Input], i64)>,
    ) -> Result<(Resolved, Vec<Stream>)> {
        let mut scope = Scope::new(self)?;
        scope.language.is_streaming = true;
        if let Some((_, now)) = batch {
            (scope.language.now_micros, scope.language.seed_salt) = (now, rand::random());
        }
        let given = batch.map_or(&[][..], |(inputs, _)| inputs);
        let inputs = Inputs { scope: &scope, given, opened: Mutex::default() };
        let resolved = Resolver::new(&inputs, &scope.language).query(query).await?;
        Ok((resolved, inputs.opened.into_inner()))
    }

    pub async fn is_streaming(&self, query: &Query) -> Result<bool> {
        Ok(!self.resolve_stream(query, None).await?.1.is_empty())
    }

    /// The format of a stream's sink: the one given, or its table's, or the session's default.
    pub async fn sink_format(&self, save: &Save) -> Result<String> {
        let scope = Scope::new(self)?;
        Ok(match (&save.format, &save.table) {
            (Some(format), _) => format.to_lowercase(),
            (None, Some(name)) if let Ok(table) = scope.table(name, "toTable").await => {
                table.definition.format
            }
            _ => scope.source(None)?.name().to_lowercase(),
        })
    }

    /// Where a stream's batches go. A table that is named must be there, and at the option `path`.
    pub async fn sink_table(&self, save: &Save) -> Result<SourceTable> {
        let scope = Scope::new(self)?;
        let (location, _) = split_location(&scope, None, &save.options)?;
        let given = SourceTable::at(scope.source(save.format.as_deref())?, location);
        let Some(name) = &save.table else { return Ok(given) };
        let table = scope.table(name, "toTable").await?.with_options(&save.options);
        if table.definition.format != given.definition.format {
            return Err(delta_only("toTable"));
        }
        check_location(given.location.as_ref(), &table).map(|()| table)
    }

    /// What a sink shows of the batches of the query `id`.
    pub async fn written(&self, sink: &SourceTable, id: &str) -> Result<Written> {
        sink.source.written(sink, id, Scope::new(self)?.cx()).await
    }
}

/// Finds names as its scope does, and keeps the reader of each stream that it was not given.
struct Inputs<'a> {
    scope: &'a Scope<'a>,
    given: &'a [Input],
    opened: Mutex<Vec<Stream>>,
}

#[async_trait]
impl Lookup for Inputs<'_> {
    async fn find(
        &self,
        name: &Name,
        travel: Option<TimeTravel>,
        options: &ReadOptions,
    ) -> Result<Found> {
        if !options.is_stream {
            return self.scope.find(name, travel, options).await;
        }
        if let Some(input) = self.given.iter().find(|it| it.name == *name && it.options == *options)
        {
            return input.found();
        }
        let (found, stream) = self.scope.open_stream(name, travel, options).await?;
        self.opened.lock().extend(stream);
        Ok(found)
    }

    fn registered(&self, name: &str) -> Option<Arc<Udf>> {
        self.scope.registered(name)
    }

    fn runner(&self, used: &UdfUse) -> Result<Arc<dyn Runner>> {
        self.scope.runner(used)
    }
}

impl Scope<'_> {
    /// A temporary view is no stream of its own, though it may read some.
    pub async fn open_stream(
        &self,
        name: &Name,
        travel: Option<TimeTravel>,
        options: &ReadOptions,
    ) -> Result<(Found, Option<Stream>)> {
        if travel.is_some() {
            let message = "A stream cannot stay at one version. Give startingVersion instead.";
            return Err(Error::unsupported("DELTA_UNSUPPORTED_TIME_TRAVEL_VIEWS", message));
        }
        let table = match self.object(name).await? {
            Object::Table(table) => table.with_options(&options.given),
            Object::View(view) if view.is_temporary() => return Ok((view.found()?, None)),
            Object::View(_) => {
                let message = "A permanent view cannot be streamed.";
                return Err(Error::unsupported("UNSUPPORTED_STREAMING_OPERATION", message));
            }
        };
        let (reader, Scanned { rows, declared }) =
            table.source.stream(&table, options, self.cx()).await?;
        let is_view = table.origin == Origin::Temporary && !table.is_delta();
        let input = Input {
            name: name.clone(),
            latest: if is_view { name.clone() } else { table.lasting_name() },
            options: options.clone(),
            qualifier: qualifier(table.name),
            // A later batch may have NULLs that the table does not allow yet.
            declared: declared.iter().map(|it| it.as_ref().clone().with_nullable(true)).collect(),
            rows,
            count: Arc::default(),
        };
        Ok((input.found()?, Some((input, reader))))
    }
}

/// One `readStream` in a statement. Two that are alike are one.
#[derive(Clone)]
pub struct Input {
    name: Name,
    latest: Name,
    options: ReadOptions,
    qualifier: Vec<String>,
    declared: Fields,
    pub rows: Provider,
    pub count: Arc<Count>,
}

impl Input {
    pub fn with_rows(&self, rows: Provider) -> Self {
        Self { rows, count: Arc::default(), ..self.clone() }
    }

    fn found(&self) -> Result<Found> {
        let batch = |rows| StreamScan::table(rows, self.count.clone());
        Ok(Found::Table {
            provider: batch(Arc::clone(&self.rows)),
            with_metadata: bayou_table::with_metadata(&*self.rows)?.map(batch),
            qualifier: self.qualifier.clone(),
            declared: self.declared.clone(),
            latest: Some(Latest { name: self.latest.clone(), listing: None }),
        })
    }
}

/// The number of a plan's latest run, and its rows.
#[derive(Default)]
pub struct Count(Mutex<(u64, usize)>);

impl Count {
    pub fn rows(&self) -> usize {
        self.0.lock().1
    }
}

impl Observer for Count {
    fn observe(&self, run: u64, rows: RecordBatch) -> datafusion::common::Result<()> {
        let mut latest = self.0.lock();
        *latest = (*latest).max((run, 0));
        latest.1 += if run == latest.0 { rows.num_rows() } else { 0 };
        Ok(())
    }
}
