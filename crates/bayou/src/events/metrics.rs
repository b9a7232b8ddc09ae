//! A server's counters, and the HTTP endpoint from which Prometheus takes them.
//!
//! No label holds a table's name or a statement's text, so the endpoint needs no token, and the
//! number of series is bounded.

use std::sync::LazyLock;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use bayou_types::{Error, Result};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::Fields;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const SECONDS: [f64; 12] =
    [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0];

/// For each event that is counted: its metric, the metric's help, and the fields that label it.
const COUNTED: [(&str, &str, &str, &[&str]); 7] = [
    ("statement", "statements", "Statements that have ended", &["kind", "outcome"]),
    ("commit", "commits", "Versions committed", &[]),
    ("conflict", "conflicts", "Commits that lost to a concurrent change", &[]),
    ("unclear", "unknown_commits", "Commits that may or may not have landed", &[]),
    ("retry", "retries", "Commits and statements that were tried again", &["of"]),
    ("failure", "failures", "Errors returned to clients", &["class"]),
    ("spill", "spills", "Times that an operator ran out of memory and turned to disk", &[]),
];

type Labels = Vec<(&'static str, String)>;

struct Metrics {
    registry: Registry,
    /// In the order of [`COUNTED`].
    counters: Vec<Family<Labels, Counter>>,
    durations: Family<Labels, Histogram>,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let (mut registry, mut counters) = (Registry::with_prefix("bayou"), Vec::new());
    for (_, name, help, labels) in COUNTED {
        let counter = Family::<Labels, Counter>::default();
        // An alert on an increase needs the series to exist before its first event.
        let known: Vec<Labels> = match labels {
            [] => vec![Vec::new()],
            ["of"] => ["commit", "statement"].map(|of| vec![("of", of.to_owned())]).into(),
            _ => Vec::new(),
        };
        known.iter().for_each(|labels| drop(counter.get_or_create(labels)));
        registry.register(name, help, counter.clone());
        counters.push(counter);
    }
    let durations = Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(SECONDS));
    registry.register("statement_duration_seconds", "How long statements took", durations.clone());
    Metrics { registry, counters, durations }
});

pub(super) fn hear(event: &str, fields: &Fields) {
    // The encoder does not escape a label, and a script can choose an error's class.
    let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '_' };
    let label = |name: &&'static str| (*name, fields.text(name).chars().map(plain).collect());
    let labelled = |names: &[&'static str]| names.iter().map(label).collect::<Labels>();
    let mut counters = COUNTED.iter().zip(&METRICS.counters);
    if let Some(((.., labels), counter)) = counters.find(|((name, ..), _)| *name == event) {
        counter.get_or_create(&labelled(labels)).inc();
    }
    if event == "statement" {
        METRICS.durations.get_or_create(&labelled(&["kind"])).observe(fields.number("seconds"));
    }
}

/// Starts to answer, and gives the URL. It has a thread of its own, so that it still answers while
/// statements keep every core busy.
pub fn serve(host: &str, port: u16) -> Result<String> {
    let listener = std::net::TcpListener::bind((host, port)).map_err(|cause| {
        let message = format!(
            "Cannot offer metrics on {host}:{port}: {cause}. Choose another --metrics-host or \
             --metrics-port."
        );
        Error::storage("CONNECT.CANNOT_SERVE", message)
    })?;
    let url = format!("http://{}/metrics", listener.local_addr()?);
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let routes =
        Router::new().route("/metrics", get(async || ([(CONTENT_TYPE, OPEN_METRICS)], text())));
    let serving = async { axum::serve(TcpListener::from_std(listener)?, routes).await };
    std::thread::spawn(move || {
        if let Err(cause) = runtime.block_on(serving) {
            tracing::warn!("The metrics are no longer served: {cause}");
        }
    });
    Ok(url)
}

fn text() -> String {
    let mut text = String::new();
    // Writing to a string cannot fail.
    let _ = encode(&mut text, &METRICS.registry);
    text
}
