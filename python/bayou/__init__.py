"""Delta Lake and Spark SQL without a JVM. `bayou.session()` gives a ready SparkSession.

    launcher           runs a script for `bayou run`, as `python` would
    private            this process's one server
    server             starts that server, and ends it
    requirements       says how to install the client that is missing
    classic            adapts the stock client to scripts written for classic Spark, with:
      sessions, frames, delta_tables, streams
      context, jvm, rdd, rdd_pairs, stages
      patches          the only module that uses PySpark's private names in the script
    exports, scratch, shared_variables    serve both the script and its workers
    worker             runs Python functions for the server

The binary carries these modules too, so `bayou run` works without the package. Only those from
`classic` down may import PySpark as they load.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

__all__ = ["session"]


def session(
    warehouse: str | os.PathLike[str] | None = None,
    conf: Mapping[str, str | int | float | bool] | None = None,
) -> SparkSession:
    """A SparkSession on a private server, which ends with this process.

    `warehouse` is the folder or URL of the catalog and of managed tables. It is `./spark-warehouse`
    at first, and then the one last given. A process works on one at a time, so naming another stops
    the earlier session. `conf` holds settings to apply.

    As with `SparkSession.builder.getOrCreate()`, which from now on gives this session too, a second
    call returns the same session unless that was stopped.
    """
    from bayou.private import connect

    return connect(None if warehouse is None else os.fspath(warehouse), conf or {})
