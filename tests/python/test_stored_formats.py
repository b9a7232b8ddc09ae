"""What release 0.1.0 stored on a local disk goes on working.

`format_1.tar.gz` is the folder RECORDED_AT after `load` had run once on that release, with one row
in `landing/a.json`. It holds stream checkpoints and a COPY INTO record, each of format 1.
"""

import tarfile
from pathlib import Path

import pytest
from pyspark.errors import PySparkException
from streams import drain, follow, land, landing
from tables import cross_read

ARCHIVE = Path(__file__).parents[1] / "fixtures/format_1.tar.gz"
# Stored state has this path in it, and another of the same length can take its place.
RECORDED_AT = "/tmp/".ljust(200, "x")


def load(spark, root):
    spark.sql(f"CREATE TABLE IF NOT EXISTS delta.`{root}/copied` (id INT) USING delta")
    spark.sql(f"COPY INTO delta.`{root}/copied` FROM '{root}/landing' FILEFORMAT = JSON")
    drain(landing(spark, f"{root}/landing", "id INT"), f"{root}/landed")
    drain(follow(spark, f"{root}/copied"), f"{root}/followed")
    return [cross_read(f"{root}/{name}") for name in ("copied", "landed", "followed")]


@pytest.fixture
def root(tmp_path):
    folder = f"{tmp_path}/x".ljust(len(RECORDED_AT), "x")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    for file in filter(Path.is_file, Path(folder).rglob("*")):
        file.write_bytes(file.read_bytes().replace(RECORDED_AT.encode(), folder.encode()))
    return folder


def test_each_load_goes_on_where_it_was(spark, root):
    assert load(spark, root) == [[(1,)]] * 3
    for _ in range(2):
        land(f"{root}/landing", "b.json", {"id": 2})
        assert load(spark, root) == [[(1,), (2,)]] * 3


def test_an_old_checkpoint_is_not_lent_to_another_sink(spark, root):
    options = {"checkpointLocation": f"{root}/followed.checkpoint"}
    with pytest.raises(PySparkException, match="STREAMING_SINK_CHANGED"):
        drain(follow(spark, f"{root}/copied"), f"{root}/other", **options)
