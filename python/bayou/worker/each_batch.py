"""Calls the function of `foreachBatch`, as one more client of the session that gave it."""

from __future__ import annotations

import json
import os
import pickle
from collections.abc import Callable
from typing import Any

from bayou.worker.channel import Channel, add_import_paths

DONE = b"E"


def serve(channel: Channel) -> None:
    setup, pickled = json.loads(channel.receive()[1]), channel.receive()[1]
    try:
        call = prepare(setup, pickled)
    except BaseException as error:
        channel.fail(error)
        return
    channel.send(DONE)
    while True:
        number, rows = json.loads(channel.receive()[1])
        try:
            call(number, rows)
        except BaseException as error:
            channel.fail(error)
        else:
            channel.send(DONE)


def prepare(setup: dict[str, Any], pickled: bytes) -> Callable[[int, str], None]:
    # With these, `pyspark.sql.functions` and `SparkSession.builder` lead to the same session.
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"
    os.environ["SPARK_REMOTE"] = setup["url"]
    add_import_paths(setup["paths"])
    from pyspark.sql.connect.session import SparkSession

    spark = SparkSession.builder.remote(setup["url"]).getOrCreate()
    spark.addTag(setup["tag"])
    function = pickle.loads(pickled)

    def call(number: int, rows: str) -> None:
        function(spark._create_remote_dataframe(rows), number)

    return call
