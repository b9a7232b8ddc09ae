//! Z-ordering: sorts the rows of a bin along a [`Curve`].

use std::sync::Arc;

use arrow::datatypes::DataType;
use async_trait::async_trait;
use bayou_engine::Plan;
use bayou_engine::sorter::{Sorter, keys};
use bayou_spark::types::Typed;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, ident, lit};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::collect;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use crate::job::Job;
use crate::scan::{DataFile, ROW, Scan};
use crate::schema::curve::Curve;
use crate::schema::{Shape, column, expr, quoted};
use crate::sink::{self, Outcome, Sink, SinkExec};
use crate::write::{Destination, Writer};
use crate::{Error, Result, limits};

/// The value of each column that ZORDER BY names.
pub fn columns(paths: &[Vec<String>], shape: &Shape) -> Result<Vec<Typed>> {
    if paths.len() > limits::ZORDER_COLUMNS {
        let message = format!("ZORDER BY takes at most {} columns.", limits::ZORDER_COLUMNS);
        return Err(Error::invalid("DELTA_CLUSTER_BY_INVALID_NUM_COLUMNS", message));
    }
    paths.iter().map(|path| value(path, shape)).collect()
}

fn value(path: &[String], shape: &Shape) -> Result<Typed> {
    let name = path.join(".");
    let missing = || {
        let message = format!("ZORDER BY `{name}` is not among {}.", quoted(shape.plain.fields()));
        Error::invalid("DELTA_ZORDERING_COLUMN_DOES_NOT_EXIST", message)
    };
    let value = expr::at(shape, path).ok_or_else(missing)?;
    if shape.partition.iter().any(|&index| value.expr == column(index)) {
        let message = format!("`{name}` is a partition column. ZORDER BY takes data columns.");
        return Err(Error::invalid("DELTA_ZORDERING_ON_PARTITION_COLUMN", message));
    }

    if matches!(value.data_type, DataType::List(_) | DataType::Map(..)) {
        let message = format!("`{name}` is an array or a map, which has no statistics to skip by.");
        return Err(Error::invalid("DELTA_ZORDERING_ON_COLUMN_WITHOUT_STATS", message));
    }
    Ok(value)
}

/// Writes the rows of `scan`, sorted along the curve.
pub async fn sorted(
    scan: Scan,
    files: &[DataFile],
    columns: &[Typed],
    destination: Arc<Destination>,
    job: &Job<'_>,
) -> Result<Plan> {
    let rows = scan.clone().into_plan()?;
    if let [only] = columns {
        let sorted = rows.sort([only.expr.clone().sort(true, true)])?;
        return SinkExec::over(job.physical(&sorted.build()?).await?, destination);
    }
    let curve = sampled(scan, files, columns, job).await?;
    // On a cluster, each stretch of the curve that fills about a file can be sorted apart.
    let bytes = files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.size));
    let files =
        if job.cx.engine.cluster().is_some() { bytes / destination.file_bytes.max(1) } else { 0 };
    let leading = files.max(1).ilog2().min(curve.key_bits());
    let shift = (leading > 0).then_some(curve.key_bits() - leading);

    let key = expr::along(curve, columns.to_vec()).expr.alias("key");
    let all: Vec<_> = rows.schema().columns().into_iter().map(Expr::Column).chain([key]).collect();
    let keyed = job.physical(&rows.project(all)?.build()?).await?;
    let gathered = match shift {
        Some(shift) => sink::routed(keyed, "key", shift, job.cx.engine.cores())?,
        None => Arc::new(CoalescePartitionsExec::new(keyed)),
    };
    SinkExec::over(gathered, Arc::new(ByKey { destination, shift }))
}

async fn sampled(
    scan: Scan,
    files: &[DataFile],
    columns: &[Typed],
    job: &Job<'_>,
) -> Result<Curve> {
    let counts =
        files.iter().map(|file| file.rows.unwrap_or(file.size / limits::GUESSED_ROW_BYTES));
    let step = (counts.fold(0, u64::saturating_add) / limits::ZORDER_SAMPLE_ROWS).max(1);
    let values = columns.iter().enumerate().map(|(n, it)| it.expr.clone().alias(format!("z{n}")));
    let picked = (ident(ROW) % lit(step)).eq(lit(0_u64));
    let rows = scan.with_positions(Vec::new()).into_plan()?.filter(picked)?.project(values)?;
    let plan = job.physical(&rows.build()?).await?;
    let sample = collect(plan.clone(), job.cx.engine.task_context()).await?;
    Ok(Curve::through(&sample, &plan.schema())?)
}

/// Takes rows that end in their key.
#[derive(Debug, Serialize, Deserialize)]
pub struct ByKey {
    destination: Arc<Destination>,
    /// If there is one, keys that differ above it are far apart, and share no file.
    shift: Option<u32>,
}

#[async_trait]
impl Sink for ByKey {
    async fn consume(
        self: Arc<Self>,
        mut rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Outcome> {
        let mut sorter = Sorter::new(rows.schema(), &context);
        while let Some(batch) = rows.try_next().await? {
            sorter.add(batch).await?;
        }
        let stretch = |key: &u64| self.shift.map(|shift| key >> shift);
        let (mut sorted, mut outcome, mut current) =
            (sorter.drain().await?, Outcome::default(), None);
        let mut writer = Writer::new(self.destination.clone(), &context)?;
        while let Some(mut batch) = sorted.try_next().await? {
            while let Some(first) = keys(&batch).first().map(stretch) {
                if std::mem::replace(&mut current, first) != first {
                    outcome.absorb(writer.finish().await?);
                }
                let count = keys(&batch).partition_point(|key| stretch(key) == first);
                writer.write(batch.slice(0, count).columns()).await?;
                batch = batch.slice(count, batch.num_rows() - count);
            }
        }
        outcome.absorb(writer.finish().await?);
        Ok(outcome)
    }
}
