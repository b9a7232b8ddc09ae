//! The last check of a rewrite: no row may be lost or doubled on the way.

use bayou_log::{Action, Add};
use bayou_parquet::{Opening, ParquetFile};
use futures::{StreamExt, TryStreamExt, stream};

use super::{Job, Metrics, Parameters};
use crate::sink::Outcome;
use crate::{Error, Result, limits};

impl Job<'_> {
    /// Fails unless the live rows of `removed`, with `growth` more, are those of `added`.
    pub async fn check_balance(
        &self,
        removed: &[Add],
        growth: i64,
        added: [&[Add]; 2],
    ) -> Result<()> {
        let before = self.live_rows(removed).await?;
        let after = self.live_rows(added[0]).await?.saturating_add(self.live_rows(added[1]).await?);
        let due = before.saturating_add(growth);
        if due == after {
            return Ok(());
        }
        let message = format!(
            "Rewriting {before} rows of {} gave {after}, not {due}, so nothing was committed. Look \
             for a damaged file with bayou inspect --verify.",
            self.log.location()
        );
        Err(Error::corrupt("DELTA_NUM_RECORDS_MISMATCH", message))
    }

    /// Commits a write with `dataChange=false`. Streams and the change feed will pass over it, so
    /// it is refused if it can be seen to change anything.
    pub async fn commit_rearranged(
        self,
        operation: &str,
        parameters: Parameters,
        metrics: Metrics,
        outcome: Outcome,
    ) -> Result<()> {
        let before = self.live_rows(&outcome.removed).await?;
        let after = self.live_rows(&outcome.added).await?;
        let problem = if self.changes_metadata {
            "create a table or change its columns".to_owned()
        } else if !outcome.rewritten.is_empty() || !outcome.marked.is_empty() {
            "have a replaceWhere on other columns than the partitions'".to_owned()
        } else if self.metadata.row_id_columns().is_some() {
            "keep the ids of a table with row tracking, as OPTIMIZE does".to_owned()
        } else if before != after {
            format!("put {after} rows in the place of {before}")
        } else {
            let now = self.log.now();
            let removes = outcome.removed.iter().map(|add| Action::Remove(add.remove(now, false)));
            let same = |add| Action::Add(Add { data_change: false, ..add });
            let actions = removes.chain(outcome.added.into_iter().map(same)).collect();
            return self.commit(operation, parameters, metrics, actions).await;
        };
        let message =
            format!("A write with dataChange=false cannot {problem}. Leave the option out.");
        Err(Error::invalid("DELTA_DATA_CHANGE_FALSE", message))
    }

    async fn live_rows(&self, files: &[Add]) -> Result<i64> {
        let counts: Vec<_> = files.iter().map(|add| self.live_rows_in(add)).collect();
        let counts = stream::iter(counts).buffer_unordered(limits::CONCURRENT_REQUESTS).boxed();
        counts.try_fold(0, |sum: i64, rows| std::future::ready(Ok(sum.saturating_add(rows)))).await
    }

    async fn live_rows_in(&self, add: &Add) -> Result<i64> {
        if let Some(rows) = add.live_records() {
            return Ok(rows);
        }
        let location = self.log.location();
        let (store, path) = (location.store().clone(), location.resolve(&add.path)?);
        let opening = Box::pin(ParquetFile::open(store, path, add.size as u64, Opening::plain()?));
        let hidden = add.deletion_vector.as_ref().map_or(0, |vector| vector.cardinality);
        Ok(opening.await?.footer.num_rows().saturating_sub(hidden))
    }
}
