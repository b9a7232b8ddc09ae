//! `checkpoint` and `localCheckpoint`: a DataFrame's rows as they are now, kept until the client
//! lets go of them.

use bayou_session::plan::{Node, Query, Spool};
use futures::TryStreamExt;
use uuid::Uuid;

use crate::client::{Client, lock};
use crate::error::invalid;
use crate::proto::execute_plan_response::ResponseType;
use crate::{Result, proto};

impl Client {
    pub async fn checkpoint(&self, query: &Query) -> Result<ResponseType> {
        let mut spool = Spool::new(self.session.schema(query).await?)?;
        let mut rows = self.session.query(query).await?;
        while let Some(batch) = rows.try_next().await? {
            spool.push(batch)?;
        }
        let relation_id = Uuid::new_v4().to_string();
        lock(&self.checkpoints).insert(relation_id.clone(), spool.node()?);
        let relation = Some(proto::CachedRemoteRelation { relation_id });
        Ok(ResponseType::CheckpointCommandResult(proto::CheckpointCommandResult { relation }))
    }

    pub fn checkpointed(&self, id: &str) -> Result<Node> {
        lock(&self.checkpoints).get(id).cloned().ok_or_else(|| {
            let message = format!("This session has no checkpoint {id}. Make it again.");
            invalid("CONNECT_INVALID_PLAN.DATAFRAME_NOT_FOUND", message)
        })
    }
}
