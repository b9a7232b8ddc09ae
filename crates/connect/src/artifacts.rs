//! A session's uploads of local data.
//!
//! A client never says when it has finished with one, so they wait on disk and not in memory: in
//! one file with no name, which the system removes however the server ends.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::Mutex;

use bytes::Bytes;

use crate::Result;
use crate::client::lock;
use crate::error::invalid;
use crate::limits::MAX_SESSION_ARTIFACT_BYTES;

/// The folder in an upload's name that marks it as local data.
pub const CACHE: &str = "cache/";

#[derive(Default)]
pub struct Artifacts(Mutex<Store>);

#[derive(Default)]
struct Store {
    file: Option<File>,
    /// Each upload's offset and length, by name.
    places: HashMap<String, (u64, usize)>,
}

impl Artifacts {
    pub fn contains(&self, name: &str) -> bool {
        lock(&self.0).places.contains_key(name)
    }

    pub fn add(&self, name: &str, data: &[u8]) -> Result<()> {
        let mut store = lock(&self.0);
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
            return Err(invalid("LOCAL_RELATION_SIZE_LIMIT_EXCEEDED", message));
        }
        file.write_all(data)?;
        store.places.insert(name.to_owned(), (offset, data.len()));
        Ok(())
    }

    pub fn cached(&self, hash: &str) -> Result<Bytes> {
        let store = lock(&self.0);
        let place = store.places.get(&format!("{CACHE}{hash}"));
        let Some((mut file, &(offset, length))) = store.file.as_ref().zip(place) else {
            let message = format!("This session has no local data {hash}. Create it again.");
            return Err(invalid("CONNECT_INVALID_PLAN.NOT_FOUND_CACHED_LOCAL_RELATION", message));
        };
        let mut data = vec![0; length];
        file.seek(SeekFrom::Start(offset))?;
        file.read_exact(&mut data)?;
        Ok(data.into())
    }
}
