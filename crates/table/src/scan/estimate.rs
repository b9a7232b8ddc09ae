//! What a scan tells the planner of its columns, from the statistics of some of its files.

use arrow::array::{Array, ArrayRef};
use arrow::compute::sort_to_indices;
use bayou_log::{Add, Snapshot};
use bayou_types::ColumnStatistics::{Bounds, Partition};
use datafusion::common::stats::Precision::{self, Absent, Inexact};
use datafusion::common::{ColumnStatistics, ScalarValue};
use itertools::Itertools;

use super::{Scan, partition_arrays};
use crate::{Result, limits};

impl Scan {
    /// For each of the `wanted` columns, in files that have these many `rows`.
    pub(super) fn column_estimates(
        &self,
        snapshot: &Snapshot,
        files: &[Add],
        wanted: &[usize],
        rows: u64,
    ) -> Result<Vec<ColumnStatistics>> {
        let shape = &self.shape;
        let step = files.len().div_ceil(limits::SAMPLED_FILES).max(1);
        let sample = files.iter().step_by(step).collect_vec();
        let is_logged =
            |column: &usize| shape.is_stored(*column) && !shape.partition.contains(column);
        let logged = wanted.iter().copied().filter(is_logged);
        let paths = logged.map(|column| vec![shape.physical.field(column).name().clone()]);
        let statistics = snapshot.statistics(&sample, paths.collect())?;
        let sampled_rows = statistics.num_records.iter().flatten().map(|it| it as f64).sum::<f64>();
        let partitions = partition_arrays(files, shape, self.time_zone)?;
        let mut logged = statistics.columns.into_iter();
        let known =
            wanted.iter().map(|column| match shape.partition.iter().position(|it| it == column) {
                Some(slot) => Some(Partition(partitions[slot].clone())),
                None => is_logged(column).then(|| logged.next())?,
            });
        let estimates = known.map(|known| {
            let (min, max, nulls) = match &known {
                Some(Partition(values)) => (values, values, None),
                Some(Bounds { min, max, null_count }) => {
                    (min, max, null_count.iter().map(|it| Some(it? as f64)).sum::<Option<f64>>())
                }
                None => return ColumnStatistics::new_unknown(),
            };
            let nulls = nulls.map(|nulls| (nulls / sampled_rows * rows as f64) as usize);
            ColumnStatistics::new_unknown()
                .with_min_value(extreme(min, |places| places.first()))
                .with_max_value(extreme(max, |places| places.last()))
                .with_null_count(nulls.map_or(Absent, Inexact))
        });
        Ok(estimates.collect())
    }
}

/// The least or the greatest of the bounds that are known.
fn extreme(bounds: &ArrayRef, end: fn(&[u32]) -> Option<&u32>) -> Precision<ScalarValue> {
    let value = || {
        bounds.data_type().is_primitive().then_some(())?;
        let places = sort_to_indices(bounds, None, None).ok()?;
        let place = end(places.values().get(bounds.null_count()..)?)?;
        ScalarValue::try_from_array(bounds, *place as usize).ok()
    };
    value().map_or(Absent, Inexact)
}
