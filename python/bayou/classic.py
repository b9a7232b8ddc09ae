"""Adapts the stock Connect client, in memory, to scripts that were written for classic Spark."""

from __future__ import annotations

import os

import pyspark

from bayou import delta_tables, exports, frames, patches, sessions, streams
from bayou.context import SparkContext, SQLContext
from bayou.jvm import JavaSession
from bayou.rdd import RDD
from bayou.refusals import refuse
from bayou.server import Server


def adapt(server: Server) -> None:
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    # `pyspark.testing` looks for Spark's folder, which the slim package cannot find by itself.
    os.environ.setdefault("SPARK_HOME", os.path.dirname(pyspark.__file__))
    patches.apply()
    patches.forbid_jvm(lambda *_, **__: refuse("SparkContext"))
    sessions.adapt(server)
    frames.adapt()
    streams.adapt()
    delta_tables.adapt()
    exports.offer(SparkContext, RDD)
    for name in ("pyspark", "pyspark.sql", "pyspark.sql.context"):
        vars(patches.module(name)).update(SQLContext=SQLContext, HiveContext=SQLContext)
    patches.pass_for_classic(SparkContext.of, JavaSession)
