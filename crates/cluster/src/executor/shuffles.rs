//! The folder for an executor's shuffle files, which hold users' rows and must not outlive it.

use std::fs::{self, File};
use std::io;

use tempfile::TempDir;

const PREFIX: &str = "bayou-shuffle-";
const LOCK: &str = "lock";

/// A new folder, and a lock that shows it to be in use. Those of killed executors are deleted.
pub fn folder() -> io::Result<(TempDir, File)> {
    for other in fs::read_dir(std::env::temp_dir())?.flatten() {
        let is_ours = other.file_name().to_string_lossy().starts_with(PREFIX);
        if is_ours && File::open(other.path().join(LOCK)).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            // It may be another user's.
            let _ = fs::remove_dir_all(other.path());
        }
    }
    let folder = tempfile::Builder::new().prefix(PREFIX).tempdir()?;
    // The lock is taken before it has its name.
    let lock = tempfile::NamedTempFile::new_in(&folder)?;
    lock.as_file().lock()?;
    let lock = lock.persist(folder.path().join(LOCK))?;
    Ok((folder, lock))
}
