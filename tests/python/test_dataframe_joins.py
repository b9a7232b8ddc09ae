"""Joins, set operations and subqueries, and which side `df["a"]` means."""

import functools

import pytest
from frames import rows
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F


@pytest.fixture
def left(spark):
    return spark.createDataFrame([(1, "a"), (2, "b"), (None, "n")], "id int, v string")


@pytest.fixture
def right(spark):
    return spark.createDataFrame([(2, "x"), (3, "y")], "id int, v string")


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ("inner", [("b", "x")]),
        ("left", [("a", None), ("b", "x"), ("n", None)]),
        ("right", [(None, "y"), ("b", "x")]),
        ("full", [(None, "y"), ("a", None), ("b", "x"), ("n", None)]),
    ],
)
def test_each_side_keeps_its_own_columns(left, right, how, expected):
    for on in ["id", left.id == right.id]:
        assert rows(left.join(right, on, how), left.v, right["v"]) == expected


def test_semi_anti_and_cross(left, right):
    assert rows(left.join(right, "id", "semi")) == [(2, "b")]
    assert rows(left.join(right, left.id == right.id, "anti")) == [(None, "n"), (1, "a")]
    assert left.crossJoin(right).count() == left.join(right).count() == 6


def test_both_copies_of_a_using_column_can_be_reached(left, right):
    joined = left.join(right, "id", "full").filter("id > 0")
    assert joined.columns == ["id", "v", "v"]
    assert rows(joined, "id", left.id, right.id) == [(1, 1, None), (2, 2, 2), (3, None, 3)]
    assert rows(joined.withColumn("n", F.lit(0)).filter(right.id.isNull()), "id") == [(1,)]


def test_drop_and_star_take_one_side(left, right):
    joined = left.join(right, left.id == right.id)
    assert rows(joined.drop(left.v, right.id)) == rows(joined.select(right["*"])) == [(2, "x")]
    assert joined.drop("v").columns == ["id", "id"]
    with pytest.raises(AnalysisException, match="AMBIGUOUS_REFERENCE"):
        joined.select("v").collect()


def test_a_dataframe_joins_one_derived_from_it(spark):
    df = spark.range(3)
    high = df.filter("id > 1")
    assert rows(df.join(high, df.id < high.id)) == [(0, 2), (1, 2)]
    assert rows(high.join(df, df.id < high.id)) == [(2, 0), (2, 1)]
    renamed = df.withColumnRenamed("id", "other")
    assert rows(renamed.join(df, df.id > renamed.other + 1), df.id, renamed.other) == [(2, 0)]
    counts = df.groupBy("id").count()
    assert rows(df.join(counts, "id"), df.id, counts["count"]) == [(0, 1), (1, 1), (2, 1)]


def test_a_column_that_could_be_either_side_is_refused(left):
    other = left.filter("id > 1")
    for df in [
        left.join(left, left.id == left.id),
        left.alias("a").crossJoin(left.alias("b")).select(left.v),
        left.join(other, "id").select(left.v),
        other.join(left, "id", "left").select(left.id),
    ]:
        with pytest.raises(AnalysisException, match="AMBIGUOUS_COLUMN_REFERENCE"):
            df.collect()
    pairs = left.alias("a").join(left.alias("b"), F.col("a.id") < F.col("b.id"))
    assert rows(pairs, "a.v", "b.*") == [("a", 2, "b")]


def test_another_dataframes_column_is_never_taken_by_name(left, right):
    for df in [left.select(right.v), left.withColumn("v", F.lit(0)).select(left.v)]:
        with pytest.raises(AnalysisException, match="CANNOT_RESOLVE_DATAFRAME_COLUMN"):
            df.collect()
    with pytest.raises(AnalysisException, match=r"UNRESOLVED_COLUMN.*`id`"):
        left.select(left["idd"]).collect()


def test_references_pass_through_aggregations_and_unions(left, right):
    counts = left.groupBy(left.v).agg(F.count(left.id).alias("n"))
    assert counts.orderBy(counts.n, left.v).first() == ("n", 0)
    assert rows(left.union(right).filter(left.id > 2)) == [(3, "y")]


def test_subqueries_and_lateral_joins(spark, left, right):
    matches = right.filter(right.id == left.id.outer())
    assert rows(left.filter(matches.exists())) == [(2, "b")]
    assert rows(left.filter(left.id.isin(right.select("id")))) == [(2, "b")]
    assert rows(left.select(matches.select(F.max("v")).scalar())) == [(None,), (None,), ("x",)]
    upwards = spark.tvf.explode(F.sequence(F.lit(1), F.col("id").outer()))
    assert rows(left.lateralJoin(upwards), "v", "col") == [("a", 1), ("b", 1), ("b", 2)]


def test_set_operations(spark):
    one, two = (spark.createDataFrame([(n,) for n in ns], "n int") for ns in [(1, 1, 1, 2), (1, 1)])
    assert rows(one.intersect(two)) == [(1,)]
    assert rows(one.intersectAll(two)) == [(1,), (1,)]
    assert rows(one.subtract(two)) == [(2,)]
    assert rows(one.exceptAll(two)) == [(1,), (2,)]
    assert rows(one.union(two).distinct().union(two)) == [(1,), (1,), (1,), (2,)]


def test_a_union_gives_its_inputs_in_turn(spark):
    union = functools.reduce(DataFrame.union, [spark.range(n, n + 1) for n in range(40)])
    assert [row.id for row in union.collect()] == list(range(40))
    assert [row.id for row in union.take(3)] == [0, 1, 2]


def test_union_by_name_matches_nested_fields_too(spark):
    one = spark.sql("SELECT 1 AS a, named_struct('x', 1, 'y', 2) AS s")
    two = spark.sql("SELECT named_struct('y', 3, 'X', 4L) AS S, 2.5D AS a")
    assert rows(one.unionByName(two)) == [(1.0, (1, 2)), (2.5, (4, 3))]
    three = spark.sql("SELECT 'new' AS b, named_struct('z', 5) AS s")
    filled = one.unionByName(three, allowMissingColumns=True)
    assert filled.collect() == [(1, (1, 2, None), None), (None, (None, None, 5), "new")]
    with pytest.raises(AnalysisException, match="UNRESOLVED_COLUMN_AMONG_FIELD_NAMES"):
        one.unionByName(three).collect()
