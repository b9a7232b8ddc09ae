//! Decoding on every core, off the async runtime's own threads.

use std::sync::LazyLock;

use futures::stream::{self, BoxStream, StreamExt};

use crate::Result;

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Work that `is_brief` takes less time than waking another thread.
pub(crate) async fn run_unless<T: Send + 'static>(
    is_brief: bool,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if is_brief { work() } else { run(work).await }
}

/// Applies `work` to each item and yields the results in order. A few more items than cores are
/// in flight, so that one slow item idles nobody.
pub(crate) fn map<I: Send + 'static, T: Send + 'static>(
    items: Vec<I>,
    work: impl Fn(I) -> Result<T> + Clone + Send + 'static,
) -> BoxStream<'static, Result<T>> {
    let start = move |item| {
        let work = work.clone();
        run(move || work(item))
    };
    stream::iter(items).map(start).buffered(*CORES * 2).boxed()
}
