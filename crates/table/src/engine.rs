//! What a command needs from the session that runs it.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use bayou_log::{Log, Snapshot};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, lit};

use crate::{Binding, Clause, Cleanups, Codec, Dialect, Error, Parquet, Rehearsal, Result, limits};

#[derive(Clone, Copy)]
pub struct Engine<'a> {
    pub state: &'a SessionState,
    pub dialect: &'a dyn Dialect,
    pub options: &'a Options,
    pub cleanups: &'a Cleanups,
}

/// The session's settings, as far as they concern tables.
#[derive(Clone, Debug)]
pub struct Options {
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
    /// `coalesce(n)` before a write: no more than this many streams make its files.
    pub most_streams: Option<usize>,
    /// `repartition(n)` before a write: few rows are dealt out to this many streams.
    pub dealt_streams: Option<usize>,
    /// Set by EXPLAIN, for a command that is only to be planned.
    pub rehearsal: Option<Rehearsal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    /// Its id and its batch are the `app_version`.
    Stream,
    CopyInto,
}

impl Options {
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
            row_group_rows: limits::ROW_GROUP_ROWS,
            copy_chunks: true,
            app_version: None,
            rearranges: false,
            loader: None,
            optimize_write: None,
            auto_compact: None,
            auto_compact_files: limits::AUTO_COMPACT_FILES,
            most_streams: None,
            dealt_streams: None,
            rehearsal: None,
        }
    }

    pub fn parquet(&self) -> Parquet {
        Parquet {
            codec: self.codec,
            row_group_rows: self.row_group_rows.max(1),
            row_group_bytes: limits::ROW_GROUP_BYTES,
        }
    }
}

impl Engine<'_> {
    /// The table that a write is to start from, if there is one. Rows that come from the table
    /// itself hold it to the version that they come from.
    pub(crate) async fn existing(&self, log: &Log) -> Result<Option<Arc<Snapshot>>> {
        if let Some(snapshot) = self.dialect.queried(log.location()) {
            return Ok(Some(snapshot));
        }
        Ok(if log.exists().await? { Some(log.snapshot().await?) } else { None })
    }

    /// Resolves a condition. An absent one is true.
    pub(crate) async fn condition(
        &self,
        clause: Option<&Clause>,
        scope: &[Binding],
    ) -> Result<Expr> {
        let Some(clause) = clause else { return Ok(lit(true)) };
        let typed = self.dialect.resolve(clause, scope).await?;
        match typed.data_type {
            DataType::Boolean => Ok(typed.expr),
            DataType::Null => Ok(lit(ScalarValue::Boolean(None))),
            other => Err(Error::invalid(
                "DATATYPE_MISMATCH.FILTER_NOT_BOOLEAN",
                format!(
                    "The condition {} is of type {}, but must be a boolean.",
                    clause.text,
                    bayou_types::schema::type_name(&other)
                ),
            )),
        }
    }

    pub(crate) fn is_on_cluster(&self) -> bool {
        crate::cluster::cluster_of(self.state).is_some()
    }

    pub(crate) fn cores(&self) -> usize {
        self.state.config().target_partitions().max(1)
    }

    /// The value of an expression that reads no column.
    pub(crate) fn evaluate(&self, constant: Expr) -> Result<ScalarValue> {
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let nothing =
            RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &one_row)?;
        let constant = self
            .state
            .create_physical_expr(self.dialect.standalone(constant)?, &DFSchema::empty())?;
        Ok(ScalarValue::try_from_array(&constant.evaluate(&nothing)?.into_array(1)?, 0)?)
    }
}
