"""Stateless streams, their sinks, their handles, and what is refused."""

import time
from pathlib import Path

import pytest
from deltalake import DeltaTable
from frames import load, rows, save
from pyspark.errors import AnalysisException, PySparkException, StreamingQueryException
from pyspark.sql import Window
from pyspark.sql import functions as F
from servers import connected, serving
from streams import drain, finish, follow, start


@pytest.fixture
def source(spark, tmp_path):
    save(spark.range(4), str(tmp_path / "source"))
    return str(tmp_path / "source")


def test_stateless_steps_give_the_rows_of_a_batch_query(spark, source, path):
    names = spark.createDataFrame([(1, "one"), (5, "five")], "id BIGINT, name STRING")
    names.createTempView("names")

    def steps(df):
        df.withColumn("file", F.col("_metadata.file_name")).createOrReplaceTempView("input")
        df = spark.sql("""SELECT id, file, posexplode(array(id, 7)) FROM input
                          WHERE id NOT IN (SELECT id + 1 FROM names)""")
        return (
            df.union(df)
            .join(names, "id", "left")
            .withColumn("twice", F.udf(lambda n: n * 2, "long")("id"))
        )

    for _ in range(2):
        save(spark.range(4, 7), source)
        drain(steps(follow(spark, source)), path)
    assert steps(follow(spark, source)).isStreaming
    assert not steps(load(spark, source)).isStreaming
    assert rows(load(spark, path)) == rows(steps(load(spark, source)))


def test_joined_table_is_read_anew_for_each_batch(spark, source, path):
    save(spark.range(1), path + "wanted")
    joined = follow(spark, source).join(load(spark, path + "wanted"), "id", "semi")
    query = joined.writeStream.format("memory").queryName("found").start()
    query.processAllAvailable()
    save(spark.range(9, 10), path + "wanted")
    save(spark.range(8, 10), source)
    query.processAllAvailable()
    assert rows(spark.table("found")) == [(0,), (9,)]


def test_to_table_with_partitions(spark, source, path, db):
    spark.sql(f"CREATE TABLE {db}.input USING delta LOCATION '{source}'")
    stream = spark.readStream.table(f"{db}.input").withColumn("odd", F.col("input.id") % 2)
    writer = (
        stream.writeStream.format("delta").partitionBy("odd").option("checkpointLocation", path)
    )
    for _ in range(2):
        query = writer.trigger(availableNow=True).toTable(f"{db}.output")
        query.awaitTermination()
        save(spark.range(4, 5), source)
    table = DeltaTable(spark.sql(f"DESCRIBE DETAIL {db}.output").first().location)
    assert table.metadata().partition_columns == ["odd"]
    assert sorted(table.to_pyarrow_table(engine="datafusion")["id"].to_pylist()) == [0, 1, 2, 3, 4]
    assert table.transaction_version(query.id) == 1


def test_each_batch_draws_its_own_random_values(spark, source, path):
    query = follow(spark, source).select(F.rand(1).alias("a"), F.expr("uuid(1)").alias("b"))
    for _ in range(2):
        drain(query, path)
        save(spark.range(4), source)
    assert [len(set(column)) for column in zip(*rows(load(spark, path)), strict=True)] == [8, 8]


def test_values_are_cast_to_the_types_of_the_sink(spark, source, path):
    spark.sql(f"CREATE TABLE delta.`{path}` (note STRING, id TINYINT) USING delta")
    drain(follow(spark, source), path)
    assert rows(load(spark, path)) == [(None, n) for n in range(4)]
    save(spark.range(300, 301), source)
    with pytest.raises(StreamingQueryException, match="CAST_OVERFLOW"):
        drain(follow(spark, source), path)


def test_handles(spark, source):
    checked = follow(spark, source).select(F.assert_true(F.col("id") < 9, "too big").isNull())
    writer = checked.writeStream.format("noop").trigger(processingTime="50 milliseconds")
    query, other = writer.queryName("first").start(), writer.queryName("second").start()
    with pytest.raises(PySparkException, match="already active"):
        writer.start()
    query.processAllAvailable()
    assert [it.name for it in spark.streams.active] == ["first", "second"]
    assert spark.streams.get(query.id).runId == query.runId
    assert not query.awaitTermination(0.01)
    assert not spark.streams.awaitAnyTermination(0.01)
    assert not query.status["isDataAvailable"]
    progress = query.recentProgress[0]
    assert (progress.batchId, progress.numInputRows, progress.sink.numOutputRows) == (0, 4, 4)
    other.stop()
    assert (other.isActive, other.exception()) == (False, None)
    assert spark.streams.awaitAnyTermination(1)
    spark.streams.resetTerminated()
    save(spark.range(9, 10), source)
    with pytest.raises(StreamingQueryException, match="too big"):
        spark.streams.awaitAnyTermination()
    assert "too big" in str(query.exception())
    assert spark.streams.active == []


def test_stop_breaks_off_a_function(spark, source, path):
    def hang(_batch, _number):
        Path(path).touch()
        time.sleep(1000)

    query = follow(spark, source).writeStream.foreachBatch(hang).start()
    while not Path(path).exists():
        query.awaitTermination(0.05)
    query.stop()
    assert query.exception() is None


def test_console_and_functions_on_another_address(binary, warehouse, source, path, tmp_path):
    log = tmp_path / "stderr"
    with (
        log.open("w") as stderr,
        serving(binary, warehouse, "--host", "127.0.0.2", stderr=stderr) as url,
        connected(url) as spark,
    ):
        finish(follow(spark, source).writeStream.format("console").option("numRows", 1))
        finish(follow(spark, source).writeStream.foreachBatch(lambda df, _: df.write.json(path)))
        assert spark.read.json(path).count() == 4
    assert "Batch: 0" in log.read_text()
    assert "|  0|\n+---+\nonly showing top 1 rows" in log.read_text()


def test_what_cannot_be_done_in_batches_is_refused(spark, source, path):
    stream, table = follow(spark, source), spark.range(3)
    counts = stream.groupBy("id").count()
    refused = [
        (stream.join(stream, "id"), "append", "stream-to-stream join"),
        (table.join(stream, "id", "left"), "append", "on the right"),
        (stream.join(table, "id", "full"), "append", "on the left"),
        (table.join(stream, "id", "anti"), "append", "on the right"),
        (stream.union(table), "append", "Union between streaming and batch"),
        (stream.orderBy("id"), "append", "Sorting is not supported"),
        (counts.orderBy("id"), "update", "Sorting is not supported"),
        (stream.limit(1), "update", "Limits are not supported"),
        (stream.sample(0.5), "append", "Sampling"),
        (stream.select(F.monotonically_increasing_id()), "append", "monotonically_increasing_id"),
        (stream.select(F.rank().over(Window.orderBy("id"))), "append", "NON_TIME_WINDOW"),
        (counts, "append", "without watermark"),
        (counts.groupBy("count").count(), "update", "after aggregation"),
        (stream, "complete", "no streaming aggregations"),
        (stream.withWatermark("id", "1 second"), "append", "EVENT_TIME_IS_NOT_ON_TIMESTAMP_TYPE"),
        (follow(spark, source, schemaTrackingLocation=path), "append", "schemaTrackingLocation"),
    ]
    for query, mode, message in refused:
        with pytest.raises(PySparkException, match=message):
            query.writeStream.format("noop").outputMode(mode).start()
    for writer, message in [
        (start(counts, path, "update"), "DELTA_UNSUPPORTED_OUTPUT_MODE"),
        (start(stream, path).format("parquet"), "format parquet"),
        (stream.writeStream.format("delta").option("path", path), "checkpointLocation must be"),
    ]:
        with pytest.raises(AnalysisException, match=message):
            writer.start()
    for action in [
        stream.count,
        counts.show,
        stream.dropDuplicates(["id"]).collect,
        lambda: save(stream, path),
    ]:
        with pytest.raises(AnalysisException, match=r"writeStream\.start"):
            action()
