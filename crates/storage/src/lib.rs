//! Where tables live, on local disk or in a cloud, and how a file there becomes durable.

mod cloud;
mod create;
mod folders;
mod limits;
mod local;
mod location;
pub mod pages;
mod secrets;
mod staged;
mod stores;
mod url;

use bayou_types::{Error, Result};

pub use cloud::{Immutable, Listed, shown, storage_setting, uploads_settled};
pub use create::{Creation, create_once};
pub use local::{Disposable, LocalStore, Unlisted, left_unsynced};
pub use location::Location;
pub use secrets::{REDACTED, is_credential, may_hold_secret, redacted, shown_properties};
pub use staged::{is_staged_upload, staged_name};
