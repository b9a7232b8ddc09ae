//! DESCRIBE HISTORY and DESCRIBE DETAIL as tables, so that queries can use them.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use bayou_log::Log;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::datasource::{MemTable, TableType};
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::ExecutionPlan;

use crate::Result;
use crate::scope::Scope;
use crate::source::Source;

#[derive(Clone, Copy)]
pub(crate) enum Report {
    History,
    Detail,
}

impl Report {
    pub const NAMES: [(&str, Self); 2] = [("history", Self::History), ("detail", Self::Detail)];

    pub async fn of(self, source: &Source, scope: &Scope<'_>) -> Result<Arc<dyn TableProvider>> {
        Ok(match self {
            Self::History => {
                let table =
                    source.require_delta("DELTA_ONLY_OPERATION", "DESCRIBE HISTORY", scope).await?;
                let schema = bayou_table::history(&table.log, Some(0)).await?.schema();
                Arc::new(History { log: table.log, schema })
            }
            Self::Detail => {
                let row = crate::commands::detail(scope, &source.name).await?;
                Arc::new(MemTable::try_new(row.schema(), vec![vec![row]])?)
            }
        })
    }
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
