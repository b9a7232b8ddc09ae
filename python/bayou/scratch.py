"""A folder that a script shares with its workers, and that is deleted when the script ends."""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

VARIABLE = "BAYOU_SCRATCH"


def choose() -> str:
    """Names the folder for this process and those that it starts. Its first use makes it."""
    parent = os.path.abspath(os.environ.get("TMPDIR") or "/tmp")
    os.environ[VARIABLE] = os.path.join(parent, f"bayou-{os.urandom(12).hex()}")
    return os.environ[VARIABLE]


def folder(name: str) -> Path:
    if VARIABLE not in os.environ:
        raise RuntimeError("This needs bayou run or bayou.session().")
    root = Path(os.environ[VARIABLE])
    root.mkdir(0o700, exist_ok=True)
    (root / name).mkdir(exist_ok=True)
    return root / name


def add_file(path: str, recursive: bool = False) -> Path:
    """Copies a local file or folder, or fetches a web address. `#name` at the end renames it."""
    url = urlsplit(path)
    source, _, alias = (unquote(url.path) if url.scheme else path).partition("#")
    target = folder("files") / Path(url.fragment or alias or source).name
    if url.scheme in ("http", "https", "ftp"):
        from urllib.request import urlretrieve

        urlretrieve(path, target)
    elif url.scheme not in ("", "file", "local"):
        raise NotImplementedError(f"[UNSUPPORTED_FEATURE] {path} is neither local nor on the web.")
    elif recursive and os.path.isdir(source):
        shutil.copytree(source, target, dirs_exist_ok=True)
    else:
        shutil.copyfile(source, target)
    return target


def add_module(path: str) -> str:
    """Returns the entry that `sys.path` needs for it. Workers find it by `add_import_paths`."""
    copy = add_file(path, recursive=True)
    entry = str(copy.parent if copy.suffix == ".py" or copy.is_dir() else copy)
    with open(folder("modules") / "paths", "a", encoding="utf-8") as paths:
        print(entry, file=paths)
    sys.path_importer_cache.pop(entry, None)
    return entry


def import_paths() -> list[str]:
    paths = Path(os.environ.get(VARIABLE, os.devnull), "modules", "paths")
    return paths.read_text("utf-8").splitlines() if paths.exists() else []


class SparkFiles:
    @classmethod
    def get(cls, filename: str) -> str:
        return str(folder("files") / filename)

    @classmethod
    def getRootDirectory(cls) -> str:
        return str(folder("files"))
