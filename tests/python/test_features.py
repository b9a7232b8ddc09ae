"""Tables with features, written by bayou and read by deltalake and pyarrow."""

import json
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import data_files

HISTORY = """
    INSERT INTO t SELECT id, concat('n', id), named_struct('a', id), id % 2 FROM range(8);
    UPDATE t SET note = 'new', info.a = -1 WHERE id = 1;
    DELETE FROM t WHERE id = 2;
    MERGE INTO t USING VALUES (3), (4), (9) s(id) ON t.id = s.id
      WHEN MATCHED AND s.id = 3 THEN DELETE WHEN MATCHED THEN UPDATE SET p = NULL
      WHEN NOT MATCHED THEN INSERT (id, p) VALUES (s.id, 1)
"""
ROWS = [
    (0, "n0", 0, 0),
    (1, "new", -1, 1),
    (4, "n4", 4, None),
    (5, "n5", 5, 1),
    (6, "n6", 6, 0),
    (7, "n7", 7, 1),
    (9, None, None, 1),
]
VECTORS = "'delta.enableDeletionVectors' = 'true'"
FEED = "'delta.enableChangeDataFeed' = 'true'"
TRACKING = "'delta.enableRowTracking' = 'true'"
FEATURES = {
    "vectors": VECTORS,
    "by-name": "'delta.columnMapping.mode' = 'name'",
    "by-id": "'delta.columnMapping.mode' = 'id'",
    "feed": FEED,
    "tracking": TRACKING,
    "timestamps": "'delta.enableInCommitTimestamps' = 'true'",
    "v2": "'delta.checkpointPolicy' = 'v2'",
    "together": f"{VECTORS}, {FEED}, {TRACKING}, 'delta.columnMapping.mode' = 'name'",
}


@pytest.fixture
def create(sql, path):
    def run(properties, then=HISTORY):
        sql(f"""
            CREATE TABLE t (id INT, note STRING, info STRUCT<a: INT>, p INT) USING delta
            PARTITIONED BY (p) LOCATION '{path}'
            TBLPROPERTIES ('delta.checkpointInterval' = '3', {properties}); {then}""")

    return run


def read(path):
    reader = deltalake.QueryBuilder().register("t", deltalake.DeltaTable(path))
    rows = reader.execute("SELECT id, note, info['a'], p FROM t ORDER BY id").read_all()
    return [tuple(row.values()) for row in pa.table(rows).to_pylist()]


def actions(path, kind):
    """The actions of one kind, from every commit in order."""
    commits = sorted(Path(path, "_delta_log").glob("?" * 20 + ".json"))
    lines = [json.loads(line) for commit in commits for line in commit.read_text().splitlines()]
    return [line[kind] for line in lines if kind in line]


@pytest.mark.parametrize("feature", FEATURES)
def test_deltalake_reads_what_every_command_leaves(create, sql, path, feature):
    create(FEATURES[feature])
    assert read(path) == ROWS
    sql("OPTIMIZE t ZORDER BY (id)")
    assert read(path) == ROWS


@pytest.mark.parametrize("more", ["'a' = 'b'", VECTORS])
def test_deltalake_reads_the_change_feed(create, path, more):
    create(f"{FEED}, {more}")
    changes = pa.table(deltalake.DeltaTable(path).load_cdf(starting_version=2).read_all())
    found = changes.select(["_commit_version", "_change_type", "id", "p"]).to_pylist()
    assert sorted((tuple(row.values()) for row in found), key=str) == [
        (2, "update_postimage", 1, 1),
        (2, "update_preimage", 1, 1),
        (3, "delete", 2, 0),
        (4, "delete", 3, 1),
        (4, "insert", 9, 1),
        (4, "update_postimage", 4, None),
        (4, "update_preimage", 4, 0),
    ]


def test_a_remove_repeats_the_vector_that_it_cancels(create, sql, path):
    create(VECTORS, "INSERT INTO t (id, p) SELECT id, 0 FROM range(8); DELETE FROM t WHERE id = 1")
    files = data_files(path)
    sql("DELETE FROM t WHERE id = 2")
    _, first, second = (add.get("deletionVector") for add in actions(path, "add"))
    assert [remove.get("deletionVector") for remove in actions(path, "remove")] == [None, first]
    assert (first["cardinality"], second["cardinality"], data_files(path)) == (1, 2, files)


def test_vacuum_keeps_live_vectors_and_deletes_dead_ones(create, sql, path):
    create(VECTORS)
    before = set(Path(path).rglob("deletion_vector_*"))
    unchecked = "spark.databricks.delta.retentionDurationCheck.enabled=false"
    sql("VACUUM t RETAIN 0 HOURS", conf=unchecked)
    assert set() < set(Path(path).rglob("deletion_vector_*")) < before
    assert read(path) == ROWS


def test_mapped_files_carry_physical_names_and_ids(create, path):
    create(FEATURES["by-id"], "INSERT INTO t VALUES (1, 'a', named_struct('a', 2), 3)")
    (add,), (metadata,) = actions(path, "add"), actions(path, "metaData")
    fields = [field["metadata"] for field in json.loads(metadata["schemaString"])["fields"]]
    *data, partition = [field["delta.columnMapping.physicalName"] for field in fields]
    stored = pq.read_schema(Path(path, add["path"]))
    assert stored.names == data == list(json.loads(add["stats"])["minValues"])
    ids = [field["delta.columnMapping.id"] for field in fields[:3]]
    assert [int(field.metadata[b"PARQUET:field_id"]) for field in stored] == ids
    assert add["partitionValues"] == {partition: "3"}


def test_columns_mapped_by_id_are_found_whatever_a_file_calls_them(sql, path):
    sql(f"""CREATE TABLE t USING delta LOCATION '{path}' TBLPROPERTIES ({FEATURES["by-id"]})
            AS SELECT 1 AS a, 2 AS b UNION ALL SELECT 3, 4""")
    commit = Path(path, "_delta_log", f"{0:020}.json")
    (add,) = actions(path, "add")
    file = Path(path, add["path"])
    rows = pq.read_table(file)
    first, second = rows.schema
    swapped = pa.schema([first.with_name(second.name), second.with_name(first.name)])
    pq.write_table(pa.table(rows.columns, schema=swapped), file)
    size = f'"size":{file.stat().st_size}'
    commit.write_text(commit.read_text().replace(f'"size":{add["size"]}', size))
    commit.with_suffix(".crc").unlink()
    assert sql("UPDATE t SET b = 5 WHERE a = 3; SELECT * FROM t ORDER BY a") == [
        {"a": 1, "b": 2},
        {"a": 3, "b": 5},
    ]


@pytest.mark.parametrize("more", ["'a' = 'b'", VECTORS])
def test_rewritten_rows_keep_their_ids(create, sql, path, more):
    create(f"{TRACKING}, {more}")
    sql("OPTIMIZE t ZORDER BY (id)")
    settings = actions(path, "metaData")[-1]["configuration"]
    names = [
        settings[f"delta.rowTracking.materialized{name}ColumnName"]
        for name in ("RowId", "RowCommitVersion")
    ]
    # The first commit gave each partition's rows consecutive ids from its file's base.
    bases = {int(add["partitionValues"]["p"]): add["baseRowId"] for add in actions(path, "add")[:2]}
    found = {}
    for file in deltalake.DeltaTable(path).file_uris():
        for row in pq.ParquetFile(file).read(["id", *names]).to_pylist():
            found[row["id"]] = (row[names[0]], row[names[1]])
    new_id, new_version = found.pop(9)
    assert (new_id >= 8, new_version) == (True, 4)
    versions = {0: 1, 1: 2, 4: 4, 5: 1, 6: 1, 7: 1}
    assert found == {n: (bases[n % 2] + n // 2, version) for n, version in versions.items()}


def test_auto_compaction_packs_a_crowded_partition(create, sql, path):
    create("'delta.autoOptimize.autoCompact' = 'true'", "INSERT INTO t (id, p) VALUES (9, 1)")
    inserts = ";".join(f"INSERT INTO t (id, p) VALUES ({n}, 0)" for n in range(3))
    sql(inserts, conf="spark.databricks.delta.autoCompact.minNumFiles=3")
    assert [commit["operation"] for commit in actions(path, "commitInfo")[-2:]] == [
        "WRITE",
        "OPTIMIZE",
    ]
    assert len(deltalake.DeltaTable(path).file_uris()) == 2
    assert [row[0] for row in read(path)] == [0, 1, 2, 9]


def test_an_optimized_write_gives_each_partition_one_file(create, path):
    halves = [f"SELECT id, id % 2 FROM range({n}00000, {n + 1}00000)" for n in (1, 2)]
    create(
        "'delta.autoOptimize.optimizeWrite' = 'true'",
        f"INSERT INTO t (id, p) {' UNION ALL '.join(halves)}",
    )
    assert len(data_files(path)) == 2


def test_manifests_follow_the_table(create, path):
    create("'delta.compatibility.symlinkFormatManifest.enabled' = 'true'")
    manifests = Path(path, "_symlink_format_manifest").rglob("manifest")
    listed = [line for manifest in manifests for line in manifest.read_text().splitlines()]
    assert sorted(listed) == sorted(
        f"file:{file}" for file in deltalake.DeltaTable(path).file_uris()
    )


def test_files_of_a_merge_that_changed_no_row_are_no_changes(create, sql, path):
    """Delta on Spark rewrites files in such a MERGE, and writes no change file."""
    create(FEED, "INSERT INTO t (id) VALUES (1); INSERT INTO t (id) VALUES (2)")
    commit = Path(path, "_delta_log", f"{2:020}.json")
    first, *rest = commit.read_text().splitlines(keepends=True)
    metrics = {f"numTargetRows{kind}": "0" for kind in ("Inserted", "Updated", "Deleted")}
    info = {**json.loads(first)["commitInfo"], "operation": "MERGE", "operationMetrics": metrics}
    commit.write_text("".join([json.dumps({"commitInfo": info}), "\n", *rest]))
    commit.with_suffix(".crc").unlink()
    assert sql("SELECT id FROM table_changes('t', 0)") == [{"id": 1}]
