//! The newest commits, with how long each took.

use bayou_log::{CommitInfo, Log, Version};
use indexmap::IndexMap;
use serde::Serialize;

use crate::Result;

#[derive(Debug, Serialize)]
pub struct PastOperation {
    pub version: i64,
    pub timestamp_ms: i64,
    pub operation: Option<String>,
    /// Other engines log it only for some operations.
    pub duration_ms: Option<i64>,
    pub user_metadata: Option<String>,
    pub engine: Option<String>,
    pub metrics: IndexMap<String, i64>,
}

pub(super) async fn recent(log: &Log, most: usize) -> Result<Vec<PastOperation>> {
    let history = log.history(Some(most.saturating_add(1))).await?;
    let operation = |(index, (version, info)): (usize, &(Version, CommitInfo))| {
        let logged = info.operation_metrics.iter().flatten();
        let metrics: IndexMap<_, _> = logged
            .filter_map(|(name, value)| Some((name.clone(), value.as_ref()?.parse().ok()?)))
            .collect();
        let is = |info: &CommitInfo, name| info.operation.as_deref() == Some(name);
        // VACUUM does its work between two commits.
        let start = history.get(index + 1).map(|(_, start)| start);
        let start = start.filter(|start| is(start, "VACUUM START") && is(info, "VACUUM END"));
        let measured =
            ["executionTimeMs", "execution_time_ms"].iter().find_map(|name| metrics.get(*name));
        PastOperation {
            version: version.0,
            timestamp_ms: info.timestamp,
            operation: info.operation.clone(),
            duration_ms: start
                .map(|start| info.timestamp.saturating_sub(start.timestamp))
                .or(info.duration_ms)
                .or(measured.copied()),
            user_metadata: info.user_metadata.clone(),
            engine: info.engine_info.clone(),
            metrics,
        }
    };
    Ok(history.iter().enumerate().take(most).map(operation).collect())
}
