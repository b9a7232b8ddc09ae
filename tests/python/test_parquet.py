"""Parquet files as other writers, old and new, make them."""

from datetime import UTC, date, datetime, timedelta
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
