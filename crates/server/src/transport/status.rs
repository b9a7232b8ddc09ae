//! An error as the gRPC status from which a client rebuilds Spark's exception.

use std::collections::HashMap;
use std::sync::Arc;

use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};
use uuid::Uuid;

use crate::client::Client;
use crate::limits::STATUS_MESSAGE_BYTES;
use crate::proto::fetch_error_details_response::SparkThrowable;
use crate::proto::{self, fetch_error_details_response as details};
use crate::{Error, Result};

/// A long message is cut short, and kept whole for `client` to fetch.
pub fn status(error: &Error, client: Option<&Client>) -> Status {
    let classes = error.exceptions();
    let mut metadata = HashMap::from([
        ("classes".to_owned(), serde_json::Value::from(classes.as_slice()).to_string()),
        ("errorClass".to_owned(), error.class.to_string()),
    ]);
    metadata.extend(error.sql_state().map(|state| ("sqlState".to_owned(), state.to_owned())));
    let mut message = error.to_string();
    if message.len() > STATUS_MESSAGE_BYTES {
        message.truncate(message.floor_char_boundary(STATUS_MESSAGE_BYTES));
        message.push_str("...");
        if let Some(client) = client {
            let id = Uuid::new_v4().to_string();
            client.errors.lock().put(id.clone(), error.clone());
            metadata.insert("errorId".to_owned(), id);
        }
    }
    let reason = classes.first().copied().unwrap_or_default().to_owned();
    let details = ErrorDetails::with_error_info(reason, "org.apache.spark", metadata);
    Status::with_error_details(Code::Internal, message, details)
}

pub async fn error_details(
    client: Arc<Client>,
    request: proto::FetchErrorDetailsRequest,
) -> Result<proto::FetchErrorDetailsResponse> {
    let error = client.errors.lock().pop(&request.error_id).map(|error| details::Error {
        error_type_hierarchy: error.exceptions().into_iter().map(str::to_owned).collect(),
        message: error.to_string(),
        spark_throwable: Some(SparkThrowable {
            sql_state: error.sql_state().map(str::to_owned),
            error_class: Some(error.class.into_owned()),
            ..SparkThrowable::default()
        }),
        ..details::Error::default()
    });
    Ok(proto::FetchErrorDetailsResponse {
        session_id: client.session_id.clone(),
        server_side_session_id: client.server_id.clone(),
        root_error_idx: error.as_ref().map(|_| 0),
        errors: Vec::from_iter(error),
    })
}
