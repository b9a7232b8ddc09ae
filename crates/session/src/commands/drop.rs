//! DROP TABLE and DROP VIEW.

use bayou_catalog::EntryKind;
use bayou_types::Name;

use crate::lookup::{Object, format_and_path};
use crate::scope::Scope;
use crate::{ErrorKind, Result};

pub async fn table(scope: &Scope<'_>, name: &Name, if_exists: bool) -> Result<()> {
    // As in Delta, dropping a table by its path leaves the files: no catalog owns them.
    if format_and_path(name).is_some_and(|(_, path)| path.contains('/'))
        && let Object::Table(source) = scope.object(name).await?
    {
        if !if_exists && source.location()?.is_absent().await? {
            return Err(scope.key(name)?.not_found());
        }
        return Ok(());
    }
    drop(scope, name, if_exists, EntryKind::Table).await
}

pub async fn view(scope: &Scope<'_>, name: &Name, if_exists: bool) -> Result<()> {
    drop(scope, name, if_exists, EntryKind::View).await
}

async fn drop(scope: &Scope<'_>, name: &Name, if_exists: bool, kind: EntryKind) -> Result<()> {
    if scope.temporary(name).is_some() {
        scope.change_temporary(name, |views| views.remove(&name.last().to_lowercase()));
        return Ok(());
    }
    let key = scope.key(name)?;
    let catalog = scope.catalog(&key.catalog)?;
    let dropped = async move { catalog.remove(&key, kind).await };
    match scope.cleanups.uninterrupted(dropped).await? {
        Err(error) if if_exists && error.kind == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
