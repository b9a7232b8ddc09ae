"""What someone does in their first week with Delta Lake, on a bicycle hire fleet.

Expected values, history entries and error classes are those of Delta Lake 4.x on Spark 4.
"""

import json
import time
from datetime import UTC, datetime
from pathlib import Path

import deltalake
import pytest
from delta import DeltaTable, configure_spark_with_delta_pip
from frames import history, load, metrics, rows, save, shown
from pyspark.errors import (
    AnalysisException,
    IllegalArgumentException,
    PySparkException,
    UnsupportedOperationException,
)
from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DoubleType, LongType, StringType, StructField, StructType
from tables import commits, data_files

COLUMNS = ["bike", "model", "dock", "km"]
DDL = "bike BIGINT, model STRING, dock STRING, km DOUBLE"
FLEET = [
    (1, "city", "harbour", 120.5),
    (2, "cargo", "market", 48.0),
    (3, "city", "market", 900.25),
    (4, "tandem", "park", 10.0),
]
NEW = (5, "folding", "park", 0.5)
RETENTION_CHECK = "spark.databricks.delta.retentionDurationCheck.enabled"
MISMATCH = "A schema mismatch detected when writing to the Delta table"


def bikes(spark, *data):
    return spark.createDataFrame(list(data or FLEET), COLUMNS)


def one_commit_per_bike(spark, path, by=()):
    for bike in FLEET:
        save(bikes(spark, bike), path, by=by)


def upsert(spark, path, source):
    target = DeltaTable.forPath(spark, path).alias("old")
    merge = target.merge(source.alias("new"), "old.bike = new.bike")
    return merge.whenMatchedUpdateAll().whenNotMatchedInsertAll()


@pytest.fixture
def fleet(spark, path):
    """The path of a Delta table that holds FLEET in one file, at version 0."""
    save(bikes(spark), path)
    return path


@pytest.fixture
def table(spark, db, fleet):
    """The same table under a catalog name."""
    spark.sql(f"CREATE TABLE IF NOT EXISTS {db}.fleet USING DELTA LOCATION '{fleet}';")
    return f"{db}.fleet"


@pytest.fixture
def csv_file(tmp_path):
    lines = [",".join(map(str, row)) for row in [COLUMNS, *FLEET]]
    (tmp_path / "fleet.csv").write_text("\n".join(lines) + "\n")
    return str(tmp_path / "fleet.csv")


@pytest.fixture
def csv_table(spark, db, csv_file):
    spark.sql(f"""
        CREATE TABLE IF NOT EXISTS {db}.raw (bike INT, model STRING, dock STRING, km DOUBLE)
        USING csv OPTIONS (path '{csv_file}', header 'true', inferSchema 'true', delimiter ',')
    """)
    return f"{db}.raw"


# Starting up, writing and reading


def test_builder_with_the_usual_delta_settings(server, path):
    builder = (
        SparkSession.builder.remote(server)
        .appName("fleet")
        .enableHiveSupport()
        .config("spark.sql.extensions", "io.delta.sql.DeltaSparkSessionExtension")
        .config(
            "spark.sql.catalog.spark_catalog", "org.apache.spark.sql.delta.catalog.DeltaCatalog"
        )
    )
    spark = configure_spark_with_delta_pip(builder).getOrCreate()
    try:
        assert spark.version.startswith("4.")
        save(bikes(spark), path)
        assert rows(load(spark, path)) == FLEET
    finally:
        spark.stop()


def test_write_with_inferred_schema_and_read_back(spark, path):
    bikes(spark).write.format("delta").mode("overwrite").save(path)
    df = spark.read.format("delta").load(path)
    assert df.dtypes == list(zip(COLUMNS, ["bigint", "string", "string", "double"], strict=True))
    assert rows(df) == rows(spark.sql(f"SELECT * FROM delta.`{path}`")) == FLEET
    assert Path(path, "_delta_log", "00000000000000000000.json").is_file()
    other_reader = deltalake.DeltaTable(path).to_pyarrow_table().to_pylist()
    assert sorted(tuple(row.values()) for row in other_reader) == FLEET


def test_write_with_explicit_schema_then_append(spark, path):
    types = [LongType(), StringType(), StringType(), DoubleType()]
    schema = StructType([StructField(n, t, False) for n, t in zip(COLUMNS, types, strict=True)])
    first = spark.createDataFrame(FLEET, schema)
    assert first.schema == schema
    first.write.format("delta").mode("overwrite").save(path)
    spark.createDataFrame([NEW], schema).write.format("delta").mode("append").save(path)
    assert rows(load(spark, path)) == [*FLEET, NEW]
    # A DataFrame's nullability does not become a NOT NULL constraint.
    assert all(field.nullable for field in load(spark, path).schema)


def test_default_mode_and_missing_table_are_errors(spark, fleet):
    with pytest.raises(AnalysisException, match="DELTA_PATH_EXISTS"):
        bikes(spark, NEW).write.format("delta").save(fleet)
    bikes(spark, NEW).write.format("delta").mode("ignore").save(fleet)
    assert rows(load(spark, fleet)) == FLEET
    with pytest.raises(AnalysisException, match=r"PATH_NOT_FOUND|DELTA_PATH_DOES_NOT_EXIST"):
        load(spark, fleet + "_typo").collect()


def test_show(spark, path):
    save(bikes(spark, *FLEET, (0, "electric long-tail cargo", None, 1e7)), path)
    df = load(spark, path).orderBy("bike")
    assert shown(df, 2) == [
        "+----+--------------------+-------+-----+",
        "|bike|               model|   dock|   km|",
        "+----+--------------------+-------+-----+",
        "|   0|electric long-tai...|   NULL|1.0E7|",
        "|   1|                city|harbour|120.5|",
        "+----+--------------------+-------+-----+",
        "only showing top 2 rows",
    ]
    assert shown(df.filter("bike < 2"), truncate=False) == [
        "+----+------------------------+-------+-----+",
        "|bike|model                   |dock   |km   |",
        "+----+------------------------+-------+-----+",
        "|0   |electric long-tail cargo|NULL   |1.0E7|",
        "|1   |city                    |harbour|120.5|",
        "+----+------------------------+-------+-----+",
    ]
    assert shown(df.filter("bike > 9").select("km")) == ["+---+", "| km|", "+---+", "+---+"]


def test_show_vertical(spark, fleet):
    extra = ["map('dock', dock, 'lock', NULL) AS tags", "timestamp'2026-05-04 03:02:01.50' AS seen"]
    df = load(spark, fleet).filter("bike < 3").orderBy("bike").selectExpr("bike", *extra)
    assert shown(df, vertical=True, truncate=False) == [
        "-RECORD 0-------------------------------",
        " bike | 1                               ",
        " tags | {dock -> harbour, lock -> NULL} ",
        " seen | 2026-05-04 03:02:01.5           ",
        "-RECORD 1-------------------------------",
        " bike | 2                               ",
        " tags | {dock -> market, lock -> NULL}  ",
        " seen | 2026-05-04 03:02:01.5           ",
    ]


def test_overwrite_a_table_with_a_filter_of_itself(spark, fleet):
    df = spark.read.format("delta").load(fleet)
    no_tandems = df.filter(F.col("model") != "tandem")
    no_tandems.write.format("delta").mode("overwrite").save(fleet)
    assert rows(load(spark, fleet).select("model").distinct()) == [("cargo",), ("city",)]
    # Built on a DataFrame that is older than the previous overwrite.
    no_tandems.filter(F.col("model") != "cargo").write.format("delta").mode("overwrite").save(fleet)
    assert rows(load(spark, fleet), "bike") == [(1,), (3,)]


# The catalog


def test_databases_and_tables_are_listed(spark, db, csv_table):
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {db}")
    databases = spark.sql("SHOW DATABASES")
    assert databases.columns == ["namespace"]
    assert {("default",), (db,)} <= set(rows(databases))
    assert shown(spark.sql(f"SHOW TABLES FROM {db}")) == [
        "+------------+---------+-----------+",
        "|   namespace|tableName|isTemporary|",
        "+------------+---------+-----------+",
        f"|{db}|      raw|      false|",
        "+------------+---------+-----------+",
    ]
    with pytest.raises(AnalysisException, match="SCHEMA_ALREADY_EXISTS"):
        spark.sql(f"CREATE DATABASE {db.upper()}")
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
        spark.table(f"{db}.absent").collect()


def test_csv_table_and_csv_reader(spark, csv_table, csv_file):
    assert rows(spark.table(csv_table)) == FLEET
    assert spark.table(csv_table).dtypes[0] == ("bike", "int")
    text = spark.read.option("header", "true").csv(csv_file)
    assert text.columns == COLUMNS
    assert rows(text) == [tuple(map(str, bike)) for bike in FLEET]


def test_create_empty_table_then_insert_select(spark, db, path, csv_table):
    create = f"CREATE TABLE IF NOT EXISTS {db}.fleet ({DDL}) USING delta LOCATION '{path}/'"
    spark.sql(create)
    assert rows(spark.table(f"{db}.fleet")) == []
    spark.sql(f"\nINSERT INTO {db}.fleet\nSELECT * FROM {csv_table};\n")
    spark.sql(create)
    assert rows(spark.table(f"{db}.fleet")) == rows(load(spark, path)) == FLEET
    assert rows(spark.read.format("delta").option("versionAsof", 0).load(path)) == []


def test_register_an_existing_path(spark, db, fleet):
    spark.sql(f"USE {db}")
    spark.sql(f"CREATE TABLE IF NOT EXISTS hire\nUSING DELTA\nLOCATION '{fleet}';")
    per_dock = "SELECT dock, COUNT(*) AS bikes FROM hire GROUP BY dock;"
    assert rows(spark.sql(per_dock)) == [("harbour", 1), ("market", 2), ("park", 1)]
    save(bikes(spark, NEW), fleet)  # a write by path is seen by name at once
    assert rows(spark.sql(per_dock))[-1] == ("park", 2)
    assert spark.table(f"{db.title()}.HIRE").count() == 5
    spark.sql("DROP TABLE hire")
    assert load(spark, fleet).count() == 5  # an external table keeps its files


# UPDATE, DELETE and MERGE


def test_update_and_delete_in_python(spark, fleet):
    table = DeltaTable.forPath(spark, fleet)
    table.update(condition="dock = 'market'", set={"km": "km * 2"})
    table.update(F.col("bike") == 1, {"dock": F.lit("depot")})
    table.delete(condition="km < 50")
    assert [tuple(row) for row in table.toDF().orderBy("bike").collect()] == [
        (1, "city", "depot", 120.5),
        (2, "cargo", "market", 96.0),
        (3, "city", "market", 1800.5),
    ]


def test_update_and_delete_in_sql(spark, table):
    updated = spark.sql(f"UPDATE {table}\nSET dock = 'depot'\nWHERE model = 'city';")
    assert updated.first().asDict() == {"num_affected_rows": 2}
    assert rows(spark.sql(f"DELETE FROM {table} WHERE bike = 4 AND dock = 'depot';")) == [(0,)]
    assert rows(spark.sql(f"DELETE FROM {table} WHERE bike = 3 AND dock = 'depot';")) == [(1,)]
    assert rows(spark.table(table), "bike", "dock") == [(1, "depot"), (2, "market"), (4, "park")]


def test_failed_update_changes_nothing(spark, fleet):
    with pytest.raises(PySparkException, match="DIVIDE_BY_ZERO"):
        DeltaTable.forPath(spark, fleet).update(set={"km": "km / (bike - 3)"})
    assert rows(load(spark, fleet)) == FLEET
    assert commits(fleet) == 1


def test_merge_upsert_can_be_repeated(spark, fleet):
    moved = (2, "cargo", "park", 61.0)
    for updated, inserted in [(1, 1), (2, 0)]:
        result = upsert(spark, fleet, bikes(spark, moved, NEW)).execute()
        assert result.first().asDict() == {
            "num_affected_rows": 2,
            "num_updated_rows": updated,
            "num_deleted_rows": 0,
            "num_inserted_rows": inserted,
        }
        assert rows(load(spark, fleet)) == [FLEET[0], moved, *FLEET[2:], NEW]


def test_merge_with_condition_and_column_map(spark, fleet):
    readings = spark.createDataFrame([(1, 130.0), (3, 5.0), (9, 1.0)], ["bike", "km"])
    (
        DeltaTable.forPath(spark, fleet)
        .alias("t")
        .merge(readings.alias("s"), "t.bike = s.bike")
        .whenMatchedUpdate(condition="s.km > t.km", set={"km": "s.km"})
        .whenNotMatchedInsert(values={"bike": "s.bike", "model": "'unknown'"})
        .execute()
    )
    expected = [(1, "city", "harbour", 130.0), *FLEET[1:], (9, "unknown", None, None)]
    assert rows(load(spark, fleet)) == expected


def test_merge_mirrors_the_source(spark, fleet):
    upsert(spark, fleet, bikes(spark, FLEET[2], NEW)).whenNotMatchedBySourceDelete().execute()
    assert rows(load(spark, fleet)) == [FLEET[2], NEW]
    assert metrics(history(spark, fleet)[0], "numTargetRowsNotMatchedBySourceDeleted") == [3]


def test_merge_refuses_two_source_rows_for_one_target_row(spark, fleet):
    twice = bikes(spark, (1, "city", "park", 1.0), (1, "city", "depot", 2.0))
    with pytest.raises(UnsupportedOperationException, match="DELTA_MULTIPLE_SOURCE_ROW_MATCHING"):
        upsert(spark, fleet, twice).execute()
    assert rows(load(spark, fleet)) == FLEET


def test_merge_rewrites_only_the_files_it_matches(spark, path):
    one_commit_per_bike(spark, path)
    before = set(load(spark, path).inputFiles())
    spark.sql(f"""
        MERGE INTO delta.`{path}` AS t USING (SELECT 2 AS bike, 50.0 AS km) AS s ON t.bike = s.bike
        WHEN MATCHED THEN UPDATE SET km = s.km
    """)
    assert rows(load(spark, path), "km") == [(10.0,), (50.0,), (120.5,), (900.25,)]
    assert len(before & set(load(spark, path).inputFiles())) == 3


# History and time travel


def test_describe_history(spark, db, path, csv_table):
    spark.sql(f"CREATE TABLE {db}.fleet ({DDL}) USING delta LOCATION '{path}'")
    spark.sql(f"INSERT INTO {db}.fleet SELECT * FROM {csv_table}")
    save(load(spark, path).filter("km > 100"), path, "overwrite")
    df = spark.sql(f"DESCRIBE HISTORY {db}.fleet;")
    assert " ".join(df.columns) == (
        "version timestamp userId userName operation operationParameters job notebook clusterId "
        "readVersion isolationLevel isBlindAppend operationMetrics userMetadata engineInfo"
    )
    overwrite, insert, create = found = df.collect()
    assert [(c.version, c.operation, c.readVersion, c.isBlindAppend) for c in found] == [
        (2, "WRITE", 1, False),
        (1, "WRITE", 0, True),
        (0, "CREATE TABLE", None, True),
    ]
    assert create.timestamp < insert.timestamp < overwrite.timestamp
    assert all(c.isolationLevel == "Serializable" and c.engineInfo for c in found)
    assert {(c.userId, c.job, c.notebook, c.userMetadata) for c in found} == {(None,) * 4}
    assert overwrite.operationParameters == {"mode": "Overwrite", "partitionBy": "[]"}
    assert insert.operationParameters == {"mode": "Append", "partitionBy": "[]"}
    assert create.operationParameters == {
        "partitionBy": "[]",
        "clusterBy": "[]",
        "description": None,
        "isManaged": "false",
        "properties": "{}",
    }
    assert create.operationMetrics == {}
    assert metrics(insert, "numFiles", "numOutputRows") == [1, 4]
    assert metrics(overwrite, "numFiles", "numOutputRows") == [1, 2]
    written = sum(Path(path, name).stat().st_size for name in data_files(path))
    assert sum(metrics(c, "numOutputBytes")[0] for c in (insert, overwrite)) == written
    text = [line.rstrip() for line in shown(df, vertical=True, truncate=False)]
    assert len(text) == 3 * 16
    assert text[1] == " version             | 2"
    assert text[6] == " operationParameters | {mode -> Overwrite, partitionBy -> []}"


def test_history_of_row_changes(spark, fleet):
    table = DeltaTable.forPath(spark, fleet)
    table.update("model = 'city'", {"km": "0"})
    table.delete("bike = 4")
    upsert(spark, fleet, bikes(spark, FLEET[0], NEW)).execute()
    assert shown(table.history().select("version", "operation"), truncate=False)[3:-1] == [
        "|3      |MERGE    |",
        "|2      |DELETE   |",
        "|1      |UPDATE   |",
        "|0      |WRITE    |",
    ]
    merge, delete, update = table.history(3).collect()
    assert metrics(update, "numUpdatedRows", "numCopiedRows", "numRemovedFiles") == [2, 2, 1]
    assert metrics(delete, "numDeletedRows", "numCopiedRows", "numRemovedFiles") == [1, 3, 1]
    counted = ["numSourceRows", "numTargetRowsUpdated", "numTargetRowsInserted"]
    assert metrics(merge, *counted) == [2, 1, 1]
    assert "bike" in json.loads(delete.operationParameters["predicate"])[0]
    assert json.loads(merge.operationParameters["matchedPredicates"]) == [{"actionType": "update"}]


def test_time_travel_by_version(spark, db, fleet, table):
    save(bikes(spark, NEW), fleet)
    save(bikes(spark, NEW), fleet, "overwrite")
    for version, expected in enumerate([FLEET, [*FLEET, NEW], [NEW]]):
        assert rows(load(spark, fleet, versionAsOf=version)) == expected
        assert rows(load(spark, fleet, versionAsof=version)) == expected
        assert rows(spark.read.option("versionAsOf", version).table(table)) == expected
        assert rows(spark.sql(f"SELECT * FROM {table} VERSION AS OF {version};")) == expected


@pytest.mark.parametrize("separator", [" ", "T"], ids=["space", "T"])
def test_time_travel_by_timestamp(spark, db, fleet, table, separator):
    time.sleep(1.1)
    between = datetime.now(UTC).strftime(f"%Y-%m-%d{separator}%H:%M:%S")
    time.sleep(0.1)
    save(bikes(spark, NEW), fleet)
    reader = spark.read.format("delta").option("timestampAsOf", between)
    assert rows(reader.load(fleet)) == FLEET
    assert rows(spark.read.format("delta").option("timestampAsOf", between).table(table)) == FLEET
    assert rows(spark.sql(f"SELECT * FROM {db.title()}.fleet TIMESTAMP AS OF '{between}'")) == FLEET


def test_time_travel_out_of_range(spark, fleet):
    for option, error in [
        ({"versionAsOf": 7}, r"Available versions: \[0, 0\]"),
        ({"timestampAsOf": "2001-01-01"}, "DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION"),
        ({"timestampAsOf": "2999-01-01"}, "DELTA_TIMESTAMP_GREATER_THAN_COMMIT"),
    ]:
        with pytest.raises(AnalysisException, match=error):
            load(spark, fleet, **option).collect()


# Schema enforcement and evolution


def test_append_fills_missing_columns_with_null(spark, fleet):
    save(spark.createDataFrame([("bmx", 6)], ["model", "bike"]), fleet)
    save(spark.createDataFrame([(7, "road")], ["bike", "model"]), fleet, mergeSchema="true")
    assert rows(load(spark, fleet)) == [*FLEET, (6, "bmx", None, None), (7, "road", None, None)]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_extra_column_needs_merge_schema(spark, fleet, table, mode):
    wider = spark.table(table).withColumn("gears", F.lit(3))
    with pytest.raises(AnalysisException, match=MISMATCH) as refused:
        wider.write.format("delta").mode(mode).save(fleet)
    for hint in ["mergeSchema", "Table schema:", "Data schema:", "gears: integer"]:
        assert hint in str(refused.value)
    assert ("overwriteSchema" in str(refused.value)) == (mode == "overwrite")
    assert commits(fleet) == 1
    wider.write.format("delta").mode(mode).option("mergeSchema", "true").save(fleet)
    kept = [(None, 4)] if mode == "append" else []
    assert rows(spark.table(table).groupBy("gears").count()) == [*kept, (3, 4)]
    assert load(spark, fleet, versionAsOf=0).columns == COLUMNS


def test_changed_type_needs_overwrite_schema(spark, fleet):
    retyped = spark.createDataFrame([(1, "far")], ["bike", "km"])
    for options in [{}, {"mergeSchema": "true"}]:
        with pytest.raises(AnalysisException, match="DELTA_FAILED_TO_MERGE_FIELDS"):
            save(retyped, fleet, **options)
    save(retyped, fleet, "overwrite", by=["bike"], overwriteSchema="true")
    assert load(spark, fleet).dtypes == [("bike", "bigint"), ("km", "string")]
    assert rows(load(spark, fleet)) == [(1, "far")]
    assert Path(fleet, "bike=1").is_dir()


def test_auto_merge_setting(spark, fleet):
    geared = bikes(spark, NEW).withColumn("gears", F.lit(7))
    upsert(spark, fleet, geared).execute()
    assert load(spark, fleet).columns == COLUMNS  # MERGE ignores the extra column by default
    spark.conf.set("spark.databricks.delta.schema.autoMerge.enabled", "true")
    upsert(spark, fleet, geared).execute()
    save(bikes(spark, (6, "bmx", "park", 2.0)).withColumn("bell", F.lit(True)), fleet)
    found = rows(load(spark, fleet), "bike", "gears", "bell")
    assert found[3:] == [(4, None, None), (5, 7, None), (6, None, True)]


def test_replace_where(spark, path):
    save(bikes(spark), path, by=["dock"])
    save(bikes(spark, NEW), path, "overwrite", replaceWhere="dock = 'park'")
    assert rows(load(spark, path)) == [*FLEET[:3], NEW]
    serviced = (3, "city", "market", 500.0)
    save(bikes(spark, serviced), path, "overwrite", replaceWhere="km >= 500")
    assert rows(load(spark, path)) == [*FLEET[:2], serviced, NEW]


def test_replace_where_refusals(spark, fleet):
    with pytest.raises(AnalysisException, match="DELTA_REPLACE_WHERE_MISMATCH"):
        save(bikes(spark, NEW), fleet, "overwrite", replaceWhere="dock = 'market'")
    wider = bikes(spark, NEW).withColumn("gears", F.lit(1))
    with pytest.raises(AnalysisException, match=MISMATCH):
        save(wider, fleet, "overwrite", replaceWhere="dock = 'park'", overwriteSchema="true")
    assert rows(load(spark, fleet)) == FLEET


# OPTIMIZE and VACUUM


def test_optimize(spark, path):
    one_commit_per_bike(spark, path)
    result = spark.sql(f"OPTIMIZE delta.`{path}`").first()
    assert result.path.endswith(path)
    assert (result.metrics.numFilesRemoved, result.metrics.numFilesAdded) == (4, 1)
    assert len(load(spark, path).inputFiles()) == 1
    assert rows(load(spark, path)) == rows(load(spark, path, versionAsOf=3)) == FLEET
    assert spark.sql(f"OPTIMIZE delta.`{path}`").first().metrics.numFilesAdded == 0
    last = history(spark, path)[0]  # the second run had nothing to commit
    assert (last.version, last.operation) == (4, "OPTIMIZE")
    assert metrics(last, "numRemovedFiles", "numAddedFiles") == [4, 1]


def test_optimize_zorder(spark, fleet, table):
    for target, columns in [(f"delta.`{fleet}`", ["dock"]), (table, ["bike", "km"])]:
        save(bikes(spark, NEW), fleet)
        spark.sql(f"\nOPTIMIZE {target}\nZORDER BY ({', '.join(columns)})\n")
        assert json.loads(history(spark, fleet)[0].operationParameters["zOrderBy"]) == columns
        assert len(load(spark, fleet).inputFiles()) == 1
    assert rows(spark.table(table)) == [*FLEET, NEW, NEW]


def test_optimize_one_partition(spark, db, path):
    one_commit_per_bike(spark, path, by=["dock"])
    save(bikes(spark, NEW), path)
    spark.sql(f"CREATE TABLE {db}.fleet USING delta LOCATION '{path}'")
    spark.sql(f"OPTIMIZE {db}.fleet WHERE dock = 'market'")
    folders = sorted(Path(f).parent.name for f in load(spark, path).inputFiles())
    assert folders == ["dock=harbour", "dock=market", "dock=park", "dock=park"]
    with pytest.raises(IllegalArgumentException, match="DELTA_ZORDERING_ON_PARTITION_COLUMN"):
        spark.sql(f"OPTIMIZE {db}.fleet ZORDER BY (dock)")


def test_optimize_refusals(spark, fleet, table):
    with pytest.raises(AnalysisException, match=r"DELTA_NON_PARTITION_COLUMN_REFERENCE.*'model'"):
        spark.sql(f"OPTIMIZE {table} WHERE model = 'city'")
    with pytest.raises(IllegalArgumentException, match=r"ZORDERING_COLUMN_DOES_NOT_EXIST.*colour"):
        spark.sql(f"OPTIMIZE {table} ZORDER BY (colour, bike)")
    assert commits(fleet) == 1


def test_vacuum_keeps_recent_files(spark, fleet, table):
    save(bikes(spark, NEW), fleet, "overwrite")
    for statement in [f"VACUUM {table}", f"VACUUM delta.`{fleet}` RETAIN 168 HOURS"]:
        assert spark.sql(statement).first().path.endswith(fleet)
    assert spark.conf.get(RETENTION_CHECK) == "true"
    with pytest.raises(IllegalArgumentException, match="DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT"):
        spark.sql(f"VACUUM {table} RETAIN 0 HOURS")
    assert rows(load(spark, fleet, versionAsOf=0)) == FLEET


def test_vacuum_dry_run_then_for_real(spark, fleet, table):
    old = data_files(fleet)
    save(bikes(spark, NEW), fleet, "overwrite")
    both = data_files(fleet)
    spark.conf.set(RETENTION_CHECK, "false")
    listed = spark.sql(f"VACUUM {table} RETAIN 0 HOURS DRY RUN").collect()
    assert {Path(row.path).name for row in listed} == old
    assert (data_files(fleet), commits(fleet)) == (both, 2)
    spark.sql(f"VACUUM {table} RETAIN 0 HOURS")
    assert data_files(fleet) == both - old
    assert rows(spark.table(table)) == [NEW]
    assert [c.operation for c in history(spark, fleet)[:2]] == ["VACUUM END", "VACUUM START"]
    with pytest.raises(PySparkException, match="FAILED_READ_FILE") as gone:
        load(spark, fleet, versionAsOf=0).collect()
    assert old.pop() in str(gone.value)


def test_vacuum_retain_days(spark, fleet, table):
    """A bayou extension: Delta's own grammar has only HOURS."""
    save(bikes(spark, NEW), fleet, "overwrite")
    assert rows(spark.sql(f"VACUUM {table} RETAIN 7 DAYS DRY RUN")) == []
    with pytest.raises(IllegalArgumentException, match="DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT"):
        spark.sql(f"VACUUM {table} RETAIN 2 DAYS DRY RUN")
    spark.conf.set(RETENTION_CHECK, "false")
    assert rows(spark.sql(f"VACUUM {table} RETAIN 2 DAYS DRY RUN")) == []


def test_retention_table_property(spark, db, path):
    """RETAIN is honoured as documented, though Delta's 4.4 source ignores any value but 0."""
    key = "delta.deletedFileRetentionDuration"
    spark.sql(f"""
        CREATE TABLE IF NOT EXISTS {db}.brief ({DDL}) USING delta LOCATION '{path}/'
        TBLPROPERTIES ('{key}' = 'interval 2 days');
    """)
    assert dict(rows(spark.sql(f"SHOW TBLPROPERTIES {db}.brief")))[key] == "interval 2 days"
    spark.sql(f"VACUUM {db}.brief RETAIN 48 HOURS")
    with pytest.raises(IllegalArgumentException, match="DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT"):
        spark.sql(f"VACUUM {db}.brief RETAIN 47 HOURS")


# From Parquet to Delta


def test_parquet_save_as_table(spark, db, path):
    for df in [bikes(spark, NEW), bikes(spark)]:
        writer = df.write.mode("overwrite").format("parquet").partitionBy("model")
        writer.option("path", path + "/").saveAsTable(f"{db}.plain")
    assert spark.table(f"{db}.plain").columns == ["bike", "dock", "km", "model"]
    assert rows(spark.table(f"{db}.plain"), *COLUMNS) == FLEET
    folders = sorted(f.name for f in Path(path).iterdir() if f.is_dir())
    assert folders == ["model=cargo", "model=city", "model=tandem"]


def test_convert_to_delta(spark, db, path, csv_file):
    text = spark.read.option("header", "true").csv(csv_file)
    text.write.mode("overwrite").format("parquet").option("path", path).saveAsTable(f"{db}.plain")
    files = data_files(path)
    for _ in range(2):  # the second time does nothing
        spark.sql(f"\nCONVERT TO DELTA\nparquet.`{path}/`\n")
    assert data_files(path) == files
    assert rows(load(spark, path)) == [tuple(map(str, bike)) for bike in FLEET]
    (convert,) = history(spark, path)
    assert convert.operation == "CONVERT"
    assert metrics(convert, "numConvertedFiles") == [len(files)]


def test_convert_partitioned_to_delta(spark, db, path):
    writer = bikes(spark).withColumnRenamed("dock", "Dock").write.mode("overwrite")
    writer.format("parquet").partitionBy("Dock").option("path", path).saveAsTable(f"{db}.plain")
    with pytest.raises(AnalysisException, match="Expecting 0 partition column"):
        spark.sql(f"CONVERT TO DELTA parquet.`{path}`")
    spark.sql(f"CONVERT TO DELTA parquet.`{path}/` PARTITIONED BY (Dock STRING)")
    assert load(spark, path).columns == ["bike", "model", "km", "Dock"]
    spark.sql(f"DELETE FROM delta.`{path}` WHERE dock = 'market'")
    assert rows(load(spark, path), *COLUMNS) == [FLEET[0], FLEET[3]]
    assert deltalake.DeltaTable(path).metadata().partition_columns == ["Dock"]
