//! One file for each command, named as the user names it.

mod alter;
mod convert;
mod create;
mod delete;
mod describe;
mod insert;
mod merge;
mod optimize;
mod report;
mod save;
mod update;
mod vacuum;

pub use alter::{NewColumn, Position, add_columns, set_comment, set_properties, unset_properties};
pub use convert::{Convert, convert};
pub use create::{Create, CreateMode, create};
pub use delete::{delete, truncate};
pub use describe::{detail, history};
pub use insert::{Insert, InsertMode, insert};
pub use merge::{Merge, MergeAction, MergeClause, merge};
pub use optimize::{Optimize, optimize, purge};
pub use save::{Save, SaveMode, save};
pub use update::update;
pub use vacuum::{Vacuum, vacuum};

pub use crate::write::Matching;
