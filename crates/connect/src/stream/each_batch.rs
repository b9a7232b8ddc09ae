//! `foreachBatch`: the function runs in a Python process of its own, which joins the user's session
//! as one more client. A batch reaches it as the id of rows that the session keeps meanwhile.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bayou_session::plan::Node;
use bayou_session::python::process::{EXCEPTION, Module, Process};
use bayou_session::streams::EachBatch;
use serde_json::json;
use uuid::Uuid;

use crate::client::{Client, lock};
use crate::error::invalid;
use crate::{Result, proto};

const MODULE: Module =
    ("bayou.worker.each_batch", include_str!("../../../../python/bayou/worker/each_batch.py"));

/// Holds how to reach the session. The function's pickle follows.
const CONNECT: u8 = b'C';
const PICKLE: u8 = b'P';
/// Holds a batch's number and the id of its rows.
const BATCH: u8 = b'B';

pub struct Function {
    process: Process,
    /// The client owns the query, and so this.
    client: Weak<Client>,
    /// On each of the process's operations.
    tag: String,
    /// The id of the rows that the function has now.
    rows: String,
}

impl Function {
    pub async fn start(client: &Arc<Client>, function: &proto::PythonUdf) -> Result<Self> {
        let (mut process, tag) = (Process::start(&[MODULE]).await?, Uuid::new_v4().to_string());
        process.check_version(&function.python_ver)?;
        let paths = client.session.python.import_paths();
        let setup = json!({
            "url": client.own_url,
            "tag": tag,
            "paths": paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
        });
        process.send(CONNECT, setup.to_string().as_bytes()).await?;
        process.send(PICKLE, &function.command).await?;
        process.receive().await?;
        Ok(Self { process, client: Arc::downgrade(client), tag, rows: String::new() })
    }

    fn keep(&mut self, rows: Option<Node>) {
        let Some(client) = self.client.upgrade() else { return };
        let mut kept = lock(&client.checkpoints);
        kept.remove(&std::mem::replace(&mut self.rows, Uuid::new_v4().to_string()));
        kept.extend(rows.map(|rows| (self.rows.clone(), rows)));
    }
}

#[async_trait]
impl EachBatch for Function {
    async fn call(&mut self, rows: Node, batch: i64) -> Result<()> {
        self.keep(Some(rows));
        self.process.send(BATCH, json!([batch, self.rows]).to_string().as_bytes()).await?;
        let outcome = self.process.receive().await;
        self.keep(None);
        outcome.map(drop).map_err(|error| match error.class == EXCEPTION {
            true => invalid(
                "FOREACH_BATCH_USER_FUNCTION_ERROR",
                format!("The function of foreachBatch failed in batch {batch}.\n{}", error.message),
            ),
            false => error,
        })
    }
}

impl Drop for Function {
    /// What a stopped function had started must not go on beside the query's next run.
    fn drop(&mut self) {
        self.keep(None);
        if let Some(client) = self.client.upgrade() {
            client.release(|_, operation| operation.tags.contains(&self.tag));
        }
    }
}
