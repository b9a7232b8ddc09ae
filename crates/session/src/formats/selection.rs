//! The options of a read that say which files it takes, and with what columns.

use std::collections::HashSet;

use arrow::datatypes::Field;
use bayou_spark::plan::Read;
use bayou_table::folder::{Folder, FolderFile};
use bayou_types::schema;

use super::Options;
use crate::scope::Scope;
use crate::settings::LENIENT_FILES;
use crate::source::Source;
use crate::{Error, Result};

pub(crate) struct Selection {
    /// Declared fields. Empty takes those of the table or of the files.
    pub columns: Vec<Field>,
    more_paths: Vec<String>,
    base: Option<String>,
    name_pattern: Option<String>,
    /// Whether subfolders are read or passed over. Unless one is asked for, they are an error.
    recursive: Option<bool>,
    /// In milliseconds. Only files that were modified between the two are read.
    modified: [Option<i64>; 2],
    only: Option<HashSet<String>>,
}

impl Selection {
    /// The option for the very files to read, as a JSON list.
    pub const ONLY: &str = "bayou.files";

    pub const RECURSIVE: &str = "recursiveFileLookup";

    /// For a table or a view with these options.
    pub fn of_table(own: &[(String, String)], scope: &Scope) -> Result<Self> {
        Self::take(&mut Options::new("table", &[]), own, scope)
    }

    /// `options` are those of the read, and `own` those of the table.
    pub fn take(options: &mut Options, own: &[(String, String)], scope: &Scope) -> Result<Self> {
        let usual = Options::new("table", own).flag(Self::RECURSIVE)?;
        let usual = usual.or(scope.state.settings.is(LENIENT_FILES, "true").then_some(false));
        let mut moment = |name| crate::feed::moment(options, name, scope);
        let modified = [moment("modifiedAfter")?, moment("modifiedBefore")?];
        let columns =
            options.text(Read::COLUMNS).map(|json| schema::from_json(&json)).transpose()?;
        let fields = columns.iter().flat_map(|schema| schema.fields());
        let list = |json: &str| serde_json::from_str(json).ok();
        Ok(Self {
            columns: fields.map(|field| field.as_ref().clone()).collect(),
            more_paths: options.parsed(Read::MORE_PATHS, "a JSON list", list)?.unwrap_or_default(),
            base: options.text("basePath"),
            name_pattern: options.text("pathGlobFilter"),
            recursive: options.flag(Self::RECURSIVE)?.or(usual),
            modified,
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
        self.narrow(source.list().await?, source)
    }

    pub fn narrow(&self, mut folder: Folder, source: &Source) -> Result<Folder> {
        if let Some(only) = &self.only {
            folder.files.retain(|file| only.contains(&bayou_storage::shown(&file.meta.location)));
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
        let [after, before] = self.modified;
        folder.files.retain(|file| {
            let time = file.meta.last_modified.timestamp_millis();
            after.is_none_or(|after| time > after) && before.is_none_or(|before| time < before)
        });
        let is_flat = self.only.is_none() && folder.files.iter().all(|it| it.partition.is_empty());
        match self.recursive {
            Some(true) => folder.files.iter_mut().for_each(|file| file.partition.clear()),
            Some(false) if is_flat => folder.files.retain(|file| !file.is_in_subfolder),
            _ => {}
        }
        folder.check_plain()?;
        let is_doubtful =
            |file: &&FolderFile| file.is_in_subfolder && is_flat && self.recursive.is_none();
        let Some(file) = folder.files.iter().find(is_doubtful) else { return Ok(folder) };
        let message = format!(
            "{} is in a subfolder that is no partition. Set the option {} to 'true' to read such \
             files, or to 'false' to pass over them.",
            bayou_storage::shown(&file.meta.location),
            Self::RECURSIVE
        );
        // Scripts take an error in the query for a sign that there is no data yet.
        Err(Error::corrupt("FAILED_READ_FILE.IN_SUBFOLDER", message))
    }
}
