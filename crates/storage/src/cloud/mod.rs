//! S3, Azure and Google Cloud Storage. `object_store` speaks to them. Here are the settings that
//! it is built from, and the rules that hold for every request.

mod azure;
mod bucket;
mod failure;
mod google;
mod kept;
mod retries;
mod s3;
mod s3_credentials;
mod settings;
mod upload;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt, future};
use itertools::Itertools;
use object_store::path::Path;
use object_store::{
    ClientOptions, CopyOptions, Error as StoreError, GetOptions, GetRange, GetResult,
    GetResultPayload, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMode, PutOptions, PutPayload, PutResult, Result,
};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};

pub use self::bucket::shown;
pub(super) use self::bucket::{Bucket, Provider};
pub(super) use self::failure::unsent;
pub use self::kept::{Immutable, Listed};
use self::kept::{Kept, Key};
use self::retries::{Connector, retries};
pub use self::settings::storage_setting;
pub(super) use self::settings::{Layer, Settings};
pub use self::upload::uploads_settled;
use super::staged::hidden_name;
use crate::{Error, limits};

/// A store, and the endpoint that it was given if that is not its cloud's own.
type Built = (Box<dyn ObjectStore>, Option<url::Url>);

/// One bucket, reached with one set of credentials.
pub(super) struct Client {
    bucket: Bucket,
    store: Box<dyn ObjectStore>,
    endpoint: Option<url::Url>,
    requests: Semaphore,
    /// In microseconds, of its quickest reply. A mean would grow with the requests that it called for.
    latency: AtomicU64,
    honours_conditions: OnceCell<()>,
    kept: Mutex<Kept>,
}

/// The store is left out, since it would show its credentials.
impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({})", self.bucket)
    }
}

fn client_options() -> ClientOptions {
    ClientOptions::new().with_timeout(limits::REQUEST_TIMEOUT)
}

fn misconfigured(bucket: &Bucket, cause: &StoreError) -> Error {
    let message = format!("The settings for {bucket} do not work: {}", failure::summary(cause));
    Error::storage("INVALID_STORAGE_SETTING", message)
}

impl Client {
    pub async fn new(bucket: Bucket, settings: &Settings) -> crate::Result<Self> {
        let (store, endpoint) = match bucket.provider {
            Provider::S3 => Box::pin(s3::build(&bucket, settings)).await?,
            Provider::Azure => azure::build(&bucket, settings)?,
            Provider::Google => google::build(&bucket, settings)?,
        };
        let requests = Semaphore::new(limits::BUCKET_REQUESTS);
        Ok(Self {
            bucket,
            store,
            endpoint,
            requests,
            latency: u64::MAX.into(),
            honours_conditions: OnceCell::new(),
            kept: Mutex::default(),
        })
    }

    async fn request<T>(&self, key: &Path, request: impl Future<Output = Result<T>>) -> Result<T> {
        let _permit = self.requests.acquire().await;
        let (started, reply) = (Instant::now(), request.await);
        self.note_reply(started);
        reply.map_err(|error| self.cleaned(error, key))
    }

    fn note_reply(&self, sent: Instant) {
        self.latency.fetch_min(sent.elapsed().as_micros() as u64, Ordering::Relaxed);
    }

    pub fn requests_ahead(&self) -> usize {
        let wanted =
            self.latency.load(Ordering::Relaxed) / limits::LATENCY_PER_REQUEST.as_micros() as u64;
        wanted.clamp(limits::LEAST_REQUESTS_AHEAD as u64, limits::BUCKET_REQUESTS as u64) as usize
    }

    fn cleaned(&self, error: StoreError, key: &Path) -> StoreError {
        failure::cleaned(error, &self.bucket, key.as_ref())
    }

    pub async fn put(&self, key: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        if let Some(endpoint) = self.endpoint.as_ref().filter(|_| opts.mode == PutMode::Create) {
            let probe = || self.probe(key, endpoint);
            self.honours_conditions.get_or_try_init(probe).await.map_err(unsent)?;
        }
        let is_kept =
            opts.mode == PutMode::Create && data.content_length() <= limits::KEPT_CREATED_BYTES;
        let put = self.send(key, data.clone(), opts).await?;
        if let Some(name) = Key::created(key, put.e_tag.as_deref()).filter(|_| is_kept) {
            self.kept.lock().put(name, None, &bytes::Bytes::from(data));
        }
        Ok(put)
    }

    async fn send(&self, key: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let is_create = opts.mode == PutMode::Create;
        let put = self.store.put_opts(key, data, opts).map_err(|error| match error {
            // Azure may say so of a name that is taken.
            StoreError::Precondition { path, source } if is_create => {
                StoreError::AlreadyExists { path, source }
            }
            other => other,
        });
        self.request(key, put).await
    }

    pub async fn copy(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.request(from, self.store.copy_opts(from, to, options)).await
    }

    /// Some look-alikes of S3 ignore the condition on a write, and one commit would then replace
    /// another. So before the first, an empty file beside it is created twice.
    async fn probe(&self, beside: &Path, endpoint: &url::Url) -> crate::Result<()> {
        let key = beside.parent().unwrap_or_default().join(hidden_name());
        let create = || self.send(&key, PutPayload::new(), PutMode::Create.into());
        let second = async {
            create().await?;
            create().await
        };
        let second = second.await;
        // One that stays is litter, which the clean-up of the log removes.
        // A store may close the connection on which it refused, and the client then does not retry.
        let delete = || self.request(&key, self.store.delete(&key));
        let deletion = async { if delete().await.is_ok() { Ok(()) } else { delete().await } };
        let _ = tokio::time::timeout(limits::LITTER_PATIENCE, deletion).await;
        match second {
            Err(StoreError::AlreadyExists { .. }) => Ok(()),
            Err(error) if !is_unimplemented(&error) => Err(error.into()),
            _ => Err(Error::unsupported(
                "UNSUPPORTED_FILE_SYSTEM.CONDITIONAL_WRITE",
                format!(
                    "The store of {} at {endpoint} has no conditional writes, so one commit could \
                     replace another. Bayou only reads tables there. Upgrade it, or use another.",
                    self.bucket
                ),
            )),
        }
    }

    pub async fn upload(self: Arc<Self>, key: Path) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(upload::Upload::start(self, key).await?))
    }

    pub async fn get(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        let known = |name: &Key| self.kept.lock().get(name);
        let (meta, range, bytes) =
            match (options.range.clone(), options.extensions.get(), options.extensions.get()) {
                (Some(GetRange::Bounded(range)), Some(mark), _) => {
                    let name = Key::Range(key.clone(), *mark, range.clone());
                    if let Some((Some(meta), bytes)) = known(&name) {
                        (meta, range, bytes)
                    } else {
                        let reply = self.fetch(key, options).await?;
                        let (meta, bytes) = (reply.meta.clone(), reply.bytes().await?);
                        if bytes.len() as u64 == range.end - range.start {
                            self.kept.lock().put(name, Some(meta.clone()), &bytes);
                        }
                        (meta, range, bytes)
                    }
                }
                (None, _, Some(Listed(meta)))
                    if let Some((_, bytes)) =
                        Key::created(key, meta.e_tag.as_deref()).as_ref().and_then(known)
                        && bytes.len() as u64 == meta.size =>
                {
                    (meta.clone(), 0..meta.size, bytes)
                }
                _ => return self.fetch(key, options).await,
            };
        let payload = GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed());
        Ok(GetResult { payload, meta, range, attributes: Default::default() })
    }

    /// A range is fetched whole while it holds its place among the requests. A whole object may
    /// be read at its reader's pace, so it gives up its place once the reply begins.
    async fn fetch(&self, key: &Path, options: GetOptions) -> Result<GetResult> {
        if key.is_root() {
            let (path, source) = (self.bucket.to_string(), "a bucket is not a file".into());
            return Err(StoreError::NotFound { path, source });
        }
        let is_range = options.range.is_some();
        let fetch = async {
            let reply = self.store.get_opts(key, options).await?;
            let meta = self.mounted(reply.meta.clone())?;
            let (range, attributes) = (reply.range.clone(), reply.attributes.clone());
            let body = match is_range {
                true => stream::iter([Ok(reply.bytes().await?)]).boxed(),
                false => reply.into_stream(),
            };
            let (bucket, key) = (self.bucket.clone(), key.clone());
            let body = body.map_err(move |error| failure::cleaned(error, &bucket, key.as_ref()));
            Ok(GetResult {
                payload: GetResultPayload::Stream(body.boxed()),
                meta,
                range,
                attributes,
            })
        };
        self.request(key, fetch).await
    }

    fn mounted(&self, meta: ObjectMeta) -> Result<ObjectMeta> {
        Ok(ObjectMeta { location: self.bucket.path_of(&meta.location)?, ..meta })
    }

    pub fn list(
        self: Arc<Self>,
        folder: Path,
        offset: Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let files = match offset.is_root() {
            true => self.store.list(Some(&folder)),
            false => self.store.list_with_offset(Some(&folder), &offset),
        };
        // Hadoop marks a folder with an empty object, and not every store heeds an offset.
        let own = folder.clone();
        let files =
            files.try_filter(move |f| future::ready(f.location != own && f.location > offset));
        files.map(move |file| self.mounted(file.map_err(|e| self.cleaned(e, &folder))?)).boxed()
    }

    pub async fn children(&self, folder: &Path) -> Result<ListResult> {
        let found = self.request(folder, self.store.list_with_delimiter(Some(folder))).await?;
        let folders = found.common_prefixes.iter().map(|key| self.bucket.path_of(key));
        let files = found.objects.into_iter().filter(|file| file.location != *folder);
        Ok(ListResult {
            common_prefixes: folders.collect::<Result<_>>()?,
            objects: files.map(|file| self.mounted(file)).collect::<Result<_>>()?,
        })
    }

    /// In as few requests as the cloud allows. A reply that succeeds as a whole may still say, of
    /// some files, that the store is busy.
    pub async fn delete(&self, mut keys: Vec<Path>) -> Vec<Result<Path>> {
        let folder = keys.first().and_then(Path::parent).unwrap_or_default();
        let ([mut pause, longest], started) = (limits::DELETE_PAUSES, Instant::now());
        let mut outcomes = Vec::new();
        loop {
            let deleted = self.store.delete_stream(stream::iter(keys.clone()).map(Ok).boxed());
            let (done, failed): (HashSet<_>, Vec<_>) =
                deleted.collect::<Vec<_>>().await.into_iter().partition_result();
            outcomes.extend(done.iter().map(|key| self.bucket.path_of(key)));
            if !failed.iter().any(is_busy) || started.elapsed() > limits::REQUEST_DEADLINE {
                outcomes.extend(failed.into_iter().map(|error| Err(self.cleaned(error, &folder))));
                return outcomes;
            }
            keys.retain(|key| !done.contains(key));
            tokio::time::sleep(pause).await;
            pause = longest.min(pause * 2);
        }
    }
}

/// Whether this is one file's part of a reply. A request that fails has been tried again already.
fn is_busy(error: &StoreError) -> bool {
    let text = error.to_string();
    let codes = ["SlowDown", "InternalError", "ServiceUnavailable", "code: 503", "code: 500"];
    !text.contains("Error performing") && codes.iter().any(|code| text.contains(code))
}

fn is_unimplemented(error: &StoreError) -> bool {
    ["NotImplemented", "code: 501"].iter().any(|code| error.to_string().contains(code))
}
