//! `noop`: runs a query and keeps none of its rows.

use crate::{Result, Source, SourceTable};
use async_trait::async_trait;
use bayou_engine::Purpose;
use bayou_spark::plan::Save;
use bayou_table::{CommandContext, TableDefinition};
use futures::TryStreamExt;

pub struct NoopSource;

#[async_trait]
impl Source for NoopSource {
    fn name(&self) -> &str {
        "noop"
    }

    fn needs_path(&self) -> bool {
        false
    }

    async fn save(
        &self,
        table: &SourceTable,
        save: &Save,
        cx: CommandContext<'_>,
    ) -> Result<TableDefinition> {
        let mut rows = cx.engine.run(&cx.rows(&save.source).await?.plan, Purpose::Result).await?;
        while rows.try_next().await?.is_some() {}
        Ok(table.definition.clone())
    }

    fn takes_streams(&self) -> bool {
        true
    }
}
