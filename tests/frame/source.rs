//! A source that has no path.

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use async_trait::async_trait;
use bayou_sources::{Provider, Scanned, Source, SourceTable};
use bayou_spark::TimeTravel;
use bayou_spark::options::OptionSet;
use bayou_spark::plan::ReadOptions;
use bayou_table::CommandContext;
use bayou_types::Result;
use datafusion::datasource::MemTable;
use std::sync::Arc;

/// Gives each `id` below the option `count`, with its square as `value`.
pub struct Squares;

#[async_trait]
impl Source for Squares {
    fn name(&self) -> &str {
        "squares"
    }

    fn needs_path(&self) -> bool {
        false
    }

    async fn scan(
        &self,
        table: &SourceTable,
        _: Option<TimeTravel>,
        read: &ReadOptions,
        _: CommandContext<'_>,
    ) -> Result<Scanned> {
        let given = [table.definition.options.clone(), read.given.clone()].concat();
        let mut options = OptionSet::new(self.name(), &given);
        let count = options.parsed("count", "a number", |text| text.parse().ok())?.unwrap_or(0);
        options.refuse_the_rest()?;
        let powers = |power| {
            Arc::new(Int64Array::from_iter_values((0..count).map(|id: i64| id.pow(power))))
                as ArrayRef
        };
        let rows = RecordBatch::try_from_iter_with_nullable([
            ("id", powers(1), true),
            ("value", powers(2), true),
        ])?;
        Ok((Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?) as Provider).into())
    }
}
