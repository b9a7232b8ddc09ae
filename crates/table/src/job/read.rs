//! What a job reads of its table. Every read is noted, so that the commit can be checked against it.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Schema;
use bayou_log::Add;
use bayou_types::FileFilter;
use bayou_types::batch::batch_of;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder};

use super::Job;
use crate::scan::{DataFile, KeySet, Pruner, Scan, is_static, partition_arrays};
use crate::schema::column_index;
use crate::{Error, Result};

/// The files that may hold the rows that a command is after.
pub struct Candidates {
    pub adds: Vec<Add>,
    keys: Vec<KeySet>,
}

impl Job<'_> {
    /// The table's files, or those that `filter` keeps.
    pub async fn files(&mut self, filter: Option<Arc<dyn FileFilter>>) -> Result<Vec<Add>> {
        self.transaction.files_matching(filter).await
    }

    /// The files that may hold a row for which `condition` is true and that has one of `keys`.
    pub async fn candidates(&mut self, condition: &Expr, keys: Vec<KeySet>) -> Result<Candidates> {
        let (names, filters) =
            (Schema::new(self.shape.plan_fields()), std::slice::from_ref(condition));
        let pruner = Pruner::new(
            self.cx.engine.state(),
            filters,
            &names,
            &self.shape,
            &keys,
            self.cx.options.time_zone,
        )?;
        let adds = self.files(pruner.map(|pruner| Arc::new(pruner) as Arc<dyn FileFilter>)).await?;
        Ok(Candidates { adds, keys })
    }

    /// Whether partition values alone decide `condition`.
    pub fn is_on_partitions(&self, condition: &Expr) -> bool {
        let is_partition = |column| {
            column_index(column).is_some_and(|index| self.shape.partition.contains(&index))
        };
        is_static(condition) && condition.column_refs().into_iter().all(is_partition)
    }

    /// Those of `adds` whose partition values satisfy such a condition.
    pub fn partitions_matching(&self, adds: &[Add], condition: &Expr) -> Result<Vec<Add>> {
        // The old files of a table that is being redefined need not fit its partition columns.
        if *condition == datafusion::logical_expr::lit(true) {
            return Ok(adds.to_vec());
        }
        let schema =
            Arc::new(Schema::new(self.shape.plan_fields()).project(&self.shape.partition)?);
        let values = partition_arrays(adds, &self.shape, self.cx.options.time_zone)?;
        let batch = batch_of(schema.clone(), values, adds.len())?;
        let condition = self.cx.engine.compile(condition.clone(), &DFSchema::try_from(schema)?)?;
        let truth = condition.evaluate(&batch)?.into_array(adds.len())?;
        let truth =
            truth.as_boolean_opt().ok_or_else(|| Error::internal("a condition is not boolean"))?;
        Ok(adds
            .iter()
            .zip(truth)
            .filter(|(_, truth)| *truth == Some(true))
            .map(|(add, _)| add.clone())
            .collect())
    }

    pub fn data_files(&self, adds: &[Add]) -> Result<Vec<DataFile>> {
        DataFile::of_adds(adds, self.log.location(), &self.shape, self.cx.options.time_zone)
    }

    /// The rows of `candidates`, each with its file and position.
    pub fn scan(&self, candidates: &Candidates) -> Result<LogicalPlanBuilder> {
        let scan = Scan::of_files(self, self.shape.clone(), self.data_files(&candidates.adds)?);
        scan.with_positions(candidates.keys.clone()).into_plan()
    }
}
