//! What passes between the planner and a table's scan, beyond columns and filters to prune by.
//!
//! Scans are opened before joins are ordered, and asked for statistics. Later a scan is made
//! [`Offer`]s through `ExecutionPlan::with_new_state`, and takes those that save it work.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bayou_types::ColumnPath;
use datafusion::catalog::{ScanArgs, Session, TableProvider};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, Statistics};
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::statistics::StatisticsRequest;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::{PhysicalExpr, StatisticsArgs, StatisticsContext};
use futures::future::try_join_all;

use crate::Plan;
use crate::logical::used_fields::scans_with_fields;
pub use crate::marks::estimated;
use crate::marks::without_estimate;
pub use crate::physical::BuildKeys;

/// Columns go by their places among the scan's own.
pub enum Offer {
    /// Nothing looks at other fields of these structs, so those may be NULL.
    Fields(Vec<(usize, Vec<ColumnPath>)>),
    /// A scan that takes it gives no row for which this is not true.
    Filter(Arc<dyn PhysicalExpr>),
    /// A join will drop each row whose value in this column is none of these.
    Keys(usize, Arc<BuildKeys>),
}

impl Offer {
    /// The scan that has taken it.
    pub(crate) fn to(self, scan: &Plan) -> Option<Plan> {
        scan.children().is_empty().then(|| scan.with_new_state(Arc::new(self)))?
    }
}

#[derive(Debug)]
struct Opened {
    scan: Plan,
    schema: SchemaRef,
    /// Of the columns that it reads.
    statistics: Arc<Statistics>,
}

/// The plan with its scans opened, if any has something to tell or to be told.
pub(crate) async fn open(
    plan: LogicalPlan,
    session: &dyn Session,
    asks_statistics: bool,
    prunes_fields: bool,
) -> Result<LogicalPlan> {
    let mut scans = scans_with_fields(&plan);
    scans.iter_mut().filter(|_| !prunes_fields).for_each(|(_, fields)| fields.clear());
    if !asks_statistics && scans.iter().all(|(_, fields)| fields.is_empty()) {
        return Ok(plan);
    }
    let open = |(scan, fields)| Opened::new(scan, fields, session, asks_statistics);
    let mut opened = try_join_all(scans.into_iter().map(open)).await?.into_iter();
    let replaced = plan.transform_down(|node| match node {
        LogicalPlan::RecursiveQuery(_) => {
            Ok(Transformed::new(node, false, TreeNodeRecursion::Jump))
        }
        LogicalPlan::TableScan(scan) if let Some(opened) = opened.next() => {
            let source = provider_as_source(Arc::new(opened));
            Ok(Transformed::yes(LogicalPlan::TableScan(TableScan { source, ..scan })))
        }
        _ => Ok(Transformed::no(node)),
    });
    Ok(replaced?.data)
}

pub(crate) fn statistics(scan: &TableScan) -> Option<Arc<Statistics>> {
    Some(source_as_provider(&scan.source).ok()?.downcast_ref::<Opened>()?.statistics.clone())
}

impl Opened {
    async fn new(
        scan: &TableScan,
        fields: Vec<(usize, Vec<ColumnPath>)>,
        session: &dyn Session,
        asks_statistics: bool,
    ) -> Result<Self> {
        let filters = unnormalize_cols(scan.filters.iter().cloned());
        let columns = scan.projected_schema.columns().into_iter().filter(|_| asks_statistics);
        let requests = columns.map(Arc::new).flat_map(|column| {
            use StatisticsRequest::{Max, Min, NullCount};
            [Min(column.clone()), Max(column.clone()), NullCount(column)]
        });
        let requests: Vec<_> = requests.collect();
        let arguments = ScanArgs::default()
            .with_projection(scan.projection.as_deref())
            .with_filters(Some(&filters))
            .with_limit(scan.fetch)
            .with_statistics_requests(&requests);
        let table = source_as_provider(&scan.source)?;
        let plan = table.scan_with_args(session, arguments).await?.into_inner();
        let statistics = StatisticsContext::new().compute(plan.as_ref(), &StatisticsArgs::new())?;
        let plan = without_estimate(&plan);
        let narrower = (!fields.is_empty()).then(|| Offer::Fields(fields).to(plan)).flatten();
        Ok(Self {
            scan: narrower.unwrap_or_else(|| plan.clone()),
            schema: table.schema(),
            statistics,
        })
    }
}

#[async_trait]
impl TableProvider for Opened {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Plan> {
        Ok(self.scan.clone())
    }
}
