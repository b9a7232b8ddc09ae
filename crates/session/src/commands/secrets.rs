//! Keeps credentials out of what outlasts a session, or is seen by another.

use bayou_spark::plan::{Alteration, Command};
use bayou_storage::{is_credential, storage_setting};

use crate::{Error, Result};

/// Properties go into a table's log or the catalog, where every reader sees them.
pub fn check(command: &Command) -> Result<()> {
    let properties = match command {
        Command::CreateTable(create) => &create.properties,
        Command::CreateDatabase(create) => &create.properties,
        Command::CreateView(create) => &create.properties,
        Command::Alter { change: Alteration::SetProperties(properties), .. } => properties,
        _ => return Ok(()),
    };
    properties.iter().try_for_each(|(key, value)| bayou_spark::unbuilt::check(key, value))?;
    credential_in(properties).map_or(Ok(()), |key| Err(shared(key, "a property")))
}

pub fn credential_in(pairs: &[(String, String)]) -> Option<&String> {
    pairs.iter().map(|(key, _)| key).find(|key| is_credential(key))
}

pub fn shared(key: &str, holder: &str) -> Error {
    let message = format!(
        "{key} is a credential, and in {holder} others could see or use it. Give it with SET, \
         --conf or the environment."
    );
    Error::invalid("CREDENTIAL_NOT_STORABLE", message)
}

/// A table's options are not kept if they are for storage, which a later statement may miss.
pub fn warn_unkept(options: &[(String, String)]) {
    if options.iter().any(|(key, _)| storage_setting(key).is_some()) {
        tracing::warn!("The fs.* options hold for this statement only. SET them for later ones.");
    }
}
