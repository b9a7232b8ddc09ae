"""A DataFrame keeps what it was made of, and a Delta table's rows stay current."""

import os
import random
import threading

import pytest
from delta.tables import DeltaTable
from pyspark.errors import AnalysisException
from pyspark.sql import Window
from pyspark.sql import functions as F


def test_views_under_a_view_and_in_subqueries_are_kept(spark, values):
    spark.range(2).createOrReplaceTempView("lower")
    spark.sql("CREATE OR REPLACE TEMP VIEW upper AS SELECT id FROM lower")
    through = spark.table("upper")
    inside = spark.range(9).withColumn("n", F.expr("(SELECT count(*) FROM lower)")).drop("id")
    filtered = spark.range(9).filter("id IN (SELECT id FROM lower)")
    spark.range(5).createOrReplaceTempView("lower")
    assert (through.count(), values(inside.distinct()), filtered.count()) == (2, [2], 2)
    assert spark.table("upper").count() == 5


def test_a_view_may_be_replaced_by_its_own_query_many_times(spark, values):
    spark.range(1).createOrReplaceTempView("step")
    for _ in range(120):
        spark.sql("SELECT id + 1 AS id FROM step").createOrReplaceTempView("step")
    assert values(spark.table("step")) == [120]


def test_a_registered_function_is_kept(spark, values):
    frame = spark.range(1)
    for step in (1, 10):
        spark.udf.register("shifted", lambda value, step=step: value + step, "long")
        frame = frame.withColumn(f"by{step}", F.expr("shifted(id)"))
    assert values(frame) == [(0, 1, 10)]


def test_each_call_keeps_the_settings_of_its_moment(spark, values):
    session = spark.newSession()
    session.conf.set("spark.sql.ansi.enabled", "false")
    frame = session.range(1).select(F.lit("x").cast("int"), F.hour(F.timestamp_seconds("id")))
    session.conf.set("spark.sql.ansi.enabled", "true")
    session.conf.set("spark.sql.session.timeZone", "+03:00")
    assert values(frame.withColumn("later", F.hour(F.timestamp_seconds(F.lit(0))))) == [
        (None, 0, 3)
    ]


def test_random_values_in_text_are_drawn_once(spark, values):
    frame = spark.sql("SELECT id, rand() AS r FROM range(50)").withColumn("u", F.expr("uuid()"))
    assert values(frame) == values(frame)
    others = [spark.range(1).select(F.expr("uuid()")).first()[0] for _ in range(20)]
    assert len({row[2] for row in values(frame)} | set(others)) == 70


def test_a_delta_table_is_read_at_its_latest_version_under_its_old_columns(spark, path, values):
    spark.sql("SELECT 1 AS id, struct(1 AS a) AS s").write.format("delta").save(path)
    frame = spark.read.format("delta").load(path)
    empty = frame.filter("id > 1")
    assert empty.isEmpty()
    wider = spark.sql("SELECT 2 AS id, struct(2 AS a, 'b' AS b) AS s, 'new' AS extra")
    wider.write.format("delta").mode("append").option("mergeSchema", True).save(path)
    assert values(frame) == [(1, (1,)), (2, (2,))]
    assert not empty.isEmpty()
    other = spark.sql("SELECT 'text' AS id")
    other.write.format("delta").mode("overwrite").option("overwriteSchema", True).save(path)
    with pytest.raises(AnalysisException, match="DELTA_SCHEMA_CHANGE_SINCE_ANALYSIS"):
        frame.take(1)


def test_a_version_and_a_history_stay_as_they_were(spark, path):
    spark.range(1).write.format("delta").save(path)
    first = spark.read.format("delta").option("versionAsOf", 0).load(path)
    history = DeltaTable.forPath(spark, path).history()
    spark.range(1).write.format("delta").mode("append").save(path)
    assert (first.count(), history.count()) == (1, 1)


def test_a_table_of_files_in_the_catalog_shows_its_inserts(spark):
    spark.range(1).write.saveAsTable("plain")
    frame = spark.table("plain")
    spark.sql("INSERT INTO plain VALUES (5)")
    assert frame.count() == 2


def test_a_delta_table_keeps_its_database(spark, values):
    for name in ("east", "west"):
        spark.sql(f"CREATE DATABASE {name}")
        spark.range(2).write.format("delta").saveAsTable(f"{name}.shops")
    session = spark.newSession()
    session.sql("USE east")
    table = DeltaTable.forName(session, "shops")
    session.sql("USE west")
    table.delete("id = 0")
    assert [values(spark.table(f"{name}.shops")) for name in ("east", "west")] == [[1], [0, 1]]


def test_what_is_no_delta_table_says_so(spark, landing):
    spark.range(1).write.saveAsTable("not_delta")
    for find in (
        lambda: DeltaTable.forPath(spark, str(landing)),
        lambda: DeltaTable.forPath(spark, str(landing / "absent")),
        lambda: DeltaTable.forName(spark, "not_delta"),
        lambda: DeltaTable.forName(spark, "absent"),
    ):
        with pytest.raises(AnalysisException, match="is not a Delta table"):
            find()
    with pytest.raises(AnalysisException, match="Path does not exist"):
        spark.read.csv(str(landing / "absent"))
    assert DeltaTable.isDeltaTable(spark, str(landing)) is False


@pytest.mark.bayou_only
def test_a_file_that_has_changed_is_not_cut_at_its_old_length(spark, landing):
    frame = spark.read.csv(str(landing))
    (landing / "first.csv").write_text("1234\n")
    with pytest.raises(Exception, match="has changed since it was listed"):
        frame.collect()


@pytest.mark.parametrize(
    "call",
    [
        lambda df, other: df.filter("absent > 1"),
        lambda df, other: df.groupBy("id").agg(F.col("text")),
        lambda df, other: df.join(other, "text"),
        lambda df, other: df.select(other["id"]),
        lambda df, other: df.union(other),
        lambda df, other: df.join(other, df.id == other.id).select("id"),
        lambda df, other: df.join(other, df.id == other.id)["id"],
        lambda df, other: df.withColumn("x", F.explode("id")),
    ],
)
def test_errors_are_raised_at_the_call(spark, call):
    with pytest.raises(AnalysisException):
        call(spark.range(1).withColumn("text", F.lit("a")), spark.range(1))


def test_a_call_may_look_below_its_input(spark, landing, values):
    base = spark.range(4).withColumn("half", F.floor(F.col("id") / 2))
    narrow = base.select("half")
    assert values(narrow.filter(base.id > 2)) == values(narrow.filter("id > 2")) == [1]
    assert base.groupBy("half").agg(F.max("id")).orderBy(F.min("id").desc()).first() == (1, 3)
    other = spark.range(2)
    assert base.join(other, "id").drop(other.id).columns == ["id", "half"]
    files = spark.read.csv(str(landing)).select("_c0")
    assert files.select(F.input_file_name()).first()[0].endswith("first.csv")


def test_a_column_is_known_by_where_it_was_made(spark, values):
    base = spark.range(4).withColumn("n", F.col("id") * 2)
    later = base.filter("id > 9").withColumn("n", F.lit(0)).select("id", "n").distinct()
    assert values(base.limit(9).filter(later.id > 1).select(later["id"])) == [2, 3]
    with pytest.raises(AnalysisException):
        base.select(later.n)


def test_a_column_of_an_outer_query_is_resolved_there(spark, values):
    inner = (
        spark.sql("VALUES 0, 1, 2 AS t(n)")
        .filter(F.col("n") < F.col("id").outer())
        .select(F.count("*"))
    )
    assert values(spark.range(3).select(inner.scalar())) == [0, 1, 2]


def test_threads_make_frames_side_by_side(spark, values):
    found = {}

    def build(number):
        frame = spark.range(1)
        for _ in range(30):
            frame = frame.withColumn("id", frame.id + number)
        found[number] = values(frame)

    threads = [threading.Thread(target=build, args=[number]) for number in range(4)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert found == {number: [30 * number] for number in range(4)}


STEPS = [
    lambda df, it: df.withColumn(it.choice("abc"), F.col(it.choice(df.columns)) + 1),
    lambda df, it: df.withColumn(
        "c", F.sum(df[it.choice(df.columns)]).over(Window.partitionBy(F.lit(0)))
    ),
    lambda df, it: df.filter(df[it.choice(df.columns)] % 3 != 1),
    lambda df, it: df.select(*it.sample(df.columns, it.randint(1, len(df.columns)))),
    lambda df, it: df.groupBy(df.columns[0]).agg(F.count("*").alias("n" + df.columns[0])),
    lambda df, it: df.orderBy(*df.columns).limit(5),
    lambda df, it: df.union(df.limit(0)).unionByName(df),
    lambda df, it: df.join(df.select(df.columns[0]).distinct(), df.columns[0], "left"),
    lambda df, it: df.alias("x").select("x.*").dropDuplicates(),
    lambda df, it: df.na.fill(0),
]


@pytest.mark.bayou_only
@pytest.mark.parametrize("seed", range(25))
def test_a_generated_chain_gives_what_it_gives_when_resolved_late(spark, values, seed):
    def chain(session, with_caches):
        choices, extras, frames = (
            random.Random(seed),
            random.Random(seed),
            [session.range(7).toDF("a")],
        )
        for _ in range(8):
            frames.append(choices.choice(STEPS)(choices.choice(frames[-2:]), choices))
            if with_caches and extras.random() < 0.3:
                extras.choice(frames).cache()
        return [(frame.schema, values(frame)) for frame in frames]

    late = spark.builder.remote(os.environ["SPARK_REMOTE"]).create()
    assert chain(spark, False) == chain(spark, True) == chain(late, False)
    late.stop()


def test_a_function_keeps_its_closure_from_its_first_use(spark, values):
    steps = {"step": 0}
    shared, columns = F.udf(lambda: steps["step"], "long"), []
    for steps["step"] in (1, 2):
        columns += [F.udf(lambda: steps["step"], "long")(), shared()]
    assert values(spark.range(1).select(*columns)) == [(1, 1, 2, 1)]
