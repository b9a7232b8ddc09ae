//! What a commit says about itself: the rows of DESCRIBE HISTORY.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Version;

const ENGINE: &str = "bayou/";

/// A command, as history will show it.
#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub name: String,
    pub parameters: Vec<(String, Value)>,
    pub metrics: Vec<(String, i64)>,
    pub user_metadata: Option<String>,
    pub tags: Vec<(String, String)>,
}

/// The protocol allows any JSON here, so a field of an unexpected shape counts as absent. It
/// serialises under the names of DESCRIBE HISTORY's columns.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommitInfo {
    /// Milliseconds since the epoch. In [`crate::Log::history`] it is the time that time travel
    /// uses, and not the writer's claim.
    pub timestamp: i64,
    pub in_commit_timestamp: Option<i64>,
    pub user_id: Option<String>,
    pub user_name: Option<String>,
    pub operation: Option<String>,
    pub operation_parameters: Option<IndexMap<String, Option<String>>>,
    pub job: Option<Job>,
    pub notebook: Option<Notebook>,
    pub cluster_id: Option<String>,
    pub read_version: Option<i64>,
    pub isolation_level: Option<String>,
    pub is_blind_append: Option<bool>,
    pub operation_metrics: Option<IndexMap<String, Option<String>>>,
    pub user_metadata: Option<String>,
    pub engine_info: Option<String>,
    pub txn_id: Option<String>,
    /// How long the command worked before it committed. Only bayou logs this.
    #[serde(skip)]
    pub duration_ms: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub job_id: Option<String>,
    pub job_name: Option<String>,
    pub job_run_id: Option<String>,
    pub run_id: Option<String>,
    pub job_owner_id: Option<String>,
    pub trigger_type: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Notebook {
    pub notebook_id: Option<String>,
}

impl CommitInfo {
    pub(crate) fn is_ours(&self) -> bool {
        self.engine_info.as_ref().is_some_and(|engine| engine.starts_with(ENGINE))
    }

    /// The first of these metrics that the commit has.
    pub(crate) fn metric(&self, names: &[&str]) -> Option<i64> {
        let metrics = self.operation_metrics.as_ref()?;
        names.iter().find_map(|name| metrics.get(*name)?.as_ref()?.parse().ok())
    }

    pub(crate) fn from_json(info: &Value) -> Self {
        let number = |key| info.get(key).and_then(Value::as_i64);
        let object = |key| info.get(key).filter(|value| value.is_object());
        Self {
            timestamp: number("timestamp").unwrap_or_default(),
            in_commit_timestamp: number("inCommitTimestamp"),
            user_id: text(info, "userId"),
            user_name: text(info, "userName"),
            operation: text(info, "operation"),
            operation_parameters: pairs(info, "operationParameters"),
            job: object("job").map(Job::from_json),
            notebook: object("notebook").map(|n| Notebook { notebook_id: text(n, "notebookId") }),
            cluster_id: text(info, "clusterId"),
            read_version: number("readVersion"),
            isolation_level: text(info, "isolationLevel"),
            is_blind_append: info.get("isBlindAppend").and_then(Value::as_bool),
            operation_metrics: pairs(info, "operationMetrics"),
            user_metadata: text(info, "userMetadata"),
            engine_info: text(info, "engineInfo"),
            txn_id: text(info, "txnId"),
            duration_ms: number("durationMs"),
        }
    }
}

impl Job {
    fn from_json(job: &Value) -> Self {
        Self {
            job_id: text(job, "jobId"),
            job_name: text(job, "jobName"),
            job_run_id: text(job, "jobRunId"),
            run_id: text(job, "runId"),
            job_owner_id: text(job, "jobOwnerId"),
            trigger_type: text(job, "triggerType"),
        }
    }
}

fn text(object: &Value, key: &str) -> Option<String> {
    object.get(key).filter(|value| !value.is_null()).map(unquoted)
}

fn pairs(object: &Value, key: &str) -> Option<IndexMap<String, Option<String>>> {
    let map = object.get(key)?;
    Some(map.as_object()?.keys().map(|key| (key.clone(), text(map, key))).collect())
}

fn unquoted(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// What a transaction knows about its own commit.
pub(crate) struct Provenance {
    /// Makes the commit's bytes unique.
    pub txn_id: String,
    pub read_version: Option<Version>,
    pub isolation_level: &'static str,
    pub is_blind_append: bool,
    pub millis: u64,
}

impl Operation {
    /// The `commitInfo` line, in Spark's order.
    pub(crate) fn to_json(
        &self,
        provenance: &Provenance,
        now: i64,
        in_commit_timestamp: Option<i64>,
    ) -> Value {
        let parameters: Map<_, _> = self.parameters.iter().cloned().collect();
        let tags: Map<_, _> =
            self.tags.iter().map(|(key, tag)| (key.clone(), json!(tag))).collect();
        let metrics: Map<_, _> =
            self.metrics.iter().map(|(key, n)| (key.clone(), json!(n.to_string()))).collect();
        let mut info = json!({
            "inCommitTimestamp": in_commit_timestamp,
            "timestamp": in_commit_timestamp.unwrap_or(now),
            "operation": self.name,
            "operationParameters": parameters,
            "readVersion": provenance.read_version,
            "isolationLevel": provenance.isolation_level,
            "isBlindAppend": provenance.is_blind_append,
            "operationMetrics": metrics,
            "userMetadata": self.user_metadata,
            "tags": (!tags.is_empty()).then_some(tags),
            "engineInfo": format!("{ENGINE}{}", env!("CARGO_PKG_VERSION")),
            "txnId": provenance.txn_id,
            "durationMs": provenance.millis,
        });
        if let Some(fields) = info.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        json!({ "commitInfo": info })
    }
}
