//! One file for each command, named as the user names it.

mod alter;
mod clone;
mod convert;
mod create;
mod definition;
mod delete;
mod describe;
mod diff;
mod generate;
mod insert;
mod inspect;
mod merge;
mod optimize;
mod report;
mod restore;
mod save;
mod update;
mod vacancy;
mod vacuum;

pub use alter::{
    ColumnChange, NewColumn, Position, add_columns, add_constraint, change_columns, cluster_by,
    drop_columns, drop_constraint, drop_feature, rename_column, set_comment, set_properties,
    unset_properties,
};
pub use clone::{Cloning, Definition, clone_table};
pub use convert::{Convert, convert};
pub use create::{Create, CreateMode, create};
pub use delete::{delete, truncate};
pub use describe::{detail, history};
pub use diff::{Difference, RowChange, SchemaChange, diff};
pub(crate) use generate::check_listable;
pub use generate::generate_manifests;
pub use insert::{Insert, InsertMode, insert};
pub use inspect::{Inspection, PastOperation, SizeClass, Verdict, inspect, verify};
pub use merge::{KeptSource, Merge, MergeAction, MergeClause, merge};
pub(crate) use optimize::ByKey;
pub use optimize::{Optimize, optimize, purge};
pub use restore::restore;
pub use save::{Save, SaveMode, check_layout, save};
pub use update::update;
pub use vacuum::{Vacuum, borrowed_files, vacuum};

pub use crate::write::Matching;
