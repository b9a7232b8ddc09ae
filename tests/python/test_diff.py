"""`bayou diff`, held to the difference of the two versions' whole rows."""

import json
import random
import subprocess
from collections import Counter

import pytest

MAPPED = "TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'delta.enableTypeWidening' = 'true')"


@pytest.fixture
def diff(binary, warehouse):
    def run(old, new, *options, form="json", code=0):
        command = [binary, "diff", "t", str(old), str(new), "--warehouse", warehouse, *options]
        done = subprocess.run([*command, "--format", form], capture_output=True, text=True)
        assert done.returncode == code, done.stderr
        if code:
            return done.stderr
        return json.loads(done.stdout) if form == "json" else done.stdout

    return run


def rows(report):
    return [tuple(row.values()) for row in report["rows"]]


@pytest.mark.parametrize("vectors", ["false", "true"])
def test_any_two_versions_of_a_random_history(diff, sql, vectors):
    chance = random.Random(vectors)
    cell = lambda: chance.choice(["NULL", 0, 1, 2, 3])  # noqa: E731
    steps = [
        f"""CREATE TABLE t (a INT, b INT, p INT) USING delta PARTITIONED BY (p)
        TBLPROPERTIES ('delta.enableDeletionVectors' = '{vectors}')"""
    ]
    for turn in range(3):
        new = ", ".join(f"({cell()}, {cell()}, {chance.randrange(2)})" for _ in range(40))
        steps += [
            f"INSERT INTO t VALUES {new}",
            f"UPDATE t SET b = {cell()}, p = 1 WHERE a = {turn}",
            f"DELETE FROM t WHERE b = {turn}",
        ]
    sql(";".join([*steps, "RESTORE t TO VERSION AS OF 2", "OPTIMIZE t"]))
    last = sql("DESCRIBE HISTORY t LIMIT 1")[0]["version"]
    each = (f"SELECT {n} AS v, * FROM t VERSION AS OF {n}" for n in range(last + 1))
    versions = [Counter() for _ in range(last + 1)]
    for row in sql(" UNION ALL ".join(each)):
        versions[row.pop("v")][tuple(row.values())] += 1
    for old, new in [
        *(chance.sample(range(last + 1), 2) for _ in range(7)),
        (2, 3),
        (3, 2),
        (4, 4),
    ]:
        found = {"added": Counter(), "removed": Counter(), "before": Counter(), "after": Counter()}
        report = diff(old, new, *chance.choice([[], ["--key", "a,p"]]))
        for change, *row in rows(report):
            found[change][tuple(row)] += 1
        assert found["added"] + found["after"] == versions[new] - versions[old]
        assert found["removed"] + found["before"] == versions[old] - versions[new]
        assert (report["added"], report["changed"] or 0) == tuple(
            found[change].total() for change in ("added", "after")
        )


def test_a_key_pairs_changed_rows(diff, sql):
    sql("""CREATE TABLE t USING delta AS SELECT *
        FROM VALUES (1, 'a'), (2, 'b'), (3, 'c'), (NULL, 'n'), (5, 'x'), (5, 'y') AS s(id, v);
        INSERT OVERWRITE t VALUES (1, 'a'), (2, 'B'), (4, 'd'), (NULL, 'N'), (5, 'z')""")
    assert diff(0, 1, "--key", "ID", form="csv").split() == [
        "_change,id,v",
        *["before,,n", "after,,N", "before,2,b", "after,2,B", "removed,3,c", "added,4,d"],
        *["removed,5,x", "removed,5,y", "added,5,z"],
    ]
    text = diff(0, 1, "--key", "id", "--limit", "1", form="text")
    assert "2 added, 3 removed, 2 changed" in text
    assert ("|after" in text, "|B" in text, "more rows" in text) == (True, False, True)
    assert "`id`, `v`" in diff(0, 1, "--key", "absent", code=1)
    assert diff(0, 9, code=1).startswith("[DELTA_VERSION_NOT_FOUND]")
    (first,) = sql("SELECT timestamp FROM (DESCRIBE HISTORY t) WHERE version = 0")
    assert diff(first["timestamp"], 1)["from"] == 0


def test_shared_files_are_not_opened(diff, sql, warehouse):
    sql("CREATE TABLE t USING delta AS SELECT 1 AS id")
    next((warehouse / "t").glob("*.parquet")).unlink()
    sql("INSERT INTO t VALUES (2)")
    assert rows(diff(0, 1)) == [("added", 2)]


def test_schema_changes_alone_change_no_row(diff, sql):
    sql(f"""CREATE TABLE t (id INT, old STRING, gone INT, s STRUCT<a: INT, b: INT>)
        USING delta {MAPPED};
        INSERT INTO t VALUES (1, 'x', 7, (1, 2)); INSERT INTO t VALUES (2, 'y', 8, NULL);
        ALTER TABLE t RENAME COLUMN old TO new; ALTER TABLE t DROP COLUMN gone;
        ALTER TABLE t ALTER COLUMN id TYPE BIGINT; ALTER TABLE t ADD COLUMN extra INT;
        ALTER TABLE t RENAME COLUMN s.a TO c; ALTER TABLE t DROP COLUMN s.b;
        OPTIMIZE t; UPDATE t SET extra = 5 WHERE id = 1""")
    report = diff(2, 9)
    assert (report["files_removed"], report["rows"]) == (2, [])
    assert [(it["change"], it["column"]) for it in report["schema_changes"]] == [
        *[("retyped", "id"), ("renamed", "new"), ("retyped", "s")],
        *[("added", "extra"), ("dropped", "gone")],
    ]
    assert rows(diff(2, 10, "--key", "id")) == [
        ("before", 1, "x", {"c": 1}, None, 7),
        ("after", 1, "x", {"c": 1}, 5, None),
    ]
    assert "Schema: renamed old to new" in diff(2, 10, form="text")


def test_a_replaced_table(diff, sql):
    sql(f"""CREATE TABLE t USING delta {MAPPED} AS SELECT 1 AS id, 2 AS v, 'a' AS p;
        REPLACE TABLE t USING delta PARTITIONED BY (p) {MAPPED}
        AS SELECT 'a' AS p, 1L AS id, 2 AS v;
        REPLACE TABLE t USING delta {MAPPED} AS SELECT 'a' AS p, 1 AS id, 'two' AS v""")
    assert diff(0, 1)["rows"] == []
    assert diff(1, 2, "--key", "id", form="csv").split("\n")[:3] == [
        "_change,p,id,v,v (old)",
        "before,a,1,,2",
        "after,a,1,two,",
    ]


def test_maps_variants_and_nan(diff, sql):
    row = "SELECT {} AS id, array(map({})) AS m, parse_json('{}') AS v, double('NaN') AS f"
    old = [(1, "'a', 1, 'b', 2", "[1]"), (2, "'a', 1", "[1]"), (3, "'a', 1", "[1]")]
    new = [(1, "'b', 2, 'a', 1", "[1]"), (2, "'a', NULL", "[1]"), (3, "'a', 1", "[2]")]
    old, new = (" UNION ALL ".join(row.format(*it) for it in side) for side in (old, new))
    sql(f"CREATE TABLE t USING delta AS {old}; INSERT OVERWRITE t {new}")
    assert [row[:2] for row in rows(diff(0, 1))] == [
        *[("added", 2), ("removed", 2)],
        *[("removed", 3), ("added", 3)],
    ]


def test_more_rows_than_fit_in_memory(diff, sql):
    sql("""CREATE TABLE t USING delta AS SELECT id, repeat('x', 300) || id AS pad FROM range(40000);
        UPDATE t SET pad = '' WHERE id % 4 = 0""")
    report = diff(0, 1, "--key", "id", "--limit", "2", "--memory-limit", "32MB")
    assert [report[key] for key in ("added", "removed", "changed")] == [0, 0, 10000]
    assert [row[:2] for row in rows(report)][2:] == [("before", 4), ("after", 4)]
