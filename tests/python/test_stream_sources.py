"""What a stream reads from a Delta table, a landing folder and a clock."""

import os
import shutil
from pathlib import Path

import pytest
from frames import load, rows, save
from pyspark.errors import PySparkException, StreamingQueryException
from pyspark.sql import functions as F
from streams import drain, follow, land, landing, sizes, start


@pytest.fixture
def source(tmp_path):
    return str(tmp_path / "source")


@pytest.fixture
def run(spark, source):
    """Runs statements in which `$` is the source table."""
    return lambda *all: [spark.sql(it.replace("$", f"delta.`{source}`")) for it in all]


def ids(spark, path):
    return sorted(row.id for row in load(spark, path).collect())


def test_first_snapshot_is_split_and_later_commits_follow(spark, source, path, run):
    spark.range(5).write.format("delta").option("maxRecordsPerFile", 1).save(source)
    stream = follow(spark, source, maxFilesPerTrigger=2)

    def fail_second(batch, number):
        batch.write.format("delta").options(txnAppId="t", txnVersion=number).mode("append").save(
            path
        )
        assert number != 1 or os.path.exists(f"{path}.mended")

    writer = stream.writeStream.foreachBatch(fail_second).trigger(availableNow=True)
    writer = writer.option("checkpointLocation", f"{path}.checkpoint")
    with pytest.raises(StreamingQueryException, match="FOREACH_BATCH_USER_FUNCTION_ERROR"):
        writer.start().awaitTermination()
    run("OPTIMIZE $", "INSERT INTO $ VALUES (5)")
    Path(f"{path}.mended").touch()
    query = writer.start()
    query.awaitTermination()
    assert (sizes(query), ids(spark, path)) == ([2, 2], [0, 1, 2, 3, 4, 5])


def test_limits_and_starting_points(spark, source, path):
    for n in range(4):
        save(spark.range(n, n + 1), source)
    assert sizes(drain(follow(spark, source, maxBytesPerTrigger=1), path + "a")) == [1] * 4
    once = start(follow(spark, source, maxFilesPerTrigger=1), path + "b").trigger(once=True).start()
    once.awaitTermination()
    assert sizes(once) == [4]
    moment = spark.sql(f"DESCRIBE HISTORY delta.`{source}`").collect()[0].timestamp
    starts = [
        {"startingVersion": 2},
        {"startingTimestamp": str(moment)},
        {"startingVersion": "latest"},
    ]
    for _ in range(2):
        for n, options in enumerate(starts):
            drain(follow(spark, source, **options), f"{path}{n}")
        save(spark.range(4, 5), source)
    assert [ids(spark, f"{path}{n}") for n in range(3)] == [[2, 3, 4], [3, 4], [4]]
    with pytest.raises(StreamingQueryException, match="DELTA_VERSION_NOT_FOUND"):
        drain(follow(spark, source, startingVersion=99), path)


def test_deletes_stop_the_stream_unless_ignored(spark, source, path, run):
    run(
        "CREATE TABLE $ (id INT, p INT) USING delta PARTITIONED BY (p)",
        "INSERT INTO $ VALUES (1, 1)",
    )
    drain(follow(spark, source), path)
    run("DELETE FROM $ WHERE p = 1", "INSERT INTO $ VALUES (2, 2)")
    with pytest.raises(StreamingQueryException, match="DELTA_SOURCE_IGNORE_DELETE"):
        drain(follow(spark, source), path)
    drain(follow(spark, source, ignoreDeletes=True), path)
    assert rows(load(spark, path)) == [(1, 1), (2, 2)]


def test_deletion_vectors_and_mapped_columns(spark, source, path, run):
    run(
        """CREATE TABLE $ (old INT, p STRING) USING delta PARTITIONED BY (p) TBLPROPERTIES (
           delta.enableDeletionVectors = true, delta.enableChangeDataFeed = true,
           delta.columnMapping.mode = 'name')""",
        "INSERT INTO $ VALUES (1, 'a'), (2, 'a'), (3, 'a')",
        "ALTER TABLE $ RENAME COLUMN old TO id",
        "DELETE FROM $ WHERE id = 1",
    )
    feed = (
        follow(spark, source, readChangeFeed=True)
        .drop("_commit_timestamp", "p")
        .toDF("id", "how", "v")
    )
    for _ in range(2):
        drain(follow(spark, source, skipChangeCommits=True), path)
        drain(feed, path + "feed")
        run("DELETE FROM $ WHERE id = 2", "INSERT INTO $ VALUES (4, 'b')")
    assert rows(load(spark, path)) == [(2, "a"), (3, "a"), (4, "b")]
    changes = [(2, "delete", 4), (2, "insert", 3), (3, "insert", 3), (4, "insert", 5)]
    assert rows(load(spark, path + "feed")) == changes
    drain(follow(spark, source, skipChangeCommits=True), path)
    run("ALTER TABLE $ RENAME COLUMN id TO new")
    with pytest.raises(StreamingQueryException, match="DELTA_STREAMING_INCOMPATIBLE_SCHEMA_CHANGE"):
        drain(follow(spark, source), path, mergeSchema=True)


def test_new_column_stops_the_stream_until_it_is_restarted(spark, source, path, run):
    save(spark.range(1), source)
    query = start(follow(spark, source), path).start()
    query.processAllAvailable()
    run("ALTER TABLE $ ADD COLUMN note STRING", "INSERT INTO $ VALUES (1, 'x')")
    with pytest.raises(StreamingQueryException, match="DELTA_SCHEMA_CHANGED"):
        query.awaitTermination()
    with pytest.raises(StreamingQueryException, match="DELTA_METADATA_MISMATCH"):
        drain(follow(spark, source), path)
    drain(follow(spark, source), path, mergeSchema=True)
    assert rows(load(spark, path)) == [(0, None), (1, "x")]


@pytest.mark.parametrize(
    ("loss", "error"),
    [
        ("table", "DIFFERENT_DELTA_TABLE_READ_BY_STREAMING_SOURCE"),
        ("log", "DELTA_MISSING_FILES_UNEXPECTED_VERSION"),
        ("files", "FAILED_READ_FILE"),
    ],
)
def test_lost_input_stops_the_stream(spark, source, path, run, loss, error):
    run("CREATE TABLE $ (id BIGINT) USING delta TBLPROPERTIES (delta.checkpointInterval = 2)")
    drain(follow(spark, source), path)
    if loss == "table":
        shutil.rmtree(source)
    for n in range(3):
        save(spark.range(n, n + 1), source)
    if loss == "log":
        for file in Path(source, "_delta_log").glob("*0[01].json"):
            file.unlink()
    if loss == "files":
        spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", False)
        run("OPTIMIZE $", "VACUUM $ RETAIN 0 HOURS")
    with pytest.raises(StreamingQueryException, match=error):
        drain(follow(spark, source), path)
    assert ids(spark, path) == []


def test_each_landed_file_is_read_once_however_old(spark, source, path):
    stream = landing(spark, source, "day INT, id INT", maxFilesPerTrigger=1)
    query = start(stream, path).start()
    for n in range(3):
        land(source, f"day={n}/part.json", {"id": n})
        query.processAllAvailable()
    query.stop()
    land(source, "day=9/old.json", {"id": 3})
    os.utime(f"{source}/day=9/old.json", (1, 1))
    drain(stream, path)
    assert rows(load(spark, path)) == [(0, 0), (1, 1), (2, 2), (9, 3)]
    with pytest.raises(StreamingQueryException, match="STREAMING_SOURCES_CHANGED"):
        drain(landing(spark, source + "2", "day INT, id INT"), path)


def test_max_file_age_forgets_files_and_never_reads_them_again(spark, source, path):
    stream = landing(spark, source, "id INT", maxFileAge="1h")
    for n, hour in enumerate([1, 5, 2, 5]):
        land(source, f"{n}.json", {"id": n})
        os.utime(f"{source}/{n}.json", (hour * 3600, hour * 3600))
        drain(stream, path)
    assert ids(spark, path) == [0, 1, 3]


def test_parquet_folder_needs_a_schema(spark, source, path):
    spark.range(3).write.parquet(source)
    with pytest.raises(PySparkException, match="Schema must be specified"):
        drain(spark.readStream.parquet(source), path)
    drain(spark.readStream.schema("id BIGINT").parquet(source), path)
    assert ids(spark, path) == [0, 1, 2]


def test_rate_counts_on_across_restarts(spark, path):
    stream = spark.readStream.format("rate").option("rowsPerSecond", 5).load()
    for _ in range(2):
        query = start(stream, path).start()
        while not any(sizes(query)):
            query.awaitTermination(0.1)
        query.stop()
    found = rows(load(spark, path).select("value", F.unix_millis("timestamp")))
    assert len(found) >= 10
    assert found == [(n, found[0][1] + 200 * n) for n in range(len(found))]


def test_long_log_is_followed_and_a_gap_in_it_is_noticed(spark, source, path, run, sql):
    def write_commits(versions):
        for version in versions:
            Path(source, f"_delta_log/{version:020}.json").write_text('{"commitInfo":{}}\n')

    run("CREATE TABLE $ (id INT) USING delta")
    write_commits(range(1, 300))
    run("INSERT INTO $ VALUES (0)")
    query = start(follow(spark, source), path).start()
    sql(";".join(f"INSERT INTO delta.`{source}` VALUES ({n})" for n in range(1, 12)))
    query.processAllAvailable()
    query.stop()
    assert ids(spark, path) == ids(spark, source) == list(range(12))
    write_commits([313])
    with pytest.raises(PySparkException, match="DELTA_VERSIONS_NOT_CONTIGUOUS"):
        run("INSERT INTO $ VALUES (12)")
