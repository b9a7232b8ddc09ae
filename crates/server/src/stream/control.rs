//! Watching, awaiting and stopping queries.

use std::time::Duration;

use bayou_streams::{StreamingQuery, Streams};

use crate::client::Client;
use crate::error::required;
use crate::proto::{
    self, StreamingQueryCommand, StreamingQueryCommandResult, StreamingQueryInstanceId,
    StreamingQueryManagerCommand, StreamingQueryManagerCommandResult,
};
use crate::{Error, Result};

const EXCEPTION: &str = "org.apache.spark.sql.streaming.StreamingQueryException";

pub fn instance_id(query: &StreamingQuery) -> StreamingQueryInstanceId {
    StreamingQueryInstanceId { id: query.id.clone(), run_id: query.run_id.clone() }
}

pub async fn of_query(
    client: &Client,
    command: StreamingQueryCommand,
) -> Result<StreamingQueryCommandResult> {
    use proto::streaming_query_command::Command as Ask;
    use proto::streaming_query_command_result::{self as result, ResultType as Answer};

    let StreamingQueryInstanceId { id, run_id } = required(&command.query_id, "query")?;
    let query = client.streams.run(run_id).ok_or_else(|| {
        let message = format!("This session has no run {run_id} of the streaming query {id}.");
        Error::invalid("CONNECT_INVALID_PLAN.STREAMING_QUERY_NOT_FOUND", message)
    })?;
    let progress = |most: usize| {
        let all = &query.status().progress;
        let latest = all.iter().skip(all.len().saturating_sub(most)).cloned().collect();
        Some(Answer::RecentProgress(result::RecentProgressResult { recent_progress_json: latest }))
    };
    let result_type = match required(&command.command, "command")? {
        Ask::Status(_) => {
            let status = query.status();
            Some(Answer::Status(result::StatusResult {
                status_message: status.message.to_owned(),
                is_data_available: status.is_data_available,
                is_trigger_active: status.is_trigger_active,
                is_active: status.outcome.is_none(),
            }))
        }
        Ask::LastProgress(_) => progress(1),
        Ask::RecentProgress(_) => progress(usize::MAX),
        Ask::Stop(_) => {
            query.stop().await;
            None
        }
        Ask::ProcessAllAvailable(_) => query.process_all_available().await.map(|()| None)?,
        Ask::Explain(_) => {
            Some(Answer::Explain(result::ExplainResult { result: query.plan.clone() }))
        }
        Ask::Exception(_) => {
            let error = query.status().outcome.clone().and_then(Result::err);
            Some(Answer::Exception(result::ExceptionResult {
                exception_message: error.as_ref().map(|error| format!("{EXCEPTION}: {error}")),
                error_class: error.map(|error| error.class.into_owned()),
                stack_trace: None,
            }))
        }
        Ask::AwaitTermination(wait) => {
            let terminated = ends_within(wait.timeout_ms, query.terminated()).await?;
            Some(Answer::AwaitTermination(result::AwaitTerminationResult { terminated }))
        }
    };
    Ok(StreamingQueryCommandResult { query_id: Some(instance_id(&query)), result_type })
}

pub async fn of_session(
    streams: &Streams,
    command: StreamingQueryManagerCommand,
) -> Result<StreamingQueryManagerCommandResult> {
    use proto::streaming_query_manager_command::Command as Ask;
    use proto::streaming_query_manager_command_result::{self as result, ResultType as Answer};

    let instance = |query: &StreamingQuery| result::StreamingQueryInstance {
        id: Some(instance_id(query)),
        name: query.name.clone(),
    };
    let result_type = match required(&command.command, "command")? {
        Ask::Active(_) => {
            let active_queries = streams.active().iter().map(|query| instance(query)).collect();
            Some(Answer::Active(result::ActiveResult { active_queries }))
        }
        Ask::GetQuery(id) => {
            streams.active().iter().find(|it| it.id == *id).map(|it| Answer::Query(instance(it)))
        }
        Ask::AwaitAnyTermination(wait) => {
            let terminated = ends_within(wait.timeout_ms, streams.any_terminated()).await?;
            Some(Answer::AwaitAnyTermination(result::AwaitAnyTerminationResult { terminated }))
        }
        Ask::ResetTerminated(_) => {
            streams.reset_terminated();
            Some(Answer::ResetTerminated(true))
        }
        Ask::AddListener(_) | Ask::RemoveListener(_) | Ask::ListListeners(_) => {
            return Err(Error::lacking("A StreamingQueryListener on the server"));
        }
    };
    Ok(StreamingQueryManagerCommandResult { result_type })
}

async fn ends_within(millis: Option<i64>, end: impl Future<Output = Result<()>>) -> Result<bool> {
    let patience =
        millis.map_or(Duration::MAX, |it| Duration::from_millis(it.max(0).unsigned_abs()));
    tokio::time::timeout(patience, end).await.map_or(Ok(false), |outcome| outcome.map(|()| true))
}
