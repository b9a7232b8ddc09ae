//! How new files enter a folder that has no log, so that a kill never mixes them with old ones.
//!
//! ```text
//! _bayou.staging/ID/..     1. The new files are written here, where no reader looks.
//! _bayou.staging/ID.json   2. An overwrite lists the files that it replaces. It has now happened.
//!                          3. Those are deleted, the new ones moved up, and the list deleted.
//! ```
//!
//! During step 3, bayou reads the folder as it will be, and other programs see a part of the old
//! rows or of the new. If the process dies then, the next write finishes the job.

use std::collections::HashSet;

use bayou_storage::Location;
use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use uuid::Uuid;

use super::contents::{Entry, is_partition, parts};
use crate::{Result, limits};

const STAGING: &str = "_bayou.staging";
const LIST: &str = ".json";

#[derive(Clone)]
pub struct Staging {
    folder: Location,
    id: String,
}

impl Staging {
    pub fn new(folder: &Location) -> Self {
        Self { folder: folder.clone(), id: Uuid::new_v4().simple().to_string() }
    }

    /// Where the new files are to be written.
    pub fn location(&self) -> Location {
        self.folder.child(STAGING).child(&self.id)
    }

    fn list(&self) -> Location {
        self.folder.child(STAGING).child(&format!("{}{LIST}", self.id))
    }

    /// Puts the staged files in the place of `old`.
    pub async fn publish(&self, old: &[Path]) -> Result<()> {
        if !old.is_empty() {
            let names: Vec<_> =
                old.iter().map(|path| parts(&self.folder, path).join("/")).collect();
            self.folder.store().put(self.list().root(), serde_json::to_vec(&names)?.into()).await?;
        }
        self.finish(old).await
    }

    async fn finish(&self, old: &[Path]) -> Result<()> {
        let (folder, staged) = (&self.folder, &self.location());
        folder.delete(old.to_vec()).await?;
        let moves = stream::iter(staged.list().await?).map(|file| async move {
            let target = folder.child(&parts(staged, &file.location).join("/"));
            match folder.rename(&file.location, target.root()).await {
                // Another writer has finished the job.
                Err(_) if folder.store().head(target.root()).await.is_ok() => Ok(()),
                outcome => outcome,
            }
        });
        moves.buffer_unordered(limits::CONCURRENT_REQUESTS).boxed().try_collect::<()>().await?;
        if !old.is_empty() {
            folder.delete(vec![self.list().root().clone()]).await?;
            folder.remove_empty_folders(is_partition).await?;
        }
        self.tidy().await;
        Ok(())
    }

    pub async fn tidy(&self) {
        // Empty hidden folders are only litter.
        let _ = self.folder.child(STAGING).prune().await;
    }

    /// The files that it replaces. None if it has just been finished.
    async fn replaced(&self) -> Result<Option<Vec<Path>>> {
        let bytes = match self.folder.store().get(self.list().root()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            reply => reply?.bytes().await?,
        };
        let names: Vec<String> = serde_json::from_slice(&bytes)?;
        Ok(Some(names.iter().map(|name| self.folder.child(name).root().clone()).collect()))
    }
}

/// Finishes the overwrites of `folder` that were killed, and deletes what other writes left.
pub async fn finish_writes(folder: &Location) -> Result<()> {
    let staging = folder.child(STAGING);
    let mut abandoned = Vec::new();
    for file in staging.list().await? {
        if let [name] = parts(&staging, &file.location).as_slice()
            && let Some(id) = name.strip_suffix(LIST)
        {
            let write = Staging { folder: folder.clone(), id: id.to_owned() };
            if let Some(old) = write.replaced().await? {
                write.finish(&old).await?;
            }
        } else if (Utc::now() - file.last_modified).num_days() >= limits::STAGED_DAYS {
            abandoned.push(file.location);
        }
    }
    folder.delete(abandoned).await
}

/// Makes a listing of `base` show each overwrite that has happened as if it were finished.
pub async fn look_ahead(base: &Location, entries: &mut Vec<Entry>) -> Result<()> {
    let listed = |entry: &Entry| {
        let (_, above) = entry.folders.split_last().filter(|(last, _)| *last == STAGING)?;
        let folder = above.iter().fold(base.clone(), |folder, name| folder.child(name));
        Some((above.len(), Staging { folder, id: entry.name.strip_suffix(LIST)?.to_owned() }))
    };
    let writes: Vec<_> = entries.iter().filter_map(listed).collect();
    for (depth, write) in writes {
        let Some(old) = write.replaced().await? else { continue };
        let (old, staged) = (HashSet::<Path>::from_iter(old), write.location());
        for entry in entries.iter_mut().filter(|it| it.meta.location.prefix_matches(staged.root()))
        {
            entry.folders.drain(depth..entry.folders.len().min(depth + 2));
        }
        // A cloud moves a file by copying it.
        let mut seen = HashSet::new();
        entries.retain(|entry| {
            !old.contains(&entry.meta.location)
                && seen.insert((entry.folders.clone(), entry.name.clone()))
        });
    }
    Ok(())
}
