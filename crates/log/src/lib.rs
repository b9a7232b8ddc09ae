//! The Delta transaction log, with no query engine in it.
//!
//! A table is a folder of Parquet files and a `_delta_log` of numbered commits, each a list of
//! actions that add and remove those files. Now and then a checkpoint sums up the commits so far.
//!
//! ```text
//! Location ── Log ── Snapshot          one version: a checkpoint plus the commits after it
//!              │        └─ files()     the live files that a FileFilter cannot rule out
//!              └───── Transaction      reads a snapshot, then claims the next version
//! ```
//!
//! Opening a [`Snapshot`] decodes only the protocol and the metadata. Files are decoded when they
//! are first asked for, into Arrow columns that later snapshots share. A [`Transaction`] commits
//! through a [`Committer`], by default by creating the next commit file if it is absent. So
//! writers need no lock: the loser of a race checks the winner's actions against what it read, and tries the version after.
//!
//! Table features are rows of one table in `features`. Whatever concerns files goes by physical
//! names: statistics, partition values and filters. Only [`Metadata`] knows the names users see.

mod actions;
mod audit;
mod checkpoint;
mod checksum;
mod cleanup;
mod clustering;
mod commit;
mod commit_info;
mod committer;
mod deletion_vector;
mod drop_feature;
mod evolution;
mod features;
mod files;
mod history;
pub mod limits;
mod listing;
mod literal;
mod log;
mod logs;
mod metadata;
mod parallel;
pub mod partition;
mod piece;
pub mod properties;
mod protocol;
mod replay;
mod row_tracking;
pub mod schema;
mod snapshot;
pub mod stats;
mod transaction;

use bayou_types::{Error, ErrorKind, Result};

pub use actions::{Action, Add, AppVersion, Cdc, DomainMetadata, Remove, Version};
pub use commit_info::{CommitInfo, Job, Notebook, Operation};
pub use committer::{Committer, FileSystemCommitter, Tail};
pub use deletion_vector::DeletionVector;
pub use history::Commit;
pub use log::Log;
pub use logs::Logs;
pub use metadata::{Format, Metadata};
pub use properties::Properties;
pub use protocol::Protocol;
pub use schema::Mapping;
pub use snapshot::Snapshot;
pub use transaction::{ROW_IDS_PRESERVED, Transaction};
