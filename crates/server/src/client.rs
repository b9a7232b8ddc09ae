//! What the server keeps between requests: for each client, a session and what hangs on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bayou_session::{Session, Warehouse};
use bayou_streams::Streams;
use lru::LruCache;
use parking_lot::Mutex;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use uuid::Uuid;

use crate::artifacts::Artifacts;
use crate::frames::Frames;
use crate::limits::{self, DETACHED_TIMEOUT, MAX_OPERATIONS, MAX_SESSIONS};
use crate::listings::Listings;
use crate::operation::Operation;
use crate::persisted::Persisted;
use crate::stream::Handovers;
use crate::{Error, Result};

const TIMEOUT_SETTING: &str = "spark.connect.session.manager.defaultSessionTimeout";
const STREAM_SETTING: &str = "spark.connect.execute.reattachable.senderMaxStreamDuration";

/// How a request names its session.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub user: String,
    pub session: String,
}

pub struct Client {
    pub session: Session,
    pub session_id: String,
    /// Lets a client notice that the server has restarted and forgotten its session.
    pub server_id: String,
    /// By which a process on this machine joins the session. It holds the token.
    pub own_url: String,
    pub streams: Streams,
    pub artifacts: Artifacts,
    pub persisted: Persisted,
    pub listings: Listings,
    pub frames: Arc<Frames>,
    pub handovers: Handovers,
    pub catalog: Mutex<crate::catalog::Remembered>,
    /// Errors too long for a status, by the ids under which they can be fetched.
    pub errors: Mutex<LruCache<String, Error>>,
    operations: Mutex<Operations>,
    last_used: Mutex<Instant>,
}

struct Operations {
    live: HashMap<String, Arc<Operation>>,
    /// A client that is told "not found" sends the request again, so these must not be.
    released: LruCache<String, ()>,
}

impl Client {
    fn new(session: Session, session_id: String, own_url: String, frames: Arc<Frames>) -> Self {
        Self {
            session,
            session_id,
            server_id: Uuid::new_v4().to_string(),
            own_url,
            streams: Streams::default(),
            artifacts: Artifacts::default(),
            persisted: Persisted::default(),
            listings: Listings::default(),
            frames,
            handovers: Handovers::default(),
            catalog: Mutex::default(),
            errors: LruCache::sparse(limits::REMEMBERED_ERRORS).into(),
            operations: Mutex::new(Operations {
                live: HashMap::new(),
                released: LruCache::sparse(limits::REMEMBERED_OPERATIONS),
            }),
            last_used: Mutex::new(Instant::now()),
        }
    }

    pub fn register(&self, id: &str, operation: &Arc<Operation>) -> Result<()> {
        self.release(|_, operation| operation.is_spent());
        let mut operations = self.operations.lock();
        if operations.live.contains_key(id) || operations.released.contains(id) {
            let message = format!("The operation {id} has been started before.");
            return Err(Error::invalid("INVALID_HANDLE.OPERATION_ALREADY_EXISTS", message));
        }
        if operations.live.len() >= MAX_OPERATIONS {
            let message = format!("A session may have {MAX_OPERATIONS} unfinished operations.");
            return Err(Error::invalid("CONNECT.TOO_MANY_OPERATIONS", message));
        }
        operations.live.insert(id.to_owned(), Arc::clone(operation));
        Ok(())
    }

    pub fn operation(&self, id: &str) -> Result<Arc<Operation>> {
        let operations = self.operations.lock();
        operations.live.get(id).cloned().ok_or_else(|| match operations.released.peek(id) {
            Some(()) => Error::invalid(
                "INVALID_HANDLE.OPERATION_ABANDONED",
                format!("The operation {id} was released, or its client was away for too long."),
            ),
            None => Error::invalid(
                "INVALID_HANDLE.OPERATION_NOT_FOUND",
                format!("This session has no operation {id}."),
            ),
        })
    }

    /// Stops the chosen operations, and gives the ids of those that were still running.
    pub fn interrupt(&self, choose: impl Fn(&str, &Operation) -> bool) -> Vec<String> {
        let operations = self.operations.lock();
        let stopped = operations.live.iter().filter(|(id, op)| choose(id, op) && op.interrupt());
        stopped.map(|(id, _)| id.clone()).collect()
    }

    /// Stops the chosen operations and drops their results.
    pub fn release(&self, choose: impl Fn(&str, &Operation) -> bool) {
        let Operations { live, released } = &mut *self.operations.lock();
        for (id, operation) in live.extract_if(|id, operation| choose(id, operation)) {
            operation.interrupt();
            released.put(id, ());
        }
    }

    /// Drops abandoned operations, and tells how long the client has shown no sign of life.
    fn idle_for(&self) -> Duration {
        self.release(|_, op| op.detached_for().is_some_and(|time| time > DETACHED_TIMEOUT));
        let is_reading = self.operations.lock().live.values().any(|op| op.detached_for().is_none());
        let mut last_used = self.last_used.lock();
        if is_reading || !self.streams.active().is_empty() {
            *last_used = Instant::now();
        }
        last_used.elapsed()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.frames.remove_all_of(self);
    }
}

/// Every client of one server.
pub struct Clients {
    warehouse: Warehouse,
    settings: Vec<(String, String)>,
    /// The server, as processes on this machine reach it.
    local_url: String,
    pub timeout: Duration,
    known: Mutex<Known>,
    frames: Arc<Frames>,
}

struct Known {
    live: HashMap<Key, Arc<Client>>,
    ended: LruCache<Key, ()>,
}

impl Clients {
    pub fn new(
        warehouse: Warehouse,
        settings: Vec<(String, String)>,
        local_url: String,
    ) -> Result<Self> {
        let session = Session::new(&warehouse).configured(&settings)?;
        let timeout = time_set(&session, TIMEOUT_SETTING, limits::SESSION_TIMEOUT)?;
        stream_duration(&session)?;
        let ended = LruCache::sparse(limits::REMEMBERED_SESSIONS);
        let (known, frames) = (Known { live: HashMap::new(), ended }.into(), Arc::default());
        Ok(Self { warehouse, settings, local_url, timeout, known, frames })
    }

    /// The client's session, begun now if it is new. `seen` is the server's id as it last saw it.
    pub fn get(&self, key: Key, seen: Option<&str>) -> Result<Arc<Client>> {
        let mut known = self.known.lock();
        let id = &key.session;
        if known.ended.contains(&key) {
            let message = format!("The session {id} was stopped or has expired. Start a new one.");
            return Err(Error::invalid("INVALID_HANDLE.SESSION_CLOSED", message));
        }
        let found = known.live.get(&key);
        if seen.is_some_and(|seen| found.is_none_or(|client| client.server_id != seen)) {
            let message = format!("The server has lost the session {id}. Start a new one.");
            return Err(Error::invalid("INVALID_HANDLE.SESSION_CHANGED", message));
        }
        if let Some(client) = found {
            *client.last_used.lock() = Instant::now();
            return Ok(Arc::clone(client));
        }
        if Uuid::try_parse(id).is_err() {
            return Err(Error::invalid("INVALID_HANDLE.FORMAT", "A session's id must be a UUID."));
        }
        if known.live.len() >= MAX_SESSIONS {
            let message = format!("The server has {MAX_SESSIONS} sessions. Stop some first.");
            return Err(Error::invalid("CONNECT.TOO_MANY_SESSIONS", message));
        }
        let session = Session::new(&self.warehouse).configured(&self.settings)?;
        let user = utf8_percent_encode(&key.user, NON_ALPHANUMERIC);
        let own_url = format!("{};user_id={user};session_id={id}", self.local_url);
        let client = Arc::new(Client::new(session, id.clone(), own_url, Arc::clone(&self.frames)));
        known.live.insert(key, Arc::clone(&client));
        Ok(client)
    }

    /// Ends a session, if it is live. With `reusable`, its id may begin a new one.
    pub fn end(&self, key: Key, reusable: bool) -> Option<Arc<Client>> {
        let mut known = self.known.lock();
        let client = known.live.remove(&key)?;
        client.release(|_, _| true);
        client.streams.stop_all();
        if !reusable {
            known.ended.put(key, ());
        }
        Some(client)
    }

    /// Cancels all that is running, so that it can remove its files before the process exits.
    pub fn end_all(&self) {
        let live = self.known.lock().live.clone();
        for key in live.into_keys() {
            self.end(key, false);
        }
    }

    pub fn end_idle(&self) {
        let live = self.known.lock().live.clone();
        for (key, _) in live.into_iter().filter(|(_, client)| client.idle_for() > self.timeout) {
            self.end(key, false);
        }
    }
}

/// How long one stream of a reattachable operation's responses lasts.
pub fn stream_duration(session: &Session) -> Result<Duration> {
    time_set(session, STREAM_SETTING, limits::STREAM_DURATION)
}

/// A setting in Spark's form for a span of time. One that is not positive never ends.
fn time_set(session: &Session, key: &str, usual: Duration) -> Result<Duration> {
    let Some(text) = session.setting(key) else { return Ok(usual) };
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = match text.strip_prefix(number) {
        Some("" | "ms") => Some(Duration::from_millis(1)),
        Some("s") => Some(Duration::from_secs(1)),
        Some("m" | "min") => Some(Duration::from_secs(60)),
        Some("h") => Some(Duration::from_secs(60 * 60)),
        Some("d") => Some(Duration::from_secs(24 * 60 * 60)),
        _ => None,
    };
    match (number.parse::<i32>(), unit) {
        (Ok(..=0), Some(_)) => Ok(Duration::MAX),
        (Ok(count @ 1..), Some(unit)) => Ok(unit.saturating_mul(count.unsigned_abs())),
        _ => Err(Error::invalid(
            "INVALID_CONF_VALUE.TYPE_MISMATCH",
            format!("{key} cannot be '{text}'. It takes a time such as 30s or 2h."),
        )),
    }
}
