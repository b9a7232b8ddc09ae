//! Where tables live, and how a file on local disk becomes durable.

mod folders;
mod local;
mod location;
mod staged;

pub use local::LocalStore;
pub(crate) use local::{Disposable, left_nothing, left_unsynced};
pub use location::Location;
pub use staged::is_staged_upload;
