//! The local disk as an object store whose writes survive a power cut.
//!
//! `object_store`'s own never calls fsync. Here a write costs two, one for the bytes and one for
//! the name, plus one for each folder that it has to make.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::{fmt, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{
    Attributes, CopyMode, CopyOptions, Error, GetOptions, GetRange, GetResult, GetResultPayload,
    ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result, UploadPart,
};

use super::folders::{self, on_disk};
use super::staged::{self, Staged};
use crate::limits;

const STORE: &str = "local";
const UNSYNCED: &str = "local (written but not synced)";
const WRITTEN: PutResult = PutResult { e_tag: None, version: None };

/// In a put's extensions: the file is only a hint, so it is not worth an fsync.
#[derive(Clone, Copy, Debug)]
pub struct Disposable;

/// In a put's extensions: nothing reads the file until a commit lists it. So it takes its name
/// before its first fsync, which on most file systems then leaves the second little to do.
#[derive(Clone, Copy, Debug)]
pub struct Unlisted;

/// Whether a failed put has certainly not created its file, and never will.
pub fn left_nothing(error: &Error) -> bool {
    matches!(
        error,
        Error::Generic { store: STORE, .. }
            | Error::NotFound { .. }
            | Error::NotImplemented { .. }
            | Error::NotSupported { .. }
            | Error::PermissionDenied { .. }
            | Error::Unauthenticated { .. }
    )
}

/// Whether a failed put has created its file, which a power cut could still take away.
pub fn left_unsynced(error: &Error) -> bool {
    matches!(error, Error::Generic { store: UNSYNCED, .. })
}

/// The whole file system: the object `a/b` is the file `/a/b`.
#[derive(Clone, Copy, Debug, Default)]
pub struct LocalStore;

impl fmt::Display for LocalStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(STORE)
    }
}

#[async_trait]
impl ObjectStore for LocalStore {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        blocking(path, move |path| {
            let staged = Staged::create(on_disk(path)).map_err(failed("write", path))?;
            staged.write_at(0, &data).map_err(failed("write", path))?;
            publish(&staged, path, &opts)
        })
        .await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let create = |path: &Path| Staged::create(on_disk(path)).map_err(failed("write", path));
        let staged = Arc::new(blocking(path, create).await?);
        let options = PutOptions { extensions: options.extensions, ..PutOptions::default() };
        Ok(Box::new(Upload { staged, path: path.clone(), length: 0, options }))
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let (file, meta) = open(path).map_err(failed("read", path))?;
        options.check_preconditions(&meta)?;
        let range = options.range.map_or(Ok(0..meta.size), |range| within(&range, &meta))?;
        let payload = if options.head
            || range.is_empty()
            || range.end - range.start > limits::EAGER_READ_BYTES
        {
            GetResultPayload::File(file, on_disk(path))
        } else {
            let bytes = read(file, &meta, std::slice::from_ref(&range)).await?;
            GetResultPayload::Stream(stream::iter(bytes).map(Ok).boxed())
        };
        Ok(GetResult { payload, meta, range, attributes: Attributes::default() })
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let (file, meta) = open(path).map_err(failed("read", path))?;
        read(file, &meta, ranges).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let delete = |path: Result<Path>| {
            let path = path?;
            fs::remove_file(on_disk(&path)).map_err(failed("delete", &path))?;
            Ok(path)
        };
        let start = move |paths: Vec<_>| async move {
            let deleted =
                tokio::task::spawn_blocking(move || paths.into_iter().map(delete).collect());
            stream::iter(deleted.await.unwrap_or_else(|error| vec![Err(error.into())]))
        };
        paths
            .ready_chunks(limits::LOCAL_DELETES_TOGETHER)
            .map(start)
            .buffered(limits::LOCAL_DELETES)
            .flatten()
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.list_with_offset(prefix, &Path::default())
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, Result<ObjectMeta>> {
        let offset = offset.clone();
        let files = blocking(&prefix.cloned().unwrap_or_default(), move |folder| {
            folders::descendants(folder, offset.as_ref()).map_err(failed("list", folder))
        });
        stream::once(files).map_ok(|files| stream::iter(files).map(Ok)).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let list = |folder: &Path| folders::children(folder, "").map_err(failed("list", folder));
        blocking(&prefix.cloned().unwrap_or_default(), list).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        copy(self, from, to, options).await
    }
}

pub(super) async fn rename(from: &Path, to: &Path) -> Result<()> {
    let to = on_disk(to);
    blocking(from, move |from| staged::rename(&on_disk(from), &to).map_err(failed("move", from)))
        .await
}

/// A copy by way of memory, which is as durable as any put and works between two stores.
pub(super) async fn copy(
    store: &impl ObjectStore,
    from: &Path,
    to: &Path,
    options: CopyOptions,
) -> Result<()> {
    let mode = match options.mode {
        CopyMode::Overwrite => PutMode::Overwrite,
        CopyMode::Create => PutMode::Create,
    };
    let bytes = store.get(from).await?.bytes().await?;
    store.put_opts(to, bytes.into(), mode.into()).await.map(drop)
}

/// Parts go straight to their place in the staged file, in any order.
#[derive(Debug)]
struct Upload {
    staged: Arc<Staged>,
    path: Path,
    length: u64,
    options: PutOptions,
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, data: PutPayload) -> UploadPart {
        let (staged, offset) = (self.staged.clone(), self.length);
        self.length += data.content_length() as u64;
        // A large file goes to the disk while it is made, and not all at once when it is complete.
        let flushes = offset / limits::UNFLUSHED_BYTES < self.length / limits::UNFLUSHED_BYTES;
        let write = move |path: &Path| {
            let written = staged.write_at(offset, &data);
            written
                .and_then(|()| if flushes { staged.sync() } else { Ok(()) })
                .map_err(failed("write", path))
        };
        blocking(&self.path, write).boxed()
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let (staged, options) = (self.staged.clone(), self.options.clone());
        blocking(&self.path, move |path| publish(&staged, path, &options)).await
    }

    async fn abort(&mut self) -> Result<()> {
        self.staged.discard();
        Ok(())
    }
}

impl Drop for Upload {
    /// A part in flight holds the staged file too, and the process may exit before it lets go.
    fn drop(&mut self) {
        self.staged.discard();
    }
}

fn publish(staged: &Staged, path: &Path, options: &PutOptions) -> Result<PutResult> {
    let durable = options.extensions.get::<Disposable>().is_none();
    let is_unlisted = options.extensions.get::<Unlisted>().is_some();
    if durable && !is_unlisted {
        staged.sync().map_err(failed("write", path))?;
    }
    let named = match options.mode {
        PutMode::Overwrite => staged.replace_target(),
        PutMode::Create => staged.create_target(),
        PutMode::Update(_) => Err(io::ErrorKind::Unsupported.into()),
    };
    named.map_err(failed("write", path))?;
    if durable {
        let synced = if is_unlisted { staged.sync() } else { Ok(()) };
        synced.and_then(|()| staged.sync_folder()).map_err(|error| Error::Generic {
            store: UNSYNCED,
            source: format!("Cannot sync /{path} and its folder: {error}").into(),
        })?;
    }
    Ok(WRITTEN)
}

fn open(path: &Path) -> io::Result<(File, ObjectMeta)> {
    let file = File::open(on_disk(path))?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    Ok((file, folders::describe(path.clone(), &metadata)?))
}

/// Bytes that the system has in memory are read here and now. That takes less time than waking
/// another thread, and leaves no freed buffers in that thread's heap.
async fn read(file: File, meta: &ObjectMeta, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let (mut pieces, mut waiting) = (Vec::new(), Vec::new());
    for range in ranges {
        let range = within(&range.clone().into(), meta)?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        if !waiting.is_empty() || !read_if_cached(&file, &mut bytes, range.start) {
            waiting.push((bytes, range.start));
        } else {
            pieces.push(bytes.into());
        }
    }
    if waiting.is_empty() {
        return Ok(pieces);
    }
    blocking(&meta.location, move |path| {
        for (mut bytes, start) in waiting {
            file.read_exact_at(&mut bytes, start).map_err(failed("read", path))?;
            pieces.push(bytes.into());
        }
        Ok(pieces)
    })
    .await
}

#[cfg(target_os = "linux")]
fn read_if_cached(file: &File, bytes: &mut [u8], start: u64) -> bool {
    use rustix::io::{ReadWriteFlags, preadv2};
    let wanted = bytes.len();
    preadv2(file, &mut [io::IoSliceMut::new(bytes)], start, ReadWriteFlags::NOWAIT) == Ok(wanted)
}

#[cfg(not(target_os = "linux"))]
fn read_if_cached(_: &File, _: &mut [u8], _: u64) -> bool {
    false
}

fn within(range: &GetRange, meta: &ObjectMeta) -> Result<Range<u64>> {
    range.as_range(meta.size).map_err(|e| failed("read", &meta.location)(io::Error::other(e)))
}

fn failed(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        let path = format!("/{path}");
        if error.kind() == io::ErrorKind::AlreadyExists {
            Error::AlreadyExists { path, source: error.into() }
        } else if verb != "write" && folders::is_absent(&error) {
            Error::NotFound { path, source: error.into() }
        } else {
            Error::Generic { store: STORE, source: format!("Cannot {verb} {path}: {error}").into() }
        }
    }
}

fn blocking<T, F>(path: &Path, work: F) -> impl Future<Output = Result<T>> + use<T, F>
where
    T: Send + 'static,
    F: FnOnce(&Path) -> Result<T> + Send + 'static,
{
    let path = path.clone();
    async move { tokio::task::spawn_blocking(move || work(&path)).await? }
}
