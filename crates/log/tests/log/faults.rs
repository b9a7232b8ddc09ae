//! A store that fails on cue.

use std::fmt;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bayou_log::{Action, Log, Transaction, Version};
use bayou_storage::Location;
use bayou_types::ErrorKind;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

use crate::fixture::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    PutLost,
    ReplyLost,
    /// The client's own retry met its first attempt.
    StoredButCalledTaken,
    PutDenied,
    /// Another writer takes the name a moment earlier.
    Outrun,
    GetThrottled,
}

#[derive(Debug, Default)]
struct Faulty {
    inner: InMemory,
    /// Each strikes the files whose names end so, that many times.
    faults: Mutex<Vec<(Fault, &'static str, usize)>>,
    gets: Mutex<Vec<String>>,
}

impl Faulty {
    fn plan(&self, fault: Fault, ending: &'static str, times: usize) {
        self.faults.lock().unwrap().push((fault, ending, times));
    }

    fn strikes(&self, fault: Fault, path: &Path) -> bool {
        let mut faults = self.faults.lock().unwrap();
        let due = faults
            .iter_mut()
            .find(|(f, end, left)| *f == fault && path.as_ref().ends_with(end) && *left > 0);
        due.map(|(.., left)| *left -= 1).is_some()
    }
}

fn timeout() -> Error {
    Error::Generic { store: "faulty", source: "timed out".into() }
}

impl fmt::Display for Faulty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("faulty")
    }
}

#[async_trait]
impl ObjectStore for Faulty {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        if self.strikes(Fault::PutLost, path) {
            return Err(timeout());
        }
        if self.strikes(Fault::PutDenied, path) {
            return Err(Error::PermissionDenied {
                path: path.to_string(),
                source: "denied".into(),
            });
        }
        if self.strikes(Fault::Outrun, path) {
            self.inner.put(path, r#"{"commitInfo":{}}"#.into()).await?;
        }
        if self.strikes(Fault::StoredButCalledTaken, path) {
            self.inner.put(path, data.clone()).await?;
        }
        let stored = self.inner.put_opts(path, data, opts).await;
        if self.strikes(Fault::ReplyLost, path) { Err(timeout()) } else { stored }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        opts: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(path, opts).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.gets.lock().unwrap().push(path.filename().unwrap().trim_start_matches('0').to_owned());
        if self.strikes(Fault::GetThrottled, path) {
            Err(timeout())
        } else {
            self.inner.get_opts(path, options).await
        }
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        self.inner.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.inner.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}

async fn table() -> (Table, Arc<Faulty>) {
    let store = Arc::new(Faulty::default());
    let log = Log::new(Location::new(store.clone(), "t".into(), "memory://bucket/t"));
    let table = Table { log, ..Table::absent() };
    table.create_with(metadata(&[("delta.checkpointInterval", "3")])).await.unwrap();
    (table, store)
}

async fn append(txn: Transaction) -> bayou_types::Result<Version> {
    txn.commit(operation("WRITE"), vec![Action::Add(file("x", "a"))]).await
}

#[tokio::test]
async fn a_commit_lands_once_whatever_becomes_of_one_request() {
    for fault in [Fault::PutLost, Fault::ReplyLost, Fault::StoredButCalledTaken] {
        for throttled_reads in [0, 1] {
            let (table, store) = table().await;
            store.plan(fault, "1.json", 1);
            store.plan(Fault::GetThrottled, "1.json", throttled_reads);
            assert_eq!(append(table.begin().await).await.unwrap(), Version(1), "{fault:?}");
            assert_eq!(table.reopen().await.unwrap().version(), Version(1), "{fault:?}");
        }
    }
}

#[tokio::test]
async fn an_outcome_that_cannot_be_read_is_unknown() {
    for fault in [Fault::PutLost, Fault::ReplyLost] {
        let (table, store) = table().await;
        store.plan(fault, "1.json", usize::MAX);
        store.plan(Fault::GetThrottled, "1.json", usize::MAX);
        assert_eq!(append(table.begin().await).await.unwrap_err().kind, ErrorKind::UnknownOutcome);
    }
}

#[tokio::test]
async fn a_denied_commit_is_a_plain_failure() {
    let (table, store) = table().await;
    store.plan(Fault::PutDenied, "1.json", 1);
    assert_eq!(append(table.begin().await).await.unwrap_err().kind, ErrorKind::Storage);
    assert!(table.live().await.is_empty());
}

#[tokio::test]
async fn an_append_retries_until_its_deadline() {
    let (mut table, store) = table().await;
    store.plan(Fault::Outrun, ".json", 4);
    assert_eq!(append(table.begin().await).await.unwrap(), Version(5));

    let minutes = AtomicI64::new(0);
    table.log = table.log.with_clock(move || minutes.fetch_add(4, Ordering::Relaxed) * 60_000);
    store.plan(Fault::Outrun, ".json", usize::MAX);
    assert_eq!(class(append(table.begin().await).await), "DELTA_MAX_COMMIT_RETRIES_EXCEEDED");
}

#[tokio::test]
async fn a_failed_checkpoint_or_hint_does_not_fail_the_commit() {
    for ending in ["checkpoint.parquet", "_last_checkpoint"] {
        let (table, store) = table().await;
        store.plan(Fault::PutLost, ending, usize::MAX);
        for path in ["a", "b", "c"] {
            table.append(path).await;
        }
        assert_eq!(table.live().await, ["a", "b", "c"]);
    }
}

#[tokio::test]
async fn a_failed_read_is_never_the_end_of_the_log() {
    let (table, store) = table().await;
    for path in ["a", "b", "c", "d", "e"] {
        table.append(path).await;
    }
    for ending in ["3.checkpoint.parquet", "4.json", "5.json"] {
        store.plan(Fault::GetThrottled, ending, 1);
        assert_eq!(table.reopen().await.unwrap_err().kind, ErrorKind::Storage);
        assert_eq!(table.live().await.len(), 5);
    }
}

#[tokio::test]
async fn a_cached_snapshot_advances_by_the_new_commits_only() {
    let (table, store) = table().await;
    for path in ["a", "b", "c", "d"] {
        table.append(path).await;
    }
    table.append("e").await;
    store.gets.lock().unwrap().clear();
    assert_eq!(paths(&table.log.snapshot().await.unwrap(), None).await.len(), 5);
    assert_eq!(*store.gets.lock().unwrap(), ["5.json", "5.crc"]);
}
