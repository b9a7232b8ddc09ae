"""What UPDATE, DELETE and MERGE do to Parquet files, seen through pyarrow and deltalake."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 1000
DATA = pa.table(
    {
        "id": pa.array(range(ROWS), pa.int64()),
        "price": pa.array([Decimal(n) / 4 for n in range(ROWS)], pa.decimal128(15, 2)),
        "note": [f"secret-{n:04}" for n in range(ROWS)],
        "info": [{"a": n, "b": str(n % 7)} if n % 9 else None for n in range(ROWS)],
        "tags": [[n, None] if n % 5 else [] for n in range(ROWS)],
    }
)


def live_files(path):
    return sorted(deltalake.DeltaTable(path).file_uris())


def chunks(file):
    """The bytes of each column chunk, by row group and leaf number."""
    content, footer, found = Path(file).read_bytes(), pq.read_metadata(file), {}
    for group in range(footer.num_row_groups):
        for leaf in range(footer.num_columns):
            chunk = footer.row_group(group).column(leaf)
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            found[group, leaf] = content[start : start + chunk.total_compressed_size]
    return found


def read(path):
    return deltalake.DeltaTable(path).to_pyarrow_table().sort_by("id").to_pylist()


def metrics(path):
    return next(iter(deltalake.DeltaTable(path).history(1)))["operationMetrics"]


@pytest.fixture(params=["bayou", "deltalake", "pyarrow"])
def table(request, sql, path):
    """DATA in one file of two row groups, by each kind of writer. pyarrow's has no page index."""
    if request.param == "deltalake":
        properties = deltalake.WriterProperties(max_row_group_size=ROWS // 2, compression="ZSTD")
        deltalake.write_deltalake(path, DATA, writer_properties=properties)
        return path
    folder = Path(path if request.param == "pyarrow" else f"{path}-source")
    folder.mkdir()
    options = {"row_group_size": ROWS // 2, "store_decimal_as_integer": True}
    pq.write_table(DATA, folder / "data.parquet", **options)
    if request.param == "pyarrow":
        sql(f"CONVERT TO DELTA parquet.`{path}`")
    else:
        create = f"CREATE TABLE delta.`{path}` USING delta AS SELECT * FROM parquet.`{folder}`"
        sql(create, conf=f"bayou.parquet.rowGroupRows={ROWS // 2}")
    return path


def test_update_encodes_only_the_leaf_that_changed(sql, table):
    (old,) = live_files(table)
    sql(f"UPDATE delta.`{table}` SET info.a = -1, note = note WHERE id = 700")
    (new,) = live_files(table)
    before, after = chunks(old), chunks(new)
    assert [key for key in before if before[key] != after[key]] == [(1, 3)]
    assert int(metrics(table)["numColumnChunksEncoded"]) == 1
    expected = DATA.to_pylist()
    expected[700]["info"]["a"] = -1
    assert read(table) == pq.read_table(new).to_pylist() == expected


def test_merge_compares_before_it_encodes(sql, table):
    source = f"SELECT * EXCEPT (price), price + 1 AS price FROM delta.`{table}` WHERE id % 100 = 0"
    sql(f"""MERGE INTO delta.`{table}` t USING ({source}) s ON t.id = s.id
            WHEN MATCHED THEN UPDATE SET *""")
    counted = ["numColumnChunksEncoded", "numColumnChunksCopied", "numTargetRowsUpdated"]
    assert [int(metrics(table)[name]) for name in counted] == [2, 10, 10]
    prices = [Decimal(n) / 4 + (n % 100 == 0) for n in range(ROWS)]
    assert [row["price"] for row in read(table)] == prices


def test_statistics_cover_copied_and_new_chunks(sql, table):
    sql(f"UPDATE delta.`{table}` SET price = -5, note = NULL WHERE id = 999")
    log = max(Path(table, "_delta_log").glob("*.json")).read_text().splitlines()
    (add,) = [action["add"] for action in map(json.loads, log) if "add" in action]
    stats = json.loads(add["stats"])
    assert stats["numRecords"] == ROWS
    assert (stats["minValues"]["id"], stats["maxValues"]["id"]) == (0, 999)
    assert (stats["minValues"]["price"], stats["maxValues"]["price"]) == (-5, 249.5)
    assert (stats["nullCount"]["note"], stats["nullCount"]["info"]["a"]) == (1, 112)


@pytest.mark.parametrize("change", ["DELETE FROM {} WHERE", "UPDATE {} SET note = 'x' WHERE"])
@pytest.mark.parametrize("codec", ["none", "snappy"])
def test_an_erased_value_is_nowhere_in_the_new_file(sql, path, change, codec):
    conf = f"spark.sql.parquet.compression.codec={codec}"
    rows = "SELECT id, concat('secret-', id % 10) AS note FROM range(100)"
    sql(f"CREATE TABLE delta.`{path}` USING delta AS {rows}", conf=conf)
    sql(change.format(f"delta.`{path}`") + " note = 'secret-0'", conf=conf)
    (file,) = live_files(path)
    assert b"secret-1" in Path(file).read_bytes()
    assert b"secret-0" not in Path(file).read_bytes()
    dictionary = pq.read_table(file, read_dictionary=["note"])["note"].chunk(0).dictionary
    assert set(dictionary.to_pylist()) - {"x"} == {f"secret-{n}" for n in range(1, 10)}


def test_a_float_maximum_is_logged_only_when_no_nan_can_hide(sql, path):
    def maxima():
        adds = pa.table(deltalake.DeltaTable(path).get_add_actions(flatten=True)).to_pylist()
        return [add.get("max.x") for add in adds]

    sql(f"CREATE TABLE delta.`{path}` USING delta AS SELECT id, id / 2 AS x FROM range(4)")
    assert maxima() == [1.5]
    sql(f"UPDATE delta.`{path}` SET x = 'NaN' WHERE id = 0")
    assert maxima() == [None]
    assert not pq.read_metadata(*live_files(path)).row_group(0).column(1).statistics.has_min_max
    sql(f"UPDATE delta.`{path}` SET id = 9 WHERE id = 1")
    assert maxima() == [None]


def test_merge_reads_only_files_that_hold_a_source_key(sql, path):
    target = f"delta.`{path}`"
    sql(f"CREATE TABLE {target} (id BIGINT, n INT) USING delta")
    sql(";".join(f"INSERT INTO {target} SELECT id, 0 FROM range({n}0, {n}9)" for n in (1, 2, 3)))
    for file in live_files(path):
        if pq.read_table(file)["id"][0].as_py() == 20:
            Path(file).unlink()
    merged = sql(f"""MERGE INTO {target} t USING VALUES (11), (19), (35) s(id) ON t.id = s.id
                     WHEN MATCHED THEN UPDATE SET n = 1""")
    assert merged[0]["num_updated_rows"] == 2


def test_explain_analyze_shows_what_a_change_skipped(sql):
    sql("CREATE TABLE t USING delta AS SELECT 1 AS id, 0 AS n; INSERT INTO t VALUES (2, 0)")
    (shown,) = sql("EXPLAIN ANALYZE UPDATE t SET n = 1 WHERE id = 2")
    counts = {"numFilesPruned: 1", "numColumnChunksCopied: 1", "numColumnChunksEncoded: 1"}
    assert counts < set(shown["plan"].splitlines())
    assert sql("SELECT sum(n) AS n FROM t") == [{"n": 1}]


def test_a_failed_command_leaves_no_file(sql, path):
    rows = "SELECT id, id AS n, id % 8 AS p FROM range(50000)"
    columns = "id BIGINT, n BIGINT NOT NULL, p BIGINT"
    sql(f"CREATE TABLE t ({columns}) USING delta PARTITIONED BY (p) LOCATION '{path}'")
    sql(f"INSERT INTO t {rows}")
    before = set(Path(path).rglob("*.*"))
    sql("UPDATE t SET n = nullif(n + 1, 50000)", error="DELTA_NOT_NULL_CONSTRAINT_VIOLATED")
    assert set(Path(path).rglob("*.*")) == before


def test_zorder_lets_either_column_skip_row_groups(sql, path):
    rows = "SELECT id % 64 AS x, id DIV 64 AS y FROM range(4096)"
    sql(f"CREATE TABLE t USING delta LOCATION '{path}' AS {rows}")
    sql("OPTIMIZE t ZORDER BY (x, y)", conf="bayou.parquet.rowGroupRows=256")
    footer = pq.read_metadata(*live_files(path))
    groups = [footer.row_group(n) for n in range(footer.num_row_groups)]
    for column in (0, 1):
        bounds = [group.column(column).statistics for group in groups]
        assert (len(groups), sum(b.min <= 20 <= b.max for b in bounds)) == (16, 4)


@pytest.mark.parametrize("order", ["id", "hash(id)"])
def test_merge_finds_one_changed_value_among_many_rows_in_any_order(sql, path, order):
    rows = "SELECT id, nullif(id % 5, 0) AS n, 'x' || id AS s FROM range({})"
    source = f"""SELECT id, if(id = 29995, 9, n) AS n, if(id = 20002, NULL, s) AS s
        FROM ({rows.format(31000)}) WHERE id % 3 = 1 ORDER BY {order} LIMIT 20000"""
    sql(f"""CREATE TABLE delta.`{path}` USING delta AS {rows.format(30000)};
        MERGE INTO delta.`{path}` t USING ({source}) s ON t.id = s.id
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""")
    ids = [*range(30000), *range(30001, 31000, 3)]
    expected = [{"id": n, "n": n % 5 or None, "s": f"x{n}"} for n in ids]
    expected[29995]["n"], expected[20002]["s"] = 9, None
    assert read(path) == expected


@pytest.mark.parametrize("on", ["t.id = s.id", "t.id <=> s.id AND t.n <= s.n"])
def test_a_source_too_large_for_memory_gives_the_same_table(bayou, sql, tmp_path, on):
    rows = """SELECT nullif(id * {}, 0) AS id, id % {} AS n, repeat('x', 150) || id AS s
        FROM range(40000)"""
    merge = f"""MERGE INTO {{}} t USING ({rows.format(3, 5)}) s ON {on}
        WHEN MATCHED AND s.n = 1 THEN DELETE WHEN MATCHED AND s.n > 1 THEN UPDATE SET *
        WHEN NOT MATCHED THEN INSERT *
        WHEN NOT MATCHED BY SOURCE AND t.n = 2 THEN UPDATE SET n = -1"""
    # In the second, the source is over its share, and stays in memory beside the join.
    limits = {"roomy": "1GB", "snug": "20MB", "tight": "16MB"}
    for name, limit in limits.items():
        sql(f"CREATE TABLE {name} USING delta AS {rows.format(2, 3)}")
        bayou("--memory-limit", limit, "-e", merge.format(name))
    roomy, snug, tight = (
        deltalake.DeltaTable(tmp_path / "warehouse" / name)
        .to_pyarrow_table()
        .sort_by([("id", "ascending"), ("n", "ascending"), ("s", "ascending")])
        for name in limits
    )
    assert roomy.num_rows > 60000
    assert snug.equals(roomy)
    assert tight.equals(roomy)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("nullable", [True, False])
def test_dictionary_indices_of_another_writer_are_edited(sql, path, version, nullable):
    def row(n):
        if nullable and (n % 11 == 0 or 3000 < n < 9000):
            return {"id": n, "name": None, "price": None, "ts": None, "x": None, "small": None}
        ts = datetime(2024, 1, 1 + n % 3, tzinfo=UTC)
        numbers = {"price": Decimal(n % 700) / 4, "ts": ts, "x": -(n % 2) * 1.0, "small": n // 999}
        return {"id": n, "name": "é" * (n % 9), **numbers}

    types = [pa.int64(), pa.string(), pa.decimal128(9, 2), pa.timestamp("us", "UTC")]
    types += [pa.float64(), pa.int8()]
    schema = pa.schema([pa.field(*named, nullable) for named in zip(row(1), types, strict=True)])
    rows = [row(n) for n in range(45_000)]
    Path(path).mkdir()
    options = {
        "data_page_version": version,
        "data_page_size": 700,
        "store_decimal_as_integer": True,
    }
    pq.write_table(pa.Table.from_pylist(rows, schema), Path(path, "data.parquet"), **options)
    sql(f"""CONVERT TO DELTA parquet.`{path}`; DELETE FROM delta.`{path}` WHERE id % 7 = 3;
        UPDATE delta.`{path}` SET name = 'new', price = NULL WHERE id % 100 = 5""")
    for changed in rows[5::100]:
        changed.update(name="new", price=None)
    assert pq.read_table(*live_files(path)).to_pylist() == [r for r in rows if r["id"] % 7 != 3]
