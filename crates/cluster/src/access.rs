//! Who may take part. Whoever reaches a cluster reads and writes with its executors' credentials.

use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use ballista_core::extension::EndpointOverrideFn;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{
    Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig, Uri,
};

use crate::failure::causes;
use crate::limits::PATIENCE;
use crate::{Error, Result};

#[derive(Clone)]
pub enum Security {
    /// Nothing leaves this machine.
    Loopback,
    Tls(Tls),
    /// Anyone on the network may join, submit and listen.
    Insecure,
}

/// In PEM form. Each side of a connection must show a certificate that the authority signed.
#[derive(Clone)]
pub struct Tls {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
    pub authority: Vec<u8>,
}

fn invalid(class: &'static str, message: String) -> Error {
    Error::invalid(class, message)
}

fn bad_tls(cause: tonic::transport::Error) -> Error {
    let message = "The TLS certificate, key and authority must be in PEM form, and match";
    invalid("CLUSTER.INVALID_TLS", format!("{message}: {}.", causes(&cause)))
}

impl Security {
    fn scheme(&self) -> &'static str {
        if self.is_tls() { "https" } else { "http" }
    }

    pub(crate) fn is_tls(&self) -> bool {
        matches!(self, Self::Tls(_))
    }

    pub(crate) fn url(&self, host: &str, port: u16) -> String {
        format!("{}://{}:{port}", self.scheme(), bracketed(host))
    }

    /// The address of `host`, if it may be listened on or called.
    pub(crate) fn address(&self, host: &str, port: u16) -> Result<SocketAddr> {
        let found = (host.trim_matches(['[', ']']), port).to_socket_addrs().ok();
        let Some(address) = found.and_then(|found| found.min_by_key(SocketAddr::is_ipv6)) else {
            return Err(invalid("CLUSTER.UNKNOWN_HOST", format!("The host {host} is unknown.")));
        };
        if matches!(self, Self::Loopback) && !address.ip().is_loopback() {
            let message = format!(
                "{host} is not this machine's loopback, so others could read the data and run \
                 jobs. Give a TLS certificate, key and authority, or the flag that ends in \
                 `insecure` on a network that you trust."
            );
            return Err(invalid("CLUSTER.TLS_REQUIRED", message));
        }
        Ok(address)
    }

    pub(crate) async fn listen(&self, host: &str, port: u16) -> Result<Listener> {
        let mut server = Server::builder();
        if let Self::Tls(Tls { certificate, key, authority }) = self {
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            let tls = tls.client_ca_root(Certificate::from_pem(authority));
            server = server.tls_config(tls).map_err(bad_tls)?;
        }
        let address = self.address(host, port)?;
        let listener = TcpListener::bind(address).await.map_err(|cause| {
            let message =
                format!("Cannot listen on {address}: {cause}. Choose another --host or --port.");
            invalid("CLUSTER.CANNOT_LISTEN", message)
        })?;
        let address = listener.local_addr()?;
        Ok(Listener {
            server,
            incoming: TcpIncoming::from(listener).with_nodelay(Some(true)),
            address,
        })
    }

    /// The way to the scheduler at a URL that the user gave.
    pub(crate) fn scheduler(&self, url: &str) -> Result<Endpoint> {
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.scheme_str() == Some(self.scheme()));
        let uri = uri.filter(|uri| uri.path() == "/" && !url.contains(['@', '?']));
        let parts = uri.as_ref().and_then(|uri| Some((uri, uri.host()?, uri.port_u16()?)));
        let Some((uri, host, port)) = parts else {
            let message = "A scheduler's URL is http://HOST:PORT, or https://HOST:PORT with a TLS \
                           certificate, key and authority. The scheduler prints it as it starts.";
            return Err(invalid("CLUSTER.INVALID_URL", message.to_owned()));
        };
        self.address(host, port).and(self.endpoint(uri))
    }

    /// For the connections that Ballista makes by itself.
    pub(crate) fn for_peers(&self) -> EndpointOverrideFn {
        let security = self.clone();
        Arc::new(move |plain| Ok(security.endpoint(plain.uri())?))
    }

    fn endpoint(&self, uri: &Uri) -> Result<Endpoint> {
        let url = self.url(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or_default());
        let endpoint = Endpoint::from_shared(url)
            .map_err(|cause| invalid("CLUSTER.INVALID_URL", causes(&cause)))?
            .connect_timeout(PATIENCE)
            .http2_keep_alive_interval(PATIENCE / 3)
            .keep_alive_timeout(PATIENCE)
            .http2_adaptive_window(true);
        let Self::Tls(Tls { certificate, key, authority }) = self else { return Ok(endpoint) };
        let tls = ClientTlsConfig::new().identity(Identity::from_pem(certificate, key));
        endpoint.tls_config(tls.ca_certificate(Certificate::from_pem(authority))).map_err(bad_tls)
    }
}

pub(crate) struct Listener {
    pub server: Server,
    pub incoming: TcpIncoming,
    pub address: SocketAddr,
}

/// A host as a URL spells it.
pub(crate) fn bracketed(host: &str) -> String {
    let is_bare = host.contains(':') && !host.starts_with('[');
    if is_bare { format!("[{host}]") } else { host.to_owned() }
}
