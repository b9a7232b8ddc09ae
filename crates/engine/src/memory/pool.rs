//! The memory pool behind `--memory-limit`.
//!
//! In DataFusion's fair pool, sorts that could spill may take every byte, and the merge above
//! them, which cannot, then fails for want of a few. Here they are held to a part of the limit, and
//! the few batches without which an operator cannot go on are never refused.

use std::fmt;

use datafusion::config::ConfigNonZeroUsize;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation, human_readable_size,
};
use datafusion::prelude::SessionConfig;

use crate::limits::GRANTED_BYTES;

/// Three fifths of the machine's memory, or of the container's if that is less. Only Linux says.
pub fn default_limit() -> Option<usize> {
    let first_number = |path: &str| {
        let text = std::fs::read_to_string(path).ok()?;
        text.lines().next()?.split_whitespace().find_map(|word| word.parse::<usize>().ok())
    };
    let machine = first_number("/proc/meminfo").map(|kilobytes| kilobytes.saturating_mul(1024));
    let container = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
    container.into_iter().filter_map(first_number).chain(machine).min().map(|bytes| bytes / 5 * 3)
}

/// Merging spilled runs takes a batch from each, so batches are scaled to a small limit. No sort
/// needs a reserve for that, which many sessions' sorts would add up to the whole limit.
pub fn within(mut config: SessionConfig, limit: MemoryLimit) -> SessionConfig {
    // A repartition whose inputs spill at once can wait for ever on a file that stays open while
    // the batch it wants is in the next. So each batch gets a file of its own.
    if let Ok(one_byte) = ConfigNonZeroUsize::try_new(1) {
        config.options_mut().execution.max_spill_file_size_bytes = one_byte;
    }
    let MemoryLimit::Finite(limit) = limit else { return config };
    let share = limit / config.target_partitions().max(1);
    let rows = (share >> 14).clamp(256, config.batch_size());
    config.with_batch_size(rows).with_sort_spill_reservation_bytes(0)
}

#[derive(Debug)]
pub struct Pool {
    limit: usize,
    /// Counts all memory in use, but refuses only those who can spill.
    fair: FairSpillPool,
}

impl Pool {
    pub fn new(limit: usize) -> Self {
        Self { limit, fair: FairSpillPool::new(limit / 4 * 3) }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&human_readable_size(self.limit))
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        "bayou"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.fair.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.fair.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        let consumer = reservation.consumer();
        // One that holds nothing has nothing to spill, so its fair share would only make it fail.
        if consumer.can_spill() && reservation.size() > 0 {
            return self.fair.try_grow(reservation, additional).inspect_err(|_| {
                tracing::debug!(name: "spill", operator = consumer.name(), "out of memory, so spilling");
            });
        }
        let is_little = reservation.size() + additional <= GRANTED_BYTES.min(self.limit / 4);
        // Some operators take memory without asking, so the limit may be passed already.
        if !is_little && additional > 0 && self.reserved().saturating_add(additional) > self.limit {
            let message = format!("{} cannot spill, and does not fit in {self}.", consumer.name());
            return Err(DataFusionError::ResourcesExhausted(message));
        }
        self.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit)
    }
}
