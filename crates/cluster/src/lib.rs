//! Runs bayou's plans on Apache DataFusion Ballista.
//!
//! ```text
//! driver                          scheduler                 executors
//! plan ── placement ── steps ──>  stages, tasks, retries ──> steps ── the same operators
//!   commit <── outcomes, rows <──────────────────────────────┘
//! ```
//!
//! The driver plans as it always does, and `placement` then sends each part that it can. Ballista
//! schedules and shuffles, but sees every operator only as a sealed `step`. So it cannot plan
//! anew, which would lose orders and change joins, and it needs none of our functions.

mod access;
mod codec;
mod driver;
mod executor;
mod failure;
mod limits;
mod scheduler;

use bayou_types::{Error, Result};

pub use access::{Security, Tls};
pub use driver::connect;
pub use executor::Executor;
pub use scheduler::Scheduler;

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;
