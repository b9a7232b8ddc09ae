"""Work that is larger than --memory-limit spills, gives the same rows, and leaves no file."""

import contextlib
import hashlib
import json
import math
import operator
import statistics
import subprocess
import sys
from collections import Counter
from functools import reduce
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import eventually


@pytest.fixture
def tight(bayou, tmp_path, monkeypatch):
    """Run a script within a small limit, and return its rows."""
    spills = tmp_path / "spills"
    spills.mkdir()
    monkeypatch.setenv("TMPDIR", str(spills))

    def run(script, limit="8MB"):
        done = bayou("--memory-limit", limit, "--format", "json", "-e", script)
        assert list(spills.iterdir()) == []
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def test_a_sort_spills(tight):
    rows = "SELECT id, repeat('x', 400) || id AS pad FROM range(200000)"
    (row,) = tight(f"EXPLAIN ANALYZE {rows} ORDER BY pad DESC", "64MB")
    (sort,) = [line for line in row["plan"].split("\n") if line.strip().startswith("SortExec")]
    assert "spill_count=" in sort
    assert "spill_count=0" not in sort


def test_a_cache_spills_and_keeps_its_rows(tight):
    rows = "SELECT id, uuid() || repeat('x', 400) AS pad FROM range(100000)"
    total = "(SELECT sum(hash(id, pad)) FROM kept)"
    script = f"""CACHE TABLE kept AS {rows}; CREATE TABLE first AS SELECT {total} AS total;
        SELECT total = {total} AS same, (SELECT count(*) FROM kept) AS n FROM first"""
    assert tight(script, "16MB") == [{"same": True, "n": 100000}]


def test_a_sort_with_a_large_limit_spills(tight):
    rows = "SELECT id, repeat('x', 400) || (999999 - id) AS pad FROM range(200000)"
    query = (
        f"SELECT min(id) AS least, max(length(pad)) AS n FROM ({rows} ORDER BY pad LIMIT 170000)"
    )
    assert tight(query, "64MB") == [{"least": 30000, "n": 406}]


@pytest.mark.parametrize("groups", [0, 3])
def test_distinct_counts_spill(tight, groups):
    rows = "SELECT id, repeat('x', 300) || nullif(id % 70001, 5) AS a FROM range(100000)"
    counts = {
        "count(DISTINCT a)": lambda ids: len({n % 70001 for n in ids} - {5}),
        "count(DISTINCT a, id % 2)": lambda ids: len(ids) - sum(n % 70001 == 5 for n in ids),
        "count(DISTINCT id % 9) FILTER (WHERE id < 4)": lambda ids: sum(n < 4 for n in ids),
        "count(*) FILTER (WHERE id < 0)": lambda _: 0,
        "sum(DISTINCT id % 70001)": lambda ids: sum({n % 70001 for n in ids}),
        "sum(id)": sum,
        "max(id)": max,
    }
    for calls in [["count(DISTINCT a)"], list(counts)]:
        items = ", ".join(f"{call} AS `{call}`" for call in calls)
        keys = f"GROUP BY id % {groups} ORDER BY id % {groups}" if groups else ""
        assert tight(f"SELECT {items} FROM ({rows}) {keys}", "16MB") == [
            {call: counts[call](range(key, 100000, groups or 1)) for call in calls}
            for key in range(groups or 1)
        ]


def test_distinct_counts_of_no_rows(tight):
    query = (
        "SELECT count(DISTINCT id) AS a, count(id) AS b, sum(id) AS c FROM range(9) WHERE id < 0"
    )
    assert tight(query) == [{"a": 0, "b": 0, "c": None}]
    assert tight(f"{query} GROUP BY id % 2") == []


@pytest.mark.parametrize("size", [1, 7, 256, 700])
def test_a_window_takes_each_partition_whole_wherever_batches_end(tight, size):
    query = f"""SELECT id, sum(id) OVER (PARTITION BY nullif(id DIV {size}, 1)) AS total
        FROM range(21000) ORDER BY id"""
    totals = [sum(range(n, min(n + size, 21000))) for n in range(0, 21000, size)]
    assert tight(query) == [{"id": n, "total": totals[n // size]} for n in range(21000)]


def test_an_aggregate_spills(tight):
    rows = "SELECT repeat('x', 300) || id % 70000 AS a, count(*) AS n FROM range(100000) GROUP BY a"
    assert tight(f"SELECT count(a) AS a, sum(n) AS n FROM ({rows})", "16MB") == [
        {"a": 70000, "n": 100000}
    ]


def moment(values, power):
    mean = statistics.fmean(values)
    return statistics.fmean((value - mean) ** power for value in values)


SUMMARIES = {
    "corr(x, y)": statistics.correlation,
    "covar_samp(x, y)": statistics.covariance,
    "regr_intercept(x, y)": lambda x, y: statistics.linear_regression(y, x).intercept,
    "skewness(x)": lambda x, _: moment(x, 3) / moment(x, 2) ** 1.5,
    "kurtosis(x)": lambda x, _: moment(x, 4) / moment(x, 2) ** 2 - 3,
    "var_samp(DISTINCT x)": lambda x, _: statistics.variance(set(x)),
    "median(x)": lambda x, _: statistics.median(x),
    "median(DISTINCT x)": lambda x, _: statistics.median(set(x)),
    "percentile(x, 0.5, nullif(y % 4, 0))": lambda x, y: statistics.median(
        a for a, b in zip(x, y, strict=True) for _ in range(b % 4)
    ),
    "mode(x)": lambda x, _: min(statistics.multimode(x)),
    "size(collect_set(x))": lambda x, _: len(set(x)),
    "bit_xor(x)": lambda x, _: reduce(operator.xor, x),
    "bit_xor(DISTINCT x)": lambda x, _: reduce(operator.xor, set(x)),
    "bitmap_count(bitmap_construct_agg(x))": lambda x, _: len(set(x)),
    "max_by(x, y)": lambda x, _: x[-1],
    "min_by(x, IF(x IS NULL, NULL, y), 3)[2]": lambda x, _: x[2],
}


@pytest.mark.parametrize("groups", [0, 3])
def test_aggregates_that_need_no_more_than_a_summary_hold_no_more(tight, groups):
    # Two streams with unlike means, so that their summaries have to be combined.
    ids = "SELECT id FROM range(50000) UNION ALL SELECT id FROM range(50000, 120000)"
    rows = f"SELECT id AS y, IF(id % 7 = 0, NULL, id * id % 53 + id DIV 9000) AS x FROM ({ids})"
    keys = f"GROUP BY y % {groups} ORDER BY y % {groups}" if groups else ""
    calls = ", ".join(f"{call} AS `{call}`" for call in SUMMARIES)
    got = tight(f"SELECT {calls} FROM ({rows}) {keys}", "1MB")
    assert len(got) == (groups or 1)
    for key, row in enumerate(got):
        y = [n for n in range(key, 120000, groups or 1) if n % 7]
        x = [n * n % 53 + n // 9000 for n in y]
        for call, expected in SUMMARIES.items():
            assert math.isclose(row[call], expected(x, y), rel_tol=1e-9), call


def test_a_join_that_outgrows_memory_after_the_first_rows_spills(tight):
    side = "(SELECT id, repeat('x', 1500) || id AS a FROM range({}, {}))"
    join = f"""SELECT l.id, l.a = r.a AS same FROM {side.format(0, 40000)} AS l
        JOIN {side.format(15000, 55000)} AS r USING (id)"""
    query = f"SELECT -1 AS id, true AS same UNION ALL {join}"
    assert join_spills(tight(f"EXPLAIN ANALYZE {query}", "48MB"))
    rows = sorted(tight(query, "48MB"), key=lambda row: row["id"])
    assert rows == [{"id": n, "same": True} for n in [-1, *range(15000, 40000)]]


def join_spills(explained):
    lines = explained[0]["plan"].split("\n")
    return any("JoinExec" in line and "spill_count=" in line for line in lines)


# A tenth of the keys are null, and a quarter are 7.
KEY = "CASE WHEN id % 10 = 0 THEN NULL WHEN id % 4 = 1 THEN 7 ELSE id % 401 END"
CONDITIONS = {
    "equal": ("l.k = r.k", lambda a, b: a[1] == b[1] and a[1] is not None),
    "nulls": ("l.k <=> r.k", lambda a, b: a[1] == b[1]),
    "filter": (
        "l.k = r.k AND l.id > r.id",
        lambda a, b: a[1] == b[1] and a[1] is not None and a[0] > b[0],
    ),
    "no keys": ("l.id > r.id AND l.id < r.id + 3", lambda a, b: b[0] < a[0] < b[0] + 3),
}


def side(ids):
    """Return a query of these rows in two streams, and their ids and keys."""
    halves = [f"SELECT id FROM range({ids.start + n}, {ids.stop}, 2)" for n in (0, 1)]
    rows = " UNION ALL ".join(halves)
    query = f"(SELECT id, {KEY} AS k, repeat('x', 300) || id AS pad FROM ({rows}))"
    return query, [(n, None if n % 10 == 0 else 7 if n % 4 == 1 else n % 401) for n in ids]


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("ids", [(range(700), range(200, 1100)), (range(200, 1100), range(700))])
def test_every_kind_of_join_gives_the_same_rows_when_it_spills(tight, condition, ids):
    (on, matches), (left, ours), (right, theirs) = CONDITIONS[condition], *map(side, ids)
    pairs = [(a[0], b[0]) for a in ours for b in theirs if matches(a, b)]
    matched, found = ({pair[n] for pair in pairs} for n in (0, 1))
    lone = [(n, None) for n in ids[0] if n not in matched]
    unmet = [(None, n) for n in ids[1] if n not in found]
    both = "SELECT substr(l.pad, 301) AS a, substr(r.pad, 301) AS b"
    one = "SELECT substr(l.pad, 301) AS a, NULL AS b"
    expected = {
        f"{both} FROM {left} l JOIN {right} r ON {on}": pairs,
        f"{both} FROM {left} l LEFT JOIN {right} r ON {on}": pairs + lone,
        f"{both} FROM {left} l RIGHT JOIN {right} r ON {on}": pairs + unmet,
        f"{both} FROM {left} l FULL JOIN {right} r ON {on}": pairs + lone + unmet,
        f"{one} FROM {left} l SEMI JOIN {right} r ON {on}": [(n, None) for n in matched],
        f"{one} FROM {left} l ANTI JOIN {right} r ON {on}": lone,
        f"{one} FROM {left} l WHERE l.id < 0 OR NOT EXISTS (SELECT 1 FROM {right} r WHERE {on})": (
            lone
        ),
    }
    for query, rows in expected.items():
        assert join_spills(tight(f"EXPLAIN ANALYZE {query}", "16KB")), query
        got = Counter((row["a"], row["b"]) for row in tight(query, "16KB"))
        assert got == Counter(tuple(n if n is None else str(n) for n in row) for row in rows), query


def test_a_cross_join_spills(tight):
    rows = "(SELECT repeat('x', 2000) || id AS a FROM range(600))"
    query = f"SELECT count(*) AS n, count_if(l.a = r.a) AS same FROM {rows} l CROSS JOIN {rows} r"
    assert join_spills(tight(f"EXPLAIN ANALYZE {query}", "1MB"))
    assert tight(query, "1MB") == [{"n": 360000, "same": 600}]


def test_a_join_that_spills_under_a_sort_still_gives_sorted_rows(tight):
    build = "(SELECT id, repeat('x', 2000) || id AS a FROM range(4000) LIMIT 4000)"
    probe = "(SELECT id FROM range(21000) ORDER BY id DESC LIMIT 20000)"
    query = f"""SELECT r.id, length(a || r.id) AS n FROM {build} l JOIN {probe} r ON l.id = r.id
        ORDER BY r.id DESC"""
    explained = tight(f"EXPLAIN ANALYZE {query}", "6MB")
    assert join_spills(explained)
    assert tight(query, "6MB") == [{"id": n, "n": 2008} for n in range(3999, 999, -1)]


@pytest.mark.parametrize("partitions", [1, 3, 150])
def test_each_partition_gets_one_file_with_its_rows_in_order(tight, path, partitions):
    rows = f"SELECT id, repeat('x', 500) AS pad, id * 7 % {partitions} AS p FROM range(60000)"
    tight(
        f"CREATE TABLE delta.`{path}` USING delta PARTITIONED BY (p) AS {rows} ORDER BY id", "48MB"
    )
    found = {}
    for file in deltalake.DeltaTable(path).file_uris():
        partition = int(file.split("/")[-2].removeprefix("p="))
        assert partition not in found
        found[partition] = pq.read_table(file, columns=["id"])["id"].to_pylist()
    assert found == {
        p: [n for n in range(60000) if n * 7 % partitions == p] for p in range(partitions)
    }


def test_zorder_gives_the_same_order_when_it_spills_many_times(tight, tmp_path):
    rows = """SELECT id % 173 AS x, id DIV 173 AS y, id, repeat('x', 200 + id % 90) AS pad
        FROM range(21000)"""
    orders = []
    for limit in ["1GB", "64KB"]:
        path = tmp_path / limit
        create = f"CREATE TABLE delta.`{path}` USING delta AS {rows}"
        tight(f"SET bayou.parquet.rowGroupRows=300; {create}", "1GB")
        tight(f"OPTIMIZE delta.`{path}` ZORDER BY (x, y)", limit)
        (file,) = deltalake.DeltaTable(path).file_uris()
        orders.append(pq.read_table(file))
    assert sorted(orders[0]["id"].to_pylist()) == list(range(21000))
    assert orders[0]["id"].to_pylist() != list(range(21000))
    assert orders[0].equals(orders[1])


@pytest.mark.parametrize("limit", ["1GB", "16MB"])
def test_numbers_of_every_width_come_through_a_sort_unchanged(tight, path, limit):
    # Each stretch of rows has the two ends of some width, or the numbers just past them.
    edges = [2**bits - 1 + past for bits in (7, 15, 31, 63) for past in (0, 1)]
    count, columns = 8 * 9000, {}
    for name, kind, bits in [
        ("d", pa.decimal128(38, 0), 70),
        ("l", pa.int64(), 63),
        ("i", pa.int32(), 31),
    ]:
        ends = [min(edges[n // 9000], 2**bits - 1) for n in range(count)]
        values = [[end, -end - 1, None, n % 100][n % 4] for n, end in enumerate(ends)]
        columns[name] = pa.array(values, kind)
    small = pa.array([n // 2 - 200 for n in range(count)], pa.int32())
    columns |= {
        "day": small.cast(pa.date32()),
        "at": small.cast(pa.int64()).cast(pa.timestamp("us", "UTC")),
    }
    columns |= {"x": [n * 7919 % count for n in range(count)], "pad": ["x" * 600] * count}
    rows = pa.table(columns)
    deltalake.write_deltalake(path, rows)
    tight(f"OPTIMIZE delta.`{path}` ZORDER BY (x, day)", limit)
    table = deltalake.DeltaTable(path)
    assert table.version() == 1
    assert pq.read_table(table.file_uris()).sort_by("x").equals(rows.sort_by("x"))


@pytest.mark.skipif(sys.platform != "linux", reason="It finds open files in /proc")
def test_a_killed_statement_leaves_no_spill_file(binary, tmp_path, monkeypatch):
    spills = tmp_path / "spills"
    spills.mkdir()
    monkeypatch.setenv("TMPDIR", str(spills))
    query = f"SELECT id, repeat('x', 400) FROM range({2**40}) ORDER BY 1 DESC"
    command = [binary, "sql", "--warehouse", tmp_path, "--memory-limit", "64MB", "-e", query]

    def has_spilled():
        with contextlib.suppress(FileNotFoundError):
            files = Path(f"/proc/{process.pid}/fd").iterdir()
            return any(spills in file.readlink().parents and file.stat().st_size for file in files)

    with subprocess.Popen(command) as process:
        try:
            eventually(has_spilled)
        finally:
            process.kill()
    assert list(spills.iterdir()) == []


# Eight thousand copies of it are more than Arrow can hold in one column.
LONG = """CREATE TABLE one AS SELECT 1L AS k, repeat('x', 270000) AS s;
    CREATE TABLE many AS SELECT id, 1L AS k FROM range(8100);"""
COPIES = {
    "cross": "one CROSS JOIN many",
    "build": "many JOIN one USING (k)",
    "probe": "one LEFT JOIN many USING (k)",
    "loop": "one JOIN many ON id % 2 <= one.k",
    "range": "one JOIN many ON id BETWEEN one.k - 1 AND one.k + 9000",
    "explode": "one LATERAL VIEW explode(sequence(0, 8099)) AS id",
}


@pytest.mark.parametrize("rows", COPIES)
def test_one_long_string_goes_into_many_rows(tight, rows):
    query = f"""SELECT count(*) AS n, max(octet_length(s) + id) AS most FROM {COPIES[rows]}
        WHERE octet_length(s) > id"""
    assert tight(LONG + query, "1GB") == [{"n": 8100, "most": 278099}]


def test_wide_rows_are_sorted_and_grouped_within_the_limit(tight):
    tight("CREATE TABLE t AS SELECT id, repeat(md5(string(id)), 1000) AS s FROM range(2500)", "1GB")
    ranked = "SELECT id, row_number() OVER (PARTITION BY id % 7 ORDER BY s) AS r FROM t"
    order = sorted(range(2500), key=lambda n: hashlib.md5(str(n).encode()).hexdigest())
    ranks = sum(n * r for key in range(7) for r, n in enumerate(n for n in order if n % 7 == key))
    assert tight(f"SELECT sum(id * (r - 1)) AS n FROM ({ranked})", "64MB") == [{"n": ranks}]
    assert tight("SELECT count(*) AS n FROM (SELECT DISTINCT s FROM t)", "64MB") == [{"n": 2500}]
    rows = tight("SELECT id FROM t ORDER BY s", "64MB")
    assert [row["id"] for row in rows] == order


@pytest.mark.parametrize("parts", [1, 3])
def test_a_window_over_whole_partitions_spills_them(tight, parts):
    over = f"OVER (PARTITION BY id % {parts})" if parts > 1 else "OVER ()"
    rows = f"""SELECT id, pad, sum(id) {over} AS total, max(pad) {over} AS most
        FROM (SELECT id, repeat('x', 500) || (100000 + id) AS pad FROM range(90000))"""
    query = f"""SELECT total, substr(most, 501) AS most, count_if(endswith(pad, string(id))) AS n
        FROM ({rows}) GROUP BY 1, 2 ORDER BY 1"""
    groups = [range(key, 90000, parts) for key in range(parts)]
    assert tight(query, "32MB") == [
        {"total": sum(ids), "most": str(100000 + ids[-1]), "n": len(ids)} for ids in groups
    ]


def test_a_window_holds_only_the_columns_that_its_calls_use(tight):
    calls = {
        "ntile(7) OVER w": lambda n: n * 7 // 70000 + 1,
        "round(percent_rank() OVER w * 69999)": lambda n: n,
        "round(cume_dist() OVER w * 70000)": lambda n: n + 1,
        "lag(id, 1, 0) OVER w": lambda n: max(n - 1, 0),
        "count(*) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)": lambda n: (
            69999 - n
        ),
    }
    items = ", ".join(f"{call} AS c{n}" for n, call in enumerate(calls))
    rows = f"""SELECT id, pad, {items} FROM (SELECT id, repeat('x', 900) || id AS pad
        FROM range(70000)) WINDOW w AS (ORDER BY id)"""
    totals = ", ".join(f"bigint(sum(c{n} * id)) AS c{n}" for n in range(len(calls)))
    (got,) = tight(f"SELECT count_if(endswith(pad, string(id))) n, {totals} FROM ({rows})", "32MB")
    due = [sum(n * value(n) for n in range(70000)) for value in calls.values()]
    assert list(got.values()) == [70000, *due]


def test_a_window_whose_arguments_do_not_fit_is_refused(tight):
    over = "OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)"
    query = f"SELECT max(m) FROM (SELECT max(repeat('x', 900) || id) {over} m FROM range(70000))"
    with pytest.raises(AssertionError, match="UNABLE_TO_ACQUIRE_MEMORY"):
        tight(query, "32MB")


@pytest.mark.parametrize("value", ["id", "string(id)", "id / 8", "timestamp_micros(id)"])
def test_an_approximate_distinct_count_keeps_to_its_error(tight, value):
    calls = f"approx_count_distinct({value}) AS near, approx_count_distinct({value}, 0.001) AS due"
    rows = "SELECT nullif(id % 200000, 0) AS id FROM range(300000)"
    few, many = tight(f"SELECT {calls} FROM ({rows}) GROUP BY (id <= 9) IS TRUE ORDER BY 2", "16MB")
    assert (few, many["due"]) == ({"near": 9, "due": 9}, 199990)
    assert many["near"] == pytest.approx(199990, rel=0.03)


def test_many_groups_of_approximate_counts_spill(tight):
    groups = "SELECT approx_count_distinct(id) AS n FROM range(600000) GROUP BY id % 2000"
    (row,) = tight(f"SELECT sum(n) AS n FROM ({groups})", "16MB")
    assert row["n"] == pytest.approx(600000, rel=0.002)


@pytest.mark.parametrize(
    "value",
    [
        "length(repeat(repeat('x', 1000), 300 + id % 2)) - 1000 * (id % 2)",
        "IF(id < 0, 1 / 0, length(transform(array(repeat('x', 300000)), s -> s || id)[0])"
        " - length(string(id)))",
    ],
)
def test_the_wide_part_of_an_expression_is_made_a_few_rows_at_a_time(tight, value):
    """For a whole batch it would pass the 2 GiB that a column of strings can hold."""
    query = f"SET bayou.engine.batchRows = 8192; SELECT sum({value}) AS n FROM range(8192)"
    assert tight(query, "64MB") == [{"n": 8192 * 300000}]


def test_a_long_value_of_a_window_goes_into_many_rows(tight):
    query = """SELECT sum(size(ids)) AS n, sum(ids[0] * 0) AS zero
        FROM (SELECT collect_list(id) OVER () AS ids FROM range(9000))"""
    assert tight(query, "32MB") == [{"n": 9000**2, "zero": 0}]


@pytest.mark.parametrize("value", ["id", "599999 - id", "id * 7919 % 600000"])
def test_an_approximate_percentile_keeps_to_its_accuracy_and_the_limit(tight, value):
    fractions = [0, 0.001, 0.25, 0.5, 0.9, 0.9999, 1]
    call = f"percentile_approx({value}, array({str(fractions)[1:-1]}))"
    (row,) = tight(f"SELECT {call} AS found FROM range(600000)", "32MB")
    assert (row["found"][0], row["found"][-1]) == (0, 599999)
    assert row["found"] == pytest.approx([600000 * part for part in fractions], abs=60)


def test_wide_values_that_a_function_makes_are_sorted_within_the_limit(tight):
    rows = "SELECT id, repeat(id || 'x', IF(id % 4 = 0, 20000, 1)) AS s FROM range(3000)"
    order = [{"id": n} for n in sorted(range(3000), key=lambda n: f"{n}x")]
    assert tight(f"SELECT id FROM ({rows}) ORDER BY s LIMIT 1", "64MB") == order[:1]
    assert tight(f"SELECT id FROM ({rows}) ORDER BY s", "96MB") == order
