//! `foreachBatch`. A batch reaches the function as the id of rows that the server keeps meanwhile.
//!
//! A classic script runs the function itself. A stock client's runs in a Python process of its own,
//! which joins the user's session as one more client.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bayou_session::python::carried::Module;
use bayou_session::python::process::{EXCEPTION, Process};
use bayou_session::python_module;
use bayou_spark::plan::Node;
use bayou_streams::EachBatch;
use serde_json::json;
use uuid::Uuid;

use super::handover::Handover;
use crate::client::Client;
use crate::{Error, Result, proto};

const MODULE: Module = python_module!("worker"."each_batch");

/// Stands for the version of Python where the script has sent an id, and kept the function.
const IN_SCRIPT: &str = "script";

/// Holds how to reach the session. The function's pickle follows.
const CONNECT: u8 = b'C';
const PICKLE: u8 = b'P';
/// Holds a batch's number and the id of its rows.
const BATCH: u8 = b'B';

pub struct Function {
    home: Home,
    /// The client owns the query, and so this.
    client: Weak<Client>,
    /// On each of the function's operations.
    tag: String,
    /// The id of the rows that the function has now.
    rows: String,
}

enum Home {
    Worker(Box<Process>),
    Script(Handover),
}

impl Function {
    pub async fn start(client: &Arc<Client>, function: &proto::PythonUdf) -> Result<Self> {
        let (home, tag) = if function.python_ver == IN_SCRIPT {
            let tag = String::from_utf8_lossy(&function.command).into_owned();
            (Home::Script(client.handovers.open(&tag)), tag)
        } else {
            let tag = Uuid::new_v4().to_string();
            (Home::Worker(Box::new(worker(client, function, &tag).await?)), tag)
        };
        Ok(Self { home, client: Arc::downgrade(client), tag, rows: String::new() })
    }

    fn keep(&mut self, rows: Option<Node>) {
        let Some(client) = self.client.upgrade() else { return };
        client.frames.remove(&self.rows);
        self.rows = rows.map(|rows| client.keep_rows(rows)).unwrap_or_default();
    }

    async fn run(&mut self, batch: i64) -> Result<()> {
        match &mut self.home {
            Home::Worker(process) => {
                process.send(BATCH, json!([batch, self.rows]).to_string().as_bytes()).await?;
                process.receive().await.map(drop)
            }
            Home::Script(script) => script
                .run((batch, self.rows.clone()))
                .await
                .map_err(|it| Error::invalid(EXCEPTION, it)),
        }
    }
}

async fn worker(client: &Client, function: &proto::PythonUdf, tag: &str) -> Result<Process> {
    let mut process = Process::start(&[MODULE]).await?;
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
    Ok(process)
}

#[async_trait]
impl EachBatch for Function {
    async fn call(&mut self, rows: Node, batch: i64) -> Result<()> {
        self.keep(Some(rows));
        let outcome = self.run(batch).await;
        self.keep(None);
        outcome.map_err(|error| match error.class == EXCEPTION {
            true => Error::invalid(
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
            client.handovers.close(&self.tag);
            client.release(|_, operation| operation.tags.contains(&self.tag));
        }
    }
}
