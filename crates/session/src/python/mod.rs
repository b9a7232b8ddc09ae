//! The user's Python, in processes of its own.
//!
//! ```text
//! carried   the modules that the binary carries
//! process   starts an interpreter on them, and exchanges frames
//!   pool    a session's idle workers
//!   runner  one function in one statement: it borrows a worker for each batch or stream
//! ```
//!
//! The other end is `python/bayou/worker`. The two sides take turns, so at most one batch is on
//! its way, and a worker that is dropped in the middle of a turn is killed.

pub mod carried;
mod pool;
pub mod process;
mod runner;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bayou_engine::python::Udf;
use bayou_spark::plan::Query;
use parking_lot::Mutex;
use pool::Pool;

use crate::{Error, Result};

pub use process::installed_python;

/// A session's registered functions, importable files and workers.
#[derive(Default)]
pub struct Python {
    /// By name in lower case.
    registered: Mutex<BTreeMap<String, Arc<Udf>>>,
    import_paths: Mutex<Vec<PathBuf>>,
    pool: Arc<Pool>,
}

impl Python {
    /// Lets SQL call the function by its name, in place of any that had the name.
    pub fn register(&self, udf: Arc<Udf>) {
        self.registered.lock().insert(udf.name.to_lowercase(), udf);
    }

    pub fn registered(&self, name: &str) -> Option<Arc<Udf>> {
        self.registered.lock().get(&name.to_lowercase()).cloned()
    }

    pub(crate) fn copy_from(&self, other: &Self) {
        let registered = other.registered.lock().clone();
        *self.registered.lock() = registered;
        other.import_paths().into_iter().for_each(|path| self.add_import_path(path));
    }

    pub fn names(&self) -> Vec<String> {
        self.registered.lock().keys().cloned().collect()
    }

    /// Lets functions import from a folder or a zip file.
    pub fn add_import_path(&self, path: PathBuf) {
        let mut paths = self.import_paths.lock();
        if !paths.contains(&path) {
            paths.push(path);
        }
    }

    pub fn import_paths(&self) -> Vec<PathBuf> {
        self.import_paths.lock().clone()
    }

    /// A registered function ends with the session, so no stored view may call it.
    pub(crate) fn refuse_in_view(&self, query: &Query) -> Result<()> {
        let Some(udf) = query.functions().into_iter().find_map(|name| self.registered(name)) else {
            return Ok(());
        };
        let message = format!(
            "The view would outlive the function `{}`, which it calls. Make it TEMPORARY.",
            udf.name
        );
        Err(Error::invalid("INVALID_TEMP_OBJ_REFERENCE", message))
    }
}
