//! A sink that is a table: each batch is one `save` to its source.

use crate::sink::Batch;
use crate::{Error, OutputMode, Result, refused};
use bayou_session::Session;
use bayou_sources::SourceTable;
use bayou_spark::plan::{Command, Loader, Node, Provided, Save, SaveMode};
use bayou_types::same_name;
use datafusion::datasource::ViewTable;
use std::sync::Arc;

pub struct TableSink {
    /// Each batch's write, but for its rows and its number.
    save: Save,
    pub table: SourceTable,
}

impl TableSink {
    pub async fn new(save: Save, mode: OutputMode, session: &Session) -> Result<Self> {
        let table = match session.sink_table(&Save { table: None, ..save.clone() }).await {
            Ok(table) if table.source.takes_streams() => table,
            Err(error) if error.class != "DATA_SOURCE_NOT_FOUND" => return Err(error),
            _ => {
                return Err(refused(format!(
                    "Streaming to the format {} is not supported. Use format(\"delta\"), \
                     foreachBatch, memory or console.",
                    save.format.unwrap_or_default()
                )));
            }
        };
        if mode == OutputMode::Update && table.is_delta() {
            let message = "Data source delta does not support Update output mode. MERGE the rows \
                           in foreachBatch.";
            return Err(Error::unsupported("DELTA_UNSUPPORTED_OUTPUT_MODE", message));
        }
        const OURS: [&str; 4] =
            ["txnAppId", "txnVersion", "replaceWhere", "partitionOverwriteMode"];
        let is_ours = |key: &&String| OURS.iter().any(|name| same_name(name, key));
        if let Some(key) = save.options.iter().map(|(key, _)| key).find(is_ours) {
            return Err(refused(format!("A stream takes no {key}. Use it in foreachBatch.")));
        }
        if table.location.is_none() && save.table.is_none() && table.source.needs_path() {
            let message = "start needs a path. Give it one, or use toTable.";
            return Err(Error::invalid("DELTA_PATH_NOT_SPECIFIED", message));
        }
        Ok(Self { save, table })
    }

    /// Makes a table that is named, and holds the stream to the place that it has now.
    pub async fn open(&mut self, session: &Session) -> Result<()> {
        if self.save.table.is_none() {
            return Ok(());
        }
        session
            .command(&Command::Save(Save { mode: SaveMode::Ignore, ..self.save.clone() }))
            .await?;
        self.table = session.sink_table(&self.save).await?;
        self.save.options.retain(|(key, _)| !same_name(key, "path"));
        self.save
            .options
            .extend(self.table.location.iter().map(|it| ("path".to_owned(), it.to_string())));
        Ok(())
    }

    pub fn description(&self) -> String {
        let mut letters = self.table.source.name().chars();
        let first = letters.next().unwrap_or_default().to_uppercase();
        let place = self.table.location.as_ref().map(|it| format!("[{it}]")).unwrap_or_default();
        format!("{first}{}Sink{place}", letters.as_str())
    }

    pub async fn write(&self, batch: Batch<'_>, session: &Session) -> Result<()> {
        // A table that has been dropped must not come back as a folder that nothing names.
        if self.save.table.is_some() {
            session.sink_table(&self.save).await?;
        }
        let own = [
            ("txnAppId", batch.query_id.to_owned()),
            ("txnVersion", batch.number.to_string()),
            ("partitionOverwriteMode", "static".to_owned()),
        ];
        let table = Arc::new(ViewTable::new(batch.plan, None));
        // A path would lead past a catalog's committer.
        let is_by_path = self.table.is_delta() && self.table.committer.is_none();
        let mut save = Save {
            source: Node::Provided(Provided { schema: batch.columns, table }).into(),
            table: self.save.table.clone().filter(|_| !is_by_path),
            mode: if batch.mode == OutputMode::Complete {
                SaveMode::Overwrite
            } else {
                SaveMode::Append
            },
            ..self.save.clone()
        };
        save.hints.loader = Some(Loader::Stream);
        save.options.extend(own.map(|(key, value)| (key.to_owned(), value)));
        session.command(&Command::Save(save)).await.map(drop)
    }
}
