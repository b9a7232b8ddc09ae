//! A catalog of views in memory, and a way to run plans over it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use bayou_engine::{Engine, Purpose, Tuning};
use bayou_spark::limits::STACK_BYTES;
use bayou_spark::types::{CastMode, Zone, cast_array};
use bayou_spark::{Found, Lookup, Resolved, Resolver, Settings, TimeTravel, parse_query};
use bayou_types::{Error, Name, Result};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect};

#[derive(Default)]
pub struct Views {
    pub defined: HashMap<String, Found>,
    pub asked: Mutex<Vec<(String, Option<TimeTravel>)>>,
}

impl Views {
    pub fn of(views: &[(&str, &str)]) -> Self {
        let view = |(name, sql): &(&str, &str)| {
            let found = Found::View {
                query: Arc::new(parse_query(sql).unwrap()),
                qualifier: name.split('.').map(String::from).collect(),
                database: None,
                temporary_views: Vec::new(),
                pinned: Default::default(),
                columns: Vec::new(),
            };
            (name.to_string(), found)
        };
        Self { defined: views.iter().map(view).collect(), ..Self::default() }
    }

    pub async fn resolve(&self, sql: &str) -> Result<Resolved> {
        Resolver::new(self, &Settings::default()).query(&parse_query(sql)?).await
    }

    pub async fn rows(&self, sql: &str) -> Result<Vec<String>> {
        run(&self.resolve(sql).await?.plan).await
    }
}

#[async_trait]
impl Lookup for Views {
    async fn find(
        &self,
        name: &Name,
        travel: Option<TimeTravel>,
        _: &bayou_spark::plan::ReadOptions,
    ) -> Result<Found> {
        self.asked.lock().unwrap().push((name.to_string(), travel));
        let found = self.defined.get(&name.to_string().to_lowercase()).cloned();
        found.ok_or_else(|| Error::new("TABLE_OR_VIEW_NOT_FOUND", name.to_string()))
    }
}

pub async fn physical(plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
    let engine = Engine::new(&Arc::default(), &Tuning { cores: Some(2), ..Tuning::default() });
    engine.plan(plan, Purpose::Intermediate).await
}

/// Each row as its values in Spark's text, with ` | ` between them.
pub async fn run(plan: &LogicalPlan) -> Result<Vec<String>> {
    let mut rows = Vec::new();
    for batch in collect(physical(plan).await?, Arc::default()).await? {
        let text = |column| cast_array(column, &DataType::Utf8, CastMode::Ansi, Zone::UTC);
        let columns = batch.columns().iter().map(text).collect::<Result<Vec<_>>>()?;
        let mut columns: Vec<_> = columns.iter().map(|c| c.as_string::<i32>().iter()).collect();
        for _ in 0..batch.num_rows() {
            let cells = columns.iter_mut().map(|column| column.next().flatten().unwrap_or("NULL"));
            rows.push(cells.collect::<Vec<_>>().join(" | "));
        }
    }
    Ok(rows)
}

/// Runs a test on the stack that the crate asks for.
pub fn on_runtime(test: impl Future<Output = ()> + Send + 'static) {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).thread_stack_size(STACK_BYTES).build().unwrap();
    runtime.block_on(runtime.spawn(test)).unwrap();
}
