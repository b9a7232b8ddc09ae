//! The log that Spark's streaming file sink keeps. Files that it does not list are of failed tasks.
//!
//! Each batch has a file named by its number: a line with the version, and a JSON line for each data
//! file. Every tenth is named `N.compact`, and repeats those before it.

use std::collections::{BTreeMap, HashSet};

use bayou_storage::{Location, shown};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::contents::{Entry, is_partition};
use crate::{Error, Result, limits};

pub const SINK_LOG: &str = "_spark_metadata";

#[derive(Deserialize)]
struct Line {
    path: String,
    action: String,
}

/// Keeps, of the files in each sink's folder, those that its log lists.
pub async fn keep_committed(base: &Location, entries: &mut Vec<Entry>) -> Result<()> {
    let mut logs: BTreeMap<Vec<String>, BTreeMap<u64, Path>> = BTreeMap::new();
    for entry in entries.iter() {
        if let Some((_, sink)) = entry.folders.split_last().filter(|(last, _)| *last == SINK_LOG)
            && let Ok(batch) = entry.name.trim_end_matches(".compact").parse()
        {
            logs.entry(sink.to_vec()).or_default().insert(batch, entry.meta.location.clone());
        }
    }
    for (sink, batches) in logs {
        let mut committed = committed(base, batches).await?;
        entries.retain(|entry| match entry.folders.strip_prefix(sink.as_slice()) {
            Some(below) if entry.is_visible() => {
                committed.remove(&[below, std::slice::from_ref(&entry.name)].concat())
            }
            _ => true,
        });
        if let Some(lost) = committed.iter().min() {
            let message = format!(
                "{SINK_LOG} in {base} lists {}, which is gone. Put it back.",
                lost.join("/")
            );
            return Err(Error::corrupt("FAILED_READ_FILE.FILE_NOT_EXIST", message));
        }
    }
    Ok(())
}

/// Files are known by their partitions and names, since the folder may have been moved.
async fn committed(base: &Location, batches: BTreeMap<u64, Path>) -> Result<HashSet<Vec<String>>> {
    let compacted = batches.iter().rfind(|(_, path)| path.extension() == Some("compact"));
    let needed = batches.range(compacted.map_or(0, |(batch, _)| *batch)..);
    let needed: Vec<_> = needed.map(|(_, path)| read(base, path)).collect();
    let lines: Vec<_> =
        stream::iter(needed).buffered(limits::CONCURRENT_REQUESTS).boxed().try_concat().await?;
    let mut files = HashSet::new();
    for Line { path, action } in lines {
        let path = percent_decode_str(&path).decode_utf8_lossy();
        let own =
            path.rsplit('/').enumerate().take_while(|(at, part)| *at == 0 || is_partition(part));
        let mut parts: Vec<_> = own.map(|(_, part)| part.to_owned()).collect();
        parts.reverse();
        match action.as_str() {
            "add" => files.insert(parts),
            _ => files.remove(&parts),
        };
    }
    Ok(files)
}

async fn read(base: &Location, path: &Path) -> Result<Vec<Line>> {
    let bytes = base.store().get(path).await?.bytes().await?;
    let parse = |lines| {
        serde_json::Deserializer::from_slice(lines).into_iter().collect::<Result<_, _>>().ok()
    };
    bytes.strip_prefix(b"v1").and_then(parse).ok_or_else(|| {
        let message = format!("{} is not a stream's log of version 1. Restore it.", shown(path));
        Error::corrupt("FAILED_READ_FILE.NO_HINT", message)
    })
}
