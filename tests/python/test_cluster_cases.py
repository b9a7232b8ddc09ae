"""The SQL cases, and a call of every function, give on a cluster what they give embedded."""

import contextlib
import os
import re
import sys
from pathlib import Path

import clouds
import pytest
from clusters import Cluster
from servers import serving

TESTS = Path(__file__).parents[1]
sys.path.append(str(TESTS / "spark/differential"))
from cases import cases  # noqa: E402
from engines import Bayou, Failure  # noqa: E402

# A case that stores nothing would run on the driver alone.
FILES = [
    file
    for file in sorted(TESTS.glob("sql/*/*.slt"))
    if re.search(r"CREATE (OR REPLACE |EXTERNAL )?TABLE", file.read_text())
]
RECORD = re.compile(r"^(statement|query) (.*)\n((?:(?!----$).+\n)+)", re.MULTILINE)
UTC = {"spark.sql.session.timeZone": "UTC"}


@pytest.fixture(scope="module")
def cluster(binary, minio, tmp_path_factory):
    with Cluster(binary, tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.grow(2, env=clouds.S3(minio).environment())


@pytest.fixture
def engines(binary, cluster, s3, tmp_path, monkeypatch):
    """An embedded server and a cluster's, each with a folder on S3 for its tables."""
    clouds.export(monkeypatch, s3.environment())
    driver = ["--cluster", cluster.url, "--log-level", "debug"]

    with contextlib.ExitStack() as stack:
        log = stack.enter_context((tmp_path / "driver.log").open("w"))
        embedded = stack.enter_context(serving(binary, f"{s3.url}/embedded"))
        remote = stack.enter_context(serving(binary, f"{s3.url}/warehouse", *driver, stderr=log))
        yield [(Bayou(embedded), f"{s3.url}/ours"), (Bayou(remote), f"{s3.url}/theirs")]


def outcome(engine, sql, settings=UTC, in_order=False):
    server, folder = engine
    try:
        table = server.table(settings, sql.replace("${DIR}", folder))
    except Failure as failure:
        return failure.name
    rows = [repr(row) for row in zip(*(c.to_pylist() for c in table.columns), strict=True)]
    return table.schema.types, rows if in_order else sorted(rows)


def steps_on_the_driver(tmp_path):
    return re.findall("a step runs on the driver (.*)", (tmp_path / "driver.log").read_text())


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_a_case_gives_the_same_results(engines, file):
    records = RECORD.findall(file.read_text())
    assert records
    for kind, details, sql in records:
        if "'file:" in sql:
            continue  # It expects the URL of a local file.
        ordered = kind == "query" and "rowsort" not in details
        embedded, remote = (outcome(engine, sql, in_order=ordered) for engine in engines)
        if kind == "query" or "error" in details:
            assert remote == embedded, sql
        else:
            assert not isinstance(remote, str), sql


def test_every_function_runs_on_the_executors(engines, cluster, tmp_path):
    """`BAYOU_EVERY_TYPE` tries each function with all of its types, and not with one of each."""
    # A seeded shuffle is one series of draws, so it stays on the driver.
    chosen = [case for case in cases(0, 6) if case.rows and "shuffle" not in case.expression]
    if not os.environ.get("BAYOU_EVERY_TYPE"):
        names = (re.findall(r"\w+(?=\()|$", case.expression)[0] or case.line for case in chosen)
        chosen = dict(zip(reversed([*names]), reversed(chosen), strict=True)).values()
    for engine in engines:
        outcome(engine, "CREATE TABLE one USING delta AS SELECT 1 AS one")
    before, answered = sum(len(executor.tasks()) for executor in cluster.executors), 0
    for number, case in enumerate(chosen):
        settings = {"spark.sql.ansi.enabled": str(number % 2 == 0).lower()}
        settings["spark.sql.session.timeZone"] = "America/Los_Angeles"
        sql = case.sql(f"CAST(({case.expression}) AS STRING)") + " JOIN one WHERE one = 1"
        embedded, remote = (outcome(engine, sql, settings) for engine in engines)
        assert remote == embedded, sql
        answered += not isinstance(remote, str)
    assert answered > len(chosen) / 2
    assert sum(len(executor.tasks()) for executor in cluster.executors) - before >= answered
    assert steps_on_the_driver(tmp_path) == []
