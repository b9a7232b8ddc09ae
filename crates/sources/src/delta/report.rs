//! DESCRIBE HISTORY and DESCRIBE DETAIL as tables, so that queries can use them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bayou_log::Log;
use bayou_spark::plan::Report;
use bayou_table::CommandContext;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::{MemTable, TableType};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;

use crate::Result;
use crate::source::Provider;
use crate::table::SourceTable;

const DELTA_ONLY: &str = "DELTA_ONLY_OPERATION";

pub(crate) async fn report(
    report: Report,
    table: &SourceTable,
    cx: CommandContext<'_>,
) -> Result<Provider> {
    Ok(match report {
        Report::History => {
            let log = table.require_delta(DELTA_ONLY, "DESCRIBE HISTORY", cx).await?.log;
            Arc::new(History { schema: bayou_table::history(&log, Some(0)).await?.schema(), log })
        }
        Report::Detail => {
            let row = detail(table, cx).await?;
            Arc::new(MemTable::try_new(row.schema(), vec![vec![row]])?)
        }
    })
}

pub async fn detail(table: &SourceTable, cx: CommandContext<'_>) -> Result<RecordBatch> {
    let delta = table.require_delta(DELTA_ONLY, "DESCRIBE DETAIL", cx).await?;
    bayou_table::detail(&delta, table.is_listed().then(|| table.name.to_string())).await
}

/// Reads no more commits than the query's limit needs.
#[derive(Debug)]
struct History {
    log: Log,
    schema: SchemaRef,
}

#[async_trait]
impl TableProvider for History {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let rows = bayou_table::history(&self.log, limit).await?;
        Ok(MemorySourceConfig::try_new_exec(&[vec![rows]], self.schema(), projection.cloned())?)
    }
}
