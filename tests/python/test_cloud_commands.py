"""Commands on MinIO and Azurite, with deltalake as the other engine."""

import json
from concurrent.futures import ThreadPoolExecutor

import clouds
import pyarrow as pa
import pytest
from deltalake import write_deltalake

NO_RETENTION = "spark.databricks.delta.retentionDurationCheck.enabled=false"


def test_a_table_is_changed_compacted_restored_and_vacuumed(cloud, sql):
    table = f"delta.`{cloud.url}/t`"
    sql(
        f"""CREATE TABLE {table} USING delta PARTITIONED BY (p)
              TBLPROPERTIES (delta.checkpointInterval = 3)
              AS SELECT * FROM VALUES (1, 'a b'), (2, 'a b'), (3, '50%/+é') v(id, p);
            INSERT INTO {table} VALUES (4, 'a b');
            UPDATE {table} SET id = 10 WHERE id = 1;
            DELETE FROM delta.`{cloud.other_url}/t` WHERE id = 2;
            MERGE INTO {table} t USING (SELECT 5 id, 'c' p) s ON t.id = s.id
              WHEN NOT MATCHED THEN INSERT *;
            OPTIMIZE {table};
            DELETE FROM {table};
            RESTORE {table} TO VERSION AS OF 5;
            VACUUM {table} RETAIN 0 HOURS""",
        conf=NO_RETENTION,
    )
    assert cloud.rows("t") == [(3, "50%/+é"), (4, "a b"), (5, "c"), (10, "a b")]
    assert len([key for key in cloud.names() if "_delta_log" not in key]) == 3
    assert cloud.names("t/_delta_log/_last_checkpoint")
    assert sql(f"SELECT sum(id) n FROM {table}") == [{"n": 22}]


def test_deletion_vectors_and_the_change_feed_are_kept_in_the_bucket(cloud, sql):
    table = f"delta.`{cloud.url}/t`"
    options = {"delta.enableChangeDataFeed": "true"}
    rows, reach = pa.table({"id": [1, 2, 3]}), cloud.reader_options()
    write_deltalake(f"{cloud.url}/t", rows, configuration=options, storage_options=reach)
    found = sql(f"""ALTER TABLE {table} SET TBLPROPERTIES (delta.enableDeletionVectors = true);
        DELETE FROM {table} WHERE id = 2;
        SELECT (SELECT sum(id) FROM {table}) kept, id gone FROM table_changes('{table}', 2)""")
    assert found == [{"kept": 4, "gone": 2}]
    assert cloud.names("t/deletion_vector_")


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_folders_are_written_overwritten_and_read_by_glob(cloud, sql, kind):
    found = sql(f"""CREATE TABLE f USING {kind} PARTITIONED BY (p) LOCATION '{cloud.url}/d/f1'
          AS SELECT id, id % 2 p FROM range(6);
        INSERT OVERWRITE f PARTITION (p = 1) VALUES (7);
        SELECT (SELECT sum(id) FROM f) total, count(*) odd FROM {kind}.`{cloud.url}/d/f*/p=[1]`""")
    assert found == [{"total": 13, "odd": 1}]
    sql(f"SELECT * FROM {kind}.`{cloud.url}/d/f`", error="PATH_NOT_FOUND")


def test_a_missing_table_is_told_from_a_folder_that_is_no_table(cloud, sql):
    sql(f"CREATE TABLE f USING parquet LOCATION '{cloud.url}/f' AS SELECT 1 id")
    sql(f"SELECT * FROM delta.`{cloud.url}/f`", error="DELTA_TABLE_NOT_FOUND")
    sql(f"SELECT * FROM delta.`{cloud.url}/absent`", error="PATH_NOT_FOUND")


def test_parquet_is_converted_and_its_manifest_lists_urls(cloud, sql):
    url = f"{cloud.url}/t"
    sql(f"""CREATE TABLE f USING parquet LOCATION '{url}' AS SELECT 1 id;
            CONVERT TO DELTA parquet.`{url}`;
            GENERATE symlink_format_manifest FOR TABLE delta.`{url}`""")
    assert cloud.rows("t") == [(1,)]
    [file] = cloud.names("t/part-")
    assert cloud.read("t/_symlink_format_manifest/manifest").decode() == f"{cloud.url}/{file}\n"


def test_clones_cross_buckets_clouds_and_the_local_disk(s3, azure, sql, path, monkeypatch):
    clouds.export(monkeypatch, s3.environment() | azure.environment())
    other, source = clouds.S3(s3.port), f"delta.`{s3.other_url}/t`"
    found = sql(
        f"""CREATE TABLE {source} USING delta TBLPROPERTIES (delta.enableDeletionVectors = true)
              AS SELECT id FROM range(4);
            DELETE FROM {source} WHERE id = 3;
            CREATE TABLE delta.`{other.url}/t` SHALLOW CLONE {source};
            CREATE TABLE delta.`{path}` SHALLOW CLONE delta.`{other.url}/t`;
            CREATE TABLE delta.`{azure.url}/t` DEEP CLONE delta.`{path}`;
            UPDATE delta.`{other.url}/t` SET id = 10 WHERE id = 0;
            OPTIMIZE delta.`{other.url}/t`;
            VACUUM delta.`{other.url}/t` RETAIN 0 HOURS;
            SELECT (SELECT sum(id) FROM delta.`{other.url}/t`) changed,
              (SELECT sum(id) FROM delta.`{path}`) local,
              sum(id) deep FROM delta.`{azure.url}/t`""",
        conf=NO_RETENTION,
    )
    assert found == [{"changed": 13, "local": 3, "deep": 3}]


def test_a_table_in_a_bucket_cannot_list_a_local_file(s3, sql, path, monkeypatch):
    clouds.export(monkeypatch, s3.environment())
    sql(f"CREATE TABLE delta.`{path}` USING delta AS SELECT 1 id")
    clone = f"CREATE TABLE delta.`{s3.url}/t` SHALLOW CLONE delta.`{path}`"
    sql(clone, error="UNSUPPORTED_FILE_SYSTEM")
    assert s3.names() == []


def test_a_file_is_one_file_under_either_scheme(s3, sql, monkeypatch):
    clouds.export(monkeypatch, s3.environment())
    table = f"delta.`{s3.url}/t`"
    sql(f"CREATE TABLE {table} USING delta AS SELECT 1 id; INSERT INTO {table} VALUES (2)")
    lines = s3.read(f"t/_delta_log/{0:020}.json").splitlines()
    [add] = [action["add"] for action in map(json.loads, lines) if "add" in action]
    remove = {"path": f"{s3.other_url}/t/{add['path']}", "dataChange": True}
    s3.write(f"t/_delta_log/{2:020}.json", json.dumps({"remove": remove}).encode())
    assert sql(f"TABLE {table}") == [{"id": 2}]


def test_the_folder_markers_of_other_tools_are_not_files(s3, sql, monkeypatch):
    clouds.export(monkeypatch, s3.environment())
    s3.files.create_dir(f"{s3.name}/t")
    sql(f"CREATE TABLE delta.`{s3.url}/t` USING delta AS SELECT 1 id")
    assert s3.rows("t") == [(1,)]


def test_a_missing_bucket_is_named(cloud, sql):
    url = cloud.url.replace(cloud.name, "absent")
    for statement in ["TABLE delta.`{}/t`", "CREATE TABLE delta.`{}/t` (id INT) USING delta"]:
        assert "no bucket" in sql(statement.format(url), error="PATH_NOT_FOUND")


class TestWarehouseInABucket:
    @pytest.fixture
    def warehouse(self, cloud):
        return f"{cloud.url}/w"

    def test_processes_share_its_catalog_and_tables(self, cloud, sql):
        sql("CREATE DATABASE d; CREATE TABLE d.shared (n INT) USING delta")
        script = "CREATE VIEW d.v{0} AS SELECT {0} n; INSERT INTO d.shared TABLE d.v{0}"
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(sql, map(script.format, range(4))))
        assert len(sql("SHOW TABLES IN d")) == 5
        assert cloud.rows("w/d.db/shared") == [(0,), (1,), (2,), (3,)]
        sql("DROP DATABASE d CASCADE")
        assert cloud.names("w/d.db") == []

    def test_a_renamed_table_keeps_its_files_from_a_new_one_of_its_old_name(self, cloud, sql):
        sql("""CREATE TABLE a USING delta AS SELECT 1 n; ALTER TABLE a RENAME TO b;
               CREATE TABLE a USING delta AS SELECT 2 n""")
        assert sql("SELECT a.n a, b.n b FROM a, b") == [{"a": 2, "b": 1}]
        assert sql("DROP TABLE a; TABLE b") == [{"n": 1}]
        sql("DROP TABLE b")
        assert cloud.names() == cloud.names("w/_bayou.catalog/")


def test_pyspark_saves_and_loads_with_credentials_as_options(s3, spark):
    options, url = s3.settings(), f"{s3.other_url}/t"
    spark.conf.set("fs.s3a.endpoint", options.pop("fs.s3a.endpoint"))
    rows = spark.range(3)
    for mode in ["error", "append"]:
        rows.write.format("delta").mode(mode).options(**options).save(url)
    assert spark.read.format("delta").options(**options).load(f"{url}@v0").count() == 3
    assert len(s3.rows("t")) == 6

    for mode in ["error", "overwrite", "ignore"]:
        rows.write.mode(mode).options(**options).json(f"{s3.url}/j")
    assert spark.read.options(**options).json(f"{s3.url}/j").count() == 3
    with pytest.raises(Exception, match="PATH_ALREADY_EXISTS"):
        rows.write.options(**options).json(f"{s3.url}/j")
    with pytest.raises(Exception, match="files of a Delta table"):
        rows.write.options(**options).json(f"{url}/p=1")
