//! What a scan drops as it runs: files and rows that lack a join's keys, deleted rows, and rows that
//! fail its condition.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, UInt64Array, new_empty_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{cast, concat};
use arrow::datatypes::SchemaRef;
use bayou_engine::scans::BuildKeys;
use bayou_parquet::{RowFilter, RowFilters};
use bayou_types::batch::batch_of;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_plan::PhysicalExpr;
use itertools::Itertools;
use object_store::path::Path;
use tokio::sync::OnceCell;

use super::exec::Share;
use super::members::Members;
use super::reader::{Origin, ScanReader};
use super::selection::RowMask;
use super::{DataFile, Files, KeySet, Pruner, files};
use crate::{Error, Result, limits};

/// Columns go by their places among those that the scan gives.
#[derive(Clone, Debug, Default)]
pub struct Filters {
    pub condition: Option<Arc<Condition>>,
    pub joins: Vec<(usize, Arc<BuildKeys>)>,
}

#[derive(Debug)]
pub struct Condition {
    /// Over `columns` alone, which `schema` describes.
    pub test: Arc<dyn PhysicalExpr>,
    columns: Vec<usize>,
    schema: SchemaRef,
}

impl Condition {
    pub fn new(test: Arc<dyn PhysicalExpr>, schema: &SchemaRef) -> Result<Self> {
        let columns =
            collect_columns(&test).iter().map(Column::index).sorted().dedup().collect_vec();
        let test = test.transform_up(|part| {
            let Some(column) = part.downcast_ref::<Column>() else {
                return Ok(Transformed::no(part));
            };
            let place = columns.partition_point(|other| *other < column.index());
            Ok(Transformed::yes(Arc::new(Column::new(column.name(), place)) as _))
        });
        Ok(Self { test: test?.data, schema: Arc::new(schema.project(&columns)?), columns })
    }
}

/// What the keys of joins come to. All the tasks of a scan share it.
#[derive(Debug, Default)]
pub struct Runtime {
    pub pruner: Option<Arc<Pruner>>,
    /// If set, the only files that can have a wanted row.
    files: Option<HashSet<Path>>,
    tests: Vec<Arc<KeyTest>>,
}

#[derive(Debug)]
struct KeyTest {
    column: usize,
    members: Members,
    tested: AtomicUsize,
    passed: AtomicUsize,
}

impl KeyTest {
    fn pays(&self) -> bool {
        let tested = self.tested.load(Relaxed);
        tested < limits::TRIAL_ROWS || self.passed.load(Relaxed) < tested / 4 * 3
    }

    fn test(&self, values: &ArrayRef) -> Result<BooleanBuffer> {
        let passes = self.members.test(values)?;
        self.tested.fetch_add(passes.len(), Relaxed);
        self.passed.fetch_add(passes.count_set_bits(), Relaxed);
        Ok(passes)
    }
}

impl Runtime {
    pub fn wants(&self, file: &DataFile) -> bool {
        self.files.as_ref().is_none_or(|files| files.contains(&file.path))
    }
}

impl ScanReader {
    /// Keys are used only if every join has all of its own, and from the plan's first run.
    pub async fn runtime(
        &self,
        tasks: &[Vec<Share>],
        shared: &OnceCell<Arc<Runtime>>,
    ) -> Result<Arc<Runtime>> {
        let keys = self.filters.joins.iter().map(|(column, keys)| Some((*column, keys.get()?)));
        match keys.collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty()) {
            Some(keys) => shared.get_or_try_init(|| self.with_keys(keys, tasks)).await.cloned(),
            None => Ok(Arc::new(Runtime { pruner: self.pruner.clone(), ..Runtime::default() })),
        }
    }

    async fn with_keys(
        &self,
        keys: Vec<(usize, Vec<ArrayRef>)>,
        tasks: &[Vec<Share>],
    ) -> Result<Arc<Runtime>> {
        let (scan, mut sets, mut tests) = (&self.scan, Vec::new(), Vec::new());
        for (column, pieces) in keys {
            // A key that the column's type cannot hold becomes NULL.
            let data_type = self.schema.field(column).data_type();
            let keys = match pieces.iter().map(AsRef::as_ref).collect_vec().as_slice() {
                [] => new_empty_array(data_type),
                pieces => cast(&concat(pieces)?, data_type)?,
            };
            if let Some(column) =
                self.stored_column(column).filter(|_| keys.len() <= limits::PRUNING_KEYS)
            {
                sets.extend(KeySet::new(column, &keys)?);
            }
            let (tested, passed) = Default::default();
            tests.push(Arc::new(KeyTest { column, members: Members::new(&keys)?, tested, passed }));
        }
        if sets.is_empty() {
            return Ok(Arc::new(Runtime { pruner: self.pruner.clone(), files: None, tests }));
        }
        let pruner = self.pruner.as_deref().cloned();
        let pruner = pruner.unwrap_or_else(|| Pruner::keeping_all(scan.time_zone));
        let pruner = pruner.with_keys(&sets, &scan.shape);
        let files = match &scan.files {
            _ if tasks.iter().flatten().map(|share| share.file.id).all_equal() => None,
            Files::Logged(snapshot) => {
                let adds = snapshot.files(Some(&pruner)).await?;
                Some(adds.iter().map(|add| scan.location.resolve(&add.path)).try_collect()?)
            }
            Files::Listed(_) => {
                let all = tasks.iter().flatten().map(|it| it.file.as_ref().clone()).collect_vec();
                let kept = files::pruned(&all, &pruner, &scan.shape)?;
                Some(kept.into_iter().map(|it| it.path).collect())
            }
        };
        Ok(Arc::new(Runtime { pruner: Some(Arc::new(pruner)), files, tests }))
    }

    pub fn row_filters(
        self: Arc<Self>,
        file: Arc<DataFile>,
        live: Option<RowMask>,
        runtime: Arc<Runtime>,
    ) -> RowFilters {
        let live = live.map(Arc::new);
        Arc::new(move || {
            let keys = runtime.tests.iter().filter(|test| test.pays()).cloned().collect_vec();
            let condition = self.filters.condition.as_ref();
            (live.is_some() || condition.is_some() || !keys.is_empty()).then_some(())?;
            let tested = condition.into_iter().flat_map(|it| it.columns.iter().copied());
            let tested = tested.chain(keys.iter().map(|keys| keys.column));
            let read = tested.filter_map(|column| match self.columns[column] {
                Origin::Read(place) => Some(place),
                _ => None,
            });
            let columns = read.sorted().dedup().collect_vec();
            let (reader, file, live) = (self.clone(), file.clone(), live.clone());
            let test = RowTest { reader, file, live, keys, read: columns.clone() };
            Some(RowFilter { columns, test: Box::new(move |rows, first| test.run(rows, first)) })
        })
    }
}

struct RowTest {
    reader: Arc<ScanReader>,
    file: Arc<DataFile>,
    live: Option<Arc<RowMask>>,
    keys: Vec<Arc<KeyTest>>,
    /// Which of the columns that are read it is given.
    read: Vec<usize>,
}

impl RowTest {
    fn run(&self, rows: &RecordBatch, first: u64) -> Result<BooleanBuffer> {
        let (reader, count) = (&self.reader, rows.num_rows());
        let positions =
            || Arc::new(UInt64Array::from_iter_values((first..).take(count))) as ArrayRef;
        let positions = reader.needs_positions().then(positions);
        let read = |place| rows.columns().get(self.read.binary_search(&place).ok()?);
        let column =
            |place: &usize| reader.column(*place, read, positions.as_ref(), &self.file, count);
        let mut passes = match &self.live {
            Some(live) => live.mask(first, count),
            None => BooleanBuffer::new_set(count),
        };
        if let Some(Condition { test, columns, schema }) = reader.filters.condition.as_deref() {
            let tested =
                batch_of(schema.clone(), columns.iter().map(column).try_collect()?, count)?;
            // It must not fail on a row that has been deleted.
            let truth =
                test.evaluate_selection(&tested, &BooleanArray::new(passes.clone(), None))?;
            let truth = truth.into_array(count)?;
            let truth = as_boolean_array(&truth).map_err(Error::from)?;
            passes &= truth.values();
            truth.nulls().into_iter().for_each(|known| passes &= known.inner());
        }
        for keys in &self.keys {
            passes &= &keys.test(&column(&keys.column)?)?;
        }
        tracing::trace!(name: "rows_read", done = count - passes.count_set_bits());
        Ok(passes)
    }
}
