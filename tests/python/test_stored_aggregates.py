"""A stream goes on from aggregates that were stored before checkpoints had their own layout.

`aggregates_2.tar.gz` is the folder that `run` left, after the rows FIRST, on the last bayou that
wrote checkpoints of version 2. Its state files are laid out as those of version 1 are.
"""

import tarfile
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark.errors import PySparkException
from streams import drain, follow

ARCHIVE = Path(__file__).parents[1] / "fixtures/aggregates_2.tar.gz"
COLUMNS = "k INT, n INT, x DOUBLE, d DECIMAL(38,2), s STRING, b BOOLEAN"
FIRST = """(1, 1, 1.5, 1.25, 'a', true), (1, 1, 4, 2, 'b', true), (2, NULL, NULL, NULL, NULL, NULL),
    (4, 7, 7, 7, 'kept', false)"""
LATER = [
    "(1, 1, -2, 1.25, 'a', false), (1, 5, 8, 3, 'c', NULL), (2, 6, 6, 6, 'z', true)",
    "(1, 9, 0.5, 9, NULL, true), (3, 3, 3, 3, 'new', true)",
]
AGGREGATES = [
    *("count(*)", "count(s)", "sum(n)", "sum(x)", "sum(d)", "avg(n)"),
    *("min(s)", "max(x)", "max(d)", "bool_and(b)"),
    *("first(s)", "last(s)", "first(s,true)", "last(s,true)", "max_by(s,x)", "bit_or(n)"),
    *(f"approx_count_distinct({column})" for column in "nxdsb"),
    *(f"{name}(DISTINCT {column})" for name in ("count", "sum") for column in "nxd"),
    "first(s) FILTER (WHERE n > 4)",
    "sort_array(collect_set(s))",
    "round(var_pop(x), 6)",
    "round(covar_pop(x, n), 6)",
]


def aggregated(spark, rows, aggregates=AGGREGATES):
    rows.createOrReplaceTempView("aggregated_rows")
    items = ", ".join(f"{call} AS a{at}" for at, call in enumerate(aggregates))
    return spark.sql(f"SELECT k, {items} FROM aggregated_rows GROUP BY k")


def run(spark, root, values, aggregates=AGGREGATES):
    spark.sql(f"CREATE TABLE IF NOT EXISTS delta.`{root}/rows` ({COLUMNS}) USING delta")
    spark.sql(f"INSERT INTO delta.`{root}/rows` VALUES {values}")
    drain(aggregated(spark, follow(spark, f"{root}/rows"), aggregates), f"{root}/sums", "complete")
    return spark.read.format("delta").load(f"{root}/sums").sort("k").collect()


@pytest.fixture
def root(tmp_path):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_old_state_gives_what_a_batch_query_does(spark, root):
    for count, values in enumerate(LATER, 1):
        found = run(spark, root, values)
        given = ", ".join([FIRST, *LATER[:count]])
        rows = spark.sql(f"SELECT * FROM VALUES {given}").toDF(*"knxdsb")
        rows = rows.to(spark.read.format("delta").load(f"{root}/rows").schema)
        assert found == aggregated(spark, rows).sort("k").collect()


def test_old_state_is_not_read_for_other_aggregates(spark, root):
    with pytest.raises(PySparkException, match="STATE_STORE_SCHEMA_NOT_COMPATIBLE"):
        run(spark, root, LATER[0], AGGREGATES[1:])


def test_state_has_the_documented_columns(spark, tmp_path):
    run(spark, tmp_path, FIRST, ["sum(n)", "first(s)", "count(DISTINCT s)", "var_pop(x)"])
    (file,) = (tmp_path / "sums.checkpoint/state").iterdir()
    state = pa.ipc.open_stream(file.read_bytes()).read_all()
    assert state.column_names == ["key_0", *(f"value_{at}" for at in range(9)), "expires"]
    rows = {row[0]: row[1:] for row in zip(*state.to_pydict().values(), strict=True)}
    assert rows[4] == (7, "kept", 1, 0.0, True, ["kept"], 1, 7.0, 0.0, None)
