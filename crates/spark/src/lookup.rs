//! How the resolver finds tables, views and the user's functions.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use async_trait::async_trait;
use bayou_engine::python::{Runner, Udf, UdfUse};
use bayou_types::Name;
use datafusion::catalog::TableProvider;

use crate::plan::{Query, ReadOptions};
use crate::{Error, Listing, Result};

#[async_trait]
pub trait Lookup: Send + Sync {
    /// Finds a table or view, or fails with `TABLE_OR_VIEW_NOT_FOUND`. One resolver asks once for
    /// each distinct reference, so a statement sees one version of each table.
    async fn find(
        &self,
        name: &Name,
        travel: Option<TimeTravel>,
        options: &ReadOptions,
    ) -> Result<Found>;

    /// The function that was registered under a name, which is in lower case.
    fn registered(&self, _name: &str) -> Option<Arc<Udf>> {
        None
    }

    /// What will run a function in this statement. Nothing starts until it is called.
    fn runner(&self, used: &UdfUse) -> Result<Arc<dyn Runner>> {
        Err(Error::lacking(format!("The Python function `{}`", used.udf.name)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimeTravel {
    Version(i64),
    /// Microseconds since the epoch.
    Timestamp(i64),
}

/// What a name stands for. A `qualifier` is the full name, whose suffixes qualify the columns.
#[derive(Clone, Debug)]
pub enum Found {
    /// The provider's schema has plain types and the names that users see.
    Table {
        provider: Arc<dyn TableProvider>,
        /// The same, followed by columns such as `_metadata.file_path`, if its rows are in files.
        with_metadata: Option<Arc<dyn TableProvider>>,
        qualifier: Vec<String>,
        /// The declarations of those of its columns that have one.
        declared: Fields,
        /// Without one, a DataFrame keeps the rows that these are.
        latest: Option<Latest>,
    },
    View {
        query: Arc<Query>,
        qualifier: Vec<String>,
        /// The database that was current when the view was made. One-part table names in `query`
        /// are looked up there, except those in `temporary_views`. `None` leaves them as written.
        database: Option<String>,
        temporary_views: Vec<String>,
        pinned: Pinned,
        /// The columns as they were when the view was made. Empty takes whatever `query` gives.
        columns: Vec<ViewColumn>,
    },
}

impl Found {
    pub fn listing(&self) -> Option<&Arc<Listing>> {
        let Self::Table { latest: Some(latest), .. } = self else { return None };
        latest.listing.as_ref()
    }
}

/// How a DataFrame finds a table's rows as they are later on.
#[derive(Clone, Debug)]
pub struct Latest {
    /// Leads to the table from anywhere.
    pub name: Name,
    /// For a folder of files, which is found again only once this is stale.
    pub listing: Option<Arc<Listing>>,
}

/// Views that a view reads as they were when it was made, whatever has their names now.
pub type Pinned = Arc<[(Name, Found)]>;

#[derive(Clone, Debug)]
pub struct ViewColumn {
    /// The name of the column in the view's query.
    pub source: String,
    /// The name that the view shows.
    pub name: String,
    pub data_type: DataType,
}
