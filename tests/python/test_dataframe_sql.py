"""Where DataFrames meet SQL: views and parameters."""

import datetime

import pytest
from frames import rows
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as F
from servers import connected


def test_a_view_can_be_replaced_by_a_dataframe_that_reads_it(spark, db):
    spark.sql(f"USE {db}")
    spark.sql("CREATE TABLE t USING delta AS SELECT 1 AS n")
    for _ in range(3):
        spark.table("t").withColumn("n", F.col("n") * 2).createOrReplaceTempView("t")
    spark.sql(f"INSERT INTO {db}.t VALUES (10)")
    assert rows(spark.sql("SELECT n FROM t")) == [(8,), (80,)]
    with pytest.raises(AnalysisException, match="TEMP_TABLE_OR_VIEW_ALREADY_EXISTS"):
        spark.range(1).createTempView("T")


def test_a_view_keeps_the_views_that_its_dataframe_read(spark):
    spark.range(2).createTempView("below")
    spark.table("below").createTempView("above")
    spark.range(9).createOrReplaceTempView("below")
    assert spark.table("above").count() == 2


def test_only_global_views_are_seen_by_other_sessions(spark, server):
    spark.range(2).createTempView("own")
    spark.table("own").createGlobalTempView("shared")
    with connected(server) as other:
        assert rows(other.sql("SELECT shared.id FROM global_temp.shared")) == [(0,), (1,)]
        with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
            other.table("own").collect()
        assert other.catalog.dropGlobalTempView("shared")
    assert not spark.catalog.dropGlobalTempView("shared")


def test_parameters_are_values_and_never_text(spark):
    text, day = "x' OR ':a' = '?", datetime.date(2024, 1, 2)
    assert spark.sql("SELECT :a, :b, ':a'", args={"a": text, "b": day}).first() == (text, day, ":a")
    assert spark.sql("SELECT ? - ?, ?", args=[5, 3, F.array(F.lit(1))]).first() == (2, [1])
    assert spark.sql("SELECT * FROM range(9) LIMIT :n", args={"n": 2}).count() == 2
    with pytest.raises(PySparkException, match="UNBOUND_SQL_PARAMETER"):
        spark.sql("SELECT :a, :b", args={"a": 1})


def test_dataframes_and_parameters_in_queries_and_commands(spark, db):
    df = spark.range(5)
    joined = spark.sql("SELECT a.id FROM {df} a JOIN {df} b ON a.id = b.id * :n", {"n": 2}, df=df)
    assert rows(joined) == [(0,), (2,), (4,)]
    spark.sql(f"CREATE TABLE {db}.t USING delta AS SELECT * FROM {{df}}", df=df)
    spark.sql(f"DELETE FROM {db}.t WHERE id > ?", args=[1])
    assert rows(spark.table(f"{db}.t")) == [(0,), (1,)]
    with pytest.raises(PySparkException, match="permanent view"):
        spark.sql(f"CREATE VIEW {db}.v AS SELECT :n AS n", args={"n": 1})


def test_global_views_in_sql(spark, db):
    spark.sql("CREATE GLOBAL TEMPORARY VIEW made_in_sql AS SELECT 1 AS n")
    assert rows(spark.table("GLOBAL_TEMP.made_in_sql")) == [(1,)]
    with pytest.raises(AnalysisException, match="INVALID_TEMP_OBJ_REFERENCE"):
        spark.sql(f"CREATE VIEW {db}.lasting AS SELECT * FROM global_temp.made_in_sql")
    spark.sql("DROP VIEW global_temp.made_in_sql")
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.table("global_temp.made_in_sql").collect()
