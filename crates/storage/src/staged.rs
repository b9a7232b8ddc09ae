//! A file that appears whole or not at all: it is written under a hidden name, synced, and only
//! then given its real one.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use object_store::PutPayload;

use crate::limits;

const SUFFIX: &str = ".bayou-upload";

/// Whether a file is an upload in progress, or what a killed process left of one. Its name is
/// hidden from readers, but VACUUM should remove it like any stray once it passes retention.
pub fn is_staged_upload(path: &object_store::path::Path) -> bool {
    path.filename().is_some_and(|name| name.starts_with('.') && name.ends_with(SUFFIX))
}

/// A new name that [`is_staged_upload`] knows.
pub(super) fn hidden_name() -> String {
    staged_name(&uuid::Uuid::new_v4().simple().to_string())
}

pub fn staged_name(id: &str) -> String {
    format!(".{id}{SUFFIX}")
}

/// Dropping it removes the hidden name.
#[derive(Debug)]
pub(super) struct Staged {
    file: File,
    hidden: PathBuf,
    target: PathBuf,
}

impl Staged {
    pub fn create(target: PathBuf) -> io::Result<Self> {
        let hidden = target.with_file_name(hidden_name());
        let mut created = File::create_new(&hidden);
        for _ in 0..limits::FOLDER_ATTEMPTS {
            if !is_absent(&created) {
                break;
            }
            created = create_folder(parent(&hidden)).and_then(|()| File::create_new(&hidden));
        }
        Ok(Self { file: created?, hidden, target })
    }

    pub fn write_at(&self, mut offset: u64, payload: &PutPayload) -> io::Result<()> {
        for bytes in payload {
            self.file.write_all_at(bytes, offset)?;
            offset += bytes.len() as u64;
        }
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        // The kernel's file times lag the clock by up to a tick, and time travel goes by them.
        self.file.set_modified(SystemTime::now())?;
        self.file.sync_all()
    }

    pub fn replace_target(&self) -> io::Result<()> {
        // Hadoop keeps a checksum beside a local file, and refuses new bytes under the old one.
        let name = self.target.file_name().unwrap_or_default().display();
        let _ = fs::remove_file(self.target.with_file_name(format!(".{name}.crc")));
        fs::rename(&self.hidden, &self.target)
    }

    /// Unlike a rename, a hard link fails if the name is taken.
    pub fn create_target(&self) -> io::Result<()> {
        fs::hard_link(&self.hidden, &self.target)?;
        self.discard();
        Ok(())
    }

    /// Makes the new name durable.
    pub fn sync_folder(&self) -> io::Result<()> {
        sync_parent(&self.target)
    }

    pub fn discard(&self) {
        // The name is usually gone already, and one that stays is only litter.
        let _ = fs::remove_file(&self.hidden);
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        self.discard();
    }
}

/// Moves a file, durably, into a folder that may not exist yet.
pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    if !parent(to).exists() {
        create_folder(parent(to))?;
    }
    fs::rename(from, to)?;
    sync_parent(to)
}

fn create_folder(folder: &Path) -> io::Result<()> {
    let mut created = fs::create_dir(folder);
    if let Some(above) = folder.parent().filter(|_| is_absent(&created)) {
        create_folder(above)?;
        created = fs::create_dir(folder);
    }
    match created {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        // If another writer has just made it, that writer may not have synced it yet.
        _ => sync_parent(folder),
    }
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn is_absent<T>(result: &io::Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
}
