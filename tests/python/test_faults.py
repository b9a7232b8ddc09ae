"""Killed processes, tight memory, and logs that say less than ours do."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from tables import cross_read, data_files

NO_RETENTION_CHECK = "spark.databricks.delta.retentionDurationCheck.enabled=false"


@pytest.mark.parametrize("form", ["delta", "parquet"])
def test_the_name_of_a_killed_create_is_free_again(binary, sql, warehouse, form):
    create = f"CREATE TABLE t USING {form} AS SELECT id FROM range"
    small_files = ["--conf", "spark.sql.files.maxRecordsPerFile=50000"]
    command = [binary, "sql", "--warehouse", warehouse, *small_files, "-e", f"{create}({2**60})"]
    with subprocess.Popen(command) as writer:
        try:
            while writer.poll() is None and not list(warehouse.glob("t/**/part-*.parquet")):
                time.sleep(0.01)
        finally:
            writer.kill()
    assert sql("SHOW TABLES") == []
    assert sql(f"{create}(3); SELECT count(*) AS n FROM t") == [{"n": 3}]
    (aside,) = warehouse.glob(".t.abandoned-*")
    assert data_files(aside)


def test_relative_and_absolute_paths_vacuum_the_same_files(sql, tmp_path):
    first = tmp_path / "absolute"
    sql(f"""CREATE TABLE delta.`{first}` USING delta PARTITIONED BY (p)
            AS SELECT id, id % 2 AS p FROM range(4);
            UPDATE delta.`{first}` SET id = 9 WHERE id = 1""")
    before = data_files(first)
    shutil.copytree(first, tmp_path / "relative")
    for name in [first, "absolute/../relative/"]:
        sql(f"VACUUM delta.`{name}` RETAIN 0 HOURS", conf=NO_RETENTION_CHECK)
    assert data_files(tmp_path / "relative") == data_files(first) < before
    assert cross_read(tmp_path / "relative") == [(0, 0), (2, 0), (3, 1), (9, 1)]


@pytest.mark.parametrize(
    ("kind", "kept", "other", "literal"),
    [
        ("DATE", "2024-01-02", "2024-01-03", "'2024-1-2'"),
        ("INT", "7", "8", "'7'"),
        ("SMALLINT", "7", "8", "7L"),
        ("DECIMAL(5, 2)", "7", "8", "7"),
        ("TIMESTAMP", "2024-01-02", "2024-01-03", "DATE'2024-01-02'"),
    ],
)
def test_a_literal_that_needs_a_cast_still_prunes_partitions(sql, path, kind, kept, other, literal):
    table = f"delta.`{path}`"
    sql(f"""CREATE TABLE {table} USING delta PARTITIONED BY (p)
            AS SELECT 1 AS id, CAST('{other}' AS {kind}) AS p""")
    for file in Path(path).glob("p=*/*.parquet"):
        file.unlink()
    sql(f"INSERT INTO {table} VALUES (2, CAST('{kept}' AS {kind}))")
    assert sql(f"SELECT id FROM {table} WHERE p = {literal}") == [{"id": 2}]


def test_dropping_a_partition_without_row_counts_reports_no_false_zero(sql, path):
    table = f"delta.`{path}`"
    sql(f"CREATE TABLE {table} USING delta PARTITIONED BY (p) AS SELECT id, 1 AS p FROM range(3)")
    commit = Path(path, "_delta_log", f"{0:020}.json")
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    for action in actions:
        action.get("add", {}).pop("stats", None)
    commit.write_text("\n".join(map(json.dumps, actions)))
    assert sql(f"DELETE FROM {table} WHERE p = 1") == [{"num_affected_rows": -1}]
    assert "numDeletedRows" not in sql(f"DESCRIBE HISTORY {table} LIMIT 1")[0]["operationMetrics"]


def test_dropping_a_partition_removes_its_file_without_rows(sql, path):
    table = f"delta.`{path}`"
    sql(f"CREATE TABLE {table} USING delta PARTITIONED BY (p) AS SELECT id, 1 AS p FROM range(3)")
    empty = Path(path, "p=1", "empty.parquet")
    pq.write_table(pa.table({"id": pa.array([], pa.int64())}), empty)
    add = {"path": "p=1/empty.parquet", "partitionValues": {"p": "1"}, "dataChange": True}
    add |= {"size": empty.stat().st_size, "modificationTime": 1, "stats": '{"numRecords":0}'}
    Path(path, "_delta_log", f"{1:020}.json").write_text(json.dumps({"add": add}))
    assert sql(f"DELETE FROM {table} WHERE p = 1") == [{"num_affected_rows": 3}]
    assert DeltaTable(path).file_uris() == []


def test_a_table_larger_than_memory_takes_a_small_merge_and_a_zorder(bayou, sql, path):
    rows = "SELECT id, id % 1000 AS n, repeat('x', 400) || id AS s FROM range(100000)"
    small_files = "spark.sql.files.maxRecordsPerFile=10000"
    sql(f"CREATE TABLE t USING delta LOCATION '{path}' AS {rows}", conf=small_files)
    before = data_files(path)
    merge = "MERGE INTO t USING range({}) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = -1"
    tight = ["--memory-limit", "32MB", "-e"]
    bayou(*tight, merge.format(0))
    assert data_files(path) == before
    bayou(*tight, merge.format(1))
    assert len(data_files(path) - before) == 1
    bayou(*tight, "OPTIMIZE t ZORDER BY (n, id)")
    counts = "SELECT count(DISTINCT id) AS ids, count(*) AS n, min(n) AS least FROM t"
    assert sql(counts) == [{"ids": 100000, "n": 100000, "least": -1}]
