//! `writeStream`, a query's own calls, and those of `spark.streams`.

mod control;
mod each_batch;
mod handover;
pub mod listeners;

use std::sync::Arc;

use bayou_spark::parse_name;
use bayou_streams::{OutputMode, Trigger, WriteStream};
use serde_json::json;

use crate::client::Client;
use crate::command::names;
use crate::error::required;
use crate::proto::execute_plan_response::ResponseType;
use crate::proto::write_stream_operation_start::{SinkDestination, Trigger as When};
use crate::relation::read::{properties, take, two_paths};
use crate::translate::{Action, Translator};
use crate::{Error, Result, proto};

pub use self::handover::Handovers;
pub(crate) use each_batch::Function;

pub enum Request {
    /// With the function for `foreachBatch`, if there is one.
    Start(Box<(WriteStream, Option<proto::PythonUdf>)>),
    OfQuery(proto::StreamingQueryCommand),
    OfSession(proto::StreamingQueryManagerCommand),
}

impl From<Request> for Action {
    fn from(request: Request) -> Self {
        Self::Stream(Box::new(request))
    }
}

impl Translator<'_> {
    pub fn write_stream(&mut self, start: &proto::WriteStreamOperationStart) -> Result<Action> {
        use proto::streaming_foreach_function::Function::PythonFunction;
        if start.foreach_writer.is_some() {
            return Err(Error::lacking("foreach, as opposed to foreachBatch,"));
        }
        let function = match start.foreach_batch.as_ref().map(|it| &it.function) {
            Some(Some(PythonFunction(function))) => Some(function.clone()),
            Some(_) => return Err(Error::lacking("foreachBatch with a Java or Scala function")),
            None => None,
        };
        let query = self.query(required(&start.input, "input")?)?;
        if !self.observations.is_empty() {
            return Err(Error::lacking("observe on a stream"));
        }
        let (mut options, mut table) = (properties(&start.options), None);
        match &start.sink_destination {
            Some(SinkDestination::Path(_)) if take(&mut options, "path").is_some() => {
                return Err(two_paths("start"));
            }
            Some(SinkDestination::Path(path)) => options.push(("path".to_owned(), path.clone())),
            Some(SinkDestination::TableName(name)) => table = Some(parse_name(name)?),
            None => {}
        }
        let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let request = WriteStream {
            query,
            name: given(&start.query_name).or(take(&mut options, "queryName")),
            mode: mode(&start.output_mode)?,
            trigger: trigger(start.trigger.as_ref())?,
            format: given(&start.format),
            table,
            each_batch: None,
            options,
            partitioned_by: start.partitioning_column_names.clone(),
            clustered_by: names(&start.clustering_column_names)?,
        };
        Ok(Request::Start(Box::new((request, function))).into())
    }
}

fn mode(text: &str) -> Result<OutputMode> {
    match text.to_lowercase().as_str() {
        "" | "append" => Ok(OutputMode::Append),
        "update" => Ok(OutputMode::Update),
        "complete" => Ok(OutputMode::Complete),
        _ => {
            let message = format!("The output mode is append, update or complete, not {text:?}.");
            Err(Error::invalid("STREAMING_OUTPUT_MODE.INVALID", message))
        }
    }
}

fn trigger(given: Option<&When>) -> Result<Trigger> {
    match given {
        None => Ok(Trigger::Every(Default::default())),
        Some(When::ProcessingTimeInterval(text)) => Trigger::every(text),
        Some(When::AvailableNow(_)) => Ok(Trigger::AvailableNow),
        Some(When::Once(_)) => Ok(Trigger::Once),
        Some(When::ContinuousCheckpointInterval(_)) => {
            Err(Error::lacking("The continuous trigger"))
        }
        Some(When::RealTimeBatchDuration(_)) => Err(Error::lacking("The realTime trigger")),
    }
}

impl Request {
    pub async fn answer(self, client: &Arc<Client>) -> Result<ResponseType> {
        Ok(match self {
            Self::Start(start) => {
                let (mut request, function) = *start;
                if let Some(function) = function {
                    request.each_batch = Some(Box::new(Function::start(client, &function).await?));
                }
                let query = client.streams.start(&client.session, request).await?;
                let (id, run_id, name) = (&query.id, &query.run_id, &query.name);
                let event =
                    json!({"id": id, "runId": run_id, "name": name, "timestamp": query.started});
                ResponseType::WriteStreamOperationStartResult(
                    proto::WriteStreamOperationStartResult {
                        query_id: Some(control::instance_id(&query)),
                        name: name.clone().unwrap_or_default(),
                        query_started_event_json: Some(event.to_string()),
                    },
                )
            }
            Self::OfQuery(command) => {
                ResponseType::StreamingQueryCommandResult(control::of_query(client, command).await?)
            }
            Self::OfSession(command) => ResponseType::StreamingQueryManagerCommandResult(
                control::of_session(&client.streams, command).await?,
            ),
        })
    }
}
