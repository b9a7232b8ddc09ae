//! The folder for an executor's shuffle files, which hold users' rows and must not outlive it.

use std::fs::{self, File};
use std::io;

use tempfile::TempDir;

const PREFIX: &str = "bayou-shuffles-";

/// A new folder, and a lock on it that shows it to be in use. Those of killed executors are deleted.
pub fn folder() -> io::Result<(TempDir, File)> {
    for other in fs::read_dir(std::env::temp_dir())?.flatten() {
        let (path, is_ours) =
            (other.path(), other.file_name().to_string_lossy().starts_with(PREFIX));
        // An empty one may be about to be locked.
        let has_files = || fs::read_dir(&path).is_ok_and(|mut files| files.next().is_some());
        if is_ours && has_files() && File::open(&path).is_ok_and(|it| it.try_lock().is_ok()) {
            // It may be another user's.
            let _ = fs::remove_dir_all(path);
        }
    }
    let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
    let lock = File::open(&folder)?;
    lock.lock()?;
    Ok((folder, lock))
}
