//! A table's folder, and the two spellings of a file in it: the name in the store, which is
//! literal, and the URI in the log, which is escaped exactly once.

use std::borrow::Cow;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures::TryStreamExt;
use object_store::path::{Path, PathPart};
use object_store::{ObjectMeta, ObjectStore};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{LocalStore, folders};
use crate::{Error, Result, parallel};

const LOCAL: &str = "file:";

/// More than a URI needs, because some readers take `+` for a space and `a:b` for a scheme.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone, Debug)]
pub struct Location {
    store: Arc<dyn ObjectStore>,
    root: Path,
    /// The scheme and authority: `file:` or `s3://bucket`.
    origin: String,
}

impl Location {
    /// A local folder, by an absolute or relative path or a `file:` URL. As in Spark, the text is
    /// literal: `%20` is three characters of a name.
    pub fn parse(text: &str) -> Result<Self> {
        let (origin, path) = split_origin(text);
        if let Some(origin) = origin.filter(|origin| origin != LOCAL) {
            return Err(Error::unsupported(
                "UNSUPPORTED_FILE_SYSTEM",
                format!(
                    "{text} is on {origin}, but bayou reaches only the local disk. Give a path \
                     or a file: URL."
                ),
            ));
        }
        if path.is_empty() {
            return Err(Error::invalid(
                "INVALID_EMPTY_LOCATION",
                "The path is empty. Name a folder.",
            ));
        }
        let absolute = std::path::absolute(path)?;
        let root = normalise(absolute.to_str().ok_or_else(|| invalid_path(text))?)?;
        Ok(Self::new(Arc::new(LocalStore), root, "file:/"))
    }

    /// The folder `root` of any store. `url` supplies the store's scheme and authority.
    pub fn new(store: Arc<dyn ObjectStore>, root: Path, url: impl AsRef<str>) -> Self {
        let origin = split_origin(url.as_ref()).0.unwrap_or_else(|| LOCAL.to_owned());
        Self { store, root, origin }
    }

    pub fn store(&self) -> &Arc<dyn ObjectStore> {
        &self.store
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

    pub fn local_path(&self) -> Option<PathBuf> {
        (self.origin == LOCAL).then(|| folders::on_disk(&self.root))
    }

    /// The object that a path in the log names.
    pub fn resolve(&self, logged: &str) -> Result<Path> {
        let (origin, path) = split_origin(logged);
        if origin.is_some_and(|origin| origin != self.origin) {
            return Err(Error::unsupported(
                "UNSUPPORTED_FILE_SYSTEM",
                format!(
                    "The table at {self} lists {logged}, which is in another store. Copy the \
                     file into the table."
                ),
            ));
        }
        let path = percent_decode_str(path).decode_utf8().map_err(|_| invalid_path(logged))?;
        if path.starts_with('/') {
            normalise(&path)
        } else {
            normalise(&format!("{}/{path}", self.root))
        }
    }

    /// What the log calls an object: relative if it is below this folder.
    pub fn logged_path(&self, path: &Path) -> String {
        match self.relative(path) {
            Some(relative) => utf8_percent_encode(relative, ESCAPED).to_string(),
            None => self.uri(path),
        }
    }

    /// What any table's log may call an object of this store.
    pub fn uri(&self, path: &Path) -> String {
        format!("{}/{}", self.origin, utf8_percent_encode(path.as_ref(), ESCAPED))
    }

    /// An object's whole URL, as Spark lists it.
    pub fn url_of(&self, path: &Path) -> String {
        let origin = if self.origin == LOCAL { "file://" } else { &self.origin };
        format!("{origin}/{}", utf8_percent_encode(path.as_ref(), ESCAPED))
    }

    /// One text for all the ways in which logs spell one file.
    pub(crate) fn identity<'a>(&self, logged: &'a str) -> Cow<'a, str> {
        let is_plain = !logged.bytes().any(|byte| matches!(byte, b'%' | b':'))
            && logged.split('/').all(|part| !matches!(part, "" | "." | ".."));
        if is_plain {
            return logged.into();
        }
        match self.resolve(logged) {
            Ok(path) => {
                self.relative(&path).map_or_else(|| format!("/{path}"), str::to_owned).into()
            }
            Err(_) => percent_decode_str(logged).decode_utf8_lossy(),
        }
    }

    fn relative<'a>(&self, path: &'a Path) -> Option<&'a str> {
        let rest = path.as_ref().strip_prefix(self.root.as_ref())?;
        if self.root.is_root() { Some(rest) } else { rest.strip_prefix('/') }
    }

    /// Every file below this folder, sorted by path. An absent folder has none.
    pub async fn list(&self) -> Result<Vec<ObjectMeta>> {
        let mut files: Vec<_> = self.store.list(Some(&self.root)).try_collect().await?;
        files.sort_unstable_by(|a, b| a.location.cmp(&b.location));
        Ok(files)
    }

    /// Removes the folders below this one that hold no file, except hidden ones. Only the local
    /// disk has such things.
    pub async fn remove_empty_folders(&self) -> Result<()> {
        if self.origin != LOCAL {
            return Ok(());
        }
        let root = self.root.clone();
        parallel::run(move || Ok(folders::remove_empty(&root)?)).await
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.origin, self.root)
    }
}

/// Splits `scheme://authority/path` and `scheme:/path`. Anything else is only a path.
fn split_origin(text: &str) -> (Option<String>, &str) {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let Some((scheme, rest)) =
        text.split_once(':').filter(|(s, rest)| is_scheme(s) && rest.starts_with('/'))
    else {
        return (None, text);
    };
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let origin = match (scheme.to_ascii_lowercase().as_str(), authority) {
        ("file", "" | "localhost") => LOCAL.to_owned(),
        (scheme, authority) => format!("{scheme}://{authority}"),
    };
    (Some(origin), path)
}

fn normalise(text: &str) -> Result<Path> {
    let mut parts = Vec::new();
    for part in text.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    Path::parse(parts.join("/")).map_err(|_| invalid_path(text))
}

fn invalid_path(text: &str) -> Error {
    Error::invalid(
        "INVALID_LOCATION",
        format!("The path {text:?} is not UTF-8 or has a control character. Use another name."),
    )
}
