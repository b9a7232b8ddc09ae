//! ALTER TABLE, ALTER VIEW and COMMENT ON TABLE. A Delta table's changes go to its log, and any
//! other's to the catalog.

use bayou_catalog::{Entry, TableEntry};
use bayou_sources::delta::delta_only;
use bayou_spark::plan::Alteration;
use bayou_types::Name;

use crate::lookup::Object;
use crate::scope::Scope;
use crate::{Error, Result};

pub async fn comment(scope: &Scope<'_>, name: &Name, comment: Option<&String>) -> Result<()> {
    let key = "comment".to_owned();
    let change = match comment {
        Some(comment) => Alteration::SetProperties(vec![(key, comment.clone())]),
        None => Alteration::UnsetProperties { keys: vec![key], if_exists: true },
    };
    alter(scope, name, false, &change).await
}

pub async fn alter(scope: &Scope<'_>, name: &Name, view: bool, change: &Alteration) -> Result<()> {
    if scope.temporary(name).is_some() {
        let message = format!("{} is a temporary view. Replace it instead.", name.quoted());
        return Err(Error::invalid("EXPECT_PERMANENT_VIEW_NOT_TEMP", message));
    }
    if !view {
        let source = scope.table(name, "ALTER TABLE").await?;
        if source.is_delta() {
            return bayou_table::alter(&source.delta(scope.cx()).await?, change, scope.cx()).await;
        }
    } else if let Object::Table(source) = scope.object(name).await? {
        let message = format!("{} is a table. Use ALTER TABLE.", source.name.quoted());
        return Err(Error::invalid("EXPECT_VIEW_NOT_TABLE.USE_ALTER_TABLE", message));
    }
    let key = scope.key(name)?;
    let edit = |entry: Option<Entry>| {
        let mut entry = entry.ok_or_else(|| key.not_found())?;
        alter_entry(scope, &mut entry, change).map(|()| Some(entry))
    };
    scope.catalog(&key.catalog)?.update(&key, &edit).await.map(drop)
}

fn alter_entry(scope: &Scope, entry: &mut Entry, change: &Alteration) -> Result<()> {
    let notes = match (entry, change) {
        (Entry::Table(TableEntry { definition, .. }), change) if !definition.is_delta() => {
            if let Alteration::AddColumns(columns) = change {
                return scope.source(Some(&definition.format))?.add_columns(
                    definition,
                    columns,
                    scope.cx(),
                );
            }
            &mut definition.notes
        }
        (Entry::View(view), _) => &mut view.notes,
        (Entry::Table(_), _) => {
            let message = "The table became a Delta table meanwhile. Run the statement again.";
            return Err(Error::conflict("DELTA_METADATA_CHANGED", message));
        }
    };
    match change {
        Alteration::SetProperties(pairs) => notes.set(pairs),
        Alteration::UnsetProperties { keys, .. } => notes.unset(keys),
        Alteration::AddColumns(_) => {
            return Err(Error::refused("ADD COLUMNS on a view", "Replace it"));
        }
        _ => return Err(delta_only("This kind of ALTER TABLE")),
    }
    Ok(())
}
