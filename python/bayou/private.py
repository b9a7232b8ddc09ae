"""This process's one server, and sessions on it."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bayou.requirements import check_client
from bayou.server import Server

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_server: Server | None = None


def start(serve: list[str], warehouse: str | None = None) -> Server:
    """Starts the server by the command `serve`, and points PySpark at it."""
    global _server
    # The server starts while PySpark is being imported.
    server = Server(serve, warehouse)
    with _not_a_doctest():
        check_client()
        from bayou.classic import adapt
    adapt(server)
    _server = server
    return server


@contextmanager
def _not_a_doctest() -> Iterator[None]:
    """Under `python -c`, importing the client exits: it takes that for a run of its own tests."""
    has_prompt = hasattr(sys, "ps1")
    vars(sys).setdefault("ps1", "")
    try:
        yield
    finally:
        if not has_prompt:
            del sys.ps1


def connect(warehouse: str | None, conf: Mapping[str, str | int | float | bool]) -> SparkSession:
    if warehouse is not None and ":/" not in warehouse:
        warehouse = os.path.abspath(warehouse)
    try:
        server = _server or start([_binary(), "serve"], warehouse)
        if warehouse not in (None, server.warehouse):
            _move(server, warehouse)
    except SystemExit as refusal:
        # What ends a script must not end a notebook's kernel or a run of tests.
        failure = "[CONNECT.CANNOT_SERVE] The server did not start, and has said why on stderr."
        raise RuntimeError(refusal.code if isinstance(refusal.code, str) else failure) from None
    from pyspark.sql import SparkSession

    from bayou import patches

    builder, current = SparkSession.builder.config(map=dict(conf)), patches.current_session()
    is_foreign = current is not None and not patches.is_adopted(current)
    return builder.create() if is_foreign else builder.getOrCreate()


def _move(server: Server, warehouse: str | None) -> None:
    from bayou import sessions

    for session in sessions.live():
        session.stop()
    server.move(warehouse)


def _binary() -> str:
    """The one that came with this package, or else the one on the PATH."""
    from importlib import metadata

    for distribution in metadata.distributions(name="bayou"):
        for file in distribution.files or []:
            if file.parts[-2:] == ("bin", "bayou"):
                return os.path.normpath(file.locate())
    if found := shutil.which("bayou"):
        return found
    raise FileNotFoundError("The bayou binary is missing. Install the wheel, or add it to PATH.")
