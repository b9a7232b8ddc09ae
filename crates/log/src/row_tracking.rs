//! Row ids. A file's rows are numbered from its `baseRowId`, and a domain holds the highest number
//! given out. Both depend on the commits before, so each attempt to commit numbers its files anew.

use serde::Deserialize;
use serde_json::json;

use crate::properties::{self, Configuration};
use crate::{Add, DomainMetadata, Error, Metadata, Protocol, Result, Version};

pub(crate) const FEATURE: &str = "rowTracking";
pub(crate) const DOMAIN: &str = "delta.rowTracking";
pub(crate) const ENABLED: &str = "delta.enableRowTracking";
pub(crate) const SUSPENDED: &str = "delta.rowTrackingSuspended";
pub(crate) const ID_COLUMN: &str = "delta.rowTracking.materializedRowIdColumnName";
pub(crate) const VERSION_COLUMN: &str = "delta.rowTracking.materializedRowCommitVersionColumnName";

/// Files get ids as soon as the feature is supported, so that enabling it has less to fill in.
pub(crate) fn assigns_ids(protocol: &Protocol, metadata: &Metadata) -> bool {
    protocol.supports(FEATURE) && !properties::is_on(&metadata.configuration, SUSPENDED)
}

/// Names the hidden columns in which rewritten files keep their rows' ids and versions.
pub(crate) fn name_columns(new: &mut Configuration, old: Option<&Configuration>) {
    for (key, prefix) in [(ID_COLUMN, "_row-id-col-"), (VERSION_COLUMN, "_row-commit-version-col-")]
    {
        let kept = old.and_then(|old| old.get(key)).cloned();
        let name = || kept.unwrap_or_else(|| format!("{prefix}{}", uuid::Uuid::new_v4()));
        new.entry(key.to_owned()).or_insert_with(name);
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    row_id_high_water_mark: i64,
}

/// Numbers the files of one attempt.
pub(crate) struct Numbering {
    version: Version,
    committed: i64,
    highest: i64,
}

impl Numbering {
    /// `committed` is the domain's configuration in the version before.
    pub fn new(version: Version, committed: Option<&str>) -> Result<Self> {
        let committed = committed.map_or(Ok(-1), high_water_mark)?;
        Ok(Self { version, committed, highest: committed })
    }

    /// Stays clear of the ids that another table gave out, as when its files are cloned.
    pub fn reserve_domain(&mut self, domain: &DomainMetadata) -> Result<()> {
        self.highest = self.highest.max(high_water_mark(&domain.configuration)?);
        Ok(())
    }

    /// Stays clear of the ids that a file already has.
    pub fn reserve_file(&mut self, file: &Add) {
        if let Some(base) = file.base_row_id {
            let last = base.saturating_add(file.num_records().unwrap_or(1) - 1);
            self.highest = self.highest.max(last);
        }
    }

    /// The file with a base id and a version. One that is added again keeps those it has.
    pub fn number(&mut self, file: &Add) -> Result<Add> {
        let base = match file.base_row_id {
            Some(base) => base,
            None => self.take(file)?,
        };
        let version = file.default_row_commit_version.or(Some(self.version.0));
        Ok(Add { base_row_id: Some(base), default_row_commit_version: version, ..file.clone() })
    }

    fn take(&mut self, file: &Add) -> Result<i64> {
        let rows = file.num_records().ok_or_else(|| {
            Error::invalid(
                "DELTA_ROW_ID_ASSIGNMENT_WITHOUT_STATS",
                format!(
                    "Row tracking needs the row count of {}, and its statistics have none. \
                     Rewrite the file first, as OPTIMIZE does.",
                    file.path
                ),
            )
        })?;
        let ids = self.highest.checked_add(1).zip(self.highest.checked_add(rows));
        let (base, last) = ids.ok_or_else(|| {
            let message = "The table has used up its row ids. Copy its rows into a new table.";
            Error::invalid("ARITHMETIC_OVERFLOW", message)
        })?;
        self.highest = last;
        Ok(base)
    }

    /// The new high-water mark, if it rose.
    pub fn finish(self) -> Option<DomainMetadata> {
        (self.highest > self.committed).then(|| DomainMetadata {
            domain: DOMAIN.into(),
            configuration: json!({ "rowIdHighWaterMark": self.highest }).to_string(),
            removed: false,
        })
    }
}

fn high_water_mark(configuration: &str) -> Result<i64> {
    Ok(serde_json::from_str::<Mark>(configuration)?.row_id_high_water_mark)
}
