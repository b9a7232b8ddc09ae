//! Which tables and views there are, by names of three parts: catalog, database and table.
//!
//! A [`Catalog`] says where a table is, what its format is and who decides its commits. It never
//! reads or writes rows. The [`WarehouseCatalog`] is the one that every session has.

mod catalog;
mod entry;
mod key;
mod limits;
mod warehouse;

use bayou_types::{Error, ErrorKind, Result};

pub use catalog::{Catalog, Edit, Reservation};
pub use entry::{Database, Entry, EntryKind, TableEntry, ViewColumn, ViewEntry};
pub use key::{CATALOG_NAME, DEFAULT_DATABASE, Key, already_exists, checked_name, no_database};
pub use warehouse::claim::{Turn, remove};
pub use warehouse::contents::{Contents, Storage};
pub use warehouse::dependents::{Dependents, IN_USE};
pub use warehouse::{OCCUPIED, WarehouseCatalog};
