"""The script's sessions, all on its private server."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from bayou import patches
from bayou.server import Server

WAREHOUSE = "spark.sql.warehouse.dir"

# Stopped ones stay too: before 4.2, the client can deadlock when one is garbage collected.
_sessions: list[Any] = []
_added: list[Any] = []
# The settings of the application, which are those that its first session was built with.
settings: dict[str, Any] = {}
# Where its relative paths start.
folder = ""


def live() -> list[Any]:
    return [session for session in _sessions if not session.is_stopped]


def new() -> Any:
    """Another session of the application. It does not become the one that `getOrCreate` gives."""
    active = patches.Session.getActiveSession()
    session = patches.module("pyspark.sql").SparkSession.builder.config(map=settings).create()
    patches.activate(active)
    _added.append(session)
    return session


def _stop(original: Any, session: Any) -> None:
    """The application ends with the last session that a builder made."""
    original(session)
    if all(other in _added for other in live()):
        for other in live():
            original(other)


def adapt(server: Server) -> None:
    os.environ["SPARK_REMOTE"] = server.url()
    patches.speed_up(server.url)
    builder = patches.module("pyspark.sql").SparkSession.Builder
    for name in ("getOrCreate", "create"):
        patches.wrap(builder, name)(lambda build, builder: _on_server(server, build, builder))
    patches.wrap(patches.Session, "stop")(_stop)
    patches.Session.newSession = lambda _: new()


def _on_server(server: Server, build: Callable[[Any], Any], builder: Any) -> Any:
    options, is_first = patches.options_of(builder), not live()
    if "spark.remote" in options:
        return build(builder)
    # As Spark's JVM would, the server starts with the first session: in its folder, with its
    # environment and on its warehouse. A later session that names another gets a warning.
    if is_first:
        server.move(options.get(WAREHOUSE, server.warehouse))
        os.environ["SPARK_REMOTE"] = server.url()
    if options.get(WAREHOUSE) == server.warehouse:
        options.pop(WAREHOUSE, None)
    session = build(patches.with_options(builder, options))
    if session not in _sessions and patches.is_at(session, server.url()):
        patches.adopt(session)
        _sessions.append(session)
    if is_first:
        settings.clear()
        settings.update(options)
        _begin(session, server.settings() | options)
    return session


def _begin(session: Any, given: dict[str, Any]) -> None:
    global folder
    folder = os.getcwd()
    # The client passes over the master.
    if "spark.master" in settings:
        session.conf.set("spark.master", settings["spark.master"])
    for path in filter(None, given.get("spark.submit.pyFiles", "").split(",")):
        session.sparkContext.addPyFile(path)
    for path in filter(None, given.get("spark.files", "").split(",")):
        session.sparkContext.addFile(path)
