//! `spark.conf`. Settings live in the session; here are the defaults of those that only clients and
//! scripts read.

use std::sync::Arc;

use bayou_session::Session;

use crate::client::Client;
use crate::error::required;
use crate::proto::config_request::Set;
use crate::proto::config_request::operation::OpType;
use crate::proto::{self, KeyValue};
use crate::{Error, Result};

const CLIENT_DEFAULTS: &[(&str, &str)] = &[
    // Compression would save nothing on loopback, and large data travels as uploads.
    ("spark.connect.session.planCompression.defaultAlgorithm", "NONE"),
    ("spark.connect.session.planCompression.threshold", "-1"),
    ("spark.driver.host", "localhost"),
    ("spark.executor.id", "driver"),
    ("spark.sql.adaptive.advisoryPartitionSizeInBytes", "67108864b"),
    ("spark.sql.adaptive.coalescePartitions.enabled", "true"),
    ("spark.sql.adaptive.enabled", "true"),
    ("spark.sql.adaptive.localShuffleReader.enabled", "true"),
    ("spark.sql.adaptive.skewJoin.enabled", "true"),
    ("spark.sql.autoBroadcastJoinThreshold", "10485760b"),
    ("spark.sql.broadcastTimeout", "300000ms"),
    ("spark.sql.catalogImplementation", "in-memory"),
    ("spark.sql.cbo.enabled", "false"),
    ("spark.sql.connect.serverStacktrace.enabled", "false"),
    ("spark.sql.debug.maxToStringFields", "25"),
    ("spark.sql.execution.arrow.enabled", "false"),
    ("spark.sql.execution.arrow.maxRecordsPerBatch", "10000"),
    ("spark.sql.execution.arrow.pyspark.enabled", "true"),
    ("spark.sql.execution.arrow.pyspark.fallback.enabled", "true"),
    ("spark.sql.execution.arrow.pyspark.selfDestruct.enabled", "false"),
    ("spark.sql.execution.arrow.useLargeVarTypes", "false"),
    ("spark.sql.execution.pandas.convertToArrowArraySafely", "true"),
    ("spark.sql.execution.pandas.inferPandasDictAsMap", "false"),
    ("spark.sql.execution.pandas.structHandlingMode", "legacy"),
    ("spark.sql.execution.pyspark.binaryAsBytes", "true"),
    ("spark.sql.execution.pythonUDF.arrow.enabled", "false"),
    ("spark.sql.execution.pythonUDTF.arrow.enabled", "false"),
    ("spark.sql.files.maxPartitionBytes", "134217728b"),
    ("spark.sql.files.openCostInBytes", "4194304"),
    ("spark.sql.inMemoryColumnarStorage.batchSize", "10000"),
    ("spark.sql.inMemoryColumnarStorage.compressed", "true"),
    ("spark.sql.optimizer.dynamicPartitionPruning.enabled", "true"),
    ("spark.sql.parquet.enableVectorizedReader", "true"),
    ("spark.sql.parquet.filterPushdown", "true"),
    ("spark.sql.parquet.mergeSchema", "false"),
    ("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"),
    ("spark.sql.pivotMaxValues", "10000"),
    ("spark.sql.pyspark.inferNestedDictAsStruct.enabled", "false"),
    ("spark.sql.pyspark.jvmStacktrace.enabled", "false"),
    ("spark.sql.pyspark.legacy.inferArrayTypeFromFirstElement.enabled", "false"),
    ("spark.sql.pyspark.legacy.inferMapTypeFromFirstPair.enabled", "false"),
    ("spark.sql.pyspark.plotting.max_rows", "1000"),
    ("spark.sql.repl.eagerEval.enabled", "false"),
    ("spark.sql.repl.eagerEval.maxNumRows", "20"),
    ("spark.sql.repl.eagerEval.truncate", "20"),
    ("spark.sql.session.localRelationBatchOfChunksSizeBytes", "268435456"),
    ("spark.sql.session.localRelationCacheThreshold", "1048576"),
    ("spark.sql.session.localRelationChunkSizeBytes", "16777216"),
    ("spark.sql.session.localRelationChunkSizeRows", "10000"),
    ("spark.sql.session.localRelationSizeLimit", "3221225472"),
    ("spark.sql.shuffle.partitions", "200"),
    ("spark.sql.streaming.numRecentProgressUpdates", "100"),
    ("spark.sql.streaming.schemaInference", "false"),
    ("spark.submit.deployMode", "client"),
];

const STATIC_CLASS: &str = "CANNOT_MODIFY_STATIC_CONFIG";

pub async fn config(
    client: Arc<Client>,
    request: proto::ConfigRequest,
) -> Result<proto::ConfigResponse> {
    let session = &client.session;
    let (mut pairs, mut warnings) = (Vec::new(), Vec::new());
    let mut give = |key: &str, value| pairs.push(KeyValue { key: key.to_owned(), value });
    match required(&required(&request.operation, "operation")?.op_type, "operation")? {
        OpType::Set(set) => warnings = self::set(session, set)?,
        OpType::Unset(unset) => unset.keys.iter().for_each(|key| session.reset(key)),
        OpType::Get(get) => {
            for key in &get.keys {
                give(key, Some(known_value(session, key)?));
            }
        }
        OpType::GetOption(get) => get.keys.iter().for_each(|key| give(key, value(session, key))),
        OpType::GetWithDefault(get) => {
            let given = session.settings();
            for KeyValue { key, value } in &get.pairs {
                let set = session.setting(key).filter(|_| given.contains_key(key));
                give(key, set.or(value.clone()));
            }
        }
        OpType::GetAll(all) => {
            for (key, value) in session.settings() {
                if let Some(rest) = key.strip_prefix(all.prefix()) {
                    give(rest, Some(value));
                }
            }
        }
        OpType::IsModifiable(ask) => {
            for key in &ask.keys {
                let is_modifiable = client_default(key).is_some() || Session::is_modifiable(key);
                give(key, Some(is_modifiable.to_string()));
            }
        }
    }
    let (session_id, server_side_session_id) =
        (client.session_id.clone(), client.server_id.clone());
    Ok(proto::ConfigResponse { session_id, server_side_session_id, pairs, warnings })
}

/// A builder's settings arrive as `silent`, and Spark only warns of those that it cannot apply. We
/// do that for a static one alone: to go on without any other would change results.
fn set(session: &Session, set: &Set) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    for KeyValue { key, value } in &set.pairs {
        let Some(value) = value else {
            let message = format!("{key} cannot be None. Use spark.conf.unset to remove it.");
            return Err(Error::invalid("INVALID_CONF_VALUE.TYPE_MISMATCH", message));
        };
        match session.set(key, value) {
            Err(error) if set.silent() && error.class == STATIC_CLASS => {
                warnings.push(error.to_string());
            }
            outcome => outcome?,
        }
    }
    Ok(warnings)
}

fn client_default(key: &str) -> Option<&'static str> {
    CLIENT_DEFAULTS.iter().find(|(known, _)| *known == key).map(|(_, value)| *value)
}

fn value(session: &Session, key: &str) -> Option<String> {
    session.setting(key).or_else(|| client_default(key).map(str::to_owned))
}

fn known_value(session: &Session, key: &str) -> Result<String> {
    value(session, key).ok_or_else(|| {
        Error::invalid(
            "SQL_CONF_NOT_FOUND",
            format!("{key} is not set. Set it, or ask with a default."),
        )
    })
}
