//! ALTER TABLE and ALTER VIEW .. RENAME TO.

use bayou_catalog::{Key, already_exists, checked_name};
use bayou_sources::SourceTable;
use bayou_types::Name;

use crate::lookup::Object;
use crate::scope::Scope;
use crate::view::View;
use crate::{Error, Result};

pub async fn rename(scope: &Scope<'_>, from: &Name, to: &Name) -> Result<()> {
    let new_name = checked_name(to.last())?.to_lowercase();
    if let Some(object) = scope.temporary(from) {
        return rename_temporary(scope, from, to, object);
    }
    let old = scope.key(from)?;
    if to.0.len() > 1 && scope.key(to)? != (Key { name: new_name.clone(), ..old.clone() }) {
        return Err(Error::refused(
            "RENAME TO another database",
            "Create the table there, as a CLONE",
        ));
    }
    let new = Key { name: new_name, ..old.clone() };
    let catalog = scope.catalog(&old.catalog)?;
    scope.cleanups.uninterrupted(async move { catalog.rename(&old, &new).await }).await?
}

fn rename_temporary(scope: &Scope<'_>, from: &Name, to: &Name, mut object: Object) -> Result<()> {
    let (Object::Table(SourceTable { name, .. }) | Object::View(View { name, .. })) = &mut object;
    if from.0.len() > 1 || to.0.len() > 1 {
        return Err(Error::refused(
            "RENAME TO with a database, for a temporary view,",
            "Create it again",
        ));
    }
    let new = to.last().to_lowercase();
    *name = Name::simple(&new);
    scope.change_temporary(from, |views| {
        if views.contains_key(&new) {
            return Err(already_exists(to.quoted()));
        }
        views.remove(&from.last().to_lowercase());
        views.insert(new, object);
        Ok(())
    })
}
