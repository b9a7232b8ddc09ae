"""What the catalog does on disk, and between processes."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from tables import cross_read, values

FORMATS = ["delta", "parquet", "csv", "json"]


def files(folder):
    return sorted(file for file in folder.rglob("*") if file.is_file())


def at_once(run, scripts):
    with ThreadPoolExecutor(len(scripts)) as pool:
        return list(pool.map(run, scripts))


def test_reading_makes_no_warehouse(sql, warehouse):
    sql("SELECT 1; SHOW TABLES; SHOW DATABASES; DROP TABLE IF EXISTS t; USE default")
    assert not warehouse.exists()


def test_managed_tables_lie_where_spark_puts_them(sql, warehouse, tmp_path):
    sql("""CREATE DATABASE Shop; CREATE DATABASE far LOCATION 'else where';
           CREATE TABLE T USING delta AS SELECT 1 AS a;
           CREATE TABLE SHOP.T USING delta AS SELECT 2 AS a;
           CREATE TABLE far.T USING delta AS SELECT 3 AS a""")
    places = [warehouse / "t", warehouse / "shop.db/t", tmp_path / "else where/t"]
    assert [cross_read(place) for place in places] == [[(1,)], [(2,)], [(3,)]]


@pytest.mark.parametrize("form", FORMATS)
def test_drop_deletes_managed_files_only(sql, warehouse, tmp_path, form):
    query = f"USING {form} PARTITIONED BY (p) {{}} AS SELECT 1 AS a, 2 AS p"
    sql(f"""CREATE TABLE managed {query.format("")};
            CREATE TABLE outside {query.format("LOCATION 'out'")}""")
    kept = files(tmp_path / "out")
    sql("DROP TABLE managed; DROP TABLE outside")
    assert not (warehouse / "managed").exists()
    assert files(tmp_path / "out") == kept != []


def test_drop_database_leaves_files_that_it_does_not_manage(sql, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/notes.txt").write_text("mine")
    sql("""CREATE DATABASE d LOCATION 'home'; CREATE TABLE d.t USING delta AS SELECT 1 AS a;
           DROP DATABASE d CASCADE""")
    assert list((tmp_path / "home").iterdir()) == [tmp_path / "home/notes.txt"]


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("location", ["", "LOCATION 'warehouse/t'"])
def test_a_failed_create_leaves_nothing(sql, warehouse, form, location):
    rows = "SELECT id % 2 AS p, 1 DIV (30000 - id) AS a FROM range(30001)"
    create = f"CREATE TABLE t USING {form} PARTITIONED BY (p) {location} AS {rows}"
    sql(create, error="DIVIDE_BY_ZERO")
    assert sql("SHOW TABLES") == []
    assert not (warehouse / "t").exists()


@pytest.mark.parametrize("form", FORMATS)
def test_a_managed_table_never_takes_over_files(sql, warehouse, form):
    sql(f"CREATE TABLE old USING {form} LOCATION 'warehouse/t' AS SELECT 1 AS a")
    before = files(warehouse / "t")
    sql(f"CREATE TABLE t (a INT) USING {form}", error="LOCATION_ALREADY_EXISTS")
    assert files(warehouse / "t") == before


def test_a_relative_location_is_fixed_when_the_table_is_made(sql, bayou, warehouse):
    sql("CREATE TABLE t USING delta LOCATION './x/../data' AS SELECT 1 AS a")
    assert bayou("--format", "csv", "-e", "TABLE t", cwd=warehouse).stdout == "a\n1\n"


def test_a_warehouse_can_be_moved(sql, binary, warehouse, tmp_path):
    sql("CREATE DATABASE d; CREATE TABLE d.t USING delta AS SELECT 1 AS a")
    warehouse.rename(tmp_path / "spark-warehouse")
    command = [binary, "sql", "--format", "csv", "-e", "TABLE d.t"]
    assert subprocess.check_output(command, cwd=tmp_path) == b"a\n1\n"


def test_processes_lose_none_of_each_others_changes(sql):
    names = [[f"v{process}_{n}" for n in range(5)] for process in range(4)]
    at_once(sql, ["".join(f"CREATE VIEW {name} AS SELECT 1;" for name in own) for own in names])
    assert [row["viewName"] for row in sql("SHOW VIEWS")] == [n for own in names for n in own]


@pytest.mark.parametrize("form", ["delta", "parquet"])
def test_processes_that_create_one_table_fill_it_once(sql, form):
    create = f"CREATE TABLE IF NOT EXISTS t USING {form} AS SELECT 0 AS a"
    at_once(sql, [f"{create}; INSERT INTO t VALUES ({n})" for n in range(1, 5)])
    assert values(sql("TABLE t")) == [(n,) for n in range(5)]


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "CORRUPT_CATALOG"),
        ('{"format": 1, "cat', "CORRUPT_CATALOG"),
        (json.dumps({"format": 3, "catalog": []}), "UNSUPPORTED_FEATURE.CATALOG_FORMAT"),
    ],
)
def test_a_catalog_that_cannot_be_read_is_not_taken_for_empty(sql, warehouse, path, text, error):
    sql(f"CREATE TABLE t USING delta LOCATION '{path}' AS SELECT 1 AS a")
    files(warehouse)[-1].write_text(text)
    sql("SHOW TABLES", error=error)
    sql("CREATE DATABASE d", error=error)
    assert sql(f"TABLE delta.`{path}`") == [{"a": 1}]
