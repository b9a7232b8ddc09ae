//! Runs plans whose rows must come in the same order every time. Their partitions are read in
//! turn, and any that does more than filter and compute gets one core, so that no race can reorder them.
//!
//! Row ids, seeded random values and samples must agree between two actions on one DataFrame, and
//! between two sides of a join. So a plan whose rows are numbered is also planned apart from
//! whatever reads it, and no filter from above can move into it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableProvider};
use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use crate::in_turn::InTurnExec;
use crate::limits::{MAX_ROWS_ON_ONE_CORE, NUMBERED_PARTS};
use crate::logical::parameters::outer_references;
use crate::logical::subqueries::flatten;
use crate::nodes::{self, column, new_id};
use crate::{Engine, Purpose};

/// Sets up the planning of a query whose rows go to the user.
///
/// Spark never reorders a partition in a projection or a filter, and programs lean on that when
/// they fetch local data, a range or one file. DataFusion would spread the batches over its cores.
/// A few rows from memory also give their groups in the order of arrival.
pub(crate) fn keep_order(plan: &LogicalPlan, options: &mut ConfigOptions) -> Result<()> {
    let (mut reads_files, mut keeps_order, mut rows) = (false, true, 0_usize);
    let mut only_crosses = true;
    plan.apply_with_subqueries(|node| {
        only_crosses &= !matches!(node, LogicalPlan::Join(join) if join.filter.is_some());
        match node {
            LogicalPlan::TableScan(scan) => match rows_held(&*source_as_provider(&scan.source)?) {
                Some(held) => rows = rows.saturating_add(held),
                None => reads_files = true,
            },
            LogicalPlan::Aggregate(_)
            | LogicalPlan::Join(_)
            | LogicalPlan::Window(_)
            | LogicalPlan::Sort(_) => keeps_order = false,
            _ => {}
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !reads_files && (keeps_order || rows <= MAX_ROWS_ON_ONE_CORE) {
        options.execution.target_partitions = 1;
        // A cross join of a few rows then lists them by its left side, as Spark's does.
        options.optimizer.join_reordering &= !only_crosses;
    } else if keeps_order {
        options.optimizer.enable_round_robin_repartition = false;
        // This splits only what is in memory: our own scans share out their files themselves.
        options.optimizer.repartition_file_scans = false;
    }
    Ok(())
}

/// Sets up the planning of rows that are to be numbered. Files are cut into many parts, so that other
/// cores can read the next few.
pub(crate) fn fix_order(
    plan: &LogicalPlan,
    options: &mut ConfigOptions,
    readers: usize,
) -> Result<()> {
    let is_split = readers > 1 && is_row_by_row(plan)?;
    options.execution.target_partitions = if is_split { readers * NUMBERED_PARTS } else { 1 };
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.repartition_file_scans = false;
    Ok(())
}

/// Whether each row comes of one row of a table of files, whatever else the plan computes.
fn is_row_by_row(plan: &LogicalPlan) -> Result<bool> {
    let does_more = plan.exists(|node| match node {
        LogicalPlan::TableScan(scan) => {
            let table = source_as_provider(&scan.source)?;
            let is_plain = table.table_type() == TableType::Base && rows_held(&*table).is_none();
            Ok(!is_plain || table.get_logical_plan().is_some())
        }
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Union(_) => {
            Ok(node.expressions().iter().any(Expr::is_volatile))
        }
        _ => Ok(true),
    });
    Ok(!does_more?)
}

/// At most how many rows a table gives, if it gives them in one partition.
fn rows_held(table: &dyn TableProvider) -> Option<usize> {
    let Some(table) = table.downcast_ref::<MemTable>() else {
        return (table.is::<GenerateSeriesTable>() || table.is::<Numbered>()).then_some(usize::MAX);
    };
    let parts = table.batches.iter().map(|part| part.try_read().ok());
    parts.map(|batches| Some(batches?.iter().map(|batch| batch.num_rows()).sum::<usize>())).sum()
}

/// Whether a node of the plan passes `test`, counting those that run apart to be numbered.
pub fn has_node(plan: &LogicalPlan, test: fn(&LogicalPlan) -> bool) -> Result<bool> {
    plan.exists(|node| {
        let LogicalPlan::TableScan(scan) = node else { return Ok(test(node)) };
        let table = source_as_provider(&scan.source)?;
        table.downcast_ref::<Numbered>().map_or(Ok(test(node)), |apart| has_node(&apart.plan, test))
    })
}

/// Whether the plan can run apart, which one that uses an outer query's row cannot.
pub fn can_number(plan: &LogicalPlan) -> Result<bool> {
    Ok(outer_references(&flatten(plan.clone())?).is_empty())
}

/// The plan's columns and one more, `id`, that counts its rows from 0. A sorted plan stays so.
pub fn numbered(plan: LogicalPlan, id: &str) -> Result<LogicalPlan> {
    let is_sorted = !nodes::ordering(&plan).is_empty();
    let own = plan.schema().fields().iter();
    let ids: Vec<_> = own.clone().map(|field| field.name().clone()).chain([id.into()]).collect();
    let types = own.map(|field| field.data_type().clone()).chain([DataType::Int64]);
    let fields = types.map(|data_type| Field::new(new_id("numbered"), data_type, true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let source = provider_as_source(Arc::new(Numbered { plan: flatten(plan)?, schema }));
    let scan = LogicalPlanBuilder::scan("numbered", source, None)?.build()?;
    let restored = nodes::columns(&scan).into_iter().zip(ids).map(|(own, id)| own.alias(id));
    let plan = nodes::project(scan, restored.collect())?;
    if !is_sorted {
        return Ok(plan);
    }
    LogicalPlanBuilder::from(plan).sort([column(id).sort(true, true)])?.build()
}

#[derive(Debug)]
struct Numbered {
    plan: LogicalPlan,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for Numbered {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    /// Unless it goes row by row all columns are computed, since a narrower plan might join its tables
    /// in another order.
    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all = (0..self.schema.fields().len()).collect_vec();
        let (kept, own) = (projection.unwrap_or(&all), nodes::columns(&self.plan));
        let is_narrowed = is_row_by_row(&self.plan)?;
        let computed = (0..own.len()).filter(|at| !is_narrowed || kept.contains(at)).collect_vec();
        let plan = nodes::project(
            self.plan.clone(),
            computed.iter().map(|at| own[*at].clone()).collect(),
        )?;
        let engine = Engine::of(state)?;
        let plan = engine.plan(&plan, Purpose::Numbering).await?;
        let places = kept.iter().map(|at| computed.partition_point(|other| other < at)).collect();
        let readers = if is_narrowed { engine.readers() } else { 1 };
        Ok(Arc::new(InTurnExec::numbering(
            plan,
            self.schema.project(kept)?.into(),
            places,
            readers,
        )))
    }
}
