"""Python functions in expressions. They are defined inside tests, to be pickled by value."""

import random
import uuid
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from delta.tables import DeltaTable
from frames import load, rows, save
from pyspark.errors import AnalysisException, PySparkException, PythonException
from pyspark.sql import Row, Window
from pyspark.sql import functions as F
from servers import connected
from tables import commits, cross_read


@pytest.fixture(scope="module")
def spark(server):
    """One session, whose workers serve every test."""
    with connected(server) as spark:
        yield spark


VALUES = {
    "boolean": True,
    "tinyint": -128,
    "bigint": 2**63 - 1,
    "float": 1.5,
    "double": float("inf"),
    "decimal(38,10)": Decimal("1234567890123456789012345678.0123456789"),
    "string": "Øy \N{SNOWMAN}",
    "binary": b"\x00\xff",
    "date": date(1999, 12, 31),
    "timestamp": datetime(2026, 3, 29, 1, 30, 0, 7),
    "timestamp_ntz": datetime(1969, 12, 31, 23, 59, 59, 5),
    "interval day to second": timedelta(days=-2, microseconds=3),
    "array<array<int>>": [[1, None], None, []],
    "map<string,array<date>>": {"a": [date(2020, 2, 29)], "b": None},
    "struct<at:timestamp,tags:array<struct<n:int>>>": Row(at=datetime(2001, 1, 1), tags=[Row(n=1)]),
}


@pytest.mark.parametrize("use_arrow", [False, True])
def test_every_type_arrives_and_returns_as_itself(spark, use_arrow):
    schema = ", ".join(f"c{n} {kind}" for n, kind in enumerate(VALUES))
    df = spark.createDataFrame([tuple(VALUES.values()), (None,) * len(VALUES)], schema)
    same = [F.udf(lambda v: v, f.dataType, useArrow=use_arrow)(f.name) for f in df.schema]
    assert [tuple(row) for row in df.select(same).collect()] == list(map(tuple, df.collect()))
    seen = df.select([F.udf(repr, useArrow=use_arrow)(name) for name in df.columns]).first()
    assert list(seen) == [repr(value) for value in VALUES.values()]


def test_a_plain_udf_converts_a_value_of_another_type_if_that_keeps_it(spark):
    cases = [
        (1, "double", 1.0),
        (2.0, "int", 2),
        (float("nan"), "int", None),
        (Decimal("0.1"), "double", 0.1),
        (0.1, "decimal(5,2)", Decimal("0.10")),
        (Decimal("1.005"), "decimal(5,2)", Decimal("1.01")),
        (True, "string", "true"),
        (1e10, "string", "1.0E10"),
        ([1, None, "a"], "string", "[1, null, a]"),
        ({"a": 1.0}, "string", "{a=1.0}"),
        ("é", "binary", "é".encode()),
        ((1, 2.0), "array<int>", [1, 2]),
        ({"b": 2}, "a int, b int", Row(a=None, b=2)),
        (datetime(2020, 1, 2, 3), "date", date(2020, 1, 2)),
        (datetime(2020, 1, 2, 3, tzinfo=UTC), "timestamp", datetime(2020, 1, 2, 3)),
    ]
    calls = [F.udf(lambda v=value: v, kind, useArrow=False)() for value, kind, _ in cases]
    assert list(spark.range(1).select(calls).first()) == [expected for *_, expected in cases]


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (1.5, "int"),
        ("1", "int"),
        (True, "int"),
        (1, "boolean"),
        (2**53 + 1, "double"),
        (float("inf"), "bigint"),
        ("ab", "array<string>"),
        ((1, "x"), "array<int>"),
    ],
)
def test_a_plain_udf_never_loses_a_value_of_another_type(spark, value, kind):
    with pytest.raises(Exception, match="not a value of the declared type"):
        spark.range(1).select(F.udf(lambda: value, kind, useArrow=False)()).collect()


@pytest.mark.parametrize(
    ("value", "kind", "use_arrow"),
    [
        ((1, 2, 3), "a int, b int", False),
        (Decimal(1000), "decimal(3,1)", False),
        (range(2), "array<int>", False),
        (2**31, "int", False),
        (2**64, "bigint", False),
        ("x", "int", True),
        (2**31, "int", True),
        ("ab", "array<string>", True),
    ],
)
def test_a_value_that_cannot_fit_is_an_error(spark, value, kind, use_arrow):
    with pytest.raises(PySparkException):
        spark.range(1).select(F.udf(lambda: value, kind, useArrow=use_arrow)()).collect()


def test_keyword_arguments_and_column_names(spark):
    @F.udf("long")
    def Scaled(n, by=1, plus=0):
        return n * by + plus

    df = spark.range(2, 3).select(Scaled("id"), Scaled("id", plus=F.lit(1), by=F.lit(10)))
    assert df.first().asDict() == {"Scaled(id)": 2, "Scaled(id, plus => 1, by => 10)": 21}


def test_a_udf_stands_wherever_an_expression_can(spark):
    half, twice = F.udf(lambda n: n // 2, "long"), F.udf(lambda n: n * 2, "long")
    df, other = spark.range(6), spark.range(2).toDF("k")
    assert rows(df.groupBy(half("id")).agg(F.sum(twice("id")))) == [(0, 2), (1, 10), (2, 18)]
    assert rows(df.agg(F.max(half("id")), twice(F.max(twice("id"))))) == [(2, 20)]
    assert rows(df.join(other, half(df.id) == other.k)) == [(0, 0), (1, 0), (2, 1), (3, 1)]
    assert [r.id for r in df.orderBy(half("id").desc(), "id").collect()] == [4, 5, 2, 3, 0, 1]
    place = F.row_number().over(Window.partitionBy(half("id")).orderBy("id"))
    assert rows(df.select(twice(place)).distinct()) == [(2,), (4,)]


def test_a_filter_shows_a_udf_only_the_rows_that_its_other_conditions_keep(spark, path):
    save(spark.createDataFrame([("ab",), (None,), ("c",)], "s string"), path)
    is_long, df = F.udf(lambda s: len(s) > 1, "boolean"), load(spark, path)
    assert rows(df.where(df.s.isNotNull()).where(is_long("s"))) == [("ab",)]
    assert rows(df.dropna().withColumn("long", is_long("s")).where("not long")) == [("c", False)]


def test_a_varying_udf_is_evaluated_once_for_each_row(spark):
    draw = F.udf(lambda _: random.random(), "double").asNondeterministic()
    df = spark.range(200).withColumn("a", draw("id")).withColumn("b", F.col("a"))
    kept = df.where("a < 0.5").select("a", "b", F.coalesce("a", F.lit(1) / F.col("id"))).collect()
    assert kept
    assert all(a == b == c < 0.5 for a, b, c in kept)
    sometimes = F.udf(lambda _: random.choice([1, None]), "int").asNondeterministic()
    filled = spark.range(1, 200).select(F.coalesce(sometimes("id"), F.lit(1) / F.col("id")))
    assert None not in [value for (value,) in filled.collect()]
    fresh = F.udf(lambda *_: str(uuid.uuid4()))
    ids = spark.range(50).select(fresh(), fresh(F.lit(1))).collect()
    assert [len(set(column)) for column in zip(*ids, strict=True)] == [50, 50]


def test_pandas_udfs_see_timestamps_on_the_sessions_clock(spark):
    @F.pandas_udf("hour int, next timestamp")
    def later(at: pd.Series) -> pd.DataFrame:
        return pd.DataFrame({"next": at + pd.Timedelta(days=1), "hour": at.dt.hour})

    df = spark.createDataFrame([(datetime(2026, 3, 28, 12),), (None,)], "at timestamp")
    spark.conf.set("spark.sql.session.timeZone", "Europe/Oslo")
    try:
        found = rows(df.select(later("at").alias("r")), "r.*")
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert found == [(None, None), (13, datetime(2026, 3, 29, 11))]


def test_pandas_udfs_keep_nested_values_decimals_and_nulls(spark):
    kinds = {kind: value for kind, value in VALUES.items() if kind != "bigint"}
    schema = ", ".join(f"c{n} {kind}" for n, kind in enumerate(kinds))
    df = spark.createDataFrame([tuple(kinds.values()), (None,) * len(kinds)], schema)
    same = [F.pandas_udf(lambda v: v, f.dataType)(f.name) for f in df.schema]
    full, empty = map(tuple, df.select(same).collect())
    assert full == tuple(kinds.values())
    assert empty == (*[None] * (len(kinds) - 1), Row(at=None, tags=None))


@pytest.mark.parametrize(
    "function",
    [lambda s: s[:-1], lambda s: 1, lambda s: s + 0.5, lambda s: s.astype(str) + "x"],
)
def test_a_pandas_result_must_have_the_inputs_length_and_fit_its_type(spark, function):
    with pytest.raises(PythonException):
        spark.range(9).select(F.pandas_udf(function, "long")("id")).collect()


def test_an_iterator_udf_sets_up_once_for_many_batches(spark):
    @F.pandas_udf("string")
    def tagged(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        tag = str(uuid.uuid4())
        for batch in batches:
            yield pd.Series([tag] * len(batch))

    tags = spark.range(0, 40_000, 1, 1).select(tagged("id")).toPandas().iloc[:, 0]
    assert (len(tags), tags.nunique()) == (40_000, 1)


def test_an_iterator_udf_may_read_ahead_but_not_add_rows(spark):
    @F.pandas_udf("long")
    def added(batches: Iterator[tuple[pd.Series, pd.Series]]) -> Iterator[pd.Series]:
        yield from [a + b for a, b in batches]

    @F.pandas_udf("long")
    def doubled(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
        for batch in batches:
            yield from (batch, batch)

    assert spark.range(20_000).where(added("id", "id") == F.col("id") * 2).count() == 20_000
    with pytest.raises(PythonException):
        spark.range(3).select(doubled("id")).collect()


def test_pandas_aggregates_in_groups_and_windows(spark):
    @F.pandas_udf("double")
    def spread(v: pd.Series) -> float:
        return v.max() - v.min()

    data = [("a", 1, 1.0), ("a", 2, 4.0), ("a", 3, 9.0), ("b", 4, None), (None, 5, 2.0)]
    df = spark.createDataFrame(data, "k string, n int, v double")
    assert rows(df.groupBy("k").agg(spread("v"))) == [(None, 0.0), ("a", 8.0), ("b", None)]
    assert rows(df.select(spread("v") + 1)) == [(9.0,)]
    group = Window.partitionBy("k")
    frames = [group, group.orderBy("n"), group.orderBy("n").rowsBetween(-1, 0)]
    found = rows(df.where("k = 'a'").select("n", *[spread("v").over(it) for it in frames]))
    assert found == [(1, 8.0, 0.0, 0.0), (2, 8.0, 3.0, 3.0), (3, 8.0, 8.0, 5.0)]
    spark.udf.register("spread", spread)
    query = "SELECT k, SPREAD(v) FROM {df} GROUP BY k HAVING spread(v) > 1"
    assert rows(spark.sql(query, df=df)) == [("a", 8.0)]


def test_arrow_udfs(spark):
    @F.arrow_udf("long")
    def negated(v: pa.Array) -> pa.Array:
        return pc.negate(v)

    @F.arrow_udf("long")
    def total(v: pa.Array) -> int:
        return pc.sum(v)

    assert rows(spark.range(4).select(negated("id").alias("n")).agg(total("n"))) == [(-6,)]


def test_udfs_in_update_delete_and_merge(spark, path):
    save(spark.createDataFrame([(1, "a"), (2, "b"), (3, None), (4, "d")], "id int, s string"), path)
    table, shout = DeltaTable.forPath(spark, path), F.udf(lambda s: s.upper() + "!")
    odd = spark.udf.register("odd", lambda n: n % 2 == 1, "boolean")
    spark.udf.register("shout", shout)
    table.update(odd("id") & F.col("s").isNotNull(), {"s": shout("s")})
    spark.sql(f"DELETE FROM delta.`{path}` WHERE s IS NOT NULL AND shout(s) = 'B!'")
    assert cross_read(path) == [(1, "A!"), (3, None), (4, "d")]
    spark.sql(f"""
        MERGE INTO delta.`{path}` t USING (SELECT * FROM VALUES ('a', 7), ('d', 8) v(s, n)) u
        ON t.s = shout(u.s)
        WHEN MATCHED AND odd(u.n) THEN UPDATE SET s = shout(t.s)
        WHEN NOT MATCHED THEN INSERT (id, s) VALUES (u.n, shout(u.s))""")
    source = spark.range(3, 5).alias("u")
    merge = table.alias("t").merge(source, F.expr("t.id = u.id") & ~odd("u.id"))
    merge.whenMatchedUpdate(set={"s": shout(F.concat("t.s", "u.id"))}).execute()
    assert cross_read(path) == [(1, "A!!"), (3, None), (4, "D4!"), (8, "D!")]


def test_nothing_that_is_stored_may_call_a_registered_function(spark, db, path):
    spark.udf.register("positive_id", lambda n: n > 0, "boolean")
    save(spark.range(1, 3), path)
    with pytest.raises(AnalysisException, match="INVALID_TEMP_OBJ_REFERENCE"):
        spark.sql(f"CREATE VIEW {db}.v AS SELECT positive_id(1) AS p")
    with pytest.raises(PySparkException, match="UDF_IN"):
        spark.sql(f"ALTER TABLE delta.`{path}` ADD CONSTRAINT c CHECK (positive_id(id))")
    assert commits(path) == 1
    assert spark.catalog.functionExists("positive_id")
