//! A session's uploads: local data, and Python modules.
//!
//! A client never says when it has finished with data, so that waits on disk and not in memory: in
//! one file with no name, which the system removes however the server ends.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use parking_lot::Mutex;
use tempfile::TempDir;

use crate::error::malformed;
use crate::limits::MAX_SESSION_ARTIFACT_BYTES;
use crate::{Error, Result};

/// The folder in an upload's name that marks it as local data.
pub const CACHE: &str = "cache/";
/// The one that marks a Python module, or a zip file of them.
pub const MODULES: &str = "pyfiles/";

#[derive(Default)]
pub struct Artifacts(Mutex<Store>);

#[derive(Default)]
struct Store {
    file: Option<File>,
    /// Each upload's offset and length, by name.
    places: HashMap<String, (u64, usize)>,
    modules: Option<TempDir>,
}

impl Artifacts {
    pub fn contains(&self, name: &str) -> bool {
        self.0.lock().places.contains_key(name)
    }

    pub fn add(&self, name: &str, data: &[u8]) -> Result<()> {
        let mut store = self.0.lock();
        let file = match &mut store.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        if offset.saturating_add(data.len() as u64) > MAX_SESSION_ARTIFACT_BYTES {
            let message = format!(
                "A session may upload {} GB of local data. Read it from files instead.",
                MAX_SESSION_ARTIFACT_BYTES >> 30
            );
            return Err(Error::invalid("LOCAL_RELATION_SIZE_LIMIT_EXCEEDED", message));
        }
        file.write_all(data)?;
        store.places.insert(name.to_owned(), (offset, data.len()));
        Ok(())
    }

    /// Stores a module, and gives the path from which Python can import it.
    pub fn add_module(&self, name: &str, data: &[u8]) -> Result<PathBuf> {
        if Path::new(name).file_name().is_none_or(|file| file != name) {
            return Err(malformed(format_args!("a module cannot be named {name}")));
        }
        let mut store = self.0.lock();
        let folder = match &mut store.modules {
            Some(folder) => folder,
            none => none.insert(tempfile::tempdir()?),
        };
        let file = folder.path().join(name);
        if !file.exists() {
            std::fs::write(&file, data)?;
        } else if std::fs::read(&file)? != data {
            let message = format!("This session has another {name}. Start a new one to change it.");
            return Err(Error::invalid("ARTIFACT_ALREADY_EXISTS", message));
        }
        Ok(if name.ends_with(".py") { folder.path().to_owned() } else { file })
    }

    pub fn cached(&self, hash: &str) -> Result<Bytes> {
        let store = self.0.lock();
        let place = store.places.get(&format!("{CACHE}{hash}"));
        let Some((mut file, &(offset, length))) = store.file.as_ref().zip(place) else {
            let message = format!("This session has no local data {hash}. Create it again.");
            return Err(Error::invalid(
                "CONNECT_INVALID_PLAN.NOT_FOUND_CACHED_LOCAL_RELATION",
                message,
            ));
        };
        let mut data = vec![0; length];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut data)?;
        Ok(data.into())
    }
}
