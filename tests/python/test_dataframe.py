"""A DataFrame's columns and rows: making, choosing, changing and ordering them."""

import datetime
import decimal

import pandas
import pyarrow
import pytest
from frames import load, rows, save
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, LongType, StringType, StructField, StructType

NAN = float("nan")


@pytest.fixture
def people(spark):
    data = [("ann", 30, 1.5), ("bob", None, NAN), (None, 40, None), ("ann", 20, 2.5)]
    return spark.createDataFrame(data, "name: string, age: int, score: double")


def ordered(df):
    return [tuple(row) for row in df.collect()]


def nullable(df):
    return [field.nullable for field in df.schema]


def test_every_type_comes_back_as_it_went(spark):
    row = (
        True,
        1,
        1.5,
        decimal.Decimal("1.25"),
        "é",
        b"\x00",
        datetime.date(2024, 2, 29),
        datetime.datetime(2024, 2, 29, 1, 2, 3, 4),
        datetime.timedelta(days=1, microseconds=1),
        [1, None],
        {"k": [1]},
        (1, "x"),
    )
    df = spark.createDataFrame([row])
    assert ordered(df) == [row]
    assert ordered(spark.range(1).select(*map(F.lit, row[:10]))) == [row[:10]]
    assert ordered(spark.createDataFrame(df.toArrow())) == [row]


def test_variants_arrive_as_variants(spark):
    df = spark.range(1).select(F.parse_json(F.lit('{"a": [1]}')).alias("v"))
    assert df.dtypes == [("v", "variant")]
    assert spark.createDataFrame(df.collect(), df.schema).first().v.toPython() == {"a": [1]}


def test_arrow_layouts_become_plain_types(spark):
    table = pyarrow.table(
        {
            "large": pyarrow.array(["a", None], pyarrow.large_string()),
            "coded": pyarrow.array(["x", "x"]).dictionary_encode(),
            "lists": pyarrow.array([[1], []], pyarrow.large_list(pyarrow.int32())),
        }
    )
    df = spark.createDataFrame(table)
    assert df.dtypes == [("large", "string"), ("coded", "string"), ("lists", "array<int>")]
    assert ordered(df) == [("a", "x", [1]), (None, "x", [])]


def test_pandas_rows_keep_their_order(spark):
    df = spark.createDataFrame(pandas.DataFrame({"n": range(70_000)}))
    assert df.select((F.col("n") + 1).alias("n")).toPandas().n.tolist() == list(range(1, 70_001))


@pytest.mark.parametrize(
    ("text", "shown"),
    [("1.50", "decimal(10,2)"), ("1E+12", "decimal(13,0)"), ("-1E-12", "decimal(12,12)")],
)
def test_a_decimal_literal_keeps_its_digits(spark, text, shown):
    df = spark.range(1).select(F.lit(decimal.Decimal(text)).alias("d"))
    assert (df.dtypes, df.first().d) == ([("d", shown)], decimal.Decimal(text))


def test_a_schema_keeps_not_null_and_metadata_until_they_stop_being_true(spark):
    tags = StructField("tags", ArrayType(StringType(), False), False, {"comment": "c"})
    schema = StructType([StructField("id", LongType(), False), tags])
    df = spark.createDataFrame([(1, ["a"])], schema)
    assert df.filter("id > 0").select("*").orderBy("id").schema == schema
    assert df.withMetadata("id", {"k": 1}).schema["id"].metadata == {"k": 1}
    assert nullable(df.select(df.id + 1, F.lit(None), F.when(df.id > 0, 1))) == [False, True, True]
    assert nullable(df.join(spark.range(2).toDF("n"), F.lit(False), "right")) == [True, True, False]
    assert nullable(df.rollup("id").count()) == [True, False]
    assert nullable(df.select("id").union(spark.sql("SELECT NULL"))) == [True]


def test_with_column_replaces_in_place_and_sees_the_old_values(spark):
    df = spark.createDataFrame([(1, 2)], "a int, b int")
    swapped = df.withColumns({"A": df.b, "b": df.a, "c": F.col("a") * 10})
    assert (swapped.columns, rows(swapped)) == (["A", "b", "c"], [(2, 1, 10)])
    with pytest.raises(AnalysisException, match="MISSING_GROUP_BY"):
        df.withColumn("total", F.sum("a")).collect()


def test_a_window_before_an_explode_counts_the_rows_before_it(spark):
    df = spark.range(2).withColumn("before", F.count("*").over(Window.partitionBy()))
    df = df.withColumn("n", F.explode(F.lit([7, 8])))
    df = df.withColumn("after", F.count("*").over(Window.partitionBy()))
    assert rows(df) == [(0, 2, 7, 4), (0, 2, 8, 4), (1, 2, 7, 4), (1, 2, 8, 4)]


def test_renaming_and_dropping_ignore_unknown_names(spark):
    df = spark.createDataFrame([(1, 2, 3)], ["a", "b.c", "d"])
    assert df.withColumnsRenamed({"A": "x", "x": "y", "no": "z"}).columns == ["y", "b.c", "d"]
    assert df.drop("b.c", "no").columns == ["a", "d"]
    assert df.drop(F.col("`b.c`"), df.d, F.col("no")).columns == ["a"]
    assert df.select("a", "a").toDF("p", "q").drop(F.col("p")).columns == ["q"]
    assert df.drop(*df.columns).count() == 1
    with pytest.raises(AnalysisException, match="ASSIGNMENT_ARITY_MISMATCH"):
        df.toDF("one").collect()


def test_a_filter_or_a_sort_may_use_a_column_that_was_dropped(spark):
    df = spark.range(4).withColumn("x", -F.col("id")).withColumn("y", F.col("x") * 2)
    assert rows(df.drop("x").filter("x = -1")) == [(1, -2)]
    assert ordered(df.select("id").orderBy(df.y, F.rand())) == [(3,), (2,), (1,), (0,)]
    assert rows(df.withColumn("x", F.col("x") - 1).select("y").filter("x = -1")) == [(0,)]


def test_columns_by_pattern(spark):
    df = spark.createDataFrame([(1, 2, 3)], "key int, Key2 int, other int")
    assert df.select(df.colRegex("`key.*`")).columns == ["key", "Key2"]
    assert df.select(df.colRegex("`(key|other)?+.+`")).columns == ["Key2"]
    assert df.select(df.colRegex("`(?!key).*`")).columns == ["other"]


def test_fields_are_set_and_dropped_and_null_structs_stay_null(spark):
    df = spark.createDataFrame([((1, (2, 3)),), (None,)], "s struct<a:int,t:struct<b:int,c:int>>")
    changed = df.s.withField("A", F.lit("x")).withField("t.d", df.s.a).dropFields("t.b", "no")
    assert ordered(df.select(changed)) == [(("x", (3, 1)),), (None,)]
    assert df.select(df.s.t.b, df["s.t.c"]).columns == ["s.t.b", "c"]
    with pytest.raises(AnalysisException, match="CANNOT_DROP_ALL_FIELDS"):
        df.select(df.s.dropFields("a", "t")).collect()


def test_to_matches_by_name_at_every_depth(spark):
    df = spark.createDataFrame([(1, [(2, "x")])], "n int, l array<struct<a:int,b:string>>")
    schema = StructType.fromDDL("l array<struct<b:string,a:bigint,c:int>>, N string, new date")
    assert (df.to(schema).schema, ordered(df.to(schema))) == (
        schema,
        [([("x", 2, None)], "1", None)],
    )
    for ddl, error in [("n int not null", "NULLABLE_COLUMN"), ("n date", "FIELD_DATA_TYPE")]:
        with pytest.raises(AnalysisException, match=error):
            df.to(StructType.fromDDL(ddl)).collect()


def test_lambdas_see_columns_and_outer_variables(spark):
    df = spark.createDataFrame([([1, 2], 10)], "l array<int>, n int")
    sums = F.transform("l", lambda x: F.aggregate("l", df.n, lambda total, y: total + x * y))
    assert ordered(df.select(sums, F.filter("l", lambda _, i: i > 0))) == [([13, 16], [2])]


def test_functions_take_the_arguments_that_the_client_adds(spark, people):
    whole = Window.orderBy("age").rowsBetween(Window.unboundedPreceding, Window.unboundedFollowing)
    assert people.select(F.nth_value("age", 1, True).over(whole)).first()[0] == 20
    assert ordered(people.agg(F.mode("name"), F.percentile("age", 0.5))) == [("ann", 30.0)]
    parsed = F.from_json(F.lit('{"a b": 1}'), StructType([StructField("a b", LongType())]))
    assert spark.range(1).select(parsed).first()[0].asDict() == {"a b": 1}


def test_nothing_is_in_an_empty_list(people):
    assert people.filter(~people.age.isin([])).count() == 4


def test_window_frames(spark):
    df = spark.createDataFrame([(1,), (2,), (4,)], "n int")
    by_n = Window.orderBy("n")
    frames = [by_n.rowsBetween(-1, 0), by_n.rangeBetween(-1, 1), by_n.rowsBetween(1, 5), by_n]
    sums = df.select("n", *(F.sum("n").over(frame) for frame in frames))
    assert rows(sums) == [(1, 1, 3, 6, 1), (2, 3, 3, 4, 3), (4, 6, 4, None, 7)]


def test_sorting_and_slicing(people):
    ages = people.select("age")
    assert ordered(ages.orderBy(F.desc("age"))) == [(40,), (30,), (20,), (None,)]
    assert ordered(ages.orderBy(ages.age.asc_nulls_last()).offset(1).limit(2)) == [(30,), (40,)]
    assert [row.age for row in ages.orderBy("age").tail(2)] == [30, 40]
    assert [row.age for row in ages.tail(9)] == [30, None, 40, 20]
    assert ordered(ages.repartition(2, "age").sortWithinPartitions("age").hint("x"))[0] == (None,)


def test_drop_duplicates_keeps_the_first_whole_row(spark, people):
    assert rows(people.dropDuplicates(["NAME"]), "name", "age")[1] == ("ann", 30)
    assert rows(people.orderBy("age").dropDuplicates(["name"]), "age", "score")[1] == (20, 2.5)
    many = spark.range(50_000).select((F.col("id") % 3).alias("k"), "id")
    assert rows(many.orderBy(F.desc("id")).dropDuplicates(["k"])) == [
        (0, 49_998),
        (1, 49_999),
        (2, 49_997),
    ]
    with pytest.raises(AnalysisException, match="UNRESOLVED_COLUMN_AMONG_FIELD_NAMES"):
        people.dropDuplicates(["nmae"]).collect()


def test_missing_values_include_nan(people):
    assert ordered(people.fillna(0.5))[1:3] == [("bob", 0, 0.5), (None, 40, 0.5)]
    assert ordered(people.fillna("?", ["name", "age"]))[2] == ("?", 40, None)
    assert ordered(people.fillna({"name": 7, "age": "8"}).drop("score"))[1:3] == [
        ("bob", 8),
        ("7", 40),
    ]
    assert [people.dropna(**how).count() for how in [{}, {"how": "all"}, {"thresh": 2}]] == [
        2,
        4,
        2,
    ]
    assert people.dropna(subset="name").count() == 3


def test_replace_changes_each_value_once_and_only_its_kind(people):
    swapped = people.replace({20: 30, 30: 20})
    assert rows(swapped.filter("name = 'ann'")) == [("ann", 20, 1.5), ("ann", 30, 2.5)]
    assert rows(people.replace("ann", None), "name") == [(None,), (None,), (None,), ("bob",)]
    assert people.replace(NAN, 0.0, "score").filter("score = 0").count() == 1


@pytest.fixture
def shuffled(spark):
    """Rows whose order would differ from run to run, if several cores raced over them."""
    return spark.range(60_000).groupBy((F.col("id") % 30_000).alias("n")).count().select("n")


def test_splits_are_disjoint_and_complete(shuffled):
    splits = [[row.n for row in part.collect()] for part in shuffled.randomSplit([1, 2, 7], 5)]
    assert sorted(n for split in splits for n in split) == list(range(30_000))
    assert [round(len(split) / 3000) for split in splits] == [1, 2, 7]


def test_a_sample_is_the_same_at_every_action(spark, shuffled):
    sample = shuffled.sample(0.1)
    assert rows(sample.filter("n < 999")) == [row for row in rows(sample) if row[0] < 999]
    assert 2500 < sample.count() < 3500
    assert 2700 < spark.range(1000).sample(True, 3.0, 1).count() < 3300
    strata = spark.range(900).sampleBy(F.col("id") % 3, {0: 1.0, 1: 0.0}, 1)
    assert rows(strata) == [(n,) for n in range(0, 900, 3)]
    with pytest.raises(PySparkException, match="INVALID_FRACTION"):
        shuffled.sample(1.5).count()


def test_row_ids_and_random_values_stay_with_their_rows(shuffled):
    drawn = {"id": F.monotonically_increasing_id(), "r": F.rand(), "u": F.uuid()}
    df = shuffled.withColumns(drawn)
    everything = rows(df)
    assert [len({row[at] for row in everything}) for at in (1, 2, 3)] == [30_000] * 3
    assert rows(df.filter("n > 29990")) == everything[29_991:]
    assert df.join(df.filter("n % 2 = 0"), ["n", "id", "r", "u"]).count() == 15_000


def test_generated_rows_never_share_an_id_or_a_draw(spark):
    df, items = spark.range(2), F.explode(F.lit([1, 2]))
    assert df.select(items, F.rand().alias("r")).select("r").distinct().count() == 4
    assert len(set(rows(df.select(items).select(F.monotonically_increasing_id())))) == 4
    with pytest.raises(PySparkException, match="beside a generator"):
        df.select(items, F.monotonically_increasing_id()).collect()


def test_rows_are_written_with_the_ids_that_were_shown(spark, path):
    save(spark.range(5), path)
    df = load(spark, path).orderBy(F.desc("id")).withColumn("n", F.monotonically_increasing_id())
    save(df, path, "overwrite", overwriteSchema="true")
    assert rows(load(spark, path)) == [(n, 4 - n) for n in range(5)]


def test_a_dataframe_sees_the_latest_version_even_when_cached(spark, path):
    save(spark.range(2), path)
    df = load(spark, path).filter("id >= 0").cache()
    assert df.count() == 2
    save(spark.range(3), path)
    assert df.count() == 5
    assert len(df.sample(0.5).inputFiles()) == 2


def test_transpose_makes_a_column_of_each_row(spark):
    data = [(10, 1, 2.5), (None, 0, 0.0), (9, None, 4.0)]
    turned = spark.createDataFrame(data, "id int, n int, x double").transpose()
    assert turned.dtypes == [("key", "string"), ("9", "double"), ("10", "double")]
    assert list(map(tuple, turned.collect())) == [("n", None, 1.0), ("x", 4.0, 2.5)]


def test_what_is_not_supported_is_named(people):
    with pytest.raises(PySparkException, match=r"UNSUPPORTED_FEATURE.*AsOfJoin"):
        people._joinAsOf(people, "age", "age").collect()
