//! Reads a list of files in several tasks.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bayou_engine::memory::memory_share;
use bayou_engine::scans::Offer;
use bayou_parquet::ReadAhead;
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
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::sync::OnceCell;

use super::filters::{Filters, Runtime};
use super::reader::ScanReader;
use super::{DataFile, Pruner, Scan};
use crate::sink::properties;
use crate::{Error, Result, limits};

#[derive(Clone, Debug)]
pub struct ScanExec {
    pub(super) reader: Arc<ScanReader>,
    /// What each task reads, in order.
    pub(super) tasks: Arc<[Vec<Share>]>,
    runtime: Arc<OnceCell<Arc<Runtime>>>,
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

impl ScanExec {
    pub fn new(
        scan: Scan,
        files: Vec<DataFile>,
        wanted: &[usize],
        pruner: Option<Arc<Pruner>>,
        config: &SessionConfig,
    ) -> Result<Self> {
        let rows = files.iter().try_fold(0, |sum: u64, file| sum.checked_add(file.rows?));
        let (count, tasks) = (files.len(), share_out(files, config, scan.format.is_splittable()));
        let reader = ScanReader::new(scan, wanted, pruner)?;
        Ok(Self { files: count, rows, ..Self::reading(reader, tasks) })
    }

    pub(super) fn reading(reader: ScanReader, tasks: Vec<Vec<Share>>) -> Self {
        Self {
            properties: properties(reader.schema.clone(), tasks.len()),
            reader: Arc::new(reader),
            files: tasks.iter().map(Vec::len).sum(),
            tasks: tasks.into(),
            runtime: Arc::default(),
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

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ScanReader { scan, projection, schema, stored, filters, .. } = self.reader.as_ref();
        let mut read = projection.iter().map(|&index| {
            let name = scan.shape.plain.field(scan.shape.data[index]).name();
            let is_whole = stored.field(index) == scan.shape.data_schema.field(index);
            format!("{name}{}", if is_whole { "" } else { " (some fields)" })
        });
        let (files, read) = (self.files, read.join(", "));
        write!(f, "ScanExec: {}, files={files}, columns=[{read}]", scan.location)?;
        if let Some(condition) = &filters.condition {
            write!(f, ", filter={}", condition.test)?;
        }
        let mut keys = filters.joins.iter().map(|(column, _)| schema.field(*column).name());
        match keys.join(", ").as_str() {
            "" => Ok(()),
            keys => write!(f, ", runtime_filters=[{keys}]"),
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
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

    fn with_new_state(&self, offer: Arc<dyn Any + Send + Sync>) -> Option<Arc<dyn ExecutionPlan>> {
        let reader = Arc::new(self.reader.taking(offer.downcast_ref::<Offer>()?)?);
        Some(Arc::new(Self { reader, runtime: Arc::default(), ..self.clone() }))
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
        let (tasks, runtime) = (self.tasks.clone(), self.runtime.clone());
        let batch_rows = context.session_config().batch_size();
        let requests = reader.scan.location.requests_ahead();
        let room =
            limits::AHEAD_BYTES.min(memory_share(&context.runtime_env()) / 4) / tasks.len().max(1);
        let ahead = (requests > 0).then(|| ReadAhead::new(room as u64));
        // A text file that is open holds its first piece.
        let most = if reader.scan.format.is_columnar() {
            requests
        } else {
            room / limits::OPEN_TEXT_BYTES
        };
        let files_ahead = limits::FILES_AHEAD + (requests / tasks.len().max(1)).min(most);
        // The keys of joins are not there before the first batch is asked for.
        let batches = async move {
            let runtime = reader.runtime(&tasks, &runtime).await?;
            let mut shares = tasks.get(partition).cloned().unwrap_or_default();
            shares.retain(|share| runtime.wants(&share.file));
            let open = move |share| {
                SpawnedTask::spawn(reader.clone().open(
                    share,
                    batch_rows,
                    runtime.clone(),
                    ahead.clone(),
                ))
            };
            let opened = stream::iter(shares).map(open).buffered(files_ahead);
            Ok::<_, Error>(opened.map(|opened| opened?).try_flatten())
        };
        let batches = batches
            .try_flatten_stream()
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
        let Filters { condition, joins } = &self.reader.filters;
        let rows = match self.rows.map(|rows| rows as usize) {
            Some(rows) if args.partition().is_some() => {
                Precision::Inexact(rows / self.tasks.len().max(1))
            }
            Some(rows) if self.reader.pruner.is_some() || !joins.is_empty() => {
                Precision::Inexact(rows)
            }
            Some(rows) => Precision::Exact(rows),
            None => Precision::Inexact(self.likely_rows() as usize),
        };
        let rows = condition.iter().fold(rows, |rows, _| rows.with_estimated_selectivity(0.2));
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }
}
