//! Walking local folders while other processes change them.

use std::fs::{self, DirEntry, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use object_store::path::Path;
use object_store::{ListResult, ObjectMeta};

/// An object's path is the file's own, less the leading slash. Nothing is escaped.
pub(super) fn on_disk(path: &Path) -> PathBuf {
    PathBuf::from(format!("/{path}"))
}

pub(super) fn describe(location: Path, file: &Metadata) -> io::Result<ObjectMeta> {
    let e_tag =
        format!("{:x}-{:x}.{:x}-{:x}", file.ino(), file.mtime(), file.mtime_nsec(), file.len());
    Ok(ObjectMeta {
        location,
        last_modified: file.modified()?.into(),
        size: file.len(),
        e_tag: Some(e_tag),
        version: None,
    })
}

pub(super) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory)
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if is_absent(&error) => Ok(None),
        other => other.map(Some),
    }
}

/// The folders directly in `folder`, and its files that sort after `offset`. A link to a file
/// counts as that file. A link to a folder is left out, so no walk leaves the tree.
pub(super) fn children(folder: &Path, offset: &str) -> io::Result<ListResult> {
    let mut found = ListResult { common_prefixes: Vec::new(), objects: Vec::new() };
    // Most of a log sorts before the offset, and its names are not worth making into paths.
    let last_skipped = offset.strip_prefix(folder.as_ref()).and_then(|name| name.strip_prefix('/'));
    for entry in unless_absent(fs::read_dir(on_disk(folder)))?.into_iter().flatten() {
        let Some(entry) = unless_absent(entry)? else { break };
        let kind = entry.file_type()?;
        if !kind.is_dir() && last_skipped.is_some_and(|last| *entry.file_name() <= *last) {
            continue;
        }
        let path = object_path(&entry)?;
        let metadata =
            || if kind.is_symlink() { fs::metadata(entry.path()) } else { entry.metadata() };
        if kind.is_dir() {
            found.common_prefixes.push(path);
        } else if path.as_ref() > offset
            && let Some(file) = unless_absent(metadata())?
            && file.is_file()
        {
            found.objects.push(describe(path, &file)?);
        }
    }
    Ok(found)
}

fn object_path(entry: &DirEntry) -> io::Result<Path> {
    let path = entry.path();
    path.to_str().and_then(|text| Path::parse(text).ok()).ok_or_else(|| {
        io::Error::other(format!(
            "the name {path:?} is not UTF-8 or has a control character. Rename that file."
        ))
    })
}

pub(super) fn descendants(folder: &Path, offset: &str) -> io::Result<Vec<ObjectMeta>> {
    let (mut files, mut pending) = (Vec::new(), vec![folder.clone()]);
    while let Some(folder) = pending.pop() {
        let found = children(&folder, offset)?;
        files.extend(found.objects);
        pending.extend(found.common_prefixes);
    }
    Ok(files)
}

/// Removes the folders below `root` that hold no file, and have only own names on their way.
pub(super) fn remove_empty(root: &Path, is_own: impl Fn(&str) -> bool) -> io::Result<()> {
    let (mut folders, mut pending) = (Vec::new(), vec![root.clone()]);
    while let Some(folder) = pending.pop() {
        let mut below = children(&folder, PAST_EVERY_NAME)?.common_prefixes;
        below.retain(|folder| folder.filename().is_some_and(&is_own));
        folders.extend(below.iter().map(on_disk));
        pending.extend(below);
    }
    for folder in folders.iter().rev() {
        // The system refuses unless the folder is empty, which is the only check free of races.
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}

const PAST_EVERY_NAME: &str = "\u{10FFFF}";
