"""COPY INTO loads each file once."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from deltalake import DeltaTable
from frames import load, rows
from pyspark.errors import PySparkException
from streams import land


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "landing").mkdir()
    return tmp_path / "landing"


@pytest.fixture
def copy(spark, folder, path):
    """Makes a table, and gives a function that loads it and returns the count of new rows."""
    spark.sql(f"CREATE TABLE delta.`{path}` (id INT, note STRING) USING delta")

    def run(rest="FILEFORMAT = JSON", source=f"FROM '{folder}'"):
        return spark.sql(f"COPY INTO delta.`{path}` {source} {rest}").first().num_inserted_rows

    return run


def test_each_file_is_loaded_once(spark, folder, path, copy):
    assert copy() == 0
    for n in range(20):
        land(folder, f"{n}.json", {"id": n})
        assert copy() == 1
    spark.conf.set("spark.databricks.delta.retentionDurationCheck.enabled", False)
    spark.sql(f"OPTIMIZE delta.`{path}`")
    spark.sql(f"VACUUM delta.`{path}` RETAIN 0 HOURS")
    assert copy() == 0
    table = DeltaTable(path)
    assert sorted(table.to_pyarrow_table(engine="datafusion")["id"].to_pylist()) == list(range(20))
    assert [commit["operation"] for commit in table.history()].count("COPY INTO") == 20
    assert len(list(Path(path, "_copy_into").iterdir())) == 4
    assert (copy("FILEFORMAT = JSON COPY_OPTIONS ('force' = 'true')"), copy()) == (20, 0)


def test_rivals_load_each_file_once(spark, folder, path, copy):
    with ThreadPoolExecutor(4) as pool:
        for n in range(5):
            land(folder, f"{n}.json", {"id": n})
            assert sum(pool.map(lambda _: copy(), range(4))) == 1
    assert rows(load(spark, path)) == [(n, None) for n in range(5)]


def test_failed_load_records_nothing(spark, folder, path, copy):
    land(folder, "good.json", {"id": 1})
    land(folder, "bad.json", {"id": "two"})
    with pytest.raises(PySparkException, match="MALFORMED_RECORD"):
        copy()
    land(folder, "bad.json", {"id": 2, "extra": True})
    with pytest.raises(PySparkException, match="DELTA_METADATA_MISMATCH"):
        copy()
    assert copy("FILEFORMAT = JSON COPY_OPTIONS ('mergeSchema' = 'true')") == 2
    assert rows(load(spark, path)) == [(1, None, None), (2, None, True)]


def test_lost_record_is_not_taken_for_an_empty_one(folder, path, copy):
    land(folder, "1.json", {"id": 1})
    copy()
    shutil.rmtree(Path(path, "_copy_into"))
    with pytest.raises(PySparkException, match="COPY_INTO_STATE_DAMAGED"):
        copy()
    assert (copy("FILEFORMAT = JSON COPY_OPTIONS ('force' = 'true')"), copy()) == (1, 0)


def test_csv_by_name_by_position_and_through_a_select(spark, folder, path, copy):
    (folder / "sub").mkdir()
    files = {"a.csv": "note,id\n007,1\n", "b.txt": "2,x\n", "sub/c.csv": "y,3\n", "d.csv": "n\n2\n"}
    for name, text in files.items():
        (folder / name).write_text(text)
    header = "FORMAT_OPTIONS (header 'true', inferSchema 'true', recursiveFileLookup 'false')"
    with pytest.raises(PySparkException, match="MALFORMED_CSV_HEADER"):
        copy(f"FILEFORMAT = CSV {header}")
    assert copy(f"FILEFORMAT = CSV FILES = ('a.csv') {header}") == 1
    assert copy("FILEFORMAT = CSV PATTERN = '*.txt'") == 1
    assert copy("FILEFORMAT = CSV PATTERN = 's*/*.csv'", f"(note, id) FROM '{folder}'") == 1
    select = f"FROM (SELECT n * 2 AS id, _metadata.file_name AS note FROM '{folder}')"
    assert copy(f"FILEFORMAT = CSV {header}", select) == 1
    assert rows(load(spark, path)) == [(1, "007"), (2, "x"), (3, "y"), (4, "d.csv")]
    with pytest.raises(PySparkException, match="PATH_NOT_FOUND"):
        copy("FILEFORMAT = CSV FILES = ('absent.csv')")


def test_partitioned_parquet(spark, folder, path, copy):
    spark.sql("SELECT 1 AS id, 'a' AS note").write.mode("append").partitionBy("note").parquet(
        str(folder)
    )
    assert (copy("FILEFORMAT = PARQUET"), copy("FILEFORMAT = PARQUET")) == (1, 0)
    assert rows(load(spark, path)) == [(1, "a")]
