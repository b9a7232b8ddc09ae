//! Joins two sides that are on disk, in the order of their hashes.
//!
//! A *piece* is as much of the build side as fits, up to some hash, and the probe rows up to the
//! same hash. No row matches outside its piece, so the planned join runs on each in turn.
//!
//! The rows of one hash may not fit either: a key is very common, or the join has no keys. Those are
//! joined in *blocks*, each of which meets all of the other side's.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{Schema, SchemaRef};
use bayou_types::batch::batch_of;
use datafusion::common::JoinType;
use datafusion::error::Result as EngineResult;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::PartitionStream;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::{Mutex, mpsc};

use super::operator::Operator;
use super::side::Held;
use crate::bounded::rows_of;
use crate::memory::Spilled;
use crate::sorter::keys;
use crate::{Error, Result};

pub struct Pieces {
    operator: Operator,
    /// The columns of the two sides, without their hashes, and of the result.
    sides: [SchemaRef; 2],
    schema: SchemaRef,
    /// The bytes that a piece or a block may have, and those that it has.
    budget: usize,
    memory: MemoryReservation,
    context: Arc<TaskContext>,
    output: mpsc::Sender<EngineResult<RecordBatch>>,
}

/// Puts the columns of a join that was run in the places where the planned one has them.
type Arrange<'a> = &'a (dyn Fn(&mut Vec<ArrayRef>, usize) + Sync);

impl Pieces {
    pub fn join(
        operator: &Operator,
        [build, probe]: [&Spilled; 2],
        schema: SchemaRef,
        budget: usize,
        context: &Arc<TaskContext>,
    ) -> SendableRecordBatchStream {
        let mut rows = RecordBatchReceiverStreamBuilder::new(schema.clone(), 1);
        let unhashed = |side: &Spilled| {
            let fields = side.schema().fields();
            Arc::new(Schema::new(fields[..fields.len() - 1].to_vec()))
        };
        let pieces = Self {
            operator: operator.clone(),
            sides: [build, probe].map(unhashed),
            schema,
            budget,
            memory: MemoryConsumer::new("A join").register(context.memory_pool()),
            context: context.clone(),
            output: rows.tx(),
        };
        let (build, probe) = (Cursor::at_start(build), Cursor::at_start(probe));
        rows.spawn(async move { Ok(pieces.all(build, probe).await?) });
        rows.build()
    }

    async fn all(&self, build: Cursor, probe: Cursor) -> Result<()> {
        let unchanged: Arrange<'_> = &|_, _| ();
        loop {
            let (mut held, is_last) = self.fill(&build).await?;
            let first = held.batches.first().and_then(|batch| keys(batch).first().copied());
            let last = held.batches.last().and_then(|batch| keys(batch).last().copied());
            let Some(last) = last.filter(|_| !is_last) else {
                return self.run(&self.operator, 0, held, probe.up_to(u64::MAX), unchanged).await;
            };
            build.put_back(&mut held, last).await;
            if first < Some(last) {
                self.run(&self.operator, 0, held, probe.up_to(last - 1), unchanged).await?;
            } else {
                self.in_blocks([build.spill(last).await?, probe.spill(last).await?]).await?;
            }
        }
    }

    /// Only the side that is cut into blocks can be reported on, since a row of the other may find
    /// its match in any block. So a full join goes through each side.
    async fn in_blocks(&self, sides: [Spilled; 2]) -> Result<()> {
        let (operator, [build, probe]) = (&self.operator, &self.sides);
        let rotated: Arrange<'_> = &|columns, _| columns.rotate_left(probe.fields().len());
        let padded: Arrange<'_> = &|columns, rows| {
            let nulls = build.fields().iter().map(|it| new_null_array(it.data_type(), rows));
            columns.splice(0..0, nulls);
        };
        let unchanged: Arrange<'_> = &|_, _| ();
        let passes = match operator.kind {
            JoinType::Full => vec![
                (operator.of_kind(JoinType::Left), 0, unchanged),
                (operator.swapped().of_kind(JoinType::LeftAnti), 1, padded),
            ],
            JoinType::Right => vec![(operator.swapped(), 1, rotated)],
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => {
                vec![(operator.swapped(), 1, unchanged)]
            }
            _ => vec![(operator.clone(), 0, unchanged)],
        };
        for (operator, cut, arrange) in passes {
            let (blocks, mut is_last) = (Cursor::at_start(&sides[cut]), false);
            while !is_last {
                let held;
                (held, is_last) = self.fill(&blocks).await?;
                self.run(&operator, cut, held, sides[1 - cut].read().err_into(), arrange).await?;
            }
        }
        Ok(())
    }

    /// As many rows as fit, but at least a batch, and whether they are all that are left.
    async fn fill(&self, side: &Cursor) -> Result<(Held, bool)> {
        let mut held = Held::default();
        loop {
            let Some(batch) = side.next(u64::MAX).await? else { return Ok((held, true)) };
            held.push(batch);
            self.memory.resize(held.bytes());
            if held.bytes() > self.budget || held.is_too_long() {
                return Ok((held, false));
            }
        }
    }

    /// Joins `held` rows, which are of the side `built`, with rows of the other side.
    async fn run(
        &self,
        operator: &Operator,
        built: usize,
        held: Held,
        others: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
        arrange: Arrange<'_>,
    ) -> Result<()> {
        let others = unhashed(others, &self.sides[1 - built]);
        let (others, context) = operator
            .fit(others, (held.rows, held.width), &self.schema, self.context.clone())
            .await?;
        let build = unhashed(held.into_stream(), &self.sides[built]);
        let mut rows = operator.run(build, others, &context)?;
        while let Some(batch) = rows.try_next().await? {
            let (_, mut columns, count) = batch.into_parts();
            arrange(&mut columns, count);
            if let Some(kept) = &self.operator.projection {
                columns = kept.iter().filter_map(|&index| columns.get(index).cloned()).collect();
            }
            let sent = self.output.send(Ok(batch_of(self.schema.clone(), columns, count)?)).await;
            sent.map_err(|_| Error::internal("nothing reads the rows of a join"))?;
        }
        Ok(())
    }
}

fn unhashed(
    rows: impl Stream<Item = Result<RecordBatch>> + Send + 'static,
    schema: &SchemaRef,
) -> SendableRecordBatchStream {
    let own = schema.clone();
    let batches = rows.map(move |batch| {
        let (_, mut columns, rows) = batch?.into_parts();
        columns.pop();
        batch_of(own.clone(), columns, rows)
    });
    rows_of(schema.clone(), batches)
}

/// A place in a side's rows. Clones move together.
#[derive(Clone)]
struct Cursor(Arc<Mutex<Unread>>);

struct Unread {
    /// Rows that come before the `rest`, the first of them last.
    returned: Vec<RecordBatch>,
    rest: stream::Fuse<SendableRecordBatchStream>,
    empty: Spilled,
}

impl Cursor {
    fn at_start(side: &Spilled) -> Self {
        let (rest, empty) = (side.read().fuse(), side.emptied());
        Self(Arc::new(Mutex::new(Unread { returned: Vec::new(), rest, empty })))
    }

    /// Some of the next rows, if their hashes are no greater than `last`.
    async fn next(&self, last: u64) -> Result<Option<RecordBatch>> {
        let mut unread = self.0.lock().await;
        let batch = match unread.returned.pop() {
            None => unread.rest.try_next().await?,
            returned => returned,
        };
        let Some(batch) = batch else { return Ok(None) };
        let count = keys(&batch).partition_point(|&hash| hash <= last);
        let later = batch.num_rows() - count;
        unread.returned.extend((later > 0).then(|| batch.slice(count, later)));
        Ok((count > 0).then(|| batch.slice(0, count)))
    }

    fn up_to(&self, last: u64) -> impl Stream<Item = Result<RecordBatch>> + use<> {
        stream::try_unfold(self.clone(), move |cursor| async move {
            Ok(cursor.next(last).await?.map(|batch| (batch, cursor)))
        })
    }

    async fn spill(&self, last: u64) -> Result<Spilled> {
        let empty = self.0.lock().await.empty.clone();
        empty.with(self.up_to(last)).await
    }

    /// Takes back the rows at the end of `held`, which have this `hash`.
    async fn put_back(&self, held: &mut Held, hash: u64) {
        let mut unread = self.0.lock().await;
        while let Some(batch) = held.batches.pop_if(|batch| keys(batch).last() == Some(&hash)) {
            let count = keys(&batch).partition_point(|&other| other < hash);
            unread.returned.push(batch.slice(count, batch.num_rows() - count));
            held.batches.extend((count > 0).then(|| batch.slice(0, count)));
        }
    }
}
