"""Plans that programs build in loops. Planned naively, each of these would never finish."""

import functools
import operator
import sys

import pytest
from frames import rows
from pyspark.errors import ArithmeticException
from pyspark.sql import Window
from pyspark.sql import functions as F

CALLS = 2000


@pytest.fixture(autouse=True)
def deep_recursion():
    """The client builds its messages by recursion."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(20 * CALLS)
    yield
    sys.setrecursionlimit(before)


def test_columns_that_each_build_on_the_last(spark):
    df = spark.range(2).toDF("c0")
    for n in range(CALLS):
        df = df.withColumn(f"c{n + 1}", df[f"c{n}"] + 1)
    assert rows(df) == [tuple(range(first, first + CALLS + 1)) for first in (0, 1)]


def test_one_column_replaced_again_and_again(spark):
    df = spark.range(2)
    for _ in range(CALLS):
        df = df.withColumn("id", F.col("id") + 1)
    assert rows(df.filter(F.col("id") > CALLS)) == [(CALLS + 1,)]


def test_filters_between_steps_that_use_a_column_thrice(spark):
    df, n = spark.range(3), F.col("id")
    for _ in range(60):
        df = df.withColumn("id", F.when(n % 2 == 0, n + 3).otherwise(n - 1)).filter(n >= 0)
    assert rows(df) == [(60,), (61,), (62,)]


def test_windows_in_the_middle_of_a_chain(spark):
    df = spark.range(3).withColumn("n", F.col("id"))
    for step in range(60):
        value = (
            F.max("n").over(Window.partitionBy()) if step % 25 == 24 else F.col("n") + F.col("id")
        )
        df = df.withColumn("n", value)
    assert rows(df) == [(0, 98), (1, 108), (2, 118)]


def test_a_long_sum_of_columns(spark):
    total = functools.reduce(operator.add, [F.col("id")] * 40)
    assert rows(spark.range(2).select(total.alias("total"))) == [(0,), (40,)]
    assert spark.sql(f"SELECT sum(id{' + 1' * 400}) FROM range(2)").first()[0] == 801


def test_a_long_expression_fails_only_on_rows_that_reach_it(spark):
    n = F.col("id")
    long = functools.reduce(operator.add, [F.lit(1)] * 30, 6 / n)
    assert rows(spark.range(3).filter((n != 0) & (long > 34))) == [(1,)]
    assert rows(spark.range(2).select(F.when(n != 0, long))) == [(None,), (36.0,)]
    with pytest.raises(ArithmeticException, match="DIVIDE_BY_ZERO"):
        spark.range(3).filter((n < 2) & (long > 34)).collect()
