"""Parquet files as other writers, old and new, make them."""

import random
import subprocess
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

# The day that the Julian calendar calls 1000-01-01, counted as the Gregorian one does.
JULIAN_1000 = date(1000, 1, 1) + timedelta(days=5)


def write(path, columns, footer=None, **options):
    Path(path).mkdir(exist_ok=True)
    table = pa.table(columns).replace_schema_metadata(footer)
    pq.write_table(table, Path(path, f"{len(list(Path(path).iterdir()))}.parquet"), **options)


def texts(sql, source, column, where="true"):
    query = f"SELECT CAST({column} AS STRING) AS v FROM {source} WHERE {where} ORDER BY v"
    return [row["v"] for row in sql(query)]


def test_int96_keeps_years_outside_the_nanosecond_range(sql, path):
    times = [datetime(1600, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 1, 2, 3, 456, tzinfo=UTC)]
    write(path, {"id": [1, 2], "ts": times}, use_deprecated_int96_timestamps=True)
    sql(f"CONVERT TO DELTA parquet.`{path}`; UPDATE delta.`{path}` SET id = 3 WHERE id = 1")
    expected = ["1600-01-01 00:00:00", "9999-12-31 01:02:03.000456"]
    assert texts(sql, f"delta.`{path}`", "ts") == expected


def test_legacy_calendar_values_are_rebased_and_not_copied(sql, path):
    noon = datetime(*JULIAN_1000.timetuple()[:3], 12, tzinfo=UTC)
    footer = {"org.apache.spark.legacyDateTime": "", "org.apache.spark.timeZone": "UTC"}
    columns = {"id": [1, 2], "day": [JULIAN_1000, date(2000, 1, 1)], "s": [{"ts": noon}, None]}
    write(path, columns, footer)
    sql(f"CONVERT TO DELTA parquet.`{path}`")
    for _ in range(2):
        table = f"delta.`{path}`"
        assert texts(sql, table, "day") == ["1000-01-01", "2000-01-01"]
        assert texts(sql, table, "s.ts", "day = '1000-01-01'") == ["1000-01-01 12:00:00"]
        sql(f"UPDATE {table} SET id = id + 1")


def test_ancient_legacy_timestamps_of_another_zone_are_refused(sql, path):
    footer = {"org.apache.spark.legacyDateTime": "", "org.apache.spark.timeZone": "Europe/Paris"}
    write(path, {"ts": [datetime(1850, 1, 1, tzinfo=UTC)]}, footer)
    assert "legacy calendar" in sql(f"SELECT * FROM parquet.`{path}`", error="INCONSISTENT")


def test_a_maximum_that_leaves_out_nan_prunes_nothing(sql, path):
    write(path, {"x": [1.0, float("nan")]})
    assert texts(sql, f"parquet.`{path}`", "x", "x > 5") == ["NaN"]
    sql(f"CONVERT TO DELTA parquet.`{path}`")
    assert texts(sql, f"delta.`{path}`", "x", "x > 5") == ["NaN"]


def test_columns_are_found_by_name_in_any_case_and_order(sql, path):
    write(path, {"id": [1], "name": ["a"]})
    write(path, {"NAME": ["b"], "extra": [True], "ID": pa.array([2], pa.int32())})
    assert sql(f"SELECT * FROM parquet.`{path}` ORDER BY id") == [
        {"id": 1, "name": "a", "extra": None},
        {"id": 2, "name": "b", "extra": True},
    ]


def test_a_column_of_another_type_is_refused(sql, path):
    write(path, {"id": [1]})
    write(path, {"id": ["two"]})
    assert "`id`" in sql(f"SELECT * FROM parquet.`{path}`", error="FAILED_READ_FILE")


@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:4] + b"\xff" * 40 + b[44:]])
def test_a_damaged_file_is_an_error(sql, path, damage):
    write(path, {"id": range(100)})
    file = Path(path, "0.parquet")
    file.write_bytes(damage(file.read_bytes()))
    assert "0.parquet" in sql(f"SELECT sum(id) FROM parquet.`{path}`", error="FAILED_READ_FILE")


def flat_columns(seed, rows):
    """Runs, nulls, and few or many distinct values, in each type of a flat column."""
    chance = random.Random(seed)

    def column(values, kind):
        found, null_rate = [], chance.choice([0, 0, 0.3, 0.999])
        while len(found) < rows:
            value = None if chance.random() < null_rate else values()
            found += [value] * chance.choice([1] * 200 + [7, 8, 17, 100])
        return pa.array(found[:rows], kind)

    def text(size):
        return lambda: (
            "é" * chance.choice([0, 3, 4, 40])
            + "a\0"[seed % 2] * chance.randrange(3)
            + str(chance.randrange(size))
        )

    return {
        "tiny": column(lambda: chance.randrange(-128, 128), pa.int8()),
        "one": column(lambda: 0, pa.int32()),
        "wide": column(lambda: chance.randrange(-(2**63), 2**63), pa.int64()),
        "cents": column(lambda: Decimal(chance.randrange(-999, 999)) / 100, pa.decimal128(9, 2)),
        "price": column(lambda: Decimal(chance.randrange(10**17)), pa.decimal128(18, 0)),
        "real": column(lambda: chance.choice([-0.0, 0.0, 1.5, float("-inf")]), pa.float32()),
        "day": column(lambda: date(1, 1, 1) + timedelta(chance.randrange(10**6)), pa.date32()),
        "few": column(text(3), pa.string()),
        "many": pa.concat_arrays(
            [column(text(9), pa.string())[:9000], column(text(10**9), pa.string())[9000:]]
        ),
        "raw": column(
            lambda: b"\xff" * chance.choice([0, 7, 8, 70]) + chance.randbytes(1), pa.binary()
        ),
    }


@pytest.mark.parametrize("seed", range(4))
def test_pyarrow_reads_back_every_flat_encoding(sql, path, seed):
    """Runs, nulls, dictionaries that overflow, and bounds, over several pages."""
    columns = flat_columns(seed, 45_000)
    write(f"{path}-source", columns)
    sql(f"CREATE TABLE delta.`{path}` USING delta AS SELECT * FROM parquet.`{path}-source`")
    (file,) = Path(path).glob("*.parquet")
    assert pq.read_table(file).equals(pa.table(columns))
    group = pq.read_metadata(file).row_group(0)
    for index, values in enumerate(columns.values()):
        stored, present = group.column(index).statistics, values.drop_null().to_pylist()
        assert stored.null_count == values.null_count
        assert stored.has_min_max == bool(present)
        assert not present or stored.min <= min(present) <= max(present) <= stored.max


WRITERS = [
    {},
    {"data_page_version": "2.0", "compression": "zstd"},
    {"dictionary_pagesize_limit": 2000, "write_page_index": False},
    {"use_dictionary": False, "compression": "none"},
    {"use_dictionary": False, "column_encoding": {"wide": "DELTA_BINARY_PACKED"}},
]


@pytest.mark.parametrize("seed", range(len(WRITERS)))
def test_a_few_rows_are_read_from_pages_of_any_kind(bayou, sql, path, seed):
    rows = pa.table({"id": range(12_000), **flat_columns(seed, 12_000)})
    pages = {"write_page_index": True, "data_page_size": 3000, "store_decimal_as_integer": True}
    write(path, rows, **pages | WRITERS[seed])
    table, moved = f"delta.`{path}`", "id % 97 < 2 OR id BETWEEN 8000 AND 9500 OR id = 11999"
    sql(f"""CONVERT TO DELTA parquet.`{path}`;
            ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = true)""")

    def found(condition):
        query = f"SELECT * FROM {table} WHERE {condition} ORDER BY id"
        done = bayou("--format", "arrow", "-e", query, text=False)
        return pa.ipc.open_stream(done.stdout).read_all().to_pylist()

    expected = rows.to_pylist()
    for first, last in [(0, 0), (4999, 5003), (8990, 10500), (11999, 11999)]:
        assert found(f"id BETWEEN {first} AND {last}") == expected[first : last + 1]
    assert found("id > 5000 AND id < 5001") == []
    sql(f"UPDATE {table} SET id = id WHERE {moved}")
    assert found("true") == expected


@pytest.mark.parametrize("indexed", [True, False])
def test_cores_that_share_a_row_group_read_each_row_once(sql, path, indexed):
    ids, chance = range(400_000), random.Random(1)
    columns = {
        "id": ids,
        "n": [n % 9 or None for n in ids],
        "items": [[n] * (n % 3) for n in ids],
        "pad": [chance.randbytes(12) for _ in ids],
    }
    write(path, columns, write_page_index=indexed, data_page_size=9999, row_group_size=len(ids))
    table = f"delta.`{path}`"
    sql(f"""CONVERT TO DELTA parquet.`{path}`;
            ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = true);
            DELETE FROM {table} WHERE id % 1000 = 1""")
    right = "n <=> nullif(id % 9, 0) AND items = array_repeat(id, CAST(id % 3 AS INT))"
    query = f"SELECT count(*) AS n, sum(id) AS ids, every({right}) AS ok FROM {table}"
    for first in [0, 100_000, 300_000]:
        kept = [n for n in ids[first:] if n % 1000 != 1]
        assert sql(f"{query} WHERE id >= {first}") == [
            {"n": len(kept), "ids": sum(kept), "ok": True}
        ]


def test_a_damaged_page_gives_rows_or_an_error_in_a_lookup(binary, path, warehouse):
    columns = {"id": range(400), "n": [n % 7 or None for n in range(400)], "s": ["ab", "c"] * 200}
    pages = {"write_page_index": True, "data_page_size": 100, "write_batch_size": 100}
    write(path, columns, compression="none", **pages)
    file, chance, outcomes = Path(path, "0.parquet"), random.Random(1), set()
    whole, group = file.read_bytes(), pq.read_metadata(file).row_group(0)
    start = group.column(1).dictionary_page_offset
    end = start + group.column(1).total_compressed_size + group.column(2).total_compressed_size
    query = f"SELECT * FROM parquet.`{path}` WHERE id BETWEEN 150 AND 250"
    for _ in range(60):
        damaged = bytearray(whole)
        damaged[chance.randrange(start, end)] = chance.choice([0, 0x7F, 0xFF])
        file.write_bytes(damaged)
        command = [binary, "sql", "--warehouse", warehouse, "-e", query]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        outcomes.add((done.returncode, done.stderr.partition("]")[0]))
    assert outcomes == {(0, ""), (1, "[FAILED_READ_FILE.NO_HINT")}


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_skipped_pages_hide_no_row_and_shift_no_position(sql, path, vectors):
    ids = range(5000)
    names = [None if 900 <= n < 1300 else f"{n:05}" * (1 + n % 3) for n in ids]
    pages = {"write_page_index": True, "data_page_size": 500, "write_batch_size": 50}
    write(path, {"id": ids, "name": names, "s": [{"a": -n} for n in ids]}, **pages)
    table = f"delta.`{path}`"
    sql(f"""CONVERT TO DELTA parquet.`{path}`;
            ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = {vectors});
            UPDATE {table} SET name = 'late' WHERE id = 4321;
            DELETE FROM {table} WHERE s.a BETWEEN -2002 AND -2000""")
    for condition, expected in {
        "name = 'late'": [4321],
        "id BETWEEN 1999 AND 2003": [1999, 2003],
        "id IN (7, 4999) OR s.a = -3000": [7, 3000, 4999],
        "name IS NULL AND id > 1297": [1298, 1299],
        "name > '03000' AND name < 'a' AND s.a > -3003": [3001, 3002],
        "id < 10 AND s.a < -4000": [],
    }.items():
        found = sql(f"SELECT id FROM {table} WHERE {condition} ORDER BY id")
        assert [row["id"] for row in found] == expected


def test_deleting_a_partition_removes_its_file_without_rows(sql, path):
    Path(path).mkdir()
    for partition, ids in [("a", [1]), ("a", []), ("b", [2])]:
        write(f"{path}/p={partition}", {"id": pa.array(ids, pa.int64())})
    sql(f"CONVERT TO DELTA parquet.`{path}` PARTITIONED BY (p STRING)")
    detail = f"DESCRIBE DETAIL delta.`{path}`"
    assert sql(detail)[0]["numFiles"] == 3
    assert sql(f"DELETE FROM delta.`{path}` WHERE p = 'a'") == [{"num_affected_rows": 1}]
    assert sql(detail)[0]["numFiles"] == 1
