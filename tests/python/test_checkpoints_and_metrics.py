"""What a DataFrame keeps from one action for later: checkpoints, caches and observed metrics."""

from datetime import date
from decimal import Decimal

import pytest
from frames import load, rows, save
from pyspark.errors import AnalysisException
from pyspark.sql import Observation
from pyspark.sql import functions as F
from tables import commits


@pytest.mark.parametrize("call", ["checkpoint", "localCheckpoint"])
def test_a_checkpoint_keeps_its_rows_and_their_order(spark, path, call):
    save(spark.range(20_000), path)
    df = load(spark, path).select("id", F.expr("uuid()").alias("id2")).orderBy(F.desc("id"))
    kept = getattr(df, call)()
    first = kept.collect()
    save(spark.range(1), path, "overwrite")
    assert kept.schema == df.schema
    assert kept.collect() == first
    assert [row.id for row in first] == list(range(19_999, -1, -1))
    assert kept.join(kept.select("id2"), "id2").count() == 20_000


def test_a_cached_frames_clock_stands_still(spark):
    df = spark.range(1).select(F.current_timestamp().alias("then")).cache()
    first = df.first().then
    later = df.withColumn("now", F.current_timestamp()).first()
    assert first == later.then < later.now
    assert df.unpersist().first().then > first


def test_metrics_are_of_the_rows_that_passed_their_place(spark, path):
    save(spark.range(10), path)
    before, after = Observation(), Observation()
    df = load(spark, path).observe(before, F.count("*").alias("n"), F.max("id"))
    df = df.where("id < 3").observe(after, F.sort_array(F.collect_list("id")).alias("ids"))
    save(df.where("id > 0"), path, "overwrite")
    assert before.get == {"n": 10, "max(id)": 9}
    assert after.get == {"ids": [0, 1, 2]}
    assert rows(load(spark, path)) == [(1,), (2,)]


def test_a_frame_that_is_read_twice_is_observed_once(spark):
    data, seen = [(Decimal("1.50"), date(2026, 1, 2), None)], Observation()
    df = spark.createDataFrame(data, "price decimal(5,2), day date, note string")
    df = df.observe(seen, F.sum("price").alias("a"), F.min("day").alias("b"), F.max("note"))
    assert df.union(df).count() == 2
    assert tuple(seen.get.values()) == data[0]


def test_a_bad_metric_stops_a_write_before_it_commits(spark, path):
    with pytest.raises(AnalysisException, match="MISSING_"):
        save(spark.range(3).observe(Observation(), F.col("id")), path)
    assert commits(path) == 0


def test_a_cache_follows_whatever_its_names_now_stand_for(spark, path):
    def values(df):
        return sorted(row[0] for row in df.collect())

    spark.range(2).createOrReplaceTempView("v")
    df = spark.table("v").limit(10).cache()
    assert values(df) == [0, 1]
    spark.range(5, 7).createOrReplaceTempView("v")
    assert values(df) == [5, 6]

    spark.udf.register("f", lambda n: n + 1, "long")
    called = spark.sql("SELECT f(id) FROM v").cache()
    assert values(called) == [6, 7]
    spark.udf.register("f", lambda n: -n, "long")
    assert values(called) == [-6, -5]

    table = f"delta.`{path}`"
    spark.sql(
        f"CREATE TABLE {table} USING delta TBLPROPERTIES (delta.columnMapping.mode = 'name') "
        "AS SELECT 1 AS a, 2 AS b"
    )
    inner = spark.table(table).select("a").limit(10).cache()
    outer = inner.limit(5).cache()
    assert values(outer) == [1]
    for old, new in ["ac", "ba", "cb"]:
        spark.sql(f"ALTER TABLE {table} RENAME COLUMN {old} TO {new}")
    assert values(outer) == [2]


@pytest.mark.parametrize("keep", ["localCheckpoint", "cache"])
def test_rows_that_are_kept_stay_sorted(spark, keep):
    rows = spark.range(30_000).orderBy(F.desc("id")).withColumn("tag", F.expr("uuid()"))
    kept = getattr(rows, keep)().where("id % 7 <> 0")
    ids = [number for number in reversed(range(30_000)) if number % 7]
    assert [row.id for row in kept.select("id").collect()] == ids
    assert kept.agg(F.collect_list("id")).first()[0] == ids


def test_a_cached_query_gives_the_same_rows_to_every_action(spark):
    kept = spark.sql("SELECT uuid() tag").cache()
    assert kept.collect() == kept.collect() == kept.select("tag").collect()
