"""DataFrame.write, writeTo and mergeInto, checked with readers that are not bayou."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import deltalake
import pyarrow.parquet as pq
import pytest
from frames import history, load, rows, save
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import functions as F
from tables import commits, cross_read, data_files, values

OLD = [(1, "a"), (2, "b")]
NEW = [(3, "b")]
FORMATS = ["delta", "parquet", "csv", "json"]


def frame(spark, data=OLD, schema="id BIGINT, part STRING"):
    return spark.createDataFrame(data, schema)


def read(spark, kind, path):
    reader = spark.read.format(kind)
    return (reader if kind == "delta" else reader.schema("id BIGINT, part STRING")).load(path)


def files(path):
    return {f: f.read_bytes() for f in Path(path).rglob("*") if f.is_file()}


# To a path


@pytest.mark.parametrize("by", [[], ["part"]], ids=["flat", "partitioned"])
@pytest.mark.parametrize("kind", FORMATS)
def test_every_save_mode(spark, path, kind, by):
    def write(data, mode=None):
        frame(spark, data).write.save(path, format=kind, mode=mode, partitionBy=by)
        return rows(read(spark, kind, path))

    assert write(OLD) == OLD
    with pytest.raises(AnalysisException, match=r"DELTA_PATH_EXISTS|PATH_ALREADY_EXISTS"):
        write(NEW)
    assert write(NEW, "ignore") == OLD
    assert write(NEW, "append") == OLD + NEW
    assert write(NEW, "overwrite") == NEW
    assert write([], "overwrite") == []


@pytest.mark.parametrize("kind", FORMATS)
def test_dynamic_overwrite_keeps_other_partitions(spark, path, kind):
    frame(spark).write.save(path, format=kind, partitionBy="part")
    frame(spark, NEW).write.save(path, kind, "overwrite", "part", PARTITIONOVERWRITEMODE="Dynamic")
    assert rows(read(spark, kind, path)) == [(1, "a"), (3, "b")]
    spark.conf.set("spark.sql.sources.partitionOverwriteMode", "dynamic")
    frame(spark, NEW).write.save(path, kind, "overwrite", "part", partitionOverwriteMode="static")
    assert rows(read(spark, kind, path)) == NEW


def test_other_programs_read_plain_files(spark, tmp_path):
    frame(spark).write.partitionBy("part").parquet(str(tmp_path / "p"), compression="zstd")
    assert values(pq.read_table(tmp_path / "p").to_pylist()) == OLD
    assert (tmp_path / "p/_SUCCESS").is_file()
    one = next((tmp_path / "p/part=a").iterdir())
    assert pq.read_metadata(one).row_group(0).column(0).compression == "ZSTD"
    frame(spark).write.csv(str(tmp_path / "c"), header=True, sep=";")
    assert [f.read_text() for f in tmp_path.glob("c/*.csv")] == ["id;part\n1;a\n2;b\n"]
    frame(spark, NEW).write.option("path", str(tmp_path / "j")).format("json").save()
    assert [json.loads(f.read_text()) for f in tmp_path.glob("j/*.json")] == [
        {"id": 3, "part": "b"}
    ]


def test_no_rows_still_leave_their_columns(spark, path):
    frame(spark, []).write.parquet(path)
    assert pq.read_table(path).schema.names == spark.read.parquet(path).columns == ["id", "part"]
    frame(spark, []).write.csv(path, mode="overwrite", header=True)
    assert [f.read_text() for f in Path(path).glob("part-*")] == ["id,part\n"]


def test_repartition_and_coalesce_set_the_number_of_files(spark, path, tmp_path):
    spark.range(10).repartition(4).withColumn("n", F.lit(1)).write.save(path, "delta")
    assert (len(data_files(path)), cross_read(path)) == (4, [(n, 1) for n in range(10)])
    spark.range(2).repartition(4).write.parquet(str(tmp_path / "few"))
    assert len(data_files(tmp_path / "few")) == 2
    spark.range(10).repartition(4).write.json(str(tmp_path / "many"))
    spark.read.json(str(tmp_path / "many")).coalesce(1).write.csv(str(tmp_path / "one"))
    assert len(list(tmp_path.glob("one/*.csv"))) == 1


def test_sorted_rows_are_in_the_order_of_their_files_names(spark, path):
    spark.range(20).orderBy(F.desc("id")).write.option("maxRecordsPerFile", 2).csv(path)
    lines = "".join(f.read_text() for f in sorted(Path(path).glob("*.csv"))).split()
    assert lines == [str(n) for n in reversed(range(20))]


def test_an_interrupted_write_to_a_folder_takes_its_files_back(spark, path):
    frame(spark).write.parquet(path)
    before = data_files(path)
    endless = spark.range(10**12).write.option("maxRecordsPerFile", 100_000).mode("overwrite")
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(endless.parquet, path)
        while data_files(path) == before and not writing.done():
            time.sleep(0.01)
        spark.interruptAll()
        with pytest.raises(PySparkException, match="OPERATION_CANCELED"):
            writing.result()
    while data_files(path) != before:
        time.sleep(0.01)
    assert values(pq.read_table(path).to_pylist()) == OLD


def test_a_comment_goes_with_its_column_and_a_rule_does_not(spark, db, path):
    spark.sql(f"""CREATE TABLE {db}.t (a INT COMMENT 'key', b INT GENERATED ALWAYS AS (a + 1))
                  USING delta""")
    save(spark.table(f"{db}.t"), path)
    fields = deltalake.DeltaTable(path).schema().fields
    assert [field.metadata for field in fields] == [{"comment": "key"}, {}]


def test_parquet_refuses_a_column_without_a_type(spark, path):
    with pytest.raises(PySparkException, match="`nothing`, of type VOID"):
        frame(spark).withColumn("nothing", F.lit(None)).write.parquet(path)


def test_a_failed_overwrite_of_a_folder_loses_nothing(spark, path):
    failing = spark.range(50_000).selectExpr("id", "CAST(1 / (id - 49999) AS STRING) AS part")
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        failing.write.option("maxRecordsPerFile", 5000).parquet(path)
    assert not Path(path).exists()
    frame(spark).write.parquet(path)
    before = files(path)
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        failing.write.option("maxRecordsPerFile", 5000).parquet(path, mode="overwrite")
    assert files(path) == before


def test_a_folder_can_be_overwritten_from_itself_with_other_columns(spark, path):
    frame(spark).write.partitionBy("part").parquet(path)
    spark.read.parquet(path).selectExpr("id * 10 AS tens").write.parquet(path, mode="overwrite")
    assert pq.read_table(path).to_pydict().keys() == {"tens"}
    assert rows(spark.read.parquet(path)) == [(10,), (20,)]
    assert not [f for f in Path(path).iterdir() if f.is_dir()]


@pytest.mark.parametrize("place", ["table", "table/part=a", "."])
@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_plain_files_are_kept_out_of_a_delta_table(spark, tmp_path, path, place, mode):
    save(frame(spark), path, by=["part"])
    before = files(path)
    with pytest.raises(PySparkException, match="Delta table"):
        frame(spark, NEW).write.parquet(str(tmp_path / place), mode=mode)
    assert files(path) == before


def test_delta_options_shape_the_commit_and_its_files(spark, path):
    options = {"delta.appendOnly": "true", "userMetadata": "first", "header": "true"}
    spark.conf.set("spark.databricks.delta.properties.defaults.checkpointInterval", "4")
    save(frame(spark), path, compression="gzip", maxRecordsPerFile=1, optimizeWrite=True, **options)
    configuration = deltalake.DeltaTable(path).metadata().configuration
    assert configuration == {"delta.appendOnly": "true", "delta.checkpointInterval": "4"}
    footers = [pq.read_metadata(Path(path, name)) for name in data_files(path)]
    assert [f.row_group(0).column(0).compression for f in footers] == ["GZIP", "GZIP"]
    save(frame(spark, NEW), path)
    assert [commit.userMetadata for commit in history(spark, path)] == [None, "first"]


def test_a_batch_is_written_once(spark, path, db):
    for version in [1, 1, 0]:
        save(frame(spark), path, txnAppId="job", txnVersion=version)
        writer = frame(spark).write.options(txnAppId="job", txnVersion=version)
        writer.saveAsTable(f"{db}.t", "delta", "append")
    assert cross_read(path) == rows(spark.table(f"{db}.t")) == OLD
    assert deltalake.DeltaTable(path).transaction_version("job") == 1


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"txnAppId": "job"}, "txnVersion"),
        ({"txnAppId": "job", "txnVersion": -1}, "txnVersion"),
        ({"mergeSchema": "yes"}, "mergeSchema"),
        ({"partitionOverwriteMode": "some"}, "partitionOverwriteMode"),
        ({"replaceWhere": "id = 3", "partitionOverwriteMode": "dynamic"}, "DELTA_REPLACE_WHERE"),
        ({"replaceWhere": "id = 1"}, "DELTA_REPLACE_WHERE_MISMATCH"),
        ({"replaceUsing": "id"}, "replaceUsing"),
        ({"dataChange": "false"}, "dataChange"),
    ],
)
def test_an_option_that_cannot_be_honoured_stops_the_write(spark, path, options, error):
    save(frame(spark), path)
    with pytest.raises(PySparkException, match=error):
        save(frame(spark, NEW), path, "overwrite", **options)
    assert commits(path) == 1


def test_a_write_without_a_change_of_data_is_hidden_from_the_feed(spark, path):
    properties = {"delta.enableChangeDataFeed": "true", "delta.appendOnly": "true"}
    save(frame(spark), path, by=["part"], **properties)
    save(frame(spark, NEW), path)
    part = load(spark, path).filter("part = 'b'").coalesce(1)
    save(part, path, "overwrite", dataChange="false", replaceWhere="part = 'b'")
    assert (commits(path), len(deltalake.DeltaTable(path).file_uris())) == (3, 2)
    assert rows(load(spark, path)) == OLD + NEW
    assert load(spark, path, readChangeFeed=True, startingVersion=2).count() == 0
    for written, options in [
        (part, {"mode": "append"}),
        (part.filter("id = 3"), {"mode": "overwrite", "replaceWhere": "id = 3"}),
        (load(spark, path).withColumn("n", F.lit(1)), {"mode": "overwrite", "mergeSchema": True}),
    ]:
        with pytest.raises(PySparkException, match="DELTA_DATA_CHANGE_FALSE"):
            save(written, path, dataChange="false", **options)
    assert commits(path) == 3


@pytest.mark.parametrize("mode", ["overwrite", "append"])
@pytest.mark.parametrize("has_path", [False, True])
def test_noop_neither_makes_nor_replaces_a_table(spark, path, mode, has_path):
    name = f"kept_{mode}_{has_path}"
    spark.sql(f"CREATE TABLE {name} USING parquet AS SELECT 7L AS id")
    writer = spark.range(3).write.format("noop").mode(mode)
    writer = writer.option("path", path) if has_path else writer
    for table in (name, f"{name}_new"):
        with pytest.raises(PySparkException, match="noop"):
            writer.saveAsTable(table)
    assert spark.table(name).collect() == [(7,)]
    assert not spark.catalog.tableExists(f"{name}_new")
    spark.sql(f"DROP TABLE {name}")


def test_a_format_without_a_path_is_no_database(spark):
    assert not spark.catalog.tableExists("rate.x")
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.readStream.table("rate.x").printSchema()


def test_noop_runs_the_query_and_writes_nothing(spark):
    spark.range(3).write.format("noop").clusterBy("id").save()
    spark.range(3).write.format("noop").mode("overwrite").save()
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        spark.range(3).selectExpr("1 / id").write.format("noop").mode("overwrite").save()


def test_the_layout_of_a_delta_table_is_kept_or_named_rightly(spark, path):
    save(frame(spark), path, by=["part"])
    save(frame(spark, NEW), path)
    assert len(list(Path(path, "part=b").iterdir())) == 2
    with pytest.raises(AnalysisException, match="Partition columns do not match"):
        save(frame(spark), path, by=["id"])
    with pytest.raises(PySparkException, match="bucketBy"):
        frame(spark).write.bucketBy(2, "id").saveAsTable("buckets")


def test_overwrite_schema_leaves_an_equal_definition_alone(spark, path):
    for _ in range(2):
        save(frame(spark), path, "overwrite", by=["part"], overwriteSchema=True)
    assert '"metaData"' not in Path(path, "_delta_log", f"{1:020}.json").read_text()
    assert cross_read(path) == OLD


def test_merge_schema_adds_nested_fields_and_widens_where_the_table_allows(spark, path):
    save(spark.sql("SELECT 1 AS n, struct(1 AS a) AS s"), path)
    save(spark.sql("SELECT struct('x' AS b) AS s, 2 AS N"), path, mergeSchema=True)
    assert rows(load(spark, path), "n", "s.a", "s.b") == [(1, 1, None), (2, None, "x")]
    wide = spark.sql("SELECT 9999999999 AS n")
    with pytest.raises(AnalysisException, match="DELTA_FAILED_TO_MERGE_FIELDS"):
        save(wide, path, mergeSchema=True)
    spark.sql(f"ALTER TABLE delta.`{path}` SET TBLPROPERTIES (delta.enableTypeWidening = true)")
    save(wide, path, mergeSchema=True)
    assert rows(load(spark, path), "n") == [(1,), (2,), (9999999999,)]


# To a name


@pytest.mark.parametrize("external", [False, True], ids=["managed", "external"])
@pytest.mark.parametrize("kind", FORMATS)
def test_every_mode_of_save_as_table(spark, db, path, kind, external):
    def write(data, mode=None):
        place = {"path": path} if external else {}
        frame(spark, data).write.saveAsTable(f"{db}.t", kind, mode, "part", **place)
        return rows(spark.table(f"{db}.t"))

    assert write(OLD) == OLD
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_ALREADY_EXISTS"):
        write(NEW)
    assert write(NEW, "ignore") == OLD
    assert write(NEW, "append") == OLD + NEW
    assert write(NEW, "overwrite") == NEW
    assert spark.catalog.getTable(f"{db}.t").tableType == ("EXTERNAL" if external else "MANAGED")
    if kind == "delta":
        assert [c.operation for c in spark.sql(f"DESCRIBE HISTORY {db}.t").collect()] == [
            "CREATE OR REPLACE TABLE AS SELECT",
            "WRITE",
            "CREATE TABLE AS SELECT",
        ]


def test_overwriting_a_delta_table_by_name_keeps_its_definition(spark, db):
    spark.sql(f"""CREATE TABLE {db}.t (id BIGINT NOT NULL, part STRING) USING delta
                  PARTITIONED BY (part) TBLPROPERTIES (team = 'x')""")
    frame(spark).write.mode("overwrite").saveAsTable(f"{db}.t")
    frame(spark, NEW).write.saveAsTable(f"{db}.t", "delta", "overwrite", replaceWhere="part = 'b'")
    assert rows(spark.table(f"{db}.t")) == [(1, "a"), (3, "b")]
    with pytest.raises(AnalysisException, match="schema mismatch"):
        spark.range(1).toDF("n").write.saveAsTable(f"{db}.t", "delta", "overwrite")
    spark.range(1).toDF("n").write.saveAsTable(
        f"{db}.t", "delta", "overwrite", overwriteSchema=True
    )
    detail = spark.sql(f"DESCRIBE DETAIL {db}.t").first()
    assert (detail.properties, detail.partitionColumns) == ({"team": "x"}, [])
    assert spark.table(f"{db}.t").columns == ["n"]


def test_a_new_table_is_held_to_replace_where(spark, db):
    with pytest.raises(AnalysisException, match="DELTA_REPLACE_WHERE_MISMATCH"):
        frame(spark).write.saveAsTable(f"{db}.t", "delta", "overwrite", replaceWhere="id = 1")
    assert not spark.catalog.tableExists(f"{db}.t")


def test_an_overwrite_can_name_a_delta_table_that_has_only_a_path(spark, db, path):
    save(frame(spark), path)
    frame(spark, NEW).write.saveAsTable(f"{db}.t", "delta", "overwrite", path=path)
    assert rows(spark.table(f"{db}.t")) == cross_read(path) == NEW
    assert commits(path) == 2


def test_a_table_keeps_its_format_and_place(spark, db, path):
    frame(spark).write.saveAsTable(f"{db}.t", "delta")
    for mode in ["append", "overwrite"]:
        with pytest.raises(AnalysisException, match="is a delta table, not parquet"):
            frame(spark).write.saveAsTable(f"{db}.t", "parquet", mode)
        with pytest.raises(AnalysisException, match="DELTA_TABLE_LOCATION_MISMATCH"):
            frame(spark).write.saveAsTable(f"{db}.t", "delta", mode, path=path)


def test_overwriting_an_external_table_without_its_path_leaves_its_files(spark, db, path):
    frame(spark).write.saveAsTable(f"{db}.t", "parquet", path=path)
    spark.range(1).write.saveAsTable(f"{db}.t", "json", "overwrite")
    assert rows(spark.table(f"{db}.t")) == [(0,)]
    assert values(pq.read_table(path).to_pylist()) == OLD


@pytest.mark.parametrize("kind", ["delta", "parquet"])
def test_appending_goes_by_name_and_insert_into_by_position(spark, db, kind):
    frame(spark).write.saveAsTable(f"{db}.t", kind)
    frame(spark, [("c", 3)], "part STRING, id INT").write.saveAsTable(f"{db}.t", kind, "append")
    frame(spark, [(4, "d")], "part INT, id STRING").write.insertInto(f"{db}.t")
    assert rows(spark.table(f"{db}.t")) == [*OLD, (3, "c"), (4, "d")]
    frame(spark, NEW).write.insertInto(f"{db}.t", overwrite=True)
    assert rows(spark.table(f"{db}.t")) == NEW


def test_cluster_by(spark, db, path):
    frame(spark).write.format("delta").clusterBy("id").save(path)
    frame(spark).write.format("delta").clusterBy("id").saveAsTable(f"{db}.one")
    frame(spark).writeTo(f"{db}.two").using("delta").clusterBy("id").create()
    save(frame(spark), path, "overwrite", overwriteSchema=True)
    for table in [f"delta.`{path}`", f"{db}.one", f"{db}.two"]:
        assert spark.sql(f"DESCRIBE DETAIL {table}").first().clusteringColumns == ["id"]
    with pytest.raises(AnalysisException, match="Clustering columns do not match"):
        frame(spark).write.clusterBy("part").saveAsTable(f"{db}.one", "delta", "append")


def test_write_to(spark, db):
    name = f"{db}.t"
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
        frame(spark).writeTo(name).using("delta").replace()
    creating = frame(spark).writeTo(name).using("delta").partitionedBy(F.col("part"))
    creating.tableProperty("team", "x").option("userMetadata", "first").create()
    assert spark.sql(f"DESCRIBE DETAIL {name}").first().properties == {"team": "x"}
    frame(spark, [("c", 5)], "part STRING, id INT").writeTo(name).append()
    frame(spark, NEW).writeTo(name).overwritePartitions()
    frame(spark, [(9, "a")]).writeTo(name).overwrite(F.col("part") == "a")
    assert rows(spark.table(name)) == [(3, "b"), (5, "c"), (9, "a")]
    spark.range(1).writeTo(name).using("delta").replace()
    spark.range(2).writeTo(name).using("delta").createOrReplace()
    assert rows(spark.table(name)) == [(0,), (1,)]
    found = spark.sql(f"DESCRIBE HISTORY {name}").collect()
    assert [c.operation for c in found] == [
        "CREATE OR REPLACE TABLE AS SELECT",
        "REPLACE TABLE AS SELECT",
        *["WRITE"] * 3,
        "CREATE TABLE AS SELECT",
    ]
    assert found[-1].userMetadata == "first"
    with pytest.raises(PySparkException, match="not supported"):
        frame(spark).writeTo(f"{db}.b").partitionedBy(F.partitioning.bucket(2, "id")).create()


def test_merge_into(spark, db):
    frame(spark).write.saveAsTable(f"{db}.t", "delta")
    source = frame(spark, [(2, "x"), (3, "y")]).withColumn("extra", F.lit(7))
    (
        source.mergeInto(f"{db}.t", F.col("t.id") == source.id)
        .whenMatched()
        .update({"part": source.part})
        .whenNotMatched()
        .insertAll()
        .whenNotMatchedBySource(F.col("t.id") == 1)
        .delete()
        .withSchemaEvolution()
        .merge()
    )
    assert rows(spark.table(f"{db}.t")) == [(2, "x", None), (3, "y", 7)]
