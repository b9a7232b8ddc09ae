//! Finds the data files at a path, and the partition values that their folders spell.

use bayou_log::partition;
use bayou_storage::{Location, shown};
use itertools::Itertools;
use object_store::{ObjectMeta, ObjectStoreExt};

use super::Glob;
use super::contents::{Contents, DELTA_LOG, is_delta_partition, is_partition, parts};
use super::sink_log::{SINK_LOG, keep_committed};
use super::staging::{finish_writes, look_ahead};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Folder {
    pub location: Location,
    /// Sorted by path, without hidden and empty files.
    pub files: Vec<FolderFile>,
    /// Whether a catalog says that all the data files in it are one table's.
    pub is_listed: bool,
    /// The log that says which of the files count, and would not know of new ones.
    log: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct FolderFile {
    pub meta: ObjectMeta,
    /// The `name=value` folders above the file, outermost first.
    pub partition: Vec<(String, Option<String>)>,
    /// Whether it also has another kind of folder above it.
    pub is_in_subfolder: bool,
    /// Only that table's log knows whether its rows count.
    pub is_in_delta_table: bool,
}

impl Folder {
    pub fn empty(location: &Location) -> Self {
        Self::of(location, Vec::new())
    }

    pub fn of(location: &Location, files: Vec<FolderFile>) -> Self {
        Self { location: location.clone(), files, is_listed: false, log: None }
    }

    /// Lists a folder that is to take plain files. Its path is literal.
    pub async fn list_to_write(location: &Location) -> Result<Self> {
        finish_writes(location).await?;
        let mut folder = Self::below(location, location, &Glob::any()).await?;
        let single = single_file(location).await?;
        let is_file = |file: &ObjectMeta| file.size > 0 || location.local_path().is_some();
        folder.files.extend(single.filter(is_file).map(FolderFile::alone));
        folder.check_writable().map(|()| folder)
    }

    pub fn check_writable(&self) -> Result<()> {
        let location = &self.location;
        let is_inside = |FolderFile { meta, .. }: &FolderFile| {
            meta.location.prefix_matches(location.root()) && meta.location != *location.root()
        };
        let problem = match self.log {
            Some(DELTA_LOG) => "holds files of a Delta table. Write to that with the format delta",
            Some(_) => {
                "is the sink of a Spark stream, whose log would hide new files. Choose \
                        another folder"
            }
            None if self.files.iter().all(is_inside) => return Ok(()),
            None => "is not a folder, so it cannot take new files. Choose another path",
        };
        Err(Error::invalid("UNSUPPORTED_INSERT.NOT_ALLOWED", format!("{location} {problem}.")))
    }

    /// Refuses files of a Delta table, which may hold rows that are deleted or were never committed.
    pub fn check_plain(&self) -> Result<()> {
        let Some(file) = self.files.iter().find(|file| file.is_in_delta_table) else {
            return Ok(());
        };
        let message = format!(
            "{} is a file of a Delta table, and only its log knows which rows count. Read the \
             table's folder with the format delta.",
            shown(&file.meta.location)
        );
        Err(Error::invalid("DELTA_INVALID_FORMAT", message))
    }

    /// Lists a folder, one file, or what a path that is a [`Glob`] matches. A path that does
    /// not exist has no files.
    pub async fn list(location: &Location) -> Result<Self> {
        if let Some(meta) = single_file(location).await? {
            return Ok(Self::of(location, vec![FolderFile::alone(meta)]));
        }
        let folder = Self::below(location, location, &Glob::any()).await?;
        let segments: Vec<_> =
            location.root().parts().map(|part| part.as_ref().to_owned()).collect();
        match segments.iter().position(|segment| Glob::is_special(segment)) {
            Some(first) if folder.files.is_empty() => {
                let patterns = segments.split_at(first).1;
                let mut above = std::iter::successors(Some(location.clone()), Location::parent);
                let Some(base) = above.nth(patterns.len()) else { return Ok(folder) };
                match Glob::new(&patterns.join("/")) {
                    Ok(glob) => Self::below(location, &base, &glob).await,
                    Err(_) => Ok(folder),
                }
            }
            _ => Ok(folder),
        }
    }

    async fn below(location: &Location, base: &Location, glob: &Glob) -> Result<Self> {
        let (mut folder, mut contents) = (Self::empty(location), Contents::of(base).await?);
        look_ahead(base, &mut contents.entries).await?;
        keep_committed(base, &mut contents.entries).await?;
        let is_delta = contents.is_delta_table() || is_delta_partition(base).await?;
        folder.log = is_delta.then_some(DELTA_LOG);
        for entry in std::mem::take(&mut contents.entries) {
            let Some(matched) = glob.start_of(&entry.parts().collect_vec()) else { continue };
            let log =
                [DELTA_LOG, SINK_LOG].into_iter().find(|log| entry.parts().any(|it| it == *log));
            folder.log = folder.log.or(log);
            if entry.is_visible() && !contents.is_in_checkpoint(&entry) {
                let below = entry.folders.get(matched..).unwrap_or_default();
                folder.files.push(FolderFile {
                    partition: spelt_by(below),
                    is_in_subfolder: !below.iter().all(|name| is_partition(name)),
                    is_in_delta_table: is_delta || contents.is_in_inner_table(&entry),
                    meta: entry.meta,
                });
            }
        }
        Ok(folder)
    }

    /// Takes partition values from every folder below `base`, not only those below the path.
    pub fn partition_from(&mut self, base: &Location) -> Result<()> {
        for FolderFile { meta, partition, .. } in &mut self.files {
            if !meta.location.prefix_matches(base.root()) {
                let message =
                    format!("{} is not below the basePath {base}.", shown(&meta.location));
                return Err(Error::invalid("INVALID_OPTIONS.INVALID_VALUE", message));
            }
            *partition = spelt_by(&parts(base, &meta.location.parent().unwrap_or_default()));
        }
        Ok(())
    }

    /// Keeps the files whose own names match a glob.
    pub fn keep_named(&mut self, glob: &str) -> Result<()> {
        let pattern = Glob::new(glob)?;
        self.files.retain(|file| file.meta.location.filename().is_some_and(|n| pattern.matches(n)));
        Ok(())
    }
}

impl FolderFile {
    fn alone(meta: ObjectMeta) -> Self {
        Self { meta, partition: Vec::new(), is_in_subfolder: false, is_in_delta_table: false }
    }
}

/// The partition values in the folders of a file's path.
fn spelt_by(folders: &[String]) -> Vec<(String, Option<String>)> {
    folders.iter().filter_map(|name| partition::from_folder(name)).collect()
}

/// The file at `location`, if there is one. In a cloud, an empty object may mark a folder.
async fn single_file(location: &Location) -> Result<Option<ObjectMeta>> {
    match location.store().head(location.root()).await {
        Ok(meta) if meta.size == 0 && !location.list().await?.is_empty() => Ok(None),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        found => Ok(Some(found?)),
    }
}
