//! What SQL cannot say about the log: hand-made logs, races, failing stores and statistics.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod checkpoints;
mod checksums;
mod conflicts;
mod deletion_vectors;
mod domains;
mod drop_feature;
mod faults;
mod features;
mod fixture;
mod history;
mod mapping;
mod metadata;
mod odd_logs;
mod partitions;
mod statistics;
mod storage;
mod summaries;
mod widening;
