//! The local disk and every bucket as one object store, seen with one set of credentials.
//!
//! A bucket's client is built at its first request, so a process that stays local pays nothing.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use lru::LruCache;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore,
    ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::LocalStore;
use super::cloud::{Bucket, Client, Provider, Settings, shown, unsent};
use crate::{Error, limits};

/// Only equal settings share a client, and so its credentials.
type Clients = LruCache<(Bucket, Arc<Settings>), Arc<OnceCell<Arc<Client>>>>;

#[derive(Clone)]
pub(super) struct Stores {
    pub settings: Arc<Settings>,
    clients: Arc<Mutex<Clients>>,
}

impl Default for Stores {
    fn default() -> Self {
        let clients = Arc::new(LruCache::sparse(limits::CACHED_CLIENTS).into());
        Self { settings: Arc::default(), clients }
    }
}

impl fmt::Debug for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stores({:?})", self.settings)
    }
}

impl fmt::Display for Stores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("stores")
    }
}

impl Stores {
    pub fn with(&self, settings: Settings) -> Self {
        Self { settings: Arc::new(settings), clients: self.clients.clone() }
    }

    /// The client for an object, and its key. `None` for a local file.
    async fn remote(&self, path: &Path) -> Result<Option<(Arc<Client>, Path)>> {
        let Some((bucket, key)) = Bucket::of_path(path) else { return Ok(None) };
        let cell = self.cell(bucket.clone());
        let build = || async { Client::new(bucket, &self.settings).await.map(Arc::new) };
        Ok(Some((cell.get_or_try_init(build).await.map_err(unsent)?.clone(), Path::parse(key)?)))
    }

    pub fn requests_ahead(&self, path: &Path) -> usize {
        let Some((bucket, _)) = Bucket::of_path(path) else { return 0 };
        self.cell(bucket).get().map_or(limits::BUCKET_REQUESTS, |client| client.requests_ahead())
    }

    fn cell(&self, bucket: Bucket) -> Arc<OnceCell<Arc<Client>>> {
        self.clients.lock().get_or_insert((bucket, self.settings.clone()), Arc::default).clone()
    }

    /// Deletes objects that are all in one bucket, or all local.
    async fn delete_together(self, paths: Vec<Path>) -> Result<BoxStream<'static, Result<Path>>> {
        let Some((client, _)) = self.remote(paths.first().unwrap_or(&Path::ROOT)).await? else {
            return Ok(LocalStore.delete_stream(stream::iter(paths).map(Ok).boxed()));
        };
        let keys = paths.iter().map(key_of).collect::<Result<_>>()?;
        Ok(stream::iter(client.delete(keys).await).boxed())
    }
}

fn key_of(path: &Path) -> Result<Path> {
    Ok(Path::parse(Bucket::of_path(path).map_or("", |(_, key)| key))?)
}

#[async_trait]
impl ObjectStore for Stores {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        match self.remote(path).await? {
            Some((client, key)) => client.put(&key, data, opts).await,
            None => LocalStore.put_opts(path, data, opts).await,
        }
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        opts: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        match self.remote(path).await? {
            Some((client, key)) => client.upload(key).await,
            None => LocalStore.put_multipart_opts(path, opts).await,
        }
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        match self.remote(path).await? {
            Some((client, key)) => client.get(&key, options).await,
            None => LocalStore.get_opts(path, options).await,
        }
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if Bucket::of_path(path).is_none() {
            return LocalStore.get_ranges(path, ranges).await;
        }
        let mut joined: Vec<Range<u64>> = Vec::new();
        for range in ranges.iter().sorted_by_key(|range| range.start) {
            match joined.last_mut() {
                Some(last)
                    if range.start < last.end
                        || (range.start - last.end <= limits::JOINED_GAP_BYTES
                            && range.end - last.start <= limits::JOINED_BYTES) =>
                {
                    last.end = last.end.max(range.end);
                }
                _ => joined.push(range.clone()),
            }
        }
        let replies =
            try_join_all(joined.iter().map(|range| self.get_range(path, range.clone()))).await?;
        let part = |range: &Range<u64>| {
            let at = joined.partition_point(|other| other.start <= range.start).saturating_sub(1);
            let [start, end] = [range.start, range.end].map(|it| (it - joined[at].start) as usize);
            (end <= replies[at].len()).then(|| replies[at].slice(start..end)).ok_or_else(|| {
                let message = format!("{} is shorter than the log says.", shown(path));
                unsent(Error::corrupt("FAILED_READ_FILE", message))
            })
        };
        ranges.iter().map(part).collect()
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let stores = self.clone();
        let runs = paths.try_chunks(limits::DELETES_AT_ONCE).map_err(|e| e.1).map_ok(|paths| {
            let runs = paths.into_iter().chunk_by(|path| Bucket::of_path(path).map(|(b, _)| b));
            stream::iter(runs.into_iter().map(|(_, run)| Ok(run.collect_vec())).collect_vec())
        });
        runs.try_flatten()
            .and_then(move |run| stores.clone().delete_together(run))
            .try_flatten()
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(prefix, &Path::ROOT)
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let (stores, folder) = (self.clone(), prefix.cloned().unwrap_or_default());
        let offset = offset.clone();
        let files = async move {
            Result::<_>::Ok(match stores.remote(&folder).await? {
                Some((client, key)) => client.list(key, key_of(&offset)?),
                None => LocalStore.list_with_offset(Some(&folder), &offset),
            })
        };
        stream::once(files).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        match self.remote(prefix.unwrap_or(&Path::ROOT)).await? {
            Some((client, key)) => client.children(&key).await,
            None => LocalStore.list_with_delimiter(prefix).await,
        }
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        let bucket = |path| Bucket::of_path(path).map(|(bucket, _)| bucket);
        match self.remote(from).await? {
            // Azure may answer before its copy is whole.
            Some((client, key))
                if bucket(from) == bucket(to)
                    && bucket(to).is_some_and(|it| it.provider != Provider::Azure) =>
            {
                client.copy(&key, &key_of(to)?, options).await
            }
            _ => super::local::copy(self, from, to, options).await,
        }
    }
}
