"""Delta Lake on Spark and bayou take turns writing, once with each going first.

A third table gets the same statements from Spark alone, and both engines must read from the two
shared ones what Spark reads from that. `scripts/test-spark` runs this.
"""

import json
import os
import subprocess
from dataclasses import dataclass, field

import pytest
from pyspark.sql import SparkSession

COLUMNS = "id INT, note STRING, info STRUCT<a: INT, b: STRING>, p INT"
ROWS = """SELECT CAST(id AS INT) AS id, concat('n', id) AS note,
    named_struct('a', CAST(id AS INT), 'b', 'x') AS info, CAST(id % 2 AS INT) AS p FROM range({})"""
INSERT = f"INSERT INTO {{t}} BY NAME {ROWS.format('0, 20')}"
UPDATE = "UPDATE {t} SET note = 'new', info.a = -1 WHERE id % 5 = 1"
DELETE = "DELETE FROM {t} WHERE id % 7 = 3"
MERGE = f"""MERGE INTO {{t}} t USING ({ROWS.format("15, 25")}) s ON t.id = s.id
    WHEN MATCHED AND s.id = 16 THEN DELETE WHEN MATCHED THEN UPDATE SET note = 'merged', p = 2
    WHEN NOT MATCHED THEN INSERT (id, note, info, p) VALUES (s.id, s.note, s.info, s.p)"""
DML = [INSERT, UPDATE, DELETE, MERGE]


@dataclass
class Case:
    properties: dict = field(default_factory=dict)
    columns: str = COLUMNS
    layout: str = "PARTITIONED BY (p)"
    steps: list = field(default_factory=lambda: DML)
    query: str = "SELECT * FROM {t}"


def alter(change):
    return f"ALTER TABLE {{t}} {change}"


def mapping(mode):
    steps = [*DML, alter("RENAME COLUMN note TO `the note`"), alter("DROP COLUMN info.b")]
    return Case({"columnMapping.mode": mode}, steps=steps)


VECTORS = {"enableDeletionVectors": "true"}
CHANGES = "SELECT id, note, p, _change_type FROM table_changes_by_path('{path}', 0)"
CASES = {
    "plain": Case({"checkpointInterval": "2"}, steps=[*DML, "OPTIMIZE {t} ZORDER BY (id)"]),
    "types": Case(
        columns=f"{COLUMNS}, d DECIMAL(1, 0), w DECIMAL(30, 4), ts TIMESTAMP, "
        "m MAP<STRING, ARRAY<DATE>>",
        steps=[
            INSERT,
            "UPDATE {t} SET d = 7, w = 1.5, ts = '1500-01-01', "
            "m = map('k', array(DATE'1500-01-01'))",
            DELETE,
        ],
    ),
    "deletionVectors": Case(VECTORS, steps=[*DML, "REORG TABLE {t} APPLY (PURGE)"]),
    "columnMapping-name": mapping("name"),
    "columnMapping-id": mapping("id"),
    "changeDataFeed": Case({"enableChangeDataFeed": "true", **VECTORS}, query=CHANGES),
    "v2Checkpoint": Case({"checkpointPolicy": "v2", "checkpointInterval": "2"}),
    "inCommitTimestamp": Case({"enableInCommitTimestamps": "true"}),
    "rowTracking": Case({"enableRowTracking": "true"}, steps=[*DML, "OPTIMIZE {t}"]),
    "clustering": Case(
        layout="CLUSTER BY (id)", steps=[INSERT, "OPTIMIZE {t}", MERGE, "OPTIMIZE {t}"]
    ),
    "typeWidening": Case(
        {"enableTypeWidening": "true"},
        steps=[INSERT, alter("ALTER COLUMN info.a TYPE BIGINT"), UPDATE, DELETE],
    ),
    "checkConstraints": Case(steps=[alter("ADD CONSTRAINT known CHECK (id >= 0)"), INSERT, MERGE]),
    "allowColumnDefaults": Case(
        {"feature.allowColumnDefaults": "supported"},
        columns=f"{COLUMNS}, state STRING DEFAULT 'open'",
        steps=[INSERT, alter("ALTER COLUMN state SET DEFAULT 'late'"), MERGE],
    ),
    "timestampNtz": Case(
        columns=f"{COLUMNS}, at TIMESTAMP_NTZ",
        steps=[INSERT, "UPDATE {t} SET at = TIMESTAMP_NTZ'2024-03-31 02:30:00.000001'", DELETE],
    ),
    "variantType": Case(
        columns=f"{COLUMNS}, v VARIANT",
        steps=[INSERT, "UPDATE {t} SET v = parse_json(to_json(info)) WHERE id > 2", DELETE],
    ),
    "restore": Case(VECTORS, steps=[INSERT, DELETE, "RESTORE {t} VERSION AS OF 1", UPDATE]),
}


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    settings = {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.ui.enabled": "false",
    }
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture
def engines(spark, tmp_path):
    """For each engine, a function from a statement and a table's path to rows."""

    def text(sql, path):
        return sql.replace("{t}", f"delta.`{path}`").replace("{path}", str(path))

    def on_spark(sql, path):
        return [tuple(row) for row in spark.sql(text(sql, path)).collect()]

    def on_bayou(sql, path):
        command = [os.environ["BAYOU"], "sql", "--warehouse", tmp_path / "warehouse"]
        command += ["--conf", "spark.sql.session.timeZone=UTC", "--format", "json"]
        done = subprocess.run([*command, "-e", text(sql, path)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return [tuple(json.loads(line).values()) for line in done.stdout.splitlines()]

    return on_bayou, on_spark


def shown(query):
    return f"SELECT CAST(struct(*) AS STRING) AS row FROM ({query}) ORDER BY row"


@pytest.mark.parametrize("name", CASES)
def test_either_engine_carries_on_from_the_other(engines, tmp_path, name):
    case, (bayou, spark) = CASES[name], engines
    properties = ", ".join(f"'delta.{key}' = '{value}'" for key, value in case.properties.items())
    create = f"CREATE TABLE {{t}} ({case.columns}) USING delta {case.layout}"
    create += f" TBLPROPERTIES ({properties})" if properties else ""
    own, shared = tmp_path / "own", [tmp_path / "bayou-first", tmp_path / "spark-first"]
    for turn, statement in enumerate([create, *case.steps]):
        spark(statement, own)
        for first, path in enumerate(shared):
            engines[(turn + first) % 2](statement, path)
    expected = spark(shown(case.query), own)
    assert expected
    for path in shared:
        assert spark(shown(case.query), path) == expected
        assert bayou(shown(case.query), path) == expected


def test_rows_keep_their_ids_through_bayous_rewrites(engines, tmp_path):
    bayou, spark = engines
    path, ids = tmp_path / "t", "SELECT id, _metadata.row_id, _metadata.row_commit_version FROM {t}"
    tracked = "TBLPROPERTIES ('delta.enableRowTracking' = 'true')"
    bayou(
        f"CREATE TABLE {{t}} ({COLUMNS}) USING delta PARTITIONED BY (p) {tracked}; {INSERT}", path
    )
    before = {key: row_id for key, row_id, _ in spark(ids, path)}
    bayou(f"{UPDATE}; {alter('SET TBLPROPERTIES (delta.enableDeletionVectors = true)')}", path)
    bayou(f"{MERGE}; OPTIMIZE {{t}}", path)
    after = spark(ids, path)
    assert len({row_id for _, row_id, _ in after}) == len(after) == 24
    for key, row_id, version in after:
        assert before.get(key, row_id) == row_id
        assert version == (4 if key >= 15 else 2 if key % 5 == 1 else 1)


def test_spark_carries_on_with_generated_and_identity_columns(engines, tmp_path):
    bayou, spark = engines
    path, insert = tmp_path / "t", "INSERT INTO {t} (n) VALUES (1), (2)"
    key = "key BIGINT GENERATED ALWAYS AS IDENTITY (START WITH 10 INCREMENT BY 5)"
    bayou(
        f"CREATE TABLE {{t}} ({key}, n INT, twice INT GENERATED ALWAYS AS (n * 2)) USING delta",
        path,
    )
    for engine in (bayou, spark, bayou):
        engine(insert, path)
        engine("UPDATE {t} SET n = n + 1", path)
    query = "SELECT count(DISTINCT key), count_if(key % 5 = 0 AND twice = n * 2), sum(n) FROM {t}"
    assert spark(query, path) == bayou(query, path) == [(6, 6, 21)]


def test_spark_reads_clones_and_a_table_whose_feature_was_dropped(engines, tmp_path):
    bayou, spark = engines
    source, vectors = tmp_path / "source", "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')"
    spark(f"CREATE TABLE {{t}} USING delta {vectors} AS {ROWS.format(20)}", source)
    spark(DELETE, source)
    expected = spark(shown("SELECT * FROM {t}"), source)
    for depth in ("SHALLOW", "DEEP"):
        bayou(f"CREATE TABLE {{t}} {depth} CLONE delta.`{source}`", tmp_path / depth)
    bayou(alter("DROP FEATURE deletionVectors"), source)
    for path in (tmp_path / "SHALLOW", tmp_path / "DEEP", source):
        assert spark(shown("SELECT * FROM {t}"), path) == expected
