//! `bayou serve`: a Spark Connect server, until a signal stops it.

use std::path::Path;
use std::time::Duration;
use std::{io, process, thread};

use bayou_server::limits::STOP_TIMEOUT;
use bayou_server::{Access, Security, Server, Token};
use bayou_types::{Error, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::arguments::ServeArguments;
use crate::events::metrics;
use crate::output::Stdout;

/// The variable that PySpark's client also takes its token from.
pub const TOKEN_VARIABLE: &str = "SPARK_CONNECT_AUTHENTICATE_TOKEN";

pub async fn run(arguments: ServeArguments) -> Result<()> {
    let security = match arguments.tls_cert.zip(arguments.tls_key) {
        Some((certificate, key)) => {
            Security::Tls { certificate: read(&certificate)?, key: read(&key)? }
        }
        None if arguments.insecure => Security::Insecure,
        None => Security::Loopback,
    };
    let token = match std::env::var_os(TOKEN_VARIABLE) {
        Some(text) => Token::new(text.to_string_lossy().into_owned())?,
        None => Token::random(),
    };
    let access = Access { host: arguments.host, port: arguments.port, token, security };
    let (own, settings) = (arguments.engine.warehouse().await?, arguments.engine.settings());
    let warehouse = if arguments.trust_clients { own } else { own.for_guests(&settings) };
    let server = Server::bind(access, warehouse, settings)?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut lines = format!("Spark Connect is listening at {}\n", server.url());
    if let Some(port) = arguments.metrics_port {
        lines += &format!("Metrics are at {}\n", metrics::serve(&arguments.metrics_host, port)?);
    }
    Stdout::default().write(lines)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "serving");
    let drain = server.drain();
    let drained = async {
        terminate.recv().await;
        tracing::info!("draining");
        let patience = Duration::from_secs(arguments.drain_timeout.into());
        tokio::select! {
            outcome = tokio::time::timeout(patience, drain) => if outcome.is_err() && !patience.is_zero() {
                tracing::warn!("Statements still ran after --drain-timeout, and are cancelled.");
            },
            _ = terminate.recv() => {}
        }
    };
    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            () = drained => {}
            () = input_ends(), if arguments.until_input_ends => {}
        }
        tracing::info!("stopping");
        // Work that cannot be interrupted, such as planning, must not keep a stopped server alive.
        thread::spawn(|| {
            thread::sleep(STOP_TIMEOUT);
            process::exit(0);
        });
    };
    server.run(stop).await
}

/// A pipe ends when its writer does, however that process dies.
async fn input_ends() {
    let (sender, ended) = tokio::sync::oneshot::channel();
    // The runtime would wait for one of its own threads to finish this read.
    thread::spawn(|| sender.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let _ = ended.await;
}

pub fn read(file: &Path) -> Result<Vec<u8>> {
    std::fs::read(file).map_err(|cause| {
        let message = format!("Cannot read {}: {cause}.", file.display());
        Error::storage("FAILED_READ_FILE", message)
    })
}
