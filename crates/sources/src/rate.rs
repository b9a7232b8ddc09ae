//! `rate`: numbered rows at even intervals, for trying things out.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use async_trait::async_trait;
use bayou_parquet::limits::BATCH_ROWS;
use bayou_spark::options::OptionSet;
use bayou_spark::plan::ReadOptions;
use bayou_spark::types;
use bayou_table::CommandContext;
use datafusion::catalog::MemTable;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::limits::MAX_RATE_ROWS;
use crate::source::{Provider, Scanned, Source};
use crate::stream::{Span, StreamReader, Trigger, now_millis};
use crate::table::SourceTable;

/// Whole seconds from `start`, which is in milliseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Seconds {
    start: i64,
    seconds: u32,
    rows_per_second: u32,
    first_value: i64,
}

struct RateReader {
    rows_per_second: u32,
    last: Seconds,
    /// When this run's rows end.
    end: i64,
}

const KIND: &str = "rate";

pub struct RateSource;

#[async_trait]
impl Source for RateSource {
    fn name(&self) -> &str {
        KIND
    }

    fn needs_path(&self) -> bool {
        false
    }

    async fn stream(
        &self,
        _: &SourceTable,
        read: &ReadOptions,
        _: CommandContext<'_>,
    ) -> Result<(Box<dyn StreamReader>, Scanned)> {
        let mut options = OptionSet::new("readStream", &read.given);
        let count = |text: &str| text.parse().ok().filter(|n| (1..=MAX_RATE_ROWS).contains(n));
        let wanted = format!("a number from 1 to {MAX_RATE_ROWS}");
        let rows_per_second = options.parsed("rowsPerSecond", &wanted, count)?.unwrap_or(1);
        options.parsed("numPartitions", &wanted, count)?;
        options.refuse_the_rest()?;
        let reader = RateReader { rows_per_second, last: Seconds::default(), end: i64::MAX };
        Ok((Box::new(reader), Seconds::default().rows()?.into()))
    }
}

#[async_trait]
impl StreamReader for RateReader {
    fn description(&self) -> String {
        format!("RateStreamV2[rowsPerSecond={}]", self.rows_per_second)
    }

    async fn begin(&mut self, trigger: Trigger, last: Option<(&Span, bool)>) -> Result<()> {
        let last = last.map(|(span, _)| span.get(KIND)).transpose()?;
        self.last = last.unwrap_or(Seconds { start: now_millis(), ..Seconds::default() });
        if !matches!(trigger, Trigger::Every(_)) {
            self.end = now_millis();
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<(Span, bool)> {
        let start = self.last.start.saturating_add(i64::from(self.last.seconds) * 1000);
        let due = now_millis().min(self.end).saturating_sub(start) / 1000;
        let seconds = due.clamp(0, (MAX_RATE_ROWS / self.rows_per_second).into()) as u32;
        let (rows_per_second, first_value) = (self.rows_per_second, self.last.next_value());
        self.last = Seconds { start, seconds, rows_per_second, first_value };
        Ok((Span::new(KIND, &self.last), seconds > 0))
    }

    async fn rows(&mut self, span: &Span) -> Result<Provider> {
        span.get::<Seconds>(KIND)?.rows()
    }

    fn offsets(&self, span: &Span, _: i64) -> Result<[serde_json::Value; 2]> {
        let seconds: Seconds = span.get(KIND)?;
        Ok([seconds.first_value, seconds.next_value()].map(Into::into))
    }
}

impl Seconds {
    fn count(&self) -> i64 {
        self.seconds.saturating_mul(self.rows_per_second).min(MAX_RATE_ROWS).into()
    }

    fn next_value(&self) -> i64 {
        self.first_value.saturating_add(self.count())
    }

    fn rows(&self) -> Result<Provider> {
        let millis = |n: i64| self.start.saturating_add(n * 1000 / i64::from(self.rows_per_second));
        let times = (0..self.count()).map(|n| millis(n).saturating_mul(1000));
        let times = TimestampMicrosecondArray::from_iter_values(times);
        let times: ArrayRef = Arc::new(times.with_data_type(types::timestamp()));
        let values = Arc::new(Int64Array::from_iter_values(self.first_value..self.next_value()));
        let all = RecordBatch::try_from_iter_with_nullable([
            ("timestamp", times, true),
            ("value", values, true),
        ])?;
        let starts = (0..all.num_rows()).step_by(BATCH_ROWS);
        let batches = starts.map(|at| all.slice(at, BATCH_ROWS.min(all.num_rows() - at))).collect();
        Ok(Arc::new(MemTable::try_new(all.schema(), vec![batches])?))
    }
}
