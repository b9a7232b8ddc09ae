//! GENERATE symlink_format_manifest: for each partition, a list of its files, which engines that
//! know no Delta read in place of the log.

use std::collections::BTreeMap;

use bayou_log::{Mapping, Metadata, Snapshot, partition};
use object_store::ObjectStoreExt;

use crate::{Error, Result};

pub async fn generate_manifests(snapshot: &Snapshot) -> Result<()> {
    let (table, metadata, files) =
        (snapshot.location(), snapshot.metadata(), snapshot.files(None).await?);
    check_listable(metadata, files.iter().any(|add| add.deletion_vector.is_some()))?;
    let root = table.child("_symlink_format_manifest");
    let mut manifests = BTreeMap::new();
    if metadata.partition_columns.is_empty() {
        manifests.insert(root.child("manifest").root().clone(), String::new());
    }
    for add in &files {
        let folders = metadata
            .partition_columns
            .iter()
            .map(|name| partition::folder(name, add.partition_value(name)));
        let manifest =
            folders.fold(root.clone(), |parent, name| parent.child(&name)).child("manifest");
        // Readers take each line as a Hadoop path, which is not escaped.
        let line = table.literal(&table.resolve(&add.path)?) + "\n";
        manifests.entry(manifest.root().clone()).or_default().push_str(&line);
    }
    for (path, lines) in &manifests {
        table.store().put(path, lines.clone().into()).await?;
    }
    let listed = root.list().await?.into_iter().map(|file| file.location);
    table.delete(listed.filter(|path| !manifests.contains_key(path)).collect()).await
}

/// Such engines would show deleted rows, and would not find mapped columns.
pub(crate) fn check_listable(metadata: &Metadata, has_vectors: bool) -> Result<()> {
    if has_vectors {
        let message = "A manifest cannot describe deletion vectors. Turn them off, and run REORG TABLE ... APPLY (PURGE).";
        return Err(Error::invalid("DELTA_UNSUPPORTED_GENERATE_WITH_DELETION_VECTORS", message));
    }
    if metadata.mapping() != Mapping::None {
        let message = "A manifest cannot describe a table with column mapping.";
        return Err(Error::invalid(
            "DELTA_UNSUPPORTED_MANIFEST_GENERATION_WITH_COLUMN_MAPPING",
            message,
        ));
    }
    Ok(())
}
