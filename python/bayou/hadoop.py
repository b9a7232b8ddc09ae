"""Hadoop's `FileSystem` for the local disk, by which scripts look for, list and delete folders."""

from __future__ import annotations

import glob
import os
import posixpath
import re
import shutil
import stat
from collections.abc import Callable
from typing import Any

from bayou import sessions
from bayou.refusals import Partial, refuse

_PARTS = re.compile(r"(?:([A-Za-z][\w+.-]*):(?=/))?(?://([^/]*))?(.*)", re.DOTALL)


class Path(Partial):
    """Also stands for a `java.net.URI`."""

    def __init__(self, first: object, child: object = None) -> None:
        if "" in (str(first), str(child)):
            raise ValueError("Can not create a Path from an empty string")
        self._scheme, self._authority, path = _split(str(first))
        if child is not None:
            scheme, authority, below = _split(str(child))
            if scheme:
                self._scheme, self._authority = scheme, authority
            path = posixpath.join(path, below)
        self._path = posixpath.normpath(re.sub("/+", "/", path)) if path else ""

    def toString(self) -> str:
        scheme = f"{self._scheme}:" if self._scheme else ""
        return scheme + (f"//{self._authority}" if self._authority else "") + self._path

    __str__ = toString

    def toUri(self) -> Path:
        return self

    def getPath(self) -> str:
        return self._path

    def getName(self) -> str:
        return posixpath.basename(self._path)

    def getParent(self) -> Path | None:
        return Path(self, "..") if self.getName() else None

    def getFileSystem(self, conf: Any) -> FileSystem:
        return FileSystem.get(self, conf)

    def on_disk(self) -> str:
        if self._scheme not in ("", "file") or self._authority:
            refuse(f"Hadoop's FileSystem for {self._scheme}://{self._authority}")
        return os.path.normpath(os.path.join(sessions.folder, self._path))


def _split(text: str) -> tuple[str, ...]:
    match = _PARTS.fullmatch(text)
    return match.groups("") if match else ("", "", text)


class FileStatus(Partial):
    def __init__(self, path: str) -> None:
        found = os.stat(path)
        self.getPath = lambda: Path(f"file:{path}")
        self.getLen = lambda: found.st_size
        self.getModificationTime = lambda: found.st_mtime_ns // 1_000_000
        self.isDirectory = self.isDir = lambda: stat.S_ISDIR(found.st_mode)
        self.isFile = lambda: not stat.S_ISDIR(found.st_mode)


def _statuses(paths: list[str]) -> list[FileStatus]:
    """Without the checksums that Hadoop writes beside files, and hides."""
    is_checksum = re.compile(r"\..*\.crc").fullmatch
    return [FileStatus(it) for it in sorted(paths) if not is_checksum(os.path.basename(it))]


class FileSystem(Partial):
    @staticmethod
    def get(first: Any, conf: Any = None) -> FileSystem:
        """Refuses any but the local one, so that a path meant for another is never used here."""
        given = Path("/") if conf is None else first
        Path((conf or first).get("fs.defaultFS", "file:/"), given).on_disk()
        return FileSystem()

    def exists(self, path: Path) -> bool:
        return os.path.exists(path.on_disk())

    def isFile(self, path: Path) -> bool:
        return os.path.isfile(path.on_disk())

    def isDirectory(self, path: Path) -> bool:
        return os.path.isdir(path.on_disk())

    def getFileStatus(self, path: Path) -> FileStatus:
        return FileStatus(path.on_disk())

    def listStatus(self, path: Path) -> list[FileStatus]:
        top = path.on_disk()
        return _statuses([top] if self.isFile(path) else [it.path for it in os.scandir(top)])

    def globStatus(self, pattern: Path) -> list[FileStatus] | None:
        text = pattern.getPath()
        if re.search(r"[{\\]|\[\^", text):
            refuse("globStatus with {a,b}, [^a] or a backslash")
        if not re.search(r"[*?[]", text):
            return [self.getFileStatus(pattern)] if self.exists(pattern) else None
        top = Path(pattern, "/" if text.startswith("/") else sessions.folder).on_disk()
        return _statuses([os.path.join(top, it) for it in glob.glob(text, root_dir=top)])

    def mkdirs(self, path: Path) -> bool:
        os.makedirs(path.on_disk(), exist_ok=True)
        return True

    def delete(self, path: Path, recursive: bool = True) -> bool:
        top = path.on_disk()
        if not os.path.lexists(top):
            return False
        if os.path.islink(top) or not os.path.isdir(top):
            os.remove(top)
        else:
            (shutil.rmtree if recursive else os.rmdir)(top)
        return True

    def rename(self, source: Path, target: Path) -> bool:
        """A folder takes the place of an empty one. Anything else goes into a folder. No file is
        replaced."""
        old, new = source.on_disk(), target.on_disk()
        if os.path.isfile(new):
            return False
        if os.path.isdir(old) and os.path.isdir(new) and not os.listdir(new):
            os.rmdir(new)
        os.makedirs(os.path.dirname(new), exist_ok=True)
        shutil.move(old, new)
        return True


CALLS: dict[str, Callable[..., object]] = {
    "org.apache.hadoop.fs.Path": Path,
    "org.apache.hadoop.fs.FileSystem.get": FileSystem.get,
    "java.net.URI": Path,
    "java.net.URI.create": Path,
}
