"""A filter on a small table sifts the next table early, and never changes the rows."""

import random
import sqlite3
from collections import Counter

import pyarrow as pa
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


def scans(sql, query, table):
    (row,) = sql(f"EXPLAIN {query}")
    return row["plan"].count(f"/{table}, files=")


def test_sieves_leave_the_rows_as_they_are(sql, tables):
    sifted = {
        f"{CHAIN} WHERE c.n < 7": 2,
        f"{CHAIN} AND b.n > c.n WHERE c.n < 7": 2,
        f"{CHAIN} AND b.id = c.up WHERE c.n < 12": 2,
        f"{CHAIN} JOIN zones d ON c.up = d.id WHERE d.n < 3": 2,
        "shops b, sales a, lands c WHERE a.up = b.id AND c.id = b.up AND c.n % 2 = 0": 2,
        """lands c JOIN (SELECT a.n, b.n AS m, b.up AS land FROM sales a JOIN shops b
            ON a.up = b.id) a ON c.id = a.land WHERE c.n < 7""": 2,
        CHAIN: 1,
        "shops b LEFT JOIN sales a ON a.up = b.id JOIN lands c ON b.up = c.id WHERE c.n < 7": 1,
        f"{CHAIN} AND a.up = c.up WHERE c.n < 12": 1,
        "sales a JOIN shops b ON a.up = b.id LEFT JOIN lands c ON b.up = c.id AND c.n < 7": 1,
    }
    for joins, copies in sifted.items():
        query = f"SELECT a.n AS sale, c.n AS land FROM {joins}"
        assert scans(sql, query, "lands") == copies, joins
        expected = Counter(tables.execute(query))
        assert expected
        assert Counter((row["sale"], row["land"]) for row in sql(query)) == expected, joins


def test_null_keys_that_an_outer_join_makes_still_match(sql, tables):
    query = """SELECT a.n AS sale, c.n AS land FROM sales a LEFT JOIN shops b ON a.up = b.id
        JOIN lands c ON b.up IS NOT DISTINCT FROM c.id WHERE c.n < 15"""
    expected = Counter(tables.execute(query.replace("IS NOT DISTINCT FROM", "IS")))
    assert Counter((row["sale"], row["land"]) for row in sql(query)) == expected


@pytest.mark.usefixtures("tables")
def test_what_is_random_is_neither_run_twice_nor_given_other_rows(sql):
    lands = "(SELECT * FROM lands WHERE rand() < 0.5)"
    assert scans(sql, f"SELECT a.n FROM {CHAIN.replace('lands', lands)}", "lands") == 1
    drawn = "SELECT b.up, rand(1) AS x FROM sales a JOIN shops b ON a.up = b.id"
    query = f"SELECT x FROM ({drawn}) b JOIN lands c ON b.up = c.id WHERE c.n < 7"
    assert scans(sql, query, "lands") == 1
