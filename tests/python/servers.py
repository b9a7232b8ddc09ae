"""Starts `bayou serve` on a free loopback port, and connects to it."""

import contextlib
import os
import subprocess
import sys
import time

from pyspark.sql import SparkSession

TOKEN_VARIABLE = "SPARK_CONNECT_AUTHENTICATE_TOKEN"


@contextlib.contextmanager
def serving(binary, warehouse, *arguments, token=None, stderr=None):
    """Yields the URL of a server that lives for the block, and must then stop cleanly."""
    command = [binary, "serve", "--port", "0", "--warehouse", warehouse, *arguments]
    env = {
        **os.environ,
        "PYSPARK_PYTHON": sys.executable,
        **({TOKEN_VARIABLE: token} if token else {}),
    }
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, env=env, text=True)
    try:
        yield process.stdout.readline().split()[-1]
    finally:
        process.terminate()
        process.communicate(timeout=60)
    assert process.returncode == 0


@contextlib.contextmanager
def connected(url):
    spark = SparkSession.builder.remote(url).create()
    # By default the client retries a dead server for ten minutes.
    spark.client.set_retry_policies([])
    try:
        yield spark
    finally:
        spark.stop()


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came to pass"
        time.sleep(0.02)
