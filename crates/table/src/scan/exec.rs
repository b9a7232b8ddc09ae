//! Reads a list of files in several tasks, and adds the columns that the files do not hold.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{SchemaRef, UInt64Type};
use bayou_engine::FILE_SCAN;
use bayou_parquet::relabel;
use bayou_types::batch::batch_of;
use datafusion::common::Statistics;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::{DataFusionError, Result as EngineResult};
use datafusion::execution::TaskContext;
use datafusion::physical_plan::metrics::{
    BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet, RecordOutput,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties,
    SendableRecordBatchStream, StatisticsArgs,
};
use datafusion::prelude::SessionConfig;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::selection::RowMask;
use super::{DataFile, Pruner, Scan};
use crate::sink::properties;
use crate::{Error, FileRead, Result, limits};

#[derive(Clone, Debug)]
pub struct ScanExec {
    pub(super) reader: Arc<ScanReader>,
    /// What each task reads, in order.
    pub(super) tasks: Vec<Vec<Share>>,
    files: usize,
    rows: Option<u64>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

#[derive(Clone, Debug)]
pub(super) struct Share {
    pub file: Arc<DataFile>,
    pub bytes: Range<u64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct ScanReader {
    scan: Scan,
    #[serde(with = "crate::portable::fields::schema")]
    schema: SchemaRef,
    columns: Vec<Origin>,
    /// The data columns to ask the format for.
    projection: Vec<usize>,
    pub pruner: Option<Arc<Pruner>>,
}

/// Where an output column comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Origin {
    Read(usize),
    Partition(usize),
    File,
    Row,
    Fact(super::Fact),
}

impl ScanExec {
    pub fn new(
        scan: Scan,
        files: Vec<DataFile>,
        wanted: Option<&Vec<usize>>,
        pruner: Option<Arc<Pruner>>,
        config: &SessionConfig,
    ) -> Result<Self> {
        let wanted = wanted.cloned().unwrap_or_else(|| (0..scan.schema.fields().len()).collect());
        let (shape, mut projection) = (&scan.shape, Vec::new());
        let origin = |index: &usize| {
            if let Ok(data) = shape.data.binary_search(index) {
                projection.push(data);
                return Origin::Read(projection.len() - 1);
            }
            match shape.partition.iter().position(|column| column == index) {
                Some(slot) => Origin::Partition(slot),
                None if let Some(fact) = scan.facts.get(index - shape.plain.fields().len()) => {
                    Origin::Fact(*fact)
                }
                None if *index == shape.plain.fields().len() => Origin::File,
                None => Origin::Row,
            }
        };
        let columns = wanted.iter().map(origin).collect();
        let schema = Arc::new(scan.schema.project(&wanted)?);
        let rows = files.iter().try_fold(0, |sum: u64, file| sum.checked_add(file.rows?));
        let (count, tasks) = (files.len(), share_out(files, config, scan.format.is_splittable()));
        let reader = ScanReader { scan, schema, columns, projection, pruner };
        Ok(Self { files: count, rows, ..Self::reading(reader, tasks) })
    }

    pub(super) fn reading(reader: ScanReader, tasks: Vec<Vec<Share>>) -> Self {
        Self {
            properties: properties(reader.schema.clone(), tasks.len()),
            reader: Arc::new(reader),
            files: tasks.iter().map(Vec::len).sum(),
            tasks,
            rows: None,
            metrics: ExecutionPlanMetricsSet::new(),
        }
    }

    pub fn has_files(&self) -> bool {
        self.files > 0
    }

    pub fn likely_rows(&self) -> u64 {
        let bytes = self.tasks.iter().flatten().map(|share| share.bytes.end - share.bytes.start);
        self.rows.unwrap_or_else(|| bytes.fold(0, u64::saturating_add) / limits::GUESSED_ROW_BYTES)
    }
}

/// The URL of each file that the scans in `plan` read.
pub fn input_files(plan: &dyn ExecutionPlan) -> Vec<String> {
    let (mut found, mut plans) = (std::collections::BTreeSet::new(), vec![plan]);
    while let Some(plan) = plans.pop() {
        plans.extend(plan.children().into_iter().map(Arc::as_ref));
        if let Some(ScanExec { reader, tasks, .. }) = plan.downcast_ref() {
            let files = tasks.iter().flatten().map(|share| &share.file);
            found.extend(files.map(|file| reader.scan.location.url_of(&file.path)));
        }
    }
    found.into_iter().collect()
}

/// Cuts the files, laid end to end, into runs of about equal size.
fn share_out(files: Vec<DataFile>, config: &SessionConfig, splittable: bool) -> Vec<Vec<Share>> {
    let total = files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size));
    let least = config.options().optimizer.repartition_file_min_size.max(1) as u64;
    let each = total.div_ceil(config.target_partitions().max(1) as u64).max(least);
    let (mut shares, mut current, mut room) = (Vec::new(), Vec::new(), each);
    for file in files.into_iter().map(Arc::new) {
        let mut start = 0;
        loop {
            if room == 0 {
                shares.push(std::mem::take(&mut current));
                room = each;
            }
            let length = if splittable { room.min(file.size - start) } else { file.size };
            current.push(Share { file: file.clone(), bytes: start..start + length });
            (start, room) = (start + length, room.saturating_sub(length));
            if start >= file.size {
                break;
            }
        }
    }
    shares.push(current);
    shares
}

impl ScanReader {
    async fn open(
        self: Arc<Self>,
        share: Share,
        batch_rows: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        // Few bytes can hold very many rows, so only the first batch is decoded ahead.
        let is_small = share.file.size < limits::SMALL_FILE_BYTES;
        let mut batches = self.read(share, batch_rows).await?;
        let first = if is_small { batches.next().await } else { return Ok(batches) };
        Ok(match first {
            Some(first) => stream::iter([first]).chain(batches).boxed(),
            None => stream::empty().boxed(),
        })
    }

    async fn read(
        self: Arc<Self>,
        share: Share,
        batch_rows: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Share { file, bytes } = share;
        let selection = RowMask::of(&file, &self.scan.location).await?;
        let read = FileRead {
            store: self.scan.location.store().clone(),
            path: file.path.clone(),
            url: self.scan.location.url_of(&file.path),
            size: file.size,
            modified_millis: file.modified_millis,
            schema: self.scan.shape.data_schema.clone(),
            projection: self.projection.clone(),
            share: bytes,
            batch_rows,
            time_zone: self.scan.time_zone,
            pruner: self.pruner.clone(),
            field_names: self.scan.shape.field_names.clone(),
            positions: self.columns.contains(&Origin::Row)
                || self.columns.contains(&Origin::Fact(super::Fact::RowIndex))
                || selection.is_some()
                || self.scan.shape.row_id.is_some(),
        };
        let batches = self.scan.format.read(read).await?;
        let select = move |batch: RecordBatch| match (&selection, batch.columns().last()) {
            (Some(selection), Some(positions)) => {
                let first =
                    positions.as_primitive::<UInt64Type>().values().first().copied().unwrap_or(0);
                filter_record_batch(&batch, &selection.mask(first, batch.num_rows()))
            }
            _ => Ok(batch),
        };
        Ok(batches.map(move |batch| self.complete(&select(batch?)?, &file)).boxed())
    }

    fn complete(&self, read: &RecordBatch, file: &DataFile) -> Result<RecordBatch> {
        let rows = read.num_rows();
        let (shape, lacking) =
            (&self.scan.shape, || Error::internal("a file format left out a column"));
        let positions = || read.columns().last().ok_or_else(lacking);
        let column = |origin: &Origin| -> Result<ArrayRef> {
            Ok(match *origin {
                Origin::Read(index) => {
                    let (stored, column) = (
                        read.columns().get(index).ok_or_else(lacking)?,
                        shape.data[self.projection[index]],
                    );
                    match shape.row_id.and_then(|first| column.checked_sub(first)) {
                        None => relabel(stored, shape.plain.field(column).data_type())?,
                        Some(0) => file.row_ids(
                            stored,
                            positions()?.as_primitive::<UInt64Type>().values().iter().copied(),
                        ),
                        Some(_) => file.row_versions(stored),
                    }
                }
                Origin::Row => positions()?.clone(),
                Origin::Fact(fact) => {
                    fact.column(file, &self.scan.location, positions().ok(), rows)?
                }
                Origin::Partition(slot) => file.partition[slot].to_array_of_size(rows)?,
                Origin::File => Arc::new(UInt32Array::from_value(file.id, rows)),
            })
        };
        let columns = self.columns.iter().map(column).collect::<Result<_>>()?;
        batch_of(self.schema.clone(), columns, rows)
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ScanReader { scan, projection, .. } = self.reader.as_ref();
        let read: Vec<_> = projection
            .iter()
            .map(|&index| scan.shape.plain.field(scan.shape.data[index]).name().as_str())
            .collect();
        write!(
            f,
            "ScanExec: {}, files={}, columns=[{}]",
            scan.location,
            self.files,
            read.join(", ")
        )
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        FILE_SCAN
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> EngineResult<TreeNodeRecursion>,
    ) -> EngineResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { metrics: ExecutionPlanMetricsSet::new(), ..Arc::unwrap_or_clone(self) }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let (reader, metrics) =
            (self.reader.clone(), BaselineMetrics::new(&self.metrics, partition));
        if let (0, Some(total)) = (partition, self.rows) {
            tracing::trace!(name: "rows_read", total);
        }
        let shares = self.tasks.get(partition).cloned().unwrap_or_default();
        let batch_rows = context.session_config().batch_size();
        let open = move |share| SpawnedTask::spawn(reader.clone().open(share, batch_rows));
        let opened = stream::iter(shares).map(open).buffered(limits::FILES_AHEAD);
        let batches = opened.map(|opened| opened?).try_flatten();
        let batches = batches
            .inspect_ok(|batch| tracing::trace!(name: "rows_read", done = batch.num_rows()))
            .map_ok(move |batch| batch.record_output(&metrics))
            .map_err(DataFusionError::from);
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    /// An exact row count lets DataFusion answer `count(*)` from the log.
    fn statistics_from_inputs(
        &self,
        _: &[Arc<Statistics>],
        args: &StatisticsArgs,
    ) -> EngineResult<Arc<Statistics>> {
        let rows = match self.rows.map(|rows| rows as usize) {
            Some(rows) if args.partition().is_some() => {
                Precision::Inexact(rows / self.tasks.len().max(1))
            }
            Some(rows) if self.reader.pruner.is_some() => Precision::Inexact(rows),
            Some(rows) => Precision::Exact(rows),
            None => Precision::Inexact(self.likely_rows() as usize),
        };
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
