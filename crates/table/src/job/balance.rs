//! The last check of a rewrite: no row may be lost or doubled on the way.

use bayou_log::Add;
use futures::{StreamExt, TryStreamExt, stream};

use super::Job;
use crate::parquet::{Opening, ParquetFile};
use crate::{Result, limits};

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
        Err(bayou_log::Error::corrupt("DELTA_NUM_RECORDS_MISMATCH", message).into())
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
