//! Whether a folder can take a new Delta table. One with other files cannot: the table would hide
//! them from readers, and the VACUUM of any engine may delete them.

use bayou_log::Log;

use crate::folder::contents::{Contents, DELTA_LOG, is_delta_partition};
use crate::write::Staged;
use crate::{Error, Result};

pub(super) async fn check_vacant(log: &Log) -> Result<()> {
    let location = log.location();
    let refused = |cause: String| {
        let message = format!("{location} is not a Delta table, and {cause}.");
        Err(Error::invalid("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", message))
    };
    if is_delta_partition(location).await? {
        return refused("is a partition of one. Write to that table, with replaceWhere".into());
    }
    let contents = Contents::of(location).await?;
    let others =
        contents.entries.iter().filter(|it| it.is_visible() && !contents.is_in_checkpoint(it));
    let others: Vec<_> = others.collect();
    if others.is_empty() {
        return Ok(());
    }
    // Looked at last, since a rival announces itself before its files, and withdraws after its
    // commit. Our own commit then loses to that one.
    let announced = location.child(DELTA_LOG).list().await?;
    let marks: Vec<_> = announced.iter().filter_map(|it| Staged::announced(&it.location)).collect();
    match others.into_iter().find(|entry| !marks.iter().any(|mark| entry.name.contains(mark))) {
        Some(entry) if !log.exists().await? => refused(format!(
            "holds files such as {}. Choose an empty folder, or use CONVERT TO DELTA on Parquet files",
            entry.parts().collect::<Vec<_>>().join("/")
        )),
        _ => Ok(()),
    }
}
