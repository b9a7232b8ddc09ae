//! The DataFrames that the server keeps for its clients, which name them by id: checkpoints, the
//! batches of `foreachBatch`, and all those of a classic script.

use std::collections::HashMap;
use std::sync::Arc;

use bayou_spark::Spool;
use bayou_spark::plan::{Node, Partitions, PlanId, Query};
use futures::TryStreamExt;
use parking_lot::Mutex;
use uuid::Uuid;

use crate::client::Client;
use crate::observation::Observation;
use crate::proto::execute_plan_response::ResponseType;
use crate::translate::Translator;
use crate::{Error, Result, proto};

#[derive(Clone)]
pub struct Frame {
    pub query: Arc<Query>,
    pub observations: Vec<Arc<Observation>>,
    /// What `repartition` or `coalesce` has asked for, under the name of its option for a write.
    pub partitions: Option<Partitions>,
    /// The session whose end it does not outlive.
    owner: String,
}

/// One for the server, since a classic script may mix the DataFrames of its sessions. No id can be
/// guessed.
#[derive(Default)]
pub struct Frames(Mutex<HashMap<String, Frame>>);

impl Frames {
    pub fn get(&self, id: &str) -> Result<Frame> {
        self.0.lock().get(id).cloned().ok_or_else(|| {
            let message = format!("The DataFrame {id} has ended with its session or its batch.");
            Error::invalid("CONNECT_INVALID_PLAN.DATAFRAME_NOT_FOUND", message)
        })
    }

    pub fn remove(&self, id: &str) {
        let frame = self.0.lock().remove(id);
        frame.iter().flat_map(|frame| &frame.query.analyzed).for_each(|it| it.forget_columns());
    }

    pub fn remove_all_of(&self, client: &Client) {
        self.0.lock().retain(|_, frame| frame.owner != client.server_id);
    }

    fn with_plan_id(&self, id: PlanId, client: &Client) -> Option<Arc<Query>> {
        let is_it = |frame: &&Frame| frame.query.id == Some(id) && frame.owner == client.server_id;
        self.0.lock().values().find(is_it).map(|frame| Arc::clone(&frame.query))
    }

    fn add(&self, frame: Frame) -> String {
        let id = Uuid::new_v4().to_string();
        self.0.lock().insert(id.clone(), frame);
        id
    }
}

impl Client {
    /// Keeps rows that are known, and gives their id.
    pub fn keep_rows(&self, rows: Node) -> String {
        let (query, owner) = (Arc::new(rows.into()), self.server_id.clone());
        self.frames.add(Frame { query, observations: Vec::new(), partitions: None, owner })
    }

    /// Resolves a DataFrame now, as classic Spark does, and gives its id.
    pub async fn keep_analyzed(
        &self,
        relation: &proto::Relation,
        fixes_rows: bool,
    ) -> Result<String> {
        let mut translator = Translator { is_final: true, ..Translator::new(self) };
        let mut query = translator.query(relation)?;
        for (id, name) in query.strangers() {
            let source =
                self.frames.with_plan_id(id, self).and_then(|it| it.source_within(&query, name));
            translator.sources.extend(source.map(|source| ((id, name.clone()), source)));
        }
        if !translator.sources.is_empty() {
            query = translator.query(relation)?;
        }
        let query = Arc::new(match fixes_rows {
            true => self.session.fix_rows(query).await?,
            false => self.session.analyze(query).await?,
        });
        let (partitions, owner) = (translator.partitions(relation), self.server_id.clone());
        Ok(self.frames.add(Frame {
            query,
            observations: translator.observations,
            partitions,
            owner,
        }))
    }

    /// `checkpoint` and `localCheckpoint`: a DataFrame's rows as they are now.
    pub async fn checkpoint(&self, query: &Query) -> Result<ResponseType> {
        let mut spool = Spool::new(self.session.schema(query).await?, self.session.engine());
        let mut rows = self.session.query(query).await?;
        while let Some(batch) = rows.try_next().await? {
            spool.push(batch)?;
        }
        let relation =
            Some(proto::CachedRemoteRelation { relation_id: self.keep_rows(spool.node()?) });
        Ok(ResponseType::CheckpointCommandResult(proto::CheckpointCommandResult { relation }))
    }
}
