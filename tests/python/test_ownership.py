"""Bayou deletes only the files that it can show to be a table's."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta.tables import DeltaTable
from frames import load, rows, save
from pyspark.errors import PySparkException
from streams import drain, follow
from tables import cross_read, data_files

NO_CHECK = "spark.databricks.delta.retentionDurationCheck.enabled"
OCCUPIED = "DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION"
IN_USE = "TABLE_FILES_IN_USE"


def put(folder, name, text="mine"):
    file = Path(folder, name)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


def vacuum(spark, table):
    spark.conf.set(NO_CHECK, "false")
    spark.sql(f"VACUUM {table} RETAIN 0 HOURS")


def location(spark, table):
    return Path(spark.sql(f"DESCRIBE DETAIL {table}").first().location.removeprefix("file:"))


def stream_into(spark, path):
    save(spark.range(2), f"{path}.source")
    drain(follow(spark, f"{path}.source"), path)


@pytest.mark.parametrize(
    "create",
    [
        lambda spark, path: save(spark.range(2), path),
        lambda spark, path: save(spark.range(2), path, "overwrite"),
        lambda spark, path: spark.sql(f"CREATE TABLE delta.`{path}` USING delta AS SELECT 1 id"),
        lambda spark, path: DeltaTable.create(spark).location(path).addColumn("a", "INT").execute(),
        stream_into,
    ],
)
def test_no_table_is_started_among_other_files(spark, path, create):
    notes = put(path, "reports/notes.txt")
    with pytest.raises(PySparkException, match=f"{OCCUPIED}.*notes.txt"):
        create(spark, path)
    assert [file for file in Path(path).rglob("*") if file.is_file()] == [notes]


def test_no_table_is_started_in_a_partition_of_another(spark, path):
    save(spark.range(2).selectExpr("id", "1 p"), path, by=["p"])
    for partition in "p=1", "p=2":
        with pytest.raises(PySparkException, match=f"{OCCUPIED}.*partition"):
            save(spark.range(1), f"{path}/{partition}")


def test_vacuum_takes_dead_files_and_nothing_else(spark, path):
    save(spark.range(2), path)
    dead = data_files(path)
    kept = [put(path, name) for name in ("job.py", "export.parquet", "old/2020.csv")]
    kept.append(put(path, f"year=2020/{min(dead).replace('part-0', 'part-9')}"))
    save(spark.range(5, 6), f"{path}.inner")
    Path(f"{path}.inner").rename(f"{path}/inner")
    save(spark.range(7, 8), f"{path}.source")
    inside = {"checkpointLocation": f"{path}/checkpoint"}
    save(spark.range(0), path, "overwrite")
    drain(follow(spark, f"{path}.source"), path, **inside)

    vacuum(spark, f"delta.`{path}`")
    drain(follow(spark, f"{path}.source"), path, **inside)
    assert not dead & data_files(path)
    assert all(file.exists() for file in kept)
    assert (cross_read(path), cross_read(f"{path}/inner")) == ([(7,)], [(5,)])


@pytest.mark.parametrize("name", ["etl.py", "budget.xlsx", "inner/_delta_log/0.json"])
def test_an_overwrite_leaves_what_is_not_its_data(spark, path, name):
    spark.range(3).write.parquet(path)
    foreign = put(path, name)
    with pytest.raises(PySparkException, match=r"UNSUPPORTED_(OVERWRITE.PATH|INSERT)"):
        spark.range(1).write.mode("overwrite").parquet(path)
    foreign.unlink()
    assert len(rows(spark.read.parquet(path))) == 3


def test_an_overwrite_leaves_a_table_that_lies_in_the_folder(spark, db, path):
    spark.range(3).write.parquet(f"{path}/day=1")
    spark.sql(f"CREATE TABLE {db}.t USING parquet LOCATION '{path}/day=1'")
    with pytest.raises(PySparkException, match=IN_USE):
        spark.range(1).write.mode("overwrite").parquet(path)
    assert spark.table(f"{db}.t").count() == 3


def test_the_next_write_finishes_an_overwrite_that_was_killed(spark, path):
    spark.range(3).write.parquet(path)
    put(path, "_bayou.staging/a.json", json.dumps(sorted(data_files(path))))
    Path(path, "_bayou.staging/a").mkdir()
    pq.write_table(pa.table({"id": [7]}), f"{path}/_bayou.staging/a/part-00000-new.parquet")
    spark.range(8, 9).write.mode("append").parquet(path)
    assert pq.read_table(path)["id"].sort().to_pylist() == [7, 8]
    assert not Path(path, "_bayou.staging").exists()


def test_a_clone_outlives_each_command_on_its_source(spark, db):
    spark.sql(f"CREATE TABLE {db}.t USING delta AS SELECT 1 id")
    spark.sql(f"CREATE TABLE {db}.clone SHALLOW CLONE {db}.t")
    spark.sql(f"DELETE FROM {db}.t")
    vacuum(spark, f"{db}.t")
    spark.sql(f"ALTER TABLE {db}.t RENAME TO {db}.u")
    with pytest.raises(PySparkException, match=f"{IN_USE}.*clone"):
        spark.sql(f"DROP TABLE {db}.u")
    assert rows(spark.table(f"{db}.clone")) == [(1,)]

    folder = location(spark, f"{db}.u")
    spark.sql(f"DROP TABLE {db}.clone")
    spark.sql(f"DROP TABLE {db}.u")
    assert not folder.exists()


def test_drop_spares_the_tables_and_files_inside_a_managed_table(spark, db):
    spark.sql(f"CREATE TABLE {db}.t USING delta AS SELECT 1 id")
    folder = location(spark, f"{db}.t")
    spark.sql(f"CREATE TABLE {db}.inner USING delta LOCATION '{folder}/inner' AS SELECT 2 id")
    notes = put(folder, "_mine/notes.md")
    with pytest.raises(PySparkException, match=f"{IN_USE}.*inner"):
        spark.sql(f"DROP TABLE {db}.t")
    spark.sql(f"DROP TABLE {db}.inner")
    spark.sql(f"DROP TABLE {db}.t")
    assert sorted(folder.iterdir()) == [notes.parent, folder / "inner"]
    assert cross_read(f"{folder}/inner") == [(2,)]


@pytest.mark.parametrize(
    ("option", "meant"),
    [
        ("replace_where", "replaceWhere"),
        ("replaceWher", "replaceWhere"),
        ("delta.replaceWhere", "replaceWhere"),
        ("overwriteWhere", "replaceWhere"),
        ("partition-overwrite-mode", "partitionOverwriteMode"),
        ("partitionOverwrite", "partitionOverwriteMode"),
    ],
)
def test_an_option_near_a_known_one_is_refused(spark, path, option, meant):
    save(spark.range(3), path)
    with pytest.raises(PySparkException, match=meant):
        save(spark.range(1), path, "overwrite", **{option: "id = 0"})
    assert len(rows(load(spark, path))) == 3
