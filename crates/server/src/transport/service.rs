//! From an HTTP request to the call that answers it.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use prost::Message;
use tokio::runtime::Handle;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::server::Grpc;
use tonic::{Status, Streaming};

use super::admission::Admission;
use super::status::{error_details, status};
use super::wire::Codec;
use super::{Token, decode};
use crate::calls::execute::{self, Responses};
use crate::calls::{analyze, classic, config, upload};
use crate::client::{Client, Clients, Key};
use crate::error::malformed;
use crate::limits::MAX_MESSAGE_BYTES;
use crate::{Error, Result, proto};

const PREFIX: &str = "/spark.connect.SparkConnectService/";
const CLASSIC: &str = "/bayou.Classic/Call";
const HEALTH_PREFIX: &str = "/grpc.health.v1.Health/";

type Request = http::Request<Body>;
pub(crate) type Response = http::Response<Body>;
type Responding = BoxFuture<'static, Response>;
type Answer<T> = Result<T, Status>;
type Answers<T> = BoxStream<'static, Answer<T>>;

pub struct Service {
    pub token: Token,
    pub clients: Clients,
    pub admission: Arc<Admission>,
    /// The runtime on which statements run.
    pub engine: Handle,
}

impl Service {
    fn route(self: Arc<Self>, request: Request) -> Responding {
        // Probes cannot send a token, and learn only whether the server takes work.
        if request.uri().path().starts_with(HEALTH_PREFIX) {
            let answer =
                tonic::codegen::Service::call(&mut self.admission.health_service(), request);
            return answer.map(|Ok(response)| response).boxed();
        }
        let header = request.headers().get(http::header::AUTHORIZATION);
        if !header.is_some_and(|header| self.token.is_in(header.as_bytes())) {
            let message = "The token is missing or wrong. Connect with the URL that bayou printed.";
            return refuse(Status::unauthenticated(message));
        }
        let path = request.uri().path().to_owned();
        match path.strip_prefix(PREFIX).unwrap_or(&path) {
            "ExecutePlan" => {
                let service = Arc::clone(&self);
                self.streaming(request, move |client, ask| {
                    service.admission.check()?;
                    execute::start(client, ask, &service.engine)
                })
            }
            "ReattachExecute" => self.streaming(request, execute::reattach),
            "AnalyzePlan" => {
                let engine = self.engine.clone();
                let call = move |client, ask| {
                    engine.spawn(analyze::analyze(client, ask)).map(|done| done?.inspect_err(count))
                };
                self.unary(request, call)
            }
            CLASSIC => {
                let (engine, service) = (self.engine.clone(), Arc::clone(&self));
                let call = move |client, ask| {
                    let answer = async move { classic::call(&service.clients, client, ask).await };
                    engine.spawn(answer).map(|done| done?.inspect_err(count))
                };
                self.unary(request, call)
            }
            "Config" => self.unary(request, config::config),
            "ReleaseExecute" => self.unary(request, execute::release),
            "Interrupt" => self.unary(request, execute::interrupt),
            "ArtifactStatus" => self.unary(request, upload::statuses),
            "FetchErrorDetails" => self.unary(request, error_details),
            "AddArtifacts" => respond(request, |messages| self.add_artifacts(messages)),
            "ReleaseSession" => respond(request, |messages| self.release_session(messages)),
            other => refuse(status(&Error::lacking(format_args!("The call {other}")), None)),
        }
    }

    /// A call's first message, and the client whose session it names.
    async fn receive<M: Addressed>(
        &self,
        messages: &mut Streaming<Bytes>,
    ) -> Answer<(Arc<Client>, M)> {
        let message: M = first(messages).await?;
        let client = self.clients.get(message.key(), message.server_id());
        Ok((client.map_err(|error| status(&error, None))?, message))
    }

    fn unary<M: Addressed, T: Message + 'static, F: Future<Output = Result<T>> + Send>(
        self: Arc<Self>,
        request: Request,
        call: impl FnOnce(Arc<Client>, M) -> F + Send + 'static,
    ) -> Responding {
        respond(request, |mut messages| async move {
            let (client, message) = self.receive(&mut messages).await?;
            one(call(Arc::clone(&client), message).await, &client)
        })
    }

    fn streaming<M: Addressed>(
        self: Arc<Self>,
        request: Request,
        call: impl FnOnce(Arc<Client>, M) -> Result<Responses> + Send + 'static,
    ) -> Responding {
        respond(request, |mut messages| async move {
            let (client, message) = self.receive(&mut messages).await?;
            let ticket = self.admission.ticket();
            let responses = stream::iter([call(Arc::clone(&client), message)]).try_flatten();
            let responses = responses.inspect_err(move |error| {
                let _held_until_the_stream_ends = &ticket;
                count(error);
            });
            Ok(responses.map_err(move |error| status(&error, Some(&client))).boxed())
        })
    }

    async fn add_artifacts(
        self: Arc<Self>,
        mut messages: Streaming<Bytes>,
    ) -> Answer<Answers<proto::AddArtifactsResponse>> {
        let (client, message) = self.receive(&mut messages).await?;
        let rest = messages.map(|bytes| decode(bytes.map_err(malformed)?));
        let adding = upload::add(Arc::clone(&client), stream::iter([Ok(message)]).chain(rest));
        one(self.engine.spawn(adding).await.unwrap_or_else(|error| Err(error.into())), &client)
    }

    async fn release_session(
        self: Arc<Self>,
        mut messages: Streaming<Bytes>,
    ) -> Answer<Answers<proto::ReleaseSessionResponse>> {
        let ask: proto::ReleaseSessionRequest = first(&mut messages).await?;
        let ended = self.clients.end(key(&ask.user_context, &ask.session_id), ask.allow_reconnect);
        let response = proto::ReleaseSessionResponse {
            session_id: ask.session_id,
            server_side_session_id: ended.map(|it| it.server_id.clone()).unwrap_or_default(),
        };
        Ok(stream::iter([Ok(response)]).boxed())
    }
}

/// A message may hold a row's values, so only the class is logged.
fn count(error: &Error) {
    tracing::info!(name: "failure", class = &*error.class, "a request failed");
}

async fn first<M: Message + Default>(messages: &mut Streaming<Bytes>) -> Answer<M> {
    let bytes = messages.message().await?.ok_or_else(|| malformed("it is empty"));
    bytes.and_then(decode).map_err(|error| status(&error, None))
}

fn one<T: Send + 'static>(outcome: Result<T>, client: &Client) -> Answer<Answers<T>> {
    Ok(stream::iter([Ok(outcome.map_err(|error| status(&error, Some(client)))?)]).boxed())
}

/// On the wire, every kind of gRPC call is a stream of messages each way.
fn respond<T: Message + 'static, F>(
    request: Request,
    call: impl FnOnce(Streaming<Bytes>) -> F + Send + 'static,
) -> Responding
where
    F: Future<Output = Answer<Answers<T>>> + Send + 'static,
{
    let mut grpc = Grpc::new(Codec::<T>(PhantomData)).max_decoding_message_size(MAX_MESSAGE_BYTES);
    async move { grpc.streaming(Once(Some(call)), request).await }.boxed()
}

fn refuse(status: Status) -> Responding {
    futures::future::ready(status.into_http()).boxed()
}

/// A function as the service that tonic calls, once.
struct Once<C>(Option<C>);

impl<C, F, T> tonic::server::StreamingService<Bytes> for Once<C>
where
    C: FnOnce(Streaming<Bytes>) -> F,
    F: Future<Output = Answer<Answers<T>>> + Send + 'static,
    T: 'static,
{
    type Response = T;
    type ResponseStream = Answers<T>;
    type Future = BoxFuture<'static, Answer<tonic::Response<Self::ResponseStream>>>;

    fn call(&mut self, request: tonic::Request<Streaming<Bytes>>) -> Self::Future {
        let answer = self.0.take().map(|call| call(request.into_inner()));
        let answer = answer.ok_or_else(|| Status::internal("The call was answered already."));
        async { answer?.await.map(tonic::Response::new) }.boxed()
    }
}

#[derive(Clone)]
pub struct Endpoint(pub Arc<Service>);

impl tonic::codegen::Service<Request> for Endpoint {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        Arc::clone(&self.0).route(request).map(Ok).boxed()
    }
}

/// A request that names a session.
trait Addressed: Message + Default + 'static {
    fn key(&self) -> Key;
    /// The server's id for the session, if the client has been told one.
    fn server_id(&self) -> Option<&str>;
}

fn key(user: &Option<proto::UserContext>, session: &str) -> Key {
    let user = user.as_ref().map(|user| user.user_id.clone()).unwrap_or_default();
    Key { user, session: session.to_owned() }
}

macro_rules! addressed {
    ($($request:ident),*) => {$(
        impl Addressed for proto::$request {
            fn key(&self) -> Key {
                key(&self.user_context, &self.session_id)
            }

            fn server_id(&self) -> Option<&str> {
                self.client_observed_server_side_session_id.as_deref().filter(|id| !id.is_empty())
            }
        }
    )*};
}

addressed!(
    AddArtifactsRequest,
    AnalyzePlanRequest,
    ArtifactStatusesRequest,
    ConfigRequest,
    ExecutePlanRequest,
    FetchErrorDetailsRequest,
    InterruptRequest,
    ReattachExecuteRequest,
    ReleaseExecuteRequest
);
