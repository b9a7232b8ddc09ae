//! Settings that ask for a safeguard or a service that bayou lacks. A job that went on without it
//! would write plain files, lose commits or miss its tables.

use crate::{Error, Result};

/// Those that lock nothing outside their own process, and so ask nothing of other writers.
const PLAIN_LOG_STORES: [&str; 5] =
    ["AzureLogStore", "GCSLogStore", "HDFSLogStore", "LocalLogStore", "S3SingleDriverLogStore"];

/// Checks a setting, or an option of a read or a write.
pub fn check(key: &str, value: &str) -> Result<()> {
    let (lower, class) = (key.to_lowercase(), value.trim().rsplit('.').next().unwrap_or_default());
    let name = lower.trim_start_matches("spark.").trim_start_matches("hadoop.");
    let names_log_store = name.starts_with("delta.logstore.") && !PLAIN_LOG_STORES.contains(&class);
    let cause = match name {
        _ if value.trim().is_empty() => return Ok(()),
        _ if name.starts_with("parquet.crypto.") || name.starts_with("parquet.encryption.") => {
            "Bayou would write plain Parquet files. Use the store's own encryption"
        }
        _ if names_log_store || name.contains("s3dynamodblogstore") => {
            "Bayou commits by conditional writes, and takes no part in a log store's locks. Have \
             every writer of the table use conditional writes"
        }
        "hive.metastore.uris"
        | "hive.metastore.client.factory.class"
        | "javax.jdo.option.connectionurl" => {
            "Bayou reads no metastore. Use tables by path, or enter them with CREATE TABLE .. LOCATION"
        }
        "sql.catalog.spark_catalog" if !["DeltaCatalog", "builtin"].contains(&class) => {
            "Bayou has only its own catalog. Leave the setting out"
        }
        _ => return Ok(()),
    };
    Err(Error::unsupported(
        "UNSUPPORTED_FEATURE.SETTING",
        format!("{key} is not supported. {cause}."),
    ))
}
