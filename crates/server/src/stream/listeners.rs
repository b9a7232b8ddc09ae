//! `StreamingQueryListener`. Listeners live in the client, which reads their events from one long
//! operation.

use bayou_streams::{Event, Streams};

use crate::Result;
use crate::error::required;
use crate::operation::Operation;
use crate::proto::execute_plan_response::ResponseType;
use crate::proto::streaming_query_listener_bus_command::Command;
use crate::proto::{self, StreamingQueryEventType as Kind};

pub async fn serve(
    streams: &Streams,
    command: &proto::StreamingQueryListenerBusCommand,
    output: &Operation,
) -> Result<()> {
    if let Command::RemoveListenerBusListener(_) = required(&command.command, "command")? {
        streams.stop_listening();
        return Ok(());
    }
    let send = |events, listener_bus_listener_added| {
        let result =
            proto::StreamingQueryListenerEventsResult { events, listener_bus_listener_added };
        let response_type = Some(ResponseType::StreamingQueryListenerEventsResult(result));
        output.send(proto::ExecutePlanResponse { response_type, ..Default::default() })
    };
    let mut events = streams.listen();
    send(Vec::new(), Some(true)).await;
    while let Some((event, event_json)) = events.recv().await {
        let kind = match event {
            Event::Progress => Kind::QueryProgressEvent,
            Event::Idle => Kind::QueryIdleEvent,
            Event::Terminated => Kind::QueryTerminatedEvent,
        };
        send(
            vec![proto::StreamingQueryListenerEvent { event_json, event_type: kind.into() }],
            None,
        )
        .await;
    }
    Ok(())
}
