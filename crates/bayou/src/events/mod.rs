//! What the lower layers say through `tracing`, and who listens: the log, the progress bar and the
//! metrics. An event is known by its name.
//!
//! | Name | Fields |
//! |---|---|
//! | `statement` | `kind`, `outcome`, `class`, `seconds` |
//! | `commit`, `conflict`, `unclear` | `table`, and `operation` or `class` |
//! | `retry` | `of` |
//! | `failure` | `class` |
//! | `spill` | `operator` |
//! | `rows_read`, `rows_written`, `files_rewritten`, `files_deleted`, `files_checked` | `total` or `done`, which add up |

pub mod metrics;
pub mod progress;

use std::fmt;
use std::io::{self, IsTerminal};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, fmt as log};

/// The start of every crate's name. Libraries are heard only when they warn, since the details
/// that they log may hold credentials.
const OURS: &str = "bayou";

/// Logs from `level` up. A server's log has times, and its events are counted.
pub fn listen(level: Level, is_server: bool) {
    let ours = |level| Targets::new().with_target(OURS, level);
    let lines = log::layer().with_target(false).with_writer(|| {
        progress::erase();
        io::stderr()
    });
    // A log that cannot be written must not stop the work.
    let lines = lines.log_internal_errors(false);
    let lines = if is_server { lines.boxed() } else { lines.without_time().boxed() };
    let listener = match is_server {
        true => Listener(metrics::hear).with_filter(ours(Level::DEBUG)),
        false if io::stderr().is_terminal() => {
            Listener(progress::hear).with_filter(ours(Level::TRACE))
        }
        false => Listener(progress::hear).with_filter(ours(Level::INFO)),
    };
    let lines = lines.with_filter(ours(level).with_default(level.min(Level::WARN)));
    tracing_subscriber::registry().with(lines).with(listener).init();
}

struct Listener(fn(&str, &Fields));

impl<S: Subscriber> Layer<S> for Listener {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        self.0(event.metadata().name(), &fields);
    }
}

#[derive(Default)]
struct Fields {
    texts: Vec<(&'static str, String)>,
    numbers: Vec<(&'static str, f64)>,
}

impl Fields {
    fn text(&self, name: &str) -> &str {
        self.texts.iter().find(|(known, _)| *known == name).map_or("", |(_, text)| text)
    }

    fn number(&self, name: &str) -> f64 {
        self.numbers.iter().find(|(known, _)| *known == name).map_or(0.0, |(_, number)| *number)
    }
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, text: &str) {
        self.texts.push((field.name(), text.to_owned()));
    }

    fn record_f64(&mut self, field: &Field, number: f64) {
        self.numbers.push((field.name(), number));
    }

    fn record_i64(&mut self, field: &Field, number: i64) {
        self.record_f64(field, number as f64);
    }

    fn record_u64(&mut self, field: &Field, number: u64) {
        self.record_f64(field, number as f64);
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}
