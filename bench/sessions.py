"""Starts the engines that answer SQL in a running session, each in UTC."""

import atexit
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def connect(url: str) -> Any:
    from pyspark.sql import SparkSession

    spark = SparkSession.builder.remote(url).create()
    spark.conf.set("spark.sql.session.timeZone", "UTC")
    return spark


def sail_session() -> Any:
    from pysail.spark import SparkConnectServer

    server = SparkConnectServer("127.0.0.1", 0)
    server.start()
    atexit.register(server.stop)
    return connect(f"sc://127.0.0.1:{server.listening_address[1]}")


@contextmanager
def bayou_session(binary: str, warehouse: Path) -> Iterator[Any]:
    command = [binary, "serve", "--port", "0", "--warehouse", str(warehouse)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            spark = connect(server.stdout.readline().split()[-1])
            try:
                yield spark
            finally:
                spark.stop()
        finally:
            server.terminate()


def duckdb_session() -> Any:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.sql("SET TimeZone = 'UTC'")
    return connection
