"""What show() and printSchema() print."""

from frames import shown
from pyspark.sql import functions as F


def test_values_are_spelled_as_in_spark(spark):
    df = spark.sql("SELECT X'0AFF' b, array(1, NULL) l, struct(1E7, map('k', 'a\\nb')) s, NULL n")
    assert shown(df) == [
        "+-------+---------+--------------------+----+",
        "|      b|        l|                   s|   n|",
        "+-------+---------+--------------------+----+",
        "|[0A FF]|[1, NULL]|{1.0E7, {k -> a\\nb}}|NULL|",
        "+-------+---------+--------------------+----+",
    ]


def test_wide_characters_take_two_places_and_are_cut_as_one(spark):
    df = spark.createDataFrame([("日本語の文章",), ("abcde",), ("more",)], ["名"])
    assert shown(df, 2, truncate=5) == [
        "+-------+",
        "|     名|",
        "+-------+",
        "|日本...|",
        "|  abcde|",
        "+-------+",
        "only showing top 2 rows",
    ]
    assert shown(df, 1, truncate=2)[3:] == ["|日本|", "+----+", "only showing top 1 row"]


def test_vertical(spark):
    df = spark.range(3).withColumn("word", F.lit("x"))
    assert shown(df, 1, vertical=True) == [
        "-RECORD 0---",
        " id   | 0   ",
        " word | x   ",
        "only showing top 1 row",
    ]
    assert shown(df.limit(0), vertical=True) == ["(0 rows)"]


def test_notebooks_get_escaped_html(spark):
    spark.conf.set("spark.sql.repl.eagerEval.enabled", "true")
    spark.conf.set("spark.sql.repl.eagerEval.maxNumRows", "1")
    assert spark.range(2).select(F.lit("<a&b>").alias("t"))._repr_html_().split("\n") == [
        "<table border='1'>",
        "<tr><th>t</th></tr>",
        "<tr><td>&lt;a&amp;b&gt;</td></tr>",
        "</table>",
        "only showing top 1 row",
        "",
    ]


def test_print_schema(spark, db, capsys):
    spark.sql(f"CREATE TABLE {db}.t (id INT NOT NULL, tags ARRAY<STRING>) USING delta")
    spark.table(f"{db}.t").printSchema()
    assert capsys.readouterr().out.splitlines()[:4] == [
        "root",
        " |-- id: integer (nullable = false)",
        " |-- tags: array (nullable = true)",
        " |    |-- element: string (containsNull = true)",
    ]
