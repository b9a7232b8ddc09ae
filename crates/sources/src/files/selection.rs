//! The options of a read that say which files it takes, and with what columns.

use std::collections::BTreeSet;

use arrow::datatypes::Field;
use bayou_spark::options::OptionSet;
use bayou_spark::plan::ReadOptions;
use bayou_storage::Location;
use bayou_table::folder::{Folder, FolderFile};
use bayou_table::{CommandContext, FileFormat};

use crate::table::SourceTable;
use crate::{Error, Result};

pub struct FileSelection {
    /// Declared fields. Empty takes those of the table or of the files.
    pub columns: Vec<Field>,
    more_paths: Vec<String>,
    base: Option<String>,
    name_pattern: Option<String>,
    /// Whether subfolders are read or passed over. Unless one is asked for, they are an error.
    recursive: Option<bool>,
    /// In milliseconds. Only files that were modified between the two are read.
    modified: [Option<i64>; 2],
    only: Option<BTreeSet<String>>,
}

impl FileSelection {
    /// For a table or a view with these options.
    pub fn of_table(own: &[(String, String)], cx: CommandContext<'_>) -> Result<Self> {
        Self::take(&ReadOptions::default(), &mut OptionSet::new("table", &[]), own, cx)
    }

    /// `options` are those given to the `read`, and `own` those of the table.
    pub fn take(
        read: &ReadOptions,
        options: &mut OptionSet,
        own: &[(String, String)],
        cx: CommandContext<'_>,
    ) -> Result<Self> {
        let usual = OptionSet::new("table", own).flag(FileFormat::RECURSIVE)?;
        let usual = usual.or(cx.options.lenient_files.then_some(false));
        let mut moment = |name| crate::delta::moment(options, name, cx);
        let modified = [moment("modifiedAfter")?, moment("modifiedBefore")?];
        let fields = read.columns.iter().flat_map(|schema| schema.fields());
        Ok(Self {
            columns: fields.map(|field| field.as_ref().clone()).collect(),
            more_paths: read.more_paths.clone(),
            base: options.text("basePath"),
            name_pattern: options.text("pathGlobFilter"),
            recursive: options.flag(FileFormat::RECURSIVE)?.or(usual),
            modified,
            only: read.files.clone(),
        })
    }

    pub async fn list(&self, table: &SourceTable) -> Result<Folder> {
        let first = table.location()?;
        let mut folder = self.narrow(super::list(table, first).await?, first)?;
        for path in &self.more_paths {
            let other = &first.locate(path)?;
            folder.files.extend(self.narrow(super::list(table, other).await?, other)?.files);
        }
        Ok(folder)
    }

    pub fn narrow(&self, mut folder: Folder, location: &Location) -> Result<Folder> {
        if let Some(only) = &self.only {
            folder.files.retain(|file| only.contains(&bayou_storage::shown(&file.meta.location)));
            if folder.files.len() < only.len() {
                let message = format!("A file has just left {location}. Try again.");
                return Err(Error::not_found("FAILED_READ_FILE.FILE_NOT_EXIST", message));
            }
        }
        if let Some(base) = &self.base {
            folder.partition_from(&location.locate(base)?)?;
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
            FileFormat::RECURSIVE
        );
        // Scripts take an error in the query for a sign that there is no data yet.
        Err(Error::corrupt("FAILED_READ_FILE.IN_SUBFOLDER", message))
    }
}
