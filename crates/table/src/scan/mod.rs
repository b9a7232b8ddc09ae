//! The one scan. It prunes files by partition values and statistics, and shares their bytes out among
//! the cores. Pruning is inexact: rows are filtered above the scan, or by it once it is offered that.

mod estimate;
mod exec;
mod files;
mod filters;
mod generated;
mod keys;
mod members;
mod metadata;
mod packed;
mod prune;
mod reader;
mod selection;

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use bayou_engine::places::projection;
use bayou_engine::scans::estimated;
use bayou_log::Snapshot;
use bayou_storage::Location;
use bayou_types::FileFilter;
use datafusion::catalog::{ScanArgs, ScanResult, Session, TableProvider};
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::{
    Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, TableType,
};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionConfig;
use serde::{Deserialize, Serialize};

pub use self::exec::{ScanExec, input_files};
pub use self::files::{DataFile, Partitions, partition_arrays, partition_rows};
pub use self::keys::KeySet;
use self::metadata::Fact;
pub use self::metadata::with_metadata;
pub use self::prune::{Pruner, is_static};
pub use self::selection::positions;
use crate::job::Job;
use crate::portable::fields;
use crate::schema::Shape;
use crate::{Format, Result, TableOptions};

/// In a command's plan: the [`DataFile::id`] of a row's file, and the row's position in that file.
pub const FILE: &str = "file";
pub const ROW: &str = "row";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scan {
    #[serde(with = "fields::location")]
    location: Location,
    shape: Arc<Shape>,
    /// The columns as the plan names them, perhaps followed by [`FILE`] and [`ROW`].
    #[serde(with = "fields::schema")]
    schema: SchemaRef,
    /// Like the keys, these serve only to plan it.
    #[serde(skip, default = "Files::none")]
    files: Files,
    #[serde(with = "fields::format")]
    format: Arc<dyn Format>,
    #[serde(with = "fields::zone")]
    time_zone: Tz,
    #[serde(skip)]
    keys: Vec<KeySet>,
    /// What follows the shape's columns in a scan [`with_metadata`].
    facts: Vec<Fact>,
}

#[derive(Clone, Debug)]
pub enum Files {
    Logged(Arc<Snapshot>),
    Listed(Arc<[DataFile]>),
}

impl Files {
    fn none() -> Self {
        Self::Listed(Arc::default())
    }
}

impl Scan {
    pub fn of_snapshot(snapshot: Arc<Snapshot>, time_zone: Tz) -> Result<Self> {
        let shape = Shape::of(snapshot.metadata())?;
        let format = Arc::new(TableOptions::new(time_zone).parquet());
        let empty = Self::of_folder(
            snapshot.location().clone(),
            shape.into(),
            Vec::new(),
            format,
            time_zone,
        );
        Ok(Self { files: Files::Logged(snapshot), ..empty })
    }

    pub fn of_folder(
        location: Location,
        shape: Arc<Shape>,
        files: Vec<DataFile>,
        format: Arc<dyn Format>,
        time_zone: Tz,
    ) -> Self {
        let (schema, files) = (shape.plain.clone(), Files::Listed(files.into()));
        Self {
            location,
            shape,
            schema,
            files,
            format,
            time_zone,
            keys: Vec::new(),
            facts: Vec::new(),
        }
    }

    /// Some files of the table that `job` changes, with columns named for a command's plan.
    pub fn of_files(job: &Job<'_>, shape: Arc<Shape>, files: Vec<DataFile>) -> Self {
        let (options, location) = (job.cx.options, job.log.location().clone());
        Self::of_folder(location, shape, files, Arc::new(options.parquet()), options.time_zone)
            .named_for_plan()
    }

    pub fn named_for_plan(self) -> Self {
        Self { schema: Arc::new(Schema::new(self.shape.plan_fields())), ..self }
    }

    /// Adds [`FILE`] and [`ROW`], and skips the row groups that hold none of `keys`.
    pub fn with_positions(self, keys: Vec<KeySet>) -> Self {
        let mut fields = self.shape.plan_fields();
        fields.push(Field::new(FILE, DataType::UInt32, false));
        fields.push(Field::new(ROW, DataType::UInt64, false));
        Self { schema: Arc::new(Schema::new(fields)), keys, ..self }
    }

    /// A plan of the scan whose columns have no qualifier.
    pub fn into_plan(self) -> Result<LogicalPlanBuilder> {
        self.into_plan_named("target")
    }

    pub fn into_plan_named(self, name: &str) -> Result<LogicalPlanBuilder> {
        let scan =
            LogicalPlanBuilder::scan(name, provider_as_source(Arc::new(self)), None)?.build()?;
        let unqualified =
            scan.schema().columns().into_iter().map(|it| Expr::from(it.clone()).alias(it.name));
        Ok(projection(unqualified.collect(), scan.into())?.into())
    }

    /// Every row in one task, in the order of the files.
    pub fn in_order(self) -> Result<Arc<dyn ExecutionPlan>> {
        let files = match &self.files {
            Files::Listed(files) => files.to_vec(),
            Files::Logged(_) => {
                return Err(crate::Error::internal("an ordered scan needs its files"));
            }
        };
        let all: Vec<_> = (0..self.schema.fields().len()).collect();
        let one_task = SessionConfig::new().with_target_partitions(1);
        Ok(Arc::new(ScanExec::new(self, files, &all, None, &one_task)?))
    }

    async fn plan(
        &self,
        state: &dyn Session,
        asked: &ScanArgs<'_>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all = || (0..self.schema.fields().len()).collect();
        let wanted = asked.projection().map_or_else(all, <[_]>::to_vec);
        let filters = asked.filters().unwrap_or_default();
        let pruner =
            Pruner::new(state, filters, &self.schema, &self.shape, &self.keys, self.time_zone)?;
        let mut adds = Vec::new();
        let files = match (&self.files, &pruner) {
            (Files::Logged(snapshot), _) => {
                adds = snapshot.files(pruner.as_ref().map(|it| it as &dyn FileFilter)).await?;
                DataFile::of_adds(&adds, &self.location, &self.shape, self.time_zone)?
            }
            (Files::Listed(files), Some(pruner)) => files::pruned(files, pruner, &self.shape)?,
            (Files::Listed(files), None) => files.to_vec(),
        };
        let scan =
            ScanExec::new(self.clone(), files, &wanted, pruner.map(Arc::new), state.config())?;
        let (Files::Logged(snapshot), [_, ..]) = (&self.files, asked.statistics_requests()) else {
            return Ok(Arc::new(scan));
        };
        let statistics = Statistics {
            num_rows: Precision::Inexact(scan.likely_rows() as usize),
            total_byte_size: Precision::Absent,
            column_statistics: self.column_estimates(
                snapshot,
                &adds,
                &wanted,
                scan.likely_rows(),
            )?,
        };
        Ok(estimated(Arc::new(scan), statistics)?)
    }
}

/// A text that changes whenever the rows of a table, or of the scans in a view, may have.
pub fn input_state(table: &dyn TableProvider) -> String {
    if let Some(Scan { location, schema, files, format, .. }) = table.downcast_ref() {
        return match files {
            Files::Logged(at) => format!("{location} {} {}", at.metadata().id, at.version()),
            Files::Listed(files) => format!("{location} {schema:?} {format:?} {files:?}"),
        };
    }
    let mut states = String::new();
    // The walk fails only at a source that is no table, and a view has none.
    let _ = table.get_logical_plan().unwrap_or_default().apply(|node| {
        if let LogicalPlan::TableScan(scan) = node {
            states += &input_state(source_as_provider(&scan.source)?.as_ref());
        }
        Ok(TreeNodeRecursion::Continue)
    });
    states
}

/// Whether `plan` takes rows from the table at `location`.
pub(crate) fn reads(plan: &LogicalPlan, location: &Location) -> bool {
    let is_read = |table: Arc<dyn TableProvider>| match table.downcast_ref::<Scan>() {
        Some(scan) => scan.location.is_same_place(location),
        None => table.get_logical_plan().is_some_and(|plan| reads(&plan, location)),
    };
    let found = plan.exists(|node| match node {
        LogicalPlan::TableScan(scan) => Ok(source_as_provider(&scan.source).is_ok_and(is_read)),
        _ => Ok(false),
    });
    found.unwrap_or(false)
}

#[async_trait]
impl TableProvider for Scan {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Inexact, Unsupported};
        Ok(filters
            .iter()
            .map(|filter| if is_static(filter) { Inexact } else { Unsupported })
            .collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let asked = ScanArgs::default().with_projection(projection.map(Vec::as_slice));
        Ok(self.plan(state, &asked.with_filters(Some(filters))).await?)
    }

    async fn scan_with_args<'a>(
        &self,
        state: &dyn Session,
        asked: ScanArgs<'a>,
    ) -> datafusion::error::Result<ScanResult> {
        Ok(self.plan(state, &asked).await?.into())
    }
}
