//! `rate`: numbered rows at even intervals, for trying things out.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, TimestampMicrosecondArray};
use arrow::datatypes::Fields;
use bayou_spark::types;
use datafusion::catalog::MemTable;
use serde::{Deserialize, Serialize};

use super::{Reader, Table};
use crate::Result;
use crate::formats::Options;
use crate::limits::{BATCH_ROWS, MAX_RATE_ROWS};
use crate::streams::{Trigger, now_millis};

/// Whole seconds from `start`, which is in milliseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    start: i64,
    pub seconds: u32,
    rows_per_second: u32,
    pub first_value: i64,
}

pub struct RateReader {
    pub rows_per_second: u32,
    last: Span,
    /// When this run's rows end.
    end: i64,
}

impl RateReader {
    pub fn open(mut options: Options) -> Result<(Reader, Table, Fields)> {
        let count = |text: &str| text.parse().ok().filter(|n| (1..=MAX_RATE_ROWS).contains(n));
        let wanted = format!("a number from 1 to {MAX_RATE_ROWS}");
        let rows_per_second = options.parsed("rowsPerSecond", &wanted, count)?.unwrap_or(1);
        options.parsed("numPartitions", &wanted, count)?;
        options.refuse_the_rest()?;
        let this = Self { rows_per_second, last: Span::default(), end: i64::MAX };
        Ok((Reader::Rate(this), Span::default().rows()?, Fields::empty()))
    }

    pub fn begin(&mut self, trigger: Trigger, last: Option<&Span>) {
        self.last = last.cloned().unwrap_or(Span { start: now_millis(), ..Span::default() });
        if !matches!(trigger, Trigger::Every(_)) {
            self.end = now_millis();
        }
    }

    pub fn next(&mut self) -> Span {
        let start = self.last.start.saturating_add(i64::from(self.last.seconds) * 1000);
        let due = now_millis().min(self.end).saturating_sub(start) / 1000;
        let seconds = due.clamp(0, (MAX_RATE_ROWS / self.rows_per_second).into()) as u32;
        let (rows_per_second, first_value) = (self.rows_per_second, self.last.next_value());
        self.last = Span { start, seconds, rows_per_second, first_value };
        self.last.clone()
    }
}

impl Span {
    fn count(&self) -> i64 {
        self.seconds.saturating_mul(self.rows_per_second).min(MAX_RATE_ROWS).into()
    }

    pub fn next_value(&self) -> i64 {
        self.first_value.saturating_add(self.count())
    }

    pub fn rows(&self) -> Result<Table> {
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
