//! A runtime and a warehouse for each test.

use bayou_session::limits::STACK_BYTES;
use bayou_session::{Rows, Session, Warehouse, render};
use bayou_types::Result;
use futures::TryStreamExt;
use tempfile::TempDir;

/// Runs `test` on threads whose stacks hold deep plans.
pub fn run<T: Send + 'static>(test: impl Future<Output = T> + Send + 'static) -> T {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.thread_stack_size(STACK_BYTES).enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(test)).unwrap()
}

/// Runs a test on one thread, in a time that passes only while all of its tasks sleep.
pub fn run_paused<F: Future<Output: Send>>(test: impl FnOnce() -> F + Send) -> F::Output {
    let run = || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.enable_time().start_paused(true).build().unwrap().block_on(test())
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run);
        thread.unwrap().join().unwrap()
    })
}

pub fn number_from_env(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

pub struct Fixture {
    pub folder: TempDir,
    pub warehouse: Warehouse,
}

impl Fixture {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let warehouse = Warehouse::open(folder.path().join("warehouse").to_str().unwrap(), None);
        Self { warehouse: warehouse.unwrap(), folder }
    }

    /// A new session in UTC.
    pub fn session(&self) -> Session {
        let zone = ("spark.sql.session.timeZone".to_owned(), "UTC".to_owned());
        Session::new(&self.warehouse).configured([&zone]).unwrap()
    }
}

/// Each row as a JSON object.
pub async fn json_rows(mut rows: Rows) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    while let Some(batch) = rows.try_next().await? {
        let text = String::from_utf8(render::json_lines(&batch, rows.time_zone())?).unwrap();
        lines.extend(text.split_terminator('\n').map(str::to_owned));
    }
    Ok(lines)
}
