//! Z-ordering. A sample cuts each column into ranges with about as many rows each, so that skew
//! and type do not matter. A row's key interleaves the bits of its range numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt32Array, UInt64Array};
use arrow::compute::take;
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlanBuilder, Volatility, create_udf};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::TryStreamExt;

use crate::job::Job;
use crate::scan::{DataFile, Scan};
use crate::schema::{Shape, column, expr, quoted};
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

/// The rows of `scan`, sorted along the curve.
pub async fn sorted(
    scan: Scan,
    files: &[DataFile],
    curve: &[Typed],
    job: &Job<'_>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let rows = scan.into_plan()?;
    let key = match curve {
        [only] => only.expr.clone(),
        _ => key(sample(rows.clone(), files, curve, job).await?, curve),
    };
    job.physical(&rows.sort([key.sort(true, true)])?.build()?).await
}

/// One column's sampled values, sorted and thinned to the first value of each range.
struct Ranges {
    converter: RowConverter,
    starts: Rows,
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
        samples.push(Ranges { starts: converter.empty_rows(0, 0), converter });
    }
    let values =
        curve.iter().enumerate().map(|(n, value)| value.expr.clone().alias(format!("z{n}")));
    let plan = job.physical(&rows.project(values)?.build()?).await?;
    let mut stream = execute_stream(plan, job.engine.state.task_ctx())?;
    while let Some(batch) = stream.try_next().await? {
        let picks = UInt32Array::from_iter_values((0..batch.num_rows() as u32).step_by(step));
        for (sample, values) in samples.iter_mut().zip(batch.columns()) {
            sample.converter.append(&mut sample.starts, &[take(values, &picks, None)?])?;
        }
    }
    Ok(samples.into_iter().map(Ranges::thinned).collect())
}

impl Ranges {
    fn thinned(self) -> Self {
        let mut sorted: Vec<_> = self.starts.iter().collect();
        sorted.sort_unstable();
        let step = sorted.len().div_ceil(1 << limits::ZORDER_RANGE_BITS).max(1);
        let mut picked: Vec<_> = sorted.into_iter().step_by(step).collect();
        picked.dedup();
        let mut starts = self.converter.empty_rows(picked.len(), 0);
        picked.into_iter().for_each(|row| starts.push(row));
        Self { converter: self.converter, starts }
    }

    /// Each value's range, spread over `bits` bits however few ranges there are.
    fn numbers(&self, values: ArrayRef, bits: usize) -> Result<Vec<u64>> {
        let starts: Vec<_> = self.starts.iter().collect();
        let number = |row| {
            let range = starts.partition_point(|start| *start <= row).saturating_sub(1);
            ((range << bits) / starts.len().max(1)) as u64
        };
        Ok(self.converter.convert_columns(&[values])?.iter().map(number).collect())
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
