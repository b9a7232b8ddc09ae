"""`foreachBatch` and listeners run in the script."""

import threading
import time

import pytest
from pyspark.errors import StreamingQueryException
from pyspark.sql.streaming import StreamingQueryListener


@pytest.fixture
def start(spark, landing, tmp_path):
    def start(function, name="query", source=None):
        source = source or spark.readStream.schema("id INT").csv(str(landing))
        writer = source.writeStream.option("checkpointLocation", str(tmp_path / name))
        return writer.foreachBatch(function).trigger(availableNow=True).start()

    return start


def test_a_failure_ends_the_query_and_its_batch_comes_again(start, values):
    def fail(batch, number):
        raise KeyError("no such shop")

    with pytest.raises(StreamingQueryException, match="no such shop"):
        start(fail).awaitTermination()
    seen = []
    start(lambda batch, number: seen.append((number, values(batch)))).awaitTermination()
    assert seen == [(0, [1])]


def test_two_queries_may_use_one_name_for_their_views(spark, start, landing, values):
    both_named, seen = threading.Barrier(2, timeout=60), {}

    def reader(name):
        def read(batch, _):
            batch.createOrReplaceTempView("updates")
            both_named.wait()
            seen[name] = values(batch.sparkSession.sql("SELECT * FROM updates"))

        return read

    source = spark.readStream.schema("id INT").csv(str(landing))
    queries = [start(reader(n), f"q{n}", source.selectExpr(f"id + {n}")) for n in (10, 20)]
    [query.awaitTermination() for query in queries]
    assert seen == {10: [11], 20: [21]}


def test_a_stream_keeps_its_view_and_sees_a_joined_table_change(
    spark, start, landing, path, values
):
    spark.range(0).write.format("delta").save(path)
    spark.readStream.schema("id INT").csv(str(landing)).createOrReplaceTempView("arrivals")
    source = spark.table("arrivals").join(spark.read.format("delta").load(path), "id")
    spark.catalog.dropTempView("arrivals")
    spark.range(3).write.format("delta").mode("append").save(path)
    seen = []
    start(lambda batch, _: seen.extend(values(batch)), source=source).awaitTermination()
    assert seen == [1]


@pytest.mark.bayou_only
def test_a_batch_can_be_queried_through_either_session(spark, start):
    counts = []

    def count(batch, _):
        batch.createOrReplaceTempView("batch")
        counts.extend(it.table("batch").count() for it in (spark, batch._jdf.sparkSession()))

    start(count).awaitTermination()
    assert counts == [1, 1]


@pytest.mark.bayou_only
def test_stop_breaks_off_the_function_and_waits_for_it(start):
    events = []

    def endless(batch, _):
        events.append("began")
        try:
            batch.sparkSession.sql("SELECT sum(id % 7) FROM range(1000000000000000)").collect()
        finally:
            events.append("ended")

    query = start(endless)
    while not events:
        time.sleep(0.01)
    query.stop()
    assert (events, query.exception()) == (["began", "ended"], None)


def test_a_listener_hears_of_the_start_each_batch_and_the_end(spark, start):
    heard, ended = [], threading.Event()

    class Listener(StreamingQueryListener):
        def onQueryStarted(self, event):
            heard.append(str(event.id))

        def onQueryProgress(self, event):
            heard.append(event.progress.numInputRows)

        def onQueryTerminated(self, event):
            heard.append(event.exception)
            ended.set()

    spark.streams.addListener(listener := Listener())
    query = start(lambda batch, _: batch.collect())
    assert ended.wait(60)
    spark.streams.removeListener(listener)
    assert heard == [query.id, 1, None]


def test_a_view_of_a_batch_leaves_the_scripts_alone(spark, start, values):
    spark.range(100, 101).createOrReplaceTempView("stage")
    start(lambda batch, _: batch.createOrReplaceTempView("stage")).awaitTermination()
    assert values(spark.table("stage")) == [100]


@pytest.mark.bayou_only
def test_a_view_of_a_batch_takes_a_free_name_in_the_script(spark, start, landing, values):
    seen = []

    def read(batch, _):
        batch.createOrReplaceTempView("lent")
        seen.extend(values(spark.table("lent")))

    start(read).awaitTermination()
    (landing / "second.csv").write_text("2\n")
    start(read).awaitTermination()
    assert seen == [1, 2]
