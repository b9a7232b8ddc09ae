//! One run of a query: it finds where the last run stopped, and then plans and runs batches.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::Schema;
use bayou_engine::logical::subqueries::flatten;
use bayou_session::{Input, Session};
use bayou_sources::stream::{
    Counts, Saved, StateStore, StreamReader, Trigger, changed, incompatible, now_millis,
};
use bayou_spark::plan::Query;
use futures::FutureExt;
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use crate::analysis::Analysis;
use crate::binding::Binding;
use crate::checkpoint::{Checkpoint, Done, Planned};
use crate::limits::{KEPT_BATCHES, LONGEST_POLL_PAUSE, SHORTEST_POLL_PAUSE};
use crate::operators::{EventTimes, Pass};
use crate::progress::Measures;
use crate::sink::{Batch, Sink};
use crate::{Error, OutputMode, Result, StreamingQuery, internal};

pub struct Run {
    pub handle: Arc<StreamingQuery>,
    pub session: Session,
    pub query: Query,
    pub mode: OutputMode,
    pub trigger: Trigger,
    /// One for each reader.
    pub inputs: Vec<Input>,
    pub readers: Vec<Box<dyn StreamReader>>,
    /// One for each step with state.
    pub stores: Vec<StateStore>,
    /// How many times the query has `withWatermark`.
    pub watermarks: usize,
    /// Whether a new watermark is reason for a batch, even with no new row.
    pub heeds_watermark: bool,
    pub sink: Sink,
    pub checkpoint: Checkpoint,
    pub binding: Option<Binding>,
    /// Whether the run may start on a sink that lacks earlier batches.
    pub accepts_sink_change: bool,
    /// The last batch that ended, and what it left.
    pub last: Option<Planned>,
    pub done: Done,
    /// When progress was last reported.
    pub reported: Option<Instant>,
}

impl Run {
    pub async fn finish(mut self) -> Result<()> {
        let stop = self.handle.stop_asked();
        let batches = bayou_session::stopping_at(stop, Box::pin(self.batches()));
        let outcome = AssertUnwindSafe(batches).catch_unwind().await;
        self.checkpoint.close().await;
        outcome.unwrap_or_else(|_| Err(internal("a batch crashed")))
    }

    async fn batches(&mut self) -> Result<()> {
        let handle = Arc::clone(&self.handle);
        let mut unfinished = self.recover().await?;
        self.binding = self.checkpoint.binding().await?;
        let next = self.last.as_ref().map(|last| last.batch + 1);
        let next = unfinished.as_ref().map(|planned| planned.batch).or(next);
        self.check_sink(next.unwrap_or(0), self.accepts_sink_change).await?;
        loop {
            let (mut measures, round) = (Measures::start(), handle.begin_round());
            let planned = match unfinished.take() {
                Some(planned) => Some(planned),
                None => self.plan(&mut measures).await?,
            };
            let was_idle = planned.is_none();
            match planned {
                Some(planned) => self.execute(planned, &mut measures).await?,
                None => self.report_idle(&measures),
            }
            handle.end_round(round, was_idle);
            let pause = match self.trigger {
                Trigger::Once => return Ok(()),
                Trigger::AvailableNow if was_idle => return Ok(()),
                Trigger::Every(interval) if interval.as_millis() > 0 => until_next(interval),
                // A source that is slow to look at is looked at less often.
                _ if was_idle => {
                    (measures.elapsed() * 4).clamp(SHORTEST_POLL_PAUSE, LONGEST_POLL_PAUSE)
                }
                _ => continue,
            };
            handle.unless_stopped(sleep(pause).map(Ok)).await?;
        }
    }

    /// Takes up the checkpoint's state, and returns the batch that must be run again, if any.
    async fn recover(&mut self) -> Result<Option<Planned>> {
        let last = self.checkpoint.last_planned().await?;
        let written = self.sink.written(&self.checkpoint.id, &self.session).await?.last_batch;
        let written = written.filter(|batch| *batch >= 0);
        if written > last.as_ref().map(|planned| planned.batch) {
            let cause = "the sink has later batches, so this is an old copy of the checkpoint";
            return Err(self.checkpoint.damaged("offsets", &cause));
        }
        let Some(last) = last else {
            for reader in &mut self.readers {
                reader.begin(self.trigger, None).await?;
            }
            return Ok(None);
        };
        if last.sources.len() != self.readers.len() {
            return Err(changed(&format!("a query with {} sources", last.sources.len())));
        }
        let mut done = self.checkpoint.done(last.batch).await?;
        if done.is_none() && written == Some(last.batch) {
            done = match self.checkpoint.prepared(last.batch).await? {
                None if self.all_stores().next().is_none() => {
                    Some(self.checkpoint.done_before(last.batch).await?.unwrap_or_default())
                }
                prepared => prepared,
            };
            if let Some(done) = &done {
                self.checkpoint.commit(last.batch, done).await?;
            }
        }
        let is_done = done.is_some();
        for (reader, span) in self.readers.iter_mut().zip(&last.sources) {
            reader.begin(self.trigger, Some((span, is_done))).await?;
        }
        let start = if is_done { done } else { self.checkpoint.done_before(last.batch).await? };
        if let Some(start) = start {
            self.load(start).await?;
        }
        Ok(if is_done { self.last.replace(last) } else { Some(last) })
    }

    /// Fails unless the sink has the batches before `next`. Returns whether it keeps count of them.
    async fn check_sink(&mut self, next: i64, accepts_change: bool) -> Result<bool> {
        let written = self.sink.written(&self.checkpoint.id, &self.session).await?;
        let remembers = written.remembers;
        let binding = Binding::to(written, self.binding.as_ref(), next, accepts_change)?;
        if self.binding.as_ref() != Some(&binding) {
            self.checkpoint.bind(self.binding.insert(binding)).await?;
        }
        Ok(remembers)
    }

    async fn load(&mut self, done: Done) -> Result<()> {
        let list = |meanings: Vec<&str>| match meanings.is_empty() {
            true => "nothing".to_owned(),
            false => meanings.join(" and "),
        };
        let stores = all_stores(&mut self.readers, &mut self.stores).collect_vec();
        let stored = list(done.stores.iter().map(|saved| saved.meaning.as_str()).collect());
        let wanted = list(stores.iter().map(|store| store.layout.meaning.as_str()).collect());
        if stored != wanted {
            return Err(incompatible(&stored, &wanted));
        }
        for (store, saved) in stores.into_iter().zip(&done.stores) {
            store.load(&self.checkpoint.location, saved).await?;
        }
        self.done = done;
        Ok(())
    }

    /// Records the next batch, if there is any reason for one.
    async fn plan(&mut self, measures: &mut Measures) -> Result<Option<Planned>> {
        let (mut sources, mut has_rows) = (Vec::new(), false);
        for reader in &mut self.readers {
            let (span, is_new) = self.handle.unless_stopped(reader.next()).await?;
            sources.push(span);
            has_rows |= is_new;
        }
        measures.lap("latestOffset");
        let (watermark, previous_watermark) =
            (self.done.next_watermark, self.last.as_ref().and_then(|last| last.watermark));
        // Where a stream starts must not depend on when it is next run.
        let fixes_start =
            self.last.is_none() && self.readers.iter_mut().any(|it| it.store().is_none());
        let closes_groups = self.heeds_watermark && watermark > previous_watermark;
        if !has_rows && !fixes_start && !closes_groups {
            return Ok(None);
        }
        let planned = Planned {
            batch: self.last.as_ref().map_or(0, |last| last.batch + 1),
            run_id: self.handle.run_id.clone(),
            timestamp: now_millis(),
            watermark,
            previous_watermark,
            sources,
        };
        self.checkpoint.plan(&planned).await?;
        measures.lap("walCommit");
        Ok(Some(planned))
    }

    /// A stop breaks off the work on rows, but never a write to the checkpoint, which could then
    /// land after the next run has begun.
    async fn execute(&mut self, planned: Planned, measures: &mut Measures) -> Result<()> {
        let (handle, number) = (Arc::clone(&self.handle), planned.batch);
        handle.begin_batch();
        let sink_remembers = self.check_sink(number, false).await?;
        self.all_stores().for_each(|store| store.counts = Counts::default());
        for ((input, reader), span) in
            self.inputs.iter_mut().zip(&mut self.readers).zip(&planned.sources)
        {
            *input = input.with_rows(handle.unless_stopped(reader.rows(span)).await?);
        }
        measures.lap("getBatch");
        let (batch, times) = handle.unless_stopped(self.apply_state(&planned, &handle.id)).await?;
        measures.lap("queryPlanning");

        let mut stores = Vec::new();
        for (at, store) in all_stores(&mut self.readers, &mut self.stores).enumerate() {
            store.save(&self.checkpoint.location, format!("{number}.{at}")).await?;
            stores.push(store.saved.clone());
        }
        if !stores.is_empty() && sink_remembers {
            self.checkpoint.prepare(number, &self.advanced(&times, stores.clone())).await?;
        }
        measures.rows_written =
            handle.unless_stopped(self.sink.write(batch, &self.session)).await?;
        measures.lap("addBatch");

        let done = self.advanced(&times, stores);
        self.checkpoint.commit(number, &done).await?;
        if number % KEPT_BATCHES == 0
            && let Err(error) = self.checkpoint.tidy(number, [&self.done, &done]).await
        {
            tracing::warn!("Batch {number} is done, but old checkpoint files remain: {error}");
        }
        measures.lap("commitOffsets");
        self.report(&planned, &times, measures);
        (self.last, self.done) = (Some(planned), done);
        Ok(())
    }

    /// Resolves the query anew, so that it sees the batch's clock and the latest version of each
    /// table that it is joined to, and runs its steps that have state.
    async fn apply_state<'a>(
        &mut self,
        planned: &Planned,
        query_id: &'a str,
    ) -> Result<(Batch<'a>, Vec<Arc<EventTimes>>)> {
        let batch = Some((&self.inputs[..], planned.timestamp.saturating_mul(1000)));
        let (resolved, opened) = self.session.resolve_stream(&self.query, batch).await?;
        let plan = flatten(resolved.plan)?;
        let (operators, layouts): (Vec<_>, Vec<_>) =
            Analysis::of(&plan, self.mode)?.operators.into_iter().unzip();
        let is_same = layouts.iter().eq(self.stores.iter().map(|store| &store.layout));
        if !is_same || !opened.is_empty() {
            let message = "A table or view that the query uses has changed. Restart the query.";
            return Err(Error::invalid("STREAMING_SOURCES_CHANGED", message));
        }
        let micros = |millis: Option<i64>| millis.map(|it| it.saturating_mul(1000));
        let mut pass = Pass {
            engine: self.session.engine(),
            mode: self.mode,
            late: micros(planned.previous_watermark),
            watermark: micros(planned.watermark),
            operators: operators.into_iter().zip(&mut self.stores).rev().collect(),
            event_times: Vec::new(),
        };
        let (plan, columns) = (pass.run(plan).await?, Arc::new(Schema::new(resolved.fields)));
        let batch = Batch { query_id, number: planned.batch, mode: self.mode, plan, columns };
        Ok((batch, pass.event_times))
    }

    /// What the batch leaves, by the event times that have been seen so far.
    fn advanced(&self, times: &[Arc<EventTimes>], stores: Vec<Saved>) -> Done {
        let before = Some(&self.done.watermarks).filter(|it| it.len() == self.watermarks);
        let own = |(at, times): (usize, &Arc<EventTimes>)| {
            times.watermark().max(before.and_then(|before| *before.get(at)?))
        };
        let watermarks = times.iter().enumerate().map(own).collect_vec();
        let lowest = watermarks.iter().copied().min().flatten();
        Done { next_watermark: lowest.max(self.done.next_watermark), watermarks, stores }
    }

    fn all_stores(&mut self) -> impl Iterator<Item = &mut StateStore> {
        all_stores(&mut self.readers, &mut self.stores)
    }
}

fn all_stores<'a>(
    readers: &'a mut [Box<dyn StreamReader>],
    stores: &'a mut [StateStore],
) -> std::vec::IntoIter<&'a mut StateStore> {
    readers.iter_mut().filter_map(|reader| reader.store()).chain(stores).collect_vec().into_iter()
}

/// As in Spark, batches start at multiples of the interval.
fn until_next(interval: Duration) -> Duration {
    let past = u128::from(now_millis().unsigned_abs()) % interval.as_millis();
    interval.saturating_sub(Duration::from_millis(past as u64))
}
