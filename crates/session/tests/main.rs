//! The session's integration tests, as one binary so that they are linked once.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod collations;
mod fixture;
mod fuzz;
mod model;
mod races;
mod sessions;
mod simulation;
mod sql;
