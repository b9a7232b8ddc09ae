//! Finds the data files at a path, and the partition values that their folders spell.

use arrow::array::timezone::Tz;
use arrow::datatypes::{DataType, Field};
use bayou_log::{Location, partition, shown};
use glob::Pattern;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStoreExt};

use crate::schema::{same_name, timestamp_type};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub struct Folder {
    pub location: Location,
    /// Sorted by path, without hidden and empty files.
    pub files: Vec<FolderFile>,
    /// Whether the folder holds a Delta log, so that its files are not all part of the table.
    pub has_delta_log: bool,
}

#[derive(Clone, Debug)]
pub struct FolderFile {
    pub meta: ObjectMeta,
    /// The `name=value` folders above the file, outermost first.
    pub partition: Vec<(String, Option<String>)>,
    pub is_in_subfolder: bool,
}

impl Folder {
    pub fn empty(location: &Location) -> Self {
        Self { location: location.clone(), files: Vec::new(), has_delta_log: false }
    }

    /// Lists a folder that is to take plain files. Its path is literal, and no Delta table may
    /// own anything in it.
    pub async fn list_to_write(location: &Location) -> Result<Self> {
        let folder = Self::below(location, location, &[]).await?;
        let problem = if folder.has_delta_log || is_delta_partition(location).await? {
            "holds files of a Delta table. Write to that table with the format delta"
        } else if location.store().head(location.root()).await.is_ok() {
            "is a file, and a write makes a folder. Delete it, or choose another path"
        } else {
            return Ok(folder);
        };
        Err(Error::invalid("UNSUPPORTED_INSERT.NOT_ALLOWED", format!("{location} {problem}.")))
    }

    /// Lists a folder, one file, or what a path with `*`, `?` or `[..]` matches. A path that does
    /// not exist has no files.
    pub async fn list(location: &Location) -> Result<Self> {
        match location.store().head(location.root()).await {
            Ok(meta) => {
                let files =
                    vec![FolderFile { meta, partition: Vec::new(), is_in_subfolder: false }];
                return Ok(Self { files, ..Self::empty(location) });
            }
            Err(object_store::Error::NotFound { .. }) => {}
            Err(error) => return Err(error.into()),
        }
        let folder = Self::below(location, location, &[]).await?;
        let segments: Vec<_> =
            location.root().parts().map(|part| part.as_ref().to_owned()).collect();
        match segments.iter().position(|segment| segment.contains(['*', '?', '['])) {
            Some(first) if folder.files.is_empty() => {
                let patterns = segments.split_at(first).1;
                let mut above = std::iter::successors(Some(location.clone()), Location::parent);
                let Some(base) = above.nth(patterns.len()) else { return Ok(folder) };
                match patterns.iter().map(|text| Pattern::new(text)).collect::<Result<Vec<_>, _>>()
                {
                    Ok(patterns) => Self::below(location, &base, &patterns).await,
                    Err(_) => Ok(folder),
                }
            }
            _ => Ok(folder),
        }
    }

    async fn below(location: &Location, base: &Location, patterns: &[Pattern]) -> Result<Self> {
        let mut folder = Self::empty(location);
        for meta in base.list().await? {
            let parts = parts(base, &meta.location);
            let Some((matched, below)) = parts.split_at_checked(patterns.len()) else { continue };
            if !patterns.iter().zip(matched).all(|(pattern, part)| pattern.matches(part)) {
                continue;
            }
            folder.has_delta_log |= parts.iter().any(|part| part == "_delta_log");
            if meta.size > 0 && !parts.iter().any(|part| is_hidden(part)) {
                let (partition, is_in_subfolder) = (spelt_by(below), below.len() > 1);
                folder.files.push(FolderFile { meta, partition, is_in_subfolder });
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
            *partition = spelt_by(&parts(base, &meta.location));
        }
        Ok(())
    }

    /// Keeps the files whose own names match a glob.
    pub fn keep_named(&mut self, glob: &str) -> Result<()> {
        let pattern = Pattern::new(glob).ok().filter(|_| !glob.contains('{')).ok_or_else(|| {
            let message = format!("pathGlobFilter takes *, ? and [..], and {glob:?} does not fit.");
            Error::invalid("INVALID_OPTIONS.INVALID_VALUE", message)
        })?;
        self.files.retain(|file| file.meta.location.filename().is_some_and(|n| pattern.matches(n)));
        Ok(())
    }

    /// The columns that the folders spell, each with the narrowest type that holds its values.
    pub fn partition_fields(&self, time_zone: Tz) -> Result<Vec<Field>> {
        let Some(first) = self.files.first() else { return Ok(Vec::new()) };
        let agrees = |file: &&FolderFile| {
            file.partition.len() == first.partition.len()
                && file.partition.iter().zip(&first.partition).all(|(a, b)| same_name(&a.0, &b.0))
        };
        if let Some(odd) = self.files.iter().find(|file| !agrees(file)) {
            let message = format!(
                "The folders of {} and {} name different partition columns.",
                shown(&first.meta.location),
                shown(&odd.meta.location)
            );
            return Err(Error::invalid("CONFLICTING_PARTITION_COLUMN_NAMES", message));
        }
        let field = |(depth, (name, _)): (usize, &(String, _))| {
            let values =
                self.files.iter().filter_map(|file| file.partition.get(depth)?.1.as_deref());
            Field::new(name, infer(&values.collect::<Vec<_>>(), time_zone), true)
        };
        Ok(first.partition.iter().enumerate().map(field).collect())
    }
}

/// The names on the way from `location` down to `path`.
pub fn parts(location: &Location, path: &Path) -> Vec<String> {
    let parts = path.prefix_match(location.root()).into_iter().flatten();
    parts.map(|part| part.as_ref().to_owned()).collect()
}

/// The partition values in the folders of a file's path.
fn spelt_by(path: &[String]) -> Vec<(String, Option<String>)> {
    let folders = path.split_last().map_or(&[][..], |(_, folders)| folders);
    folders.iter().filter_map(|name| partition::from_folder(name)).collect()
}

async fn is_delta_partition(location: &Location) -> Result<bool> {
    let mut folder = location.clone();
    while folder.root().filename().is_some_and(|name| name.contains('='))
        && let Some(parent) = folder.parent()
    {
        if !parent.child("_delta_log").is_absent().await? {
            return Ok(true);
        }
        folder = parent;
    }
    Ok(false)
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

fn infer(values: &[&str], time_zone: Tz) -> DataType {
    type Test<'a> = &'a dyn Fn(&str) -> bool;
    let whole = |text: &str| {
        text.strip_prefix(['-', '+']).unwrap_or(text).bytes().all(|b| b.is_ascii_digit())
    };
    let number = |text: &str| text.bytes().all(|b| b.is_ascii_digit() || b"+-.eE".contains(&b));
    let date = |text: &str| text.len() == 10 && text.matches('-').count() == 2;
    let time = |text: &str| {
        text.get(..10).is_some_and(date)
            && text.get(10..).is_some_and(|t| t.is_empty() || t.starts_with(' '))
    };
    let digits =
        values.iter().map(|text| text.trim_start_matches(['-', '+']).len()).max().unwrap_or(0);
    let candidates: [(DataType, Test<'_>); 6] = [
        (DataType::Int32, &whole),
        (DataType::Int64, &whole),
        (DataType::Decimal128(digits.clamp(1, 38) as u8, 0), &whole),
        (DataType::Float64, &number),
        (DataType::Date32, &date),
        (timestamp_type(), &time),
    ];
    let texts: Vec<_> = values.iter().copied().map(Some).collect();
    let fits = |(data_type, looks_right): &(DataType, Test<'_>)| {
        !values.is_empty()
            && values.iter().all(|text| looks_right(text))
            && partition::parse(&texts, data_type, time_zone).is_ok()
    };
    candidates.into_iter().find(fits).map_or(DataType::Utf8, |(data_type, _)| data_type)
}
