"""Input is never skipped or loaded twice in silence."""

import json
import shutil
from pathlib import Path

import pytest
from frames import load, rows, save
from pyspark.errors import PySparkException
from streams import drain, follow, land, landing
from tables import cross_read, data_files

CHANGED_SINK = "STREAMING_SINK_CHANGED"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "landing").mkdir()
    return tmp_path / "landing"


@pytest.fixture(params=["copy", "stream"])
def take(request, spark, folder, path):
    """Gives a function that loads what is new in the folder, and returns the table's ids."""
    spark.sql(f"CREATE TABLE delta.`{path}` (id INT) USING delta")

    def run(source=folder, **options):
        if request.param == "stream":
            drain(landing(spark, source, "id INT", **options), path)
        else:
            clause = "".join(
                f" {'COPY' if key == 'changedFiles' else 'FORMAT'}_OPTIONS ('{key}' = '{value}')"
                for key, value in options.items()
            )
            spark.sql(f"COPY INTO delta.`{path}` FROM '{source}' FILEFORMAT = JSON{clause}")
        return [row[0] for row in cross_read(path)]

    return run


@pytest.mark.parametrize(("choice", "ids"), [("skip", [1]), ("load", [1, 2])])
def test_a_file_that_changed_needs_a_choice(take, folder, choice, ids):
    land(folder, "a.json", {"id": 1})
    take()
    land(folder, "a.json", {"id": 2})
    with pytest.raises(PySparkException, match=r"SOURCE_FILE_CHANGED.*a.json"):
        take()
    assert take(changedFiles=choice) == take(changedFiles=choice) == ids


def test_a_file_that_is_delivered_again_has_not_changed(take, folder):
    for _ in range(2):
        land(folder, "a.json", {"id": 1})
        assert take() == [1]


def test_a_subfolder_needs_a_choice(take, folder):
    land(folder, "a.json", {"id": 1})
    land(folder, "late/b.json", {"id": 2})
    with pytest.raises(PySparkException, match=r"IN_SUBFOLDER.*recursiveFileLookup"):
        take()
    assert take(recursiveFileLookup="false") == [1]
    assert take(recursiveFileLookup="true") == [1, 2]


@pytest.mark.parametrize("take", ["copy"], indirect=True)
def test_copy_into_follows_links_and_the_table(spark, take, folder, path):
    link = folder.with_name("link")
    link.symlink_to(folder)
    land(folder, "a.json", {"id": 1})
    assert take() == take(link) == [1]
    land(folder, "b.json", {"id": 2})
    for undo in (
        f"RESTORE delta.`{path}` VERSION AS OF 1",
        f"RESTORE delta.`{path}` VERSION AS OF 0",
        f"REPLACE TABLE delta.`{path}` (id INT) USING delta",
    ):
        take()
        spark.sql(undo)
        assert take() == [1, 2]


def test_a_table_that_is_rebuilt_from_itself_keeps_its_record(spark, take, folder, path):
    land(folder, "a.json", {"id": 1})
    take()
    spark.sql(f"REPLACE TABLE delta.`{path}` USING delta AS SELECT id FROM delta.`{path}`")
    assert take() == [1]


@pytest.mark.parametrize("change", ["another", "recreated", "restored"])
def test_a_checkpoint_knows_its_sink(spark, tmp_path, path, change):
    source, options = str(tmp_path / "source"), {"checkpointLocation": f"{path}.checkpoint"}
    for number in 1, 2:
        save(spark.range(number, number + 1), source)
        drain(follow(spark, source), path)
    if change == "another":
        path += "2"
    elif change == "recreated":
        shutil.rmtree(path)
    else:
        spark.sql(f"RESTORE delta.`{path}` VERSION AS OF 0")
    save(spark.range(3, 4), source)
    with pytest.raises(PySparkException, match=CHANGED_SINK):
        drain(follow(spark, source), path, **options)
    drain(follow(spark, source), path, acceptSinkChange="true", **options)
    drain(follow(spark, source), path, **options)
    assert cross_read(path) == [(1,)] * (change == "restored") + [(3,)]


def test_a_source_that_was_rolled_back_and_has_grown_is_noticed(spark, tmp_path, path):
    source, backup = str(tmp_path / "source"), tmp_path / "backup"
    save(spark.range(1), source)
    shutil.copytree(source, backup)
    save(spark.range(1, 2), source)
    drain(follow(spark, source), path)
    shutil.rmtree(source)
    backup.rename(source)
    for number in 5, 6:
        save(spark.range(number, number + 1), source)
    with pytest.raises(PySparkException, match="rolled back"):
        drain(follow(spark, source), path)


def test_a_stream_keeps_fractions_out_of_a_column_of_integers(spark, tmp_path, path):
    save(spark.sql("SELECT 1 n"), path)
    save(spark.sql("SELECT 1.9d n"), str(tmp_path / "source"))
    with pytest.raises(PySparkException, match="DELTA_FAILED_TO_MERGE_FIELDS"):
        drain(follow(spark, tmp_path / "source"), path)
    assert cross_read(path) == [(1,)]


def test_the_files_of_a_sink_are_those_in_its_log(spark, path):
    spark.range(1).write.parquet(path)
    [committed] = data_files(path)
    spark.range(1, 2).write.mode("append").parquet(path)
    line = json.dumps({"path": f"file:///elsewhere/{committed}", "action": "add"})
    Path(path, "_spark_metadata").mkdir()
    Path(path, "_spark_metadata/0").write_text(f"v1\n{line}")
    assert rows(spark.read.parquet(path)) == [(0,)]
    spark.sql(f"CONVERT TO DELTA parquet.`{path}`")
    assert rows(load(spark, path)) == [(0,)]


def test_a_delta_table_is_not_read_as_plain_files(spark, path):
    save(spark.range(2).selectExpr("id", "1 p"), path, by=["p"])
    for folder in path, f"{path}/p=1":
        with pytest.raises(PySparkException, match="DELTA_INVALID_FORMAT"):
            spark.read.parquet(folder).collect()


def test_an_empty_marker_does_not_hide_a_folder(s3, proxy, sql):
    def answer(request):
        # MinIO itself lists nothing below a name that an object has.
        if request.method == "HEAD" and request.path.endswith("/in"):
            return 200, [("Content-Length", "0"), ("ETag", '"0"')], b""
        return proxy.forward(request)

    s3.write("in/a.json", b'{"id": 1}')
    proxy.answer = answer
    assert sql(f"SELECT * FROM json.`{s3.url}/in`") == [{"id": 1}]
