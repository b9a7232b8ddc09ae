//! `bayou diff`: the rows that one version has and another lacks, counting repeats.
//!
//! A file that both versions have, with the same deletion vector, cannot make a difference, and is
//! not opened. The rows of the others are brought to one schema (`columns`), given bytes that are
//! equal only for equal rows (`identity`), and sorted by them. Equal rows are then neighbours, and
//! those of the two versions cancel out (`cancel`). So rows that were only copied show nothing.

mod cancel;
mod columns;
mod identity;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int8Array, RecordBatch, UInt64Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use bayou_log::{Add, Snapshot};
use datafusion::catalog::TableProvider;
use datafusion::error::DataFusionError;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, SendableRecordBatchStream, execute_stream};
use futures::{StreamExt, TryStreamExt, stream};

use self::columns::{Alignment, Origin};
use super::restore::replacing;
use crate::scan::{DataFile, Scan};
use crate::schema::Shape;
use crate::{CommandContext, Error, Result};

pub use self::cancel::RowChange;
pub use self::columns::SchemaChange;

/// The columns that come before the table's in the sort: by these, and whether a row is counted
/// for the old version (-1) or the new one (1).
const KEY: usize = 0;
const REST: usize = 1;
const SIGN: usize = 2;
const VALUES: usize = 3;

pub struct Difference {
    pub schema_changes: Vec<SchemaChange>,
    /// How many files only the old version has, and how many only the new one.
    pub files: [usize; 2],
    /// A [`RowChange`]'s name, then the new version's columns, then those that it dropped.
    pub rows: SendableRecordBatchStream,
}

/// With a `key`, a removed row and an added one that share it are given as one changed row.
pub async fn diff(
    old: &Snapshot,
    new: &Snapshot,
    key: &[String],
    cx: CommandContext<'_>,
) -> Result<Difference> {
    let (before, location) = (old.files(None).await?, old.location());
    let (old_paths, after) = (before.len(), new.files(None).await?);
    let files = replacing(before, after, location)?;
    let shapes = [Arc::new(Shape::of(old.metadata())?), Arc::new(Shape::of(new.metadata())?)];
    let twins = [twins(&files.removed, &files.added), twins(&files.added, &files.removed)];
    let shares_files = files.removed.len() < old_paths || twins[0].iter().any(Option::is_some);
    let alignment = Alignment::of(&shapes[0], &shapes[1], shares_files);
    let key = alignment.key(key)?;
    // Without a key, a row's values are all that identify it.
    let (key, rest) = match key.as_slice() {
        [] => (alignment.compared().collect(), Vec::new()),
        _ => (key.clone(), alignment.compared().filter(|column| !key.contains(column)).collect()),
    };

    let leading = [("key", DataType::LargeBinary), ("rest", DataType::LargeBinary)];
    let leading = leading.into_iter().chain([("sign", DataType::Int8)]);
    let leading = leading.map(|(name, data_type)| Field::new(name, data_type, false));
    let schema = Arc::new(Schema::new(leading.chain(alignment.fields.clone()).collect::<Vec<_>>()));
    let mut sides = Vec::<Arc<dyn PartitionStream>>::new();
    for (side, adds) in [&files.removed, &files.added].into_iter().enumerate() {
        let (shape, zone) = (&shapes[side], cx.options.time_zone);
        let read = narrowed(DataFile::of_adds(adds, location, shape, zone)?, &twins[side]);
        let format = Arc::new(cx.options.parquet());
        let scan = Scan::of_folder(location.clone(), shape.clone(), read, format, zone);
        sides.push(Arc::new(Side {
            scan: scan.scan(cx.engine.state(), None, &[], None).await?,
            schema: schema.clone(),
            origins: alignment.origins[side].clone(),
            identities: [key.clone(), rest.clone()],
            sign: if side == 0 { -1 } else { 1 },
        }));
    }
    let sorted = execute_stream(sorted(schema, sides)?, cx.engine.task_context())?;
    Ok(Difference {
        rows: cancel::differences(sorted, &alignment.fields),
        schema_changes: alignment.changes,
        files: [files.removed.len(), files.added.len()],
    })
}

/// For each of `these`, the same file in `those`, where it has another deletion vector.
fn twins<'a>(these: &[Add], those: &'a [Add]) -> Vec<Option<&'a Add>> {
    let by_path: HashMap<_, _> = those.iter().map(|add| (&add.path, add)).collect();
    these.iter().map(|add| by_path.get(&add.path).copied()).collect()
}

/// Of a file that both versions have, only the rows that the other version hides can differ.
fn narrowed(files: Vec<DataFile>, twins: &[Option<&Add>]) -> Vec<DataFile> {
    let narrow = |(file, twin): (DataFile, &Option<&Add>)| match twin {
        Some(twin) => {
            Some(DataFile { only: Some(twin.deletion_vector.clone()?), rows: None, ..file })
        }
        None => Some(file),
    };
    files.into_iter().zip(twins).filter_map(narrow).collect()
}

fn sorted(
    schema: SchemaRef,
    sides: Vec<Arc<dyn PartitionStream>>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let by = |index| {
        PhysicalSortExpr::new_default(Arc::new(Column::new(schema.field(index).name(), index)))
    };
    let order = LexOrdering::new([by(KEY), by(REST)]);
    let order = order.ok_or_else(|| Error::internal("a diff has no order"))?;
    let rows = Arc::new(StreamingTableExec::try_new(schema, sides, None, [], false, None)?);
    let each = SortExec::new(order.clone(), rows).with_preserve_partitioning(true);
    Ok(Arc::new(SortPreservingMergeExec::new(order, Arc::new(each))))
}

/// The rows of one version, ready for the sort.
#[derive(Clone, Debug)]
struct Side {
    scan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    origins: Vec<Origin>,
    /// The columns that make [`KEY`] and [`REST`].
    identities: [Vec<usize>; 2],
    sign: i8,
}

impl Side {
    fn prepare(&self, read: &RecordBatch) -> Result<RecordBatch> {
        let (rows, fields) = (read.num_rows(), self.schema.fields().iter().skip(VALUES));
        let values = self.origins.iter().zip(fields);
        let values = values.map(|(origin, field)| origin.values(read, field.data_type()));
        let values = values.collect::<Result<Vec<_>, _>>()?;
        let mut columns = Vec::<ArrayRef>::new();
        for parts in &self.identities {
            let parts: Vec<_> = parts.iter().map(|&column| values[column].clone()).collect();
            columns.push(Arc::new(identity::of(&parts, rows)?));
        }
        columns.push(Arc::new(Int8Array::from_value(self.sign, rows)));
        columns.extend(values);
        Ok(RecordBatch::try_new(self.schema.clone(), columns)?)
    }
}

impl PartitionStream for Side {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (side, most) = (self.clone(), context.session_config().batch_size());
        let batches = stream::iter([execute_stream(self.scan.clone(), context)]).try_flatten();
        let batches = batches.map_ok(move |read| stream::iter(pieces(read, most))).try_flatten();
        let batches = batches.map(move |read| side.prepare(&read?).map_err(DataFusionError::from));
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), batches))
    }
}

/// Under a small memory limit the sort needs small batches. They are copies, since a slice is
/// charged for all of its buffers.
fn pieces(
    batch: RecordBatch,
    most: usize,
) -> impl Iterator<Item = Result<RecordBatch, DataFusionError>> {
    let rows = batch.num_rows();
    (0..rows).step_by(most.max(1)).map(move |start| {
        if rows <= most {
            return Ok(batch.clone());
        }
        let piece = UInt64Array::from_iter_values(start as u64..rows.min(start + most) as u64);
        Ok(take_record_batch(&batch, &piece)?)
    })
}
