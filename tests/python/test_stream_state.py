"""Aggregations, watermarks and dropDuplicates, restarted between batches."""

import random
from pathlib import Path

import pytest
from frames import load, rows
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F
from streams import drain, land, landing, per_window, start, timed

CALLS = """count(*), count(n), sum(n), avg(n), min(word), max(n / 4), sum(n::decimal(30, 2) / 3),
    count(DISTINCT word), approx_count_distinct(n), round(stddev(n), 6), round(corr(n, n * n), 6),
    sort_array(collect_list(n)), sort_array(collect_set(word)), median(n), bit_xor(n),
    max_by(map('n', n), n), bool_or(n > 90), count_if(n > 50), sum(n) FILTER (WHERE word = 'a')"""


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source"


@pytest.fixture
def feed(source, spark, path):
    """Lands events, runs the query from its checkpoint, and returns the sink's rows."""

    def run(query, *events, mode="append"):
        records = [
            {"at": it} if isinstance(it, int) else {"at": it[0], "key": it[1]} for it in events
        ]
        land(source, f"{len(list(source.iterdir()))}.json", *records)
        drain(query, path, mode)
        return rows(load(spark, path))

    return run


@pytest.fixture
def events(spark, source):
    return timed(landing(spark, source, "at BIGINT, key STRING"))


@pytest.mark.parametrize("keys", ["GROUP BY ROLLUP (key)", ""])
def test_aggregates_equal_those_of_a_batch_query(spark, source, path, keys):
    draw, schema = random.Random(1), "key DOUBLE, n INT, word STRING"

    def totals(df):
        df = spark.sql(f"SELECT {'key, ' if keys else ''}{CALLS} FROM {{df}} {keys}", df=df)
        return df.toDF(*(f"c{n}" for n in range(len(df.columns))))

    for batch in range(3):
        values = {
            "key": [0.0, -0.0, 1.5, batch + 2],
            "n": [None, *range(100)],
            "word": [None, *"abc"],
        }
        records = [{name: draw.choice(it) for name, it in values.items()} for _ in range(40)]
        land(source, f"{batch}.json", *records)
        drain(totals(landing(spark, source, schema)), path, "complete")
    assert rows(load(spark, path)) == rows(totals(spark.read.schema(schema).json(str(source))))


def test_first_last_and_a_total_of_no_rows(feed, events):
    query = events.where("key != 'skip'").agg(
        *(f("key").alias(f.__name__) for f in [F.first, F.last, F.count])
    )
    assert feed(query, (1, "skip"), mode="complete") == [(None, None, 0)]
    assert feed(query, (1, "b"), mode="complete") == [("b", "b", 1)]
    assert feed(query, (1, "a"), mode="complete") == [("b", "a", 2)]


def test_window_is_written_once_when_the_watermark_passes_it(feed, events):
    query = per_window(events, "10 seconds")
    assert feed(query, 101, 105, 119) == []
    assert feed(query, 102, 120) == [(100, 3)]
    # The first is too late. The second is behind the watermark, but its window is still open.
    assert feed(query, 109, 110, 135) == [(100, 3), (110, 2)]
    assert feed(query, 200) == [(100, 3), (110, 2), (120, 1), (130, 1)]


def test_sliding_windows_feed_longer_ones(feed, events):
    short = events.groupBy(F.window("at", "10 seconds", "5 seconds")).count()
    long = short.groupBy(F.window("window", "1 minute")).agg(F.sum("count").alias("n"))
    query = long.select(F.unix_seconds("window.start").alias("start"), "n")
    assert feed(query, 61, 70, 100) == []
    assert feed(query, 95, 300) == [(60, 8)]


def test_update_mode_gives_the_groups_that_changed(spark, source, events):
    writer = per_window(events, "10 seconds").writeStream.format("memory").queryName("seen")
    query = writer.outputMode("update").start()
    for n, times in enumerate([[101, 111], [112, 130], [100, 131]]):
        land(source, f"{n}.json", *({"at": at} for at in times))
        query.processAllAvailable()
    assert rows(spark.table("seen")) == [(100, 1), (110, 1), (110, 2), (130, 1), (130, 2)]
    states = [progress.stateOperators[0] for progress in query.recentProgress]
    assert (sum(it.numRowsDroppedByWatermark for it in states), states[-1].numRowsTotal) == (1, 1)
    assert query.lastProgress.eventTime["watermark"] == "1970-01-01T00:02:01.000Z"


def test_complete_mode_keeps_late_rows_and_may_sort(spark, source, events):
    top = per_window(events, "10 seconds").orderBy(F.desc("count"), "start").limit(2)
    query = top.writeStream.format("memory").queryName("top").outputMode("complete").start()
    for n, times in enumerate([[500, 600, 601], [700], [100, 101, 102]]):
        land(source, f"{n}.json", *({"at": at} for at in times))
        query.processAllAvailable()
    assert [tuple(row) for row in spark.table("top").collect()] == [(100, 3), (600, 2)]


def test_watermark_follows_the_rows_that_pass_other_filters(feed, events):
    query = per_window(events.where("key = 'a'"), "10 seconds")
    assert feed(query, (101, "a"), (900, "b")) == []
    assert feed(query, (102, "a"), (120, "a")) == [(100, 2)]


def test_slowest_source_holds_the_watermark_back(spark, source, feed, events):
    query = per_window(
        events.union(timed(landing(spark, f"{source}2", "at BIGINT, key STRING"))), "10 seconds"
    )
    assert feed(query, 101, 500) == []
    land(f"{source}2", "0.json", {"at": 102}, {"at": 130})
    assert feed(query, 501) == [(100, 2)]


def test_drop_duplicates(feed, events):
    query = events.dropDuplicates(["key", "at"]).select(F.unix_seconds("at").alias("at"), "key")
    assert feed(query, (100, "a"), (100, "a"), (100, None)) == [(100, None), (100, "a")]
    assert feed(query, (100, "a"), (100, None), (200, "b"))[2:] == [(200, "b")]
    assert feed(query, (100, "a"), (200, "b"))[2:] == [(200, "b")]


def test_drop_duplicates_within_watermark(feed, events):
    query = events.dropDuplicatesWithinWatermark(["key"]).select(
        F.unix_seconds("at").alias("at"), "key"
    )
    assert feed(query, (100, "a")) == [(100, "a")]
    assert feed(query, (105, "a"), (200, "b")) == [(100, "a"), (200, "b")]
    assert feed(query, (201, "a"), (202, "b")) == [(100, "a"), (200, "b"), (201, "a")]


def test_distinct_then_limit(spark, source, feed):
    query = landing(spark, source, "at BIGINT").distinct().limit(3)
    assert feed(query, 1, 1, 2) == [(1,), (2,)]
    assert feed(query, 2, 3) == feed(query, 4) == [(1,), (2,), (3,)]


def test_state_is_refused_for_another_query(feed, events):
    def total(key, call):
        return events.groupBy(key).agg(call("key").alias("n")).select("n")

    minute = F.window("at", "1 minute")
    feed(total(minute, F.count), (1, "a"), mode="complete")
    for query, mode in [
        (total(minute, F.max), "complete"),
        (total(F.window("at", "2 minutes"), F.count), "complete"),
        (total(minute, lambda _: F.count("at")), "complete"),
        (total(minute, F.count), "append"),
        (events, "append"),
    ]:
        with pytest.raises(StreamingQueryException, match="STATE_STORE_SCHEMA_NOT_COMPATIBLE"):
            feed(query, (2, "b"), mode=mode)
    renamed = events.withColumnRenamed("key", "k").groupBy(minute).agg(F.count("k").alias("n"))
    assert feed(renamed.select("n"), (3, "c"), mode="complete") == [(7,)]


def test_checkpoint_is_compacted(spark, source, path):
    stream = landing(spark, source, "id INT", maxFilesPerTrigger=1).distinct()
    for n in range(81):
        land(source, f"{n}.json", {"id": n}, {"id": 0})
    writer = start(stream, path).format("noop").trigger(availableNow=True)
    writer.start().awaitTermination()
    files = [file for file in Path(f"{path}.checkpoint").rglob("*") if file.is_file()]
    assert len(files) < 60
    land(source, "last.json", *({"id": n} for n in range(83)))
    drain(stream, path, acceptSinkChange="true")
    assert rows(load(spark, path)) == [(81,), (82,)]
