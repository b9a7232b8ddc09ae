//! One version of a Delta table.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::datatypes::Field;
use bayou_log::{Add, Log, Metadata, Snapshot};
use bayou_storage::Location;
use datafusion::catalog::TableProvider;

use crate::scan::{DataFile, Scan};
use crate::schema::Shape;
use crate::write::target_path;
use crate::{Result, TableOptions};

#[derive(Clone, Debug)]
pub struct Table {
    pub log: Log,
    /// The version that the statement reads, and that its commit is checked against.
    pub snapshot: Arc<Snapshot>,
    /// What qualifies the table's columns in this statement: its alias, or its name in parts.
    pub qualifier: Vec<String>,
}

impl Table {
    pub(crate) async fn latest(&self) -> Result<Self> {
        Ok(Self { snapshot: self.log.snapshot().await?, ..self.clone() })
    }

    /// The column that the left side of an assignment names, unless it names a nested field.
    pub fn assigned_column(&self, name: &[String]) -> Option<&Field> {
        let schema = self.snapshot.schema();
        match target_path(name, &self.qualifier, schema.fields()).ok()?.as_slice() {
            [column] => schema.field_with_name(column).ok(),
            _ => None,
        }
    }

    /// The rows of `snapshot`, for queries. Timestamp partition values without an offset are
    /// taken to be in `time_zone`.
    pub fn provider(snapshot: Arc<Snapshot>, time_zone: Tz) -> Result<Arc<dyn TableProvider>> {
        Ok(Arc::new(Scan::of_snapshot(snapshot, time_zone)?))
    }

    /// The rows of some files of the table at `location`, with the columns of `metadata`.
    pub fn provider_of(
        location: &Location,
        metadata: &Metadata,
        files: &[Add],
        time_zone: Tz,
    ) -> Result<Arc<dyn TableProvider>> {
        let (shape, format) =
            (Shape::of(metadata)?, Arc::new(TableOptions::new(time_zone).parquet()));
        let files = DataFile::of_adds(files, location, &shape, time_zone)?;
        Ok(Arc::new(Scan::of_folder(location.clone(), shape.into(), files, format, time_zone)))
    }
}
