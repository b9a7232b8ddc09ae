"""Hadoop's FileSystem, through `_jvm`."""

import pytest


@pytest.fixture
def at(spark):
    return lambda *parts: spark._jvm.org.apache.hadoop.fs.Path(*map(str, parts))


@pytest.fixture
def fs(spark, sc):
    return spark._jvm.org.apache.hadoop.fs.FileSystem.get(sc._jsc.hadoopConfiguration())


def test_paths(at):
    assert at("/a//b/", "c").toString() == "/a/b/c"
    assert at("file:///a/b").toString() == "file:/a/b"
    assert at("s3a://bucket/a/b.csv").getParent().toString() == "s3a://bucket/a"
    assert at("s3a://bucket/a/b.csv").getName() == "b.csv"
    assert at("s3a://bucket/a b").toUri().getPath() == "/a b"
    assert at("/").getParent() is None


def test_listing(spark, sc, at, landing, values):
    fs = at(landing).getFileSystem(sc._jsc.hadoopConfiguration())
    (landing / ".first.csv.crc").write_text("")
    (landing / "below").mkdir()
    listed = {it.getPath().getName(): it.isDirectory() for it in fs.listStatus(at(landing))}
    assert listed == {"first.csv": False, "below": True}
    [found] = fs.globStatus(at(landing, "f*.csv"))
    assert (found.getPath().toString(), found.getLen()) == (f"file:{landing}/first.csv", 2)
    assert fs.globStatus(at(landing, "none")) is None
    assert not fs.exists(at(landing, "none"))
    (landing / ".first.csv.crc").unlink()
    assert values(spark.read.csv(found.getPath().toString())) == ["1"]


def test_moving_and_deleting(fs, at, landing, tmp_path):
    assert fs.mkdirs(at(tmp_path, "done/today"))
    assert fs.rename(at(landing, "first.csv"), at(tmp_path, "done"))
    assert fs.rename(at(tmp_path, "done"), at(landing))
    assert sorted(it.name for it in landing.iterdir()) == ["first.csv", "today"]
    with pytest.raises(Exception, match="not empty"):
        fs.delete(at(landing), False)
    assert fs.isFile(at(landing, "first.csv"))
    assert fs.delete(at(f"file://{landing}"), True)
    assert not landing.exists()
    assert not fs.delete(at(landing), True)


@pytest.mark.bayou_only
def test_no_file_is_replaced(fs, at, landing):
    (landing / "second.csv").write_text("2\n")
    assert not fs.rename(at(landing, "first.csv"), at(landing, "second.csv"))
    assert [it.read_text() for it in sorted(landing.iterdir())] == ["1\n", "2\n"]


@pytest.mark.bayou_only
def test_a_path_elsewhere_is_never_taken_for_a_local_one(fs, at, landing):
    for elsewhere in ("s3a://bucket", "hdfs://", "dbfs:", "//host"):
        with pytest.raises(NotImplementedError, match="FileSystem"):
            fs.delete(at(f"{elsewhere}{landing}"), True)
    assert (landing / "first.csv").exists()
