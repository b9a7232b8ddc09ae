"""Adapts the stock Connect client, in memory, to scripts that were written for classic Spark.

Nothing here changes what is sent to the server or what a query means.
"""

from __future__ import annotations

import copy
import importlib
import os
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from bayou.context import RDD, SparkContext, refuse_rdd
from bayou.server import Server

Build = Callable[[Any], Any]

WAREHOUSE = "spark.sql.warehouse.dir"

# The client builds a plan by recursion, with a frame or two for each of up to 5,000 chained calls.
RECURSION_LIMIT = 12_000


def adapt(server: Server) -> None:
    os.environ["SPARK_REMOTE"] = server.url()
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    _allow_deep_plans()
    _adapt_builder(server)
    _adapt_context()
    _adapt_types()
    _build_chains_in_place()


def _patchable(module: str) -> Any:
    """A module whose private names can be read and replaced without mypy's objections."""
    return importlib.import_module(module)


def _allow_deep_plans() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    # Native protobuf otherwise refuses an expression of about 50 operators, such as a long OR.
    if native := sys.modules.get("google._upb._message"):
        native.SetAllowOversizeProtos(True)


def _adapt_builder(server: Server) -> None:
    builder = _patchable("pyspark.sql").SparkSession.Builder
    # This check refuses a master beside a remote. Whatever the master, the job runs here.
    builder._validate_startup_urls = lambda _: None
    sessions: set[Any] = set()
    builder.getOrCreate = _on_server(server, sessions, builder.getOrCreate)
    builder.create = _on_server(server, sessions, builder.create)


def _on_server(server: Server, sessions: set[Any], build: Build) -> Build:
    def build_on_server(builder: Any) -> Any:
        if "spark.remote" in builder._options:
            return build(builder)
        builder = copy.copy(builder)
        options = builder._options = dict(builder._options)
        # As in Spark, the first session chooses the warehouse, and a later one gets a warning.
        is_first = all(session.is_stopped for session in sessions)
        if is_first and options.get(WAREHOUSE, server.warehouse) != server.warehouse:
            server.move(options[WAREHOUSE])
            os.environ["SPARK_REMOTE"] = server.url()
        if options.get(WAREHOUSE) == server.warehouse:
            options.pop(WAREHOUSE, None)
        session = build(builder)
        # A private server that is gone will not come back, so ten minutes of retries are no use.
        session.client.set_retry_policies([])
        # Stopped ones stay too: before 4.2, the client can deadlock when one is garbage collected.
        sessions.add(session)
        return session

    return build_on_server


def _adapt_context() -> None:
    pyspark = _patchable("pyspark")
    if hasattr(pyspark, "SparkContext"):
        # The full package would start a JVM.
        pyspark.SparkContext._ensure_initialized = lambda *_, **__: refuse_rdd("SparkContext")
    _export("context", SparkContext)
    if not hasattr(pyspark, "RDD"):
        _export("rdd", RDD)
    _patchable("pyspark.sql.connect.session").SparkSession.sparkContext = property(SparkContext.of)
    _patchable("pyspark.sql").SparkSession.__new__ = lambda _, sparkContext: sparkContext.session
    frame = _patchable("pyspark.sql.connect.dataframe").DataFrame
    frame.rdd = property(lambda _: refuse_rdd("DataFrame.rdd"))


def _export(name: str, stand_in: type) -> None:
    """Offers a class from `pyspark`, and from a module of that name within it."""
    module = sys.modules[f"pyspark.{name}"] = ModuleType(f"pyspark.{name}")
    vars(module)[stand_in.__name__] = stand_in
    vars(sys.modules["pyspark"]).update({name: module, stand_in.__name__: stand_in})


def _adapt_types() -> None:
    """Makes `isinstance` accept Connect's objects for the classes that scripts import."""
    _pass_for("pyspark.sql.connect.session", "pyspark.sql", "SparkSession")
    try:
        _pass_for("delta.connect.tables", "delta.tables", "DeltaTable")
    except ImportError:
        # A script that needs Delta's package will fail on its own import, with advice.
        return


def _pass_for(remote: str, classic: str, name: str) -> None:
    real, wanted = getattr(_patchable(remote), name), getattr(_patchable(classic), name)
    look_up = real.__getattribute__
    real.__getattribute__ = lambda self, key: wanted if key == "__class__" else look_up(self, key)


def _build_chains_in_place() -> None:
    """The client copies the whole plan under each withColumn, which takes quadratic time."""
    with_columns = _patchable("pyspark.sql.connect.plan").WithColumns
    relation = _patchable("pyspark.sql.connect.proto").Relation
    build = with_columns.plan
    no_input = SimpleNamespace(plan=lambda _: relation())

    def build_downwards(node: Any, session: Any) -> Any:
        if node._references:
            return build(node, session)
        place = root = relation()
        while isinstance(node, with_columns) and not node._references:
            alone = copy.copy(node)
            alone._child = no_input
            place.CopyFrom(build(alone, session))
            place, node = place.with_columns.input, node._child
        place.CopyFrom(node.plan(session))
        return root

    with_columns.plan = build_downwards
