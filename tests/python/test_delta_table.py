"""delta.tables.DeltaTable, through the stock Delta Connect client."""

import time
from datetime import UTC, datetime
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from delta.connect.plan import DeleteFromTable
from delta.tables import DeltaTable, IdentityGenerator
from frames import load, rows, save
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.connect.dataframe import DataFrame
from tables import commits, cross_read, data_files

START = [(1, 10), (2, 20), (3, 30)]


def frame(spark, *data):
    return spark.createDataFrame(list(data), "id INT, n INT")


@pytest.fixture
def table(spark, path):
    save(frame(spark, *START), path)
    return DeltaTable.forPath(spark, path)


def test_a_table_is_found_by_path_or_name(spark, table, path, db, tmp_path):
    spark.sql(f"CREATE TABLE {db}.t USING delta LOCATION '{path}'")
    for name in [f"{db}.t", f"delta.`{path}`"]:
        assert rows(DeltaTable.forName(spark, name).alias("x").toDF(), "x.id", "n") == START
    found = [DeltaTable.isDeltaTable(spark, str(at)) for at in [path, tmp_path, tmp_path / "no"]]
    assert found == [True, False, False]


def test_update_and_delete_run_once_and_count_rows(table, path):
    updated = table.update(table.toDF().id > 1, {"n": table.toDF().n + 1})
    deleted = table.alias("t").delete("t.id = 1")
    assert rows(updated) == rows(updated) == [(2,)]
    assert rows(deleted) == [(1,)]
    assert cross_read(path) == [(2, 21), (3, 31)]
    table.delete()
    assert (cross_read(path), commits(path)) == ([], 4)


def test_analysing_a_change_does_not_make_it(spark, table, path):
    pending = DataFrame(DeleteFromTable(table.toDF()._plan, None), spark)
    assert pending.columns == ["num_affected_rows"]
    with pytest.raises(PySparkException, match="inside a query"):
        pending.limit(1).collect()
    assert commits(path) == 1


def test_every_clause_of_merge(spark, table, path):
    save(frame(spark, (4, 40), (5, 50)), path)
    source = frame(spark, (1, None), (2, 2), (3, 300), (6, 60), (7, 70))
    counts = (
        table.alias("t")
        .merge(source.alias("s"), "t.id = s.id")
        .whenMatchedDelete("s.n IS NULL")
        .whenMatchedUpdate("s.n < t.n", {"t.n": "t.n + s.n"})
        .whenMatchedUpdateAll()
        .whenNotMatchedInsert("s.id = 6", {"id": "s.id", "n": F.lit(0)})
        .whenNotMatchedInsertAll()
        .whenNotMatchedBySourceUpdate("t.id = 4", {"n": "-n"})
        .whenNotMatchedBySourceDelete()
        .execute()
    )
    assert rows(counts) == [(7, 3, 2, 2)]
    assert cross_read(path) == [(2, 22), (3, 300), (4, -40), (6, 0), (7, 70)]


def test_a_merge_needs_clauses_that_can_be_reached(spark, table, path):
    merge = table.alias("t").merge(frame(spark, (1, 0)).alias("s"), "t.id = s.id")
    with pytest.raises(AnalysisException, match="DELTA_MERGE_MISSING_WHEN"):
        merge.execute()
    with pytest.raises(AnalysisException, match="DELTA_NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION"):
        merge.whenMatchedDelete().whenMatchedUpdateAll().execute()
    assert commits(path) == 1


def test_merge_evolves_the_schema_when_asked(spark, table, path):
    source = frame(spark, (3, 0)).withColumn("note", F.lit("new")).alias("s")
    merge = table.alias("t").merge(source, "t.id = s.id").whenMatchedUpdateAll()
    merge.withSchemaEvolution().execute()
    assert cross_read(path) == [(1, 10, None), (2, 20, None), (3, 0, "new")]


def test_a_dataframes_column_reaches_its_own_side_of_a_merge(spark, table, path):
    target, raw = table.toDF(), frame(spark, (1, 5), (4, 6))
    source = raw.select("n", "id").where("n > 0")
    (
        table.merge(source, target["id"] == source["id"])
        .whenMatchedUpdate(target.n > raw.n, {"n": target.n - source.n})
        .whenNotMatchedInsert(values={"id": source.id, "n": raw.n})
        .whenNotMatchedBySourceDelete(target.id == 2)
        .execute()
    )
    assert cross_read(path) == [(1, 5), (3, 30), (4, 6)]


def test_a_source_made_from_the_target_keeps_its_columns_apart(table, path):
    target = table.toDF()
    source = target.where("id = 1").withColumn("id", F.col("id") + 1)
    merge = table.merge(source, target.id == source.id)
    merge.whenMatchedUpdate(set={"n": target.n + source.n}).execute()
    assert cross_read(path) == [(1, 10), (2, 30), (3, 30)]


def test_a_column_that_is_out_of_reach_is_never_taken_by_name(spark, table, path):
    target, source, other = table.toDF(), frame(spark, (9, 9)), frame(spark, (1, 1))
    inserting = table.merge(source, target.id == source.id)
    attempts = [
        lambda: table.delete(other.id == 1),
        table.merge(source, other.id == source.id).whenMatchedDelete().execute,
        inserting.whenNotMatchedInsert(values={"id": target.id}).execute,
    ]
    for attempt in attempts:
        with pytest.raises(AnalysisException, match="CANNOT_RESOLVE_DATAFRAME_COLUMN"):
            attempt()
    assert commits(path) == 1


def test_a_condition_may_hold_a_subquery(spark, table, path):
    frame(spark, (2, 0)).createTempView("gone")
    table.alias("t").delete("EXISTS (SELECT * FROM gone WHERE gone.id = t.id)")
    assert cross_read(path) == [(1, 10), (3, 30)]


def test_history_and_detail_are_dataframes(spark, table, path):
    history, detail = table.history(), table.detail()
    table.delete("id = 1")
    assert [tuple(row) for row in history.select("version", "operation").collect()] == [
        (1, "DELETE"),
        (0, "WRITE"),
    ]
    assert rows(table.history(1), "version") == [(1,)]
    assert rows(history.where("operation = 'WRITE'"), "operationMetrics.numOutputRows") == [("3",)]
    latest = history.join(detail, history.timestamp == detail.lastModified)
    assert rows(latest, "version", "id") == [(1, deltalake.DeltaTable(path).metadata().id)]
    assert rows(spark.sql(f"SELECT max(version) FROM (DESCRIBE HISTORY delta.`{path}`)")) == [(1,)]


def test_optimize_and_vacuum(spark, path):
    for n in range(2):
        save(frame(spark, (1, n), (2, n)), path, by=["id"])
    table = DeltaTable.forPath(spark, path)
    report = table.optimize().where("id > 0").where("id < 2").executeCompaction().first()
    assert (report.metrics.numFilesRemoved, report.metrics.numFilesAdded) == (2, 1)
    table.optimize().executeZOrderBy("n")
    with pytest.raises(PySparkException, match="DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT"):
        table.vacuum(0)
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", "false")
    table.vacuum(0)
    assert len(data_files(path)) == 2
    assert cross_read(path) == [(1, 0), (1, 1), (2, 0), (2, 1)]


@pytest.mark.parametrize("partitions", ["p INT", T.StructType().add("p", "integer")], ids=type)
def test_convert_to_delta(spark, path, partitions):
    pq.write_to_dataset(pa.table({"n": [1, 2], "p": [7, 8]}), path, partition_cols=["p"])
    table = DeltaTable.convertToDelta(spark, f"parquet.`{path}`", partitions)
    assert rows(table.toDF()) == cross_read(path) == [(1, 7), (2, 8)]


def test_convert_a_named_table(spark, db):
    frame(spark, *START).write.saveAsTable(f"{db}.t", "parquet")
    assert rows(DeltaTable.convertToDelta(spark, f"{db}.t").history(), "operation") == [
        ("CONVERT",)
    ]


def test_the_builder_declares_every_kind_of_column(spark, db):
    table = (
        DeltaTable.create(spark)
        .tableName(f"{db}.t")
        .addColumn("key", T.LongType(), generatedAlwaysAs=IdentityGenerator(start=5, step=2))
        .addColumn("code", "VARCHAR(2)", nullable=False, comment="two letters")
        .addColumn("loud", "STRING", generatedAlwaysAs="upper(code)")
        .clusterBy("key")
        .property("Team", "x")
        .comment("codes")
        .execute()
    )
    spark.sql("SELECT 'be' AS code").writeTo(f"{db}.t").append()
    assert rows(table.toDF()) == [(5, "be", "BE")]
    for code, error in [("'abc'", "LIMIT"), ("NULL", "NOT_NULL")]:
        with pytest.raises(PySparkException, match=error):
            spark.sql(f"SELECT {code} AS code").writeTo(f"{db}.t").append()
    detail = table.detail().first()
    assert (detail.description, detail.clusteringColumns) == ("codes", ["key"])
    assert detail.properties["Team"] == "x"
    assert spark.catalog.listColumns(f"{db}.t")[1].description == "two letters"


def test_the_builders_modes(spark, path):
    def build(start, column):
        start(spark).location(path).addColumns([T.StructField(column, T.LongType())]).execute()
        return deltalake.DeltaTable(path).schema().fields[0].name

    with pytest.raises(AnalysisException, match="NOT_FOUND"):
        build(DeltaTable.replace, "a")
    assert build(DeltaTable.createIfNotExists, "a") == "a"
    assert build(DeltaTable.createIfNotExists, "b") == "a"
    with pytest.raises(AnalysisException, match="ALREADY_EXISTS"):
        build(DeltaTable.create, "b")
    assert build(DeltaTable.replace, "b") == "b"
    assert build(DeltaTable.createOrReplace, "c") == "c"


def test_restore(table, path):
    time.sleep(0.01)
    before = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
    time.sleep(0.01)
    table.delete("id > 1")
    assert table.restoreToTimestamp(before).first().num_restored_files == 1
    assert cross_read(path) == START
    table.restoreToVersion(1)
    assert (cross_read(path), commits(path)) == (START[:1], 4)


def test_clone(spark, table, db, tmp_path):
    table.delete("id > 1")
    deep = str(tmp_path / "deep")
    assert rows(table.cloneAtVersion(0, deep, properties={"team": "x"}).toDF()) == START
    assert cross_read(deep) == START
    assert deltalake.DeltaTable(deep).metadata().configuration == {"team": "x"}
    assert rows(table.clone(f"{db}.copy", isShallow=True).toDF()) == START[:1]
    with pytest.raises(AnalysisException):
        table.clone(deep)
    table.clone(deep, replace=True)
    assert rows(load(spark, deep)) == START[:1]


def test_generate(table, path):
    table.generate("symlink_format_manifest")
    listed = Path(path, "_symlink_format_manifest/manifest").read_text().split()
    assert {Path(line).name for line in listed} == data_files(path)


def test_protocol_and_features(table, path):
    def protocol():
        return deltalake.DeltaTable(path).protocol()

    table.upgradeTableProtocol(1, 3)
    assert protocol().min_writer_version == 3
    table.addFeatureSupport("deletionVectors")
    assert "deletionVectors" in protocol().reader_features
    table.dropFeatureSupport("deletionVectors")
    assert "deletionVectors" not in table.detail().first().tableFeatures
    with pytest.raises(PySparkException, match=r"(?i)noSuchFeature"):
        table.addFeatureSupport("noSuchFeature")
