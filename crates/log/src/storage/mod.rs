//! Where tables live, on local disk or in a cloud, and how a file there becomes durable.

mod cloud;
mod folders;
mod local;
mod location;
mod secrets;
mod staged;
mod stores;
mod url;

pub use cloud::{shown, storage_setting, uploads_settled};
pub(crate) use local::Disposable;
pub use local::{LocalStore, Unlisted, left_nothing, left_unsynced};
pub use location::Location;
pub use secrets::{REDACTED, is_credential, may_hold_secret, redacted, shown_properties};
pub use staged::{is_staged_upload, staged_name};
