//! What a catalog must know of a table to have it read.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Of a Delta table a catalog keeps only the format, since the log has the rest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TableDefinition {
    /// The name of its source, in lower case.
    pub format: String,
    pub options: Vec<(String, String)>,
    /// In Delta's JSON form, with the partition columns last. `None` is found out on each use.
    pub schema: Option<String>,
    pub partition_columns: Vec<String>,
    pub notes: Notes,
}

impl TableDefinition {
    pub const DELTA: &str = "delta";

    pub fn of_format(format: &str) -> Self {
        Self { format: format.trim().to_lowercase(), ..Self::default() }
    }

    pub fn is_delta(&self) -> bool {
        self.format == Self::DELTA
    }
}

/// What `COMMENT` and `TBLPROPERTIES` say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    pub comment: Option<String>,
    pub properties: BTreeMap<String, String>,
}

impl Notes {
    /// Spark takes the property `comment` for the comment.
    pub fn new(comment: Option<&String>, properties: &[(String, String)]) -> Self {
        let mut notes = Self { comment: comment.cloned(), ..Self::default() };
        notes.set(properties);
        notes
    }

    pub fn set(&mut self, properties: &[(String, String)]) {
        self.properties.extend(properties.iter().cloned());
        self.comment = self.properties.remove("comment").or(self.comment.take());
    }

    pub fn unset(&mut self, keys: &[String]) {
        self.properties.retain(|key, _| !keys.contains(key));
        self.comment.take_if(|_| keys.iter().any(|key| key == "comment"));
    }
}
