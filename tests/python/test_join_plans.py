"""The planner saves work, and never changes the rows."""

import itertools
import random
import re
import sqlite3
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

# Each table's rows, and how many values its own key and its key of the next table have.
TABLES = {
    "sales": (3000, 3000, 70),
    "shops": (80, 60, 14),
    "lands": (16, 12, 5),
    "zones": (6, 4, 2),
}
CHAIN = "sales a JOIN shops b ON a.up = b.id JOIN lands c ON b.up = c.id"


@pytest.fixture
def tables(sql, tmp_path):
    """Make the tables, with repeated and null keys, here and in SQLite."""
    rng, reference, views = random.Random(1), sqlite3.connect(":memory:"), []
    for name, (count, *kinds) in TABLES.items():
        ids, ups = ([rng.randrange(most) or None for _ in range(count)] for most in kinds)
        columns = {"n": range(count), "id": ids, "up": ups}
        write_deltalake(tmp_path / name, pa.table(columns))
        views.append(f"CREATE TABLE {name} USING delta LOCATION '{tmp_path / name}'")
        reference.execute(f"CREATE TABLE {name} (n, id, up)")
        rows = zip(*columns.values(), strict=True)
        reference.executemany(f"INSERT INTO {name} VALUES (?, ?, ?)", rows)
    sql(";".join(views))
    return reference


def plan(sql, query, mode=""):
    (row,) = sql(f"EXPLAIN {mode} {query}")
    return row["plan"]


def rows_scanned(sql, query, table):
    """What each scan of the table gives."""
    lines = [line for line in plan(sql, query, "ANALYZE").splitlines() if f"/{table}, " in line]
    counts = (re.search(r"output_rows=([\d.]+)( K)?", line) for line in lines)
    return [round(float(count[1]) * (1000 if count[2] else 1)) if count else 0 for count in counts]


def agrees(sql, reference, query):
    expected = Counter(reference.execute(query.replace("IS NOT DISTINCT FROM", "IS")))
    return expected and Counter(tuple(row.values()) for row in sql(query)) == expected


@pytest.mark.parametrize(
    "joins",
    [
        f"{CHAIN} WHERE c.n < 7",
        f"{CHAIN} AND b.n > c.n WHERE c.n < 7",
        f"{CHAIN} AND b.id = c.up WHERE c.n < 12",
        f"{CHAIN} AND a.n > c.n",
        "sales a JOIN shops b ON a.n = b.n JOIN lands c ON b.n = c.n AND b.up = c.n",
        f"{CHAIN} JOIN zones d ON c.up = d.id WHERE d.n < 3",
        "shops b, sales a, lands c WHERE a.up = b.id AND c.id = b.up AND c.n % 2 = 0",
        "sales a, lands c, zones d WHERE c.up = d.id AND a.n < 20",
        "shops b LEFT JOIN sales a ON a.up = b.id JOIN lands c ON b.up = c.id WHERE c.n < 7",
        "sales a JOIN shops b ON a.up = b.id LEFT JOIN lands c ON b.up = c.id AND c.n < 7",
        """sales a LEFT JOIN shops b ON a.up = b.id
            JOIN lands c ON b.up IS NOT DISTINCT FROM c.id WHERE c.n < 15""",
        "sales a JOIN lands c ON a.up >= c.up AND a.up < c.id",
        "sales a LEFT JOIN lands c ON a.up BETWEEN c.up AND c.id AND a.n % 2 = c.n % 2",
        "sales a JOIN lands c ON c.id BETWEEN a.up AND a.id",
    ],
)
def test_joins_agree_with_sqlite(sql, tables, joins):
    assert agrees(sql, tables, f"SELECT a.n AS sale, c.n AS land FROM {joins}")


@pytest.mark.usefixtures("tables")
def test_the_largest_table_is_joined_last_however_the_query_is_written(sql):
    for order in itertools.permutations(["sales a", "shops b", "lands c"]):
        query = f"SELECT a.n FROM {', '.join(order)} WHERE a.up = b.id AND b.up = c.id AND c.n < 4"
        text = plan(sql, query)
        assert text.index("/lands, ") < text.index("/shops, ") < text.index("/sales, "), text


@pytest.mark.usefixtures("tables")
def test_a_condition_that_can_fail_meets_no_row_that_an_earlier_join_drops(sql):
    query = """SELECT count(*) AS n FROM shops b
        JOIN sales a ON a.n = b.n AND greatest(a.n, b.n) > 0
        JOIN lands c ON c.n = b.n AND 100 / (b.n + c.n) > 0 WHERE c.n < 3"""
    assert sql(query) == [{"n": 2}]


@pytest.mark.parametrize("key", ["id", "string(id)"])
def test_two_small_tables_are_not_joined_on_a_key_that_may_have_few_values(sql, key):
    sizes = {"shop": 150, "buyer": 200}
    keys = ", ".join(f"{key.replace('id', f'id % {n}')} AS {name}" for name, n in sizes.items())
    script = [f"CREATE TABLE sale USING delta AS SELECT {keys} FROM range(9000)"]
    for name, n in sizes.items():
        rows = f"SELECT {key} AS id, concat('c', id % 3) AS country FROM range({n})"
        script.append(f"CREATE TABLE {name} USING delta AS {rows}")
    sql(";".join(script))
    query = """SELECT count(*) FROM sale JOIN buyer b ON b.id = buyer
        JOIN shop s ON s.id = shop AND s.country = b.country"""
    (_, first) = (line for line in plan(sql, query).splitlines() if "HashJoinExec" in line)
    assert "country" not in first.partition("projection")[0]


def test_a_scan_gives_only_rows_with_the_keys_of_the_other_side(sql, tables):
    query = "SELECT a.n FROM sales a JOIN shops b ON a.up = b.id WHERE b.n < 5"
    ((matching,),) = tables.execute(query.replace("a.n", "count(DISTINCT a.n)"))
    assert rows_scanned(sql, query, "sales") == [matching]
    assert rows_scanned(
        sql, query.replace("JOIN", "LEFT JOIN").replace("WHERE", "AND"), "sales"
    ) == [3000]


@pytest.mark.parametrize("partitions", [[], ["day"]])
def test_the_keys_of_a_join_spare_whole_files(sql, tmp_path, partitions):
    for day in range(4):
        rows = pa.table({"day": pa.array([day] * 50, pa.int32()), "n": range(50)})
        before = set(tmp_path.glob("facts/**/*.parquet"))
        write_deltalake(tmp_path / "facts", rows, mode="append", partition_by=partitions)
        for file in set(tmp_path.glob("facts/**/*.parquet")) - before if day in (1, 2) else []:
            file.unlink()
    days = "VALUES 0L, 3L, 5000000000L, NULL AS days(day)"
    query = f"SELECT sum(n) AS n FROM delta.`{tmp_path}/facts` JOIN {days} USING (day)"
    assert sql(query) == [{"n": 2 * sum(range(50))}]


def test_an_aggregation_with_two_readers_runs_once(sql, tables):
    query = """WITH totals AS (SELECT up, count(*) AS n FROM sales GROUP BY up)
        SELECT a.up AS one, b.up AS other FROM totals a JOIN totals b ON a.n = b.n"""
    assert agrees(sql, tables, query)
    assert sorted(rows_scanned(sql, query, "sales")) == [0, 3000]


def test_only_the_top_of_each_group_is_sorted(sql, tables):
    query = """SELECT n, place FROM (SELECT n, rank() OVER (PARTITION BY up ORDER BY id DESC) place
        FROM sales) WHERE place <= 2"""
    assert agrees(sql, tables, query)
    (line,) = (it for it in plan(sql, query, "ANALYZE").splitlines() if "SortExec" in it)
    assert f"output_rows={len(sql(query))}," in line


def test_only_the_fields_that_are_used_are_read(sql, tmp_path):
    points = [{"x": n, "rest": {"y": -n, "z": f"text {n}"}} if n % 3 else None for n in range(99)]
    write_deltalake(tmp_path / "points", pa.table({"p": points}))
    (file,) = tmp_path.glob("points/*.parquet")
    chunk, content = pq.read_metadata(file).row_group(0).column(2), bytearray(file.read_bytes())
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    content[start : start + chunk.total_compressed_size] = b"\xff" * chunk.total_compressed_size
    file.write_bytes(content)
    rests = f"SELECT p.x, p.rest FROM delta.`{tmp_path}/points` ORDER BY x LIMIT 50"
    found = sql(f"SELECT x, rest.y FROM ({rests}) WHERE x > 20")
    assert found == [{"x": n, "y": -n} for n in (22, 23, 25)]


def operators(sql, query):
    return [line.strip() for line in plan(sql, query).splitlines()[1:]]


def test_a_fact_table_is_aggregated_before_it_is_joined(sql, tables):
    calls = "count(*) AS rows, count(a.id) AS ids, sum(a.n) AS total, min(a.id) AS least"
    query = f"SELECT b.up, {calls} FROM sales a JOIN shops b ON a.up = b.id GROUP BY b.up"
    assert agrees(sql, tables, query)
    names = [line.partition(":")[0] for line in operators(sql, query)]
    assert "AggregateExec" in names[names.index("HashJoinExec") :]


@pytest.mark.usefixtures("tables")
def test_a_total_that_can_fail_meets_no_row_that_its_join_drops(sql):
    query = """SELECT b.up, sum(7 DIV (a.up - 65)) AS n FROM sales a JOIN shops b ON a.up = b.id
        GROUP BY b.up"""
    assert sql("SELECT count(*) > 0 AS has FROM sales WHERE up = 65") == [{"has": True}]
    assert len(sql(query)) > 10


def test_a_rollup_adds_its_rows_up_before_it_repeats_them(sql, tables):
    rollup = "SELECT up, count(*) AS n FROM sales GROUP BY ROLLUP (up)"
    ((groups,),) = tables.execute("SELECT count(*) FROM (SELECT DISTINCT up FROM sales)")
    assert sum(row["n"] for row in sql(rollup)) == 2 * 3000
    (line,) = (it for it in plan(sql, rollup, "ANALYZE").splitlines() if "CrossJoinExec" in it)
    assert int(re.search(r"output_rows=(\d+),", line)[1]) <= 2 * 2 * groups


@pytest.mark.parametrize(
    ("rest", "kinds"),
    [
        ("JOIN lands c ON b.up = c.id", {"Inner"}),
        ("WHERE a.n % 90 > b.n + 1", {"Inner"}),
        ("WHERE b.n < 9 OR b.up > 4", {"Inner"}),
        ("WHERE b.n < 9 OR a.n < 40", {"outer"}),
        ("WHERE coalesce(b.n, 0) < 9", {"outer"}),
        ("WHERE b.n IS NULL", {"outer"}),
        ("JOIN lands c ON coalesce(b.up, 1) = c.id", {"Inner", "outer"}),
    ],
)
def test_an_outer_join_is_inner_where_its_padded_rows_are_dropped(sql, tables, rest, kinds):
    query = f"SELECT a.n AS sale, b.n AS shop FROM sales a LEFT JOIN shops b ON a.up = b.id {rest}"
    assert agrees(sql, tables, query)
    found = re.findall(r"join_type=(\w+)", plan(sql, query))
    assert {kind if kind == "Inner" else "outer" for kind in found} == kinds


def test_a_correlated_aggregate_reads_only_the_groups_that_are_asked_for(sql, tables):
    query = """SELECT n, (SELECT max(a.n) FROM sales a WHERE a.up = b.id) AS most,
        (SELECT count(*) FROM lands c WHERE c.id = b.up) AS lands FROM shops b WHERE n < 3"""
    assert agrees(sql, tables, query)
    wanted = "SELECT count(*) FROM sales WHERE up IN (SELECT id FROM shops WHERE n < 3)"
    assert [tuple(rows_scanned(sql, query, "sales"))] == list(tables.execute(wanted))
