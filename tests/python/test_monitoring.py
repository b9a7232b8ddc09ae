"""`bayou serve` as an operator sees it: metrics, health, logs and SIGTERM."""

import os
import re
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from tables import commits, data_files

SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"


class Watched:
    def __init__(self, binary, warehouse, options):
        command = [binary, "serve", "--port", "0", "--metrics-port", "0", "--warehouse", warehouse]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        env = {**os.environ, "PYSPARK_PYTHON": sys.executable}
        self.process = subprocess.Popen([*command, *options], env=env, text=True, **pipes)
        self.url, self.metrics_url = (self.process.stdout.readline().split()[-1] for _ in range(2))
        self.spark = SparkSession.builder.remote(self.url).create()
        self.spark.client.set_retry_policies([])

    def metrics(self):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        lines = opener.open(self.metrics_url).read().decode().splitlines()
        pairs = (line.removeprefix("bayou_").rsplit(" ", 1) for line in lines if line[0] != "#")
        return {name.removesuffix("{}"): float(value) for name, value in pairs}

    def health(self):
        with grpc.insecure_channel(self.url.split("/")[2]) as channel:
            return channel.unary_unary("/grpc.health.v1.Health/Check")(b"")


@pytest.fixture
def start(binary, warehouse):
    servers = []

    def start(*options):
        servers.append(Watched(binary, warehouse, options))
        return servers[-1]

    yield start
    for server in servers:
        server.process.kill()
        server.process.communicate()
        server.spark.release_session_on_close = False
        server.spark.stop()


def wait_for(condition):
    while not condition():
        time.sleep(0.02)


def test_statements_are_counted_and_logged(start, warehouse):
    server = start("--log-level", "debug", "--memory-limit", "32MB")
    sql = server.spark.sql
    assert server.metrics_url.startswith("http://127.0.0.1:")
    assert server.metrics()["conflicts_total"] == server.metrics()["spills_total"] == 0
    sql("CREATE TABLE t USING delta AS SELECT 1 AS id")
    sql("MERGE INTO t USING range(3) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *")
    for failing in ["UPDATE t SET id = int('private')", "SELEC 'private'"]:
        with pytest.raises(PySparkException):
            sql(failing)
    rows = "SELECT repeat('x', 400) || id AS pad FROM range(50000)"
    sql(f"EXPLAIN ANALYZE {rows} ORDER BY pad DESC")
    assert len(sql("TABLE t").collect()) == 3
    metrics = server.metrics()
    assert metrics["commits_total"] == commits(warehouse / "t") == 2
    for kind, outcome in [("merge", "ok"), ("update", "failed"), ("query", "ok")]:
        assert metrics[f'statements_total{{kind="{kind}",outcome="{outcome}"}}'] == 1
    assert metrics['statement_duration_seconds_count{kind="merge"}'] == 1
    assert metrics['statement_duration_seconds_sum{kind="merge"}'] > 0
    assert metrics['failures_total{class="PARSE_SYNTAX_ERROR"}'] == 1
    assert metrics["spills_total"] > 0
    server.process.terminate()
    log = server.process.communicate()[1]
    assert re.search(r'^\d{4}-.* INFO committed .*operation="MERGE"', log, re.MULTILINE)
    assert "private" not in log
    assert server.url.rpartition("=")[2] not in log


def gated(server, folder):
    """Registers `gate(x)`, which holds its statement until the file `open` exists."""

    def gate(value):
        (folder / "reached").touch()
        while not (folder / "open").exists():
            time.sleep(0.02)
        return value

    server.spark.udf.register("gate", gate, "int")


def test_a_conflict_and_its_retry_are_counted(start, tmp_path, sql):
    server = start()
    gated(server, tmp_path)
    sql("CREATE TABLE t USING delta AS SELECT 1 AS id")
    merge = """MERGE INTO t USING (SELECT gate(1) AS id) s ON true
        WHEN MATCHED THEN UPDATE SET id = t.id + s.id"""
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.spark.sql, merge)
        wait_for(lambda: (tmp_path / "reached").exists() or running.done())
        sql("UPDATE t SET id = 10")
        (tmp_path / "open").touch()
    running.result()
    metrics = server.metrics()
    assert (metrics["conflicts_total"], metrics['retries_total{of="statement"}']) == (1, 1)


def test_sigterm_lets_a_running_write_finish(start, tmp_path, sql):
    server = start("--drain-timeout", "300")
    gated(server, tmp_path)
    assert server.health() == SERVING
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.spark.sql, "CREATE TABLE t USING delta AS SELECT gate(7) AS a")
        wait_for(lambda: (tmp_path / "reached").exists() or running.done())
        try:
            server.process.terminate()
            wait_for(lambda: server.health() == NOT_SERVING)
            with pytest.raises(PySparkException, match="SERVER_STOPPING"):
                server.spark.sql("CREATE DATABASE late")
        finally:
            (tmp_path / "open").touch()
    running.result()
    assert server.process.wait() == 0
    assert sql("TABLE t") == [{"a": 7}]


def test_the_drain_has_an_end(start, warehouse):
    server = start("--drain-timeout", "1", "--conf", "spark.sql.files.maxRecordsPerFile=500000")
    server.spark.sql("CREATE TABLE t (id BIGINT) USING delta")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.spark.sql, "INSERT INTO t SELECT * FROM range(1000000000000)")
        wait_for(lambda: data_files(warehouse / "t"))
        server.process.terminate()
        assert server.process.wait() == 0
    assert running.exception()
    assert "--drain-timeout" in server.process.stderr.read()
    assert (commits(warehouse / "t"), data_files(warehouse / "t")) == (1, set())
