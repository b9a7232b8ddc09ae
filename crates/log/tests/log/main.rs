//! What SQL cannot say about the log: hand-made logs, races, failing stores and statistics.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod checkpoints;
mod conflicts;
mod faults;
mod features;
mod fixture;
mod history;
mod metadata;
mod odd_logs;
mod partitions;
mod statistics;
mod storage;
