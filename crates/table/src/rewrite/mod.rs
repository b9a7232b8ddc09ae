//! Changes rows where they are. UPDATE, DELETE and MERGE all end here.
//!
//! The plan yields *edits*, which the sink sorts by place:
//!
//! ```text
//!  place          | clause | new values of the columns that some clause assigns
//!  file 3, row 17 |      0 | ..     update in place
//!  file 3, row 18 |      1 |        delete
//!  file 3, row 40 |   null |        matched, but no clause applies
//!  source row 5   |      2 | ..     insert
//! ```
//!
//! Each file with an edit is written again, row group by row group. Updated rows keep their
//! positions, so a column chunk in which no value changed is copied as bytes, with its statistics
//! and page index. Inserted rows, and rows that move to another partition, go to new files. A row
//! group that loses rows copies nothing.
//!
//! With deletion vectors no file is written again: every edited row is marked as deleted, and
//! every updated one moves.

mod chunks;
mod edits;
mod file;
mod group;
mod output;
mod patch;
mod plan;
mod source;
mod stored;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::timezone::Tz;
use async_trait::async_trait;
use bayou_log::{Add, DeletionVector};
use bayou_parquet::Codec;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::{
    ExecutionPlan, ExecutionPlanProperties, SendableRecordBatchStream,
};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;

use self::edits::Edits;
use self::file::{Done, FileRewrite};
use self::output::{Output, Whole};
use self::plan::{PLACE, Planned, Values};
pub use self::source::{MergeSource, SOURCE_ROW, source_column};
use crate::job::{Candidates, Job, total_size};
use crate::portable::fields;
use crate::scan::DataFile;
use crate::sink::{self, Outcome, Sink, SinkExec};
use crate::write::{Check, Destination};
use crate::{Error, Result, limits};

/// What a clause does to a row. Values are (column, expression).
#[derive(Clone, Debug)]
pub enum Effect {
    Delete,
    Update(Vec<(usize, Expr)>),
    Insert(Vec<(usize, Expr)>),
}

/// A list of clauses. Each row takes the first whose condition is true.
pub struct Rewrite {
    candidates: Candidates,
    clauses: Vec<(Expr, Effect)>,
    /// What the rows were joined with, if anything.
    source: Option<Arc<MergeSource>>,
    /// The rows that may not appear twice, whether or not a clause applies to them.
    unique: Option<Expr>,
}

impl Effect {
    fn values(&self) -> &[(usize, Expr)] {
        match self {
            Self::Delete => &[],
            Self::Update(values) | Self::Insert(values) => values,
        }
    }

    fn columns(&self) -> Vec<usize> {
        self.values().iter().map(|(column, _)| *column).collect()
    }
}

impl Rewrite {
    pub fn new(candidates: Candidates) -> Self {
        Self { candidates, clauses: Vec::new(), source: None, unique: None }
    }

    pub fn when(mut self, condition: Expr, effect: Effect) -> Self {
        self.clauses.push((condition, effect));
        self
    }

    pub fn joined_with(self, source: Arc<MergeSource>) -> Self {
        Self { source: Some(source), ..self }
    }

    pub fn refusing_repeats(self, of: Expr) -> Self {
        Self { unique: Some(of), ..self }
    }

    /// Applies the clauses to `rows`, which come from [`Job::scan`].
    pub async fn run(self, rows: LogicalPlanBuilder, job: &mut Job<'_>) -> Result<Outcome> {
        if self.candidates.adds.len() as u64 >= plan::INSERTED >> plan::ROW_BITS {
            let message = "A command can change at most 8 million files. Narrow its condition.";
            return Err(Error::invalid("UNSUPPORTED_FEATURE.TABLE_OPERATION", message));
        }
        let only_deletes = self.clauses.iter().all(|(_, effect)| matches!(effect, Effect::Delete));
        let rules = if only_deletes { Default::default() } else { job.rules().await? };
        let Planned { edits, clauses, columns, checks } = self.plan(rows, &job.shape, &rules)?;

        let edits = self.by_file(&edits.build()?, job).await?;

        let (options, destination) = (job.cx.options, job.destination()?);
        // A commit that only adds files is its own record of changes.
        let needs_feed = clauses.iter().any(|action| *action != Action::Insert);
        let growths: Vec<_> = clauses.iter().map(Action::growth).collect();
        let sink = RewriteSink {
            width: job.shape.plain.fields().len(),
            destination: Arc::new(Destination {
                shape: job.shape.with_row_ids(&job.metadata)?,
                ..destination
            }),
            feed: job.feed()?.filter(|_| needs_feed),
            files: job.data_files(&self.candidates.adds)?,
            clauses,
            columns,
            checks,
            source: self.source.filter(|source| source.is_in_memory()),
            refuses_repeats: self.unique.is_some(),
            marks_rows: job.transaction.writes_deletion_vectors(),
            copies_chunks: options.copy_chunks,
            codec: job.codec()?,
            time_zone: options.time_zone,
        };
        let planned = job.millis();
        let mut outcome = job.run(vec![SinkExec::over(edits, Arc::new(sink))?], 1).await?;
        outcome.scan_millis += planned;
        if let Some(snapshot) = job.transaction.snapshot() {
            outcome.files_pruned =
                snapshot.num_files().await?.saturating_sub(self.candidates.adds.len()) as i64;
        }
        let add = |id: u32| {
            self.candidates
                .adds
                .get(id as usize)
                .ok_or_else(|| Error::internal("an edit names no file"))
        };
        for (id, vector, rows) in std::mem::take(&mut outcome.vectors) {
            outcome
                .marked
                .push(Add { data_change: true, ..add(id)?.with_deletion_vector(vector, rows) });
        }
        outcome.removed =
            outcome.rewritten.iter().map(|&id| add(id).cloned()).collect::<Result<_>>()?;
        let growth = growths.iter().zip(&outcome.rows_by_clause).map(|(a, rows)| a * rows).sum();
        job.check_balance(&outcome.removed, growth, [&outcome.added, &outcome.marked]).await?;
        Ok(outcome)
    }

    /// Tasks that each have all the edits of some files.
    async fn by_file(&self, edits: &LogicalPlan, job: &Job<'_>) -> Result<Arc<dyn ExecutionPlan>> {
        let edits = job.physical(edits).await?;
        let stored = self.source.as_ref().map_or(0, |source| source.stored_bytes());
        let bytes = (total_size(&self.candidates.adds) as u64).saturating_add(stored);
        let tasks = job
            .cx
            .engine
            .cores()
            .min((bytes / bayou_engine::limits::MIN_SCAN_SHARE_BYTES) as usize);
        if job.cx.engine.cluster().is_some() && tasks > 1 {
            return sink::routed(edits, PLACE, plan::ROW_BITS, tasks);
        }
        let is_split = edits.output_partitioning().partition_count() > 1;
        Ok(if is_split { Arc::new(CoalescePartitionsExec::new(edits)) } else { edits })
    }
}

/// A clause, once its values are in the edits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Action {
    Delete,
    /// With the columns that it assigns.
    Update(Vec<usize>),
    Insert,
}

impl Action {
    /// By how many rows the table grows each time that it applies.
    fn growth(&self) -> i64 {
        match self {
            Self::Delete => -1,
            Self::Update(_) => 0,
            Self::Insert => 1,
        }
    }

    fn updates(&self, column: usize) -> bool {
        matches!(self, Self::Update(columns) if columns.contains(&column))
    }

    fn sets(&self, column: usize) -> bool {
        *self == Self::Insert || self.updates(column)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RewriteSink {
    /// Its shape has the table's `width` columns, and perhaps row ids after them.
    destination: Arc<Destination>,
    width: usize,
    feed: Option<Arc<Destination>>,
    #[serde(with = "fields::files")]
    files: Vec<DataFile>,
    clauses: Vec<Action>,
    /// The new values of the table's columns, and the checks that end each batch of edits.
    columns: BTreeMap<usize, Values>,
    #[serde(skip)]
    source: Option<Arc<MergeSource>>,
    checks: Vec<Check>,
    refuses_repeats: bool,
    /// Whether to write deletion vectors in place of files.
    marks_rows: bool,
    copies_chunks: bool,
    codec: Codec,
    #[serde(with = "fields::zone")]
    time_zone: Tz,
}

/// A file, the rows of it that are now deleted, and how many it holds.
type Marked = (u32, RoaringTreemap, i64);

#[async_trait]
impl Sink for RewriteSink {
    async fn consume(
        self: Arc<Self>,
        rows: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> Result<Outcome> {
        let started = Instant::now();
        let mut edits = Edits::sort(rows, self.clone(), &context).await?;
        tracing::trace!(name: "files_rewritten", total = self.files.len());
        let mut outcome =
            Outcome { scan_millis: started.elapsed().as_millis() as i64, ..Outcome::default() };

        let output = Arc::new(Mutex::new(Output::new(self.clone(), &context)?));
        let cores = context.session_config().target_partitions();
        let permits = Arc::new(Semaphore::new(
            (cores + limits::SPARE_ROW_GROUPS) * limits::ROW_GROUP_PARTS as usize,
        ));
        let (mut files, mut done) = (JoinSet::new(), Vec::new());
        while let Some(id) = edits.next_file().await? {
            let file = FileRewrite::open(self.clone(), id).await?;
            if !file.start(&mut edits, &permits, &output, &mut files).await? {
                break;
            }
            tracing::trace!(name: "files_rewritten", done = 1);
            while let Some(file) = files.try_join_next() {
                done.push(file??);
            }
        }
        while let Some(columns) = edits.next_inserts().await? {
            output.lock().await.write(Whole::Inserted(columns)).await?;
        }
        while let Some(file) = files.join_next().await {
            done.push(file??);
        }
        let mut marked = Vec::new();
        for Done { outcome: file, vector } in done {
            outcome.absorb(file);
            marked.extend(vector);
        }
        outcome.absorb(output.lock().await.finish().await?);
        outcome.rows_by_clause = edits.finish().await?;
        outcome.vectors = self.store_vectors(marked).await?;
        Ok(outcome)
    }
}

impl RewriteSink {
    pub fn holds_source(&self) -> bool {
        self.source.is_some()
    }

    async fn store_vectors(&self, marked: Vec<Marked>) -> Result<Vec<(u32, DeletionVector, i64)>> {
        let (mut stored, destination) = (Vec::new(), &self.destination);
        for files in marked.chunks(limits::VECTORS_PER_FILE) {
            let bitmaps: Vec<_> = files.iter().map(|(_, rows, _)| rows.clone()).collect();
            let (name, bytes, vectors) =
                DeletionVector::encode(destination.staged.new_id(), &bitmaps)?;
            destination.staged.put(destination.location.root().clone().join(name), bytes).await?;
            stored.extend(
                files.iter().zip(vectors).map(|((id, _, rows), vector)| (*id, vector, *rows)),
            );
        }
        Ok(stored)
    }
}
