//! Running a plan, and resuming, releasing and interrupting that.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use bayou_session::{Rows, Session, render};
use bayou_spark::plan::{Expr, Node, Query, Statement};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::runtime::Handle;
use uuid::Uuid;

use crate::client::{Client, stream_duration};
use crate::error::{malformed, required};
use crate::limits::RESULT_CHUNK_BYTES;
use crate::operation::Operation;
use crate::proto::execute_plan_request::request_option::RequestOption;
use crate::proto::execute_plan_response::{ArrowBatch, ResponseType, SqlCommandResult};
use crate::proto::interrupt_request::{Interrupt, InterruptType};
use crate::proto::relation::RelType;
use crate::proto::release_execute_request::Release;
use crate::proto::{self, ExecutePlanResponse as Response};
use crate::stream::listeners;
use crate::translate::{Action, Translator};
use crate::{Result, batches, types};

pub type Responses = BoxStream<'static, Result<Response>>;

pub fn start(
    client: Arc<Client>,
    request: proto::ExecutePlanRequest,
    engine: &Handle,
) -> Result<Responses> {
    let id = request.operation_id.unwrap_or_else(|| Uuid::new_v4().to_string());
    let reattachable = request.request_options.iter().any(|option| {
        matches!(option.request_option, Some(RequestOption::ReattachOptions(it)) if it.reattachable)
    });
    let takes_chunks = request.request_options.iter().any(|option| {
        matches!(option.request_option, Some(RequestOption::ResultChunkingOptions(it)) if it.allow_arrow_batch_chunking)
    });
    let operation = Operation::new(request.tags, reattachable, takes_chunks);
    client.register(&id, &operation)?;
    let (caller, output) = (Arc::clone(&client), Arc::clone(&operation));
    operation.start(engine, async move {
        let mut translator = Translator::new(&caller);
        let action = translator.action(required(&request.plan, "plan")?)?;
        drop(request.plan);
        let is_observed = action.reads_rows();
        perform(&caller, action, &output).await?;
        for observation in translator.observations.iter().filter(|_| is_observed) {
            let observed_metrics = vec![observation.metrics(&caller.session).await?];
            output.send(Response { observed_metrics, ..Response::default() }).await;
        }
        Ok(())
    });
    responses(client, id, None)
}

pub fn reattach(client: Arc<Client>, request: proto::ReattachExecuteRequest) -> Result<Responses> {
    responses(client, request.operation_id, request.last_response_id.as_deref())
}

fn responses(client: Arc<Client>, id: String, last_seen: Option<&str>) -> Result<Responses> {
    let operation = client.operation(&id)?;
    let duration =
        if operation.reattachable { stream_duration(&client.session)? } else { Duration::MAX };
    let end = async move { tokio::time::sleep(duration).await };
    let responses = operation.attach(last_seen)?.take_until(end).map_ok(move |response| Response {
        session_id: client.session_id.clone(),
        server_side_session_id: client.server_id.clone(),
        operation_id: id.clone(),
        ..response
    });
    Ok(responses.boxed())
}

pub async fn release(
    client: Arc<Client>,
    request: proto::ReleaseExecuteRequest,
) -> Result<proto::ReleaseExecuteResponse> {
    // Releases are sent from several threads, so one may find that the last has already come.
    let operation = client.operation(&request.operation_id).ok();
    match (required(&request.release, "release")?, &operation) {
        (Release::ReleaseUntil(until), Some(found)) => found.acknowledge(&until.response_id)?,
        (Release::ReleaseAll(_), Some(_)) => client.release(|id, _| id == request.operation_id),
        (_, None) => {}
    }
    Ok(proto::ReleaseExecuteResponse {
        session_id: client.session_id.clone(),
        server_side_session_id: client.server_id.clone(),
        operation_id: operation.map(|_| request.operation_id),
    })
}

pub async fn interrupt(
    client: Arc<Client>,
    request: proto::InterruptRequest,
) -> Result<proto::InterruptResponse> {
    let interrupted_ids = match (request.interrupt_type(), &request.interrupt) {
        (InterruptType::All, _) => client.interrupt(|_, _| true),
        (InterruptType::Tag, Some(Interrupt::OperationTag(tag))) => {
            client.interrupt(|_, operation| operation.tags.contains(tag))
        }
        (InterruptType::OperationId, Some(Interrupt::OperationId(wanted))) => {
            client.interrupt(|id, _| id == wanted)
        }
        _ => return Err(malformed("it does not say what to interrupt")),
    };
    Ok(proto::InterruptResponse {
        session_id: client.session_id.clone(),
        server_side_session_id: client.server_id.clone(),
        interrupted_ids,
    })
}

async fn perform(client: &Arc<Client>, action: Action, output: &Operation) -> Result<()> {
    let session = &client.session;
    match action {
        Action::Fetch(statement) => {
            let rows = session.execute(&statement).await?;
            send_rows(RecordBatch::new_empty(Arc::clone(rows.schema())), rows, output).await
        }
        Action::Perform(statement) => session.execute(&statement).await?.discard().await,
        Action::Answer { command, rows } => {
            if let Some(command) = command {
                session.command(&command).await?;
            }
            send_rows(rows.slice(0, 0), stream::iter([Ok(rows)]), output).await
        }
        Action::Sql { statement: Statement::Query(query), relation } => {
            session.analyze(query).await?;
            if let Some(relation) = relation {
                send_relation(*relation, output).await;
            }
            Ok(())
        }
        Action::Sql { statement, .. } => {
            send_relation(as_relation(session.execute(&statement).await?).await?, output).await;
            Ok(())
        }
        Action::Listen(command) => listeners::serve(&client.streams, &command, output).await,
        Action::Done => Ok(()),
        Action::Checkpoint(query) => {
            let response_type = Some(client.checkpoint(&query).await?);
            output.send(Response { response_type, ..Response::default() }).await;
            Ok(())
        }
        Action::Stream(request) => {
            let response_type = Some(Box::pin(request.answer(client)).await?);
            output.send(Response { response_type, ..Response::default() }).await;
            Ok(())
        }
        Action::Show { query, rows, layout } => {
            let text = show(session, query, rows, layout).await?;
            let column: ArrayRef = Arc::new(StringArray::from(vec![text]));
            let batch = RecordBatch::try_from_iter([("show_string", column)])?;
            send_rows(batch.slice(0, 0), stream::iter([Ok(batch)]), output).await
        }
    }
}

/// `empty` gives the schema, and is sent if there are no rows, since a client needs one batch.
async fn send_rows(
    empty: RecordBatch,
    mut rows: impl Stream<Item = Result<RecordBatch>> + Unpin,
    output: &Operation,
) -> Result<()> {
    let mut schema = Some(types::schema_to_proto(empty.schema_ref())?);
    let mut offset = 0;
    let mut send = async |batch: RecordBatch| -> Result<()> {
        for (rows, data) in batches::encode_in_pieces(&batch)? {
            let (row_count, start_offset) = (rows as i64, Some(offset));
            let most = if output.takes_chunks { RESULT_CHUNK_BYTES } else { usize::MAX };
            let count = Some(data.len().div_ceil(most) as i64).filter(|count| *count > 1);
            for (chunk, at) in data.chunks(most).zip(0..) {
                let (data, chunk_index) = (data.slice_ref(chunk), count.and(Some(at)));
                let piece = ArrowBatch {
                    row_count,
                    data,
                    start_offset,
                    chunk_index,
                    num_chunks_in_batch: count,
                };
                let response_type = Some(ResponseType::ArrowBatch(piece));
                output
                    .send(Response { schema: schema.take(), response_type, ..Default::default() })
                    .await;
            }
            offset += row_count;
        }
        Ok(())
    };
    let mut is_empty = true;
    while let Some(batch) = rows.try_next().await? {
        if batch.num_rows() > 0 {
            is_empty = false;
            send(batch).await?;
        }
    }
    if is_empty { send(empty).await } else { Ok(()) }
}

async fn send_relation(relation: proto::Relation, output: &Operation) {
    let result = ResponseType::SqlCommandResult(SqlCommandResult { relation: Some(relation) });
    output.send(Response { response_type: Some(result), ..Response::default() }).await;
}

/// A command's rows as data that the client holds, so that using them never runs it again.
async fn as_relation(rows: Rows) -> Result<proto::Relation> {
    let schema = Arc::clone(rows.schema());
    let data = batches::encode(&schema, &rows.try_collect::<Vec<_>>().await?)?;
    let local = proto::LocalRelation { data: Some(data), schema: None };
    Ok(proto::Relation { common: None, rel_type: Some(RelType::LocalRelation(local)) })
}

async fn show(
    session: &Session,
    query: Query,
    most: usize,
    layout: render::TableLayout,
) -> Result<String> {
    // One row more than is shown tells whether there are others.
    let limit = Expr::Literal(i32::try_from(most + 1).unwrap_or(i32::MAX).into());
    let first = Node::Limit { input: Arc::new(query), limit: Some(limit), offset: None };
    let mut rows = session.query(&first.into()).await?;
    let mut table = render::Table::new(rows.schema(), rows.time_zone()).with_layout(layout);
    let mut has_more = false;
    while let Some(batch) = rows.try_next().await? {
        let room = most - table.num_rows();
        has_more |= batch.num_rows() > room;
        table.push(&batch.slice(0, room.min(batch.num_rows())))?;
    }
    let footer = match most {
        _ if layout.style == render::Style::Vertical && table.num_rows() == 0 => {
            "(0 rows)".to_owned()
        }
        _ if !has_more => String::new(),
        1 => "only showing top 1 row".to_owned(),
        _ => format!("only showing top {most} rows"),
    };
    let end = if has_more && layout.style == render::Style::Html { "\n" } else { "" };
    Ok(format!("{table}{footer}{end}"))
}
