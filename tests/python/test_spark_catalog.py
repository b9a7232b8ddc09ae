"""spark.catalog."""

import shutil

import pytest
from frames import rows
from pyspark.errors import AnalysisException
from pyspark.sql import types as T


def test_databases(spark, db):
    catalog = spark.catalog
    assert (catalog.currentCatalog(), catalog.currentDatabase()) == ("spark_catalog", "default")
    assert [c.name for c in catalog.listCatalogs()] == ["spark_catalog"]
    catalog.setCurrentDatabase(db.upper())
    assert catalog.currentDatabase() == db
    assert catalog.listDatabases(db[:-1] + "*") == [catalog.getDatabase(f"spark_catalog.{db}")]
    assert catalog.getDatabase(db).locationUri.endswith(f"/{db}.db")
    assert (catalog.databaseExists(db), catalog.databaseExists("absent")) == (True, False)
    with pytest.raises(AnalysisException, match="SCHEMA_NOT_FOUND"):
        catalog.setCurrentDatabase("absent")
    with pytest.raises(AnalysisException, match="CATALOG_NOT_FOUND"):
        catalog.setCurrentCatalog("absent")


def test_tables_and_views_are_listed_with_their_kinds(spark, db, path):
    spark.sql(f"CREATE TABLE {db}.a (n INT) USING delta COMMENT 'first'")
    spark.sql(f"CREATE TABLE {db}.b (n INT) USING csv LOCATION '{path}'")
    spark.sql(f"CREATE VIEW {db}.c AS SELECT 1 AS n")
    spark.range(1).createTempView("d")
    assert spark.catalog.listTables(db) == [
        ("a", "spark_catalog", [db], "first", "MANAGED", False),
        ("b", "spark_catalog", [db], None, "EXTERNAL", False),
        ("c", "spark_catalog", [db], None, "VIEW", False),
        ("d", None, [], None, "TEMPORARY", True),
    ]
    assert spark.catalog.listTables(db, "a|x") == [spark.catalog.getTable(f"{db}.A")]
    assert [view.name for view in spark.catalog.listViews(db)] == ["c", "d"]


def test_table_exists(spark, db, path):
    spark.range(1).write.saveAsTable(f"{db}.t")
    spark.range(1).write.save(path, "delta")
    for name in [f"{db}.t", f"spark_catalog.{db}.T", f"delta.`{path}`"]:
        assert spark.catalog.tableExists(name)
    for name in ["t", f"{db}.absent", "absent.t", f"delta.`{path}_absent`"]:
        assert not spark.catalog.tableExists(name)


def test_columns(spark, db):
    spark.sql(f"""CREATE TABLE {db}.t (n INT NOT NULL COMMENT 'count', p ARRAY<DATE>, q STRING)
                  USING delta PARTITIONED BY (q)""")
    assert spark.catalog.listColumns(f"{db}.t") == [
        ("n", "count", "int", False, False, False, False),
        ("p", None, "array<date>", True, False, False, False),
        ("q", None, "string", True, True, False, False),
    ]
    spark.sql(f"CREATE TABLE {db}.c (a INT, b INT) USING delta CLUSTER BY (b)")
    assert [column.isCluster for column in spark.catalog.listColumns(f"{db}.c")] == [False, True]


def test_create_table_gives_a_dataframe_of_its_rows(spark, db, tmp_path):
    schema = T.StructType().add("n", "long")
    made = spark.catalog.createTable(f"{db}.t", source="delta", schema=schema, description="new")
    spark.range(2).write.insertInto(f"{db}.t")
    assert (rows(made), made.count(), made.columns) == ([(0,), (1,)], 2, ["n"])
    assert spark.catalog.getTable(f"{db}.t").description == "new"
    with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_ALREADY_EXISTS"):
        spark.catalog.createTable(f"{db}.t", source="delta", schema=schema)
    (tmp_path / "a.csv").write_text("word\nhello\n")
    text = spark.catalog.createTable(f"{db}.c", str(tmp_path / "a.csv"), "csv", header="true")
    assert text.first().word == "hello"


def test_drop_temp_view_leaves_a_stored_view_alone(spark, db):
    spark.catalog.setCurrentDatabase(db)
    spark.sql("CREATE VIEW v AS SELECT 7 AS n")
    spark.range(1).createTempView("v")
    assert [spark.catalog.dropTempView("V") for _ in range(2)] == [True, False]
    assert rows(spark.table("v")) == [(7,)]


def test_global_views_are_listed_and_dropped(spark):
    spark.range(1).createGlobalTempView("listed")
    (found,) = spark.catalog.listTables("global_temp", "listed")
    assert (found.namespace, found.isTemporary) == (["global_temp"], True)
    assert [spark.catalog.dropGlobalTempView("listed") for _ in range(2)] == [True, False]


def test_a_cached_table_still_shows_new_rows(spark, db):
    name, catalog = f"{db}.t", spark.catalog
    spark.range(1).write.saveAsTable(name, "delta")
    for forget in [catalog.clearCache, lambda: catalog.uncacheTable(name)]:
        catalog.cacheTable(name)
        assert catalog.isCached(name.upper())
        forget()
        assert not catalog.isCached(name)
    catalog.cacheTable(name)
    spark.range(1).write.insertInto(name)
    assert spark.table(name).count() == 2
    catalog.refreshTable(name)
    for call in [catalog.cacheTable, catalog.refreshTable]:
        with pytest.raises(AnalysisException, match="TABLE_OR_VIEW_NOT_FOUND"):
            call("absent")


def test_functions(spark):
    assert [f.name for f in spark.catalog.listFunctions(pattern="upp*")] == ["upper"]
    assert spark.catalog.functionExists("UPPER")
    assert not spark.catalog.functionExists("absent")


def test_a_table_that_has_lost_its_files_is_listed_with_the_others(spark, db, tmp_path):
    spark.sql(f"CREATE TABLE {db}.lost (a INT) USING delta LOCATION '{tmp_path}/lost'")
    spark.sql(f"CREATE TABLE {db}.whole (a ARRAY<INT> NOT NULL) USING delta")
    shutil.rmtree(tmp_path / "lost")
    lost, whole = spark.sql(f"SHOW TABLE EXTENDED IN {db} LIKE '*'").collect()
    assert lost[:3] == (db, "lost", False)
    assert "Type: EXTERNAL\n" in lost.information
    assert "Provider: delta\n" in whole.information
    assert " |-- a: array (nullable = false)\n" in whole.information
