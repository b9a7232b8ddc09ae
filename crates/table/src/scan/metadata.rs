//! What a scan can say of where each row is stored: the fields of Spark's `_metadata`.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use bayou_storage::Location;
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};

use super::{DataFile, Files, Scan};
use crate::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    Path,
    Name,
    Size,
    Modified,
    RowIndex,
    BaseRowId,
    CommitVersion,
}

const FACTS: &[(Fact, &str)] = &[
    (Fact::Path, "file_path"),
    (Fact::Name, "file_name"),
    (Fact::Size, "file_size"),
    (Fact::Modified, "file_modification_time"),
    (Fact::RowIndex, "row_index"),
    (Fact::BaseRowId, "base_row_id"),
    (Fact::CommitVersion, "default_row_commit_version"),
];

/// The same rows with more columns after their own, each named `_metadata.` and its field. Only
/// a scan of files has them.
pub fn with_metadata(table: &dyn TableProvider) -> Result<Option<Arc<dyn TableProvider>>> {
    let Some(scan) = table.downcast_ref::<Scan>() else { return Ok(None) };
    let shape = match &scan.files {
        Files::Logged(snapshot) => scan.shape.with_row_ids(snapshot.metadata())?,
        Files::Listed(_) => scan.shape.clone(),
    };
    let tracks_rows = shape.row_id.is_some();
    let facts = FACTS.iter().filter(|(fact, _)| match fact {
        // The formats that can start in the middle of a file are those that number its rows.
        Fact::RowIndex => scan.format.is_splittable(),
        Fact::BaseRowId | Fact::CommitVersion => tracks_rows,
        _ => true,
    });
    let ids = ["row_id", "row_commit_version"].map(|name| (name, DataType::Int64));
    let stated = |fact: &Fact| fact.value(&DataFile::default(), &scan.location).data_type();
    let added = facts.clone().map(|(fact, name)| (*name, stated(fact)));
    let added = ids.into_iter().filter(|_| tracks_rows).chain(added);
    let added =
        added.map(|(name, kind)| Arc::new(Field::new(format!("_metadata.{name}"), kind, true)));
    let fields: Vec<_> = scan.schema.fields().iter().cloned().chain(added).collect();
    let (schema, facts) = (Arc::new(Schema::new(fields)), facts.map(|(fact, _)| *fact).collect());
    Ok(Some(Arc::new(Scan { shape, schema, facts, ..scan.clone() })))
}

impl Fact {
    fn value(self, file: &DataFile, location: &Location) -> ScalarValue {
        let url = || location.url_of(&file.path);
        match self {
            Self::Path => url().into(),
            Self::Name => url().rsplit('/').next().into(),
            Self::Size => ScalarValue::Int64(file.size.try_into().ok()),
            Self::Modified => ScalarValue::TimestampMicrosecond(
                file.modified_millis.checked_mul(1000),
                Some("UTC".into()),
            ),
            Self::RowIndex => ScalarValue::Int64(None),
            Self::BaseRowId => file.base_row_id.into(),
            Self::CommitVersion => file.commit_version.into(),
        }
    }

    /// `positions` are those of the rows, if the fact is their index.
    pub fn column(
        self,
        file: &DataFile,
        location: &Location,
        positions: Option<&ArrayRef>,
        rows: usize,
    ) -> Result<ArrayRef> {
        Ok(match positions.filter(|_| self == Self::RowIndex) {
            Some(positions) => cast(positions, &DataType::Int64)?,
            None => self.value(file, location).to_array_of_size(rows)?,
        })
    }
}
