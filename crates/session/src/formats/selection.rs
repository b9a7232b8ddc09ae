//! The options of a read that say which files it takes, and with what columns.

use std::collections::HashSet;

use arrow::datatypes::Field;
use bayou_log::schema;
use bayou_spark::plan::Read;
use bayou_table::folder::Folder;

use super::Options;
use crate::source::Source;
use crate::{Error, Result};

#[derive(Default)]
pub(crate) struct Selection {
    /// Declared fields. Empty takes those of the table or of the files.
    pub columns: Vec<Field>,
    more_paths: Vec<String>,
    base: Option<String>,
    name_pattern: Option<String>,
    recursive: bool,
    only: Option<HashSet<String>>,
}

impl Selection {
    /// The option for the very files to read, as a JSON list.
    pub const ONLY: &str = "bayou.files";

    pub fn take(options: &mut Options) -> Result<Self> {
        let columns =
            options.text(Read::COLUMNS).map(|json| schema::from_json(&json)).transpose()?;
        let fields = columns.iter().flat_map(|schema| schema.fields());
        let list = |json: &str| serde_json::from_str(json).ok();
        Ok(Self {
            columns: fields.map(|field| field.as_ref().clone()).collect(),
            more_paths: options.parsed(Read::MORE_PATHS, "a JSON list", list)?.unwrap_or_default(),
            base: options.text("basePath"),
            name_pattern: options.text("pathGlobFilter"),
            recursive: options.flag("recursiveFileLookup")?.unwrap_or(false),
            only: options
                .parsed(Self::ONLY, "a JSON list", |json| serde_json::from_str(json).ok())?,
        })
    }

    pub async fn list(&self, source: &Source) -> Result<Folder> {
        let mut folder = self.list_one(source).await?;
        for path in &self.more_paths {
            let other = Source { location: source.location.locate(path)?, ..source.clone() };
            folder.files.extend(self.list_one(&other).await?.files);
        }
        Ok(folder)
    }

    async fn list_one(&self, source: &Source) -> Result<Folder> {
        let mut folder = source.list().await?;
        if let Some(only) = &self.only {
            folder.files.retain(|file| only.contains(&bayou_log::shown(&file.meta.location)));
            if folder.files.len() < only.len() {
                let message = format!("A file has just left {}. Try again.", source.location);
                return Err(Error::not_found("FAILED_READ_FILE.FILE_NOT_EXIST", message));
            }
        }
        if let Some(base) = &self.base {
            folder.partition_from(&source.location.locate(base)?)?;
        }
        if let Some(pattern) = &self.name_pattern {
            folder.keep_named(pattern)?;
        }
        if self.recursive {
            folder.files.iter_mut().for_each(|file| file.partition.clear());
        } else if self.only.is_none() && folder.files.iter().all(|file| file.partition.is_empty()) {
            folder.files.retain(|file| !file.is_in_subfolder);
        }
        Ok(folder)
    }
}
