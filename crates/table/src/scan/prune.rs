//! Decides from statistics which files, row groups and pages cannot hold a wanted row.
//!
//! Terms on partition columns alone are evaluated outright. The others go to DataFusion's
//! `PruningPredicate`, once each struct field that they name has been made a column of its own.
//! Whatever cannot be decided keeps the file: the rows are filtered again in any case.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, new_null_array,
};
use arrow::buffer::BooleanBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Float64Type, Schema, SchemaRef};
use bayou_engine::function::field_path;
use bayou_engine::preimage::implied;
use bayou_types::{ColumnPath, ColumnStatistics, FileFilter, Statistics};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::physical_optimizer::pruning::{PruningPredicate, PruningPredicateBuilder};
use datafusion::physical_plan::PhysicalExpr;

use super::KeySet;
use super::generated::Generated;
use crate::Result;
use crate::schema::{Shape, column, column_index, column_name};

#[derive(Clone, Debug)]
pub struct Pruner {
    /// The columns and struct fields whose statistics are needed. The expressions below know
    /// each by its place in this list.
    pub columns: Vec<(ColumnPath, DataType)>,
    pub(super) schema: SchemaRef,
    pub(super) partitions: Option<Arc<dyn PhysicalExpr>>,
    pub(super) bounds: Option<PruningPredicate>,
    pub(super) keys: Vec<(usize, KeySet)>,
    pub(super) generated: Vec<Generated>,
    pub(super) time_zone: Tz,
}

/// Whether `expr` gives the same value each time, from its own row alone.
pub fn is_static(expr: &Expr) -> bool {
    let looks_elsewhere = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::ScalarSubquery(_)
                | Expr::OuterReferenceColumn(..)
        ))
    };
    !expr.is_volatile() && !expr.exists(looks_elsewhere).unwrap_or(true)
}

pub(super) fn bounds_of(
    terms: Arc<dyn PhysicalExpr>,
    schema: &SchemaRef,
) -> Option<PruningPredicate> {
    let bounds = PruningPredicateBuilder::new().with_file_schema(schema.clone()).try_build(terms);
    bounds.ok().filter(|bounds| !bounds.always_true())
}

fn schema_of(columns: &[(ColumnPath, DataType)]) -> SchemaRef {
    let fields = columns.iter().enumerate();
    let fields = fields.map(|(slot, (_, kind))| Field::new(column_name(slot), kind.clone(), true));
    Arc::new(Schema::new(fields.collect::<Vec<_>>()))
}

impl Pruner {
    /// `names` has the table's columns as `filters` name them. Returns `None` if nothing prunes.
    pub fn new(
        state: &dyn Session,
        filters: &[Expr],
        names: &Schema,
        shape: &Shape,
        keys: &[KeySet],
        time_zone: Tz,
    ) -> Result<Option<Self>> {
        let index =
            |column: &Column| names.index_of(&column.name).ok().filter(|&i| shape.is_stored(i));
        let mut flat = Flattener { shape, index: &index, columns: Vec::new() };
        let (mut exact, mut ranged) = (Vec::new(), Vec::new());
        for term in filters.iter().flat_map(split_conjunction).filter(|term| is_static(term)) {
            let used: Option<Vec<_>> = term.column_refs().into_iter().map(index).collect();
            match used {
                Some(_) if term.as_literal() == Some(&ScalarValue::from(true)) => {}
                Some(used) if used.iter().all(|i| shape.partition.contains(i)) => {
                    exact.push(flat.rewrite(term)?)
                }
                Some(_) => ranged.push(flat.rewrite(&implied(term))?),
                None => {}
            }
        }
        let (schema, columns) = (schema_of(&flat.columns), flat.columns);
        let logical = DFSchema::try_from(schema.clone())?;
        let compile = |terms| state.create_physical_expr(conjunction(terms)?, &logical).ok();
        let partitions = compile(exact);
        let bounds = compile(ranged).and_then(|terms| bounds_of(terms, &schema));
        let pruner = Self { columns, schema, partitions, bounds, ..Self::keeping_all(time_zone) };
        let pruner = pruner.with_keys(keys, shape);
        let prunes =
            pruner.partitions.is_some() || pruner.bounds.is_some() || !pruner.keys.is_empty();
        Ok(prunes.then_some(pruner))
    }

    pub fn keeping_all(time_zone: Tz) -> Self {
        let (columns, keys, generated, partitions, bounds) = Default::default();
        Self { columns, schema: schema_of(&[]), partitions, bounds, keys, generated, time_zone }
    }

    /// One that also drops what holds none of some keys.
    pub fn with_keys(mut self, keys: &[KeySet], shape: &Shape) -> Self {
        let mut flat = Flattener { shape, index: &|_| None, columns: self.columns };
        let path = |column: usize| vec![shape.plain.field(column).name().clone()];
        self.keys.extend(
            keys.iter().filter_map(|keys| Some((flat.slot(path(keys.column))?, keys.clone()))),
        );
        let tested: HashSet<_> = flat.columns.iter().map(|(path, _)| path.concat()).collect();
        let is_tested = |column| tested.contains(shape.physical.field(column).name());
        let generated = Generated::all(shape, is_tested, |column| flat.slot(path(column)));
        Self { schema: schema_of(&flat.columns), columns: flat.columns, generated, ..self }
    }

    /// `None` if the values are not at hand, as for row groups, or if the terms fail on some: the
    /// row filter then says whether that failure matters.
    fn by_partition(&self, statistics: &Statistics) -> Option<BooleanBuffer> {
        let (terms, count) = (self.partitions.as_ref()?, statistics.num_records.len());
        let used = datafusion::physical_expr::utils::collect_columns(terms);
        let values = statistics.columns.iter().zip(&self.columns).enumerate();
        let values = values.map(|(slot, (column, (_, data_type)))| match column {
            ColumnStatistics::Partition(values) => Some(values.clone()),
            _ if used.iter().any(|column| column.index() == slot) => None,
            _ => Some(new_null_array(data_type, count)),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let batch = RecordBatch::try_new_with_options(
            self.schema.clone(),
            values.collect::<Option<_>>()?,
            &options,
        );
        let truth = terms.evaluate(&batch.ok()?).ok()?.into_array(count).ok()?;
        Some(truth.as_boolean_opt()?.iter().map(|truth| truth == Some(true)).collect())
    }
}

impl FileFilter for Pruner {
    fn columns(&self) -> Vec<ColumnPath> {
        self.columns.iter().map(|(path, _)| path.clone()).collect()
    }

    fn time_zone(&self) -> Tz {
        self.time_zone
    }

    fn keep(&self, statistics: &Statistics) -> Result<BooleanArray> {
        let all = BooleanBuffer::new_set(statistics.num_records.len());
        // Statistics have the table's types, which the command that asks may be about to widen.
        let is_comparable = |(column, (_, data_type)): (&ColumnStatistics, &(_, DataType))| {
            let (ColumnStatistics::Partition(values)
            | ColumnStatistics::Bounds { min: values, .. }) = column;
            values.data_type() == data_type
        };
        if !statistics.columns.iter().zip(&self.columns).all(is_comparable) {
            return Ok(BooleanArray::new(all, None));
        }
        let statistics = &mut statistics.clone();
        self.generated.iter().try_for_each(|column| column.complete(statistics))?;
        let mut keep = self.by_partition(statistics).unwrap_or(all);
        if let Some(Ok(possible)) =
            self.bounds.as_ref().map(|bounds| bounds.prune(&Bounds(statistics)))
        {
            keep = &keep & &BooleanBuffer::from(possible);
        }
        for (slot, keys) in &self.keys {
            match statistics.columns.get(*slot) {
                Some(ColumnStatistics::Bounds { min, max, .. }) => {
                    keep = &keep & &keys.overlaps(min, max)?
                }
                Some(ColumnStatistics::Partition(values)) => {
                    keep = &keep & &keys.overlaps(values, values)?;
                    keep = values.nulls().map_or(keep.clone(), |known| &keep & known.inner());
                }
                None => {}
            }
        }
        Ok(BooleanArray::new(keep, None))
    }
}

/// Replaces each column and struct field with a column named for its slot.
struct Flattener<'a> {
    shape: &'a Shape,
    index: &'a dyn Fn(&Column) -> Option<usize>,
    columns: Vec<(ColumnPath, DataType)>,
}

impl Flattener<'_> {
    fn rewrite(&mut self, term: &Expr) -> Result<Expr> {
        let rewritten = term.clone().transform_down(|expr| {
            Ok(match self.path(&expr).and_then(|path| self.slot(path)) {
                Some(slot) => Transformed::new(column(slot), true, TreeNodeRecursion::Jump),
                None => Transformed::no(expr),
            })
        });
        Ok(rewritten?.data)
    }

    fn path(&self, expr: &Expr) -> Option<ColumnPath> {
        let (column, within) = field_path(expr)?;
        let name = self.shape.plain.field((self.index)(column)?).name().clone();
        Some([name].into_iter().chain(within).collect())
    }

    fn slot(&mut self, path: ColumnPath) -> Option<usize> {
        let (path, data_type) = self.shape.locate(&path)?;
        if let Some(slot) = self.columns.iter().position(|(known, _)| *known == path) {
            return Some(slot);
        }
        self.columns.push((path, data_type.clone()));
        Some(self.columns.len() - 1)
    }
}

/// Our statistics, as DataFusion asks for them.
struct Bounds<'a>(&'a Statistics);

impl Bounds<'_> {
    fn column(&self, column: &Column) -> Option<&ColumnStatistics> {
        self.0.columns.get(column_index(column)?)
    }
}

impl PruningStatistics for Bounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        let (ColumnStatistics::Partition(min) | ColumnStatistics::Bounds { min, .. }) =
            self.column(column)?;
        if !min.data_type().is_floating() {
            return Some(min.clone()).filter(|min| !min.data_type().is_nested());
        }
        // Either zero may stand for both, and NaN bounds nothing.
        let lower = |min: f64| (!min.is_nan()).then_some(if min == 0.0 { -0.0 } else { min });
        let wide = cast(min, &DataType::Float64).ok()?;
        cast(
            &wide.as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(lower),
            min.data_type(),
        )
        .ok()
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        let (ColumnStatistics::Partition(max) | ColumnStatistics::Bounds { max, .. }) =
            self.column(column)?;
        // NaN is the greatest float, and writers leave it out of their maxima.
        Some(max.clone())
            .filter(|max| !max.data_type().is_floating() && !max.data_type().is_nested())
    }

    fn num_containers(&self) -> usize {
        self.0.num_records.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let counts = match self.column(column)? {
            ColumnStatistics::Bounds { min, .. } if min.data_type().is_nested() => return None,
            ColumnStatistics::Bounds { null_count, .. } => null_count.clone(),
            ColumnStatistics::Partition(values) => {
                let count = |(file, rows)| if values.is_valid(file) { Some(0) } else { rows };
                self.0.num_records.iter().enumerate().map(count).collect()
            }
        };
        cast(&counts, &DataType::UInt64).ok()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        cast(&self.0.num_records, &DataType::UInt64).ok()
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
