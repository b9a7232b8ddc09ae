"""Statements on a scheduler and two executors, over S3: who does the work, and what if one dies."""

import json
import signal
import subprocess
import threading
import time
from contextlib import ExitStack

import clouds
import pyarrow.compute as pc
import pytest
from clusters import Cluster
from servers import connected, eventually, serving

EXECUTOR_TIMEOUT = 15
ROWS = 300_000
LOAD = f"""SET spark.sql.files.maxRecordsPerFile={ROWS // 8};
    CREATE TABLE t USING delta {{}} AS SELECT id, id % 1000 AS n, md5(string(id)) AS text
    FROM range({ROWS})"""
MERGE = f"""MERGE INTO t USING (SELECT id * 100 AS id FROM range({ROWS // 50})) AS s ON t.id = s.id
    WHEN MATCHED THEN UPDATE SET n = {{}} WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, -2)"""


@pytest.fixture
def warehouse(s3, monkeypatch):
    clouds.export(monkeypatch, s3.environment())
    return f"{s3.url}/w"


@pytest.fixture
def cluster(binary, tmp_path):
    with Cluster(binary, tmp_path / "cluster") as cluster:
        yield cluster


@pytest.fixture
def watch(cluster, s3):
    """Starts an executor that reaches S3 through a proxy of its own, and returns that."""
    with ExitStack() as stack:

        def start():
            proxy = stack.enter_context(clouds.Proxy(s3.port))
            proxy.executor = cluster.grow(1, env=s3.environment(proxy.port)).executors[-1]
            return proxy

        yield start


@pytest.fixture
def remote(bayou, cluster):
    """Like `sql`, on the cluster."""

    def run(script, error=None):
        options = ["--cluster", cluster.url, "--format", "json"]
        done = bayou(*options, "-e", script, code=1 if error else 0)
        if error:
            assert f"[{error}" in done.stderr
            return done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def summary(s3):
    """The table's rows, its distinct ids, and the rows that a MERGE updated and inserted."""
    rows = s3.table("w/t").to_pyarrow_table(engine="datafusion", columns=["id", "n"])
    marked = [pc.sum(pc.equal(rows["n"], mark)).as_py() for mark in (-1, -2)]
    return len(rows), pc.count_distinct(rows["id"]).as_py(), *marked


UNCHANGED = (ROWS, ROWS, 0, 0)
MERGED = (ROWS + ROWS // 100, ROWS + ROWS // 100, ROWS // 100, ROWS // 100)


def data_files(s3):
    return {name for name in s3.names("w/t/") if "_delta_log" not in name}


def is_data(request, method):
    return request.method == method and "/part-" in request.path


def at_rewrite(proxy, action, once):
    """Runs `action` when a MERGE has stored its first file of the table's own rows."""

    def answer(request):
        reply = proxy.forward(request)
        if is_data(request, "PUT") and len(request.body) > 500_000 and once.acquire(False):
            action()
        return reply

    proxy.answer = answer


def last_metrics(sql):
    return sql("DESCRIBE HISTORY t LIMIT 1")[0]["operationMetrics"]


@pytest.mark.parametrize("vectors", [False, True])
def test_both_executors_work_and_no_rows_pass_the_driver(
    sql, remote, watch, s3, monkeypatch, vectors
):
    executors = [watch(), watch()]
    settings = "'delta.columnMapping.mode' = 'name', 'delta.enableDeletionVectors' = 'true'"
    sql(LOAD.format(f"TBLPROPERTIES ({settings})" if vectors else ""))
    statements = [
        MERGE.format(-1),
        "UPDATE t SET text = upper(text) WHERE n = 7",
        "DELETE FROM t WHERE n = 8",
        "INSERT INTO t SELECT -id, 8, text FROM t WHERE n = 9",
        "CREATE TABLE u USING delta AS SELECT a.n, count(*) AS c FROM t a JOIN t b USING (id) "
        "GROUP BY a.n",
        "SET spark.databricks.delta.optimize.maxFileSize=2000000; OPTIMIZE t ZORDER BY (id, n)",
    ]
    with clouds.Proxy(s3.port) as driver, monkeypatch.context() as patch:
        clouds.export(patch, s3.environment(driver.port))
        for statement in statements:
            before = [len(proxy.requests) for proxy in executors]
            remote(statement)
            for proxy, earlier in zip(executors, before, strict=True):
                assert any(is_data(it, "GET") for it in proxy.requests[earlier:]), statement
        assert remote("SELECT sum(c) AS c FROM u") == [{"c": MERGED[0]}]
    assert not any(is_data(it, "GET") or is_data(it, "PUT") for it in driver.requests)
    assert not any(it.is_commit for proxy in executors for it in proxy.requests)
    assert summary(s3) == MERGED
    assert sql("SELECT count_if(text = upper(text) AND n = 7) AS n FROM t") == [{"n": ROWS // 1000}]
    files = s3.table("w/t").get_add_actions()
    assert files.num_rows >= 4
    plan = sql("EXPLAIN SELECT * FROM t WHERE id = 5 AND n = 5")[0]["plan"]
    assert "files=1," in plan or "files=2," in plan


def test_executors_copy_chunks_and_a_merge_leaves_no_other_files(sql, remote, cluster, s3):
    cluster.grow(2)
    sql(LOAD.format(""))
    before = data_files(s3)
    remote(MERGE.format(-1))
    metrics = last_metrics(sql)
    assert int(metrics["numColumnChunksCopied"]) == 2 * int(metrics["numColumnChunksEncoded"]) > 0
    assert len(data_files(s3) - before) == int(metrics["numTargetFilesAdded"])
    eventually(lambda: not any(file.is_file() for file in cluster.scratch.rglob("*")))


def test_a_killed_executors_work_is_done_again_and_its_files_are_left_out(sql, remote, watch, s3):
    sql(LOAD.format(""))
    before, once = data_files(s3), threading.Lock()
    for proxy in watch(), watch():
        at_rewrite(proxy, proxy.executor.kill, once)
    remote(MERGE.format(-1))
    assert once.locked()
    assert summary(s3) == MERGED
    assert len(data_files(s3) - before) > int(last_metrics(sql)["numTargetFilesAdded"])


@pytest.mark.parametrize(("finished", "freezes"), [(1, False), (2, False), (3, False), (2, True)])
def test_an_executor_lost_at_any_point_doubles_and_drops_no_row(
    binary, warehouse, sql, cluster, s3, finished, freezes
):
    """A frozen executor wakes after it was given up for dead, and still has what it made."""
    sql(LOAD.format("") + "; CREATE TABLE u (id BIGINT, n BIGINT) USING delta")
    victim, _ = cluster.grow(2).executors
    dealt = "SELECT id, max(text) AS text, int(rand() * 50) AS lot FROM t GROUP BY id"
    ranked = f"SELECT id, rank() OVER (PARTITION BY lot ORDER BY text) FROM ({dealt})"
    command = [binary, "sql", "--warehouse", warehouse, "--cluster", cluster.url]
    command += ["-e", f"INSERT INTO u {ranked}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as driver:
        eventually(lambda: len(victim.tasks()) >= finished or driver.poll() is not None)
        victim.process.send_signal(signal.SIGSTOP if freezes else signal.SIGKILL)
        if freezes:
            time.sleep(EXECUTOR_TIMEOUT + 3)
            victim.process.send_signal(signal.SIGCONT)
        errors = driver.communicate()[1].decode()
    ids = s3.table("w/u").to_pyarrow_table()["id"]
    rows = 0 if driver.returncode else ROWS
    assert (len(ids), pc.count_distinct(ids).as_py()) == (rows, rows)
    assert rows or "lost with the result" in errors


def test_a_job_that_keeps_losing_executors_fails_and_changes_nothing(sql, remote, watch, s3):
    sql(LOAD.format(""))
    before = data_files(s3)

    def doom(proxy):
        def replace():
            proxy.executor.kill()
            doom(watch())

        at_rewrite(proxy, replace, threading.Lock())

    doom(watch())
    remote(MERGE.format(-1), error="CLUSTER.EXECUTOR_LOST")
    assert (summary(s3), data_files(s3)) == (UNCHANGED, before)


def test_a_killed_scheduler_is_an_error_and_a_new_one_finds_the_executors(
    sql, remote, watch, cluster, s3
):
    sql(LOAD.format(""))
    once = threading.Lock()
    for proxy in watch(), watch():
        at_rewrite(proxy, cluster.scheduler.kill, once)
    assert cluster.url in remote(MERGE.format(-1), error="CLUSTER.SCHEDULER_UNREACHABLE")
    remote("SELECT 1", error="CLUSTER.SCHEDULER_UNREACHABLE")
    assert summary(s3) == UNCHANGED
    cluster.start("scheduler", "--port", cluster.url.rpartition(":")[2])
    remote(MERGE.format(-1))
    assert summary(s3) == MERGED


def test_a_scheduler_that_freezes_is_an_error_too(sql, remote, watch, cluster):
    sql(LOAD.format(""))
    freeze = lambda: cluster.scheduler.process.send_signal(signal.SIGSTOP)  # noqa: E731
    at_rewrite(watch(), freeze, threading.Lock())
    remote(MERGE.format(-1), error="CLUSTER.SCHEDULER_UNREACHABLE")


def test_a_cluster_without_executors_says_so(remote):
    assert "bayou cluster executor" in remote(LOAD.format(""), error="CLUSTER.NO_EXECUTORS")


def test_an_interrupted_statement_stops_its_tasks_and_leaves_no_file(
    binary, warehouse, cluster, s3, sql
):
    cluster.grow(1)
    sql("CREATE TABLE t (id BIGINT) USING delta")
    endless = "SET spark.sql.files.maxRecordsPerFile=99999; INSERT INTO t FROM range(1e12) SELECT *"
    command = [binary, "sql", "--warehouse", warehouse, "--cluster", cluster.url, "-e", endless]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as driver:
        eventually(lambda: data_files(s3))
        driver.send_signal(signal.SIGINT)
    eventually(lambda: not data_files(s3))
    cluster.executors[0].stop()
    assert (data_files(s3), list(cluster.scratch.iterdir())) == (set(), [])


def test_a_failing_task_gives_its_own_error_and_leaves_no_file(sql, remote, cluster, s3):
    cluster.grow(2)
    sql(LOAD.format("") + "; ALTER TABLE t ADD CONSTRAINT small CHECK (n < 1000)")
    before = data_files(s3)
    late = f"UPDATE t SET n = if(id = {ROWS - 1}, 1000, n)"
    assert "n : 1000" in remote(late, error="DELTA_VIOLATE_CONSTRAINT_WITH_VALUES")
    remote("SELECT 1 / n FROM t", error="DIVIDE_BY_ZERO")
    eventually(lambda: data_files(s3) == before)


def test_a_join_that_outgrows_an_executor_spills(remote, cluster):
    cluster.grow(2, "--memory-limit", "96MB")
    remote(
        "CREATE TABLE t USING delta AS SELECT id, repeat('x', 1500) || id AS a FROM range(140000)"
    )
    join = "SELECT count_if(l.a = r.a) AS same FROM t AS l JOIN t AS r USING (id)"
    assert "HashJoinExec" in remote(f"EXPLAIN {join}")[0]["plan"]
    assert remote(join) == [{"same": 140000}]
    assert remote(f"CREATE TABLE u USING delta AS {join}; TABLE u") == [{"same": 140000}]


def test_the_keys_of_a_join_spare_executors_whole_files(sql, remote, cluster, s3):
    cluster.grow(2)
    sql("""CREATE TABLE t USING delta PARTITIONED BY (day)
        AS SELECT id, id % 4 AS day FROM range(4000);
        CREATE TABLE days USING delta AS SELECT id AS day FROM range(4)""")
    query = "SELECT count(*) AS n FROM t JOIN days USING (day) WHERE string(days.day + 1) = '3'"
    s3.write(next(name for name in data_files(s3) if "day=1" in name), b"damaged")
    remote("SELECT sum(id) FROM t", error="FAILED_READ_FILE")
    assert remote(query) == [{"n": 1000}]


def test_a_file_that_the_driver_cannot_see_is_not_committed(sql, remote, watch, s3):
    sql("CREATE TABLE t (id INT) USING delta")
    watch().answer = lambda _: (200, [("ETag", '"0"'), ("Content-Length", "0")], b"")
    remote("INSERT INTO t VALUES (1)", error="CLUSTER.DIFFERENT_STORAGE")
    assert s3.table("w/t").version() == 0


def test_explain_says_where_each_step_runs_and_writes_nothing(sql, remote, s3):
    sql(LOAD.format(""))
    sql("CREATE TABLE ids (id BIGINT GENERATED ALWAYS AS IDENTITY, n BIGINT) USING delta")
    before = s3.names()

    def steps(statement):
        lines = remote(f"EXPLAIN {statement}")[0]["plan"].splitlines()
        return [line.strip() for line in lines if "ClusterExec" in line or "DriverExec" in line]

    everywhere = ["SELECT n, count(*) FROM t GROUP BY n", "DELETE FROM t WHERE n = 1", "OPTIMIZE t"]
    for statement in everywhere:
        assert ["run on the executors" in step for step in steps(statement)] == [True]
    assert ["run on the executors" in step for step in steps(MERGE.format(-1))] == [True, True]
    numbering, scan = steps("INSERT INTO ids (n) SELECT n FROM t")
    assert "runs on the driver, because it calls `next_identity`" in numbering
    assert "run on the executors" in scan
    assert steps("DELETE FROM t") == steps("SELECT 1") == []
    assert s3.names() == before


def test_python_runs_on_the_driver_between_steps_on_executors(binary, warehouse, sql, cluster):
    cluster.grow(2)
    sql(LOAD.format(""))
    with serving(binary, warehouse, "--cluster", cluster.url) as url, connected(url) as spark:
        spark.udf.register("twice", lambda n: 2 * n, "long")
        counts = "SELECT n, count(*) AS c FROM t GROUP BY n"
        both = f"""SELECT count(*), sum(a.c + b.c) FROM ({counts}) a FULL JOIN
            (SELECT twice(n) AS n, sum(c) AS c FROM ({counts}) GROUP BY 1) b USING (n)"""
        assert "because it calls" in spark.sql(f"EXPLAIN {both}").first()[0]
        assert tuple(spark.sql(both).first()) == (1500, ROWS)
    assert all(executor.tasks() for executor in cluster.executors)


def test_a_script_runs_unchanged(binary, cluster, tmp_path):
    cluster.grow(2)
    script = __file__.replace("test_cluster.py", "nightly_job.py")
    command = [binary, "run", "--cluster", cluster.url, script, tmp_path / "job"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert all(executor.tasks() for executor in cluster.executors)


def test_a_new_executor_deletes_the_shuffles_of_dead_ones_only(cluster):
    cluster.grow(1)
    eventually(lambda: list(cluster.scratch.iterdir()))
    [live], dead = cluster.scratch.iterdir(), cluster.scratch / "bayou-shuffles-dead"
    for folder in live, dead:
        (folder / "job").mkdir(parents=True)
    cluster.grow(1)
    eventually(lambda: len(set(cluster.scratch.iterdir()) - {live, dead}) == 1)
    assert (live.exists(), dead.exists()) == (True, False)
