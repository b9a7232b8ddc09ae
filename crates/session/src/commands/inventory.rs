//! What the catalog holds, as values for a program. SHOW and DESCRIBE say the same as text.

use bayou_catalog::Database;
use bayou_sources::Origin;
use bayou_types::Name;

use super::describe::Description;
use crate::lookup::Object;
use crate::scope::Scope;
use crate::{Result, Session};

pub struct DatabaseInfo {
    pub catalog: String,
    pub name: String,
    pub comment: Option<String>,
    pub location: String,
}

pub struct TableInfo {
    /// A temporary view's has one part.
    pub name: Name,
    /// `MANAGED`, `EXTERNAL`, `VIEW` or `TEMPORARY`.
    pub kind: &'static str,
    pub comment: Option<String>,
}

pub struct ColumnInfo {
    pub name: String,
    pub comment: Option<String>,
    pub data_type: String,
    pub nullable: bool,
    pub is_partition: bool,
    pub is_cluster: bool,
}

impl Session {
    pub async fn database_info(&self, name: &Name) -> Result<DatabaseInfo> {
        let scope = Scope::new(self)?;
        let (catalog, name) = scope.database(name)?;
        let Database { location, notes } = scope.catalog(&catalog)?.database(&name).await?;
        let location = location.map(|it| it.to_string()).unwrap_or_default();
        Ok(DatabaseInfo { catalog, name, comment: notes.comment, location })
    }

    /// A table whose files cannot be read is still described, without its comment.
    pub async fn table_info(&self, name: &Name) -> Result<TableInfo> {
        let scope = Scope::new(self)?;
        let (full_name, kind) = match scope.object(name).await? {
            Object::View(view) if view.is_temporary() => (view.name, "TEMPORARY"),
            Object::View(view) => (view.name, "VIEW"),
            Object::Table(table) => match table.origin {
                Origin::Temporary => (table.name, "TEMPORARY"),
                Origin::Managed => (table.name, "MANAGED"),
                Origin::External => (table.name, "EXTERNAL"),
                Origin::Path => {
                    table.scan(None, &Default::default(), scope.cx()).await?;
                    (table.name, "EXTERNAL")
                }
            },
        };
        let comment = Description::of(&scope, name).await.ok().and_then(|it| it.notes.comment);
        Ok(TableInfo { name: full_name, kind, comment })
    }

    pub async fn columns(&self, table: &Name) -> Result<Vec<ColumnInfo>> {
        let scope = Scope::new(self)?;
        let Description { columns, partition_columns, .. } = Description::of(&scope, table).await?;
        let clustering = match scope.object(table).await? {
            Object::Table(table) if table.is_delta() => {
                table.delta(scope.cx()).await?.snapshot.clustering_columns()?.unwrap_or_default()
            }
            _ => Vec::new(),
        };
        let columns = columns.into_iter().map(|column| ColumnInfo {
            is_partition: partition_columns.contains(&column.name),
            is_cluster: clustering.iter().any(|path| path == std::slice::from_ref(&column.name)),
            name: column.name,
            comment: column.comment,
            data_type: column.data_type,
            nullable: column.nullable,
        });
        Ok(columns.collect())
    }

    pub async fn is_delta_table(&self, path: &str) -> Result<bool> {
        self.warehouse.logs.get(&self.home().locate(path)?).exists().await
    }
}
