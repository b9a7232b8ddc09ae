"""Row numbers and samples depend on neither the cores nor the columns that are read."""

import re

import pytest

NUMBERED = "SELECT *, monotonically_increasing_id() AS n FROM {}"


@pytest.fixture(autouse=True)
def table(sql):
    sql("""SET bayou.parquet.rowGroupRows = 700; SET spark.sql.files.maxRecordsPerFile = 3000;
        CREATE TABLE t USING delta TBLPROPERTIES (delta.enableDeletionVectors = true)
        AS SELECT id, md5(string(id)) AS text FROM range(20000);
        DELETE FROM t WHERE id % 11 = 0""")


@pytest.mark.parametrize(
    "rows",
    [
        NUMBERED.format("t"),
        NUMBERED.format("(SELECT * FROM t WHERE text > '4' UNION ALL SELECT * FROM t)"),
        "SELECT *, 1 AS n FROM t TABLESAMPLE (10 PERCENT) REPEATABLE (7)",
    ],
)
def test_rows_get_the_same_numbers_on_any_cores(sql, rows):
    def digest(cores, extra=""):
        (row,) = sql(f"""SET bayou.engine.cores = {cores}; SET bayou.engine.minScanBytes = 1;
            SELECT count(*) AS c, sum(hash(id, n)) AS h{extra} FROM ({rows})""")
        return row["c"], row["h"]

    assert digest(1, ", max(text)") == digest(1) == digest(3) == digest(3, ", max(text)")
    assert digest(1)[0] > 1500


def test_the_rows_of_a_join_get_the_same_numbers_whatever_reads_them(sql):
    sql("CREATE TABLE u USING delta AS SELECT id * 7919 % 900 AS k FROM range(900)")
    rows = NUMBERED.format("t JOIN u ON id % 900 = k")
    (listed,) = sql(f"SELECT id FROM ({rows}) WHERE n = 777")
    assert sql(f"SELECT max(id) AS id FROM ({rows}) WHERE n = 777") == [listed]
    assert sql(f"CREATE TABLE v USING delta AS {rows}; SELECT id FROM v WHERE n = 777") == [listed]


def test_only_the_columns_that_are_needed_are_read(sql):
    (row,) = sql(f"EXPLAIN SELECT id, n FROM ({NUMBERED.format('t')})")
    assert re.findall(r"columns=\[(.*?)\]", row["plan"]) == ["id"]
