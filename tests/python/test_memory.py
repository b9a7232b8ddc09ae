"""Work that is larger than --memory-limit spills, gives the same rows, and leaves no file."""

import json

import deltalake
import pyarrow.parquet as pq
import pytest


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


def test_an_aggregate_spills(tight):
    rows = "SELECT repeat('x', 300) || id % 70000 AS a, count(*) AS n FROM range(100000) GROUP BY a"
    assert tight(f"SELECT count(a) AS a, sum(n) AS n FROM ({rows})", "16MB") == [
        {"a": 70000, "n": 100000}
    ]


@pytest.mark.parametrize(("kind", "count"), [("", 25000), ("FULL", 55000)])
def test_a_join_far_wider_than_its_estimate_sorts_instead(tight, kind, count):
    side = "(SELECT id, repeat('x', 1500) || id AS a FROM range({}, {}))"
    query = f"""SELECT count(*) AS n, count_if(l.a = r.a) AS same FROM {side.format(0, 40000)} AS l
        {kind} JOIN {side.format(15000, 55000)} AS r USING (id)"""
    assert "HashJoinExec" in tight(f"EXPLAIN {query}", "48MB")[0]["plan"]
    assert "SortMergeJoin" in tight(f"EXPLAIN ANALYZE {query}", "48MB")[0]["plan"]
    assert tight(query, "48MB") == [{"n": count, "same": 25000}]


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
