"""Conditions on functions of a column skip files, and lose no row by it."""

import itertools
import re
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake

# Each is a day on which the zone's clocks change, in some around midnight.
CHANGES = {
    "UTC": "2024-01-01",
    "America/New_York": "2023-11-05",
    "America/Sao_Paulo": "2017-10-15",
    "America/St_Johns": "2009-11-01",
    "Pacific/Apia": "2011-12-31",
}


def files(sql, query):
    (row,) = sql(f"EXPLAIN {query}")
    return int(re.search(r"files=(\d+)", row["plan"])[1])


@pytest.mark.parametrize(("zone", "day"), CHANGES.items())
def test_dates_of_timestamps(sql, tmp_path, zone, day):
    """Every timestamp has a row group of its own, so each is judged by its bounds."""
    middle = datetime.fromisoformat(day).replace(tzinfo=UTC)
    times = [middle + timedelta(minutes=30 * step, seconds=20) for step in range(-70, 70)]
    times += [middle + timedelta(days=days) for days in (-400, -40, 29, 30, 31, 40, 400)]
    rows = ", ".join(f"TIMESTAMP '{time.isoformat()}'" for time in times)
    sql(f"SET bayou.parquet.rowGroupRows = 1; CREATE TABLE t USING delta AS VALUES {rows} AS v(ts)")
    tests = [
        *((value, f"DATE '{day}'") for value in ("CAST(ts AS DATE)", "to_date(ts)")),
        ("year(ts)", day[:4]),
        *(
            (f"date_trunc('{unit}', ts)", f"date_trunc('{unit}', TIMESTAMP '{day} {time}')")
            for unit in ("hour", "day", "week", "month", "year")
            for time in ("00:00", "01:30")
        ),
    ]
    signs = ["=", "<", "<=", ">", ">=", "<>"]
    conditions = [f"{a} {sign} {b}" for (a, b), sign in itertools.product(tests, signs)]
    counts = (
        f"SELECT '{n}' n, (SELECT count(*) FROM t WHERE {test}) pruned, count_if({test}) due FROM t"
        for n, test in enumerate(conditions)
    )
    found = sql(f"SET TIME ZONE '{zone}'; {' UNION ALL '.join(counts)}")
    assert len(found) == len(conditions)
    assert [conditions[int(row["n"])] for row in found if row["pruned"] != row["due"]] == []


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("CAST(ts AS DATE) = '2024-03-01'", 1),
        ("date(ts) IN ('2024-03-01', '2023-03-01')", 2),
        ("date(ts) BETWEEN '2024-01-01' AND '2024-03-01'", 1),
        ("year(day) = 2024", 2),
        (f"year(day) IN {tuple(range(2024, 1900, -1))}", 3),
        ("year(ts) < 2024 OR year(ts) > 2024", 2),
        ("date_trunc('month', ts) = '2024-03-01'", 1),
        ("startswith(name, '2024_')", 2),
        ("NOT year(day) + 1 = 2025", 4),
    ],
)
def test_files_are_skipped(sql, tmp_path, condition, kept):
    for year, month in ((2023, 3), (2024, 3), (2024, 9), (2025, 3)):
        time = datetime(year, month, 1, 12, tzinfo=UTC)
        row = {"ts": [time], "day": [time.date()], "name": [f"{year}_{month}"]}
        write_deltalake(tmp_path / "t", pa.table(row), mode="append")
    query = f"SELECT name FROM delta.`{tmp_path}/t` WHERE {condition}"
    assert files(sql, query) == kept
    assert len(sql(query)) == (2 if "NOT" in condition else kept)


WITHOUT_STATISTICS = "TBLPROPERTIES (delta.dataSkippingNumIndexedCols = 0)"
GENERATED = {
    "date": ["DATE GENERATED ALWAYS AS (CAST(ts AS DATE))"],
    "fields": [f"INT GENERATED ALWAYS AS ({f}(ts))" for f in ("year", "month", "day", "hour")],
    "gap": [f"INT GENERATED ALWAYS AS ({f}(ts))" for f in ("year", "day")],
    "month": ["TIMESTAMP GENERATED ALWAYS AS (date_trunc('month', ts))"],
    "hour": ["TIMESTAMP GENERATED ALWAYS AS (date_trunc('HOUR', ts))"],
    "week": ["DATE GENERATED ALWAYS AS (trunc(ts, 'week'))"],
    "text": ["STRING GENERATED ALWAYS AS (date_format(ts, 'yyyy-MM-dd-HH'))"],
}


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMP_NTZ", "DATE"])
@pytest.mark.parametrize("partitions", GENERATED.values(), ids=GENERATED)
def test_generated_partitions_skip_files_whatever_zone_wrote_them(sql, partitions, kind):
    columns = ", ".join(f"p{n} {definition}" for n, definition in enumerate(partitions))
    names = ", ".join(f"p{n}" for n in range(len(partitions)))
    times = [datetime(2023, 12, 30, tzinfo=UTC) + timedelta(hours=13 * n) for n in range(8)]
    values = [f"CAST('{time:%F %T}' AS {kind})" for time in times]
    rows = ", ".join(f"({it})" for it in [*values, f"CAST('2030-06-01' AS {kind})", "NULL"])
    script = f"CREATE TABLE t (ts {kind}, {columns}) USING delta PARTITIONED BY ({names}) "
    script += WITHOUT_STATISTICS
    for zone in ("+18:00", "-18:00"):
        script += f"; SET TIME ZONE '{zone}'; INSERT INTO t (ts) VALUES {rows}"
    sql(script)
    # These are the very instants that were written.
    values += [it.replace("' AS", f"{zone}' AS") for it in values for zone in ("+18:00", "-18:00")]
    tests = [f"ts {sign} {value}" for value in values for sign in ("=", "<=", ">=")]
    counts = (f"((SELECT count(*) FROM t WHERE {it}) = count_if({it})) AS `{it}`" for it in tests)
    (agreed,) = sql(f"SELECT {', '.join(counts)} FROM t")
    assert [test for test in tests if not agreed[test]] == []
    late = f"SELECT * FROM t WHERE ts > CAST('2029-01-01' AS {kind})"
    assert len(sql(late)) == 2
    assert files(sql, late) == 4, "those of 2030, and those of NULL"


def test_a_generated_prefix_skips_files(sql):
    columns = "name STRING, start STRING GENERATED ALWAYS AS (substring(name, 1, 2))"
    sql(f"""CREATE TABLE t ({columns}) USING delta PARTITIONED BY (start) {WITHOUT_STATISTICS};
        INSERT INTO t (name) VALUES ('abc'), ('ab\U0010ffffz'), ('b'), ('xyz')""")
    for condition, rows, kept in [("= 'abc'", 1, 1), ("> 'abd'", 3, 3), (">= 'x'", 1, 1)]:
        query = f"SELECT name FROM t WHERE name {condition}"
        assert (len(sql(query)), files(sql, query)) == (rows, kept)
