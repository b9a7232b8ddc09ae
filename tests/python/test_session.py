"""What any PySpark program meets: results, local data, settings, analysis and errors."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest
from delta.connect.exceptions import ConcurrentAppendException
from frames import shown
from pyspark import StorageLevel, errors
from pyspark.sql import Row
from pyspark.sql import functions as F
from pyspark.sql import types as T
from servers import connected, serving

EVERY_TYPE = """
    a BOOLEAN, b TINYINT, c SMALLINT, d INT, e BIGINT, f FLOAT, g DOUBLE, h DECIMAL(12, 3),
    i STRING, j BINARY, k DATE, l TIMESTAMP, m TIMESTAMP_NTZ, n INTERVAL DAY TO SECOND,
    o ARRAY<INT>, p MAP<STRING, ARRAY<DATE>>, q STRUCT<x: INT, y: STRUCT<z: STRING>>
"""
NOON = datetime(2026, 5, 4, 12, 0, 0, 123456)
EVERY_VALUE = (
    *(True, 1, 2, 3, 2**40, 0.5, 1e300, Decimal("1.250"), "é", b"\x00\xff"),
    *(date(1999, 1, 2), NOON, NOON, timedelta(days=1, microseconds=1)),
    *([1, None], {"k": [date(2000, 1, 1)]}, Row(x=1, y=Row(z="z"))),
)

# Results and local data


def test_every_type_travels_both_ways(spark):
    data = [EVERY_VALUE, (None,) * len(EVERY_VALUE)]
    df = spark.createDataFrame(data, EVERY_TYPE)
    assert df.collect() == data
    assert df.schema == T.StructType.fromDDL(EVERY_TYPE)
    assert df.toArrow().num_rows == len(df.toPandas()) == 2


def test_no_rows_still_have_a_schema(spark):
    df = spark.createDataFrame([], "a INT, b ARRAY<STRING>")
    assert df.collect() == []
    assert list(df.toPandas().columns) == ["a", "b"]
    assert spark.createDataFrame([], T.IntegerType()).dtypes == [("value", "int")]


def test_pandas_and_arrow_types_become_sparks(spark):
    frame = pd.DataFrame({"s": ["a", None], "t": pd.to_datetime(["2026-01-01", None])})
    df = spark.createDataFrame(frame)
    assert df.dtypes == [("s", "string"), ("t", "timestamp")]
    assert df.collect() == [("a", datetime(2026, 1, 1)), (None, None)]
    table = pa.table({"s": pa.array(["a"], pa.large_string()), "l": [[1.5]]})
    assert spark.createDataFrame(table).collect() == [("a", [1.5])]


def test_repeated_names_keep_their_own_values(spark):
    df = spark.sql("SELECT 1 AS a, 2 AS a, array(named_struct('x', 3, 'x', 4)) AS s")
    assert df.columns == ["a", "a", "s"]
    assert df.collect() == [(1, 2, [(3, 4)])]
    twice = T.StructType().add("s", T.StructType().add("x", "integer").add("x", "string"))
    assert spark.createDataFrame([((1, "b"),)], twice).collect() == [((1, "b"),)]


def test_large_local_data_is_uploaded_and_keeps_its_order(spark):
    table = pa.table({"n": range(3_000_000)})
    df = spark.createDataFrame(table)
    assert "Cached" in df._plan.print()
    assert df.toArrow() == table


def test_projections_and_filters_keep_the_order_of_rows(spark):
    local = spark.createDataFrame(pa.table({"id": range(100_000)}))
    for df in [local, spark.range(100_000)]:
        found = df.where("id > 3").selectExpr("id + 1").toArrow()[0].to_pylist()
        assert found == list(range(5, 100_001))


def test_wide_rows_are_cut_into_messages_that_fit(spark):
    table = spark.sql("SELECT id, repeat('x', 1000000) AS s FROM range(150)").toArrow()
    assert sorted(table["id"].to_pylist()) == list(range(150))
    assert table["s"].unique().to_pylist() == ["x" * 1000000]


def test_threads_share_a_session(spark):
    def count(n):
        return spark.sql(f"SELECT count(*) FROM range({n})").collect()[0][0]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(count, range(8))) == list(range(8))


def test_show_truncates_and_aligns(spark):
    df = spark.sql("VALUES ('abcdefgh', 1), ('日本', NULL), ('a\\nb', 3) AS t(text, n)")
    assert shown(df, 2, 6) == [
        "+------+----+",
        "|  text|   n|",
        "+------+----+",
        "|abc...|   1|",
        "|  日本|NULL|",
        "+------+----+",
        "only showing top 2 rows",
    ]
    assert shown(df, 1, 3)[3:] == ["| abc|  1|", "+----+---+", "only showing top 1 row"]
    assert shown(df, truncate=False)[5:] == ["|a\\nb    |3   |", "+--------+----+"]
    assert shown(df, 0)[2:] == ["+----+---+", "+----+---+", "only showing top 0 rows"]
    assert shown(spark.sql("RESET")) == ["++", "||", "++", "++"]


def test_show_vertical(spark):
    df = spark.sql("VALUES ('abcdefgh', 1), ('b', 2) AS t(text, n)")
    assert shown(df, 1, 6, vertical=True) == [
        "-RECORD 0------",
        " text | abc... ",
        " n    | 1      ",
        "only showing top 1 row",
    ]
    assert shown(df.limit(0), vertical=True) == ["(0 rows)"]


# Settings and isolation


def test_settings(spark):
    conf = spark.conf
    conf.set("my.key", 1)
    assert conf.get("my.key") == conf.getAll["my.key"] == spark.sql("SET my.key").first()[1] == "1"
    conf.unset("my.key")
    assert conf.get("my.key", None) is None
    assert conf.get("my.key", "else") == "else"
    with pytest.raises(errors.SparkNoSuchElementException, match="SQL_CONF_NOT_FOUND"):
        conf.get("my.key")
    assert conf.isModifiable("spark.sql.session.timeZone")
    assert not conf.isModifiable("spark.sql.warehouse.dir")
    with pytest.raises(errors.AnalysisException, match="CANNOT_MODIFY_STATIC_CONFIG"):
        conf.set("spark.sql.warehouse.dir", "elsewhere")


def test_a_builder_warns_of_a_static_setting_and_fails_on_one_that_changes_results(spark):
    with pytest.warns(UserWarning, match="CANNOT_MODIFY_STATIC_CONFIG"):
        spark.builder.config("spark.sql.warehouse.dir", "elsewhere").getOrCreate()
    with pytest.raises(errors.UnsupportedOperationException, match="caseSensitive"):
        spark.builder.config("spark.sql.caseSensitive", "true").getOrCreate()


def test_sessions_start_with_the_servers_settings(binary, warehouse):
    with serving(binary, warehouse, "--conf", "a.b=1") as url, connected(url) as spark:
        spark.conf.set("a.b", "2")
        spark.conf.unset("a.b")
        assert spark.conf.get("a.b") == "1"


def test_sessions_share_tables_and_nothing_else(server, spark, db):
    spark.sql(f"USE {db}")
    spark.sql("CREATE TABLE t USING delta AS SELECT 1 AS n")
    spark.sql("CREATE TEMPORARY VIEW v AS SELECT 2")
    spark.conf.set("my.key", "1")
    with connected(server) as other:
        assert other.sql(f"SELECT current_database(), n FROM {db}.t").collect() == [("default", 1)]
        assert other.conf.get("my.key", None) is None
        with pytest.raises(errors.AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
            other.sql("SELECT * FROM v")


# Analysis


def test_explain_and_tree_string(spark, capsys):
    df = spark.sql("SELECT named_struct('a', array(id)) AS s FROM range(3)")
    df.explain(extended=True)
    assert "== Physical Plan ==" in capsys.readouterr().out
    plan = df._plan.to_proto(spark.client)
    trees = [
        spark.client._analyze("tree_string", plan=plan, level=n).tree_string for n in (1, 2, 0)
    ]
    assert [len(tree.splitlines()) for tree in trees] == [2, 3, 4]


def test_schemas_convert_to_and_from_ddl(spark):
    schema = T.StructType.fromDDL("`a b` INT NOT NULL COMMENT 'one', c MAP<STRING, DATE>")
    assert schema["a b"] == T.StructField("a b", T.IntegerType(), False, {"comment": "one"})
    assert schema.toDDL() == "`a b` INT NOT NULL COMMENT 'one',c MAP<STRING, DATE>"
    assert T.DataType.fromDDL("array<long>") == T.ArrayType(T.LongType())


def test_input_files_are_those_of_the_latest_version(spark, tmp_path):
    path = tmp_path / "a b"
    spark.sql(f"CREATE TABLE delta.`{path}` USING delta AS SELECT 1 AS n")
    df = spark.sql(f"SELECT * FROM delta.`{path}`")
    spark.sql(f"INSERT INTO delta.`{path}` VALUES (2)")
    assert sorted(df.inputFiles()) == sorted(file.as_uri() for file in path.glob("*.parquet"))
    assert spark.range(1).inputFiles() == []


def test_local_and_streaming(spark):
    assert spark.sql("SHOW DATABASES").isLocal()
    assert not spark.range(1).isLocal()
    assert not spark.range(1).isStreaming


def test_same_semantics(spark):
    one, same, other = (spark.range(10).limit(n) for n in (3, 3, 4))
    assert one.sameSemantics(same)
    assert not one.sameSemantics(other)
    assert one.semanticHash() == same.semanticHash() != other.semanticHash()
    first, second = ([(n if n != 50 else odd,) for n in range(100)] for odd in (-1, -2))
    assert not spark.createDataFrame(first, "n INT").sameSemantics(
        spark.createDataFrame(second, "n INT")
    )


def test_storage_levels(spark):
    df = spark.range(3)
    assert df.storageLevel == StorageLevel.NONE
    assert df.persist(StorageLevel.DISK_ONLY).storageLevel == StorageLevel.DISK_ONLY
    assert df.unpersist().storageLevel == StorageLevel.NONE
    assert df.cache().is_cached


def test_a_cached_frame_keeps_its_random_values_until_its_table_changes(spark, path):
    spark.range(3).write.format("delta").save(path)
    source = spark.read.format("delta").load(path).alias("t")
    df = source.withColumn("key", F.expr("uuid()")).cache()
    first = sorted(df.collect())
    df.createTempView("keyed")
    assert sorted(spark.table("keyed").collect()) == first
    assert df.where(source.id == 1).select("t.id", "key").collect() == [first[1]]
    assert df.join(df, "key").count() == 3
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id = 0")
    second = sorted(df.collect())
    assert [row.id for row in second] == [1, 2]
    assert sorted(spark.table("keyed").collect()) == second
    assert sorted(df.unpersist().collect()) != second


# Errors


@pytest.mark.parametrize(
    ("sql", "exception", "condition"),
    [
        ("SELEC 1", errors.ParseException, "PARSE_SYNTAX_ERROR"),
        ("SELECT 1; SELECT 2", errors.ParseException, "PARSE_SYNTAX_ERROR"),
        (" ", errors.ParseException, "PARSE_EMPTY_STATEMENT"),
        ("SELECT * FROM absent", errors.AnalysisException, "TABLE_OR_VIEW_NOT_FOUND"),
        ("SELECT b FROM range(1)", errors.AnalysisException, "UNRESOLVED_COLUMN.WITH_SUGGESTION"),
        ("SELECT 1 / id FROM range(1)", errors.ArithmeticException, "DIVIDE_BY_ZERO"),
        ("SELECT int('DATE')", errors.NumberFormatException, "CAST_INVALID_INPUT"),
        ("SELECT date('x')", errors.DateTimeException, "CAST_INVALID_INPUT"),
        ("SELECT boolean('x')", errors.SparkRuntimeException, "CAST_INVALID_INPUT"),
        ("SELECT array(1)[1]", errors.ArrayIndexOutOfBoundsException, "INVALID_ARRAY_INDEX"),
        ("SELECT raise_error('x')", errors.SparkRuntimeException, "USER_RAISED_EXCEPTION"),
        (
            "SET spark.sql.session.timeZone = Mars",
            errors.IllegalArgumentException,
            "INVALID_CONF_VALUE.TIME_ZONE",
        ),
    ],
)
def test_an_error_is_sparks_exception_with_its_class(spark, sql, exception, condition):
    with pytest.raises(exception) as raised:
        spark.sql(sql).collect()
    assert raised.value.getCondition() == condition
    assert str(raised.value).startswith(f"[{condition}] ")


def test_a_query_is_checked_when_it_is_written_and_run_when_it_is_used(spark):
    with pytest.raises(errors.AnalysisException):
        spark.sql("SELECT absent")
    assert spark.sql("SELECT 1 / id AS x FROM range(1)").columns == ["x"]


def test_an_error_has_the_sql_state_of_its_class(spark):
    for query, state in [("SELECT 1 / 0", "22012"), ("SELECT nothing", "42703")]:
        with pytest.raises(errors.PySparkException) as raised:
            spark.sql(query).collect()
        assert raised.value.getSqlState() == state


def test_a_long_message_arrives_whole(spark):
    with pytest.raises(errors.SparkRuntimeException, match=r"é{20000}!") as raised:
        spark.sql(f"SELECT raise_error('{'é' * 20000}!')").collect()
    assert raised.value.getCondition() == "USER_RAISED_EXCEPTION"


def test_what_is_unsupported_is_named(spark, tmp_path):
    with pytest.raises(errors.UnsupportedOperationException, match="Java or Scala function `f`"):
        spark.udf.registerJavaFunction("f", "org.example.F")
    collated = T.StructType().add("s", T.StringType("UTF8_LCASE"))
    with pytest.raises(errors.UnsupportedOperationException, match="collation"):
        spark.createDataFrame([("a",)], collated).collect()
    (module := tmp_path / "mine.py").write_text("")
    with pytest.raises(Exception, match=r"mine\.py, is not supported"):
        spark.addArtifact(str(module), file=True)


def test_a_lost_race_is_deltas_exception(server, spark, path):
    spark.sql(f"CREATE TABLE delta.`{path}` USING delta AS SELECT * FROM range(1)")
    overwrite = f"INSERT OVERWRITE delta.`{path}` SELECT * FROM range(200000)"
    with connected(server) as other, ThreadPoolExecutor() as threads:
        rounds = ([threads.submit(s.sql, overwrite) for s in (spark, other)] for _ in range(200))
        lost = next(write.exception() for both in rounds for write in both if write.exception())
    assert isinstance(lost, ConcurrentAppendException)
    assert lost.getCondition().startswith("DELTA_CONCURRENT_APPEND")


def test_a_quiet_stream_of_responses_ends_and_is_attached_again(spark):
    spark.conf.set("spark.connect.execute.reattachable.senderMaxStreamDuration", "50ms")
    stub, calls = spark.client._stub, []
    reattach = stub.ReattachExecute
    stub.ReattachExecute = lambda *given, **named: calls.append(1) or reattach(*given, **named)
    query = spark.readStream.format("rate").load().writeStream.format("noop").start()
    try:
        assert not query.awaitTermination(1)
    finally:
        query.stop()
    assert calls
