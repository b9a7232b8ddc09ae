//! Changes rows where they are. UPDATE, DELETE and MERGE all end here.
//!
//! The plan yields *edits*, sorted by file and position:
//!
//! ```text
//!  file | row | clause | new values of the columns that some clause assigns
//!     3 |  17 |      0 | ..     update in place
//!     3 |  18 |      1 |        delete
//!     3 |  40 |   null |        matched, but no clause applies
//!  null |   5 |      2 | ..     insert
//! ```
//!
//! Each file with an edit is written again, row group by row group. Updated rows keep their
//! positions, so a column chunk in which no value changed is copied as bytes, with its statistics
//! and page index. Inserted rows, and rows that move to another partition, go to new files. A row
//! group that loses rows copies nothing.

mod edits;
mod file;
mod group;
mod patch;

use std::sync::Arc;
use std::time::Instant;

use arrow::array::timezone::Tz;
use async_trait::async_trait;
use bayou_log::Add;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, expr::Case, ident, lit};
use datafusion::physical_plan::{ExecutionPlanProperties, SendableRecordBatchStream};
use itertools::Itertools;
use tokio::sync::{Mutex, Semaphore};
use tokio::task::JoinSet;

use self::edits::Edits;
use self::file::FileRewrite;
use crate::job::{Candidates, Job};
use crate::scan::{DataFile, FILE, ROW};
use crate::schema::expr::null;
use crate::sink::{self, Outcome, Sink, SinkExec};
use crate::write::{Destination, Writer};
use crate::{Codec, Error, Result, limits};

const CLAUSE: &str = "clause";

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
    order: Expr,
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
}

impl Rewrite {
    pub fn new(candidates: Candidates) -> Self {
        Self { candidates, clauses: Vec::new(), order: ident(ROW), unique: None }
    }

    pub fn when(mut self, condition: Expr, effect: Effect) -> Self {
        self.clauses.push((condition, effect));
        self
    }

    /// `order` must be the row's position wherever the row has a file.
    pub fn ordered_by(self, order: Expr) -> Self {
        Self { order, ..self }
    }

    pub fn refusing_repeats(self, of: Expr) -> Self {
        Self { unique: Some(of), ..self }
    }

    /// Applies the clauses to `rows`, which come from [`Job::scan`]. Returns the files to remove.
    pub async fn run(
        self,
        rows: LogicalPlanBuilder,
        job: &mut Job<'_>,
    ) -> Result<(Vec<Add>, Outcome)> {
        let assigned = self.clauses.iter().flat_map(|(_, effect)| effect.values());
        let columns = assigned.map(|(column, _)| *column).sorted_unstable().dedup().collect_vec();
        let edits = self.edits(rows, &columns, job)?;
        job.note_reads(&edits).await?;

        let mut planner = sink::planner(job.engine);
        // One shared hash table of the smaller side spares the larger one a shuffle.
        let optimizer = &mut planner.config_mut().options_mut().optimizer;
        optimizer.hash_join_single_partition_threshold = usize::MAX;
        optimizer.hash_join_single_partition_threshold_rows = usize::MAX;
        let edits = planner.create_physical_plan(&edits).await?;
        if edits.output_partitioning().partition_count() != 1 {
            return Err(Error::internal("the edits of a rewrite are not in one stream"));
        }

        let options = job.engine.options;
        let sink = RewriteSink {
            destination: Arc::new(job.destination()?),
            files: job.data_files(&self.candidates.adds)?,
            clauses: self.clauses.iter().map(|(_, effect)| Action::of(effect)).collect(),
            columns,
            refuses_repeats: self.unique.is_some(),
            copies_chunks: options.copy_chunks,
            codec: options.codec,
            time_zone: options.time_zone,
            row_groups_at_once: job.engine.cores() + limits::SPARE_ROW_GROUPS,
        };
        let planned = job.millis();
        let mut outcome = job.run(vec![Arc::new(SinkExec::new(edits, Arc::new(sink)))], 1).await?;
        outcome.scan_millis += planned;
        let removed =
            outcome.rewritten.iter().filter_map(|&id| self.candidates.adds.get(id as usize));
        Ok((removed.cloned().collect(), outcome))
    }

    fn edits(
        &self,
        rows: LogicalPlanBuilder,
        columns: &[usize],
        job: &Job<'_>,
    ) -> Result<LogicalPlan> {
        let numbered = self.clauses.iter().zip(0i32..);
        let choices =
            numbered.map(|((condition, _), number)| (condition.clone().into(), lit(number).into()));
        let clause = Expr::Case(Case::new(None, choices.collect(), None)).alias(CLAUSE);
        let all =
            rows.schema().columns().into_iter().map(Expr::Column).chain([clause]).collect_vec();
        let needed = self.unique.iter().cloned().fold(ident(CLAUSE).is_not_null(), Expr::or);

        let mut edit = vec![ident(FILE), self.order.clone().alias("position"), ident(CLAUSE)];
        for &column in columns {
            edit.push(self.value(column, job)?.alias(format!("new{column}")));
        }
        let order = [ident(FILE).sort(true, false), ident("position").sort(true, false)];
        Ok(rows.project(all)?.filter(needed)?.project(edit)?.sort(order)?.build()?)
    }

    /// What the chosen clause gives `column`. Rows whose clause leaves it alone may hold anything.
    fn value(&self, column: usize, job: &Job<'_>) -> Result<Expr> {
        let null = null(job.shape.plain.field(column).data_type())?.expr;
        let mut choices = Vec::new();
        for ((_, effect), number) in self.clauses.iter().zip(0i32..) {
            match effect.values().iter().find(|(assigned, _)| *assigned == column) {
                Some((_, value)) => choices.push((number, value.clone())),
                None if matches!(effect, Effect::Insert(_)) => choices.push((number, null.clone())),
                None => {}
            }
        }
        if let Ok(only @ (Expr::Column(_) | Expr::Literal(..))) =
            choices.iter().map(|(_, value)| value).all_equal_value()
        {
            return Ok(only.clone());
        }
        let choices = choices
            .into_iter()
            .map(|(number, value)| (ident(CLAUSE).eq(lit(number)).into(), value.into()));
        Ok(Expr::Case(Case::new(None, choices.collect(), Some(null.into()))))
    }
}

/// A clause, once its values are in the edits.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Action {
    Delete,
    /// With the columns that it assigns.
    Update(Vec<usize>),
    Insert,
}

impl Action {
    fn of(effect: &Effect) -> Self {
        match effect {
            Effect::Delete => Self::Delete,
            Effect::Update(values) => {
                Self::Update(values.iter().map(|(column, _)| *column).collect())
            }
            Effect::Insert(_) => Self::Insert,
        }
    }
}

#[derive(Debug)]
struct RewriteSink {
    destination: Arc<Destination>,
    files: Vec<DataFile>,
    clauses: Vec<Action>,
    /// The table's columns whose new values the edits carry.
    columns: Vec<usize>,
    refuses_repeats: bool,
    copies_chunks: bool,
    codec: Codec,
    time_zone: Tz,
    row_groups_at_once: usize,
}

#[async_trait]
impl Sink for RewriteSink {
    async fn consume(self: Arc<Self>, rows: SendableRecordBatchStream) -> Result<Outcome> {
        let (started, mut edits) = (Instant::now(), Edits::new(rows, self.clone()));
        edits.next_file().await?;
        let mut outcome =
            Outcome { scan_millis: started.elapsed().as_millis() as i64, ..Outcome::default() };

        let new_rows = Arc::new(Mutex::new(Writer::new(self.destination.clone())?));
        let permits = Arc::new(Semaphore::new(self.row_groups_at_once));
        let mut files = JoinSet::new();
        while let Some(id) = edits.next_file().await? {
            let file = FileRewrite::open(self.clone(), id).await?;
            if !file.start(&mut edits, &permits, &new_rows, &mut files).await? {
                break;
            }
            while let Some(done) = files.try_join_next() {
                outcome.absorb(done??);
            }
        }
        while let Some(columns) = edits.next_inserts().await? {
            new_rows.lock().await.write(&columns).await?;
        }
        while let Some(done) = files.join_next().await {
            outcome.absorb(done??);
        }
        outcome.absorb(new_rows.lock().await.finish().await?);
        outcome.rows_by_clause = edits.finish().await?;
        Ok(outcome)
    }
}
