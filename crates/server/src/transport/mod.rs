//! The listening side: sockets, TLS and gRPC.

mod access;
mod admission;
mod service;
mod status;
pub(crate) mod wire;

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::sync::Arc;

use bayou_session::Warehouse;
use bayou_session::limits::STACK_BYTES;
use futures::stream;
use tokio::runtime::{Builder, Handle};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, ServerTlsConfig};

use self::admission::Admission;
use self::service::{Endpoint, Service};
use crate::client::Clients;
use crate::limits::{PING_PAUSE, PING_TIMEOUT, SWEEP_PAUSE};
use crate::{Error, Result};

pub use self::access::{Access, Security, Token};
pub(crate) use self::wire::decode;

/// A server that has its port, and answers once it is run.
pub struct Server {
    transport: tonic::transport::Server,
    listeners: Vec<TcpListener>,
    /// On loopback and without TLS, for `foreachBatch`, unless the others are so too.
    for_workers: Vec<TcpListener>,
    url: String,
    token: Token,
    clients: Clients,
    admission: Arc<Admission>,
}

impl Server {
    /// Every session starts on `warehouse` with `settings`.
    pub fn bind(
        access: Access,
        warehouse: Warehouse,
        settings: Vec<(String, String)>,
    ) -> Result<Self> {
        let mut transport = tonic::transport::Server::builder()
            .http2_keepalive_interval(Some(PING_PAUSE))
            .http2_keepalive_timeout(Some(PING_TIMEOUT));
        if let Security::Tls { certificate, key } = &access.security {
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            transport = transport.tls_config(tls).map_err(|cause| {
                failed("The TLS certificate and key must be a matching pair in PEM form", &cause)
            })?;
        }
        let address = access.address()?;
        let (listeners, port) = listen(address).map_err(|cause| {
            failed(&format!("Cannot listen on {address}. Choose another --host or --port"), &cause)
        })?;
        let url = access.url(address.ip(), port);
        // A worker could not be expected to trust the certificate, or to reach the host by its name.
        let is_plain =
            address.ip() == Ipv4Addr::LOCALHOST && !matches!(access.security, Security::Tls { .. });
        let (for_workers, port) =
            if is_plain { (Vec::new(), port) } else { listen((Ipv4Addr::LOCALHOST, 0).into())? };
        let clients = Clients::new(warehouse, settings, access.local_url(port))?;
        Ok(Self {
            transport,
            listeners,
            for_workers,
            url,
            token: access.token,
            clients,
            admission: Arc::default(),
        })
    }

    /// What a client connects with. It holds the token, so keep it out of logs.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Once it is polled, the health check fails and new statements are refused. It ends when the
    /// running ones have.
    pub fn drain(&self) -> impl Future<Output = ()> + use<> {
        Arc::clone(&self.admission).drain()
    }

    /// Serves until `stop`. Statements run on the caller's runtime, and connections on a thread of
    /// their own, so that an interrupt is heard while every core is busy.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<()> {
        let Self { transport, listeners, for_workers, token, clients, admission, .. } = self;
        admission.open().await;
        let service = Arc::new(Service { token, clients, admission, engine: Handle::current() });
        let connections = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        connections.spawn(sweep(Arc::clone(&service)));
        connections.spawn(accept(
            tonic::transport::Server::builder(),
            for_workers,
            Arc::clone(&service),
        ));
        let outcome = tokio::select! {
            outcome = connections.spawn(accept(transport, listeners, Arc::clone(&service))) => outcome,
            () = stop => Ok(Ok(())),
        };
        tokio::task::block_in_place(|| drop(connections));
        service.clients.end_all();
        outcome?
    }
}

fn listen(address: SocketAddr) -> io::Result<(Vec<TcpListener>, u16)> {
    let first = TcpListener::bind(address)?;
    let port = first.local_addr()?.port();
    let mut listeners = vec![first];
    // Clients try both addresses of `localhost`, and would hand the token to whoever had the other.
    if address.ip() == Ipv4Addr::LOCALHOST {
        match TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
            Err(taken) if taken.kind() == io::ErrorKind::AddrInUse => return Err(taken),
            second => listeners.extend(second),
        }
    }
    Ok((listeners, port))
}

async fn accept(
    transport: tonic::transport::Server,
    listeners: Vec<TcpListener>,
    service: Arc<Service>,
) -> Result<()> {
    let incoming = |listener: TcpListener| -> io::Result<TcpIncoming> {
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        Ok(TcpIncoming::from(listener).with_nodelay(Some(true)))
    };
    let incoming = listeners.into_iter().map(incoming).collect::<io::Result<Vec<_>>>()?;
    let serving = transport.serve_with_incoming(Endpoint(service), stream::select_all(incoming));
    serving.await.map_err(|cause| failed("The server has stopped", &cause))
}

async fn sweep(service: Arc<Service>) {
    loop {
        tokio::time::sleep(SWEEP_PAUSE.min(service.clients.timeout / 2)).await;
        service.clients.end_idle();
    }
}

fn failed(what: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
    let root = std::iter::successors(Some(cause), |cause| cause.source()).last().unwrap_or(cause);
    Error::storage("CONNECT.CANNOT_SERVE", format!("{what}: {root}."))
}
