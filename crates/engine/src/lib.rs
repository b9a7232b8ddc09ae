//! DataFusion, set up to plan and run queries rightly and within a memory limit. It knows neither
//! Spark's language nor Delta: plans carry their own tables and functions.
//!
//! ```text
//! LogicalPlan --logical rewrites--> --cost--> --planner--> --physical rewrites--> --cluster--> ExecutionPlan
//! ```
//!
//! [`Engine::plan`] is the only way from one end to the other, so EXPLAIN shows what runs. Each
//! optional rewrite has a name ([`Rewrite`]) by which tests switch it off.

pub mod bounded;
pub mod builtin;
mod cluster;
pub mod compiled;
mod cost;
mod engine;
mod explained;
pub mod function;
mod in_turn;
pub mod limits;
pub mod logical;
mod marks;
pub mod memory;
pub mod nodes;
pub mod operator;
mod paced;
mod physical;
pub mod places;
mod planner;
pub mod preimage;
pub mod python;
mod reuse;
mod rewrites;
pub mod row_order;
pub mod scans;
pub mod sequence;
pub mod shared;
pub mod sorter;
pub mod tap;
pub mod turn;

use bayou_types::{Error, Result};
pub use cluster::Cluster;
pub use engine::{Engine, Plan, Purpose, Tuning};
pub use explained::Explained;
pub use physical::{OpaqueExec, finish_task};
pub use rewrites::{Excluded, Rewrite};
