//! What a script under `bayou run` asks beyond Spark Connect. `python/bayou/patches.py` is the other
//! end.
//!
//! A call is an `ExecutePlanRequest` whose one option is a [`Call`] as JSON, and whose plan is the
//! DataFrame that it is about, if any. The answer is JSON too, in the response's extension.

use std::sync::Arc;

use bayou_spark::plan::Partitions;
use prost_types::Any;
use serde::Deserialize;
use serde_json::{Value, json};

use super::analyze::root;
use crate::client::{Client, Clients, Key};
use crate::error::malformed;
use crate::proto::execute_plan_request::request_option::RequestOption;
use crate::proto::execute_plan_response::ResponseType;
use crate::translate::Translator;
use crate::{Result, proto};

#[derive(Deserialize)]
#[serde(tag = "call", rename_all = "snake_case")]
enum Call {
    /// Resolves the DataFrame and gives its id. The script has let go of those in `released`.
    Analyze { released: Vec<String> },
    /// The same, on the versions that its tables have now, as an RDD reads them.
    FixRows,
    /// Gives the names of the DataFrame's columns, which is quicker than its schema.
    Columns,
    /// Gives the count of the DataFrame's partitions, and whether rows are spread round-robin.
    Partitions,
    /// Gives this session the settings, views and functions that another has now.
    Copy { session: String },
    /// Waits for a `foreachBatch` function's next batch. Gives null once its query has ended.
    NextBatch { function: String },
    /// Says that the function is done with its batch, or how it failed.
    EndBatch { function: String, failure: Option<String> },
}

pub async fn call(
    clients: &Clients,
    client: Arc<Client>,
    request: proto::ExecutePlanRequest,
) -> Result<proto::ExecutePlanResponse> {
    let call = request.request_options.iter().find_map(|option| match &option.request_option {
        Some(RequestOption::Extension(call)) => Some(call.value.as_slice()),
        _ => None,
    });
    let answer = match serde_json::from_slice(call.unwrap_or_default()).map_err(malformed)? {
        Call::Analyze { released } => {
            let id = client.keep_analyzed(root(&request.plan)?, false).await;
            released.iter().for_each(|id| client.frames.remove(id));
            json!(id?)
        }
        Call::FixRows => json!(client.keep_analyzed(root(&request.plan)?, true).await?),
        Call::Columns => {
            let query = Translator::new(&client).query(root(&request.plan)?)?;
            let schema = client.session.schema(&query).await?;
            schema.fields().iter().map(|it| json!(it.name())).collect()
        }
        Call::Partitions => {
            let asked = Translator::new(&client).partitions(root(&request.plan)?);
            json!((
                asked.map_or(1, Partitions::count),
                matches!(asked, Some(Partitions::RoundRobin(_)))
            ))
        }
        Call::Copy { session } => {
            let user = request.user_context.map(|user| user.user_id).unwrap_or_default();
            client.session.copy_from(&clients.get(Key { user, session }, None)?.session);
            Value::Null
        }
        Call::NextBatch { function } => json!(client.handovers.next(&function).await),
        Call::EndBatch { function, failure } => {
            client.handovers.end(&function, failure);
            Value::Null
        }
    };
    let answer = Any { type_url: String::new(), value: answer.to_string().into_bytes() };
    Ok(proto::ExecutePlanResponse {
        response_type: Some(ResponseType::Extension(answer)),
        ..Default::default()
    })
}
