"""Everyday work through `bayou sql`, without pyspark. Every call is a new process."""

import time
from datetime import UTC, datetime
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import commits, cross_read, data_files, values

BOOKS = [(1, "atlas", 3), (2, "novel", 0), (3, "novel", 12)]
NO_RETENTION_CHECK = "spark.databricks.delta.retentionDurationCheck.enabled=false"


@pytest.fixture
def books(sql, path):
    """The path of lib.books: created at version 0, and holding BOOKS at version 1."""
    sql(f"""
        CREATE DATABASE IF NOT EXISTS lib;
        CREATE TABLE lib.books (id INT, shelf STRING, loans INT) USING delta LOCATION '{path}/';
        INSERT INTO lib.books VALUES {", ".join(map(str, BOOKS))};
    """)
    return path


def test_csv_to_delta_with_a_catalog_that_persists(sql, tmp_path, path):
    (tmp_path / "books.csv").write_text('id,shelf,loans\n1,"maps; old, rare",3\n2,novel,0\n')
    columns = "(id INT, shelf STRING, loans INT)"
    sql("CREATE DATABASE IF NOT EXISTS Lib")
    sql(f"""CREATE TABLE IF NOT EXISTS lib.raw {columns} USING csv OPTIONS (
            path '{tmp_path}/books.csv', header 'true', inferSchema 'true', delimiter ',')""")
    sql(f"CREATE TABLE IF NOT EXISTS lib.books {columns} USING delta LOCATION '{path}'")
    sql("INSERT INTO lib.books SELECT * FROM LIB.raw;")
    assert sql("SHOW DATABASES") == [{"namespace": "default"}, {"namespace": "lib"}]
    assert values(sql("SHOW TABLES FROM lib")) == [("lib", "books", False), ("lib", "raw", False)]
    assert sql("USE lib; SELECT id FROM books WHERE shelf LIKE '%;%'") == [{"id": 1}]
    assert cross_read(path) == [(1, "maps; old, rare", 3), (2, "novel", 0)]


def test_register_and_extend_another_writers_table(sql, path):
    deltalake.write_deltalake(path, pa.table({"id": [1, 2], "shelf": ["atlas", "novel"]}))
    sql(f"CREATE TABLE IF NOT EXISTS books USING DELTA LOCATION '{path}';")
    sql("INSERT INTO books VALUES (3, 'novel')")
    deltalake.write_deltalake(path, pa.table({"id": [4], "shelf": ["novel"]}), mode="append")
    counts = sql("SELECT shelf, COUNT(*) AS n FROM books GROUP BY shelf ORDER BY n;")
    assert counts == [{"shelf": "atlas", "n": 1}, {"shelf": "novel", "n": 3}]
    assert sql("SELECT max(id) AS id FROM books; DROP TABLE books; SHOW TABLES") == []
    assert len(cross_read(path)) == 4


def test_update_delete_and_merge(sql, books):
    assert sql("UPDATE lib.books SET loans = loans + 1 WHERE id < 3") == [{"num_affected_rows": 2}]
    assert sql("DELETE FROM lib.books WHERE id = 2 AND loans = 1") == [{"num_affected_rows": 1}]
    assert cross_read(books) == [(1, "atlas", 4), (3, "novel", 12)]
    merged = sql("""
        MERGE INTO lib.books t
        USING (SELECT * FROM VALUES (3, 'crime', 13), (4, 'verse', 0) AS v(id, shelf, loans)) s
        ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
        WHEN NOT MATCHED BY SOURCE THEN DELETE
    """)
    assert values(merged) == [(3, 1, 1, 1)]
    assert cross_read(books) == [(3, "crime", 13), (4, "verse", 0)]


def test_history_and_time_travel(sql, books):
    time.sleep(1.1)
    between = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S")
    time.sleep(0.1)
    sql("INSERT OVERWRITE lib.books SELECT * FROM lib.books WHERE loans > 0")
    found = sql("DESCRIBE HISTORY lib.books;")
    operations = [(2, "WRITE"), (1, "WRITE"), (0, "CREATE TABLE")]
    for log in [found, deltalake.DeltaTable(books).history()]:
        assert [(commit["version"], commit["operation"]) for commit in log] == operations
    assert found[0]["operationParameters"]["mode"] == "Overwrite"
    assert found[0]["operationMetrics"]["numOutputRows"] == "2"
    assert sql("SELECT * FROM lib.books VERSION AS OF 0") == []
    assert values(sql(f"SELECT * FROM delta.`{books}` VERSION AS OF 1")) == BOOKS
    assert values(sql(f"SELECT * FROM Lib.books TIMESTAMP AS OF '{between}'")) == BOOKS


def test_schema_enforcement_and_auto_merge(sql, books):
    wider = "INSERT INTO lib.books SELECT 4 AS id, 'verse' AS shelf, 1 AS loans, 'nl' AS lang"
    assert "schema mismatch" in sql(wider, error="DELTA_METADATA_MISMATCH")
    assert cross_read(books) == BOOKS
    sql(wider, conf="spark.databricks.delta.schema.autoMerge.enabled=true")
    assert cross_read(books) == [*[(*book, None) for book in BOOKS], (4, "verse", 1, "nl")]


def test_optimize(sql, path):
    inserts = "".join(f"INSERT INTO t VALUES ({n}, {n % 2});" for n in range(6))
    sql(
        f"CREATE TABLE t (id INT, p INT) USING delta PARTITIONED BY (p) LOCATION '{path}';{inserts}"
    )
    (result,) = sql("OPTIMIZE t WHERE p = 0")
    assert (result["metrics"]["numFilesRemoved"], result["metrics"]["numFilesAdded"]) == (3, 1)
    sql("OPTIMIZE t WHERE id = 1", error="DELTA_NON_PARTITION_COLUMN_REFERENCE")
    sql("OPTIMIZE t ZORDER BY (absent)", error="DELTA_ZORDERING_COLUMN_DOES_NOT_EXIST")
    sql(f"OPTIMIZE delta.`{path}` ZORDER BY (id)")
    assert len(deltalake.DeltaTable(path).file_uris()) == 2
    assert cross_read(path) == [(n, n % 2) for n in range(6)]


def test_vacuum(sql, books):
    old = data_files(books)
    sql("INSERT OVERWRITE lib.books VALUES (9, 'verse', 0)")
    sql("VACUUM lib.books; VACUUM lib.books RETAIN 168 HOURS")
    sql("VACUUM lib.books RETAIN 2 DAYS DRY RUN", error="DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT")
    retention = "'delta.deletedFileRetentionDuration' = 'interval 2 days'"
    sql(f"ALTER TABLE lib.books SET TBLPROPERTIES ({retention})")
    assert sql("VACUUM lib.books RETAIN 2 DAYS DRY RUN") == []
    listed = sql("VACUUM lib.books RETAIN 0 HOURS DRY RUN", conf=NO_RETENTION_CHECK)
    assert {Path(row["path"]).name for row in listed} == old < data_files(books)
    sql(f"SET {NO_RETENTION_CHECK}; VACUUM lib.books RETAIN 0 HOURS")
    assert not old & data_files(books)
    sql("SELECT * FROM lib.books VERSION AS OF 1", error="FAILED_READ_FILE")
    assert cross_read(books) == [(9, "verse", 0)]


def test_convert_to_delta(sql, tmp_path):
    data = pa.table({"id": [1, 2, 3], "Shelf": ["atlas", "sea & sky", "atlas"]})
    pq.write_to_dataset(data, tmp_path / "flat")
    pq.write_to_dataset(data, tmp_path / "split", partition_cols=["Shelf"])
    sql(f"CONVERT TO DELTA parquet.`{tmp_path}/flat/`")
    sql(f"CONVERT TO DELTA parquet.`{tmp_path}/split/` PARTITIONED BY (Shelf STRING)")
    for name in ["flat", "split"]:
        assert cross_read(tmp_path / name) == values(data.to_pylist())
        query = f"SELECT id FROM delta.`{tmp_path / name}` WHERE shelf = 'sea & sky'"
        assert sql(query) == [{"id": 2}]


def test_a_script_stops_at_its_first_error(sql, books):
    sql("SELEC 1", error="PARSE_SYNTAX_ERROR")
    assert "lones" in sql("SELECT lones FROM lib.books", error="UNRESOLVED_COLUMN")
    script = "DELETE FROM lib.books WHERE id = 1; SELECT * FROM lib.absent; DELETE FROM lib.books"
    assert "absent" in sql(script, error="TABLE_OR_VIEW_NOT_FOUND")
    assert (cross_read(books), commits(books)) == (BOOKS[1:], 3)
