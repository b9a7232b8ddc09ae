"""Grouping, pivoting and statistics."""

import pytest
from frames import rows
from pyspark.errors import AnalysisException
from pyspark.sql import functions as F


@pytest.fixture
def sales(spark):
    data = [("n", "tea", 1), ("n", "tea", 2), ("n", None, 4), ("s", "jam", 8)]
    return spark.createDataFrame(data, "shop string, item string, n int")


def test_keys_come_first_and_may_be_any_expression(sales):
    odd = sales.groupBy((sales.n % 2).alias("odd"), F.lit(7)).agg({"n": "max", "*": "count"})
    assert odd.columns == ["odd", "7", "max(n)", "count(1)"]
    assert rows(odd) == [(0, 7, 8, 3), (1, 7, 1, 1)]
    assert rows(sales.groupBy("shop").count().filter(F.sum("n") > 7)) == [("s", 1)]
    assert sales.groupBy("*").count().count() == 4
    assert rows(sales.filter("n > 9").agg(F.sum("n"), F.countDistinct("shop"))) == [(None, 0)]
    with pytest.raises(AnalysisException, match="MISSING_AGGREGATION"):
        sales.groupBy("shop").agg(sales.item).collect()


def test_rollup_cube_and_grouping_sets(sales):
    totals = F.grouping_id(), F.sum("n")
    shops = [(None, None, 3, 15), ("n", None, 1, 7), ("s", None, 1, 8)]
    pairs = [("n", None, 0, 4), ("n", "tea", 0, 3), ("s", "jam", 0, 8)]
    items = [(None, None, 2, 4), (None, "jam", 2, 8), (None, "tea", 2, 3)]
    assert set(rows(sales.rollup("shop", "item").agg(*totals))) == {*shops, *pairs}
    assert set(rows(sales.cube("shop", "item").agg(*totals))) == {*shops, *pairs, *items}
    assert rows(sales.groupingSets([["shop"], []], sales.shop, "item").agg(*totals)) == shops


def test_pivot_finds_its_values_or_takes_those_given(sales):
    found = sales.groupBy("shop").pivot("item").sum("n")
    assert found.columns == ["shop", "null", "jam", "tea"]
    assert rows(found) == [("n", 4, None, 3), ("s", None, 8, None)]
    given = sales.groupBy().pivot("item", ["tea", "no"]).agg(F.max("n").alias("top"), F.sum("n"))
    assert given.columns == ["tea_top", "tea_sum(n)", "no_top", "no_sum(n)"]
    assert rows(given) == [(2, 3, None, None)]


def test_unpivot_keeps_nulls_and_widens_types(spark):
    df = spark.createDataFrame([("k", 1, None)], "id string, a int, b double")
    assert rows(df.unpivot("id", None, "name", "value")) == [("k", "a", 1.0), ("k", "b", None)]
    assert rows(df.unpivot([], [(df.a + 1).alias("next")], "name", "value")) == [("next", 2)]
    with pytest.raises(AnalysisException, match="UNPIVOT_VALUE_DATA_TYPE_MISMATCH"):
        df.unpivot("b", None, "name", "value").collect()


def test_describe_covers_numbers_and_strings(spark):
    df = spark.createDataFrame(
        [(1, "x", True), (3, "4", True), (5, None, True)], "n int, s string, b boolean"
    )
    assert df.describe().columns == ["summary", "n", "s"]
    assert df.describe().collect() == [
        ("count", "3", "2"),
        ("mean", "3.0", "4.0"),
        ("stddev", "2.0", None),
        ("min", "1", "4"),
        ("max", "5", "x"),
    ]
    assert df.summary("50%", "count_distinct").collect() == [
        ("50%", "3", "4.0"),
        ("count_distinct", "3", "2"),
    ]
    assert df.describe("b").columns == ["summary"]


def test_stat(spark, sales):
    df = spark.createDataFrame([(1, 2), (2, 4), (None, 0)], "x int, y int")
    assert (df.stat.cov("x", "y"), df.stat.corr("x", "y")) == pytest.approx((2.0, 1.0))
    assert df.approxQuantile(["x", "y"], [0.0, 1.0], 0) == [[1.0, 2.0], [0.0, 4.0]]
    assert df.limit(0).approxQuantile("x", [0.5], 0.1) == []
    table = sales.crosstab("shop", "item")
    assert table.columns == ["shop_item", "jam", "null", "tea"]
    assert rows(table) == [("n", 0, 1, 2), ("s", 1, 0, 0)]
    assert sales.freqItems(["shop", "item"], 0.5).collect() == [(["n"], ["tea"])]
