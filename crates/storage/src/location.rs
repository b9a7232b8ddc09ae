//! A table's folder, and the two spellings of a file in it: the name in the store, which is
//! literal, and the URI in the log, which is escaped exactly once.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::{Path, PathPart};
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::cloud::{Bucket, Layer, Settings, shown};
use super::folders;
use super::stores::Stores;
use super::url::{LOCAL, check_unsigned, invalid_path, normalise, split_origin};
use crate::{Error, Result};

/// More than a URI needs, because some readers take `+` for a space and `a:b` for a scheme.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Two are equal if they are spelt alike and reached with the same credentials.
#[derive(Clone, Debug)]
pub struct Location {
    store: Arc<dyn ObjectStore>,
    root: Path,
    /// The scheme and authority as they were written: `file:` or `s3a://bucket`.
    origin: String,
    /// What stands for the origin at the start of a path. Only a cloud's is not empty.
    mount: String,
    /// `None` if the store was given to [`Location::new`].
    stores: Option<Arc<Stores>>,
}

impl Location {
    /// A folder, by an absolute or relative path or a URL. As in Spark, the text is literal: `%20`
    /// is three characters of a name. A cloud is reached with the environment's credentials.
    pub fn parse(text: &str) -> Result<Self> {
        Self::among(Arc::default(), text)
    }

    /// Another folder, reached as this one is.
    pub fn locate(&self, text: &str) -> Result<Self> {
        let other = || Self::among(self.stores.clone().unwrap_or_default(), text);
        match (&self.stores, split_origin(text)) {
            (None, (origin, path)) if origin.as_deref().unwrap_or(LOCAL) == self.origin => {
                let root = if self.origin == LOCAL { other()?.root } else { normalise("", path)? };
                Ok(Self { root, ..self.clone() })
            }
            _ => other(),
        }
    }

    fn among(stores: Arc<Stores>, text: &str) -> Result<Self> {
        let (origin, path) = split_origin(text);
        let origin = origin.unwrap_or_else(|| LOCAL.to_owned());
        let mount = mount_of(&origin)?;
        let root = if origin != LOCAL {
            check_unsigned(path)?;
            normalise(&mount, path)?
        } else if path.is_empty() {
            let message = "The path is empty. Name a folder.";
            return Err(Error::invalid("INVALID_EMPTY_LOCATION", message));
        } else {
            let absolute = std::path::absolute(path)?;
            normalise("", absolute.to_str().ok_or_else(|| invalid_path(text))?)?
        };
        Ok(Self { store: stores.clone(), root, origin, mount, stores: Some(stores) })
    }

    /// The folder `root` of any store. `url` supplies the store's scheme and authority.
    pub fn new(store: Arc<dyn ObjectStore>, root: Path, url: impl AsRef<str>) -> Self {
        let origin = split_origin(url.as_ref()).0.unwrap_or_else(|| LOCAL.to_owned());
        Self { store, root, origin, mount: String::new(), stores: None }
    }

    /// Reached with the `fs.*` among a session's settings, in place of any other session's.
    pub fn with_settings(&self, settings: &BTreeMap<String, String>) -> Self {
        let session = Layer::of(settings.iter().map(|(key, value)| (&**key, &**value)));
        self.reached_with(|settings| settings.session = session)
    }

    /// For a server with these settings, whose clients must not send its credentials elsewhere.
    pub fn lent_by(&self, server: &[(String, String)]) -> Self {
        let server = Layer::of(server.iter().map(|(key, value)| (&**key, &**value)));
        self.reached_with(|settings| settings.server = Some(server))
    }

    /// Reached with the `fs.*` among the options of a read or write too.
    pub fn with_options(&self, options: &[(String, String)]) -> Self {
        let given = options.iter().map(|(key, value)| (&**key, &**value));
        let earlier = self.settings().into_iter().flat_map(|own| own.options.pairs());
        self.reached_with(|own| own.options = Layer::of(earlier.chain(given)))
    }

    fn reached_with(&self, change: impl FnOnce(&mut Settings)) -> Self {
        let Some(stores) = &self.stores else { return self.clone() };
        let mut settings = Settings::clone(&stores.settings);
        change(&mut settings);
        let stores = Arc::new(stores.with(settings));
        Self { store: stores.clone(), stores: Some(stores), ..self.clone() }
    }

    fn settings(&self) -> Option<&Settings> {
        self.stores.as_ref().map(|stores| &*stores.settings)
    }

    /// One text for all the spellings of this folder, whoever's credentials reach it.
    pub fn place(&self) -> String {
        match self.settings().filter(|_| !self.mount.is_empty()) {
            Some(settings) => format!("{}{}", self.root, settings.endpoints()),
            None => self.to_string(),
        }
    }

    /// The same, and the same whichever links lead to a local one that exists.
    pub fn real_place(&self) -> String {
        let real = self.local_path().and_then(|path| path.canonicalize().ok());
        real.map_or_else(|| self.place(), |path| format!("{LOCAL}{}", path.display()))
    }

    pub fn is_same_place(&self, other: &Self) -> bool {
        self.place() == other.place()
    }

    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
    }

    /// How many requests to have under way, besides those that the cores are waiting for. It grows
    /// with a bucket's latency, and is none for the local disk.
    pub fn requests_ahead(&self) -> usize {
        self.stores.as_ref().map_or(0, |stores| stores.requests_ahead(&self.root))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder or file `name` below this one. Parts that no store could hold, such as `..`,
    /// are escaped, so the result never leaves this folder.
    pub fn child(&self, name: &str) -> Self {
        let parts =
            name.split('/').map(|part| PathPart::parse(part).unwrap_or_else(|_| part.into()));
        Self { root: self.root.parts().chain(parts).collect(), ..self.clone() }
    }

    /// Another folder of the same store.
    pub fn at(&self, root: &Path) -> Self {
        Self { root: root.clone(), ..self.clone() }
    }

    /// The folder above this one, unless this is the top of its disk or bucket.
    pub fn parent(&self) -> Option<Self> {
        let root = self.root.parent().filter(|_| self.root.as_ref() != self.mount)?;
        Some(Self { root, ..self.clone() })
    }

    pub fn local_path(&self) -> Option<PathBuf> {
        (self.origin == LOCAL).then(|| folders::on_disk(&self.root))
    }

    /// The object that a path in the log names.
    pub fn resolve(&self, logged: &str) -> Result<Path> {
        let (origin, path) = split_origin(logged);
        let mount = match origin.filter(|origin| *origin != self.origin) {
            None => Cow::from(&self.mount),
            // A table that others can write must not lead its readers to their own disks.
            Some(origin) if self.stores.is_some() && origin != LOCAL => mount_of(&origin)?.into(),
            Some(_) => {
                let message = format!(
                    "The table at {self} cannot list {logged}, which is in another store. Copy \
                     the file into the table, as DEEP CLONE does."
                );
                return Err(Error::unsupported("UNSUPPORTED_FILE_SYSTEM", message));
            }
        };
        let path = percent_decode_str(path).decode_utf8().map_err(|_| invalid_path(logged))?;
        if path.starts_with('/') {
            normalise(&mount, &path)
        } else {
            normalise(&mount, &format!("{}/{path}", self.split(&self.root).1))
        }
    }

    /// An object's origin, spelt as this folder's if it is the same, and its name there.
    fn split<'a>(&'a self, path: &'a Path) -> (Cow<'a, str>, &'a str) {
        let own = path.as_ref().strip_prefix(&self.mount).filter(|_| !self.mount.is_empty());
        if let Some(name) = own.and_then(|rest| rest.strip_prefix('/')) {
            return (self.origin.as_str().into(), name);
        }
        match Bucket::of_path(path) {
            Some((_, name)) if own == Some("") => (self.origin.as_str().into(), name),
            Some((bucket, name)) => (bucket.to_string().into(), name),
            None => (self.origin.as_str().into(), path.as_ref()),
        }
    }

    /// What the log calls an object: relative if it is below this folder.
    pub fn logged_path(&self, path: &Path) -> String {
        match self.relative(path) {
            Some(relative) => utf8_percent_encode(relative, ESCAPED).to_string(),
            None => self.uri(path),
        }
    }

    /// What any table's log may call an object.
    pub fn uri(&self, path: &Path) -> String {
        let (origin, name) = self.split(path);
        format!("{origin}/{}", utf8_percent_encode(name, ESCAPED))
    }

    /// An object's whole URL, as Spark lists it.
    pub fn url_of(&self, path: &Path) -> String {
        let uri = self.uri(path);
        uri.strip_prefix(LOCAL).map(|name| format!("file://{name}")).unwrap_or(uri)
    }

    /// An object's URL with nothing escaped, as Hadoop spells it.
    pub fn literal(&self, path: &Path) -> String {
        let (origin, name) = self.split(path);
        format!("{origin}/{name}")
    }

    /// One text for all the ways in which logs spell one file.
    pub fn identity<'a>(&self, logged: &'a str) -> Cow<'a, str> {
        let is_plain = !logged.bytes().any(|byte| matches!(byte, b'%' | b':'))
            && logged.split('/').all(|part| !matches!(part, "" | "." | ".."));
        if is_plain {
            return logged.into();
        }
        match self.resolve(logged) {
            Ok(path) => self.relative(&path).map_or_else(|| shown(&path), str::to_owned).into(),
            Err(_) => percent_decode_str(logged).decode_utf8_lossy(),
        }
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let rest = path.as_ref().strip_prefix(self.root.as_ref())?;
        if self.root.is_root() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// The file at this very place, if there is one.
    pub async fn contents(&self) -> Result<Option<Bytes>> {
        match self.store().get(self.root()).await {
            Ok(reply) => Ok(Some(reply.bytes().await?)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// Every file below this folder, sorted by path. An absent folder has none.
    pub async fn list(&self) -> Result<Vec<ObjectMeta>> {
        let mut files: Vec<_> = self.store.list(Some(&self.root)).try_collect().await?;
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        if self.origin != LOCAL {
            // Hadoop marks a folder with an empty object.
            let folders: HashSet<_> = files.iter().filter_map(|f| f.location.parent()).collect();
            files.retain(|file| file.size > 0 || !folders.contains(&file.location));
        }
        Ok(files)
    }

    /// Whether there is neither a file nor a folder here. A cloud has no empty folders.
    pub async fn is_absent(&self) -> Result<bool> {
        if let Some(path) = self.local_path() {
            return Ok(path.try_exists().is_ok_and(|found| !found));
        }
        if self.store.list(Some(&self.root)).try_next().await?.is_some() {
            return Ok(false);
        }
        match self.store.head(&self.root).await {
            Err(object_store::Error::NotFound { .. }) => Ok(true),
            found => Ok(found.map(|_| false)?),
        }
    }

    /// Deletes objects, in as few requests as the store allows. Absent ones are passed over.
    pub async fn delete(&self, paths: Vec<Path>) -> Result<()> {
        let mut deletions = self.store.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(deletion) = deletions.next().await {
            if !matches!(deletion, Err(object_store::Error::NotFound { .. })) {
                deletion?;
            }
        }
        Ok(())
    }

    /// Deletes a file that does no harm if it stays, and does not wait long for that.
    pub async fn delete_litter(&self, path: Path) {
        let _ = tokio::time::timeout(crate::limits::LITTER_PATIENCE, self.delete(vec![path])).await;
    }

    /// Gives a file another name. In a cloud it has both for a moment.
    pub async fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        match self.stores.is_some() && self.origin == LOCAL {
            true => Ok(super::local::rename(from, to).await?),
            false => Ok(self.store.rename(from, to).await?),
        }
    }

    /// Removes this folder, and those in it, as far as they hold no file.
    pub async fn prune(&self) -> Result<()> {
        self.remove_empty_folders(|_| true).await?;
        // This fails for a folder that is absent or has files, and both are as they should be.
        let _ = self.local_path().map(std::fs::remove_dir);
        Ok(())
    }

    /// Removes the folders below this one that hold no file, as far as `is_own` accepts their
    /// names. Only the local disk has such things.
    pub async fn remove_empty_folders(
        &self,
        is_own: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<()> {
        if self.origin != LOCAL {
            return Ok(());
        }
        let root = self.root.clone();
        Ok(tokio::task::spawn_blocking(move || folders::remove_empty(&root, is_own)).await??)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.literal(&self.root))
    }
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        (&self.origin, &self.root, self.settings())
            == (&other.origin, &other.root, other.settings())
    }
}

impl Eq for Location {}

impl Hash for Location {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.root.hash(state);
    }
}

fn mount_of(origin: &str) -> Result<String> {
    Ok(if origin == LOCAL { String::new() } else { Bucket::of_origin(origin)?.mount() })
}
