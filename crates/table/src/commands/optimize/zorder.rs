//! Z-ordering. A sample cuts each column into ranges with about as many rows each, so that skew
//! and type do not matter. A row's key interleaves the bits of its range numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use async_trait::async_trait;
use datafusion::error::DataFusionError;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlanBuilder, Volatility, create_udf};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::TryStreamExt;

use crate::job::Job;
use crate::scan::{DataFile, Scan};
use crate::schema::{Shape, column, expr, quoted};
use crate::sink::{Outcome, Sink, SinkExec};
use crate::sorter::Sorter;
use crate::write::Destination;
use crate::{Error, Result, Typed, limits};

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
    curve: &[Typed],
    destination: Arc<Destination>,
    job: &Job<'_>,
) -> Result<SinkExec> {
    let rows = scan.into_plan()?;
    if let [only] = curve {
        let sorted = rows.sort([only.expr.clone().sort(true, true)])?;
        return Ok(SinkExec::new(job.physical(&sorted.build()?).await?, destination));
    }
    let key = key(sample(rows.clone(), files, curve, job).await?, curve).alias("key");
    let columns: Vec<_> =
        rows.schema().columns().into_iter().map(Expr::Column).chain([key]).collect();
    let keyed = job.physical(&rows.project(columns)?.build()?).await?;
    Ok(SinkExec::new(Arc::new(CoalescePartitionsExec::new(keyed)), Arc::new(ByKey(destination))))
}

/// Takes rows that end in their key.
#[derive(Debug)]
struct ByKey(Arc<Destination>);

#[async_trait]
impl Sink for ByKey {
    async fn consume(
        self: Arc<Self>,
        mut rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Outcome> {
        let mut sorter = Sorter::new(rows.schema(), &context);
        while let Some(batch) = rows.try_next().await? {
            if !sorter.push(batch).await? {
                sorter.spill().await?;
            }
        }
        let sorted = sorter.drain().await?.map_err(DataFusionError::from);
        let sorted = RecordBatchStreamAdapter::new(rows.schema(), sorted);
        self.0.clone().consume(Box::pin(sorted), context).await
    }
}

struct Sample {
    converter: RowConverter,
    values: Rows,
}

/// One column's ranges. Values are compared in Arrow's row format, by the 16 bytes that follow
/// the `prefix` which the whole sample shares.
struct Ranges {
    converter: RowConverter,
    prefix: Vec<u8>,
    starts: Vec<u128>,
}

async fn sample(
    rows: LogicalPlanBuilder,
    files: &[DataFile],
    curve: &[Typed],
    job: &Job<'_>,
) -> Result<Vec<Ranges>> {
    // A file without a row count is guessed to spend 32 bytes on a row.
    let counts = files.iter().map(|file| file.rows.unwrap_or(file.size / 32));
    let step = (counts.fold(0, u64::saturating_add) / limits::ZORDER_SAMPLE_ROWS).max(1) as usize;
    let mut samples = Vec::new();
    for value in curve {
        let converter = RowConverter::new(vec![SortField::new(value.data_type.clone())])?;
        samples.push(Sample { values: converter.empty_rows(0, 0), converter });
    }
    let values =
        curve.iter().enumerate().map(|(n, value)| value.expr.clone().alias(format!("z{n}")));
    let plan = job.physical(&rows.project(values)?.build()?).await?;
    let mut stream = execute_stream(plan, job.engine.state.task_ctx())?;
    while let Some(batch) = stream.try_next().await? {
        let picks = UInt32Array::from_iter_values((0..batch.num_rows() as u32).step_by(step));
        for (sample, values) in samples.iter_mut().zip(batch.columns()) {
            sample.converter.append(&mut sample.values, &[take(values, &picks, None)?])?;
        }
    }
    Ok(samples.into_iter().map(Ranges::new).collect())
}

impl Ranges {
    fn new(sample: Sample) -> Self {
        // A null is the only value whose first byte is zero.
        let values =
            || sample.values.iter().map(|row| row.data()).filter(|row| row.first() != Some(&0));
        let (least, greatest) =
            (values().min().unwrap_or_default(), values().max().unwrap_or_default());
        let prefix =
            least.iter().zip(greatest).take_while(|(a, b)| a == b).map(|(byte, _)| *byte).collect();
        let mut ranges = Self { converter: sample.converter, prefix, starts: Vec::new() };
        let mut keys: Vec<_> = sample.values.iter().map(|row| ranges.key(row.data())).collect();
        keys.sort_unstable();
        ranges.starts = keys
            .iter()
            .copied()
            .step_by(keys.len().div_ceil(1 << limits::ZORDER_RANGE_BITS).max(1))
            .collect();
        ranges.starts.dedup();
        ranges
    }

    fn key(&self, row: &[u8]) -> u128 {
        match row.iter().zip(&self.prefix).find(|(a, b)| a != b) {
            Some((ours, shared)) => {
                if ours < shared {
                    0
                } else {
                    u128::MAX
                }
            }
            None => {
                let (rest, mut bytes) = (row.get(self.prefix.len()..).unwrap_or_default(), [0; 16]);
                let length = rest.len().min(bytes.len());
                bytes[..length].copy_from_slice(&rest[..length]);
                u128::from_be_bytes(bytes)
            }
        }
    }

    /// Each value's range, spread over `bits` bits however few ranges there are.
    fn numbers(&self, values: ArrayRef, bits: usize) -> Result<Vec<u64>> {
        // The search runs on the 64 bits in which the starts differ most. A null's key is zero.
        let mut known = self.starts.iter().copied().filter(|&start| start > 0);
        let (least, greatest) =
            (known.next().unwrap_or(1) - 1, self.starts.last().copied().unwrap_or(0).max(1));
        let shift = u64::BITS.saturating_sub((greatest - least).leading_zeros());
        let narrow = |key: u128| ((key.clamp(least, greatest) - least) >> shift) as u64;
        let mut starts: Vec<_> = self.starts.iter().copied().map(narrow).collect();
        let last = starts.len().saturating_sub(1);
        starts.resize(1 << limits::ZORDER_RANGE_BITS, u64::MAX);
        let rows = self.converter.convert_columns(&[values])?;
        let keys: Vec<_> = rows.iter().map(|row| narrow(self.key(row.data()))).collect();
        // Taking each step of the search for all keys at once leaves no load waiting on another.
        let mut ranges = vec![0; keys.len()];
        for step in (0..limits::ZORDER_RANGE_BITS).rev().map(|bit| 1 << bit) {
            for (range, &key) in ranges.iter_mut().zip(&keys) {
                *range += step * usize::from(starts[*range + step] <= key);
            }
        }
        let spread: Vec<_> =
            (0..=last).map(|range| ((range << bits) / (last + 1)) as u64).collect();
        Ok(ranges.into_iter().map(|range| spread[range.min(last)]).collect())
    }
}

fn key(ranges: Vec<Ranges>, curve: &[Typed]) -> Expr {
    let width = ranges.len().max(1);
    let bits = limits::ZORDER_RANGE_BITS.min(u64::BITS as usize / width);
    let spread = |number: u64| (0..bits).map(|bit| (number >> bit & 1) << (bit * width)).sum();
    let spread: Vec<u64> = (0..1 << bits).map(spread).collect();
    let interleave = move |arguments: &[ColumnarValue]| {
        let columns = ColumnarValue::values_to_arrays(arguments)?;
        let mut keys = vec![0u64; columns.first().map_or(0, |column| column.len())];
        for (ranges, values) in ranges.iter().zip(columns) {
            for (key, number) in keys.iter_mut().zip(ranges.numbers(values, bits)?) {
                *key = *key << 1 | spread[number as usize];
            }
        }
        Ok(ColumnarValue::Array(Arc::new(UInt64Array::from(keys))))
    };
    let types = curve.iter().map(|value| value.data_type.clone()).collect();
    let function =
        create_udf("z_order", types, DataType::UInt64, Volatility::Immutable, Arc::new(interleave));
    function.call(curve.iter().map(|value| value.expr.clone()).collect())
}
