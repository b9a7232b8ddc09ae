//! The session's settings as far as they concern tables, with what one write overrides.

use arrow::array::timezone::Tz;
use bayou_engine::Explained;
use bayou_parquet::limits::{ROW_GROUP_BYTES, ROW_GROUP_ROWS};
use bayou_parquet::{Codec, Parquet};
use bayou_spark::plan::{Loader, Partitions};

use crate::limits;

#[derive(Clone, Debug)]
pub struct TableOptions {
    pub time_zone: Tz,
    /// `spark.databricks.delta.schema.autoMerge.enabled`
    pub auto_merge: bool,
    /// `spark.sql.sources.partitionOverwriteMode` is `dynamic`.
    pub dynamic_overwrite: bool,
    /// `spark.databricks.delta.retentionDurationCheck.enabled`
    pub retention_check: bool,
    /// `spark.databricks.delta.commitInfo.userMetadata`
    pub user_metadata: Option<String>,
    /// `spark.sql.parquet.compression.codec`
    pub codec: Codec,
    /// `spark.sql.files.maxRecordsPerFile`
    pub max_file_rows: Option<usize>,
    /// `spark.databricks.delta.optimize.minFileSize`
    pub optimize_min_file_size: Option<u64>,
    /// `spark.databricks.delta.optimize.maxFileSize`
    pub optimize_max_file_size: Option<u64>,
    /// `bayou.parquet.rowGroupRows`
    pub row_group_rows: usize,
    /// `bayou.rewrite.copyChunks`: when false, a rewrite encodes every column again.
    pub copy_chunks: bool,
    /// `txnAppId` and `txnVersion`: a write that the application has made before is skipped.
    pub app_version: Option<(String, i64)>,
    /// `dataChange=false`: the write puts the same rows in other files.
    pub rearranges: bool,
    /// What makes the write, if it is not the user's own.
    pub loader: Option<Loader>,
    /// `spark.databricks.delta.optimizeWrite.enabled`
    pub optimize_write: Option<bool>,
    /// `spark.databricks.delta.autoCompact.enabled`
    pub auto_compact: Option<bool>,
    /// `spark.databricks.delta.autoCompact.minNumFiles`
    pub auto_compact_files: usize,
    /// From a `coalesce` or a `repartition` before the write.
    pub partitions: Option<Partitions>,
    /// The option `replaceWhere`, as it was written.
    pub replace_where: Option<String>,
    pub overwrite_schema: bool,
    /// `spark.databricks.delta.properties.defaults.*`, by the names that a table gives them.
    pub default_properties: Vec<(String, String)>,
    /// `bayou.files.lenient`
    pub lenient_files: bool,
    /// `spark.databricks.delta.changeDataFeed.timestampOutOfRange.enabled`
    pub future_changes: bool,
    /// `spark.sql.streaming.schemaInference`
    pub infers_streams: bool,
    /// Set by EXPLAIN, for a command that is only to be planned.
    pub explained: Option<Explained>,
}

impl TableOptions {
    pub fn new(time_zone: Tz) -> Self {
        Self {
            time_zone,
            auto_merge: false,
            dynamic_overwrite: false,
            retention_check: true,
            user_metadata: None,
            codec: Codec::default(),
            max_file_rows: None,
            optimize_min_file_size: None,
            optimize_max_file_size: None,
            row_group_rows: ROW_GROUP_ROWS,
            copy_chunks: true,
            app_version: None,
            rearranges: false,
            loader: None,
            optimize_write: None,
            auto_compact: None,
            auto_compact_files: limits::AUTO_COMPACT_FILES,
            partitions: None,
            replace_where: None,
            overwrite_schema: false,
            default_properties: Vec::new(),
            lenient_files: false,
            future_changes: false,
            infers_streams: false,
            explained: None,
        }
    }

    pub fn parquet(&self) -> Parquet {
        Parquet {
            codec: self.codec,
            row_group_rows: self.row_group_rows.max(1),
            row_group_bytes: ROW_GROUP_BYTES,
        }
    }
}
