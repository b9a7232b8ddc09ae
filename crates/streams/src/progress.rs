//! What a batch did, as the JSON of Spark's `StreamingQueryProgress`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bayou_sources::stream::{Counts, StateStore, now_millis};
use chrono::{DateTime, SecondsFormat};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::checkpoint::Planned;
use crate::limits::IDLE_REPORT_PAUSE;
use crate::operators::EventTimes;
use crate::run::Run;
use crate::sink::Sink;

pub struct Measures {
    started: Instant,
    started_millis: i64,
    lap_started: Instant,
    laps: BTreeMap<&'static str, u64>,
    pub rows_written: usize,
}

impl Measures {
    pub fn start() -> Self {
        let (started, laps) = (Instant::now(), BTreeMap::new());
        Self { started, started_millis: now_millis(), lap_started: started, laps, rows_written: 0 }
    }

    /// Ends the phase `name`, which began when the one before it ended.
    pub fn lap(&mut self, name: &'static str) {
        let began = std::mem::replace(&mut self.lap_started, Instant::now());
        self.laps.insert(name, began.elapsed().as_millis() as u64);
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }
}

pub fn time_text(millis: i64) -> String {
    let time = DateTime::from_timestamp_millis(millis).unwrap_or_default();
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

impl Run {
    pub fn report(&mut self, planned: &Planned, times: &[Arc<EventTimes>], measures: &Measures) {
        let mut progress = self.progress(Some(planned), measures);
        let ranges = times.iter().filter_map(|times| times.range());
        if let Some((earliest, latest)) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) {
            progress["eventTime"]["min"] = time_text(earliest.div_euclid(1000)).into();
            progress["eventTime"]["max"] = time_text(latest.div_euclid(1000)).into();
        }
        self.publish(&progress, false);
    }

    /// As in Spark, a query that finds nothing to do says so now and then.
    pub fn report_idle(&mut self, measures: &Measures) {
        if self.reported.is_none_or(|then| then.elapsed() >= IDLE_REPORT_PAUSE) {
            self.publish(&self.progress(None, measures), true);
        }
    }

    fn publish(&mut self, progress: &Value, is_idle: bool) {
        self.reported = Some(Instant::now());
        self.handle.report(progress, is_idle);
    }

    fn progress(&self, planned: Option<&Planned>, measures: &Measures) -> Value {
        let (took, is_idle) = (measures.elapsed(), planned.is_none());
        let since_last = self.reported.map_or(took, |then| then.elapsed());
        let rate = |rows: usize, time: Duration| rows as f64 / time.as_secs_f64().max(0.001);
        let counts = self.inputs.iter().map(|input| if is_idle { 0 } else { input.count.rows() });
        let counts: Vec<_> = counts.collect();
        let sources = self.readers.iter().zip(&counts).enumerate().map(|(at, (reader, &rows))| {
            let latest = planned.or(self.last.as_ref());
            let offsets = latest.and_then(|it| reader.offsets(it.sources.get(at)?, it.batch).ok());
            let [start, end] = offsets.unwrap_or_default();
            let is_first = planned.is_some_and(|it| it.batch == 0);
            json!({
                "description": reader.description(),
                "startOffset": if is_first { &Value::Null } else if is_idle { &end } else { &start },
                "endOffset": end,
                "latestOffset": null,
                "numInputRows": rows,
                "inputRowsPerSecond": rate(rows, since_last),
                "processedRowsPerSecond": rate(rows, took),
            })
        });
        let (rows, mut laps) = (counts.iter().sum(), measures.laps.clone());
        laps.insert("triggerExecution", took.as_millis() as u64);
        let watermark = planned.map_or(self.done.next_watermark, |it| it.watermark);
        let next = self.last.as_ref().map_or(0, |last| last.batch + 1);
        let is_counted = !matches!(self.sink, Sink::Function(_));
        json!({
            "id": self.handle.id,
            "runId": self.handle.run_id,
            "name": self.handle.name,
            "timestamp": time_text(measures.started_millis),
            "batchId": planned.map_or(next, |it| it.batch),
            "batchDuration": took.as_millis() as u64,
            "numInputRows": rows,
            "inputRowsPerSecond": rate(rows, since_last),
            "processedRowsPerSecond": rate(rows, took),
            "durationMs": laps,
            "eventTime": match self.watermarks {
                0 => json!({}),
                _ => json!({ "watermark": time_text(watermark.unwrap_or(0)) }),
            },
            "stateOperators": self.stores.iter().rev().map(|it| of_store(it, is_idle)).collect::<Value>(),
            "sources": sources.collect::<Value>(),
            "sink": {
                "description": self.sink.description(),
                "numOutputRows": if is_counted { measures.rows_written as i64 } else { -1 },
            },
        })
    }
}

/// The steps are not timed apart from the rest of the batch, and clients require those fields.
fn of_store(store: &StateStore, is_idle: bool) -> Value {
    let ((rows, bytes), counts) =
        (store.size(), if is_idle { Counts::default() } else { store.counts });
    json!({
        "operatorName": store.layout.name,
        "numRowsTotal": rows,
        "numRowsUpdated": counts.updated,
        "numRowsRemoved": counts.removed,
        "numRowsDroppedByWatermark": counts.late,
        "memoryUsedBytes": bytes,
        "allUpdatesTimeMs": 0,
        "allRemovalsTimeMs": 0,
        "commitTimeMs": 0,
        "numShufflePartitions": 1,
        "numStateStoreInstances": 1,
    })
}
