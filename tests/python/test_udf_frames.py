"""Python functions from tables to tables."""

import uuid

import pandas as pd
import pyarrow as pa
import pytest
from frames import load, rows, save
from pyspark.errors import PythonException
from pyspark.sql import functions as F
from servers import connected


@pytest.fixture(scope="module")
def spark(server):
    """One session, whose workers serve every test."""
    with connected(server) as spark:
        yield spark


def test_each_group_comes_whole_with_its_key(spark, path):
    def summary(key, group):
        return pd.DataFrame([(*key, len(group), group.id.sum())])

    for start in (0, 15_000):
        save(spark.range(start, start + 15_000), path)
    key = F.when(F.col("id") % 3 > 0, F.col("id") % 3).cast("string")
    found = load(spark, path).groupBy(key).applyInPandas(summary, "k string, n int, total long")
    sums = [sum(range(rest, 30_000, 3)) for rest in range(3)]
    assert rows(found) == [(None, 10_000, sums[0]), ("1", 10_000, sums[1]), ("2", 10_000, sums[2])]
    whole = load(spark, path).groupBy().applyInPandas(summary, "n int, total long")
    assert rows(whole) == [(30_000, sum(sums))]


def test_a_groups_columns_go_by_name_and_it_may_have_no_rows(spark):
    def swapped(group):
        return group[["v", "k"]] if group.k[0] else pd.DataFrame()

    df = spark.createDataFrame([(0, "a"), (1, "b"), (2, "c")], "k int, v string")
    found = df.groupBy("k").applyInPandas(swapped, df.schema)
    assert rows(found) == [(1, "b"), (2, "c")]
    assert rows(found.where("k > 1").join(df, "k"), found.v) == [("c",)]
    assert df.where("k > 9").groupBy("k").applyInPandas(swapped, df.schema).count() == 0
    with pytest.raises(PythonException, match=r"Missing: .*w.* Unexpected: .*v"):
        df.groupBy("k").applyInPandas(swapped, "k int, w string").collect()


def test_a_cogroup_pairs_the_groups_of_two_sides(spark):
    def sizes(key, left, right):
        return pd.DataFrame([(key[0], len(left), " ".join(right.columns), len(right))])

    def counts(left, right):
        return pa.table({"a": [left.num_rows], "b": [right.num_rows]})

    left = spark.createDataFrame([(1,), (1,), (2,)], "k int").groupBy("k")
    right = spark.createDataFrame([(2, None), (3, "x")], "j int, s string").groupBy("j")
    found = left.cogroup(right).applyInPandas(sizes, "k int, a int, names string, b int")
    assert rows(found) == [(1, 2, "j s", 0), (2, 1, "j s", 1), (3, 0, "j s", 1)]
    assert rows(left.cogroup(right).applyInArrow(counts, "a long, b long")) == [
        (0, 1),
        (1, 1),
        (2, 0),
    ]


def test_maps_stream_and_may_change_the_number_of_rows(spark):
    def evens(frames):
        for frame in frames:
            yield frame[frame.id % 2 == 0]

    def twice(batches):
        for batch in batches:
            yield from (batch, batch)

    df = spark.range(30_000).mapInPandas(evens, "id long").mapInArrow(twice, "id long")
    assert rows(df.agg(F.count("*"), F.max("id"))) == [(30_000, 29_998)]
    assert len(spark.range(10**12).mapInPandas(evens, "id long").take(3)) == 3


def test_a_map_keeps_the_promises_of_a_sort_and_of_coalesce(spark, path):
    def ends(frames):
        ids = pd.concat(list(frames)).id
        yield pd.DataFrame([(len(ids), ids.is_monotonic_decreasing)])

    for start in (0, 10_000, 20_000):
        save(spark.range(start, start + 10_000), path)
    df, schema = load(spark, path), "n int, falls boolean"
    assert rows(df.coalesce(1).mapInPandas(ends, schema), "n") == [(30_000,)]
    assert rows(df.orderBy(-df.id).coalesce(1).mapInPandas(ends, schema)) == [(30_000, True)]


def test_foreach_runs_for_its_effect(spark, tmp_path):
    spark.range(2).foreach(lambda row: (tmp_path / str(row.id)).touch())
    spark.range(2, 4).foreachPartition(lambda part: [(tmp_path / str(r.id)).touch() for r in part])
    assert sorted(file.name for file in tmp_path.iterdir()) == ["0", "1", "2", "3"]


def test_a_cached_dataframe_runs_its_python_once(spark, tmp_path):
    df = spark.range(3).select(F.udf(lambda _: (tmp_path / uuid.uuid4().hex).touch())("id")).cache()
    assert df.collect() == df.collect()
    assert len(list(tmp_path.iterdir())) == 3
