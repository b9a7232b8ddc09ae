//! Who may connect. The server reads and writes files as its user, so every call needs the token.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use subtle::ConstantTimeEq;
use uuid::Uuid;

use crate::{Error, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub struct Access {
    pub host: String,
    /// Zero picks a free one.
    pub port: u16,
    pub token: Token,
    pub security: Security,
}

/// What keeps the token and the data from others on the network.
pub enum Security {
    /// They never leave this machine.
    Loopback,
    /// A certificate chain and its private key, in PEM form.
    Tls { certificate: Vec<u8>, key: Vec<u8> },
    /// Nothing.
    Insecure,
}

/// It has no `Debug` or `Display`, so that it cannot slip into a log.
pub struct Token(String);

impl Token {
    pub fn random() -> Self {
        Self(format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()))
    }

    pub fn new(text: String) -> Result<Self> {
        if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_graphic()) {
            let message = "A token must be one or more visible ASCII characters.";
            return Err(Error::invalid("CONNECT.INVALID_TOKEN", message));
        }
        Ok(Self(text))
    }

    /// Whether an `authorization` header holds this token. The time taken shows only its length.
    pub(super) fn is_in(&self, header: &[u8]) -> bool {
        header.strip_prefix(b"Bearer ").is_some_and(|given| given.ct_eq(self.0.as_bytes()).into())
    }
}

impl Access {
    pub(super) fn address(&self) -> Result<SocketAddr> {
        let host = &self.host;
        let found = (host.as_str(), self.port).to_socket_addrs().ok();
        let Some(address) = found.and_then(|found| found.min_by_key(SocketAddr::is_ipv6)) else {
            return Err(Error::invalid(
                "CONNECT.CANNOT_SERVE",
                format!("The host {host} is unknown."),
            ));
        };
        if matches!(self.security, Security::Loopback) && !address.ip().is_loopback() {
            let message = format!(
                "Other machines can reach {host}, and could read the token and the data. Pass \
                 --tls-cert and --tls-key, or --insecure on a network that you trust."
            );
            return Err(Error::invalid("CONNECT.TLS_REQUIRED", message));
        }
        Ok(address)
    }

    pub(super) fn local_url(&self, port: u16) -> String {
        format!("sc://localhost:{port}/;token={}", utf8_percent_encode(&self.token.0, ESCAPED))
    }

    pub(super) fn url(&self, bound: IpAddr, port: u16) -> String {
        let is_localhost = bound == Ipv4Addr::LOCALHOST;
        let host = match self.host.as_str() {
            _ if is_localhost => "localhost".to_owned(),
            host if host.contains(':') => format!("[{host}]"),
            host => host.to_owned(),
        };
        let credential = match self.security {
            Security::Tls { .. } => "use_ssl=true;token=",
            _ if is_localhost => "token=",
            // Given `token`, a client insists on TLS for any other host. It sends this as a header.
            _ => "authorization=Bearer%20",
        };
        format!("sc://{host}:{port}/;{credential}{}", utf8_percent_encode(&self.token.0, ESCAPED))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(host: &str, security: Security) -> Access {
        Access { host: host.into(), port: 0, token: Token::random(), security }
    }

    #[test]
    fn only_loopback_is_allowed_without_tls_or_the_flag() {
        for host in ["127.0.0.1", "127.0.0.2", "::1"] {
            assert!(access(host, Security::Loopback).address().is_ok());
        }
        for host in ["0.0.0.0", "::", "192.0.2.1"] {
            let refusal = access(host, Security::Loopback).address().unwrap_err();
            assert_eq!(refusal.class, "CONNECT.TLS_REQUIRED");
            assert!(access(host, Security::Insecure).address().is_ok());
            let tls = Security::Tls { certificate: Vec::new(), key: Vec::new() };
            assert!(access(host, tls).address().is_ok());
        }
    }
}
