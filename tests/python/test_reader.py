"""spark.read, on files that other programs wrote."""

import os
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from frames import load, rows
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import types as T


@pytest.fixture
def put(tmp_path):
    """Writes text files, and returns the path of the first."""

    def write(texts):
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return str(tmp_path / next(iter(texts)))

    return write


@pytest.fixture
def versions(path):
    """A Delta table with a change feed, to which version n added the row n."""
    feed = {"delta.enableChangeDataFeed": "true"}
    for n in range(3):
        deltalake.write_deltalake(path, pa.table({"n": [n]}), mode="append", configuration=feed)
    return path


def test_each_action_sees_the_latest_version(spark, versions):
    df = load(spark, versions)
    assert df.count() == 3
    deltalake.write_deltalake(versions, pa.table({"n": [3]}), mode="append")
    assert df.count() == 4


def test_a_frame_of_files_keeps_those_of_its_first_use(spark, put, tmp_path):
    put({"landing/first.csv": "1\n"})
    frame = spark.read.csv(str(tmp_path / "landing"))
    assert frame.count() == 1
    put({"landing/late.csv": "2\n"})
    assert (rows(frame.distinct()), len(frame.inputFiles())) == ([("1",)], 1)
    assert spark.read.csv(str(tmp_path / "landing")).count() == 2


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{2025,2026}/01", "ac"),
        ("{2025/02,2026/*}", "bc"),
        ("*/*/{a,{b,d}}.txt", "abd"),
        ("202{5,5}/01/*", "a"),
        ("{x}", "e"),
    ],
)
def test_braces_in_a_path(spark, put, tmp_path, pattern, names):
    files = ["2025/01/a", "2025/02/b", "2026/01/c", "2027/01/d", "{x}/e"]
    put({f"{name}.txt": name[-1] for name in files})
    assert rows(spark.read.text(f"{tmp_path}/{pattern}")) == [(name,) for name in names]


def test_a_row_for_each_file(spark, put, tmp_path):
    put({"a.txt": "one\r\ntwo\n", "b.log": "three", "c.bin": "-"})
    whole = spark.read.text(str(tmp_path), wholetext=True, pathGlobFilter="*.{txt,log}")
    assert rows(whole) == [("one\r\ntwo\n",), ("three",)]
    (tmp_path / "c.bin").write_bytes(b"\xff\x00")
    os.utime(tmp_path / "c.bin", (0, 86400))
    files = spark.read.format("binaryFile").load(str(tmp_path))
    (last,) = files.filter("length = 2").collect()
    assert (last.path, last.content) == (f"file:{tmp_path}/c.bin", b"\xff\x00")
    assert (str(last.modificationTime), files.count()) == ("1970-01-02 00:00:00", 3)
    with pytest.raises(PySparkException, match="can only be read"):
        files.write.format("binaryFile").save(str(tmp_path / "out"))


def test_options_choose_a_version_or_the_changes(spark, versions):
    assert rows(load(spark, versions, VERSIONASOF=1)) == [(0,), (1,)]
    assert rows(load(spark, f"{versions}@v0")) == [(0,)]
    assert rows(spark.read.load(format="delta", path=versions, versionAsOf=0)) == [(0,)]
    assert rows(spark.read.option("versionAsOf", 0).table(f"delta.`{versions}`")) == [(0,)]
    changes = load(spark, versions, readChangeFeed=True, startingVersion=1, endingVersion=1)
    assert rows(changes, "n", "_change_type") == [(1, "insert")]


def test_options_that_mean_nothing_to_delta_are_passed_over(spark, versions):
    assert load(spark, versions, header=True, inferSchema=True, mergeSchema=True).count() == 3


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"versionAsOf": "last"}, "versionAsOf"),
        ({"versionAsOf": 0, "timestampAsOf": "2026-01-01"}, "INVALID_TIME_TRAVEL_SPEC"),
        ({"timestampAsOf": "noon"}, "INVALID_TIME_TRAVEL_TIMESTAMP_EXPR"),
        ({"ignoreMissingFiles": True}, "ignoreMissingFiles"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(spark, versions, options, error):
    with pytest.raises(PySparkException, match=error):
        load(spark, versions, **options).collect()


def test_a_delta_table_has_one_path_and_its_own_columns(spark, versions):
    with pytest.raises(AnalysisException, match="DELTA_MULTIPLE_LOAD_PATHS"):
        spark.read.load([versions, versions], "delta").collect()
    with pytest.raises(AnalysisException, match="DELTA_UNSUPPORTED_SCHEMA_DURING_READ"):
        spark.read.load(versions, "delta", schema="n INT").collect()


def test_a_declared_schema_is_text_or_a_struct_and_allows_nulls(spark, put):
    file = put({"a.csv": "1,x\n,y\n"})
    strict = T.StructType().add("n", "integer", nullable=False).add("s", "string")
    for schema in ["n INT NOT NULL, s STRING", strict]:
        assert rows(spark.read.schema(schema).csv(file)) == [(None, "y"), (1, "x")]
    assert rows(spark.read.json(put({"a.json": '{"a": 1, "b": 2}'}), "b INT, c INT")) == [(2, None)]


def test_several_paths_are_read_as_one(spark, put, tmp_path):
    first, second = put({"a.json": '{"a": 1}'}), put({"more/b.json": '{"b": 2}'})
    assert rows(spark.read.json([first, second])) == [(None, 2), (1, None)]
    with pytest.raises(AnalysisException, match=r"PATH_NOT_FOUND.*absent"):
        spark.read.json([first, str(tmp_path / "absent")]).collect()


def test_base_path_says_where_partitions_begin(spark, path):
    pq.write_to_dataset(pa.table({"n": [1, 2, 3], "p": [7, 8, 9]}), path, partition_cols=["p"])
    some = [f"{path}/p=7", f"{path}/p=9"]
    assert rows(spark.read.load(path)) == [(1, 7), (2, 8), (3, 9)]
    assert rows(spark.read.parquet(*some)) == [(1,), (3,)]
    assert rows(spark.read.load(some, basePath=path)) == [(1, 7), (3, 9)]
    assert rows(spark.read.schema("p STRING, n BIGINT").parquet(path))[0] == (1, "7")


def test_which_files_of_a_folder_are_read(spark, put, tmp_path):
    put({"in/a.csv": "a", "in/b.txt": "b", "in/old/c.csv": "c"})

    def found(path="in", **options):
        return "".join(text for (text,) in rows(spark.read.csv(f"{tmp_path}/{path}", **options)))

    assert found(recursiveFileLookup=False) == "ab"
    assert found("in/*") == found(recursiveFileLookup=True) == "abc"
    assert found(recursiveFileLookup=True, pathGlobFilter="*.csv") == "ac"
    os.utime(tmp_path / "in/a.csv", (1, 1))
    assert found(recursiveFileLookup=True, modifiedAfter="2020-01-01T00:00:00") == "bc"
    assert found(recursiveFileLookup=True, modifiedBefore="2020-01-01T00:00:00") == "a"


def test_options_of_another_format_are_passed_over_and_unknown_ones_refused(spark, put):
    file = put({"a.json": '{"a": 1}'})
    assert rows(spark.read.options(header=True, mergeSchema=True).json(file)) == [(1,)]
    with pytest.raises(PySparkException, match="allowAnything"):
        spark.read.option("allowAnything", True).json(file).collect()
    with pytest.raises(PySparkException, match="TIME_TRAVEL"):
        spark.read.option("versionAsOf", 0).json(file).collect()
    with pytest.raises(PySparkException, match="orc"):
        spark.read.orc(file).collect()


def test_text_is_a_row_for_each_line(spark, put, path):
    lines = spark.read.text(put({"a.txt": 'a,"b\r\n\n c '}))
    assert [row.value for row in lines.collect()] == ['a,"b', "", " c "]
    assert lines.count() == 3
    lines.write.text(path)
    assert [f.read_text() for f in Path(path).glob("part-*")] == ['a,"b\n\n c \n']
    with pytest.raises(PySparkException, match="one column"):
        lines.selectExpr("value", "value AS again").write.mode("append").text(path)
