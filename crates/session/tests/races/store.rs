//! The local disk, with a place to step in before a put.

use std::fmt;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bayou_storage::LocalStore;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};

#[derive(Default)]
pub struct Hooked {
    hook: Mutex<Option<(&'static str, BoxFuture<'static, ()>)>>,
    deletion_hook: Mutex<Option<BoxFuture<'static, ()>>>,
    pub refuses_deletions: AtomicBool,
}

impl Hooked {
    /// Runs `hook` before the next put of a path that holds `part`.
    pub fn before_put(&self, part: &'static str, hook: impl Future<Output = ()> + Send + 'static) {
        *self.hook.lock().unwrap() = Some((part, hook.boxed()));
    }

    pub fn before_deletion(&self, hook: impl Future<Output = ()> + Send + 'static) {
        *self.deletion_hook.lock().unwrap() = Some(hook.boxed());
    }

    pub fn has_fired(&self) -> bool {
        self.hook.lock().unwrap().is_none()
    }
}

impl fmt::Debug for Hooked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Hooked")
    }
}

impl fmt::Display for Hooked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[async_trait]
impl ObjectStore for Hooked {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        let due = self.hook.lock().unwrap().take_if(|(part, _)| path.as_ref().contains(*part));
        if let Some((_, hook)) = due {
            hook.await;
        }
        LocalStore.put_opts(path, data, opts).await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        opts: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        LocalStore.put_multipart_opts(path, opts).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        LocalStore.get_opts(path, options).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        if !self.refuses_deletions.load(Ordering::SeqCst) {
            let hook = futures::stream::iter(self.deletion_hook.lock().unwrap().take());
            let nothing = hook.filter_map(|hook| hook.map(|()| None));
            return LocalStore.delete_stream(nothing.chain(paths).boxed());
        }
        paths.map(|_| Err(Error::Generic { store: "hooked", source: "refused".into() })).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        LocalStore.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        LocalStore.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        LocalStore.copy_opts(from, to, options).await
    }
}
