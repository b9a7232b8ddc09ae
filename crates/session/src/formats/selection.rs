//! The options of a read that say which files it takes, and with what columns.

use arrow::datatypes::Field;
use bayou_log::schema;
use bayou_spark::plan::Read;
use bayou_table::folder::Folder;

use super::Options;
use crate::Result;
use crate::source::Source;

#[derive(Default)]
pub(crate) struct Selection {
    /// Declared fields. Empty takes those of the table or of the files.
    pub columns: Vec<Field>,
    more_paths: Vec<String>,
    base: Option<String>,
    name_pattern: Option<String>,
    recursive: bool,
}

impl Selection {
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
        if let Some(base) = &self.base {
            folder.partition_from(&source.location.locate(base)?)?;
        }
        if let Some(pattern) = &self.name_pattern {
            folder.keep_named(pattern)?;
        }
        if self.recursive {
            folder.files.iter_mut().for_each(|file| file.partition.clear());
        } else if folder.files.iter().all(|file| file.partition.is_empty()) {
            folder.files.retain(|file| !file.is_in_subfolder);
        }
        Ok(folder)
    }
}
