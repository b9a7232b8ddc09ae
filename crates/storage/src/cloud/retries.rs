//! How long a request that fails is tried again.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
    ReqwestConnector,
};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use crate::limits;

/// Unless the user counts them, only time limits the retries. Each pause is drawn at random below
/// a multiple of the last, and with the usual multiple of 2 the pauses do not grow.
pub(super) fn retries(most: Option<usize>) -> RetryConfig {
    RetryConfig {
        max_retries: most.unwrap_or(usize::MAX),
        retry_timeout: limits::REQUEST_DEADLINE,
        backoff: BackoffConfig { base: 3.0, ..BackoffConfig::default() },
    }
}

/// Gives up early on a host that has never answered, which is likely to be a wrong endpoint.
#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Service { client, first: OnceLock::new(), is_reached: false.into() }))
    }
}

#[derive(Debug)]
struct Service {
    client: HttpClient,
    /// When the first request was sent.
    first: OnceLock<Instant>,
    is_reached: AtomicBool,
}

#[async_trait]
impl HttpService for Service {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        // An unauthenticated write to Google is signed with an empty token.
        if request.headers().get("authorization").is_some_and(|token| token == "Bearer ") {
            request.headers_mut().remove("authorization");
        }
        let first = self.first.get_or_init(Instant::now);
        let reply = self.client.execute(request).await;
        let was_reached = self.is_reached.fetch_or(reply.is_ok(), Ordering::Relaxed);
        match reply {
            // This kind is not tried again.
            Err(error) if !was_reached && first.elapsed() > limits::FIRST_REPLY_DEADLINE => {
                Err(HttpError::new(HttpErrorKind::Unknown, error))
            }
            reply => reply,
        }
    }
}
