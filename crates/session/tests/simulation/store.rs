//! An object store in memory that delays, fails, loses replies and kills its callers.
//!
//! Time passes in ticks, and each process has a moment of its own within a tick. What happens to a
//! call follows from the seed, the process, the tick and the file's name without its random parts.
//! So neither the order in which tasks happen to run nor a random backoff, which is shorter than
//! the gap between two moments, can change a history.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::DateTime;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload,
    PutResult, Result,
};
use tokio::time::{Instant, sleep};

pub const TICK: Duration = Duration::from_secs(20);
pub const MOMENT: Duration = Duration::from_secs(4);
pub const DAY: i64 = 86_400_000;
/// Noon on a day in 2001, in milliseconds.
const EPOCH: i64 = 11_500 * DAY + DAY / 2;

/// A broken promise, which the checks must notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// A put replaces the file that it was to leave alone.
    NoConditionalPut,
    /// A writer whose reply was lost takes its own commit for another's.
    OwnCommitUnrecognised,
    /// A listing lags behind the newest commit.
    StaleListing,
    /// VACUUM takes new data files for old ones.
    YoungFilesLookOld,
    /// Data files outlive their deletion.
    NothingDeleted,
    /// A transaction does not note what it read. This one is planted in the direct driver.
    ReadsNotNoted,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Refused,
    ReplyLost,
    /// The client's own retry meets its first attempt.
    SentTwice,
    /// The caller gives up, and the request arrives later.
    Late,
    CrashBefore,
    CrashAfter,
}

#[derive(Debug)]
pub struct World {
    seed: u64,
    pub bug: Option<Bug>,
    started: Instant,
    pub files: InMemory,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
pub struct State {
    /// How many calls in a thousand meet a fault.
    pub fault_rate: u64,
    pub days: i64,
    /// The `userMetadata` of each commit that was ever stored, by version.
    pub commits: BTreeMap<usize, Option<usize>>,
    /// How many faults of each kind have struck, and files of each kind been deleted.
    pub events: BTreeMap<String, usize>,
    written: HashMap<Path, i64>,
}

impl World {
    pub fn new(seed: u64, bug: Option<Bug>) -> Arc<Self> {
        let (started, files) = (Instant::now(), InMemory::new());
        Arc::new(Self { seed, bug, started, files, state: Mutex::default() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn tick(&self) -> u32 {
        (self.started.elapsed().as_secs() / TICK.as_secs()) as u32
    }

    /// How long it is until the moment of `process`, so many ticks after the next.
    pub fn until(&self, ticks: u32, process: u32) -> Duration {
        TICK * (self.tick() + 1 + ticks) + MOMENT * process - self.started.elapsed()
    }

    /// The time that tables see.
    pub fn now(&self) -> i64 {
        EPOCH + self.state().days * DAY + i64::from(self.tick()) * 10
    }

    pub fn version(&self) -> usize {
        self.state().commits.last_key_value().map_or(0, |(version, _)| *version)
    }

    pub fn note(&self, event: impl Into<String>) {
        *self.state().events.entry(event.into()).or_default() += 1;
    }

    /// A number that follows from the seed and from `what`.
    pub fn draw(&self, what: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, what).hash(&mut hasher);
        hasher.finish()
    }

    async fn put(&self, path: &Path, data: PutPayload, mut opts: PutOptions) -> Result<PutResult> {
        if self.bug == Some(Bug::NoConditionalPut) {
            opts.mode = PutMode::Overwrite;
        }
        let stored = self.files.put_opts(path, data.clone(), opts).await?;
        let now = self.now();
        self.state().written.insert(path.clone(), now);
        if let Some(version) = commit_version(path) {
            let bytes = Bytes::from(data);
            let first = bytes.split(|byte| *byte == b'\n').next().unwrap();
            let first: serde_json::Value = serde_json::from_slice(first).unwrap();
            let tag = first["commitInfo"]["userMetadata"].as_str().map(|tag| tag.parse().unwrap());
            self.state().commits.insert(version, tag);
        }
        Ok(stored)
    }

    fn dated(&self, mut file: ObjectMeta) -> ObjectMeta {
        let looks_old = self.bug == Some(Bug::YoungFilesLookOld) && is_data(&file.location);
        let millis = if looks_old { 0 } else { self.state().written[&file.location] };
        file.last_modified = DateTime::from_timestamp_millis(millis).unwrap();
        file
    }
}

fn commit_version(path: &Path) -> Option<usize> {
    path.as_ref().split_once("_delta_log/")?.1.strip_suffix(".json")?.parse().ok()
}

fn is_data(path: &Path) -> bool {
    !path.as_ref().contains("_delta_log") && !path.as_ref().contains("bayou")
}

/// One process's way to the store. Once it has crashed, nothing gets through.
#[derive(Clone, Debug)]
pub struct Connection {
    pub world: Arc<World>,
    process: u32,
    seen: Arc<Mutex<Seen>>,
}

/// What has befallen a connection.
#[derive(Debug, Default)]
pub struct Seen {
    pub crashed: bool,
    pub struck: bool,
    /// A put or a deletion met a fault.
    pub struck_writing: bool,
    pub data_files: Vec<Path>,
    unanswered: Option<Path>,
}

impl Connection {
    pub fn new(world: &Arc<World>, process: u32) -> Self {
        Self { world: world.clone(), process, seen: Arc::default() }
    }

    /// What has befallen it since the last look.
    pub fn take_seen(&self) -> Seen {
        let mut seen = self.seen();
        let next = Seen { crashed: seen.crashed, ..Seen::default() };
        std::mem::replace(&mut *seen, next)
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    /// Waits until the call reaches the store, and says what goes wrong with it.
    async fn travel(&self, verb: &'static str, path: &Path) -> Option<Fault> {
        let (world, tick) = (&self.world, self.world.tick());
        let name = path.filename().unwrap_or_default();
        let is_named = !is_data(path) && !name.contains('-');
        let draw = world.draw((self.process, tick, verb, is_named.then_some(name)));
        // How a scan shares out its reads depends on the files' random names, so they take no time.
        if verb != "get" || !is_data(path) {
            let ticks = if draw.is_multiple_of(16) { 11 } else { (draw >> 4) as u32 % 2 };
            sleep(world.until(ticks, self.process)).await;
        }
        if self.seen().crashed {
            return Some(Fault::CrashBefore);
        }
        // Most of what can go wrong goes wrong around a commit.
        let weight = if commit_version(path).is_some() && verb == "put" { 10 } else { 1 };
        if (draw >> 8) % 1000 >= world.state().fault_rate * weight {
            return None;
        }
        use Fault::*;
        let faults: &[Fault] = match verb {
            "put" => &[Refused, ReplyLost, ReplyLost, SentTwice, Late, CrashBefore, CrashAfter],
            "delete" => &[Refused, ReplyLost, CrashBefore, CrashAfter],
            _ => &[Refused, Refused, Refused, CrashBefore],
        };
        let (fault, mut seen) = (faults[(draw >> 32) as usize % faults.len()], self.seen());
        world.note(format!("{fault:?}"));
        seen.struck = true;
        seen.struck_writing |= matches!(verb, "put" | "delete");
        seen.crashed = matches!(fault, CrashBefore | CrashAfter);
        Some(fault)
    }

    async fn delete_one(self, path: Path) -> Result<Path> {
        let fault = self.travel("delete", &path).await;
        if matches!(fault, Some(Fault::Refused | Fault::CrashBefore)) {
            return Err(timeout());
        }
        if self.world.bug != Some(Bug::NothingDeleted) || !is_data(&path) {
            self.world.files.delete(&path).await?;
        }
        if commit_version(&path).is_some() {
            self.world.note("log cleaned");
        } else if is_data(&path) && !self.seen().data_files.contains(&path) {
            self.world.note("vacuumed");
        }
        fault.map_or(Ok(path), |_| Err(timeout()))
    }

    async fn list_all(self, prefix: Path) -> Result<Vec<ObjectMeta>> {
        if self.travel("list", &prefix.clone().join("_delta_log")).await.is_some() {
            return Err(timeout());
        }
        let world = &self.world;
        let mut files: Vec<_> = world.files.list(Some(&prefix)).try_collect().await?;
        if world.bug == Some(Bug::StaleListing) && world.draw(world.tick()).is_multiple_of(4) {
            let newest = Some(world.version().max(2));
            files.retain(|file| commit_version(&file.location) != newest);
        }
        Ok(files.into_iter().map(|file| world.dated(file)).collect())
    }
}

fn timeout() -> Error {
    Error::Generic { store: "simulated", source: "timed out".into() }
}

impl fmt::Display for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.process)
    }
}

#[async_trait]
impl ObjectStore for Connection {
    async fn put_opts(&self, path: &Path, data: PutPayload, opts: PutOptions) -> Result<PutResult> {
        self.seen().data_files.extend(is_data(path).then(|| path.clone()));
        let (fault, world) = (self.travel("put", path).await, self.world.clone());
        match fault {
            None => return world.put(path, data, opts).await,
            Some(Fault::Refused | Fault::CrashBefore) => {}
            Some(Fault::ReplyLost | Fault::CrashAfter) => {
                let stored = world.put(path, data, opts).await;
                self.seen().unanswered = stored.is_ok().then(|| path.clone());
            }
            Some(Fault::SentTwice) => {
                world.put(path, data.clone(), opts.clone()).await?;
                return world.put(path, data, opts).await;
            }
            Some(Fault::Late) => {
                let (path, ticks) = (path.clone(), world.draw(world.tick()) as u32 % 8);
                tokio::spawn(async move {
                    sleep(TICK * ticks + MOMENT * 3 / 4).await;
                    world.put(&path, data, opts).await
                });
            }
        }
        Err(timeout())
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        if self.travel("get", path).await.is_some() {
            return Err(timeout());
        }
        let mut found = self.world.files.get_opts(path, options).await?;
        found.meta = self.world.dated(found.meta);
        let is_unanswered = self.seen().unanswered.take_if(|put| put == path).is_some();
        if is_unanswered && self.world.bug == Some(Bug::OwnCommitUnrecognised) {
            found.payload = GetResultPayload::Stream(stream::iter([Ok("{}".into())]).boxed());
        }
        Ok(found)
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let connection = self.clone();
        paths.and_then(move |path| connection.clone().delete_one(path)).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let files = self.clone().list_all(prefix.cloned().unwrap_or_default());
        files.map_ok(|files| stream::iter(files).map(Ok)).try_flatten_stream().boxed()
    }

    async fn put_multipart_opts(
        &self,
        _: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        panic!("simulated files are too small to come in parts")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        panic!("no simulated command lists one level")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        panic!("no simulated command copies")
    }
}
