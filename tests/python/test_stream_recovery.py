"""Exactly once: crashes in a batch, rivals for a checkpoint, and foreign checkpoints."""

import contextlib
import json
import random
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pyarrow
import pytest
from deltalake import DeltaTable, write_deltalake
from frames import load, rows, save
from pyspark.errors import PySparkException, StreamingQueryException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from servers import connected, serving
from streams import drain, follow, land, landing, per_window, start, timed

KILLS = 50


@pytest.fixture
def source(tmp_path):
    return str(tmp_path / "source")


@contextlib.contextmanager
def doomed(binary, warehouse):
    """A session on a server that gets SIGKILL at the end of the block."""
    command = [binary, "serve", "--port", "0", "--warehouse", warehouse]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            spark = SparkSession.builder.remote(server.stdout.readline().split()[-1]).create()
            spark.client.set_retry_policies([])
            yield spark
        finally:
            server.kill()
    # A session that is only closed stays the process's default, and hides those of later tests.
    spark.release_session_on_close = False
    spark.stop()


def last(sink, folder):
    names = Path(f"{sink}.checkpoint", folder).glob("[0-9]*")
    return max((int(file.name) for file in names if file.name.isdigit()), default=-1)


def stored(sink, *columns):
    table = DeltaTable(sink).to_pyarrow_table(columns=list(columns), engine="datafusion")
    return sorted(tuple(row.values()) for row in table.to_pylist())


def test_every_row_arrives_once_though_the_process_is_killed(binary, warehouse, tmp_path):
    draw, table, folder = random.Random(9), str(tmp_path / "table"), tmp_path / "folder"
    copied, counted = sinks = str(tmp_path / "copied"), str(tmp_path / "counted")
    events = []

    def add(ids):
        """Each event lands twice, in two files, and up to five seconds out of order."""
        write_deltalake(table, pyarrow.table({"id": list(ids)}), mode="append")
        fresh = [{"id": n, "at": 1000 + n - draw.randrange(5)} for n in ids]
        land(folder, f"{len(events):05}.json", *events[-4:], *fresh)
        events.extend(fresh)

    def writers(spark):
        arrivals = timed(landing(spark, folder, "id INT, at BIGINT", maxFilesPerTrigger=1))
        return [
            start(follow(spark, table, maxFilesPerTrigger=1), copied),
            start(per_window(arrivals.dropDuplicates(["id", "at"]), "7 seconds"), counted),
        ]

    broken = Counter()
    for _ in range(KILLS):
        while len(events) // 4 < max(last(sink, "commits") for sink in sinks) + 5:
            add(range(len(events), len(events) + 4))
        with doomed(binary, warehouse) as spark:
            for writer in writers(spark):
                writer.start()
            # The moment is a random share of the time that a batch takes on this machine.
            watched, began = draw.choice(sinks), time.monotonic()
            done = last(watched, "commits")
            while last(watched, "commits") == done and time.monotonic() < began + 1:
                time.sleep(0.001)
            time.sleep(draw.random() * min(time.monotonic() - began, 0.2))
        broken.update(sink for sink in sinks if last(sink, "offsets") > last(sink, "commits"))
    land(folder, "last.json", {"id": -1, "at": 10**6})
    with serving(binary, warehouse) as url, connected(url) as spark:
        for writer in writers(spark):
            writer.trigger(availableNow=True).start().awaitTermination()
    assert stored(copied, "id") == [(event["id"],) for event in events]
    windows = Counter(event["at"] // 7 * 7 for event in events)
    assert stored(counted, "start", "count") == sorted(windows.items())
    assert all(broken[sink] for sink in sinks), "no kill came in the middle of a batch"


def test_state_matches_the_rows_that_were_written(spark, source, path):
    """The query would give other rows if the batch were run again."""
    query = follow(spark, source).select((F.rand() * 200).cast("int").alias("n")).distinct()
    save(spark.range(100), source)
    drain(query, path)
    Path(f"{path}.checkpoint/commits/0").unlink()
    save(spark.range(20_000), source)
    drain(query, path)
    assert rows(load(spark, path)) == [(n,) for n in range(200)]


def test_batch_that_the_sink_refused_is_run_again_as_it_was(spark, source, path):
    spark.sql(f"CREATE TABLE delta.`{path}` (n BIGINT, now TIMESTAMP) USING delta")
    query = (
        follow(spark, source).agg(F.count("*").alias("n")).withColumn("now", F.current_timestamp())
    )
    save(spark.range(2), source)
    drain(query, path, "complete")
    spark.sql(f"ALTER TABLE delta.`{path}` ADD CONSTRAINT few CHECK (n < 3)")
    save(spark.range(3), source)
    with pytest.raises(StreamingQueryException, match="few"):
        drain(query, path, "complete")
    spark.sql(f"ALTER TABLE delta.`{path}` DROP CONSTRAINT few")
    drain(query, path, "complete")
    planned = json.loads(Path(f"{path}.checkpoint/offsets/1").read_text())
    assert rows(load(spark, path).select("n", F.unix_millis("now"))) == [(5, planned["timestamp"])]


def test_second_query_on_a_checkpoint_is_refused(spark, source, path, binary, warehouse):
    save(spark.range(1), source)
    query = start(follow(spark, source), path).start()
    with serving(binary, warehouse) as url, connected(url) as other:
        for session in [spark, other]:
            with pytest.raises(PySparkException, match="CONCURRENT_QUERY"):
                drain(follow(session, source), path)
        query.stop()
        drain(follow(other, source), path)
    assert rows(load(spark, path)) == [(0,)]


@pytest.mark.parametrize("batch", [1, 40])
def test_query_that_is_overtaken_writes_nothing(spark, source, path, batch):
    save(spark.range(1), source)
    query = start(follow(spark, source), path).start()
    query.processAllAvailable()
    shutil.copy(f"{path}.checkpoint/offsets/0", f"{path}.checkpoint/offsets/{batch}")
    save(spark.range(1, 2), source)
    with pytest.raises(StreamingQueryException, match="CONCURRENT_STREAM_LOG_UPDATE"):
        query.awaitTermination()
    assert rows(load(spark, path)) == [(0,)]


def test_checkpoint_in_a_bucket(cloud, binary, warehouse):
    source, sink = f"{cloud.url}/source", f"{cloud.url}/sink"
    with serving(binary, warehouse) as url, connected(url) as spark:
        save(spark.range(3), source)
        writer = start(follow(spark, source).distinct(), sink)
        query = writer.start()
        with pytest.raises(PySparkException, match="CONCURRENT_QUERY"):
            writer.start()
        query.processAllAvailable()
        query.stop()
        save(spark.range(5), source)
        writer.trigger(availableNow=True).start().awaitTermination()
    assert cloud.rows("sink") == [(n,) for n in range(5)]
    assert "sink.checkpoint/lease" not in cloud.names()


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ('{"id":"7d6b0f7e-1f0b-4a55-9d7c-3f6f4c1d2e10"}', "written by Spark"),
        ('{"format":"bayou-stream","version":4,"id":"x"}', "format version 4"),
        ("", "STREAMING_CHECKPOINT_DAMAGED"),
        (None, "STREAMING_CHECKPOINT_DAMAGED"),
    ],
)
def test_foreign_checkpoint_is_refused_and_left_alone(spark, source, path, metadata, message):
    save(spark.range(1), source)
    folder = Path(f"{path}.checkpoint")
    (folder / "offsets").mkdir(parents=True)
    (folder / "offsets/0").write_text('v1\n{"batchWatermarkMs":0}\n')
    if metadata is not None:
        (folder / "metadata").write_text(metadata)
    before = sorted(folder.rglob("*"))
    with pytest.raises(PySparkException, match=message):
        drain(follow(spark, source), path)
    assert sorted(folder.rglob("*")) == before


@pytest.mark.parametrize("damage", ["old copy", "lost state", "cut state"])
def test_damaged_checkpoint_is_refused(spark, source, path, damage):
    folder, query = Path(f"{path}.checkpoint"), follow(spark, source).distinct()
    for n in range(2):
        save(spark.range(n + 1), source)
        drain(query, path)
    state = next((folder / "state").iterdir())
    if damage == "old copy":
        (folder / "offsets/1").unlink()
        (folder / "commits/1").unlink()
    elif damage == "lost state":
        state.unlink()
    else:
        state.write_bytes(state.read_bytes()[:-40])
    with pytest.raises(StreamingQueryException, match="STREAMING_CHECKPOINT_DAMAGED"):
        drain(query, path)
